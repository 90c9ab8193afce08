"""What the benchmarks share: recordings, scores, a stopwatch and tables."""

import platform
import timeit
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features

from stream_mc._common.arrays import Floats
from stream_mc.config.recording import RecordingSettings
from stream_mc.data import ECG_HEADER
from stream_mc.recordings import open_recording

LEVELS = np.linspace(0.05, 0.95, 10)
MOST_SAMPLES = 108_000

recordings = click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
column = click.option("--column", default=None, help="The column to read of each file.")


def read_signals(files: Sequence[Path], column: str | None) -> dict[str, Floats]:
    """The first MOST_SAMPLES of each file, or of the bundled ECG, without missing ones."""
    signals = {}
    for path in files or [ECG_HEADER]:
        try:
            blocks = open_recording(path, RecordingSettings(column or ())).blocks()
            y = np.concatenate([channels[0].values for channels in blocks])
        except ValueError as error:
            raise click.ClickException(str(error)) from error
        signals[str(path)] = y[np.isfinite(y)][:MOST_SAMPLES]
    return signals


def relative_error(y: Floats, point: Floats, start: int) -> float:
    """The mean absolute error from `start` on, over that of repeating the last value."""
    return float(np.abs(y - point)[start:].mean() / np.abs(np.diff(y))[start - 1 :].mean())


def relative_crps(y: Floats, quantiles: Floats, start: int) -> float:
    """Twice the mean pinball loss at LEVELS, on the same scale."""
    miss = (y[:, None] - quantiles)[start:]
    loss = np.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean()
    return float(2 * loss / np.abs(np.diff(y))[start - 1 :].mean())


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def nanoseconds(work: Callable[[], object], samples: int) -> float:
    """For each sample, in the best of five runs."""
    return 1e9 * min(timeit.repeat(work, number=1, repeat=5)) / samples


def forecast_and_learn(model: Any, values: list[float]) -> None:
    for value in values:
        model.forecast(1)
        model.learn_one(value)


def machine() -> str:
    vectors = "AVX-512" if "+avx512f" in get_host_cpu_features() else "no AVX-512"
    return f"{get_host_cpu_name()} ({vectors}), Python {platform.python_version()}"


def print_table(*rows: Sequence[object]) -> None:
    """In Markdown. The first row has the headings."""
    headings, *body = rows
    for row in [headings, ["---", *["--:"] * (len(headings) - 1)], *body]:
        click.echo(f"| {' | '.join(map(str, row))} |")
    click.echo()
