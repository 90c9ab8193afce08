"""One channel of one recording on its way to its model or, with a key, to one model a key."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc._common.keyed import Keyed
from stream_mc.config import Config
from stream_mc.recordings.recording import Block, Recording
from stream_mc.recordings.source import Channel
from stream_mc.recordings.writers import Rows
from stream_mc.replay.run import Run
from stream_mc.replay.streams import Streams
from stream_mc.stream import Predictions, Values


class Viewer(Protocol):
    """What draws predictions: the report, or the plot in the terminal."""

    def describe(
        self, channel: str, *, unit: str | None, rate: float | None, dated: bool
    ) -> None: ...

    def add(
        self, channel: str, values: Values, made: Predictions, times: Floats | None
    ) -> None: ...


class Feed:
    def __init__(
        self,
        recording: Recording,
        channel: Channel,
        prefix: str,
        streams: Streams,
        config: Config,
        viewers: Sequence[Viewer],
    ) -> None:
        """`prefix` tells the recording from the others, if there are any."""
        self.recording, self.channel = recording, channel
        self.step = streams.step(recording, channel)
        self.runs: Keyed[str, Run] = Keyed(self._start, config.recording.max_keys)
        self.samples = 0
        self._prefix, self._streams, self._config, self._viewers = prefix, streams, config, viewers
        self._key = ""
        self._held, self._due = Block(np.empty(0)), np.empty(0)
        self._first, self._latest = np.nan, 0.0
        if config.recording.key is None:
            self.runs.use("")

    @property
    def is_empty(self) -> bool:
        return not len(self._held)

    @property
    def interval(self) -> float | None:
        """The seconds between samples, for a recording without times."""
        return 1 / self.channel.rate if self.channel.rate else self.step

    def hold(self, block: Block) -> None:
        """Take the next block, and work out how long after the start each sample came."""
        self._held = block
        counted = (self.samples + np.arange(len(block))) * (self.interval or 0.0)
        times = counted if block.times is None else block.times
        if np.isnan(self._first):
            self._first = times[np.isfinite(times).argmax()]
        self._due = np.fmax.accumulate(np.fmax(times - self._first, self._latest))
        self._latest = self._due[-1]

    def advance(self, until: float, most: int) -> Rows | None:
        """Predict the held samples that are due `until` so many seconds after the start."""
        n = min(int(self._due.searchsorted(until, "right")), most)
        if not n:
            return None
        block, self._held, self._due = self._held[:n], self._held[n:], self._due[n:]
        index = self.samples + np.arange(n)
        self.samples += n
        rows = {"index": index, "time": np.full(n, np.nan) if block.times is None else block.times}
        for self._key, at in block.by_key():
            run, part = self.runs.use(self._key), block[at]
            made, columns = run.process(part, index[at])
            for viewer in self._viewers:
                viewer.add(run.name, part.values, made, part.times)
            columns["channel"] = np.array([run.name], object).repeat(len(part))
            for name, column in columns.items():
                if name not in rows:
                    rows[name] = np.empty(n, column.dtype)
                rows[name][at] = column
        return rows

    def _start(self) -> Run:
        column = [self.channel.name] if not self._key or self.recording.channels[1:] else []
        name = ":".join([*column, self._key] if self._key else column)
        names = [self._prefix + name, name]
        stream = self._streams.start(names, self.recording, self.channel, self.step)
        for viewer in self._viewers:
            unit, rate = self.channel.unit, self.channel.rate
            viewer.describe(names[0], unit=unit, rate=rate, dated=self.recording.dated)
        return Run(names[0], self.channel, stream, self._config.forecast)
