"""What a schema registry's serializer writes: a schema's id, and then Avro.

The id is a zero byte and a number in four, or a one and a GUID in 16. A header may hold it instead.
"""

import io
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import fastavro

from stream_mc.messages.codecs.registry import Registry
from stream_mc.messages.codecs.schemas import WHOLE
from stream_mc.messages.codecs.text import Json

ID_HEADERS = "__key_schema_id", "__value_schema_id"

_MISFITS = (ArithmeticError, EOFError, LookupError, MemoryError, RecursionError, ValueError)


def with_ids(
    key: bytes | None, value: bytes | None, headers: Iterable[tuple[str, bytes | None]]
) -> tuple[bytes | None, bytes | None]:
    """A record's key and value, each after any id that a header holds for it."""
    found = dict(headers)
    key, value = (
        own if own is None else (found.get(name) or b"") + own
        for name, own in zip(ID_HEADERS, (key, value), strict=True)
    )
    return key, value


class Avro:
    def __init__(self, registry: Registry, topic: str) -> None:
        self._registry, self._topic = registry, topic

    def value(self, payload: bytes, part: str = "value") -> Any:
        """Logical types come as Python's: `datetime`, `date`, `float` and `UUID`."""
        name: int | UUID
        if payload[:1] == b"\1" and len(payload) >= 17:
            name, rest = UUID(bytes=payload[1:17]), payload[17:]
        elif payload[:1] == b"\0" and len(payload) >= 5 and any(payload[1:5]):
            name, rest = int.from_bytes(payload[1:5]), payload[5:]
        else:
            raise ValueError("the message does not start with a zero byte and a schema id")
        schema = self._registry.schema(name, self._topic and f"{self._topic}-{part}")
        if schema is None:
            return Json().value(rest)
        try:
            body: Any = fastavro.schemaless_reader(unread := io.BytesIO(rest), schema)
        except _MISFITS:
            raise ValueError(f"the message does not fit schema {name}") from None
        if unread.read(1):
            raise ValueError(f"the message is longer than schema {name} allows")
        return body[WHOLE]

    def key(self, payload: bytes) -> Any:
        try:
            return self.value(payload, "key")
        except ValueError:
            return payload
