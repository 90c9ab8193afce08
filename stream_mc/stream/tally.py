"""How well a stream was predicted, beside repeating the last value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc.stream.batch import Predictions
from stream_mc.stream.kinds import Values, kind_of


def errors(
    values: Values, made: Predictions, stops: Sequence[int], lasts: list[Any]
) -> tuple[Ints, Floats, Floats]:
    """The rows that are scored, their errors, and the errors of repeating the last value.

    Those are the rows that are on time, present, predicted and not a stream's first. The error of
    a number is its distance from the guess, and that of a label is 1 or 0. Several streams may lie
    one after another, up to `stops`. `lasts` has each one's latest sample or None, and is updated.
    """
    kind = kind_of(values)
    rows = np.flatnonzero(is_present(values) & ~made.late)
    seen = values[rows]
    before, is_scored, start = np.roll(seen, 1), is_present(made.point[rows]), 0
    for i, stop in enumerate(rows.searchsorted(stops).tolist()):
        if start < stop:
            is_scored[start] &= lasts[i] is not None
            before[start], lasts[i] = lasts[i], seen[stop - 1]
        start = stop
    rows, seen = rows[is_scored], seen[is_scored]
    return rows, kind.distance(seen, made.point[rows]), kind.distance(seen, before[is_scored])


@dataclass
class Tally:
    """Running totals over the rows that `errors` scores."""

    scored: int = 0
    covered: int = 0
    total_error: float = 0.0
    total_baseline_error: float = 0.0
    total_surprise: float = 0.0
    surprised: int = 0
    """The scored samples that have a surprise. A label seen for the first time has none."""
    last: Any = None

    def add(self, values: Values, made: Predictions) -> tuple[Ints, Floats, Floats]:
        rows, error, baseline = errors(values, made, [len(values)], lasts := [self.last])
        self.last, surprise = lasts[0], made.surprise[rows]
        self._count(error, baseline)
        if (has_interval := np.isfinite(made.lower[rows])).any():
            at = rows[has_interval]
            self.covered += int(
                ((made.lower[at] <= values[at]) & (values[at] <= made.upper[at])).sum()
            )
        self.surprised += int(np.isfinite(surprise).sum())
        self.total_surprise += float(surprise[np.isfinite(surprise)].sum())
        return rows, error, baseline

    @property
    def error(self) -> float:
        return _mean(self.total_error, self.scored)

    @property
    def baseline_error(self) -> float:
        return _mean(self.total_baseline_error, self.scored)

    @property
    def coverage(self) -> float:
        return _mean(self.covered, self.scored)

    @property
    def bits(self) -> float:
        return _mean(self.total_surprise, self.surprised)

    def _count(self, error: Floats, baseline: Floats) -> None:
        self.scored += len(error)
        with np.errstate(over="ignore"):
            self.total_error += float(error.sum())
            self.total_baseline_error += float(baseline.sum())


@dataclass
class HorizonTally(Tally):
    """The errors of forecasts `horizon` places ahead, beside the last value at their origin."""

    horizon: int = 1
    """That of the latest forecast."""
    _awaited: Floats = field(default_factory=lambda: np.empty((3, 0)))
    """The place, the forecast and the last value."""

    def add_forecasts(self, places: Ints, values: Floats, ahead: Floats, reach: Ints) -> None:
        """Take rows that were on time, each with the forecast made after it, `reach` steps on."""
        if not len(places):
            return
        present = np.isfinite(values)
        latest = np.maximum.accumulate(np.where(present, np.arange(len(values)), -1))
        last = np.append(values, math.nan if self.last is None else self.last)[latest]
        self.last, self.horizon = last[-1], int(reach[-1])
        made = np.stack([places + reach, ahead, last])
        awaited = np.hstack([self._awaited, made[:, np.isfinite(ahead + last)]])
        _, i, j = np.intersect1d(awaited[0], places[present], return_indices=True)
        distance, seen = kind_of(values).distance, values[present][j]
        self._count(distance(seen, awaited[1, i]), distance(seen, awaited[2, i]))
        self._awaited = awaited[:, (awaited[0] > places[-1]) & (awaited[0] <= made[0, -1])]


def _mean(total: float, count: int) -> float:
    return total / count if count else math.nan
