"""A learned model's counts as a chain over its contexts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators.binned import BinnedMarkovForecaster, Transitions
from stream_mc.estimators.classifier import MarkovClassifier
from stream_mc.estimators.regressor import MarkovRegressor
from stream_mc.kernels.classifier.history import MAX_ORDER
from stream_mc.reduction.lookup import nearest
from stream_mc.reduction.markov import HiddenMarkovProcess
from stream_mc.reduction.operators import Operators, Sparse
from stream_mc.reduction.stationary import classes

_FEW = 0.01
"""The share of counts that may be added to close a chain."""


@dataclass(frozen=True)
class ContextCounts:
    """How often each context was followed by each symbol, and which context that led to."""

    contexts: Ints
    """Shape (states, order), oldest symbol first."""
    moves: Operators
    """The counts. A move into a context that has no row goes to the nearest one that has."""

    @classmethod
    def of(cls, transitions: Transitions, n_symbols: int) -> Self:
        counted = transitions.count > 0
        if not counted.any():
            raise ValueError("the model has counted no transition yet")
        rows, source = np.unique(transitions.row[counted], return_inverse=True)
        order = np.lexsort(transitions.vectors[rows].T[::-1])
        contexts, source = transitions.vectors[rows[order]], np.argsort(order)[source]
        symbol, count = transitions.symbol[counted], transitions.count[counted]
        target = nearest(contexts, np.column_stack([contexts[source, 1:], symbol]))
        return cls(contexts, Operators.gather(n_symbols, len(rows), symbol, source, target, count))

    @property
    def order(self) -> int:
        return int(self.contexts.shape[1])

    @property
    def visits(self) -> Floats:
        return np.bincount(self.moves.source, self.moves.weight).astype(np.float64)

    @property
    def surplus(self) -> Floats:
        """How much more often each context was entered than left."""
        return np.bincount(self.moves.target, self.moves.weight, self.moves.n_states) - self.visits

    @property
    def rows(self) -> Sparse:
        """The counts, of shape (states, symbols)."""
        moves = self.moves
        shape = moves.n_states, moves.n_symbols
        return sparse.csr_array((moves.weight, (moves.source, moves.symbol)), shape)

    @property
    def chances(self) -> Operators:
        """The counts over their rows' totals."""
        return replace(self.moves, weight=self.moves.weight / self.visits[self.moves.source])

    def balanced(self) -> Self:
        """These counts with each recording's end joined to a start, as if it were a cycle.

        Visit frequencies are then exactly stationary. Counts that would need more than a few such
        moves, as after many gaps or with forgetting, are left as they are.
        """
        moves, surplus = self.moves, self.surplus
        is_few = surplus.clip(0).sum() <= max(1, _FEW * moves.weight.sum())
        if not is_few or (surplus % 1).any():
            return self
        ends, starts = (
            np.arange(moves.n_states).repeat(side.clip(0).astype(int))
            for side in (surplus, -surplus)
        )
        return self._with_moves(ends, starts, np.ones(len(ends)))

    def connected(self) -> Self:
        """These counts with the few more that let every context reach every other.

        Each class of contexts that is never left gets one count into the commonest context. Each
        that is never entered gets one from there, or less if they are many.
        """
        moves, by_visits = self.moves, np.argsort(-self.visits, kind="stable")
        hub = by_visits[0]

        def commonest_of_closed(flow: Sparse) -> Ints:
            labels, closed = classes(flow)
            first = np.unique(labels[by_visits], return_index=True)[1]
            commonest: Ints = by_visits[first[closed[closed != labels[hub]]]]
            return commonest

        ends, starts = commonest_of_closed(moves.total()), commonest_of_closed(moves.total().T)
        share = min(1, max(1, _FEW * self.visits[hub]) / max(len(starts), 1))
        return self._with_moves(
            np.r_[ends, np.full_like(starts, hub)],
            np.r_[np.full_like(ends, hub), starts],
            np.r_[np.ones(len(ends)), np.full(len(starts), share)],
        )

    def _with_moves(self, source: Ints, target: Ints, count: Floats) -> Self:
        """Each new move emits the newest symbol of its target."""
        moves = self.moves
        joined = Operators.gather(
            moves.n_symbols,
            moves.n_states,
            np.r_[moves.symbol, self.contexts[target, -1]],
            np.r_[moves.source, source],
            np.r_[moves.target, target],
            np.r_[moves.weight, count],
        )
        return replace(self, moves=joined)


class LearnedProcess(HiddenMarkovProcess):
    """The process that a model has counted. Its states are contexts. See `to_process`."""

    def __init__(self, counts: ContextCounts, alphabet: list[Any]) -> None:
        closed = counts.balanced().connected()
        frequencies = None if closed.surplus.any() else closed.visits / closed.visits.sum()
        super().__init__(closed.chances.to_sparse(), frequencies)
        self._contexts, self._alphabet = counts.contexts, tuple(alphabet)
        self._contexts.flags.writeable = False

    @property
    def contexts(self) -> Ints:
        """The symbols of each state, oldest first, of shape (states, order)."""
        return self._contexts

    @property
    def alphabet(self) -> tuple[Any, ...]:
        """What each symbol stands for: the centre of a bin, or a label."""
        return self._alphabet

    @property
    def entropy_rate(self) -> float:
        """The entropy of the next symbol given the context, in nats."""
        chances = self._outlook.tocoo()
        return float(self.initial[chances.col] @ special.entr(chances.data))


def to_process(model: Any, order: int | None = None) -> LearnedProcess:
    """The raw counts of a BinnedMarkovForecaster, or of a MarkovClassifier at one `order`.

    >>> model = MarkovClassifier()
    >>> _ = model.replay("abac" * 10)
    >>> process = to_process(model, order=1)
    >>> process.alphabet, process.stationary_distribution
    (('a', 'b', 'c'), array([0.5 , 0.25, 0.25]))
    """
    if isinstance(model, MarkovClassifier):
        order = validation.whole_number("order", 1 if order is None else order, 1, MAX_ORDER)
        labels = model.labels
        return LearnedProcess(ContextCounts.of(model.transitions(order), len(labels)), labels)
    binned = require_binned(model)
    if order not in (None, binned.order):
        raise ValueError(f"this model has counts at order {binned.order} only, not {order!r}")
    counts = ContextCounts.of(binned.transitions(), binned.bins)
    return LearnedProcess(counts, binned.centres.tolist())


def require_binned(model: Any) -> BinnedMarkovForecaster:
    """The binned model that this is or wraps. Anything else is refused, with the reason."""
    if isinstance(model, MarkovRegressor):
        if model.key is not None:
            raise ValueError("this regressor has a model for each key; take one from its `models`")
        model = model.forecaster
    if not isinstance(model, BinnedMarkovForecaster):
        kind = type(model).__name__
        reason = _REASONS.get(kind, "it is not a model that counts transitions")
        raise ValueError(f"a BinnedMarkovForecaster is needed, not this {kind}: {reason}")
    if model.inputs:
        raise ValueError(
            f"the model has inputs ({', '.join(map(repr, model.inputs))}), whose own transitions "
            "it never counted, so it is not a chain of its samples alone"
        )
    return model


_REASONS = {
    "MarkovForecaster": (
        "it mixes tables with a linear fit, so it has no one chain of states; "
        'in a configuration, set kind = "binned" under [model]'
    ),
    "MarkovClassifier": "it predicts labels; aggregate or project to_process(model) instead",
    "MarkovAnomalyDetector": "it scores samples and predicts none",
    "AggregatedForecaster": "it is compressed already",
    "ProjectedForecaster": "it is compressed already",
}
