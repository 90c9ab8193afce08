"""What the forecasters have in common."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from river.time_series.base import Forecaster

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.estimators.estimator import Estimator
from stream_mc.estimators.inputs import Columns, Features, numeric_columns
from stream_mc.estimators.timing import honouring_times

__all__ = ["MAX_HORIZON", "MAX_SKIP", "Columns", "Features", "Replay", "StreamForecaster"]

MAX_HORIZON = 10_000
MAX_SKIP = 2**53


@dataclass(frozen=True)
class Replay:
    """One row a sample, each made before the model saw that sample."""

    point: Floats
    """Shape (n,). NaN until the model has seen a sample."""
    quantiles: Floats
    """Shape (n, levels)."""
    surprise: Floats
    """Shape (n,), in bits. NaN for a missing sample."""
    ahead: Floats | None = None
    """With a horizon, the forecast that many steps on, made just after learning each sample."""
    ahead_quantiles: Floats | None = None


class StreamForecaster(Estimator, Forecaster):
    """A river forecaster that also gives quantiles, replays arrays and saves itself.

    None, NaN and infinity are missing samples: time advances and nothing is learned.

    The methods that end in `_into` are the engine's. They fill contiguous arrays, unchecked.
    """

    @abstractmethod
    def learn_one(self, y: float | None, x: Features | None = None) -> None:
        """Take the next sample, with the inputs `x` that were known when it was predicted."""

    def forecast(self, horizon: int, xs: Iterable[Features | None] | None = None) -> list[float]:
        """The next `horizon` samples, given the inputs of as many of them as are known."""
        point: list[float] = self.forecast_with_quantiles(horizon, (), xs)[0].tolist()
        return point

    def forecast_quantiles(
        self, horizon: int, quantiles: Iterable[float], xs: Iterable[Features | None] | None = None
    ) -> Floats:
        """Quantiles of the next `horizon` samples, of shape (horizon, levels)."""
        return self.forecast_with_quantiles(horizon, quantiles, xs)[1]

    def forecast_with_quantiles(
        self, horizon: int, quantiles: Iterable[float], xs: Iterable[Features | None] | None = None
    ) -> tuple[Floats, Floats]:
        """`forecast` and `forecast_quantiles` for the price of one."""
        horizon = validation.whole_number("horizon", horizon, 1, MAX_HORIZON)
        levels = validation.quantile_levels(quantiles)
        point, bounds = np.zeros(horizon), np.zeros((horizon, len(levels)))
        self.forecast_into(xs, levels, point, bounds)
        return point, bounds

    @honouring_times
    def replay(
        self,
        y: ArrayLike,
        x: Columns = None,
        *,
        quantiles: Iterable[float] = (),
        horizon: int | None = None,
    ) -> Replay:
        """Predict, then learn, each sample: bit for bit what the one-by-one loop gives."""
        values, levels = validation.samples(y), validation.quantile_levels(quantiles)
        n = len(values)
        point, bounds, chance = np.empty(n), np.empty((n, len(levels))), np.empty(n)
        far: tuple[Floats, ...] = ()
        if horizon is None:
            self.replay_into(values, x, levels, point, bounds, chance)
        else:
            horizon = validation.whole_number("horizon", horizon, 1, MAX_HORIZON)
            far = np.full(n, np.nan), np.full((n, len(levels)), np.nan)
            self.replay_ahead_into(values, x, levels, horizon, point, bounds, chance, *far)
        return Replay(point, bounds, np.negative(np.log2(chance, out=chance), out=chance), *far)

    def skip(self, n: int) -> None:
        """Pass `n` missing samples, in bounded time."""
        self._skip(validation.whole_number("n", n, 0, MAX_SKIP))

    @property
    def n_samples(self) -> int:
        """How many samples the model has seen, not counting missing ones."""
        return self.counters["samples"]

    @property
    @abstractmethod
    def counters(self) -> dict[str, int]:
        """Running totals, "samples" and "missing" among them."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that the model's arrays hold."""

    @abstractmethod
    def forecast_into(
        self, xs: Iterable[Features | None] | None, levels: Floats, point: Floats, bounds: Floats
    ) -> None:
        """Fill `point` and `bounds`, or leave them zero before the first sample."""

    @abstractmethod
    def replay_into(
        self, y: Floats, x: Columns, levels: Floats, point: Floats, bounds: Floats, chance: Floats
    ) -> None:
        """Fill `point`, `bounds` and `chance`: the probability given to each sample's bin."""

    def replay_ahead_into(
        self, y: Floats, x: Columns, levels: Floats, horizon: int, *results: Floats
    ) -> None:
        """Fill the results of `replay_into`, and then the point and the bounds at the horizon."""
        *near, ahead, ahead_bounds = results
        columns = {} if x is None else numeric_columns(x, len(y))
        for t in range(len(y)):
            row = {name: column[t : t + 1] for name, column in columns.items()}
            self.replay_into(y[t : t + 1], row, levels, *(result[t : t + 1] for result in near))
            if self.n_samples:
                point, bounds = self.forecast_with_quantiles(horizon, levels)
                ahead[t], ahead_bounds[t] = point[-1], bounds[-1]

    @abstractmethod
    def _skip(self, n: int) -> None: ...
