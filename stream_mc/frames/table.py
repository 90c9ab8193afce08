"""A Series or a DataFrame, wide or long, as signals with their times and keys."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stream_mc._common import validation
from stream_mc._common.arrays import Ints
from stream_mc.estimators.grid import Grid
from stream_mc.frames.timing import Timing, as_times
from stream_mc.recordings.order import restarts
from stream_mc.recordings.recording import Block
from stream_mc.recordings.resampling import averaged, check_step
from stream_mc.stream import Values
from stream_mc.stream.senders import check_one_sender

Names: TypeAlias = Hashable | list[Hashable]
"""One column or a list of them."""


class Table:
    """`frame` has the index's times and keys among its columns, which `levels` then names."""

    def __init__(
        self,
        data: Any,
        time: Hashable,
        key: Names,
        columns: Names,
        inputs: Sequence[Hashable] = (),
    ) -> None:
        if not isinstance(data, pd.Series | pd.DataFrame):
            raise ValueError(
                f"data must be a pandas Series or DataFrame, not {type(data).__name__}"
            )
        if not len(data):
            raise ValueError("data has no rows")
        self.is_series = isinstance(data, pd.Series)
        frame = data.to_frame("value") if self.is_series else data
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"each column must have a name of its own, and {twice!r} is repeated")
        self.keys, self.inputs = listed(key), list(inputs)
        self.frame, self.levels = self._with_levels(frame, time)
        self._expect(
            [*listed(None if time is False else time), *self.keys, *self.inputs, *listed(columns)]
        )
        taken = [*self.keys, *self.inputs, *listed(columns)]
        self.time, self.timing = (None, None) if time is False else self._find_times(time, taken)
        if key is None and self.timing:
            self.keys = [level for level in self.levels if level != self.time]
        self.columns = listed(columns) or self._signals()
        if both := set(self.columns).intersection([*self.keys, self.time]):
            raise ValueError(f"{both.pop()!r} cannot be a signal as well as the time or a key")

    def values(self, name: Hashable) -> Values:
        """Floats with NaN or, for labels, objects with None."""
        column = self.frame[name]
        if is_numeric(column):
            return validation.samples(column, f"the column {name!r}")
        return np.asarray(column.astype(object).where(column.notna(), None), object)

    def stretches(self) -> list[list[Ints]]:
        """Each key's rows in order of time, cut where its clock starts over.

        A row without a time stays after the row before it.
        """
        codes = np.zeros(len(self.frame), np.int64)
        if self.keys:
            codes = self.frame.groupby(self.keys, sort=False, dropna=False).ngroup().to_numpy()
        keys = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        if not self.timing:
            return [[rows] for rows in keys]
        given, values = self.timing.seconds, self.values(self.columns[0])
        times = pd.Series(given).groupby(codes).ffill().fillna(-np.inf).to_numpy()
        parts = (np.split(rows, restarts(given[rows], values[rows])) for rows in keys)
        return [[rows[times[rows].argsort(kind="stable")] for rows in own] for own in parts]

    def groups(self) -> list[Ints]:
        """Each key's stretches, one after another."""
        return list(map(np.concatenate, self.stretches()))

    def check_senders(self, groups: list[Ints]) -> None:
        if self.timing:
            present = self.frame[self.columns[0]].notna().to_numpy()
            for rows in groups:
                check_one_sender(self.timing.seconds[rows[present[rows]]])

    def grid(self, groups: list[Ints], step: float | None) -> tuple[float | None, bool]:
        """As `Stream.grid`, by the latest rows of the key that has the most."""
        if not self.timing:
            return step, False
        times = self.timing.seconds[max(groups, key=len)[-4096:]]
        grid = Grid(max(np.split(times, np.flatnonzero(np.diff(times) < 0) + 1), key=len), step)
        return grid.step, grid.skips_weekends

    def resample(self, step: float) -> None:
        """Put the means over each step in place of the rows, and drop the other columns."""
        names = list(dict.fromkeys([*self.columns, *self.inputs]))
        if not (timing := self.timing):
            raise ValueError(
                "--resample needs times, as an index or as the column that --time names"
            )
        if not all(is_numeric(self.frame[name]) for name in names):
            raise ValueError("labels have no average, so they cannot be resampled")
        groups = self.groups()
        check_step(step, self.grid(groups, None)[0] or 0)
        rows = np.concatenate(groups)
        firsts = np.repeat([own[0] for own in groups], list(map(len, groups)))
        if step > 3600:  # such steps keep to the wall clock, whose offset may change within one
            timing = Timing(timing.index, on_wall=True)
        offsets = None if timing.offsets is None else timing.offsets[rows]
        blocks = [
            Block(self.values(n)[rows], timing.seconds[rows], {}, firsts, offsets) for n in names
        ]
        parts: list[Any] = list(averaged([blocks], step))
        keys = np.concatenate([own[0].keys for own in parts]).astype(np.int64)
        times = np.concatenate([own[0].times for own in parts])
        order = np.lexsort([times, keys])
        means = self.frame[self.keys].iloc[keys[order]].reset_index(drop=True)
        means[self.time] = timing.labels(times[order])
        for c, name in enumerate(names):
            means[name] = np.concatenate([own[c].values for own in parts])[order]
        self.frame = means[[name for name in self.frame if name in means]]
        self.timing = Timing(pd.Index(means[self.time]))

    def _with_levels(self, frame: Any, time: Hashable) -> tuple[Any, list[Hashable]]:
        index = frame.index
        is_named = index.name is not None and index.name in [time, *self.keys]
        is_times = time is None and (index.dtype.kind == "f" or as_times(index) is not None)
        if not (
            isinstance(index, pd.MultiIndex) or is_times or (is_named and index.name not in frame)
        ):
            return frame, []
        levels = [
            f"index level {i}" if name is None or name in frame else name
            for i, name in enumerate(index.names)
        ]
        frame = frame.set_axis(frame.columns.to_flat_index(), axis=1)
        return frame.reset_index(names=levels), levels

    def _expect(self, names: list[Hashable]) -> None:
        for name in names:
            if name not in self.frame:
                known = ", ".join(map(repr, self.frame.columns[:40]))
                raise ValueError(f"data has no column {name!r}, only {known}")

    def _find_times(self, time: Hashable, taken: list[Hashable]) -> tuple[Hashable, Timing | None]:
        """The column that is named, or else the index, or else the only column of dates."""
        if time is not None:
            column = self.frame[time]
            if (times := pd.Index(column) if is_numeric(column) else as_times(column)) is None:
                raise ValueError(f"{time!r} holds no times; convert it with pandas.to_datetime")
            return time, Timing(times)
        for names in (self.levels, self.frame.columns):
            found = {name: as_times(self.frame[name]) for name in names if name not in taken}
            found = {name: times for name, times in found.items() if times is not None}
            if len(found) > 1:
                raise ValueError(f"the times could be any of {list(found)}; choose with --time")
            for name, times in found.items():
                return name, Timing(times)
        for name in self.levels[-1:]:
            if self.frame[name].dtype.kind == "f":
                return name, Timing(pd.Index(self.frame[name]))
        return None, None

    def _signals(self) -> list[Hashable]:
        taken = {self.time, *self.keys, *self.inputs, *self.levels}
        free = [name for name in self.frame if name not in taken]
        signals = [name for name in free if is_numeric(self.frame[name])]
        if not signals and len(free) != 1:
            raise ValueError("data has no column of numbers; name the signals with --columns")
        return signals or free


def listed(names: Names) -> list[Hashable]:
    return [] if names is None else names if isinstance(names, list) else [names]


def is_numeric(column: Any) -> bool:
    if column.dtype != object:
        return bool(column.dtype.kind in "iuf")
    numbers = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
    return pd.api.types.infer_dtype(column.dropna()) in numbers


@contextmanager
def naming_keywords() -> Iterator[None]:
    """A remedy that is a command's flag becomes the function's keyword."""

    def keyword(flag: re.Match[str]) -> str:
        return f"{flag[1].replace('-', '_')}={repr(flag[2]) if flag[2] else '…'}"

    try:
        yield
    except ValueError as error:
        if "--" not in str(error):
            raise
        raise ValueError(
            re.sub(
                r"(?<![\w'-])--([a-z-]+)(?: (\d[\w.]*))?",
                keyword,
                str(error).replace("--time none", "time=False"),
            )
        ) from None
