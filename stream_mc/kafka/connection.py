"""kafka-python's clients with safe settings, and its failures as one-line errors."""

import logging
import random
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from stream_mc.config.kafka import KafkaSettings
from stream_mc.kafka import login
from stream_mc.kafka.network import Network

Result = TypeVar("Result")

CONNECT_SECONDS = 5
HEAD_START_SECONDS = 0.25
"""How long one address is tried alone, before the next is tried too."""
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
                problem = f"{servers} refused the login: check it, and security_protocol"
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


def producer(settings: KafkaSettings, kind: Any = KafkaProducer, **options: Any) -> Any:
    safe = {
        "enable_idempotence": True,
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "max_request_size": 2 * LARGEST_MESSAGE,
        "batch_size": 2**19,
        "linger_ms": 1000,  # every sender flushes
    }
    return _connect(kind, settings, safe | options)


def _connect(kind: Any, settings: KafkaSettings, options: dict[str, Any]) -> Any:
    """Through whichever address answers first. The client would spend all its time on one."""
    shared = login.options(settings.client) | {
        "client_id": "stream-mc",
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "retry_backoff_ms": 10,  # a transaction that follows another closely is retried once
        "metadata_max_age_ms": 5000,
    }
    attempts: list[futures.Future[Any]] = []
    for server in random.sample(settings.servers, len(settings.servers)):
        attempts.append(in_background(partial(_open, kind, server, shared | options)))
        futures.wait(attempts, HEAD_START_SECONDS, futures.FIRST_COMPLETED)
        if any(attempt.done() and not attempt.exception() for attempt in attempts):
            break
    winner = next((a for a in futures.as_completed(attempts) if not a.exception()), attempts[0])
    for attempt in attempts:
        if attempt is not winner:
            attempt.add_done_callback(_discard)
    return winner.result()


def _open(kind: Any, server: str, options: dict[str, Any]) -> Any:
    """A client that fails to connect would keep its thread and sockets, so they are closed here."""
    opened = ExitStack()

    def network(**configs: Any) -> Network:
        client = Network(**configs)
        opened.callback(client.close)
        return client

    with opened:
        client = kind(bootstrap_servers=[server], kafka_client=network, **options)
        opened.pop_all()
    return client


def _discard(attempt: futures.Future[Any]) -> None:
    if not attempt.exception():
        close(attempt.result())


def close(client: Any) -> None:
    """A broken client may hang or raise anything."""
    with suppress(Exception):
        within(2, partial(client.close, 1) if isinstance(client, KafkaProducer) else client.close)


def in_background(call: Callable[[], Result]) -> futures.Future[Result]:
    """On a thread of its own. One of an executor's that hung would keep the process alive."""
    future: futures.Future[Result] = futures.Future()

    def attempt() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """Give up on a call that has no timeout of its own. Its client is of no use afterwards."""
    if not futures.wait([future := in_background(call)], seconds).done:
        raise errors.KafkaTimeoutError(f"no answer in {seconds:g} s")
    return future.result()


@contextmanager
def explained() -> Iterator[None]:
    """Turn the client's errors into those that the command line prints."""
    try:
        yield
    except errors.InvalidSessionTimeoutError as error:
        raise ValueError(
            "timeout must lie between the cluster's group.min.session.timeout.ms and "
            "group.max.session.timeout.ms"
        ) from error
    except errors.InvalidTransactionTimeoutError as error:
        raise ValueError("timeout is over the cluster's transaction.max.timeout.ms") from error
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
