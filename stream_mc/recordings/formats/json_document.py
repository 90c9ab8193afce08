"""A JSON document, whose table is its long array, wherever that lies."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.formats.lines import Lines
from stream_mc.recordings.formats.prometheus import open_prometheus
from stream_mc.recordings.formats.records import Record, Records, field_names, parse_record
from stream_mc.recordings.formats.sheets import Sheet, choose_sheet
from stream_mc.recordings.source import HEAD_ROWS, Source

MAX_DOCUMENT_CHARACTERS = 2**27
_COMMENT = re.compile(r"^[ \t]*(?:#|//|```).*", re.MULTILINE)
_SPACE = re.compile(r"\s*")


def open_document(lines: Lines, settings: RecordingSettings) -> Source:
    text = lines.beginning(MAX_DOCUMENT_CHARACTERS + 1)
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise ValueError(
            f"a JSON document is read whole, and may have {MAX_DOCUMENT_CHARACTERS:,} "
            "characters; write an object a line, as jq -c '.[]' does"
        )
    values = list(_values(_COMMENT.sub("", text)))
    document = values if values[1:] else values[0]
    return open_prometheus(document) or Records(_table(document, settings))


def _table(document: Any, settings: RecordingSettings) -> list[Record]:
    found: dict[str, list[tuple[Record, list[Record]]]] = defaultdict(list)
    for path, context, records in _arrays(document, "", {}):
        found[path].append((context, records))
    if not found and type(document) is dict:
        return [document]
    if not found:
        raise ValueError("it holds no array of records")
    sheets = [
        Sheet(path, max(len(records) for _, records in arrays), field_names(arrays[0][1][:20]))
        for path, arrays in found.items()
    ]
    arrays = found[choose_sheet(sheets, settings, "array")]
    if arrays[1:] or settings.key:  # what tells arrays apart, such as a name, is a column
        return [context | record for context, records in arrays for record in records]
    return arrays[0][1]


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
        for name, inner in value.items():  # such as the tags of one of InfluxDB's series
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
        if any(type(own) is dict for own in value):
            yield path, context, [item if type(item) is dict else {} for item in value]
        has_rows = type(value[0]) is dict and any(map(_is_rows, value[0].values()))
        for item in value if len(value) <= HEAD_ROWS or has_rows else ():  # else it is the table
            yield from _arrays(item, f"{path}[]", context)


def _is_plain(items: list[Any]) -> bool:
    return not any(type(item) in (list, dict) for item in items)


def _is_rows(value: Any) -> bool:
    is_filled = type(value) is list and bool(value)
    return is_filled and all(type(row) is list and _is_plain(row) for row in value)
