"""The episodes that one key's stream has in a recording."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from stream_mc.stream import Change, Episode, Stream

MAX_EPISODES = 10_000


class Log:
    """Keeps the episodes that start in the recording. Their `start` and `end` are its rows."""

    def __init__(self, stream: Stream, names: Sequence[str], rate: float | None) -> None:
        """`names` are the detector's for the stream's channels. `rate` gives rows their times."""
        self.names, self._stream, self._rate = names, stream, rate
        self.unlisted = Counter[int]()
        """By channel, the episodes that ended after the first MAX_EPISODES."""
        self._ended: dict[int, Episode] = {}

    @property
    def episodes(self) -> list[Episode]:
        """One record each, in the order they started. Those still open are as they stand now."""
        found = self._ended | {record.start: record for record in self._stream.open_episodes}
        return [self._timed(found[start]) for start in sorted(found) if start >= 0]

    def blaming(self, c: int) -> list[Episode]:
        return [record for record in self.episodes if record.most_to_blame(self.names) == c]

    def add(self, changes: Iterable[Change]) -> None:
        for _, c, record in changes:
            if record.end is not None and len(self._ended) < MAX_EPISODES:
                self._ended[record.start] = record
            elif record.end is not None:
                self.unlisted[c] += 1

    def _timed(self, record: Episode) -> Episode:
        if not self._rate:
            return record
        end_time = None if record.end is None else record.end / self._rate
        return replace(record, start_time=record.start / self._rate, end_time=end_time)
