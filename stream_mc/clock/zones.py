"""Time zones, which say when the clocks will change. An offset from UTC does not."""

from datetime import datetime, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc._common.durations import DAY

_FURTHEST = 6e10
"""In seconds from 1970. Python's dates start in the year 1."""


def offsets_at(zone: tzinfo, times: Floats) -> Floats:
    """How far a zone's clocks are ahead of UTC at these times, with NaN for a time that is none.

    >>> offsets_at(ZoneInfo("Europe/Oslo"), np.array([1_743_296_399, 1_743_296_400, np.nan]))
    array([3600., 7200.,   nan])
    """
    days, day_of = np.unique(times // DAY, return_inverse=True)
    early, late = (np.array([_offset(zone, DAY * (day + end)) for day in days]) for end in (0, 1))
    offsets = early[day_of]
    changing = np.flatnonzero(abs(late - early)[day_of] > 0)
    offsets[changing] = [_offset(zone, minutes * 900) for minutes in times[changing] // 900]
    return offsets


def in_zone(zone: tzinfo | None, times: Floats | None, offsets: Floats | None) -> Floats | None:
    """The offsets of a zone, if there is one. A time without an offset stays as it was written."""
    if zone is None or times is None or offsets is None:
        return offsets
    return np.where(np.isnan(offsets), np.nan, offsets_at(zone, times))


def from_wall(zone: tzinfo, wall: Floats) -> Floats:
    """In UTC. A time that comes twice is the first, and one that never comes is an hour later."""
    before, after = (wall - offsets_at(zone, wall + side * DAY) for side in (-1, 1))
    holds_before, holds_after = (own + offsets_at(zone, own) == wall for own in (before, after))
    return np.where(holds_after & ~holds_before, after, before)


def zones_with(times: Floats, offsets: Floats) -> list[tzinfo]:
    """The zones that had these offsets at the ends of these times, and around each change."""
    rows = np.flatnonzero(np.isfinite(times + offsets))
    changes = np.flatnonzero(np.diff(offsets[rows]))[-4:]
    rows = rows[np.r_[0, changes, changes + 1, -1]]
    zones = map(ZoneInfo, sorted(available_timezones()))
    return [own for own in zones if all(_offset(own, times[i]) == offsets[i] for i in rows)]


@lru_cache(4096)
def _offset(zone: tzinfo, time: float) -> float:
    offset = datetime.fromtimestamp(time, zone).utcoffset() if abs(time) < _FURTHEST else None
    return np.nan if offset is None else offset.total_seconds()
