"""What is read from a forecast: a row a step, or one for its total or peak."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.config.stream import ForecastSettings
from stream_mc.ensemble.futures import COUNTED
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.stream import Forecast, Stream
from stream_mc.stream.kinds import Limits

AGGREGATES: dict[str, Callable[[Floats, float], Floats]] = {
    "sum": lambda futures, _: futures.sum(axis=1),
    "mean": lambda futures, _: futures.mean(axis=1),
    "max": lambda futures, _: futures.max(axis=1),
    "min": lambda futures, _: futures.min(axis=1),
    "increase": lambda futures, last: futures[:, -1] - last,
}
"""Each takes the futures and the last reading."""


class Readout:
    def __init__(self, quantiles: Iterable[float] = (), aggregate: str | None = None) -> None:
        if aggregate not in (None, *AGGREGATES):
            raise ValueError(f"aggregate must be one of {', '.join(AGGREGATES)}, not {aggregate!r}")
        self.quantiles: list[float] = sorted(set(validation.quantile_levels(quantiles).tolist()))
        self.aggregate = aggregate

    def levels(self, settings: ForecastSettings) -> list[float]:
        return [*settings.quantiles, *self.quantiles]

    @property
    def futures(self) -> int:
        return COUNTED if self.aggregate else 0

    def check(self, stream: Stream) -> None:
        if self.quantiles and stream.is_categorical:
            raise ValueError("labels have no quantiles")
        if self.aggregate and not isinstance(stream.model, MarkovForecaster):
            raise ValueError("only the default forecaster gives an aggregate")

    def total(
        self, made: Forecast, model: MarkovForecaster, levels: list[float], limits: Limits | None
    ) -> Forecast | None:
        """The aggregate, if any. It is timed at the last step, and has its own chance."""
        if not self.aggregate or made.futures is None:
            return None
        past = model.past()[0]
        last = np.append(np.nan, past[np.isfinite(past)])[-1]
        with np.errstate(all="ignore"):
            values = AGGREGATES[self.aggregate](made.futures, last)
            point, lower, upper, *others = np.quantile(values, [0.5, *levels])[:, None]
        row = Forecast(point, lower, upper, made.times[-1:], quantiles=others)
        if not limits:
            return replace(row, chance=None if made.chance is None else np.full(1, np.nan))
        low, high = validation.limits(*limits)
        return replace(row, chance=np.mean((values < low) | (values > high), keepdims=True))

    def columns(self, rows: Forecast) -> dict[str, Floats]:
        columns = {
            "time": rows.times,
            "forecast": rows.point,
            "lower": rows.lower,
            "upper": rows.upper,
        }
        columns |= {
            f"q{level}": own for level, own in zip(self.quantiles, rows.quantiles, strict=True)
        }
        return columns if rows.chance is None else columns | {"chance": rows.chance}
