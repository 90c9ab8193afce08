"""How the anomaly detector judges a moment. Nothing here writes to a model.

A measure's *excess* is its distance outside its usual range, in margins. From 1 up it is evidence.
"""

import math

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import step
from stream_mc.kernels.detector.measures import (
    GAP,
    MEAN_4,
    NOISE,
    REPEATS,
    SHAPE,
    TAME,
    VALUE,
    WINDOW,
)

SETTLED = 2 * WINDOW
"""From this sample on, every measure has a range."""
FIRST_JUDGED = 3 * WINDOW
MUTE = 2 * WINDOW
"""How many samples it takes for a gap to leave all the measures."""

MARGIN = 0.15
"""As a share of the range's width."""
LEAST_BITS = 0.2
"""Added to the margin of a rarity, whose range on a clean signal has next to no width."""
SHORTEST_STUCK, SHORTEST_GAP = 32.0, 128.0
CHANCE_REPEATS = 3
"""An unusual run longer than this takes the blame for other evidence, before it is any itself."""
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
    strict=True,
)
MOST_WIDENING = 3.0
"""A measure whose margin would be widened more than this is too young to judge."""


@step
def _excess(watch: Record, ranges: Records, which: int, value: float) -> float:
    usual, age = ranges[which], watch.learned - SETTLED
    if usual.low <= value <= usual.high:
        return 0.0
    widening = 1 + _YOUTH[which] / age
    if widening > MOST_WIDENING or (which >= SHAPE and watch.learned < watch.rebinned):
        return 0.0
    beyond, margin = value - usual.high, MARGIN * usual.width
    if which >= SHAPE:
        margin += LEAST_BITS
    else:
        if value < usual.low:
            beyond = usual.low - value
            if which == NOISE:  # it varies less when it is small
                margin *= math.sqrt(usual.low / usual.high)
        margin += ROUNDING * max(abs(ranges[MEAN_4].low), abs(ranges[MEAN_4].high)) + SMALLEST
    excess: float = watch.sensitivity * beyond / (margin * widening)
    return excess


@step
def _run_excess(watch: Record, usual: Record, length: float, shortest: float) -> float:
    """A run is evidence once it is twice the usual length, and `shortest` more."""
    excess: float = watch.sensitivity * (length - usual.high) / (usual.high + shortest)
    return excess if watch.learned >= FIRST_JUDGED else 0.0


@step
def stuck_excess(watch: Record, ranges: Records, repeats: float) -> float:
    """A signal that has never moved is not stuck."""
    has_moved = repeats < watch.samples
    return _run_excess(watch, ranges[REPEATS], repeats, SHORTEST_STUCK) if has_moved else 0.0


@step
def gap_excess(watch: Record, ranges: Records, gap: float) -> float:
    return _run_excess(watch, ranges[GAP], gap, SHORTEST_GAP)


@step
def starts_mute(watch: Record) -> bool:
    starts: bool = watch.gap > 0 and watch.grace >= MUTE
    return starts


@step
def strongest(watch: Record, ranges: Records, now: Floats) -> tuple[float, int]:
    """The largest excess, and the measure to blame.

    A gap, a stuck sensor and an extreme value disturb the other measures, so they take the blame.
    """
    is_muted = watch.muted > 0 or starts_mute(watch)
    extreme = _excess(watch, ranges, VALUE, now[VALUE])
    excess, blamed = extreme, VALUE
    for which in range(VALUE + 1, VALUE + 1 if is_muted else REPEATS):
        candidate = _excess(watch, ranges, which, now[which])
        if candidate > excess:
            excess, blamed = candidate, which
    stuck, missing = stuck_excess(watch, ranges, now[REPEATS]), gap_excess(watch, ranges, now[GAP])
    if missing >= 1:
        blamed = GAP
    elif stuck >= 1 or (stuck > 0 and now[REPEATS] > CHANCE_REPEATS):
        blamed = REPEATS
    elif extreme >= 1 or now[VALUE] != now[TAME]:
        blamed = VALUE
    return max(excess, stuck, missing), blamed
