"""Filling the gaps of a regular signal from both sides.

One model runs forward in time and another backward, and each forecasts through a gap and a few
samples beyond. Each forecast is tilted to meet the sample at the far end. At the share u of the
way across, their weights are 1 / (m² u), where m is what that forecast missed beyond the gap. Two
flat forecasts so give a straight line.

The same is rehearsed on stretches near the gaps whose samples are known. If a straight line did
clearly better there, every fill is drawn towards one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc.config.horizon import MAX_STEPS
from stream_mc.stream.kinds import LABELS, Values, kind_of

BEYOND = 8
"""The samples past a gap by which a forecast is judged."""
REHEARSALS = 12
CLEARLY = 0.9
"""A mix with the line must bring the error of the rehearsals down to this share."""


def gaps_in(y: Values) -> Ints:
    """The start and the stop of each run of missing samples.

    >>> gaps_in(np.array([np.nan, 1, np.nan, np.nan, 2])).tolist()
    [[0, 1], [2, 4]]
    """
    return np.flatnonzero(np.diff(np.r_[True, is_present(y), True])).reshape(-1, 2)


def filled(y: Values, model: Any, longest: int = MAX_STEPS) -> Values:
    """A copy with each gap of up to `longest` samples filled, by clones of a blank model.

    A gap at either end has one side only. A signal without a sample stays as it is.
    """
    gaps, whole = gaps_in(y), y.copy()
    gaps = gaps[np.diff(gaps)[:, 0] <= min(longest, len(y) - 1)]
    if len(gaps):
        fills = (_labels if kind_of(y) is LABELS else _numbers)(y, gaps, model)
        for (start, stop), values in zip(gaps.tolist(), fills, strict=True):
            whole[start:stop] = values
    return whole


def _labels(y: Values, gaps: Ints, model: Any) -> Iterator[Values]:
    """The likeliest labels, as seen from the nearer side."""
    forward, backward = model.clone().replay(y).point, model.clone().replay(y[::-1]).point[::-1]
    for start, stop in gaps.tolist():
        middle = start if start == 0 else stop if stop == len(y) else (start + stop + 1) // 2
        yield np.r_[forward[start:middle], backward[middle:stop]]


def _numbers(y: Floats, gaps: Ints, model: Any) -> Iterator[Floats]:
    spans = np.vstack([gaps, _rehearsals(y, gaps)])
    ahead = _paths(y, spans, model.clone())
    back = _paths(y[::-1].copy(), len(y) - spans[:, ::-1], model.clone())
    fills, lines = [], []
    for (start, stop), (a, a_miss), (b, b_miss) in zip(spans.tolist(), ahead, back, strict=True):
        if start == 0 or stop == len(y):
            fills.append(a if start else b[::-1])
            lines.append(fills[-1])
            continue
        u = _across(stop - start)
        share = (a_miss / np.hypot(a_miss, b_miss)) ** 2 if a_miss or b_miss else 0.5
        weight = share * u / (share * u + (1 - share) * (1 - u))
        fills.append((1 - weight) * a + weight * b[::-1])
        lines.append((1 - u) * y[start - 1] + u * y[stop])

    n, known = len(gaps), [y[start:stop] for start, stop in spans[len(gaps) :]]
    pull = _pull(*map(np.concatenate, [fills[n:], lines[n:], known])) if known else 0.0
    lowest = -np.inf if (y < 0).any() else 0.0  # a count or a flow stays at 0 or above
    for own, line in zip(fills[:n], lines, strict=False):
        yield np.maximum((1 - pull) * own + pull * line, lowest)


def _across(n: int) -> Floats:
    return np.arange(1, n + 1) / (n + 1)


def _rehearsals(y: Floats, gaps: Ints) -> Ints:
    """Stretches as long as some of the gaps, and near them, that have all their samples."""
    missing = np.r_[0, (~np.isfinite(y)).cumsum()]
    some = gaps[np.linspace(0, len(gaps) - 1, min(len(gaps), REHEARSALS)).astype(int)]
    shifts = np.outer(np.arange(1, REHEARSALS + 1), [-1, 1]).reshape(-1, 1, 1)
    spans = (some + shifts * (np.diff(some) + BEYOND)).reshape(-1, 2)
    spans = spans[(spans[:, 0] > 0) & (spans[:, 1] < len(y))]
    return np.asarray(spans[missing[spans[:, 1] + 1] == missing[spans[:, 0] - 1]][:REHEARSALS])


def _pull(fills: Floats, lines: Floats, known: Floats) -> float:
    """The share that the straight line gets."""
    shares = np.linspace(0, 1, 5)
    errors = [abs((1 - share) * fills + share * lines - known).mean() for share in shares]
    return float(shares[np.argmin(errors)]) if min(errors) < CLEARLY * errors[0] else 0.0


def _paths(y: Floats, spans: Ints, model: Any) -> list[tuple[Floats, float]]:
    """For each span, the tilted forecast, and the root mean square of its misses beyond."""
    paths, learned = {}, 0
    for i in spans[:, 0].argsort().tolist():
        start, stop = spans[i].tolist()
        model.replay(y[learned:start])
        learned, n, beyond = start, stop - start, y[stop : stop + BEYOND]
        path = model.forecast_with_quantiles(min(n + len(beyond), MAX_STEPS), ())[0]
        paths[i] = path, 0.0
        if len(beyond):
            misses = beyond - path.take(np.arange(n, n + len(beyond)), mode="clip")
            misses = misses[np.isfinite(beyond)]
            miss = float(np.hypot.reduce(abs(misses))) / len(misses) ** 0.5
            paths[i] = path[:n] + misses[0] * _across(n), miss
    return [paths[i] for i in range(len(spans))]
