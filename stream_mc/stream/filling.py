"""Filling the gaps of a regular signal from both sides.

One model runs forward in time and another backward, and each forecasts through a gap and a few
samples beyond. Each forecast is tilted to meet the sample at the far end. At the share u of the
way across, their weights are 1 / (m² u), where m is what that forecast missed beyond the gap. Two
flat forecasts so give a straight line.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.config.horizon import MAX_STEPS
from stream_mc.stream.kinds import LABELS, Values, kind_of

BEYOND = 8
"""The samples past a gap by which a forecast is judged."""


def gaps_in(y: Values) -> Ints:
    """The start and the stop of each run of missing samples.

    >>> gaps_in(np.array([np.nan, 1, np.nan, np.nan, 2])).tolist()
    [[0, 1], [2, 4]]
    """
    return np.flatnonzero(np.diff(np.r_[True, kind_of(y).is_present(y), True])).reshape(-1, 2)


def filled(y: Values, model: Any, longest: int = MAX_STEPS) -> Values:
    """A copy with each gap of up to `longest` samples filled, by clones of a blank model.

    A gap at either end has one side only. A signal without a sample stays as it is.
    """
    gaps, whole = gaps_in(y), y.copy()
    gaps = gaps[np.diff(gaps)[:, 0] <= min(longest, len(y) - 1)]
    if not len(gaps):
        return whole
    guess = _labels if kind_of(y) is LABELS else _paths
    forward = guess(y, gaps, model.clone())
    backward = list(guess(y[::-1].copy(), len(y) - gaps[::-1, ::-1], model.clone()))
    for (start, stop), (ahead, miss), (back, back_miss) in zip(
        gaps.tolist(), forward, reversed(backward), strict=True
    ):
        u = np.arange(1, stop - start + 1) / (stop - start + 1)
        if start == 0 or stop == len(y):
            whole[start:stop] = ahead if start else back[::-1]
        elif kind_of(y) is LABELS:
            whole[start:stop] = np.where(u <= 0.5, ahead, back[::-1])
        else:
            share = (miss / np.hypot(miss, back_miss)) ** 2 if miss or back_miss else 0.5
            weight = share * u / (share * u + (1 - share) * (1 - u))
            whole[start:stop] = ahead + weight * (back[::-1] - ahead)
    if kind_of(y) is not LABELS and not (y < 0).any():  # a count or a flow stays at 0 or above
        whole[whole < 0] = 0
    return whole


def _paths(y: Floats, gaps: Ints, model: Any) -> Iterator[tuple[Floats, float]]:
    """For each gap, the tilted forecast, and the root mean square of its misses beyond."""
    learned = 0
    for start, stop in gaps.tolist():
        model.replay(y[learned:start])
        learned, n, beyond = start, stop - start, y[stop : stop + BEYOND]
        path = model.forecast_with_quantiles(min(n + len(beyond), MAX_STEPS), ())[0]
        if not len(beyond):
            yield path, 0.0
            continue
        misses = beyond - path.take(np.arange(n, n + len(beyond)), mode="clip")
        misses = misses[np.isfinite(beyond)]
        tilt = misses[0] * (np.arange(1, n + 1) / (n + 1))
        yield path[:n] + tilt, float(np.hypot.reduce(abs(misses))) / len(misses) ** 0.5


def _labels(y: Values, gaps: Ints, model: Any) -> Iterator[tuple[Values, float]]:
    likeliest = model.replay(y).point
    return ((likeliest[start:stop], 0.0) for start, stop in gaps)
