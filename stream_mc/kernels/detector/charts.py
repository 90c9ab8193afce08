"""A channel's three control charts: of its level, and of what its relation and its cycle leave."""

import math

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels import cycles
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector import evidence, levels
from stream_mc.kernels.detector.levels import LASTING
from stream_mc.kernels.detector.measures import MEAN_16, TAME, VALUE

LIMIT = 5.0
"""In mean deviations, which is four standard ones. A residual has no range to pass as well, and
must go twice as far."""
SPAN = 4096.0
TURNS = 5
"""How many of a cycle's last turns say what is usual."""
UNEXPLAINED = 1 / 32
"""A cycle is judged if it leaves a spread of at most this share of the level's range."""


@inlined
def timely(watch: Record, memory: Floats, y: float) -> float:
    """What the cycle gives, or NaN: the median of its last turns or, if nearer, the very last.

    So a lasting change is unusual for one turn, and the turn after a bad one is not.
    """
    if not watch.period:
        return math.nan
    median = cycles.usual(memory, watch.clock, watch.period, 0.0, TURNS)
    last = cycles.usual(memory, watch.clock, watch.period, 0.0, 1)
    return last if abs(y - last) < abs(y - median) else median


@inlined
def judge(watch: Record, ranges: Records, sensitivity: float, sample: Record) -> None:
    """Fill `sample.shifts`. No level within its range starts a shift, so what recurs is usual."""
    y, usual, cycle = sample.moment[TAME], ranges[MEAN_16], watch.untimely
    beyond = max(usual.low - sample.moment[MEAN_16], sample.moment[MEAN_16] - usual.high)
    widening = 1 + evidence.is_settling(watch)
    if watch.level.shifted or sensitivity * beyond > evidence.MARGIN * usual.width * widening:
        sample.shifts[0] = levels.excess(watch.level, y)
    sample.shifts[1] = levels.excess(watch.unrelated, y - sample.related)
    is_known = cycle.count >= watch.period and cycle.spread < UNEXPLAINED * usual.width
    if cycle.shifted or is_known:
        sample.shifts[2] = levels.excess(cycle, y - sample.timely) / widening


@inlined
def learn(watch: Record, ranges: Records, sample: Record) -> None:
    """A night at exactly zero says nothing of how far a day may stray, so the cycle skips it."""
    y, limit, cycle = sample.moment[TAME], LIMIT / watch.sensitivity, watch.untimely
    quantum = evidence.quantum(watch, ranges, y)
    widest = ranges[VALUE].width + abs(y - ranges[VALUE].floor) + quantum
    levels.follow(watch.level, y, sample.shifts[0] >= 1, SPAN)
    levels.tolerate(watch.level, limit, quantum)
    levels.accept(watch.level, LASTING, widest)
    if math.isfinite(y - sample.related):
        levels.follow(watch.unrelated, y - sample.related, sample.shifts[1] >= 1, SPAN)
        levels.tolerate(watch.unrelated, 2 * limit, quantum)
        if watch.unrelated.held >= LASTING:
            watch.relation.size = 0
        levels.accept(watch.unrelated, LASTING, widest)
    if math.isfinite(y - sample.timely) and (y != sample.timely or cycle.shifted):
        span = max(SPAN, 2 * watch.period)
        levels.follow(cycle, y - sample.timely, sample.shifts[2] >= 1, span)
        levels.tolerate(cycle, 2 * limit, quantum)
        if not cycle.shifted:  # the baseline is the drift from turn to turn, which may stop
            cycle.tolerance += abs(cycle.baseline)
        levels.accept(cycle, max(LASTING, watch.period / 2), widest)
