"""The usual range of a measure, from its extremes in each block of the past.

When all blocks are in use, they merge in pairs until they span enough, and after that the oldest is
dropped. So nothing is remembered for ever, however large it was.
"""

import math

from stream_mc._common.arrays import Floats, Record
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.detector.kinds import LEVEL_MARGIN
from stream_mc.kernels.detector.layout import BLOCKS, SHORT_WINDOW


@kernel
def _make_way(usual: Record, span: float) -> None:
    """Begin a block. A range without any age begins anew."""
    is_merging = BLOCKS * usual.length < span
    usual.block, usual.filled = usual.block + 1, 0
    if not usual.age:
        usual.block, usual.length = 0, SHORT_WINDOW
    elif usual.block == BLOCKS:
        usual.block = BLOCKS // 2 if is_merging else BLOCKS - 1
        usual.length *= 1 + is_merging
        for block in range(usual.block):
            older, newer = (2 * block, 2 * block + 1) if is_merging else (block + 1, block + 1)
            usual.lows[block] = min(usual.lows[older], usual.lows[newer])
            usual.highs[block] = max(usual.highs[older], usual.highs[newer])
    usual.lows[usual.block], usual.highs[usual.block] = math.inf, -math.inf


@inlined
def learn(usual: Record, value: float, span: float) -> None:
    if usual.filled >= usual.length or not usual.age:
        _make_way(usual, span)
    usual.lows[usual.block] = min(usual.lows[usual.block], value)
    usual.highs[usual.block] = max(usual.highs[usual.block], value)
    usual.filled += 1
    usual.age += 1


@inlined
def steady_rise(usual: Record) -> float:
    """For each sample, if every block lay above the one before, as a meter's do. Otherwise 0."""
    rises = usual.block > 0
    for block in range(usual.block):
        rises &= usual.lows[block + 1] >= usual.highs[block]
    samples = usual.block * usual.length + usual.filled
    return float((usual.highs[usual.block] - usual.lows[0]) / samples) if rises else 0.0


@inlined
def _first_and_third(values: Floats, count: int, sign: float) -> tuple[float, float]:
    """The values that come first and third when `sign * values` is sorted downwards."""
    first = second = third = -math.inf
    for block in range(count):
        value = sign * values[block]
        third = max(third, min(second, value))
        second = max(second, min(first, value))
        first = max(first, value)
    return sign * first, sign * third


@inlined
def refresh(usual: Record, is_trusting: bool, is_signed: bool) -> None:
    """Set the edges at what three blocks have reached, or any if `is_trusting`.

    What fewer have reached moves an edge by up to a level's margin.
    """
    lowest, low = _first_and_third(usual.lows, usual.block + 1, -1.0)
    highest, high = _first_and_third(usual.highs, usual.block + 1, 1.0)
    if is_trusting or not low <= high:
        low, high = lowest, highest
    stretch = LEVEL_MARGIN * (high - low)
    usual.low, usual.high = max(lowest, low - stretch), min(highest, high + stretch)
    usual.width = high - low * is_signed
