import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from stream_mc import MarkovForecaster

LEVELS = (0.01, 0.05, 0.5, 0.95, 0.99)


def error(y, x=None, last=2000, **settings):
    return np.abs(MarkovForecaster(**settings).replay(y, x).point - y)[-last:].mean()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_beats_the_last_value_on_an_ecg_with_honest_intervals(ecg):
    run = MarkovForecaster().replay(ecg, quantiles=(0.05, 0.95))
    assert np.abs(run.point - ecg)[1:].mean() < 0.45 * np.abs(np.diff(ecg)).mean()
    inside = (run.quantiles[:, 0] <= ecg) & (ecg <= run.quantiles[:, 1])
    assert inside.mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("held", [0.0, 0.95])
def test_is_no_worse_than_the_last_value_on_a_random_walk(held):
    y = (normal(8000) * (np.random.default_rng(1).random(8000) > held)).cumsum()
    assert error(y, last=7900) < 1.01 * np.abs(np.diff(y))[-7900:].mean()


@pytest.mark.parametrize("horizon", [3, 12, 20])
def test_intervals_further_ahead_are_honest(horizon):
    y, model, inside = lfilter([1], [1, -1.6, 0.7], normal(40_000)), MarkovForecaster(), []
    for t in range(50, len(y) - horizon, 50):
        model.replay(y[t - 50 : t])
        lower, upper = model.forecast_quantiles(horizon, (0.05, 0.95))[-1]
        inside.append(lower <= y[t + horizon - 1] <= upper)
    assert np.mean(inside) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("value", [0.0, -3.7, 1e300, 5e-324])
def test_a_constant_is_forecast_as_itself(value):
    model = MarkovForecaster(period=7)
    model.replay([value] * 200 + [None] * 3 + [value], {"noise": normal(204)})
    point, bounds = model.forecast_with_quantiles(20, LEVELS)
    assert (point == value).all()
    assert (bounds == value).all()


wild = st.floats() | st.floats(-5, 5) | st.sampled_from([0.0, 1.0, -9999.0, 1e308, -1e308, 5e-324])
runs = st.lists(st.tuples(wild, st.integers(1, 80)), min_size=1, max_size=25)


@given(runs, runs, st.sampled_from([None, 5, 5000]))
def test_whatever_comes_is_answered_with_finite_ordered_numbers(signal, feature, period):
    y = np.r_[1.0, np.repeat(*zip(*signal, strict=True))]
    y = np.r_[y, [value for value, _ in signal] * 8, normal(100)]
    model = MarkovForecaster(period)
    x = {"u": np.resize([value for value, _ in feature], len(y))}
    run = model.replay(y, x, quantiles=LEVELS)
    point, bounds = model.forecast_with_quantiles(100, LEVELS)
    assert np.isfinite(model.crossing_probability(20, above=1)).all()
    assert np.isfinite(np.r_[run.point[1:], point, run.surprise[1:][np.isfinite(y[1:])]]).all()
    bounds = np.r_[run.quantiles[1:], bounds]
    assert np.isfinite(bounds).all()
    assert (bounds[:, 1:] >= bounds[:, :-1]).all()


@given(st.lists(st.tuples(st.integers(0, 599), wild), max_size=4), st.lists(wild, max_size=5))
def test_whatever_an_input_has_been_or_will_be_is_answered_with_finite_numbers(glitches, coming):
    u, model = normal(600), MarkovForecaster()
    y = 2 * u + 0.1 * normal(600, seed=1)
    for t, value in glitches:
        u[t] = value
    model.replay(y, {"u": u})
    point, bounds = model.forecast_with_quantiles(30, LEVELS, [{"u": value} for value in coming])
    assert np.isfinite(np.c_[point, bounds]).all()
    assert (np.diff(bounds) >= 0).all()
    assert ((bounds[:, 0] <= point) & (point <= bounds[:, -1])).all()


@pytest.mark.parametrize(
    ("damage", "gain", "offset"),
    [
        (np.full(3000, np.nan), 1, 0),
        (np.full(50, -9999.0), 1, 0),
        ([1e308, -1e308], 1, 0),
        (np.zeros(100_000), 1, 0),
        ([], 1, 1e7),
        ([], 1e4, 0),
        ([], 1e-4, 0),
    ],
)
def test_recovers_within_a_few_thousand_samples(ecg, damage, gain, offset):
    before, after = ecg[:10_000], ecg[10_000:16_000]
    damaged = error(np.r_[before, damage, after * gain + offset], last=3000) / gain
    assert damaged < 1.15 * error(np.r_[before, after], last=3000)


def test_units_do_not_matter(ecg):
    y, u = ecg[:3000], np.roll(ecg[:3000], -1) + 0.02 * normal(3000)
    plain = MarkovForecaster().replay(y, {"u": u}).point
    scaled = MarkovForecaster().replay(y * 2.0**-60, {"u": u * 2.0**80}).point
    np.testing.assert_array_equal(scaled * 2.0**60, plain)


def test_long_forecasts_stay_near_what_the_signal_has_done():
    t = np.arange(20_000) / 20
    y, model = np.exp(np.sin(t + 0.3 * np.sin(t / 7))) + 0.001 * normal(len(t)), MarkovForecaster()
    for block in np.split(y, 20):
        model.replay(block)
        assert np.ptp(np.r_[y, model.forecast(2000)]) < 2 * np.ptp(y)
    assert np.ptp(np.r_[y, model.replay([None] * 2000).point]) < 2 * np.ptp(y)


def test_a_trend_goes_on():
    model = MarkovForecaster()
    model.replay(np.arange(300.0))
    np.testing.assert_allclose(model.forecast(1000), np.arange(300.0, 1300.0), rtol=0.05)


def test_inputs_are_combined_and_noise_among_them_is_ignored():
    x, noise = normal(8, 5000), 0.2 * normal(5000, seed=1)
    drive = x[0] + np.roll(x[1], 3) - np.roll(x[2], 9)
    y, model = lfilter([1], [1, -1.2, 0.4], drive + noise), MarkovForecaster()
    point = model.replay(y, dict(enumerate(x))).point
    assert np.abs(point - y)[-2000:].mean() < 1.3 * np.abs(noise).mean()
    assert [model.inputs[i] for i in range(3)] == [True] * 3


def test_thirty_noise_inputs_are_harmless(ecg):
    x = dict(enumerate(normal(30, 5000)))
    assert error(ecg[:5000], x, 4900) < 1.02 * error(ecg[:5000], None, 4900)


def test_an_input_may_come_late_and_holds_when_absent():
    u = normal(3000)
    y, model = 2 * u, MarkovForecaster()
    model.replay(y[:1000])
    model.replay(y[1000:], pd.DataFrame({"u": u[1000:], "site": "north"}))
    assert model.inputs == {"u": True}
    assert model.forecast(3, [{"u": 1.0}, {}, {"u": -1.0}]) == pytest.approx([2, 2, -2], abs=0.1)


def test_too_many_inputs_are_refused_and_change_nothing():
    model = MarkovForecaster()
    with pytest.raises(ValueError, match="at most 63 inputs, not 64"):
        model.learn_one(1.0, dict.fromkeys(range(64), 1.0))
    assert (model.n_samples, model.inputs) == (0, {})
    with pytest.raises(ValueError, match="30 inputs need a max_size of at least"):
        MarkovForecaster(max_size=0.25).replay([1.0], {i: [1.0] for i in range(30)})


@pytest.mark.parametrize("period", [200, 5000])
def test_a_period_is_followed(period):
    shape = np.interp(np.arange(period), np.linspace(0, period, 41), np.resize(normal(40), 41))
    y = np.tile(shape, 9) + 0.01 * normal(9 * period, seed=1)
    model, horizon = MarkovForecaster(period), period // 8
    model.replay(y[: 8 * period])
    truth = y[8 * period :][:horizon]
    assert np.abs(model.forecast(horizon) - truth).mean() < 0.4 * np.abs(shape[-1] - truth).mean()


def test_a_huge_gap_keeps_the_period_in_phase():
    cycle = normal(100)
    model = MarkovForecaster(100)
    model.replay(np.tile(cycle, 20))
    model.skip(10**12 + 37)
    y = np.tile(cycle, 2)[37:]
    assert np.abs(model.replay(y).point - y)[-50:].mean() < 0.1


@pytest.mark.parametrize(("period", "noise"), [(12, 0), (288, 0), (288, 0.1)])
def test_a_timetable_is_followed(period, noise):
    day, model = 10.0 * (np.arange(period) * 3 // period == 1), MarkovForecaster(period)
    model.replay(np.tile(day, 30) + noise * normal(30 * period))
    assert np.abs(model.forecast(period) - day).mean() < 0.2


@pytest.mark.parametrize(("held", "noise"), [(50, 0), (500, 0), (500, 0.05)])
def test_a_set_point_that_seldom_switches_is_followed(held, noise):
    valve, model = np.arange(20 * held - 10) // held % 2, MarkovForecaster()
    model.replay(10 * valve + noise * normal(len(valve)), {"valve": valve})
    assert model.inputs == {"valve": True}
    assert model.forecast(8, [{"valve": 0}]) == pytest.approx([0] * 8, abs=0.5)


@pytest.mark.parametrize("spacings", [[2], [5], [5, 7, 6]])
def test_a_signal_that_comes_every_few_samples_is_learned_as_well(ecg, spacings):
    y, times = ecg[:5000], np.resize(spacings, 5000).cumsum()
    sparse = np.full(times[-1] + 1, np.nan)
    sparse[times] = y
    run = MarkovForecaster().replay(sparse, quantiles=(0.05, 0.95))
    assert np.abs(run.point[times] - y)[-2000:].mean() < 1.05 * error(y)
    lower, upper = run.quantiles[times].T
    assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(0.9, abs=0.02)


def test_a_meter_is_not_rounded_to_its_smallest_change():
    y = np.random.default_rng(0).poisson(1000, 5000).cumsum()
    assert error(y) < 1.05 * np.abs(np.diff(y) - 1000).mean()


def test_one_sample_off_the_grid_spoils_no_later_forecast():
    y = np.rint(3 * np.sin(np.arange(9000) / 20) + 0.3 * normal(9000))
    assert error(np.r_[y[:99], 0.37, y[100:]]) < 1.25 * error(y)


def test_a_new_model_is_small():
    assert MarkovForecaster().nbytes < 100_000
    assert MarkovForecaster(period=10**6).nbytes < 100_000


def test_counters():
    model = MarkovForecaster()
    model.replay([1, 2, None, 4, 3, 5])
    counters = model.counters
    assert (counters["samples"], counters["missing"], counters["evicted"]) == (5, 1, 0)
    assert 7 <= counters["rows"] == counters["unseen"] <= 14


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"period": 1}, "period must be a whole number from 2"),
        ({"max_size": 0}, "max_size .* not 0"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        MarkovForecaster(**settings)
