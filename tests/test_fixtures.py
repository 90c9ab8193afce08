"""Model files of each kind, as released, open whole and go on from what they had learned.

Each has learned the bundled ECG up to START. `expected.json` has what the release made of the next
samples. A kind whose algorithm is unchanged makes the same, bit for bit. One whose version has
risen predicts in its new way, and must be no worse for it.
"""

import copy
import json
from pathlib import Path

import numpy as np
import pytest

from stream_mc import MarkovAnomalyDetector, MarkovClassifier, example_ecg, storage
from stream_mc.storage import kinds, migrations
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
    if isinstance(saved, list):
        times = np.arange(start, stop) * 2.0
        made = saved[0].process(y, times, quantiles=(0.05, 0.95))
        return [made.point, made.upper, made.score]
    if isinstance(saved, MarkovAnomalyDetector):
        return [saved.replay(y).score]
    if isinstance(saved, MarkovClassifier):
        run = saved.replay(labels, x)
        return [run.point == labels, run.surprise.round(9)]
    run = saved.replay(y, x, quantiles=[0.95])
    return [run.point, run.quantiles[:, 0]]


def read(path):
    with path.open("rb") as file:
        return storage.read(file)


def models_in(snapshot):
    """The parts that learn."""
    inner = [model for part in snapshot.parts.values() for model in models_in(part)]
    return inner if snapshot.kind in ("Streams", "Stream", "MarkovRegressor") else [snapshot]


def is_unchanged(snapshot):
    return snapshot.algorithm == migrations.version(snapshot.kind)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_predicts_as_it_did(path):
    expected = json.loads((FOLDER / "expected.json").read_text())[path.name]
    found, y = go_on(load_contents(path), START, STOP), samples(START, STOP)[0]
    changed = {model.kind for model in models_in(read(path)) if not is_unchanged(model)}
    if "MarkovAnomalyDetector" in changed:
        assert (max(found.pop()) >= 0.5) <= (max(expected.pop()) >= 0.5)
    if "MarkovForecaster" in changed:
        assert abs(found[0] - y).mean() <= 1.1 * abs(expected[0] - y).mean()
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_nothing_is_lost_in_opening_it(path, tmp_path):
    saved, again = load_contents(path), tmp_path / "again.npz"
    save_streams(saved, again) if isinstance(saved, list) else saved.save(again)
    for before, after in zip(models_in(read(path)), models_in(read(again)), strict=True):
        assert kinds.restore(after).counters == kinds.restore(before).counters
        assert kinds.restore(after).n_samples > 0 or path.stem.startswith("MarkovRegressor")
        if is_unchanged(before):
            np.testing.assert_equal((after.fields, after.arrays), (before.fields, before.arrays))
    np.testing.assert_array_equal(
        go_on(load_contents(again), START, STOP), go_on(saved, START, STOP)
    )


def test_a_stream_keeps_its_name_and_its_place_in_time():
    (stream,) = load_contents(FOLDER / "Streams-1.npz")
    assert (stream.channels[0].name, stream.clock.upcoming(2).tolist()) == ("ecg", [800, 802])
    made = stream.process(np.zeros(2), np.array([798.0, 806.0]), quantiles=(0.05, 0.95))
    assert (made.late.tolist(), stream.clock.counters["missed"]) == ([True, False], 3)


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
