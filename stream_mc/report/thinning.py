"""Bounded stand-ins for a long run of rows. Each takes its rows in order, a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.report.track import MAX_LABELS, ROW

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


def examples(rows: Records, width: int) -> Records:
    """In each stretch, the first right and the first wrong prediction of every label."""
    if width == 1:
        return rows
    labels = np.nan_to_num(rows["value"], nan=MAX_LABELS + 1).astype(np.int64)
    kinds = ((rows["index"] // width) * (MAX_LABELS + 2) + labels) * 2 + (rows["error"] > 0)
    return rows[np.sort(np.unique(kinds, return_index=True)[1])]


class Outline:
    """Real rows that trace the whole signal: those that `thin` keeps of each stretch."""

    def __init__(self, thin: Callable[[Records, int], Records] = extremes) -> None:
        self.thin, self.width, self.rows = thin, 1, np.empty(0, ROW)
        self._new: list[Records] = []

    def add(self, rows: Records, limit: int) -> None:
        self._new.append(self.thin(rows, self.width))
        if len(self.rows) + sum(map(len, self._new)) > 1.25 * limit:
            self.shrink(limit)

    def shrink(self, limit: int) -> None:
        """Keep to the limit, unless one stretch has more labels than that."""
        if self._new:
            self.rows, self._new = np.concatenate([self.rows, *self._new]), []
            self.rows = self.thin(self.rows, self.width)
        while len(self.rows) > limit and self.width <= self.rows["index"][-1]:
            self.width *= 2
            self.rows = self.thin(self.rows, self.width)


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


def around(rows: Records, at: int | np.integer, radius: int) -> Records:
    return rows[max(at - radius, 0) : at + radius + 1].copy()


@dataclass(frozen=True)
class Moment:
    height: float
    row: np.void
    excerpt: Records
    """Every row around it."""


class Moments:
    """The rows that are highest by some measure. Of equals, the worst predicted or the latest."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.best: list[Moment] = []

    def add(self, rows: Records, start: int, heights: Floats, radius: int) -> None:
        """Consider the rows from `start` that have a height. The rest are for the excerpts."""
        bar = self.best[-1].height if len(self.best) == self.count else -np.inf
        left = np.flatnonzero(heights >= bar)
        left = left[np.lexsort((-left, -rows["error"][start + left], -heights[left]))]
        found: list[Moment] = []
        while len(left) and len(found) < self.count:
            at = start + left[0]
            found.append(Moment(float(heights[left[0]]), rows[at].copy(), around(rows, at, radius)))
            left = left[abs(left - left[0]) >= APART]

        ranked = sorted(found + self.best, key=lambda m: (-m.height, -m.row["error"]))
        self.best = []
        for moment in ranked:
            is_apart = all(abs(moment.row["index"] - m.row["index"]) >= APART for m in self.best)
            if is_apart and len(self.best) < self.count:
                self.best.append(moment)
