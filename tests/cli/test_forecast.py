"""`stream-mc forecast`, `stream-mc fill` and `--resample`, as users run them."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal

import stream_mc
from stream_mc.cli import main
from stream_mc.recordings import Block
from stream_mc.recordings.resampling import Averages
from tests.recordings.reading import read_exactly

MANUAL = (Path(__file__).parents[2] / "docs" / "forecast.md").read_text("utf-8")
N = 200
RNG = np.random.default_rng(0)
Y = np.round(100 + 20 * np.sin(np.arange(N) * np.pi / 12) + RNG.normal(0, 1, N), 1)
VALVE = RNG.integers(0, 2, N)
HOURS = pd.date_range("2024-03-25", periods=N, freq="h")
LOAD = pd.DataFrame({"time": HOURS, "load": Y}).drop([150, 151, 152])
PLAN = pd.DataFrame(
    {"time": HOURS, "flow": np.r_[Y[:-5], [np.nan] * 5] + 50 * VALVE, "valve": VALVE}
)
PUMPS = pd.concat([LOAD.assign(pump="a"), LOAD.assign(pump="b", load=-LOAD.load)])


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {"load": LOAD, "plan": PLAN, "pumps": PUMPS.sort_values("time", kind="stable")}
    tables["today"] = LOAD[:24].assign(time=LOAD.time + pd.Timedelta(hours=N))
    tables["seconds"] = pd.DataFrame({"millis": 1000 * np.arange(2000), "v": np.tile(Y, 10)})
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def invoke(line, stdin=None):
    return CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)


def table(line, stdin=None):
    result = invoke(line, stdin)
    assert result.exit_code == 0, result.stderr
    return read_exactly(io.StringIO(result.stdout))


def assert_same(printed, returned):
    assert list(printed.time) == list(returned.time.astype(str))
    for name in printed.columns[1:]:
        assert_array_equal(printed[name], returned[name])


def test_the_manuals_commands_run():
    for line in re.findall(r"^stream-mc (.*)", MANUAL, re.MULTILINE):
        assert invoke(line).exit_code == 0, line
    assert imread("tomorrow.png").std() > 0.05
    assert len(pd.read_csv("whole.csv")) == N
    assert list(pd.read_parquet("coming.parquet").time[:6]) == list(HOURS.shift(N)[:6])


@pytest.mark.parametrize(
    ("line", "data", "options"),
    [
        ("load.csv --horizon 6h --below 90", LOAD, {"horizon": "6h", "below": 90}),
        ("pumps.csv --key pump --horizon 3", PUMPS, {"horizon": 3, "key": "pump"}),
        ("plan.csv --known-ahead valve", PLAN, {"known_ahead": "valve"}),
        ("plan.csv --input valve --horizon 2", PLAN, {"inputs": "valve", "horizon": 2}),
        ("load.csv --resample 2h --horizon 1d", LOAD, {"resample": "2h", "horizon": "1d"}),
    ],
)
def test_the_command_and_the_function_agree(line, data, options):
    assert_same(table(f"forecast {line}"), stream_mc.forecast(data, **options))


def test_a_plan_is_the_same_from_a_pipe_that_gives_a_row_at_a_time():
    holed = PLAN.assign(flow=PLAN.flow.mask(PLAN.index.isin([90, 91])))
    printed = table("forecast - --known-ahead valve", holed.to_csv(index=False))
    assert list(printed.time) == list(HOURS[-5:].astype(str))
    assert_same(printed, stream_mc.forecast(holed, known_ahead="valve"))


def test_it_says_how_far_to_trust_it():
    said = invoke("forecast load.csv --horizon 6h --above 200").stderr
    own, rule = map(float, re.findall(r"off by (\d+\.?\d+)", said))
    errors = stream_mc.forecast(LOAD, "6h", backtest=True)
    assert_allclose([own, rule], [errors.error.mean(), errors.rule_error.mean()], rtol=0.01)
    assert "The chance of rising above 200 is under 1% by 2024-04-02 13:00:00." in said


def test_errors_that_knew_the_inputs_are_not_claimed_for_steps_without_them():
    said = invoke("forecast plan.csv --known-ahead valve --horizon 8").stderr
    assert "checked only 5 steps ahead" in said
    assert "The inputs of the last 3 steps are not known" in said
    errors = stream_mc.forecast(PLAN, 8, known_ahead="valve", backtest=True).error
    assert list(errors.isna()) == [False] * 5 + [True] * 3


def test_a_saved_model_goes_on_as_if_it_had_not_stopped():
    LOAD[:170].to_csv("old.csv", index=False)
    LOAD[170:].to_csv("new.csv", index=False)
    table("forecast old.csv --save model.npz")
    assert table("forecast new.csv --load model.npz").equals(table("forecast load.csv"))


def test_offsets_are_kept():
    zoned = LOAD.assign(time=LOAD.time.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"))
    zoned.to_csv("zoned.csv", index=False)
    assert table("forecast zoned.csv --horizon 1").time[0] == "2024-04-02 10:00:00+02:00"
    hours = HOURS.tz_localize("UTC").tz_convert("Europe/Berlin")
    assert list(table("fill zoned.csv").time) == list(hours.astype(str))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_table_and_a_plot():
    reader, writer = os.openpty()
    words = [sys.executable, "-c", "from stream_mc.cli import main; main()", "forecast", "load.csv"]
    with subprocess.Popen(words, stdout=writer, stderr=subprocess.DEVNULL) as process:
        os.close(writer)
        shown = b""
        with suppress(OSError), os.fdopen(reader, "rb", 0) as terminal:
            while part := terminal.read(4096):
                shown += part
    assert process.returncode == 0
    assert re.search(r"2024-04-02 08:00:00 +1\d\d\.\d", shown.decode())
    assert "90% interval" in shown.decode()


def test_fill_keeps_the_files_own_columns():
    names = {"time": "When", "load": 'Load, "kW"'}
    LOAD.rename(columns=names).assign(site="north", note="=1+1").to_csv("own.csv", index=False)
    whole = table("fill own.csv")
    assert list(whole) == [*names.values(), "site", "note", "filled"]
    assert list(whole.When) == list(HOURS.astype(str))
    assert list(np.flatnonzero(whole.filled)) == [150, 151, 152]
    assert_array_equal(whole.iloc[:, 1], stream_mc.fill(LOAD).load.round(1))
    assert (set(whole.site), set(whole.note)) == ({"north"}, {"'=1+1"})
    assert list(json.loads(invoke("fill own.csv --format jsonl").stdout.split("\n")[0])) == list(
        whole
    )


@pytest.mark.parametrize(("name", "first"), [("millis", 0), ("timestamp", 1_700_000_000_000)])
def test_fill_counts_times_as_the_file_does(name, first):
    counts = first + 250 * np.arange(N)
    pd.DataFrame({name: counts, "v": Y}).drop([20, 21]).to_csv("counted.csv", index=False)
    assert_array_equal(table("fill counted.csv")[name], counts)


def test_a_clock_that_starts_over_is_followed_or_named():
    millis = 1000 * np.r_[:N, np.arange(60) + 0.4]
    log = pd.DataFrame({"millis": millis.round().astype(int), "v": np.r_[Y, 50 + Y[:60]]})
    log.drop([20, N + 30]).to_csv("boots.csv", index=False)
    whole = table("fill boots.csv")
    assert_array_equal(whole.millis, log.millis)
    assert_allclose(whole.v, log.v, atol=5)
    coming = stream_mc.forecast(log.set_index(log.millis / 1000).v, 1)
    assert coming.time[0] == table("forecast boots.csv --horizon 1").time[0] == 60.4
    for command in ("fill", "forecast", "replay"):
        assert "the clock starts over" in invoke(f"{command} boots.csv --resample 5s").stderr


def test_fill_takes_keys_labels_and_pipes():
    assert_array_equal(table("fill pumps.csv --key pump").pump, ["a", "b"] * N)
    states = pd.DataFrame({"time": HOURS, "state": list("abcd") * (N // 4)})
    piped = states.drop([100, 101]).to_csv(index=False)
    assert list(table("fill - --labels", piped).state) == list(states.state)
    assert list(table("forecast - --labels", piped).forecast) == ["a"]


def test_replay_averages_first_and_lags_inputs_after_that():
    rows = table("replay seconds.csv --resample 10s --horizon 1min --output -")
    assert_allclose(rows.value, np.tile(Y, 10).reshape(-1, 10).mean(axis=1))
    assert_array_equal(rows.forecast_time, rows.time + 60)
    means = PLAN.set_index("time").resample("2h").mean()
    means.loc[HOURS[194], "flow"] = np.nan  # the readings end within this step
    expected = stream_mc.MarkovForecaster().replay(means.flow, {"valve": means.valve.shift()})
    rows = table("replay plan.csv --input valve --resample 2h --output -")
    assert_allclose(rows.prediction, expected.point)


@pytest.mark.parametrize(("step", "rule"), [(3600, "h"), (604_800, "W-MON"), (2_629_746, "MS")])
def test_averages_do_not_depend_on_blocks(step, rule):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N) * step // 7, "s")
    block = Block(Y, (times - pd.Timestamp(0)).total_seconds().to_numpy())
    expected = pd.Series(Y, times).resample(rule, closed="left", label="left").mean()
    averages = Averages(step, [0], [None], is_live=True, notes=[])
    parts = [own for (own,) in averages.of([block[i : i + 30]] for i in range(0, N, 30))]
    expected = expected[:-1]  # 200 rows end in the middle of a step of seven
    assert_allclose(np.concatenate([own.values for own in parts]), expected)
    starts = pd.to_datetime(np.concatenate([own.times for own in parts]), unit="s")
    assert list(starts) == list(expected.index)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast seconds.csv --horizon 1d", "first with --resample 1min"),
        ("forecast load.csv --horizon soon", "a whole number of samples or a duration"),
        ("forecast load.csv --resample 1min", "cannot be averaged over 1min"),
        ("forecast load.csv --time none --horizon 1d", "pass --step"),
        ("forecast load.csv --above 1 --below 2", "below must not exceed above"),
        ("forecast load.csv --plot load.txt", "must end in one of .png"),
        ("forecast load.csv --output load.csv", "would be overwritten"),
        ("forecast pumps.csv --column load", "with --key"),
        ("forecast pumps.csv --key pump --max-keys 1", "raise --max-keys"),
        ("forecast absent.csv", "No such file"),
        ("fill pumps.csv", "with --key"),
        ("fill load.csv --output load.csv", "would be overwritten"),
        ("fill load.csv --max-gap never", "--max-gap is a whole number"),
    ],
)
def test_bad_input_is_one_line(line, message):
    result = invoke(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]


def test_totals_are_those_of_the_function():
    printed = table("forecast pumps.csv --key pump --horizon 1d --aggregate sum --quantiles .1,.9")
    returned = stream_mc.forecast(PUMPS, "1d", key="pump", aggregate="sum", quantiles=[0.1, 0.9])
    assert_same(printed, returned)
    assert printed.forecast.tolist() == pytest.approx([2400, -2400], abs=20)


def test_the_trials_are_what_the_verdict_is_made_from():
    said = invoke("forecast load.csv --horizon 6 --trials trials.csv").stderr
    trials = pd.read_csv("trials.csv", parse_dates=["origin"])
    assert list(trials) == ["origin", "step", "forecast", "lower", "upper", "outcome"]
    came = LOAD.set_index("time").load[trials.origin + pd.to_timedelta(trials.step, "h")]
    assert_array_equal(trials.outcome, came)
    assert f"{trials.origin.nunique()} such forecasts" in said
    assert f"held {trials.outcome.between(trials.lower, trials.upper).mean():.0%}" in said


def test_trials_name_their_keys_and_overwrite_nothing_that_is_read():
    invoke("forecast pumps.csv --key pump --trials trials.parquet")
    assert set(pd.read_parquet("trials.parquet").pump) == {"a", "b"}
    assert "would be overwritten" in invoke("forecast load.csv --trials load.csv").stderr


def test_the_chance_that_is_said_is_that_of_the_aggregate():
    said = invoke("forecast load.csv --horizon 1d --aggregate sum --above 2000").stderr
    assert "the aggregate rising above 2,000 is over 99%" in said
