"""What other channels and the holidays explain of a stretch of a signal, seen from both sides."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_mc._common.arrays import Flags, Floats
from stream_mc.ensemble import memory
from stream_mc.ensemble.inputs.drivers import LAGS, vary
from stream_mc.ensemble.inputs.effects import explain
from stream_mc.ensemble.inputs.rest import MOST_DOUBT, MOST_ROWS
from stream_mc.ensemble.reading import read_past
from stream_mc.ensemble.seasons import Seasons
from stream_mc.kernels.memory import remember_all


@dataclass
class Hindsight:
    """y = rest · factors + shifts"""

    rest: Floats
    factors: Floats
    shifts: Floats
    is_known: Flags
    """The inputs that matter have their values."""

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, y: Floats, others: Floats, holidays: Floats | None, hint: int | None, seasons: Seasons
    ) -> Self | None:
        """None if they tell nothing. The effects are fitted to the real samples in the middle."""
        real = np.flatnonzero(np.isfinite(y))
        most = max(MOST_ROWS, int(min(seasons.year, 4 * MOST_ROWS)))
        fitted = real[max(len(real) - most, 0) // 2 :][:most]
        start, stop = int(fitted[0]), int(fitted[-1]) + 1
        later = np.pad(
            others[:, LAGS:],
            [(0, 0), (0, min(LAGS, len(y)))],
            mode="edge" if len(y) > LAGS else "constant",
        )
        rows = [row for row in (*others, *later) if vary(row[start:stop])]
        holiday = None if holidays is None else len(rows)
        values = np.reshape(rows if holidays is None else [*rows, holidays], (-1, len(y)))
        line = memory.blank(max(2 << (stop - start).bit_length(), memory.FIRST_CAPACITY))
        remember_all(line, 0, y[start:stop].copy())
        past = read_past(line, stop - start, hint, seasons) if len(values) else None
        effects = past and explain(
            y[start:stop], values[:, start:stop], past, stop - start, seasons, holiday
        )
        if not effects:
            return None
        _, sums, doubts = effects.of(
            replace(effects.drivers, position=-start).read(values)[0], -start
        )
        is_known = doubts <= MOST_DOUBT * effects.error
        rest = np.where(is_known, effects.link.without(y, sums), np.nan)
        return cls(rest, *effects.link.line(sums), is_known) if vary(rest) else None
