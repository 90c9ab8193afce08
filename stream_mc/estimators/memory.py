"""The array of `kernels.memory`: its making, its growth and its checks."""

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.kernels.memory import LEVELS, TOTALS
from stream_mc.storage import expect

FIRST_CAPACITY, LARGEST_CAPACITY = 128, 16_384


def blank(capacity: int = FIRST_CAPACITY) -> Floats:
    return np.append(np.full(capacity * 3 // 2, np.nan), np.zeros(TOTALS))


def capacity(memory: Floats) -> int:
    return (len(memory) - TOTALS) * 2 // 3


def room(memory: Floats, now: int, largest: int) -> int:
    """How many more samples a memory may take before it must be `grown`."""
    return 2**62 if capacity(memory) >= largest else capacity(memory) * 3 // 4 - now


def grown(memory: Floats) -> Floats:
    """A memory of twice the capacity, for one whose rings have not come round yet."""
    size = capacity(memory)
    larger = blank(2 * size)
    larger[:size], larger[-TOTALS:] = memory[:size], memory[-TOTALS:]
    coarse = larger[2 * size : -TOTALS].reshape(LEVELS - 1, -1)
    coarse[:, : size // 8] = memory[size:-TOTALS].reshape(LEVELS - 1, -1)
    return larger


def checked(memory: Floats, largest: int) -> Floats:
    """A memory from a file."""
    size = capacity(memory)
    fits = FIRST_CAPACITY <= size <= largest and size.bit_count() == 1
    expect(fits and len(memory) == len(blank(size)), "its memory has the wrong size")
    return memory
