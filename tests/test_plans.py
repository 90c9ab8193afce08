"""Plans and holidays, through frames, commands and a live stream."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from stream_mc import fill, forecast
from stream_mc._common.holidays import holiday_shares, region_named
from stream_mc.stream.plan import Plan
from tests.cli.test_forecast import invoke, table
from tests.ensemble.test_forecasts import normal
from tests.kafka.test_partition import answer, blank, records_of, save_all, take_over
from tests.report.made_up import channels

N, HOUR = 24 * 30, 3600.0
HOURS = pd.date_range(end="2025-05-26 23:00", periods=N, freq="h", name="time")  # Memorial Day
WEATHER = pd.DataFrame(
    {"heat": 20 + np.convolve(normal(N + 47, 1), np.hanning(48), "valid")}, HOURS
)
MODE = pd.Series(
    np.random.default_rng(0).choice(["on", "off"], N // 6).repeat(6), HOURS, name="mode"
)
LOAD = (300 + 9 * WEATHER.heat + normal(N)).rename("load")
AT_WORK = (HOURS.day_of_week < 5) & (HOURS.hour // 8 == 1) & (HOURS < "2025-05-26")
OFFICE = pd.Series(50 + 100 * AT_WORK + normal(N), HOURS, name="load")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOAD[:-24].to_csv("load.csv")
    WEATHER.to_csv("weather.csv")


def miss(made, truth):
    return abs(made.forecast.to_numpy() - truth[-24:].to_numpy()).mean()


def looked_up(hours, values, wanted):
    plan = Plan.of(HOUR * np.array(hours), None, {"x": np.array(values)})
    times = HOUR * np.array(wanted)
    return Plan.restore(plan.saved()).at(times, times * np.nan, HOUR)["x"]


def test_a_series_is_joined_by_lines_and_ends_at_a_hole():
    hours = np.r_[0:60:3, 90]
    found = looked_up(hours, 2.0 * hours, [-1, 0, 1, 56, 59, 61, 90, 92, 93])
    assert_allclose(found, [np.nan, 0, 2, 112, 114, np.nan, 180, 180, np.nan])


def test_changes_hold_until_the_next():
    found = looked_up([6, 7, 22], np.array(["heat", "cool", "off"], object), [5, 5.99, 21, 999])
    assert found.tolist() == [None, "heat", "cool", "off"]


def test_a_plan_may_hold_the_past_or_only_what_comes():
    rows = WEATHER.assign(load=LOAD[:-24])
    beside = forecast(rows, known_ahead="heat")
    assert miss(beside, LOAD) < 1.3
    assert_frame_equal(forecast(LOAD[:-24].to_frame(), plan=WEATHER), beside)
    assert_frame_equal(forecast(rows[:-24], plan=WEATHER[-24:].heat), beside)
    assert_allclose(table("forecast load.csv --plan weather.csv").forecast, beside.forecast)


def test_a_plan_never_gives_away_what_is_forecast():
    made = forecast(LOAD[:-24].to_frame(), 24, columns="load", plan=LOAD.to_frame())
    assert_frame_equal(made, forecast(LOAD[:-24].to_frame(), 24))


def test_a_plan_may_have_another_step_and_zone():
    local, plan = (
        LOAD.tz_localize("Asia/Tokyo"),
        WEATHER.tz_localize("Asia/Tokyo").tz_convert("UTC"),
    )
    assert miss(forecast(local[:-24], 24, plan=plan[2::3]), LOAD) < 2
    assert miss(forecast(LOAD[:-24], plan=plan, zone="Asia/Tokyo"), LOAD) < 1.3
    with pytest.raises(ValueError, match="in UTC, and those in the data have no zone"):
        forecast(LOAD[:-24], plan=plan)


def test_each_key_may_have_its_own_plan():
    signs = {"a": 1, "b": -1}
    rows = pd.concat((sign * LOAD[:-24]).reset_index().assign(site=k) for k, sign in signs.items())
    plan = pd.concat((WEATHER * s).reset_index().assign(site=k) for k, s in reversed(signs.items()))
    rows.to_csv("sites.csv", index=False)
    for own in plan, WEATHER.reset_index():
        own.to_csv("plan.csv", index=False, sep=";", decimal=",")
        for made in (
            forecast(rows, key="site", plan=own),
            table("forecast sites.csv --key site --plan plan.csv"),
        ):
            assert miss(made[:24], LOAD) + miss(made[24:], -LOAD) < 2.6


def test_a_mode_is_read_as_text_from_a_column_or_a_plan():
    y = (LOAD + 80 * (MODE == "on")).rename("load")
    rows = WEATHER.assign(load=y[:-24], mode=MODE)
    rows.to_csv("rows.csv")
    changes = MODE[MODE.shift() != MODE].str.upper()
    assert miss(table("forecast rows.csv --known-ahead heat --known-ahead mode"), y) < 1.5
    assert (
        miss(forecast(rows.drop(columns="mode"), known_ahead="heat", plan=changes, horizon=24), y)
        < 1.5
    )


def test_text_with_too_many_values_is_refused():
    rows = pd.DataFrame({"load": LOAD, "batch": [f"b{t // 9}" for t in range(N)]})
    with pytest.raises(ValueError, match="'batch' is text with over 32 different values"):
        forecast(rows, 3, known_ahead="batch")


def test_every_output_says_what_an_input_adds():
    said = invoke("forecast load.csv --plan weather.csv").stderr
    verb, amount, when = re.search(r"heat (adds|takes) ([\d.]+).* (2025-.*)\.", said).groups()
    added = 9 * (WEATHER.heat[when] - WEATHER.heat.median())
    assert float(amount) * (1 if verb == "adds" else -1) == pytest.approx(added, abs=5)
    run = invoke("replay load.csv --plan weather.csv --json --save m.npz --report r.html")
    low, high = json.loads(run.stdout)["channels"][0]["effects"]["heat"]
    assert high - low == pytest.approx(9 * np.ptp(WEATHER.heat[:-24]), 0.05)
    assert channels(Path("r.html").read_bytes())[0]["effects"][0][0] == "heat"
    described = json.loads(invoke("inspect m.npz --json").stdout)["streams"]["load"]
    assert described["inputs_add"] == {"heat": {"least": low, "most": high}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("forecast load.csv --holidays XX", "no country with known holidays"),
        ("forecast load.csv --holidays DE-XX", "DE has no region 'XX'"),
        ("forecast load.csv --holidays US --time none --column load", "holidays need dates"),
        ("forecast load.csv --plan bare.csv", "needs a column of times"),
        ("forecast load.csv --plan absent.csv", "absent.csv"),
        ("forecast load.csv --plan weather.csv --output weather.csv", "would be overwritten"),
        ("forecast load.csv --load m.npz", "pass --holidays"),
    ],
)
def test_what_cannot_be_done_is_refused(line, cause):
    Path("bare.csv").write_text("heat\n1\n5\n2\n")
    invoke("replay load.csv --holidays US --save m.npz")
    result = invoke(line)
    assert (result.exit_code, cause in result.stderr) == (1, True), result.stderr


def test_regions_have_their_own_holidays():
    epiphany = np.array([pd.Timestamp("2026-01-06 12:00").timestamp()])
    shares = [holiday_shares(region_named(name), epiphany, HOUR)[0] for name in ("de-by", "DE-HH")]
    assert shares == [1, 0]
    assert holiday_shares("DE-BY", epiphany, 7 * 24 * HOUR) == 1 / 7


def test_a_holiday_is_expected_on_the_wall_clock():
    assert miss(forecast(OFFICE[:-24], 24), OFFICE) > 30
    assert miss(forecast(OFFICE[:-24], 24, holidays="US"), OFFICE) < 2
    in_utc = OFFICE.tz_localize("Pacific/Honolulu").tz_convert("UTC")
    assert miss(forecast(in_utc[:-24], 24, holidays="US", zone="Pacific/Honolulu"), OFFICE) < 2
    days = OFFICE.resample("D").mean()
    assert forecast(days[:-1], 1, holidays="US").forecast[0] == pytest.approx(50, abs=3)


def test_replay_and_fill_expect_it_too():
    OFFICE.to_csv("office.csv")
    rows = table("replay office.csv --holidays US --horizon 24 --output -")
    assert miss(rows[-48:-24], OFFICE) < 2
    holed = OFFICE.mask((HOURS >= "2025-05-26 03:00") & (HOURS < "2025-05-26 20:00"))
    told, untold = (abs(fill(holed, holidays=own) - OFFICE).sum() for own in ("US", None))
    assert told < 0.15 * untold


def test_a_replay_is_told_the_coming_rows_of_each_keys_inputs():
    sites = [WEATHER.assign(load=LOAD, site="a"), (-WEATHER).assign(load=LOAD, site="b")]
    pd.concat(sites).to_csv("sites.csv")
    rows = table("replay sites.csv --key site --known-ahead heat --horizon 24 --output -")
    assert [miss(own[-48:-24], LOAD) < 2 for _, own in rows.groupby("channel")] == [True, True]


def test_a_lost_lead_is_filled_from_the_other(ecg):
    y, lost = ecg[:20_000], (np.arange(20_000) > 9000) & (np.arange(20_000) % 1999 < 300)
    frame = pd.DataFrame({"a": np.where(lost, np.nan, y), "b": np.roll(y, 3) + np.gradient(y)})
    noises = {f"noise {i}": normal(len(y), i) for i in range(5)}
    alone, helped, hindered = (
        abs(own.a - y)[lost].mean()
        for own in map(fill, [frame[["a"]], frame.assign(**noises), frame.assign(b=normal(len(y)))])
    )
    assert (helped < 0.2 * alone, hindered) == (True, alone)


def live_feed():
    """Hourly loads without inputs, and twice a day the weather of the next two."""
    stamps = HOURS.strftime("%FT%TZ").tolist()
    for t in range(N - 24):
        if t % 12 == 0:
            plan = {"time": stamps[t : t + 48], "heat": WEATHER.heat[t : t + 48].tolist()}
            yield "a", {"plan": plan}
        load = LOAD.iloc[t] + OFFICE.iloc[t]
        yield "a", {"time": stamps[t], "value": load, "inputs": {"shift": "abc"[t // 8 % 3]}}


def test_a_live_stream_follows_its_plan_and_holidays_through_a_takeover():
    flags, records = {"forecast.horizon": 24, "time.holidays": "US"}, records_of(live_feed())
    expected = answer(blank(flags), records)
    assert expected[0] == {"key": "a", "partition": 0, "offset": 0, "planned": ["heat"]}
    made = pd.DataFrame({"forecast": expected[-1]["forecast"]["prediction"]})
    assert miss(made, LOAD + OFFICE) < 4
    first = blank(flags)
    assert [answer(first, [own])[0] for own in records[:600]] == expected[:600]
    topic = save_all(first)
    assert answer(take_over(flags, topic, records, 700), records[700:]) == expected[700:]


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"time": [1, 2], "heat": [3]}, "has 1 values for 2"),
        ({"time": [1, "soon"], "heat": [3, 4]}, "soon"),
        ({"time": [1], "heat": [{}]}, "is not a number"),
        ({"time": [1]}, "no input"),
        ({"time": [1] * 10_001, "heat": 3}, "1 to 10,000 times"),
    ],
)
def test_a_bad_plan_is_a_dead_letter(plan, cause):
    assert cause in answer(blank({}), records_of([("a", {"plan": plan})]))[0]


def test_another_field_of_that_name_is_no_plan():
    (made,) = answer(blank({}), records_of([("a", {"value": 3, "plan": "premium"})]))
    assert_array_equal(made["value"], [3])
