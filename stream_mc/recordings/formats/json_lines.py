"""JSON Lines: an object a line."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from stream_mc.recordings.formats.layout import NOT_A_ROW
from stream_mc.recordings.formats.lines import Text
from stream_mc.recordings.formats.records import Record, field_cells, field_names, parse_record
from stream_mc.recordings.source import Cells, Channel, Source

_DECODER = msgspec.json.Decoder()
_NOT_A_ROW = re.compile(NOT_A_ROW)


class JsonLines(Source):
    decimal = "."

    def __init__(self, lines: Text, begun: Iterator[str], head: list[str]) -> None:
        self.is_live, self._lines = lines.is_live, lines
        self._pieces, records = begun if lines.is_live else lines, self._parse(head)
        self.columns = list(map(Channel, field_names(records)))
        self.head = [field_cells(records, column.name) for column in self.columns]

    @classmethod
    def fits(cls, head: list[str]) -> bool:
        """Some of the last lines are objects, and so is the very last one or most of the rest."""
        if not any(map(parse_record, [line for line in head if "{" in line[:20]][-3:])):
            return False
        rows = [line for line in head if not _NOT_A_ROW.fullmatch(line)]
        return 2 * sum("{" in line[:20] for line in rows) >= len(rows) or bool(
            parse_record(rows[-1])
        )

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        self.skipped = 0
        for piece in self._pieces:
            self.progress = self._lines.progress
            if records := self._parse(piece.split("\n")[:-1]):
                yield [field_cells(records, self.columns[i].name) for i in wanted]

    def _parse(self, lines: list[str]) -> list[Record]:
        """The record of a garbled line is empty."""
        with suppress(ValueError, RecursionError):  # raised unless every line is strict JSON
            return [r if type(r) is dict else {} for r in map(_DECODER.decode, lines)]
        self.skipped += sum(any(map(str.isalnum, s)) for s in filter(_NOT_A_ROW.fullmatch, lines))
        return [parse_record(line) for line in lines if not _NOT_A_ROW.fullmatch(line)]
