"""The stream that each key starts from: a new one, or one made of saved channels."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from stream_mc._common.durations import spoken
from stream_mc._common.holidays import HOLIDAY
from stream_mc.config import Config
from stream_mc.config.horizon import horizon_steps
from stream_mc.config.recording import listed
from stream_mc.config.stream import ClassifierSettings, ForecasterSettings, TimeSettings
from stream_mc.estimators.base import StreamForecaster
from stream_mc.estimators.classifier import MarkovClassifier
from stream_mc.estimators.detector import MarkovAnomalyDetector
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.jobs.plans import Plans, own_plans
from stream_mc.recordings import Channel, FileRecording, Recording, open_recording
from stream_mc.stream import Stream
from stream_mc.stream.loading import load_contents, save_streams
from stream_mc.stream.plan import Plan

STATED_TOLERANCE, MEASURED_TOLERANCE = 0.01, 0.1
"""How far a rate may be from the one learned, if the file states it and if its times imply it."""


class StreamMaker:
    """Makes streams as the configuration says or, given a model file, takes them from it."""

    def __init__(
        self, config: Config, load: Path | None = None, plans: Plans | None = None
    ) -> None:
        self.plans = plans or Plans.from_config(config)
        self.notes: list[str] = list(self.plans.source.notes) if self.plans else []
        self._config, self._load = config, load
        saved: Any = load_contents(load) if load else []
        if isinstance(saved, StreamForecaster | MarkovClassifier):
            saved = [Stream.around([saved], config)]
        if load and not (saved and isinstance(saved, list)):
            raise ValueError(f"{load} holds no forecaster or classifier to replay with")
        self._streams: list[Stream] = saved
        self._saved = {ch.name: (s, c) for s in saved for c, ch in enumerate(s.channels)}
        self._used: set[str] = set()
        self._own_plans: dict[Recording, dict[Any, Plan]] = {}

        first = saved[0] if saved else None
        self.labels = first.is_categorical if first else config.predicts_labels
        self._model: Any = first.model if first else config.model
        declared = getattr(self._model, "features" if self.labels else "inputs", None)
        given = [*(self.plans.names if self.plans else ()), *[HOLIDAY] * bool(config.time.holidays)]
        self._takes_plans = isinstance(self._model, MarkovForecaster | ForecasterSettings)
        if given and not self._takes_plans:
            raise ValueError("only the default forecaster takes a plan or holidays")
        self.needs = [str(name) for name in declared or () if name not in given]
        """The inputs that the model declares, and that a recording must have."""
        if any(stream.detector for stream in saved):
            self._config = replace(config, alarms=replace(config.alarms, enabled=True))
        self.alarms = self._config.alarms.enabled
        self.may_be_late = bool(saved or config.time.step or getattr(self._model, "period", None))
        if first and config.model != Config().model:
            self.notes.append(f"The model in {load} keeps the settings that it was made with.")

    def check(self, recordings: Sequence[Recording]) -> None:
        """Refuse, before any work, a horizon or a limit that could not be answered."""
        asked, names = self._config.forecast, {c.name for own in recordings for c in own.channels}
        asked.check(self._model if self._streams else self._model.build(None), names.__contains__)
        for recording in recordings:
            recording.check_dates(self._config.time)
            self._check_running(recording)
            if self.plans:
                self.plans.check(recording)
        for recording in recordings if asked.horizon else ():
            for column in recording.channels:
                step = self.usual_step(recording, column)
                if step or not recording.has_times:  # else the rows may yet show one
                    horizon_steps(asked.horizon, step, skips_weekends=recording.has_times)

    def read_ahead(self, recording: Recording, again: Callable[[], Recording]) -> None:
        """Make a plan of a file's columns that are known ahead. That takes opening it `again`."""
        is_timed_file = recording.has_times and not recording.is_live
        if self._takes_plans and recording.known_ahead and is_timed_file:
            self._own_plans[recording] = own_plans(again())

    def step(self, recording: Recording, column: Channel) -> float | None:
        """The step that was set or else, if a period is a duration, the one that a rate states."""
        step = recording.resampled or self._config.time.step_seconds
        if step or recording.has_times or not getattr(self._model, "cycle", None):
            return step
        if not column.rate:
            raise ValueError(
                f"a period of {self._model.period} needs the time between samples, and "
                f"{recording.name} has no times or rate; pass --step"
            )
        return 1 / column.rate

    def usual_step(self, recording: Recording, column: Channel) -> float | None:
        """As far as it is known before any row is learned."""
        step = self.step(recording, column) or (1 / column.rate if column.rate else None)
        return step or recording.usual_step or next((s.grid[0] for s in self._streams), None)

    @property
    def files(self) -> list[Path]:
        """Those of the plan."""
        return list(self.plans.source.files) if self.plans else []

    def save(self, streams: Iterable[Stream], path: Path) -> None:
        """Save these streams, with the loaded channels that nothing has taken."""
        left = (
            (stream, [c for c, ch in enumerate(stream.channels) if ch.name not in self._used])
            for stream in self._streams
        )
        unused = [_assembled([(stream, c) for c in own]) for stream, own in left if own]
        save_streams([*unused, *(dataclasses.replace(own, plan=Plan()) for own in streams)], path)

    def start(self, recording: Recording, chosen: Sequence[int], key: Any, prefix: str) -> Stream:
        """A key's stream for these channels. `prefix` tells the recording from any others."""
        columns, every_name = [recording.channels[c] for c in chosen], channel_names(recording, key)
        names = [every_name[c] for c in chosen]
        step = self.step(recording, columns[0])
        config = replace(self._config, time=TimeSettings(step))
        if self._saved:
            found = [self._find(prefix, name, recording.is_keyed) for name in names]
            stream = self._continued(found, prefix + names[0], config)
            self._resume_detector(stream, found, watched_names(columns), recording.input_names)
        else:
            if isinstance(config.model, ClassifierSettings):
                features = tuple(recording.input_names) or UNSET
                config = replace(config, model=replace(config.model, features=features))
            stream = Stream.from_config(config, len(columns))
        self._check_inputs(stream, recording)
        stream.known_ahead = recording.known_ahead
        own = self._own_plans.get(recording, {}).get(key, Plan())
        given = self.plans.of(recording, key) if self.plans else Plan()
        stream.plan = Plan({**own.tracks, **given.tracks})

        self._check_rate(stream, recording, columns[0].rate, step, prefix + names[0])
        for channel, name, column in zip(stream.channels, names, columns, strict=True):
            if column.unit and channel.unit and _spelling(column.unit) != _spelling(channel.unit):
                raise self._mismatch(prefix + name, column.unit, channel.unit)
            channel.name, channel.unit = prefix + name, channel.unit or column.unit
        if stream.before_jump:
            stream.before_jump.detector = deepcopy(stream.detector)
            stream.before_jump.episode_times = deepcopy(stream.episode_times)
            for before, channel in zip(stream.before_jump.channels, stream.channels, strict=True):
                before.name = channel.name
        self.resume(stream, recording)
        return stream

    def resume(self, stream: Stream, recording: Recording) -> None:
        """Have a loaded stream pass over the dates that it has learned under its own name."""
        if self._saved:
            is_own = recording.dated and all(own.name in self._saved for own in stream.channels)
            stream.clock.resume(recording.end if is_own else None)

    def _check_rate(
        self,
        stream: Stream,
        recording: Recording,
        stated: float | None,
        step: float | None,
        name: str,
    ) -> None:
        """Dates that go on from a model's may change their rate. Each key has its own."""
        usual = step or (None if recording.is_keyed else recording.usual_step)
        rate, state = stated or (1 / usual if usual else None), stream.clock.state
        learned = [] if stated or not stream.clock.step else [1 / stream.clock.step]
        learned += [stream.rate] if stream.rate else []
        began = np.fmin.reduce(recording.first_times, initial=np.inf) + state["offset"]
        goes_on = recording.dated and state["has_sample"] and not stated and began > state["first"]
        tolerance = STATED_TOLERANCE if stated else MEASURED_TOLERANCE
        if rate and learned and not (goes_on or np.isclose(learned, rate, tolerance, 0).any()):
            raise self._mismatch(name, f"{rate:.6g} Hz", f"{learned[0]:.6g} Hz")
        stream.rate = stream.rate or rate

    def _find(self, prefix: str, name: str, is_keyed: bool) -> tuple[Stream, int]:
        """A channel's saved stream and its position there. A new key gets a blank model."""
        only = list(self._saved) if len(self._saved) == 1 and not is_keyed else []
        for known in [prefix + name, name, *only, ""]:
            if known in self._saved:
                self._used.add(known)
                return self._saved[known]
        if not is_keyed:
            raise ValueError(
                f"{self._load} has no model for {prefix + name!r}, only for "
                + ", ".join(map(repr, list(self._saved)[:20]))
            )
        clock = self._streams[0].clock
        config = Config(time=TimeSettings(clock.step if clock.state["is_given"] else None))
        return Stream.around([self._model.clone()], config, clock.state["cycle"]), 0

    def _continued(self, found: list[tuple[Stream, int]], name: str, config: Config) -> Stream:
        stream = _assembled(found)
        old, new = stream.clock.step, config.time.step_seconds
        if old and new and not math.isclose(old, new):
            raise self._mismatch(name, f"steps of {spoken(new)}", f"steps of {spoken(old)}")
        if new:
            stream.clock.give_step(new)
        return stream

    def _resume_detector(
        self, stream: Stream, found: list[tuple[Stream, int]], names: list[str], inputs: list[str]
    ) -> None:
        """Keep the saved detector if all that it watches is here, or join those of one channel."""
        saved = {name: own.detector for name, (own, _) in zip(names, found, strict=True)}
        singles = {
            name: deepcopy(detector)
            for (name, detector), (own, _) in zip(saved.items(), found, strict=True)
            if detector and len(own.channels) == 1 and len(detector.names) <= 1
        }
        if singles:
            stream.detector = MarkovAnomalyDetector.join(singles)
        elif stream.detector and not set(stream.detector.names) <= {*names, *inputs}:
            stream.detector = None
            note = f"The alarms in {self._load} watched other columns, so they start afresh."
            self.notes += [note] * (note not in self.notes)
        stream.detector = stream.detector or self._config.alarms.build()
        if stream.detector and stream.is_categorical:
            raise ValueError("alarms need a numeric signal, and the model is a classifier")
        if stream.detector:
            for name in "sensitivity", "running", "freeze_after":
                if (value := getattr(self._config.alarms, name)) is not UNSET:
                    setattr(stream.detector, name, value)
            stream.episode_times.restart(stream.detector)

    def _check_running(self, recording: Recording) -> None:
        planned = self.plans.names if self.plans else ()
        known = [*recording.input_names, *planned, *(own.name for own in recording.channels)]
        if self.alarms and (name := self._config.alarms.running) not in (UNSET, *known):
            raise ValueError(
                f"{name!r} says when the machine runs, so it must be read: pass --input {name}"
            )

    def _check_inputs(self, stream: Stream, recording: Recording) -> None:
        if self._saved and recording.implied_inputs:
            raise ValueError(
                f"the model in {self._load} has the input {recording.implied_inputs[0]!r}; "
                "name it with --input or --known-ahead, as when it was learned"
            )
        undeclared = set(recording.input_names) - set(self.needs)
        takes_any = isinstance(stream.model, MarkovForecaster) or (self.labels and not self._saved)
        if undeclared and not takes_any:
            raise ValueError(f"the model does not declare the input {min(undeclared)!r}")
        learned = stream.known_ahead  # a model saved from Python has no list
        if learned is not None and (
            changed := (set(learned) ^ set(recording.known_ahead)) & set(self.needs)
        ):
            name = min(changed)
            flag = "--known-ahead" if name in learned else "--input"
            raise ValueError(f"the model in {self._load} learned the input {name!r} with {flag}")

    def _mismatch(self, name: str, found: str, learned: str) -> ValueError:
        return ValueError(
            f"{name!r} is in {found}, but the model in {self._load} learned {learned}"
        )


def watched_names(columns: Sequence[Channel]) -> list[str]:
    """The detector's names for these columns, which must differ."""
    names = [column.name for column in columns]
    return [f"{name} ({c + 1})" if names.count(name) > 1 else name for c, name in enumerate(names)]


def channel_names(recording: Recording, key: Any) -> list[str]:
    """Each is `column`, `key` or `column:key`."""
    names = [column.name for column in recording.channels]
    return names if key == "" else [f"{name}:{key}" for name in names] if names[1:] else [str(key)]


def prefixes(recordings: Sequence[Recording]) -> list[str]:
    """What tells the channels of several files apart."""
    if len(recordings) == 1:
        return [""]
    paths = [recording.files[0] for recording in recordings]
    are_distinct = len({path.stem for path in paths}) == len(paths)
    return [f"{path.stem if are_distinct else path}:" for path in paths]


def _assembled(found: Sequence[tuple[Stream, int]]) -> Stream:
    """Copies of these channels, on the clock of the one that has come furthest in time."""
    lead = max((stream for stream, _ in found), key=lambda stream: stream.clock.state["latest"])
    clock = deepcopy(lead.clock)
    clock.cursors = clock.cursors[[0] * len(found)]
    for i, (stream, c) in enumerate(found):
        clock.cursors[i] = stream.clock.cursors[c]
        clock.cursors["tick"][i] += clock.places_ahead_of(stream.clock)
    channels = [deepcopy(stream.channels[c]) for stream, c in found]
    detector, times = deepcopy((lead.detector, lead.episode_times))
    before = lead.before_jump if all(stream is lead for stream, _ in found) else None
    jump = before and _assembled([(before, c) for _, c in found])
    return Stream(channels, clock, detector, lead.rate, lead.known_ahead, jump, times)


def _spelling(unit: str) -> str:
    """One spelling of a unit. Letter case is kept only in a prefix, where it tells mV from MV."""
    unit = unit.replace("µ", "u").replace("μ", "u").replace(" ", "")
    return unit if len(unit) == 2 and unit[0] in "mM" else unit.casefold()


def open_files(
    paths: Sequence[Path], config: Config, streams: StreamMaker, resample: str | None
) -> list[FileRecording]:
    """Open everything, so that what can be refused is refused before any work."""
    if len({path.absolute() for path in paths}) < len(paths):
        raise ValueError("a file is named twice")
    recordings = [open_file(path, config, streams, resample) for path in paths]
    if len(paths) > 1 and any(recording.is_live for recording in recordings):
        raise ValueError("live input must be the only input")
    return recordings


def open_file(
    path: Path, config: Config, streams: StreamMaker, resample: str | None
) -> FileRecording:
    """With the columns that the models and the plan need."""
    options: dict[str, Any] = {"labels": streams.labels, "needs": streams.needs}
    settings = config.recording
    if plans := streams.plans:
        settings = replace(settings, known_ahead=tuple(plans.others(listed(settings.known_ahead))))
        options["planned"] = plans.names
    recording = open_recording(path, settings, **options)
    recording.set_time(config.time, resample)
    return recording
