"""Text from a file or a pipe, in pieces that are whole lines."""

import codecs
import gzip
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

STANDARD = Path("-")
PIECE_BYTES = 2**20
LONGEST_LINE = 2**22
_LONGEST_CELL = 2000
_BROKEN_CELL = re.compile(
    rf'"(?<![^,;|\t\n]")(?:[^"\n]++|"")*+\n(?:[^"]|""){{0,{_LONGEST_CELL}}}+"(?=[,;|\t\n])'
)
"""A quoted cell with a line break in it. A stray quote has no partner that ends a cell."""


class Lines:
    """A file's text from its start, each time it is iterated. A pipe gives what has arrived."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self.is_live = path == STANDARD or not path.is_file()
        self.progress = 0.0

    def __iter__(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self._encoding)("backslashreplace")
        with ExitStack() as stack:
            is_standard = self._path == STANDARD
            raw: Any = (
                sys.stdin.buffer if is_standard else stack.enter_context(self._path.open("rb"))
            )
            file = gzip.GzipFile(fileobj=raw) if self._path.suffix.lower() == ".gz" else raw
            read, rest = file.read1 if self.is_live else file.read, ""
            held = 0 if self.is_live else 2 * _LONGEST_CELL  # or a piece could end inside a cell
            is_overlong = False
            while data := read(PIECE_BYTES):
                text = (rest + decoder.decode(data)).replace("\r\n", "\n").replace("\r", "\n")
                if is_overlong:  # the rest of it goes too, and it counts as a missing sample
                    _, ended, text = text.partition("\n")
                    text, is_overlong = f"nan\n{text}" if ended else "", not ended
                text = _mended(text)
                end = text.rfind("\n", 0, max(len(text) - held, 0)) + 1
                whole, rest = text[:end], text[end:]
                if len(rest) > LONGEST_LINE and self.is_live:
                    rest, is_overlong = "", True
                elif len(rest) > LONGEST_LINE:
                    raise ValueError(f"it has a line of over {LONGEST_LINE:,} characters")
                if not self.is_live:
                    self.progress = raw.tell() / max(self._path.stat().st_size, 1)
                if end:
                    yield whole
            if rest:
                yield _mended(rest.removesuffix("\n") + "\n")


def _mended(text: str) -> str:
    return _BROKEN_CELL.sub(lambda cell: cell[0].replace("\n", " "), text)
