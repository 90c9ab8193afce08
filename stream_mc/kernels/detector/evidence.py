"""How the anomaly detector judges a moment. Nothing here writes to a model.

A measure's *excess* is its distance outside its usual range, in margins. From 1 up it is evidence.
"""

import math

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector.measures import (
    GAP,
    JUMP,
    KINK,
    MEAN_4,
    MEAN_16,
    MEAN_64,
    MEASURES,
    MEDIAN,
    NOISE,
    REPEATS,
    SHAPE,
    STATE,
    TAME,
    VALUE,
    WINDOW,
)
from stream_mc.kernels.detector.ranges import extremes

NOTHING = -1
SHIFT, RELATION, CYCLE = range(MEASURES, MEASURES + 3)
"""The charts, which are numbered on from the measures."""

SETTLED = 2 * WINDOW
"""From this sample on, every measure has a range."""
FIRST_JUDGED = 3 * WINDOW
MUTE = 2 * WINDOW
"""How many samples it takes for a gap to leave all the measures."""

MARGIN = 0.15
"""As a share of the range's width."""
ROUGH = 1.25
"""Second differences magnify noise, so the margins of KINK and NOISE are this much wider."""
LINGERING = 0.25
"""This share of a margin keeps a lasting episode open."""
DIGITS = 1.25
"""No margin is less than this many of the sensor's smallest steps."""
SURE_STEPS, COARSEST = 8, 1 / 16
"""Until this many steps a sensor cannot stick, and its last digit is at most this share of it."""
LEAST_BITS = 0.4
"""Added to the margin of a rarity, whose range on a clean signal has next to no width."""
SHORTEST_STUCK, SHORTEST_GAP = 32.0, 128.0
CHANCE_REPEATS = 3
"""An unusual run longer than this takes the blame for other evidence, before it is any itself."""
USUAL_RESTS = 2
ROUNDING, SMALLEST = 1e-12, 1e-300

# What each measure is evidence of, and its youth: the age of the range at which its margin is
# still doubled. A slow measure needs longer to show its range.
NAMES, _YOUTH = zip(
    ("extreme", 384.0),  # VALUE
    ("extreme", 384.0),  # MEDIAN
    ("jump", 384.0),  # KINK
    ("jump", 384.0),  # JUMP
    ("level", 768.0),  # MEAN_4
    ("level", 1536.0),  # MEAN_16
    ("level", 3072.0),  # MEAN_64
    ("noise", 3072.0),  # NOISE
    ("shape", 1536.0),  # SHAPE
    ("shape", 1536.0),  # STATE
    ("stuck", 0.0),  # REPEATS
    ("missing", 0.0),  # GAP
    ("level", 0.0),  # SHIFT
    ("relation", 0.0),  # RELATION
    ("cycle", 0.0),  # CYCLE
    strict=True,
)
MOST_WIDENING = 3.0
"""A measure whose margin would be widened more than this is too young to judge."""
_OF_LEVEL, MOST_WANDER = (VALUE, MEDIAN, JUMP, MEAN_4, MEAN_16, MEAN_64, STATE), 4.0
"""Their margins grow with the width of the slow level's range over that of the jumps around it,
since a signal that roams keeps reaching new levels."""


@inlined
def quantum(watch: Record, ranges: Records, y: float) -> float:
    """The sensor's last digit: the smallest step that it has made."""
    size: float = max(abs(ranges[MEAN_4].low), abs(ranges[MEAN_4].high))
    smallest: float = watch.resolution
    if watch.steps < SURE_STEPS:
        smallest = min(smallest, COARSEST * max(size, abs(y)))
    return smallest + ROUNDING * size + SMALLEST


@inlined
def _excess(
    watch: Record, ranges: Records, which: int, now: Floats, low: float, high: float
) -> float:
    value = now[which]
    if low <= value <= high:
        return 0.0
    widening = 1 + _YOUTH[which] / (watch.learned - SETTLED)
    if widening > MOST_WIDENING or (which >= SHAPE and watch.learned < watch.rebinned):
        return 0.0
    if which in _OF_LEVEL:
        wander = ranges[MEAN_64].width / (ranges[JUMP].width + SMALLEST)
        widening *= min(max(wander, 1.0), MOST_WANDER)
    beyond, margin = value - high, MARGIN * ranges[which].width
    if which >= SHAPE:
        margin += LEAST_BITS
    else:
        margin *= ROUGH if which in (KINK, NOISE) else 1.0
        if value < low:
            beyond = low - value
            if which == NOISE:  # it varies less when it is small
                margin *= math.sqrt(low / high)
        margin = max(margin, DIGITS * quantum(watch, ranges, now[VALUE]))
    excess: float = beyond / (margin * widening)
    return excess


@inlined
def _run_excess(watch: Record, usual: float, length: float, shortest: float) -> float:
    """A run is evidence once it is twice the usual length, and `shortest` more."""
    excess: float = watch.sensitivity * (length - usual) / (usual + shortest)
    return excess if watch.learned >= FIRST_JUDGED else 0.0


@inlined
def is_frozen(watch: Record, ranges: Records, repeats: float) -> bool:
    """Whether a run of equal samples is too long for a signal that is known to move."""
    is_long = _run_excess(watch, ranges[REPEATS].high, repeats, SHORTEST_STUCK) >= 1
    return is_long and watch.steps >= SURE_STEPS


@inlined
def _is_at_rest(watch: Record, y: float) -> bool:
    is_at_rest: bool = y == watch.rest and watch.rests >= USUAL_RESTS
    return is_at_rest


@inlined
def usual_repeats(watch: Record, ranges: Records, y: float) -> float:
    """A signal may stay as long as before at a value where it has often rested."""
    usual: float = ranges[REPEATS].high
    return max(usual, watch.longest_rest) if _is_at_rest(watch, y) else usual


@inlined
def gap_excess(watch: Record, ranges: Records, gap: float) -> float:
    return _run_excess(watch, ranges[GAP].high, gap, SHORTEST_GAP)


@inlined
def muted_for(watch: Record) -> int:
    """For how many samples, from the next one, a gap disturbs the measures: 2 after a gap of 1."""
    gap = min(watch.gap, MUTE)
    wanted = min(1 + gap * gap, MUTE) if gap else 0
    muted: int = max(watch.muted, min(wanted, watch.muted + int(watch.grace)))
    return muted


@inlined
def is_settling(watch: Record) -> bool:
    """Whether an episode has ended so lately that the ranges may not hold all of its change."""
    is_settling: bool = watch.leader == NOTHING and watch.learned < watch.settled
    return is_settling


@inlined
def is_sticking(watch: Record, ranges: Records, now: Floats) -> bool:
    """Whether a run is unusual, away from any usual rest, though it may be no evidence yet."""
    is_long: bool = now[REPEATS] > max(ranges[REPEATS].high, CHANCE_REPEATS)
    return is_long and watch.steps >= SURE_STEPS and not _is_at_rest(watch, now[VALUE])


@inlined
def strongest(watch: Record, ranges: Records, now: Floats, sensitivity: float) -> tuple[float, int]:
    """The largest excess, and the measure to blame.

    While a change is settling, whatever it has reached is usual, and margins are doubled.
    A gap, a stuck sensor and an extreme value disturb the other measures, so they take the blame.
    """
    is_muted = muted_for(watch) > 0 or is_frozen(watch, ranges, now[REPEATS])
    excess, extreme, blamed = 0.0, 0.0, VALUE
    for which in range(VALUE + 1 if is_muted else REPEATS):
        usual = ranges[which]
        candidate = sensitivity * _excess(watch, ranges, which, now, usual.low, usual.high)
        if is_settling(watch) and candidate >= 1:
            lowest, highest = extremes(usual)
            candidate = sensitivity * _excess(watch, ranges, which, now, lowest, highest) / 2
        extreme = candidate if which == VALUE else extreme
        if candidate > excess:
            excess, blamed = candidate, which
    stuck, missing = 0.0, gap_excess(watch, ranges, now[GAP])
    if watch.steps >= SURE_STEPS:
        usual_run = usual_repeats(watch, ranges, now[VALUE])
        stuck = _run_excess(watch, usual_run, now[REPEATS], SHORTEST_STUCK)
    if missing >= 1:
        blamed = GAP
    elif stuck >= 1 or (stuck > 0 and now[REPEATS] > CHANCE_REPEATS):
        blamed = REPEATS
    elif extreme >= 1 or now[VALUE] != now[TAME]:
        blamed = VALUE
    return max(excess, stuck, missing), blamed


@inlined
def lingers(watch: Record, ranges: Records, now: Floats, sensitivity: float) -> bool:
    """Whether a measure is still well beyond what three blocks have reached."""
    if is_frozen(watch, ranges, now[REPEATS]):
        usual_run = usual_repeats(watch, ranges, now[VALUE])
        return _run_excess(watch, usual_run, now[REPEATS], SHORTEST_STUCK) >= LINGERING
    excess = 0.0
    for which in range(REPEATS):
        low = ranges[which].floor
        excess = max(excess, _excess(watch, ranges, which, now, low, low + ranges[which].width))
    return sensitivity * excess >= LINGERING
