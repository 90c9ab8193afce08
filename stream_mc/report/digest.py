"""What the report remembers of a channel, in memory that does not grow with its length."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stream_mc._common.arrays import Floats, Records
from stream_mc.report.thinning import Alarms, Moments, Outline, Trend
from stream_mc.report.track import MAX_LABELS, ROW, Track
from stream_mc.stream import Predictions, Values

SURPRISES, ALARM_EXCERPTS = 10, 20
_NO_WIDTH = -2200  # below the class of any float


@dataclass(frozen=True)
class Budget:
    """How much of a channel is kept. Everything follows from the rows of its outline."""

    rows: int

    @property
    def batch(self) -> int:
        """Rows are digested so many at a time, so the way they were handed in does not matter."""
        return min(max(self.rows, 1024), 16_384)

    @property
    def stretches(self) -> int:
        return min(max(self.rows // 16, 8), 2048)

    @property
    def alarms(self) -> int:
        return min(max(self.rows // 16, 8), 1000)

    @property
    def radius(self) -> int:
        """The rows on each side of a moment."""
        return min(self.rows // 100, 1000)


class Digest:
    def __init__(self) -> None:
        self.track = Track()
        self.outline = Outline("value")
        self.trend = Trend()
        self.surprises = Moments("surprise", SURPRISES)
        self.strongest_alarms = Moments("alarm", ALARM_EXCERPTS)
        self.alarms = Alarms()
        self.ends = np.empty(0, ROW)
        """The first row and the last."""
        self.by_width: Counter[tuple[int, int]] = Counter()
        """Samples by k, where their interval is under √2^k wide, and their side: -1, 0 or 1."""
        self.by_label = np.zeros((3, MAX_LABELS + 1), np.int64)
        """How often each label occurred, was predicted, and was predicted rightly."""
        self._waiting = [np.empty(0, ROW)]
        self._n_waiting = 0
        self._n_digested = 0  # of the waiting rows: they stay for the excerpts of the next batch

    def add(self, values: Values, made: Predictions, times: Floats | None, budget: Budget) -> None:
        rows, alarms = self.track.take(values, made, times)
        self.alarms.add(alarms, budget.alarms)
        if len(rows):
            self._waiting.append(rows)
            self._n_waiting += len(rows)
        if self._n_waiting >= self._n_digested + budget.batch + budget.radius:
            self._digest(budget, lookahead=budget.batch + budget.radius - 1)

    def settle(self, budget: Budget) -> None:
        """Digest the rows that still wait, and keep to `budget` exactly."""
        self._digest(budget, lookahead=0)
        self.outline.shrink(budget.rows)
        self.trend.shrink(budget.stretches)
        self.alarms.shrink(budget.alarms)

    def rows(self, budget: Budget) -> Records:
        """The outline, with every row around each moment."""
        excerpts = [
            moment.excerpt[abs(moment.excerpt["index"] - moment.row["index"]) <= budget.radius]
            for moment in self.surprises.best + self.strongest_alarms.best
        ]
        rows = np.concatenate([self.ends, self.outline.rows, *excerpts])
        return rows[np.unique(rows["index"], return_index=True)[1]]

    def _digest(self, budget: Budget, lookahead: int) -> None:
        """Digest batches until at most `lookahead` rows are left."""
        rows, start = np.concatenate(self._waiting), self._n_digested
        while len(rows) - start > lookahead:
            stop = min(start + budget.batch, len(rows))
            self._summarise(rows[start:stop], budget)
            for moments in (self.surprises, self.strongest_alarms):
                moments.add(rows, start, stop, budget.radius)
            start = stop
        self._n_digested = min(budget.radius, start)
        self._waiting = [rows[start - self._n_digested :].copy()]
        self._n_waiting = len(self._waiting[0])

    def _summarise(self, batch: Records, budget: Budget) -> None:
        self.ends = np.concatenate([self.ends[:1], batch[:1], batch[-1:]])[[0, -1]]
        if self.track.is_categorical:
            self.outline.by = "surprise"
            self._count_labels(batch[~np.isnan(batch["error"])])
        else:
            batch["surprise"] = _misses(batch)
            self._count_widths(batch)
        self.outline.add(batch, budget.rows)
        self.trend.add(batch, budget.stretches)

    def _count_widths(self, rows: Records) -> None:
        width = rows["upper"] - rows["lower"]
        fraction, octave = np.frexp(width)
        exponent = np.where(width > 0, 2 * octave - (fraction < 0.5**0.5), _NO_WIDTH)
        side = (rows["value"] > rows["upper"]).astype(int) - (rows["value"] < rows["lower"])
        cells = (exponent - _NO_WIDTH) * 3 + side + 1
        counts = np.bincount(cells[~np.isnan(rows["error"])])
        for cell in np.flatnonzero(counts).tolist():
            self.by_width[cell // 3 + _NO_WIDTH, cell % 3 - 1] += int(counts[cell])

    def _count_labels(self, rows: Records) -> None:
        columns = rows["value"], rows["point"], rows["value"][rows["error"] == 0]
        for counts, labels in zip(self.by_label, columns, strict=True):
            counts += np.bincount(labels[~np.isnan(labels)].astype(int), minlength=len(counts))


def _misses(rows: Records) -> Floats:
    """Each error over half its interval, or over the median error if that is more.

    This ranks numbers in place of their surprise in bits, which is the same for a wild sample as
    for any other in a bin that has never been used.
    """
    errors = rows["error"][~np.isnan(rows["error"])]
    usual = np.median(errors) if len(errors) else 0.0
    with np.errstate(all="ignore"):
        return np.asarray(rows["error"] / np.fmax((rows["upper"] - rows["lower"]) / 2, usual))
