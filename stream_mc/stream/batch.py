"""What goes into the engine and what comes out, as columns."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints, is_present
from stream_mc._common.validation import quantile_levels
from stream_mc.clock import LATE, Placement
from stream_mc.clock.zones import in_zone
from stream_mc.config.horizon import horizon_steps
from stream_mc.stream.episode_times import Change
from stream_mc.stream.kinds import NUMBERS, Interval, Limits, Values, kind_of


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
    quantiles: Sequence[Floats] = ()
    """Any that were asked for beside `lower` and `upper`."""
    futures: Floats | None = None
    """A row each, if any were asked for."""
    effects: Mapping[Hashable, Floats] = field(default_factory=dict)
    """What each input that matters adds to `point`, if that was asked."""


class Results(Placement):
    """A batch with room for all that streams make of it. Rows that none takes stay blank.

    Every step up to the horizon is forecast after each message. Without messages, only its last
    step is, after every row, and only if a horizon or a limit asks for that.
    """

    def __init__(
        self,
        batch: Batch,
        interval: Interval,
        horizon: int | str | None = None,
        alarms: bool = False,
        limits_of: Callable[[str], Limits | None] = lambda channel: None,
        zone: tzinfo | None = None,
        holidays: str | None = None,
    ) -> None:
        self.batch, self.kind, self.holidays = batch, kind_of(batch.values), holidays
        offsets = in_zone(zone, batch.times, batch.offsets)
        super().__init__(self.kind.codes(batch.values), batch.times, offsets)
        self.values = self.codes if self.kind is NUMBERS else batch.values
        self.levels, self.horizon, self.zone = quantile_levels(interval), horizon or 1, zone
        self.limits = {c: own for c, name in enumerate(batch.channels) if (own := limits_of(name))}
        self.ends: list[int] = [] if batch.ends is None else batch.ends.tolist()
        self.is_by_row = batch.ends is None and (self.horizon != 1 or bool(self.limits))

        shape, n = batch.values.shape, len(batch)
        self.point: Values = np.full(shape, self.kind.blank, self.kind.dtype)
        self.bounds, self.surprise = np.full((*shape, 2), np.nan), np.full(shape, np.nan)
        self.has_alarms, watched = alarms, (shape[0], n if alarms else 0)
        self.score, self.evidence = np.full(watched, np.nan), np.full(watched, None)
        self.changes: list[Change] = []
        """The episodes that started or ended, in the order of their rows. See `changes_in`."""
        self.calls: list[list[tuple[int, int, int]]] = [[] for _ in batch.values]
        """For each channel, the messages' rows that a model took at once, and its count after."""
        self.seen = np.zeros((shape[0], len(self.ends)), np.int64)
        """The samples that each channel's model has learned, after each message."""

        self.origins = np.arange(n * self.is_by_row) if batch.ends is None else batch.ends - 1
        """The rows after which forecasts are made. Those lie one after another, from `slots`."""
        self.reach = np.ones(len(self.origins), np.int64)
        """The horizon of each, in steps."""
        self.coming: Values = np.empty((shape[0], 0), self.kind.dtype)
        self.coming_bounds, self.chances = np.empty((shape[0], 0, 2)), np.empty((shape[0], 0))
        self.make_room(
            0, n, 1 if isinstance(self.horizon, str) else horizon_steps(self.horizon, None)
        )

    @property
    def widths(self) -> Ints:
        """How many steps each forecast has."""
        return np.ones_like(self.reach) if self.is_by_row else self.reach

    def make_room(self, start: int, stop: int, horizon: int) -> None:
        """For the forecasts after these rows. Those after earlier rows have theirs."""
        first, last = self.origins.searchsorted([start, stop])
        width, used = 1 if self.is_by_row else horizon, 0
        if first:
            used = self.slots[self.origins[first - 1]] + (self.is_by_row or self.reach[first - 1])
        self.reach[first:last] = horizon
        self.slots[self.origins[first:last]] = used + width * np.arange(last - first)
        if (lack := used + width * (last - first) - len(self.due)) > 0:
            more = len(self.coming), max(lack, len(self.due))
            self.due = np.append(self.due, np.full(more[1], np.nan))
            self.coming = np.hstack([self.coming, np.full(more, self.kind.blank, self.kind.dtype)])
            self.coming_bounds = np.hstack([self.coming_bounds, np.full((*more, 2), np.nan)])
            if self.limits:
                self.chances = np.hstack([self.chances, np.full(more, np.nan)])

    def ending_in(self, start: int, stop: int) -> list[int]:
        """The ends of the messages whose last row is one of these."""
        return self.ends[bisect_right(self.ends, start) : bisect_right(self.ends, stop)]

    def finish(self) -> None:
        """Work out what is cheaper for all keys at once.

        A model may have run past the end of a message. The forecast after that message is the
        prediction of the next row.
        """
        self.kind.to_bits(self.surprise)
        ends = self.origins + 1
        for c, calls in enumerate(self.calls):
            if not calls:
                continue
            starts, stops, counts = np.array(calls).T
            call = stops.searchsorted(ends).clip(max=len(calls) - 1)
            is_taken = (starts[call] < ends) & (ends <= stops[call])
            learned = (is_present(self.values[c]) & (self.gaps[c] != LATE)).cumsum()
            self.seen[c] = is_taken * (counts[call] - learned[stops[call] - 1] + learned[ends - 1])
            after = ends[is_taken & (ends < stops[call])]
            self.coming[c, self.slots[after - 1]] = self.point[c, after]
            self.coming_bounds[c, self.slots[after - 1]] = self.bounds[c, after]

    def predictions(self, channel: int, rows: slice = slice(None)) -> Predictions:
        (lower, upper), late = self.bounds[channel, rows].T, self.gaps[channel, rows] == LATE
        point, surprise = self.point[channel, rows], self.surprise[channel, rows]
        made = Predictions(point, lower, upper, surprise, late)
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

    def forecasts(self, channel: int) -> Forecast:
        """All of a channel's, one after another. `widths` says where each ends."""
        used = slice(self.widths.sum())
        lower, upper = self.coming_bounds[channel, used].T
        chance = self.chances[channel, used] if channel in self.limits else None
        return Forecast(self.coming[channel, used], lower, upper, self.due[used], chance)
