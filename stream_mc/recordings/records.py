"""JSON records, one a line or in a document. A nested field is the column `a.b`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.layout import NOT_A_ROW
from stream_mc.recordings.lines import Lines, Text
from stream_mc.recordings.sheets import Sheet, choose_sheet
from stream_mc.recordings.source import (
    BLOCK_SAMPLES,
    HEAD_ROWS,
    MAX_COLUMNS,
    Cells,
    Channel,
    Source,
)

MAX_DOCUMENT_CHARACTERS = 2**27
_DECODER = msgspec.json.Decoder()
_NOT_A_ROW = re.compile(NOT_A_ROW)
_COMMENT = re.compile(r"^[ \t]*(?:#|//|```).*", re.MULTILINE)
_SPACE = re.compile(r"\s*")

Record = dict[str, Any]


class _Records(Source):
    decimal = "."

    def __init__(self, head: list[Record]) -> None:
        names = _names(head)
        self.columns = [Channel(name) for name in names]
        self.head = [_cells(head, name) for name in names]


class JsonLines(_Records):
    def __init__(self, lines: Text, begun: Iterator[str], head: list[str]) -> None:
        super().__init__(self._parse(head))
        self.is_live, self._lines = lines.is_live, lines
        self._pieces = begun if lines.is_live else lines

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        self.skipped = 0
        for piece in self._pieces:
            self.progress = self._lines.progress
            if records := self._parse(piece.split("\n")[:-1]):
                yield [_cells(records, self.columns[i].name) for i in wanted]

    def _parse(self, lines: list[str]) -> list[Record]:
        """The record of a garbled line is empty."""
        with suppress(ValueError, RecursionError):  # raised unless every line is strict JSON
            return [r if type(r) is dict else {} for r in map(_DECODER.decode, lines)]
        self.skipped += sum(any(map(str.isalnum, s)) for s in filter(_NOT_A_ROW.fullmatch, lines))
        return [parse_record(line) for line in lines if not _NOT_A_ROW.fullmatch(line)]


class MqttLines(JsonLines):
    """What `mosquitto_sub -v` prints: a topic, and a number or an object. Others are skipped."""

    key = "topic"
    _LINE = re.compile(
        r"(?!\d+/\d+/)(?!#|//)([^\s,;{\"]*/[^\t,;{\"]*?|[\w$-]+(?= \{)) (\{.*\}|\S+)\s*"
    )

    @classmethod
    def fits(cls, head: list[str]) -> bool:
        """Lines under a header, or with several numbers, are a table's."""
        found = [cls._LINE.fullmatch(line) for line in head if line.strip()]
        clear = [m for m in found if m and (m[2][0] == "{" or not re.search(r"\s\S*\d$", m[1]))]
        return bool(found and found[0] and len(clear) > 0.8 * len(found) and cls._records(head))

    def _parse(self, lines: list[str]) -> list[Record]:
        records = self._records(lines)
        self.skipped += sum(map(bool, lines)) - len(records)
        return records

    @classmethod
    def _records(cls, lines: list[str]) -> list[Record]:
        records = []
        for topic, payload in (own.groups() for own in map(cls._LINE.fullmatch, lines) if own):
            fields = parse_record(payload) or parse_record(f'{{"value": {payload}}}')
            if any(type(own) in (int, float, dict) for own in fields.values()):
                records.append({cls.key: topic} | fields | {cls.key: topic})
        return records


class JsonDocument(_Records):
    """Its table is its long array, wherever that lies."""

    def __init__(self, lines: Lines, settings: RecordingSettings) -> None:
        text = lines.beginning(MAX_DOCUMENT_CHARACTERS + 1)
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise ValueError(
                f"a JSON document is read whole, and may have {MAX_DOCUMENT_CHARACTERS:,} "
                "characters; write an object a line, as jq -c '.[]' does"
            )
        values = list(_values(_COMMENT.sub("", text)))
        found: dict[str, list[tuple[Record, list[Record]]]] = defaultdict(list)
        for path, context, records in _arrays(values if values[1:] else values[0], "", {}):
            found[path].append((context, records))
        if not found and type(values[0]) is dict:
            found[""] = [({}, values)]
        if not found:
            raise ValueError("it holds no array of records")
        sheets = [
            Sheet(path, max(len(records) for _, records in arrays), _names(arrays[0][1][:20]))
            for path, arrays in found.items()
        ]
        arrays = found[choose_sheet(sheets, settings, "array")]
        if arrays[1:] or settings.key:  # what tells arrays apart, such as a name, is a column
            self._records = [context | r for context, records in arrays for r in records]
        else:
            self._records = arrays[0][1]
        super().__init__(self._records[:HEAD_ROWS])
        if arrays[0][0].get("resultType") == "matrix":
            self.time, self.signal = "1", "2"  # Prometheus's labels may be numbers too

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        for start in range(0, len(self._records), BLOCK_SAMPLES):
            records = self._records[start : start + BLOCK_SAMPLES]
            self.progress = (start + len(records)) / len(self._records)
            yield [_cells(records, self.columns[i].name) for i in wanted]


def is_document(text: str, is_whole: bool) -> bool:
    """Whether a text begins as JSON that is not an object a line. Only if it `is_whole` can a lone
    line be the document."""
    first, _, rest = _COMMENT.sub("", text).lstrip().partition("\n")
    is_lone = is_whole and not rest.strip()
    if first.startswith("["):
        is_list = is_lone and re.match(r"\[\s*[-\d.e]+\s*,", first)
        return bool(is_list or re.match(r"\[\s*([\[{]|$)", first))
    is_open = first.rstrip().endswith(("{", "[", ",")) and not parse_record(first)
    is_open = is_open and (first.rstrip()[-1] != "," or not rest.startswith("{"))
    return first.startswith("{") and (is_lone or is_open)


def parse_record(line: str) -> Record:
    """The object on a line, with or without a comma left at its end. Empty if there is none."""
    line = line.strip(", \t\x1e")
    line = line[:-1].rstrip(", ") + "}" if line.endswith("}") else line
    try:
        return dict(json.loads(line)) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}


def _values(text: str) -> Iterator[Any]:
    """The document or, as `jq` prints them, one after another."""
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not valid JSON: {error}") from None
        yield value


def _arrays(value: Any, path: str, context: Record) -> Iterator[tuple[str, Record, list[Record]]]:
    """Every array as records, with its path and the plain fields of the objects around it.

    An array may hold objects, rows or numbers. Plain arrays of one length, side by side in an
    object, are the columns of one table.
    """
    if type(value) is dict:
        context = context | {k: v for k, v in value.items() if type(v) not in (list, dict)}
        for name, inner in value.items():  # such as the labels of one of Prometheus's series
            if type(inner) is dict and all(type(own) is str for own in inner.values()):
                context = context | {f"{name}.{label}": own for label, own in inner.items()}
        plain = {k: v for k, v in value.items() if type(v) is list and v and _is_plain(v)}
        if plain:
            length = max(map(len, plain.values()))
            columns = {k: v for k, v in plain.items() if len(v) == length}
            rows = zip(*columns.values(), strict=True)
            if not any(_is_rows(v) for v in value.values()):
                yield path, context, [dict(zip(columns, row, strict=True)) for row in rows]
        for key, inner in value.items():
            if _is_rows(inner) and len(plain.get("columns", ())) == len(inner[0]):
                inner = [dict(zip(plain["columns"], row, strict=False)) for row in inner]
            if key not in plain:
                yield from _arrays(inner, f"{path}.{key}" if path else key, context)
    elif type(value) is list and value:
        if _is_plain(value) or _is_rows(value):
            rows = (row if type(row) is list else [row] for row in value)  # type: ignore[assignment]
            yield path, context, [{str(j): c for j, c in enumerate(row, 1)} for row in rows]
            return
        if context.get("resultType") != "matrix" and any(type(own) is dict for own in value):
            yield path, context, [item if type(item) is dict else {} for item in value]
        has_rows = type(value[0]) is dict and any(map(_is_rows, value[0].values()))
        for item in value if len(value) <= HEAD_ROWS or has_rows else ():  # else it is the table
            yield from _arrays(item, f"{path}[]", context)


def _is_plain(items: list[Any]) -> bool:
    return not any(type(item) in (list, dict) for item in items)


def _is_rows(value: Any) -> bool:
    is_filled = type(value) is list and bool(value)
    return is_filled and all(type(row) is list and _is_plain(row) for row in value)


def _names(records: list[Record]) -> list[str]:
    def fields(record: Record, prefix: str) -> Iterator[str]:
        for key, value in record.items():
            if type(value) is dict:
                yield from fields(value, f"{prefix}{key}.")
            elif key:
                yield f"{prefix}{key}".encode(errors="replace").decode()

    return list(islice(dict.fromkeys(n for r in records for n in fields(r, "")), MAX_COLUMNS))


def _cells(records: list[Record], name: str) -> Cells:
    """One field of each record as text, in which a whole number of any size stays exact."""
    values = [_field(r, name) for r in records] if "." in name else [r.get(name) for r in records]
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        return pa.nulls(len(values), pa.list_(pa.null()))
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values).cast(pa.string())
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _field(record: Record, name: str) -> Any:
    """A key may itself have dots in it."""
    if name in record:
        return record[name]
    dot = -1
    while (dot := name.find(".", dot + 1)) >= 0:
        if type(inner := record.get(name[:dot])) is dict:
            return _field(inner, name[dot + 1 :])
    return None


def _text(value: Any) -> str:
    if type(value) is str:
        return value.encode(errors="replace").decode()
    return json.dumps(value).removesuffix(".0")
