"""How well a stream was predicted, beside repeating the last value."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_mc.stream.stream import Predictions, Values, is_present


@dataclass
class Tally:
    """Running totals over the samples that were on time, present, predicted and not the first.

    The error of a number is its distance from the prediction. That of a label is 1 or 0.
    """

    scored: int = 0
    covered: int = 0
    total_error: float = 0.0
    total_baseline_error: float = 0.0
    total_surprise: float = 0.0
    surprised: int = 0
    """The scored samples that have a surprise. A label seen for the first time has none."""
    last: Any = None

    def add(self, values: Values, made: Predictions) -> None:
        is_label = values.dtype == object
        rows = np.flatnonzero(is_present(values) & ~made.late)
        if not len(rows):
            return
        before = np.roll(values[rows], 1)
        first, before[0], self.last = self.last is None, self.last, values[rows[-1]]
        rows, before = rows[first:], before[first:]
        seen, point, surprise = values[rows], made.point[rows], made.surprise[rows]
        with np.errstate(over="ignore"):
            self.total_error += float((seen != point if is_label else abs(seen - point)).sum())
            missed = seen != before if is_label else abs(seen - before)
            self.total_baseline_error += float(missed.sum())
        if not is_label:
            self.covered += int(((made.lower[rows] <= seen) & (seen <= made.upper[rows])).sum())
        self.scored += len(rows)
        self.surprised += int(np.isfinite(surprise).sum())
        self.total_surprise += float(surprise[np.isfinite(surprise)].sum())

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


def _mean(total: float, count: int) -> float:
    return total / count if count else math.nan
