"""The inputs that are known ahead, from a second file or frame, or from the recording itself."""

from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from stream_mc._common.categories import MAX_VALUES
from stream_mc.config import Config
from stream_mc.config.recording import RecordingSettings, listed
from stream_mc.config.stream import TimeSettings
from stream_mc.recordings import Block, Recording, open_recording
from stream_mc.stream.plan import Plan


class Plans:
    """One for all keys, or one for each."""

    def __init__(self, source: Recording, time: TimeSettings, named: Collection[Hashable]) -> None:
        """If any of its columns is `named`, only those count."""
        source.set_time(time)
        if not source.has_times:
            raise ValueError(f"{source.name} needs a column of times")
        if not (blocks := source.whole()):
            raise ValueError(f"{source.name} has no rows")
        self.source, block, wanted = source, blocks[0], {str(own).casefold() for own in named}
        columns = {
            name: x for name, x in block.measured.items() if name.casefold() in wanted
        } or block.measured
        for name in [
            name
            for name, x in columns.items()
            if x.dtype == object and len(set(x) - {None}) > MAX_VALUES
        ]:
            del columns[name]
            source.notes.append(
                f"{name!r} in {source.name} is text with over {MAX_VALUES} values, and is left out."
            )
        self._is_utc = block.offsets is not None and not np.nan_to_num(block.offsets).any()
        self._plans = {_cells(source, key): own for key, own in _by_key(block, columns).items()}
        self.names = list({name: None for own in self._plans.values() for name in own.tracks})

    @classmethod
    def from_config(cls, config: Config) -> Self | None:
        if (path := (own := config.recording).plan) is None:
            return None
        settings = RecordingSettings(
            missing=own.missing, key=own.key, date_order=own.date_order, encoding=own.encoding
        )
        return cls(
            open_recording(Path(path), settings, is_plan=True), config.time, listed(own.known_ahead)
        )

    def others(self, names: Sequence[Any]) -> list[Any]:
        """Those that are not its inputs."""
        own = {name.casefold() for name in self.names}
        return [name for name in names if str(name).casefold() not in own]

    def check(self, recording: Recording) -> None:
        name = self.source.name
        if not recording.has_times or recording.dated != self.source.dated:
            raise ValueError(f"{recording.name} has no times like those of {name}")
        if self._is_utc and not (recording.has_offsets or recording.zone):
            raise ValueError(
                f"the times in {name} are in UTC, and those in {recording.name} have no zone; "
                "say where they are with --zone"
            )

    def of(self, recording: Recording, key: Any) -> Plan:
        """Never with a column that is forecast."""
        plan = self._plans.get(_cells(recording, key) if self.source.is_keyed else (), Plan())
        forecast = {channel.name.casefold() for channel in recording.channels}
        return Plan(
            {name: own for name, own in plan.tracks.items() if name.casefold() not in forecast}
        )


def own_plans(recording: Recording) -> dict[Any, Plan]:
    """For each key, those of its columns that are known ahead. It is read to its end."""
    blocks = [own[0] for own in recording.blocks()]
    return _by_key(Block.joined(blocks), recording.known_ahead) if blocks else {}


def _by_key(block: Block, names: Collection[str]) -> dict[Any, Plan]:
    times = block.trusted_times
    assert times is not None
    return {
        key: Plan.of(
            times[rows],
            None if block.offsets is None else block.offsets[rows],
            {name: block.measured[name][rows] for name in names},
        )
        for key, rows in block.by_key()
    }


def _cells(recording: Recording, key: Any) -> tuple[str, ...]:
    return tuple(str(own[0]) for own in recording.key_columns(np.array([key], object)).values())
