"""One channel's passage through a recording, and the totals that come of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.recordings.source import Channel
from stream_mc.stream import Predictions, Results, Stream
from stream_mc.stream.tally import HorizonTally, Tally

MAX_EPISODES = 10_000


@dataclass(frozen=True)
class Episode:
    index: int
    time: float
    """In seconds, or NaN if the recording has neither times nor a rate."""
    score: float
    evidence: str


class Run:
    def __init__(self, stream: Stream, c: int, column: Channel, horizon: int) -> None:
        """For the channel `c` of a stream, which reads this column."""
        self.stream, self.c, self.column = stream, c, column
        self.name = stream.channels[c].name
        self.samples = self.missing = self.late = self.discarded = self.alarms = 0
        """Late rows that had a value are `discarded` too."""
        self.tally, self.ahead = Tally(), HorizonTally(horizon=horizon)
        self.episodes: list[Episode] = []
        self.counters_before = self.counters

    @property
    def counters(self) -> dict[str, int]:
        """Those of the model and of the clock."""
        return {**self.stream.channels[self.c].model.counters, **self.stream.clock.counters}

    def count(self, results: Results, rows: slice, index: Ints) -> Predictions:
        """Take rows of the results, which have these numbers in the recording."""
        made, values = results.predictions(self.c, rows), results.batch.values[self.c, rows]
        present = results.kind.is_present(values)
        self.tally.add(values, made)
        self.samples += len(values)
        self.missing += len(values) - int(present.sum())
        self.late += int(made.late.sum())
        self.discarded += int((made.late & present).sum())
        if results.row_horizon:
            columns = results.places[rows], values, results.ahead(self.c, rows).point
            self.ahead.add_forecasts(*(column[~made.late] for column in columns))
        if made.alarm is not None and made.alarm.any():
            times = index / (self.column.rate or np.nan)
            self._list_episodes(
                made, index, times if results.batch.times is None else results.times[rows]
            )
        return made

    def _list_episodes(self, made: Any, index: Ints, times: Floats) -> None:
        rows = np.flatnonzero(made.alarm)
        self.alarms += len(rows)
        self.episodes += [
            Episode(int(index[i]), float(times[i]), float(made.score[i]), made.evidence[i])
            for i in rows[: MAX_EPISODES - len(self.episodes)]
        ]
