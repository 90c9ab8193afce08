"""What an episode says and how it ends, and what a user can tell a detector of the machine."""

import numpy as np
import pandas as pd
import pytest

from stream_mc import MarkovAnomalyDetector
from tests.estimators.test_detector import noise, saved
from tests.estimators.test_detector_faults import heartbeat, office

N, AT = 6000, 3000
T = np.arange(N)


def final(y, **settings):
    run = MarkovAnomalyDetector(**settings).replay(y)
    return [episode for episode in run.episodes if episode.end is not None and episode.start >= AT]


@pytest.mark.parametrize(
    ("length", "outcome", "words"),
    [
        (1, "recovered", "It recovered"),
        (300, "recovered", "It recovered"),
        (N, "accepted", "new normal"),
    ],
)
@pytest.mark.parametrize("fault", [lambda y: y - 15, lambda y: 20 * y], ids=["level", "noise"])
def test_outcomes(fault, length, outcome, words):
    y = noise(N, 1)
    y[AT : AT + length] = fault(np.r_[1, y[AT + 1 : AT + length]])
    episode = final(y)[0]
    assert (episode.start, episode.outcome) == (AT, outcome)
    assert episode.sentence.endswith(words)


@pytest.mark.parametrize("value", [np.nan, 0.5])
def test_a_dead_sensor_is_never_the_new_normal(value):
    y = noise(N, 1)
    y[AT : AT + 2000] = value
    (episode,) = final(y)
    assert (episode.outcome, episode.end >= AT + 1999) == ("recovered", True)


@pytest.mark.parametrize(
    ("fault", "sentence"),
    [
        ([50], "flow reached 50.0; 29.0 to 31.0 is usual"),
        ([30.5] * 400, "flow did not change for 399 samples; up to 0 is usual"),
        ([None] * 200, "flow was missing for 200 samples; up to 0 is usual"),
        (
            [25, 20, 97, 40],
            "flow reached 25.0; 29.0 to 31.0 is usual. "
            "At its worst, 2 samples after the start, it reached 97.0; 29.0 to 31.0 is usual",
        ),
    ],
)
def test_sentences(fault, sentence):
    detector = MarkovAnomalyDetector()
    detector.replay({"flow": list(30 + np.random.default_rng(0).uniform(-1, 1, 2000)) + fault})
    assert detector.episode.sentence == sentence


def test_a_channel_that_joined_late_says_when():
    x = {"a": noise(N, 1), "b": noise(N, 2)}
    x["a"][AT], x["b"][AT + 10] = 20, 50
    (episode,) = final(x)
    assert (episode.start, episode.worst, episode.seen) == (AT, AT + 10, 50)
    assert episode.sentence.startswith("10 samples after the start, b reached 50")


def test_the_nearest_stretch_is_what_it_usually_does_there():
    healthy = heartbeat(N + 200)
    at = AT + healthy[AT : AT + 300].argmax() + 20
    y, detector = healthy.copy(), MarkovAnomalyDetector()
    y[at : at + 30] += 3
    episode = detector.replay(y[: at + 300]).episodes[-1]
    usual = detector.nearest_stretch(episode, 40, 40)
    assert np.array_equal(usual, y[at - episode.lag - 40 :][:80])
    assert abs(usual - healthy[at - 40 : at + 40]).max() < 0.1
    detector.replay(heartbeat(10_000))
    assert np.isnan(detector.nearest_stretch(episode)).all()


def pump():
    """It stands for 300 of each 1,000 rows, with noise in the meter, and at last loses flow."""
    is_on = T % 1000 < 700
    return {"flow": is_on * np.where(T < 5200, 100, 85) + noise(N, 1), "on": is_on}


@pytest.mark.parametrize(
    "written",
    [
        lambda on: on,
        lambda on: np.where(on, "Running", " OFF"),
        lambda on: np.where(np.diff(on, prepend=False), on, np.nan),
    ],
    ids=["flags", "words", "on change"],
)
def test_planned_stops_are_neither_judged_nor_learned(written):
    x, whole = pump(), MarkovAnomalyDetector(running="on")
    is_on, x["on"] = x["on"], written(x["on"])
    run = whole.replay(x)
    assert (np.flatnonzero(run.alarm).tolist(), whole.names) == ([5200], ["flow"])
    assert not run.score[~is_on].any()

    detector = MarkovAnomalyDetector(running="on")
    for row, score in zip(pd.DataFrame(x).to_dict("records"), run.score, strict=True):
        assert detector.score_one(row) == score
        detector.learn_one(row)
    assert saved(detector) == saved(whole)


def test_a_logger_that_is_off_with_its_machine_is_no_dead_link():
    detector = MarkovAnomalyDetector(running="on")
    detector.replay({name: own[:1701] for name, own in pump().items()})
    detector.skip(10_000)
    assert not detector.replay({"flow": 100 + noise(500), "on": np.ones(500)}).alarm.any()


def test_a_holiday_is_no_incident_but_a_spike_on_it_is():
    busy, rest = office(0)
    is_holiday = np.arange(len(busy)) // 288 == 17
    y = busy * ~is_holiday + rest
    assert MarkovAnomalyDetector().replay(y).alarm[is_holiday].any()
    y[288 * 17 + 250] = 200
    alarm = MarkovAnomalyDetector().replay(y, is_holiday).alarm
    assert np.flatnonzero(alarm[288 * 17 :]).tolist() == [250]
    with pytest.raises(ValueError, match="holidays has 3 rows"):
        MarkovAnomalyDetector().replay(y, [0, 0, 1])


@pytest.mark.parametrize("gained", [12, -12])
def test_a_cycle_follows_the_wall_clock(gained):
    wall = np.arange(288 * 24) + gained * (np.arange(288 * 24) >= 288 * 20 + 24)
    y = 60 * (abs(wall % 288 - 150) < 60) + noise(len(wall))
    for is_told in False, True:
        detector = MarkovAnomalyDetector()
        detector.replay(y[: 288 * 20 + 24])
        detector.change_clocks(gained * is_told)
        run = detector.replay(y[288 * 20 + 24 :])
        assert ("cycle" in [episode.evidence for episode in run.episodes]) != is_told


def test_a_frozen_detector_finds_a_fault_however_often_it_comes():
    y = np.sin(np.arange(20_000) / 9) + 0.05 * noise(20_000)
    faults = np.arange(5000, 20_000, 500)
    for at in faults:
        y[at : at + 20] *= -1
    learning, frozen = MarkovAnomalyDetector(), MarkovAnomalyDetector(freeze_after=4000)
    assert learning.replay(y).alarm[4000:].sum() < 8
    found = 4000 + np.flatnonzero(frozen.replay(y).alarm[4000:])
    assert len(found) == len(faults)
    assert (abs(found - faults) < 20).all()


def test_a_frozen_detector_accepts_no_new_normal_until_it_thaws():
    y, detector = noise(N, 1) + 10 * (T >= AT), MarkovAnomalyDetector()
    detector.replay(y[:2500])
    detector.freeze_after = detector.n_samples
    whole = MarkovAnomalyDetector(freeze_after=2500)
    assert np.array_equal(detector.replay(y[2500:]).score, whole.replay(y).score[2500:])
    assert (detector.episode.start, saved(detector)) == (AT, saved(whole))
    detector.freeze_after = None
    assert detector.replay(10 + noise(1000, 2)).episodes[0].outcome == "accepted"
