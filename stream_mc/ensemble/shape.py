"""The shape of a rehearsal's errors, each over its scale, as far as so few errors can show it."""

import numpy as np

from stream_mc._common.arrays import Flags, Floats
from stream_mc.ensemble.calibrator import LAPLACE, LEVELS
from stream_mc.ensemble.rehearsal import Rehearsal, independent

SHAPE_PULL = 24.0
"""As if by so many errors, the shape is pulled towards Laplace's."""
ALIKE = 2
"""So many of the samples that were forecast tell as much of the shape as one independent error."""
CLEAR_BIAS = 3.0
"""In standard errors. The combiner's soft median stays a little above a load that is mostly off."""
FEWEST_BEYOND = 3
BY_CHANCE = 8
"""An error may lie so many of LEVELS further out than its rank suggests."""

_MEDIAN = len(LEVELS) // 2


def shape_of(scaled: Floats, rehearsal: Rehearsal, is_scored: Flags) -> Floats:
    """Their quantiles at LEVELS, less their median unless that is clearly not 0.

    A sample counts once, from however many origins it was forecast.
    """
    targets = (rehearsal.queries["origin"] + rehearsal.queries["step"])[is_scored]
    targets -= targets.min()
    errors, counts = scaled[is_scored], np.bincount(targets)
    order, samples = np.argsort(errors, kind="stable"), np.count_nonzero(counts)
    weights = 1 / counts[targets[order]]
    shape = np.interp(LEVELS, (weights.cumsum() - weights / 2) / weights.sum(), errors[order])
    beyond, bias = np.minimum(LEVELS, 1 - LEVELS) * float(samples), shape[_MEDIAN]
    origins = independent(rehearsal.importance[rehearsal.groups[0]])
    shape = without_chance_skew(_with_tails(shape - bias, beyond), beyond)
    shape += _shrunk(bias, CLEAR_BIAS * CLEAR_BIAS / origins)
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
    """Two tails that differ by no more than chance share their errors.

    A quantile's standard error is a tail's scale over the root of the errors `beyond` it. The
    lighter tail gives the scale, so that spikes to one side do not pass for chance.
    """
    even = (shape - shape[::-1]) / 2
    skew = shape - even
    scales = (abs(even) - abs(skew)) / np.maximum(abs(LAPLACE), 1e-9)
    kept = even + _shrunk(skew, np.square(scales) / np.maximum(beyond, FEWEST_BEYOND))
    kept[_MEDIAN:] = np.maximum.accumulate(kept[_MEDIAN:])
    kept[_MEDIAN::-1] = np.minimum.accumulate(kept[_MEDIAN::-1])
    return kept


def _shrunk(estimate: Floats, variance: Floats | float) -> Floats:
    """James and Stein's: 0 within a standard error, and nearly all of it far outside."""
    return estimate * np.maximum(1 - variance / (np.square(estimate) + 1e-30), 0)
