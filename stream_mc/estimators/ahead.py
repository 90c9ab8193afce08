"""A model's forecasts past the next step, from the ensembles of its memory."""

from collections.abc import Hashable
from typing import TypeAlias

import numpy as np

from stream_mc._common.arrays import Floats, Records
from stream_mc._common.holidays import HOLIDAY
from stream_mc.ensemble import memory
from stream_mc.ensemble.calibrator import LEVELS
from stream_mc.ensemble.checkpoints import Schedule, checkpoints
from stream_mc.ensemble.ensemble import Ensemble
from stream_mc.ensemble.futures import TEMPLATES, Futures
from stream_mc.ensemble.inputs.rest import Rest
from stream_mc.ensemble.past import Past
from stream_mc.ensemble.reading import read_past
from stream_mc.ensemble.seasons import Seasons
from stream_mc.ensemble.views import InformedMembers, Members
from stream_mc.estimators.calls import compiled
from stream_mc.estimators.input_lines import InputLines
from stream_mc.kernels.forecaster.layout import QUERY, Model

Named: TypeAlias = tuple[int, ...]
"""The inputs of which a forecast is told."""

THE_DATE = "the date"
"""What the effect of the day of the month, or of the year, is called."""
OUTDONE, OUTDONE_INFORMED = 2.0, 0.6
"""The first step is the ensemble's if the recursion errs so many times more than that does at the
second. A young recursion may not know the cycle yet, and none knows a bend or a holiday."""


class Ahead:
    """It holds only what it can work out again from the model."""

    def __init__(self, hint: int | None, seasons: Seasons, inputs: InputLines) -> None:
        self._hint, self.seasons, self._inputs = hint, seasons, inputs
        self._lines, self._fresh = np.empty(0), 0  # what the rest was made from
        self._asked = self._checkpoint = -1  # the latest checkpoint, and that of the fit
        self._next = -1  # the checkpoint after the latest
        self._past: Past | None = None
        self._ensembles: dict[Named, Ensemble | None] = {}

    def ensemble(self, model: Model, horizon: int, named: Named = ()) -> Ensemble | None:
        """None while the recursion knows more than the memory. That without inputs is kept too."""
        if not self._follow(model):
            return None
        if named not in self._ensembles:
            self._ensembles = {k: own for k, own in self._ensembles.items() if not (k and named)}
            self._ensembles[named] = self._fitted(model, named, horizon)
        return self._ensembles[named]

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
        named = tuple(np.flatnonzero(~np.isnan(given).all(axis=0)).tolist()) if len(given) else ()
        asked = None
        if len(point) > 1 and (ensemble := self.ensemble(model, len(point), named)):
            queries = np.empty(len(point), QUERY)
            compiled.ask(model, 0, trusts_zero, queries)
            ensemble.members.expect(int(model.state["remembered"][0]), given, len(point))
            ensemble.answer(queries, levels, point, bounds)
            asked, is_informed = (ensemble, queries), isinstance(ensemble.members, InformedMembers)
            least = (OUTDONE_INFORMED if is_informed else OUTDONE) * ensemble.near_error
            if not queries["anchor"][0] or _error(model) > least:  # deep in a gap it knows nothing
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

    def effects(self, model: Model, given: Floats, horizon: int) -> dict[Hashable, Floats]:
        if not (len(given) or self.seasons.is_dated):
            return {}
        point = np.zeros(n := max(horizon, 2))
        asked = self.forecast(model, given, LEVELS[:0], point, np.zeros((n, 0)))
        if not (asked and isinstance(members := asked[0].members, InformedMembers)):
            return {}
        shares, added = members.shares(asked[1]["step"]), members.rest.coming(point, self._names)
        return {name: (shares * own)[:horizon] for name, own in added.items()}

    def effect_ranges(self, model: Model) -> dict[Hashable, tuple[float, float]]:
        every = tuple(self._inputs.places.values())
        if not (every and self._follow(model) and (rest := self._rest(model, every))):
            return {}
        added = rest.remembered(self._names)
        return {name: (float(own.min()), float(own.max())) for name, own in added.items()}

    @property
    def _names(self) -> list[Hashable]:
        return [*self._inputs.names, THE_DATE]

    def _follow(self, model: Model) -> bool:
        """Move on to the checkpoint that serves now, and say whether it has a past."""
        fresh, now = model.state["fresh"].item(), model.state["remembered"].item()
        is_same = self._lines is model.memory and fresh == self._fresh
        if is_same and self._asked <= now < self._next:
            return self._past is not None
        checkpoint, following = span(model)
        if fresh and checkpoint - fresh < 2 * (self._hint or 0):
            return False
        if not is_same:
            self._schedule = Schedule(model.memory[0], fresh, self._hint, self.seasons)
            self._lines, self._fresh, self._asked, self._checkpoint = model.memory, fresh, -1, -1
        if checkpoint != self._asked:
            self._asked, self._next = checkpoint, following
            if len(model.memory) == 1:
                checkpoint = self._schedule.last_fit(checkpoint)
            if checkpoint != self._checkpoint:
                self._checkpoint, self._ensembles = checkpoint, {}
                self._past = self._read(model.memory[0])
        return self._past is not None

    def _read(self, line: Floats) -> Past | None:
        return read_past(line, self._checkpoint, self._hint, self.seasons)

    def _rest(self, model: Model, named: Named) -> Rest | None:
        assert self._past
        own = named, self._inputs.places.get(HOLIDAY), self._past, self._checkpoint, self.seasons
        with np.errstate(all="ignore"):
            return Rest.of(model.memory, *own) if named or self.seasons.is_dated else None

    def _fitted(self, model: Model, named: Named, horizon: int) -> Ensemble | None:
        """Without effects or enough samples to rehearse them, the inputs are passed over."""
        assert self._past
        own, rest = (model.trials, self._checkpoint, horizon), self._rest(model, named)
        if rest and (past := self._read(rest.line)):
            members = InformedMembers(self._past, model.memory[0], rest, past)
            if informed := Ensemble.of(members, *own):
                return informed
        if named:
            return self.ensemble(model, horizon)
        return Ensemble.of(Members(self._past, model.memory[0]), *own)


def span(model: Model) -> tuple[int, int]:
    """The latest checkpoint, and the next one."""
    state, capacity = model.state[0], memory.capacity(model.memory[0])
    return checkpoints(
        int(state["remembered"]), int(state["fresh"]), capacity, len(model.memory) > 1
    )


def _error(model: Model) -> float:
    """The mean absolute error one step ahead."""
    track = model.state["track"]
    return float(track["error_size"][0]) * float(track["scale"][0])
