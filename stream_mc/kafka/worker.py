"""A prediction worker: one session after another, until it is told to stop."""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np
from kafka import errors

from stream_mc.config import Config
from stream_mc.kafka import connection
from stream_mc.kafka.logs import client_warnings, log
from stream_mc.kafka.metrics import Metrics
from stream_mc.kafka.session import Session
from stream_mc.kafka.state import MismatchError
from stream_mc.stream import Stream

HAND_OVER_SECONDS = 15
RETRY_SECONDS = 1


def run(config: Config, stop: threading.Event, echo: Callable[[bytes], None] | None = None) -> None:
    """`echo` gets output messages, one a line, once they are committed."""
    if Stream.from_config(config).is_categorical and config.forecast.horizon > 1:
        raise ValueError("a classifier predicts one label ahead, so it takes no horizon")
    try:
        with connection.explained():
            _run(config, stop, echo)
    except MismatchError as error:
        raise ValueError(
            f"the state in {config.kafka.state!r} no longer fits: {error}. To go on, run with "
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
                        _load_kernels(config)
                        has_started = True
                    log.info("connected", worker=name, input=settings.topic, output=settings.output)
                    while not stop.is_set():
                        session.step()
                    session.hand_over(HAND_OVER_SECONDS)
            except errors.KafkaError as error:
                if not has_started or isinstance(error, connection.FATAL):
                    raise
                # Memory may be ahead of Kafka now, so the next session recovers from Kafka alone.
                log.warning("disconnected", cause=str(error))
                metrics.count({"reconnections": 1})
                time.sleep(RETRY_SECONDS)
    log.info("stopped")


def _load_kernels(config: Config) -> None:
    """Compiling takes a while the first time, and must not hold partitions up."""
    stream = Stream.from_config(config)
    stream.process(np.array([0.0, 1.0, np.nan, 1.0]), quantiles=config.forecast.quantiles)
    stream.forecast(config.forecast.horizon, config.forecast.quantiles)
