"""What each part of MarkovForecaster is worth on FILES, and which prior suits the binned chain.

A part is switched off by editing its constant in a copy of the package, which is then compiled
anew, so this takes some minutes. Scores start at sample 100. Files with the same ending, such as
.hea, make one column. With --ahead, the parts are those of far forecasts, and an error is that of
the path up to that horizon, from 200 origins in the second half, over that of the last value.
"""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import measuring
import numpy as np
from measuring import LEVELS, geometric_mean, relative_crps, relative_error

import stream_mc
from stream_mc._common.arrays import Floats

WARM_UP, YOUNG = 100, 3600
PRIORS = (1, 0.1, 0.01, 0.001, 0.0001)
PARTS = {
    "Nothing": {},
    "The tables": {"SLOPE_RATE": 0.0},
    "The neighbours": {"BANDWIDTH": 0.01},
    "The rows' trust": {"TRUST_RATE": 0.0},
    "The fitted share": {"FIRST_SHARE": 1.0, "SHARE_PRIOR": 1e30},
    "Least squares": {"LEAST_ERROR": 1e9, "MOST_ERROR": 1e9},
    "Units that follow the signal": {"QUIET_UNIT": 1.0, "CHANGE_SHARE": 0.0, "ERROR_SHARE": 0.0},
    "The time since a peak": {"PEAK_PACE": 0.0},
    "Rounding to the resolution": {"ROUNDED_STEPS": 0.0},
    "The check against the last value": {"MERIT_RATE": 0.0},
    "The steering of the spread": {"CAUTION_RATE": 0.0},
    "The second linear model": {"FULL_LEAD": 1e30},
}
FAR_PARTS = {
    "Nothing": {},
    "The searches": {"LEAST_LAG": 2**40},
    "The cycles": {"LEAST_DEPTH": 9.0, "USUAL_PERIODS": ()},
    "The Epanechnikov weights of the nearest": {"BANDWIDTH_SLACK": 1e9},
    "The fitted weights": {"WEIGHT_PULL": 1e6},
    "Medians and absolute errors": {"SOFTNESS": 1e9},
}


def _sources(package: Path) -> list[Path]:
    places = ["kernels/forecaster/*.py", "kernels/cycles.py", "kernels/scale.py", "ensemble/*.py"]
    return [path for place in places for path in package.glob(place)]


def edited_copy(folder: str, constants: Mapping[str, object]) -> None:
    package = Path(folder, "stream_mc")
    shutil.copytree(Path(stream_mc.__file__).parent, package)
    for name, value in constants.items():
        pattern = re.compile(rf"^{name} = .*", re.MULTILINE)
        (path,) = (p for p in _sources(package) if pattern.search(p.read_text()))
        path.write_text(pattern.sub(f"{name} = {value}", path.read_text()))


def scores(y: Floats) -> tuple[float, float, float]:
    run = stream_mc.MarkovForecaster().replay(y, quantiles=LEVELS)
    inside = (run.quantiles[:, 0] <= y) & (y <= run.quantiles[:, -1])
    crps = relative_crps(y, run.quantiles, WARM_UP)
    return relative_error(y, run.point, WARM_UP), crps, inside[WARM_UP:].mean()


def far_error(horizon: int, y: Floats) -> float:
    model, errors = stream_mc.MarkovForecaster(), []
    origins = np.linspace(len(y) // 2, len(y) - horizon, 200).astype(int)
    for learned, t in pairwise([0, *origins]):
        model.replay(y[learned:t])
        errors.append(abs([model.forecast(horizon), [y[t - 1]] * horizon] - y[t : t + horizon]))
    ours, last = np.mean(errors, axis=(0, 2))
    return float(ours / last)


def scores_without(
    constants: Mapping[str, object],
    signals: Iterable[Floats],
    score: Callable[[Floats], Any] = scores,
) -> Floats:
    """A row a signal. A new process imports the copy, since it inherits `sys.path`."""
    with tempfile.TemporaryDirectory() as folder:
        edited_copy(folder, constants)
        sys.path.insert(0, folder)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            found = np.array(list(pool.map(score, signals)))
        sys.path.remove(folder)
    return found


def ablation(signals: dict[str, Floats]) -> None:
    endings = np.array([Path(name).suffix for name in signals])
    groups, rows = list(dict.fromkeys(endings)), []
    for part, constants in PARTS.items():
        found = scores_without(constants, list(signals.values()))
        means = [geometric_mean(found[endings == group, i]) for i in (0, 1) for group in groups]
        rows.append([part, *(f"{x:.3f}" for x in [*means, found[:, 0].max(), found[:, 2].min()])])
    headings = [f"{score}, {group}" for score in ("Error", "CRPS") for group in groups]
    measuring.print_table(["Left out", *headings, "Worst error", "Least coverage"], *rows)


def far_ablation(signals: dict[str, Floats], horizon: int) -> None:
    endings = np.array([Path(name).suffix for name in signals])
    groups, rows = list(dict.fromkeys(endings)), []
    for part, constants in FAR_PARTS.items():
        found = scores_without(constants, signals.values(), partial(far_error, horizon))
        rows.append([part, *(f"{geometric_mean(found[endings == group]):.3f}" for group in groups)])
    measuring.print_table(["Left out", *groups], *rows)


def priors(signals: dict[str, Floats]) -> None:
    rows = []
    for prior in PRIORS:
        found = []
        for y in signals.values():
            run = stream_mc.BinnedMarkovForecaster(y.min(), y.max(), prior=prior).replay(y)
            errors = np.abs(run.point - y) * 34 / np.ptp(y)
            found.append(
                [
                    column[1:stop].mean()
                    for column in (errors, run.surprise)
                    for stop in (YOUNG, None)
                ]
            )
        rows.append([f"{prior:g}", *(f"{geometric_mean(x):.3f}" for x in np.transpose(found))])
    headings = ["Error in bins, young", "overall", "Bits a sample, young", "overall"]
    measuring.print_table(["Prior", *headings], *rows)


@click.command(help=__doc__)
@measuring.recordings
@measuring.column
@click.option("--ahead", type=int, help="Score far forecasts, of so many samples.")
def main(files: list[Path], column: str | None, ahead: int | None) -> None:
    signals = measuring.read_signals(files, column)
    if ahead:
        far_ablation(signals, ahead)
    else:
        priors(signals)
        ablation(signals)


if __name__ == "__main__":
    main()
