"""The anomaly detector: judge a sample's measures by their usual ranges, then learn them."""

import math

import numpy as np

from stream_mc.arrays import Floats, Ints, Record, Records
from stream_mc.kernels import rarity
from stream_mc.kernels.compiler import kernel, step
from stream_mc.kernels.index import room
from stream_mc.kernels.measures import (
    GAP,
    JUMP,
    MEAN_4,
    MEAN_16,
    MEAN_64,
    MOMENT,
    REPEATS,
    SHAPE,
    TABLES,
    VALUE,
    WINDOW,
    ago,
    measure,
    most_bits,
)
from stream_mc.kernels.ranges import advance, include, refresh
from stream_mc.kernels.stack import scratch

WARM_UP = 300
TRUSTING = 1024
REFRESH = 32
EPISODE_END = 128
LARGEST = 1e300
SMALLEST = 1e-300
SLOW = 4096
ROUNDING = 1e-12
MAX_GRACE = 1024.0
COUNT_LAG = 64
YOUTH = 0.0
MARGIN = 0.2
RARE_MARGIN = 0.2
RARE_FLOOR = 0.4
SHORTEST_STUCK = 32.0
SHORTEST_GAP = 128.0
MAX_COUNT = 2**62
OFF = 0

NOTHING, FULL = -1, -2
EVIDENCE = ("extreme", *["jump"] * 2, *["level"] * 3, "noise", *["shape"] * 3, "stuck", "missing")

WATCH = np.dtype(
    [
        ("sensitivity", "f8"),
        ("samples", "i8"),
        ("missing", "i8"),
        ("alarms", "i8"),
        ("learned", "i8"),  # the samples, less those of a stuck sensor
        ("block", "i8"),  # this, `length` and `filled` are the calendar of `ranges.advance`
        ("length", "i8"),
        ("filled", "i8"),
        ("centre", "f8"),
        ("scale", "f8"),
        ("gap", "i8"),  # missing samples since the last one
        ("repeats", "i8"),  # how many times the last sample has repeated
        ("calm", "i8"),  # samples without evidence, up to EPISODE_END
        ("muted", "i8"),  # samples until the last gap has left the measures
        ("grace", "f8"),  # how many samples may yet be muted
        ("raised", "i8"),  # the measure that the last sample raised an alarm by, or NOTHING
    ]
)


@step
def _run_excess(watch: Record, usual: Record, length: float, shortest: float) -> float:
    """Like `_excess`, for the length of a run. Its margin is the usual length and `shortest`."""
    excess: float = (length - usual.high) * watch.sensitivity / (usual.high + shortest)
    return excess if watch.samples >= WARM_UP else 0.0


@step
def _excess(watch: Record, ranges: Records, which: int, value: float) -> float:
    """How far a measure is outside its usual range, in margins. From 1 up it is evidence."""
    usual = ranges[which]
    width = usual.high - usual.low
    if OFF >> which & 1:
        return 0.0
    if which >= SHAPE:
        beyond, margin = value - usual.high, RARE_MARGIN * width + RARE_FLOOR
    else:
        size = max(abs(ranges[MEAN_4].low), abs(ranges[MEAN_4].high))
        beyond = max(value - usual.high, usual.low - value)
        margin = MARGIN * width + ROUNDING * size + SMALLEST
    excess: float = beyond * watch.sensitivity / (margin * (1 + YOUTH / watch.learned))
    return excess


@step
def _stuck_excess(watch: Record, ranges: Records, now: Record) -> float:
    has_varied = now.measures[REPEATS] < watch.samples
    repeats = now.measures[REPEATS] if has_varied else 0.0
    return _run_excess(watch, ranges[REPEATS], repeats, SHORTEST_STUCK)


@step
def _gap_excess(watch: Record, ranges: Records, gap: float) -> float:
    return _run_excess(watch, ranges[GAP], gap, SHORTEST_GAP)


@step
def _is_muted(watch: Record) -> bool:
    muted: bool = watch.muted > 0 or (watch.gap > 0 and watch.grace >= 2 * WINDOW)
    return muted


@step
def _strongest(watch: Record, ranges: Records, now: Record) -> tuple[float, int]:
    """The largest excess, and the measure to blame."""
    overdue = _gap_excess(watch, ranges, now.measures[GAP])
    excess, blamed = _stuck_excess(watch, ranges, now), REPEATS
    is_still = excess > 0 and now.measures[REPEATS] >= 4
    for which in range(VALUE + 1 if _is_muted(watch) else REPEATS):
        candidate = _excess(watch, ranges, which, now.measures[which])
        if candidate > excess:
            excess, blamed = candidate, which
    if now.measures[VALUE] != now.tame or _excess(watch, ranges, VALUE, now.measures[VALUE]) >= 1:
        blamed = VALUE
    return max(excess, overdue), GAP if overdue >= 1 else REPEATS if is_still else blamed


@step
def _score(excess: float, rare: float) -> float:
    """From a half up for evidence. Below that, the nearer of the excess and the rarity to it."""
    return max(1 - 1 / (1 + max(excess, 0.0)), 0.5 * rare)


@step
def _judge(
    watch: Record, past: Records, ranges: Records, index: Ints, rows: Records, y: float, now: Record
) -> tuple[float, int]:
    """A sample's score, and the measure that is evidence or NOTHING. Fills `now` unless missing."""
    if not math.isfinite(y):
        excess, blamed, rare = _gap_excess(watch, ranges, watch.gap + 1.0), GAP, 0.0
    else:
        measure(watch, past, ranges, index, rows, min(max(y, -LARGEST), LARGEST), now)
        if watch.samples < WARM_UP:
            return 0.0, NOTHING
        excess, blamed = _strongest(watch, ranges, now)
        rare = now.measures[SHAPE] / most_bits(watch) * 0.999
    return _score(excess, rare), blamed if excess >= 1 else NOTHING


@step
def _start(watch: Record, past: Records, y: float) -> None:
    """Begin as if the first sample had always been there."""
    watch.centre = y
    for moment in past:
        moment.tame = y
        for which in (VALUE, MEAN_4, MEAN_16, MEAN_64):
            moment.measures[which] = y


@step
def _follow(watch: Record, ranges: Records, now: Record) -> None:
    """Move the centre and scale that vectors are binned by. The usual ranges bound them."""
    rate = 1 / min(watch.learned + 1, SLOW)
    level, deviation = now.tame, abs(now.tame - now.measures[MEAN_64])
    if watch.learned >= WARM_UP:
        low, high = ranges[MEAN_4].low, ranges[MEAN_4].high
        widest = ranges[JUMP].high - ranges[JUMP].low
        level, watch.centre = min(max(level, low), high), min(max(watch.centre, low), high)
        deviation, watch.scale = min(deviation, widest), min(watch.scale, widest)
    watch.centre += rate * (level - watch.centre)
    least = ROUNDING * abs(watch.centre) + SMALLEST
    watch.scale = max(watch.scale + rate * (deviation - watch.scale), least)


@step
def _learn(
    watch: Record, past: Records, ranges: Records, index: Ints, rows: Records, now: Record
) -> None:
    """Learn the moment that leaves the ring, so that no event is judged by its own beginning."""
    oldest = ago(watch, past, WINDOW)
    if watch.learned >= COUNT_LAG:
        for key in ago(watch, past, COUNT_LAG).keys:
            rarity.count(index, rows, key, watch.learned)
    if watch.learned >= WINDOW:
        advance(watch, ranges)
        is_settled = watch.learned >= 2 * WINDOW
        for which in range(REPEATS if is_settled else MEAN_16):
            include(ranges[which], watch.block, oldest.measures[which])
        ended = watch.repeats if now.measures[REPEATS] == 0 else 0
        include(ranges[REPEATS], watch.block, ended)
        include(ranges[GAP], watch.block, watch.gap)
        if is_settled and watch.learned % REFRESH == 0:
            for usual in ranges:
                refresh(usual, watch.block, watch.learned < TRUSTING)
    _follow(watch, ranges, now)
    past[watch.learned & (WINDOW - 1)] = now
    watch.learned += 1


@step
def _pass_gap(watch: Record) -> None:
    """Mute the measures that span a gap, for a third of the time at most."""
    if watch.gap > 0 and watch.grace >= 2 * WINDOW:
        watch.grace -= 2 * WINDOW - watch.muted
        watch.muted = 2 * WINDOW
    watch.muted = max(watch.muted - 1, 0)
    watch.grace = min(watch.grace + 1 / 3, MAX_GRACE)
    watch.gap = 0


@step
def _take(
    watch: Record, past: Records, ranges: Records, index: Ints, rows: Records, y: float
) -> float:
    """Score and learn a sample, and leave its alarm in `watch.raised`."""
    now = scratch(MOMENT)
    if watch.samples == 0 and math.isfinite(y):
        _start(watch, past, min(max(y, -LARGEST), LARGEST))
    score, evidence = _judge(watch, past, ranges, index, rows, y, now)
    watch.raised = evidence if watch.calm == EPISODE_END else NOTHING
    watch.alarms += watch.raised != NOTHING
    watch.calm = min(watch.calm + 1, EPISODE_END) if evidence == NOTHING else 0
    if not math.isfinite(y):
        watch.missing += 1
        watch.gap += 1
        return score
    if _stuck_excess(watch, ranges, now) < 1:
        _learn(watch, past, ranges, index, rows, now)
    watch.repeats = int(now.measures[REPEATS])
    watch.samples += 1
    _pass_gap(watch)
    return score


@kernel
def score(
    state: Records, past: Records, ranges: Records, index: Ints, rows: Records, y: float
) -> float:
    return _judge(state[0], past, ranges, index, rows, y, scratch(MOMENT))[0]


@kernel
def replay(
    state: Records,
    past: Records,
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
def skip(state: Records, ranges: Records, n: int) -> None:
    """Pass missing samples. If they become evidence, the next sample finds the gap overdue."""
    watch = state[0]
    for ahead in range(1, min(n, EPISODE_END) + 1):
        if _gap_excess(watch, ranges, watch.gap + ahead) < 1:
            watch.calm = min(watch.calm + 1, EPISODE_END)
    watch.gap = min(watch.gap + n, MAX_COUNT)
    watch.missing = min(watch.missing + n, MAX_COUNT)
    watch.raised = NOTHING if n else watch.raised
