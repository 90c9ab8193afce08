"""The usual range of a measure, from its extremes in each block of the past.

Blocks start short. Whenever they are all in use they merge in pairs, until they have their full
length; from then on the oldest is dropped. So nothing is remembered for ever, however large.
"""

import math

import numpy as np

from stream_mc.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import step

BLOCKS = 32
FIRST_LENGTH = 16
FULL_LENGTH = 1024
MEMORY = BLOCKS * FULL_LENGTH
STRETCH = 1.0
"""What fewer than three blocks hold moves an edge by at most this many widths of the range."""

RANGE = np.dtype(
    [("low", "f8"), ("high", "f8"), ("lows", "f8", (BLOCKS,)), ("highs", "f8", (BLOCKS,))]
)


@step
def include(usual: Record, block: int, value: float) -> None:
    usual.lows[block] = min(usual.lows[block], value)
    usual.highs[block] = max(usual.highs[block], value)


@step
def _first_and_third(values: Floats, last: int, sign: float) -> tuple[float, float]:
    """The largest and third largest of `sign * values`, up to the block `last`."""
    first = second = third = -math.inf
    for block in range(last + 1):
        value = sign * values[block]
        third = max(third, min(second, value))
        second = max(second, min(first, value))
        first = max(first, value)
    return sign * first, sign * third


@step
def refresh(usual: Record, block: int, trusting: bool) -> None:
    """Set `low` and `high`. Unless `trusting`, it takes three blocks to make anything usual."""
    lowest, low = _first_and_third(usual.lows, block, -1.0)
    highest, high = _first_and_third(usual.highs, block, 1.0)
    if trusting:
        usual.low, usual.high = lowest, highest
    else:
        reach = STRETCH * (high - low)
        usual.low, usual.high = max(lowest, low - reach), min(highest, high + reach)


@step
def _make_way(usual: Record, merging: bool) -> None:
    kept = BLOCKS // 2 if merging else BLOCKS - 1
    for block in range(kept):
        older, newer = (2 * block, 2 * block + 1) if merging else (block + 1, block + 1)
        usual.lows[block] = min(usual.lows[older], usual.lows[newer])
        usual.highs[block] = max(usual.highs[older], usual.highs[newer])
    for block in range(kept, BLOCKS):
        usual.lows[block], usual.highs[block] = math.inf, -math.inf


@step
def advance(calendar: Record, ranges: Records) -> None:
    """Count one sample into `calendar.block`, which has `filled` of its `length` samples."""
    if calendar.filled == calendar.length:
        calendar.filled = 0
        calendar.block += 1
    if calendar.block == BLOCKS:
        merging = calendar.length < FULL_LENGTH
        for usual in ranges:
            _make_way(usual, merging)
        calendar.block = BLOCKS // 2 if merging else BLOCKS - 1
        calendar.length *= 2 if merging else 1
    calendar.filled += 1
