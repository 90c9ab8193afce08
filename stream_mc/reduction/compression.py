"""From a learned binned model to a small frozen predictor."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import ndimage, sparse

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators.binned import BinnedMarkovForecaster, Transitions
from stream_mc.kernels.frozen import MOVE
from stream_mc.reduction.frozen import (
    MAX_STATES,
    AggregatedForecaster,
    FrozenForecaster,
    ProjectedForecaster,
)
from stream_mc.reduction.futures import futures, predictive_basis
from stream_mc.reduction.learned import ContextCounts, require_binned
from stream_mc.reduction.lookup import build_tree, nearest
from stream_mc.reduction.operators import Operators, check_dense
from stream_mc.reduction.partition import Flows, by_merging

Method: TypeAlias = Literal["aggregate", "project"]
Tables: TypeAlias = dict[str, Any]

SPILL, SPILL_DECAY, SPILL_REACH = 3.0, 0.4, 12
"""A cell with n counts lends SPILL / √n to the bins around it, less by SPILL_DECAY each bin."""
PRIOR = 0.1
"""The counts that a block spreads evenly over all bins."""

DAMPINGS = (0.0, 0.25, 0.4)
BLENDS = (0.03, 0.01, 0.08, 0.2)
DOUBTS = (3e-3, 3e-4, 2e-2)
NOISES = (0.0, 1e-3, 3e-3, 7e-3)
"""A projection tries these, starting from the first of each."""
_TRIALS, _SHORTEST_TRIAL, _LONGEST_TRIAL = 32, 16, 4096
_LONGEST_FUTURE = 4
_TRIAL_WORK = 2**25
"""The multiplications that one trial may take."""
_BACKOFF = 4.0
"""The counts that a context borrows from the one that is a symbol shorter."""


def compress(model: Any, n_states: int = 32, method: Method = "aggregate") -> FrozenForecaster:
    """A frozen forecaster with at most `n_states` states, from a BinnedMarkovForecaster.

    "aggregate" gives contexts that predict alike one row between them. "project" filters in the
    few directions in which contexts differ most. The result has seen no sample yet.

    >>> from stream_mc import example_ecg
    >>> model = BinnedMarkovForecaster(low=-2, high=3)
    >>> _ = model.replay(example_ecg())
    >>> compress(model, n_states=16)
    <AggregatedForecaster: 16 states, 34 bins>
    """
    n_states = validation.whole_number("n_states", n_states, 1, MAX_STATES)
    if method not in ("aggregate", "project"):
        raise ValueError(f"method must be 'aggregate' or 'project', not {method!r}")
    binned = require_binned(model)
    counted = binned.transitions()
    counts = ContextCounts.of(shortened(counted) if method == "aggregate" else counted, binned.bins)
    make = _aggregated if method == "aggregate" else _projected
    return make(binned, counts, min(n_states, len(counts.contexts)))


def _aggregated(
    model: BinnedMarkovForecaster, counts: ContextCounts, size: int
) -> FrozenForecaster:
    moves = counts.moves
    flows = Flows(
        moves.n_states, moves.source, moves.symbol, None, moves.weight / moves.weight.sum()
    )
    labels = flows.best_partition(by_merging(counts.rows, size))
    pooled = Operators.gather(
        model.bins, size, moves.symbol, labels[moves.source], labels[moves.target], moves.weight
    )
    rows = np.zeros((size, model.bins))
    np.add.at(rows, (pooled.source, pooled.symbol), pooled.weight)
    visits = rows.sum(axis=1)
    listed = np.zeros(len(pooled.weight), MOVE)
    for name in ("symbol", "source", "target"):
        listed[name] = getattr(pooled, name)
    listed["chance"] = pooled.weight / visits[pooled.source]
    tables = {
        "initial": visits / visits.sum(),
        "tree": build_tree(counts.contexts, labels),
        "rows": _smoothed(rows),
        "moves": listed,
    }
    return AggregatedForecaster(model.low, model.high, model.bins, counts.order, tables)


def _smoothed(counts: Floats) -> Floats:
    """Probabilities along the last axis. What was seen rarely may come a bin away next time."""
    shape = SPILL_DECAY ** abs(np.arange(-SPILL_REACH, SPILL_REACH + 1))
    lent = np.minimum(counts, SPILL / np.sqrt(counts.clip(1)))
    spread = ndimage.convolve1d(lent, shape / shape.sum(), mode="constant")
    smooth: Floats = counts + spread + PRIOR / counts.shape[-1]
    smooth /= smooth.sum(axis=-1, keepdims=True)
    return smooth


def _projected(model: BinnedMarkovForecaster, counts: ContextCounts, size: int) -> FrozenForecaster:
    """No one basis suits every chain, so several are tried on samples of the chain itself."""
    chances, weights = counts.chances, counts.visits / counts.visits.sum()
    check_dense("a projection to this many states", model.bins, size, size)
    length = np.clip(_TRIAL_WORK // (size * (size + model.bins)), _SHORTEST_TRIAL, _LONGEST_TRIAL)
    trials = model.centres[_simulated(chances, weights, length)]
    jumps = counts.moves.symbol - counts.contexts[counts.moves.source, -1] + model.bins - 1
    steps = _smoothed(np.bincount(jumps, counts.moves.weight, 2 * model.bins - 1).astype(float))

    def build(tables: Tables) -> ProjectedForecaster:
        return ProjectedForecaster(model.low, model.high, model.bins, model.order, tables)

    def best(candidates: Iterable[Tables]) -> Tables:
        def loss(tables: Tables) -> float:
            return float(np.nansum([build(tables).replay(trial).surprise for trial in trials]))

        return min(candidates, key=loss)

    first = {"steps": BLENDS[0] * steps, "guards": np.array([DOUBTS[0], NOISES[0]])}
    tables = best(one | first for one in _projections(chances, weights, size, model.order))
    tables = best(tables | {"guards": np.array([DOUBTS[0], noise])} for noise in NOISES)
    noise = tables["guards"][1]
    tables = best(tables | {"guards": np.array([doubt, noise])} for doubt in DOUBTS)
    return build(best(tables | {"steps": blend * steps} for blend in BLENDS))


def _simulated(chances: Operators, weights: Floats, length: int) -> Ints:
    """Many walks, so that a dead end of the chain takes over only some."""
    rng = np.random.default_rng(0)
    starts = rng.choice(len(weights), _TRIALS, p=weights)
    return np.array([chances.walk(start, rng.random(length)) for start in starts])


def _projections(chances: Operators, weights: Floats, size: int, order: int) -> Iterator[Tables]:
    """One for each choice of futures and damping. An unseen symbol acts as the nearest seen one."""
    seen = np.unique(chances.symbol)
    slots = nearest(seen[:, None], np.arange(chances.n_symbols)[:, None])
    by_length = futures(chances, min(max(order, 2), _LONGEST_FUTURE))
    for words in (by_length[-1], sparse.hstack(by_length)):
        for damping in DAMPINGS:
            u, v = predictive_basis(words, weights, size, damping)
            operators = chances.between(v, u).astype(np.float32)
            yield {
                "initial": np.eye(size)[0],
                "operators": operators[seen],
                "slots": slots,
                "outlook": operators[:, :, 0].T,
                "drift": operators.sum(axis=0),
            }


def shortened(counted: Transitions) -> Transitions:
    """The counts at the order that best predicts each of them from all the others.

    A context that came once seems certain of what follows. Grouping such contexts by that would
    make blocks that are just as certain, and wrong.
    """
    symbol, count = counted.symbol, counted.count
    n_symbols, own = int(symbol.max(initial=0)) + 1, np.minimum(count, 1)
    suffix = np.zeros(len(counted.vectors), np.int64)
    chance = np.full(len(count), 1 / n_symbols)
    least, best = np.inf, counted
    for order, older in enumerate(counted.vectors.T[::-1], 1):
        keys = suffix * (older.max(initial=0) + 1) + older
        _, first, suffix = np.unique(keys, return_index=True, return_inverse=True)
        row = suffix[counted.row]
        cells, cell = np.unique(row * n_symbols + symbol, return_inverse=True)
        in_cell, in_row = np.bincount(cell, count).astype(np.float64), np.bincount(row, count)
        chance = (in_cell[cell] - own + _BACKOFF * chance) / (in_row[row] - own + _BACKOFF)
        if (loss := -count @ np.log(chance)) < least:
            rows, symbols = np.divmod(cells, n_symbols)
            least, best = loss, Transitions(counted.vectors[first, -order:], rows, symbols, in_cell)
    return best
