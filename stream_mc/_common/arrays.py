"""The array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

Records: TypeAlias = NDArray[Any]
"""An array with named fields."""

Record: TypeAlias = Any
"""One element of such an array. Inside a kernel its fields are attributes."""


def is_present(values: NDArray[Any]) -> Flags:
    """Which are samples. A missing number is NaN or infinite, and a missing label is None."""
    is_labels = values.dtype == object
    return np.asarray(np.not_equal(values, np.array(None)) if is_labels else np.isfinite(values))
