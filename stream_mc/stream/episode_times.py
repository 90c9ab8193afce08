"""A detector's episodes in the terms of its source: row numbers and times."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators.episodes import Episode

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
    """When each open episode started and last had evidence, by the detector's `start` for it."""

    moments: dict[int, tuple[Moment, Moment]] = field(default_factory=dict)

    def follow(
        self, detector: MarkovAnomalyDetector, run: Alarms, numbers: Ints | None, times: Floats
    ) -> list[Episode]:
        """The records of the detector's latest run, whose rows had these numbers and times."""
        if not (run.episodes or self.moments):
            return []
        first = detector.position - len(times)

        def moment(position: int) -> Moment:
            time = float(times[position - first])
            number = position if numbers is None else int(numbers[position - first])
            return number, time if math.isfinite(time) else None

        def reach(start: int, last: int) -> None:
            if last >= first:
                began = moment(start) if start >= first else self._of(start)[0]
                self.moments[start] = began, moment(last)

        records = []
        for record in run.episodes:
            reach(record.start, record.start if record.end is None else record.end)
            records.append(self.stamp(record) if record.end is None else self.close(record))
        latest = detector.latest_evidence
        for start, last in latest.items():
            reach(start, last)
        self.moments = {start: self._of(start, last) for start, last in latest.items()}
        return records

    def stamp(self, record: Episode) -> Episode:
        """The record of an open episode, with its row number and time."""
        number, time = self._of(record.start)[0]
        return replace(record, start=number, start_time=time)

    def close(self, record: Episode) -> Episode:
        """The final record of an episode, whose marks are dropped."""
        number, time = self._of(record.start, record.end)[1]
        closed = replace(self.stamp(record), end=number, end_time=time)
        self.moments.pop(record.start, None)
        return closed

    def restart(self, detector: MarkovAnomalyDetector) -> None:
        """Rows are numbered anew from here, so all that have passed become row -1."""
        passed = {start: self._of(start) for start in detector.latest_evidence}
        self.moments = {start: ((-1, a[1]), (-1, b[1])) for start, (a, b) in passed.items()}

    def _of(self, start: int, last: int | None = None) -> tuple[Moment, Moment]:
        """An episode that began outside a stream has only the detector's positions."""
        return self.moments.get(start, ((start, None), (start if last is None else last, None)))
