"""The channels of one recording that share their rows, on their way through the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc.config import Config
from stream_mc.jobs.streams import StreamMaker, channel_names, watched_names
from stream_mc.jobs.totals import EpisodeLog, LoggedEpisode, Totals
from stream_mc.recordings import Block, FileRecording
from stream_mc.recordings.writers import Rows
from stream_mc.stream import Batch, Engine, Predictions, Stream, Values
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.engine import Round
from stream_mc.stream.stream import Map

FORECAST_COLUMNS = ("forecast_time", "forecast", "forecast_lower", "forecast_upper", "chance")
MANY_KEYS, BACKTESTED_OF_MANY = 100, 2
"""Among so many, a reader will hardly open the keys whose trials would take most of the time."""


class Viewer(Protocol):
    """What draws predictions: the report, or the plot in the terminal."""

    def describe(
        self, channel: str, *, unit: str | None, rate: float | None, dated: bool
    ) -> None: ...

    def add(
        self,
        channel: str,
        values: Values,
        made: Predictions,
        times: Floats | None,
        numbers: Ints,
        offsets: Floats,
    ) -> None: ...


@dataclass
class _KeyState:
    stream: Stream
    runs: list[Totals]
    log: EpisodeLog


class Feed:
    def __init__(
        self,
        recording: FileRecording,
        chosen: list[int],
        streams: StreamMaker,
        config: Config,
        prefix: str = "",
        viewers: Sequence[Viewer] = (),
        backtests: Iterator[Backtest] | None = None,
        keeps_episodes: bool = False,
    ) -> None:
        """Channels take `backtests` while there are any. See `EpisodeLog` for `keeps_episodes`."""
        self.recording, self.columns = recording, [recording.channels[i] for i in chosen]
        self.step = streams.step(recording, self.columns[0])
        self.engine: Engine[str, _KeyState] = Engine(
            self._start,
            config.forecast,
            max_keys=config.recording.max_keys,
            alarms=streams.alarms,
            zone=recording.zone,
            holidays=config.time.holidays,
            on_evict=self._drop,
        )
        self.rows = self.learned = 0
        self.chosen, self.prefix, self._streams = chosen, prefix, streams
        self._viewers, self._backtests, self._keeps_episodes = viewers, backtests, keeps_episodes
        self._dropped: list[tuple[int, str, LoggedEpisode]] = []
        self._held, self._due, self._next = Batch(np.empty((0, 0))), np.empty(0), 0
        self._first, self._latest = np.nan, 0.0
        if not recording.is_keyed:
            self.engine.states.admit("", self._start)

    @property
    def runs(self) -> list[Totals]:
        states = self.engine.states
        return [states[key].runs[c] for c in range(len(self.columns)) for key in sorted(states)]

    @property
    def runs_by_key(self) -> dict[str, list[Totals]]:
        return {key: state.runs for key, state in self.engine.states.items()}

    @property
    def is_empty(self) -> bool:
        return self._next == len(self._held)

    @property
    def interval(self) -> float | None:
        """The seconds between samples, for a recording without times."""
        return 1 / rate if (rate := self.columns[0].rate) else self.step

    def episodes(self) -> list[tuple[int, str, LoggedEpisode]]:
        """Those of all keys as they started, after the place and name of the channel to blame."""
        states = self.engine.states
        found = [own for key in sorted(states) for own in self._blamed(key, states[key].log)]
        return sorted(self._dropped + found, key=lambda own: own[2].record.start)

    def hold(self, blocks: Sequence[Block]) -> None:
        """Take the recording's next blocks, and work out how long after the start each row came."""
        block, values = blocks[self.chosen[0]], np.stack([blocks[i].values for i in self.chosen])
        keys: Any = block.keys
        if not (self.rows or self.recording.is_keyed):  # only now is it known where the rows end
            self._streams.resume(self.engine.states[""].stream, self.recording)
        names, watched = watched_names(self.columns), block.measured
        numbers = self.rows + np.arange(len(block))
        self._held = Batch(
            values, block.times, block.offsets, block.inputs, keys, None, names, watched, numbers
        )
        counted = numbers * (self.interval or 0.0)
        times = counted if block.times is None else block.times
        if np.isnan(self._first):
            self._first = times[np.isfinite(times).argmax()]
        self._due = np.fmax.accumulate(np.fmax(times - self._first, self._latest))
        self._next, self._latest = 0, self._due[-1]

    def advance(self, until: float, most: int, spread: Map = map) -> list[Rows]:
        """Predict the held rows that are due `until` so many seconds after the start."""
        start = self._next
        stop = min(int(self._due.searchsorted(until, "right")), start + most)
        if stop <= start:
            return []
        batch, keys = self._held.take(np.arange(start, stop))[0], self._held.keys
        batch = replace(batch, keys=None if keys is None else list(keys[start:stop]))
        made = [rows for done in self.engine.process(batch, spread) for rows in self._rows(done)]
        self._next, self.rows = stop, self.rows + len(batch)
        return made

    def _rows(self, done: Round[str, _KeyState]) -> Iterator[Rows]:
        """Each channel's output, in the order of the recording."""
        results, index = done.results, self.rows + done.rows
        order: Ints | slice = done.rows.argsort() if done.groups[1:] else slice(None)
        for group in done.groups if results.changes else ():
            if group.state:
                group.state.log.add(results.changes_in(group.rows))
        times, due = results.times, results.due
        if self.step and results.batch.times is None:
            times = np.where(results.places < 0, np.nan, results.places * self.step).round(9)
            due = (times + results.reach * self.step).round(9) if results.is_by_row else due
        for c, values in enumerate(results.batch.values):
            names = np.empty(len(index), object)
            for group in done.groups:
                rows = group.rows
                names[rows] = name = self._name(c, group.key)
                if group.state:
                    made = group.state.runs[c].count(results, rows)
                    own = None if results.batch.times is None else times[rows]
                    for viewer in self._viewers:
                        viewer.add(
                            name, values[rows], made, own, index[rows], results.offsets[rows]
                        )
            made = results.predictions(c)
            self.learned += int((is_present(values) & ~made.late).sum())
            columns = {"index": index, "time": times, "value": values, "channel": names}
            columns |= {"prediction": made.point} | {
                name: column
                for name in ("lower", "upper", "surprise", "late", "score", "alarm", "evidence")
                if (column := getattr(made, name)) is not None
            }
            if results.has_alarms:
                columns["sentence"] = np.full(len(index), None)
                for row, blamed, record in results.changes:
                    if blamed == c and record.end is None:
                        columns["sentence"][row] = record.sentence
            columns |= dict.fromkeys(FORECAST_COLUMNS, np.full(len(index), np.nan))
            if results.is_by_row:
                far = results.forecasts(c)
                ahead = due, far.point, far.lower, far.upper, far.chance
                pairs = zip(FORECAST_COLUMNS, ahead, strict=True)
                columns |= {name: column for name, column in pairs if column is not None}
            yield {name: column[order] for name, column in columns.items()}

    def _blamed(self, key: str, log: EpisodeLog) -> Iterator[tuple[int, str, LoggedEpisode]]:
        for entry in log.entries:
            c = entry.record.most_to_blame(log.names)
            yield c, self._name(c, key), entry

    def _drop(self, key: str, state: _KeyState) -> None:
        if self._keeps_episodes:
            self._dropped += self._blamed(key, state.log)

    def _name(self, c: int, key: str) -> str:
        return self.prefix + channel_names(self.recording, key)[self.chosen[c]]

    def _start(self, key: str) -> _KeyState:
        stream = self._streams.start(self.recording, self.chosen, key, self.prefix)
        if self._backtests and not stream.is_categorical:
            for channel in stream.channels:
                channel.backtest = next(self._backtests, None)
        if self._backtests and len(self.engine.states) == MANY_KEYS:
            for state in list(self.engine.states.values())[BACKTESTED_OF_MANY:]:
                for channel in state.stream.channels:
                    channel.backtest = None
        log = EpisodeLog(stream, watched_names(self.columns), self._keeps_episodes)
        runs = [Totals(stream, c, column, log) for c, column in enumerate(self.columns)]
        for viewer in self._viewers:
            for run in runs:
                unit, rate = run.column.unit, run.column.rate
                viewer.describe(run.name, unit=unit, rate=rate, dated=self.recording.dated)
        return _KeyState(stream, runs, log)
