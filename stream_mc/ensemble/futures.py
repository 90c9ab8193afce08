"""Whole futures, whose quantiles at each step are the forecast's own.

A future is a level at each step, looked up among that step's quantiles. How its levels hang
together from step to step comes from the ranks of TEMPLATES paths. A future's first digit, to that
base, is the rank of one template and its further digits are those of others, so a few templates
reach far into the tails, and nothing is left to chance.

A beat that is sure to come, at an unsure time, is more than one step's quantiles can show. So a
future also keeps the spikes of its first template.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Ints, Singles
from stream_mc.ensemble.calibrator import LEVELS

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
        for at in self._parts():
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
        over = 1 - _level_of(self.quantiles, high)
        under = 1 - _level_of(-self.quantiles[:, ::-1], -low)
        first, digits = np.full(COUNTED, len(over)), _digits(COUNTED)
        for at in self._parts():
            left = np.flatnonzero(first == len(over))
            levels = self._levels(at, digits[:, left])
            is_out = (levels > 1 - over[at, None]) | (levels < under[at, None])
            is_out |= ((self.spikes[at] > high) | (self.spikes[at] < low))[:, digits[0, left]]
            first[left] = np.where(is_out.any(axis=0), at.start + is_out.argmax(axis=0), len(over))
        counted = np.bincount(first, minlength=len(over) + 1)[:-1].cumsum() / COUNTED
        return np.minimum(np.maximum.accumulate(np.maximum(counted, over + under)).round(12), 1)

    def _parts(self) -> list[slice]:
        """Of the steps, so that the working memory stays small."""
        return [slice(i, i + TEMPLATES) for i in range(0, len(self.ranks), TEMPLATES)]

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


def _level_of(quantiles: Floats, limit: float) -> Floats:
    """For each row, the chance of being at the limit or under it."""
    if limit == math.inf:
        return np.ones(len(quantiles))
    under = (quantiles <= limit).sum(axis=1)
    i, rows = under.clip(1, len(LEVELS) - 1), np.arange(len(quantiles))
    lower, upper = quantiles[rows, i - 1], quantiles[rows, i]
    with np.errstate(all="ignore"):
        level = LEVELS[i - 1] + (LEVELS[i] - LEVELS[i - 1]) * (limit - lower) / (upper - lower)
    return np.where(under == 0, 0.0, np.where(under == len(LEVELS), 1.0, level))
