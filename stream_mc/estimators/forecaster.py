"""The default forecaster."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.ensemble import memory
from stream_mc.ensemble.futures import Futures
from stream_mc.ensemble.reading import find_cycles
from stream_mc.ensemble.seasons import Seasons
from stream_mc.estimators.ahead import Ahead, span
from stream_mc.estimators.arrays import Arrays
from stream_mc.estimators.base import MAX_HORIZON, Columns, Features, StreamForecaster
from stream_mc.estimators.calls import compiled
from stream_mc.estimators.input_lines import InputLines
from stream_mc.estimators.inputs import NO_INPUTS, coming
from stream_mc.kernels.forecaster.inputs import is_used
from stream_mc.kernels.forecaster.layout import QUERY, Model
from stream_mc.kernels.forecaster.season import MAX_PERIOD
from stream_mc.kernels.packing import WORDS_AN_ARRAY
from stream_mc.storage import Snapshot

MOST_VALUES = 2**27
"""In the futures of one call: a gibibyte."""


class MarkovForecaster(StreamForecaster):
    """Predicts a real-valued signal, with no range, bins or scaling to choose.

    One step ahead, a linear model makes a guess, and sparse tables correct it for the kind of
    moment the signal is in. Further ahead, the forecast is what followed the nearest moments in
    its memory, with Epanechnikov weights. Every feature of `x`, a number or text, is used as far
    as it helps.

    Parameters
    ----------
    period
        A hint at a cycle's length in samples, such as 24 for the days of hourly data. Cycles are
        found without it.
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
            period = validation.whole_number("period", period, 2, MAX_PERIOD)
        self._arrays = Arrays(period, validation.size_in_bytes(max_size))
        self.period, self.max_size = period, float(max_size)
        self._lines = InputLines(self._arrays)
        self._ahead = Ahead(period, Seasons(), self._lines)
        self._next: float | None = None  # the next prediction, where `learn_one` left it ready
        self._packed_model: Model | None = None

    def learn_one(self, y: float | None, x: Features | None = None) -> None:
        value = y if type(y) is float else validation.sample(y)
        given = NO_INPUTS if x is None else self._lines.take(x)
        if self._arrays.model is not self._packed_model:
            self._pack()
        self._next = made = compiled.learn(self._packed, value, given, self._next is not None)
        if made != made:  # NaN, which math.isnan would take a twentieth of the call to see
            self._keep_room()

    def forecast(self, horizon: int, xs: Iterable[Features | None] | None = None) -> list[float]:
        if horizon == 1 and self._next is not None:
            return [self._next]
        return super().forecast(horizon, xs)

    def crossing_probability(
        self,
        horizon: int,
        above: float | None = None,
        below: float | None = None,
        xs: Iterable[Features | None] | None = None,
    ) -> Floats:
        """For each step, the chance that a sample up to it is above `above` or below `below`."""
        low, high = validation.limits(above, below)
        return self._futures(horizon, xs, trusts_zero=False).chances(low, high)

    def forecast_paths(
        self, horizon: int, n: int, xs: Iterable[Features | None] | None = None
    ) -> Floats:
        """`n` equally likely futures, of shape (n, horizon). Asking again gives the same ones."""
        horizon = validation.whole_number("horizon", horizon, 1, MAX_HORIZON)
        n = validation.whole_number("n", n, 1, MOST_VALUES // horizon)
        return self._futures(horizon, xs, trusts_zero=True).paths(n)

    def effects(
        self, horizon: int, xs: Iterable[Features | None] | None = None
    ) -> dict[Hashable, Floats]:
        """What each input that matters adds to each step of `forecast`, over its usual effect."""
        horizon = validation.whole_number("horizon", horizon, 1, MAX_HORIZON)
        return self._ahead.effects(self._arrays.model, self._coming(xs, horizon), horizon)

    def effect_ranges(self) -> dict[Hashable, tuple[float, float]]:
        """The least and the most that each has added to the samples that the model remembers."""
        return self._ahead.effect_ranges(self._arrays.model)

    def _futures(
        self, horizon: int, xs: Iterable[Features | None] | None, trusts_zero: bool
    ) -> Futures:
        horizon = validation.whole_number("horizon", horizon, 1, MAX_HORIZON)
        given = self._coming(xs, horizon)
        return self._ahead.futures(self._arrays.model, given, horizon, trusts_zero)

    def expect_seasons(self, seasons: Seasons) -> None:
        """Try these cycles and, if they are dated, the days of the month. They are not saved."""
        if seasons != self._ahead.seasons:
            self._ahead = Ahead(self.period, seasons, self._lines)

    @property
    def inputs(self) -> dict[Hashable, bool]:
        """The inputs seen so far, and whether each has lately helped enough to be used."""
        names, models = self._lines.names, self._arrays.model.inputs
        return dict.fromkeys(names, False) | {
            n: True for i, n in enumerate(names) if is_used(models, i)
        }

    @property
    def position(self) -> int:
        """That of the next sample, as `Seasons` counts them."""
        return int(self._arrays.model.state["remembered"][0])

    @property
    def cycles(self) -> tuple[float, ...]:
        """The periods that were found, in samples: none, one, or one and a multiple of it."""
        model = self._arrays.model
        return find_cycles(model.memory[0], span(model)[0], self.period)

    @property
    def counters(self) -> dict[str, int]:
        """`unseen` counts new regression vectors, and `borrowed` those that had neighbours."""
        state = self._arrays.model.state[0]
        return {
            "samples": self.n_samples,
            "missing": int(state["missing"]),
            "unseen": int(state["unseen"]),
            "borrowed": int(state["borrowed"]),
            "rows": len(self._arrays.table),
            "evicted": self._arrays.table.evicted,
        }

    @property
    def n_samples(self) -> int:
        return int(self._arrays.model.state["track"]["samples"][0])

    @property
    def nbytes(self) -> int:
        return self._arrays.nbytes

    def past(self) -> tuple[Floats, dict[Hashable, Any]]:
        """The latest samples, as far back as the model remembers each one, and their inputs."""
        model, now = self._arrays.model, self.position
        lines = model.memory[:, memory.window(model.memory[0], now, now)]
        return lines[0], self._lines.columns(lines[1:])

    def snapshot(self) -> Snapshot:
        fields = {"settings": self._get_params(), **self._lines.saved()}
        return self._snapshot(fields=fields, arrays=self._arrays.saved())

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        model = cls(**snapshot.fields["settings"])
        model._lines.restore(snapshot.fields)
        model._arrays.restore(snapshot)
        return model

    def __getstate__(self) -> dict[str, Any]:
        """What was worked out from the arrays is worked out again."""
        return vars(self) | {
            "_ahead": Ahead(self.period, self._ahead.seasons, self._lines),
            "_next": None,
            "_packed_model": None,
            "_packed": None,
        }

    def forecast_into(
        self, xs: Iterable[Features | None] | None, levels: Floats, point: Floats, bounds: Floats
    ) -> None:
        given = self._coming(xs, len(point))
        self._ahead.forecast(self._arrays.model, given, levels, point, bounds)

    def _coming(self, xs: Iterable[Features | None] | None, horizon: int) -> Floats:
        if xs is None or not self._lines.places:
            return NO_INPUTS
        return self._lines.rows(coming(xs, horizon), horizon > 1)

    def replay_into(
        self, y: Floats, x: Columns, levels: Floats, point: Floats, bounds: Floats, chance: Floats
    ) -> None:
        if x is None:
            self._run(y, NO_INPUTS, levels, point, bounds, chance)
        else:
            for rows, given in self._lines.stretches(x, len(y)):
                self._run(y[rows], given, levels, point[rows], bounds[rows], chance[rows])

    def replay_ahead_into(
        self, y: Floats, x: Columns, levels: Floats, horizon: int, *results: Floats
    ) -> None:
        for rows, given in self._lines.stretches({} if x is None else x, len(y)):
            t = rows.start
            while t < rows.stop:
                rest = slice(t, rows.stop)
                parts = [result[rest] for result in results]
                t += self._run_ahead(y[rest], given[t - rows.start :], levels, horizon, *parts)

    def _run(self, y: Floats, given: Floats, levels: Floats, *results: Floats) -> None:
        while len(y):
            t = compiled.replay(self._arrays.model, y, given, levels, *results)
            self._keep_room()
            if t == len(y):
                break
            y, given, results = y[t:], given[t:], tuple(result[t:] for result in results)

    def _run_ahead(
        self, y: Floats, given: Floats, levels: Floats, horizon: int, *results: Floats
    ) -> int:
        """Take samples for as long as one ensemble serves, and return how many.

        The last of them may change the ensemble or evict rows, so it is forecast from afterwards.
        """
        model, (*_, far, far_bounds) = self._arrays.model, results
        y = y[: span(model)[1] - self.position]
        ensemble = self._ahead.ensemble(model, horizon) if horizon > 1 else None
        queries = np.empty(len(y) if ensemble else 0, QUERY)
        t: int = compiled.replay_ahead(model, y, given, levels, *results, queries, horizon)
        if ensemble and t > 1:
            ensemble.members.expect(self.position, NO_INPUTS, horizon)
            ensemble.answer(queries[: t - 1], levels, far, far_bounds)
        self._keep_room()
        if self.n_samples:
            point, bounds = self.forecast_with_quantiles(horizon, levels)
            far[t - 1], far_bounds[t - 1] = point[-1], bounds[-1]
        return t

    def _skip(self, n: int) -> None:
        """Only the end of a very long gap is forecast through, at its right place in the season."""
        jumped = max(n - MAX_HORIZON, 0)
        self.replay(np.full(min(n, 1), np.nan))
        if jumped:
            self._arrays.jump(jumped)
        self.replay(np.full(max(n - jumped - 1, 0), np.nan))

    def _pack(self) -> None:
        self._packed_model = model = self._arrays.model
        self._packed = np.zeros(WORDS_AN_ARRAY * len(model), np.int64)
        compiled.pack_for_learn(model, self._packed)

    def _keep_room(self) -> None:
        self._arrays.keep_room()
        self._next = None
        if self._packed_model is not self._arrays.model:  # let go of arrays that were outgrown
            self._packed_model = None
