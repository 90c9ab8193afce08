"""Whole futures, whose quantiles at each step are the forecast's own.

A future is a level at each step, looked up among that step's quantiles. How its levels hang
together from step to step comes from the ranks of TEMPLATES paths. A future's first digit, to that
base, is the rank of one template and its further digits are those of others, so a few templates
reach far into the tails, and nothing is left to chance.

A beat that is sure to come, at an unsure time, is more than one step's quantiles can show. So a
future also keeps the spikes of its first template.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints, Singles
from stream_mc.ensemble.calibrator import LEVELS
from stream_mc.kernels.compiler import inlined, kernel

TEMPLATES = 64
COUNTED = 1024
"""A chance or an aggregate is read from so many futures."""


def ranked(paths: NDArray[np.floating]) -> NDArray[np.uint8]:
    """The ranks within each row."""
    ranks = np.empty(paths.shape, np.uint8)
    np.put_along_axis(ranks, paths.argsort(kind="stable"), np.arange(paths.shape[1]), axis=1)
    return ranks


@dataclass
class Futures:
    quantiles: Floats
    """A row a step, at LEVELS."""
    ranks: NDArray[np.uint8]
    """A row a step, and a column a template."""
    spikes: Floats
    """Laid out like `ranks`: a value that the template's futures take, or NaN."""
    is_meter: bool = False

    def paths(self, n: int) -> Floats:
        """A row for each of the first `n` futures."""
        paths, digits = np.empty((n, len(self.ranks))), _digits(n)
        for start in range(0, len(self.ranks), TEMPLATES):  # so that the working memory stays small
            at = slice(start, start + TEMPLATES)
            positions = np.interp(self._levels(at, digits), LEVELS, np.arange(len(LEVELS)))
            under = positions.astype(int)
            low, high = (np.take_along_axis(self.quantiles[at], under + i, 1) for i in (0, 1))
            spikes = self.spikes[at][:, digits[0]]
            paths[:, at] = np.where(
                np.isnan(spikes), low + (high - low) * (positions - under), spikes
            ).T
        return np.maximum.accumulate(paths, axis=1) if self.is_meter else paths

    def chances(self, low: float, high: float) -> Floats:
        """The share of the futures that have left this range by each step.

        It is at least the chance of being outside at one step, which may be too small to count.
        """
        chances, has_left = np.empty(len(self.ranks)), np.zeros(COUNTED, bool)
        _count(self.quantiles, self.ranks, self.spikes, low, high, _COUNTED, has_left, chances)
        return np.minimum(chances.round(12), 1)

    def _levels(self, at: slice, digits: Ints) -> Singles:
        ranks = self.ranks[at].astype(np.float32)
        levels: Singles = ((ranks + 0.5) / TEMPLATES**3)[:, digits[2]]
        levels += (ranks / TEMPLATES**2)[:, digits[1]]
        levels += (ranks / TEMPLATES)[:, digits[0]]
        return levels


def _digits(n: int) -> Ints:
    """The three templates of each future. Those that follow one another lie far apart."""
    turn, first = np.divmod(np.arange(n), TEMPLATES)
    digits = first * 39, first * 53 + turn * 25 + 1, first * 3 + turn * 11 + turn // TEMPLATES + 2
    return np.remainder(digits, TEMPLATES, dtype=np.int64)


_COUNTED = _digits(COUNTED)


@inlined
def _beyond(quantiles: Floats, limit: float, side: int) -> float:
    """The chance of being above a limit or, if the `side` is -1, below it."""
    ordered, within = quantiles[::side], 0
    for quantile in ordered:
        within += side * quantile <= side * limit
    if not 0 < within < len(LEVELS):
        return 0.0 if within else 1.0
    lower, upper, below = ordered[within - 1], ordered[within], LEVELS[within - 1]
    return float(1 - (below + (LEVELS[within] - below) * (limit - lower) / (upper - lower)))


@kernel
def _count(
    quantiles: Floats,
    ranks: NDArray[np.uint8],
    spikes: Floats,
    low: float,
    high: float,
    digits: Ints,
    has_left: Flags,
    chances: Floats,
) -> None:
    count, chance = 0, 0.0
    for step in range(len(chances)):
        over, under = _beyond(quantiles[step], high, 1), _beyond(quantiles[step], low, -1)
        rank, spike = ranks[step], spikes[step]
        for future in range(len(has_left)):
            first, second, third = digits[0, future], digits[1, future], digits[2, future]
            level = (rank[first] * TEMPLATES + rank[second]) * TEMPLATES + rank[third] + 0.5
            is_out = (level > (1 - over) * TEMPLATES**3) | (level < under * TEMPLATES**3)
            is_out |= (spike[first] > high) | (spike[first] < low)
            count += is_out > has_left[future]
            has_left[future] |= is_out
        chances[step] = chance = max(chance, count / len(has_left), over + under)
