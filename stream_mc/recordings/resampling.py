"""Means in time over a longer step. Steps follow the wall clock."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc._common.durations import DAY, MONTH, WEEK
from stream_mc.clock import Clock, Placement
from stream_mc.recordings.block import Block
from stream_mc.recordings.order import restarts
from stream_mc.recordings.times import is_unix

FINISHED_SHARE = 0.9
"""The samples of a first or last step must span this share of what its neighbour's do."""
MOST_HELD = 20_000_000
"""The steps that readings may be held through at once."""

_MONDAY, _HOUR = 4 * DAY, 3600.0
_PART = np.dtype(
    [("step", "i8"), ("offset", "f8"), ("column", "i8"), ("seconds", "f8"), ("total", "c16")]
)
"""The time that a column's samples stand for within a step, and their integral over it. That of
an angle is complex."""


class Averages:
    def __init__(
        self,
        step: float,
        own_steps: Sequence[float],
        circles: Sequence[float | None],
        is_live: bool,
        notes: list[str],
    ) -> None:
        """`circles` has, for each channel and then each input, where its circle starts or None."""
        self.step, self.own_steps, self.circles, self.is_live = step, own_steps, circles, is_live
        self._notes = notes

    def of(self, parts: Iterable[list[Block]]) -> Iterator[list[Block]]:
        """A row for each step that has rows. Its time is its start on the wall clock."""
        keys: dict[Any, _Key] = {}
        blocks: list[Block] = []
        for blocks in parts:
            if any(own.values.dtype == object for own in blocks):
                raise ValueError("labels have no average, so they cannot be resampled")
            for name in (name for name, x in blocks[0].measured.items() if x.dtype == object):
                raise ValueError(
                    f"the input {name!r} is text, which has no average; give it with --plan"
                )
            means = {}
            for key, rows in blocks[0].by_key():
                keys[key] = keys.get(key) or _Key(self)
                means[key] = keys[key].add([own[rows] for own in blocks])
            yield from _blocks(means, blocks)
        if blocks:
            yield from _blocks({key: own.add([]) for key, own in keys.items()}, blocks)
        if any(own.has_held for own in keys.values()):
            self._notes.append("In the means, each reading counts for the time until the next.")
        if unfinished := sum(own.unfinished for own in keys.values()):
            self._notes.append(f"Unfinished first and last steps, left out: {unfinished:,}.")

    def steps(self, wall: Floats) -> Ints:
        """The number of the step that holds each time. Weeks start on Monday."""
        if self.step % MONTH == 0:
            months = np.floor(wall).astype("datetime64[s]").astype("datetime64[M]")
            return months.astype(np.int64) // round(self.step / MONTH)
        rounding = 4 * np.spacing(abs(wall))  # or a time on an edge could fall before it
        return np.array(
            np.floor((wall - self.starts(np.zeros(1)) + rounding) / self.step), np.int64
        )

    def starts(self, steps: Ints | Floats) -> Floats:
        if self.step % MONTH == 0:
            months = (steps * round(self.step / MONTH)).astype("datetime64[M]")
            return months.astype("datetime64[s]").astype(np.float64)
        return np.asarray(steps * self.step + _MONDAY * (self.step % WEEK == 0))


class _Key:
    """One key's steps that may yet get samples."""

    def __init__(self, averages: Averages) -> None:
        self.unfinished, self._averages = 0, averages
        self._rates: list[_Rows] = []
        self._parts: Records = np.empty(0, _PART)
        self._span: float | None = None
        """The share that samples spanned of the latest step that was given."""

    @property
    def has_held(self) -> bool:
        return any(own.has_held for own in self._rates)

    def add(self, blocks: list[Block]) -> Floats:
        """Starts, offsets and each column's means: of the steps that are over, or of all."""
        averages, channels = self._averages, len(self._averages.own_steps)
        if not self._rates:
            numbers = [[c] for c in range(channels)]
            if len(set(averages.own_steps)) == 1:
                numbers = [list(range(channels))]
            numbers[0] += range(channels, len(averages.circles))
            self._rates = [_Rows(averages, np.array(own)) for own in numbers]
        parts = np.concatenate([self._parts, *(own.add(blocks) for own in self._rates)])
        # An hour that comes twice is two steps, while a day with such an hour is one.
        folds = np.nan_to_num(parts["offset"]) * (averages.step <= _HOUR)
        starts = averages.starts(parts["step"]) - folds
        _, firsts, at = np.unique(starts, return_index=True, return_inverse=True)
        totals = np.repeat(parts[firsts, None], len(averages.circles), axis=1)
        totals["column"], totals["seconds"], totals["total"] = np.arange(totals.shape[1]), 0, 0
        for name in ("seconds", "total"):
            np.add.at(totals[name], (at, parts["column"]), parts[name])

        steps = totals["step"][:, 0]
        lengths = averages.starts(steps + 1) - averages.starts(steps)
        spans = (totals["seconds"][:, :channels].max(axis=1) / lengths).clip(max=1)
        sampled, stop = np.flatnonzero(spans), len(steps)
        if blocks:
            stop = sampled[-1] if len(sampled) > 2 * (self._span is None) else 0
        self._parts = totals[stop:].ravel()
        with np.errstate(invalid="ignore"):
            means = np.array(totals["total"].real[:stop] / totals["seconds"][:stop])
        for column, lowest in enumerate(averages.circles):
            if lowest is not None:
                angles = (
                    np.angle(totals["total"][:stop, column], deg=True).round(9) - lowest
                ) % 360
                means[:, column] = angles + lowest + 0 * means[:, column]
        is_kept, first = np.ones(stop, bool), 0 if self._span is None else -1
        for step in self._unfinished(spans, sampled[sampled < stop], is_last=not blocks):
            means[step, :channels], is_kept[step] = np.nan, first < step < len(steps) - 1
            self.unfinished += 1
        rows = averages.starts(steps[:stop]), totals["offset"][:stop, 0], *means.T
        return np.array(rows)[:, is_kept]

    def _unfinished(self, spans: Floats, given: Ints, is_last: bool) -> set[int]:
        """Of the steps with samples that are being given."""
        if not len(given):
            return set()
        edges = [(given[0], spans[given[1:2]].sum())] * (self._span is None)
        edges += [(given[-1], spans[given[-2]] if len(given) > 1 else self._span or 0)] * is_last
        self._span = spans[given[-1]]
        return {step for step, beside in edges if spans[step] < FINISHED_SHARE * beside}


class _Rows:
    """The columns of one key that share their rows, and how long each row stands."""

    def __init__(self, averages: Averages, columns: Ints) -> None:
        self.has_held, self._averages, self._columns = False, averages, columns
        self._clock, self._count, self._interval = Clock(channels=len(columns)), 0, np.inf
        self._waiting = np.empty((2 + 2 * len(columns), 0))
        """The rows at the latest time: that, their offset, their values, and what stood before."""

    def add(self, blocks: list[Block]) -> Records:
        """The parts of all rows whose next time is known or, without blocks, of the rest."""
        rows = np.hstack([self._waiting, self._placed(blocks)]) if blocks else self._waiting
        if not rows.size:
            return np.empty(0, _PART)
        firsts = np.flatnonzero(np.diff(rows[0], prepend=np.nan) != 0)
        last = 0 if self._clock.state["is_uneven"] else self._clock.step or np.inf
        intervals = np.r_[self._interval, abs(np.diff(rows[0, firsts])), last]
        counts, stop = np.diff(firsts, append=rows.shape[1]), firsts[-1] if blocks else None
        # A sample stands for the shorter of the waits around it, so never for an outage.
        seconds = np.minimum(intervals[:-1], intervals[1:]).clip(1e-9, self._averages.step)
        seconds = (seconds / counts).repeat(counts)[:stop]
        self._waiting, self._interval = rows[:, firsts[-1] :], intervals[-2]

        values, held = np.split(rows[2:], 2)
        held = np.c_[held[:, 1:], np.full(len(held), np.nan)][:, :stop]
        (times, offsets), waits = rows[:2, :stop], np.diff(rows[0], append=np.nan)[:stop]
        wall, is_held = times + np.nan_to_num(offsets), np.isfinite(held)
        samples = np.where(is_held, np.nan, values[:, :stop])
        parts = [self._parts(self._averages.steps(wall), offsets, seconds, samples)]
        if len(at := np.flatnonzero(is_held.any(axis=0))):
            self.has_held = True
            parts.append(self._held_parts(wall[at], wall[at] + waits[at], offsets[at], held[:, at]))
        return np.concatenate(parts)

    def _placed(self, blocks: list[Block]) -> Floats:
        averages, first = self._averages, blocks[self._columns[0]]
        columns = [*(own.values for own in blocks), *blocks[0].measured.values()]
        values, times = np.array([columns[c] for c in self._columns]), first.trusted_times
        if times is None:
            times = (self._count + np.arange(len(first))) * averages.own_steps[self._columns[0]]
        _check_clock(times, first.values, averages.step)
        if not (self._count or averages.is_live):
            self._clock.survey(values, times)
        self._clock.keep_time()
        self._clock.place_all(rows := Placement(values, times, first.offsets), 0, len(times))
        self._count += len(times)
        return np.vstack([times, rows.offsets, values, rows.held])[:, np.isfinite(times)]

    def _held_parts(self, since: Floats, until: Floats, offsets: Floats, held: Floats) -> Records:
        """Readings that stood for a time, cut where steps end."""
        averages = self._averages
        counts = averages.steps(until) - averages.steps(since) + 1
        if counts.sum() > MOST_HELD:
            raise ValueError(
                f"the rows span over {MOST_HELD:,} steps; give --resample a longer one"
            )
        row = np.arange(len(counts)).repeat(counts)
        steps = averages.steps(since)[row] + np.arange(len(row)) - row.searchsorted(row)
        ends = np.minimum(until[row], averages.starts(steps + 1))
        seconds = ends - np.maximum(since[row], averages.starts(steps))
        return self._parts(steps, offsets[row], seconds.clip(0), held[:, row])

    def _parts(self, steps: Ints, offsets: Floats, seconds: Floats, values: Floats) -> Records:
        """Summed over each run of rows in one step."""
        is_new = np.diff(steps, prepend=np.nan) != 0
        firsts = np.flatnonzero(is_new | (abs(np.diff(offsets, prepend=np.nan)) > 0))
        parts = np.zeros((len(values), len(firsts)), _PART)
        parts["step"], parts["offset"] = steps[firsts], offsets[firsts]
        for own, c, y in zip(parts, self._columns, values, strict=True):
            weights = np.where(np.isnan(y), 0, seconds)
            y = y if self._averages.circles[c] is None else np.exp(1j * np.radians(y))
            own["column"], own["seconds"] = c, np.add.reduceat(weights, firsts)
            own["total"] = np.add.reduceat(np.nan_to_num(y) * weights, firsts)
        return parts.ravel()


def _check_clock(times: Floats, values: Floats, step: float) -> None:
    """Only the hour that daylight saving repeats, or a single step, may be averaged twice over."""
    for row in restarts(times, values):
        if np.nanmax(times[:row]) - times[row] > max(step, _HOUR * is_unix(times[row])):
            raise ValueError(
                "the clock starts over, so --resample would mix rows from before and after "
                "that; split the rows there, or leave it out"
            )


def _blocks(means: dict[Any, Floats], like: list[Block]) -> Iterator[list[Block]]:
    """The keys' steps in order of time, if there are any."""
    table, first = np.hstack(list(means.values())), like[0]
    if not table.size:
        return
    order = (table[0] - np.nan_to_num(table[1])).argsort(kind="stable")
    wall, offsets, *columns = table[:, order]
    keys = None
    if first.keys is not None:
        counts = [own.shape[1] for own in means.values()]
        keys = np.array(list(means), first.keys.dtype).repeat(counts)[order]
    times, inputs = None if first.times is None else wall, columns[len(like) :]
    measured = dict(zip(first.measured, inputs, strict=True))
    known = None if np.isnan(offsets).all() else offsets
    yield [Block(own, times, {}, keys, known, measured) for own in columns[: len(like)]]
