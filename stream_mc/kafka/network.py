"""kafka-python's network layer and its reading, mended where they hang or waste time.

This, `producer.py` and `records.py` reach past the client's public interface, which is why
`pyproject.toml` holds it to one minor version.
"""

from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaTCPTransport
from kafka.record import memory_records

from stream_mc.kafka.records import FetchedBatch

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
