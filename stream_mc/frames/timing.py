"""A table's times as the engine's seconds, and back in their own type and time zone."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from stream_mc._common.arrays import Floats
from stream_mc._common.durations import DAY, spoken
from stream_mc.estimators.timing import is_timed, seconds_of

_PROBED = 20
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)|\d{4}-\d\d$|\d\d?[-/.]\d\d?[-/.]\d{4}"


class Timing:
    """For a timed index, or one of numbers that are seconds."""

    def __init__(self, index: Any, on_wall: bool = False) -> None:
        """`on_wall` takes zoned times by the wall clock, whether or not their rows keep to it."""
        self.index, self._zone = index, getattr(index, "tz", None)
        self.seconds = (
            seconds_of(index) if is_timed(index) else index.to_numpy(float, na_value=np.nan)
        )
        self.offsets: Floats | None = None
        """From UTC. None if the times have no zone, or `seconds` are on the wall clock."""
        if self._zone:
            wall = seconds_of(index.tz_localize(None))
            self.offsets = (wall - self.seconds).round()
            if on_wall or keeps_to_the_wall(self.seconds, self.offsets):
                self.seconds, self.offsets = wall, None

    def labels(self, seconds: Floats) -> Any:
        """These times as an index like the table's."""
        index = self.index
        if not is_timed(index):
            numbers = seconds.round(9)
            is_whole = index.dtype.kind in "iu" and not (numbers % 1).any()
            return pd.Index(numbers.astype(np.int64) if is_whole else numbers)
        spans = pd.TimedeltaIndex((seconds * 1e6).round().astype("timedelta64[us]"))
        labels = (
            spans if isinstance(index, pd.TimedeltaIndex) else pd.Timestamp(0).as_unit("us") + spans
        )
        if isinstance(index, pd.PeriodIndex):
            return labels.to_period(index.freq)
        if self._zone and self.offsets is None:
            labels = labels.tz_localize(self._zone, True, "shift_forward")
        elif self._zone:
            labels = labels.tz_localize("UTC").tz_convert(self._zone)
        coarse = labels.as_unit(index.unit)
        return coarse if (coarse == labels).all() else labels


def keeps_to_the_wall(times: Floats, offsets: Floats) -> bool:
    """Whether rows come at fixed times of day, as at each midnight, through daylight saving."""
    known = np.isfinite(times + offsets)
    utc, wall = (len(np.unique(own[known].round() % DAY)) for own in (times, times + offsets))
    return wall < utc or wall == 1


def as_times(column: Any) -> Any:
    """A column or an index as a timed index, or None if it holds no dates."""
    index = pd.Index(column)
    if is_timed(index):
        return index
    if index.dtype.kind in "mM":  # backed by Arrow
        return pd.Index(column.tolist(), name=index.name)
    first = index[:1000].dropna()[:_PROBED]
    if index.dtype.kind not in "OU" or not len(first):
        return None
    if not first.astype(str).str.match(_DATE).all():
        return None
    try:
        return pd.to_datetime(index, format="ISO8601")
    except ValueError:
        where = "the index" if index.name is None else repr(index.name)
        raise ValueError(
            f"the times in {where}, such as {first[0]!r}, are not all ISO 8601 in one zone; "
            "convert them with pandas.to_datetime"
        ) from None


def written(duration: Any) -> Any:
    """A timedelta or a numpy integer as the settings take it. Anything else is left as it is."""
    if isinstance(duration, timedelta | np.timedelta64):
        return spoken(pd.Timedelta(duration).total_seconds())
    return duration.item() if isinstance(duration, np.generic) else duration
