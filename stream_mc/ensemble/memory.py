"""The array of `kernels.memory`: its making, its growth and its checks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Ints
from stream_mc.kernels.memory import BLOCK_BITS, LEVELS, TOTALS
from stream_mc.storage import expect

SMALLEST_CAPACITY, FIRST_CAPACITY = 64, 128


def blank(capacity: int = FIRST_CAPACITY) -> Floats:
    memory = np.full(capacity * 3 // 2 + TOTALS, np.nan)
    memory[-TOTALS:] = 0
    return memory


def capacity(memory: Floats) -> int:
    return (len(memory) - TOTALS) * 2 // 3


def room(memory: Floats, now: int, largest: int) -> int:
    """How many more samples a memory may take before it must be `grown`."""
    return 2**62 if capacity(memory) >= largest else capacity(memory) * 3 // 4 - now


def resized(memory: Floats, now: int, size: int) -> Floats:
    """A memory of another capacity, with as much as fits of what came before `now`."""
    other = blank(size)
    other[-TOTALS:] = memory[-TOTALS:]
    for level in range(LEVELS):
        carry(ring(memory, level), ring(other, level), now >> BLOCK_BITS * level)
    return other


def grown(memory: Floats) -> Floats:
    """A memory of twice the capacity, for one whose rings have not come round yet."""
    return resized(memory, capacity(memory), 2 * capacity(memory))


def ring(memory: Floats, level: int) -> Floats:
    """One level, as a view."""
    size = capacity(memory)
    return memory[size + (level - 1) * size // 8 :][: size // 8] if level else memory[:size]


def window(memory: Floats, checkpoint: int, stop: int) -> Ints:
    """The places of the samples that can be read at a checkpoint, and of the rest before `stop`."""
    size = capacity(memory)
    return np.arange(max(checkpoint - size * 3 // 4, 0), stop) % size


def carry(source: NDArray[Any], target: NDArray[Any], count: int) -> None:
    """Copy the latest of `count` items from one ring to another."""
    start = max(count - min(len(source), len(target)), 0)
    while start < count:
        rest, room = source[start % len(source) :], target[start % len(target) :]
        n = min(count - start, len(rest), len(room))
        room[:n], start = rest[:n], start + n


def checked(memory: Floats, largest: int) -> Floats:
    """A memory from a file."""
    size = capacity(memory)
    fits = SMALLEST_CAPACITY <= size <= largest and size.bit_count() == 1
    expect(fits and len(memory) == len(blank(size)), "its memory has the wrong size")
    return memory
