"""What a far forecast needs fitted, worked out on demand from the memory.

An outlook is a pure function of the memory as it was at a checkpoint. So learning never pays for
it, asking changes nothing, and it need not be saved.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Records
from stream_mc.estimators import memory
from stream_mc.estimators.far.calibration import Calibration
from stream_mc.estimators.far.crossing import NO_PATHS
from stream_mc.kernels import cycles
from stream_mc.kernels.compiler import pinned
from stream_mc.kernels.outlook import model as kernels
from stream_mc.kernels.outlook import past
from stream_mc.kernels.outlook.past import BLOCK_SIZES, FRAME, PADDING, Past

LEAST_SPACING, PER_DOUBLING = 32, 8
"""Checkpoints come this many times while the memory's age doubles, but no closer than this."""
USUAL_MULTIPLE = 7
"""Where no longer cycle was found, a week of the short one competes all the same."""
SAME_PERIOD, HINT_SLACK = 0.06, 1.03
LEAST_SHARED = 512
"""The fewest origins that are worth a thread."""


def checkpoints(now: int, fresh: int, capacity: int) -> tuple[int, int]:
    """The latest checkpoint up to the position `now`, and the next one.

    >>> checkpoints(1000, 0, 4096)
    (960, 1024)
    """
    age = now - fresh
    spacing = min(max((1 << age.bit_length()) // (2 * PER_DOUBLING), LEAST_SPACING), capacity // 4)
    return now - age % spacing, now - age % spacing + spacing


def working_size(capacity: int) -> int:
    """The most bytes that an outlook holds, for a memory of this capacity."""
    return 17 * capacity + kernels.KNOTS * kernels.KNOT.itemsize * (capacity >= 1024)


class Outlook:
    """The past in a form that can be searched, its cycles, and the knots fitted so far."""

    def __init__(
        self, line: Floats, trials: Records, checkpoint: int, hint: int | None, knots: int
    ) -> None:
        """The first `knots` are fitted at once, which is cheaper than one after another."""
        self._memory, self._trials = line, trials
        self.checkpoint, self.knots_wanted = checkpoint, knots
        self.cycles: tuple[float, ...] = ()
        self._knots = np.zeros(0, kernels.KNOT)
        samples = self._samples()
        real = samples[~np.isnan(samples)]
        changes = abs(np.diff(real))
        if not changes.any():
            return
        self.cycles = find_cycles(line, checkpoint, hint)
        period, longer = (*self.cycles, 0.0, 0.0)[:2]
        frame = np.zeros(1, FRAME)
        scale = math.ldexp(1, max(math.frexp(np.median(changes[changes > 0]))[1], -1000))
        frame["centre"], frame["scale"] = real[-1], scale
        frame["zero"] = -min(float(real[-1]) / scale, 1e30) if real.min() >= 0 else np.nan
        frame["period"], frame["longer"] = period, longer or USUAL_MULTIPLE * period
        frame["start"] = frame["stop"] = checkpoint - len(samples)
        size = memory.capacity(self._memory)
        lengths = size // BLOCK_SIZES + PADDING
        frame["blocks"] = lengths.cumsum() - lengths
        blocks = np.zeros(lengths.sum(), np.float32)
        self._past = Past(frame, np.zeros(size + 1), np.zeros(size // 8 + 2), blocks)
        past.read_coarse(self._past, self._memory, checkpoint)
        past.catch_up(self._past, self._memory, checkpoint)
        self._fit()

    @property
    def is_ready(self) -> bool:
        return len(self._knots) > 0

    @property
    def near_error(self) -> float:
        """The mean absolute error two steps ahead."""
        return float(self._knots["size"][0] * self._past.frame["scale"][0])

    def answer(
        self,
        queries: Records,
        levels: Floats,
        point: Floats,
        bounds: Floats,
        paths: NDArray[np.float32] = NO_PATHS,
    ) -> None:
        """Fill in the forecasts for queries whose origins come before the next checkpoint."""
        self._fit_up_to(queries)
        _pinned_forecast()(
            self._past, self._memory, self._knots, queries, levels, point, bounds, paths
        )

    def answer_many(self, queries: Records, levels: Floats, point: Floats, bounds: Floats) -> None:
        """Like `answer`, for one step from each of many origins. A long run takes two threads."""
        half = len(queries) // 2
        if half < LEAST_SHARED:
            return self.answer(queries, levels, point, bounds)
        # All that changes the outlook is done first, so the threads only read it.
        self._fit_up_to(queries)
        past.catch_up(self._past, self._memory, int(queries[-1]["origin"]))
        with ThreadPoolExecutor(1) as pool:
            later = pool.submit(self.answer, queries[half:], levels, point[half:], bounds[half:])
            self.answer(queries[:half], levels, point, bounds)
        return later.result()

    def _fit_up_to(self, queries: Records) -> None:
        knots = min(max((int(queries["step"].max()) - 1).bit_length(), 1), kernels.KNOTS)
        if knots > len(self._knots):
            self.knots_wanted = knots
            self._fit()

    def _samples(self) -> Floats:
        return self._memory[memory.window(self._memory, self.checkpoint, self.checkpoint)]

    def _fit(self) -> None:
        calibration = Calibration(self._past, self._samples(), self._trials)
        self._knots = calibration.knots(self.knots_wanted)


def find_cycles(line: Floats, checkpoint: int, hint: int | None) -> tuple[float, ...]:
    """A hint fills an empty place, or sharpens a period that repeats worse. It displaces none."""
    period, longer = cycles.find(line, checkpoint)
    if hint and period:
        turns, multiple = max(round(hint / period), 1), round(longer / period)
        if turns <= cycles.MOST_MULTIPLE and abs(hint / turns - period) <= SAME_PERIOD * period:
            hinted, found = (_unlikeness(line, checkpoint, p) for p in (hint / turns, period))
            if hinted <= HINT_SLACK * found:
                period, multiple = hint / turns, multiple or turns * (turns > 1)
        longer = multiple * period
    return tuple(filter(None, (period or float(hint or 0), longer)))


def _unlikeness(line: Floats, now: int, period: float) -> float:
    """How much the signal differs from itself, some whole periods earlier."""
    reach = min(16.0 * period, float(now))
    lags = [turns * period for turns in (1, 2, 4, 8) if turns == 1 or turns * period < reach * 0.6]
    return sum(cycles.difference_at(line, now, lag, reach) for lag in lags) / len(lags)


@cache
def _pinned_forecast() -> Callable[..., Any]:
    line, matrix = np.zeros(1), np.zeros((1, 1))
    example = Past(np.zeros(1, FRAME), line, line, np.zeros(1, np.float32))
    records = np.zeros(1, kernels.KNOT), np.zeros(1, kernels.QUERY)
    return pinned(kernels.forecast, example, line, *records, line, line, matrix, NO_PATHS)
