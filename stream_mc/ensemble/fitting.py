"""Fitting the calibrator to the errors that the weighed members made in a rehearsal."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Records
from stream_mc.ensemble import calibrator, combiner
from stream_mc.ensemble.calibrator import LAPLACE, LARGEST_MISS, LEVELS, OCTAVE
from stream_mc.ensemble.combiner import ACTIVITY
from stream_mc.ensemble.rehearsal import FEW, OCTAVES, TIERS, Rehearsal
from stream_mc.ensemble.views import Members
from stream_mc.ensemble.weighing import best_share
from stream_mc.kernels.forecaster.layout import NEAR

GROWTH = 1.27
"""Of the errors in an octave, where the past does not show it."""
OPTIMISM = 0.1
"""Errors that were fitted to are too small, by this share of what they have grown with the step."""
LATELY = 0.01
"""The share of the past whose errors show whether the signal has become harder."""
SHAPE_PULL, LATELY_PULL = 24.0, 4.0
"""As if by so many errors, the shape is pulled towards Laplace's, and a widening towards none."""
ALIKE = 4
"""So many of the samples that were forecast tell as much of the shape as one independent error."""
FEWEST_BEYOND = 3
BY_CHANCE = 8
"""An error may lie so many of LEVELS further out than its rank suggests."""

_MEDIAN = len(LEVELS) // 2


@dataclass
class Fit:
    octaves: Records
    near_error: float
    """The mean absolute error two steps ahead, in scales."""


def fit(members: Members, rehearsal: Rehearsal) -> Fit:
    past, queries = members.past, rehearsal.queries
    (mixtures, misses), is_scored = members.weigh(rehearsal), rehearsal.is_tame.copy()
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
    return Fit(octaves, near_error)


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
        leads, prior = mixtures["lead"][tried], min(4 / OCTAVES[k], 0.5)
        pull = 2 * abs(leads).sum() / max(len(tried), 1)
        octaves["lead"][k] = lead = best_share(
            leads, misses[tried], np.ones(len(tried)), prior, pull
        )
        misses[rows] -= lead * mixtures["lead"][rows]
        if len(tried) >= FEW and OCTAVES[k] <= 2 * NEAR:  # only those are like a real forecast
            is_scored[rows] = is_tried[rows]
        else:
            scored = rows
        own = mixtures["predictors"][scored], misses[scored], rehearsal.importance[scored]
        sizes.append(calibrator.fit_gains(*own, octaves["gains"][k]))
    seen = math.sqrt(min(max(sizes[-1] / sizes[-3], 1), 2)) if len(sizes) > 2 else GROWTH
    for k in range(len(sizes), len(OCTAVES)):
        octaves[k] = octaves[k - 1]
        octaves["gains"][k][:, combiner.IS_FIXED] *= (seen + GROWTH) / 2
    grown = 1 - sizes[0] / np.maximum(sizes, sizes[0]).take(np.arange(len(OCTAVES)), mode="clip")
    return octaves, sizes[0], 1 + OPTIMISM * grown


def _lately(scaled: Floats, rehearsal: Rehearsal, octaves: int) -> float:
    """How much larger the latest errors were than the rest, if clearly. A few say little."""
    rows = np.concatenate(rehearsal.groups[:octaves])
    sizes, ages = np.minimum(abs(scaled[rows]), LARGEST_MISS), rehearsal.ages[rows]
    usual, weights = np.sqrt(rehearsal.importance[rows]), 1 / np.square(1 + ages / LATELY)
    ratio = ((sizes * weights).sum() / weights.sum() + 0.01) / (
        (sizes * usual).sum() / usual.sum() + 0.01
    )
    count = _independent(weights[: len(rehearsal.groups[0])])
    return float(1 + max(ratio - 1.05, 0) * count / (count + LATELY_PULL))


def _independent(weights: Floats) -> float:
    """How many equal weights would be worth as much."""
    return float(np.square(weights.sum()) / np.square(weights).sum())


def _shape(scaled: Floats, rehearsal: Rehearsal, is_scored: Flags) -> Floats:
    """Their quantiles at LEVELS, less their median.

    A sample counts once, from however many origins it was forecast.
    """
    targets = (rehearsal.queries["origin"] + rehearsal.queries["step"])[is_scored]
    targets -= targets.min()
    errors, counts = scaled[is_scored], np.bincount(targets)
    order, samples = np.argsort(errors, kind="stable"), np.count_nonzero(counts)
    weights = 1 / counts[targets[order]]
    shape = np.interp(LEVELS, (weights.cumsum() - weights / 2) / weights.sum(), errors[order])
    beyond = np.minimum(LEVELS, 1 - LEVELS) * float(samples)
    shape = without_chance_skew(_with_tails(shape - shape[_MEDIAN], beyond), beyond)
    origins = _independent(rehearsal.importance[rehearsal.groups[0]])
    pull = SHAPE_PULL / (SHAPE_PULL + max(origins, samples / ALIKE))
    pulled: Floats = (1 - pull) * shape + pull * LAPLACE
    return pulled


def _with_tails(shape: Floats, beyond: Floats) -> Floats:
    """Where fewer than FEWEST_BEYOND errors lie `beyond` a level, a tail falls exponentially.

    The longer tail still reaches out to those few, if they are too large to have come from it.
    In the other, such errors are mostly those of forecasts that echoed a spike.
    """
    seen = max(int(np.count_nonzero(beyond[:_MEDIAN] >= FEWEST_BEYOND)), 4)
    back, tails = min(seen, 6), abs(np.array([shape[_MEDIAN::-1], shape[_MEDIAN:]]))
    longest = tails.max()
    for tail in tails:
        slope = min((tail[seen] - tail[seen - back]) / back, tail[seen] / seen)
        reach = (tail[seen:] - slope * BY_CHANCE) * (tail[-1] == longest)
        tail[seen:] = np.maximum(tail[seen] + slope * np.arange(len(reach)), reach)
    return np.concatenate([-tails[0, :0:-1], tails[1]])


def without_chance_skew(shape: Floats, beyond: Floats) -> Floats:
    """Two tails that differ by no more than chance share their errors, as James and Stein would.

    A quantile's standard error is a tail's scale over the root of the errors `beyond` it. The
    lighter tail gives the scale, so that spikes to one side do not pass for chance.
    """
    even = (shape - shape[::-1]) / 2
    skew = shape - even
    scales = (abs(even) - abs(skew)) / np.maximum(abs(LAPLACE), 1e-9)
    variances = np.square(scales) / np.maximum(beyond, FEWEST_BEYOND)
    kept: Floats = even + skew * np.maximum(1 - variances / (np.square(skew) + 1e-30), 0)
    kept[_MEDIAN:] = np.maximum.accumulate(kept[_MEDIAN:])
    kept[_MEDIAN::-1] = np.minimum.accumulate(kept[_MEDIAN::-1])
    return kept
