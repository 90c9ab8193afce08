"""The episodes that the report lists for a channel."""

import math
from collections.abc import Sequence
from dataclasses import replace

from stream_mc._common.arrays import Records
from stream_mc.stream import Episode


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
