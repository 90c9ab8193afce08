"""The regular grid of times that are all in hand, by the rules of the engine's clock.

A stream's clock must learn its step as it goes. Here it reads the times twice, so that the step
and the calendar that it finds hold from the first row.
"""

from collections import Counter

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.kernels.clock import placing
from stream_mc.kernels.clock.layout import CLOCK, CURSOR, WINDOW

LATE = placing.LATE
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

    def __init__(self, times: Floats, step: float | None = None) -> None:
        self._times = times = np.array(times, np.float64)
        found, self.skips_weekends = _survey(np.unique(times[np.isfinite(times)]), step)
        self.step = step or found
        self.places: Ints = np.arange(len(times))
        """LATE for a row whose place an earlier one took."""
        self._clock = _clock(self.step, self.skips_weekends)
        if self.step:
            self.places = _place(self._clock, times)

    def times(self, places: Ints) -> Floats:
        """The times of places that no row took, each in step with the row before it."""
        rows = np.flatnonzero((self.places != LATE) & np.isfinite(self._times))
        before = rows[np.maximum(self.places[rows].searchsorted(places) - 1, 0)]
        steps = np.r_[places, self.places[before]] - float(self._clock["tick"][0])
        placing.times_of(self._clock, steps, ideal := np.empty(len(steps)))
        return self._times[before] + (ideal[: len(places)] - ideal[len(places) :])


def _survey(times: Floats, step: float | None) -> tuple[float | None, bool]:
    """The usual step, and whether weekends are left out."""
    if len(times) < 2:
        return None, False
    clock, votes = _clock(step, False), Counter[float]()
    for part in np.array_split(times, min(len(times) // WINDOW + 1, POLLS)):
        _place(clock, part)
        votes[float(clock["step"][0] * clock["is_steady"][0])] += 1
    intervals = np.diff(times)
    multiples = intervals / intervals.min()
    is_sparse = np.allclose(multiples, multiples.round(), 0, 0.01) and np.median(multiples) < 9
    found = votes.most_common(1)[0][0] or (float(intervals.min()) if is_sparse else None)
    return found, bool(clock["skips_weekends"][0])


def _clock(step: float | None, skips_weekends: bool) -> Records:
    clock = np.zeros(1, CLOCK)
    clock["step"], clock["is_given"], clock["tick"] = step or 0, bool(step), -1
    clock["skips_weekends"], clock["weekends"] = skips_weekends, 2 * skips_weekends
    return clock


def _place(clock: Records, times: Floats) -> Ints:
    n, cursors = len(times), np.zeros(1, CURSOR)
    cursors["tick"] = clock["tick"]
    given = times, np.full(n, np.nan), np.zeros((1, n)), np.full(n, -1), np.empty(0)
    gaps, places, due = np.zeros((1, n), np.int64), np.empty(n, np.int64), np.empty((0, 0))
    row = event = 0
    while row < n:
        row, event, _ = placing.place(clock, cursors, *given, gaps, places, due, row, n, event)
        if event == placing.RETURN:
            clock["probation"] = 0
    return np.where(gaps[0] == LATE, LATE, places)
