"""Model files of each kind, as released, open whole and go on from what they had learned.

Each has learned the bundled ECG up to START. `expected.json` has what the release made of the next
samples. A kind whose algorithm is unchanged makes the same, bit for bit. One whose version has
risen predicts in its new way, and must be no worse for it. `fixtures/write.py` makes new ones.
"""

import copy
import json
import re
from pathlib import Path

import numpy as np
import pytest

from stream_mc import MarkovAnomalyDetector, MarkovClassifier, example_ecg, storage
from stream_mc.messages import state
from stream_mc.service import store
from stream_mc.storage import kinds, migrations
from stream_mc.storage.file import FORMAT_VERSION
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
        return [saved.replay({"ecg": y, "lead": x["lead"]} if len(saved.names) > 1 else y).score]
    if isinstance(saved, MarkovClassifier):
        run = saved.replay(labels, x)
        return [run.point == labels, run.surprise.round(9)]
    run = saved.replay(y, x, quantiles=[0.95])
    return [run.point, run.quantiles[:, 0]]


def read(path):
    with path.open("rb") as file:
        return storage.read(file)


def parts_of(snapshot):
    return [snapshot, *(inner for part in snapshot.parts.values() for inner in parts_of(part))]


def models_in(snapshot):
    """The parts that learn."""
    return [part for part in parts_of(snapshot) if not part.parts]


def bytes_of(snapshot):
    return {name: (a.dtype, a.shape, a.tobytes()) for name, a in snapshot.arrays.items()}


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
            np.testing.assert_equal(after.fields, before.fields)
            assert bytes_of(after) == bytes_of(before)
    np.testing.assert_array_equal(
        go_on(load_contents(again), START, STOP), go_on(saved, START, STOP)
    )


def test_a_stream_keeps_its_name_and_its_place_in_time():
    (stream,) = load_contents(FOLDER / "Streams-1.npz")
    assert (stream.channels[0].name, stream.clock.upcoming(2).tolist()) == ("ecg", [800, 802])
    made = stream.process(np.zeros(2), np.array([798.0, 806.0]), quantiles=(0.05, 0.95))
    assert (made.late.tolist(), stream.clock.counters["missed"]) == ([True, False], 3)


def test_a_forecaster_keeps_its_period_its_input_and_its_past():
    model = load_contents(FOLDER / "MarkovForecaster-2.npz")
    assert (model.period, model.counters["samples"], model.counters["missing"]) == (50, 399, 1)
    saved, (y, x, _) = model.snapshot(), samples(START - 20, START)
    assert saved.fields["inputs"] == ["lead"]
    for line, past in zip(saved.arrays["memory"], (y, x["lead"]), strict=True):
        assert np.isin(past[:-1], line).all()
    assert np.isfinite(model.forecast_quantiles(100, (0.05, 0.95))).all()


def test_a_regressor_keeps_its_keys_and_their_traffic():
    models = load_contents(FOLDER / "MarkovRegressor-2.npz").models
    assert {key: model.n_samples for key, model in models.items()} == {"b": 99, "a": 299}
    assert (models.traffic.now, models.traffic.refusals) == (START, 1)


def test_a_detector_keeps_its_channels_and_its_open_episode():
    detector = load_contents(FOLDER / "MarkovAnomalyDetector-2.npz")
    assert list(detector.names) == ["ecg", "lead"]
    episode = detector.episode
    assert (episode.start, episode.channels[0], episode.seen) == (START - 10, "ecg", 50)


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_streams_keep_their_channels_their_episodes_and_the_way_back_from_a_jump(version):
    single, pair = load_contents(FOLDER / f"Streams-{version}.npz")
    assert (single.channels[0].unit, single.clock.step, single.model.period) == ("mV", 2, 50)
    episode = single.open_episodes[-1]
    assert (episode.start, episode.start_time) == (START - 10, 2 * (START - 10))
    assert [channel.name for channel in pair.channels] == ["first", "second"]
    assert pair.clock.upcoming(1).tolist() == [900]
    assert pair.before_jump.clock.upcoming(1).tolist() == [798]


def test_every_version_of_every_kind_has_a_fixture():
    kept = {(part.kind, part.algorithm) for path in FILES for part in parts_of(read(path))}
    for kind in *kinds.MODULES, "Stream", "Streams":
        assert {v for k, v in kept if k == kind} == {*range(1, migrations.version(kind) + 1)}
    assert len(list(FOLDER.glob("state-topic-*"))) == state.VERSION
    assert len(list(FOLDER.glob("service-*"))) == store.VERSION


def test_the_manual_lists_the_current_versions():
    manual = (FOLDER.parents[1] / "docs" / "formats.md").read_text("utf-8")
    listed = dict(re.findall(r"^\| `?(.+?)`? \|[ \d|]* (\d+) \|$", manual, re.MULTILINE))
    versions = {kind: migrations.version(kind) for kind in [*kinds.MODULES, "Stream", "Streams"]}
    versions |= {"The container": FORMAT_VERSION, "Kafka's manifest": state.VERSION}
    versions["The service's store"] = store.VERSION
    assert listed == {name: str(version) for name, version in versions.items()}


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
