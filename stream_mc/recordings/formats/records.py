"""JSON objects as the rows of a table. A nested field is the column `a.b`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from stream_mc.recordings.source import HEAD_ROWS, MAX_COLUMNS, Cells, Channel, Indexed

Record = dict[str, Any]


class Records(Indexed):
    decimal = "."

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        super().__init__(list(map(Channel, field_names(records[:HEAD_ROWS]))), len(records))

    def cells(self, rows: slice, wanted: Sequence[int]) -> list[Cells]:
        return [field_cells(self._records[rows], self.columns[i].name) for i in wanted]


def parse_record(line: str) -> Record:
    """The object on a line, with or without a comma left at its end. Empty if there is none."""
    line = line.strip(", \t\x1e")
    line = line[:-1].rstrip(", ") + "}" if line.endswith("}") else line
    try:
        return dict(json.loads(line)) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}


def field_names(records: list[Record]) -> list[str]:
    def fields(record: Record, prefix: str) -> Iterator[str]:
        for key, value in record.items():
            if type(value) is dict:
                yield from fields(value, f"{prefix}{key}.")
            elif key:
                yield f"{prefix}{key}".encode(errors="replace").decode()

    return list(islice(dict.fromkeys(n for r in records for n in fields(r, "")), MAX_COLUMNS))


def field_cells(records: list[Record], name: str) -> Cells:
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
