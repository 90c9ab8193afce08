"""EDF and BDF recordings: signals in physical units, each at its own rate.

`edfio` is given the header and a few data records at a time, as it would read a BDF file whole.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stream_mc.recordings.source import BLOCK_SAMPLES, Cells, Channel, Source

_BLOCK_BYTES = 2**23
# Fields of the header's first 256 bytes.
_HEADER_BYTES, _VARIANT, _RECORDS = slice(184, 192), slice(192, 236), slice(236, 244)
_DURATION, _SIGNALS = slice(244, 252), slice(252, 256)


class Edf(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            header = bytearray(file.read(256).replace(b"\0", b" "))
            count = int(header[_SIGNALS]) if header[_SIGNALS].strip().isdigit() else 0
            header += file.read(256 * count).replace(b"\0", b" ")
        if not count or header[_HEADER_BYTES].strip().lstrip(b"0") != b"%d" % len(header):
            raise ValueError("it does not begin with a whole EDF or BDF header")
        ranges, lengths = (
            slice(256 + a * count, 256 + b * count) for a, b in [(104, 136), (216, 224)]
        )
        for numbers in (_DURATION, ranges):  # some writers follow their locale
            header[numbers] = header[numbers].replace(b",", b".")
        self._header = header
        self._is_bdf = header[0] == 0xFF or header[_VARIANT].startswith((b"24BIT", b"BDF"))
        try:
            per_record = np.frombuffer(header[lengths], "S8").astype(int)
            is_sound = per_record.min() > 0 and 0 < float(header[_DURATION]) < math.inf
        except ValueError:
            is_sound = False
        if not is_sound:
            raise ValueError("its header must give each data record's duration and samples")
        self._record_bytes = int(per_record.sum()) * (3 if self._is_bdf else 2)
        # The header's own count is -1 or too high if the recording was cut off.
        self._records = (path.stat().st_size - len(header)) // self._record_bytes
        if not self._records:
            raise ValueError("it has no samples")
        most = min(BLOCK_SAMPLES // int(per_record.max()), _BLOCK_BYTES // self._record_bytes)
        self._per_block = max(most, 1)
        self.columns = [
            Channel(s.label or str(i + 1), s.sampling_frequency, s.physical_dimension or None)
            for i, s in enumerate(self._part(0, 1).signals)
        ]
        for start in self._starts() if header[_VARIANT][3:5] == b"+D" else ():
            if not self._part(start, self._per_block + 1).is_continuous:
                raise ValueError("it is an interrupted recording (EDF+D); split it at its gaps")

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        for start in self._starts():
            signals = self._part(start, self._per_block).signals
            self.progress = min((start + self._per_block) / self._records, 1.0)
            yield [_physical(signals[i]) for i in wanted]

    def _starts(self) -> range:
        return range(0, self._records, self._per_block)

    def _part(self, start: int, records: int) -> Any:
        import edfio

        records = min(records, self._records - start)
        self._header[_RECORDS] = b"%-8d" % records
        with self._path.open("rb") as file:
            file.seek(len(self._header) + start * self._record_bytes)
            content = bytes(self._header) + file.read(records * self._record_bytes)
        read = edfio.read_bdf if self._is_bdf else edfio.read_edf
        return read(content, header_encoding="latin-1")


def _physical(signal: Any) -> Cells:
    """Without a range, `edfio` gives the stored integers as if they were physical values."""
    try:
        spans = signal.physical_max - signal.physical_min, signal.digital_max - signal.digital_min
    except ValueError:
        spans = 0, 0
    if not all(0 < abs(span) < math.inf for span in spans):
        raise ValueError(
            f"the physical and digital ranges of {signal.label!r} must each be two different "
            "numbers; correct its header"
        )
    return np.array(signal.data)
