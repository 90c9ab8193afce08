"""A prediction worker: one session after another, until it is told to stop."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from kafka import errors

from stream_mc.config import Config
from stream_mc.kafka import connection
from stream_mc.kafka.recovery import ExpiredError
from stream_mc.kafka.session import Session
from stream_mc.messages import running
from stream_mc.messages.codecs.registry import RegistryDownError
from stream_mc.messages.logs import log, passing_on
from stream_mc.messages.state import MismatchError
from stream_mc.messages.web import ServiceError, is_loopback
from stream_mc.monitoring.board import Board
from stream_mc.monitoring.metrics import Metrics

HAND_OVER_SECONDS = 15
RETRY_SECONDS = 1
REMIND_SECONDS = 60
_HARMLESS = (
    "offset_reset_strategy",
    "blocking the event loop",
    "No partition metadata",
    "UnstableOffsetCommit",
)
"""What the client says of a healthy worker that is starting or busy."""


def run(config: Config, stop: threading.Event, echo: Callable[[bytes], None] | None = None) -> None:
    """`echo` gets output messages, one a line, once they are committed."""
    running.check(config, config.kafka.fields.with_defaults().takes)
    try:
        with connection.explained():
            _run(config, stop, echo)
    except MismatchError as error:
        skip = "--on-change skip (keep the models, without that input), "
        raise ValueError(
            f"the state in {config.kafka.state!r} no longer fits: {error}. To go on, run with "
            f"{skip * isinstance(error, ExpiredError)}"
            "--on-change relearn (learn the retained input again, without output) or "
            "--on-change reset (start with empty models)"
        ) from error


def _run(config: Config, stop: threading.Event, echo: Callable[[bytes], None] | None) -> None:
    settings, metrics, board = config.kafka, Metrics(), Board(config)
    name = f"{settings.group_id}.{uuid.uuid4().hex}"
    has_started = False
    with ExitStack() as started:
        while not stop.is_set():
            try:
                with closing(Session(config, name, metrics, echo, board)) as session:
                    session.open()
                    if not has_started:
                        started.enter_context(passing_on("kafka", _HARMLESS))
                        started.enter_context(_shown(config, metrics, board))
                        started.enter_context(running.warmed_up(config, metrics.is_served))
                        has_started = True
                    log.info("connected", worker=name, input=settings.topic, output=settings.output)
                    while not stop.is_set():
                        session.step()
                    session.hand_over(HAND_OVER_SECONDS)
            except RegistryDownError as outage:
                metrics.count({"reconnections": 1})
                _wait_out(outage, stop)
            except (errors.KafkaError, ServiceError) as error:
                if not has_started or isinstance(error, connection.FATAL):
                    raise
                # Memory may be ahead of Kafka now, so the next session recovers from Kafka alone.
                log.warning("disconnected", cause=str(error))
                metrics.count({"reconnections": 1})
                time.sleep(RETRY_SECONDS)
    log.info("stopped")


def _wait_out(outage: RegistryDownError, stop: threading.Event) -> None:
    """Outside the group, so that a worker that can reach the registry gets the partitions."""
    remind_at = 0.0
    while True:
        if time.monotonic() >= remind_at:
            remind_at = time.monotonic() + REMIND_SECONDS
            log.warning("waiting for the registry", cause=str(outage))
        if stop.wait(RETRY_SECONDS) or not outage.lasts():
            return


@contextmanager
def _shown(config: Config, metrics: Metrics, board: Board) -> Iterator[None]:
    """Off loopback and without a token, only the metrics that hold no sample are served."""
    host, port = config.kafka.metrics_host, config.kafka.metrics_port
    if port is None:
        yield
        return
    from stream_mc.monitoring import guard, web  # they take a quarter of a second

    token = config.service.checked_token()
    if is_private := bool(token or is_loopback(host)):
        app = guard.Guard(web.application(board, metrics, config.kafka.topic, False), token)
    with web.serving(
        app if is_private else web.totals(metrics), host, port, config.service
    ) as port:
        metrics.is_served = True
        log.info("serving metrics", host=host, port=port, has_page=is_private)
        yield
