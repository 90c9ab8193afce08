"""The default forecaster."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import pairwise
from typing import Any, Self

import msgspec
import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.estimators.base import MAX_HORIZON, Columns, Features, StreamForecaster
from stream_mc.estimators.inputs import NO_INPUTS, coming, numeric_columns, numeric_features
from stream_mc.estimators.table import Table, aligned, aligned_zeros
from stream_mc.kernels.compiler import pinned
from stream_mc.kernels.forecaster import blend, errors, inputs, linear, season, switches, tables
from stream_mc.kernels.forecaster import model as kernels
from stream_mc.kernels.forecaster.features import FEATURES
from stream_mc.kernels.forecaster.layout import PREDICTION, STATE, Model
from stream_mc.kernels.forecaster.track import TRACK
from stream_mc.storage import Snapshot, expect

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
            aligned_zeros(1, PREDICTION),
        )
        self._places: dict[Hashable, int] = {}  # of the named inputs, in name order
        self._next: float | None = None  # the next prediction, where `learn_one` left it ready
        if period:
            self._insert_input(0)
        self._share_memory()

    def learn_one(self, y: float | None, x: Features | None = None) -> None:
        value = y if type(y) is float else validation.sample(y)
        given, has_new = NO_INPUTS, False
        if x is not None and (features := numeric_features(x)):
            has_new = self._admit(features)
            given = self._matrix([features])
        self._next = _pinned("learn")(self._model, value, given, self._next is not None)
        if has_new:
            self._share_memory()
        elif math.isnan(self._next):
            self._keep_room()

    def forecast(self, horizon: int, xs: Iterable[Features] | None = None) -> list[float]:
        if horizon == 1 and self._next is not None:
            return [self._next]
        return super().forecast(horizon, xs)

    @property
    def inputs(self) -> dict[Hashable, bool]:
        """The inputs seen so far, and whether each has lately helped enough to be used."""
        models = self._model.inputs
        is_heard = models["saved"] > inputs.EVIDENCE_NEEDED * np.sqrt(models["squares"])
        switch = models["switch"]
        is_heard |= switch["error"] < (1 - switches.LEAST_SAVED) * switch["error_without"]
        return {name: bool(is_heard[i]) for name, i in self._places.items()}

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
        return sum(array.nbytes for array in self._model)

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
        model._share_memory()
        for name in _SAVED:
            array = getattr(model._model, name)
            array[:] = snapshot.array(name, array.dtype, len(array))
        state = model._model.state[0]
        counts = [state[name] for name in ("missing", "trials")]
        counts += [state["pace"]["latest"], model.n_samples]
        expect(
            all(0 <= count < 2 * _LARGEST_COUNT for count in counts), "a counter is out of range"
        )
        expect(state["period"] == (model.period or 1), "its period is inconsistent")
        model._table.restore(snapshot)
        model._keep_room()
        return model

    def __getstate__(self) -> dict[str, Any]:
        """The table pickles its own arrays, and the next prediction is made again."""
        return vars(self) | {"_model": {name: getattr(self._model, name) for name in _SAVED}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        own = {name: aligned(array) for name, array in state["_model"].items()}
        table, blank = self._table, aligned_zeros(1, PREDICTION)
        self._model = Model(slots=table.index, rows=table.rows, next=blank, **own)
        self._keep_room()

    def _forecast(
        self, xs: Iterable[Features] | None, levels: Floats, point: Floats, bounds: Floats
    ) -> None:
        given = NO_INPUTS
        if xs is not None and self._places:
            given = self._matrix([numeric_features(x) for x in coming(xs, len(point))])
        _pinned("forecast")(self._model, given, levels, point, bounds)

    def _replay(
        self, y: Floats, x: Columns, levels: Floats, point: Floats, bounds: Floats, chance: Floats
    ) -> None:
        if x is None:
            self._run(y, NO_INPUTS, levels, point, bounds, chance)
            return
        columns = numeric_columns(x, len(y))
        arrivals = {
            name: int(known.argmax())
            for name, column in columns.items()
            if name not in self._places and (known := np.isfinite(column)).any()
        }
        self._check_room_for(len(arrivals))
        # As in the loop, an input is admitted at its first value, and takes room from rows after.
        firsts = set(arrivals.values())
        stops = sorted({*firsts, *(first + 1 for first in firsts), len(y)})
        for t, stop in pairwise([0, *stops]):
            given = self._lines(columns, t, stop)
            self._run(y[t:stop], given, levels, point[t:], bounds[t:], chance[t:])
            if stop - 1 in firsts:
                self._share_memory()
            if stop in firsts:
                self._admit([name for name, first in arrivals.items() if first == stop])

    def _run(self, y: Floats, given: Floats, levels: Floats, *results: Floats) -> None:
        while len(y):
            t = _pinned("replay")(self._model, y, given, levels, *results)
            self._keep_room()
            if t == len(y):
                break
            y, given, results = y[t:], given[t:], tuple(result[t:] for result in results)

    def _skip(self, n: int) -> None:
        """Only the end of a very long gap is forecast through, at its right place in the season."""
        jumped = max(n - MAX_HORIZON, 0)
        self.replay(np.full(min(n, 1), np.nan))
        state, period = self._model.state, self.period or 1
        missing = int(state["missing"][0]) + jumped
        excess = max(missing - _LARGEST_COUNT, 0) // period * period
        state["missing"] = missing - excess
        state["pace"]["latest"] = np.maximum(state["pace"]["latest"] - excess, 0)
        self.replay(np.full(max(n - jumped - 1, 0), np.nan))

    def _matrix(self, lines: list[dict[Hashable, float]]) -> Floats:
        values = [[line.get(name, math.nan) for name in self._places] for line in lines]
        return np.array(values, np.float64).reshape(len(lines), len(self._places))

    def _lines(self, columns: dict[Hashable, Floats], start: int, stop: int) -> Floats:
        lines = np.full((stop - start, len(self._places)), np.nan)
        for name in columns.keys() & self._places:
            lines[:, self._places[name]] = columns[name][start:stop]
        return lines

    def _admit(self, names: Iterable[Hashable]) -> bool:
        """Start a model for each input that is new, and say whether there was one."""
        new = set(names).difference(self._places)
        if new:
            self._check_room_for(len(new))
            ordered = sorted([*self._places, *new], key=lambda name: (str(name), repr(name)))
            self._places, self._next = {name: place for place, name in enumerate(ordered)}, None
            for place in sorted(self._places[name] for name in new):
                self._insert_input(place)
        return bool(new)

    def _check_room_for(self, more_inputs: int) -> None:
        count = len(self._places) + more_inputs
        if count > MAX_NAMED_INPUTS:
            raise ValueError(f"a model takes at most {MAX_NAMED_INPUTS} inputs, not {count}")
        size = self._fixed_size + more_inputs * (inputs.INPUT.itemsize + TRACK.itemsize)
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

    def _share_memory(self) -> None:
        """Give the rows what the other arrays leave of `max_size`."""
        self._table.limit(self.max_size * validation.MIB - self._fixed_size, self._usefulness)
        self._keep_room()

    def _keep_room(self) -> None:
        """Leave room for the next sample, so that no eviction comes between it and its forecast."""
        table, self._next = self._table, None
        if len(table) + tables.TABLES > len(table.rows):
            table.make_room(tables.TABLES, self._usefulness)
        if self._model.rows is not table.rows:
            self._model = self._model._replace(slots=table.index, rows=table.rows)

    def _usefulness(self) -> Floats:
        """A row's count over its age."""
        rows, now = self._table.used, self._model.state["lessons"].astype(np.uint32)
        worth: Floats = rows["count"] / (now - rows["visited"] + 1.0)
        return worth


_LARGEST_COUNT = 2**60
_SAVED = ("state", "inputs", "input_tracks", "profile")


@cache
def _pinned(name: str) -> Callable[..., Any]:
    model, line, matrix = MarkovForecaster()._model, np.zeros(1), NO_INPUTS
    examples: dict[str, tuple[Any, ...]] = {
        "learn": (0.0, matrix, True),
        "replay": (line, matrix, line, line, matrix, line),
        "forecast": (matrix, line, line, matrix),
    }
    kernel: Callable[..., Any] = getattr(kernels, name)
    return pinned(kernel, model, *examples[name])
