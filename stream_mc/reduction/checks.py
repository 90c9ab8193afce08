"""Checks of the matrices and words that users pass."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from stream_mc._common.arrays import Floats, Ints
from stream_mc.reduction.operators import Matrix, Sparse

TOLERANCE = 1e-9
"""Numbers of the order of 1 that differ by less than this are equal."""
SUM_TOLERANCE = 1e-6
"""Probabilities that sum to 1 within this, as those in single precision do, are rescaled."""


def close(a: Any, b: Any, tolerance: float = TOLERANCE) -> bool:
    return bool(abs(a - b).max() <= tolerance)


def kind(job: str, value: object, wanted: type) -> None:
    if not isinstance(value, wanted):
        raise ValueError(
            f"{job} takes a {wanted.__name__}, such as a MarkovChain, not {type(value).__name__}"
        )


def numbers(name: str, value: Matrix, *shape: int | str) -> Sparse:
    """A finite array in coordinate form. Axes of `shape` with one name have one length."""
    try:
        array = value if sparse.issparse(value) else np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    named = dict(zip(shape, array.shape, strict=False))
    wanted = tuple(named.get(axis) if isinstance(axis, str) else axis for axis in shape)
    if array.shape != wanted or 0 in array.shape:
        rule = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have the shape ({rule}), not {array.shape}")
    entries = sparse.coo_array(array, dtype=np.float64, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    _refuse_any(name, entries, ~np.isfinite(entries.data), "be finite")
    return entries


def dense(name: str, value: Matrix, *shape: int | str) -> Floats:
    array: Floats = numbers(name, value, *shape).toarray()
    return array


def stochastic(name: str, value: Matrix, *shape: int | str) -> Sparse:
    """Probabilities that sum to 1 for each state. States are along the last axis but one."""
    entries = numbers(name, value, *shape)
    _refuse_any(name, entries, entries.data < 0, "not be negative")
    rows, columns = (
        np.bincount(entries.coords[i], entries.data, entries.shape[i]) for i in (-2, -1)
    )
    if not close(rows, 1, SUM_TOLERANCE):
        if close(columns, 1, SUM_TOLERANCE):
            raise ValueError(f"{name} is column-stochastic, but rows must sum to 1; transpose it")
        worst = abs(rows - 1).argmax()
        raise ValueError(f"row {worst} of {name} must sum to 1, not {rows[worst]:.10g}")
    entries.data /= rows[entries.coords[-2]]
    return entries


def indices(name: str, values: Iterable[Any], stop: int) -> Ints:
    """Whole numbers from 0, such as the symbols of a word."""
    if not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a sequence of whole numbers, not {values!r}")
    items = list(values)
    for item in items:
        if not isinstance(item, int | np.integer) or not 0 <= item < stop:
            raise ValueError(f"{name} must hold whole numbers from 0 to {stop - 1:,}, not {item!r}")
    return np.array(items, np.int64)


def _refuse_any(name: str, entries: Sparse, wrong: Any, rule: str) -> None:
    if wrong.any():
        first = wrong.argmax()
        place = [int(axis[first]) for axis in entries.coords]
        raise ValueError(f"{name} must {rule}, but its entry {place} is {entries.data[first]:g}")
