"""One key's state: a clock, a model for each channel, and a detector that watches them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import msgspec
import numpy as np

import stream_mc
from stream_mc._common.arrays import Floats, is_present
from stream_mc.config import Config
from stream_mc.config.stream import ForecasterSettings
from stream_mc.estimators.base import StreamForecaster
from stream_mc.estimators.episodes import Episode
from stream_mc.storage import Saveable, Snapshot, expect
from stream_mc.storage.kinds import restore
from stream_mc.stream.batch import Batch, Forecast, Predictions, Results
from stream_mc.stream.channel import Channel
from stream_mc.stream.clock import LATE, SETTLED, Clock, Event
from stream_mc.stream.episodes import Change, EpisodeTimes, Moment
from stream_mc.stream.inputs import ComingInputs
from stream_mc.stream.kinds import LABELS, Interval, Values, kind_for
from stream_mc.stream.together import Stretch

if TYPE_CHECKING:
    from stream_mc import MarkovAnomalyDetector

Map: TypeAlias = Callable[[Callable[[int], None], Iterable[int]], Iterable[None]]
"""`map`, or that of a pool of threads."""

MAX_PERIOD = 10**9
ROWS_WORTH_A_THREAD = 1024


@dataclass
class Stream(Saveable):
    """Samples in, predictions out. The result does not depend on how samples are batched."""

    channels: list[Channel]
    clock: Clock
    detector: MarkovAnomalyDetector | None = None
    rate: float | None = None
    """That of the recording that was learned, where it had one."""
    known_ahead: list[str] | None = None
    """That recording's inputs that were not lagged."""
    before_jump: Stream | None = None
    """The stream as it was before a jump ahead in time that may yet prove wrong."""
    episode_times: EpisodeTimes = field(default_factory=EpisodeTimes)

    @classmethod
    def from_config(cls, config: Config, channels: int = 1) -> Self:
        step = config.time.step_seconds
        cycle = config.model.cycle if isinstance(config.model, ForecasterSettings) else None
        return cls.around([config.model.build(step) for _ in range(channels)], config, cycle)

    @classmethod
    def around(cls, models: Sequence[Any], config: Config, cycle: float | None = None) -> Self:
        """A stream for models that exist already. `cycle` is their period, if it is a duration."""
        period = getattr(models[0], "period", None)
        clock = Clock(config.time.step_seconds, period, cycle, len(models))
        stream = cls([Channel(model) for model in models], clock, config.alarms.build())
        if stream.detector and stream.is_categorical:
            raise ValueError("alarms need a numeric signal, and the model is a classifier")
        return stream

    @property
    def model(self) -> Any:
        """That of the first channel."""
        return self.channels[0].model

    @property
    def is_categorical(self) -> bool:
        return kind_for(self.model) is LABELS

    @property
    def grid(self) -> tuple[float | None, bool]:
        """The usual seconds between samples, if any are known, and whether weekends are skipped."""
        state = self.clock.state
        step = self.clock.step or float(state["pace"]) or (1 / self.rate if self.rate else None)
        return step, bool(state["skips_weekends"])

    @property
    def nbytes(self) -> int:
        parts = [*(channel.model for channel in self.channels), self.detector, self.before_jump]
        return sum(part.nbytes for part in parts if part)

    @property
    def open_episodes(self) -> list[Episode]:
        """As they stand now, oldest first, with the row number and time of each one's start."""
        return (
            list(map(self.episode_times.stamp, self.detector.open_episodes))
            if self.detector
            else []
        )

    def process(
        self,
        values: Values,
        times: Floats | None = None,
        inputs: Mapping[str, Values] | None = None,
        *,
        quantiles: Interval,
    ) -> Predictions:
        """Predict, then learn, each sample of a stream that has one channel."""
        column: Values = np.asarray(values, kind_for(self.model).dtype)
        inputs = {name: np.asarray(x, column.dtype) for name, x in (inputs or {}).items()}
        work = Results(Batch(column[None], times, None, inputs), quantiles, 1, bool(self.detector))
        self.advance(work, 0, len(column))
        return work.predictions(0)

    def forecast(
        self,
        horizon: int,
        quantiles: Interval,
        channel: int = 0,
        inputs: ComingInputs | None = None,
    ) -> Forecast:
        model = self.channels[channel].model
        columns = kind_for(model).forecast(model, horizon, quantiles, inputs)
        point, lower, upper = (np.resize(column, horizon) for column in columns)
        return Forecast(point, lower, upper, self.clock.upcoming(horizon))

    def advance(
        self,
        work: Results,
        start: int,
        stop: int,
        spread: Map = map,
        waiting: list[Stretch] | None = None,
    ) -> None:
        """Predict and learn these rows of `work.batch`, and fill in their results.

        The last of them may be put on `waiting`, for the caller to give to `learn_together`.
        """
        if len(work.gaps) != len(self.channels):
            raise ValueError(f"the stream has {len(self.channels)} channels, not {len(work.gaps)}")
        event: int = Event.NOTHING
        while start < stop:
            reached, event, breaks = self.clock.place(work, start, stop, event)
            rows = range(start, reached)
            if waiting is not None and not (event or breaks):
                waiting.append((self.channels, rows))
                self._learn_beside_models(work, rows)
            elif rows:
                self._learn(work, rows, breaks > 0, spread)
            if event:
                self._handle(event, work, reached)
            start = reached
        if self.before_jump and not self.clock.state["probation"]:
            self.before_jump = None

    def select(self, names: Sequence[str]) -> None:
        """Have these channels, in this order. A new one starts blank, at the clock's place."""
        places = {channel.name: c for c, channel in enumerate(self.channels)}
        self.clock.select([places.get(name) for name in names])
        self.channels = [
            self.channels[places[name]] if name in places else Channel(self.model.clone(), name)
            for name in names
        ]

    def watch_with(self, detector: MarkovAnomalyDetector | None) -> None:
        """Put a new detector in the old one's place. The old one's episodes are forgotten."""
        self.detector, self.episode_times = detector, EpisodeTimes()

    def snapshot(self) -> Snapshot:
        parts = {str(c): channel.model for c, channel in enumerate(self.channels)}
        parts |= {"detector": self.detector, "before_jump": self.before_jump}
        snapshot = self._snapshot(
            fields={
                "channels": [(channel.name, channel.unit) for channel in self.channels],
                "rate": self.rate,
                "known_ahead": self.known_ahead,
                "marks": list(self.episode_times.moments.items()),
            },
            arrays={f"recent {c}": channel.recent for c, channel in enumerate(self.channels)},
            parts={name: part.snapshot() for name, part in parts.items() if part},
        )
        self.clock.save_in(snapshot)
        return snapshot

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        fields, parts = snapshot.fields, snapshot.parts
        described = msgspec.convert(fields["channels"], list[tuple[str, str | None]])
        channels = [
            Channel(restore(parts[str(c)]), *about, snapshot.array(f"recent {c}", float, None))
            for c, about in enumerate(described)
        ]
        stream = cls(
            channels,
            Clock.restore(snapshot, len(channels)),
            restore(parts["detector"]) if "detector" in parts else None,
            msgspec.convert(fields["rate"], float | None),
            msgspec.convert(fields["known_ahead"], list[str] | None),
            cls.restore(parts["before_jump"]) if "before_jump" in parts else None,
            EpisodeTimes(
                dict(msgspec.convert(fields["marks"], list[tuple[int, tuple[Moment, Moment]]]))
            ),
        )
        wanted = stream_mc.MarkovClassifier if stream.is_categorical else StreamForecaster
        expect(all(isinstance(c.model, wanted) for c in channels), "it has no predictor")
        if stream.detector is not None:
            fits = isinstance(stream.detector, stream_mc.MarkovAnomalyDetector)
            expect(fits and not stream.is_categorical, "its detector does not fit")
        return stream

    def _handle(self, event: int, work: Results, row: int) -> None:
        clock = self.clock
        if event == Event.JUMP:
            self.before_jump = deepcopy(replace(self, before_jump=None))
        elif event == Event.RETURN:
            if before := self.before_jump:
                for record in self.detector.open_episodes if self.detector else ():
                    if record.start not in before.episode_times.moments:  # the jump alone raised it
                        _tell(work, row, self.episode_times.close(record))
                self.channels, self.clock, self.episode_times = (
                    before.channels,
                    before.clock,
                    before.episode_times,
                )
                self.detector, self.before_jump = before.detector, None
            self.clock.state["probation"] = 0
            self.clock.state["corrections"] += 1
        elif event == Event.SLIP:
            for channel in self.channels:
                channel.slip(int(clock.state["slip"]))
        else:
            period = clock.cycle_samples if 2 <= clock.cycle_samples <= MAX_PERIOD else None
            for channel in self.channels:
                channel.set_period(period, clock.state["age"] >= SETTLED)

    def _learn(self, work: Results, rows: range, has_breaks: bool, spread: Map) -> None:
        at = slice(rows.start, rows.stop)
        inputs = {n: x for n, x in work.batch.inputs.items() if is_present(x[at]).any()}

        def learn(c: int) -> None:
            if c == len(self.channels):
                self._watch(work, at, has_breaks)
                return
            if backtest := self.channels[c].backtest:
                backtest.follow(*self.grid)
            self.channels[c].learn(work, c, rows, inputs, has_breaks, self.known_ahead or ())
            if self.clock.state["cycle"]:
                self.channels[c].remember(work.batch.values[c, at][work.gaps[c, at] != LATE])

        jobs = range(len(self.channels) + (self.detector is not None))
        is_large = len(jobs) > 1 and len(rows) >= ROWS_WORTH_A_THREAD
        list((spread if is_large else map)(learn, jobs))

    def _learn_beside_models(self, work: Results, rows: range) -> None:
        """All that `_learn` does beside the models, for rows without a break."""
        at = slice(rows.start, rows.stop)
        if self.detector is not None:
            self._watch(work, at, has_breaks=False)
        if self.clock.state["cycle"]:
            for channel, values in zip(self.channels, work.batch.values, strict=True):
                channel.remember(values[at])

    def _watch(self, work: Results, at: slice, has_breaks: bool) -> None:
        """Show the detector each row that some channel took.

        Every channel gets the score, and an alarm goes to the one most to blame.
        """
        assert self.detector is not None
        batch, rows, values = work.batch, np.arange(at.start, at.stop), work.batch.values[:, at]
        skips: dict[int, int] = {}
        if has_breaks:
            gaps = np.where(work.gaps[:, at] == LATE, np.inf, work.gaps[:, at])
            least = gaps.min(axis=0)
            taken = np.isfinite(least)
            rows, values = rows[taken], np.where(np.isfinite(gaps), values, np.nan)[:, taken]
            least = least[taken]
            skips = {int(i): int(least[i]) for i in np.flatnonzero(least)}
        columns = {name: column[rows] for name, column in batch.watched.items()}
        columns |= dict(zip(batch.channels, values, strict=True))
        for start, stop in pairwise(sorted({0, *skips, len(rows)})):
            if start in skips:
                self.detector.skip(skips[start])
            run = self.detector.replay({name: x[start:stop] for name, x in columns.items()})
            own = rows[start:stop]
            work.score[:, own] = run.score
            numbers = None if batch.numbers is None else batch.numbers[own]
            records = self.episode_times.follow(self.detector, run, numbers, work.times[own])
            for row, record in zip(own[run.episode_rows].tolist(), records, strict=True):
                _tell(work, row, record)


def _tell(work: Results, row: int, record: Episode) -> None:
    c = record.most_to_blame(work.batch.channels)
    work.changes.append(Change(row, c, record))
    if record.end is None:
        work.evidence[c, row] = record.evidence
