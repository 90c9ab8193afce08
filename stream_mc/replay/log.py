"""The episodes that one key's stream has in a recording."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from stream_mc.stream import Change, Episode, Stream

MAX_EPISODES = 10_000


class Entry(NamedTuple):
    alarm: Episode
    """The record as it was at the episode's first sample."""
    record: Episode
    """The final one or, while the episode is open, as it stands now."""


class EpisodeLog:
    """Keeps the episodes that start in the recording. Their `start` and `end` are its rows."""

    def __init__(
        self, stream: Stream, names: Sequence[str], rate: float | None, keeps_all: bool
    ) -> None:
        """`names` are the detector's for the stream's channels. `rate` gives rows their times."""
        self.names, self._stream, self._rate, self._keeps_all = names, stream, rate, keeps_all
        self._counts = Counter[int]()
        """By the channel most to blame, the episodes that have ended, kept or not."""
        self._open: dict[int, Episode] = {}
        self._ended: list[Entry] = []

    @property
    def entries(self) -> list[Entry]:
        """In the order they started. Unless it keeps all, a channel has MAX_EPISODES that ended."""
        return sorted(self._ended + self._still_open(), key=lambda entry: entry.alarm.start)

    @property
    def episodes(self) -> list[Episode]:
        return [entry.record for entry in self.entries]

    def blaming(self, c: int) -> list[Entry]:
        return [entry for entry in self.entries if entry.record.most_to_blame(self.names) == c]

    def count(self, c: int) -> int:
        blamed = [entry.record.most_to_blame(self.names) for entry in self._still_open()]
        return self._counts[c] + blamed.count(c)

    def add(self, changes: Iterable[Change]) -> None:
        for _, c, record in changes:
            if record.end is None:
                self._open[record.start] = self._timed(record)
            elif alarm := self._open.pop(record.start, None):
                self._counts[c] += 1
                if self._keeps_all or self._counts[c] <= MAX_EPISODES:
                    self._ended.append(Entry(alarm, self._timed(record)))

    def _still_open(self) -> list[Entry]:
        found = self._stream.open_episodes
        return [Entry(self._open[e.start], self._timed(e)) for e in found if e.start in self._open]

    def _timed(self, record: Episode) -> Episode:
        if not self._rate:
            return record
        end_time = None if record.end is None else record.end / self._rate
        return replace(record, start_time=record.start / self._rate, end_time=end_time)
