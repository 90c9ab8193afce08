"""The worker's log on standard error: a JSON object a line, or plain lines on a terminal."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from structlog import processors
from structlog.typing import EventDict, WrappedLogger

QUIET_SECONDS = 10
_HARMLESS = (
    "offset_reset_strategy",
    "blocking the event loop",
    "No partition metadata",
    "UnstableOffsetCommit",
)
"""What the client says of a healthy worker that is starting or busy."""


def _write(logger: WrappedLogger, level: str, event: EventDict) -> EventDict:
    event = {name: event[name] for name in ("timestamp", "level", "event")} | dict(event)
    if sys.stderr.isatty():
        line = structlog.dev.ConsoleRenderer(repr_native_str=True)(logger, level, event)
    else:
        line = str(processors.JSONRenderer()(logger, level, event))
    print(line, file=sys.stderr, flush=True)
    raise structlog.DropEvent


log = structlog.wrap_logger(
    structlog.ReturnLogger(),
    processors=[processors.add_log_level, processors.TimeStamper("iso", key="timestamp"), _write],
)


@contextmanager
def client_warnings() -> Iterator[None]:
    """Pass on what kafka-python warns of, which in an outage is many times a second."""
    handler = _Seldom(logging.WARNING)  # its debug lines hold passwords
    logging.getLogger("kafka").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("kafka").removeHandler(handler)


class _Seldom(logging.Handler):
    _quiet_until = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        detail = record.getMessage()
        is_harmless = any(words in detail for words in _HARMLESS)
        if time.monotonic() > self._quiet_until and not is_harmless:
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            log.warning("client warning", detail=detail[:500])
