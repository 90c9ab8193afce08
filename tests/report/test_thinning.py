import math
from itertools import combinations, groupby

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc.report.thinning import APART, Moments, Outline, Trend, examples, extremes
from stream_mc.report.track import ROW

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
    outline = Outline()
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
    rows, moments = rows_of(surprise=surprise), Moments(5)
    moments.add(rows, 0, surprise[:1000], radius=8)
    moments.add(rows, 1000, surprise[1000:], radius=8)
    found = [moment.row["index"] for moment in moments.best]
    assert found[:3] == [1000, 300, 1700]
    assert all(abs(a - b) >= APART for a, b in combinations(found, 2))
    assert moments.best[0].excerpt["index"].tolist() == list(range(992, 1009))


def test_of_equal_surprises_the_worst_predicted_is_first():
    rows, moments = rows_of(surprise=np.ones(500)), Moments(2)
    rows["error"][[100, 400]] = 1, 2
    moments.add(rows, 0, np.ones(250), radius=0)
    moments.add(rows, 250, np.ones(250), radius=0)
    assert [moment.row["index"] for moment in moments.best] == [400, 100]


@quick
@given(st.lists(st.tuples(st.sampled_from([math.nan, 0, 1, 2]), st.booleans()), min_size=1))
def test_an_outline_of_labels_has_each_one_of_each_stretch_right_and_wrong(pairs):
    rows = rows_of(value=[label for label, _ in pairs], error=[wrong for _, wrong in pairs])
    outline = Outline(examples)
    for piece in np.array_split(rows, 3):
        outline.add(piece, 5)
    outline.shrink(5)
    firsts = {}
    for i, (label, wrong) in enumerate(pairs):
        firsts.setdefault((i // outline.width, str(label), wrong), i)
    assert outline.rows["index"].tolist() == list(firsts.values())
