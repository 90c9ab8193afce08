"""Flags that several commands share, and checks of the files that they name."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stream_mc._common.files import STANDARD

if TYPE_CHECKING:
    from stream_mc.config import Config

Command = TypeVar("Command", bound=Callable[..., Any])

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
FILE = click.Path(dir_okay=False, path_type=Path)
FILE_OR_STANDARD = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


def setting(
    flag: str, name: str, metavar: str | None, text: str, **options: Any
) -> Callable[[Command], Command]:
    """A flag for the setting with a dotted `name`. The command passes it on to `configure`."""
    if "multiple" not in options:
        options["default"] = None
    return click.option(flag, name.replace(".", "__"), metavar=metavar, help=text, **options)


def configure(path: Path | None, flags: Mapping[str, Any]) -> "Config":
    """The configuration file's settings, under those of the flags that were given."""
    from stream_mc.config import read_config

    given = {name.replace("__", "."): value for name, value in flags.items() if value != ()}
    return read_config(path, given)


config_option = click.option(
    "--config", "config_path", type=FILE, help="Settings in TOML. Flags override them."
)
resample_option = click.option(
    "--resample", metavar="LENGTH", help="First average the samples over this step, such as 5min."
)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "jsonl", "parquet"]),
    help="The output's format, whatever its ending.",
)
period_option = setting(
    "--period", "model.period", "LENGTH", "The length of a cycle: samples, or such as 1d."
)
step_option = setting(
    "--step", "time.step", "LENGTH", "The time between samples, such as 5min or 360Hz."
)
zone_option = setting(
    "--zone", "time.zone", "NAME", "Where the signal is, such as Europe/Oslo, for daylight saving."
)
holidays_option = setting(
    "--holidays", "time.holidays", "REGION", "Expect the holidays of a place, such as US or DE-BY."
)
running_option = setting(
    "--running", "alarms.running", "INPUT", "With --alarms: the input that is 0 in a planned stop."
)
freeze_option = setting(
    "--freeze-after",
    "alarms.freeze_after",
    "N",
    "With --alarms: only the first N samples say what is usual.",
    type=int,
)
labels_option = setting(
    "--labels", "model.kind", None, "The samples are labels, not numbers.", flag_value="classifier"
)
above_option = setting(
    "--above", "forecast.above", "LIMIT", "Give the chance of rising over this.", type=float
)
below_option = setting(
    "--below", "forecast.below", "LIMIT", "Give the chance of falling under this.", type=float
)
brokers_option = setting(
    "--brokers",
    "kafka.brokers",
    "HOST:PORT",
    "The brokers, with commas between them.",
    envvar="STREAM_MC_BROKERS",
    show_envvar=True,
)

_INPUTS = [
    setting(
        "--input",
        "recording.inputs",
        "COLUMN",
        "A column that helps to predict, lagged one sample. Repeatable.",
        multiple=True,
    ),
    setting(
        "--known-ahead",
        "recording.known_ahead",
        "COLUMN",
        "An input that is known in advance, so not lagged. Repeatable.",
        multiple=True,
    ),
    setting(
        "--plan",
        "recording.plan",
        "FILE",
        "Times and inputs that are known ahead, such as a weather forecast.",
    ),
]
_RECORDING = [
    setting(
        "--column",
        "recording.columns",
        "COLUMN",
        "What to predict: a name, its beginning, a position from 1, or all. Repeatable.",
        multiple=True,
    ),
    setting(
        "--missing",
        "recording.missing",
        "VALUE",
        "A value that stands for a missing sample. Repeatable.",
        multiple=True,
    ),
    setting("--key", "recording.key", "COLUMN", "Keep a model for each value of this column."),
    setting(
        "--max-keys",
        "recording.max_keys",
        "N",
        "The most keys that have a model: 10,000.",
        type=click.IntRange(1, 10**9),
    ),
    setting("--time", "recording.time", "COLUMN", "The column of times, or none."),
    setting("--time-unit", "recording.time_unit", "UNIT", "The unit of numeric times, such as ms."),
    setting(
        "--date-order",
        "recording.date_order",
        None,
        "The order of day, month and year.",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
    ),
    setting("--separator", "recording.separator", "CHAR", "What separates the cells of a row."),
    setting("--decimal", "recording.decimal", None, "The decimal mark.", type=click.Choice(".,")),
    setting("--encoding", "recording.encoding", "NAME", "The text's encoding, if not UTF-8."),
    setting(
        "--sheet", "recording.sheet", "NAME", "A workbook's sheet, or a JSON document's array."
    ),
]


def recording_options(command: Command, has_inputs: bool = True) -> Command:
    """The flags of the `[recording]` section."""
    for option in reversed([_RECORDING[0], *_INPUTS * has_inputs, *_RECORDING[1:]]):
        command = option(command)
    return command


def check_picture(path: Path | None) -> None:
    if path and path.suffix.lower() not in _PICTURES:
        raise ValueError(f"{path}: the name of a plot must end in one of {', '.join(_PICTURES)}")


def check_targets(targets: list[Path | None], others: list[Path | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that has another use."""
    used = [_identity(path) for path in others if path]
    for path in targets:
        if not path or path == STANDARD or (path.exists() and not path.is_file()):
            continue
        if _identity(path) in used:
            raise ValueError(f"{path} has another use in this run, and would be overwritten")
        if not os.access(path.resolve().parent, os.W_OK | os.X_OK):
            raise ValueError(f"cannot write {path}: its folder is missing or read-only")
        used.append(_identity(path))


def _identity(path: Path) -> object:
    """What is the same for every name of one file."""
    with suppress(OSError):
        status = os.fstat(sys.stdin.fileno()) if path == STANDARD else path.stat()
        return status.st_dev, status.st_ino
    return path.resolve()
