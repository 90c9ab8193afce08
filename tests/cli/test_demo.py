import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from stream_mc import example_ecg
from stream_mc.cli import main
from stream_mc.report.comparison import STOP, next_beat

NAMES = [
    "Repeat the last value",
    "Chain, no neighbours",
    "Chain with neighbours",
    "MarkovForecaster",
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_the_demo_compares_four_predictors_and_the_default_wins(tmp_path):
    result = run("demo")
    rows = [line for line in result.stdout.splitlines() if "×" in line]
    assert [row.split("  ")[0].strip() for row in rows] == NAMES
    last, bare, smoothed, default = (float(row[23:].split()[0]) for row in rows)
    assert last == round(abs(np.diff(example_ecg())).mean(), 4)
    assert "Through the next beat" in result.stdout
    assert default < last < smoothed < bare
    assert (result.exit_code, list(tmp_path.iterdir())) == (0, [])


def test_the_forecast_runs_through_the_next_beat_without_having_seen_it():
    ecg = example_ecg()
    hidden = np.where(np.arange(len(ecg)) < STOP * 360 - 0.5, ecg, np.nan)
    made, came = next_beat(hidden)[0].forecast, ecg[np.isnan(hidden)][:216]
    assert abs(made.point.argmax() - came.argmax()) < 18
    assert np.corrcoef(made.point, came)[0, 1] > 0.7


def test_the_command_that_it_suggests_works(tmp_path):
    _, *arguments = shlex.split(run("demo").stdout.splitlines()[-1])
    assert run(*arguments).exit_code == 0
    assert (tmp_path / "ecg.html").read_text().startswith("<!doctype html>")


def test_a_plot_has_the_format_of_its_name(tmp_path):
    run("demo", "--plot", "demo.png")
    assert imread("demo.png").std() > 0.05
    run("demo", "--plot", "demo.PDF")
    assert (tmp_path / "demo.PDF").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("name", "message"),
    [("demo.txt", "must end in one of .png"), ("absent/demo.png", "No such file or directory")],
)
def test_a_plot_that_cannot_be_written_is_one_line(name, message, tmp_path):
    result = run("demo", "--plot", name)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith(f"Error: {name}: ")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
