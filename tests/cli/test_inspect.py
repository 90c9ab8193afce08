"""`stream-mc inspect`, on every kind of saved model."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from stream_mc import (
    BinnedMarkovForecaster,
    MarkovAnomalyDetector,
    MarkovClassifier,
    MarkovForecaster,
    MarkovRegressor,
)
from stream_mc.cli import main
from stream_mc.reduction import compress

Y = np.array([0.5, 1.5, 0.5, 3.5] * 50)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def inspected(model=None):
    """The description as data, and the words of each line of its text."""
    if model is not None:
        model.save("model.npz")
    lines = [line.split() for line in run("inspect model.npz").stdout.splitlines()]
    return json.loads(run("inspect model.npz --json").stdout), lines


def binned(**settings):
    return BinnedMarkovForecaster(0, 4, bins=4, order=1, **settings)


def taught(model, *samples):
    model.replay(*(samples or [Y]))
    return model


@pytest.mark.parametrize(
    "make",
    [
        MarkovForecaster,
        binned,
        MarkovRegressor,
        MarkovClassifier,
        MarkovAnomalyDetector,
        lambda: compress(taught(binned()), 2),
        lambda: compress(taught(binned()), 2, "project"),
    ],
)
def test_every_kind_before_and_after_samples(make):
    model = make()
    for samples in (0, 200):
        facts, lines = inspected(taught(model) if samples else model)
        assert (facts["kind"], facts["counters"]["samples"]) == (type(model).__name__, samples)
        assert facts["file_bytes"] == Path("model.npz").stat().st_size
        assert facts.get("states") == getattr(model, "n_states", None)
        assert ["kind", type(model).__name__] in lines
        assert ["samples", str(samples)] in lines


def test_the_chain_of_a_binned_model():
    facts, lines = inspected(taught(binned(), np.append(Y, 0.5)))
    assert facts["chain"] == {
        "order": 1,
        "contexts": 3,
        "transitions": 4,
        "entropy_bits": pytest.approx(1.5),
        "entropy_rate_bits": pytest.approx(0.5),
        "commonest": [0.5, 1.5, 3.5],
        "their_shares": [0.5, 0.25, 0.25],
    }
    assert ["bins", "4"] in lines


def test_the_cycles_that_a_forecaster_found():
    model = MarkovForecaster()
    model.replay(np.tile(np.arange(24.0), 20))
    described, lines = inspected(model)
    assert described["cycles_in_samples"] == [24]
    assert ["cycles_in_samples", "24"] in lines


def test_a_model_with_inputs():
    facts, _ = inspected(taught(binned(inputs={"u": (0, 4, 4)}), Y, {"u": Y}))
    assert facts["settings"]["inputs"] == {"u": [0, 4, 4]}
    assert facts["chain"]["entropy_rate_bits"] == pytest.approx(0)


def test_a_regressor_with_keys():
    facts, _ = inspected(taught(MarkovRegressor(binned(), "pump"), Y, {"pump": [1, "1"] * 100}))
    seen = {key: inner["counters"]["samples"] for key, inner in facts["models"].items()}
    assert seen == {"1": 100, "'1'": 100}


def test_labels_cannot_drive_the_terminal():
    facts, lines = inspected(taught(MarkovClassifier(), ["\x1b[2J", "\x1b[2J", "a\nb"] * 9))
    assert facts["chain"]["commonest"] == ["\x1b[2J", "a\nb"]
    assert "\x1b" not in "".join(word for line in lines for word in line)
    assert [line[0] for line in lines[-2:]] == ["commonest", "their_shares"]


def test_the_channels_that_replay_saved():
    table = np.column_stack([np.arange(200) / 2, Y, -Y])
    np.savetxt("a.csv", table, "%g", ",", header="time,left,right", comments="")
    assert run("replay a.csv --column all --step 2Hz --alarms --save model.npz").exit_code == 0
    facts, lines = inspected()
    assert list(facts["streams"]) == ["left", "right"]
    for stream in facts["streams"].values():
        assert (stream["kind"], stream["counters"]["samples"]) == ("MarkovForecaster", 200)
        assert stream["detector"]["kind"] == "MarkovAnomalyDetector"
        assert (stream["clock"]["step_seconds"], stream["clock"]["latest_seconds"]) == (0.5, 99.5)
    assert ["right"] in lines


@pytest.mark.parametrize(("name", "cause"), [("cut.npz", "damaged"), ("none.npz", "No such file")])
def test_a_file_that_is_no_model(name, cause):
    binned().save("cut.npz")
    Path("cut.npz").write_bytes(Path("cut.npz").read_bytes()[:-30])
    result = run(f"inspect {name}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert name in result.stderr
    assert cause in result.stderr
