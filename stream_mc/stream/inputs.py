"""What a forecast is told of the inputs after its origin."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

import stream_mc
from stream_mc._common.arrays import Floats, Ints


@dataclass(frozen=True)
class ComingInputs:
    planned: list[dict[str, float]]
    """For each step, the inputs that are known ahead."""
    lagged: Mapping[str, float]
    """What was measured with the last sample, and so is known for the first step only."""

    @classmethod
    def of_rows(
        cls, inputs: Mapping[str, Floats], known_ahead: Collection[str], steps: Ints, horizon: int
    ) -> Self:
        """From the rows that follow the origin, each so many `steps` after it."""
        planned: list[dict[str, float]] = [{} for _ in range(horizon)]
        lagged: dict[str, float] = {}
        for name, column in inputs.items():
            targets = planned if name in known_ahead else [lagged]
            for row in np.flatnonzero((steps >= 1) & (steps <= len(targets)) & np.isfinite(column)):
                targets[steps[row] - 1][name] = float(column[row])
        return cls(planned, lagged)

    def ask(self, model: object, question: Callable[[list[dict[str, float]]], Floats]) -> Floats:
        """Put a question that takes the inputs of each step, and gives a row for each.

        The default forecaster would hold a lagged input at its value for the whole horizon, and so
        flatten any cycle that the input carries. Not told of it, it expects the input to behave as
        usual. So only the first step is told.
        """
        first, later = {**self.lagged, **self.planned[0]}, self.planned[1:]
        if not (self.lagged and later and isinstance(model, stream_mc.MarkovForecaster)):
            return question([first, *later])
        return np.concatenate([question([first]), question(self.planned)[1:]])
