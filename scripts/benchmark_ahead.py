"""Far forecasts beside simple rules, statsforecast and Chronos-2, on FILES or the bundled ECG.

Each file is forecast --horizon ahead from origins in its second half. An error is the mean
absolute error of the whole path, over that of the file's best simple rule. Means are geometric.
With --holdout, each file is forecast once, over its last samples, and scored by the M4
competition's MASE. It needs the `benchmark` extra, and downloads Chronos-2.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import click
import measuring
import numpy as np
from far_peers import DECILES, FORECASTERS, RULES, Case
from matplotlib.figure import Figure
from measuring import geometric_mean

from stream_mc._common.arrays import Floats


@dataclass
class Entry:
    points: list[Floats]
    """For each case, of shape (origins, horizon)."""
    deciles: list[Floats | None]
    seconds: float
    """A forecast, with the learning that led up to it."""
    peak_mib: float


def enter(name: str, cases: list[Case]) -> Entry:
    """In a process of its own, after one forecast that compiles or loads what is needed."""
    forecast, first = (FORECASTERS | RULES)[name], cases[0]
    forecast(Case(first.name, first.y, first.horizon, first.day, first.origins[:1]))
    start = time.perf_counter()
    points, deciles = zip(*map(forecast, cases), strict=True)
    seconds = (time.perf_counter() - start) / sum(len(case.origins) for case in cases)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Entry(list(points), list(deciles), seconds, peak)


def misses(entry: Entry, cases: list[Case]) -> list[Floats]:
    """For each case, the mean absolute error at each step."""
    return [abs(c.truth - point).mean(axis=0) for c, point in zip(cases, entry.points, strict=True)]


def interval_scores(entry: Entry, cases: list[Case], scales: Floats) -> list[str]:
    """CRPS, and the share inside the 80% interval."""
    if entry.deciles[0] is None:
        return ["", ""]
    gaps = [c.truth[..., None] - q for c, q in zip(cases, entry.deciles, strict=True)]
    crps = [2 * np.maximum(DECILES * gap, (DECILES - 1) * gap).mean() for gap in gaps]
    inside = np.mean([((gap[..., 0] >= 0) & (gap[..., -1] <= 0)).mean() for gap in gaps])
    return [f"{geometric_mean(crps / scales):.3f}", f"{inside:.0%}"]


def plot(curves: dict[str, Floats], path: Path) -> None:
    figure = Figure((8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        look = (
            {"lw": 2.5, "zorder": 3} if "Markov" in name else {"ls": ":" if name in RULES else "-"}
        )
        axes.plot(np.linspace(0, 100, len(curve) + 1)[1:], curve, label=name, **look)
    axes.set(xlabel="% of the horizon", ylabel="error, against the best rule's mean", ylim=(0, 1.8))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside right upper")
    figure.savefig(path, dpi=120)


def read_cases(
    signals: dict[str, Floats], horizons: list[int], is_daily: bool, origins: int
) -> list[Case]:
    cases = []
    for (name, y), horizon in zip(signals.items(), horizons, strict=True):
        span = np.arange(len(y) // 2, len(y) - horizon)
        chosen = sorted(np.random.default_rng(0).choice(span, origins, replace=False).tolist())
        cases.append(Case(Path(name).stem, y, horizon, horizon if is_daily else None, chosen))
    return cases


@click.command(help=__doc__)
@measuring.recordings
@measuring.column
@click.option("--horizon", default="180", help="In samples: one number, or one a file, as 48,24.")
@click.option("--daily", is_flag=True, help="The horizon is a day, and the peers are told so.")
@click.option("--holdout", type=int, help="The samples in a season, for the M4 competition's way.")
@click.option("--origins", default=60, help="Forecasts a file.")
@click.option("--plot", "picture", type=Path, help="Draw error against horizon in this file.")
def main(
    files: list[Path],
    column: str | None,
    horizon: str,
    daily: bool,
    holdout: int | None,
    origins: int,
    picture: Path | None,
) -> None:
    signals = measuring.read_signals(files, column)
    horizons = np.broadcast_to(np.array(horizon.split(","), int), len(signals)).tolist()
    cases = read_cases(signals, horizons, daily, 1 if holdout else origins)
    if holdout:
        cases = [Case(c.name, c.y, c.horizon, holdout, [len(c.y) - c.horizon]) for c in cases]
    entries = {}
    has_day = daily or (holdout or 0) >= 24  # AutoETS takes seconds for so long a season
    suits = {"MSTL": has_day, "AutoETS": not has_day, "Yesterday": cases[0].day, "Last week": daily}
    for name in FORECASTERS | RULES:
        if suits.get(name, True):
            print(name, file=sys.stderr)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                entries[name] = pool.submit(enter, name, cases).result()

    by_step = {name: misses(entry, cases) for name, entry in entries.items()}
    errors = {name: np.array([m.mean() for m in own]) for name, own in by_step.items()}
    scales = np.min([errors[name] for name in entries if name in RULES], axis=0)
    mean = geometric_mean
    if holdout:
        pasts = [case.y[: case.origins[0]] for case in cases]
        scales, mean = np.array([abs(y[holdout:] - y[:-holdout]).mean() for y in pasts]), np.mean
    click.echo(f"{measuring.machine()}\n")
    measuring.print_table(
        ["", "MASE" if holdout else "Error", "CRPS", "Inside 80%", "ms a forecast", "Peak MiB"],
        *(
            [
                name,
                f"{mean(errors[name] / scales):.3f}",
                *interval_scores(entry, cases, scales),
                f"{1000 * entry.seconds:.3g}",
                f"{entry.peak_mib:,.0f}",
            ]
            for name, entry in entries.items()
        ),
    )
    if not holdout:
        rivals = [name for name in entries if name in FORECASTERS]
        table = np.transpose([errors[name] / scales for name in rivals])
        rows = ([c.name, *map("{:.3f}".format, row)] for c, row in zip(cases, table, strict=True))
        measuring.print_table(["Error", *rivals], *rows)
    if picture:
        parts = min(*horizons, 24)
        shares = {
            name: [[part.mean() for part in np.array_split(m, parts)] for m in own]
            for name, own in by_step.items()
        }
        plot({n: np.exp(np.log(s / scales[:, None]).mean(0)) for n, s in shares.items()}, picture)


if __name__ == "__main__":
    main()
