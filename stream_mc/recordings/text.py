"""Delimited text and JSON Lines, from a file or live."""

import csv
import json
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.binary import MAX_COLUMNS, flattened
from stream_mc.recordings.layout import NOT_A_ROW, SEPARATORS, Layout, find_layout, split
from stream_mc.recordings.lines import Lines
from stream_mc.recordings.source import HEAD_ROWS, Cells, Channel, Source

_HEAD_CHARACTERS = 2**22
_PATIENCE = 20
"""So many garbled lines straight after a pipe's first mean that the first was the odd one."""
_NOT_ROWS = re.compile(rf"\n(?:{NOT_A_ROW})(?=\n)")
_STATED_RATE = re.compile(r"sampl\w*[ _]?(?:rate|freq\w*)\W+(\d+[.,]?\d*) ?(k?)(?:hz|hertz)", re.I)
_STATED_UNIT = re.compile(r"^\W*units?\s*[,;:=\t]\s*([^\s,;]+)\s*$", re.I | re.M)
_NAMED_UNIT = re.compile(r"(?:\[| \(|\((?![A-Z]{2}))([^\s\[(]{1,12})[])]$")


def open_text(path: Path, settings: RecordingSettings, labels: bool) -> Source:
    """Read until the table shows. On a pipe that is its first row."""
    lines = Lines(path, settings.encoding)
    pieces, text, layout = iter(lines), "", None
    for head, text in _heads(pieces, lines.is_live):
        if text.count("\0") > len(text) / 10 + 64 * lines.is_live:  # a serial port starts with some
            raise ValueError("it is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
        if re.match(r'\s*(\[\s*[\[{\n]|\{\s*\n\s*")', text):
            raise ValueError("it is one JSON document; write an object a line, as jq -c '.[]' does")
        if any(map(_record, _rows_only("\n".join(head) + "\n").split("\n")[-3:])):
            return JsonLines(lines, chain([text], pieces), list(map(_record, head)))
        separators = settings.separator or SEPARATORS
        if settings.decimal == "," and not settings.separator:
            layout = find_layout(head, separators.replace(",", ""), labels)
        if settings.decimal != "," or settings.separator or not layout:
            layout = find_layout(head, separators, labels)
        is_lone_label = labels and layout and len(layout.names) == 1 and not settings.columns
        if layout and (layout.is_certain or is_lone_label):
            break
    if layout is None:
        hint = "; to predict labels, pass --labels" * (text.count("\n") > 2 and not labels)
        raise ValueError(f"it has no rows of numbers{hint}" if text.strip() else "it is empty")
    return Delimited(lines, chain([text], pieces), head, layout)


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


class _Text(Source):
    def __init__(self, lines: Lines, begun: Iterator[str], start: int) -> None:
        self.is_live, self._lines, self._start = lines.is_live, lines, start
        self._pieces = begun if lines.is_live else lines

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        above, self.skipped = self._start, 0
        for piece in self._pieces:
            *passed, piece = piece.split("\n", above)
            above -= len(passed)
            self.skipped += sum(any(map(str.isalnum, s)) for s in _NOT_ROWS.findall(f"\n{piece}"))
            self.progress = self._lines.progress
            if rows := _rows_only(piece):
                yield self._parse(rows, wanted)

    @abstractmethod
    def _parse(self, text: str, wanted: list[int]) -> list[Cells]:
        """A row for each line. That of a garbled line is empty."""


class Delimited(_Text):
    def __init__(self, lines: Lines, begun: Iterator[str], head: list[str], layout: Layout) -> None:
        super().__init__(lines, begun, layout.start)
        if len(layout.names) > MAX_COLUMNS:
            raise ValueError(f"it has over {MAX_COLUMNS:,} columns; write a row for each sample")
        if len(layout.names) == 1 and layout.separator == "," and not self.is_live:
            layout = replace(layout, separator=";")  # a comma in a later row is a decimal mark
        self._layout, self._rows, self._garbled = layout, 0, 0
        self.decimal = "," if layout.separator == ";" and layout.names[1:] else None
        preamble = "\n".join(head[: layout.start])
        stated = _STATED_RATE.search(preamble)
        rate = float(stated[1].replace(",", ".")) * (1000 if stated[2] else 1) if stated else None
        self.columns = []
        for i, (name, unit) in enumerate(zip(layout.names, layout.units, strict=True)):
            found = _NAMED_UNIT.search(name) or _STATED_UNIT.search(preamble)
            unit = unit.strip("[]()") or (found[1] if found else "")
            self.columns.append(Channel(name or str(i + 1), rate or None, unit or None))
        rows = _rows_only("\n".join([*head[layout.start :], ""]))
        self.head = self._parse(rows, list(range(len(self.columns))))

    def _parse(self, text: str, wanted: list[int]) -> list[Cells]:
        separator, widths = self._layout.separator, self._layout.widths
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


class JsonLines(_Text):
    def __init__(self, lines: Lines, begun: Iterator[str], head: list[dict[str, str]]) -> None:
        super().__init__(lines, begun, 0)
        names = list(dict.fromkeys(chain.from_iterable(head)))[:MAX_COLUMNS]
        self.decimal = "."
        self.columns = [Channel(name) for name in names]
        self.head = _columns(head, names)

    def _parse(self, text: str, wanted: list[int]) -> list[Cells]:
        names = [self.columns[i].name for i in wanted]
        with suppress(pa.ArrowException, KeyError):  # raised unless the records are all alike
            if text.startswith("{"):
                options = pa.json.ReadOptions(use_threads=False)
                table = flattened(pa.json.read_json(pa.BufferReader(text.encode()), options))
                return [table[name].combine_chunks().cast(pa.string()) for name in names]
        return _columns([_record(line) for line in text.split("\n")[:-1]], names)


def _rows_only(text: str) -> str:
    return _NOT_ROWS.sub("", f"\n{text}")[1:]


def _record(line: str) -> dict[str, str]:
    """The fields of a JSON object as text, with dotted names for nested ones."""

    def fields(value: Any, name: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from fields(inner, f"{name}.{key}" if name else key)
        elif isinstance(value, str):
            yield name, value.encode(errors="replace").decode()
        elif name:
            yield name, "" if value is None else json.dumps(value).removesuffix(".0")

    line = line.strip(", \t")
    line = line[:-1].rstrip(", ") + "}" if line.endswith("}") else line  # a comma left at the end
    try:
        return dict(fields(json.loads(line), "")) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}


def _columns(records: list[dict[str, str]], names: list[str]) -> list[Cells]:
    return [pa.array([record.get(name) for record in records], pa.string()) for name in names]
