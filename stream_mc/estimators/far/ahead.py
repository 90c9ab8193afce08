"""A model's forecasts past the next step: the memory's outlook, moved by inputs that are known."""

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Records
from stream_mc.estimators import memory
from stream_mc.estimators.calls import compiled
from stream_mc.estimators.far.crossing import NO_PATHS
from stream_mc.estimators.far.outlook import Outlook, checkpoints
from stream_mc.estimators.far.response import Response
from stream_mc.kernels.forecaster.inputs import EVIDENCE_KEPT, is_used
from stream_mc.kernels.forecaster.layout import NEAR, Model
from stream_mc.kernels.outlook.model import QUERY

SAVED_SHARES, ERROR_RATIOS = (0.05, 0.2), (0.4, 0.6)
"""The recursion takes over as inputs save it more of its error, and as it errs less than the
outlook. These are the ranges over which it does."""


class Ahead:
    """It holds only what it can work out again from the model."""

    def __init__(self, hint: int | None) -> None:
        self._hint = hint
        self._plain: Outlook | None = None
        self._informed: tuple[Response, Outlook] | None = None
        self._lines: Floats | None = None  # the memory that they were made from

    def outlook(self, model: Model) -> Outlook | None:
        """The signal's outlook, or None while the recursion knows more than the memory."""
        fresh, checkpoint, held = int(model.state["fresh"][0]), span(model)[0], self._plain
        if fresh and checkpoint - fresh < 2 * (self._hint or 0):
            return None
        if not (held and held.checkpoint == checkpoint and self._lines is model.memory):
            knots = held.knots_wanted if held else 1
            held = Outlook(model.memory[0], model.trials, checkpoint, self._hint, knots)
            self._plain, self._informed, self._lines = held, None, model.memory
        return held if held.is_ready else None

    def forecast(
        self,
        model: Model,
        given: Floats,
        levels: Floats,
        point: Floats,
        bounds: Floats,
        paths: NDArray[np.float32] = NO_PATHS,
    ) -> None:
        """Fill `point` and `bounds`. `given` has a row of inputs for each step that has any."""
        if len(point) > 1 and (outlook := self.outlook(model)):
            queries = np.empty(len(point), QUERY)
            compiled.ask(model, 0, not len(paths), queries)
            if told := _told(model, given):
                self._answer_given(
                    model, outlook, told, given, queries, levels, point, bounds, paths
                )
            else:
                outlook.answer(queries, levels, point, bounds, paths)
            if not queries[0]["anchor"]:  # deep in a gap, the recursion knows nothing
                return
            point, bounds = point[:1], bounds[:1]
        compiled.forecast(model, given, 0, levels, point, bounds)

    def _answer_given(
        self,
        model: Model,
        plain: Outlook,
        told: list[int],
        given: Floats,
        queries: Records,
        levels: Floats,
        point: Floats,
        bounds: Floats,
        paths: NDArray[np.float32],
    ) -> None:
        """The inputs' part plus the outlook of the rest or, if they drive it all, the recursion."""
        now, origin = int(model.state["remembered"][0]), int(queries[0]["origin"])
        coming = np.pad(given, [(0, len(point) - len(given)), (0, 0)], constant_values=np.nan)
        with np.errstate(all="ignore"):
            if self._informed and self._informed[0].told == told:
                response, outlook = self._informed
                part = response.advance(now, coming)
            else:
                cycle = max(plain.cycles, default=NEAR)
                response = Response(model.memory, told, plain.checkpoint, cycle)
                part = response.advance(now, coming)
                outlook = Outlook(response.rest, model.trials, plain.checkpoint, self._hint, 1)
                self._informed = response, outlook
        limits = queries[0]["floor"], queries[0]["ceiling"]
        recursion = np.zeros(len(point))
        compiled.forecast(model, given, 0, levels, recursion, bounds)
        point[:] = recursion
        if outlook.is_ready and response.is_sound:
            queries = queries.copy()
            queries["last"] = response.rest[(origin - 1) % memory.capacity(response.rest)]
            queries["resolution"], queries["floor"], queries["ceiling"] = 0, -np.inf, np.inf
            outlook.answer(queries, levels, point, bounds, paths)
            part += _trust(model, told, outlook) * (recursion - point - part)
            np.clip(point + part, *limits, out=point)
            np.clip(bounds + part[:, None], *limits, out=bounds)


def span(model: Model) -> tuple[int, int]:
    """The checkpoint whose outlook serves now, and the next one."""
    state, capacity = model.state[0], memory.capacity(model.memory[0])
    return checkpoints(int(state["remembered"]), int(state["fresh"]), capacity)


def _told(model: Model, given: Floats) -> list[int]:
    """The inputs that help, and whose next values are given."""
    named = np.flatnonzero(np.isfinite(given).any(axis=0)).tolist() if len(given) else []
    return [i for i in named if is_used(model.inputs, i)]


def _trust(model: Model, told: list[int], outlook: Outlook) -> float:
    """The recursion's share: a resonant or integrating plant is more than a regression can fit."""
    state = model.state[0]
    counted = min(int(state["updates"]) + 1, 1 / (1 - EVIDENCE_KEPT))
    saved = float(model.inputs["saved"][told].max()) / counted
    error = float(state["track"]["error_size"]) * float(state["track"]["scale"])
    ratio = error / max(outlook.near_error, 1e-300)
    return float(np.interp(saved, SAVED_SHARES, (0, 1)) * np.interp(ratio, ERROR_RATIOS, (1, 0)))
