"""Histories as people have them: joined, overlapping, mistyped, cut short or logged on change."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

from stream_mc import fill, forecast, load
from stream_mc.cli import main
from tests.kafka.test_partition import answer, blank, records_of
from tests.recordings.reading import read_exactly

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HOURS = pd.date_range("2024-02-01", periods=720, freq="h", name="time")


def hour_of(times):
    times = pd.DatetimeIndex(times)
    return (times.hour + times.minute / 60).to_numpy()


def noisy(shape, times, noise=0.5):
    y = shape(times) + np.random.default_rng(0).normal(0, noise, len(times))
    return pd.Series(y.round(3), pd.DatetimeIndex(times, name="time"), name="y")


def wave(times):
    return 50 + 20 * np.sin(hour_of(times) * np.pi / 12)


def shop(times):
    return np.where((hour_of(times) >= 9) & (hour_of(times) < 17), 80.0, 20.0)


def sun(times):
    return np.clip(2000 * np.sin((hour_of(times) - 6) * np.pi / 12), 0, None).round()


LAST_FRIDAY = pd.offsets.LastWeekOfMonth(weekday=4)
WAVE = noisy(wave, HOURS)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, rows):
    rows.to_csv("in.csv")
    command, *flags = shlex.split(line)
    return CliRunner().invoke(main, [command, "in.csv", *flags], catch_exceptions=False)


def printed(line, rows, **options):
    result = run(f"{line} --output -", rows)
    assert result.exit_code == 0, result.stderr
    return read_exactly(io.StringIO(result.stdout), **options)


def live(series, horizon, **flags):
    """A worker's answers to a message for each row."""
    times = [time.isoformat() for time in series.index]
    messages = [("a", {"time": t, "value": y}) for t, y in zip(times, series.tolist(), strict=True)]
    return answer(blank({"forecast.horizon": horizon, **flags}), records_of(messages))


def last_of(answers, zone=None):
    made = answers[-1]["forecast"]
    times = pd.to_datetime(made["time"], unit="s", utc=bool(zone))
    return pd.Series(made["prediction"], times.tz_convert(zone) if zone else times)


def by_time(rows):
    return rows.set_index("time").forecast


def test_overlapping_downloads_in_any_order_are_one_recording():
    revised = WAVE[400:].copy()
    revised.iloc[:3] += 1
    joined = pd.concat([WAVE[200:500], WAVE[:240], revised])
    expected = pd.concat([WAVE[:400], revised])
    assert_frame_equal(printed("replay", joined), printed("replay", expected))
    assert_frame_equal(forecast(joined), forecast(expected))
    assert "in.csv again, and count once: 140." in run("forecast", joined).stderr


@pytest.mark.parametrize("command", ["forecast", "replay"])
def test_a_daily_job_learns_each_row_once(command):
    for rows in WAVE[:600], WAVE[500:650], WAVE[500:650], WAVE[:620], WAVE[100:]:
        flags = "--load m.npz" * (rows.index[-1] > HOURS[599])
        assert run(f"{command} --save m.npz {flags}", rows).exit_code == 0
    assert load("m.npz").n_samples == 720
    assert load("m.npz").forecast(24) == forecast(WAVE, 24).forecast.tolist()


def test_another_channel_learns_the_same_dates_from_a_copy():
    run("replay --save m.npz", WAVE)
    run("replay --load m.npz --save m.npz", WAVE.rename("other"))
    assert load("m.npz").n_samples == 2 * 720


def test_a_wrong_last_time_that_was_saved_costs_no_later_row():
    run("replay --save m.npz", WAVE[:600].rename({HOURS[599]: HOURS[599].replace(year=2034)}))
    run("replay --load m.npz --save m.npz", WAVE[550:])
    assert load("m.npz").n_samples == 720


def test_a_saved_fleet_keeps_each_keys_rate():
    quick = noisy(wave, pd.date_range(HOURS[0], HOURS[-1], freq="20min"))
    fleet = pd.concat([WAVE.to_frame().assign(k="a"), quick.to_frame().assign(k="b")]).sort_index()
    run("forecast --key k --save m.npz", fleet[:2000])
    resumed = printed("forecast --key k --load m.npz --horizon 2h", fleet[2000:])
    whole = printed("forecast --key k --horizon 2h", fleet)
    assert_frame_equal(
        *(rows.sort_values(["k", "time"], ignore_index=True) for rows in (resumed, whole))
    )
    assert resumed.k.value_counts().to_dict() == {"a": 2, "b": 6}


@pytest.mark.parametrize("row", [0, 300, -1])
@pytest.mark.parametrize("slip", [{"years": 10}, {"years": -1}, {"months": 2}, {"days": -63}])
def test_a_mistyped_date_moves_nothing(row, slip):
    wrong = WAVE.rename({HOURS[row]: HOURS[row] + pd.DateOffset(**slip)})
    with pytest.warns(UserWarning, match="show to be wrong"):
        assert_frame_equal(forecast(wrong), forecast(WAVE))
    assert_series_equal(fill(wrong), wrong)


def test_a_real_outage_before_the_last_row_is_believed():
    late = WAVE.rename({HOURS[-1]: HOURS[-1] + pd.Timedelta("77h")})
    assert forecast(late, 1).time[0] == late.index[-1] + pd.Timedelta("1h")


def test_the_forecast_starts_after_the_last_reading():
    ended = WAVE.mask(HOURS[500] <= HOURS)
    with pytest.warns(UserWarning, match="2024-02-21 19:00:00, which 220 rows without one"):
        assert_frame_equal(forecast(ended), forecast(WAVE[:500]))


def test_a_new_key_gets_times_and_a_dead_one_is_named():
    parts = {"old": WAVE, "new": WAVE[-1:], "dead": WAVE * np.nan}
    fleet = pd.concat(own.to_frame().assign(k=key) for key, own in parts.items())
    rows = printed("forecast --key k --horizon 2", fleet)
    assert rows.time.tolist() == ["2024-03-02 00:00:00", "2024-03-02 01:00:00"] * 2
    assert "no forecast: dead." in run("forecast --key k", fleet).stderr
    with pytest.warns(UserWarning, match="no forecast: dead"):
        forecast(fleet, key="k")


@pytest.mark.parametrize(("before", "after"), [("1h", "15min"), ("10min", "30min")])
def test_a_new_rate_keeps_the_day(before, after):
    old = pd.date_range("2024-01-01", "2024-01-25", freq=before, inclusive="left")
    series = noisy(wave, old.append(pd.date_range("2024-01-25", periods=300, freq=after)))
    for coming in by_time(forecast(series[:-240], "1d")), last_of(live(series, "1d")):
        assert set(np.diff(coming.index)) == {pd.Timedelta(after).to_timedelta64()}
        assert abs(coming - wave(coming.index)).mean() < 1.5


def solar_log():
    times = pd.date_range("2024-06-01", "2024-06-08 12:00", freq="10min")
    power = (noisy(sun, times, 0) * np.random.default_rng(0).uniform(0.9, 1, len(times))).round()
    return power[power.diff() != 0]


def test_a_log_of_changes_is_dark_at_night():
    log = solar_log()
    for coming in by_time(forecast(log, "1d")), last_of(live(log, "1d")):
        assert len(coming) == 144
        assert abs(coming - 0.95 * sun(coming.index)).mean() < 60
    assert "logged only on change" in run("forecast", log).stderr
    whole = fill(log)
    assert len(whole) == 7 * 144 + 73
    assert not whole[sun(whole.index) == 0].any()


def test_an_outage_of_a_steady_logger_is_not_held():
    holed = WAVE[(np.arange(720) % 97 < 80)]
    assert_frame_equal(forecast(holed), forecast(holed.asfreq("h")))


@pytest.mark.parametrize("seed", range(3))
def test_uneven_readings_keep_the_hour_of_day(seed):
    waits = 1 + np.random.default_rng(seed).exponential(1200, 900).round()
    series = noisy(wave, HOURS[0] + pd.to_timedelta(waits.cumsum(), "s"))
    answers = live(series, "1d")
    assert sum(own["late"] == [True] for own in answers) < 9
    for coming in by_time(forecast(series, "1d")), last_of(answers):
        assert abs(coming - wave(coming.index)).mean() < 2.5  # a constant has 12.7
    assert "come at uneven times" in run("replay --horizon 2", series).stderr


def test_a_mean_is_over_time_and_not_over_rows():
    """A kettle is on for six minutes of each hour, and logs often while it is."""
    rng, rows = np.random.default_rng(0), {}
    for hour in HOURS[:48]:
        start = hour + pd.Timedelta(seconds=int(rng.integers(3000)))
        rows |= {start + pd.Timedelta(seconds=20 * k): 2000 + rng.normal() for k in range(18)}
        rows[start + pd.Timedelta("6min")] = 0.0
    log = pd.Series(rows, name="power").rename_axis("time")
    assert_allclose(fill(log, resample="1h")[1:-1], 200, atol=1)
    assert_allclose(printed("replay --resample 1h", log).value[1:-1], 200, atol=1)


def test_an_unfinished_step_is_left_out_at_either_end():
    days = printed("replay --resample 1d", WAVE[15:-17])
    assert (days.time.iloc[0], days.time.iloc[-1]) == ("2024-02-02 00:00:00", "2024-02-29 00:00:00")
    assert_allclose(days.value, 50, atol=0.5)
    assert len(fill(WAVE[shop(HOURS) > 50], resample="1d")) == 30  # each day has only these hours


@pytest.mark.parametrize("lowest", [0, -180])
def test_directions_are_averaged_round_the_circle(lowest):
    north = lowest + 8 * np.sin(np.arange(720))
    wind = pd.Series(((north - lowest) % 360 + lowest).round(), HOURS, name="Wind direction")
    for made in fill(wind.mask(np.arange(720) % 50 > 46)), fill(wind, resample="6h"):
        assert made.between(lowest, lowest + 360).all()
        assert abs((made - lowest + 180) % 360 - 180).max() < 12


@pytest.mark.parametrize("end", ["2024-03-30 20:00", "2024-04-01 05:00", "2024-10-26 20:00"])
@pytest.mark.parametrize("period", [None, "1d"])
def test_a_shop_keeps_its_hours_when_the_clocks_change(end, period):
    zone = "Europe/Berlin"
    series = noisy(shop, pd.date_range(end=end, periods=500, freq="h", tz=zone))
    flags = {"time.zone": zone, "model.period": period}
    rows = printed(f"forecast --horizon 30 --zone {zone} {'--period 1d' * bool(period)}", series)
    from_file = by_time(rows).set_axis(pd.to_datetime(rows.time, utc=True).dt.tz_convert(zone))
    made = by_time(forecast(series, 30, period=period))
    for coming in made, from_file, last_of(live(series.tz_convert("UTC"), 30, **flags), zone):
        assert list(coming.index) == list(pd.date_range(series.index[-1], periods=31, freq="h")[1:])
        assert_allclose(coming, shop(coming.index), atol=4)


def test_the_sun_does_not_follow_the_clocks():
    times = pd.date_range(end="2024-03-30 20:00", periods=500, freq="h", tz="UTC")
    coming = by_time(forecast(noisy(sun, times).tz_convert("Europe/Berlin"), 30))
    assert_allclose(coming, sun(coming.index.tz_convert("UTC")), atol=30)


def test_a_file_shows_its_zone_by_an_earlier_change_or_else_it_is_asked_for():
    times = pd.date_range("2023-10-20", "2024-03-30 20:00", freq="h", tz="Europe/Berlin")
    rows = printed("forecast --horizon 24", series := noisy(shop, times))
    assert rows.time[rows.forecast > 50].iloc[0] == "2024-03-31 09:00:00+02:00"
    assert "--zone" in run("forecast --horizon 24", series[-500:]).stderr
    assert "--zone" not in run("forecast --horizon 24", series[-500:-100]).stderr


@pytest.mark.parametrize(
    "frequency", ["BMS", "BME", "SMS", "SME", "BQS", "BQE", "BYE", "WOM-2TUE", LAST_FRIDAY, "2W"]
)
@pytest.mark.parametrize("n", [30, 41])
def test_dates_go_on_by_their_calendar(frequency, n):
    dates = pd.date_range("1981-03-01", periods=n + 14, freq=frequency)
    series = noisy(wave, dates[:n])
    assert (
        list(forecast(series, 14).time) == list(last_of(live(series, 14)).index) == list(dates[n:])
    )
    assert list(fill(series.drop(dates[20:22])).index) == list(dates[:n])


@pytest.mark.parametrize(("text", "right"), [("1M", "1mo or 1min"), ("3MS", "3mo or 3ms")])
@pytest.mark.parametrize("keyword", ["horizon", "resample", "period", "step"])
def test_months_as_pandas_spells_them_are_refused(keyword, text, right):
    with pytest.raises(ValueError, match=right):
        forecast(WAVE, **{keyword: text})


def test_one_bad_cell_is_a_missing_sample_in_a_frame_as_in_a_file():
    spoilt = WAVE.astype(str).mask(HOURS[300] == HOURS, "Bad Input")
    with pytest.warns(UserWarning, match="such as 'Bad Input'"):
        assert_series_equal(fill(spoilt), fill(WAVE.mask(HOURS[300] == HOURS)), check_freq=False)
    assert_array_equal(forecast(spoilt.to_frame()).forecast, printed("forecast", spoilt).forecast)


@pytest.mark.parametrize("scale", [1, 10])
def test_two_series_at_the_same_times_are_refused(scale):
    """They are told apart by their names, or else by their sizes."""
    parts = [WAVE.to_frame().assign(site="a"), (scale * WAVE).to_frame().assign(site="b")]
    rows = pd.concat(parts).sort_index(kind="stable")
    result = run("replay", rows if scale == 1 else rows.y)
    assert result.exit_code == 1
    assert "--key" in result.stderr
    assert "--key" in run("replay", pd.concat([WAVE, 2 * WAVE])).stderr


def test_a_coarse_clock_is_one_series():
    assert len(printed("replay", WAVE.set_axis(HOURS.floor("4h")))) == 720


def test_fill_keeps_what_was_there_and_invents_no_code():
    codes = np.random.default_rng(0).choice([200, 200, 200, 404, 503], 720)
    ids = [f"8901410321111851{i:04}" for i in range(720)]
    nanoseconds = HOURS.as_unit("ns").asi8 + 1
    table = pd.DataFrame(
        {"y": WAVE.array, "zip": "00501", "sim": ids, "reply": codes, "note": "nan"}
    )
    table = table.set_axis(pd.Index(nanoseconds, name="timestamp"))
    kept = np.delete(np.arange(720), range(300, 330))
    whole = printed("fill", table.iloc[kept], dtype=str, keep_default_na=False)
    assert list(whole.iloc[kept, 0]) == list(map(str, nanoseconds[kept]))
    assert list(whole.sim.iloc[kept]) == list(table.sim.iloc[kept])
    assert (set(whole.zip), set(whole.note), set(whole.sim[300:330])) == ({"00501"}, {"nan"}, {""})
    assert set(whole.reply) == {"200", "404", "503"}
    assert "--input" not in CliRunner().invoke(main, ["fill", "--help"]).stdout


def test_replay_gives_the_chance_of_passing_a_limit():
    rows = printed("replay --above 65 --horizon 3", WAVE[:200])
    assert rows.chance.iloc[-1] == forecast(WAVE[:200], 3, above=65).chance.iloc[-1]
    assert list(printed("replay --below 35", WAVE[:20]))[-1] == "chance"


def test_a_step_times_rows_that_have_no_times():
    untimed = WAVE[:100].reset_index(drop=True).rename_axis("row")
    rows = printed("replay --step 5min --horizon 2", untimed)
    assert (rows.time.iloc[-1], rows.forecast_time.iloc[-1]) == (99 * 300, 101 * 300)
    coming = printed("forecast --step 5min --horizon 10min", untimed)
    assert list(coming.time) == list(forecast(untimed, 2, step="5min").time) == [30_000, 30_300]


def test_a_workers_horizon_is_each_keys_own_number_of_steps():
    messages = [
        (key, {"time": 1.7e9 + step * i, "value": i % 3})
        for i in range(20)
        for key, step in [("a", 600), ("b", 1800)]
    ]
    answers = answer(blank({"forecast.horizon": "1h"}), records_of(messages))
    singly = blank({"forecast.horizon": "1h"})
    assert answers == [answer(singly, [record])[0] for record in records_of(messages)]
    for own, n in zip(answers[-2:], (6, 2), strict=True):
        assert len(own["forecast"]["prediction"]) == n
        assert own["forecast"]["time"][-1] == own["time"][0] + 3600
    assert answers[0]["forecast"]["prediction"] == [0]
