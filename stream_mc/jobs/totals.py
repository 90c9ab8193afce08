"""What a replay keeps of each key and channel: its episodes, and the totals of its summary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from stream_mc._common.arrays import is_present
from stream_mc.recordings.source import Channel
from stream_mc.stream import Change, Episode, Predictions, Results, Stream
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.tally import HorizonTally, Tally

MAX_EPISODES = 10_000


class LoggedEpisode(NamedTuple):
    alarm: Episode
    """The record as it was at the episode's first sample."""
    record: Episode
    """The final one or, while the episode is open, as it stands now."""


class EpisodeLog:
    """Keeps the episodes that start in the recording. Their `start` and `end` are its rows."""

    def __init__(self, stream: Stream, names: Sequence[str], keeps_all: bool) -> None:
        """`names` are the detector's for the stream's channels."""
        self.names, self._stream, self._keeps_all = names, stream, keeps_all
        self._counts = Counter[int]()
        """By the channel most to blame, the episodes that have ended, kept or not."""
        self._open: dict[int, Episode] = {}
        self._ended: list[LoggedEpisode] = []

    @property
    def entries(self) -> list[LoggedEpisode]:
        """In the order they started. Unless it keeps all, a channel has MAX_EPISODES that ended."""
        return sorted(self._ended + self._still_open(), key=lambda entry: entry.alarm.start)

    @property
    def episodes(self) -> list[Episode]:
        return [entry.record for entry in self.entries]

    def blaming(self, c: int) -> list[LoggedEpisode]:
        return [entry for entry in self.entries if entry.record.most_to_blame(self.names) == c]

    def count(self, c: int) -> int:
        blamed = [entry.record.most_to_blame(self.names) for entry in self._still_open()]
        return self._counts[c] + blamed.count(c)

    def add(self, changes: Iterable[Change]) -> None:
        for _, c, record in changes:
            if record.end is None:
                self._open[record.start] = record
            elif alarm := self._open.pop(record.start, None):
                self._counts[c] += 1
                if self._keeps_all or self._counts[c] <= MAX_EPISODES:
                    self._ended.append(LoggedEpisode(alarm, record))

    def _still_open(self) -> list[LoggedEpisode]:
        found = self._stream.open_episodes
        return [LoggedEpisode(self._open[e.start], e) for e in found if e.start in self._open]


class Totals:
    def __init__(self, stream: Stream, c: int, column: Channel, log: EpisodeLog) -> None:
        """For the channel `c` of a stream, which reads this column. `log` is the stream's."""
        self.stream, self.c, self.column, self.log = stream, c, column, log
        self.name = stream.channels[c].name
        self.samples = self.missing = self.late = self.discarded = 0
        """Late rows that had a value are `discarded` too."""
        self.tally, self.ahead = Tally(), HorizonTally()
        self.counters_before = self.counters

    @property
    def counters(self) -> dict[str, int]:
        """Those of the model and of the clock."""
        return {**self.stream.channels[self.c].model.counters, **self.stream.clock.counters}

    @property
    def alarms(self) -> int:
        """The episodes for which this channel is most to blame, kept or not."""
        return self.log.count(self.c)

    @property
    def backtest(self) -> Backtest | None:
        return self.stream.channels[self.c].backtest

    def gained(self, counter: str) -> int:
        """How far one of `counters` has risen in this run."""
        return self.counters.get(counter, 0) - self.counters_before.get(counter, 0)

    def count(self, results: Results, rows: slice) -> Predictions:
        made, values = results.predictions(self.c, rows), results.batch.values[self.c, rows]
        present = is_present(values)
        self.tally.add(values, made)
        self.samples += len(values)
        self.missing += len(values) - int(present.sum())
        self.late += int(made.late.sum())
        self.discarded += int((made.late & present).sum())
        if results.is_by_row:
            columns: Any = (
                results.places[rows],
                values,
                results.coming[self.c, rows],
                results.reach[rows],
            )
            self.ahead.add_forecasts(*(column[~made.late] for column in columns))
        return made
