"""A live service's log on standard error: a JSON object a line, or plain lines on a terminal."""

import logging
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import structlog
from structlog import processors
from structlog.typing import EventDict, WrappedLogger

QUIET_SECONDS = 10


def _write(logger: WrappedLogger, level: str, event: EventDict) -> EventDict:
    event = {name: event[name] for name in ("timestamp", "level", "event")} | dict(event)
    if sys.stderr.isatty():
        line = structlog.dev.ConsoleRenderer(repr_native_str=True)(logger, level, event)
    else:
        line = str(processors.JSONRenderer()(logger, level, event))
    sys.stderr.write(f"{line}\n")  # in one piece, or another thread's line could come between
    sys.stderr.flush()
    raise structlog.DropEvent


log = structlog.wrap_logger(
    structlog.ReturnLogger(),
    processors=[processors.add_log_level, processors.TimeStamper("iso", key="timestamp"), _write],
)


@contextmanager
def passing_on(library: str, harmless: Collection[str] = ()) -> Iterator[None]:
    """Log what a library warns of, which in an outage is many times a second."""
    logging.getLogger(library).addHandler(handler := _Seldom(harmless))
    try:
        yield
    finally:
        logging.getLogger(library).removeHandler(handler)


class _Seldom(logging.Handler):
    def __init__(self, harmless: Collection[str]) -> None:
        super().__init__(logging.WARNING)  # debug lines may hold passwords
        self._harmless, self._quiet_until = harmless, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        detail = record.getMessage() + (f" {record.exc_info[1]!r}" if record.exc_info else "")
        is_harmless = any(words in detail for words in self._harmless)
        if time.monotonic() > self._quiet_until and not is_harmless:
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            log.warning("client warning", detail=detail[:500])
