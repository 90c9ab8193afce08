"""The chain of Garajayewa and Hofreiter as a river forecaster."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators.base import Columns, Features, StreamForecaster
from stream_mc.estimators.belief import BEAM, Belief, Prediction
from stream_mc.estimators.bins import Bins
from stream_mc.estimators.inputs import from_columns, from_features
from stream_mc.estimators.table import Tree
from stream_mc.kernels import chain
from stream_mc.kernels.chain import MAX_DEPTH, UNKNOWN
from stream_mc.kernels.compiler import pinned
from stream_mc.storage import Snapshot, expect

LONGEST_GAP = 256
"""The distribution is carried this many steps into a gap, and then held."""

_COUNTERS = ("samples", "missing", "clipped", "unseen", "borrowed")


@dataclass(frozen=True)
class Posterior:
    """The Dirichlet posterior of one row. Every array has one entry a bin."""

    counts: Floats
    mean: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Transitions:
    """Every count of a chain: `vectors[row[i]]` was followed `count[i]` times by `symbol[i]`."""

    vectors: Ints
    """Shape (rows, order + inputs): the symbols, oldest first, then those of the inputs."""
    row: Ints
    symbol: Ints
    count: Floats


class BinnedMarkovForecaster(StreamForecaster):
    """Counts of which bin follows which, smoothed over neighbours where a context is new.

    Parameters
    ----------
    low, high, bins
        The range, and how many equal bins it has. Samples outside it are clipped.
    order
        How many past symbols the regression vector holds.
    bandwidth
        How far, in bins, an unseen vector looks for rows. None gives it the bare prior.
    prior
        The count that every transition starts with.
    inputs
        The inputs in the regression vector, as a mapping of name to (low, high, bins).
    max_size
        The memory limit in MiB. At the limit, rare rows that were not seen lately are dropped.
    forgetting
        The share of its counts that a row loses each time it counts a transition.

    Examples
    --------
    >>> model = BinnedMarkovForecaster(low=0, high=4, bins=4)
    >>> for y in [0.5, 1.5, 3.5] * 20:
    ...     model.learn_one(y)
    >>> [round(y, 2) for y in model.forecast(4)]
    [0.5, 1.5, 3.5, 0.5]
    >>> model.posterior([0.5, 1.5]).counts
    array([ 0.,  0.,  0., 20.])
    """

    def __init__(
        self,
        low: float,
        high: float,
        bins: int = 34,
        order: int = 2,
        bandwidth: float | None = 3.0,
        prior: float = 0.001,
        inputs: Mapping[str, tuple[float, float, int]] | None = None,
        max_size: float = 64,
        forgetting: float = 0.0,
    ) -> None:
        self._bins = Bins.checked(low, high, bins)
        self._input_bins = _input_bins(inputs)
        self.low, self.high, self.bins = self._bins.low, self._bins.high, self._bins.count
        self.order = validation.whole_number("order", order, 1, MAX_DEPTH - len(self._input_bins))
        if bandwidth is not None:
            bandwidth = validation.number("bandwidth", bandwidth, 1e-3, 1e6)
        self.bandwidth = bandwidth
        self.prior = validation.number("prior", prior, 1e-12, 1e6)
        self.inputs = {n: (b.low, b.high, b.count) for n, b in self._input_bins.items()} or None
        self._tree = Tree(chain.NODE, validation.size_in_bytes(max_size))
        self.max_size = float(max_size)
        self.forgetting = validation.number("forgetting", forgetting, 0, 0.5)

        self._depth = self.order + len(self._input_bins)
        self._state = np.zeros(1, chain.CHAIN)
        for name in ("low", "high", "bins", "order", "prior"):
            self._state[name] = getattr(self, name)
        self._state["depth"] = self._depth
        self._state["bandwidth"] = bandwidth or 0.0
        self._state["retention"] = 1 - self.forgetting
        self._state["vector"] = UNKNOWN
        self._belief: Belief | None = None  # from a missing sample until `order` good ones
        self._gap = 0
        self._next: float | None = None  # the next prediction, where `learn_one` left it ready

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"low": 0.0, "high": 50.0}

    def learn_one(self, y: float | None, x: Features | None = None) -> None:
        value = y if type(y) is float else validation.sample(y)
        if self._belief is None and self.inputs is None and math.isfinite(value):
            self._next = _pinned_learn()(self._state, self._tree.index, self._tree.rows, value)
            if math.isnan(self._next):
                self._keep_room()
        else:
            given = None if x is None else {name: [x.get(name)] for name in self._input_bins}
            self.replay([value], given)

    def forecast(self, horizon: int, xs: Iterable[Features | None] | None = None) -> list[float]:
        if horizon == 1 and self._next is not None:
            return [self._next]
        return super().forecast(horizon, xs)

    @property
    def centres(self) -> Floats:
        """The centre of each bin."""
        return self._bins.centres

    def distribution(self, x: Features | None = None) -> Floats:
        """The probability of each bin for the next sample."""
        if not self._started:
            return np.full(self.bins, 1 / self.bins)
        return next(self._predictions(1, [x])).distribution

    def posterior(
        self, history: Sequence[float], x: Features | None = None, credibility: float = 0.9
    ) -> Posterior:
        """What is known of the transitions from `order` samples, oldest first, and inputs `x`."""
        from scipy.special import betaincinv

        tail = (1 - validation.number("credibility", credibility, 0, 1)) / 2
        past = self._bins.symbols(validation.samples(history, "history"))
        if len(past) != self.order or (past == UNKNOWN).any():
            raise ValueError(f"history must hold {self.order} finite samples, not {history!r}")
        given = self._input_symbols(from_features(list(self._input_bins), [x], 1), 1)[0]
        counts = np.zeros(self.bins)
        vector = np.append(past[::-1], given)
        chain.row_counts(self._state, self._tree.index, self._tree.rows, vector, counts)
        own = counts + self.prior
        rest = counts.sum() - counts + (self.bins - 1) * self.prior
        return Posterior(counts, own / own.sum(), *betaincinv(own, rest, [[tail], [1 - tail]]))

    def transitions(self) -> Transitions:
        """All the counts, without the prior."""
        nodes, parents, symbols = self._tree.used, self._tree.parents, self._tree.symbols
        is_row = nodes["unit"] > 0
        path = [np.flatnonzero(is_row)]
        for _ in range(self._depth - 1):
            path.insert(0, parents[path[0]])
        path[: self.order] = path[: self.order][::-1]
        cells = np.flatnonzero((parents >= 0) & is_row[parents])
        return Transitions(
            symbols[np.column_stack(path)],
            (np.cumsum(is_row) - 1)[parents[cells]],
            symbols[cells],
            nodes["count"][cells] / nodes["unit"][parents[cells]],
        )

    @property
    def counters(self) -> dict[str, int]:
        """`unseen` counts new contexts, and `borrowed` those of them that had neighbours."""
        return {name: int(self._state[name][0]) for name in _COUNTERS} | {
            "rows": int(np.count_nonzero(self._tree.used["unit"])),
            "evicted": self._tree.evicted,
        }

    @property
    def n_samples(self) -> int:
        return int(self._state["samples"][0])

    @property
    def nbytes(self) -> int:
        return self._tree.nbytes + self._state.nbytes

    def snapshot(self) -> Snapshot:
        belief = vars(self._belief) if self._belief else {}
        return self._snapshot(
            fields={"settings": self._get_params(), "gap": self._gap},
            arrays={"state": self._state, **self._tree.arrays(), **belief},
        )

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        model = cls(**snapshot.fields["settings"])
        state = snapshot.array("state", chain.CHAIN, 1)
        for name in ("vector", *_COUNTERS):
            model._state[name] = state[name]
        model._gap = validation.whole_number("gap", snapshot.fields["gap"], 0, LONGEST_GAP)
        model._tree.restore(snapshot)
        nodes = model._tree.used
        histories = model._vector[None, : model.order]
        if "weights" in snapshot.arrays:
            histories = snapshot.array("histories", np.int64, None, model.order)
            model._belief = Belief(histories, snapshot.array("weights", np.float64, len(histories)))
            expect(0 < len(histories) <= BEAM and model._started, "its belief is invalid")
        known = (histories[:, 0] >= 0).all() or not model._started
        in_range = (histories < model.bins).all() and (nodes["first"] >= 0).all()
        in_range &= (nodes["first"] <= nodes["stop"]).all()
        widest = max(bins.count for bins in (model._bins, *model._input_bins.values()))
        is_row = model._tree.depths == model._depth
        in_range &= (nodes["stop"] <= np.where(is_row, model.bins, widest)).all()
        expect(known and in_range and (model._vector >= UNKNOWN).all(), "a symbol is out of range")
        expect(np.array_equal(is_row, nodes["unit"] > 0), "a row is misplaced")
        model._keep_room()
        return model

    @property
    def _started(self) -> bool:
        return self.n_samples != 0

    @property
    def _vector(self) -> Ints:
        vector: Ints = self._state["vector"][0, : self._depth]
        return vector

    def _input_symbols(self, values: Floats, n: int) -> Ints:
        """Shape (n, inputs). An absent input holds its last symbol."""
        symbols = np.empty((n, len(self._input_bins)), np.int64)
        for i, bins in enumerate(self._input_bins.values()):
            column = np.full(n + 1, UNKNOWN)
            column[0] = self._vector[self.order + i]
            if len(values):
                column[1 : len(values) + 1] = bins.symbols(values[:, i])
            latest = np.maximum.accumulate(np.where(column == UNKNOWN, 0, np.arange(n + 1)))
            symbols[:, i] = column[latest[1:]]
        return symbols

    def _prediction(self, inputs: Ints) -> Prediction:
        belief = self._belief or Belief.certain(self._vector[: self.order])
        return belief.predict(self._state, self._tree, inputs)

    def _predictions(
        self, horizon: int, xs: Iterable[Features | None] | None
    ) -> Iterator[Prediction]:
        inputs = self._input_symbols(from_features(list(self._input_bins), xs, horizon), horizon)
        yield (prediction := self._prediction(inputs[0]))
        for given in inputs[1:]:
            yield (prediction := prediction.after(UNKNOWN).predict(self._state, self._tree, given))

    def forecast_into(
        self, xs: Iterable[Features | None] | None, levels: Floats, point: Floats, bounds: Floats
    ) -> None:
        if self._started:
            for ahead, prediction in enumerate(self._predictions(len(point), xs)):
                point[ahead] = prediction.point
                chain.quantiles(self._state, prediction.distribution, levels, bounds[ahead])

    def replay_into(
        self, y: Floats, x: Columns, levels: Floats, point: Floats, bounds: Floats, chance: Floats
    ) -> None:
        self._next = None
        inputs = self._input_symbols(from_columns(list(self._input_bins), x, len(y)), len(y))
        distribution = np.empty(self.bins if len(levels) else 0)
        tree, t, prediction = self._tree, 0, None
        while t < len(y):
            if self._belief is not None or (self._started and not math.isfinite(y[t])):
                held = self._gap == LONGEST_GAP and (inputs[t] == self._vector[self.order :]).all()
                if prediction is None or not held:
                    prediction = self._prediction(inputs[t])
                point[t] = prediction.point
                chain.quantiles(self._state, prediction.distribution, levels, bounds[t])
                if self._gap < LONGEST_GAP:
                    chance[t], prediction = self._follow(prediction, y[t], inputs[t]), None
                else:
                    chance[t] = self._follow(prediction, y[t], inputs[t])
                t += 1
            else:
                results = point[t:], bounds[t:], chance[t:]
                arrays = self._state, tree.index, tree.rows
                t += chain.replay(*arrays, y[t:], inputs[t:], levels, distribution, *results)
                self._keep_room()

    def _keep_room(self) -> None:
        """Leave room for the next sample, so that no eviction comes between it and its forecast."""
        self._next = None
        if len(self._tree) + self._depth >= len(self._tree.rows):
            self._tree.make_room(self._depth + 1, self._usefulness)

    def _follow(self, prediction: Prediction, y: float, inputs: Ints) -> float:
        """Take a sample in or just after a gap, counting no transition. Return its chance."""
        symbol = int(self._bins.symbols(np.array(y)))
        self._vector[:] = np.r_[symbol, self._vector[: self.order - 1], inputs]
        if symbol == UNKNOWN:
            self._state["missing"] += 1
            if self._gap < LONGEST_GAP:
                self._belief, self._gap = prediction.after(symbol), self._gap + 1
            return math.nan
        self._state["samples"] += 1
        self._state["clipped"] += not self.low <= y <= self.high
        is_certain = (self._vector[: self.order] != UNKNOWN).all()
        self._belief, self._gap = None if is_certain else prediction.after(symbol), 0
        return float(prediction.distribution[symbol])

    def _skip(self, n: int) -> None:
        self.replay(np.full(min(n, LONGEST_GAP), np.nan))
        self._state["missing"] += max(n - LONGEST_GAP, 0)

    def _usefulness(self) -> Floats:
        """A row's count over its age. Its transitions are worth the same, so they go with it."""
        nodes, parents = self._tree.used, self._tree.parents
        is_row = nodes["unit"] > 0
        age = self.n_samples - nodes["visited"] + 1.0
        worth: Floats = nodes["count"] / np.where(is_row, nodes["unit"] * age, np.inf)
        return np.where((parents >= 0) & is_row[parents], worth[parents], worth)


@cache
def _pinned_learn() -> Callable[..., float]:
    model = BinnedMarkovForecaster(0, 1)
    return pinned(chain.learn, model._state, model._tree.index, model._tree.rows, 0.0)


def _input_bins(inputs: Any) -> dict[str, Bins]:
    rule = f"inputs must map at most {MAX_DEPTH - 1} names to (low, high, bins), not {inputs!r}"
    if inputs is None:
        return {}
    if not isinstance(inputs, Mapping) or len(inputs) >= MAX_DEPTH:
        raise ValueError(rule)
    for name, axis in inputs.items():
        if not (isinstance(name, str) and isinstance(axis, Sequence) and len(axis) == 3):
            raise ValueError(rule)
    return {
        name: Bins.checked(low, high, bins, f" of the input {name!r}")
        for name, (low, high, bins) in sorted(inputs.items())
    }
