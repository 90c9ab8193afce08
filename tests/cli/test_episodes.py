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
    return heat, detector.episode


def write_record():
    signals = np.column_stack(list(pump().values()))
    wfdb.wrsamp("pump", 50, ["mV"] * 2, ["flow", "heat"], signals, fmt=["16"] * 2)


def test_the_summary_and_the_watch_say_what_happened():
    result = replay("pump.csv --column all --alarms --watch")
    assert all(record.sentence in result.stdout for record in records())
    *_, heat, flow, _ = result.stderr.splitlines()
    assert heat.endswith(records()[0].sentence)
    assert re.search(r"to now, peak 0\.9\d  flow reached", flow)


def test_json_lists_each_episode_under_the_channel_to_blame():
    flow, heat = json.loads(replay("pump.csv --column all --alarms --json").stdout)["channels"]
    for channel, record in zip((heat, flow), records(), strict=True):
        (told,) = channel["episodes"]
        assert channel["alarms"] == 1
        assert (told["index"], told["end_index"]) == (record.start, record.end)
        assert told["time"] == TIMES[record.start].isoformat()
        assert told["end_time"] == (record.end and TIMES[record.end].isoformat())
        assert 0.5 <= told["score"] <= told["peak_score"] == record.peak_score
        assert (told["seen"], *told["usual"]) == (record.seen, *record.usual)
        assert (told["channels"], told["sentence"]) == ([channel["channel"]], record.sentence)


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
