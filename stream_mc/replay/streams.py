"""The stream that each channel starts from: a new one, or one that was saved."""

import math
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

import stream_mc
from stream_mc.config import Config
from stream_mc.config.stream import ClassifierSettings, TimeSettings
from stream_mc.estimators.base import StreamForecaster
from stream_mc.recordings.recording import Recording
from stream_mc.recordings.source import Channel
from stream_mc.stream import Stream
from stream_mc.stream.loading import load_contents

STATED_TOLERANCE, MEASURED_TOLERANCE = 0.01, 0.1
"""How far a rate may be from the one learned, if the file states it and if its times imply it."""


class Streams:
    """Makes streams as the configuration says or, given a model file, takes them from it."""

    def __init__(self, config: Config, load: Path | None) -> None:
        self.notes: list[str] = []
        self.unused: dict[str, Stream] = {}
        """The saved streams that no channel has taken."""
        self._config, self._load = config, load
        self._saved: dict[str, Stream] = {}
        contents: Any = load_contents(load) if load else None
        if isinstance(contents, dict):
            self._saved, self.unused = contents, dict(contents)
        elif load and isinstance(contents, StreamForecaster | stream_mc.MarkovClassifier):
            self._saved = {"": Stream.around(contents, config)}
        if load and not self._saved:
            raise ValueError(f"{load} holds no forecaster or classifier to replay with")

        first = next(iter(self._saved.values()), None)
        self.labels = first.is_categorical if first else type(config.model) is ClassifierSettings
        self._model: Any = first.model if first else config.model
        declared = getattr(self._model, "features" if self.labels else "inputs", None)
        self.needs = [str(name) for name in declared or ()]
        """The inputs that the model declares."""
        if any(stream.detector for stream in self._saved.values()):
            self._config = replace(config, alarms=replace(config.alarms, enabled=True))
        self.alarms = self._config.alarms.enabled
        if first and config.model != Config().model:
            self.notes.append(f"The model in {load} keeps the settings that it was made with.")

    def step(self, recording: Recording, channel: Channel) -> float | None:
        """The step that was set or saved or else, if the model has a period, the recording's."""
        step = self._config.time.step_seconds
        if step or not getattr(self._model, "period", None):
            return step
        step = recording.usual_step if recording.has_times else None
        step = step or (1 / channel.rate if channel.rate else None)
        if any(stream.clock.step for stream in self._saved.values()):
            return None
        if recording.has_times and not step:
            raise ValueError(
                f"the period follows the times of {recording.name}, whose first rows show no "
                "steady step; pass --step, or --time none to count rows"
            )
        note = f"The period follows a step of {step or 0:.10g} s, taken from {recording.name}."
        if step and note not in self.notes:
            self.notes.append(note)
        return step

    def has_grid(self, step: float | None) -> bool:
        """Whether samples may be late."""
        return bool(step) or any(stream.clock.step for stream in self._saved.values())

    def start(
        self, names: list[str], recording: Recording, channel: Channel, step: float | None
    ) -> Stream:
        """The stream of a channel, given its full name and then any shorter one."""
        config = replace(self._config, time=TimeSettings(step))
        stream = self._resume(names, config) if self._saved else self._new(recording, config)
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

        self._check_lags(stream.known_ahead, recording.known_ahead)
        stream.known_ahead = recording.known_ahead

        measured = None if config.time.step else recording.usual_step
        rate = channel.rate or (1 / measured if measured else None) or (1 / step if step else None)
        tolerance = STATED_TOLERANCE if channel.rate else MEASURED_TOLERANCE
        if rate and stream.rate and not math.isclose(rate, stream.rate, rel_tol=tolerance):
            raise self._mismatch(names[0], f"{rate:.6g} Hz", f"{stream.rate:.6g} Hz")
        if channel.unit and stream.unit and _spelling(channel.unit) != _spelling(stream.unit):
            raise self._mismatch(names[0], channel.unit, stream.unit)
        stream.rate, stream.unit = stream.rate or rate, stream.unit or channel.unit
        return stream

    def _new(self, recording: Recording, config: Config) -> Stream:
        if isinstance(config.model, ClassifierSettings):
            features = tuple(recording.input_names) or UNSET
            config = replace(config, model=replace(config.model, features=features))
        return Stream.from_config(config)

    def _resume(self, names: list[str], config: Config) -> Stream:
        is_keyed = config.recording.key is not None
        only = list(self._saved) if len(self._saved) == 1 and not is_keyed else []
        name = next((name for name in [*names, *only, ""] if name in self._saved), None)
        if name is None and not is_keyed:
            raise ValueError(
                f"{self._load} has no model for {names[0]!r}, only for "
                + ", ".join(map(repr, list(self._saved)[:20]))
            )
        if name is None:
            step = config.time.step or next(iter(self._saved.values())).clock.step
            return Stream.around(self._model.clone(), replace(config, time=TimeSettings(step)))
        self.unused.pop(name, None)
        stream = Stream.restore(self._saved[name].snapshot())  # another channel may start here too
        blank = Stream.around(stream.model, config)
        stream.detector = stream.detector or blank.detector
        old, new = stream.clock.step, blank.clock.step
        if old and new and not math.isclose(old, new):
            raise self._mismatch(names[0], f"steps of {new:.10g} s", f"steps of {old:.10g} s")
        if new and not old:
            stream.clock = blank.clock
        return stream

    def _check_lags(self, learned: list[str] | None, given: list[str]) -> None:
        """Each list names the inputs that are known ahead. A model saved from Python has none."""
        if learned is not None and (changed := (set(learned) ^ set(given)) & set(self.needs)):
            name = min(changed)
            flag = "--known-ahead" if name in learned else "--input"
            raise ValueError(f"the model in {self._load} learned the input {name!r} with {flag}")

    def _mismatch(self, name: str, found: str, learned: str) -> ValueError:
        return ValueError(
            f"{name!r} is in {found}, but the model in {self._load} learned {learned}"
        )


def _spelling(unit: str) -> str:
    """One spelling of a unit. Letter case is kept only in a prefix, where it tells mV from MV."""
    unit = unit.replace("µ", "u").replace("μ", "u").replace(" ", "")
    return unit if len(unit) == 2 and unit[0] in "mM" else unit.casefold()
