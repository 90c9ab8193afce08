"""Calendars, in which every month is equally long, or weekends take no time.

A grid is regular in its calendar's seconds, so nothing else needs to know of months or weekends.
"""

import numpy as np

from stream_mc._common.arrays import Record, Records
from stream_mc._common.durations import DAY, MONTH, WEEK
from stream_mc.kernels.compiler import inlined, kernel

_MONDAY = -3 * DAY  # 1970 began on a Thursday
_WORKING_WEEK = 5 * DAY
_STAY, _AFTER_WEEKEND, _BEFORE_WEEKEND, _TO_MONDAY, _SHIFTS = 0, 1, 2, 3, 10
"""How a rule moves its day of the month. One for each other weekday follows that for Monday."""
_DATES = 24
"""The recent dates that a rule is judged by."""


@inlined
def is_monthly(length: float) -> bool:
    return length > 0 and (length % MONTH == 0 or length == MONTH / 2)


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


@kernel
def month_date(clocks: Records, steps: float) -> float:
    """The time so many steps after the latest sample, by the rule that most recent dates keep.

    A rule is a day of the month, perhaps moved off a weekend or on to a certain weekday. Half
    months are two monthly series that take turns.
    """
    clock, best = clocks[0], 0
    target = coordinate(clock, clock.latest) + steps * clock.step
    wall = clock.latest + steps * clock.step
    for shift in range(_SHIFTS):
        for day in range(30, -1, -1):
            if shift >= _TO_MONDAY and day % 7 and day < 30:
                continue
            earlier, kept, found = clock.latest, 0, wall
            for back in range(min(clock.count, _DATES - 1) + 1):
                months = (target - coordinate(clock, earlier)) / MONTH
                month, time_of_day = _month(earlier), earlier % DAY
                is_in_turn = abs(months - np.rint(months)) < 0.25
                if is_in_turn and _date(month, day, shift) == earlier - time_of_day:
                    found = (
                        found if kept else _date(month + round(months), day, shift) + time_of_day
                    )
                    kept += 1
                earlier -= clock.intervals[(clock.count - 1 - back) % len(clock.intervals)]
            if kept > best:
                best, wall = kept, found
    return float(wall)


@inlined
def _date(month: int, day: int, shift: int) -> float:
    """The midnight that a rule gives. Days count from 0, and day 30 is a month's last."""
    date = min(_start(month) + day * DAY, _start(month + 1) - DAY)
    weekday = (date - _MONDAY) % WEEK // DAY
    if shift >= _TO_MONDAY:
        return date + ((shift - _TO_MONDAY - weekday + 6 * (day == 30)) % 7 - 6 * (day == 30)) * DAY
    if shift == _STAY or weekday < 5:
        return date
    return date + (7 - weekday if shift == _AFTER_WEEKEND else 4 - weekday) * DAY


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
