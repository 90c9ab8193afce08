"""What `serve` and `consume` share: their flags for messages and models, and how they stop."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_mc.cli import options
from stream_mc.cli.options import Command, setting

if TYPE_CHECKING:
    from stream_mc.config import Config

_OPTIONS = [
    setting(
        "--format",
        "kafka.fields.format",
        None,
        "How messages are written.  [default: json]",
        type=click.Choice(["json", "connect", "influx", "avro"], case_sensitive=False),
    ),
    setting(
        "--key-field",
        "kafka.fields.key",
        "FIELD",
        "Make keys of this field. Repeatable.",
        multiple=True,
    ),
    setting(
        "--value-field",
        "kafka.fields.value",
        "FIELD",
        "What to predict. Repeat it, or end it in *, for several values a message.",
        multiple=True,
    ),
    setting(
        "--time-field", "kafka.fields.time", "FIELD", "Where a message holds its time, or $arrival."
    ),
    options.labels_option,
    options.period_option,
    options.step_option,
    options.zone_option,
    options.holidays_option,
    setting("--horizon", "forecast.horizon", "LENGTH", "How far ahead: samples, or such as 1h."),
    options.above_option,
    options.below_option,
    setting("--alarms", "alarms.enabled", None, "Raise alarms.", is_flag=True),
    setting(
        "--alarm-chance",
        "forecast.alarm_chance",
        "SHARE",
        "With --alarms: raise one at this chance of passing a limit, such as 0.8.",
        type=float,
    ),
    options.running_option,
    options.freeze_option,
    setting(
        "--max-keys",
        "kafka.max_keys",
        "N",
        "The most keys, for each partition of a topic.",
        type=int,
    ),
    setting(
        "--token",
        "service.token",
        "TEXT",
        "What each HTTP request must bring. Others can see a flag, so use the variable.",
        envvar="STREAM_MC_TOKEN",
        show_envvar=True,
    ),
]


def live_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def configure(path: Path | None, flags: dict[str, Any]) -> "Config":
    for name in ("kafka__fields__key", "kafka__fields__value"):
        if len(flags[name]) == 1:
            (flags[name],) = flags[name]
    logging.getLogger("stream_mc.kernels.compiler").handlers.clear()  # its line is not JSON
    return options.configure(path, flags)


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM sets the event, and a second interrupts."""
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {sign: signal.signal(sign, request_stop) for sign in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for sign, handler in before.items():
            signal.signal(sign, handler)
