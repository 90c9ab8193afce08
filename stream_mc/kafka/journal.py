"""A copy, in the state topic, of input that may expire before the models that learned it are saved.

Kafka counts retention from a record's timestamp, so a backfill can be deleted minutes after it
arrives. Its copy is written in the transaction that answers it, and deleted with the first
manifest that no longer needs it.
"""

import math
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import zstandard

from stream_mc.messages.codecs.avro import ID_HEADERS
from stream_mc.messages.state import CHUNK_BYTES, MismatchError, Write

_KEY = re.compile(rb"input/(\d+)-(\d+)/(\d+)")


class Copy(msgspec.Struct, array_like=True, gc=False):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int
    headers: list[tuple[str, bytes | None]] = []
    """Only those that name a schema."""


def _ids(record: Any) -> list[tuple[str, bytes | None]]:
    return [own for own in getattr(record, "headers", ()) if own[0] in ID_HEADERS]


class Journal:
    def __init__(self, retention: float) -> None:
        self._retention = retention
        self._newest = -math.inf
        """A timestamp of earlier input. Kafka deletes nothing that follows until it has expired."""
        self._chunks: dict[tuple[int, int], dict[int, bytes]] = {}
        """For each span of offsets. The bytes are held only until they are replayed."""
        self._useless: set[tuple[int, int]] = set()

    def keep(self, records: Sequence[Any], start: int, end: int) -> list[Write]:
        """The writes that copy these records, if half their retention is over.

        Models are saved within a quarter of it.
        """
        if not records:
            return []
        newest = max(self._newest, records[0].timestamp / 1000)
        self._newest = max(newest, records[-1].timestamp / 1000)
        if time.time() - newest < self._retention / 2:
            return []
        copies = [Copy(r.offset, r.key, r.value, int(r.timestamp), _ids(r)) for r in records]
        blob = zstandard.compress(msgspec.msgpack.encode(copies), level=1)
        chunks = [blob[i : i + CHUNK_BYTES] for i in range(0, len(blob), CHUNK_BYTES)]
        self._chunks[start, end] = dict.fromkeys(range(len(chunks)), b"")
        return [(_key((start, end), i), chunk) for i, chunk in enumerate(chunks)]

    def trim(self, needed: int) -> list[Write]:
        """The writes that delete what lies before this offset."""
        spans = [span for span in self._chunks if span[1] <= needed or span in self._useless]
        self._useless.clear()
        return [(_key(span, i), None) for span in spans for i in self._chunks.pop(span)]

    def disown(self) -> None:
        """The state is discarded, and these may be copies of another topic."""
        self._useless = set(self._chunks)

    def read(self, key: bytes | None, value: bytes | None) -> bool:
        """Take the state topic's next record, if it is part of a copy."""
        if not (found := _KEY.fullmatch(key or b"")):
            return False
        start, end, i = map(int, found.groups())
        if value is None:
            self._chunks.pop((start, end), None)
        else:
            self._chunks.setdefault((start, end), {})[i] = value
        return True

    def replay(self, position: int) -> Iterator[tuple[list[Copy], int]]:
        """Batches from this offset on while the copies have no gap, each with the next offset."""
        for (start, end), chunks in sorted(self._chunks.items()):
            blob = b"".join(chunk for _, chunk in sorted(chunks.items()))
            self._chunks[start, end] = dict.fromkeys(chunks, b"")
            if start <= position < end:
                try:
                    copies = msgspec.msgpack.decode(zstandard.decompress(blob), type=list[Copy])
                except (zstandard.ZstdError, msgspec.DecodeError) as error:
                    raise MismatchError(f"its copy of the input is damaged ({error})") from None
                yield [copy for copy in copies if copy.offset >= position], end
                position = end


def _key(span: tuple[int, int], chunk: int) -> bytes:
    return b"input/%d-%d/%d" % (*span, chunk)
