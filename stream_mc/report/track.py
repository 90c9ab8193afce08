"""One channel's samples and predictions as numbered rows, which the report and the watch draw."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc._common.printing import printable
from stream_mc.stream import Predictions, Values
from stream_mc.stream.tally import Tally

_MEASURES = ("time", "value", "point", "lower", "upper", "surprise", "error", "baseline", "alarm")
ROW = np.dtype([("index", np.int64), ("number", np.int64), *((n, np.float64) for n in _MEASURES)])
"""`index` counts the channel's rows, and `number` those of its recording, which may have other
keys. NaN marks what does not apply. `baseline` is the error of repeating the last value, and
`alarm` the score of a sample that raised one. A label's `value` and `point` index `labels`."""

MAX_LABELS = 1000
MAX_ZONE_CHANGES = 200
OTHER_LABELS = "(other labels)"
LARGEST = 1e150
"""Larger numbers are drawn as this, so that ranges and sums stay finite."""


class Alarm(NamedTuple):
    sample: int
    time: float
    evidence: str


@dataclass
class Track:
    """What is known of a channel, and its totals so far."""

    unit: str | None = None
    rate: float | None = None
    dated: bool = False
    is_categorical: bool = False
    has_detector: bool = False
    samples: int = 0
    missing: int = 0
    late: int = 0
    alarms: int = 0
    zone: list[tuple[float, float]] = field(default_factory=list)
    """Each offset from UTC that its times have had, after the time from which it holds."""
    tally: Tally = field(default_factory=Tally)
    _numbers: dict[Any, int] = field(default_factory=dict)
    _names: list[str] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        """The name of each label, by its number. Those past the limit share the last."""
        return [*self._names, OTHER_LABELS]

    def time_of(self, number: int, time: float | None) -> float:
        """A row's own time, or else the one that the rate gives it, or else NaN."""
        return number / (self.rate or np.nan) if time is None else time

    def on_the_wall(self, time: float) -> float:
        """A time as the source's own clock shows it."""
        earlier = (offset for since, offset in reversed(self.zone) if since <= time)
        return time + next(earlier, 0.0)

    def note_offsets(self, times: Floats | None, offsets: Floats | None) -> None:
        if times is None or offsets is None or len(self.zone) > MAX_ZONE_CHANGES:
            return
        latest = self.zone[-1][1] if self.zone else np.nan
        if (offsets != latest).any() and (known := np.isfinite(times + offsets)).any():
            times, offsets = times[known], offsets[known]
            changes = np.diff(offsets, prepend=latest) != 0
            self.zone += zip(times[changes].tolist(), offsets[changes].tolist(), strict=True)
            del self.zone[MAX_ZONE_CHANGES + 1 :]

    def take(
        self, values: Values, made: Predictions, times: Floats | None, numbers: Ints | None
    ) -> tuple[Records, list[Alarm]]:
        """Count a block, and give its rows and alarms. A late sample has no row."""
        self.is_categorical = values.dtype == object
        rows = np.empty(len(values), ROW)
        rows["index"] = np.arange(self.samples, self.samples + len(values))
        rows["number"] = rows["index"] if numbers is None else numbers
        rows["time"] = rows["index"] / (self.rate or np.nan) if times is None else times
        convert = self._number_labels if self.is_categorical else drawable
        rows["value"], rows["point"] = convert(values), convert(made.point)
        rows["lower"], rows["upper"] = drawable(made.lower), drawable(made.upper)
        rows["surprise"] = made.surprise
        rows["error"] = rows["baseline"] = rows["alarm"] = np.nan

        scored, *errors = self.tally.add(values, made)
        rows["error"][scored], rows["baseline"][scored] = np.minimum(errors, 2 * LARGEST)

        alarms = []
        if made.alarm is not None and made.score is not None and made.evidence is not None:
            self.has_detector = True
            rows["alarm"][made.alarm] = np.nan_to_num(made.score[made.alarm], nan=1.0)
            alarms = [
                Alarm(int(row["index"]), float(row["time"]), printable(evidence))
                for row, evidence in zip(rows[made.alarm], made.evidence[made.alarm], strict=True)
            ]

        late = int(made.late.sum())
        self.samples += len(values)
        self.missing += int((np.isnan(rows["value"]) & ~made.late).sum())
        self.late += late
        self.alarms += len(alarms)
        return rows[~made.late] if late else rows, alarms

    def _number_labels(self, labels: Values) -> Floats:
        numbers = np.full(len(labels), np.nan)
        for i, label in enumerate(labels):
            if label is not None:
                if label not in self._numbers and len(self._names) < MAX_LABELS:
                    self._numbers[label] = len(self._names)
                    self._names.append(printable(label, 40))
                numbers[i] = self._numbers.get(label, MAX_LABELS)
        return numbers


def drawable(values: Values) -> Floats:
    return np.where(np.isfinite(values), values.clip(-LARGEST, LARGEST), np.nan)
