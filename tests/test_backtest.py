"""Errors by horizon step, and horizons that are durations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stream_mc import BinnedMarkovForecaster
from stream_mc._common.durations import DAY, MONTH
from stream_mc.config import Config, read_config
from stream_mc.config.horizon import horizon_steps
from stream_mc.stream import Stream
from stream_mc.stream.backtest import Backtest

INTERVAL = (0.05, 0.95)
HOURS = np.arange(600)
Y = np.sin(HOURS * np.pi / 12) + np.random.default_rng(0).normal(0, 0.1, 600)


def run(y, hours, horizon, pieces=1):
    stream = Stream.around([BinnedMarkovForecaster(-2, 2)], Config())
    stream.channels[0].backtest = backtest = Backtest(horizon)
    parts = np.array_split(np.arange(len(y)), pieces)
    made = [stream.process(y[p], 3600.0 * hours[p], quantiles=INTERVAL).point for p in parts]
    return backtest.errors(), np.concatenate(made)


def test_the_errors_are_those_of_a_plain_loop():
    y, model, own, yesterday = Y[:150], BinnedMarkovForecaster(-2, 2), [], []
    padded = np.r_[y, np.full(6, np.nan)]
    for t, value in enumerate(y, 1):
        model.learn_one(value)
        if 50 <= t < 150:
            own.append(abs(model.forecast(6) - padded[t : t + 6]))
            yesterday.append(abs(y[t - 24 : t - 18] - padded[t : t + 6]))
    errors, _ = run(y, HOURS, "6h")
    assert (errors.rule, errors.forecasts) == ("repeating the last day", 100)
    assert list(errors.steps) == [1, 2, 3, 4, 5, 6]
    assert_allclose(errors.error, np.nanmean(own, axis=0))
    assert_allclose(errors.rule_error, np.nanmean(yesterday, axis=0))


def test_it_changes_no_prediction_and_does_not_depend_on_batches():
    kept = np.delete(HOURS, np.r_[300:310, 500:503])
    (whole, point), (cut, _) = run(Y[kept], kept, 12), run(Y[kept], kept, 12, pieces=37)
    holed = np.where(np.isin(HOURS, kept), Y, np.nan)
    assert_array_equal(point, BinnedMarkovForecaster(-2, 2).replay(holed).point[kept])
    for other in (cut, run(holed, HOURS, 12)[0]):
        assert_array_equal([other.error, other.rule_error], [whole.error, whole.rule_error])


def test_the_best_rule_suits_the_signal():
    noise = np.random.default_rng(1).normal(0, 0.1, 600)
    assert run(noise, HOURS, 5)[0].rule == "the recent median"
    assert run(noise.cumsum(), HOURS, 5)[0].rule == "repeating the last value"
    assert run(noise[:2], HOURS, 5)[0] is None


@pytest.mark.parametrize(
    ("horizon", "grid", "steps"),
    [
        ("1d", (300,), 288),
        ("0.5s", (1 / 360,), 180),
        ("5y", (MONTH,), 60),
        ("1mo", (DAY,), 30),
        ("2w", (DAY, True), 10),
        ("1min", (3600,), 1),
        (None, (1800,), 48),
        (None, (MONTH,), 12),
        (None, (None,), 24),
    ],
)
def test_a_duration_becomes_steps(horizon, grid, steps):
    assert horizon_steps(horizon, *grid) == steps


@pytest.mark.parametrize(
    ("horizon", "step", "message"),
    [
        ("1w", 1, "604,800 steps of 1s, and the most is 10,000.* --resample 10min$"),
        ("86400", 1, "--resample 1min --horizon 1d$"),
        (10_001, None, "the most is 10,000$"),
        ("1d", None, "pass --step"),
        *((bad, 1, "a whole number of samples or") for bad in (0, "-3", "1.5", "soon", "5Hz")),
    ],
)
def test_a_horizon_is_refused_with_the_remedy(horizon, step, message):
    with pytest.raises(ValueError, match=message):
        horizon_steps(read_config(flags={"forecast.horizon": horizon}).forecast.horizon, step)


def test_the_origins_of_a_long_stream_come_in_groups_and_still_span_it():
    backtest, n = Backtest(1), 2_000_000
    backtest.follow(None, False)
    origins = sorted(backtest.take(np.zeros(n), np.zeros(n, int), np.full(n, np.nan)))
    assert np.mean(np.diff(origins) == 1000) == pytest.approx(0.75, abs=0.01)
    assert (len(origins), origins[0] < 0.4 * n, origins[-1] > 0.96 * n) == (128, True, True)
