"""The classifier's tree: what it drops when it is full, and its counts as a table."""

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Ints
from stream_mc.estimators.binned import Transitions
from stream_mc.estimators.table import Tree
from stream_mc.kernels import index
from stream_mc.kernels.classifier import contexts
from stream_mc.kernels.classifier.contexts import DWELL, EMPTY, PREVIOUS
from stream_mc.kernels.classifier.history import MAX_ORDER
from stream_mc.storage import Snapshot, expect


class ContextTree(Tree):
    """A tree of `contexts.NODE`. A label's cell in the empty context stays while the label does."""

    def __init__(self, max_bytes: float) -> None:
        super().__init__(contexts.NODE, max_bytes)
        self._fill(np.zeros(1, np.int64), np.zeros(1, contexts.NODE), 0)

    @property
    def label_cells(self) -> Ints:
        """The cell of each label in the empty context."""
        return np.flatnonzero((self.parents == EMPTY) & self._is_cell)

    def grow_or_prune(self, needed: int, now: int) -> None:
        before = self.evicted
        self.make_room(needed, lambda: self._usefulness(now))
        if self.evicted > before:
            self._recount()

    def renumber(self, symbols: Ints) -> None:
        """Give each label a new symbol. Drop all that involves one whose symbol is negative."""
        old = self.symbols
        named = np.flatnonzero((old < DWELL) & (self.parents != index.ROOT))
        labels = old[named] % PREVIOUS
        dropped = np.zeros(len(self), np.int64)
        dropped[named] = symbols[labels] < 0
        index.add_parents(self.parents, dropped)
        keep = dropped == 0
        shifts = np.zeros_like(old)
        shifts[named] = symbols[labels] - labels
        self.evicted += len(self) - int(keep.sum())
        self._fill(self._kept_keys(keep) + shifts[keep], self.used[keep], len(self.rows))
        self._recount()

    def transitions(self, order: int) -> Transitions:
        parents, symbols = self.parents, self.symbols
        side_edges = (symbols >= PREVIOUS).astype(np.int64)
        index.add_parents(parents, side_edges)
        cells = np.flatnonzero((self.depths == order + 2) & (side_edges == 0))
        nodes, row = np.unique(parents[cells], return_inverse=True)
        vectors = np.empty((len(nodes), order), np.int64)
        for axis in reversed(range(order)):
            vectors[:, axis], nodes = symbols[nodes], parents[nodes]
        return Transitions(vectors, row, symbols[cells], self.used["count"][cells].astype(float))

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        has_one_root = self.keys[EMPTY] == 0 and (self.parents[EMPTY + 1 :] >= EMPTY).all()
        expect(has_one_root, "its tree has no single root")
        cells, labels = self._is_cell, self.symbols[self.label_cells]
        named = self.symbols[1:][self.symbols[1:] < DWELL] % PREVIOUS
        in_order = np.array_equal(labels, np.arange(len(labels)))
        expect(in_order and (named < len(labels)).all(), "a symbol is out of range")
        nodes = self.used
        expect((self.depths <= MAX_ORDER + 2).all(), "its tree is too deep")
        expect((nodes["count"][cells] > 0).all() and nodes["streak"].min() >= 0, "a count is wrong")
        numbers = np.column_stack([nodes["weight"], nodes["total"], nodes["trust"]])
        positive = (nodes["total"][self.parents[cells]] > 0).all() and (nodes["weight"] >= 0).all()
        expect(np.isfinite(numbers).all() and positive, "a weight is invalid")
        contexts.link(nodes, self.parents, self.symbols)

    @property
    def _is_cell(self) -> Flags:
        is_cell: Flags = (self.symbols < PREVIOUS) & (self.parents != index.ROOT)
        return is_cell

    def _usefulness(self, now: int) -> Floats:
        """A cell's count over its age, halved for each label in its context."""
        age = now - self.used["visited"] + 1.0
        worth: Floats = self.used["count"] / age / (1 << self.depths)
        worth[self.label_cells] = np.inf
        return worth

    def _recount(self) -> None:
        """Make each context agree with the cells it has left."""
        nodes, parents, cells = self.used, self.parents, self._is_cell
        # A long-unseen label's weight may have been halved to nothing, and be all that is left.
        nodes["weight"][cells] = np.maximum(nodes["weight"][cells], np.finfo(float).tiny)
        nodes["total"] = np.bincount(parents[cells], nodes["weight"][cells], len(nodes))
        contexts.link(nodes, parents, self.symbols)
