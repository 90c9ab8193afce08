"""Where a channel's samples lie across the page."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stream_mc._common.arrays import Floats, Records

MOST_BEHIND = 0.1
"""With more than this share of the times out of order, the axis counts samples instead."""


class Axis:
    """A place for every sample that never goes back. Repeated or absent times are spread out."""

    def __init__(self, rows: Records, dated: bool) -> None:
        is_timed = np.isfinite(rows["time"])
        index, times = rows["index"][is_timed], rows["time"][is_timed]
        latest = np.maximum.accumulate(times)
        rising = np.diff(latest, prepend=-np.inf) > 0
        self.kind: Literal["date", "elapsed", "sample"] = "date" if dated else "elapsed"
        self._known, self._places = index[rising].astype(np.float64), latest[rising]
        if rising.sum() < 2 or np.mean(times < latest) > MOST_BEHIND:
            self.kind, self._known, self._places = "sample", np.arange(2.0), np.arange(2.0)
        self.step = float(np.median(np.diff(self._places) / np.diff(self._known)))

    def place(self, index: ArrayLike) -> Floats:
        at = np.asarray(index, np.float64)
        beyond = at - at.clip(self._known[0], self._known[-1])
        return np.asarray(np.interp(at, self._known, self._places) + beyond * self.step)

    def following(self, last: int, times: Floats) -> Floats:
        """The places of the samples to come after this one: their times, if those carry it on."""
        if self.kind != "sample" and (np.diff(times, prepend=self.place(last)) > 0).all():
            return times
        return self.place(last + np.arange(1, len(times) + 1))
