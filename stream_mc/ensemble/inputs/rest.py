"""What the effects leave of a signal, as a memory of its own."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.ensemble import memory
from stream_mc.ensemble.inputs.drivers import LAGS, Drivers, vary
from stream_mc.ensemble.inputs.effects import Effects, explain
from stream_mc.ensemble.inputs.terms import DATE, shows_dates
from stream_mc.ensemble.past import Past
from stream_mc.ensemble.reading import fences
from stream_mc.ensemble.seasons import Seasons
from stream_mc.kernels.memory import remember_all

MOST_ROWS = 4096
"""Effects are fitted to so many real samples, or to a year if that has more."""
MOST_DOUBT = 2.0
"""Where unknown inputs would add more than so many usual errors, the rest has a gap."""


class Rest:
    """That of one checkpoint. It follows the `lines` of the signal and of all its inputs."""

    def __init__(
        self, lines: Floats, used: list[int], effects: Effects, start: int, stop: int
    ) -> None:
        self.effects, self._lines, self._used = effects, lines, used
        self._start, self._checkpoint, size = start, stop, memory.capacity(lines[0])
        self.line, self._sums = memory.blank(size), np.zeros(size, np.float32)
        self._drivers = replace(effects.drivers, position=self._start)
        y, signals, self._drivers = self._read(self._drivers, stop)
        parts, sums, doubts = effects.of(signals, self._start)
        y[doubts > MOST_DOUBT * effects.error] = np.nan
        self._remember(y, sums)
        self._coming = parts[:, :1].copy(), sums[:1].copy(), doubts[:1].copy()

    @classmethod
    def of(
        cls,
        lines: Floats,
        named: Sequence[int],
        holiday: int | None,
        past: Past,
        checkpoint: int,
        seasons: Seasons,
    ) -> Self | None:
        """None unless the date, or one of the `named` inputs, has an effect."""
        places = memory.window(lines[0], checkpoint, checkpoint)
        real = np.flatnonzero(np.isfinite(lines[0, places]))
        places = places[real[-max(MOST_ROWS, int(seasons.year)) :][0] :]
        used = [i for i in named if i == holiday or vary(lines[i + 1, places])]
        if not (used or shows_dates(seasons, len(places))):
            return None
        values, place = lines[1:][used][:, places], used.index(holiday) if holiday in used else None
        effects = explain(lines[0, places], values, past, checkpoint, seasons, place)
        return (
            cls(lines, used, effects, int(past.frame["start"][0]), checkpoint) if effects else None
        )

    def advance(self, now: int, given: Floats, horizon: int) -> None:
        """Take the samples before the position `now`, and the inputs of the next steps."""
        first, coming = self._drivers.position, np.full((len(self._used), horizon), np.nan)
        if self._used:
            coming[:, : len(given)] = given.T[self._used]
        y, signals, self._drivers = self._read(self._drivers, now)
        later = self._drivers.read(coming)[0][..., LAGS - 1 :]
        parts, sums, doubts = self.effects.of(np.concatenate([signals, later], axis=2), first)
        self._remember(y, sums[: len(y)])
        self._coming = parts[:, len(y) :], sums[len(y) :].astype(np.float32), doubts[len(y) :]

    def at(self, positions: Ints) -> tuple[Floats, Floats]:
        """The effects, and their doubts."""
        steps, (_, sums, doubts) = positions - self._drivers.position, self._coming
        past = self._sums.take(positions - self._start, mode="clip")
        effects = np.where(steps < 0, past, sums.take(steps, mode="clip")).astype(float)
        return effects, (steps >= 0) * doubts.take(steps, mode="clip")

    def coming(self, forecast: Floats, names: Sequence[Hashable]) -> dict[Hashable, Floats]:
        """What each input adds to the forecast that followed `advance`.

        There are `names` for the inputs' lines, and last for the date. Those of one name add up.
        """
        return self._added(forecast, self._coming[0], names)

    def remembered(self, names: Sequence[Hashable]) -> dict[Hashable, Floats]:
        """The same for the real samples that the effects were fitted to."""
        y, signals, _ = self._read(self.effects.drivers, self._checkpoint)
        parts, is_real = self.effects.of(signals, self.effects.drivers.position)[0], np.isfinite(y)
        return self._added(y[is_real].clip(*fences(y[is_real])), parts[:, is_real], names)

    @np.errstate(all="ignore")
    def _added(self, y: Floats, parts: Floats, names: Sequence[Hashable]) -> dict[Hashable, Floats]:
        lines, sums = [*self._used, DATE], dict[Hashable, Floats]()
        for i in sorted({term.input for term in self.effects.gains}):
            sums[names[lines[i]]] = parts[i] + sums.get(names[lines[i]], 0)
        return {name: y - self.effects.link.without(y, own) for name, own in sums.items()}

    def _read(self, drivers: Drivers, stop: int) -> tuple[Floats, Floats, Drivers]:
        places = np.arange(drivers.position, stop) % len(self._sums)
        values = self._lines[np.array([-1, *self._used])[:, None] + 1, places]
        return values[0], *drivers.read(values[1:])

    def _remember(self, y: Floats, sums: Floats) -> None:
        first = self._drivers.position - len(y)
        self._sums[first - self._start :][: len(y)] = sums
        remember_all(self.line, first, self.effects.link.without(y, sums))
