"""The `replay` commands of docs/report.md. tests/cli/test_demo.py runs the demo's."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from stream_mc import example_ecg
from stream_mc.cli import main
from tests.report.made_up import channels

MANUAL = (Path(__file__).parents[2] / "docs" / "report.md").read_text("utf-8")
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
