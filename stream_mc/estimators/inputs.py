"""Named inputs as the matrices that kernels take: a row a sample, NaN where one is absent."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc._common.categories import category

Features: TypeAlias = Mapping[Any, Any]
"""The inputs of one sample, by name."""

Columns: TypeAlias = Any
"""The inputs of many samples: a mapping of name to array, or a data frame."""

NO_INPUTS = np.zeros((0, 0))
_NUMBERS = (float, int, Real, np.bool_, Decimal)


def coming(xs: Iterable[Features | None], limit: int) -> list[Features]:
    """The inputs of the next samples."""
    lines = [{} if x is None else x for x in islice(xs, limit)]
    if not all(hasattr(x, "items") for x in lines):
        raise ValueError("xs must hold a dict for each step, as frame.to_dict('records') gives")
    return lines


def from_features(
    names: Sequence[Hashable], xs: Iterable[Features | None] | None, limit: int
) -> Floats:
    """Shape (at most `limit`, len(names))."""
    if xs is None or not names:
        return NO_INPUTS
    rows = [
        [validation.sample(x.get(name), f"the input {name!r}") for name in names]
        for x in coming(xs, limit)
    ]
    return np.array(rows).reshape(-1, len(names))


def from_columns(names: Sequence[Hashable], x: Columns, n: int) -> Floats:
    """Shape (n, len(names)), or empty if there are no inputs."""
    if x is None or not names:
        return NO_INPUTS
    matrix = np.full((n, len(names)), np.nan)
    present = named_columns(x)
    for i, name in enumerate(names):
        if name in present:
            matrix[:, i] = _column(name, present[name], n)
    return matrix


def named_columns(x: Columns) -> Features:
    names = getattr(x, "columns", None)
    if names is None and not hasattr(x, "keys"):
        raise ValueError(f"x must map names to arrays or be a data frame, not {type(x).__name__}")
    return {name: x[name] for name in (x.keys() if names is None else names)}


def numeric_features(x: Features) -> dict[Hashable, float]:
    """The features that are finite numbers."""
    if not hasattr(x, "items"):
        raise ValueError(f"x must map names to numbers, not {x!r}")
    return {
        name: float(value)
        for name, value in x.items()
        if isinstance(value, _NUMBERS) and math.isfinite(value)
    }


def numeric_columns(x: Columns, n: int) -> dict[Hashable, Floats]:
    """Each column, with NaN wherever `numeric_features` would leave it out."""
    columns = {}
    for name, values in named_columns(x).items():
        if isinstance(values, list | tuple) or np.asarray(values).dtype.kind not in "biuf":
            values = [value if isinstance(value, _NUMBERS) else None for value in values]
        columns[name] = _column(name, values, n)
    return columns


def text_features(x: Features) -> dict[Hashable, str]:
    """The features that are text, each as the value of a category."""
    return {
        name: own for name, text in x.items() if isinstance(text, str) and (own := category(text))
    }


def text_columns(x: Columns) -> dict[Hashable, NDArray[np.object_]]:
    """Each column that has text, with None wherever `text_features` would leave it out."""
    columns: dict[Hashable, NDArray[np.object_]] = {}
    for name, values in named_columns(x).items():
        if isinstance(values, list | tuple) or np.asarray(values).dtype.kind in "OUT":
            texts = [category(own) or None if isinstance(own, str) else None for own in values]
            columns |= {name: np.array(texts, object)} if any(texts) else {}
    return columns


def _column(name: Hashable, values: Any, n: int) -> Floats:
    column = validation.samples(values, f"the input {name!r}")
    if len(column) != n:
        raise ValueError(f"the input {name!r} has {len(column)} values, but y has {n}")
    return column
