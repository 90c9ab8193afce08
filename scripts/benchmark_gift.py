"""MarkovForecaster, with no settings, on the tasks of GIFT-Eval and by its windows and horizons.

FOLDER holds the benchmark's data sets, or some of them:

    hf download Salesforce/GiftEval --repo-type dataset --local-dir FOLDER

The error is the MASE, and CRPS the mean quantile loss at the nine deciles. Each is divided by what
repeating the last season scores as a point forecast, and means are geometric.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import click
import measuring
import numpy as np
import pandas as pd
import pyarrow as pa
from far_peers import DECILES

from stream_mc import MarkovForecaster
from stream_mc._common.arrays import Floats

HORIZONS = {"S": 60, "T": 48, "H": 48, "D": 30, "W": 8, "M": 12}
M4_HORIZONS = {"H": 48, "D": 14, "W": 13, "M": 18, "Q": 8, "A": 6}
SEASONS = {"S": 3600, "T": 1440, "H": 24, "M": 12, "Q": 4}
TERMS = {"short": 1, "medium": 10, "long": 15}
SHORT_ONLY = "m4_hourly|SZ_TAXI/H|bitbrains.*/H"
"""The benchmark asks for longer terms of all other data that is finer than daily."""
SET_ASIDE = "ett1/D|bizitobs_l2c/H|us_births/W"
DEVELOPED_ON = "ett1/[HW]|bizitobs_l2c/5T|us_births/[DM]|hospital|m4_(weekly|hourly)"


def read(folder: Path) -> tuple[list[Floats], int, str]:
    """Each variate of each item as a series, and the step as a count of a unit."""
    paths = sorted(folder.glob("*.arrow"))
    table = pa.concat_tables(pa.ipc.open_stream(path).read_all() for path in paths)
    targets = (np.array(target.as_py(), float) for target in table["target"])
    count, unit = re.match(r"(\d*)(.)", table["freq"][0].as_py()).groups()
    return [y for target in targets for y in np.atleast_2d(target)], int(count or 1), unit


def windows(y: Floats, horizon: int, count: int, season: int) -> Iterator[Floats]:
    """For each, rows of what came, the errors' scale, the rule's forecast, ours and its deciles."""
    model, origins = MarkovForecaster(), len(y) - horizon * np.arange(count, 0, -1)
    for learned, origin in zip([0, *origins], origins, strict=False):
        model.replay(y[learned:origin])
        point, deciles = model.forecast_with_quantiles(horizon, DECILES)
        past = pd.Series(y[:origin])
        scale = np.full(horizon, past.diff(season).abs().mean() or np.nan)
        rule = np.resize(past.ffill().to_numpy()[-season:], horizon)
        yield np.vstack([y[origin : origin + horizon], scale, rule, point, deciles.T])


def scores(series: list[Floats], horizon: int, count: int, season: int) -> list[float]:
    """The error, the CRPS, and the share inside the 80% interval."""
    rows = np.hstack([own for y in series for own in windows(y, horizon, count, season)])
    truth, scale, rule, point, *deciles = rows[:, np.isfinite(rows[0])]
    misses, own, rules = truth - deciles, abs(truth - point), abs(truth - rule)
    loss = 2 * np.maximum(DECILES * misses.T, (DECILES - 1) * misses.T).mean()
    inside = np.mean((misses[0] >= 0) & (misses[-1] <= 0))
    return [np.nanmean(own / scale) / np.nanmean(rules / scale), loss / np.nanmean(rules), inside]


def tasks(name: str, folder: Path) -> Iterator[tuple[str, list[float]]]:
    (series, step, unit), is_m4 = read(folder), name.startswith("m4")
    has_terms = unit in "STH" and not re.fullmatch(SHORT_ONLY, name)
    for term, times in list(TERMS.items())[: 3 if has_terms else 1]:
        horizon = times * (M4_HORIZONS if is_m4 else HORIZONS)[unit]
        count = 1 if is_m4 else min(math.ceil(min(map(len, series)) / 10 / horizon), 20)
        yield term, scores(series, horizon, count, max(SEASONS.get(unit, 1) // step, 1))


def part_of(name: str) -> str:
    parts = {"developed on": DEVELOPED_ON, "set aside": SET_ASIDE}
    return next((part for part, names in parts.items() if re.fullmatch(names, name)), "unseen")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    names = sorted({own.parent.relative_to(folder).as_posix() for own in folder.rglob("*.arrow")})
    if not names:
        raise click.UsageError(f"{folder} holds no data set, such as ett1/H/data-….arrow")
    table = pd.DataFrame(
        [[f"{n}/{term}", part_of(n), *own] for n in names for term, own in tasks(n, folder / n)],
        columns=["task", "part", "error", "CRPS", "inside 80%"],
    )
    click.echo(table.round(3).to_string(index=False))
    for part, own in [*table.groupby("part"), ("all", table)]:
        error, crps = map(measuring.geometric_mean, (own["error"], own["CRPS"]))
        click.echo(f"{part}, {len(own)} tasks: error {error:.3f}, CRPS {crps:.3f}")


if __name__ == "__main__":
    main()
