"""A signal's past in bounded space: its last samples, and ever coarser means of those before.

Level k holds the means of blocks of 8**k samples, in a ring. Level 0 has `capacity` places and
each other level an eighth of that. A block in which every sample is missing is NaN. A memory is
one flat array: the rings, and then each level's sum and count for the block that is not yet whole.

Positions count every sample from 0, the missing ones too.
"""

import math

from stream_mc._common.arrays import Floats
from stream_mc.kernels.compiler import inlined, kernel

LEVELS = 5
BLOCK_BITS = 3
TOTALS = 2 * LEVELS


@inlined
def capacity(memory: Floats) -> int:
    """The places of level 0: a power of two."""
    return (len(memory) - TOTALS) * 2 // 3


@inlined
def places(memory: Floats, level: int) -> int:
    return capacity(memory) >> BLOCK_BITS if level else capacity(memory)


@inlined
def _place(memory: Floats, level: int, block: int) -> int:
    size = places(memory, level)
    return (capacity(memory) + (level - 1) * size if level else 0) + (block & size - 1)


@inlined
def span(memory: Floats, level: int, now: int) -> int:
    """How many blocks before the position `now` may be read.

    A quarter of each ring is spare, so that they can still be read `capacity / 4` samples later.
    """
    return min(now >> BLOCK_BITS * level, places(memory, level) * 3 // 4)


@inlined
def recall(memory: Floats, level: int, block: int) -> float:
    value: float = memory[_place(memory, level, block)]
    return value


@inlined
def remember(memory: Floats, now: int, y: float) -> None:
    """Take the sample at the position `now`, which is NaN if it is missing."""
    totals, is_real = memory[len(memory) - TOTALS :], not math.isnan(y)
    memory[_place(memory, 0, now)] = y
    total, count = y if is_real else 0.0, 1.0 * is_real
    for level in range(1, LEVELS):
        total, count = total + totals[2 * level], count + totals[2 * level + 1]
        if now + 1 & (1 << BLOCK_BITS * level) - 1:
            totals[2 * level], totals[2 * level + 1] = total, count
            break
        totals[2 * level] = totals[2 * level + 1] = 0.0
        memory[_place(memory, level, now >> BLOCK_BITS * level)] = total / count


@kernel
def remember_all(memory: Floats, now: int, y: Floats) -> None:
    for t in range(len(y)):
        remember(memory, now + t, y[t])


@kernel
def pass_over(memory: Floats, now: int, n: int) -> None:
    """Take `n` missing samples from the position `now`, in bounded time."""
    totals, total, count = memory[len(memory) - TOTALS :], 0.0, 0.0
    for level in range(LEVELS):
        first, stop = now >> BLOCK_BITS * level, now + n >> BLOCK_BITS * level
        total, count = total + totals[2 * level], count + totals[2 * level + 1]
        if first == stop:
            totals[2 * level], totals[2 * level + 1] = total, count
            break
        totals[2 * level] = totals[2 * level + 1] = 0.0
        for block in range(max(first, stop - places(memory, level)), stop):
            memory[_place(memory, level, block)] = total / count if block == first else math.nan


@inlined
def level_holding(memory: Floats, now: int, lag: float) -> int:
    """The finest level that reaches `lag` samples back from `now`, or as far as any does."""
    for level in range(LEVELS - 1):
        blocks = span(memory, level, now)
        if blocks << BLOCK_BITS * level >= lag or blocks == now >> BLOCK_BITS * level:
            return level
    return LEVELS - 1


@inlined
def read(memory: Floats, level: int, now: int, lag: float) -> float:
    """The signal `lag` samples before `now`, between a level's blocks. NaN if it is not known."""
    size = 1 << BLOCK_BITS * level
    back = max((lag - now % size + (size - 1) / 2) / size, 1.0)
    whole = int(min(back, 1e9))
    if whole + (back > whole) > span(memory, level, now):
        return math.nan
    block = (now >> BLOCK_BITS * level) - whole
    value = recall(memory, level, block)
    if back > whole:
        value += (recall(memory, level, block - 1) - value) * (back - whole)
    return value
