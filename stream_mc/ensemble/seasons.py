"""What the times of a model's samples tell it."""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_mc._common.arrays import Ints
from stream_mc._common.durations import DAY


class Seasons(NamedTuple):
    """Lengths are in samples, and 0 if they are not known."""

    day: float = 0.0
    week: float = 0.0
    """It has five days if weekends are left out."""
    year: float = 0.0
    epoch: float | None = None
    """The model's position at the start of 1970, on the wall clock."""

    @property
    def is_dated(self) -> bool:
        return self.epoch is not None and self.day >= 1

    def dated(self, position: int, wall: float) -> "Seasons":
        """With the epoch that puts a position at this time, if it is one."""
        if not abs(wall) < 1e11:
            return self
        days, time = divmod(wall / DAY, 1)
        if self.week < 6 * self.day:
            days = float(np.busday_count(np.datetime64(0, "D"), np.datetime64(int(days), "D")))
        return self._replace(
            epoch=position - math.floor((days + time) * self.day + 0.01 + 0.49 * (self.day > 1))
        )

    def dates(self, positions: Ints) -> Any:
        """
        >>> Seasons(1, 5, 261, epoch=0).dates(np.arange(3))
        array(['1970-01-01', '1970-01-02', '1970-01-05'], dtype='datetime64[D]')
        """
        days = ((positions + 0.5 - (self.epoch or 0)) // self.day).astype(np.int64)
        return (
            np.busday_offset(np.zeros(1, "M8[D]"), days)
            if self.week < 6 * self.day
            else days.astype("M8[D]")
        )
