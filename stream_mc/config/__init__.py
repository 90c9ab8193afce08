"""One typed configuration for every command: a TOML file, which flags override."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_mc.config.kafka import KafkaSettings
from stream_mc.config.recording import RecordingSettings
from stream_mc.config.section import Section
from stream_mc.config.service import ServiceSettings
from stream_mc.config.stream import (
    AlarmSettings,
    ClassifierSettings,
    ForecasterSettings,
    ForecastSettings,
    ModelSettings,
    TimeSettings,
)


class Config(Section, frozen=True):
    model: ModelSettings = ForecasterSettings()
    time: TimeSettings = TimeSettings()
    forecast: ForecastSettings = ForecastSettings()
    alarms: AlarmSettings = AlarmSettings()
    recording: RecordingSettings = RecordingSettings()
    kafka: KafkaSettings = KafkaSettings()
    service: ServiceSettings = ServiceSettings()

    @property
    def predicts_labels(self) -> bool:
        return isinstance(self.model, ClassifierSettings)


def read_config(path: Path | None = None, flags: Mapping[str, Any] | None = None) -> Config:
    """The file's settings under `flags`, which have dotted names. A flag of None was not given.

    >>> read_config(flags={"forecast.horizon": 12, "time.step": None}).forecast.horizon
    12
    """
    try:
        tables = _fold_case(tomllib.loads(path.read_text("utf-8-sig"))) if path else {}
        for dotted, value in (flags or {}).items():
            if value is not None:
                _set(tables, dotted.split("."), value)
        if isinstance(model := tables.get("model"), dict):
            model["kind"] = str(model.get("kind", "forecaster")).lower()
        return msgspec.convert(tables, Config, strict=False)
    except ValueError as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else str(error)
        raise ValueError(f"{path or 'settings'}: {cause.replace('`$.', '`')}") from None


def _fold_case(table: dict[str, Any], depth: int = 2) -> dict[str, Any]:
    """Lower the names of sections and settings. Names below those are the user's own."""
    folded = {
        name.lower(): _fold_case(value, depth - 1) if depth > 1 and type(value) is dict else value
        for name, value in table.items()
    }
    if len(folded) < len(table):
        raise ValueError(f"one of {', '.join(table)} is given twice")
    return folded


def _set(table: dict[str, Any], names: list[str], value: Any) -> None:
    for name in names[:-1]:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise ValueError(f"{name} must be a section, written [{name}]")
    table[names[-1]] = value
