"""What `replay --report` puts in the page besides the rows."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import stream_mc
from stream_mc.cli import main
from tests.report.made_up import channels


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(table, *flags):
        pd.DataFrame(table).to_csv("in.csv", index=False)
        line = ["replay", "in.csv", "--report", "page.html", "--json", *flags]
        summary = json.loads(CliRunner().invoke(main, line, catch_exceptions=False).stdout)
        return channels((tmp_path / "page.html").read_bytes()), summary["channels"]

    return replay


def wave(n, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.05, n)
    return (np.sin(2 * np.pi * np.arange(n) / 24) + noise).round(3)


def test_the_forecast_and_its_errors_reach_as_far_as_the_horizon(replay):
    times = pd.date_range("2024-03-01", periods=300, freq="h")
    table = {"time": times, "load": wave(300)}
    (channel,), (summary,) = replay(table, "--horizon", "6h", "--save", "model.npz")
    assert channel["ahead"] == {
        "steps": 6,
        "error": summary["horizon_mae"],
        "baseline": summary["horizon_baseline_mae"],
    }
    forecast, trials = channel["detail"]["forecast"], channel["detail"]["trials"]
    assert forecast["x"] == [times[-1].timestamp() + 3600 * k for k in range(1, 7)]
    assert forecast["point"] == pytest.approx(stream_mc.load("model.npz").forecast(6), abs=1e-3)
    assert trials["steps"] == [1, 2, 3, 4, 5, 6]
    assert trials["rule"].split()[-1] in ("day", "week", "cycle")  # which only noise tells apart
    assert trials["baseline"] == pytest.approx([0.1 / np.pi**0.5] * 6, rel=0.25)


def test_without_a_horizon_months_are_forecast_for_a_year(replay):
    months = pd.date_range("2020-01-01", periods=60, freq="MS")
    (channel,), _ = replay({"month": months[:48], "sales": wave(48)})
    assert channel["ahead"] is None
    shown = channel["detail"]["x"] + channel["detail"]["forecast"]["x"]
    assert shown == [month.timestamp() for month in months]


def test_each_key_has_its_episodes_at_its_own_rows_and_an_open_one_as_it_stands(replay):
    values = np.stack([wave(1500), wave(1500, seed=1)], axis=1)
    values[1000:1005, 1] += 9
    values[1490:, 1] += np.linspace(20, 200, 10)
    table = {"pump": ["a", "b"] * 1500, "flow": values.ravel()}
    (quiet, loud), (_, summary) = replay(table, "--key", "pump", "--alarms")
    assert (quiet["alarms"], loud["alarms"]) == (0, 2)
    first, last = loud["detail"]["episodes"]
    assert (first["x"], first["row"], last["x"], last["until"]) == (1000, 2001, 1490, 1499)
    assert (2 * first["until"] + 1, last["lastRow"]) == (first["lastRow"], None)
    for shown, told in zip((first, last), summary["episodes"], strict=True):
        assert (shown["sentence"], shown["score"]) == (told["sentence"], told["peak_score"])


def test_an_episode_is_listed_for_each_channel_that_took_part(replay):
    table = {name: wave(1500, seed) for seed, name in enumerate(["flow", "speed"])}
    table["heat"] = np.random.default_rng(5).normal(0, 1, 1500).round(3)
    table["flow"][1000:1005] += 9
    table["speed"][1002:1005] += 30
    (flow, speed, heat), _ = replay(table, "--column", "all", "--alarms")
    assert flow["detail"]["episodes"] == speed["detail"]["episodes"]
    (episode,) = flow["detail"]["episodes"]
    assert (episode["row"], sorted(episode["channels"])) == (1000, ["flow", "speed"])
    assert heat["detail"]["episodes"] == []


def test_a_column_of_labels_gets_no_blame(replay):
    table = {name: wave(1500, seed) for seed, name in enumerate(["flow", "speed"])}
    table["anomaly"] = (np.arange(1500) // 10 == 100).astype(int)
    table["flow"][1003:1010] += 9
    (flow, _, label), _ = replay(table, "--column", "all", "--alarms")
    assert [episode["channels"][0] for episode in flow["detail"]["episodes"]] == ["flow"]
    assert label["detail"]["episodes"] == []


def test_a_limit_has_its_chance_and_times_their_offsets(replay):
    times = pd.date_range("2024-03-25", periods=300, freq="h", tz="Europe/Oslo")
    (channel,), _ = replay({"time": times, "load": wave(300)}, "--above", "0.8")
    assert (channel["limits"], channel["detail"]["forecast"]["chance"][-1]) == ([0.8, None], 1)
    assert [offset for _, offset in channel["clock"]["zone"]] == [3600, 7200]
