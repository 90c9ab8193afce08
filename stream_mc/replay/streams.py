"""The stream that each key starts from: a new one, or one made of saved channels."""

import math
from collections.abc import Sequence
from copy import deepcopy
from itertools import repeat
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

import stream_mc
from stream_mc._common.durations import spoken
from stream_mc.config import Config
from stream_mc.config.stream import ClassifierSettings, TimeSettings
from stream_mc.estimators.base import StreamForecaster
from stream_mc.estimators.grid import Grid
from stream_mc.recordings.recording import Recording
from stream_mc.recordings.source import Channel as Column
from stream_mc.stream import Stream
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.loading import load_contents

STATED_TOLERANCE, MEASURED_TOLERANCE = 0.01, 0.1
"""How far a rate may be from the one learned, if the file states it and if its times imply it."""
BACKTESTED = 32
"""The channels that get a backtest, which costs many times more than learning a short one."""


class StreamMaker:
    """Makes streams as the configuration says or, given a model file, takes them from it."""

    def __init__(
        self,
        config: Config,
        load: Path | None,
        backtest: Backtest | None = None,
        keeps_episodes: bool = False,
    ) -> None:
        self.notes: list[str] = []
        self.keeps_episodes = keeps_episodes
        """Whether every episode is wanted, however many, and those of dropped keys too."""
        self._config, self._load = config, load
        self._backtests = repeat(backtest, BACKTESTED)
        saved: Any = load_contents(load) if load else []
        if isinstance(saved, StreamForecaster | stream_mc.MarkovClassifier):
            saved = [Stream.around([saved], config)]
        if load and not (saved and isinstance(saved, list)):
            raise ValueError(f"{load} holds no forecaster or classifier to replay with")
        self._streams: list[Stream] = saved
        self._saved = {ch.name: (s, c) for s in saved for c, ch in enumerate(s.channels)}
        self._used: set[str] = set()

        first = saved[0] if saved else None
        self.labels = first.is_categorical if first else config.predicts_labels
        self._model: Any = first.model if first else config.model
        declared = getattr(self._model, "features" if self.labels else "inputs", None)
        self.needs = [str(name) for name in declared or ()]
        """The inputs that the model declares."""
        if any(stream.detector for stream in saved):
            self._config = replace(config, alarms=replace(config.alarms, enabled=True))
        self.alarms = self._config.alarms.enabled
        self.may_be_late = bool(config.time.step or getattr(self._model, "period", None)) or any(
            stream.clock.state["is_given"] or stream.clock.state["cycle"] for stream in saved
        )
        if first and config.model != Config().model:
            self.notes.append(f"The model in {load} keeps the settings that it was made with.")

    def step(self, recording: Recording, column: Column) -> float | None:
        """The step that was set or else, if a period is a duration, the one that a rate states."""
        step = self._config.time.step_seconds
        if step or recording.has_times or not getattr(self._model, "cycle", None):
            return step
        if not column.rate:
            raise ValueError(
                f"a period of {self._model.period} needs the time between samples, and "
                f"{recording.name} has no times or rate; pass --step"
            )
        return 1 / column.rate

    def grid(self, recording: Recording, column: Column) -> tuple[float | None, bool]:
        """As `Stream.grid`, before any row is learned: by the first rows, or as it was saved."""
        step = self._config.time.step_seconds or (1 / column.rate if column.rate else None)
        if isinstance(self._config.forecast.horizon, str):
            grid = Grid(recording.first_times, step=step)
            if grid.step:
                return grid.step, grid.skips_weekends
        step = step or recording.usual_step
        return self._streams[0].grid if self._streams and not step else (step, False)

    def watched(
        self, recording: Recording, columns: Sequence[Column]
    ) -> tuple[list[str], list[str]]:
        """The detector's names for these columns, and the inputs that it watches too."""
        names = [column.name for column in columns]
        names = [f"{n} ({c + 1})" if names.count(n) > 1 else n for c, n in enumerate(names)]
        return names, [name for name in recording.input_names if name not in names]

    def unused(self) -> list[Stream]:
        """The saved channels that nothing has taken, in their streams."""
        left = (
            (stream, [c for c, ch in enumerate(stream.channels) if ch.name not in self._used])
            for stream in self._streams
        )
        return [_assembled([(stream, c) for c in own]) for stream, own in left if own]

    def start(
        self,
        prefix: str,
        names: list[str],
        recording: Recording,
        columns: Sequence[Column],
        step: float | None,
    ) -> Stream:
        """The stream of a key whose channels have these names, each after the prefix."""
        config = replace(self._config, time=TimeSettings(step))
        if self._saved:
            found = [self._find(prefix, name) for name in names]
            stream = self._resume(found, prefix + names[0], config)
            self._resume_detector(stream, found, *self.watched(recording, columns))
        else:
            if isinstance(config.model, ClassifierSettings):
                features = tuple(recording.input_names) or UNSET
                config = replace(config, model=replace(config.model, features=features))
            stream = Stream.from_config(config, len(columns))
        self._check_inputs(stream, recording)
        stream.known_ahead = recording.known_ahead

        stated, measured = columns[0].rate, None if step else recording.usual_step
        rate = stated or (1 / measured if measured else None) or (1 / step if step else None)
        learned = 1 / followed if (followed := stream.clock.step) and not stated else stream.rate
        tolerance = STATED_TOLERANCE if stated else MEASURED_TOLERANCE
        if rate and learned and not math.isclose(rate, learned, rel_tol=tolerance):
            raise self._mismatch(prefix + names[0], f"{rate:.6g} Hz", f"{learned:.6g} Hz")
        stream.rate = stream.rate or rate
        for channel, name, column in zip(stream.channels, names, columns, strict=True):
            if column.unit and channel.unit and _spelling(column.unit) != _spelling(channel.unit):
                raise self._mismatch(prefix + name, column.unit, channel.unit)
            channel.name, channel.unit = prefix + name, channel.unit or column.unit
            channel.backtest = None if self.labels else deepcopy(next(self._backtests, None))
        return stream

    def _find(self, prefix: str, name: str) -> tuple[Stream, int]:
        """A channel's saved stream and its position there. A new key gets a blank model."""
        is_keyed = self._config.recording.key is not None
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

    def _resume(self, found: list[tuple[Stream, int]], name: str, config: Config) -> Stream:
        stream = _assembled(found)
        old, new = stream.clock.step, config.time.step_seconds
        if old and new and not math.isclose(old, new):
            raise self._mismatch(name, f"steps of {spoken(new)}", f"steps of {spoken(old)}")
        if new:
            stream.clock.give_step(new)
        stream.clock.state["is_resumed"] = stream.clock.state["has_begun"]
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
            stream.detector = stream_mc.MarkovAnomalyDetector.join(singles)
        elif stream.detector and not set(stream.detector.names) <= {*names, *inputs}:
            stream.detector = None
            note = f"The alarms in {self._load} watched other columns, so they start afresh."
            self.notes += [note] * (note not in self.notes)
        stream.detector = stream.detector or self._config.alarms.build()
        if stream.detector and stream.is_categorical:
            raise ValueError("alarms need a numeric signal, and the model is a classifier")
        if stream.detector and self._config.alarms.sensitivity is not UNSET:
            stream.detector.sensitivity = self._config.alarms.sensitivity
        if stream.detector:
            stream.episode_times.restart(stream.detector)

    def _check_inputs(self, stream: Stream, recording: Recording) -> None:
        if self._saved and recording.implied_inputs:
            raise ValueError(
                f"the model in {self._load} has the input {recording.implied_inputs[0]!r}; "
                "name it with --input or --known-ahead, as when it was learned"
            )
        undeclared = set(recording.input_names) - set(self.needs)
        takes_any = isinstance(stream.model, stream_mc.MarkovForecaster) or (
            self.labels and not self._saved
        )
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


def _assembled(found: Sequence[tuple[Stream, int]]) -> Stream:
    """Copies of these channels, on the clock of the one that has come furthest in time."""
    lead = max((stream for stream, _ in found), key=lambda stream: stream.clock.state["latest"])
    clock = deepcopy(lead.clock)
    clock.cursors = clock.cursors[[0] * len(found)]
    for i, (stream, c) in enumerate(found):
        clock.cursors[i] = stream.clock.cursors[c]
        clock.cursors["tick"][i] += clock.places_ahead_of(stream.clock)
    channels = [deepcopy(stream.channels[c]) for stream, c in found]
    detector, marks = deepcopy((lead.detector, lead.episode_times))
    return Stream(channels, clock, detector, lead.rate, lead.known_ahead, episode_times=marks)


def _spelling(unit: str) -> str:
    """One spelling of a unit. Letter case is kept only in a prefix, where it tells mV from MV."""
    unit = unit.replace("µ", "u").replace("μ", "u").replace(" ", "")
    return unit if len(unit) == 2 and unit[0] in "mM" else unit.casefold()
