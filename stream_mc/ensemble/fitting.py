"""Fitting the calibrator to the errors that the weighed members made in a rehearsal."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Records
from stream_mc.ensemble import calibrator, combiner
from stream_mc.ensemble.calibrator import LARGEST_MISS, OCTAVE
from stream_mc.ensemble.combiner import ACTIVITY
from stream_mc.ensemble.rehearsal import FEW, OCTAVES, TIERS, Rehearsal, independent
from stream_mc.ensemble.shape import shape_of
from stream_mc.ensemble.views import Members
from stream_mc.ensemble.weighing import best_share
from stream_mc.kernels.forecaster.layout import NEAR

GROWTH = 1.27
"""Of the errors in an octave, where the past does not show it."""
OPTIMISM = 0.1
"""Errors that were fitted to are too small, by this share of what they have grown with the step."""
LATELY = 0.01
"""The share of the past whose errors show whether the signal has become harder."""
LATELY_PULL = 4.0
"""As if by so many errors, a widening is pulled towards none."""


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
            octaves["shape"][first:] = shape_of(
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
    count = independent(weights[: len(rehearsal.groups[0])])
    return float(1 + max(ratio - 1.05, 0) * count / (count + LATELY_PULL))
