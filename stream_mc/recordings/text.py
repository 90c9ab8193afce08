"""Delimited text, from a file, a pipe or a sheet, and telling it from JSON."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.header import Header, find_header
from stream_mc.recordings.layout import (
    NOT_A_ROW,
    SEPARATORS,
    Kind,
    Shape,
    find_end,
    find_table,
    split,
)
from stream_mc.recordings.lines import Lines, Text
from stream_mc.recordings.meters import open_meter
from stream_mc.recordings.records import (
    JsonDocument,
    JsonLines,
    MqttLines,
    is_document,
    parse_record,
)
from stream_mc.recordings.source import HEAD_ROWS, MAX_COLUMNS, Cells, Channel, Source

_HEAD_CHARACTERS = 2**22
_PATIENCE = 20
"""So many garbled lines straight after a pipe's first mean that the first was the odd one."""
_NOT_ROWS = re.compile(rf"\n(?:{NOT_A_ROW})(?=\n)")


def open_text(path: Path, settings: RecordingSettings, labels: bool) -> Source:
    lines = Lines(path, settings.encoding)
    beginning = "" if lines.is_live else lines.beginning(2**20)
    if is_document(beginning, is_whole=True):
        return JsonDocument(lines, settings)
    return open_meter(lines, beginning) or open_lines(lines, settings, labels)


def open_lines(lines: Text, settings: RecordingSettings, labels: bool) -> Source:
    """Read until the table shows. On a pipe that is its first row."""
    pieces, text, found = iter(lines), "", None
    for head, text in _heads(pieces, lines.is_live):
        if text.count("\0") > len(text) / 10 + 64 * lines.is_live:  # a serial port starts with some
            raise ValueError("it is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
        if lines.is_live and is_document(text, is_whole=False):
            raise ValueError(
                "it is one JSON document; save it as a file, or write an object a line, "
                "as jq -c '.[]' does"
            )
        if not (labels or settings.separator) and MqttLines.fits(head):
            return MqttLines(lines, chain([text], pieces), head)
        if any(map(parse_record, [line for line in head if "{" in line[:20]][-3:])):
            rows = [line for line in head if not re.fullmatch(NOT_A_ROW, line)]
            if 2 * sum("{" in line[:20] for line in rows) >= len(rows) or parse_record(rows[-1]):
                return JsonLines(lines, chain([text], pieces), head)
        if found := _find(head, settings, labels):
            shape, header = found
            is_lone_label = labels and len(header.names) == 1 and not settings.columns
            may_be_banner = Kind.WORD in shape.kinds and not any(header.names)
            if is_lone_label or not may_be_banner or sum(map(bool, head[header.lines :])) > 1:
                break
    if found is None:
        hint = "; to predict labels, pass --labels" * (text.count("\n") > 2 and not labels)
        raise ValueError(f"it has no rows of numbers{hint}" if text.strip() else "it is empty")
    return Delimited(lines, chain([text], pieces), head, *found, settings.key)


def _heads(pieces: Iterator[str], is_live: bool) -> Iterator[tuple[list[str], str]]:
    """The first lines and all the text read: once for a file, and as it grows for a pipe."""
    text = ""
    for piece in pieces:
        text += piece
        if text.count("\n") >= HEAD_ROWS or len(text) > _HEAD_CHARACTERS:
            break
        if is_live:
            yield text.split("\n")[:-1], text
    yield text.split("\n", HEAD_ROWS)[:-1], text


def _find(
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
