"""Where one key is in time. The work is done in `kernels/clock/`, by `docs/times.md`'s rules."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stream_mc._common.arrays import Floats, Record
from stream_mc._common.durations import spoken
from stream_mc.config.horizon import steps_in
from stream_mc.kernels.clock import placing
from stream_mc.kernels.clock.layout import CLOCK, CURSOR
from stream_mc.kernels.compiler import pinned
from stream_mc.storage import Snapshot, expect

if TYPE_CHECKING:
    from stream_mc.stream.batch import Results

LATE, SETTLED = placing.LATE, placing.SETTLED
DISCARDED_SHARE, DISCARDED_FEWEST = 0.05, 10
"""More late samples than both of these are worth telling the user of."""

_ARRAYS = ("intervals", "fingerprints")
_SCALARS = [name for name in CLOCK.names or () if name not in _ARRAYS]


class Event(IntEnum):
    NOTHING = placing.NOTHING
    JUMP = placing.JUMP
    """The next time is far ahead, and may be wrong: keep a way back."""
    RETURN = placing.RETURN
    """It was wrong: go back."""
    SLIP = placing.SLIP
    """The clock was set, or the offset changed: move the cycle on by `slip` places."""
    NEW_GRID = placing.NEW_GRID
    """A period that is a duration may now be another number of samples."""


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
        state["tick"] = self.cursors["tick"] = -1

    @property
    def state(self) -> Record:
        """The fields of `CLOCK`."""
        return self._states[0]

    @property
    def step(self) -> float | None:
        """In seconds. None while times show none."""
        state = self.state
        return float(state["step"]) if state["is_given"] or state["is_steady"] else None

    @property
    def cycle_samples(self) -> int:
        state = self.state
        steps = steps_in(state["cycle"], state["step"] or np.inf, state["skips_weekends"])
        return round(min(steps, 2**62))

    @property
    def counters(self) -> dict[str, int]:
        """Places that gaps left out, late rows, irregular times, and wrong times got over."""
        names = ("missed", "late", "irregular", "corrections")
        return {name: int(self.state[name]) for name in names}

    def give_step(self, step: float) -> None:
        """Hold the step at this from now on."""
        state = self.state
        if not self.step:
            state["origin"], state["base"] = state["latest"], state["latest_tick"]
            state["skips_weekends"], state["needs_period"] = False, True
        state["step"], state["is_given"] = step, True

    def places_ahead_of(self, other: Self) -> int:
        """What to add to the other clock's places, so that equal times have equal places."""
        later = (self.state["latest"] - other.state["latest"]) / (self.step or np.inf)
        return int(self.state["tick"] - other.state["tick"] - round(min(later, 2**40)))

    def select(self, channels: list[int | None]) -> None:
        """Keep these channels' cursors. None stands for a new channel."""
        old, self.cursors = self.cursors, np.zeros(len(channels), CURSOR)
        self.cursors["tick"] = self.state["tick"]
        for c, was in enumerate(channels):
            if was is not None:
                self.cursors[c] = old[was]

    def place(self, work: Results, start: int, stop: int, handled: int) -> tuple[int, int, int]:
        """See `placing.place`."""
        given = work.times, work.offsets, work.codes, work.asks, work.steps
        made = work.gaps, work.places, work.due
        return _place()(self._states, self.cursors, *given, *made, start, stop, handled)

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
    clock, line, table = Clock(), np.zeros(1), np.zeros((1, 1))
    whole_line, whole_table = line.astype(np.int64), table.astype(np.int64)
    arrays: tuple[Any, ...] = line, line, table, whole_line, line, whole_table, whole_line, table
    return pinned(placing.place, clock._states, clock.cursors, *arrays, 0, 0, 0)
