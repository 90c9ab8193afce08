"""Replaying recordings: every channel to its own model, several at a time."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_mc._common.durations import seconds
from stream_mc.config import Config
from stream_mc.config.stream import TimeSettings
from stream_mc.recordings.recording import Block, Recording, open_recording
from stream_mc.recordings.resampling import Resampled
from stream_mc.recordings.source import BLOCK_SAMPLES
from stream_mc.recordings.writers import Rows
from stream_mc.replay.feed import FORECAST_COLUMNS, Feed, Viewer, feeds_of
from stream_mc.replay.run import Run
from stream_mc.replay.streams import StreamMaker
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.loading import save_streams

FILES_AT_ONCE = 8
"""Fixed, so that the order of the output does not depend on the machine."""
FRAME = 0.02
"""The seconds between batches of a paced replay."""
FORECAST_STEPS = 2**16
"""How many steps ahead are forecast between two chances to stop."""


class Replay:
    def __init__(
        self,
        paths: Sequence[Path],
        config: Config,
        *,
        load: Path | None = None,
        speed: float | None = None,
        viewers: Sequence[Viewer] = (),
        backtest: Backtest | None = None,
        keeps_episodes: bool = False,
        resample: str | None = None,
    ) -> None:
        """Open everything, so that what can be refused is refused before any work.

        The first channels each get a copy of `backtest`, as their `Run.backtest`.
        """
        opener: Callable[..., Recording] = open_recording
        if resample is not None:
            step, own_step = seconds(resample), config.time.step_seconds
            opener = partial(Resampled, step=step, own_step=own_step)
            config = replace(config, time=TimeSettings(step))
        self.config, self._speed = config, speed
        self.streams = StreamMaker(config, load, backtest, keeps_episodes)
        config.forecast.check_horizon(labels=self.streams.labels)
        if len({path.absolute() for path in paths}) < len(paths):
            raise ValueError("a file is named twice")
        options: dict[str, Any] = {"labels": self.streams.labels, "needs": self.streams.needs}
        self.recordings = [opener(path, config.recording, **options) for path in paths]
        self.is_live = any(recording.is_live for recording in self.recordings)
        if self.is_live and len(paths) > 1:
            raise ValueError("live input must be the only input")
        are_distinct = len({path.stem for path in paths}) == len(paths)
        self._feeds: dict[Recording, list[Feed]] = {}
        for path, recording in zip(paths, self.recordings, strict=True):
            prefix = f"{path.stem if are_distinct else path}:" if len(paths) > 1 else ""
            self._feeds[recording] = feeds_of(recording, prefix, self.streams, config, viewers)
        self.feeds = [feed for feeds in self._feeds.values() for feed in feeds]
        for feed in self.feeds:
            if speed and not (feed.recording.has_times or feed.interval):
                raise ValueError(
                    f"{feed.recording.name} has no times or rate for --speed; pass --step"
                )
        self.dated = all(r.dated for r in self.recordings if r.has_times)
        self.seconds = 0.0
        self.is_done = self.is_stopping = self._is_waiting = False

    @property
    def runs(self) -> list[tuple[Feed, Run]]:
        return [(feed, run) for feed in self.feeds for run in feed.runs]

    @property
    def samples(self) -> int:
        return sum(feed.rows * len(feed.columns) for feed in self.feeds)

    @property
    def learned(self) -> int:
        return sum(feed.learned for feed in self.feeds)

    @property
    def progress(self) -> float:
        return sum(recording.progress for recording in self.recordings) / len(self.recordings)

    @property
    def files(self) -> list[Path]:
        """All that are read."""
        return [file for recording in self.recordings for file in recording.files]

    @property
    def has_several_channels(self) -> bool:
        """If so, each row of the output names its own."""
        is_keyed = self.config.recording.key is not None
        return is_keyed or sum(len(feed.columns) for feed in self.feeds) > 1

    @property
    def columns(self) -> Rows:
        """The output's columns, without rows."""
        value = object if self.streams.labels else float
        has_times = any(recording.has_times for recording in self.recordings)
        types: dict[str, type] = {"index": int, "time": float} if has_times else {"index": int}
        types |= {
            "value": value,
            "prediction": value,
            "lower": float,
            "upper": float,
            "surprise": float,
        }
        if self.has_several_channels:
            types["channel"] = object
        if has_times and self.streams.may_be_late:
            types["late"] = bool
        if self.streams.alarms:
            types |= {"score": float, "alarm": bool, "evidence": object}
        if any(feed.horizon > 1 for feed in self.feeds):
            types |= dict.fromkeys(FORECAST_COLUMNS[not has_times :], float)
        return {name: np.empty(0, kind) for name, kind in types.items()}

    def run(self, write: Callable[[Rows], None]) -> None:
        """Predict everything, or until `stop`. All that was learned has then been written."""
        started = time.monotonic()
        horizon = max(feed.horizon for feed in self.feeds)
        most = BLOCK_SAMPLES if horizon == 1 else math.ceil(FORECAST_STEPS / horizon)
        unread = {recording: self._blocks(recording) for recording in self.recordings}
        with (
            ThreadPoolExecutor(os.cpu_count()) as pool,
            ThreadPoolExecutor(os.cpu_count()) as inner,
        ):

            def together(jobs: list[Callable[[], Any]]) -> list[Any]:
                return [jobs[0]()] if len(jobs) == 1 else list(pool.map(lambda job: job(), jobs))

            while unread and not self.is_stopping:
                active = list(unread)[: None if self._speed else FILES_AT_ONCE]
                drained = [r for r in active if all(feed.is_empty for feed in self._feeds[r])]
                read = together([partial(self._next, unread[r]) for r in drained])
                for recording, blocks in zip(drained, read, strict=True):
                    if not blocks:
                        del unread[recording]
                    for feed in self._feeds[recording] if blocks else ():
                        feed.hold(blocks)
                feeds, now = [feed for r in active for feed in self._feeds[r]], time.monotonic()
                if self.samples:
                    until = (now - started) * self._speed if self._speed else math.inf
                    made = together(
                        [partial(feed.advance, until, most, inner.map) for feed in feeds]
                    )
                else:  # the first samples wait for the kernels to load, which is not timed
                    made = together([partial(feed.advance, math.inf, 1) for feed in feeds])
                    started += time.monotonic() - now
                self.seconds = time.monotonic() - started
                for rows in chain.from_iterable(made):
                    write(rows)
                if self._speed and not any(made):
                    time.sleep(FRAME)
        self.is_done = True

    def stop(self) -> None:
        """For a signal handler: end after the samples in hand, or now if waiting for more."""
        self.is_stopping = True
        if self._is_waiting:
            raise KeyboardInterrupt

    def save(self, path: Path) -> None:
        """Save every stream, with those that were loaded and not used."""
        used = [run.stream for _, run in self.runs if run.c == 0]
        save_streams(self.streams.unused() + used, path)

    def _blocks(self, recording: Recording) -> Iterator[list[Block]]:
        return recording.blocks()

    def _next(self, blocks: Iterator[list[Block]]) -> list[Block]:
        try:
            self._is_waiting = self.is_live
            read = [] if self.is_stopping else next(blocks, [])
            self._is_waiting = False
        except KeyboardInterrupt:
            self._is_waiting = False
            if not self.is_stopping:
                raise
            return []
        return read
