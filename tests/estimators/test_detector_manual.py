"""The command and the settings of docs/alarms.md."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from stream_mc import MarkovAnomalyDetector
from stream_mc.cli import main

MANUAL = (Path(__file__).parents[2] / "docs" / "alarms.md").read_text("utf-8")
(COMMAND,) = re.findall(r"^stream-mc (replay .*)", MANUAL, re.MULTILINE)
(SETTINGS,) = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize(("flags", "sensitivity"), [("", 1), (" --config alarms.toml", 2)])
def test_the_command_gives_the_detectors_alarms(tmp_path, monkeypatch, flags, sensitivity):
    monkeypatch.chdir(tmp_path)
    flow = np.random.default_rng(0).normal(size=1500).round(3)
    flow[1200] = 20
    times = pd.date_range("2020-01-01", periods=len(flow), freq="min")
    pd.DataFrame({"time": times, "flow": flow}).to_csv("pump.csv", index=False)
    Path("alarms.toml").write_text(SETTINGS)

    result = CliRunner().invoke(main, shlex.split(COMMAND + flags), catch_exceptions=False)
    assert re.search(r"2020-01-01.* recovered .* extreme .* reached 20.0", result.stdout)
    table = pd.read_csv("scores.csv")
    run = MarkovAnomalyDetector(sensitivity=sensitivity).replay(flow)
    np.testing.assert_allclose(table["score"], run.score)
    assert table["alarm"].tolist() == run.alarm.tolist()
    assert table["evidence"].dropna().tolist() == run.evidence[run.alarm].tolist()
