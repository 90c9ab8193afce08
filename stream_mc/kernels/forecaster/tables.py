"""The count tables. Each regression vector that has occurred has a row, which corrects the
linear model for that kind of moment. An unseen vector borrows from its neighbours."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.forecaster.features import FEATURES, GUESS, LEVEL, SINCE_PEAK, span
from stream_mc.kernels.index import ABSENT, find, find_or_add
from stream_mc.kernels.lanes import Lanes, load, store, total
from stream_mc.kernels.neighbours import epanechnikov
from stream_mc.kernels.scale import bend, clip
from stream_mc.kernels.stack import copy

VECTORS = [  # bins to an octave, and the readings that are binned
    (1.65, [span(1, 2), span(2, 3)]),
    (0.85, [span(1, 2), span(2, 3), span(3, 4), span(5, 6)]),
    (1.2, [span(1, 17), span(15, 31), GUESS]),
    (0.56, [span(1, 3), span(7, 15), span(15, 31), span(31, 63), LEVEL]),
    (2.35, [LEVEL, SINCE_PEAK, GUESS]),
    (1.2, [span(1, 2), span(7, 15), LEVEL, SINCE_PEAK, GUESS]),
    (1.1, [span(1, 7), span(3, 7), span(31, 63), SINCE_PEAK]),
]
TABLES = len(VECTORS)
MAX_AXES = max(len(axes) for _, axes in VECTORS)
_FINENESS = np.array([fineness for fineness, _ in VECTORS])
_AXES = np.array([axes + [-1] * (MAX_AXES - len(axes)) for _, axes in VECTORS])
AXIS_BITS = 8
FARTHEST_BIN = 100.0

BANDWIDTH = 2.5
"""In bins."""
NEIGHBOUR_COUNT = 4.0
"""A neighbour weighs as much as its count, up to this."""
PRIOR_COUNT = 1.25
"""The weight, beside the neighbours, of a row that corrects nothing."""

# A row learns at the rate SLOPE_RATE / sqrt(count + RATE_DELAY), which MAX_COUNT keeps above zero.
SLOPE_RATE = 2.0
RATE_DELAY = 5.0
MAX_COUNT = 20000.0
ERROR_LIMIT = 4.0
TRUST_RATE = 0.16
SPREAD_MEMORY = 32.0
SPREAD_PRIOR = 2.0

ROW = np.dtype(
    [
        ("slopes", "f4", (FEATURES,)),
        ("count", "f4"),
        ("trust", "f4"),  # added to the table's weight in the mix
        ("spread", "f4"),  # the mean absolute error of forecasts made here, in units
        ("visited", "u4"),  # the number of the last sample it counted, modulo 2**32
    ]
)
VISIT = np.dtype(
    [("borrowed", ROW), ("has_neighbours", "i8"), ("key", "i8"), ("row", "i8"), ("move", "f8")]
)
"""One table's part in one prediction."""


@inlined
def _position(readings: Floats, table: int, axis: int) -> float:
    """Where a reading lies along a table's axis, in bins."""
    return clip(_FINENESS[table] * bend(readings[_AXES[table, axis]]), FARTHEST_BIN)


@inlined
def _key(readings: Floats, table: int) -> int:
    key = table << (AXIS_BITS * MAX_AXES)
    for axis in range(MAX_AXES):
        if _AXES[table, axis] >= 0:
            key += int(_position(readings, table, axis) + FARTHEST_BIN + 1.5) << (AXIS_BITS * axis)
    return key


@inlined
def _borrow(
    index: Ints, rows: Records, readings: Floats, table: int, spread: float, visit: Record
) -> None:
    """Make up a row from those one bin away, with Epanechnikov weights on their distances."""
    key, row, squared = visit.key, visit.borrowed, 0.0
    for axis in range(MAX_AXES):
        if _AXES[table, axis] >= 0:
            position = _position(readings, table, axis)
            squared += (position - math.floor(position + 0.5)) ** 2
    row.slopes[:] = 0
    slopes, weights, spreads = load(row.slopes, FEATURES), PRIOR_COUNT, PRIOR_COUNT * spread
    for axis in range(MAX_AXES):
        if _AXES[table, axis] >= 0:
            position = _position(readings, table, axis)
            offset = position - math.floor(position + 0.5)
            for side in (-1, 1):
                closeness = epanechnikov(squared - 2 * side * offset + 1, BANDWIDTH * BANDWIDTH)
                near = find(index, key + (side << (AXIS_BITS * axis))) if closeness > 0 else ABSENT
                if near != ABSENT:
                    weight = closeness * min(rows[near].count, NEIGHBOUR_COUNT)
                    slopes += load(rows[near].slopes, FEATURES) * weight
                    spreads += rows[near].spread * weight
                    weights += weight
    store(row.slopes, slopes * (1 / weights))
    row.count, row.trust, row.spread = 0, 0, spreads / weights
    visit.has_neighbours = weights > PRIOR_COUNT


@inlined
def locate(index: Ints, rows: Records, readings: Floats, spread: float, visits: Records) -> None:
    """Find or make up each table's row. `spread` is the usual one.

    Each stage goes through all the tables, so that their cache misses overlap.
    """
    for table in range(TABLES):
        visits[table].key = _key(readings, table)
    any_absent = False
    for table in range(TABLES):
        visits[table].row = find(index, visits[table].key)
        any_absent |= visits[table].row == ABSENT
    for table in range(TABLES if any_absent else 0):
        if visits[table].row == ABSENT:
            _borrow(index, rows, readings, table, spread, visits[table])


@inlined
def consult(rows: Records, features: Lanes, visit: Record) -> tuple[float, float]:
    """Set the visit's move, and return its row's trust and spread."""
    row = visit.borrowed if visit.row == ABSENT else rows[visit.row]
    visit.move = total(load(row.slopes, FEATURES) * features)
    return row.trust, row.spread


@inlined
def learn(
    index: Ints,
    rows: Records,
    visit: Record,
    direction: Lanes,
    left: float,
    error: float,
    nudge: float,
    now: int,
) -> None:
    """Count a visit. `left` is what the tables had to explain, and `error` what they did not.

    The slopes learn to explain it alone. The trust follows the `nudge`, which is the mix's error.
    """
    if visit.row == ABSENT:
        visit.row = find_or_add(index, visit.key)
        copy(rows[visit.row], visit.borrowed)
    row = rows[visit.row]
    row.count, row.visited = min(row.count + 1, MAX_COUNT), now
    rate = SLOPE_RATE / math.sqrt(row.count + RATE_DELAY)
    blame = clip(left - visit.move, ERROR_LIMIT)
    store(row.slopes, load(row.slopes, FEATURES) + direction * (blame * rate))
    row.trust += TRUST_RATE * rate * nudge * visit.move
    size = min(abs(error), 4 * ERROR_LIMIT)
    row.spread += (size - row.spread) / min(row.count + SPREAD_PRIOR, SPREAD_MEMORY)
