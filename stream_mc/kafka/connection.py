"""kafka-python's clients with safe settings, and its failures as one-line errors."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from stream_mc.config.kafka import KafkaSettings

Result = TypeVar("Result")

CONNECT_SECONDS = 5
LARGEST_MESSAGE = 2**23
"""What the topics that a worker creates will take."""

FATAL = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.IncompatibleBrokerVersion,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.InvalidRecordError,
    errors.MessageSizeTooLargeError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)
"""Trying again would not help."""


def admin(settings: KafkaSettings) -> Any:
    """The first client to connect, so its failure names the cause."""
    cause = _LastFailure()
    bootstrapping = logging.getLogger("kafka.net.manager")
    bootstrapping.addHandler(cause)
    try:
        return _connect(KafkaAdminClient, settings, {})
    except errors.KafkaTimeoutError:
        servers = ", ".join(settings.servers)
        if isinstance(cause.error, _REFUSED_LOGIN):
            raise ConnectionError(f"{servers} refused the login: {cause.error}") from None
        problem = f"cannot reach {servers} ({cause.error})"
        if "socket disconnected" in problem:  # the client drops a reply that comes with the close
            problem = f"{servers} closed the connection: check security_protocol"
            if "SASL" in settings.client.security_protocol.upper():
                problem = f"{servers} refused the login: check user, password and security_protocol"
        raise errors.KafkaConnectionError(problem) from None
    finally:
        bootstrapping.removeHandler(cause)


def consumer(settings: KafkaSettings, **options: Any) -> Any:
    safe = {
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "max_poll_records": 5000,
        "fetch_max_bytes": 2**23,
        "fetch_max_wait_ms": 100,
    }
    return _connect(KafkaConsumer, settings, safe | options)


def producer(settings: KafkaSettings, **options: Any) -> Any:
    safe = {
        "enable_idempotence": True,
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "max_request_size": 2 * LARGEST_MESSAGE,
        "batch_size": 2**19,
        "linger_ms": 1000,  # every sender flushes
    }
    return _connect(KafkaProducer, settings, safe | options)


def _connect(kind: Any, settings: KafkaSettings, options: dict[str, Any]) -> Any:
    """A client that fails to connect would keep its thread and sockets, so they are closed here."""
    opened = ExitStack()

    def network(**configs: Any) -> Any:
        client = KafkaNetClient(**configs)
        opened.callback(client.close)
        return client

    shared = settings.client.options() | {
        "kafka_client": network,
        "bootstrap_servers": settings.servers,
        "client_id": "stream-mc",
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "retry_backoff_ms": 10,  # a transaction that follows another closely is retried once
        "metadata_max_age_ms": 5000,
    }
    with opened:
        client = kind(**shared | options)
        opened.pop_all()
    return client


def close(client: Any) -> None:
    """A broken client may hang or raise anything."""
    with suppress(Exception):
        within(2, partial(client.close, 1) if isinstance(client, KafkaProducer) else client.close)


def deliver(producer: Any, sent: Iterable[Any], seconds: float) -> None:
    """Wait until the broker has each record. The client's own flush ignores failures."""
    producer.flush(seconds)
    for future in sent:
        if not future.succeeded():
            future.get(seconds)


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """Give up on a call that has no timeout of its own. Its client is of no use afterwards."""
    results: list[Result] = []
    failures: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(call())
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    if failures:
        raise failures[0]
    if not results:
        raise errors.KafkaTimeoutError(f"no answer in {seconds:g} s")
    return results[0]


@contextmanager
def explained() -> Iterator[None]:
    """Turn the client's errors into those that the command line prints."""
    try:
        yield
    except errors.KafkaError as error:
        is_ours = type(error) is errors.KafkaConnectionError and error.args
        raise ConnectionError(f"Kafka: {error.args[0] if is_ours else error}") from error


_REFUSED_LOGIN = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


class _LastFailure(logging.Handler):
    """The client only logs why it cannot connect, and then raises a bare timeout."""

    error: object = "no answer"

    def emit(self, record: logging.LogRecord) -> None:
        for item in record.args or ():
            is_timeout = isinstance(item, errors.KafkaTimeoutError | errors.RequestTimedOutError)
            if isinstance(item, Exception) and not is_timeout:
                self.error = self.error if isinstance(self.error, _REFUSED_LOGIN) else item
