"""The floor and the ceiling that a signal has kept to.

An extreme is a limit once the signal has come back to it exactly, as solar power does to nought.
Zero is also one for a signal that has long stayed on one side of it. A sample beyond a limit ends
it at once. Extremes are kept for two overlapping epochs, so a glitch is forgotten in time.
"""

import math

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.stack import copy

RETURNS = 2
AWAY = 0.25
"""The signal has left an extreme when it is this share of its range away."""
ZERO_AGE = 64
"""Zero is no limit for a signal that set a record towards it in so many samples."""
FIRST_EPOCH, LONGEST_EPOCH = 2**11, 2**18

_EXTREME = np.dtype([("value", "f8"), ("age", "i8"), ("is_away", "i8"), ("returns", "i8")])
_EPOCH = np.dtype([("low", _EXTREME), ("high", _EXTREME)])  # the high of y is the low of -y
LIMITS = np.dtype([("older", _EPOCH), ("newer", _EPOCH)])


@inlined
def _follow(low: Record, y: float, width: float) -> None:
    if y < low.value or not low.age:
        low.value, low.age, low.is_away, low.returns = y, 0, 0, 0
    is_back = y == low.value
    low.returns += is_back & low.is_away
    low.is_away = (low.is_away | (y - low.value > AWAY * width)) & (1 - is_back)
    low.age += 1


@inlined
def _take(epoch: Record, y: float) -> None:
    width = -epoch.high.value - epoch.low.value
    _follow(epoch.low, y, width)
    _follow(epoch.high, -y, width)


@inlined
def learn(limits: Record, y: float, samples: int) -> None:
    """Take a real sample, after so many others. Each epoch is as long as all before it."""
    if samples >= FIRST_EPOCH and samples & min(samples, LONGEST_EPOCH) - 1 == 0:
        copy(limits.older, limits.newer)
        limits.newer.low.age = limits.newer.high.age = 0
    _take(limits.older, y)
    _take(limits.newer, y)


@inlined
def _limit(low: Record, trust_zero: bool) -> float:
    if low.returns >= RETURNS:
        return float(low.value)
    return 0.0 if trust_zero and low.value >= 0 and low.age > ZERO_AGE else -math.inf


@inlined
def floor(limits: Record, trust_zero: bool) -> float:
    return _limit(limits.older.low, trust_zero)


@inlined
def ceiling(limits: Record, trust_zero: bool) -> float:
    return 0.0 - _limit(limits.older.high, trust_zero)


@inlined
def within(limits: Record, value: float) -> float:
    return min(max(value, floor(limits, True)), ceiling(limits, True))


@inlined
def records(limits: Record) -> tuple[float, float]:
    return limits.older.low.value, -limits.older.high.value


@inlined
def in_range(limits: Record, value: float) -> float:
    """The value, kept between the extremes themselves."""
    lowest, highest = records(limits)
    return min(max(value, lowest), highest)
