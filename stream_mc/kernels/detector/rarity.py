"""How rarely a regression vector has been seen, from counts that fade."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.index import ABSENT, find, find_or_add
from stream_mc.kernels.scale import bend

FADE = 32_768.0
"""A count that is left alone for this many samples is halved."""

ROW = np.dtype([("count", "f8"), ("visited", "i8")])

CHANNEL_SHIFT = 32
"""Above these bits, a key holds the number of its channel."""
_AXIS_BITS = 8
_ORIGIN = 2 ** (_AXIS_BITS - 1)
_REACH = _ORIGIN - 2.0


@inlined
def position(value: float, bins_per_doubling: float) -> float:
    """Where a value, given in scales, lies on an axis whose whole numbers are the bins."""
    along: float = _ORIGIN + min(max(bins_per_doubling * bend(value), -_REACH), _REACH)
    return along


@inlined
def key_of(channel: int, table: int, vector: Floats) -> int:
    """The key of the row nearest to a vector of positions."""
    key = table
    for along in vector:
        key = key << _AXIS_BITS | int(along + 0.5)
    return channel << CHANNEL_SHIFT | key


@inlined
def _faded(row: Record, now: int) -> float:
    count: float = row.count * FADE / (FADE + (now - row.visited))
    return count


@inlined
def familiarity(
    index: Ints, rows: Records, channel: int, table: int, vector: Floats, now: int
) -> float:
    """The count at a vector, interpolated between the rows around it."""
    total = 0.0
    for corner in range(1 << len(vector)):
        key, weight = table, 1.0
        for axis in range(len(vector)):
            below, above = math.floor(vector[axis]), corner >> axis & 1
            key = key << _AXIS_BITS | below + above
            weight *= vector[axis] - below if above else 1 - (vector[axis] - below)
        row = find(index, channel << CHANNEL_SHIFT | key)
        if row != ABSENT:
            total += weight * _faded(rows[row], now)
    return total


@inlined
def count(index: Ints, rows: Records, key: int, now: int) -> None:
    row = rows[find_or_add(index, key)]
    row.count = _faded(row, now) + 1
    row.visited = now
