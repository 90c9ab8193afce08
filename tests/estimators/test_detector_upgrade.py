"""Detectors that the first release saved, and the joining of single channels."""

import copy
from pathlib import Path

import numpy as np
import pytest

from stream_mc import MarkovAnomalyDetector, load, storage
from stream_mc.kernels.detector import kinds
from tests.estimators.test_detector import noise, saved

FIXTURE = Path(__file__).parents[1] / "fixtures" / "MarkovAnomalyDetector-1.npz"
LEARNED = 400


def released():
    with FIXTURE.open("rb") as file:
        return copy.deepcopy(storage.read(file))


def test_its_ranges_and_its_last_samples_are_kept(ecg):
    old, detector = released().arrays, load(FIXTURE)
    watch = detector.snapshot().arrays["watches"][0]
    assert (detector.names, detector.n_samples, detector.position) == ([None], LEARNED - 1, LEARNED)
    for measure, kind in (0, kinds.EXTREME), (6, kinds.DRIFT), (10, kinds.STUCK):
        for field in old["ranges"].dtype.names:
            assert np.array_equal(watch["ranges"][kind][field], old["ranges"][measure][field])
    assert np.array_equal(np.roll(watch["recent"]["tame"], -(LEARNED - 1)), ecg[335 : LEARNED - 1])


def test_it_carries_on_under_a_name_without_a_warm_up(ecg):
    y = ecg[LEARNED:1000].copy()
    y[10] = 20
    run = load(FIXTURE).replay({"lead": y})
    assert run.score[1:10].min() > 0
    assert (run.episodes[0].start, run.episodes[0].channels) == (LEARNED + 10, ("lead",))


def test_the_feature_that_it_watched_names_its_channel():
    old = released()
    old.fields["settings"]["on"] = "lead"
    assert MarkovAnomalyDetector.restore(old).names == ["lead"]


@pytest.mark.parametrize(("raised", "alarm"), [(-1, None), (3, "jump"), (11, "missing")])
def test_an_open_episode_goes_on_and_raises_no_second_alarm(ecg, raised, alarm):
    old = released()
    old.arrays["state"]["episode"], old.arrays["state"]["raised"] = 64, raised
    detector = MarkovAnomalyDetector.restore(old)
    assert (detector.alarm, detector.episode.start) == (alarm, LEARNED - 1)
    run = detector.replay(np.r_[20, ecg[LEARNED + 1 : 900]])
    assert not run.alarm.any()
    assert (run.episodes[0].start, run.episodes[0].outcome) == (LEARNED - 1, "recovered")


def test_joined_channels_keep_what_each_learned():
    signals = {"old": 50 + noise(9000), "young": np.sin(np.arange(1500) / 9) + 0.1 * noise(1500)}
    parts = {name: MarkovAnomalyDetector() for name in (*signals, "unused")}
    for name, y in signals.items():
        parts[name].replay(y[:-1])
    joined = MarkovAnomalyDetector.restore(MarkovAnomalyDetector.join(parts).snapshot())
    assert (joined.names, joined.position) == (["old", "young"], 8999)
    for name, y in signals.items():
        assert 0 < joined.score_one({name: y[-1]}) == parts[name].score_one({name: y[-1]})
    assert joined.replay({"old": [50], "young": [50]}).channel.tolist() == ["young"]


def test_joining_one_only_names_it():
    unnamed, named = MarkovAnomalyDetector(), MarkovAnomalyDetector()
    unnamed.replay(noise(7000))
    named.replay({"flow": noise(7000)})
    assert saved(MarkovAnomalyDetector.join({"flow": unnamed})) == saved(named)


def test_open_episodes_are_joined_too():
    parts = {name: MarkovAnomalyDetector() for name in "abc"}
    for part, tail in zip(parts.values(), ([50], [80], [50, 0, 0]), strict=True):
        part.replay(np.r_[noise(2000 - len(tail)), tail])
    joined = MarkovAnomalyDetector.join(parts)
    assert [(e.start, e.channels) for e in joined.open_episodes] == [
        (1997, ("c",)),
        (1999, ("b", "a")),
    ]
    run = joined.replay({name: noise(400, seed) for seed, name in enumerate("abc")})
    assert (run.alarm.sum(), len(run.episodes), joined.episode) == (0, 2, None)


def test_only_single_channels_are_joined():
    wide = MarkovAnomalyDetector()
    wide.learn_one({"a": 1, "b": 2})
    for parts in {}, {"a": wide}:
        with pytest.raises(ValueError, match="single channel"):
            MarkovAnomalyDetector.join(parts)
