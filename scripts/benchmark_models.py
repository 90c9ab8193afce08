"""The speed of each of our models on the bundled ECG, and how long each takes to compile."""

import copy
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import measuring
import numpy as np
from measuring import forecast_and_learn, nanoseconds, relative_error
from river.time_series import SNARIMAX

from stream_mc import (
    BinnedMarkovForecaster,
    MarkovAnomalyDetector,
    MarkovClassifier,
    MarkovForecaster,
    example_ecg,
)

Y = np.tile(example_ecg(), 3)
VALUES = Y[:20_000].tolist()
KEYS, LONG_RUN = 1000, 100_000_000
FIRST_USES = {
    "MarkovForecaster": "m = MarkovForecaster(); m.replay([1, 2]); m.learn_one(1); m.forecast(1)",
    "MarkovForecaster far ahead": "m = MarkovForecaster(); m.replay(range(99)); m.forecast(48)",
    "BinnedMarkovForecaster": "m = BinnedMarkovForecaster(0, 3); m.replay([1, 2]); "
    "m.learn_one(1); m.forecast(2)",
    "MarkovAnomalyDetector": "m = MarkovAnomalyDetector(); m.replay([1, 2]); m.score_one({'y': 1})",
    "MarkovClassifier": "m = MarkovClassifier(); m.replay([1, 2]); m.predict_one({})",
}


def per_call(make: Callable[[], Any]) -> float:
    return nanoseconds(lambda: forecast_and_learn(make(), VALUES), len(VALUES))


def far(model: MarkovForecaster, horizon: int) -> tuple[float, float]:
    """A forecast with an interval after every sample, in `replay` and by calls."""
    interval, few = (0.05, 0.95), VALUES[:10_000]

    def calls() -> None:
        for value in few:
            model.learn_one(value)
            model.forecast_with_quantiles(horizon, interval)

    replay = partial(model.replay, few, quantiles=interval, horizon=horizon)
    return nanoseconds(replay, len(few)), nanoseconds(calls, len(few))


def young_far() -> None:
    """As a worker does for a new key: blocks of 36 samples, and a forecast after each."""
    model = MarkovForecaster()
    for block in Y[:10_800].reshape(-1, 36):
        model.replay(block)
        model.forecast_with_quantiles(12, (0.05, 0.95))


def score_and_learn() -> None:
    detector = MarkovAnomalyDetector()
    for value in VALUES:
        detector.score_one({"y": value})
        detector.learn_one({"y": value})


def predict_and_learn(labels: list[int]) -> None:
    classifier = MarkovClassifier()
    for label in labels:
        classifier.predict_one({})
        classifier.learn_one({}, label)


def interleaved() -> float:
    """Models of 10,000 samples take turns, so that none finds its arrays in a cache."""
    models, starts = [MarkovForecaster() for _ in range(KEYS)], range(0, 90 * KEYS, 90)
    for model, start in zip(models, starts, strict=True):
        model.replay(Y[start : start + 10_000])
    rounds = iter(Y[np.add.outer(np.arange(10_000, 10_100), starts)].tolist())

    def twenty_rounds() -> None:
        for _ in range(20):
            for model, value in zip(models, next(rounds), strict=True):
                model.forecast(1)
                model.learn_one(value)

    return nanoseconds(twenty_rounds, 20 * KEYS)


def speeds() -> None:
    binned = partial(BinnedMarkovForecaster, Y.min(), Y.max())
    labels, few = (Y * 8).round().astype(int), Y[: len(VALUES)]
    noise = dict(enumerate(np.random.default_rng(0).normal(size=(30, len(few)))))

    def replay(make: Callable[[], Any], y: Any = Y, *x: Any, **options: Any) -> float:
        return nanoseconds(lambda: make().replay(y, *x, **options), len(y))

    (trained := MarkovForecaster()).replay(Y)
    yardstick = per_call(partial(SNARIMAX, p=2, d=0, q=0))
    times = {
        "SNARIMAX(2, 0, 0)": (None, yardstick),
        "BinnedMarkovForecaster": (replay(binned), per_call(binned)),
        "MarkovForecaster": (replay(MarkovForecaster), per_call(MarkovForecaster)),
        "with a 90% interval": (replay(MarkovForecaster, quantiles=(0.05, 0.95)), None),
        "with a period": (replay(seasonal := partial(MarkovForecaster, 288)), per_call(seasonal)),
        "with 30 inputs": (replay(MarkovForecaster, few, noise), None),
        f"{KEYS:,} of them in turn": (None, interleaved()),
        "12 ahead after every sample": far(trained, 12),
        "48 ahead after every sample": far(trained, 48),
        "12 ahead after every 36, while young": (nanoseconds(young_far, 10_800), None),
        "MarkovAnomalyDetector": (
            replay(MarkovAnomalyDetector),
            nanoseconds(score_and_learn, len(few)),
        ),
        "MarkovClassifier": (
            replay(MarkovClassifier, labels),
            nanoseconds(partial(predict_and_learn, labels[: len(few)].tolist()), len(few)),
        ),
    }
    measuring.print_table(
        ["", "Replay (ns)", "Per call (ns)"],
        *(
            [name, *(f"{t:,.0f} ({yardstick / t:.3g}×)" if t else "" for t in pair)]
            for name, pair in times.items()
        ),
    )


def compile_times() -> None:
    rows = []
    for name, code in FIRST_USES.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", f"from stream_mc import {name.split()[0]}; {code}"]
            rows.append([name])
            for _ in ("first", "later"):
                start = time.perf_counter()
                subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
                rows[-1].append(f"{time.perf_counter() - start:.1f}")
    measuring.print_table(["", "First run (s)", "Later runs (s)"], *rows)


def long_run() -> None:
    """The first four minutes, resampled anew on each pass, train. The last minute tests a copy."""
    ecg, model, rng, rows = example_ecg(), MarkovForecaster(), np.random.default_rng(0), []
    train, test = ecg[:86_400], ecg[86_400:]
    while model.n_samples < LONG_RUN:
        places = np.arange(0, len(train) - 1, rng.uniform(0.95, 1.05))
        resampled = np.interp(places, range(len(train)), train) + rng.normal(0, 0.003, len(places))
        y, start = (resampled * 200).round() / 200, time.perf_counter()
        model.replay(y)
        speed = 1e9 * (time.perf_counter() - start) / len(y)
        if len(str(model.n_samples)) > 5 + len(rows):
            error = relative_error(test, copy.deepcopy(model).replay(test).point, 100)
            size = model.nbytes / 2**20
            rows.append([f"{model.n_samples:,}", f"{error:.3f}", f"{speed:.0f}", f"{size:.2f}"])
    measuring.print_table(["Samples", "Error", "Replay (ns)", "Size (MiB)"], *rows)


@click.command(help=__doc__)
@click.option("--long", "is_long", is_flag=True, help="Run 100 million samples instead.")
def main(is_long: bool) -> None:
    click.echo(f"{measuring.machine()}\n")
    for job in [long_run] if is_long else [speeds, compile_times]:
        job()


if __name__ == "__main__":
    main()
