"""Numbers and labels: all that differs between them, behind one interface."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc.estimators.base import StreamForecaster
from stream_mc.estimators.categories import feature_code
from stream_mc.estimators.forecaster import MarkovForecaster

Values: TypeAlias = NDArray[Any]
"""Floats with NaN for a missing sample or, for labels, objects with None."""

Interval: TypeAlias = tuple[float, float]
"""The quantile levels of its ends."""

Limits: TypeAlias = tuple[float | None, float | None]
"""`above` and `below`."""


@dataclass(frozen=True)
class ComingInputs:
    """What a forecast is told of the inputs after its origin."""

    planned: list[dict[str, Any]]
    """For each step, the inputs that are known ahead."""
    lagged: Mapping[str, Any]
    """What was measured with the last sample, and so is known for the first step only."""

    @classmethod
    def of_rows(
        cls, inputs: Mapping[str, Values], known_ahead: Collection[str], steps: Ints, horizon: int
    ) -> Self:
        """From the rows that follow the origin, each so many `steps` after it."""
        planned: list[dict[str, Any]] = [{} for _ in range(horizon)]
        lagged: dict[str, Any] = {}
        for name, column in inputs.items():
            targets = planned if name in known_ahead else [lagged]
            rows = np.flatnonzero((steps >= 1) & (steps <= len(targets)) & is_present(column))
            for step, value in zip(steps[rows].tolist(), column[rows].tolist(), strict=True):
                targets[step - 1][name] = value
        return cls(planned, lagged)

    @classmethod
    def of_steps(
        cls, inputs: Mapping[str, Values], horizon: int, first: Self | None
    ) -> Self | None:
        """From a value for each step, where the `first` to be believed have none."""
        if not inputs:
            return first
        coming = cls.of_rows(inputs, inputs, np.arange(1, horizon + 1), horizon)
        for row, given in zip(coming.planned, first.planned if first else (), strict=False):
            row.update(given)
        return replace(coming, lagged=first.lagged if first else {})

    def moved(self, steps: Ints) -> Self:
        """With the inputs of each of the last steps at the step that `steps` has for it."""
        first = len(self.planned) - len(steps)
        planned = dict(zip([*range(1, first + 1), *steps.tolist()], self.planned, strict=True))
        return replace(self, planned=[planned.get(k + 1, {}) for k in range(steps.max())])

    def ask(self, model: object, question: Callable[[list[dict[str, Any]]], Floats]) -> Floats:
        """Put a question that takes the inputs of each step, and gives a row for each.

        The default forecaster would take a lagged input for one that is known ahead. So only the
        first step is told of it.
        """
        first, later = {**self.lagged, **self.planned[0]}, self.planned[1:]
        if not (self.lagged and later and isinstance(model, MarkovForecaster)):
            return question([first, *later])
        return np.concatenate([question([first]), question(self.planned)[1:]])


class Kind:
    """That of numbers."""

    dtype: type = np.float64
    blank: Any = math.nan

    def codes(self, values: Values) -> Floats:
        """Numbers that are equal for equal values, and NaN for missing ones."""
        return values

    def distance(self, values: Values, guesses: Values) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(abs(values - guesses))

    def replay(self, model: Any, y: Values, inputs: Any, levels: Floats, *results: Values) -> None:
        """Fill the point, the bounds, and what `to_bits` makes the surprise of."""
        model.replay_into(y, inputs, levels, *results)

    def to_bits(self, surprise: Floats) -> None:
        np.negative(np.log2(surprise, out=surprise), out=surprise)

    def forecast(
        self,
        model: Any,
        levels: Floats,
        point: Values,
        bounds: Floats,
        inputs: ComingInputs | None = None,
    ) -> None:
        """Fill the point and the bounds, for a model that has had a sample."""
        if inputs:
            ask = model.forecast_with_quantiles
            both = inputs.ask(model, lambda xs: np.column_stack(ask(len(xs), levels, xs)))
            point[:], bounds[:] = both[:, 0], both[:, 1:]
        else:
            model.forecast_into(None, levels, point, bounds)


class _Labels(Kind):
    """A label has no interval, and is forecast one step ahead only."""

    dtype = object
    blank = None

    def codes(self, values: Values) -> Floats:
        codes = [math.nan if label is None else feature_code(label) for label in values.flat]
        return np.array(codes, np.float64).reshape(values.shape)

    def distance(self, values: Values, guesses: Values) -> Floats:
        return np.asarray(values != guesses, np.float64)

    def replay(self, model: Any, y: Values, inputs: Any, levels: Floats, *results: Values) -> None:
        run = model.replay(y, inputs)
        results[0][:], results[2][:] = run.point, run.surprise

    def to_bits(self, surprise: Floats) -> None:
        """The classifier gives them."""

    def forecast(self, model: Any, levels: Floats, point: Values, *_: Any) -> None:
        point[0] = model.predict_one({})


NUMBERS, LABELS = Kind(), _Labels()


def kind_of(values: Values) -> Kind:
    return LABELS if values.dtype == object else NUMBERS


def kind_for(model: object) -> Kind:
    return NUMBERS if isinstance(model, StreamForecaster) else LABELS
