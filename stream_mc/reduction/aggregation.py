"""Reduction by aggregation: new states that are blocks of the old ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse, special

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.reduction import checks
from stream_mc.reduction.futures import futures
from stream_mc.reduction.markov import HiddenMarkovProcess, MarkovChain
from stream_mc.reduction.operators import Sparse, check_dense
from stream_mc.reduction.partition import Flows, around_extremes, in_order
from stream_mc.reduction.realization import equivalent

Pooling: TypeAlias = Literal["operators", "emissions"]

_HORIZON = 6
_LEAST_WEIGHT = 1e-100
"""Stands in for a probability of 0, so that a block of transient states still has a row."""


@dataclass(frozen=True, eq=False)
class Aggregation:
    """A process, a partition of its states, and what the partition loses.

    For a hidden process, `dilated`, `kl_rate` and `residual` concern its chain of states.
    """

    original: HiddenMarkovProcess
    labels: Ints
    """The block of each state."""
    pool: Pooling = "operators"

    @property
    def membership(self) -> Sparse:
        """`L`, of shape (states, blocks): 1 where a state is in a block."""
        n = len(self.labels)
        return sparse.csr_array((np.ones(n), (np.arange(n), self.labels)))

    @property
    def dilation(self) -> Sparse:
        """`R`, of shape (blocks, states): the stationary distribution within each block."""
        return sparse.csr_array((self._shares, (self.labels, np.arange(len(self.labels)))))

    @cached_property
    def reduced(self) -> HiddenMarkovProcess:
        """The process on the blocks. That of a MarkovChain is one too, with blocks for symbols."""
        original, labels = self.original, self.labels
        initial = np.bincount(labels, original.initial)
        if isinstance(original, MarkovChain):
            return MarkovChain(self._transitions, initial)
        if self.pool == "emissions":
            emissions = self.dilation @ original.emissions
            return HiddenMarkovProcess.from_emissions(self._transitions, emissions, initial)
        entries = original.entries
        weights = self._shares[entries.source] * entries.weight
        places = entries.symbol, labels[entries.source], labels[entries.target]
        shape = original.n_symbols, len(initial), len(initial)
        return HiddenMarkovProcess(sparse.coo_array((weights, places), shape), initial)

    @cached_property
    def dilated(self) -> MarkovChain:
        """The chain of the blocks, spread back over the original states."""
        check_dense("the dilated chain", len(self.labels), len(self.labels))
        transitions = self.membership @ self._transitions @ self.dilation
        return MarkovChain(transitions, self.original.initial)

    @cached_property
    def kl_rate(self) -> float:
        """The Kullback–Leibler rate of the chain from the dilated chain, in nats a step."""
        source, true, dilated = self._compared
        weights = self.original.initial[source]
        return max(float(special.rel_entr(weights * true, weights * dilated).sum()), 0.0)

    @cached_property
    def residual(self) -> float:
        """The Frobenius distance between the transition matrix and the dilated one."""
        source, true, dilated = self._compared
        whole_rows = self._transitions.power(2) @ np.bincount(self.labels, self._shares**2)
        on_zeros = whole_rows[self.labels] - np.bincount(source, dilated**2)
        at_most = np.square(1 - np.bincount(source, dilated))  # removes that difference's rounding
        return float(np.sqrt(np.square(true - dilated).sum() + on_zeros.clip(0, at_most).sum()))

    @cached_property
    def is_exact(self) -> bool:
        """Whether the dilated chain is the chain or, for a hidden process, `reduced` equals it."""
        if isinstance(self.original, MarkovChain):
            return self.residual <= checks.TOLERANCE
        return equivalent(self.original, self.reduced)

    @cached_property
    def _shares(self) -> Floats:
        weights = self.original.initial.clip(_LEAST_WEIGHT)
        shares: Floats = weights / np.bincount(self.labels, weights)[self.labels]
        return shares

    @cached_property
    def _transitions(self) -> Sparse:
        return self.dilation @ self.original.transition_matrix @ self.membership

    @cached_property
    def _compared(self) -> tuple[Ints, Floats, Floats]:
        """The source of each possible move, its probability, and that in the dilated chain."""
        moves = self.original.transition_matrix.tocoo()
        between = self._transitions[self.labels[moves.row], self.labels[moves.col]]
        return moves.row, moves.data, between * self._shares[moves.col]


def aggregate(
    process: HiddenMarkovProcess,
    labels: Iterable[int] | None = None,
    *,
    n_states: int | None = None,
    pool: Pooling = "operators",
) -> Aggregation:
    """Join states into blocks: those given by `labels`, or the best `n_states` that are found.

    A hidden process has its "operators" pooled or, as Kotsalis and Shamma do for a random
    function of a chain, its "emissions" apart from its transitions.

    >>> chain = MarkovChain([[0.4, 0.2, 0.4], [0.1, 0.8, 0.1], [0.4, 0.2, 0.4]])
    >>> result = aggregate(chain, n_states=2)
    >>> result.labels, result.is_exact
    (array([0, 1, 0]), True)
    """
    checks.kind("aggregate", process, HiddenMarkovProcess)
    if pool not in ("operators", "emissions"):
        raise ValueError(f"pool must be 'operators' or 'emissions', not {pool!r}")
    if pool == "emissions" and process.emissions is None:
        raise ValueError("this process has no emissions to pool; to_function() gives one that has")
    if (labels is None) == (n_states is None):
        raise ValueError("aggregate takes either labels or n_states")
    if labels is not None:
        return Aggregation(process, _checked(labels, process.n_states), pool)

    n_blocks = validation.whole_number("n_states", n_states, 1, process.n_states)
    entries, is_chain = process.entries, isinstance(process, MarkovChain)
    weights = process.initial.clip(_LEAST_WEIGHT)
    chances = sparse.hstack(futures(entries, 1 if is_chain else _HORIZON))
    alike = Aggregation(process, in_order(around_extremes(chances, weights, n_blocks)), pool)
    if alike.is_exact:
        return alike
    symbol = np.zeros_like(entries.symbol) if is_chain else entries.symbol
    flow = weights[entries.source] * entries.weight
    flows = Flows(process.n_states, entries.source, symbol, entries.target, flow)
    return Aggregation(process, flows.best_partition(alike.labels), pool)


def is_lumpable(process: HiddenMarkovProcess, labels: Iterable[int]) -> bool:
    """Strong lumpability: whether the blocks of the states form a Markov chain from any start."""
    blocks = aggregate(process, labels)
    into = process.transition_matrix @ blocks.membership
    return checks.close(into, blocks.membership @ (blocks.dilation @ into))


def is_reverse_lumpable(process: HiddenMarkovProcess, labels: Iterable[int]) -> bool:
    """Whether a step keeps the stationary proportions within each block."""
    blocks = aggregate(process, labels)
    out_of = blocks.dilation @ process.transition_matrix
    return checks.close(out_of, out_of @ blocks.membership @ blocks.dilation)


def _checked(labels: Iterable[int], n: int) -> Ints:
    blocks = checks.indices("labels", labels, n)
    if len(blocks) != n:
        raise ValueError(f"labels must give a block for each of {n} states, not {len(blocks)}")
    if not (sizes := np.bincount(blocks)).all():
        raise ValueError(f"labels must number the blocks from 0, but none is {sizes.argmin()}")
    return blocks
