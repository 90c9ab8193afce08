"""The matrices `M[y]` of a process, held as one list of their non-zero entries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from stream_mc._common.arrays import Floats, Ints

Sparse: TypeAlias = Any
"""A SciPy sparse array."""

Matrix: TypeAlias = Any
"""A SciPy sparse array, or anything that NumPy turns into an array."""

MAX_DENSE = 2**25
"""No step builds a dense array with more entries than this."""


def check_dense(what: str, *shape: int) -> None:
    if np.prod(shape, dtype=float) > MAX_DENSE:
        sizes = " × ".join(f"{n:,}" for n in shape)
        raise ValueError(f"{what} needs {sizes} numbers, and the limit is {MAX_DENSE:,}")


@dataclass(frozen=True, eq=False)
class Operators:
    """`M[symbol[i]][source[i], target[i]] = weight[i]`, sorted by symbol."""

    n_symbols: int
    n_states: int
    symbol: Ints
    source: Ints
    target: Ints
    weight: Floats

    @classmethod
    def gather(
        cls, n_symbols: int, n_states: int, symbol: Ints, source: Ints, target: Ints, weight: Floats
    ) -> Self:
        """From entries in any order. Repeated ones add up."""
        order = np.lexsort((target, source, symbol))
        places = np.array([symbol, source, target], np.int64)[:, order]
        starts = np.flatnonzero(np.diff(places, prepend=-1).any(axis=0))
        sums = np.add.reduceat(weight[order], starts)
        symbol, source, target = np.ascontiguousarray(places[:, starts[sums != 0]])
        return cls(n_symbols, n_states, symbol, source, target, sums[sums != 0])

    @classmethod
    def of(cls, array: Matrix) -> Self:
        """From an array of shape (symbols, states, states)."""
        entries = sparse.coo_array(array)
        symbol, source, target = entries.coords
        return cls.gather(entries.shape[0], entries.shape[1], symbol, source, target, entries.data)

    def to_sparse(self) -> Sparse:
        shape = self.n_symbols, self.n_states, self.n_states
        places = self.symbol, self.source, self.target
        return sparse.coo_array((self.weight, places), shape, copy=True)

    def total(self) -> Sparse:
        """The sum over symbols."""
        return sparse.csr_array((self.weight, (self.source, self.target)), (self.n_states,) * 2)

    def transposed(self) -> Self:
        return replace(self, source=self.target, target=self.source)

    def beside(self, other: Self) -> Self:
        """Each symbol's two matrices along one diagonal."""
        return self.gather(
            max(self.n_symbols, other.n_symbols),
            self.n_states + other.n_states,
            np.append(self.symbol, other.symbol),
            np.append(self.source, other.source + self.n_states),
            np.append(self.target, other.target + self.n_states),
            np.append(self.weight, other.weight),
        )

    def advance(self, row: Floats, symbol: int) -> Floats:
        """`row M[symbol]`."""
        span = self._span(symbol)
        flow = row[self.source[span]] * self.weight[span]
        return np.bincount(self.target[span], flow, self.n_states).astype(np.float64, copy=False)

    def branches(self, row: Floats) -> tuple[Ints, Floats]:
        """The symbols that can follow, and `row M[symbol]` for each."""
        live = np.flatnonzero(row[self.source])
        symbols, place = np.unique(self.symbol[live], return_inverse=True)
        check_dense("following every symbol", len(symbols), self.n_states)
        rows = np.zeros((len(symbols), self.n_states))
        np.add.at(rows, (place, self.target[live]), row[self.source[live]] * self.weight[live])
        return symbols, rows

    def between(self, left: Floats, right: Floats) -> Floats:
        """`left M[y] right` for every symbol."""
        check_dense("the result", self.n_symbols, len(left), right.shape[1])
        products = np.zeros((self.n_symbols, len(left), right.shape[1]))
        for symbol in np.unique(self.symbol):
            span = self._span(symbol)
            sources, place = np.unique(self.source[span], return_inverse=True)
            entries = self.weight[span], (place, self.target[span])
            rows = sparse.csr_array(entries, (len(sources), self.n_states))
            products[symbol] = left[:, sources] @ (rows @ right)
        return products

    def walk(self, state: int, draws: Floats) -> Ints:
        """The symbols of a random walk from `state`, given one uniform number a step."""
        order, starts, reached = self._by_source
        taken = np.empty(len(draws), np.int64)
        for t, draw in enumerate(draws.tolist()):
            first, stop = starts[state], starts[state + 1]
            taken[t] = order[first + reached[first + 1 : stop].searchsorted(reached[first] + draw)]
            state = self.target[taken[t]]
        return self.symbol[taken]

    def _span(self, symbol: int) -> slice:
        return slice(self._starts[symbol], self._starts[symbol + 1])

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.symbol, np.arange(self.n_symbols + 1))

    @cached_property
    def _by_source(self) -> tuple[Ints, list[int], Floats]:
        """The entries' order by source, where each source starts, and the running total."""
        order = np.argsort(self.source, kind="stable")
        starts = np.searchsorted(self.source[order], np.arange(self.n_states + 1))
        return order, starts.tolist(), np.append(0, np.cumsum(self.weight[order]))
