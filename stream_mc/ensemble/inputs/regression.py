"""A robust ridge regression that takes a group of features only if it helps on rows left out.

Its sums and Cholesky factors are its own, since a library's round as the CPU does.
"""

import math
from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.lanes import load, total

Name = TypeVar("Name", bound=Hashable)

FOLDS = 4
MOST_FEATURES = 320
RIDGE = 20.0
"""The pull of the gains towards 0, in squares of the usual error."""
LEAST_ROWS = 12.0
"""A group must save the squared errors of so many independent rows. Many are tried, and at 8 some
useless ones get in."""
HUBER = 2.0
"""Errors of over so many usual ones count by their size, and not by its square."""
_WIDTH = 16


def regress(
    target: Floats, groups: Mapping[Name, Floats], weights: Floats, block: int
) -> tuple[dict[Name, Floats], float]:
    """The gains of the groups that were taken, and how much more they lose on rows left out.

    A group has a row for each feature. Those and the target should be of about the size 1. The
    folds take turns, `block` samples at a time.
    """
    turns = -(-len(target) // (FOLDS * block))
    places = np.arange(turns * FOLDS * block).reshape(turns, FOLDS, block).swapaxes(0, 1)
    padding = [(0, 0), (0, -turns * block % _WIDTH)]
    places = np.pad(places.reshape(FOLDS, -1), padding, constant_values=len(target))
    gains: dict[Name, Floats] = {}
    for _ in range(2):  # the second time, the weights know which rows can be explained
        errors = target - sum(combined(own, groups[name]) for name, own in gains.items())
        sizes = abs(errors)
        usual = max(np.median(sizes[weights > 0]), sizes.mean() / 2, 1e-4)
        roots = np.sqrt(weights / np.maximum(sizes / (HUBER * usual), 1))
        count = _independent(errors * roots, block)
        gains, optimism = _select(target, groups, roots, places, RIDGE * usual * usual, count)
    return gains, optimism


def combined(gains: Floats, rows: Floats) -> Floats:
    """gains · rows, with the same bits however many columns there are."""
    sums = np.zeros(rows.shape[1])
    _add_up(gains, np.require(rows, float, ["C", "W"]), sums)
    return sums


def _independent(errors: Floats, block: int) -> float:
    """How many independent errors these are worth, as the sums of their blocks show."""
    sums = np.r_[0, errors.cumsum()]
    spread = np.square(sums[block:] - sums[:-block]).mean() / block
    return float(
        np.count_nonzero(errors) / max(spread / (np.square(errors).mean() + 1e-300), 1) + 1
    )


def _select(
    target: Floats,
    groups: Mapping[Name, Floats],
    roots: Floats,
    places: Ints,
    ridge: float,
    count: float,
) -> tuple[dict[Name, Floats], float]:
    most = min(sum(map(len, groups.values())), MOST_FEATURES) + 1
    rows, gains = np.empty((most, *places.shape)), np.zeros((FOLDS + 1, most))
    grams, factors = np.empty((2, FOLDS + 1, most, most))
    work, taken = (ridge, roots, places, rows, grams, factors, gains), {}
    stop, best, (loss, fitted) = 1, gains[FOLDS], _extend(target[None], 0, *work)
    for name, group in groups.items():
        fits = stop + len(group) <= most
        if fits and (losses := _extend(group, stop, *work))[0] < loss / (1 + LEAST_ROWS / count):
            taken[name], stop = slice(stop, stop + len(group)), stop + len(group)
            (loss, fitted), best = losses, gains[FOLDS].copy()
    return {name: best[at] for name, at in taken.items()}, min(loss / fitted, FOLDS)


@kernel
def _add_up(gains: Floats, rows: Floats, sums: Floats) -> None:
    for i in range(len(rows)):
        for t in range(len(sums)):
            sums[t] += gains[i] * rows[i, t]


@inlined
def _dot(first: Floats, second: Floats) -> float:
    sums = load(first, _WIDTH) * 0
    for i in range(0, len(first), _WIDTH):
        sums += load(first[i:], _WIDTH) * load(second[i:], _WIDTH)
    return float(total(sums))


@inlined
def _solve(
    gram: Floats, factor: Floats, gains: Floats, first: int, stop: int, ridge: float
) -> None:
    """Add rows to a Cholesky factor, and find the gains. The index 0 is that of the target."""
    for i in range(max(first, 1), stop):
        for j in range(1, i + 1):
            left = gram[i, j] + (ridge + 1e-9 * gram[i, i]) * (i == j)
            for k in range(1, j):
                left -= factor[i, k] * factor[j, k]
            factor[i, j] = left / factor[j, j] if j < i else math.sqrt(left)
        left = gram[i, 0]
        for k in range(1, i):
            left -= factor[i, k] * factor[k, 0]
        factor[i, 0] = left / factor[i, i]
    for i in range(1, stop):
        gains[i] = factor[i, 0]
    for i in range(stop - 1, 0, -1):
        gains[i] /= factor[i, i]
        for k in range(1, i):
            gains[k] -= factor[i, k] * gains[i]
    gains[0] = -1


@kernel
def _extend(
    group: Floats,
    first: int,
    ridge: float,
    roots: Floats,
    places: Ints,
    rows: Floats,
    grams: Floats,
    factors: Floats,
    gains: Floats,
) -> tuple[float, float]:
    """Put a group at the feature `first`. Return the losses on rows left out, and on all.

    `grams`, `factors` and `gains` have one without each fold, and then one with them all.
    """
    stop = first + len(group)
    for i in range(first, stop):
        for fold in range(FOLDS):
            for k in range(places.shape[1]):
                t = places[fold, k]
                rows[i, fold, k] = group[i - first, t] * roots[t] if t < len(roots) else 0.0
        for j in range(i + 1):
            whole = 0.0
            for fold in range(FOLDS):
                grams[fold, i, j] = _dot(rows[i, fold], rows[j, fold])
                whole += grams[fold, i, j]
            for fold in range(FOLDS):
                grams[fold, i, j] = whole - grams[fold, i, j]
            grams[FOLDS, i, j] = whole
    left_out = fitted = 0.0
    for fold in range(FOLDS + 1):
        _solve(grams[fold], factors[fold], gains[fold], first, stop, ridge)
        for i in range(stop):
            for j in range(i + 1):
                product = gains[fold, i] * gains[fold, j] * (1 + (j < i))
                left_out += product * (grams[FOLDS, i, j] - grams[fold, i, j])
                fitted += product * grams[FOLDS, i, j] * (fold == FOLDS)
    floor = 1e-9 * grams[FOLDS, 0, 0] + 1e-300  # an exact fit leaves only rounding
    return max(left_out, floor), max(fitted, floor)
