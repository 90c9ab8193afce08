"""The anomaly detector: measure a sample, judge it, then learn it. See `docs/alarms.md`."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import kernel, step
from stream_mc.kernels.detector import evidence, measures, rarity
from stream_mc.kernels.detector.evidence import FIRST_JUDGED, MUTE, ROUNDING, SETTLED, SMALLEST
from stream_mc.kernels.detector.measures import (
    GAP,
    JUMP,
    MEAN_4,
    MEAN_16,
    MEAN_64,
    PARTS,
    REPEATS,
    SAMPLE,
    SHAPE_1,
    TABLES,
    TAME,
    VALUE,
    WINDOW,
)
from stream_mc.kernels.detector.ranges import CALENDAR, advance, include, refresh
from stream_mc.kernels.index import room
from stream_mc.kernels.scale import clip
from stream_mc.kernels.stack import scratch

NOTHING = -1
EPISODE_END = WINDOW
"""This many samples without evidence end an episode."""
TRUSTING = 1024
"""Until this age whatever has happened once is usual, since a first heartbeat is no anomaly."""
REFRESH = 32
SLOW = 8192
"""The span of the running means that give the centre and the scale."""
MUTED_SHARE, MAX_GRACE = 1 / 3, 8.0 * MUTE
LARGEST = 1e300
"""Samples are clipped to this, so that their sums cannot overflow."""
MAX_COUNT = 2**62

WATCH = np.dtype(
    [
        ("sensitivity", "f8"),
        ("samples", "i8"),
        ("missing", "i8"),
        ("alarms", "i8"),
        ("learned", "i8"),  # the samples, less those of a stuck sensor
        *CALENDAR,
        ("centre", "f8"),
        ("scale", "f8"),
        ("rebinned", "i8"),  # after a leap of those two, the age from which rarity counts again
        ("gap", "i8"),  # missing samples since the last one
        ("repeats", "i8"),  # how many times the last sample has repeated
        ("episode", "i8"),  # how many more samples without evidence would end it
        ("muted", "i8"),  # samples until the last gap has left the measures
        ("grace", "f8"),  # how many samples may yet be muted
        ("raised", "i8"),  # the measure by which the last sample raised an alarm, or NOTHING
    ]
)
_ONE = np.dtype([("y", "f8", (1,)), ("score", "f8", (1,)), ("raised", "i8", (1,))])


@step
def _judge(
    watch: Record, past: Floats, ranges: Records, index: Ints, rows: Records, y: float, out: Record
) -> tuple[float, int]:
    """A sample's score, and the measure to blame or NOTHING. Fills `out` unless it is missing."""
    if math.isfinite(y):
        measures.measure(watch, past, ranges, index, rows, clip(y, LARGEST), out)
        if watch.learned < FIRST_JUDGED:
            return 0.0, NOTHING
        excess, blamed = evidence.strongest(watch, ranges, out.moment)
        rareness = out.moment[SHAPE_1] / (measures.most_bits(watch) + 1)
    else:
        excess, blamed, rareness = evidence.gap_excess(watch, ranges, watch.gap + 1.0), GAP, 0.0
    return (1 - 1 / (1 + excess), blamed) if excess >= 1 else (0.5 * rareness, NOTHING)


@step
def _start(past: Floats, y: float) -> None:
    """Begin as if the first sample had always been there."""
    for slot in range(WINDOW):
        for part in (VALUE, TAME, MEAN_4, MEAN_16, MEAN_64):
            past[slot, part] = y


@step
def _widen(watch: Record, past: Floats, ranges: Records, now: Floats) -> None:
    """Learn the moment that leaves the ring, so that no change is judged by its own beginning.

    A run is learned once, when it ends, so that a long one does not become usual by lasting.
    """
    advance(watch, ranges, watch.learned)
    is_settled = watch.learned >= SETTLED
    for which in range(REPEATS if is_settled else MEAN_16):
        include(ranges[which], watch.block, measures.ago(watch, past, WINDOW, which))
    include(ranges[REPEATS], watch.block, watch.repeats if now[REPEATS] == 0 else 0)
    include(ranges[GAP], watch.block, watch.gap)
    if is_settled and watch.learned % REFRESH == 0:
        for usual in ranges:
            refresh(usual, watch.learned < TRUSTING)


@step
def _follow(watch: Record, ranges: Records, now: Floats) -> None:
    """Move the centre and scale that vectors are binned by. The usual ranges bound them."""
    level, deviation = now[TAME], abs(now[TAME] - now[MEAN_64])
    if watch.learned >= FIRST_JUDGED:
        low, high = ranges[MEAN_4].low, ranges[MEAN_4].high
        widest = ranges[JUMP].high - ranges[JUMP].low
        level, deviation = min(max(level, low), high), min(deviation, widest)
        centre, scale = min(max(watch.centre, low), high), min(watch.scale, widest)
        if abs(centre - watch.centre) > scale or scale < 0.5 * watch.scale:
            watch.rebinned = watch.learned + TRUSTING
        watch.centre, watch.scale = centre, scale
    rate = 1 / min(watch.learned + 1, SLOW)
    watch.centre += rate * (level - watch.centre)
    least = ROUNDING * abs(watch.centre) + SMALLEST
    watch.scale = max(watch.scale + rate * (deviation - watch.scale), least)


@step
def _learn(
    watch: Record, past: Floats, ranges: Records, index: Ints, rows: Records, sample: Record
) -> None:
    for key in sample.keys:
        rarity.count(index, rows, key, watch.learned)
    if watch.learned >= WINDOW:
        _widen(watch, past, ranges, sample.moment)
    _follow(watch, ranges, sample.moment)
    for part in range(PARTS):
        past[watch.learned & (WINDOW - 1), part] = sample.moment[part]
    watch.learned += 1


@step
def _close_gap(watch: Record) -> None:
    """Mute the measures that span a gap. Gaps too frequent for that are learned as usual."""
    if evidence.starts_mute(watch):
        watch.grace -= MUTE - watch.muted
        watch.muted = MUTE
    watch.muted = max(watch.muted - 1, 0)
    watch.grace = min(watch.grace + MUTED_SHARE, MAX_GRACE)
    watch.gap = 0


@step
def _take(
    watch: Record, past: Floats, ranges: Records, index: Ints, rows: Records, y: float
) -> float:
    """Score and learn a sample, and leave its alarm in `watch.raised`."""
    sample = scratch(SAMPLE)
    if watch.samples == 0 and math.isfinite(y):
        _start(past, clip(y, LARGEST))
    score, blamed = _judge(watch, past, ranges, index, rows, y, sample)
    watch.raised = blamed if watch.episode == 0 else NOTHING
    watch.alarms += watch.raised != NOTHING
    watch.episode = max(watch.episode - 1, 0) if blamed == NOTHING else EPISODE_END

    if math.isfinite(y):
        if evidence.stuck_excess(watch, ranges, sample.moment[REPEATS]) < 1:
            _learn(watch, past, ranges, index, rows, sample)
        watch.repeats = int(sample.moment[REPEATS])
        watch.samples += 1
        _close_gap(watch)
    else:
        watch.missing += 1
        watch.gap += 1
    return score


@kernel
def score(
    state: Records, past: Floats, ranges: Records, index: Ints, rows: Records, y: float
) -> float:
    return _judge(state[0], past, ranges, index, rows, y, scratch(SAMPLE))[0]


@kernel
def replay(
    state: Records,
    past: Floats,
    ranges: Records,
    index: Ints,
    rows: Records,
    y: Floats,
    scores: Floats,
    raised: Ints,
) -> int:
    """Take samples until the table lacks room, and return how many."""
    for t in range(len(y)):
        if room(index) < TABLES:
            return t
        scores[t] = _take(state[0], past, ranges, index, rows, y[t])
        raised[t] = state[0].raised
    return len(y)


@kernel
def learn(
    state: Records, past: Floats, ranges: Records, index: Ints, rows: Records, y: float
) -> int:
    """`replay` for one sample."""
    one = scratch(_ONE)
    one.y[0] = y
    return replay(state, past, ranges, index, rows, one.y[:], one.score[:], one.raised[:])


@kernel
def skip(state: Records, ranges: Records, n: int) -> None:
    """Pass missing samples. If they become evidence, the next sample finds the gap too long."""
    watch = state[0]
    for ahead in range(1, min(n, EPISODE_END) + 1):
        watch.raised = NOTHING
        if evidence.gap_excess(watch, ranges, watch.gap + ahead) < 1:
            watch.episode = max(watch.episode - 1, 0)
    watch.gap = min(watch.gap + n, MAX_COUNT)
    watch.missing = min(watch.missing + n, MAX_COUNT)
