"""Episodes as users of `stream-mc replay` get them."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wfdb
from click.testing import CliRunner

from stream_mc import MarkovAnomalyDetector
from stream_mc.cli import main
from stream_mc.estimators.sentences import told
from stream_mc.jobs import totals as log

N = 2400
TIMES = pd.date_range("2024-05-01", periods=N, freq="min")


def pump():
    """Heat is high for a while, and then flow until the end."""
    flow, heat = np.random.default_rng(0).normal(size=(2, N)).round(3)
    heat[1800:1830] += 20
    flow[2380:] += 20
    return {"flow": flow, "heat": heat}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"time": TIMES} | pump()).to_csv("pump.csv", index=False)


def replay(arguments, exit_code=0):
    result = CliRunner().invoke(main, ["replay", *shlex.split(arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return result


def records():
    detector = MarkovAnomalyDetector()
    _, heat, _ = detector.replay(pump()).episodes
    return told(heat, step=60), told(detector.episode, step=60)


def write_record():
    signals = np.column_stack(list(pump().values()))
    wfdb.wrsamp("pump", 50, ["mV"] * 2, ["flow", "heat"], signals, fmt=["16"] * 2)


def test_the_summary_and_the_watch_say_what_happened():
    result = replay("pump.csv --column all --alarms --watch")
    assert all(record.sentence in result.stdout for record in records())
    *_, heat, flow, _ = result.stderr.splitlines()
    assert records()[0].sentence.split(". ")[0] in heat
    assert re.search(r"to now, peak 0\.9\d  flow reached", flow)


def test_json_lists_each_episode_under_the_channel_to_blame():
    flow, heat = json.loads(replay("pump.csv --column all --alarms --json").stdout)["channels"]
    for channel, record in zip((heat, flow), records(), strict=True):
        (listed,) = channel["episodes"]
        assert channel["alarms"] == 1
        assert (listed["index"], listed["end_index"]) == (record.start, record.end)
        assert listed["time"] == TIMES[record.start].isoformat()
        assert listed["end_time"] == (record.end and TIMES[record.end].isoformat())
        assert listed["worst_time"] == TIMES[record.worst].isoformat()
        assert (listed["outcome"], listed["lag"]) == (record.outcome, record.lag)
        assert 0.5 <= listed["score"] <= listed["peak_score"] == record.peak_score
        assert (listed["seen"], *listed["usual"]) == (record.seen, *record.usual)
        assert (listed["channels"], listed["sentence"]) == ([channel["channel"]], record.sentence)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("e.csv", pd.read_csv),
        ("e.parquet", pd.read_parquet),
        ("e.jsonl", lambda name: pd.read_json(name, lines=True)),
    ],
)
def test_the_table_has_a_row_for_each_episode(name, read):
    replay(f"pump.csv --column all --episodes {name}")
    table, (heat, flow) = read(name), records()
    assert list(table["channel"]) == ["heat", "flow"]
    assert list(table["sentence"]) == [heat.sentence, flow.sentence]
    assert list(table["index"]) == [1800, 2380]
    assert list(pd.to_datetime(table["time"])) == list(TIMES[[1800, 2380]])
    assert list(table["end_index"].fillna(-1)) == [heat.end, -1]
    assert pd.to_datetime(table["end_time"])[0] == TIMES[heat.end]


def test_the_table_holds_what_the_summary_leaves_out(monkeypatch):
    monkeypatch.setattr(log, "MAX_EPISODES", 0)
    replay("pump.csv --column heat --episodes e.csv")
    assert list(pd.read_csv("e.csv")["index"]) == [1800]


def test_a_quiet_recording_gives_an_empty_table():
    pd.read_csv("pump.csv")[:1000].to_csv("pump.csv", index=False)
    replay("pump.csv --column all --episodes e.csv")
    table = pd.read_csv("e.csv")
    assert table.empty
    assert "sentence" in table


def test_wfdb_opens_the_annotations_and_a_second_run_replaces_them():
    write_record()
    for _ in range(2):
        replay("pump.hea --column all --episodes pump.alarm")
        marks = wfdb.rdann("pump", "alarm")
        assert (marks.symbol, list(marks.chan), marks.fs) == (["(", ")", "("], [1, 1, 0], 50)
        assert list(marks.sample) == [1800, records()[0].end, 2380]
        assert marks.aux_note[0].startswith("alarm: heat ")


def test_annotations_that_people_made_are_never_replaced():
    write_record()
    wfdb.wrann("pump", "atr", np.array([5]), ["N"])
    before = Path("pump.atr").read_bytes()
    assert "other than alarms" in replay("pump.hea --column 1 --episodes pump.atr", 1).stderr
    assert Path("pump.atr").read_bytes() == before


@pytest.mark.parametrize("target", ["e.alarm", "e.txt"])
def test_a_table_gets_no_annotations(target):
    assert "must end in .csv" in replay(f"pump.csv --column flow --episodes {target}", 1).stderr


@pytest.mark.parametrize("flag", ["--input", "--known-ahead"])
def test_an_input_is_watched_at_its_own_row(flag):
    result = replay(f"pump.csv --column flow {flag} heat --alarms --json")
    first, _ = json.loads(result.stdout)["channels"][0]["episodes"]
    assert (first["index"], first["channels"]) == (1800, ["heat"])


def lines_of(arguments):
    return [json.loads(line) for line in replay(arguments).stdout.splitlines()]


def test_a_sentence_has_the_unit_and_durations_in_time():
    write_record()
    (episode,) = json.loads(replay("pump.hea --column heat --alarms --json").stdout)["channels"][0][
        "episodes"
    ]
    assert re.match(r"heat reached 21.1 mV; .* worst, 0.48 s after the start", episode["sentence"])
    assert (episode["time"], episode["worst_time"]) == (36, 36.48)


def test_standard_output_gets_each_start_and_end():
    lines = lines_of("pump.csv --column all --episodes -")
    assert [(own["event"], own["channel"], own["outcome"]) for own in lines] == [
        ("start", "heat", None),
        ("end", "heat", "recovered"),
        ("start", "flow", None),
    ]
    assert (lines[1]["sentence"], lines[1]["time"]) == (
        records()[0].sentence,
        "2024-05-02T06:00:00",
    )
    assert lines[1]["score"] == lines[0]["score"] < lines[1]["peak_score"]
    for rival in "--json", "--output -":
        assert "cannot share" in replay(f"pump.csv --column all --episodes - {rival}", 2).stderr


def test_a_pipe_has_the_sentence_of_each_alarm():
    rows = lines_of("pump.csv --column heat --alarms --output - --format jsonl")
    said = {row["index"]: row["sentence"] for row in rows if row["sentence"]}
    assert said == {1800: "heat reached 21.1; -3.0 to 3.3 is usual"}


@pytest.mark.parametrize("states", [(0, 1), ("off", "on")])
def test_an_input_says_when_the_machine_runs(states):
    state = np.where((np.arange(N) >= 1800) & (np.arange(N) < 1830), *states)
    pd.read_csv("pump.csv").assign(state=state).to_csv("pump.csv", index=False)
    assert lines_of("pump.csv --column heat --input state --running state --episodes -") == []
    assert "pass --input state" in replay("pump.csv --column heat --running state", 1).stderr


def test_what_is_usual_can_be_frozen():
    heat = pump()["heat"] + 20 * (np.arange(N) >= 1500)
    pd.DataFrame({"heat": heat}).to_csv("pump.csv", index=False)
    for flags, outcomes in ("", [None, "accepted"]), ("--freeze-after 1200", [None]):
        assert [own["outcome"] for own in lines_of(f"pump.csv --episodes - {flags}")] == outcomes


def shop(start, end, zone=None):
    times = pd.date_range(start, end, freq="15min", tz=zone)
    is_open = (times.hour >= 7) & (times.hour < 18) & (times.strftime("%m-%d") != "10-03")
    load = 20 + 60 * is_open + np.random.default_rng(0).normal(0, 2, len(times))
    pd.DataFrame({"time": times, "load": load}).to_csv("shop.csv", index=False)


def test_a_holiday_is_no_incident():
    shop("2024-09-01", "2024-10-08")
    for flags, count in ("", 1), ("--holidays DE", 0):
        lines = lines_of(f"shop.csv --episodes - {flags}")
        assert sum(own["event"] == "start" and own["time"] > "2024-10" for own in lines) == count


@pytest.mark.parametrize("flags", ["", "--period 1d", "--horizon 1h"])
@pytest.mark.parametrize("days", [("2024-03-01", "2024-04-05"), ("2023-10-04", "2023-11-03")])
def test_summer_time_is_no_incident(days, flags):
    shop(*days, "Europe/Berlin")
    lines = lines_of(f"shop.csv --episodes - {flags}")
    assert [own["sentence"] for own in lines if own["index"] > 96 * 20] == []
