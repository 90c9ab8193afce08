"""What a schema registry's serializer writes: a zero byte, a schema id in four, and then Avro."""

import io
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_mc.messages.codecs.registry import Registry
from stream_mc.messages.codecs.text import Json

_HEADER = 5
_MISFITS = (ArithmeticError, EOFError, LookupError, MemoryError, RecursionError, ValueError)
_DECIMAL_BYTES = 1024
_read_decimal = LOGICAL_READERS["bytes-decimal"]


def _read_short_decimal(digits: bytes, *schemas: Any) -> Any:
    """The time grows with the square of the length: minutes, for a megabyte."""
    if len(digits) > _DECIMAL_BYTES:
        raise ValueError("the decimal is too long")
    return _read_decimal(digits, *schemas)


LOGICAL_READERS["bytes-decimal"] = LOGICAL_READERS["fixed-decimal"] = _read_short_decimal


class Avro:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def value(self, payload: bytes) -> Any:
        """Logical types come as Python's: `datetime`, `date`, `Decimal` and `UUID`."""
        number = int.from_bytes(payload[1:_HEADER])
        if len(payload) < _HEADER or payload[0] or not number:
            raise ValueError("the message does not start with a zero byte and a schema id")
        schema = self._registry.schema(number)
        if schema is None:
            return Json().value(payload[_HEADER:])
        rest = io.BytesIO(payload[_HEADER:])
        try:
            body = fastavro.schemaless_reader(rest, schema)
        except _MISFITS:
            raise ValueError(f"the message does not fit schema {number}") from None
        if rest.read(1):
            raise ValueError(f"the message is longer than schema {number} allows")
        return body

    def key(self, payload: bytes) -> Any:
        try:
            return self.value(payload)
        except ValueError:
            return payload
