"""Spans of a record, as an annotation file that WFDB tools open beside it."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from stream_mc._common.files import replacing

_START, _END = "alarm: ", "end of alarm"
_EMPTY = bytes(2)
"""The word that ends an annotation file."""
_BYTE = 255
"""The longest note, and the last signal that an annotation can name."""


class Span(NamedTuple):
    start: int
    end: int | None
    signal: int
    note: str


def write_annotations(path: Path, spans: Iterable[Span], rate: float) -> None:
    """A span is an onset, `(`, with its note, and an end, `)`. `rate` is that of their samples."""
    import wfdb

    marks = []
    for start, end, signal, note in spans:
        text = (_START + note).encode("ascii", "backslashreplace").decode()[:_BYTE]
        marks.append((start, "(", min(signal, _BYTE), text))
        if end is not None:
            marks.append((end, ")", min(signal, _BYTE), _END))
    with replacing(path) as file, TemporaryDirectory() as folder:
        if not marks:  # which wfdb refuses to write
            file.write(_EMPTY)
            return
        samples, symbols, signals, notes = map(list, zip(*sorted(marks), strict=True))
        fields = {"chan": np.array(signals), "aux_note": notes, "fs": rate}
        wfdb.wrann("record", "alarms", np.array(samples), symbols, write_dir=folder, **fields)
        file.write(Path(folder, "record.alarms").read_bytes())


def holds_other_annotations(path: Path) -> bool:
    """Whether a file has contents that `write_annotations` did not give it."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_BYTE)
    return head not in (b"", _EMPTY) and _START.encode() not in head
