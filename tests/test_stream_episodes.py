from itertools import pairwise
from types import SimpleNamespace

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stream_mc import MarkovAnomalyDetector
from stream_mc.config import read_config
from stream_mc.estimators.sentences import told
from stream_mc.stream import Batch, Engine, Results, Stream

CONFIG = read_config(flags={"alarms.enabled": True, "time.step": 2})
N = 2600


def faulty(at=2000):
    flow, heat = np.random.default_rng(0).normal(size=(2, N))
    heat[at : at + 30] += 20
    return np.array([flow, heat])


def changes(stream, values, times, numbers=None):
    batch = Batch(values, times, channels=("flow", "heat"), numbers=numbers)
    stream.advance(work := Results(batch, (0.05, 0.95), 1, True), 0, len(batch))
    return work.changes


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.integers(1990, 2250), max_size=4))
@example([2000, 2001, 2100])
def test_episodes_have_their_rows_and_times_however_a_stream_is_cut_and_saved(cuts):
    values, places = faulty(), np.r_[0:1000, 1005 : N + 5]
    padded = np.insert(values, [1000] * 5, np.nan, axis=1)
    run = MarkovAnomalyDetector().replay({"flow": padded[0], "heat": padded[1]})
    stream, found = Stream.from_config(CONFIG, 2), []
    for a, b in pairwise(sorted({0, *cuts, N})):
        news = changes(stream, values[:, a:b], 2.0 * places[a:b], np.arange(a, b))
        found += [change._replace(row=a + change.row) for change in news]
        stream = Stream.restore(stream.snapshot())
        is_open = len(found) == 1
        assert [(e.start, e.start_time) for e in stream.open_episodes] == [(2000, 4010)] * is_open
    last = run.episodes[1].end
    assert [(row, c) for row, c, _ in found] == [(2000, 1), (run.episode_rows[1] - 5, 1)]
    assert [(e.start, e.start_time, e.end, e.end_time) for *_, e in found] == [
        (2000, 4010, None, None),
        (2000, 4010, last - 5, 2 * last),
    ]
    assert [e.sentence for *_, e in found] == [told(e, step=2).sentence for e in run.episodes]


def test_each_key_finds_its_own_changes_among_the_results():
    def start(key):
        return SimpleNamespace(stream=Stream.from_config(CONFIG))

    values = np.c_[faulty()[1], faulty(1800)[1]].reshape(1, -1)
    engine = Engine(start, CONFIG.forecast, max_keys=2, alarms=True)
    (done,) = engine.process(Batch(values, keys="ab" * N))
    for group, at in zip(done.groups, (2000, 1800), strict=True):
        began, ended = done.results.changes_in(group.rows)
        assert began.episode.start == ended.episode.start == began.row - group.rows.start == at
        assert done.results.predictions(0, group.rows).changes[0].row == at


def test_an_episode_that_a_wrong_time_raised_ends_when_the_time_is_taken_back():
    times = np.where(np.arange(1500) == 1000, 1e6, 2.0 * np.arange(1500))
    stream = Stream.from_config(CONFIG, 2)
    found = changes(stream, faulty()[:, :1500], times, np.arange(1500))
    assert [(e.start, e.end, e.evidence) for *_, e in found] == [
        (1000, None, "missing"),
        (1000, 1000, "missing"),
    ]
    assert not stream.open_episodes
