"""What the report remembers of a channel, in memory that does not grow with its length."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.report.thinning import Moments, Outline, Trend, around, examples
from stream_mc.report.track import MAX_LABELS, ROW, Track
from stream_mc.stream import Episode, Forecast, Predictions, Values
from stream_mc.stream.backtest import HorizonErrors
from stream_mc.stream.kinds import Limits
from stream_mc.stream.tally import HorizonTally


class Episodes:
    """Every episode or, of too many, the highest-scoring. Each is known by its first row."""

    def __init__(self) -> None:
        self.count = 0
        self.onsets: dict[int, Records] = {}
        """The rows around the alarm of each that this channel raised."""
        self._kept: dict[int, Episode] = {}

    @property
    def records(self) -> list[Episode]:
        return sorted(self._kept.values(), key=lambda record: record.start)

    def add(self, record: Episode, row: int) -> None:
        """Take the news that this row brought. A stream may number its rows in another way."""
        if record.end is None:
            self.count += 1
            self._kept[record.start] = replace(record, start=row)
        elif begun := self._kept.get(record.start):
            end = min(begun.start + record.end - record.start, row)
            self._kept[record.start] = replace(record, start=begun.start, end=end)

    def conclude(self, records: Sequence[Episode]) -> None:
        """Take the last word on those still open, and those that other channels raised."""
        ended = {own.start: own for own in self._kept.values() if own.end is not None}
        self._kept = ended | {record.start: record for record in records}
        self.count = max(self.count, len(self._kept))

    def shrink(self, limit: int) -> None:
        if len(self._kept) > limit:
            ranked = sorted(self._kept.items(), key=lambda item: -_strength(item[1]))
            self._kept = dict(ranked[:limit])
        starts = {record.start for record in self._kept.values()}
        self.onsets = {start: rows for start, rows in self.onsets.items() if start in starts}


def _strength(record: Episode) -> float:
    """One that is still open may yet be the worst."""
    return math.inf if record.end is None else record.peak_score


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
    def episodes(self) -> int:
        return min(max(self.rows // 64, 8), 1000)

    @property
    def radius(self) -> int:
        """The rows on each side of a moment."""
        return min(self.rows // 100, 1000)

    @property
    def onset(self) -> int:
        """The rows on each side of any other alarm."""
        return self.radius // 20


@dataclass(frozen=True)
class PastTheEnd:
    """What lies past a channel's end, and how far to trust it."""

    forecast: Forecast | None = None
    errors: HorizonErrors | None = None
    ahead: HorizonTally | None = None
    effects: Mapping[str, tuple[float, float]] | None = None
    """The least and the most that each input has added."""
    limits: Limits | None = None


class Digest:
    def __init__(self) -> None:
        self.track = Track()
        self.outline = Outline()
        self.trend = Trend()
        self.surprises = Moments(SURPRISES)
        self.strongest_alarms = Moments(ALARM_EXCERPTS)
        self.episodes = Episodes()
        self.past_the_end = PastTheEnd()
        self.ends = np.empty(0, ROW)
        """The first row and the last."""
        self.by_width: Counter[tuple[int, int]] = Counter()
        """Samples by k, where their interval is under √2^k wide, and their side: -1, 0 or 1."""
        self.by_label = np.zeros((3, MAX_LABELS + 1), np.int64)
        """How often each label occurred, was predicted, and was predicted rightly."""
        self._waiting = [np.empty(0, ROW)]
        self._n_waiting = 0
        self._n_digested = 0  # of the waiting rows: they stay for the excerpts of the next batch

    def add(
        self,
        values: Values,
        made: Predictions,
        times: Floats | None,
        numbers: Ints | None,
        budget: Budget,
    ) -> None:
        for row, _, record in made.changes:
            number = self.track.samples + row if numbers is None else int(numbers[row])
            self.episodes.add(record, number)
        rows, _ = self.track.take(values, made, times, numbers)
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
        self.episodes.shrink(budget.episodes)

    def rows(self, budget: Budget) -> Records:
        """The outline, with every row around each moment and each alarm."""
        if self.outline.width == 1:
            return self.outline.rows
        excerpts = [
            moment.excerpt[abs(moment.excerpt["index"] - moment.row["index"]) <= budget.radius]
            for moment in self.surprises.best + self.strongest_alarms.best
        ]
        for start, rows in self.episodes.onsets.items():
            excerpts.append(around(rows, rows["number"].searchsorted(start), budget.onset))
        rows = np.concatenate([self.ends, self.outline.rows, *excerpts])
        return rows[np.unique(rows["index"], return_index=True)[1]]

    def _digest(self, budget: Budget, lookahead: int) -> None:
        """Digest batches until at most `lookahead` rows are left."""
        rows, start = np.concatenate(self._waiting), self._n_digested
        while len(rows) - start > lookahead:
            stop = min(start + budget.batch, len(rows))
            batch = rows[start:stop]
            self._summarise(batch, budget)
            surprise = _wrong_labels(batch) if self.track.is_categorical else _misses(batch)
            self.surprises.add(rows, start, surprise, budget.radius)
            self.strongest_alarms.add(rows, start, batch["alarm"], budget.radius)
            for i in start + np.flatnonzero(~np.isnan(batch["alarm"])):
                self.episodes.onsets[int(rows["number"][i])] = around(rows, i, budget.onset)
            start = stop
        self.episodes.shrink(budget.episodes)
        self._n_digested = min(budget.radius, start)
        self._waiting = [rows[start - self._n_digested :].copy()]
        self._n_waiting = len(self._waiting[0])

    def _summarise(self, batch: Records, budget: Budget) -> None:
        self.ends = np.concatenate([self.ends[:1], batch[:1], batch[-1:]])[[0, -1]]
        if self.track.is_categorical:
            self.outline.thin = examples
            self._count_labels(batch[~np.isnan(batch["error"])])
        else:
            self._count_widths(batch)
        self.outline.add(batch, budget.rows)
        self.trend.add(batch, budget.stretches)

    def _count_widths(self, rows: Records) -> None:
        width = rows["upper"] - rows["lower"]
        fraction, octave = np.frexp(width)
        exponent = np.where(width > 0, 2 * octave - (fraction < 0.5**0.5), _NO_WIDTH)
        cells = (exponent - _NO_WIDTH) * 3 + sides(rows) + 1
        counts = np.bincount(cells[~np.isnan(rows["error"])])
        for cell in np.flatnonzero(counts).tolist():
            self.by_width[cell // 3 + _NO_WIDTH, cell % 3 - 1] += int(counts[cell])

    def _count_labels(self, rows: Records) -> None:
        columns = rows["value"], rows["point"], rows["value"][rows["error"] == 0]
        for counts, labels in zip(self.by_label, columns, strict=True):
            counts += np.bincount(labels[~np.isnan(labels)].astype(int), minlength=len(counts))


def sides(rows: Records) -> Ints:
    """Whether each sample lay below its interval, inside it or above it: -1, 0 or 1."""
    return (rows["value"] > rows["upper"]).astype(np.int64) - (rows["value"] < rows["lower"])


def _misses(rows: Records) -> Floats:
    """Each error over the most that its interval allowed on that side, if it is more than that.

    The median error counts as allowed too. This ranks numbers in place of their surprise in bits,
    which is the same for a wild sample as for any other in a bin that has never been used.
    """
    errors = rows["error"][~np.isnan(rows["error"])]
    usual = np.median(errors) if len(errors) else 0.0
    bound = np.where(rows["value"] > rows["point"], rows["upper"], rows["lower"])
    is_first = rows["index"] == 1  # predicted before any error was known
    with np.errstate(all="ignore"):
        times = rows["error"] / np.fmax(abs(bound - rows["point"]), usual)
    return np.where((times > 1) & (sides(rows) != 0) & ~is_first, times, np.nan)


def _wrong_labels(rows: Records) -> Floats:
    """The surprise of each label that was not the prediction. A new one's is infinite."""
    return np.where(
        rows["error"] > 0, np.where(np.isnan(rows["surprise"]), np.inf, rows["surprise"]), np.nan
    )
