"""Each feature through each way in, beside the peers that do the same job.

    scripts/benchmark_features.py [series] [keys] [live]

The signal is a made-up load with a day and a week, on which nothing was tuned. A command's time
includes its start. Kernels are compiled beforehand. It needs the `benchmark` extra, and `live`
needs Java and Maven for a broker.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import measuring
import numpy as np
import pandas as pd
from far_peers import Case, chronos, mstl

import stream_mc
from stream_mc import MarkovAnomalyDetector, MarkovClassifier, MarkovForecaster

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmark_kafka import worker_rate

from tests.kafka.cluster import Cluster
from tests.service.running import Service

DAY = 96
SLOWEST = 12
"""A job that takes more seconds is left out at the next size."""
Job = Callable[[Any, Path], object]


def load(rows: int, seed: int = 0) -> Any:
    """Quarter hours with a few gaps, the weather that moves the load, and its state as a label."""
    rng, times = np.random.default_rng(seed), pd.date_range("1990", periods=rows, freq="15min")
    weather = np.convolve(rng.normal(size=rows + DAY - 1), np.hanning(DAY), "valid")
    at_work = (times.day_of_week < 5) * np.sin(np.arange(rows) * 2 * np.pi / DAY).clip(0)
    y = (50 + 40 * at_work + abs(weather) + rng.normal(size=rows)).round(1)
    state = np.array(["low", "usual", "high"])[np.digitize(y, [55, 80])]
    y[np.arange(rows) % 1000 // 12 == 40] = np.nan
    return pd.DataFrame({"time": times, "load": y, "weather": weather.round(1), "state": state})


def command(words: str) -> Job:
    def run(_: Any, path: Path) -> None:
        name, *flags = words.split()
        line = [Path(sys.executable).with_name("stream-mc"), name, path, *flags]
        subprocess.run(line, check=True, capture_output=True, cwd=path.parent)

    return run


def samples(rows: Any) -> Any:
    return rows["load"].ffill().to_numpy()


def day_after(rows: Any) -> Case:
    return Case("", samples(rows), DAY, DAY, [len(rows)])


def model_forecast(rows: Any, _: Path) -> None:
    (model := MarkovForecaster()).replay(rows["load"].to_numpy())
    model.forecast_with_quantiles(DAY, (0.05, 0.95))


def snarimax(rows: Any, _: Path) -> None:
    from river.time_series import SNARIMAX

    measuring.forecast_and_learn(SNARIMAX(2, 0, 0), samples(rows).tolist())


def score_and_learn(detector: Any, rows: Any) -> None:
    for y in (samples(rows) / 150).tolist():
        detector.score_one({"load": y})
        detector.learn_one({"load": y})


def half_space_trees(rows: Any, _: Path) -> None:
    from river.anomaly import HalfSpaceTrees

    score_and_learn(HalfSpaceTrees(seed=0), rows)


def matrix_profile(rows: Any, _: Path) -> None:
    """Streaming, with as long a past as ours."""
    import stumpy

    y = samples(rows)
    profile = stumpy.stumpi(y[: (past := min(4096, len(y) // 2))], 32)
    for value in y[past:]:
        profile.update(value)


def many_mstl(rows: Any, _: Path) -> None:
    from statsforecast import StatsForecast
    from statsforecast.models import MSTL

    long = pd.DataFrame({"unique_id": rows["key"], "ds": rows["time"], "y": samples(rows)})
    StatsForecast([MSTL(DAY)], "15min", n_jobs=-1).forecast(DAY, long, level=[90])


def informed(rows: Any, _: Path) -> None:
    stream_mc.forecast(rows[:-DAY], columns="load", plan=rows[["time", "weather"]])


SERIES: dict[str, Job] = {
    "Next sample: `replay`": lambda rows, _: MarkovForecaster().replay(rows["load"].to_numpy()),
    "a call a sample": lambda rows, _: measuring.forecast_and_learn(
        MarkovForecaster(), rows["load"].tolist()
    ),
    "the command": command("replay --column load --output out.csv"),
    "river's SNARIMAX": snarimax,
    "A day ahead: a model": model_forecast,
    "pandas": lambda rows, _: stream_mc.forecast(rows, "1d", columns="load"),
    "pandas, with a chance": lambda rows, _: stream_mc.forecast(
        rows, "1d", columns="load", above=95
    ),
    "pandas, with the weather": informed,
    "the command, with trials": command("forecast --column load --horizon 1d"),
    "statsforecast's MSTL": lambda rows, _: mstl(day_after(rows)),
    "Chronos-2": lambda rows, _: chronos(day_after(rows)),
    "Alarms: `replay`": lambda rows, _: MarkovAnomalyDetector().replay(rows["load"].to_numpy()),
    "two calls a sample": lambda rows, _: score_and_learn(MarkovAnomalyDetector(), rows),
    "the command, with predictions": command("replay --column load --alarms"),
    "the command, with a report": command("replay --column load --alarms --report out.html"),
    "river's HalfSpaceTrees": half_space_trees,
    "stumpy's `stumpi`": matrix_profile,
    "Filling gaps: pandas": lambda rows, _: stream_mc.fill(rows[["time", "load"]]),
    "the command, to a file": command("fill --column load --output out.csv"),
    "Labels: `replay`": lambda rows, _: MarkovClassifier().replay(rows["state"]),
    "the command, with `--labels`": command("replay --column state --labels"),
}
KEYS: dict[str, Job] = {
    "A day ahead: pandas": lambda rows, _: stream_mc.forecast(
        rows, "1d", key="key", columns="load", progress=False
    ),
    "the command": command("forecast --column load --key key --horizon 1d"),
    "statsforecast's MSTL": many_mstl,
    "Filling gaps: pandas": lambda rows, _: stream_mc.fill(
        rows[["time", "key", "load"]], key="key", progress=False
    ),
    "Alarms: the command": command("replay --column load --key key --alarms"),
    "with a report": command("replay --column load --key key --alarms --report out.html"),
}
LIVE = {
    "Next sample": "",
    "with alarms": "--alarms",
    "Six hours ahead": "--horizon 24",
    "with a chance": "--horizon 24 --above 95",
}


def timed(jobs: dict[str, Job], tables: dict[str, Any]) -> None:
    found = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "load.csv")
        for rows in tables.values():
            rows.to_csv(path, index=False)
            for name, job in jobs.items():
                if not found[name]:
                    job(rows, path)
                elif not found[name][-1] < SLOWEST:
                    found[name].append(np.nan)
                    continue
                began = time.perf_counter()
                job(rows, path)
                found[name].append(time.perf_counter() - began)
    cells = {
        name: [f"{float(f'{own:.2g}'):g}".replace("nan", "") for own in row]
        for name, row in found.items()
    }
    measuring.print_table(["Seconds", *tables], *([name, *row] for name, row in cells.items()))


def fleet(count: int, rows: int) -> Any:
    return pd.concat(load(rows, key).assign(key=key) for key in range(count)).reset_index(drop=True)


def series() -> None:
    timed(SERIES, {f"{rows:,} rows": load(rows) for rows in (1000, 100_000, 1_000_000)})


def keys() -> None:
    timed(KEYS, {f"{count:,} keys": fleet(count, 1000) for count in (10, 100, 1000)})


def service_rate(lines: list[str], flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        service, began = Service("--state", folder, *flags), time.perf_counter()
        for start in range(0, len(lines), 1000):
            service.http.request("POST", "/write", "\n".join(lines[start : start + 1000]))
        assert sum(service.seen().values()) == len(lines)
        rate = len(lines) / (time.perf_counter() - began)
        service.end()
    return rate


def live() -> None:
    """New keys that each send 300 samples, one a message, as fast as they are taken."""
    counts, table = (10, 100, 1000), {name: [] for name in LIVE}
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        for count in counts:
            rows = fleet(count, 300).sort_values("time", kind="stable")
            seconds = rows["time"].to_numpy("datetime64[s]").astype(int).tolist()
            sent = list(zip(rows["key"], rows["load"], seconds, strict=True))
            lines = [f"meter,id={key} load={y} {time * 10**9}" for key, y, time in sent]
            for name, flags in LIVE.items():
                if count == counts[-1] and "--above" in flags:  # it would take minutes
                    table[name].append("")
                    continue
                messages = [(str(key), {"value": y, "time": time}) for key, y, time in sent]
                cluster.send(topic := cluster.create(), messages)
                worker = worker_rate(cluster, topic, len(sent), *flags.split())
                table[name].append(f"{service_rate(lines, flags.split()):,.0f}; {worker:,.0f}")
    headings = ["Messages a second: the service; a worker", *(f"{n:,} keys" for n in counts)]
    measuring.print_table(headings, *([name, *row] for name, row in table.items()))


PARTS = {part.__name__: part for part in (series, keys, live)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: list[str]) -> None:
    click.echo(f"{measuring.machine()}\n")
    for part in parts or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main()
