"""The hash index that every model shares, from an int64 key to a row number.

An index is an `(n + 1, 2)` array. Its first `n` lines are the slots of an open-addressed table,
each a key and its row number plus one, or zeros. The last line holds the number of rows in use
and the number there is room for. Rows are numbered in the order they were added.

A prefix tree is the same index keyed by `edge(parent, symbol)`.
"""

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.kernels.compiler import brief_kernel, inlined, kernel

ABSENT = -1
ROOT = -1
SYMBOL_BITS = 32
SLOTS_PER_ROW = 2
BYTES_PER_ROW = SLOTS_PER_ROW * 16

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inlined
def _slot(index: Ints, key: int) -> np.uint64:
    """Where the key is, or else the empty slot where it belongs."""
    slots = np.uint64(len(index) - 1)
    mixed = np.uint64(key) * _GOLDEN_RATIO
    mixed = (mixed ^ (mixed >> _HALF)) * _GOLDEN_RATIO
    slot = (mixed >> _HALF) * slots >> _HALF
    while index[slot, 0] != key and index[slot, 1] != 0:
        slot = slot + np.uint64(1) if slot + np.uint64(1) < slots else np.uint64(0)
    return slot


@inlined
def find(index: Ints, key: int) -> int:
    """The key's row, or ABSENT."""
    row: int = index[_slot(index, key), 1] - 1
    return row


@inlined
def find_or_add(index: Ints, key: int) -> int:
    """The key's row. A new key takes the next row, which is all zeros; check `room` first."""
    slot = _slot(index, key)
    if index[slot, 1] == 0:
        index[-1, 0] += 1
        index[slot, 0], index[slot, 1] = key, index[-1, 0]
    row: int = index[slot, 1] - 1
    return row


@inlined
def room(index: Ints) -> int:
    """How many more keys fit."""
    free: int = index[-1, 1] - index[-1, 0]
    return free


@inlined
def edge(parent: int, symbol: int) -> int:
    """The key of a tree node's child. `parent` is a row or ROOT, and 0 <= symbol < 2**32."""
    return (parent + 1) << SYMBOL_BITS | symbol


@brief_kernel
def add_all(index: Ints, keys: Ints) -> None:
    for key in keys:
        find_or_add(index, key)


@kernel
def lift_to_parents(parents: Ints, usefulness: Floats) -> None:
    """Make each tree node as useful as its most useful descendant. Children follow parents."""
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] != ROOT:
            usefulness[parents[node]] = max(usefulness[parents[node]], usefulness[node])


@kernel
def add_parents(parents: Ints, values: Ints) -> None:
    """Turn each tree node's value into the sum along its path from the root."""
    for node in range(len(parents)):
        if parents[node] != ROOT:
            values[node] += values[parents[node]]
