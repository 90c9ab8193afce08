"""When an ensemble is fitted. That depends on the memory alone, never on what was asked before.

At each checkpoint, the memory is searched for cycles. A young one would be fitted too often if
each led to a fit, so three in four are passed over unless it has gained a cycle.
"""

from stream_mc._common.arrays import Floats
from stream_mc.ensemble import memory
from stream_mc.ensemble.reading import candidates
from stream_mc.ensemble.seasons import Seasons

PER_DOUBLING = 8
"""Checkpoints come this many times while the memory's age doubles. With inputs, which keep reaching
new values, they come twice as often and none is passed over."""
LONGEST_WAIT = 128
"""A fit costs about as much as so many forecasts, so none is put off for more samples."""
CYCLES_COUNTED = 10
"""One more than so many changes little."""


def checkpoints(now: int, fresh: int, capacity: int, has_inputs: bool = False) -> tuple[int, int]:
    """The latest checkpoint up to the position `now`, and the next one.

    >>> checkpoints(1000, 0, 4096)
    (960, 1024)
    """
    age = now - fresh
    spacing = min((1 << age.bit_length()) // (2 * PER_DOUBLING), capacity // 4)
    spacing = max(spacing // (1 + has_inputs), 4)
    return now - age % spacing, now - age % spacing + spacing


class Schedule:
    """Of one line of a memory, whose age counts from the position `fresh`."""

    def __init__(self, line: Floats, fresh: int, hint: int | None, seasons: Seasons) -> None:
        self._line, self._fresh, self._hint, self._seasons = line, fresh, hint, seasons
        self._held: dict[int, list[int]] = {}

    def last_fit(self, checkpoint: int) -> int:
        """The checkpoint whose ensemble still serves at this one."""
        capacity = memory.capacity(self._line)
        spacing = checkpoints(checkpoint, self._fresh, capacity)[1] - checkpoint
        wait = max(min(4 * spacing, LONGEST_WAIT, capacity // 4), spacing)
        due = checkpoint - (checkpoint - self._fresh) % wait
        self._held = {at: held for at, held in self._held.items() if at >= due}
        while checkpoint > due and self._cycles(checkpoint - spacing) == self._cycles(checkpoint):
            checkpoint -= spacing
        return checkpoint

    def _cycles(self, checkpoint: int) -> list[int]:
        """Their lengths, and how many of each are held. Without any, every sample counts."""
        if checkpoint not in self._held:
            *periods, _ = map(round, candidates(self._line, checkpoint, self._hint, self._seasons))
            age = checkpoint - self._fresh
            counts = [min(age // own, CYCLES_COUNTED) if own else age for own in periods]
            self._held[checkpoint] = periods + counts
        return self._held[checkpoint]
