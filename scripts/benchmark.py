"""Our forecasters beside their peers, on FILES or the bundled ECG.

Errors are scored on second halves, and are geometric means over the files. Times and sizes are
those of the first file. It needs the `benchmark` extra.
"""

from functools import partial
from pathlib import Path

import click
import measuring
from matplotlib.figure import Figure
from measuring import geometric_mean, nanoseconds, relative_crps, relative_error
from peers import PEERS

CALLS = 10_000


def plot(points: dict[str, tuple[float, float | None, float | None]], path: Path) -> None:
    figure = Figure((8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, (error, *times) in points.items():
        colour, known = "#1f6feb" if "Markov" in name else "#57606a", list(filter(None, times))
        axes.plot(known, [error] * len(known), c=colour, lw=1)
        for time, face in zip(times, (colour, "white"), strict=True):
            if time:
                axes.plot(time, error, "o", c=colour, mfc=face)
        if known:
            place = {"xytext": (0, -14 if "RLS" in name else 7), "textcoords": "offset points"}
            axes.annotate(name, (known[0], error), color=colour, ha="center", **place)
    axes.axhline(1, c="#8993a1", ls=":", label="repeating the last value")
    axes.plot([], "o", c="#57606a", label="a whole array")
    axes.plot([], "o", c="#57606a", mfc="white", label="one call a sample")
    axes.set(xscale="log", yscale="log", xmargin=0.2, ymargin=0.12, xlabel="nanoseconds a sample")
    axes.set_ylabel("error, against repeating the last value")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:.2g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=120)


@click.command(help=__doc__)
@measuring.recordings
@measuring.column
@click.option("--plot", "picture", type=Path, help="Draw error against speed in this file.")
def main(files: list[Path], column: str | None, picture: Path | None) -> None:
    signals = list(measuring.read_signals(files, column).values())
    rows, points, errors = [], {}, {}
    for name, enter in PEERS.items():
        entries, y = [enter(y) for y in signals], signals[0]
        pairs = list(zip(signals, entries, strict=True))
        errors[name] = [relative_error(y, e.point, len(y) // 2) for y, e in pairs]
        first, error, crps = entries[0], geometric_mean(errors[name]), ""
        if first.quantiles is not None:
            scores = (relative_crps(y, e.quantiles, len(y) // 2) for y, e in pairs)
            crps = f"{geometric_mean(scores):.3f}"
        calls = min(CALLS, len(y))
        replay = first.replay and nanoseconds(first.replay, len(y))
        per_call = first.per_call and nanoseconds(partial(first.per_call, calls), calls)
        points[name] = error, replay, per_call
        times = [f"{time:,.0f}" if time else "" for time in (replay, per_call)]
        size = f"{first.nbytes / 1000:,.1f}"
        rows.append([name, f"{error:.3f}", crps, *times, size, first.settings])
    click.echo(f"{measuring.machine()}\n")
    headings = ["", "Error", "CRPS", "Replay (ns)", "Per call (ns)", "Memory (kB)", "Settings"]
    measuring.print_table(headings, *rows)
    if len(files) > 1:
        lines = (
            [path.stem, *(f"{e[i]:.3f}" for e in errors.values())] for i, path in enumerate(files)
        )
        measuring.print_table(["Error", *errors], *lines)
    if picture:
        plot(points, picture)


if __name__ == "__main__":
    main()
