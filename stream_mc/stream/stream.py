"""One key's state: a clock, a model for each channel, and a detector that watches them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import partial
from itertools import pairwise
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc._common.holidays import HOLIDAY, holiday_shares
from stream_mc._common.validation import quantile_levels, whole_number
from stream_mc.clock import LATE, SETTLED, Clock, Event
from stream_mc.clock.zones import from_wall, in_zone, offsets_at
from stream_mc.config import Config
from stream_mc.config.horizon import MAX_STEPS, TooFarError, horizon_steps
from stream_mc.config.stream import ForecasterSettings
from stream_mc.estimators.base import StreamForecaster
from stream_mc.estimators.classifier import MarkovClassifier
from stream_mc.estimators.detector import MarkovAnomalyDetector
from stream_mc.estimators.episodes import Episode
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.storage import Saveable, Snapshot, expect
from stream_mc.storage.kinds import restore
from stream_mc.stream.batch import Batch, Forecast, Predictions, Results
from stream_mc.stream.episode_times import Change, EpisodeTimes, Moment
from stream_mc.stream.kinds import LABELS, ComingInputs, Interval, Limits, Values, kind_for
from stream_mc.stream.learner import Learner, Stretch
from stream_mc.stream.plan import EARLY, Plan

Map: TypeAlias = Callable[[Callable[[int], None], Iterable[int]], Iterable[None]]
"""`map`, or that of a pool of threads."""

MAX_PERIOD = 10**9
ROWS_WORTH_A_THREAD = 1024


@dataclass
class Stream(Saveable):
    """Samples in, predictions out. The result does not depend on how samples are batched."""

    channels: list[Learner]
    clock: Clock
    detector: MarkovAnomalyDetector | None = None
    rate: float | None = None
    """That of the recording that was learned, where it had one."""
    known_ahead: list[str] | None = None
    """That recording's inputs that were not lagged."""
    before_jump: Stream | None = None
    """The stream as it was before a jump ahead in time that may yet prove wrong."""
    episode_times: EpisodeTimes = field(default_factory=EpisodeTimes)
    plan: Plan = field(default_factory=Plan)
    """It gives the inputs that rows lack, and those of the steps to come."""
    muted_until: float | None = None
    """While it is set, the detector takes rows as a planned stop. Whoever sets it ends it."""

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
        stream = cls([Learner(model) for model in models], clock, config.alarms.build())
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
        work.finish()
        return work.predictions(0)

    def forecast(
        self,
        horizon: int,
        quantiles: Sequence[float],
        channel: int = 0,
        inputs: ComingInputs | None = None,
        limits: Limits | None = None,
        zone: tzinfo | None = None,
        futures: int = 0,
        holidays: str | None = None,
    ) -> Forecast:
        """Given the `zone` of times that have offsets, it follows a change of the clocks.

        The first two `quantiles` are the ends of the interval.
        """
        horizon = whole_number("horizon", horizon, 1, MAX_STEPS)
        learner, steps = self.channels[channel], np.arange(1, horizon + 1)
        times, state = self.clock.upcoming(horizon), self.clock.state
        self.expect_seasons(channel)
        if zone and state["has_offset"] and self.clock.step:
            shifts = self._shifts(times, state["offset"], zone)
            steps = learner.by_the_wall(steps, shifts, self.clock.step)
        inputs = ComingInputs.of_steps(self.foreseen(times, zone, holidays), horizon, inputs)
        made = learner.forecast(steps, quantile_levels(quantiles), limits, inputs, futures, True)
        return replace(made, times=times)

    def expect_seasons(self, c: int) -> None:
        """Tell a channel's model what the clock knows of days and dates."""
        self.channels[c].expect_seasons(self.clock, int(self.clock.cursors["tick"][c]) + 1)

    def effect_ranges(self, channel: int) -> dict[str, tuple[float, float]]:
        """The least and the most that each input has added to a channel, of those that matter."""
        if not isinstance(model := self.channels[channel].model, MarkovForecaster):
            return {}
        self.expect_seasons(channel)
        return {str(name): own for name, own in model.effect_ranges().items()}

    def offsets_of(self, times: Floats, zone: tzinfo | None, known: Floats | None = None) -> Floats:
        """Of the wall clock from UTC. Unless they are `known`, the latest holds."""
        if known is None:
            state = self.clock.state
            known = np.full(len(times), state["offset"] if state["has_offset"] else np.nan)
        offsets = in_zone(zone, times, known)
        assert offsets is not None
        return offsets

    def foreseen(
        self,
        times: Floats,
        zone: tzinfo | None,
        holidays: str | None,
        offsets: Floats | None = None,
    ) -> dict[str, Values]:
        """The inputs that the plan and the calendar give. `offsets` are by default the latest."""
        if not (self.plan or holidays):
            return {}
        step, offsets = self.clock.step, self.offsets_of(times, zone, offsets)
        inputs = self.plan.at(times, offsets, step or 0.0)
        if holidays:
            shares = holiday_shares(
                holidays, times + np.nan_to_num(offsets) + EARLY * min(step or 0, 3600), step
            )
            inputs[HOLIDAY] = _merged(inputs.get(HOLIDAY), shares)
        return inputs

    def advance(self, work: Results, start: int, stop: int, spread: Map = map) -> None:
        """Predict and learn these rows of `work.batch`, and fill in their results."""
        if len(work.gaps) != len(self.channels):
            raise ValueError(f"the stream has {len(self.channels)} channels, not {len(work.gaps)}")
        if work.horizon != 1:
            self.clock.keep_time()
        event: int = Event.NOTHING
        while start < stop:
            if isinstance(horizon := work.horizon, str):
                work.make_room(start, stop, horizon := self._steps_in(horizon))
            nearest = horizon if work.is_by_row else 1
            passed = (
                self.clock.cursors["tick"].tolist()
                if horizon > 1 or self.channels[0].backtest
                else None
            )
            reached, event, breaks = self.clock.place(work, start, stop, event, nearest, horizon)
            for channel, place in zip(self.channels, passed or (), strict=False):
                channel.expect_seasons(self.clock, place + 1)
            if start < reached:
                self._learn(work, start, reached, breaks > 0, horizon, spread)
            if event:
                self._handle(event, work, reached)
            start = reached
        if self.before_jump and not self.clock.state["probation"]:
            self.before_jump = None

    def regrid(self) -> None:
        """Put the models on the clock's grid, though it may not have lasted yet."""
        clock = self.clock
        if clock.state["step"]:
            period = getattr(self.model, "period", None)
            if clock.state["cycle"]:
                period = clock.cycle_samples if 2 <= clock.cycle_samples <= MAX_PERIOD else None
            for channel in self.channels:
                channel.regrid(clock, period)
            clock.settle()

    def select(self, names: Sequence[str]) -> None:
        """Have these channels, in this order. A new one starts blank, at the clock's place."""
        places = {channel.name: c for c, channel in enumerate(self.channels)}
        self.clock.select([places.get(name) for name in names])
        self.channels = [
            self.channels[places[name]] if name in places else Learner(self.model.clone(), name)
            for name in names
        ]

    def rename(self, names: Mapping[str, str]) -> None:
        """Give channels new names, by their old ones."""
        for version in filter(None, [self, self.before_jump]):
            for channel in version.channels:
                channel.name = names.get(channel.name, channel.name)
            if version.detector:
                version.detector.rename(names)

    def accept(self) -> list[tuple[int, Episode]]:
        """Take the present for the new normal. Gives the episodes that end, by their starts."""
        ended = self.detector.accept() if self.detector else []
        stamped = [(record.start, self.episode_times.stamp(record)) for record in ended]
        self.episode_times.moments, self.before_jump = {}, None
        return stamped

    def take_plan(self, plan: Plan) -> None:
        """It replaces what was planned for its inputs, from its first time on."""
        self.plan = self.plan.followed_by(plan, float(self.clock.state["latest"]))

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
                "episode_times": list(self.episode_times.moments.items()),
                "plan": self.plan.saved(),
                "muted_until": self.muted_until,
            },
            parts={name: part.snapshot() for name, part in parts.items() if part},
        )
        self.clock.save_in(snapshot)
        return snapshot

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        fields, parts = snapshot.fields, snapshot.parts
        described = msgspec.convert(fields["channels"], list[tuple[str, str | None]])
        channels = [Learner(restore(parts[str(c)]), *about) for c, about in enumerate(described)]
        stream = cls(
            channels,
            Clock.restore(snapshot, len(channels)),
            restore(parts["detector"]) if "detector" in parts else None,
            msgspec.convert(fields["rate"], float | None),
            msgspec.convert(fields["known_ahead"], list[str] | None),
            cls.restore(parts["before_jump"]) if "before_jump" in parts else None,
            EpisodeTimes(dict(msgspec.convert(fields["episode_times"], list[tuple[int, Moment]]))),
            Plan.restore(fields["plan"]),
            msgspec.convert(fields["muted_until"], float | None),
        )
        wanted = MarkovClassifier if stream.is_categorical else StreamForecaster
        expect(all(isinstance(c.model, wanted) for c in channels), "it has no predictor")
        if stream.detector is not None:
            fits = isinstance(stream.detector, MarkovAnomalyDetector)
            expect(fits and not stream.is_categorical, "its detector does not fit")
        return stream

    def _handle(self, event: int, work: Results, row: int) -> None:
        clock = self.clock
        if event == Event.JUMP:
            self.before_jump = deepcopy(replace(self, before_jump=None, plan=Plan()))
        elif event == Event.RETURN:
            if before := self.before_jump:
                for record in self.detector.open_episodes if self.detector else ():
                    if record.start not in before.episode_times.moments:  # the jump alone raised it
                        undone = replace(record, end=record.worst, outcome="recovered")
                        _add_change(work, row, self.episode_times.stamp(undone))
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
        elif event == Event.CLOCKS_CHANGE:
            self._change_clocks(int(clock.state["slip"]), work.batch.channels)
        elif clock.state["age"] >= SETTLED or all(
            c.model.n_samples <= SETTLED for c in self.channels
        ):
            self.regrid()

    def _change_clocks(self, slip: int, names: Sequence[str]) -> None:
        """Without a period to move, a model passes over the hour that is left out or repeated."""
        state, unmoved = self.clock.state, []
        for name, channel, cursor in zip(names, self.channels, self.clock.cursors, strict=True):
            has_period = getattr(channel.model, "period", None)
            is_cared_for = has_period or state["keeps_time"] or self.detector
            if not (is_cared_for and channel.keeps_hours(state["step"])):
                unmoved.append(name)
            elif has_period:
                channel.slip(slip)
            elif state["keeps_time"]:  # the detector sees that as a gap, or as late rows
                cursor["tick"], cursor["is_blank"] = cursor["tick"] - slip, False
                unmoved.append(name)
        if self.detector and len(unmoved) < len(names):
            self.detector.change_clocks(slip, unmoved)

    def _steps_in(self, horizon: str) -> int:
        """A duration is one step until the times show how long a step is."""
        step = float(self.clock.state["step"]) or (1 / self.rate if self.rate else None)
        try:
            return horizon_steps(horizon, step, self.clock.state["skips_weekends"]) if step else 1
        except TooFarError:
            return MAX_STEPS

    def _shifts(self, times: Floats, offset: float, zone: tzinfo) -> Ints:
        """The steps that the wall clock has gained on `offset` at each of these coming times.

        If rows keep to the wall clock it gains none, and the times are moved in its place.
        """
        if self.clock.keeps_to_wall:
            times[:] = from_wall(zone, times + offset)
            return np.zeros(len(times), np.int64)
        gained = np.nan_to_num(offsets_at(zone, times) - offset)
        return np.array(np.rint(gained / self.clock.state["step"]), np.int64)

    def _shifted_rows(self, work: Results, start: int, stop: int, horizon: int) -> dict[int, Ints]:
        """Those whose forecasts pass a change of the clocks, each with its `_shifts`."""
        assert work.zone
        rows = start + np.flatnonzero(work.slots[start:stop] >= 0)
        slots, width = work.slots[rows], 1 if work.is_by_row else horizon
        passes = abs(offsets_at(work.zone, work.due[slots + width - 1]) - work.offsets[rows]) > 0
        return {
            row: self._shifts(work.due[slot : slot + width], work.offsets[row], work.zone)
            for row, slot in zip(rows[passes].tolist(), slots[passes], strict=True)
        }

    def _learn(
        self, work: Results, start: int, stop: int, has_breaks: bool, horizon: int, spread: Map
    ) -> None:
        inputs, step, foreseen = (
            {name: x[start:stop] for name, x in work.batch.inputs.items()},
            0.0,
            None,
        )
        if self.plan or work.holidays:
            known = self.foreseen(
                work.times[start:stop], work.zone, work.holidays, work.offsets[start:stop]
            )
            inputs |= {name: _merged(inputs.get(name), x) for name, x in known.items()}
            foreseen = partial(self._foreseen_after, work)
        if inputs:
            inputs = {name: x for name, x in inputs.items() if is_present(x).any()}
        shifts: dict[int, Ints] = {}
        if work.zone and (step := float(self.clock.state["step"])):
            shifts = self._shifted_rows(work, start, stop, horizon)
        rows = Stretch(
            start, stop, has_breaks, horizon, step, inputs, foreseen, self.known_ahead or (), shifts
        )
        if len(self.channels) == 1 and self.detector is None:
            self._teach(work, rows, 0)
        else:
            jobs = range(len(self.channels) + (self.detector is not None))
            mapping = spread if stop - start >= ROWS_WORTH_A_THREAD else map
            list(mapping(partial(self._teach, work, rows), jobs))

    def _foreseen_after(self, work: Results, row: int, horizon: int) -> dict[str, Values]:
        """The clock has gone on to later rows, so it tells only how far apart the steps are."""
        if work.ends and work.slots[row] >= 0:
            times = work.due[work.slots[row] :][:horizon]
        else:
            places = self.clock.times(work.places[row] + np.arange(horizon + 1))
            times = work.times[row] + (places[1:] - places[0]).round(3)
        return self.foreseen(times, work.zone, work.holidays, np.full(horizon, work.offsets[row]))

    def _teach(self, work: Results, rows: Stretch, c: int) -> None:
        """A channel or, past the last one, the detector."""
        if c == len(self.channels):
            self._watch(work, rows)
            return
        if backtest := self.channels[c].backtest:
            backtest.follow(*self.grid)
        self.channels[c].learn(work, c, rows)

    def _watch(self, work: Results, stretch: Stretch) -> None:
        """Show the detector each row that some channel took.

        Every channel gets the score, and an alarm goes to the one most to blame.
        """
        assert self.detector is not None
        at, running = slice(stretch.start, stretch.stop), self.detector.running
        batch, rows, values = work.batch, np.arange(at.start, at.stop), work.batch.values[:, at]
        skips: dict[int, int] = {}
        if stretch.has_breaks:
            gaps = np.where(work.gaps[:, at] == LATE, np.inf, work.gaps[:, at])
            gaps[np.isfinite(gaps + work.held[:, at])] = 0  # a reading that stood is not missing
            least = gaps.min(axis=0)
            taken = np.isfinite(least)
            rows, values = rows[taken], np.where(np.isfinite(gaps), values, np.nan)[:, taken]
            least = least[taken]
            skips = {int(i): int(least[i]) for i in np.flatnonzero(least)}
        if self.muted_until is not None:
            self.detector.pause(len(rows) + sum(skips.values()))
            return
        inputs = {name: x[rows - at.start] for name, x in stretch.inputs.items()}
        columns = {name: x for name, x in inputs.items() if name == running}
        columns |= {
            name: x[rows]
            for name, x in batch.watched.items()
            if x.dtype != object or name == running
        }
        columns |= dict(zip(batch.channels, values, strict=True))
        holidays = inputs.get(HOLIDAY) if work.holidays else None
        units = (channel.unit for channel in self.channels)
        self.episode_times.units = dict(zip(batch.channels, units, strict=True))
        self.episode_times.step = self.clock.step or (1 / self.rate if self.rate else None)
        for start, stop in pairwise(sorted({0, *skips, len(rows)})):
            if start in skips:
                self.detector.skip(skips[start])
            run = self.detector.replay(
                {name: x[start:stop] for name, x in columns.items()},
                None if holidays is None else holidays[start:stop].astype(bool),
            )
            own = rows[start:stop]
            work.score[:, own] = run.score
            numbers = None if batch.numbers is None else batch.numbers[own]
            times = work.times[own]
            if batch.times is None and numbers is not None and self.rate:
                times = numbers / self.rate
            records = self.episode_times.follow(self.detector, run, numbers, times)
            for row, record in zip(own[run.episode_rows].tolist(), records, strict=True):
                _add_change(work, row, record)


def _merged(own: Values | None, others: Values) -> Values:
    """An input's own values, and the others where it has none."""
    if own is None:
        return others
    if own.dtype == others.dtype:
        return np.where(is_present(own), own, others)
    return np.where(is_present(own), own, np.where(is_present(others), others, np.array(None)))


def _add_change(work: Results, row: int, record: Episode) -> None:
    c = record.most_to_blame(work.batch.channels)
    work.changes.append(Change(row, c, record))
    if record.end is None:
        work.evidence[c, row] = record.evidence
