"""Fitting the combiner and the calibrator to the errors of a rehearsal."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Records
from stream_mc.ensemble import calibrator, combiner
from stream_mc.ensemble.calibrator import LAPLACE, LEVELS, OCTAVE
from stream_mc.ensemble.combiner import (
    ACTIVITY,
    MIXTURE,
    PREDICTORS,
    SPREAD,
    Weights,
    mixed,
    polled,
)
from stream_mc.ensemble.members import COUNT, HAS_PATHS, LANES, LAST_VALUE, LINE_OF, MEMBERS
from stream_mc.ensemble.past import Past
from stream_mc.ensemble.rehearsal import FEW, OCTAVES, TIERS, Rehearsal
from stream_mc.kernels.forecaster.layout import NEAR

WEIGHT_PULL = 64.0
"""As if by so many forecasts, weights are pulled towards 1 / (the member's mean error)⁴."""
TOLERANCE = 4.0
"""A member's weight is halved where its misfit is this many times its usual one."""
LEAST_SEARCHED = 0.08
"""A search that earns less of the weight than this is not worth its time."""
GROWTH = 1.27
"""Of the errors in an octave, where the past does not show it."""
OPTIMISM = 0.1
"""Errors that were fitted to are too small, by this share of what they have grown with the step."""
LATELY = 0.01
"""The share of the past whose errors show whether the signal has become harder."""
SHAPE_PULL = 8.0

_IS_SEARCH, _NEEDS_CYCLE, _IS_DEAR = (
    np.array([getattr(MEMBERS[line], name) for line in LINE_OF])
    for name in ("is_search", "needs_cycle", "is_dear")
)
_PRIOR_GAINS = np.where(np.arange(PREDICTORS) == SPREAD, 0.3, 0.1).astype(np.float32)


@dataclass
class Fit:
    weights: Weights
    octaves: Records
    near_error: float
    """The mean absolute error two steps ahead, in scales."""
    spiky_from: int
    """The first octave at which like moments told clearly more than any level or trend."""


def fit(past: Past, memory: Floats, rehearsal: Rehearsal) -> Fit:
    (weights, spiky_from), queries = _weights(past, memory, rehearsal), rehearsal.queries
    mixtures = np.empty(len(queries), MIXTURE)
    for first, stop in pairwise((0, *TIERS)):
        rows = (first <= rehearsal.octave) & (rehearsal.octave < stop)
        mixtures[rows] = mixed(
            past, memory, queries[rows], weights._replace(shares=weights.shares[:stop])
        )
    misses, is_scored = rehearsal.outcomes - mixtures["change"], rehearsal.is_tame.copy()
    wild = past.wild[: queries["origin"][-1] - past.frame["start"][0]]
    if wild.sum() > 2 and not past.frame["is_meter"][0]:  # then they may be expected again
        is_scored[:] = True
    octaves, near_error, optimism = _octaves(rehearsal, mixtures, misses, is_scored)
    lately = np.ones(len(OCTAVES))
    for first, stop in pairwise((0, *TIERS[:-1])):
        if not first or len(rehearsal.groups) > first:
            scaled = calibrator.standardised(queries, mixtures, octaves[:stop], misses)
            octaves["shape"][first:] = _shape(
                scaled, rehearsal, is_scored & (rehearsal.octave < stop)
            )
            lately[first:] = _lately(scaled, rehearsal, stop)
    octaves["gains"] *= (lately * optimism)[:, None, None]
    return Fit(weights, octaves, near_error, spiky_from)


def _octaves(
    rehearsal: Rehearsal, mixtures: Records, misses: Floats, is_scored: Flags
) -> tuple[Records, float, Floats]:
    """The leads and gains, the usual miss of the first, and how much wider each should be.

    It takes the leads out of `misses`, and leaves in `is_scored` only rows that it fitted to.
    """
    octaves, sizes = np.zeros(len(OCTAVES), OCTAVE), []
    octaves["busiest"] = 1.25 * mixtures["predictors"][:, 0, ACTIVITY].max() + 1 / NEAR
    is_tried = rehearsal.queries["anchor"] > 0
    for k, rows in enumerate(rehearsal.groups):
        scored = tried = rows[is_tried[rows]]
        octaves["lead"][k] = lead = _share(mixtures["lead"][tried], misses[tried], OCTAVES[k])
        misses[rows] -= lead * mixtures["lead"][rows]
        if len(tried) >= FEW and OCTAVES[k] <= 2 * NEAR:  # only those are like a real forecast
            is_scored[rows] = is_tried[rows]
        else:
            scored = rows
        own = mixtures["predictors"][scored], misses[scored], rehearsal.importance[scored]
        sizes.append(_fit_gains(*own, octaves["gains"][k]))
    seen = math.sqrt(min(max(sizes[-1] / sizes[-3], 1), 2)) if len(sizes) > 2 else GROWTH
    for k in range(len(sizes), len(OCTAVES)):
        octaves[k] = octaves[k - 1]
        octaves["gains"][k][:, combiner.IS_FIXED] *= (seen + GROWTH) / 2
    grown = 1 - sizes[0] / np.maximum(sizes, sizes[0]).take(np.arange(len(OCTAVES)), mode="clip")
    return octaves, sizes[0], 1 + OPTIMISM * grown


def _weights(past: Past, memory: Floats, rehearsal: Rehearsal) -> tuple[Weights, int]:
    is_far = OCTAVES[: len(rehearsal.groups), None] > NEAR
    are_used = np.zeros((len(is_far), LANES), bool)
    are_used[:, :COUNT] = (~_NEEDS_CYCLE | (past.frame["period"] > 0)) & (~_IS_DEAR | is_far)
    shares, spiky_from = np.zeros(are_used.shape, np.float32), len(OCTAVES)
    centres, misfits = polled(past, memory, rehearsal.queries, are_used[-1:].astype(np.float32))
    errors = centres - rehearsal.outcomes.astype(np.float32)[:, None]
    for k, rows in enumerate(rehearsal.groups):
        is_used, own = are_used[k], shares[k]
        own_errors, importance = errors[rows], rehearsal.importance[rows]
        sizes = (abs(own_errors) * importance[:, None]).sum(axis=0) + 1e-9
        with_paths, without = (sizes[is_used & kind].min() for kind in (HAS_PATHS, ~HAS_PATHS))
        spiky_from = min(spiky_from, k) if with_paths < 0.8 * without else spiky_from
        merits = is_used * np.square(np.square(np.minimum(sizes[is_used].min() / sizes, 1)))
        prior = (merits / merits.sum() + 1e-6 * is_used).astype(np.float32)
        combiner.fit_weights(own_errors, importance, prior, WEIGHT_PULL, own)
        earned = np.bincount(LINE_OF, own[:COUNT])[LINE_OF]
        own[:COUNT] *= ~_IS_SEARCH | (earned >= LEAST_SEARCHED)
        own[LAST_VALUE] += 0.005  # it never misfits, so it is the last resort
    tolerances = TOLERANCE * misfits[rehearsal.groups[0]].mean(axis=0) + 1e-6
    return Weights(shares, tolerances.astype(np.float32)), spiky_from


def _lately(scaled: Floats, rehearsal: Rehearsal, octaves: int) -> float:
    """How much larger the latest errors were than the rest, if clearly. A few say little."""
    rows = np.concatenate(rehearsal.groups[:octaves])
    sizes, ages = np.minimum(abs(scaled[rows]), 8), rehearsal.ages[rows]
    usual, weights = np.sqrt(rehearsal.importance[rows]), 1 / np.square(1 + ages / LATELY)
    ratio = ((sizes * weights).sum() / weights.sum() + 0.01) / (
        (sizes * usual).sum() / usual.sum() + 0.01
    )
    count = _independent(weights[: len(rehearsal.groups[0])])
    return float(1 + max(ratio - 1.05, 0) * count / (count + SHAPE_PULL))


def _share(leads: Floats, misses: Floats, step: int) -> float:
    """The share of the leads, from 0 to 1, that leaves the least absolute error."""
    shares = np.arange(21) / 20
    errors = abs(misses - shares[:, None] * leads).sum(axis=1)
    pull = 2 * abs(leads).sum() / max(len(leads), 1) + 1e-30
    return float(shares[np.argmin(errors + pull * np.square(shares - min(4 / step, 0.5)))])


def _fit_gains(predictors: Floats, misses: Floats, importance: Floats, gains: Floats) -> float:
    """Fill in the gains to both sides, and return the usual size of a miss.

    A side with few misses of its own borrows the other's. No miss counts for over eight usual ones.
    """
    sizes = abs(misses) + 1e-6
    sizes = np.minimum(sizes, 8 * sizes.mean())
    usual = float((sizes * importance).sum() / importance.sum())
    units = np.maximum(predictors.mean(axis=0), usual / 4)
    units[:, 0] = 1
    for side, is_own in enumerate([misses <= 0, misses > 0]):
        weights = importance * np.where(is_own, 1, 16 / (16 + np.count_nonzero(is_own)))
        own = predictors[:, side] / units[side]
        is_kept = (np.arange(PREDICTORS) == 0) | _is_telling(own, sizes, weights)
        x, y, w = (part.astype(np.float32) for part in (own * is_kept, sizes / usual, weights))
        calibrator.fit_gains(x, y, w, _PRIOR_GAINS, gains[side])
        gains[side] *= is_kept
    gains *= usual / units
    return usual


def _is_telling(predictors: Floats, sizes: Floats, weights: Floats) -> Flags:
    """Whether each goes with the sizes more than by chance, or there are too few to say."""
    shares = (weights / weights.sum())[:, None]
    x, y = (own - (own * shares).sum(axis=0) for own in (predictors, sizes[:, None]))
    products = x * y * shares
    is_plain = products.sum(axis=0) > 2.5 * np.sqrt(np.square(products).sum(axis=0))
    return np.asarray(is_plain | (_independent(weights) < FEW))


def _independent(weights: Floats) -> float:
    """How many equal weights would be worth as much."""
    return float(np.square(weights.sum()) / np.square(weights).sum())


def _shape(scaled: Floats, rehearsal: Rehearsal, is_scored: Flags) -> Floats:
    """Their quantiles at LEVELS. Past the third largest error, a tail falls off exponentially.

    A sample counts once, from however many origins it was forecast.
    """
    errors, importance = scaled[is_scored], rehearsal.importance[is_scored]
    targets = (rehearsal.queries["origin"] + rehearsal.queries["step"])[is_scored]
    order, middle = np.argsort(errors, kind="stable"), len(LEVELS) // 2
    _, sample, counts = np.unique(targets, return_inverse=True, return_counts=True)
    weights = (np.sqrt(importance) / counts[sample])[order]
    levels = (weights.cumsum() - weights / 2) / weights.sum()
    shape = np.asarray(np.interp(LEVELS, levels, errors[order]))
    seen = max(int(np.count_nonzero(LEVELS[:middle] * len(counts) >= 3)), 4)
    for side in (shape[middle:], shape[middle::-1]):
        back = min(seen, 6)
        slope = min((side[seen] - side[seen - back]) / back, (side[seen] - side[0]) / seen, key=abs)
        side[seen:] = side[seen] + slope * np.arange(len(side) - seen)
    pull = SHAPE_PULL / (SHAPE_PULL + _independent(rehearsal.importance[rehearsal.groups[0]]))
    pulled: Floats = (1 - pull) * (shape - shape[middle]) + pull * LAPLACE
    return pulled
