"""Filling a file: into a data frame, and back into the file's own columns."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from stream_mc._common.arrays import Flags, Floats, is_present
from stream_mc._common.durations import seconds
from stream_mc.config import Config
from stream_mc.config.stream import TimeSettings
from stream_mc.frames.filling import ADDED, Filled, fill_table
from stream_mc.frames.table import Table
from stream_mc.frames.timing import keeps_to_the_wall
from stream_mc.recordings.stamps import as_dates, for_output
from stream_mc.recordings.whole import WholeRecording
from stream_mc.recordings.writers import Rows

FEWEST_FOR_DECIMALS, MOST_DECIMALS = 30, 9


class RecordedFill:
    def __init__(self, path: Path, config: Config, resample: str | None) -> None:
        settings = config.recording
        settings = replace(settings, columns=settings.columns or "all", inputs=(), known_ahead=())
        self.recording = WholeRecording(path, settings, config.predicts_labels)
        self._config, self._resample = config, None if resample is None else seconds(resample)

    def run(self, max_gap: str | None, form: str) -> tuple[Filled, Rows]:
        recording, config = self.recording, self._config
        frame, offsets = recording.frame()
        time, signals = recording.time_name, [channel.name for channel in recording.channels]
        step = 1 / rate if (rate := recording.channels[0].rate) else config.time.step_seconds
        if self._resample and step and not recording.has_times:
            frame.insert(0, time, np.arange(len(frame)) * step)
        times = frame[time].to_numpy() if time in frame else np.empty(0)
        on_wall = bool(np.isfinite(offsets).any()) and (
            (self._resample or 0) > 3600 or keeps_to_the_wall(times, offsets)
        )
        if recording.dated:
            times = times + np.nan_to_num(offsets) * on_wall
            frame[time] = as_dates(times)
        table = Table(frame, time if time in frame else False, recording.key_name, [*signals])
        if self._resample:
            table.resample(step := self._resample)
        done = fill_table(table, replace(config, time=TimeSettings(step)), max_gap)

        rows = {str(name): _cells(column) for name, column in done.marked(done.frame).items()}
        for name in signals:
            rows[name] = _rounded(rows[name], done.marks[name])
        if time in frame:
            rows[time] = self._times(done, times, offsets, on_wall, form)
        return done, rows

    def _times(self, done: Filled, times: Floats, offsets: Floats, on_wall: bool, form: str) -> Any:
        """As the file counts them, or as dates. A new row takes the offset of the one before."""
        recording, column = self.recording, done.frame[self.recording.time_name]
        if not recording.dated:
            return (column.to_numpy() / (recording.time_unit or 1)).round(MOST_DECIMALS)
        new = ((column - pd.Timestamp(0)) / pd.Timedelta(1, "s")).to_numpy()
        order = times.argsort()
        before = order[(times[order].searchsorted(new, "right") - 1).clip(0)]
        own = offsets[before if self._resample else np.where(done.rows == ADDED, before, done.rows)]
        new = new - np.nan_to_num(own) * on_wall
        if unit := recording.time_unit:
            counts = (new / unit).round(int(np.log10(unit * 1e6).clip(0)))
            return counts if (counts % 1).any() else counts.astype(np.int64)
        return for_output(new, own, form)


def _cells(column: Any) -> Any:
    is_plain = column.dtype.kind in "fbM"
    return column.to_numpy() if is_plain else column.to_numpy(object, na_value=None)


def _rounded(values: Any, marks: Flags) -> Any:
    """What was filled gets no more decimals than the samples have."""
    own = values[~marks & is_present(values)]
    if values.dtype == object or len(own) < FEWEST_FOR_DECIMALS:
        return values
    with np.errstate(over="ignore"):
        exact = (n for n in range(MOST_DECIMALS + 1) if (own.round(n) == own).all())
        decimals = next(exact, None)
    return values if decimals is None else np.where(marks, values.round(decimals) + 0.0, values)
