"""Columns of numbers as small whole numbers, which compress well. `columns.js` unpacks them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats

_EXACT = 2.0**50
"""Whole numbers up to this, and their sums and differences, are exact as floats."""


def scale_for(differences: Floats, parts: int, multiples: Sequence[int] = ()) -> float:
    """The least power of ten, or multiple of one, that splits a typical difference in `parts`.

    Without such a difference it is infinite, and rounds nothing.

    >>> scale_for(np.array([0.2, 0.3, 50.0]), 100), scale_for(np.array([0.3]), 5, (2, 5))
    (1000.0, 20.0)
    """
    typical = float(np.median(differences)) if len(differences) else 0.0
    if not typical > 1e-290:
        return math.inf
    power = 10.0 ** math.floor(math.log10(parts / typical))
    return next((n * power for n in (1, *multiples) if n * power * typical >= parts), 10 * power)


def rounded(values: Floats, scale: float) -> Floats:
    """The values as the page has them. Those too large to be scaled stay as they are."""
    if math.isinf(scale):
        return values
    whole = _whole(values, scale)
    return np.where(abs(whole) < _EXACT, whole / scale, values)


def packed(values: Floats, scale: float, base: Floats | None = None) -> Any:
    """Each value's step from the one before it, or from `base`, which must be `rounded` already.

    A missing value is None, and a missing base counts as 0. If some number is too large for that,
    the column is a plain list.

    >>> packed(np.array([1.005, np.nan, 1.02, 1.0]), 1e3)
    {'scale': 1000.0, 'factor': 5, 'steps': [201, None, 3, -4]}
    >>> packed(np.array([1.0, 2.5]), 10.0, base=np.array([1.2, np.nan]))["steps"]
    [-2, 25]
    """
    known = ~np.isnan(values)
    whole = _whole(values[known], scale)
    under = np.r_[0, whole][:-1] if base is None else _whole(np.nan_to_num(base[known]), scale)
    if not (np.maximum(abs(whole), abs(under)) < _EXACT).all() or math.isinf(scale):
        return rounded(values, scale).tolist()
    moves = (whole - under).astype(np.int64)
    factor = int(np.gcd.reduce(moves)) or 1  # a converter's samples are multiples of its step
    steps = np.full(len(values), None)
    steps[known] = moves // factor
    return {"scale": scale, "factor": factor, "steps": steps.tolist()}


def _whole(values: Floats, scale: float) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.floor(values * scale + 0.5))
