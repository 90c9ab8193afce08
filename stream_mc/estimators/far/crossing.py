"""The chance of passing a limit, from a forecast's quantiles and its ensemble of futures."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.kernels.outlook.analogues import WIDTH
from stream_mc.kernels.outlook.mixture import MEMBERS

_EVEN = (np.arange(16) + 0.5) / 16
LEVELS = np.r_[0.001, 0.005, _EVEN, 0.995, 0.999]
NO_PATHS = np.zeros((0, 0, 0, 0), np.float32)


def limits(above: float | None, below: float | None) -> tuple[float, float]:
    """The range within which no limit is passed."""
    if above is None and below is None:
        raise ValueError("give a limit, as above=… or below=…")
    high = math.inf if above is None else validation.number("above", above)
    low = -math.inf if below is None else validation.number("below", below)
    if low > high:
        raise ValueError(f"below must not exceed above, but {low:g} > {high:g}")
    return low, high


def no_paths(horizon: int) -> NDArray[np.float32]:
    """Room for each continuation's offset and weight at each step."""
    return np.zeros((2, horizon, MEMBERS, WIDTH), np.float32)


def chances(
    point: Floats, bounds: Floats, paths: NDArray[np.float32], low: float, high: float
) -> Floats:
    """The weighted share of the futures that have left the range, by each step.

    The futures are centred on the forecast, and stretched to the width of its quantiles, within
    whose ends they stay. They are too few to show a rare event, so the chance is at least
    that of being outside at a single step.
    """
    offsets, weights = paths.reshape(2, len(point), -1)
    used = weights.any(axis=0)
    offsets, weights = offsets[:, used].astype(float), weights[:, used].astype(float)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    width = np.cumsum(abs(bounds[:, 2:-2] - point[:, None]).mean(axis=1))
    own_width = np.maximum(np.cumsum((abs(offsets) * weights).sum(axis=1)), 1e-6)
    with np.errstate(over="ignore", invalid="ignore"):
        futures = point[:, None] + offsets * (width / own_width)[:, None]
    futures = futures.clip(bounds[:, :1], bounds[:, -1:])
    has_left = np.logical_or.accumulate((futures < low) | (futures > high))
    outside = _chance_above(bounds, high) + _chance_above(-bounds[:, ::-1], -low)
    chance: Floats = np.maximum.accumulate(np.maximum((has_left * weights).sum(axis=1), outside))
    return np.minimum(chance.round(12), 1)


def _chance_above(bounds: Floats, limit: float) -> Floats:
    """For each row of quantiles at LEVELS."""
    under = (bounds <= limit).sum(axis=1)
    i, rows = under.clip(1, len(LEVELS) - 1), np.arange(len(bounds))
    lower, upper = bounds[rows, i - 1], bounds[rows, i]
    with np.errstate(all="ignore"):
        level = LEVELS[i - 1] + (LEVELS[i] - LEVELS[i - 1]) * (limit - lower) / (upper - lower)
    return np.select([under == 0, under == len(LEVELS)], [1.0, 0.0], 1 - level)
