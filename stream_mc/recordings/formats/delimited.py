"""Delimited text, such as CSV, from a file, a pipe or a sheet."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.csv

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.formats.header import Header, find_header
from stream_mc.recordings.formats.layout import (
    NOT_A_ROW,
    SEPARATORS,
    Kind,
    Shape,
    find_end,
    find_table,
    split,
)
from stream_mc.recordings.formats.lines import Text
from stream_mc.recordings.source import HEAD_ROWS, MAX_COLUMNS, Cells, Channel, Source

_PATIENCE = 20
"""So many garbled lines straight after a pipe's first mean that the first was the odd one."""
_NOT_ROWS = re.compile(rf"\n(?:{NOT_A_ROW})(?=\n)")


def find_layout(
    head: list[str], settings: RecordingSettings, labels: bool
) -> tuple[Shape, Header] | None:
    def find(separators: str) -> tuple[Shape, Header] | None:
        table = find_table(head, separators, labels, settings.key is not None)
        return table and (table[0], find_header(head, *table))

    if settings.separator:
        return find(settings.separator)
    found = find(SEPARATORS.replace(",", "")) if settings.decimal == "," else None
    if not (found := found or find(SEPARATORS)):
        return None
    shape, header = found
    if shape.separator == "," and shape.widths[-1] == 2 and any(header.names):
        cells = [line for line in head[header.lines :] if "," in line]
        decimals = sum(bool(re.fullmatch(r"-?\d+,\d+", line)) for line in cells)
        is_one_name = "," not in next(filter(None, reversed(head[: header.lines])), ",")
        if is_one_name and decimals > 0.9 * len(cells):  # over cells such as 12,5
            return find(";")
    return found


class Delimited(Source):
    def __init__(
        self,
        lines: Text,
        begun: Iterator[str],
        head: list[str],
        shape: Shape,
        header: Header,
        key: str | int | None,
    ) -> None:
        names = header.names
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"it has over {MAX_COLUMNS:,} columns; write a row for each sample")
        self.is_live, self._lines, self._header = lines.is_live, lines, header
        self._pieces = begun if lines.is_live else lines
        if len(names) == 1 and shape.separator == "," and not self.is_live:
            shape = replace(shape, separator=";")  # a comma in a later row is a decimal mark
        self._shape = replace(shape, widths=range(shape.widths[0], len(names) + 1))
        is_keyed = str(key).casefold() in ("1", names[0].casefold())
        self._has_keys_first = is_keyed or shape.kinds[0] == Kind.WORD
        self._rows = self._garbled = 0
        self.decimal = "," if shape.separator == ";" and names[1:] else None
        self.start = header.start
        self.columns = [
            Channel(name or str(i + 1), header.rate, unit or None)
            for i, (name, unit) in enumerate(zip(names, header.units, strict=True))
        ]
        text = "\n".join([*head[header.lines :], ""])
        text = text if self.is_live else self._without_notes(text)
        self.head = self._parse(self._rows_only(text), list(range(len(names))))

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        self.skipped = 0
        for piece in self._table():
            self.progress = self._lines.progress
            if rows := self._rows_only(piece):
                yield self._parse(rows, wanted)

    def _table(self) -> Iterator[str]:
        """The text from the first row to the last. A file's end is held back, to find the last."""
        held: list[str] = []
        for piece in _after(self._pieces, self._header.lines):
            held.append(piece)
            if self.is_live or len(held) > 2:
                yield held.pop(0)
        yield self._without_notes("".join(held))

    def _without_notes(self, text: str) -> str:
        last = text.rsplit("\n", HEAD_ROWS + 1)[-HEAD_ROWS - 1 : -1]
        notes = last[find_end(last, self._shape, self._header.names) :]
        self.skipped += sum(any(map(str.isalnum, line)) for line in notes)
        return text[: len(text) - sum(len(line) + 1 for line in notes)]

    def _rows_only(self, text: str) -> str:
        def keep_if_row(line: re.Match[str]) -> str:
            if self._has_keys_first and self._shape.is_marked_row(line[0][1:]):
                return line[0]
            self.skipped += any(map(str.isalnum, line[0]))
            return ""

        return _NOT_ROWS.sub(keep_if_row, f"\n{text}")[1:]

    def _parse(self, text: str, wanted: list[int]) -> list[Cells]:
        """A row for each line. That of a garbled line is empty."""
        separator, widths = self._shape.separator, self._shape.widths
        if separator == " ":
            text = re.sub("  +", " ", text.replace("\t", " "))
            text = text.replace("\n ", "\n").replace(" \n", "\n").lstrip(" ")
        names = [f"f{i}" for i in wanted]
        self._rows += text.count("\n")
        with suppress(pa.ArrowException):  # raised unless the rows are all alike
            table = pa.csv.read_csv(
                pa.py_buffer(text.encode()),
                pa.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
                pa.csv.ParseOptions(delimiter=separator),
                pa.csv.ConvertOptions(
                    include_columns=names, column_types=dict.fromkeys(names, pa.string())
                ),
            )
            is_whole = len(table) == text.count("\n") and f'{separator} "' not in text
            if is_whole and len(split(text[: text.index("\n")], separator)) in widths:
                return [column.combine_chunks() for column in table.columns]
        lines = text.split("\n")[:-1]
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:  # a stray quote must not swallow the lines after it
            rows = [split(line, separator) for line in lines]
        rows = [r if len(r) >= widths[0] and not any(r[widths[-1] :]) else [] for r in rows]
        self._garbled += rows.count([])
        if self.is_live and self._garbled > _PATIENCE and self._rows - self._garbled <= 2:
            raise ValueError("its first line is unlike the rest; leave it out, as tail -n +2 does")
        return [pa.array([r[i] if i < len(r) else None for r in rows], pa.string()) for i in wanted]


def _after(pieces: Iterable[str], lines: int) -> Iterator[str]:
    for piece in pieces:
        *passed, piece = piece.split("\n", lines)
        lines -= len(passed)
        yield piece
