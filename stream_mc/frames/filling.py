"""`stream_mc.fill`."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stream_mc._common.arrays import Flags, Floats, Ints, is_present
from stream_mc._common.durations import seconds
from stream_mc.config import Config, read_config
from stream_mc.config.horizon import MAX_STEPS, parsed, steps_in
from stream_mc.config.stream import ClassifierSettings
from stream_mc.estimators.grid import Grid
from stream_mc.frames.cores import run_all
from stream_mc.frames.table import Names, Table, naming_keywords
from stream_mc.frames.timing import written
from stream_mc.stream.filling import filled, gaps_in
from stream_mc.stream.kinds import Values, kind_of

MAX_ADDED_ROWS = 20_000_000
ADDED = -1


@naming_keywords()
def fill(
    data: Any,
    *,
    time: Hashable = None,
    key: Names = None,
    columns: Names = None,
    max_gap: int | str | timedelta | None = None,
    period: int | str | timedelta | None = None,
    step: float | str | timedelta | None = None,
    resample: str | timedelta | None = None,
    mark: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
) -> Any:
    """A pandas Series or DataFrame on its regular grid, with its gaps filled from both sides.

    Samples that were present are untouched. The parameters are those of `forecast`, and these:

    Parameters
    ----------
    max_gap
        Leave longer gaps as they are. It is a number of samples, or a duration.
    mark
        Add the column `filled` or, for several signals, `NAME_filled`. A Series becomes a frame.

    Examples
    --------
    >>> days = pd.Series([1.0, 2, 5, 3] * 100, pd.date_range("2025-01-01", periods=400))
    >>> fill(days.drop(days.index[201:203])).iloc[200:204].round(1).tolist()
    [1.0, 2.0, 5.0, 3.0]
    """
    table = Table(data, time, key, columns)
    if resample is not None:
        table.resample(step := seconds(written(resample)))
    config = read_config(flags={"model.period": written(period), "time.step": written(step)})
    done = fill_table(table, config, written(max_gap), workers, progress)
    frame = done.frame
    if table.levels:
        frame = frame.set_index(table.levels).rename_axis(data.index.names)
    if table.is_series:
        series = frame["value"].rename(data.name)
        return done.marked(frame if data.name is None else series.to_frame()) if mark else series
    frame.columns = data.columns[data.columns.to_flat_index().isin(frame.columns)]
    return done.marked(frame) if mark else frame


@dataclass
class Filled:
    frame: Any
    marks: dict[Hashable, Flags]
    """For each signal, the cells that were filled."""
    rows: Ints
    """Each row's position in the table that was given, or ADDED."""
    steps: list[float | None]
    """Of the grid of each of `Table.stretches`."""

    def marked(self, frame: Any) -> Any:
        frame = frame.copy(deep=False)
        for signal, marks in self.marks.items():
            name = f"{signal}_filled" if len(self.marks) > 1 else "filled"
            while name in frame:
                name += "_"
            frame[name] = marks
        return frame


@dataclass
class _Layout:
    """One stretch's rows in order, with those that were absent."""

    rows: Ints
    places: Ints
    """On a grid whose gaps, if they are not to be filled, are cut to just too long."""
    times: Floats
    step: float | None
    longest: int


def fill_table(
    table: Table,
    config: Config,
    max_gap: int | str | None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Filled:
    stretches, layouts, room = table.stretches(), [], MAX_ADDED_ROWS
    table.check_senders(list(map(np.concatenate, stretches)))
    groups = [rows for own in stretches for rows in own]
    for rows in groups:
        layouts.append(_lay_out(table, rows, config.time.step_seconds, max_gap, room))
        room -= len(layouts[-1].rows) - len(rows)
    values, jobs = {name: table.values(name) for name in table.columns}, []
    for name, column in values.items():
        for layout in layouts:
            own = np.where(layout.rows == ADDED, kind_of(column).blank, column[layout.rows])
            if max_gap is None:
                _check_gaps(table, name, own, layout)
            jobs.append(partial(_fill, own, layout, config))
    made = run_all(jobs, workers, progress)

    rows, times = (np.concatenate([getattr(own, n) for own in layouts]) for n in ("rows", "times"))
    firsts = np.repeat([own[0] for own in groups], [len(own.rows) for own in layouts])
    order = _order(table, rows, times)
    rows, times, firsts = rows[order], times[order], firsts[order]
    frame = _with_rows(table, rows, times, firsts) if table.timing else table.frame.copy()
    marks = {}
    for c, (name, column) in enumerate(values.items()):
        whole = np.concatenate(made[c * len(layouts) : (c + 1) * len(layouts)])[order]
        marks[name] = is_present(whole) & ((rows == ADDED) | ~is_present(column)[rows])
        frame[name] = _merged(table.frame[name], rows, whole, marks[name]).set_axis(frame.index)
    return Filled(frame, marks, rows, [layout.step for layout in layouts])


def _lay_out(
    table: Table, rows: Ints, step: float | None, max_gap: int | str | None, room: int
) -> _Layout:
    times = table.timing.seconds[rows] if table.timing else np.full(len(rows), np.nan)
    grid = Grid(times, step)
    longest = _longest(max_gap, grid)
    taken = np.maximum.accumulate(np.maximum(grid.places, 0))  # a late row shares the latest place
    absent = np.diff(taken, append=taken[-1] + 1).clip(1) - 1
    if max_gap is None and absent.max() > longest:
        raise _too_long(table, "", int(absent.max()), times[absent.argmax()])
    added = np.where(absent > longest, 0, absent)
    if added.sum() > room:
        raise ValueError(
            f"over {MAX_ADDED_ROWS:,} rows are absent; fill only short gaps with --max-gap, or "
            "average over a longer step with --resample"
        )
    before = np.arange(len(rows)).repeat(added + 1)
    since = np.arange(len(before)) - before.searchsorted(before)
    cut = np.r_[0, (absent - absent.clip(max=longest + 1)).cumsum()[:-1]]
    times, is_added = times[before], since > 0
    if is_added.any():
        times[is_added] = grid.times((taken[before] + since)[is_added])
    places = (taken - cut)[before] + since
    return _Layout(np.where(is_added, ADDED, rows[before]), places, times, grid.step, longest)


def _longest(max_gap: int | str | None, grid: Grid) -> int:
    """In samples."""
    longest = MAX_STEPS if max_gap is None else parsed(max_gap, "--max-gap")
    if isinstance(longest, str):
        if not grid.step:
            raise ValueError(f"a gap of {longest} needs the time between samples; pass --step")
        exact = steps_in(seconds(longest), grid.step, grid.skips_weekends)
        longest = math.floor(min(exact + 0.01, MAX_STEPS))
    return min(longest, MAX_STEPS)


def _check_gaps(table: Table, name: Hashable, values: Values, layout: _Layout) -> None:
    gaps = gaps_in(values)
    for start, stop in gaps[np.diff(gaps)[:, 0] > MAX_STEPS]:
        n = layout.places[stop - 1] - layout.places[start] + 1
        if n > MAX_STEPS and stop - start < len(values):
            raise _too_long(table, f" in {name!r}", int(n), layout.times[max(start - 1, 0)])


def _too_long(table: Table, where: str, n: int, time: float) -> ValueError:
    if table.timing and np.isfinite(time):
        where += f" after {table.timing.labels(np.array([time]))[0]}"
    return ValueError(
        f"the gap{where} is {n:,} samples long, and the longest that can be filled is "
        f"{MAX_STEPS:,}; leave long gaps with --max-gap, or average first with --resample"
    )


def _fill(values: Values, layout: _Layout, config: Config) -> Values:
    """The rows' values. Where several rows share a place, the first sample there stands for it."""
    kind = kind_of(values)
    present = is_present(values)
    if present.all():
        return values
    y: Values = np.full(layout.places[-1] + 1, kind.blank, kind.dtype)
    places, firsts = np.unique(layout.places[present], return_index=True)
    y[places] = values[present][firsts]
    if getattr(config.model, "cycle", None) and not layout.step:
        raise ValueError("a period that is a duration needs the time between samples; pass --step")
    model = (ClassifierSettings() if kind.dtype is object else config.model).build(layout.step)
    return np.where(present, values, filled(y, model, layout.longest)[layout.places])


def _order(table: Table, rows: Ints, times: Floats) -> Ints:
    """Keys that took turns still do, and those that came one after another still do."""
    if not table.timing:
        return rows.argsort()
    if table.keys and not (np.diff(table.timing.seconds) < 0).any():
        return times.argsort(kind="stable")
    return np.arange(len(rows))


def _with_rows(table: Table, rows: Ints, times: Floats, firsts: Ints) -> Any:
    """An added row has its time and its key, and of other columns those that never change."""
    assert table.timing
    given, is_added = table.frame.reset_index(drop=True), rows == ADDED
    frame = given.reindex(rows).reset_index(drop=True)
    own = pd.Series(table.timing.index).iloc[np.where(is_added, firsts, rows)]
    stamps = [own.set_axis(frame.index)[~is_added]]
    if is_added.any():
        stamps.append(pd.Series(table.timing.labels(times[is_added]), np.flatnonzero(is_added)))
    frame[table.time] = pd.concat(stamps).sort_index()
    for name in given.columns.drop([table.time, *table.columns]):
        spread = given[name].iloc[np.where(is_added, firsts, rows)].set_axis(frame.index)
        if name in table.keys or spread.equals(given[name].iloc[firsts].set_axis(frame.index)):
            frame[name] = spread
    return frame


def _merged(column: Any, rows: Ints, whole: Values, marks: Flags) -> Any:
    """The column's own cells, with those that were filled, in its own type if that holds them."""
    is_own = ~marks & (rows != ADDED)
    new = pd.Series(whole[~is_own], np.flatnonzero(~is_own))
    if column.dtype.kind in "iu":
        limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
        new = new.round().clip(limits.min, limits.max)
    if not (new.isna().any() and isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"):
        new = new.astype(column.dtype)
    own = column.iloc[rows[is_own]].set_axis(np.flatnonzero(is_own))
    return pd.concat([own, new]).sort_index()
