"""What is measured of a sample, for each kind of evidence.

There is one rule for holding back. After a disturbance (a rare gap, a stuck sensor, a stop or a
holiday) the measures that look back are *muted* until it has left their window: they are neither
judged nor learned.
"""

import math

from stream_mc._common.arrays import Floats, Record, Singles
from stream_mc.kernels import cycles
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector import search
from stream_mc.kernels.detector.kinds import (
    CYCLE,
    DRIFT,
    EXTREME,
    JUMP,
    KINK,
    LEVEL,
    MISSING,
    NOISE,
    RANGED,
    SHAPE,
    STUCK,
)
from stream_mc.kernels.detector.layout import FEW_VALUES, LASTING, SHORT_WINDOW, WARM_UP, WINDOW
from stream_mc.kernels.lanes import load, total
from stream_mc.kernels.scale import clip, octaves

WILD = 32.0
"""A sample or a change counts as no more than so many usual ranges outside its own."""
DIGITS = 1.25
"""No margin is less than this many of the sensor's smallest steps."""
LEAST_NOVELTY = 4.0
"""A stretch that is less novel counts as this, so that no such one is ever evidence."""
RECURRING = 3
"""What comes this often is usual: a rest at one value, or equal samples in a row."""
TURNS = 2 * RECURRING - 1
"""The median of so many turns of a cycle shows what recurs in them."""


@inlined
def bounded(watch: Record, y: float) -> float:
    """The level's range is blind to lone glitches, however often they come."""
    usual = watch.ranges[LEVEL]
    reach = WILD * usual.width
    return float(min(max(y, usual.low - reach), usual.high + reach) if reach else y)


@inlined
def _is_wild(watch: Record, y: float, median: float) -> bool:
    """Until the level has a range, the last medians stand in for that."""
    if watch.ranges[LEVEL].width or watch.samples >= WARM_UP:
        return bounded(watch, y) != y
    low = high = median
    for own in watch.recent.medians:
        low, high = min(low, own), max(high, own)
    return abs(y - median) > WILD * (high - low)


@inlined
def width(watch: Record) -> float:
    """That of the signal's range, without its glitches."""
    return float(watch.ranges[LEVEL].width + 2 * watch.ranges[JUMP].width)


@inlined
def digit(watch: Record, y: float) -> float:
    """The least margin. The first step of a constant signal may be far larger than its digit."""
    size = max(abs(watch.ranges[LEVEL].low), abs(watch.ranges[LEVEL].high))
    step = watch.resolution if watch.variety > 1 else max(size, abs(y)) / SHORT_WINDOW
    return float(DIGITS * step + 1e-12 * size + 1e-300)


@inlined
def _may_rest(watch: Record, y: float) -> bool:
    """At one of a few values, or at an end of its range, as a flow does at 0."""
    usual = watch.ranges[EXTREME]
    return bool(watch.variety <= FEW_VALUES or y == usual.low or y == usual.high)


@inlined
def _timely(watch: Record, memory: Floats, y: float) -> float:
    """What the cycle gives, or NaN: the median of its last turns or, if nearer, the very last.

    So a lasting change is unusual for one turn, and the turn after a bad one is not.
    """
    if not watch.period:
        return math.nan
    median = cycles.usual(memory, watch.clock, watch.period, 0.0, TURNS)
    last = cycles.usual(memory, watch.clock, watch.period, 0.0, 1)
    return median if abs(y - median) <= abs(y - last) else last


@inlined
def _mean(ring: Floats, n: int, oldest: int, newest: float) -> float:
    """Unlike a running total it gathers no rounding, and a wild sample leaves no trace in it."""
    return float(total(load(ring, n) * (1 / n)) + (newest - ring[oldest & n - 1]) / n)


@inlined
def _is_resting(watch: Record, y: float) -> bool:
    return bool(y == watch.rest and watch.rests >= RECURRING - 1)


@inlined
def _is_sticking(watch: Record, sample: Record) -> bool:
    """Whether its run is unusual, though it may be no evidence yet."""
    return bool(sample.measures[STUCK] > max(watch.ranges[STUCK].high, RECURRING))


@inlined
def _muted_for(watch: Record, sample: Record) -> int:
    """For how many samples, from this one on. A short gap disturbs little."""
    if watch.is_stuck or sample.is_holiday or _is_resting(watch, sample.value):
        return WINDOW + 1
    gap = min(watch.gap, WINDOW) * (watch.gap > watch.ranges[MISSING].high)
    return int(max(watch.muted, min(gap * gap, WINDOW), int(_is_sticking(watch, sample))))


@inlined
def measure(
    watch: Record, rings: Singles, memory: Floats, since: int, learning: bool, sample: Record
) -> None:
    """Fill in a SAMPLE that has a value. If `learning`, the searches move on."""
    found, recent, y, n = sample.measures, watch.recent, sample.value, watch.samples
    last, before = (recent.last, recent.before) if n else (y, y)
    sample.median = max(min(last, before), min(max(last, before), y))
    sample.tame = tame = sample.median if _is_wild(watch, y, sample.median) else y
    sample.timely, sample.noise = _timely(watch, memory, y), recent.noise
    sample.novelty = sample.sway = sample.change = math.nan
    is_resting = _is_resting(watch, y)
    found[MISSING], found[EXTREME] = watch.gap, math.nan if is_resting else y
    found[STUCK] = watch.repeats + 1 if y == last and not (is_resting or _may_rest(watch, y)) else 0
    is_untimely = sample.is_holiday or _is_sticking(watch, sample)
    found[CYCLE] = math.nan if is_untimely else bounded(watch, y) - sample.timely
    found[LEVEL] = _mean(recent.medians, SHORT_WINDOW, n, sample.median)
    found[DRIFT] = _mean(recent.tame, WINDOW, n, tame)
    change = tame - recent.tame[n - 1 & WINDOW - 1]
    found[JUMP] = abs(tame - found[DRIFT])
    searches = watch.searches
    is_taught, has_woken = searches.age >= WINDOW, searches.turn < WINDOW and n >= LASTING
    is_known = is_taught and search.is_on_track(searches)
    if watch.is_torn or n < 3 or is_resting or watch.is_stuck:  # it may resume anywhere
        search.pass_over(watch.searches, rings, learning)
        if learning and not 0 < watch.gap < SHORT_WINDOW:
            search.lose_track(watch.searches, rings)
    else:
        change = clip(change, WILD * width(watch) or math.inf)
        sample.change = change
        if not math.isnan(recent.change):
            sample.noise += (abs(change - recent.change) - recent.noise) / min(n + 1, WINDOW // 2)
        if watch.searches.unit or change:
            sample.novelty, sample.sway = search.step(
                watch.searches, rings, change, width(watch), since, learning
            )
            if not (is_taught or has_woken):  # the first move of a constant signal is novel
                sample.novelty, sample.sway = 1.0, 0.5
    found[KINK] = sample.change - recent.change
    least = watch.resolution / SHORT_WINDOW + 1e-12 * abs(found[DRIFT]) + 1e-300
    found[NOISE] = octaves(sample.noise + least) if watch.variety > 1 else math.nan
    found[SHAPE] = (
        max(sample.novelty, LEAST_NOVELTY) if is_known and sample.novelty >= 0 else math.nan
    )
    if _muted_for(watch, sample) or n < 3:
        for kind in range(JUMP, RANGED):
            found[kind] = math.nan


@inlined
def _note_value(watch: Record, y: float) -> None:
    step = abs(y - watch.recent.last)
    if step:
        watch.resolution = min(watch.resolution, step)
    if watch.variety <= FEW_VALUES:
        for known in range(watch.variety):
            if watch.values[known] == y:
                return
        watch.values[watch.variety % FEW_VALUES] = y
        watch.variety += 1


@inlined
def advance(watch: Record, sample: Record) -> None:
    """Put a sample that has been measured and judged behind the next."""
    recent, y, n = watch.recent, sample.value, watch.samples
    if n < 3:  # the first samples may be glitches
        recent.tame[:], recent.medians[:] = sample.median, sample.median
        recent.last, sample.tame = recent.last if n else y, sample.median
    _note_value(watch, y)
    watch.muted = max(_muted_for(watch, sample) - 1, 0)
    if watch.is_stuck and y != recent.last:
        watch.rests, watch.rest = watch.rests * (recent.last == watch.rest) + 1, recent.last
    watch.is_stuck, watch.is_torn = sample.excesses[STUCK] >= 1, _is_resting(watch, y)
    watch.repeats, watch.gap = int(sample.measures[STUCK]), 0
    recent.tame[n & WINDOW - 1], recent.medians[n & SHORT_WINDOW - 1] = sample.tame, sample.median
    recent.last, recent.before = y, recent.last
    recent.noise, recent.change = sample.noise, sample.change
    watch.samples += 1
