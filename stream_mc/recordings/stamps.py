"""Seconds since 1970 as the dates that are written for people."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats

_YEAR_10000 = 253_402_300_800


def as_dates(times: Floats) -> NDArray[np.datetime64]:
    """With NaT for a time that is unknown or past the year 9999."""
    known = abs(times) < _YEAR_10000
    dates = (np.where(known, times, 0) * 1e6).round().astype("datetime64[us]")
    return np.where(known, dates, np.datetime64("NaT"))


def spelled(times: Floats, offsets: Floats) -> NDArray[Any]:
    """ISO 8601 on each time's own wall clock, and no finer than the times need.

    >>> spelled(np.array([0, 1800.0]), np.array([3600, np.nan])).tolist()
    ['1970-01-01 01:00:00+01:00', '1970-01-01 00:30:00']
    >>> spelled(np.array([86400, np.nan]), np.full(2, np.nan)).tolist()
    ['1970-01-02', None]
    """
    dates, is_zoned = as_dates(times + np.nan_to_num(offsets)), np.isfinite(offsets)
    known = dates[~np.isnat(dates)]
    units: list[Any] = ["D", "s", "ms", "us"][int(is_zoned.any()) :]
    unit = next(own for own in units if (known.astype(f"datetime64[{own}]") == known).all())
    texts = np.strings.replace(np.datetime_as_string(dates, unit), "T", " ").astype(object)
    for offset in np.unique(offsets[is_zoned]):
        texts[offsets == offset] += spelled_offset(offset)
    texts[np.isnat(dates)] = None
    return texts


def spelled_offset(offset: float) -> str:
    hours, minutes = divmod(round(abs(offset) / 60), 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def for_output(times: Floats, offsets: Floats, form: str) -> NDArray[Any]:
    """Parquet has a type for dates, which holds those with an offset in UTC."""
    return as_dates(times) if form == "parquet" else spelled(times, offsets)
