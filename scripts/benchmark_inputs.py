"""Forecasts with inputs that are known ahead, beside Chronos-2.

Each of FILES is a Parquet table named NAME@HORIZON, with times as its index, the signal first and
its inputs after it. It is forecast from origins in its last third, with the inputs' true coming
values. Errors are over that of the best of repeating the last value, day or week.

The cost is that of a live stream with five inputs, which learns each sample and then asks for a day
ahead. It needs the `benchmark` extra, and downloads Chronos-2.
"""

import time
from pathlib import Path
from typing import Any

import click
import measuring
import numpy as np
import pandas as pd
from far_peers import CONTEXT, DECILES, pipeline

import stream_mc
from stream_mc._common.arrays import Floats


def ours(frame: Any, t: int, horizon: int) -> Floats:
    own = {"plan": frame.iloc[: t + horizon, 1:]} if frame.shape[1] > 1 else {}
    made = stream_mc.forecast(frame.iloc[:t, 0], horizon, quantiles=tuple(DECILES), **own)
    return made.filter(regex="^q").to_numpy()


def chronos(frame: Any, t: int, horizon: int) -> Floats:
    (_, past), *inputs = frame[max(t - CONTEXT, 0) : t].astype("f4").items()
    task = {
        "target": past.to_numpy(),
        "past_covariates": {name: own.to_numpy() for name, own in inputs},
        "future_covariates": {
            name: frame[name][t : t + horizon].to_numpy("f4") for name, _ in inputs
        },
    }
    return pipeline().predict_quantiles([task], horizon, DECILES.tolist())[0][0][0].numpy()


def scores(path: Path, count: int) -> list[float]:
    """The error without the inputs. Then, for us and for Chronos-2, the error and the CRPS."""
    frame, horizon = pd.read_parquet(path), int(path.stem.split("@")[1])
    y, day = frame.iloc[:, 0].to_numpy(), pd.Timedelta(days=1) // (frame.index[1] - frame.index[0])
    span = np.arange(len(y) * 2 // 3, len(y) - horizon)
    origins = np.random.default_rng(0).choice(span, count, replace=False)
    truth = np.array([y[t : t + horizon] for t in origins])
    rule = min(
        abs([np.resize(y[t - lag : t], horizon) for t in origins] - truth).mean()
        for lag in (1, day, 7 * day)
        if lag <= origins.min()
    )
    found = []
    for forecast, table in [(ours, frame.iloc[:, :1]), (ours, frame), (chronos, frame)]:
        misses = truth[..., None] - [forecast(table, t, horizon) for t in origins]
        pinball = np.maximum(DECILES * misses, (DECILES - 1) * misses)
        found += [abs(misses[..., 4]).mean() / rule, 2 * pinball.mean() / rule]
    return [found[0], *found[2:]]


def live_costs() -> list[list[str]]:
    rng, n = np.random.default_rng(0), 6000
    inputs = pd.DataFrame(
        {k: np.convolve(rng.normal(size=n), np.hanning(48), "same") for k in "abcde"}
    )
    y = 500 + 20 * np.sin(np.arange(n) * np.pi / 12) + abs(inputs).sum(axis=1) + rng.normal(size=n)
    frame, rows, table = pd.concat([y, inputs], axis=1), inputs.to_dict("records"), []
    for first, stop in [(24, 100), (48, 1000), (4000, n - 25)]:  # the first is to warm up
        model = stream_mc.MarkovForecaster()
        model.replay(y[:first], inputs[:first])
        start = time.perf_counter()
        for t in range(first, stop):
            model.learn_one(y[t], rows[t])
            model.forecast_quantiles(24, DECILES, rows[t + 1 : t + 25])
        own, start = (time.perf_counter() - start) / (stop - first), time.perf_counter()
        for t in np.linspace(first, stop, 8).astype(int):
            chronos(frame, t, 24)
        other = (time.perf_counter() - start) / 8
        table.append([f"{first:,} to {stop:,}", f"{1000 * own:.2f}", f"{1000 * other:,.0f}"])
    return table[1:]


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--origins", default=48, help="Forecasts a file.")
def main(files: list[Path], origins: int) -> None:
    click.echo(f"{measuring.machine()}\n")
    measuring.print_table(["Samples", "ms a forecast", "Chronos-2"], *live_costs())
    if found := {path.stem: scores(path, origins) for path in files}:
        found["Mean"] = list(map(measuring.geometric_mean, np.transpose(list(found.values()))))
        measuring.print_table(
            ["", "Error, untold", "Error", "CRPS", "Chronos-2's error", "CRPS"],
            *([name, *map("{:.3f}".format, own)] for name, own in found.items()),
        )


if __name__ == "__main__":
    main()
