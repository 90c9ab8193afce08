"""The usual range of a measure, from its extremes in each block of the past.

When all blocks are in use, they merge in pairs if the stream is old enough for longer ones, and
otherwise the oldest is dropped. So nothing is remembered for ever, however large it was.
"""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import inlined

BLOCKS = 32
FIRST_LENGTH = 16
LEAST_MEMORY, MOST_MEMORY = 4096, 32_768
REMEMBERED_SHARE = 0.25
"""Blocks merge while they span less than this share of the stream, within the two limits."""
STRETCH = 0.5
"""What fewer than three blocks hold moves an edge by at most this many widths."""

RANGE = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("floor", "f8"),  # before any stretching, the range is `width` from here
        ("width", "f8"),
        ("lows", "f8", (BLOCKS,)),  # of each block, oldest first
        ("highs", "f8", (BLOCKS,)),
    ]
)
CALENDAR = [("block", "i8"), ("length", "i8"), ("filled", "i8")]
"""The fields that `advance` keeps: the current block has `filled` of its `length` samples."""


@inlined
def include(usual: Record, block: int, value: float) -> None:
    usual.lows[block] = min(usual.lows[block], value)
    usual.highs[block] = max(usual.highs[block], value)


@inlined
def _first_and_third(values: Floats, sign: float) -> tuple[float, float]:
    """The values that come first and third when `sign * values` is sorted downwards."""
    first = second = third = -math.inf
    for block in range(BLOCKS):
        value = sign * values[block]
        third = max(third, min(second, value))
        second = max(second, min(first, value))
        first = max(first, value)
    return sign * first, sign * third


@inlined
def extremes(usual: Record) -> tuple[float, float]:
    """What any block has reached."""
    return _first_and_third(usual.lows, -1.0)[0], _first_and_third(usual.highs, 1.0)[0]


@inlined
def refresh(usual: Record, trusting: bool) -> None:
    """Set the edges. Unless `trusting`, it takes three blocks to make anything usual."""
    lowest, low = _first_and_third(usual.lows, -1.0)
    highest, high = _first_and_third(usual.highs, 1.0)
    if trusting:
        low, high = lowest, highest
    usual.floor, usual.width = low, high - low
    usual.low = max(lowest, low - STRETCH * usual.width)
    usual.high = min(highest, high + STRETCH * usual.width)


@inlined
def _make_way(usual: Record, merging: bool) -> None:
    kept = BLOCKS // 2 if merging else BLOCKS - 1
    for block in range(kept):
        older, newer = (2 * block, 2 * block + 1) if merging else (block + 1, block + 1)
        usual.lows[block] = min(usual.lows[older], usual.lows[newer])
        usual.highs[block] = max(usual.highs[older], usual.highs[newer])
    for block in range(kept, BLOCKS):
        usual.lows[block], usual.highs[block] = math.inf, -math.inf


@inlined
def advance(calendar: Record, ranges: Records, age: int) -> None:
    """Count one more sample into the current block, of a stream that is `age` samples old."""
    if calendar.filled == calendar.length:
        calendar.filled = 0
        calendar.block += 1
    if calendar.block == BLOCKS:
        memory = min(max(REMEMBERED_SHARE * age, LEAST_MEMORY), MOST_MEMORY)
        merging = BLOCKS * calendar.length < memory
        for usual in ranges:
            _make_way(usual, merging)
        calendar.block = BLOCKS // 2 if merging else BLOCKS - 1
        calendar.length *= 2 if merging else 1
    calendar.filled += 1
