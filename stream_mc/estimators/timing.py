"""The times of a pandas index, and replaying so that its absent rows are missing samples."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from itertools import chain, pairwise
from typing import Any, TypeVar, cast

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.clock import LATE
from stream_mc.clock.grid import Grid

Method = TypeVar("Method", bound=Callable[..., Any])


def is_timed(index: Any) -> bool:
    """Whether it is a pandas index of dates, durations or periods."""
    pd = sys.modules.get("pandas")
    return bool(pd and isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex))


def seconds_of(index: Any) -> Floats:
    """Those of a timed index, since 1970 in UTC if they are dates, with NaN for NaT."""
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    stamps = (index.tz_convert(None) if getattr(index, "tz", None) else index).to_numpy()
    return np.asarray((stamps - np.zeros(1, stamps.dtype)) / np.timedelta64(1, "s"))


def absent_rows(index: Any) -> dict[int, int]:
    """For each row of a timed index that follows a gap, the samples that the gap leaves out."""
    if not np.diff(index.asi8, 2).any() or getattr(index, "inferred_freq", None):
        return {}
    places = Grid(seconds_of(index)).places
    rows = np.flatnonzero(places != LATE)
    gaps = np.diff(places[rows]) - 1
    return dict(zip(rows[1:][gaps > 0].tolist(), gaps[gaps > 0].tolist(), strict=True))


def time_index(*tables: Any) -> Any:
    """The timed index of the first series, frame or mapping of series that has one, or None."""
    for table in tables:
        for part in table.values() if isinstance(table, Mapping) else [table]:
            if is_timed(index := getattr(part, "index", None)):
                return index
    return None


def timed(values: Floats, index: Any) -> Any:
    """A series with this index."""
    return sys.modules["pandas"].Series(values, index)


def honouring_times(replay: Method) -> Method:
    """Make a `replay` method call `skip` at each gap in the time index of its samples.

    The result still has a row for each row that was given.
    """

    @wraps(replay)
    def in_time(model: Any, y: Any, *x: Any, **options: Any) -> Any:
        inputs = [*x, *(options.pop(name) for name in ("x", "holidays") if name in options)]
        index = time_index(y, *inputs)
        fits = index is not None and all(_has_rows(own, len(index)) for own in [y, *inputs])
        if not (fits and (gaps := absent_rows(index))):
            return replay(model, y, *inputs, **options)
        starts, runs = [0, *gaps], []
        for start, stop in pairwise([*starts, len(index)]):
            if start:
                model.skip(gaps[start])
            runs.append(replay(model, *(_cut(own, start, stop) for own in [y, *inputs]), **options))
        return _joined(runs, starts)

    return cast(Method, in_time)


def _has_rows(table: Any, n: int) -> bool:
    """If not, `replay` is left to say what is wrong before anything is learned."""
    columns = table.values() if isinstance(table, Mapping) else [] if table is None else [table]
    return all(hasattr(column, "__len__") and len(column) == n for column in columns)


def _cut(table: Any, start: int, stop: int) -> Any:
    if isinstance(table, Mapping):
        return {name: _cut(column, start, stop) for name, column in table.items()}
    return None if table is None else getattr(table, "iloc", table)[start:stop]


def _joined(runs: list[Any], starts: list[int]) -> Any:
    """One result from those of the pieces. A field that is named for rows counts from 0."""
    fields = {}
    for name, first in vars(runs[0]).items():
        parts = [getattr(run, name) for run in runs]
        if name.endswith("_rows"):
            parts = [[at + row for row in own] for at, own in zip(starts, parts, strict=True)]
        if first is not None:
            fields[name] = list(chain(*parts)) if type(first) is list else np.concatenate(parts)
    return type(runs[0])(**fields)
