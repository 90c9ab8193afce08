"""A whole recording as a data frame, with its columns under their own names."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats
from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.numbers import labels as read_labels
from stream_mc.recordings.recording import Recording
from stream_mc.recordings.source import Cells


class WholeRecording(Recording):
    """Also reads a table's other columns, as text. Each block has them among its `inputs`."""

    def __init__(self, path: Path, settings: RecordingSettings, labels: bool) -> None:
        super().__init__(path, settings, labels, ())
        used = {*self._chosen, *self._time, *self._key}
        self._others = {i for i in range(len(self._source.head or ())) if i not in used}
        self._inputs = {i: self._names[i] for i in self._others}
        self._ahead = self._others
        self._numbers |= dict.fromkeys(self._others, self._numbers[self._chosen[0]])

    @property
    def _read_names(self) -> list[str]:
        """Those of the columns that are read, in their order. Times have one, however they came."""
        kept = sorted({*self._chosen, *self._others, *self._key, *self._time[:1]})
        names = [self.time_name if i in self._time else self._names[i] for i in kept]
        return [self.time_name] * (self.has_times and not self._time) + names

    @property
    def time_name(self) -> str:
        if len(self._time) == 1:
            return self._names[self._time[0]]
        name = "time"
        while name in (own for i, own in enumerate(self._names) if i not in self._time):
            name += "_"
        return name

    @property
    def key_name(self) -> str | None:
        return self._names[self._key[0]] if self._key else None

    @property
    def time_unit(self) -> float | None:
        """The seconds that 1 stands for, if the times are written as a count."""
        return self._times.unit if self._times and len(self._time) == 1 else None

    @property
    def unreadable(self) -> dict[str, tuple[int, str]]:
        faults = super().unreadable
        return {name: own for name, own in faults.items() if name not in self._inputs.values()}

    def frame(self) -> tuple[Any, Floats]:
        """All rows, with their times in seconds, and each one's offset from UTC or NaN."""
        if len({channel.rate for channel in self.channels}) > 1:
            rates = ", ".join(f"{own.name!r} at {own.rate:g} Hz" for own in self.channels[:12])
            raise ValueError(
                f"the signals of {self.name} differ in rate ({rates}); choose those of one rate "
                "with --column"
            )
        parts, offsets, names = [], [], [channel.name for channel in self.channels]
        for first, *others in self.blocks():
            columns: dict[Any, Any] = {self.time_name: first.times, self.key_name: first.keys}
            columns |= first.inputs | {
                n: own.values for n, own in zip(names, [first, *others], strict=True)
            }
            parts.append(pd.DataFrame({name: columns[name] for name in self._read_names}))
            offsets.append(np.full(len(first), np.nan) if first.offsets is None else first.offsets)
        if not parts:
            raise ValueError(f"{self.name} has no rows")
        return pd.concat(parts, ignore_index=True), np.concatenate(offsets)

    def _values(self, i: int, cells: Cells) -> NDArray[Any]:
        return read_labels(cells, []) if i in self._others else super()._values(i, cells)
