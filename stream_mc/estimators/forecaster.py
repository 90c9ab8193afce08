"""The default forecaster."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.estimators import crossing, memory
from stream_mc.estimators.base import MAX_HORIZON, Columns, Features, StreamForecaster
from stream_mc.estimators.inputs import NO_INPUTS, coming, numeric_columns, numeric_features
from stream_mc.estimators.outlook import Outlook, checkpoints, working_size
from stream_mc.estimators.table import Table, aligned, aligned_zeros
from stream_mc.kernels.compiler import pinned
from stream_mc.kernels.forecaster import blend, errors, inputs, linear, precise, season, tables
from stream_mc.kernels.forecaster import model as kernels
from stream_mc.kernels.forecaster.features import FEATURES
from stream_mc.kernels.forecaster.layout import PREDICTION, STATE, TRIAL, Model
from stream_mc.kernels.forecaster.track import TRACK
from stream_mc.kernels.memory import pass_over
from stream_mc.kernels.outlook.model import QUERY
from stream_mc.storage import Snapshot, expect

SMALLEST_MEMORY, FIRST_MEMORY, LARGEST_MEMORY = 64, 256, 32_768
MEMORY_SHARE = 0.25
"""Of `max_size`."""
MOST_TRIALS = 384
MAX_NAMED_INPUTS = blend.MAX_INPUTS - 1


class MarkovForecaster(StreamForecaster):
    """Predicts a real-valued signal, with no range, bins or scaling to choose.

    A linear model makes a first guess, and sparse count tables correct it for the kind of moment
    the signal is in. Every numeric feature of `x` is used as far as it helps.

    Parameters
    ----------
    period
        The length of a cycle in samples, such as 24 for the days of hourly data.
    max_size
        The memory limit in MiB. At the limit, rare rows that were not seen lately are dropped.

    Examples
    --------
    >>> model = MarkovForecaster()
    >>> for y in [1, 2, 5, 3] * 100:
    ...     model.learn_one(y)
    >>> model.forecast(4)
    [1.0, 2.0, 5.0, 3.0]
    """

    def __init__(self, period: int | None = None, max_size: float = 4) -> None:
        if period is not None:
            period = validation.whole_number("period", period, 2, season.MAX_PERIOD)
        self._table = Table(tables.ROW, validation.size_in_bytes(max_size))
        self.period, self.max_size = period, float(max_size)

        state = aligned_zeros(1, STATE)
        state["period"] = period or 1
        state["score"]["caution"] = 1
        state["precise"]["error"] = state["precise"]["guarded_error"] = 1
        state["precise"]["linear"]["covariance"] = precise.PRIOR_VARIANCE * np.eye(FEATURES)
        state["linear"]["covariance"] = linear.PRIOR_VARIANCE * np.eye(FEATURES)
        state["errors"]["counts"][0, 0] = errors.FIRST_COUNTS
        state["errors"]["total"][0, 0] = errors.FIRST_COUNTS.sum()
        self._model = Model(
            state,
            self._table.index,
            self._table.rows,
            np.zeros(0, inputs.INPUT),
            np.zeros(0, TRACK),
            np.zeros(min(period or 0, season.MAX_SLOTS), season.SLOT),
            memory.blank(SMALLEST_MEMORY)[None],
            np.zeros(SMALLEST_MEMORY // 4, TRIAL),
            aligned_zeros(1, PREDICTION),
        )
        self._outlook: Outlook | None = None
        self._places: dict[Hashable, int] = {}  # of the named inputs, in name order
        self._next: float | None = None  # the next prediction, where `learn_one` left it ready
        if period:
            self._insert_input(0)
        self._share_memory()

    def learn_one(self, y: float | None, x: Features | None = None) -> None:
        value = y if type(y) is float else validation.sample(y)
        given = NO_INPUTS
        if x is not None and (features := numeric_features(x)):
            self._admit(features)
            given = self._matrix([features])
        self._next = _pinned("learn")(self._model, value, given, self._next is not None)
        if math.isnan(self._next):
            self._keep_room()

    def forecast(self, horizon: int, xs: Iterable[Features] | None = None) -> list[float]:
        if horizon == 1 and self._next is not None:
            return [self._next]
        return super().forecast(horizon, xs)

    def crossing_probability(
        self,
        horizon: int,
        above: float | None = None,
        below: float | None = None,
        xs: Iterable[Features] | None = None,
    ) -> Floats:
        """For each step, the chance that a sample up to it is above `above` or below `below`."""
        horizon = validation.whole_number("horizon", horizon, 1, MAX_HORIZON)
        low, high = crossing.limits(above, below)
        point, bounds = np.zeros(horizon), np.zeros((horizon, len(crossing.LEVELS)))
        paths = crossing.no_paths(horizon)
        self._forecast(xs, crossing.LEVELS, point, bounds, paths)
        return crossing.chances(point, bounds, paths, low, high)

    @property
    def inputs(self) -> dict[Hashable, bool]:
        """The inputs seen so far, and whether each has lately helped enough to be used."""
        return {name: inputs.is_heard(self._model.inputs, i) for name, i in self._places.items()}

    @property
    def cycles(self) -> tuple[float, ...]:
        """The periods that were found, in samples: none, one, or one and a multiple of it."""
        outlook = self._current_outlook()
        return outlook.cycles if outlook else ()

    @property
    def counters(self) -> dict[str, int]:
        """`unseen` counts new regression vectors, and `borrowed` those that had neighbours."""
        state = self._model.state[0]
        return {
            "samples": self.n_samples,
            "missing": int(state["missing"]),
            "unseen": int(state["unseen"]),
            "borrowed": int(state["borrowed"]),
            "rows": len(self._table),
            "evicted": self._table.evicted,
        }

    @property
    def n_samples(self) -> int:
        return int(self._model.state["track"]["samples"][0])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._model) + working_size(self._capacity)

    def snapshot(self) -> Snapshot:
        for name in self._places:
            if not isinstance(name, str | int):
                raise ValueError(f"cannot save the input {name!r}: a name must be a str or an int")
        return self._snapshot(
            fields={"settings": self._get_params(), "inputs": list(self._places)},
            arrays={name: getattr(self._model, name) for name in _SAVED} | self._table.arrays(),
        )

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        model = cls(**snapshot.fields["settings"])
        model._admit(msgspec.convert(snapshot.fields["inputs"], list[str | int]))
        model._model.state[:] = snapshot.array("state", STATE, 1)
        state = model._model.state[0]
        counts = [state[name] for name in ("missing", "trials", "remembered")]
        counts += [state["pace"]["latest"], model.n_samples]
        expect(
            all(0 <= count < 2 * _LARGEST_COUNT for count in counts), "a counter is out of range"
        )
        positions = (state[name] for name in ("origin", "changed", "fresh"))
        expect(all(0 <= at <= state["remembered"] for at in positions), "its memory is out of step")
        expect(state["period"] == (model.period or 1), "its period is inconsistent")
        for name in ("inputs", "input_tracks", "profile"):
            array = getattr(model._model, name)
            array[:] = snapshot.array(name, array.dtype, len(array))
        lines = snapshot.array("memory", np.float64, len(model._places) + 1, None)
        memory.checked(lines[0], LARGEST_MEMORY)
        trials = snapshot.array("trials", TRIAL, min(memory.capacity(lines[0]) // 4, MOST_TRIALS))
        model._model = model._model._replace(memory=lines, trials=trials)
        model._table.limit(model.max_size * validation.MIB, model._usefulness)
        model._table.restore(snapshot)
        model._share_memory()
        return model

    def __getstate__(self) -> dict[str, Any]:
        """The table pickles its own arrays, and the next prediction is made again."""
        return vars(self) | {
            "_model": {name: getattr(self._model, name) for name in _SAVED},
            "_outlook": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        own = {
            name: aligned(array) if array.ndim == 1 else array.copy()
            for name, array in state["_model"].items()
        }
        table, blank = self._table, aligned_zeros(1, PREDICTION)
        self._model = Model(slots=table.index, rows=table.rows, next=blank, **own)
        self._keep_room()

    def _forecast(
        self,
        xs: Iterable[Features] | None,
        levels: Floats,
        point: Floats,
        bounds: Floats,
        paths: NDArray[np.float32] = crossing.NO_PATHS,
    ) -> None:
        given = NO_INPUTS
        if xs is not None and self._places:
            given = self._matrix([numeric_features(x) for x in coming(xs, len(point))])
        outlook = self._current_outlook() if len(point) > 1 else None
        if outlook:
            queries = np.empty(len(point), QUERY)
            _pinned("ask")(self._model, given, 0, not len(paths), queries)
            outlook.answer(self._model, queries, levels, point, bounds, paths)
            if not queries[0]["anchor"]:  # deep in a gap, the recursion knows nothing
                return
            point, bounds = point[:1], bounds[:1]
        _pinned("forecast")(self._model, given, 0, levels, point, bounds)

    def _current_outlook(self) -> Outlook | None:
        """What far forecasts come from, or None while the recursion knows more than the memory."""
        state = self._model.state[0]
        fresh = int(state["fresh"])
        checkpoint = checkpoints(int(state["remembered"]), fresh, self._capacity)[0]
        if fresh and checkpoint - fresh < 2 * (self.period or 0):
            return None
        if self._outlook is None or self._outlook.checkpoint != checkpoint:
            knots = self._outlook.knots_wanted if self._outlook else 1
            self._outlook = Outlook(self._model, checkpoint, self.period, knots)
        return self._outlook if self._outlook.is_ready else None

    def _replay(
        self, y: Floats, x: Columns, levels: Floats, point: Floats, bounds: Floats, chance: Floats
    ) -> None:
        if x is None:
            self._run(y, NO_INPUTS, levels, point, bounds, chance)
        else:
            for rows, given in self._stretches(x, len(y)):
                self._run(y[rows], given, levels, point[rows], bounds[rows], chance[rows])

    def _replay_ahead(
        self, y: Floats, x: Columns, levels: Floats, horizon: int, *results: Floats
    ) -> None:
        for rows, given in self._stretches({} if x is None else x, len(y)):
            t = rows.start
            while t < rows.stop:
                rest = slice(t, rows.stop)
                parts = [result[rest] for result in results]
                t += self._run_ahead(y[rest], given[t - rows.start :], levels, horizon, *parts)

    def _stretches(self, x: Columns, n: int) -> Iterator[tuple[slice, Floats]]:
        """Rows and their inputs. As in the loop, an input is admitted at its first value."""
        columns = numeric_columns(x, n)
        arrivals = {
            name: int(known.argmax())
            for name, column in columns.items()
            if name not in self._places and (known := np.isfinite(column)).any()
        }
        self._check_room_for(len(arrivals))
        for start, stop in pairwise(sorted({0, *arrivals.values(), n})):
            self._admit([name for name, first in arrivals.items() if first == start])
            yield slice(start, stop), self._lines(columns, start, stop)

    def _run(self, y: Floats, given: Floats, levels: Floats, *results: Floats) -> None:
        while len(y):
            t = _pinned("replay")(self._model, y, given, levels, *results)
            self._keep_room()
            if t == len(y):
                break
            y, given, results = y[t:], given[t:], tuple(result[t:] for result in results)

    def _run_ahead(
        self, y: Floats, given: Floats, levels: Floats, horizon: int, *results: Floats
    ) -> int:
        """Take samples for as long as one outlook serves, and return how many.

        The last of them may change the outlook or evict rows, so it is forecast from afterwards.
        """
        state, (*_, far, far_bounds) = self._model.state[0], results
        now = int(state["remembered"])
        y = y[: checkpoints(now, int(state["fresh"]), self._capacity)[1] - now]
        outlook = self._current_outlook() if horizon > 1 else None
        queries = np.empty(len(y) if outlook else 0, QUERY)
        t: int = _pinned("replay_ahead")(self._model, y, given, levels, *results, queries, horizon)
        if outlook and t > 1:
            outlook.answer(self._model, queries[: t - 1], levels, far, far_bounds)
        self._keep_room()
        if self.n_samples:
            point, bounds = self.forecast_with_quantiles(horizon, levels)
            far[t - 1], far_bounds[t - 1] = point[-1], bounds[-1]
        return t

    def _skip(self, n: int) -> None:
        """Only the end of a very long gap is forecast through, at its right place in the season."""
        jumped = max(n - MAX_HORIZON, 0)
        self.replay(np.full(min(n, 1), np.nan))
        state, period = self._model.state, self.period or 1
        missing = int(state["missing"][0]) + jumped
        excess = max(missing - _LARGEST_COUNT, 0) // period * period
        state["missing"] = missing - excess
        state["pace"]["latest"] = np.maximum(state["pace"]["latest"] - excess, 0)
        if jumped:
            now, passed = int(state["remembered"][0]), min(jumped, _LONGEST_REMEMBERED)
            self._size_memory(now + passed)
            for line in self._model.memory:
                pass_over(line, now, passed)
            state["remembered"] += passed
            self._share_memory()
        self.replay(np.full(max(n - jumped - 1, 0), np.nan))

    def _matrix(self, lines: list[dict[Hashable, float]]) -> Floats:
        values = [[line.get(name, math.nan) for name in self._places] for line in lines]
        return np.array(values, np.float64).reshape(len(lines), len(self._places))

    def _lines(self, columns: dict[Hashable, Floats], start: int, stop: int) -> Floats:
        lines = np.full((stop - start, len(self._places)), np.nan)
        for name in columns.keys() & self._places:
            lines[:, self._places[name]] = columns[name][start:stop]
        return lines

    def _admit(self, names: Iterable[Hashable]) -> None:
        """Start a model for each input that is new."""
        new = set(names).difference(self._places)
        if new:
            self._check_room_for(len(new))
            ordered = sorted([*self._places, *new], key=lambda name: (str(name), repr(name)))
            self._places, self._next = {name: place for place, name in enumerate(ordered)}, None
            for place in sorted(self._places[name] for name in new):
                self._insert_input(place)
                lines = np.insert(self._model.memory, place + 1, memory.blank(self._capacity), 0)
                self._model = self._model._replace(memory=lines)
            self._share_memory()

    def _check_room_for(self, more_inputs: int) -> None:
        count = len(self._places) + more_inputs
        if count > MAX_NAMED_INPUTS:
            raise ValueError(f"a model takes at most {MAX_NAMED_INPUTS} inputs, not {count}")
        size = STATE.itemsize + PREDICTION.itemsize + self._model.profile.nbytes
        size += (len(self._model.inputs) + more_inputs) * (inputs.INPUT.itemsize + TRACK.itemsize)
        if size > 0.9 * self.max_size * validation.MIB:
            raise ValueError(
                f"{count} inputs need a max_size of at least {size / 0.8 / validation.MIB:.2f}, "
                f"not {self.max_size:g}"
            )

    def _insert_input(self, place: int) -> None:
        models = np.insert(self._model.inputs, place, np.zeros(1, inputs.INPUT))
        opened = np.insert(models["covariance"], [place * blend.TERMS] * blend.TERMS, 0, axis=2)
        models["covariance"] = opened[..., : -blend.TERMS]
        tracks = np.insert(self._model.input_tracks, place, np.zeros(1, TRACK))
        self._model = self._model._replace(inputs=aligned(models), input_tracks=tracks)

    @property
    def _fixed_size(self) -> int:
        return self.nbytes - self._model.slots.nbytes - self._model.rows.nbytes

    @property
    def _capacity(self) -> int:
        return memory.capacity(self._model.memory[0])

    def _size_memory(self, due: int) -> None:
        """Give the memory room up to the position `due`, as far as its share of `max_size` goes."""
        model, size, largest = self._model, FIRST_MEMORY, LARGEST_MEMORY
        state, spare = model.state[0], self.max_size * validation.MIB - model.inputs.nbytes
        while largest > SMALLEST_MEMORY and (
            12 * largest * len(model.memory)
            + working_size(largest)
            + TRIAL.itemsize * min(largest // 4, MOST_TRIALS)
            > MEMORY_SHARE * spare
        ):
            largest //= 2
        while size < largest and 4 * due >= 3 * size:
            size *= 4
        size = min(size, largest)
        state["full_at"] = size * 3 // 4 if size < largest else kernels.NEVER
        if size != self._capacity:
            lines = [memory.resized(line, int(state["remembered"]), size) for line in model.memory]
            trials = np.zeros(min(size // 4, MOST_TRIALS), TRIAL)
            memory.carry(model.trials, trials, int(state["trials"]))
            self._model = model._replace(memory=np.array(lines), trials=trials)
        self._outlook = None

    def _share_memory(self) -> None:
        """Size the memory, and give the rows what the other arrays leave of `max_size`."""
        self._size_memory(int(self._model.state["remembered"][0]))
        self._table.limit(self.max_size * validation.MIB - self._fixed_size, self._usefulness)
        self._keep_room()

    def _keep_room(self) -> None:
        """Leave room for the next sample, so that no eviction comes between it and its forecast."""
        table, state, self._next = self._table, self._model.state[0], None
        if state["remembered"] >= state["full_at"]:
            self._share_memory()
        if len(table) + tables.TABLES > len(table.rows):
            table.make_room(tables.TABLES, self._usefulness)
        if self._model.rows is not table.rows:
            self._model = self._model._replace(slots=table.index, rows=table.rows)

    def _usefulness(self) -> Floats:
        """A row's count over its age."""
        rows, now = self._table.used, self._model.state["updates"].astype(np.uint32)
        worth: Floats = rows["count"] / (now - rows["visited"] + 1.0)
        return worth


_LARGEST_COUNT = 2**60
_LONGEST_REMEMBERED = 2**25  # a longer gap leaves nothing in any level of the memory
_SAVED = ("state", "inputs", "input_tracks", "profile", "memory", "trials")


@cache
def _pinned(name: str) -> Callable[..., Any]:
    model, line, matrix = MarkovForecaster()._model, np.zeros(1), NO_INPUTS
    queries = np.zeros(1, QUERY)
    examples: dict[str, tuple[Any, ...]] = {
        "learn": (0.0, matrix, True),
        "replay": (line, matrix, line, line, matrix, line),
        "forecast": (matrix, 0, line, line, matrix),
        "ask": (matrix, 0, True, queries),
        "replay_ahead": (line, matrix, line, line, matrix, line, line, matrix, queries, 1),
    }
    kernel: Callable[..., Any] = getattr(kernels, name)
    return pinned(kernel, model, *examples[name])
