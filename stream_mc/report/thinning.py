"""Bounded stand-ins for a long run of rows. Each takes its rows in order, a batch at a time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.report.track import ROW, Alarm

APART = 50
"""Two moments are at least so many samples apart."""


def _starts(index: Ints, width: int) -> Ints:
    """Where each stretch of `width` samples begins."""
    return np.flatnonzero(np.diff(index // width, prepend=-1))


def extremes(rows: Records, width: int, by: str = "value") -> Records:
    """The lowest and the highest row of each stretch of `width` samples, or one missing row."""
    if width == 1 or not len(rows):
        return rows
    starts, height = _starts(rows["index"], width), np.ascontiguousarray(rows[by])
    lengths = np.diff(starts, append=len(rows))
    keep = np.zeros(len(rows), np.bool_)
    for extreme in (np.fmin, np.fmax):
        peaks = np.repeat(extreme.reduceat(height, starts), lengths)
        hits = np.flatnonzero((height == peaks) | np.isnan(peaks))
        keep[hits[np.searchsorted(hits, starts)]] = True
    return rows.compress(keep)


class Outline:
    """Real rows that trace the whole signal, peaks included."""

    def __init__(self, by: Literal["value", "surprise"]) -> None:
        self.by, self.width, self.rows = by, 1, np.empty(0, ROW)
        self._new: list[Records] = []

    def add(self, rows: Records, limit: int) -> None:
        self._new.append(extremes(rows, self.width, self.by))
        if len(self.rows) + sum(map(len, self._new)) > 1.5 * limit:
            self.shrink(limit)

    def shrink(self, limit: int) -> None:
        self.rows = extremes(np.concatenate([self.rows, *self._new]), self.width, self.by)
        self._new = []
        while len(self.rows) > limit:
            self.width *= 2
            self.rows = extremes(self.rows, self.width, self.by)


class Trend:
    """Sums over equal stretches of samples."""

    SUMS = ("scored", "error", "baseline", "below", "above", "surprised", "surprise")

    def __init__(self) -> None:
        self.width = 1
        self.index: Ints = np.empty(0, np.int64)
        """The last sample of each stretch."""
        self._sums: Floats = np.empty((len(self.SUMS), 0))

    def __getitem__(self, name: str) -> Floats:
        sums: Floats = self._sums[self.SUMS.index(name)]
        return sums

    def add(self, rows: Records, limit: int) -> None:
        rows = rows.compress(~np.isnan(rows["error"]))
        surprised = np.isfinite(rows["surprise"])
        terms = [
            np.ones(len(rows)),
            rows["error"],
            rows["baseline"],
            rows["value"] < rows["lower"],
            rows["value"] > rows["upper"],
            surprised,
            np.where(surprised, rows["surprise"], 0),
        ]
        self.index = np.concatenate([self.index, rows["index"]])
        self._sums = np.hstack([self._sums, np.array(terms)])
        self.shrink(limit)

    def shrink(self, limit: int) -> None:
        while len(self.index):
            starts = _starts(self.index, self.width)
            self.index = np.maximum.reduceat(self.index, starts)
            self._sums = np.add.reduceat(self._sums, starts, axis=1)
            if len(self.index) <= limit:
                break
            self.width *= 2


@dataclass(frozen=True)
class Moment:
    row: np.void
    excerpt: Records
    """Every row around it."""


class Moments:
    """The rows that are highest in one field, and of those the worst predicted, highest first."""

    def __init__(self, by: Literal["surprise", "alarm"], count: int) -> None:
        self.by, self.count = by, count
        self.best: list[Moment] = []

    def add(self, rows: Records, start: int, stop: int, radius: int) -> None:
        """Consider `rows[start:stop]`. The rest is there for the excerpts."""
        bar = self.best[-1].row[self.by] if len(self.best) == self.count else -np.inf
        left = start + np.flatnonzero(rows[self.by][start:stop] >= bar)
        left = left[np.lexsort((-rows["error"][left], -rows[self.by][left]))]
        found: list[Moment] = []
        while len(left) and len(found) < self.count:
            excerpt = rows[max(left[0] - radius, 0) : left[0] + radius + 1]
            found.append(Moment(rows[left[0]].copy(), excerpt.copy()))
            left = left[abs(left - left[0]) >= APART]

        ranked = sorted(self.best + found, key=lambda m: (-m.row[self.by], -m.row["error"]))
        self.best = []
        for moment in ranked:
            is_apart = all(abs(moment.row["index"] - m.row["index"]) >= APART for m in self.best)
            if is_apart and len(self.best) < self.count:
                self.best.append(moment)


class Alarms:
    """Every alarm or, of too many, the first in each stretch of samples."""

    def __init__(self) -> None:
        self.width = 1
        self.kept: list[Alarm] = []

    def add(self, alarms: list[Alarm], limit: int) -> None:
        for alarm in alarms:
            if not self.kept or self.kept[-1].sample // self.width < alarm.sample // self.width:
                self.kept.append(alarm)
        self.shrink(limit)

    def shrink(self, limit: int) -> None:
        while len(self.kept) > limit:
            self.width *= 2
            starts = _starts(np.array([alarm.sample for alarm in self.kept]), self.width)
            self.kept = [self.kept[start] for start in starts]
