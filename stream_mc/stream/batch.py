"""What goes into the engine and what comes out, as columns."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints, is_present
from stream_mc.stream.clock import LATE
from stream_mc.stream.episodes import Change
from stream_mc.stream.kinds import Interval, Limits, Values, kind_of


@dataclass(slots=True)
class Batch:
    """Rows in the order they came. They may be grouped into messages; otherwise each is one."""

    values: Values
    """Shape (channels, rows)."""
    times: Floats | None = None
    """In seconds, with NaN for a row that has none."""
    offsets: Floats | None = None
    """Of each time's wall clock from UTC, with NaN for a time without a zone."""
    inputs: Mapping[str, Values] = field(default_factory=dict)
    """What was known when each row was predicted."""
    keys: Sequence[Hashable] | None = None
    """One for each message."""
    ends: Ints | None = None
    """The row after each message's last. Every step up to the horizon is forecast there."""
    channels: Sequence[str] = ("value",)
    """The names that the detector knows the channels by."""
    watched: Mapping[str, Values] = field(default_factory=dict)
    """What it watches with them: the inputs, without the lag that a forecast needs."""
    numbers: Ints | None = None
    """What episodes call each row. By default, its position among its key's samples."""

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def take(self, messages: Ints) -> tuple[Self, Ints]:
        """These messages without their keys, and the rows that they had."""
        rows, ends = messages, None
        if self.ends is not None:
            lengths = np.diff(self.ends, prepend=0)[messages]
            ends = lengths.cumsum()
            rows = np.arange(lengths.sum()) + (self.ends[messages] - ends).repeat(lengths)
        columns: dict[str, Any] = {
            name: column[rows]
            for name in ("times", "offsets", "numbers")
            if (column := getattr(self, name)) is not None
        }
        for part in "inputs", "watched":
            columns[part] = {name: column[rows] for name, column in getattr(self, part).items()}
        return replace(
            self, values=self.values.take(rows, 1), keys=None, ends=ends, **columns
        ), rows


@dataclass(slots=True)
class Predictions:
    """One channel's rows, each predicted before it was seen. NaN marks what does not apply."""

    point: Values
    lower: Floats
    upper: Floats
    surprise: Floats
    late: Flags
    """The row had no place of its own on the grid, so it was not learned."""
    score: Floats | None = None
    alarm: Flags | None = None
    evidence: NDArray[np.object_] | None = None
    """What raised each alarm, and None elsewhere."""
    changes: Sequence[Change] = ()
    """The starts and ends of episodes that blame this channel, with `row` among these rows."""


@dataclass(slots=True)
class Forecast:
    """Samples to come. Their times are NaN where those cannot be told."""

    point: Values
    lower: Floats
    upper: Floats
    times: Floats
    chance: Floats | None = None
    """Of having passed one of the channel's limits by each step, if it has any."""


class Results:
    """A batch with room for all that streams make of it. Rows that none takes stay blank."""

    def __init__(
        self,
        batch: Batch,
        interval: Interval,
        horizon: int,
        alarms: bool,
        limits_of: Callable[[str], Limits | None] = lambda channel: None,
    ) -> None:
        self.batch, self.interval, self.horizon = batch, interval, horizon
        self.kind, shape, n = kind_of(batch.values), batch.values.shape, len(batch)
        self.ends: list[int] = [] if batch.ends is None else batch.ends.tolist()
        self.row_horizon = horizon if batch.ends is None and horizon > 1 else None
        """Without messages, only the horizon's last step is forecast, after every row."""
        self.table = self._blank(7 if self.row_horizon else 4, *shape)
        """The columns of `kinds.Numbers.replay`, each of shape (channels, rows)."""
        self.coming = self._blank(3, shape[0], len(self.ends), horizon)
        self.limits = {c: own for c, name in enumerate(batch.channels) if (own := limits_of(name))}
        self.chances = {c: np.full((len(self.ends), horizon), np.nan) for c in self.limits}
        self.seen = np.zeros((shape[0], len(self.ends)), np.int64)
        """The samples that each channel's model has learned, after each message."""
        self.until = np.zeros_like(self.seen)
        """The row where the model stopped that took each message. See `finish`."""
        self.gaps = np.zeros(shape, np.int64)
        """The missing samples that a channel passed before a row, or LATE."""
        self.places = np.full(n, LATE)
        """Each row's place on its key's grid, or LATE if it lay behind."""
        self.has_alarms, watched = alarms, (shape[0], n if alarms else 0)
        self.score, self.evidence = np.full(watched, np.nan), np.full(watched, None)
        self.changes: list[Change] = []
        """The episodes that started or ended, in the order of their rows. See `changes_in`."""

        after = np.arange(n if self.row_horizon else 0) if batch.ends is None else batch.ends - 1
        self.steps = np.arange(self.row_horizon or 1, horizon + 1.0)
        self.due = np.full((len(after), len(self.steps)), np.nan)
        """The times of the forecasts. The clock writes those after row `t` to `due[asks[t]]`."""
        self.asks = np.full(n, -1)
        self.asks[after] = np.arange(len(after))
        self.times, self.offsets, self.codes = (
            np.full(n, np.nan)
            if column is None
            else np.require(column, np.float64, ["C", "A", "W"])
            for column in (batch.times, batch.offsets, self.kind.codes(batch.values))
        )
        if len(shape) != 2 or not self.times.shape == self.offsets.shape == (n,):
            raise ValueError(f"a batch of {n:,} rows must have a time for each, or none")

    def ending_in(self, rows: range) -> slice:
        """The messages whose last row is one of these."""
        return slice(bisect_right(self.ends, rows.start), bisect_right(self.ends, rows.stop))

    def finish(self) -> None:
        """Fill in the messages that a model ran past, and left with the `seen` of where it stopped.

        The forecast after such a message is the prediction of the next row.
        """
        ends = np.array(self.ends, np.int64)
        channels, messages = np.nonzero(self.until > ends)
        if len(messages):
            after, until = ends[messages], self.until[channels, messages]
            self.coming[:, channels, messages, 0] = self.table[:3, channels, after]
            learned = (is_present(self.batch.values) & (self.gaps != LATE)).cumsum(1)
            since = learned[channels, until - 1] - learned[channels, after - 1]
            self.seen[channels, messages] -= since

    def predictions(self, channel: int, rows: slice = slice(None)) -> Predictions:
        point, *others = self.table[:4, channel, rows]
        lower, upper, surprise = (np.asarray(column, np.float64) for column in others)
        made = Predictions(point, lower, upper, surprise, self.gaps[channel, rows] == LATE)
        if self.has_alarms:
            made.score, made.evidence = self.score[channel, rows], self.evidence[channel, rows]
            made.alarm = made.evidence.astype(bool)
            made.changes = [
                change._replace(row=change.row - (rows.start or 0))
                for change in self.changes_in(rows)
                if change.channel == channel
            ]
        return made

    def changes_in(self, rows: slice) -> list[Change]:
        """The starts and ends that these rows brought, such as a key's or a message's."""
        start, stop, _ = rows.indices(len(self.places))
        first, last = (bisect_left(self.changes, row, key=lambda c: c.row) for row in (start, stop))
        return self.changes[first:last]

    def ahead(self, channel: int, rows: slice = slice(None)) -> Forecast:
        """With a `row_horizon`, the forecast that far on from each row."""
        point, lower, upper = self.table[4:, channel, rows]
        return Forecast(point, lower, upper, self.due[rows, 0])

    def forecasts(self, channel: int) -> Forecast:
        """The forecast after each message, of shape (messages, horizon)."""
        point, lower, upper = self.coming[:, channel]
        return Forecast(point, lower, upper, self.due, self.chances.get(channel))

    def _blank(self, *shape: int) -> Values:
        table: Values = np.full(shape, np.nan, self.kind.dtype)
        table[0] = self.kind.blank
        return table
