"""kafka-python's network layer and its reading, mended where they hang or waste time.

This and `producer.py` reach past the client's public interface, which is why `pyproject.toml`
holds it to one minor version.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from kafka import errors
from kafka.errors import CorruptRecordError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaTCPTransport
from kafka.record import memory_records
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
    """The client's own reader takes twice as long, and stops at a header name that is not UTF-8.

    The layout is that of "Record" in the "Message Format" section of Kafka's documentation.
    """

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


READ_BYTES = 2**18

memory_records.DefaultRecordBatch = FetchedBatch


class Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **configs: Any) -> None:
        selector = NetworkSelector(**configs)
        super().__init__(selector, _Manager(selector, **configs))

    def await_ready(self, node_id: int, timeout_ms: float = 30_000) -> bool:
        """Told False, the producer looks for its coordinator again and repeats the request.

        The client raises instead, and the producer then drops the request and waits for ever.
        """
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except (errors.KafkaConnectionError, errors.UnknownBrokerIdError):
            self.poll(timeout_ms=10)
            return False


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        if type(transport) is KafkaTCPTransport:
            transport.__class__ = _Transport
        return transport


class _Transport(KafkaTCPTransport):  # type: ignore[misc]
    def _sock_recv(self) -> tuple[bytes, Exception | None]:
        """The client reads 4 KiB at a time, and queues for the interpreter's lock after each."""
        try:
            data = self._sock.recv(READ_BYTES)
        except BlockingIOError:
            return b"", None
        except OSError as error:
            return b"", errors.KafkaConnectionError(error)
        return data, None if data else errors.KafkaConnectionError("socket disconnected")
