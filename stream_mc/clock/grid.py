"""The regular grid of times that are all in hand.

A stream's clock must learn its step as it goes. Here it reads the times twice, so that the step
and the calendar that it finds hold from the first row.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.clock import LATE, Clock, Placement
from stream_mc.kernels.clock.layout import WINDOW

POLLS = 64
"""The clock is asked for its step so many times along the way, and the commonest answer wins."""


class Grid:
    """Places for times in seconds, which are in order. Without a steady step, they count rows.

    >>> grid = Grid(60.0 * np.array([0, 3, 4, 5, 5, 6, 7, 8, 10]))
    >>> grid.step, grid.places
    (60.0, array([ 0,  3,  4,  5, -1,  6,  7,  8, 10]))
    >>> grid.times(np.array([1, 2, 9]))
    array([ 60., 120., 540.])
    """

    def __init__(
        self, times: Floats, step: float | None = None, offsets: Floats | None = None
    ) -> None:
        known, first = np.unique(times, return_index=True)
        first = first[np.isfinite(known)]
        scout, found = _survey(times[first], None if offsets is None else offsets[first], step)
        self.step, self.skips_weekends = step or found, bool(scout.state["skips_weekends"])
        self.keeps_to_wall = offsets is not None and scout.keeps_to_wall
        """If so, `times` gives those of the wall clock."""
        if offsets is not None and self.keeps_to_wall:
            times = times + np.nan_to_num(offsets)
        self._times, self._clock = times, Clock(self.step)
        state = self._clock.state
        state["skips_weekends"], state["weekends"] = self.skips_weekends, 2 * self.skips_weekends
        self.places: Ints = np.arange(len(times))
        """LATE for a row whose place an earlier one took."""
        if self.step:
            self._clock.place_all(
                rows := Placement(np.zeros((1, len(times))), times), 0, len(times)
            )
            self.places = np.where(rows.gaps[0] == LATE, LATE, rows.places)

    def times(self, places: Ints) -> Floats:
        """The times of places that no row took, each in step with the row before it."""
        rows = np.flatnonzero((self.places != LATE) & np.isfinite(self._times))
        before = rows[np.maximum(self.places[rows].searchsorted(places) - 1, 0)]
        ideal = self._clock.times(np.r_[places, self.places[before]])
        return self._times[before] + (ideal[: len(places)] - ideal[len(places) :])


def _survey(
    times: Floats, offsets: Floats | None, step: float | None
) -> tuple[Clock, float | None]:
    """A clock that has read the times, and the step that they usually follow."""
    clock, votes, n = Clock(step), Counter[float | None](), len(times)
    if n < 2:
        return clock, None
    rows = Placement(np.zeros((1, n)), times, offsets)
    for start, stop in pairwise(np.linspace(0, n, min(n // WINDOW + 1, POLLS) + 1, dtype=int)):
        clock.place_all(rows, start, stop)
        votes[clock.step] += 1
    intervals = np.diff(times)
    multiples = intervals / intervals.min()
    is_sparse = np.allclose(multiples, multiples.round(), 0, 0.01) and np.median(multiples) < 9
    return clock, votes.most_common(1)[0][0] or (float(intervals.min()) if is_sparse else None)
