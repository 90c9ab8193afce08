"""Learning recordings to their ends, and forecasting what comes after."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from stream_mc._common.arrays import Floats
from stream_mc.config import Config
from stream_mc.config.horizon import horizon_steps
from stream_mc.recordings.recording import Block, Recording
from stream_mc.recordings.source import Channel as Column
from stream_mc.replay.feed import Feed
from stream_mc.replay.replay import Replay
from stream_mc.stream import Stream
from stream_mc.stream.ahead import ChannelForecast, Future, check_limits, look_ahead
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.senders import check_one_sender

FEWEST_SHOWN, HORIZONS_SHOWN = 48, 4


@dataclass
class ColumnForecast:
    """The forecast of one key's column, with what it takes to show it."""

    name: str
    file: str
    column: Column
    key: str
    ahead: ChannelForecast
    """Its times are seconds or, if the recording has no clock at all, the numbers of its rows."""
    step: float | None
    dated: bool
    offset: float | None
    """Of the latest row's wall clock from UTC, if it had a zone."""
    past_times: Floats
    past: Floats
    """The latest samples, with NaN in each gap. Empty if the channel had no backtest."""


@dataclass
class _End:
    """What is known of one key at the end of one rate's rows."""

    rows: int = 0
    latest: dict[str, float] = field(default_factory=dict)
    """The inputs of the last row that was learned."""
    blank: list[Block] = field(default_factory=list)
    """The rows after that one, which are the future unless a sample follows."""


class ForecastingReplay(Replay):
    def __init__(
        self,
        paths: Sequence[Path],
        config: Config,
        horizon: int | str | None,
        load: Path | None = None,
        resample: str | None = None,
    ) -> None:
        """The horizon of `config` is not used, since nothing is forecast on the way."""
        self.horizon, self._asked = horizon, config.forecast
        plain = replace(
            config, forecast=replace(config.forecast, horizon=1, above=None, below=None)
        )
        super().__init__(paths, plain, load=load, backtest=Backtest(horizon), resample=resample)
        config.forecast.check_horizon(labels=self.streams.labels)
        saved = [run.stream for _, run in self.runs] + self.streams.unused()
        model = saved[0].model if saved else config.model.build(None)
        check_limits(
            config.forecast, model, [own.name for feed in self.feeds for own in feed.columns]
        )
        for feed in self.feeds:
            step, _ = self.streams.grid(feed.recording, feed.columns[0])
            if step or not feed.recording.has_times:
                horizon_steps(horizon, step, skips_weekends=feed.recording.has_times)
        self._ends: dict[tuple[Recording, str], _End] = {}

    def outcomes(self) -> list[ColumnForecast]:
        """After `run`, those of every channel that has a sample."""
        traffic = [feed.engine.states.traffic for feed in self.feeds]
        if any(own.evictions or own.refusals for own in traffic):
            most = self.config.recording.max_keys
            raise ValueError(f"there are over {most:,} keys; raise --max-keys to forecast them all")
        found: list[ColumnForecast] = []
        for feed in self.feeds:
            streams = {key: feed.engine.states[key].stream for key in sorted(feed.engine.states)}
            usual = next(filter(None, (stream.grid[0] for stream in streams.values())), None)
            for key, stream in streams.items():
                found += self._outcomes(feed, key, stream, usual)
        return found

    def _blocks(self, recording: Recording) -> Iterator[list[Block]]:
        """With inputs that are known ahead, each key's last rows wait until a sample follows."""
        for blocks in recording.blocks():
            first = blocks[0]
            for key, rows in first.by_key():
                self._ends.setdefault((recording, key), _End())
                if first.times is not None:
                    check_one_sender(first.times[rows][first.present[rows]])
            is_table = len({len(block) for block in blocks}) == 1
            if recording.known_ahead and is_table:
                yield from self._released(recording, blocks)
            else:
                yield self._noted(recording, blocks)

    def _released(self, recording: Recording, blocks: list[Block]) -> Iterator[list[Block]]:
        present = np.any([block.present for block in blocks], axis=0)
        is_past = np.ones(len(present), bool)
        for key, at in blocks[0].by_key():
            end, rows = self._ends[recording, key], np.arange(len(present))[at]
            if present[rows].any():
                rows = rows[len(rows) - present[rows][::-1].argmax() :]
                yield from (self._noted(recording, [held] * len(blocks)) for held in end.blank)
                end.blank = []
            end.blank += [blocks[0][rows]] if len(rows) else []
            is_past[rows] = False
        if is_past.any():
            yield self._noted(recording, [block[np.flatnonzero(is_past)] for block in blocks])

    def _noted(self, recording: Recording, blocks: list[Block]) -> list[Block]:
        for key, rows in blocks[0].by_key():
            end, measured = self._ends[recording, key], blocks[0].measured
            end.rows += len(blocks[0].values[rows])
            end.latest = {name: column[rows][-1] for name, column in measured.items()}
        return blocks

    def _outcomes(
        self, feed: Feed, key: str, stream: Stream, usual: float | None
    ) -> Iterator[ColumnForecast]:
        recording, end = feed.recording, self._ends.get((feed.recording, key), _End())
        future = Future(
            lagged={n: x for n, x in end.latest.items() if n not in recording.known_ahead}
        )
        if end.blank:
            future.known_ahead = {
                name: np.concatenate([own.inputs[name] for own in end.blank])
                for name in recording.known_ahead
            }
            if recording.has_times:
                future.times = np.hstack([own.times for own in end.blank if own.times is not None])
        names = [column.name for column in feed.columns]
        aheads = look_ahead(stream, names, self.horizon, self._asked, future, usual)
        state, step = stream.clock.state, stream.grid[0]
        offset = float(state["offset"]) if state["has_offset"] else None

        def counted(steps: Floats) -> Floats:
            """The times of the places so many steps after the last row."""
            if recording.has_times:
                return stream.clock.times(state["tick"] + steps)
            return ((end.rows if key else feed.rows) - 1 + steps) * (step or 1)

        for column, channel, ahead in zip(feed.columns, stream.channels, aheads, strict=True):
            if not ahead:
                continue
            n = len(ahead.forecast.point)
            ahead.forecast.times = counted(np.arange(1.0, n + 1))
            back, past = np.empty(0), np.empty(0)
            if channel.backtest:
                back, past = channel.backtest.recent(max(HORIZONS_SHOWN * n, FEWEST_SHOWN))
            about = channel.name, recording.name, column, key, ahead, step, recording.dated, offset
            yield ColumnForecast(*about, counted(back), past)
