"""Turning times into samples, for files and Kafka alike. Times are seconds from any origin."""

import math
from dataclasses import dataclass

import numpy as np

from stream_mc._common.arrays import Floats

LATE = -1
JITTER = 0.75
"""A sample this many steps from where the next one is due is still the next one."""
STRAY_STEPS, STRAYS_BEFORE_RESET = 1000, 10
"""So many samples in a row, each so many steps behind, mean that the clock was set back."""
_LONGEST_GAP = 2**52
_FEW = 32


@dataclass
class Clock:
    """Where a stream is in time.

    With a `step`, samples sit on a grid that starts at the first time, so a cycle of `period`
    steps cannot slip out of phase. Without one they are taken as they arrive.

    >>> Clock(step=10).place(np.array([0, 11, 19, 50, 50, 60.0]))
    [(3, 2), (4, -1)]
    """

    step: float | None = None
    period: int = 1
    origin: float | None = None
    latest: float = 0.0
    tick: int = 0
    """The latest sample's place, counted from the origin."""
    strays: int = 0
    missed: int = 0
    """Samples that gaps left out."""
    late: int = 0
    irregular: int = 0
    """Without a step: times that repeat, go back, or come after over twice the mean interval."""

    def place(self, times: Floats) -> list[tuple[int, int]]:
        """Advance over samples, and list those that do not simply follow the one before.

        Each is (position, samples missing before it) or (position, LATE). A NaN time is taken
        to be on time.
        """
        breaks: list[tuple[int, int]] = []
        if len(times) > _FEW and self._pass_all(times):
            return breaks
        for position, time in enumerate(times.tolist()):
            if not math.isfinite(time):
                self.tick += 1
            elif self.origin is None:
                self.origin, self.latest, self.tick = time, time, 0
            elif self.step is None:
                usual = (self.latest - self.origin) / self.tick if self.tick else math.inf
                self.irregular += not 0 < time - self.latest <= 2 * abs(usual)
                self.latest, self.tick = time, self.tick + 1
            elif gap := self._place_on_grid(time, (time - self.origin) / self.step):
                breaks.append((position, gap))
        return breaks

    def count(self, n: int) -> None:
        """Advance over samples that came without times."""
        self.tick += n

    def start_over(self, time: float) -> bool:
        """If `time` is not after the latest, set the clock back, keeping the period in phase."""
        if self.origin is None:
            return False
        if self.step is None:
            self.origin = None if time <= self.latest else self.origin
            return self.origin is None
        place = (time - self.origin) / self.step
        if not -_LONGEST_GAP < place < self.tick + 0.5:
            return False
        tick = round(place)
        gap = (tick - self.tick - 1) % self.period
        self.origin, self.tick = time - tick * self.step, tick - gap - 1
        self.latest = self.origin + self.tick * self.step
        return True

    def upcoming(self, horizon: int) -> Floats | None:
        """The times of the next samples, if they can be told."""
        if self.origin is None:
            return None
        ahead = np.arange(1.0, horizon + 1)
        if self.step is not None:
            return self.origin + (self.tick + ahead) * self.step
        if self.latest <= self.origin:
            return None
        return self.latest + ahead * ((self.latest - self.origin) / max(self.tick, 1))

    def _pass_all(self, times: Floats) -> bool:
        """Advance at once over a block in which no sample breaks the order, if this is one."""
        if self.origin is None or not np.isfinite(times).all():
            return False
        before, ticks = np.append(self.latest, times[:-1]), self.tick + np.arange(len(times))
        with np.errstate(all="ignore"):
            if self.step is None:
                usual = np.where(ticks, (before - self.origin) / ticks, math.inf)
                waits = times - before
                self.irregular += int((~((waits > 0) & (waits <= 2 * abs(usual)))).sum())
            else:
                offsets = (times - self.origin) / self.step - ticks - 1
                if not ((abs(offsets) <= JITTER) & (times != before)).all():
                    return False
                self.strays = 0
        self.latest, self.tick = float(times[-1]), self.tick + len(times)
        return True

    def _place_on_grid(self, time: float, place: float) -> int:
        place = min(max(place, -_LONGEST_GAP), _LONGEST_GAP)
        on_time = abs(place - self.tick - 1) <= JITTER and time != self.latest
        tick = self.tick + 1 if on_time else round(place)
        gap = tick - self.tick - 1
        self.strays = self.strays + 1 if gap < -STRAY_STEPS else 0
        if self.strays >= STRAYS_BEFORE_RESET:
            self.strays, gap = 0, gap % self.period
        elif gap < 0 or time == self.latest:
            self.late += 1
            return LATE
        self.latest, self.tick = time, tick
        self.missed += gap
        return gap
