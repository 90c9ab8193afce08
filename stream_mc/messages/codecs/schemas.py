"""An Avro schema as a reader needs it. A registry holds many that fastavro would refuse.

Defaults play no part in reading what was written, so they are left out. A logical type or a value
that is not valid spoils only its own field.
"""

from collections.abc import Sequence
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_mc.messages.codecs.connect import NAMED_TYPES, decimal

WHOLE = "whole"
"""The one field of a record that is put around each schema, so that it may refer to others."""
_OURS = "stream-mc"
"""A logical type, and the attribute that names the real one."""


def parsed(schema: Any, references: Sequence[Any]) -> Any:
    named: dict[str, Any] = {}
    for other in references:
        fastavro.parse_schema(_lenient(other), named)
    fields = [{"name": WHOLE, "type": _lenient(schema)}]
    whole = fastavro.parse_schema({"type": "record", "name": "_StreamMc", "fields": fields}, named)
    _has_bytes(whole, named, {})
    return whole


def _lenient(schema: Any) -> Any:
    if type(schema) is list:
        return list(map(_lenient, schema))
    if type(schema) is not dict:
        return schema
    own = {name: item for name, item in schema.items() if name not in ("default", "logicalType")}
    own |= {
        name: _lenient(own[name]) for name in ("type", "fields", "items", "values") if name in own
    }
    meaning = schema.get("logicalType") or schema.get("connect.name")
    if meaning == "decimal":
        precision, scale = schema.get("precision"), schema.get("scale", 0)
        is_valid = type(precision) is type(scale) is int and 0 <= scale <= precision > 0
        is_known = own["type"] in ("bytes", "fixed")
        meaning = meaning if is_valid else "decimal type"  # or its bytes might pass for a number
    else:
        is_known = f"{own['type']}-{meaning}" in LOGICAL_READERS or meaning in NAMED_TYPES
    return own | {"logicalType": _OURS, _OURS: meaning} if is_known else own


def _read_logical(value: Any, schema: Any, *others: Any) -> Any:
    meaning = schema[_OURS]
    try:
        if meaning == "decimal":
            return decimal(value, schema.get("scale", 0))
        read: Any = NAMED_TYPES.get(meaning)
        return (
            read(value, schema)
            if read
            else LOGICAL_READERS[f"{schema['type']}-{meaning}"](value, schema, *others)
        )
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return InvalidValue(meaning)


class InvalidValue:
    """It is no number, time or key, so a message that uses it is refused."""

    def __init__(self, meaning: str) -> None:
        self._meaning = meaning

    def __repr__(self) -> str:
        return f"an invalid {self._meaning}"


LOGICAL_READERS.update(
    {
        f"{kind}-{_OURS}": _read_logical
        for kind in ("int", "long", "bytes", "fixed", "string", "record")
    }
)


def _has_bytes(schema: Any, named: dict[str, Any], known: dict[str, bool]) -> bool:
    """Whether a value takes any. An array of those that take none could ask for all memory."""
    if type(schema) is str:
        if schema in named and schema not in known:
            known[schema] = True
            known[schema] = _has_bytes(named[schema], named, known)
        return known.get(schema, schema != "null")
    if type(schema) is list:
        for choice in schema:
            _has_bytes(choice, named, known)
        return True
    if "fields" in schema:
        return sum(_has_bytes(field["type"], named, known) for field in schema["fields"]) > 0
    if "items" in schema and not _has_bytes(schema["items"], named, known):
        raise ValueError("it has an array whose items hold nothing")
    _has_bytes(schema.get("values", "null"), named, known)
    return bool(schema["type"] != "null" and schema.get("size") != 0)
