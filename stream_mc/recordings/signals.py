"""WFDB and EDF records: signals in physical units, each at its own rate."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stream_mc.recordings.source import BLOCK_SAMPLES, Cells, Channel, Source


class Wfdb(Source):
    def __init__(self, path: Path) -> None:
        import wfdb

        if not path.with_suffix(".hea").exists():
            raise ValueError("a WFDB header must end in .hea, in small letters; rename it")
        self._record = str(path.absolute().with_suffix(""))
        header = wfdb.rdheader(self._record, rd_segments=True)
        parts = [part for part in getattr(header, "segments", [header]) if part is not None]
        layout = parts[0]
        self.columns = [
            Channel(layout.sig_name[i] or str(i + 1), float(header.fs * per_frame), layout.units[i])
            for i, per_frame in enumerate(layout.samps_per_frame or [])
        ]
        names = {name for part in parts for name in part.file_name or []}
        names |= {f"{part.record_name}.hea" for part in parts}
        self.companions = [path.with_name(name) for name in names]
        self._frames = header.sig_len
        self._per_block = max(BLOCK_SAMPLES // max(layout.samps_per_frame or [1]), 1)
        # wfdb can only read a record whole if it has no stated length, or stores differences.
        self._is_whole = not self._frames or any("8" in (part.fmt or []) for part in parts)

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        import wfdb

        for start in [0] if self._is_whole else range(0, self._frames, self._per_block):
            stop = None if self._is_whole else min(start + self._per_block, self._frames)
            record = wfdb.rdrecord(self._record, start, stop, wanted, smooth_frames=False)
            self.progress = stop / self._frames if stop else 1.0
            yield list(record.e_p_signal)


class Edf(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        edf = self._open()
        if edf.reserved.startswith("EDF+D") and not edf.is_continuous:
            raise ValueError("it is an interrupted recording (EDF+D); split it at its gaps")
        self.columns = [
            Channel(s.label or str(i + 1), s.sampling_frequency, s.physical_dimension or None)
            for i, s in enumerate(edf.signals)
        ]
        self._records, self._duration = edf.num_data_records, edf.data_record_duration
        longest = max((signal.samples_per_data_record for signal in edf.signals), default=1)
        self._per_block = max(BLOCK_SAMPLES // longest, 1)

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        for start in range(0, self._records, self._per_block):
            stop = min(start + self._per_block, self._records)
            signals = self._open().signals  # mapped anew, so that the pages read are let go
            span = start * self._duration, stop * self._duration
            self.progress = stop / self._records
            yield [np.array(signals[i].get_data_slice(*span)) for i in wanted]

    def _open(self) -> Any:
        import edfio

        # It warns of a recording that was cut off, and reads the records that are whole.
        warnings.filterwarnings("ignore", "Incomplete data record|EDF header indicates")
        return edfio.read_edf(self._path, lazy_load_data=True, header_encoding="latin-1")
