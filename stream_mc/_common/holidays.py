"""Public holidays, from the `holidays` library."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc._common.durations import DAY

HOLIDAY = "holiday"
"""The input of this name is expected to make any day like a day of rest."""
_YEARS = range(1800, 2200)
"""A time outside these is no date."""


def region_named(name: str) -> str:
    """The code of a country, or of a part of one.

    >>> region_named("de_by"), region_named("Norway")
    ('DE-BY', 'NO')
    """
    calendar = _calendar(name)
    return "-".join(filter(None, [calendar.country, calendar.subdiv]))


def holiday_shares(region: str, wall: Floats, step: float | None) -> Floats:
    """The share of holidays among the days of rows that start at these times on the wall clock.

    >>> holiday_shares("US", np.array([1_735_689_599, 1_735_689_600, np.nan]), 1.0)
    array([ 0.,  1., nan])
    """
    days = wall[:, None] // DAY + np.arange(min(max(round((step or 0) / DAY), 1), 366))
    distinct, places = np.unique(days, return_inverse=True)
    return np.asarray(
        np.array([_is_holiday(region, day) for day in distinct.tolist()])[places].mean(axis=1)
    )


@lru_cache(8192)
def _is_holiday(region: str, day: float) -> float:
    if not _YEARS[0] <= 1970 + day / 365.25 <= _YEARS[-1]:
        return math.nan
    date = np.datetime64(int(day), "D").item()
    return float(date in _calendar(region, date.year))


@lru_cache(256)
def _calendar(name: str, year: int | None = None) -> Any:
    import holidays

    country, _, part = name.strip().replace("_", "-").partition("-")
    known = {own.lower(): own for own in dir(holidays)}
    try:
        whole = holidays.country_holidays(known.get(country.replace(" ", "").lower(), country))
        parts = {own.lower(): own for own in (*whole.subdivisions, *whole.subdivisions_aliases)}
    except (NotImplementedError, TypeError, AttributeError):
        raise ValueError(
            f"{name!r} is no country with known holidays, as 'US' and 'DE-BY' are"
        ) from None
    if part and part.lower() not in parts:
        others = ", ".join(whole.subdivisions) or "none"
        raise ValueError(f"{whole.country} has no region {part!r}; it has {others}")
    return holidays.country_holidays(whole.country, parts.get(part.lower()), year, expand=False)
