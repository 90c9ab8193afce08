import copy
import datetime
import enum
import io
import math
import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc import MarkovClassifier, load, storage
from tests.twins import labels as twin

SMALLEST = 0.125
streams = st.lists(st.sampled_from(["a", "a", "b", 3, ("c", 1), None]), max_size=60)


def sticky(n, labels=4, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.choice(3, n, p=[0.6, 0.3, 0.1])) % labels
    return np.where(rng.random(n) < missing, None, y).tolist()


def growing(n):
    """Two regular labels, among others that seldom come again."""
    rare = np.random.default_rng(1).integers(0, n, n).tolist()
    return [label for i in rare for label in ("a", "b", i if i % 7 else None)]


def saved(model):
    file = io.BytesIO()
    storage.write(model.snapshot(), file)
    return file.getvalue()


def one_by_one(model, y, xs=None):
    point, chance = [], []
    for label, x in zip(y, xs or [{}] * len(y), strict=True):
        point.append(model.predict_one(x))
        chance.append(model.predict_proba_one(x).get(label, math.nan))
        model.learn_one(x, label)
    return point, -np.log2(chance)


def bits(y, x=None, start=0, **options):
    return np.nanmean(MarkovClassifier(**options).replay(y, x).surprise[start:])


def assert_matches_twin(y, features):
    names = list("uvw")[: len(features[0])] if y else []
    model, slow = MarkovClassifier(names), twin.Classifier(len(names))
    for label, values in zip(y, features, strict=True):
        x = dict(zip(names, values, strict=True))
        assert model.predict_proba_one(x) == pytest.approx(slow.predict(values), rel=1e-4)
        model.learn_one(x, label)
        slow.learn(label, values)


@pytest.mark.parametrize(
    "y",
    [
        sticky(300),
        sticky(150, missing=0.15),
        list("abcab" * 8) + [None] * 40 + list("abcab" * 3),
        ["on"] * 150 + ["off"] * 3 + ["on"] * 10,
    ],
    ids=["halving", "gaps", "long gap", "long dwell"],
)
def test_it_matches_its_twin(y):
    assert_matches_twin(y, [()] * len(y))


@pytest.mark.parametrize("n_features", [1, 3])
def test_it_matches_its_twin_with_features(n_features):
    columns = [sticky(70, 2, missing=0.2, seed=seed + 1) for seed in range(n_features)]
    assert_matches_twin(sticky(70, 3, missing=0.05), list(zip(*columns, strict=True)))


@given(streams)
def test_chances_cover_the_known_labels_and_sum_to_one(y):
    model = MarkovClassifier()
    for t, label in enumerate(y):
        model.learn_one({}, label)
        chances = model.predict_proba_one({})
        assert list(chances) == model.labels == [k for k in dict.fromkeys(y[: t + 1]) if k]
        assert all(0 < chance <= 1 for chance in chances.values())
        assert sum(chances.values()) == pytest.approx(1 if chances else 0, abs=1e-12)


@given(streams, st.integers(0, 60))
def test_replay_is_the_loop_wherever_it_is_cut(y, cut):
    looped, replayed = MarkovClassifier(), MarkovClassifier()
    point, surprise = one_by_one(looped, y)
    runs = replayed.replay(y[:cut]), replayed.replay(y[cut:])
    assert [label for run in runs for label in run.point] == point
    np.testing.assert_array_equal(np.concatenate([run.surprise for run in runs]), surprise)
    assert saved(replayed) == saved(looped)


@pytest.mark.parametrize("y", [sticky(2000, 9, missing=0.05), growing(700)], ids=["rows", "labels"])
def test_replay_is_the_loop_in_a_full_model_that_is_saved_on_the_way(y, tmp_path):
    shift = sticky(len(y), 3, missing=0.3, seed=5)
    looped, model = (MarkovClassifier("shift", SMALLEST) for _ in range(2))
    point, surprise = one_by_one(looped, y, [{"shift": value} for value in shift])
    for start in range(0, len(y), 190):
        piece = slice(start, start + 190)
        run = model.replay(y[piece], {"shift": shift[piece]})
        assert run.point.tolist() == point[piece]
        np.testing.assert_array_equal(run.surprise, surprise[piece])
        model.save(tmp_path / "model.npz")
        model = pickle.loads(pickle.dumps(load(tmp_path / "model.npz")))
    assert model.counters["evicted"] > 0
    assert saved(model) == saved(looped)
    assert sum(model.predict_proba_one({}).values()) == pytest.approx(1, abs=1e-12)


def test_predicting_changes_nothing():
    model = MarkovClassifier("mode")
    model.replay(sticky(50), {"mode": sticky(50, seed=1)})
    before = saved(model)
    model.predict_one({"mode": "new"})
    model.predict_proba_one({"mode": 1})
    assert saved(model) == before


def test_another_cpu_and_hash_seed_reach_the_same_state(tmp_path):
    y, mode = growing(300), list("xyz" * 300)
    model = MarkovClassifier("mode", SMALLEST)
    model.replay(y, {"mode": mode})
    script = (
        "from stream_mc import MarkovClassifier\n"
        f"model = MarkovClassifier('mode', {SMALLEST})\n"
        f"model.replay({y}, dict(mode={mode}))\n"
        "model.save('model.npz')"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "model.npz").read_bytes() == saved(model)


@pytest.mark.parametrize("lag", [0, 1, 3, 6])
def test_it_finds_how_much_history_helps(lag):
    y = (np.random.default_rng(lag).random(12_000) < 0.1).astype(int)
    for t in range(lag, len(y)) if lag else ():
        y[t] ^= y[t - lag]
    entropy = -0.1 * math.log2(0.1) - 0.9 * math.log2(0.9)
    assert bits(y, start=4000) == pytest.approx(entropy, abs=0.04)


def test_it_learns_how_long_a_state_lasts():
    cycle = ["heat"] * 40 + ["hold"] * 100 + ["cool"] * 25
    assert MarkovClassifier().replay(cycle * 10).point[-len(cycle) :].tolist() == cycle


def test_it_adapts_after_a_long_time_of_noise_or_of_order():
    noise, cycle = np.random.default_rng(0).integers(0, 4, 30_000).tolist(), [0, 1, 1, 2, 3, 1]
    assert bits(noise + cycle * 100, start=-300) < 0.05
    assert bits(cycle * 5000 + noise[:600], start=-300) < 2.1


def test_features_help_alone_or_together_and_cost_little_if_useless():
    a, b, c = np.random.default_rng(0).integers(0, 4, (3, 2000))
    x = pd.DataFrame({"a": a, "b": b, "c": c})
    assert bits(a, x, 200, features=["a", "b", "c"]) < 0.01
    assert bits((a + b) % 4, x, 500, features=["a", "b"]) < 0.01
    assert bits(a, x, 200) > 1.9
    assert bits(sticky(2000), x, features=["a", "b", "c"]) < bits(sticky(2000)) + 0.03


def test_a_feature_is_known_by_its_text_and_holds_when_absent():
    model = MarkovClassifier("gear")
    gears = [*np.random.default_rng(0).integers(1, 4, 200).tolist(), 2]
    model.replay(gears, {"gear": gears})
    for three in (3, 3.0, "3", np.int8(3), np.float32(3)):
        assert model.predict_one({"gear": three}) == 3
    for x in ({}, None, {"gear": math.nan}):
        assert model.predict_one(x) == 2


def test_a_single_precision_feature_is_the_same_alone_and_in_a_column():
    dial = np.random.default_rng(0).choice([0.1, 0.2], 50).astype(np.float32)
    model = MarkovClassifier("dial")
    model.replay(dial > 0.15, {"dial": dial})
    assert [model.predict_one({"dial": np.float32(v)}) for v in (0.1, 0.2)] == [False, True]


@pytest.mark.parametrize("missing", [None, math.nan, np.float32("nan"), -math.inf, pd.NA, pd.NaT])
def test_a_cycle_keeps_its_phase_through_missing_labels(missing):
    model = MarkovClassifier()
    model.replay("abcd" * 30)
    run = model.replay([missing, missing, "c"])
    assert run.point.tolist() == ["a", "b", "c"]
    assert np.isnan(run.surprise).tolist() == [True, True, False]
    assert (model.labels, model.n_samples, model.counters["missing"]) == (list("abcd"), 121, 2)


def test_a_gap_makes_it_less_sure():
    model = MarkovClassifier()
    model.replay(sticky(2000))
    before = max(model.predict_proba_one({}).values())
    model.skip(8)
    assert max(model.predict_proba_one({}).values()) < 0.4 < 0.5 < before


def test_frequent_gaps_cost_little():
    y = ([0] * 30 + [1] * 10) * 100
    gappy = np.where(np.random.default_rng(0).random(len(y)) < 0.2, None, y)
    assert bits(gappy, start=1000) < 0.05


@pytest.mark.parametrize("n", [0, 1, 32, 33, 500])
def test_skipping_is_replaying_missing_labels(n):
    model = MarkovClassifier()
    model.replay(sticky(100))
    other = copy.deepcopy(model)
    model.skip(n)
    other.replay([None] * n)
    assert saved(model) == saved(other)
    model.skip(10**15)
    assert model.counters["missing"] == n + 10**15


def test_nothing_is_predicted_before_the_first_label():
    model = MarkovClassifier()
    assert (model.predict_one({}), model.predict_proba_one({})) == (None, {})
    run = model.replay([None, "a", "a", "b"])
    assert run.point.tolist() == [None, None, "a", "a"]
    np.testing.assert_allclose(run.surprise, [math.nan, math.nan, 0, math.nan], atol=1e-12)


@given(streams, st.sampled_from([0, 1, 2, 5, 12]))
def test_transitions_are_the_plain_counts(y, order):
    model = MarkovClassifier("mode")
    model.replay(y, {"mode": sticky(len(y))})
    found, labels = model.transitions(order), model.labels
    counts = {
        tuple(labels[s] for s in [*found.vectors[row], symbol]): count
        for row, symbol, count in zip(found.row, found.symbol, found.count, strict=True)
    }
    windows = (tuple(y[t : t + order + 1]) for t in range(len(y) - order))
    assert counts == Counter(window for window in windows if None not in window)


def test_an_ever_growing_alphabet_stays_in_bounds_and_keeps_its_regular_labels():
    model = MarkovClassifier(max_size=SMALLEST)
    for start in range(0, 4000, 200):
        run = model.replay([label for i in range(start, start + 200) for label in ("a", "b", i)])
        assert model.nbytes <= SMALLEST * 2**20
        assert len(model.labels) <= 128
    assert model.labels[:2] == ["a", "b"]
    assert model.labels[-1] == 3999
    assert model.counters["forgotten"] + len(model.labels) == 4002
    assert set(run.point[0::3]) == {"a"}
    assert set(run.point[1::3]) == {"b"}


@pytest.mark.parametrize(("labels", "agreement"), [(200, 1), (3000, 0.99)])
def test_the_prediction_is_the_likeliest_label(labels, agreement):
    rng = np.random.default_rng(0)
    y = (
        np.where(rng.random(6400) < 0.5, rng.zipf(1.5, 6400), rng.integers(0, labels, 6400))
        % labels
    )
    model, agreed = MarkovClassifier(), []
    model.replay(y[:6000])
    for label in y[6000:].tolist():
        chances = model.predict_proba_one({})
        agreed.append(model.predict_one({}) == max(chances, key=chances.get))
        model.learn_one({}, label)
    assert np.mean(agreed) >= agreement


def test_a_full_model_learns_something_new():
    noise = np.random.default_rng(0).integers(0, 20, 5000).tolist()
    assert bits(noise + [1, 2, 1, 3, 1, 2, 4] * 100, start=-200, max_size=SMALLEST) < 0.1


@pytest.mark.parametrize(
    "wrap", [tuple, iter, np.array, pd.Series, pd.Categorical, "".join, pd.array]
)
def test_any_sequence_can_be_replayed(wrap):
    y = list("abaabab")
    assert bits(wrap(y)) == bits(y)


def test_labels_come_back_from_a_file_as_they_were(tmp_path):
    labels = ["é", "1", 1, 2.5, False, 10**30, ("a", (2, None)), np.int64(7), np.str_("s")]
    model = MarkovClassifier()
    model.replay(labels)
    model.save(tmp_path / "model.npz")
    back = load(tmp_path / "model.npz").labels
    assert back == labels
    assert list(map(type, back)) == [str, str, int, float, bool, int, tuple, int, str]


@pytest.mark.parametrize(
    "label", [b"raw", datetime.date(2024, 1, 2), enum.IntEnum("Mode", "ON").ON, ("a", frozenset())]
)
def test_a_label_that_a_file_cannot_hold_is_refused_by_name(label, tmp_path):
    model, path = MarkovClassifier(), tmp_path / "model.npz"
    model.save(path)
    model.learn_one({}, label)
    with pytest.raises(ValueError, match="cannot save the label") as refusal:
        model.save(path)
    assert repr(label) in str(refusal.value)
    assert load(path).n_samples == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.learn_one({}, ["a"]), "a label must be hashable"),
        (lambda model: model.learn_one({"mode": []}, "new"), "'mode' must be hashable"),
        (lambda model: model.replay(["new", {}]), "y must hold hashable values"),
        (lambda model: model.replay(np.zeros((2, 2))), "one dimension"),
        (lambda model: model.replay(3), "one dimension"),
        (lambda model: model.replay(["new"], {"mode": [1, 2]}), "has 2 values, but y has 1"),
        (lambda model: model.replay(["new"], [1]), "x must map names"),
        (lambda model: model.skip(-1), "n must be a whole number"),
        (lambda model: model.transitions(13), "from 0 to 12"),
        (lambda _: MarkovClassifier(features=3), "features must be"),
        (lambda _: MarkovClassifier(features=list("abcdefghi")), "at most 8 names"),
        (lambda _: MarkovClassifier(max_size=0), "max_size"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    model = MarkovClassifier("mode")
    model.replay("abab")
    before = saved(model)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert saved(model) == before


@pytest.mark.parametrize(
    ("array", "field", "value"),
    [
        ("state", "labels", 9),
        ("state", "order", 13),
        ("state", "recent", 4),
        ("state", "confidence", math.nan),
        ("gates", "weights", math.inf),
        ("rows", "total", 0),
        ("rows", "count", 0),
        ("rows", "streak", -5),
        ("keys", -1, 2**32 + 99),
    ],
)
def test_a_damaged_file_is_refused(array, field, value, tmp_path):
    model = MarkovClassifier()
    model.replay(sticky(50))
    snapshot = model.snapshot()
    snapshot.arrays[array][field] = value
    storage.save(snapshot, tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"model\.npz: it is damaged"):
        load(tmp_path / "model.npz")
