"""A key's latest samples with their predictions, for a page to draw."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc._common.printing import printable
from stream_mc.clock import LATE
from stream_mc.messages.reader import Message
from stream_mc.storage import Snapshot, expect
from stream_mc.stream import Predictions, Values
from stream_mc.stream.engine import Round

MOST_ROWS, FEWEST_ROWS = 4608, 32
"""The most are a little more than a detector looks back."""
SAMPLES = 2_000_000
"""What all the keys of a partition share."""
MAX_LABELS = 1000

TIME, SCORE, _SHARED = range(3)
_OWN = 4
"""A row goes on with each channel's value, prediction, and lower and upper bound."""


@dataclass(slots=True)
class Recent:
    """Rows of floats. A label is its place in `labels`, and a row that was late has no time."""

    data: bytearray = field(default_factory=bytearray)
    channels: int = 1
    labels: dict[str, int] = field(default_factory=dict)
    chances: dict[int, float] = field(default_factory=dict)
    """For each channel with a limit, the latest chance of passing it. They are not saved."""

    @property
    def score(self) -> float:
        """That of the latest row, or 0."""
        at = 8 * (SCORE - _SHARED - _OWN * self.channels)
        score: float = struct.unpack_from("d", self.data, at)[0] if self.data else 0.0
        return score if score > 0 else 0.0

    def tail(self, rows: int) -> "Recent":
        """A copy of so many of the last rows."""
        data = self.data[-8 * (_SHARED + _OWN * self.channels) * rows :]
        return Recent(data, self.channels, dict(self.labels), dict(self.chances))

    def rows(self) -> Floats:
        rows = np.frombuffer(self.data).reshape(-1, _SHARED + _OWN * self.channels)
        return rows[~np.isnan(rows[:, TIME])]

    def channel(self, rows: Floats, c: int) -> tuple[Values, Predictions]:
        own = rows[:, _SHARED + _OWN * c :][:, :_OWN]
        value, point, lower, upper = (
            own.T if c < self.channels else np.full((_OWN, len(own)), np.nan)
        )
        if self.labels:
            names = np.array([*self.labels, None], object)
            value, point = (names[np.nan_to_num(own, nan=-1).astype(int)] for own in (value, point))
        return value, Predictions(point, lower, upper, lower * np.nan, np.zeros(len(rows), bool))

    def add(self, rows: Floats, most: int) -> None:
        """Channels are only ever added after the others. If any have gone, it starts afresh."""
        if (channels := (rows.shape[1] - _SHARED) // _OWN) != self.channels:
            old = self.rows() if channels > self.channels else rows[:0]
            gained = [(0, 0), (0, rows.shape[1] - old.shape[1])]
            self.data = bytearray(np.pad(old, gained, constant_values=np.nan).tobytes())
            self.channels = channels
        self.data += rows[-most:].tobytes()
        del self.data[: -most * rows.strides[0]]

    def numbered(self, labels: Values) -> list[float]:
        """Past MAX_LABELS, a new one is drawn as missing."""
        names = [None if label is None else printable(label, 40) for label in labels]
        for name in filter(None, names):
            if len(self.labels) < MAX_LABELS:
                self.labels.setdefault(name, len(self.labels))
        return [self.labels.get(name or "", np.nan) for name in names]

    def save_in(self, snapshot: Snapshot) -> None:
        if self.data:
            snapshot.arrays["recent"] = self.rows()
            snapshot.fields["recent_labels"] = list(self.labels)

    @classmethod
    def restore(cls, snapshot: Snapshot) -> "Recent":
        if "recent" not in snapshot.arrays:
            return cls()
        rows = snapshot.array("recent", np.float64, None, None)
        channels, surplus = divmod(rows.shape[1] - _SHARED, _OWN)
        expect(channels > 0 and not surplus, "its recent samples are invalid")
        labels = {name: i for i, name in enumerate(snapshot.fields["recent_labels"])}
        return cls(bytearray(rows.tobytes()), channels, labels)


def remember(done: Round[bytes, Any], messages: Sequence[Message], keys: int) -> None:
    """Give each key of a round its rows. One without a time has that of its message's arrival."""
    results, (channels, n) = done.results, done.results.point.shape
    rows = np.empty((n, _SHARED + _OWN * channels))
    arrivals = np.repeat([own.arrival for own in messages], np.diff([0, *results.ends]))
    rows[:, TIME] = np.where(np.isfinite(results.times), results.times, arrivals)
    rows[(results.gaps == LATE).all(axis=0), TIME] = np.nan
    rows[:, SCORE] = results.score[0] if results.has_alarms else np.nan
    values, points, lowers, uppers = (rows[:, _SHARED + i :: _OWN] for i in range(_OWN))
    lowers[:], uppers[:] = results.bounds.T
    if not (are_labels := results.point.dtype == object):
        values[:], points[:] = results.values.T, results.point.T
    most = min(max(SAMPLES // (max(keys, 1) * channels), FEWEST_ROWS), MOST_ROWS)
    for group in done.groups:
        if group.state:
            recent, at = group.state.recent, group.rows
            if are_labels:
                values[at, 0] = recent.numbered(results.values[0, at])
                points[at, 0] = recent.numbered(results.point[0, at])
            recent.add(rows[at], most)
            for c in results.limits:
                last = results.slots[at.stop - 1] + results.reach[group.messages[-1]] - 1
                recent.chances[c] = float(results.chances[c, last])
