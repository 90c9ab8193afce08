"""Giving each column its role: those that the settings name first, and then the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from stream_mc._common.holidays import HOLIDAY
from stream_mc.config.recording import RecordingSettings, listed
from stream_mc.recordings.columns.columns import Columns
from stream_mc.recordings.columns.time_columns import find_time_columns
from stream_mc.recordings.source import Source


@dataclass(frozen=True)
class Purpose:
    """What a recording is read for. See `open_recording`."""

    labels: bool
    needs: Sequence[str]
    planned: Sequence[str]
    is_plan: bool


class Roles:
    """Columns are given by their numbers. There is at most one `key`."""

    inputs: dict[int, str]

    def __init__(
        self, columns: Columns, source: Source, settings: RecordingSettings, purpose: Purpose
    ) -> None:
        self._columns = columns
        self._places = {own.name.casefold(): i for i, own in enumerate(columns.channels)}
        key = source.key if settings.key is None else str(settings.key)
        has_key = key is not None and (not purpose.is_plan or key.casefold() in self._places)
        self.key = [columns.find(str(key))] if has_key else []
        if self.key and source.head is None:
            raise ValueError("only a table can have a key")

        wanted = listed(settings.columns) or listed(source.signal or ())
        named = {columns.find(name) for name in wanted if name.lower() != "all"}
        self._find_inputs(settings, purpose, named)
        time = source.time if settings.time is None else settings.time
        self.is_timed = str(time or "").lower() != "none"
        taken = {*named, *self.key, *self.inputs}
        self.time = find_time_columns(columns, time, taken) if self.is_timed else {}

        taken = {*self.time.values(), *self.key}
        if purpose.is_plan:
            free = (i for i in self._places.values() if i not in taken)
            self.inputs = {i: columns.channels[i].name for i in free}
            if not self.inputs:
                raise ValueError("it has no column besides its times")
            self.signals = list(self.inputs)[:1]
        else:
            self.signals = columns.choose(wanted, {*taken, *self.inputs}, purpose.labels)
            if not purpose.labels:
                columns.expect_numbers(self.signals)
        if self.known_ahead.intersection(self.signals):
            raise ValueError("a column that is predicted cannot be known ahead")
        words = (i for i in self.inputs if source.head and columns.is_text(i))
        self.categories = {i for i in words if not columns.mostly(i, "true|false")}

    def _find_inputs(
        self, settings: RecordingSettings, purpose: Purpose, signals: set[int]
    ) -> None:
        """An input keeps the spelling that a model or a plan has for it."""
        columns, places = self._columns, self._places
        self.known_ahead = set(map(columns.find, listed(settings.known_ahead)))
        given = [*map(columns.find, listed(settings.inputs)), *sorted(self.known_ahead)]
        self.inputs = {i: columns.channels[i].name for i in given}
        if HOLIDAY in purpose.needs and HOLIDAY not in places:
            raise ValueError(f"the model has the input {HOLIDAY!r}; pass --holidays")
        self.inputs |= {columns.find(name): name for name in purpose.needs}
        self.implied = [
            name
            for i, name in self.inputs.items()
            if i not in given and name not in purpose.planned
        ]
        for name in purpose.planned:
            if (i := places.get(name.casefold())) is not None and i not in signals:
                self.inputs[i] = name
                self.known_ahead.add(i)
