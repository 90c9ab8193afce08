"""Text from a file or a pipe, in pieces that are whole lines."""

import codecs
import gzip
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from stream_mc._common.files import STANDARD

PIECE_BYTES = 2**20
LONGEST_LINE = 2**22
_LONGEST_CELL = 2000
_BROKEN_CELL = re.compile(
    rf'"(?<![^,;|\t\n]")(?:[^"\n]++|"")*+\n(?:[^"]|""){{0,{_LONGEST_CELL}}}+"(?=[,;|\t\n])'
)
"""A quoted cell with a line break in it. A stray quote has no partner that ends a cell."""


class Text(Protocol):
    """Pieces that are whole lines, from the start each time it is iterated unless it is live."""

    is_live: bool
    progress: float

    def __iter__(self) -> Iterator[str]: ...


class Lines:
    """The `Text` of a file, or of a pipe as it arrives."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self.is_live = path == STANDARD or not path.is_file()
        self.progress = 0.0

    def __iter__(self) -> Iterator[str]:
        held = 0 if self.is_live else 2 * _LONGEST_CELL  # or a piece could end inside a cell
        rest, is_overlong = "", False
        for text in self._decoded():
            text = (rest + text).replace("\r\n", "\n").replace("\r", "\n")
            if is_overlong:  # the rest of it goes too, and it counts as a missing sample
                _, ended, text = text.partition("\n")
                text, is_overlong = f"nan\n{text}" if ended else "", not ended
            text = _mended(text)
            end = text.rfind("\n", 0, max(len(text) - held, 0)) + 1
            whole, rest = text[:end], text[end:]
            if len(rest) > LONGEST_LINE:
                if not self.is_live:
                    raise ValueError(f"it has a line of over {LONGEST_LINE:,} characters")
                rest, is_overlong = "", True
            if end:
                yield whole
        if rest:
            yield _mended(rest.removesuffix("\n") + "\n")

    def beginning(self, length: int) -> str:
        """A file's first characters, whatever its lines."""
        pieces = []
        for piece in self._decoded():
            pieces.append(piece[:length])
            if (length := length - len(piece)) <= 0:
                break
        return "".join(pieces)

    def _decoded(self) -> Iterator[str]:
        """On a pipe, noise costs only the line that it falls in."""
        errors = "backslashreplace" if self.is_live else "strict"
        decoder = codecs.getincrementaldecoder(self._encoding)(errors)
        with ExitStack() as stack:
            is_standard = self._path == STANDARD
            raw: Any = (
                sys.stdin.buffer if is_standard else stack.enter_context(self._path.open("rb"))
            )
            file = gzip.GzipFile(fileobj=raw) if self._path.suffix.lower() == ".gz" else raw
            while data := (file.read1 if self.is_live else file.read)(PIECE_BYTES):
                if not self.is_live:
                    self.progress = raw.tell() / max(self._path.stat().st_size, 1)
                try:
                    yield decoder.decode(data).replace("\ufeff", "")
                except UnicodeDecodeError as error:
                    near = error.object[max(error.start - 15, 0) : error.start + 10]
                    raise ValueError(
                        f"it is not {error.encoding.upper()} text at {bytes(near)!r}; name its "
                        "encoding, as in --encoding cp1252 or --encoding utf-16"
                    ) from None


def _mended(text: str) -> str:
    return _BROKEN_CELL.sub(lambda cell: cell[0].replace("\n", " "), text)
