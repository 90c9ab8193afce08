"""The `stream-mc` command. Each subcommand is the `command` of the module with its name."""

import gc
import io
import logging
import sys
from importlib import import_module
from typing import Any

import click

# Listed here so that `--help` imports none of them.
_COMMANDS = {
    "demo": "Replay the bundled ECG through each model and compare them.",
    "forecast": "Print the rows that come after a recording's end.",
    "fill": "Fill the gaps of a recording from both sides.",
    "replay": "Predict a recording, or live standard input.",
    "serve": "Predict live feeds from HTTP and MQTT, with a page and a pager.",
    "publish": "Send a recording to Kafka.",
    "consume": "Run a Kafka prediction worker.",
    "inspect": "Describe a saved model.",
    "reduce": "Compress a saved model into a small frozen one.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Bad input is a ValueError or an OSError, and the user gets one line for it."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            named = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(named) from error
        except ValueError as error:
            raise click.ClickException(str(error)) from error


class _SayOnce(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # a progress bar may have replaced it
        self.setLevel(logging.CRITICAL)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stream_mc")
def main() -> None:
    """Predict a live sensor or ECG feed, with nothing to tune."""
    gc.set_threshold(50_000)  # compiling and answering make many objects that are soon dropped
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows code page lacks most scripts
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    compiling = logging.getLogger("stream_mc.kernels.compiler")
    compiling.setLevel(logging.INFO)
    compiling.handlers = [_SayOnce()]
