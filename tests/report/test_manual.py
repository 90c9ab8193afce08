"""The `replay` commands of docs/report.md and docs/ecg.md. tests/cli/test_demo.py has the demo."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import wfdb
from click.testing import CliRunner

from stream_mc import example_ecg
from stream_mc.cli import main
from tests.report.made_up import channels

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "report.md").read_text("utf-8")
REPORT, WATCH = re.findall(r"^stream-mc (replay .*)", MANUAL, re.MULTILINE)
ECG = example_ecg()[:100]


@pytest.fixture(autouse=True)
def _recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = np.column_stack([np.arange(len(ECG)) / 400, ECG])
    np.savetxt("ecg.csv", table, "%g", ",", header="time,MLII", comments="")


def test_the_report_holds_the_recording():
    CliRunner().invoke(main, shlex.split(REPORT), catch_exceptions=False)
    (channel,) = channels(Path("ecg.html").read_bytes())
    assert (channel["name"], channel["alarms"]) == ("MLII", 0)
    assert channel["detail"]["value"] == ECG.tolist()


def test_the_watch_draws_a_file_and_a_pipe():
    paced = CliRunner().invoke(main, shlex.split(WATCH), catch_exceptions=False)
    assert "MLII  100 samples" in paced.stderr
    live = CliRunner().invoke(main, ["replay", "-", "--watch"], "1\n2\n3\n", catch_exceptions=False)
    assert "3 samples  error" in live.stderr


def test_an_ecg_gets_a_report_and_annotations():
    (line,) = re.findall(r"^stream-mc (replay .*)", (ROOT / "docs/ecg.md").read_text("utf-8"), re.M)
    words = [str(ROOT / word) if word.endswith(".hea") else word for word in line.split()]
    CliRunner().invoke(main, words, catch_exceptions=False)
    (channel,) = channels(Path("ecg.html").read_bytes())
    assert wfdb.rdann("ecg208", "alarm").symbol.count("(") == channel["alarms"] > 0
