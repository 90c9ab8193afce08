"""Equal bins over a range."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.kernels.chain import MAX_BINS, UNKNOWN


@dataclass(frozen=True)
class Bins:
    """
    >>> Bins(0.0, 1.0, 4).symbols(np.array([-3, 0.3, 0.99, np.nan]))
    array([ 0,  1,  3, -1])
    """

    low: float
    high: float
    count: int

    @classmethod
    def checked(cls, low: Any, high: Any, count: Any, of: str = "") -> Self:
        bins = cls(
            validation.number(f"low{of}", low),
            validation.number(f"high{of}", high),
            validation.whole_number(f"bins{of}", count, 2, MAX_BINS),
        )
        if not 0 < bins.high - bins.low < math.inf:
            raise ValueError(f"low{of} must be below high by a finite amount, not {low} and {high}")
        return bins

    @property
    def centres(self) -> Floats:
        return self.low + (np.arange(self.count) + 0.5) * ((self.high - self.low) / self.count)

    def symbols(self, values: Floats) -> Ints:
        """Each value's bin, clipped to the range. A missing value is UNKNOWN."""
        with np.errstate(over="ignore"):
            position = (values - self.low) / (self.high - self.low) * self.count
        known = np.where(np.isfinite(values), position.clip(0, self.count - 1), UNKNOWN)
        return known.astype(np.int64)
