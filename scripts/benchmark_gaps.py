"""The mean absolute error of `fill` on FILES, over that of a straight line.

Forty gaps are cut into the second half of each file. The mean is geometric.
"""

from pathlib import Path

import click
import measuring
import numpy as np
import pandas as pd

import stream_mc
from stream_mc._common.arrays import Floats


def error(y: Floats, gap: int) -> float:
    places = np.arange(len(y) // 2, len(y) - 2 * gap, gap + 8)
    rows = (np.random.default_rng(0).choice(places, 40, False)[:, None] + np.arange(gap)).ravel()
    holed = pd.Series(y).mask(np.isin(np.arange(len(y)), rows))
    own, line = (
        abs(made - y)[rows].mean() for made in (stream_mc.fill(holed), holed.interpolate())
    )
    return float(own / line)


@click.command(help=__doc__)
@measuring.recordings
@measuring.column
@click.option("--gap", default="72", help="In samples: one number, or one a file, as 24,12.")
def main(files: list[Path], column: str | None, gap: str) -> None:
    signals = measuring.read_signals(files, column)
    gaps = np.broadcast_to(np.array(gap.split(","), int), len(signals))
    click.echo(f"{measuring.geometric_mean(map(error, signals.values(), gaps)):.3f}")


if __name__ == "__main__":
    main()
