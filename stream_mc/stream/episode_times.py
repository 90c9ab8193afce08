"""A detector's episodes in the terms of its source: row numbers, times and units."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators.episodes import Episode, Name
from stream_mc.estimators.sentences import told

if TYPE_CHECKING:
    from stream_mc.estimators.detector import Alarms, MarkovAnomalyDetector

Moment: TypeAlias = tuple[int, float | None]
"""A row's number, and its time if it had one."""


class Change(NamedTuple):
    """An episode started or, if its record has an `end`, ended.

    Both records of an episode have the same `start`. The second is final: its peak, its ranking
    and its sentence are those of the whole episode.
    """

    row: int
    """The row of the results that brought the news. An end is known 64 or more samples late."""
    channel: int
    """The batch's channel most to blame. If only inputs gave evidence, it is the first."""
    episode: Episode


@dataclass
class EpisodeTimes:
    moments: dict[int, Moment] = field(default_factory=dict)
    """Those of the detector's `marks`."""
    units: dict[Name, str | None] = field(default_factory=dict)
    step: float | None = None
    """The seconds between samples. Like the units, it is told with each run and not saved."""

    def follow(
        self, detector: MarkovAnomalyDetector, run: Alarms, numbers: Ints | None, times: Floats
    ) -> list[Episode]:
        """The records of the detector's latest run, whose rows had these numbers and times."""
        if not (run.episodes or self.moments):
            return []
        first, marks = detector.position - len(times), detector.marks
        named = [(e.start, e.end or 0, *(own.position for own in e.findings)) for e in run.episodes]
        for position in marks.union(*named):
            if position >= first:
                time = float(times[position - first])
                number = position if numbers is None else int(numbers[position - first])
                self.moments[position] = number, time if math.isfinite(time) else None
        records = list(map(self.stamp, run.episodes))
        self.moments = {position: self._of(position) for position in sorted(marks)}
        return records

    def stamp(self, record: Episode) -> Episode:
        """A detector's record, with the numbers and times of its rows."""
        unit = self.units.get(record.channels[0])
        record = told(record, unit, self.step, lambda position: self._of(position)[1])
        start, start_time = self._of(record.start)
        worst, worst_time = self._of(record.findings[-1].position)
        record = replace(record, start_time=start_time, worst=worst, worst_time=worst_time)
        end, end_time = (None, None) if record.end is None else self._of(record.end)
        return replace(record, start=start, end=end, end_time=end_time)

    def restart(self, detector: MarkovAnomalyDetector) -> None:
        """Rows are numbered anew from here, so all that have passed become row -1."""
        self.moments = {position: (-1, self._of(position)[1]) for position in detector.marks}

    def _of(self, position: int) -> Moment:
        """An episode that began outside a stream has only the detector's positions."""
        return self.moments.get(position, (position, None))
