"""Checks of what users pass. Each refusal gives the rule and the value."""

import math
import sys
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats

MIB = 2**20
SMALLEST_SIZE, LARGEST_SIZE = 0.125, 32_768


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if not (type(value) is int or isinstance(value, np.integer)) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not math.isfinite(value) or not low <= value <= high:
        bounds = f" from {low:g} to {high:g}" if math.isfinite(high) else ""
        raise ValueError(f"{name} must be a finite number{bounds}, not {value!r}")
    return float(value)


def size_in_bytes(max_size: Any) -> int:
    return int(number("max_size (in MiB)", max_size, SMALLEST_SIZE, LARGEST_SIZE) * MIB)


def sample(value: Any, name: str = "y") -> float:
    """One sample as a float, with NaN for None and pandas' NA."""
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        if value is getattr(sys.modules.get("pandas"), "NA", None):
            return math.nan
        raise ValueError(f"{name} must be a number or None, not {value!r}") from None


def samples(values: Any, name: str = "y") -> Floats:
    """Samples as the one kind of array that kernels are compiled for, with NaN for None and NA."""
    try:
        array = np.asarray(_without_na(values), np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a sequence of numbers or None: {error}") from None
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not the shape {array.shape}")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array if array.flags.carray else array.copy()


def _without_na(values: Any) -> Any:
    """numpy makes NaN of pandas' NA in a nullable column, but not among objects."""
    pd = sys.modules.get("pandas")
    if pd and not isinstance(values, np.ma.MaskedArray):
        values = np.asarray(values)
        return np.where(pd.isna(values), np.nan, values) if values.dtype == object else values
    return values


def quantile_levels(quantiles: Iterable[float]) -> Floats:
    try:
        levels = [float(level) for level in quantiles]
    except (TypeError, ValueError):
        levels = [math.nan]
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"quantiles must be numbers between 0 and 1, not {quantiles!r}")
    return np.array(levels)


def limits(above: float | None, below: float | None) -> tuple[float, float]:
    """The range within which no limit is passed."""
    if above is None and below is None:
        raise ValueError("give a limit, as above=… or below=…")
    high = math.inf if above is None else number("above", above)
    low = -math.inf if below is None else number("below", below)
    if low > high:
        raise ValueError(f"below must not exceed above, but {low:g} > {high:g}")
    return low, high
