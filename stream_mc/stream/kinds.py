"""Numbers and labels: all that differs between them, behind one interface."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats
from stream_mc.estimators.base import StreamForecaster
from stream_mc.stream.inputs import ComingInputs

Values: TypeAlias = NDArray[Any]
"""Floats with NaN for a missing sample or, for labels, objects with None."""

Interval: TypeAlias = tuple[float, float]
"""The quantile levels of its ends."""

Limits: TypeAlias = tuple[float | None, float | None]
"""`above` and `below`."""


class Numbers:
    dtype: type = np.float64
    blank: Any = math.nan

    def codes(self, values: Values) -> Floats:
        """Numbers that are equal for equal values, and NaN for missing ones."""
        return values

    def distance(self, values: Values, guesses: Values) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(abs(values - guesses))

    def replay(
        self,
        model: Any,
        values: Values,
        inputs: Mapping[str, Values] | None,
        interval: Interval,
        horizon: int | None,
    ) -> Sequence[Any]:
        """Point, lower, upper and surprise and then, with a horizon, the first three there."""
        run = model.replay(values, inputs, quantiles=interval, horizon=horizon)
        near = run.point, *run.quantiles.T, run.surprise
        return (*near, run.ahead, *run.ahead_quantiles.T) if horizon else near

    def forecast(
        self, model: Any, horizon: int, interval: Interval, inputs: ComingInputs | None = None
    ) -> Sequence[Any]:
        """Point, lower and upper, which are blank before the model's first sample."""
        if not model.n_samples:
            return (math.nan,) * 3
        ask = model.forecast_with_quantiles
        if inputs:
            return list(inputs.ask(model, lambda xs: np.column_stack(ask(len(xs), interval, xs))).T)
        point, bounds = ask(horizon, interval, None)
        return point, *bounds.T

    def chance(
        self, model: Any, horizon: int, limits: Limits, inputs: ComingInputs | None = None
    ) -> Floats:
        """For each step, that of having passed a limit by then. Blank before the first sample."""
        if not model.n_samples:
            return np.full(horizon, math.nan)
        ask = model.crossing_probability
        if inputs:
            return np.maximum.accumulate(inputs.ask(model, lambda xs: ask(len(xs), *limits, xs)))
        return np.asarray(ask(horizon, *limits))


class Labels(Numbers):
    """A label has no interval, and is forecast one step ahead only."""

    dtype = object
    blank = None

    def codes(self, values: Values) -> Floats:
        from stream_mc.estimators.categories import feature_code

        codes = [math.nan if label is None else feature_code(label) for label in values.flat]
        return np.array(codes, np.float64).reshape(values.shape)

    def distance(self, values: Values, guesses: Values) -> Floats:
        return np.asarray(values != guesses, np.float64)

    def replay(self, model: Any, values: Values, inputs: Any, *_: Any) -> Sequence[Any]:
        run = model.replay(values, inputs)
        return run.point, math.nan, math.nan, run.surprise

    def forecast(
        self, model: Any, horizon: int, interval: Interval, inputs: ComingInputs | None = None
    ) -> Sequence[Any]:
        return np.fromiter([model.predict_one({})], object), math.nan, math.nan


NUMBERS, LABELS = Numbers(), Labels()


def kind_of(values: Values) -> Numbers:
    return LABELS if values.dtype == object else NUMBERS


def kind_for(model: object) -> Numbers:
    return NUMBERS if isinstance(model, StreamForecaster) else LABELS
