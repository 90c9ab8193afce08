"""What the past says about the next sample, as numbers without units."""

import numpy as np

from stream_mc._common.arrays import Floats, Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.forecaster.track import CHANGES, ERRORS, OUTLIER, ago, changes, level
from stream_mc.kernels.lanes import Lanes, load, maximum, minimum, store
from stream_mc.kernels.scale import clip

SPANS = np.array(
    [(1, 3), (1, 7), (3, 7), (1, 17), (7, 15), (9, 13), (15, 31), (17, 21), (21, 27), (31, 63)]
)
"""Each (a, b) stands for (y[t - a] - y[t - b]) / sqrt(b - a)."""
_SPAN_WEIGHTS = 1 / np.sqrt(SPANS[:, 1] - SPANS[:, 0])

# Places among the readings. The first FEATURES of them also enter the linear models.
FIRST_SPAN = CHANGES
FIRST_ERROR = FIRST_SPAN + len(SPANS)
LEVEL = FIRST_ERROR + ERRORS
UNIT = LEVEL + 1
FEATURES = 32
GUESS = FEATURES
SINCE_PEAK = GUESS + 1
READINGS = SINCE_PEAK + 1

# A unit is QUIET_UNIT scales, plus these shares of the last two changes and the usual error.
QUIET_UNIT = 0.45
CHANGE_SHARE = 0.14
ERROR_SHARE = 0.16
FEATURE_LIMIT = 3.0
PEAK_PACE = 0.25


def span(a: int, b: int) -> int:
    """The place among the readings of the change from y[t - b] to y[t - a]."""
    return a - 1 if b == a + 1 else FIRST_SPAN + int(SPANS.tolist().index([a, b]))


@inlined
def read(track: Record, readings: Floats) -> None:
    """Fill all but the GUESS, in scales.

    The UNIT is how large a step is to be expected here. The models work in units, so that what
    they learn of a small wave holds for a large one.
    """
    per_scale = 1 / track.scale
    store(readings, changes(track))
    for i in range(len(SPANS)):
        change = ago(track, SPANS[i, 0]) - ago(track, SPANS[i, 1])
        readings[FIRST_SPAN + i] = change * per_scale * _SPAN_WEIGHTS[i]
    store(readings[FIRST_ERROR:], load(track.errors, ERRORS))
    readings[LEVEL] = level(track)
    activity = CHANGE_SHARE * (abs(readings[0]) + abs(readings[1]))
    readings[UNIT] = clip(QUIET_UNIT + activity + ERROR_SHARE * track.error_size, OUTLIER)
    readings[SINCE_PEAK] = track.since_peak * PEAK_PACE


@inlined
def in_units(readings: Lanes, unit: float) -> Lanes:
    return minimum(maximum(readings * (1 / unit), -FEATURE_LIMIT), FEATURE_LIMIT)
