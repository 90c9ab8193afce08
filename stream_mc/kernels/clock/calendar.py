"""Calendars, in which every month is equally long, or weekends take no time.

A grid is regular in its calendar's seconds, so nothing else needs to know of months or weekends.
"""

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc._common.durations import DAY, MONTH, WEEK
from stream_mc.kernels.compiler import inlined

_MONDAY = -3 * DAY  # 1970 began on a Thursday
_WORKING_WEEK = 5 * DAY


@inlined
def is_monthly(length: float) -> bool:
    return length > 0 and length % MONTH == 0


@inlined
def coordinate(clock: Record, wall: float) -> float:
    """A time in the calendar's seconds."""
    if is_monthly(clock.step):
        month = _month(wall)
        return (month + (wall - _start(month)) / (_start(month + 1) - _start(month))) * MONTH
    if clock.skips_weekends:
        return week(wall) * _WORKING_WEEK + min((wall - _MONDAY) % WEEK, _WORKING_WEEK)
    return wall


@inlined
def wall_time(clock: Record, seconds: float) -> float:
    """The inverse of `coordinate`, for any calendar but that of months."""
    if clock.skips_weekends:
        return _MONDAY + seconds // _WORKING_WEEK * WEEK + seconds % _WORKING_WEEK
    return seconds


@inlined
def months_later(wall: float, earlier: float, months: int) -> float:
    """The same day of the month, or the last. `earlier` tells a 30th from a month's end."""
    month = _month(wall)
    into = wall - _start(month)
    day = into // DAY
    if wall + DAY >= _start(month + 1):
        is_end = earlier + DAY >= _start(_month(earlier) + 1)
        day = 30.0 if is_end else max(day, (earlier - _start(_month(earlier))) // DAY)
    start = _start(month + months)
    return min(start + day * DAY, _start(month + months + 1) - DAY) + into % DAY


@inlined
def week(wall: float) -> float:
    return (wall - _MONDAY) // WEEK


@inlined
def is_weekend(wall: float) -> bool:
    return (wall - _MONDAY) % WEEK >= _WORKING_WEEK


@inlined
def _start(month: int) -> float:
    """Of a month counted from January 1970. Years begin in March here, and end on any leap day."""
    year, since_march = 1970 + (month - 2) // 12, (month - 2) % 12
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * since_march + 2) // 5
    return (days - 719_468) * DAY


@inlined
def _month(wall: float) -> int:
    month = int(np.floor(wall / MONTH))
    return month + (wall >= _start(month + 1)) - (wall < _start(month))
