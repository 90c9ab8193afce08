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

from stream_mc.config import Config
from stream_mc.jobs.feed import FORECAST_COLUMNS, Feed, Viewer
from stream_mc.jobs.streams import StreamMaker, open_file, open_files, prefixes
from stream_mc.jobs.totals import Totals
from stream_mc.recordings import Block
from stream_mc.recordings.writers import Rows
from stream_mc.stream.backtest import BACKTESTED, Backtest

FILES_AT_ONCE = 8
"""Fixed, so that the order of the output does not depend on the machine."""
FRAME = 0.02
"""The seconds between batches of a paced replay."""
FORECAST_STEPS = 2**16
"""How many steps ahead are forecast between two chances to stop."""
DEAR_ROWS = 1024
"""The same in rows, where the steps are not known or each row needs a chance."""


class ReplayJob:
    def __init__(
        self,
        paths: Sequence[Path],
        config: Config,
        *,
        load: Path | None = None,
        speed: float | None = None,
        viewers: Sequence[Viewer] = (),
        backtests: bool = False,
        keeps_episodes: bool = False,
        resample: str | None = None,
    ) -> None:
        """With `backtests`, the first channels each have one, as their `Totals.backtest`."""
        self.config, self._speed, self.streams = config, speed, StreamMaker(config, load)
        self.recordings = recordings = open_files(paths, config, self.streams, resample)
        self.streams.check(recordings)
        self.is_live = recordings[0].is_live
        for own in recordings if config.forecast.looks_far else ():
            again = partial(open_file, own.path, config, self.streams, resample)
            self.streams.read_ahead(own, again)
        horizon = config.forecast.horizon if config.forecast.looks_far else None
        trials = (Backtest(horizon) for _ in range(BACKTESTED * backtests))
        shown = viewers, trials, keeps_episodes
        self._feeds = {
            own: [Feed(own, c, self.streams, config, prefix, *shown) for c in own.by_rate()]
            for own, prefix in zip(recordings, prefixes(recordings), strict=True)
        }
        self.feeds = [feed for feeds in self._feeds.values() for feed in feeds]
        for feed in self.feeds:
            if speed and not (feed.recording.has_times or feed.interval):
                raise ValueError(
                    f"{feed.recording.name} has no times or rate for --speed; pass --step"
                )
        self._timed = [own for own in recordings if own.has_times or config.time.step]
        self.dated = all(recording.dated for recording in self._timed)
        self.seconds = 0.0
        self.is_done = self.is_stopping = self._is_waiting = False

    @property
    def runs(self) -> list[tuple[Feed, Totals]]:
        return [(feed, run) for feed in self.feeds for run in feed.runs]

    @property
    def samples(self) -> int:
        return sum(feed.rows * len(feed.columns) for feed in self.feeds)

    @property
    def learned(self) -> int:
        return sum(feed.learned for feed in self.feeds)

    @property
    def known(self) -> int:
        """The samples that were late for a loaded model, as those are that it had learned."""
        return sum(run.discarded for _, run in self.runs if run.counters_before["samples"])

    @property
    def progress(self) -> float:
        return sum(recording.progress for recording in self.recordings) / len(self.recordings)

    @property
    def files(self) -> list[Path]:
        """All that are read."""
        return [*self.streams.files, *(file for own in self.recordings for file in own.files)]

    @property
    def has_several_channels(self) -> bool:
        """If so, each row of the output names its own."""
        is_keyed = any(recording.is_keyed for recording in self.recordings)
        return is_keyed or sum(len(feed.columns) for feed in self.feeds) > 1

    @property
    def columns(self) -> Rows:
        """The output's columns, without rows."""
        value = object if self.streams.labels else float
        has_times, asked = bool(self._timed), self.config.forecast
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
        may_be_late = self.streams.may_be_late or self.recordings[0].resampled
        if may_be_late and any(recording.has_times for recording in self.recordings):
            types["late"] = bool
        if self.streams.alarms:
            types |= {"score": float, "alarm": bool, "evidence": object}
        if asked.looks_far or asked.has_limits:
            types |= dict.fromkeys(FORECAST_COLUMNS[not has_times : 4 + asked.has_limits], float)
        if self.streams.alarms:
            types["sentence"] = object
        return {name: np.empty(0, kind) for name, kind in types.items()}

    def run(self, write: Callable[[Rows], None]) -> None:
        """Predict everything, or until `stop`. All that was learned has then been written."""
        started = time.monotonic()
        horizon = self.config.forecast.horizon or 1
        is_dear = isinstance(horizon, str) or self.config.forecast.has_limits
        most = DEAR_ROWS if is_dear else math.ceil(FORECAST_STEPS / int(horizon))
        unread = {recording: recording.blocks() for recording in self.recordings}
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
        self.streams.save([run.stream for _, run in self.runs if run.c == 0], path)

    def _next(self, blocks: Iterator[list[Block]]) -> list[Block]:
        try:
            self._is_waiting = self.is_live or (not self.samples and len(self.recordings) == 1)
            read = [] if self.is_stopping else next(blocks, [])
            self._is_waiting = False
        except KeyboardInterrupt:
            self._is_waiting = False
            if not self.is_stopping:
                raise
            return []
        return read
