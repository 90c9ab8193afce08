"""Small predictors that no longer learn. `compress` makes them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.estimators.base import Columns, Features, StreamForecaster
from stream_mc.estimators.bins import Bins
from stream_mc.kernels import frozen
from stream_mc.kernels.chain import MAX_DEPTH
from stream_mc.storage import Snapshot, expect

MAX_STATES = 256


class FrozenForecaster(StreamForecaster):
    """A forecaster over equal bins whose `tables` never change. A sample only moves its belief."""

    _TABLES: ClassVar[tuple[str, ...]]
    _COUNTERS: ClassVar[tuple[str, ...]] = ("samples", "missing", "clipped")

    def __init__(
        self, low: float, high: float, bins: int, order: int, tables: dict[str, NDArray[Any]]
    ) -> None:
        self._bins = Bins.checked(low, high, bins)
        self.low, self.high, self.bins = self._bins.low, self._bins.high, self._bins.count
        self.order = validation.whole_number("order", order, 1, MAX_DEPTH)
        given = self._snapshot(arrays=tables)
        initial = given.array("initial", np.float64, None)
        self.n_states = validation.whole_number("n_states", len(initial), 1, MAX_STATES)
        self.tables = {"initial": initial} | self._checked(given)
        numbers = (table for table in self.tables.values() if table.dtype.kind == "f")
        expect(all(np.isfinite(table).all() for table in numbers), "a number is not finite")
        self._belief = initial.copy()
        self._state = np.zeros(1, frozen.FROZEN)
        for name in ("low", "high", "bins", "order"):
            self._state[name] = getattr(self, name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_states} states, {self.bins} bins>"

    def learn_one(self, y: float | None, x: Features | None = None) -> None:
        """Take the next sample. It moves the belief, and nothing is learned from it."""
        self.replay([validation.sample(y)])

    @property
    def centres(self) -> Floats:
        """The centre of each bin."""
        return self._bins.centres

    def distribution(self, x: Features | None = None) -> Floats:
        """The probability of each bin for the next sample. A frozen model has no inputs."""
        return self._ahead(np.zeros(0), np.zeros(1), np.zeros((1, 0)))

    @property
    def counters(self) -> dict[str, int]:
        return {name: int(self._state[name][0]) for name in self._COUNTERS}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self._state, self._belief, *self.tables.values()))

    def snapshot(self) -> Snapshot:
        settings = {name: getattr(self, name) for name in ("low", "high", "bins", "order")}
        return self._snapshot(
            fields={"settings": settings},
            arrays={"state": self._state, "belief": self._belief, **self.tables},
        )

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        model = cls(**snapshot.fields["settings"], tables=snapshot.arrays)
        state = snapshot.array("state", frozen.FROZEN, 1)
        for name in ("history", "known", "gap", *cls._COUNTERS):
            model._state[name] = state[name]
        expect(_within(state["history"], model.bins), "a symbol is out of range")
        model._belief = snapshot.array("belief", np.float64, model.n_states)
        expect(np.isfinite(model._belief).all(), "its belief is invalid")
        return model

    def forecast_into(
        self, xs: Iterable[Features | None] | None, levels: Floats, point: Floats, bounds: Floats
    ) -> None:
        if self.n_samples:
            self._ahead(levels, point, bounds)

    def _ahead(self, levels: Floats, point: Floats, bounds: Floats) -> Floats:
        """Pass missing samples on a copy of the state, and return the last distribution."""
        state, missing = self._state.copy(), np.full(len(point), np.nan)
        if state["gap"] < frozen.LONGEST_GAP:
            state["gap"] = -len(point)  # a forecast is carried to its end
        results = point, bounds, np.empty(len(point))
        return self._run(state, self._belief.copy(), missing, levels, results)

    def replay_into(
        self, y: Floats, x: Columns, levels: Floats, point: Floats, bounds: Floats, chance: Floats
    ) -> None:
        self._run(self._state, self._belief, y, levels, (point, bounds, chance))

    def _skip(self, n: int) -> None:
        self.replay(np.full(min(n, frozen.LONGEST_GAP), np.nan))
        self._state["missing"] += max(n - frozen.LONGEST_GAP, 0)

    def _run(
        self, state: Any, belief: Floats, y: Floats, levels: Floats, results: tuple[Floats, ...]
    ) -> Floats:
        work = np.empty(self.bins), np.empty(self.n_states)
        model = tuple(self.tables[name] for name in self._TABLES)
        self._kernel()(state, belief, model, work, y, levels, results)
        return work[0]

    @abstractmethod
    def _kernel(self) -> Callable[..., None]: ...

    @abstractmethod
    def _checked(self, given: Snapshot) -> dict[str, NDArray[Any]]:
        """Copies of the tables, once all that the kernel uses as an index is in range."""


class AggregatedForecaster(FrozenForecaster):
    """Looks up the block of the last `order` symbols, and predicts with that block's row."""

    _TABLES = ("tree", "rows", "moves")

    def _kernel(self) -> Callable[..., None]:
        return frozen.replay_aggregated

    def _checked(self, given: Snapshot) -> dict[str, NDArray[Any]]:
        tree = given.array("tree", frozen.BRANCH, None)
        rows = given.array("rows", np.float64, self.n_states, self.bins)
        moves = given.array("moves", frozen.MOVE, None)
        links = tree["link"].astype(np.int64) + self.n_states
        is_closed = len(tree) and tree["upto"][-1] == frozen.ANY_SYMBOL
        expect(is_closed and _within(links, self.n_states + len(tree)), "its tree is invalid")
        blocks = np.append(moves["source"], moves["target"])
        expect(_within(blocks, self.n_states), "a move is out of range")
        is_positive = (rows > 0).all() and _within(moves["chance"], 2)
        expect(is_positive, "a probability is out of range")
        return {"tree": tree, "rows": rows, "moves": moves}


class ProjectedForecaster(FrozenForecaster):
    """Filters with the projected operators, and clips predictions that are negative.

    Its `counters` include the predictions that were `negative`, and the filter's `resets`.
    """

    _TABLES = ("operators", "slots", "outlook", "drift", "steps", "guards")
    _COUNTERS = (*FrozenForecaster._COUNTERS, "negative", "resets")

    def _kernel(self) -> Callable[..., None]:
        return frozen.replay_projected

    def _checked(self, given: Snapshot) -> dict[str, NDArray[Any]]:
        n, bins = self.n_states, self.bins
        operators = given.array("operators", np.float32, None, n, n)
        slots = given.array("slots", np.int64, bins)
        expect(_within(slots, len(operators)), "a symbol has no operator")
        expect((operators[:, 0, 0] > 0).all(), "a probability is out of range")
        return {
            "operators": operators,
            "slots": slots,
            "outlook": given.array("outlook", np.float32, n, bins),
            "drift": given.array("drift", np.float32, n, n),
            "steps": given.array("steps", np.float64, 2 * bins - 1),
            "guards": given.array("guards", np.float64, 2),
        }


def _within(values: NDArray[Any], stop: int) -> bool:
    return bool(((values >= 0) & (values < stop)).all())
