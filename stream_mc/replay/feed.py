"""The channels of one recording that share their rows, on their way through the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc.config import Config
from stream_mc.recordings.recording import Block, Recording
from stream_mc.recordings.writers import Rows
from stream_mc.replay.log import Entry, EpisodeLog
from stream_mc.replay.run import Run
from stream_mc.replay.streams import StreamMaker
from stream_mc.stream import Batch, Engine, Predictions, Stream, Values
from stream_mc.stream.engine import Round
from stream_mc.stream.stream import Map

FORECAST_COLUMNS = ("forecast_time", "forecast", "forecast_lower", "forecast_upper")


class Viewer(Protocol):
    """What draws predictions: the report, or the plot in the terminal."""

    def describe(
        self, channel: str, *, unit: str | None, rate: float | None, dated: bool
    ) -> None: ...

    def add(
        self, channel: str, values: Values, made: Predictions, times: Floats | None, numbers: Ints
    ) -> None: ...


@dataclass
class _KeyState:
    stream: Stream
    runs: list[Run]
    log: EpisodeLog


def feeds_of(
    recording: Recording,
    prefix: str,
    streams: StreamMaker,
    config: Config,
    viewers: Sequence[Viewer],
) -> "list[Feed]":
    """One for each rate. `prefix` tells the recording from the others, if there are any."""
    by_rate: dict[float | None, list[int]] = {}
    for i, channel in enumerate(recording.channels):
        by_rate.setdefault(channel.rate, []).append(i)
    return [Feed(recording, own, prefix, streams, config, viewers) for own in by_rate.values()]


class Feed:
    def __init__(
        self,
        recording: Recording,
        chosen: list[int],
        prefix: str,
        streams: StreamMaker,
        config: Config,
        viewers: Sequence[Viewer],
    ) -> None:
        self.recording, self.columns = recording, [recording.channels[i] for i in chosen]
        self.step = streams.step(recording, self.columns[0])
        forecast = config.forecast.at(*streams.grid(recording, self.columns[0]))
        self.horizon = forecast.steps
        self.engine: Engine[str, _KeyState] = Engine(
            self._start,
            forecast,
            max_keys=config.recording.max_keys,
            alarms=streams.alarms,
            on_evict=self._drop,
        )
        self.rows = self.learned = 0
        self.chosen, self._prefix, self._streams = chosen, prefix, streams
        self._viewers = viewers
        self._dropped: list[tuple[int, str, Entry]] = []
        self._held, self._due, self._next = Batch(np.empty((0, 0))), np.empty(0), 0
        self._first, self._latest = np.nan, 0.0
        if config.recording.key is None:
            self.engine.states.admit("", self._start)

    @property
    def runs(self) -> list[Run]:
        states = self.engine.states
        return [states[key].runs[c] for c in range(len(self.columns)) for key in sorted(states)]

    @property
    def is_empty(self) -> bool:
        return self._next == len(self._held)

    @property
    def interval(self) -> float | None:
        """The seconds between samples, for a recording without times."""
        return 1 / rate if (rate := self.columns[0].rate) else self.step

    def episodes(self) -> list[tuple[int, str, Entry]]:
        """Those of all keys as they started, after the place and name of the channel to blame."""
        states = self.engine.states
        found = [own for key in sorted(states) for own in self._blamed(key, states[key].log)]
        return sorted(self._dropped + found, key=lambda own: own[2].record.start)

    def hold(self, blocks: Sequence[Block]) -> None:
        """Take the recording's next blocks, and work out how long after the start each row came."""
        block, values = blocks[self.chosen[0]], np.stack([blocks[i].values for i in self.chosen])
        keys: Any = block.keys
        names, inputs = self._streams.watched(self.recording, self.columns)
        watched = {name: block.measured[name] for name in inputs}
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
        for c, values in enumerate(results.batch.values):
            names = np.empty(len(index), object)
            for group in done.groups:
                rows = group.rows
                names[rows] = name = self._prefix + self._name(c, group.key)
                if group.state:
                    made = group.state.runs[c].count(results, rows)
                    times = None if results.batch.times is None else results.times[rows]
                    for viewer in self._viewers:
                        viewer.add(name, values[rows], made, times, index[rows])
            made = results.predictions(c)
            self.learned += int((is_present(values) & ~made.late).sum())
            columns = {"index": index, "time": results.times, "value": values, "channel": names}
            columns |= {"prediction": made.point} | {
                name: column
                for name in ("lower", "upper", "surprise", "late", "score", "alarm", "evidence")
                if (column := getattr(made, name)) is not None
            }
            columns |= dict.fromkeys(FORECAST_COLUMNS, np.full(len(index), np.nan))
            if results.row_horizon:
                far = results.ahead(c)
                ahead = far.times, far.point, far.lower, far.upper
                columns |= dict(zip(FORECAST_COLUMNS, ahead, strict=True))
            yield {name: column[order] for name, column in columns.items()}

    def _blamed(self, key: str, log: EpisodeLog) -> Iterator[tuple[int, str, Entry]]:
        for entry in log.entries:
            c = entry.record.most_to_blame(log.names)
            yield c, self._prefix + self._name(c, key), entry

    def _drop(self, key: str, state: _KeyState) -> None:
        if self._streams.keeps_episodes:
            self._dropped += self._blamed(key, state.log)

    def _name(self, c: int, key: str) -> str:
        column = [self.columns[c].name] if not key or self.recording.channels[1:] else []
        return ":".join([*column, key] if key else column)

    def _start(self, key: str) -> _KeyState:
        names = [self._name(c, key) for c in range(len(self.columns))]
        stream = self._streams.start(self._prefix, names, self.recording, self.columns, self.step)
        watched, _ = self._streams.watched(self.recording, self.columns)
        rate = None if self.recording.has_times else self.columns[0].rate
        log = EpisodeLog(stream, watched, rate, self._streams.keeps_episodes)
        runs = [Run(stream, c, column, self.horizon, log) for c, column in enumerate(self.columns)]
        for viewer in self._viewers:
            for run in runs:
                unit, rate = run.column.unit, run.column.rate
                viewer.describe(run.name, unit=unit, rate=rate, dated=self.recording.dated)
        return _KeyState(stream, runs, log)
