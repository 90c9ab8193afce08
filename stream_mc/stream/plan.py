"""Inputs that are known apart from the samples, by their times: a weather forecast, a schedule.

Rows at even times are a series. Its numbers are joined by straight lines, and it ends one step
after its last row or at a long hole. Rows at other times are changes, which hold until the next.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np

from stream_mc._common.arrays import Floats, Records, is_present
from stream_mc._common.durations import DAY
from stream_mc.config.horizon import MAX_STEPS
from stream_mc.ensemble.inputs.drivers import PATIENCE
from stream_mc.storage import expect
from stream_mc.stream.kinds import Values

MOST_KEPT = 2 * MAX_STEPS
"""Of an input's rows, in a live stream."""
FEW_LEVELS = 12
"""An input with no more values is a setting, and is never between two."""
EARLY = 0.1
"""A sample that is this share of a step before a row has reached it."""

_ROW = np.dtype([(name, "f8") for name in ("time", "offset", "length", "slope")])


@dataclass(frozen=True)
class Track:
    """One input's rows, in order of time. Each is valid for its `length`."""

    rows: Records
    values: Values

    @classmethod
    def of(cls, times: Floats, offsets: Floats, values: Values) -> Self:
        rows, waits = np.zeros(len(times), _ROW), np.diff(times)
        rows["time"], rows["offset"], rows["length"] = times, offsets, np.append(waits, np.inf)
        step = np.median(waits) if len(waits) > 1 else 0.0
        if step and 2 * np.count_nonzero(abs(waits - step) <= EARLY * step) > len(waits):
            is_bridged = rows["length"] <= PATIENCE * step
            rows["length"][~is_bridged] = step
            if values.dtype != object and step < DAY and len(np.unique(values)) > FEW_LEVELS:
                with np.errstate(all="ignore"):
                    rows["slope"][:-1] = np.nan_to_num(np.diff(values) / waits) * is_bridged[:-1]
        return cls(rows, values)

    def at(self, times: Floats, offsets: Floats, early: float) -> Values:
        """Times are compared in UTC if both have offsets, and otherwise on the wall clock."""
        rows, blank = self.rows, None if self.values.dtype == object else np.nan
        starts = rows["time"]
        if np.isnan(offsets).all() or np.isnan(rows["offset"][0]):
            starts = np.maximum.accumulate(starts + np.nan_to_num(rows["offset"]))
            times = times + np.nan_to_num(offsets)
        i = np.maximum(starts.searchsorted(times + early, "right") - 1, 0)
        since, values = times - starts[i], self.values[i]
        if blank is not None:
            values = values + rows["slope"][i] * since
        return np.where(
            (since + early >= 0) & (since + early < rows["length"][i]), values, np.array(blank)
        )

    def followed_by(self, later: Self, now: float) -> Self:
        """Without what that one replaces, or what was over long before `now`."""
        is_kept = self.rows["time"] < later.rows["time"][0]
        is_kept &= ~(self.rows["time"] + self.rows["length"] < now - DAY)
        is_kept &= self.values.dtype == later.values.dtype
        rows, values = (
            np.append(self.rows[is_kept], later.rows),
            np.append(self.values[is_kept], later.values),
        )
        rows["length"][:-1] = np.minimum(rows["length"][:-1], np.diff(rows["time"]))
        return type(self)(rows[-MOST_KEPT:], values[-MOST_KEPT:].astype(later.values.dtype))


@dataclass(frozen=True)
class Plan:
    tracks: Mapping[str, Track] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.tracks)

    @classmethod
    def of(cls, times: Floats, offsets: Floats | None, columns: Mapping[str, Values]) -> Self:
        """Of rows with the same time, the last counts. A blank cell is no row of its input."""
        offsets, tracks = times * np.nan if offsets is None else offsets, {}
        for name, values in columns.items():
            rows = np.flatnonzero(np.isfinite(times) & is_present(values))[::-1]
            if len(rows := rows[np.unique(times[rows], return_index=True)[1]]):
                tracks[name] = Track.of(times[rows], offsets[rows], values[rows])
        return cls(tracks)

    def at(self, times: Floats, offsets: Floats, step: float) -> dict[str, Values]:
        return {name: own.at(times, offsets, EARLY * step) for name, own in self.tracks.items()}

    def followed_by(self, later: Self, now: float) -> Self:
        old = self.tracks
        new = {
            k: old[k].followed_by(own, now) if k in old else own for k, own in later.tracks.items()
        }
        return type(self)({**old, **new})

    def saved(self) -> dict[str, Any]:
        """JSON has no NaN or infinity, so the rows are their bytes."""
        return {
            name: [own.rows.tobytes().hex(), own.values.tolist()]
            for name, own in self.tracks.items()
        }

    @classmethod
    def restore(cls, saved: Any) -> Self:
        tracks = {}
        for name, (data, values) in msgspec.convert(
            saved, dict[str, tuple[str, list[float | str]]]
        ).items():
            rows = np.frombuffer(bytes.fromhex(data), _ROW)
            expect(len(rows) == len(values) > 0, "its plan is inconsistent")
            tracks[name] = Track(rows, column_of(values))
        return cls(tracks)


def column_of(values: list[Any]) -> Values:
    """An input's values: floats, unless there is text among them."""
    if any(type(own) is str for own in values):
        return np.array([own if type(own) is str else None for own in values], object)
    return np.array(values, float)
