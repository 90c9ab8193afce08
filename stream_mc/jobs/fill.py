"""A recording on its regular grid, with its gaps filled from both sides."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stream_mc._common.arrays import Flags, Floats, Ints, is_present
from stream_mc._common.durations import seasons_in, seconds, steps_in
from stream_mc._common.holidays import holiday_shares
from stream_mc.clock import Clock
from stream_mc.clock.grid import Grid
from stream_mc.clock.zones import in_zone
from stream_mc.config import Config
from stream_mc.config.horizon import MAX_STEPS, parsed
from stream_mc.ensemble.seasons import Seasons
from stream_mc.jobs.cores import run_all
from stream_mc.recordings import Block, Recording
from stream_mc.recordings.columns.columns import is_code
from stream_mc.stream.filling import Company, filled, gaps_in
from stream_mc.stream.kinds import Values, kind_of

MAX_ADDED_ROWS = 20_000_000
ADDED = -1
MOST_RELATED = 4
"""The channels that help to fill one."""


@dataclass
class Filled:
    frame: Any
    marks: dict[Hashable, Flags]
    """For each signal, the cells that were filled."""
    added: int
    steps: list[float | None]
    """Of the grid of each key, or of each part of one whose clock starts over."""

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
    """A key's rows in order, with those that were absent, up to where its clock starts over."""

    before: Ints
    """The row itself or, for one that is added, the one before."""
    is_added: Flags
    places: Ints
    """On a grid whose gaps, if they are not to be filled, are cut to just too long."""
    times: Floats
    offsets: Floats
    step: float | None
    skips_weekends: bool
    longest: int
    are_held: list[bool]
    """For each channel, whether it is logged on change, so that added rows repeat its reading."""


def fill_recording(
    recording: Recording,
    config: Config,
    max_gap: int | str | None,
    form: str = "",
    workers: int | None = None,
    progress: bool | None = None,
) -> Filled:
    if len(recording.by_rate()) > 1:
        rates = ", ".join(f"{own.name!r} at {own.rate:g} Hz" for own in recording.channels[:12])
        raise ValueError(
            f"the signals of {recording.name} differ in rate ({rates}); choose those of one rate "
            "with --column"
        )
    recording.check_dates(config.time)
    if not (blocks := recording.whole()):
        raise ValueError(f"{recording.name} has no rows")
    first, rate = blocks[0], recording.channels[0].rate
    step = recording.resampled or config.time.step_seconds or (1 / rate if rate else None)
    times = np.full(len(first), np.nan) if first.times is None else first.trusted_times
    assert times is not None
    layouts, room = [], MAX_ADDED_ROWS
    for _, at in first.by_key():
        rows = np.arange(len(first))[at]
        timed = np.flatnonzero(np.isfinite(times[rows]))
        for own in np.split(rows, timed[1:][np.diff(times[rows[timed]]) < 0]):
            layouts.append(_lay_out(recording, blocks, times, own, step, max_gap, room))
            room -= layouts[-1].is_added.sum()
    if getattr(config.model, "cycle", None) and not all(layout.step for layout in layouts):
        raise ValueError("a period that is a duration needs the time between samples; pass --step")
    if any(any(layout.are_held) for layout in layouts):
        recording.notes.append("Readings are logged only on change, so added rows repeat them.")

    def laid_out(c: int, layout: _Layout) -> Values:
        y = blocks[c].values[layout.before]
        return y if layout.are_held[c] else np.where(layout.is_added, kind_of(y).blank, y)

    def job(c: int, layout: _Layout) -> "partial[Values]":
        name, y = recording.channels[c].name, laid_out(c, layout)
        for start, stop in gaps_in(y) if max_gap is None and len(y) > MAX_STEPS else ():
            n = layout.places[stop - 1] - layout.places[start] + 1
            if n > MAX_STEPS and stop - start < len(y):
                row = layout.before[max(start - 1, 0)]
                raise _too_long(recording, f" in {recording.labels[c]!r}", int(n), first, row)
        others = [laid_out(k, layout) for k in _related(blocks, c, layout)]
        return partial(
            _fill, y, others, layout, config, recording.directions.get(name), is_code(name)
        )

    jobs = (job(c, layout) for c in range(len(blocks)) for layout in layouts)
    made = run_all(jobs, len(blocks) * len(layouts), workers, progress)
    wholes = [np.concatenate(made[i : i + len(layouts)]) for i in range(0, len(made), len(layouts))]
    return _table(recording, blocks, layouts, wholes, form)


def _lay_out(
    recording: Recording,
    blocks: list[Block],
    times: Floats,
    rows: Ints,
    step: float | None,
    max_gap: int | str | None,
    room: int,
) -> _Layout:
    first, times, clock = blocks[0], times[rows], Clock(step, channels=len(blocks))
    offsets = None if first.offsets is None else first.offsets[rows]
    if first.times is not None and not recording.resampled:
        numbers = [
            own.values[rows] if own.values.dtype != object else times * np.nan for own in blocks
        ]
        clock.survey(np.array(numbers), times)
    grid = Grid(times, step, offsets)
    if any(clock.is_on_change) and not grid.step:
        grid = Grid(times, clock.step, offsets)
    longest = _longest(max_gap, grid)
    taken = np.maximum.accumulate(np.maximum(grid.places, 0))  # a late row shares the latest place
    absent = np.diff(taken, append=taken[-1] + 1).clip(1) - 1
    if max_gap is None and absent.max() > longest:
        raise _too_long(recording, "", int(absent.max()), first, rows[absent.argmax()])
    added = np.where(absent > longest, 0, absent)
    if added.sum() > room:
        raise ValueError(
            f"over {MAX_ADDED_ROWS:,} rows are absent; fill only short gaps with --max-gap, or "
            "average over a longer step with --resample"
        )
    before = np.arange(len(rows)).repeat(added + 1)
    since = np.arange(len(before)) - before.searchsorted(before)
    cut = np.r_[0, (absent - absent.clip(max=longest + 1)).cumsum()[:-1]]
    times = (times if first.times is None else first.times[rows])[before]
    offsets = times * np.nan if offsets is None else offsets[before]
    if (is_added := since > 0).any():
        new: Any = grid.times((taken[before] + since)[is_added]), offsets[is_added]
        new = (
            recording.from_wall(*new)
            if grid.keeps_to_wall
            else (new[0], in_zone(recording.zone, *new))
        )
        times[is_added], offsets[is_added] = new
    places = (taken - cut)[before] + since
    return _Layout(
        rows[before],
        is_added,
        places,
        times,
        offsets,
        grid.step,
        grid.skips_weekends,
        longest,
        clock.is_on_change,
    )


def _longest(max_gap: int | str | None, grid: Grid) -> int:
    """In samples."""
    longest = MAX_STEPS if max_gap is None else parsed(max_gap, "--max-gap")
    if isinstance(longest, str):
        if not grid.step:
            raise ValueError(f"a gap of {longest} needs the time between samples; pass --step")
        exact = steps_in(seconds(longest), grid.step, grid.skips_weekends)
        longest = math.floor(min(exact + 0.01, MAX_STEPS))
    return min(longest, MAX_STEPS)


def _too_long(recording: Recording, where: str, n: int, block: Block, row: int) -> ValueError:
    if block.times is not None and np.isfinite(block.times[row]):
        where += f" after {recording.when(block, row)}"
    return ValueError(
        f"the gap{where} is {n:,} samples long, and the longest that can be filled is "
        f"{MAX_STEPS:,}; leave long gaps with --max-gap, or average first with --resample"
    )


def _related(blocks: list[Block], c: int, layout: _Layout) -> list[int]:
    """The channels that go most closely with one, of those that have values where it has none."""
    rows = layout.before[~layout.is_added]
    if len(blocks) == 1 or blocks[c].values.dtype == object:
        return []
    lost = rows[np.isnan(blocks[c].values[rows])]
    others = [
        k
        for k, own in enumerate(blocks)
        if own.values.dtype != object and np.isfinite(own.values[lost]).any()
    ]
    if len(others) <= MOST_RELATED:
        return others
    some = rows[:: len(rows) // 4096 + 1]
    levels = pd.DataFrame({k: blocks[k].values[some] for k in [c, *others]})
    with np.errstate(all="ignore"):
        closeness = sum(
            own[others].corrwith(own[c]).abs().fillna(0) for own in (levels, levels.diff())
        )
    return sorted(pd.Series(closeness).round(6).nlargest(MOST_RELATED).index)


def _fill(
    values: Values,
    others: list[Values],
    layout: _Layout,
    config: Config,
    circle: float | None,
    is_code: bool,
) -> Values:
    """The rows' values."""
    if (present := is_present(values)).all():
        return values
    y, company, region = _on_grid(values, layout), None, config.time.holidays
    if others or region:
        wall = layout.times + np.nan_to_num(layout.offsets)
        holidays = _on_grid(holiday_shares(region, wall, layout.step), layout) if region else None
        channels = np.reshape([_on_grid(own, layout) for own in others], (len(others), len(y)))
        company = Company(
            channels, holidays, Seasons(*seasons_in(layout.step, layout.skips_weekends))
        )
    whole = filled(y, config.model.build(layout.step), layout.longest, circle, is_code, company)
    return np.where(present, values, whole[layout.places])


def _on_grid(values: Values, layout: _Layout) -> Values:
    """Where several rows share a place, the first sample there stands for it."""
    kind, present = kind_of(values), is_present(values)
    y: Values = np.full(layout.places[-1] + 1, kind.blank, kind.dtype)
    places, firsts = np.unique(layout.places[present], return_index=True)
    y[places] = values[present][firsts]
    return y


def _table(
    recording: Recording,
    blocks: list[Block],
    layouts: list[_Layout],
    wholes: list[Values],
    form: str,
) -> Filled:
    """An added row has its time and its key, and of other columns those that never change."""
    first = blocks[0]
    before, is_added, times, offsets = (
        np.concatenate([getattr(own, name) for own in layouts])
        for name in ("before", "is_added", "times", "offsets")
    )
    firsts = np.concatenate([np.full(len(own.before), own.before[0]) for own in layouts])
    # Keys that took turns still do, and those that came one after another still do.
    order = before.argsort(kind="stable")
    if (
        first.times is not None
        and not (np.diff(first.times) < 0).any()
        and np.isfinite(times).all()
    ):
        order = np.lexsort([firsts, times]) if recording.is_keyed else order
    before, is_added, firsts = before[order], is_added[order], firsts[order]

    given = recording.cells()
    rows = np.arange(len(first)) if first.rows is None else first.rows
    is_new = is_added | bool(recording.resampled)
    sources = np.where(is_new, ADDED, rows[before])
    columns = recording.key_columns(first.keys[before]) if first.keys is not None else {}
    if first.times is not None:
        for name, stamps in recording.time_column(times[order], offsets[order], form).items():
            columns[name] = _merged(given[name], sources, pd.Series(stamps), is_new)
    elif recording.resampled:
        columns["time"] = (
            pd.Series(firsts).groupby(firsts).cumcount() * recording.resampled
        ).round(9)
    marks = {}
    for name, block, whole in zip(recording.labels, blocks, wholes, strict=True):
        is_missing = is_added | ~block.present[before]
        marks[name] = is_present(whole[order]) & is_missing
        new = _typed(whole[order], given[name], is_new | marks[name], bool(recording.resampled))
        columns[name] = _merged(given[name], sources, new, is_new | marks[name])
    for name in () if recording.resampled else given.columns.drop(list(columns)):
        own, usual = (given[name].iloc[rows[at]].reset_index(drop=True) for at in (before, firsts))
        columns[name] = own if own.equals(usual) else own.mask(is_added)
    names = [name for name in columns if name not in given] + [n for n in given if n in columns]
    frame = pd.DataFrame({name: columns[name] for name in names})
    return Filled(frame, marks, int(is_added.sum()), [layout.step for layout in layouts])


def _typed(whole: Values, column: Any, is_new: Flags, are_means: bool) -> Any:
    """The new cells, in the column's own type if that holds them."""
    new = pd.Series(whole)[is_new]
    if are_means or column.isna().all():
        return pd.Series(whole)
    if column.dtype.kind in "iu":
        limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
        new = new.round().clip(limits.min, limits.max)
    cannot_be_empty = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"
    return new if new.isna().any() and cannot_be_empty else new.astype(column.dtype)


def _merged(column: Any, sources: Ints, new: Any, is_new: Flags) -> Any:
    """The column's own cells, with the new ones among them. All are new if it has none."""
    if is_new.all() or column.isna().all():
        return new
    own = column.iloc[sources[~is_new]].set_axis(np.flatnonzero(~is_new))
    return pd.concat([own, new.loc[np.flatnonzero(is_new)]]).sort_index() if is_new.any() else own
