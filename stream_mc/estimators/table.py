"""Rows behind the shared hash index: their growth, their eviction and their saving."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints, Records
from stream_mc.kernels import index
from stream_mc.storage import Snapshot, expect

FIRST_ROWS = 32
EVICTED_SHARE = 0.25
_CACHE_LINE = 64


def aligned_zeros(length: int, dtype: np.dtype[Any]) -> Records:
    """Zeros that start on a cache line."""
    size = length * dtype.itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return memory[start : start + size].view(dtype)


def aligned(array: Records) -> Records:
    """A copy that starts on a cache line."""
    copy = aligned_zeros(len(array), array.dtype)
    copy[:] = array
    return copy


def _rows_within(max_bytes: float, layout: np.dtype[Any]) -> int:
    return int(max_bytes // (layout.itemsize + index.BYTES_PER_ROW)) - 1


class Table:
    """A model's `rows` and the `index` that finds them, within `max_bytes`.

    A kernel stops when it lacks room for one more sample; its caller then calls `make_room` and
    resumes. Eviction therefore falls on the same sample however the stream is chunked.
    """

    index: Ints
    rows: Records

    def __init__(self, layout: np.dtype[Any], max_bytes: float) -> None:
        self.max_rows = _rows_within(max_bytes, layout)
        self.evicted = 0
        self._fill(np.zeros(0, np.int64), np.zeros(0, layout), FIRST_ROWS)

    def __len__(self) -> int:
        return int(self.index[-1, 0])

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + self.rows.nbytes

    @property
    def used(self) -> Records:
        """The rows in use, as a view."""
        return self.rows[: len(self)]

    @property
    def keys(self) -> Ints:
        """The key of each row in use."""
        keys = np.empty(len(self) + 1, np.int64)
        keys[self.index[:-1, 1]] = self.index[:-1, 0]
        return keys[1:]

    def make_room(self, needed: int, usefulness: Callable[[], Floats]) -> None:
        """Grow, or at the size limit drop the least useful quarter of the rows.

        Rows that are equally useful stay or go together.
        """
        if len(self) + needed <= self.max_rows:
            self._fill(self.keys, self.used, max(2 * len(self.rows), len(self) + needed))
            return
        worth = self._worth(usefulness())
        kept = min(int((1 - EVICTED_SHARE) * self.max_rows), self.max_rows - needed)
        last = min(len(self) - kept, len(self) - 1)
        keep = worth > np.partition(worth, last)[last]
        self.evicted += len(self) - int(keep.sum())
        self._fill(self._kept_keys(keep), self.used[keep], self.max_rows)

    def limit(self, max_bytes: float, usefulness: Callable[[], Floats]) -> None:
        """Change the size limit, and shrink to it."""
        self.max_rows = _rows_within(max_bytes, self.rows.dtype)
        if len(self.rows) > self.max_rows:
            self.make_room(0, usefulness)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What `restore` needs. The index is not saved, since the keys rebuild it."""
        return {"keys": self.keys, "rows": self.used, "evicted": np.array(self.evicted, np.int64)}

    def restore(self, snapshot: Snapshot) -> None:
        keys = snapshot.array("keys", np.int64, None)
        expect(len(keys) <= self.max_rows, "it has more rows than max_size allows")
        self._fill(keys, snapshot.array("rows", self.rows.dtype, len(keys)), 0)
        expect(len(self) == len(keys), "a key is repeated")
        self.evicted = int(snapshot.array("evicted", np.int64))
        expect(0 <= self.evicted < 2**62, "a counter is out of range")

    def __getstate__(self) -> tuple[int, int, Ints, Records]:
        return self.max_rows, self.evicted, self.keys, self.used

    def __setstate__(self, state: tuple[int, int, Ints, Records]) -> None:
        self.max_rows, self.evicted, keys, rows = state
        self._fill(keys, rows, 0)

    def _fill(self, keys: Ints, rows: Records, capacity: int) -> None:
        capacity = min(max(capacity, len(keys) + FIRST_ROWS), self.max_rows)
        slots = np.zeros((index.SLOTS_PER_ROW * capacity + 1, 2), np.int64)
        slots[-1, 1] = capacity
        if len(keys):
            index.add_all(slots, keys)
        filled = aligned_zeros(capacity, rows.dtype)
        filled[: len(rows)].view(np.uint8)[:] = rows.view(np.uint8)  # records go field by field
        self.index, self.rows = slots, filled

    def _worth(self, usefulness: Floats) -> Floats:
        return usefulness

    def _kept_keys(self, keep: Flags) -> Ints:
        return self.keys[keep]


class Tree(Table):
    """A table keyed by `index.edge(parent, symbol)`. No node is evicted before its children."""

    @property
    def parents(self) -> Ints:
        return (self.keys >> index.SYMBOL_BITS) - 1

    @property
    def symbols(self) -> Ints:
        return self.keys & np.int64(2**index.SYMBOL_BITS - 1)

    @property
    def depths(self) -> Ints:
        """How many edges lead to each node."""
        depths = np.ones(len(self), np.int64)
        index.add_parents(self.parents, depths)
        return depths

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        parents = self.parents
        in_order = (parents >= index.ROOT) & (parents < np.arange(len(self)))
        expect(in_order.all(), "a node precedes its parent")

    def _worth(self, usefulness: Floats) -> Floats:
        lifted = np.array(usefulness, np.float64)
        index.lift_to_parents(self.parents, lifted)
        return lifted

    def _kept_keys(self, keep: Flags) -> Ints:
        renumbered: Ints = np.append(np.cumsum(keep), 0)  # new row numbers plus one; ROOT is last
        return renumbered[self.parents[keep]] << index.SYMBOL_BITS | self.symbols[keep]
