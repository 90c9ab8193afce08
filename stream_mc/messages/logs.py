"""A live service's log on standard error: a JSON object a line, or plain lines on a terminal."""

import sys

import structlog
from structlog import processors
from structlog.typing import EventDict, WrappedLogger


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
