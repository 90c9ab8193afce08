"""Rows are single precision, so the kernels and their twin agree to about five digits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, lfilter

from stream_mc import MarkovForecaster
from tests.twins.forecaster import Forecaster


def wave(seed, n):
    rng = np.random.default_rng(seed)
    return np.sin(np.arange(n) / 3) ** 3 + 0.05 * rng.normal(size=n).cumsum()


def compare(y, x=None, period=None):
    x = np.zeros((len(y), 0)) if x is None else x
    model, twin = MarkovForecaster(period), Forecaster(x.shape[1], period)
    run = model.replay(y, dict(enumerate(x.T)), quantiles=[0.9])
    expected = [
        (*twin.forecast(0.9, line), twin.step(value, line))
        for value, line in zip(y, x, strict=True)
    ]
    close = {"rtol": 1e-4, "atol": 1e-4 * np.abs(np.diff(y[np.isfinite(y)])).mean()}
    np.testing.assert_allclose(
        np.c_[run.point, run.quantiles][1:], np.array(expected)[1:, :2], **close
    )
    np.testing.assert_allclose(run.surprise, np.array(expected)[:, 2], rtol=1e-9)
    counted = [model.counters[name] for name in ("unseen", "borrowed", "rows")]
    assert counted == [twin.unseen, twin.borrowed, len(twin.rows)]
    return model, twin


@settings(max_examples=5)
@given(st.integers(0, 1000), st.lists(st.integers(2, 119), max_size=12))
def test_agrees_through_missing_samples(seed, missing):
    y = wave(seed, 120)
    y[missing] = np.nan
    compare(y)


def test_agrees_on_an_ecg(ecg):
    compare(ecg[200:500])  # not from the start, where a reading falls exactly between two bins


@pytest.mark.parametrize("damage", [np.full(70, np.nan), np.full(70, 0.5), [-9999.0]])
def test_agrees_after_damage(damage):
    compare(np.r_[wave(0, 100), damage, wave(1, 60)])


def test_agrees_after_a_change_of_gain():
    _, twin = compare(np.r_[wave(0, 200), wave(1, 100) * 1e-3])
    assert twin.track.scale < 1e-3


def test_agrees_on_inputs_and_a_season():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    y = lfilter([1, 0.5], [1, -0.6], x[:, 0] - x[:, 2]) + np.resize(rng.normal(size=17), 400)
    x[:30, 0] = x[100:104, 2] = np.nan
    model, _ = compare(y, x, period=17)
    assert model.inputs == {0: True, 1: False, 2: True}


def test_agrees_on_a_signal_that_comes_every_few_samples():
    times = np.cumsum([0] + [3] * 50 + [4, 3, 5, 9] * 6 + [1] * 10)
    y = np.full(times[-1] + 1, np.nan)
    y[times] = wave(0, len(times))
    compare(y[:200])
    compare(y)


def test_agrees_on_a_set_point():
    valve = np.arange(250) // 25 % 2 * 1.0
    _, twin = compare(10 * valve + 0.1 * wave(0, 250), valve[:, None])
    assert twin.inputs[0].gain == pytest.approx(10, abs=0.1)


def test_agrees_through_a_gap_in_which_forecasts_would_run_away():
    compare(np.r_[1.03 ** np.arange(150) + wave(0, 150), np.full(100, np.nan), wave(1, 20)])


def test_agrees_on_a_signal_with_a_floor():
    _, twin = compare(np.maximum(wave(0, 200), 0.2))
    assert twin.limits == (0.2, np.inf)


def test_agrees_on_a_filtered_signal():
    _, twin = compare(lfilter(*butter(3, 0.15), np.random.default_rng(0).normal(size=500)))
    assert twin.precise_error < 0.9 * twin.guarded_error
