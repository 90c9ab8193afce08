"""Model files of each kind, as released, open whole and predict as they did.

Each has learned the bundled ECG up to START. `expected.json` has what it made of the next samples.
"""

import copy
import json
from pathlib import Path

import numpy as np
import pytest

from stream_mc import MarkovAnomalyDetector, MarkovClassifier, example_ecg, storage
from stream_mc.storage import kinds
from stream_mc.stream.loading import load_contents, save_streams

FOLDER = Path(__file__).parent / "fixtures"
FILES = sorted(FOLDER.glob("*.npz"))
START, STOP = 400, 440


def samples(start, stop):
    """A signal with a gap just before START, and an input, a label and a key for each sample."""
    ecg = example_ecg()
    y = np.where(np.arange(len(ecg)) == START - 1, np.nan, ecg)[start:stop]
    lead = ecg[start + 1 : stop + 1]
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-0.15, 0.1])]
    return y, {"lead": lead, "site": np.where(np.arange(start, stop) % 4, "a", "b")}, labels


def go_on(saved, start, stop):
    y, x, labels = samples(start, stop)
    if isinstance(saved, dict):
        times = np.arange(start, stop) * 2.0
        made = saved["ecg"].process(y, times, quantiles=(0.05, 0.95))
        return [made.point, made.upper, made.score]
    if isinstance(saved, MarkovAnomalyDetector):
        return [saved.replay(y).score]
    if isinstance(saved, MarkovClassifier):
        run = saved.replay(labels, x)
        return [run.point == labels, run.surprise.round(9)]
    run = saved.replay(y, x, quantiles=[0.95])
    return [run.point, run.quantiles[:, 0]]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_predicts_as_it_did(path):
    expected = json.loads((FOLDER / "expected.json").read_text())[path.name]
    np.testing.assert_array_equal(go_on(load_contents(path), START, STOP), expected)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_nothing_is_lost_in_opening_it(path, tmp_path):
    saved, again = load_contents(path), tmp_path / "again.npz"
    save_streams(saved, again) if isinstance(saved, dict) else saved.save(again)
    with np.load(path) as before, np.load(again) as after:
        assert json.loads(after["header.json"]) == json.loads(before["header.json"])
        assert all(np.array_equal(before[name], after[name]) for name in before)


def test_every_kind_has_a_fixture():
    assert {path.stem.split("-")[0] for path in FILES} == {*kinds.MODULES, "Streams"}


def set_field(array, field, value):
    return lambda saved: saved.arrays[array][field].fill(value)


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("BinnedMarkovForecaster", set_field("rows", "stop", -(2**31))),
        ("BinnedMarkovForecaster", set_field("rows", "stop", 1000)),
        ("BinnedMarkovForecaster", set_field("state", "vector", -2)),
        ("MarkovForecaster", set_field("state", "period", 0)),
        ("MarkovForecaster", set_field("evicted", ..., 2**63 - 1)),
        ("MarkovForecaster", lambda saved: saved.fields.update(inputs=[None])),
        (
            "Streams",
            lambda saved: (parts := saved.parts["ecg"].parts).update(model=parts["detector"]),
        ),
        (
            "Streams",
            lambda saved: (parts := saved.parts["ecg"].parts).update(detector=parts["model"]),
        ),
    ],
)
def test_a_well_formed_file_with_impossible_contents_is_refused(kind, damage, tmp_path):
    with (FOLDER / f"{kind}-1.npz").open("rb") as file:
        saved = copy.deepcopy(storage.read(file))
    damage(saved)
    storage.save(saved, tmp_path / "bad.npz")
    with pytest.raises(ValueError, match=r"cannot load .*bad\.npz"):
        load_contents(tmp_path / "bad.npz")
