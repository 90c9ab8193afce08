"""A prediction worker: one session after another, until it is told to stop."""

import gc
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from kafka import errors

from stream_mc.config import Config
from stream_mc.config.horizon import TooFarError, horizon_steps
from stream_mc.kafka import connection
from stream_mc.kafka.metrics import Metrics
from stream_mc.kafka.recovery import ExpiredError
from stream_mc.kafka.reporter import client_warnings
from stream_mc.kafka.session import Session
from stream_mc.kafka.state import MismatchError
from stream_mc.messages.codecs.registry import RegistryDownError
from stream_mc.messages.logs import log
from stream_mc.messages.web import ServiceError
from stream_mc.stream.warm_up import load_kernels

HAND_OVER_SECONDS = 15
RETRY_SECONDS = 1
REMIND_SECONDS = 60
SWITCH_SECONDS = 2e-4


def run(config: Config, stop: threading.Event, echo: Callable[[bytes], None] | None = None) -> None:
    """`echo` gets output messages, one a line, once they are committed."""
    asked, step = config.forecast, config.time.step_seconds
    asked.check(config.model.build(step), config.kafka.fields.with_defaults().takes)
    try:
        if step or not isinstance(asked.horizon, str):
            horizon_steps(asked.horizon, step)
    except TooFarError as error:
        raise ValueError(error.rule) from None  # a worker does not resample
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
    settings, metrics = config.kafka, Metrics()
    name = f"{settings.group_id}.{uuid.uuid4().hex}"
    has_started = False
    with ExitStack() as started:
        while not stop.is_set():
            try:
                with closing(Session(config, name, metrics, echo)) as session:
                    session.open()
                    if not has_started:
                        started.enter_context(client_warnings())
                        started.enter_context(
                            metrics.served(settings.metrics_host, settings.metrics_port)
                        )
                        log.info("loading kernels, which are compiled the first time")
                        load_kernels(config)
                        started.enter_context(_tuned_interpreter())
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
def _tuned_interpreter() -> Iterator[None]:
    """By default, a thread that comes back from a kernel or a socket waits 5 ms for the lock."""
    interval = sys.getswitchinterval()
    bytes(30 * 2**20)  # having freed such a block, glibc keeps a batch's memory for the next
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)
