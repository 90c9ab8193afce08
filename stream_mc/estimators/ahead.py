"""A model's forecasts past the next step: its memory's ensemble, moved by inputs that are known."""

import numpy as np

from stream_mc._common.arrays import Floats, Records
from stream_mc.ensemble import memory
from stream_mc.ensemble.calibrator import LEVELS
from stream_mc.ensemble.checkpoints import Schedule, checkpoints
from stream_mc.ensemble.ensemble import Ensemble
from stream_mc.ensemble.futures import TEMPLATES, Futures
from stream_mc.ensemble.reading import find_cycles
from stream_mc.estimators.calls import compiled
from stream_mc.estimators.response import Response
from stream_mc.kernels.forecaster.inputs import EVIDENCE_KEPT, is_used
from stream_mc.kernels.forecaster.layout import NEAR, QUERY, Model

SAVED_SHARES, ERROR_RATIOS = (0.05, 0.2), (0.4, 0.6)
"""The recursion takes over as inputs save it more of its error, and as it errs less than the
ensemble. These are the ranges over which it does."""


class Ahead:
    """It holds only what it can work out again from the model."""

    def __init__(self, hint: int | None, seasons: tuple[float, ...] = ()) -> None:
        self._hint, self.seasons = hint, seasons
        self._lines, self._fresh = np.empty(0), 0  # what the rest was made from
        self._asked = self._checkpoint = -1  # the latest checkpoint, and that of the fit
        self._plain: Ensemble | None = None
        self._informed: tuple[Response, Ensemble | None] | None = None

    def ensemble(self, model: Model, horizon: int) -> Ensemble | None:
        """That of the signal, or None while the recursion knows more than the memory."""
        fresh, checkpoint = int(model.state["fresh"][0]), span(model)[0]
        if fresh and checkpoint - fresh < 2 * (self._hint or 0):
            return None
        if self._lines is not model.memory or fresh != self._fresh:
            self._schedule = Schedule(model.memory[0], fresh, self._hint, self.seasons)
            self._lines, self._fresh, self._asked, self._checkpoint = model.memory, fresh, -1, -1
        if checkpoint != self._asked:
            self._asked, checkpoint = checkpoint, self._schedule.last_fit(checkpoint)
            if checkpoint != self._checkpoint:
                self._checkpoint, self._informed = checkpoint, None
                self._plain = self._fitted(model.memory[0], model.trials, horizon)
        return self._plain

    def forecast(
        self,
        model: Model,
        given: Floats,
        levels: Floats,
        point: Floats,
        bounds: Floats,
        trusts_zero: bool = True,
    ) -> tuple[Ensemble, Records] | None:
        """Fill `point` and `bounds`. `given` has a row of inputs for each step that has any.

        Return the ensemble that answered, if any did, and what it was asked.
        """
        asked = None
        if len(point) > 1 and (ensemble := self.ensemble(model, len(point))):
            queries = np.empty(len(point), QUERY)
            compiled.ask(model, 0, trusts_zero, queries)
            asked = ensemble, queries
            if used := _used(model, given):
                asked = self._answer_given(model, queries, used, given, levels, point, bounds)
            else:
                ensemble.answer(queries, levels, point, bounds)
            # Deep in a gap the recursion knows nothing, and a young one may not know the cycle yet.
            is_outdone = not used and 2 * ensemble.near_error < _error(model)
            if not queries[0]["anchor"] or is_outdone:
                return asked
            point, bounds = point[:1], bounds[:1]
        compiled.forecast(model, given, 0, levels, point, bounds)
        return asked

    def futures(self, model: Model, given: Floats, horizon: int, trusts_zero: bool) -> Futures:
        """Without an ensemble, each future keeps to one level."""
        point, quantiles = np.zeros(horizon), np.zeros((horizon, len(LEVELS)))
        if not (asked := self.forecast(model, given, LEVELS, point, quantiles, trusts_zero)):
            ranks = np.tile(np.arange(TEMPLATES, dtype=np.uint8), (horizon, 1))
            return Futures(quantiles, ranks, np.full(ranks.shape, np.nan))
        ensemble, queries = asked
        ranks, spikes = ensemble.templates(queries)
        spikes = (point[:, None] + spikes).clip(quantiles[:, :1], quantiles[:, -1:])
        is_meter = ensemble.past.frame["is_meter"][0] and quantiles[-1, 0] >= quantiles[1, 0]
        return Futures(quantiles, ranks, spikes, bool(is_meter))

    def _fitted(self, line: Floats, trials: Records, horizon: int) -> Ensemble | None:
        return Ensemble.of(line, trials, self._checkpoint, self._hint, self.seasons, horizon)

    def _answer_given(
        self,
        model: Model,
        queries: Records,
        used: list[int],
        given: Floats,
        levels: Floats,
        point: Floats,
        bounds: Floats,
    ) -> tuple[Ensemble, Records] | None:
        """The inputs' part plus the rest's forecast or, if they drive it all, the recursion."""
        now = int(model.state["remembered"][0])
        coming = np.pad(given, [(0, len(point) - len(given)), (0, 0)], constant_values=np.nan)
        with np.errstate(all="ignore"):
            if self._informed and self._informed[0].used == used:
                response, ensemble = self._informed
                part = response.advance(now, coming)
            else:
                cycles = find_cycles(model.memory[0], self._checkpoint, self._hint)
                response = Response(model.memory, used, self._checkpoint, max(cycles, default=NEAR))
                part = response.advance(now, coming)
                ensemble = self._fitted(response.rest, model.trials[:0], len(point))
                self._informed = response, ensemble
        recursion = np.zeros(len(point))
        compiled.forecast(model, given, 0, levels, recursion, bounds)
        point[:] = recursion
        if not (ensemble and response.is_sound):
            return None
        limits, queries = (queries[0]["floor"], queries[0]["ceiling"]), queries.copy()
        queries["anchor"], queries["resolution"] = 0, 0
        queries["floor"], queries["ceiling"] = -np.inf, np.inf
        ensemble.answer(queries, levels, point, bounds)
        part += _trust(model, used, ensemble) * (recursion - point - part)
        np.clip(point + part, *limits, out=point)
        np.clip(bounds + part[:, None], *limits, out=bounds)
        return ensemble, queries


def span(model: Model) -> tuple[int, int]:
    """The checkpoint whose ensemble serves now, and the next one."""
    state, capacity = model.state[0], memory.capacity(model.memory[0])
    return checkpoints(int(state["remembered"]), int(state["fresh"]), capacity)


def _used(model: Model, given: Floats) -> list[int]:
    """The inputs that help, and whose next values are given."""
    named = np.flatnonzero(np.isfinite(given).any(axis=0)).tolist() if len(given) else []
    return [i for i in named if is_used(model.inputs, i)]


def _trust(model: Model, used: list[int], ensemble: Ensemble) -> float:
    """The recursion's share: a resonant or integrating plant is more than a regression can fit."""
    state = model.state[0]
    counted = min(int(state["updates"]) + 1, 1 / (1 - EVIDENCE_KEPT))
    saved = float(model.inputs["saved"][used].max()) / counted
    ratio = _error(model) / max(ensemble.near_error, 1e-300)
    return float(np.interp(saved, SAVED_SHARES, (0, 1)) * np.interp(ratio, ERROR_RATIOS, (1, 0)))


def _error(model: Model) -> float:
    """The mean absolute error one step ahead."""
    track = model.state[0]["track"]
    return float(track["error_size"]) * float(track["scale"])
