"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

Records: TypeAlias = NDArray[Any]
"""An array with named fields."""

Record: TypeAlias = Any
"""One element of such an array. Inside a kernel its fields are attributes."""
