"""A reader for each format. Each gives a `Source`: columns not yet chosen or converted."""

from collections.abc import Callable
from pathlib import Path

from stream_mc._common.files import STANDARD
from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.formats.day_rows import unfolded
from stream_mc.recordings.formats.edf import Edf
from stream_mc.recordings.formats.npy import Npy
from stream_mc.recordings.formats.parquet import Parquet
from stream_mc.recordings.formats.physionet import Wfdb
from stream_mc.recordings.formats.text import open_text
from stream_mc.recordings.formats.workbook import SIGNATURES, open_workbook
from stream_mc.recordings.source import Source

_READERS: dict[str, Callable[[Path], Source]] = {
    ".edf": Edf,
    ".bdf": Edf,
    ".parquet": Parquet,
    ".pq": Parquet,
    ".npy": Npy,
}
_FOREIGN = {".mat", ".npz", ".h5", ".hdf5", ".wav", ".zip"}


def open_source(path: Path, settings: RecordingSettings, labels: bool) -> Source:
    return unfolded(_open(path, settings, labels), settings)


def _open(path: Path, settings: RecordingSettings, labels: bool) -> Source:
    ending = path.suffix.lower()
    if path == STANDARD:
        return open_text(path, settings, labels)
    if ending == ".hea":
        return Wfdb(path, settings.encoding)
    if ending in (".dat", ".mat") or not path.exists():  # a WFDB record's samples, or its name
        header = path.with_suffix(".hea") if ending in (".dat", ".mat") else Path(f"{path}.hea")
        if header.is_file():
            return Wfdb(header, settings.encoding)
    path.stat()
    if ending in _FOREIGN:
        raise ValueError(f"{ending} files are not read; export it as CSV or Parquet")
    if ending in _READERS:
        return _READERS[ending](path)
    if path.is_file():  # by its content, since loggers name plain text .xls
        with path.open("rb") as file:
            if file.read(4) in SIGNATURES:
                return open_workbook(path, settings, labels)
    return open_text(path, settings, labels)
