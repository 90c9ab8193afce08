"""`MarkovForecaster` many steps ahead."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.signal import butter, lfilter, sosfilt

from stream_mc import MarkovForecaster, load
from stream_mc.ensemble.seasons import Seasons

DAY, WEEK, INTERVAL = 24, 168, (0.05, 0.95)


def normal(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def demand(weeks=10, seed=0):
    t = np.arange(weeks * WEEK)
    shape = np.exp(np.sin(t * 2 * np.pi / DAY)) * np.where(t // DAY % 7 < 5, 1, 0.4)
    return 10 + 5 * shape + 0.1 * lfilter([1], [1, -0.9], normal(len(t), seed))


def wave(n):
    return 100 + 20 * np.sin(np.arange(n) * np.pi / 12) + normal(n)


def learned(y, x=None, **settings):
    model = MarkovForecaster(**settings)
    model.replay(y, x)
    return model


def backtest(y, horizon, count=40, **settings):
    """From origins in the second half: the origins, and the truth, point, lower and upper."""
    origins = np.linspace(len(y) // 2, len(y) - horizon, count).astype(int)
    model, rows = MarkovForecaster(**settings), []
    for start, t in zip([0, *origins], origins, strict=False):
        model.replay(y[start:t])
        point, bounds = model.forecast_with_quantiles(horizon, INTERVAL)
        rows.append([y[t : t + horizon], point, *bounds.T])
    return origins, *np.swapaxes(rows, 0, 1)


def test_tomorrow_beats_last_week_with_no_settings():
    y = demand()
    origins, truth, point, lower, upper = backtest(y, DAY)
    last_week = np.array([y[t - WEEK :][:DAY] for t in origins])
    assert abs(point - truth).mean() < 0.85 * abs(last_week - truth).mean()
    assert ((lower <= truth) & (truth <= upper)).mean() == pytest.approx(0.9, abs=0.06)
    assert ((lower <= point) & (point <= upper)).all()
    assert learned(y).cycles == (DAY, WEEK)


@pytest.mark.parametrize("period", [DAY, WEEK, 50])
def test_a_hint_does_no_harm(period):
    errors = [abs(np.subtract(*backtest(demand(), DAY, period=p)[1:3])) for p in (period, None)]
    assert errors[0].mean() < 1.03 * errors[1].mean()


def test_a_forecast_runs_through_the_next_beat(ecg):
    origins, truth, point, *_ = backtest(ecg[:20_000], 180)
    level = np.array([np.median(ecg[t - 1024 : t]) for t in origins])
    assert abs(point - truth).mean() < 0.7 * abs(level[:, None] - truth).mean()
    assert np.median(point.max(axis=1)[truth.max(axis=1) > 0.5]) > 0


def test_intervals_hold_while_the_signal_moves():
    rng = np.random.default_rng(0)
    is_moving = (rng.random(120) < 0.3).repeat(100)
    y = lfilter([1], [1, -0.9], normal(12_000) * np.where(is_moving, 1, 0.05)).cumsum()
    origins, truth, _, lower, upper = backtest(y, 30, count=400)
    moving = is_moving[origins - 20] & is_moving[origins]
    assert ((lower <= truth) & (truth <= upper))[moving, -1].mean() > 0.78
    assert np.median((upper - lower)[moving]) > 3 * np.median((upper - lower)[~moving])


def test_a_floor_is_kept_until_the_signal_goes_through_it():
    sun = np.maximum(np.sin(np.arange(2000) * np.pi / 48), 0) * (100 + 10 * normal(2000))
    model = learned(sun)
    assert model.forecast_quantiles(200, (0.001,)).min() == 0
    model.replay(-1 - np.arange(30.0))
    assert max(model.forecast(3)) < -10


def test_a_change_of_level_is_followed_at_once():
    y = demand()
    y[-30:] += 50
    assert abs(learned(y[:-DAY]).forecast(DAY) - y[-DAY:]).mean() < 5


def test_one_incident_does_not_blow_up_the_interval():
    y = 20 + np.sin(np.arange(3000) * np.pi / 144) + 0.05 * normal(3000)
    y[2700:2720] += 4
    assert learned(y).forecast_quantiles(288, (0.95,)).max() < 27


def test_a_slow_counter_goes_on_rising():
    y = (np.random.default_rng(0).random(8000) < 0.2).cumsum()
    assert learned(y).forecast(1000)[-1] - y[-1] == pytest.approx(200, rel=0.2)


def test_a_cycle_longer_than_the_finest_memory_is_followed():
    t = np.arange(130_000)
    y = np.sin(t * np.pi / 10_000) + 0.02 * normal(len(t))
    assert abs(learned(y[:-5000], max_size=1).forecast(5000) - y[-5000:]).mean() < 0.06


def test_a_filtered_signal_is_predicted_as_well_as_by_least_squares():
    y = (sosfilt(butter(4, 0.1, output="sos"), normal(8000)) * 2**15).round()
    past = np.lib.stride_tricks.sliding_window_view(y[:-1], 17)
    weights = np.linalg.lstsq(past[:4000], y[17:4017])[0]
    ours = abs(MarkovForecaster().replay(y).point - y)[-3000:].mean()
    assert ours < 1.1 * abs(past @ weights - y[17:])[-3000:].mean()


def test_tomorrow_follows_the_weather_that_is_foretold():
    t = np.arange(10 * WEEK)
    weather = np.sin(t * np.pi / 12) + lfilter([0.3], [1, -0.97], normal(len(t), 1))
    y, model, errors = demand() + 2 * weather, MarkovForecaster(), []
    for start in range(0, len(t) - 200, 100):
        model.replay(y[start : start + 100], {"heat": weather[start : start + 100]})
        coming = slice(start + 100, start + 100 + DAY)
        told = model.forecast(DAY, [{"heat": heat} for heat in weather[coming]])
        errors.append(abs(np.array([told, model.forecast(DAY)]) - y[coming]).mean(axis=1))
    told, untold = np.mean(errors[7:], axis=0)
    assert told < 0.3 * untold


def test_a_plant_follows_the_inputs_that_are_planned():
    u = normal(2040)
    y = lfilter([0, 1], [1, -1.6, 0.9], u) + 0.01 * normal(2040, 1)
    point = learned(y[:2000], {"u": u[:2000]}).forecast(40, [{"u": value} for value in u[2000:]])
    assert abs(point - y[2000:]).mean() < 0.1 * y.std()


@settings(max_examples=6)
@given(st.integers(0, 1000), st.lists(st.integers(0, 839), max_size=4), st.sampled_from([0.3, 4]))
def test_asking_earlier_and_saving_change_no_forecast(tmp_path_factory, seed, cuts, max_size):
    u, xs = normal(840, seed), [{"u": 1.0}] * 5
    y, model = demand(5, seed) + u, MarkovForecaster(max_size=max_size)
    y[cuts] = np.nan
    for part, its_u in zip(*(np.split(a, sorted(cuts)) for a in (y, u)), strict=True):
        model.replay(part, {"u": its_u})
        model.forecast(100), model.forecast(7, xs)
    model.save(path := tmp_path_factory.mktemp("far") / "model.npz")
    for other in (learned(y, {"u": u}, max_size=max_size), load(path)):
        for given_xs in (None, xs):
            assert_array_equal(
                other.forecast_quantiles(30, INTERVAL, given_xs),
                model.forecast_quantiles(30, INTERVAL, given_xs),
            )


def test_a_long_replay_at_a_horizon_gives_what_short_ones_give(ecg):
    whole, parts = learned(ecg[:20_000]), learned(ecg[:20_000])
    y, options = ecg[20_000:24_000], {"quantiles": INTERVAL, "horizon": 20}
    runs = [parts.replay(part, **options).ahead_quantiles for part in np.split(y, 8)]
    assert_array_equal(whole.replay(y, **options).ahead_quantiles, np.concatenate(runs))


def test_what_is_said_of_a_step_does_not_depend_on_the_horizon():
    model = learned(demand())
    for near, far in pairwise(model.forecast_quantiles(n, INTERVAL) for n in (16, 64, 128, 700)):
        assert_array_equal(far[: len(near)], near)


@pytest.mark.parametrize(("back", "value"), [(1, 0), (3, 30_000), (100, 2**32 - 1), (2, -1e300)])
def test_a_wild_sample_neither_moves_nor_widens_tomorrow(back, value):
    y = wave(1024)
    y[1000 - back] = value
    point, bounds = learned(y[:1000]).forecast_with_quantiles(DAY, INTERVAL)
    assert abs(point - y[1000:])[4:].mean() < 1.5
    assert np.diff(bounds)[4:].mean() < 5


def test_a_far_level_is_followed_once_it_has_held():
    y = wave(1024) + 500 * (np.arange(1024) >= 992)
    assert abs(learned(y[:1000]).forecast(DAY) - y[1000:]).mean() < 15


def test_a_replaced_meter_goes_on_from_its_new_count():
    y = 25_000 + wave(1440).cumsum() / 100
    y[-48:] -= y[-49]
    model = learned(y[:-DAY])
    assert abs(model.forecast(DAY) - y[-DAY:]).max() < 0.5
    assert np.diff(model.forecast_paths(DAY, 100)).min() >= 0


@pytest.mark.parametrize("n", [24, 100, 1000])
def test_a_line_goes_on(n):
    line = -50.0 * np.arange(2 * n)
    assert abs(learned(line[:n] + normal(n)).forecast(n) - line[n:]).max() < 0.1 * 50 * n


def test_four_weeks_of_days_give_a_usable_interval():
    y = 100 + 50 * (np.arange(42) % 7 > 4) + 3 * normal(42)
    lower, upper = learned(y[:28]).forecast_quantiles(14, INTERVAL).T
    assert np.mean((lower <= y[28:]) & (y[28:] <= upper)) > 0.8
    assert (upper - lower).mean() < 30


def test_the_interval_is_wide_just_after_an_outage_longer_than_the_memory():
    y, model = wave(31_027), learned(wave(1000))
    model.skip(30_000)
    model.replay(y[31_000:31_003])
    lower, upper = model.forecast_quantiles(DAY, INTERVAL).T
    assert np.mean((lower <= y[-DAY:]) & (y[-DAY:] <= upper)) > 0.7


def test_the_interval_widens_as_soon_as_the_noise_does():
    y = normal(4200) * np.where(np.arange(4200) < 4150, 1, 2.5)
    widths = [np.diff(learned(y[:n]).forecast_quantiles(9, INTERVAL))[-1, 0] for n in (4150, 4200)]
    assert widths[1] > 1.1 * widths[0]


def test_a_season_is_tried_before_it_could_be_found():
    y, model = np.resize(normal(96), 288) + 0.1 * normal(288, 1), MarkovForecaster()
    model.replay(y[:192])
    unaware = abs(model.forecast(96) - y[192:]).mean()
    model.expect_seasons(Seasons(96, 672, 35_063))
    assert abs(model.forecast(96) - y[192:]).mean() < 0.5 * unaware


def test_a_date_keeps_its_effect_on_whatever_weekday_it_falls():
    t = np.arange(7 * 365 + 1)
    y = (
        100
        - 40 * (t % 7 > 4)
        + 5 * normal(366, 1)[(t % 365.2425).astype(int)]
        + 0.1 * normal(len(t))
    )
    assert abs(learned(y[:-30]).forecast(30) - y[-30:]).mean() < 2.5


@pytest.mark.parametrize("level", [1.0, 7.3, 1e290])
def test_a_signal_that_was_long_at_nought_keeps_its_new_level(level):
    point, bounds = learned(level * (np.arange(400) > 200)).forecast_with_quantiles(DAY, INTERVAL)
    assert abs(np.c_[point, bounds] / level - 1).max() < 0.5
