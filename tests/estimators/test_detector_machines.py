"""The detector on several channels: what it sees, whom it blames, and the records it gives."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc import MarkovAnomalyDetector, load
from tests.estimators.test_detector import noise, saved

N, AT = 4000, 3000
T = np.arange(N)


def smooth(seed, n=N):
    return np.convolve(noise(n + 100, seed), np.hanning(101), "valid")


def plant(seed=0):
    """Flow follows the valve, and the others mind their own business."""
    valve = smooth(seed)
    others = {name: noise(N, seed + i) for i, name in enumerate(["heat", "hum", "volts"], 10)}
    return {"valve": valve, "flow": 30 + 3 * valve + 0.3 * noise(N, seed + 1)} | others


def troubled():
    """A late channel, a lost one, a spike, a broken relation and rows without any value."""
    x = plant()
    x["hum"][:700], x["volts"][1500:2200] = np.nan, np.nan
    x["heat"][1900] = 50
    x["flow"][AT : AT + 200] += 4
    for values in x.values():
        values[:2] = values[2500:2503] = np.nan
    return x


def starts(x, after=0):
    episodes = MarkovAnomalyDetector().replay(x).episodes
    return [episode for episode in episodes if episode.end is None and episode.start >= after]


@pytest.mark.parametrize("seed", range(0, 100, 20))
def test_a_broken_relation_is_one_alarm_that_names_the_pair(seed):
    x = plant(seed)
    x["flow"][AT:] += np.minimum((T[AT:] - AT) / 50, 1) * 3 * (x["valve"][:1000] - x["valve"][AT:])
    (episode,) = starts(x, after=1000)
    assert AT <= episode.start < AT + 100
    assert set(episode.channels) <= {"valve", "flow"}


def test_a_leak_breaks_the_sum_of_three_flows():
    x = {name: smooth(seed) for seed, name in enumerate("abc")}
    x["total"] = sum(x.values()) + 0.1 * noise(N, 9) - np.clip((T - AT) / 10, 0, 1)
    (episode,) = starts(x)
    assert (episode.evidence, episode.start < AT + 30) == ("relation", True)
    assert episode.sentence.count(" and ") == 2


def test_a_fault_is_blamed_on_its_channel_before_those_that_rest_on_it():
    x = plant()
    x["flow"][AT : AT + 100] += 300
    first, last = MarkovAnomalyDetector().replay(x).episodes
    assert (first.start, first.end, first.channels) == (AT, None, ("flow",))
    assert (last.start, last.channels, last.evidence) == (AT, ("flow", "valve"), "extreme")
    assert last.seen in x["flow"][AT : AT + 100]
    assert last.usual[0] < 30 < last.usual[1] < last.seen


def test_channels_that_fail_together_are_one_episode_ranked_by_blame():
    x = plant()
    x["hum"][AT], x["heat"][AT + 10], x["volts"][AT + 20] = 20, 80, 40
    run = MarkovAnomalyDetector().replay(x)
    assert run.channel[run.alarm].tolist() == ["hum"]
    assert run.episodes[-1].channels == ("heat", "volts", "hum")
    assert run.episodes[-1].peak_score == run.score.max()
    assert run.episodes[-1].end == np.flatnonzero(run.score >= 0.5)[-1]


@pytest.mark.parametrize(("value", "evidence"), [(np.nan, "missing"), (0.5, "stuck")])
def test_a_dead_sensor_hides_no_fault_in_another(value, evidence):
    x, detector = plant(), MarkovAnomalyDetector()
    x["hum"][2000:], x["heat"][[AT, N - 1]] = value, 50
    run = detector.replay(x)
    assert run.channel[run.alarm].tolist() == ["hum", "heat", "heat"]
    assert [e.start for e in run.episodes if e.end] == [AT]
    assert [e.evidence for e in detector.open_episodes] == [evidence, "extreme"]
    assert detector.episode == detector.open_episodes[-1] == run.episodes[-1]


def test_a_small_shift_is_evidence_for_as_long_as_it_lasts():
    x = plant()
    x["heat"][AT : AT + 400] += 2.5
    score = MarkovAnomalyDetector().replay(x).score
    assert score[AT + 30 : AT + 400].min() >= 0.5 > score[AT + 430 :].max()


def test_a_late_channel_warms_up_and_is_then_watched():
    x = plant()
    x["heat"][:2000], x["heat"][AT] = np.nan, 50
    assert [(e.start, e.channels) for e in starts(x)] == [(AT, ("heat",))]


def test_unrelated_drifts_and_exact_copies_stay_quiet():
    x = {seed: noise(20_000, seed).cumsum() for seed in range(6)}
    assert len(starts(x | {"copy": x[0], "fahrenheit": 1.8 * x[1] + 32, "off": 0 * x[0]})) <= 1


def test_sixty_four_channels():
    rows = noise(64 * 2000).reshape(64, -1)
    rows[41, 1800:] += 4
    (episode,) = starts(dict(enumerate(rows)))
    assert (episode.channels, 1800 <= episode.start < 1820) == ((41,), True)


def test_the_loop_gives_what_replay_gives_whatever_the_order_of_the_features():
    x, whole, detector = troubled(), MarkovAnomalyDetector(), MarkovAnomalyDetector()
    run = whole.replay(pd.DataFrame(x).assign(site="north", day=pd.Timestamp(0)))
    for t in T:
        row = {name: x[name][t] for name in reversed(x) if t % 2 or not np.isnan(x[name][t])}
        assert detector.score_one(row) == run.score[t]
        detector.learn_one(row | {"site": "north"} if row else row)
        assert detector.alarm == run.evidence[t]
    assert saved(detector) == saved(whole)
    assert run.evidence[run.alarm].tolist() == ["missing", "extreme", "relation"]
    assert (whole.n_samples, whole.position) == (N - 5, N)


@settings(max_examples=20)
@given(st.lists(st.integers(0, N), max_size=5).map(sorted))
def test_the_records_do_not_depend_on_the_cuts(cuts):
    x, whole, detector = troubled(), MarkovAnomalyDetector(), MarkovAnomalyDetector()
    episodes = []
    for rows in np.split(T, cuts):
        episodes += detector.replay({name: values[rows] for name, values in x.items()}).episodes
        detector = MarkovAnomalyDetector.restore(detector.snapshot())
    assert episodes == whole.replay(x).episodes
    assert saved(detector) == saved(whole)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.floats(), st.floats(), st.integers(1, 400)), max_size=10))
def test_any_floats_give_sound_records(runs):
    x = plant()
    for (valve, flow, length), at in zip(runs, range(100, N, 400), strict=False):
        x["valve"][at : at + length], x["flow"][at : at + length] = valve, flow
    run = MarkovAnomalyDetector().replay(x)
    assert ((run.score >= 0) & (run.score <= 1)).all()
    for episode in run.episodes:
        assert run.alarm[episode.start]
        assert np.isfinite([episode.seen, *episode.usual, episode.peak_score]).all()


def test_positions_count_skipped_samples_and_no_episode_recovers_unseen():
    detector = MarkovAnomalyDetector()
    detector.replay(noise(1000))
    detector.skip(50)
    detector.replay(np.r_[noise(1000, 1), 50])
    detector.skip(100)
    assert detector.replay([0.0]).episodes == []
    (ended,) = detector.replay(noise(200, 2)).episodes
    assert (ended.start, ended.end, detector.episode) == (2050, 2050, None)


@pytest.mark.parametrize("size", [0.6, 3, 10])
def test_the_record_of_a_spike_tells_of_the_spike_and_not_of_the_way_back(size):
    y = np.sin(T / 15) + 0.01 * noise(N)
    y[AT] -= size * np.sign(y[AT])
    assert MarkovAnomalyDetector().replay(y).episodes[-1].seen == y[AT]


def test_on_chooses_channels(tmp_path):
    x, detector = plant(), MarkovAnomalyDetector(on=["flow", "heat", "absent"])
    x["hum"][AT] = x["heat"][AT + 500] = 50
    assert np.flatnonzero(detector.replay(x).alarm[AT:]).tolist() == [500]
    detector.save(tmp_path / "plant.npz")
    assert load(tmp_path / "plant.npz").names == ["flow", "heat"]


def test_a_single_name_continues_an_unnamed_channel_and_an_array_a_named_one():
    y, detector = noise(N), MarkovAnomalyDetector()
    parts = y[:1000], {"flow": y[1000:2000]}, pd.Series(y[2000:])
    scores = np.concatenate([detector.replay(part).score for part in parts])
    assert np.array_equal(scores, MarkovAnomalyDetector().replay(y).score)
    assert detector.names == ["flow"]


def test_a_new_sensitivity_keeps_what_was_learned():
    detector = MarkovAnomalyDetector()
    detector.replay(noise(N))
    keen = copy.deepcopy(detector)
    keen.sensitivity = 4
    keen = MarkovAnomalyDetector.restore(keen.snapshot())
    assert detector.score_one({"y": 4.0}) < 0.5 < keen.score_one({"y": 4.0})
    with pytest.raises(ValueError, match="sensitivity"):
        keen.sensitivity = 0


def test_a_new_detector_is_small():
    detector = MarkovAnomalyDetector()
    detector.replay(noise(50))
    assert detector.nbytes < 26_000


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"flow": [1, 2], "heat": [1]}, "one length"),
        ({"flow": 1}, "one length"),
        ({"flow": ["high"], "heat": [1]}, "the channel 'flow' must be"),
        ({("a", "b"): [1], "heat": [1]}, "text or a whole number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a name of its own"),
        ({c: [np.nan, 1] for c in range(300)}, "up to 256 channels, not 305"),
        ([1.0], "must map names to arrays"),
    ],
)
def test_bad_tables_are_refused_and_change_nothing(x, message):
    detector = MarkovAnomalyDetector()
    detector.replay({name: values[:300] for name, values in plant().items()})
    before = saved(detector)
    with pytest.raises(ValueError, match=message):
        detector.replay(x)
    assert saved(detector) == before
