"""The detector as an object. What it catches and lets pass is in test_detector_faults.py."""

import copy
import hashlib
import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import anomaly, compose, preprocessing
from river.checks import anomaly as anomaly_checks
from river.checks import common

from stream_mc import MarkovAnomalyDetector, example_ecg, load, storage


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def eventful():
    """Every kind of fault, in a signal without ties for rounding to break."""
    y = np.sin(np.arange(7000) / 9) + 0.05 * noise(7000)
    y[:3] = y[900:905] = y[2000:2300] = np.nan
    y[[50, 1200, 1400]] = -9999
    y[1600:1750] = y[1599]
    y[2700:2900] += 0.12 * noise(200)
    y[3300:3600] = np.sin(np.arange(3300, 3600) / 9 + np.arange(300) / 40) + 0.05 * noise(300)
    y[4000:5500:20] = np.inf
    y[5800:] += 500
    return y


def saved(detector):
    file = io.BytesIO()
    storage.write(detector.snapshot(), file)
    return file.getvalue()


def trained(n=2000, **settings):
    detector = MarkovAnomalyDetector(**settings)
    detector.replay(noise(n))
    return detector


def test_the_loop_gives_what_replay_gives():
    y, whole, detector = eventful(), MarkovAnomalyDetector(), MarkovAnomalyDetector()
    run = whole.replay({"y": y})
    for value, score, evidence in zip(y.tolist(), run.score, run.evidence, strict=True):
        assert detector.score_one({"y": value}) == score
        detector.learn_one({"y": value})
        assert detector.alarm == evidence
    assert saved(detector) == saved(whole)
    assert whole.counters["alarms"] == run.alarm.sum() > 4
    assert whole.n_samples == np.isfinite(y).sum() == len(y) - whole.counters["missing"]


@given(st.lists(st.integers(0, 7000), max_size=5).map(sorted))
def test_chunks_and_copies_change_nothing(cuts):
    y, whole, detector = eventful(), MarkovAnomalyDetector(), MarkovAnomalyDetector()
    scores = []
    for chunk in np.split(y, cuts):
        scores.append(detector.replay(chunk).score)
        detector = MarkovAnomalyDetector.restore(pickle.loads(pickle.dumps(detector)).snapshot())
    assert np.array_equal(np.concatenate(scores), whole.replay(y).score)
    assert saved(detector) == saved(whole)


@given(st.lists(st.tuples(st.floats(), st.integers(1, 400)), max_size=20), st.booleans())
def test_any_floats_leave_scores_between_0_and_1(runs, is_warm):
    detector = trained(2000 * is_warm)
    y = np.concatenate([np.full(length, value) for value, length in runs] + [noise(300)])
    run = detector.replay(y)
    assert ((run.score >= 0) & (run.score <= 1)).all()
    assert (run.score[run.alarm] >= 0.5).all()


def test_scoring_changes_nothing():
    detector = trained()
    before = saved(detector)
    scores = [detector.score_one({"y": y}) for y in (0.0, 8.0, 80.0, None, 0.0)]
    assert saved(detector) == before
    assert scores[3] == 0 < scores[0] == scores[4] < 0.5 < scores[1] < scores[2]


@pytest.mark.parametrize(("gain", "offset"), [(2.0**-200, 0), (2.0**200, 0), (1000, 1e7)])
def test_units_do_not_matter(ecg, gain, offset):
    plain = MarkovAnomalyDetector().replay(ecg[:30_000])
    converted = MarkovAnomalyDetector().replay(gain * ecg[:30_000] + offset)
    assert converted.evidence.tolist() == plain.evidence.tolist()


def test_sensitivity_sets_how_many_alarms(ecg):
    alarms = [MarkovAnomalyDetector(sensitivity=s).replay(ecg).alarm.sum() for s in (0.25, 1, 4)]
    assert alarms[0] < alarms[1] < alarms[2]


@pytest.mark.parametrize("n", [0, 1, 50, 126, 127, 128, 1000])
@pytest.mark.parametrize("before", [[], [50.0], [np.nan] * 100, [np.nan] * 200])
def test_skipping_is_replaying_missing_samples(n, before):
    skipping = trained()
    skipping.replay(before)
    replaying = copy.deepcopy(skipping)
    skipping.skip(n)
    after = skipping.replay(noise(500, 1))
    whole = replaying.replay(np.r_[np.full(n, np.nan), noise(500, 1)])
    assert np.array_equal(after.score, whole.score[n:])
    assert after.evidence[after.alarm].tolist() == whole.evidence[whole.alarm].tolist()
    assert after.alarm[0] == whole.alarm[: n + 1].any()
    assert skipping.counters == replaying.counters


def test_huge_gaps_do_not_overflow():
    detector = trained()
    for _ in range(2000):
        detector.skip(2**53)
    run = detector.replay(noise(500, 1))
    assert run.evidence[run.alarm].tolist() == [run.evidence[0]] == ["missing"]
    assert detector.counters["missing"] > 2**53


def test_a_small_detector_keeps_to_its_size_and_keeps_watching():
    y = noise(20_000) ** 3
    y[-100:] = y[-101]
    whole, detector = (MarkovAnomalyDetector(max_size=0.125) for _ in range(2))
    run = whole.replay(y)
    assert whole.nbytes <= 0.125 * 2**20
    assert run.score[-1] > 0.5
    for value in y[:10_000].tolist():
        detector.learn_one({"y": value})
    detector = MarkovAnomalyDetector.restore(detector.snapshot())
    assert np.array_equal(detector.replay(y[10_000:]).score, run.score[10_000:])


def test_a_saved_detector_continues_within_an_episode(tmp_path):
    y, detector = eventful(), MarkovAnomalyDetector(on="flow", sensitivity=2)
    detector.replay(y[:1700])
    detector.save(tmp_path / "flow.npz")
    loaded = load(tmp_path / "flow.npz")
    assert (loaded.on, loaded.sensitivity) == ("flow", 2)
    assert loaded.replay(y[1700:]).evidence.tolist() == detector.replay(y[1700:]).evidence.tolist()
    assert saved(loaded) == saved(detector)


@pytest.mark.parametrize(
    ("array", "field", "value"),
    [
        ("watches", "variety", 10),
        ("watches", "variety", -1),
        ("watches", "gap", -1),
        ("watches", "leader", 1),
        ("watches", "number", 1),
        ("watches", "clock", -1),
        ("watches", "period", np.nan),
        ("state", "raised", 1),
        ("state", "newest", 0),
    ],
)
def test_damaged_state_is_refused(array, field, value):
    snapshot = trained().snapshot()
    snapshot.arrays[array][field] = value
    with pytest.raises(ValueError, match="damaged"):
        MarkovAnomalyDetector.restore(snapshot)


def test_another_cpu_reaches_the_same_state():
    program = (
        "import hashlib; from tests.estimators.test_detector import *;"
        "d = MarkovAnomalyDetector(); d.replay(example_ecg());"
        "print(hashlib.sha256(saved(d)).hexdigest())"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    digest = subprocess.check_output([sys.executable, "-c", program], env=generic, text=True)
    detector = MarkovAnomalyDetector()
    detector.replay(example_ecg())
    assert digest.strip() == hashlib.sha256(saved(detector)).hexdigest()


@pytest.mark.parametrize(
    "settings",
    [
        {"sensitivity": 0},
        {"sensitivity": np.nan},
        {"sensitivity": "1"},
        {"max_size": 0},
        {"on": []},
        {"freeze_after": 10},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        MarkovAnomalyDetector(**settings)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"a": 1, "b": 2}, "one unnamed channel"),
        ({"a": "high"}, "must be a number"),
        (0.5, "must map"),
    ],
)
def test_bad_samples_are_refused_and_change_nothing(x, message):
    detector = trained()
    before = saved(detector)
    for method in detector.score_one, detector.learn_one:
        with pytest.raises(ValueError, match=message):
            method(x)
    assert saved(detector) == before


def test_on_picks_a_feature_and_its_absence_is_a_missing_sample():
    detector = trained(on="flow")
    assert detector.score_one({"flow": 50, "site": "north"}) > 0.5
    assert detector.score_one({"flow": 0, "heat": 50}) < 0.5
    detector.learn_one({"heat": 50})
    assert detector.counters["missing"] == 1


def spiky_samples():
    y = noise(3000)
    y[1500::400] = 30
    return [({"flow": value, "heat": 1.0}, value == 30) for value in y.tolist()]


def test_works_in_a_pipeline_and_a_quantile_filter():
    steps = compose.Select("flow") | preprocessing.StandardScaler() | MarkovAnomalyDetector()
    watching = anomaly.QuantileFilter(
        MarkovAnomalyDetector(on="flow"), q=0.99, protect_anomaly_detector=False
    )
    for x, is_spike in spiky_samples()[:2000]:
        if is_spike:
            assert steps.score_one(x) > 0.5
            assert watching.classify(watching.score_one(x))
        steps.learn_one(x)
        watching.learn_one(x)
    assert watching.anomaly_detector.n_samples == 2000


@pytest.mark.parametrize(
    "check",
    [
        common.check_repr_roundtrips_clone,
        common.check_clone_is_idempotent,
        common.check_clone_with_new_params_applies,
        common.check_get_params_matches_signature,
        common.check_mutate_can_be_idempotent,
        common.check_pickling_supports_roundtrip,
        common.check_doc,
    ],
)
def test_rivers_general_checks(check):
    check(MarkovAnomalyDetector())


@pytest.mark.parametrize(
    "check",
    [
        common.check_learn_one,
        common.check_pickling,
        common.check_shuffle_features_no_impact,
        common.check_emerging_features,
        common.check_disappearing_features,
        common.check_no_state_aliasing_with_input,
        common.check_clone_is_independent,
        anomaly_checks.check_roc_auc,
    ],
)
def test_rivers_checks_on_our_own_samples(check):
    """`check_estimator` would download its data set."""
    check(MarkovAnomalyDetector(on="flow"), spiky_samples()[1100:])


def test_numbers_of_any_type_are_learned_as_their_floats():
    given = [None, float("inf"), *[1, True, np.float32(0.5), np.int64(3), 2.5] * 100]
    own, plain = MarkovAnomalyDetector(), MarkovAnomalyDetector()
    for value in given:
        own.learn_one({"y": value, "z": 1.0})
    plain.replay({"y": np.array(given, float), "z": np.ones(len(given))})
    assert own.counters == plain.counters
    assert own.score_one({"y": 2.0, "z": 1.0}) == plain.score_one({"y": 2.0, "z": 1.0}) > 0
