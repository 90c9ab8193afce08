"""Where one key is in time. The work is done in `kernels/clock/`, by `docs/times.md`'s rules."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stream_mc._common.arrays import Floats, Record
from stream_mc._common.durations import DAY, WEEK, spoken, steps_in
from stream_mc.kernels.clock import placing
from stream_mc.kernels.clock.holding import ENOUGH_EVIDENCE
from stream_mc.kernels.clock.layout import CLOCK, CURSOR
from stream_mc.kernels.compiler import pinned
from stream_mc.storage import Snapshot, expect

LATE, SETTLED = placing.LATE, placing.SETTLED
DISCARDED_SHARE, DISCARDED_FEWEST = 0.05, 10
"""More late samples than both of these are worth telling the user of."""

SURVEYED = 2**16

_ARRAYS = ("intervals", "fingerprints")
_SCALARS = [name for name in CLOCK.names or () if name not in _ARRAYS]


class Event(IntEnum):
    NOTHING = placing.NOTHING
    JUMP = placing.JUMP
    """The next time is far ahead, and may be wrong: keep a way back."""
    RETURN = placing.RETURN
    """It was wrong: go back."""
    SLIP = placing.SLIP
    """The clock was set: move a period on by `slip` places."""
    CLOCKS_CHANGE = placing.CLOCKS_CHANGE
    """Daylight saving has moved the wall clock by `slip` places."""
    NEW_GRID = placing.NEW_GRID
    """The step has changed, or its change has lasted."""


class Placement:
    """Rows in time, with room for where their clocks put them. Tables are (channels, rows)."""

    def __init__(self, values: Floats, times: Floats | None, offsets: Floats | None = None) -> None:
        n = values.shape[-1]
        self.times, self.offsets, self.codes = (
            np.full(n, np.nan)
            if column is None
            else np.require(column, np.float64, ["C", "A", "W"])
            for column in (times, offsets, values)
        )
        if values.ndim != 2 or not self.times.shape == self.offsets.shape == (n,):
            raise ValueError(f"a batch of {n:,} rows must have a time for each, or none")
        self.gaps = np.zeros(values.shape, np.int64)
        """The steps that a channel passed before a row, or LATE."""
        self.held = np.empty(values.shape)
        """The reading that stood at those steps. If it is NaN, they are missing samples."""
        self.places = np.full(n, LATE)
        """Each row's place on its key's grid, or LATE if it lay behind."""
        self.due, self.slots = np.empty(0), np.full(n, -1)
        """The times of forecasts, and where those that are made after each row start, if any."""


class Clock:
    """A grid of steps, given or inferred, and how far each channel has come on it.

    A model's period is either `period` samples or `cycle` seconds.
    """

    def __init__(
        self,
        step: float | None = None,
        period: int | None = None,
        cycle: float | None = None,
        channels: int = 1,
    ) -> None:
        self._states, self.cursors = np.zeros(1, CLOCK), np.zeros(channels, CURSOR)
        state = self.state
        state["step"], state["is_given"] = step or 0, bool(step)
        state["period"], state["cycle"] = 0 if cycle else period or 0, cycle or 0
        state["keeps_time"], state["learned_step"] = bool(cycle), step or 0
        state["tick"] = self.cursors["tick"] = -1
        self.cursors["reading"] = np.nan

    @property
    def state(self) -> Record:
        """The fields of `CLOCK`."""
        return self._states[0]

    @property
    def step(self) -> float | None:
        """In seconds. None while times show none."""
        state = self.state
        has_grid = state["is_given"] or state["is_steady"] or state["is_uneven"]
        return float(state["step"]) if has_grid else None

    @property
    def is_on_change(self) -> list[bool]:
        """Whether each channel is logged only when it changes."""
        return list(self.cursors["evidence"] >= ENOUGH_EVIDENCE)

    @property
    def holding(self) -> str:
        """The end of a sentence on how readings were put on the grid, if they were."""
        if not (self.state["held"] or self.state["is_uneven"]) or not self.step:
            return ""
        kind = "are logged only on change" if any(self.is_on_change) else "come at uneven times"
        return f"readings {kind}, so each stands until the next, on a grid of {spoken(self.step)}."

    @property
    def keeps_to_wall(self) -> bool:
        """Whether rows come at fixed times of day, as at each midnight, through daylight saving.

        Daily rows are taken to, until a change of the clocks shows otherwise.
        """
        step, is_shown = self.step or 0, self.state["offset_since"] != 0
        return bool(step > WEEK or self.state["keeps_to_wall"] or (step >= DAY and not is_shown))

    @property
    def cycle_samples(self) -> int:
        state = self.state
        steps = steps_in(state["cycle"], state["step"] or np.inf, state["skips_weekends"])
        return round(min(steps, 2**62))

    @property
    def counters(self) -> dict[str, int]:
        """Places that gaps left out, late rows, irregular times, and wrong times got over."""
        counts = {n: int(self.state[n]) for n in ("missed", "late", "irregular", "corrections")}
        return counts | {"missed": max(counts["missed"] - int(self.state["held"]), 0)}

    def give_step(self, step: float) -> None:
        """Hold the step at this from now on."""
        state = self.state
        if not self.step:
            state["origin"], state["base"] = state["latest"], state["latest_tick"]
            state["skips_weekends"], state["is_new_grid"] = False, True
        state["step"], state["is_given"], state["is_uneven"] = step, True, False

    def keep_time(self) -> None:
        """From now on, give the models an even grid in time, as far forecasts need."""
        if not self.state["keeps_time"]:
            self.state["keeps_time"] = True
            if self.step:
                self.settle()

    def survey(self, values: Floats, times: Floats) -> None:
        """Keep time and, if these coming rows prove uneven, know so from the first of them."""
        self.keep_time()
        if self.state["has_begun"] or not np.diff(times[:SURVEYED], 2).any():
            return
        scout = Clock(self.step, channels=len(values))
        scout.keep_time()
        rows = Placement(values[:, :SURVEYED], times[:SURVEYED])
        scout.place_all(rows, 0, len(rows.times))
        self.cursors["evidence"] = scout.cursors["evidence"].clip(0) * scout.is_on_change
        if scout.state["is_uneven"]:
            for name in ("is_uneven", "unsteadiness", "step", "mean_wait", "waits"):
                self.state[name] = scout.state[name]
            self.state["is_new_grid"], self.state["learned_step"] = True, self.step

    def resume(self, end: float | None) -> None:
        """Expect another recording. `end` is its last date in UTC, if it has dates, or infinity.

        Rows with dates that were learned are passed over. Other earlier times start over.
        """
        state = self.state
        state["is_resumed"] = state["has_begun"]
        first = -np.inf if state["probation"] else state["first"]  # it may be a wrong time
        goes_on = end is not None and end >= first - state["offset"]
        state["is_catching_up"] = state["has_sample"] and goes_on

    @property
    def is_rescaled(self) -> bool:
        """Whether the models' past has another step than the grid. A period in samples has none."""
        state = self.state
        if not state["learned_step"] or state["period"]:
            return bool(state["is_uneven"] and not state["period"])
        return not 0.8 < state["learned_step"] / state["step"] < 1.25

    def learned_steps(self, n: int) -> Floats:
        """Where the last `n` places lie on today's grid, up to 0."""
        state, step = self.state, self.state["step"]
        spacing = (state["learned_step"] or state["mean_wait"]) / step
        places = span = max(state["tick"] - state["learned_tick"], 0)
        if places and not state["skips_weekends"]:
            span = max(round((state["reached"] - state["learned_time"]) / step), 1)
        known = [-places - n, -places, 0], [-span - n * spacing, -span, 0]
        return np.asarray(np.interp(np.arange(1 - n, 1), *known))

    def settle(self) -> None:
        """Note that the models' past lies on today's grid."""
        state = self.state
        state["learned_step"], state["learned_tick"] = state["step"], state["tick"]
        state["learned_time"] = state["reached"]

    def places_ahead_of(self, other: Self) -> int:
        """What to add to the other clock's places, so that equal times have equal places."""
        later = (self.state["latest"] - other.state["latest"]) / (self.step or np.inf)
        return int(self.state["tick"] - other.state["tick"] - round(min(later, 2**40)))

    def select(self, channels: list[int | None]) -> None:
        """Keep these channels' cursors. None stands for a new channel."""
        old, self.cursors = self.cursors, np.zeros(len(channels), CURSOR)
        self.cursors["tick"], self.cursors["reading"] = self.state["tick"], np.nan
        for c, was in enumerate(channels):
            if was is not None:
                self.cursors[c] = old[was]

    def place(
        self, rows: Placement, start: int, stop: int, handled: int, nearest: int, furthest: int
    ) -> tuple[int, int, int]:
        """See `placing.place`."""
        given = self._states, self.cursors, rows.times, rows.offsets, rows.codes, rows.slots
        made = rows.gaps, rows.held, rows.places, rows.due
        return _place()(*given, *made, nearest, furthest, start, stop, handled)

    def place_all(self, rows: Placement, start: int, stop: int) -> None:
        """For a clock that has no models to tell of its events."""
        event: int = Event.NOTHING
        while start < stop:
            start, event, _ = self.place(rows, start, stop, event, 1, 0)
            if event == Event.RETURN:
                self.state["probation"] = 0

    def times(self, places: ArrayLike) -> Floats:
        """The times of places, past or coming, on today's grid. NaN if they cannot be told."""
        steps = np.array(places, np.float64) - self.state["tick"]
        placing.times_of(self._states, steps, times := np.empty(len(steps)))
        return times

    def upcoming(self, horizon: int) -> Floats:
        return self.times(self.state["tick"] + np.arange(1, horizon + 1))

    def advice(self, late: int, samples: int) -> str | None:
        """What to tell a user who lost `late` samples of so many, if that is a real share."""
        if late <= max(DISCARDED_SHARE * samples, DISCARDED_FEWEST):
            return None
        lost = f"{late:,} of {samples:,} samples were not learned, since their times were repeats"
        if not self.state["is_given"]:
            return f"{lost} or out of order. Sort them, or tell their senders apart with a key."
        return (
            f"{lost}, out of order or closer than the step of {spoken(self.state['step'])}. "
            "Give a shorter step, or none, so that it follows the times."
        )

    def save_in(self, snapshot: Snapshot) -> None:
        state = self.state
        snapshot.fields["clock"] = dict(zip(_SCALARS, state[_SCALARS].item(), strict=True))
        snapshot.arrays |= {name: state[name] for name in _ARRAYS} | {"cursors": self.cursors}

    @classmethod
    def restore(cls, snapshot: Snapshot, channels: int) -> Self:
        """What the snapshot leaves out is as in a new clock."""
        clock = cls()
        state, clock.cursors = clock.state, snapshot.array("cursors", CURSOR, channels)
        for name, value in snapshot.fields["clock"].items():
            expect(name in _SCALARS and np.isfinite(value), "its clock is invalid")
            state[name] = value
        for name in snapshot.arrays.keys() & _ARRAYS:
            state[name] = snapshot.array(name, state[name].dtype, len(state[name]))
        expect(state["step"] >= 0 and clock.step != 0, "its step is invalid")
        return clock


@cache
def _place() -> Callable[..., tuple[int, int, int]]:
    clock, rows = Clock(), Placement(np.zeros((1, 1)), None)
    given = clock._states, clock.cursors, rows.times, rows.offsets, rows.codes, rows.slots
    return pinned(placing.place, *given, rows.gaps, rows.held, rows.places, rows.due, *[0] * 5)
