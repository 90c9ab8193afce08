"""Reading a fetched batch of records, in place of the client's own way.

That takes twice as long, and never gets past a header name that is not UTF-8, which brokers accept.
The layout is that of "Record" in the "Message Format" section of Kafka's documentation.
"""

from collections.abc import Iterator

import msgspec
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint


class FetchedRecord(msgspec.Struct, gc=False):
    """What the client's fetcher asks of one."""

    size_in_bytes: int
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    checksum: None = None

    def validate_crc(self) -> bool:
        """Only the batch has a checksum."""
        return True


class FetchedBatch(DefaultRecordBatch):  # type: ignore[misc]
    def __iter__(self) -> Iterator[FetchedRecord]:
        self._maybe_uncompress()
        data, at, kind = bytes(self._buffer), self._pos, self.timestamp_type
        base, start, appended = self.base_offset, self.first_timestamp, self.max_timestamp
        try:
            for _ in range(self.records_count):
                size, at = decode_varint(data, at)
                end = at + size
                later, at = decode_varint(data, at + 1)  # past the attributes, which are unused
                number, at = decode_varint(data, at)
                key, at = _field(data, at)
                value, at = _field(data, at)
                headers, at = _headers(data, at) if data[at] else ([], at + 1)
                if at != end:
                    raise ValueError("a record is not as long as it says")
                time = appended if kind == self.LOG_APPEND_TIME else start + later
                yield FetchedRecord(size, base + number, time, kind, key, value, headers)
            if at != len(data):
                raise ValueError("the batch is not as long as its records")
        except (IndexError, ValueError) as error:
            raise CorruptRecordError(str(error)) from None


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    return (None, at) if size < 0 else (data[at : at + size], at + size)


def _headers(data: bytes, at: int) -> tuple[list[tuple[str, bytes | None]], int]:
    count, at = decode_varint(data, at)
    headers = []
    for _ in range(count):
        name, at = _field(data, at)
        value, at = _field(data, at)
        headers.append(((name or b"").decode(errors="replace"), value))
    return headers, at
