"""One channel's passage through a recording, and the totals that come of it."""

from stream_mc._common.arrays import is_present
from stream_mc.recordings.source import Channel
from stream_mc.replay.log import EpisodeLog
from stream_mc.stream import Predictions, Results, Stream
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.tally import HorizonTally, Tally


class Run:
    def __init__(
        self, stream: Stream, c: int, column: Channel, horizon: int, log: EpisodeLog
    ) -> None:
        """For the channel `c` of a stream, which reads this column. `log` is the stream's."""
        self.stream, self.c, self.column, self.log = stream, c, column, log
        self.name = stream.channels[c].name
        self.samples = self.missing = self.late = self.discarded = 0
        """Late rows that had a value are `discarded` too."""
        self.tally, self.ahead = Tally(), HorizonTally(horizon=horizon)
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
        if results.row_horizon:
            columns = results.places[rows], values, results.ahead(self.c, rows).point
            self.ahead.add_forecasts(*(column[~made.late] for column in columns))
        return made
