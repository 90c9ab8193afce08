"""Filling the gaps of a regular signal from both sides.

One model runs forward in time and another backward, and each forecasts through a gap and a few
samples beyond. Each forecast is tilted to meet the sample at the far end. At the share u of the
way across, their weights are 1 / (m² u), where m is what that forecast missed beyond the gap. Two
flat forecasts so give a straight line.

The same is rehearsed on stretches near the gaps whose samples are known. If a straight line did
clearly better there, every fill is drawn towards one.
"""

from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc.config.horizon import MAX_STEPS
from stream_mc.estimators.classifier import MarkovClassifier
from stream_mc.stream.kinds import LABELS, Values, kind_of

BEYOND = 8
"""The samples past a gap by which a forecast is judged."""
REHEARSALS = 12
CLEARLY = 0.9
"""A mix with the line must bring the error of the rehearsals down to this share."""
MOST_LEVELS = 12
"""A signal with so few values is filled with those. Unless they form a scale, they are codes."""
FEWEST_FOR_DECIMALS, MOST_DECIMALS = 30, 9


def gaps_in(y: Values) -> Ints:
    """The start and the stop of each run of missing samples.

    >>> gaps_in(np.array([np.nan, 1, np.nan, np.nan, 2])).tolist()
    [[0, 1], [2, 4]]
    """
    return np.flatnonzero(np.diff(np.r_[True, is_present(y), True])).reshape(-1, 2)


def filled(
    y: Values,
    model: Any,
    longest: int = MAX_STEPS,
    circle: float | None = None,
    is_code: bool = False,
) -> Values:
    """A copy with each gap of up to `longest` samples filled, by clones of a blank model.

    A gap at either end has one side only. A signal without a sample stays as it is. Angles in
    degrees have a `circle`, which is where theirs starts.
    """
    gaps, whole = gaps_in(y), y.copy()
    gaps = gaps[np.diff(gaps)[:, 0] <= min(longest, len(y) - 1)]
    if not len(gaps):
        return whole
    rows = np.concatenate([np.arange(start, stop) for start, stop in gaps])
    if kind_of(y) is LABELS:
        whole[rows] = _labels(y, gaps)
        return whole
    known = y[np.isfinite(y)]
    levels = np.unique(known)
    is_discrete = len(levels) <= min(MOST_LEVELS, len(known) / 5)
    spacings = np.diff(levels) / np.diff(levels).min(initial=np.inf)
    is_scale = np.allclose(spacings, spacings.round(), 0, 0.01) and spacings.max(initial=0) < 3.5
    if circle is not None:
        sine, cosine = (_numbers(part(np.radians(y)), gaps, model) for part in (np.sin, np.cos))
        fills = (_rounded(np.degrees(np.arctan2(sine, cosine)), known) - circle) % 360 + circle
    elif (is_discrete and not is_scale) or (is_code and not (levels % 1).any()):
        fills = _labels(np.where(np.isfinite(y), y, np.array(None)), gaps)
    elif is_discrete:
        fills = levels[((levels[1:] + levels[:-1]) / 2).searchsorted(_numbers(y, gaps, model))]
    else:
        fills = _numbers(y, gaps, model)
    whole[rows] = _rounded(fills.astype(float), known)
    return whole


def _rounded(fills: Floats, known: Floats) -> Floats:
    """To no more decimals than the samples have."""
    with np.errstate(over="ignore"):
        for n in range(MOST_DECIMALS + 1) if len(known) >= FEWEST_FOR_DECIMALS else ():
            if (known.round(n) == known).all():
                return fills.round(n) + 0.0
    return fills


def _labels(y: Values, gaps: Ints) -> Values:
    """The likeliest labels, as seen from the nearer side."""
    forward, backward = (MarkovClassifier().replay(y[::way]).point[::way] for way in (1, -1))
    fills = []
    for start, stop in gaps.tolist():
        middle = start if start == 0 else stop if stop == len(y) else (start + stop + 1) // 2
        fills += [forward[start:middle], backward[middle:stop]]
    return np.concatenate(fills)


def _numbers(y: Floats, gaps: Ints, model: Any) -> Floats:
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
    mixed = (1 - pull) * np.concatenate(fills[:n]) + pull * np.concatenate(lines[:n])
    return np.maximum(mixed, lowest)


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
