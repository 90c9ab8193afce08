"""`stream-mc reduce`, and its results in `stream-mc replay`."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from stream_mc import BinnedMarkovForecaster, MarkovForecaster, example_ecg, load
from stream_mc.cli import main
from stream_mc.reduction import compress
from tests.recordings.reading import read_exactly

MANUAL = Path(__file__).parents[2] / "docs" / "reduction.md"
TRAIN, TEST = np.split(example_ecg()[:4000], 2)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = BinnedMarkovForecaster(-2, 2, bins=12)
    model.replay(TRAIN)
    model.save("model.npz")
    Path("binned.toml").write_text('[model]\nkind = "binned"\nlow = -2\nhigh = 2\nbins = 12\n')
    pd.DataFrame({"a": TEST, "b": -TEST}).to_csv("test.csv", index=False)


def run(line, stdin=None):
    return CliRunner().invoke(main, line.split(), stdin, catch_exceptions=False)


def output(line, stdin=None):
    result = run(line, stdin)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def tables(arguments, stdin=None):
    return json.loads(output(f"reduce {arguments} --json", stdin))["channels"]


@pytest.mark.parametrize("method", ["aggregate", "project"])
def test_the_result_runs_in_replay(method):
    said = output(f"reduce model.npz --states 4 --method {method}")
    assert said.startswith(f"Wrote model.reduced.npz: {Path('model.reduced.npz').stat().st_size:,}")
    output("replay test.csv --column a --load model.reduced.npz --output out.csv --save on.npz")
    expected = compress(load("model.npz"), 4, method).replay(TEST)
    found = read_exactly("out.csv")
    assert_array_equal(found["prediction"], expected.point)
    assert_array_equal(found["surprise"], expected.surprise)
    assert (load("on.npz").n_states, load("on.npz").n_samples) == (4, len(TEST))


def test_size_against_loss():
    before = set(Path().iterdir())
    original, *rows = tables("model.npz test.csv --column a --states 4")["a"]
    assert [row["method"] for row in rows] == ["aggregate", "project"]
    assert original["bits"] == pytest.approx(load("model.npz").replay(TEST).surprise[1:].mean())
    for row in rows:
        small = compress(load("model.npz"), 4, row["method"])
        assert (row["states"], row["bytes"]) == (4, small.nbytes)
        assert row["bits"] == pytest.approx(np.nanmean(small.replay(TEST).surprise))
        assert row["extra_bits"] == pytest.approx(row["bits"] - original["bits"])
    assert set(Path().iterdir()) == before


def test_standard_input_and_sizes_above_the_number_of_contexts():
    (rows,) = tables("model.npz - --states 100 --states 200", "0.1\n0.2\n0.3\n").values()
    assert [row["method"] for row in rows] == ["original", "aggregate", "project"]


def test_each_channel_is_compressed():
    output("replay test.csv --column all --config binned.toml --save both.npz")
    compared = tables("both.npz test.csv --column all --states 3 --output small.npz")
    assert list(compared) == ["a", "b"]
    assert {name: one.n_states for name, one in load("small.npz").items()} == {"a": 3, "b": 3}


def test_a_key_with_no_model_is_left_out():
    for name, keys in [("old", "pq"), ("new", "qr")]:
        pd.DataFrame({"id": list(keys) * 1000, "y": TEST}).to_csv(f"{name}.csv", index=False)
    output("replay old.csv --key id --config binned.toml --save keyed.npz")
    assert list(tables("keyed.npz new.csv --key id --states 2")) == ["q"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("default.npz", "cannot compress default.npz: .* no one chain"),
        ("default.npz test.csv --column a --output new.npz", "no one chain"),
        ("model.npz", "model.reduced.npz exists"),
        ("model.npz --output model.npz", "would be overwritten"),
        ("model.npz test.csv --column a --output test.csv", "would be overwritten"),
        ("model.npz --states 2 --states 3 --output new.npz", "give --states once"),
        ("model.npz --states 0", "not in the range"),
        ("model.npz absent.csv", "absent.csv"),
        ("test.csv", "not a model file"),
    ],
)
def test_a_refusal_changes_no_file(arguments, cause):
    MarkovForecaster().save("default.npz")
    Path("model.reduced.npz").write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(f"reduce {arguments}")
    assert result.exit_code != 0
    assert re.search(cause, result.stderr)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_commands_and_the_table_of_the_manual():
    manual = MANUAL.read_text("utf-8")
    train, test = np.split(example_ecg(), 2)
    np.save("first.npy", train)
    np.save("second.npy", test)
    Path("configs").mkdir()
    Path("configs/paper.toml").write_bytes((MANUAL.parents[1] / "configs/paper.toml").read_bytes())
    printed = {line: output(line) for line in re.findall(r"^stream-mc (.*)", manual, re.MULTILINE)}

    def figures(text):
        rows = re.findall(r"^(?:original|aggregate|project) +(\d.*)", text, re.MULTILINE)
        return np.array([row.replace(",", "").split() for row in rows], float)

    found = figures(printed["reduce ecg.npz second.npy"])
    assert found.shape == (9, 5)
    assert found == pytest.approx(figures(manual), rel=0.02, abs=0.01)
