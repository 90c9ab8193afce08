import math
from itertools import combinations, groupby

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc.report.thinning import APART, Alarms, Moments, Outline, Trend, extremes
from stream_mc.report.track import ROW, Alarm

quick = settings(derandomize=True, deadline=None, max_examples=60)
signals = st.lists(st.sampled_from([math.nan, -2.0, 0.0, 0.5, 1.0, 7.0]), min_size=1, max_size=200)


def rows_of(**columns):
    rows = np.zeros(len(next(iter(columns.values()))), ROW)
    rows["index"] = np.arange(len(rows))
    for name, column in columns.items():
        rows[name] = column
    return rows


def slow_extremes(values, width):
    kept = []
    for _, group in groupby(range(len(values)), lambda i: i // width):
        stretch = list(group)
        present = [i for i in stretch if not math.isnan(values[i])] or stretch[:1]
        kept += sorted({min(present, key=values.__getitem__), max(present, key=values.__getitem__)})
    return kept


@quick
@given(signals, st.integers(1, 20))
def test_extremes_are_the_lowest_and_highest_of_each_stretch(values, width):
    assert extremes(rows_of(value=values), width)["index"].tolist() == slow_extremes(values, width)


@quick
@given(signals, st.integers(1, 9), st.integers(2, 40))
def test_an_outline_built_in_pieces_is_that_of_the_whole(values, pieces, limit):
    outline = Outline("value")
    for piece in np.array_split(rows_of(value=values), pieces):
        outline.add(piece, limit)
    outline.shrink(limit)
    assert len(outline.rows) <= limit
    assert outline.rows["index"].tolist() == slow_extremes(values, outline.width)


@quick
@given(signals, st.integers(1, 9), st.integers(1, 40))
def test_a_trend_sums_each_stretch(errors, pieces, limit):
    trend = Trend()
    for piece in np.array_split(rows_of(error=errors), pieces):
        trend.add(piece, limit)
    scored = [i for i, error in enumerate(errors) if not math.isnan(error)]
    stretches = [list(group) for _, group in groupby(scored, lambda i: i // trend.width)]
    assert len(stretches) <= limit
    assert trend.index.tolist() == [stretch[-1] for stretch in stretches]
    assert trend["scored"].tolist() == [len(stretch) for stretch in stretches]
    assert trend["error"].tolist() == [sum(errors[i] for i in stretch) for stretch in stretches]


def test_one_burst_is_one_moment_even_across_batches():
    surprise = np.random.default_rng(0).random(2000)
    surprise[[995, 1000, 1005, 300, 1700]] = 20, 30, 25, 10, 5
    rows, moments = rows_of(surprise=surprise), Moments("surprise", 5)
    moments.add(rows, 0, 1000, radius=8)
    moments.add(rows, 1000, 2000, radius=8)
    found = [moment.row["index"] for moment in moments.best]
    assert found[:3] == [1000, 300, 1700]
    assert all(abs(a - b) >= APART for a, b in combinations(found, 2))
    assert moments.best[0].excerpt["index"].tolist() == list(range(992, 1009))


def test_of_equal_surprises_the_worst_predicted_is_first():
    rows, moments = rows_of(surprise=np.ones(500)), Moments("surprise", 2)
    rows["error"][[100, 400]] = 1, 2
    moments.add(rows, 0, 250, radius=0)
    moments.add(rows, 250, 500, radius=0)
    assert [moment.row["index"] for moment in moments.best] == [400, 100]


def test_too_many_alarms_still_span_the_recording():
    alarms = Alarms()
    for sample in [*range(5000), 90_000]:
        alarms.add([Alarm(sample, 0.0, "a spike")], 100)
    assert 50 <= len(alarms.kept) <= 100
    assert (alarms.kept[0].sample, alarms.kept[-1].sample) == (0, 90_000)
