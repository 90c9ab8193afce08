"""`stream_mc.forecast`."""

import os
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from stream_mc import MarkovForecaster, forecast
from stream_mc.ensemble.seasons import Seasons
from stream_mc.jobs import cores

N = 300
Y = np.round(np.sin(np.arange(N) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.1, N), 2)
HOURS = pd.date_range("2024-01-01", periods=N, freq="h")
SERIES = pd.Series(Y, HOURS, name="y")
LONG = pd.concat([pd.DataFrame({"t": HOURS, "y": k * Y, "k": k}) for k in (1, 2)])


def test_it_is_the_models_forecast_with_absent_rows_missing():
    holed, model = SERIES.drop(HOURS[280:285]), MarkovForecaster()
    model.replay(holed.asfreq("h").to_numpy())
    model.expect_seasons(Seasons(24, 168, 8765.82))
    made = forecast(holed.sample(frac=1, random_state=0), "6h", coverage=0.5, above=0.5)
    assert list(made) == ["time", "forecast", "lower", "upper", "chance"]
    assert made.forecast.tolist() == model.forecast(6)
    assert_array_equal(made[["lower", "upper"]], model.forecast_quantiles(6, (0.25, 0.75)))
    assert_array_equal(made.chance, model.crossing_probability(6, above=0.5))


@pytest.mark.parametrize(
    ("index", "horizon"),
    [
        (pd.date_range(end="2024-03-31 04:00", periods=N + 4, freq="h", tz="Europe/Berlin"), "4h"),
        (pd.date_range(end="2024-04-02", periods=N + 4, tz="Europe/Berlin"), "4d"),
        (pd.date_range(end="2024-04-30", periods=N + 4, freq="ME"), "4mo"),
        (pd.bdate_range(end="2024-04-02", periods=N + 4), 4),
        (pd.period_range("1950Q1", periods=N + 4, freq="Q"), "1y"),
        (pd.timedelta_range(0, periods=N + 4, freq="4ms"), pd.Timedelta("16ms")),
        (pd.Index(np.arange(N + 4) / 4), "1s"),
        (pd.RangeIndex(1700, 1704 + N), np.int64(4)),
    ],
    ids=["hours", "days", "months", "weekdays", "periods", "durations", "seconds", "years"],
)
def test_the_times_go_on_as_they_came(index, horizon):
    times = forecast(pd.Series(Y, index[:N]), horizon).time
    assert (list(times), times.dtype) == (list(index[N:]), index.dtype)


def test_wide_and_long_frames_give_each_series_its_own():
    wide = forecast(pd.DataFrame({1: SERIES, 2: 2 * SERIES, "note": "text", "none": np.nan}), 3)
    assert wide.channel.tolist() == [1, 1, 1, 2, 2, 2]
    assert_frame_equal(wide.iloc[:3, :4], forecast(SERIES, 3))
    written = LONG.assign(t=LONG.t.astype(str))
    for made in (forecast(written, 3, key="k"), forecast(LONG.set_index(["k", "t"]), 3)):
        assert_frame_equal(made.iloc[:, :4], wide.iloc[:, :4])
        assert (made.k.tolist(), set(made.channel)) == ([1, 1, 1, 2, 2, 2], {"y"})


def test_a_key_with_one_row_borrows_the_step():
    made = forecast(pd.concat([LONG, LONG[:1].assign(k=3)]), "2h", key="k")
    assert list(made.time[made.k == 3]) == list(HOURS[1:3])


def test_rows_without_a_value_give_the_coming_inputs():
    u, v = np.random.default_rng(1).normal(size=(2, N))
    frame = pd.DataFrame({"y": 3 * u + np.r_[0, v[:-1]], "u": u, "v": v}, HOURS)
    frame.loc[HOURS[-4:], ["y", "v"]] = np.nan
    model = MarkovForecaster()
    model.expect_seasons(Seasons(24, 168, 8765.82))
    model.replay(frame.y[:-4], {"u": u[:-4], "v": np.r_[np.nan, v[:-5]]})
    xs = [{"u": u[-4]}, {"u": u[-3]}, {}, {"u": u[-1]}]
    expected = model.forecast(1, [xs[0] | {"v": v[-5]}]) + model.forecast(4, xs)[1:]
    made = forecast(frame.drop(HOURS[-2]), known_ahead="u", inputs="v")
    assert (list(made.time), made.forecast.tolist()) == (list(HOURS[-4:]), expected)


def test_a_lagged_input_sharpens_the_first_step_and_keeps_its_cycle():
    rng, hours = np.random.default_rng(0), pd.date_range("2024", periods=624, freq="h")
    sun = 10 * np.sin(hours.hour.to_numpy() * np.pi / 12) + rng.normal(size=len(hours))
    frame = pd.DataFrame({"y": 3 * np.roll(sun, 1), "sun": sun}, hours)
    made = forecast(frame[:-24], 24, inputs="sun", above=20, backtest=True)
    misses = abs(made.forecast.to_numpy() - frame.y[-24:].to_numpy())
    assert max(misses[0], made.error[0]) < 0.5
    assert max(misses.mean(), made.error.mean()) < 4  # holding the input would give over 20
    assert made.chance.is_monotonic_increasing
    assert (made.chance[0], made.chance[23]) == pytest.approx((0, 1), abs=0.05)


def test_resampling_is_that_of_pandas():
    zoned = SERIES.set_axis(pd.date_range("2024-10-20", periods=N, freq="h", tz="Europe/Berlin"))
    for step, rule in [("3h", "3h"), ("1d", "D")]:
        series = SERIES if step == "3h" else zoned
        expected = forecast(series.resample(rule).mean()[: None if step == "3h" else -1], 2)
        assert_frame_equal(forecast(series, 2, resample=step), expected, rtol=1e-4)


def test_a_backtest_adds_errors_and_changes_nothing():
    made = forecast(SERIES, 12, backtest=True)
    assert_frame_equal(made.iloc[:, :4], forecast(SERIES, 12))
    assert 0.05 < made.error.mean() < made.rule_error.mean() < 0.15


def test_processes_give_the_same_and_show_progress(capsys):
    assert_frame_equal(
        forecast(LONG, 3, key="k", workers=2, progress=True), forecast(LONG, 3, key="k")
    )
    assert "2/2" in capsys.readouterr().err


def test_only_a_long_run_leaves_this_process(monkeypatch):
    jobs = [partial(time.sleep, 0.01)] * 2 + [os.getpid] * 2
    assert cores.run_all(iter(jobs), 4, None, False)[2:] == [os.getpid()] * 2
    monkeypatch.setattr(cores, "SECONDS_WORTH_A_BAR", 0)
    monkeypatch.setattr(cores, "SECONDS_WORTH_PROCESSES", 0)
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 2)
    assert os.getpid() not in cores.run_all(iter(jobs), 4, None, False)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SERIES, {"horizon": "5y"}, "the most is 10,000; .* resample='1d'"),
        (SERIES, {"horizon": "3M"}, "months or minutes"),
        (SERIES, {"resample": "1min"}, "1h apart cannot be averaged over 1min"),
        (SERIES, {"above": {"z": 1}}, "a limit for 'z'"),
        (pd.Series(Y), {"horizon": "1d"}, "pass step="),
        (SERIES.set_axis(HOURS.strftime("%d/%m/%Y %H:%M")), {}, "pandas.to_datetime"),
        (LONG, {}, "300 of 600 samples repeat .* key="),
        (LONG, {"key": "z"}, "no column 'z', only 't', 'y', 'k'"),
        (SERIES[:0], {}, "no rows"),
        (SERIES * np.nan, {}, "no sample"),
        (Y, {}, "not ndarray"),
    ],
)
def test_a_refusal_names_the_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        forecast(data, **options)


def test_more_quantiles_are_columns():
    made = forecast(SERIES, 6, quantiles=[0.95, 0.25])
    assert list(made)[2:] == ["lower", "upper", "q0.25", "q0.95"]
    assert_array_equal(made["q0.95"], made.upper)


@pytest.mark.parametrize(("name", "truth"), [("sum", 120), ("mean", 5), ("max", 6.1), ("min", 3.9)])
def test_an_aggregate_is_one_row_with_an_interval_and_a_chance_of_its_own(name, truth):
    steps = forecast(SERIES + 5, "1d")
    (row,) = forecast(SERIES + 5, "1d", aggregate=name, quantiles=[0.5], above=truth).to_dict(
        "records"
    )
    assert row["time"] == steps.time.iloc[-1]
    assert (
        row["lower"] < truth < row["upper"] < row["lower"] + 0.5 * (steps.upper - steps.lower).sum()
    )
    assert row["q0.5"] == row["forecast"]
    assert 0.05 < row["chance"] < 0.95


def test_a_meter_gives_its_increase():
    meter = 9000 + (SERIES + 5).cumsum()
    assert forecast(meter, "1d", aggregate="increase").forecast[0] == pytest.approx(120, abs=3)
    with pytest.warns(UserWarning, match="aggregate='increase'"):
        forecast(meter, "1d", aggregate="sum")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aggregate": "total"}, "one of sum, mean"),
        ({"quantiles": [50]}, "between 0 and 1"),
        ({"quantiles": 0.5}, "between 0 and 1"),
        ({"aggregate": "sum", "backtest": True}, "single steps"),
    ],
)
def test_a_bad_readout_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        forecast(SERIES, 3, **options)
