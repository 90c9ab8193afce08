"""What the anomaly detector measures at each sample. Nothing here writes to a model.

`watch` is the detector's state, and `past` a ring of its last WINDOW moments. A long mean is the
mean of four shorter ones from that ring. Unlike a running total it gathers no rounding, and a
wild sample leaves no trace in it.
"""

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector import rarity
from stream_mc.kernels.scale import octaves
from stream_mc.kernels.stack import scratch

WINDOW = 64
WILD = 32.0
"""A sample is wild if it is this many times the usual range away from that range."""
UNIT = 3.0
"""Bins are equal within this many scales of zero, and grow with the distance beyond it."""
SHAPE_BINS, STATE_BINS = 4.0, 3.0
"""How many bins a UNIT has, in each of the two regression vectors."""

MEASURES, TABLES = 12, 2
VALUE, MEDIAN, KINK, JUMP, MEAN_4, MEAN_16, MEAN_64, NOISE = range(8)
SHAPE, STATE, REPEATS, GAP = range(8, MEASURES)

# The parts of a moment that only serve later ones. TAME is the sample, with glitches bridged.
TAME, NOISE_1, NOISE_4, NOISE_16, SHAPE_1, SHAPE_4, STATE_1, STATE_4 = range(MEASURES, MEASURES + 8)
PARTS = STATE_4 + 1

_VECTORS = np.dtype([("changes", "f8", (3,)), ("levels", "f8", (2,))])


@inlined
def ago(watch: Record, past: Floats, lag: int, part: int) -> float:
    value: float = past[(watch.learned - lag) & (WINDOW - 1), part]
    return value


@inlined
def _mean_of_four(watch: Record, past: Floats, now: Floats, part: int, spacing: int) -> float:
    newer: float = now[part] + ago(watch, past, spacing, part)
    older = ago(watch, past, 2 * spacing, part) + ago(watch, past, 3 * spacing, part)
    return 0.25 * (newer + older)


@inlined
def _is_wild(ranges: Records, y: float) -> bool:
    """The median's range is blind to lone glitches, and the mean's to those that were bridged."""
    wild = False
    for which in (MEDIAN, MEAN_4):
        low, high = ranges[which].low, ranges[which].high
        reach = WILD * (high - low)
        wild |= reach > 0 and not low - reach <= y <= high + reach
    return wild


@inlined
def is_glitch(watch: Record, past: Floats, ranges: Records, y: float) -> bool:
    """A glitch is a wild sample that follows a sound one, or repeats as an error code does."""
    last = ago(watch, past, 1, VALUE)
    return _is_wild(ranges, y) and (y == last or not _is_wild(ranges, last))


@inlined
def _read(watch: Record, past: Floats, ranges: Records, y: float, now: Floats) -> None:
    last, before = ago(watch, past, 1, VALUE), ago(watch, past, 2, VALUE)
    now[TAME] = ago(watch, past, 1, TAME) if is_glitch(watch, past, ranges, y) else y
    now[VALUE] = y
    now[MEDIAN] = max(min(last, before), min(max(last, before), y))
    now[REPEATS] = watch.repeats + 1 if y == last else 0
    now[GAP] = watch.gap


@inlined
def _smooth(watch: Record, past: Floats, ranges: Records, now: Floats) -> None:
    """A smooth signal has a kink where samples are lost. Unless that is usual, it is no noise."""
    last = ago(watch, past, 1, TAME)
    now[KINK] = (now[TAME] - last) - (last - ago(watch, past, 2, TAME))
    now[JUMP] = now[TAME] - ago(watch, past, 1, MEAN_64)
    now[MEAN_4] = _mean_of_four(watch, past, now, TAME, 1)
    now[MEAN_16] = _mean_of_four(watch, past, now, MEAN_4, 4)
    now[MEAN_64] = _mean_of_four(watch, past, now, MEAN_16, 16)
    is_torn = max(now[GAP], ago(watch, past, 1, GAP)) > ranges[GAP].floor + ranges[GAP].width
    now[NOISE_1] = ago(watch, past, 1, NOISE) if is_torn else abs(now[KINK])
    now[NOISE_4] = _mean_of_four(watch, past, now, NOISE_1, 1)
    now[NOISE_16] = _mean_of_four(watch, past, now, NOISE_4, 4)
    now[NOISE] = _mean_of_four(watch, past, now, NOISE_16, 16)


@inlined
def _place(watch: Record, past: Floats, now: Floats, changes: Floats, levels: Floats) -> None:
    """The regression vectors: three changes that span the window, and two levels."""
    unit = UNIT * watch.scale
    newer = now[TAME]
    for axis, lag in enumerate((WINDOW // 4, WINDOW // 2, WINDOW)):
        older = ago(watch, past, lag, TAME)
        changes[axis] = rarity.position((newer - older) / unit, SHAPE_BINS)
        newer = older
    mean_32 = 0.5 * (now[MEAN_16] + ago(watch, past, 16, MEAN_16))
    levels[0] = rarity.position((now[TAME] - watch.centre) / unit, STATE_BINS)
    levels[1] = rarity.position((mean_32 - watch.centre) / unit, STATE_BINS)


@inlined
def most_bits(watch: Record) -> float:
    """The rarity of a vector that has never been seen."""
    return octaves(min(watch.learned, rarity.FADE) + 2.0)


@inlined
def _bits(watch: Record, index: Ints, rows: Records, table: int, vector: Floats) -> float:
    seen = rarity.familiarity(index, rows, watch.number, table, vector, watch.learned)
    return max(most_bits(watch) - octaves(1 + seen), 0.0)


@inlined
def measure(
    watch: Record, past: Floats, ranges: Records, index: Ints, rows: Records, y: float, out: Record
) -> None:
    """Fill `out` with the moment of `y` and the keys of its two vectors."""
    now, vectors = out.moment, scratch(_VECTORS)
    _read(watch, past, ranges, y, now)
    _smooth(watch, past, ranges, now)
    _place(watch, past, now, vectors.changes, vectors.levels)
    out.keys[0] = rarity.key_of(watch.number, SHAPE, vectors.changes)
    now[SHAPE_1] = _bits(watch, index, rows, SHAPE, vectors.changes)
    now[SHAPE_4] = _mean_of_four(watch, past, now, SHAPE_1, 1)
    now[SHAPE] = _mean_of_four(watch, past, now, SHAPE_4, 4)
    out.keys[1] = rarity.key_of(watch.number, STATE, vectors.levels)
    now[STATE_1] = _bits(watch, index, rows, STATE, vectors.levels)
    now[STATE_4] = _mean_of_four(watch, past, now, STATE_1, 1)
    now[STATE] = _mean_of_four(watch, past, now, STATE_4, 4)
