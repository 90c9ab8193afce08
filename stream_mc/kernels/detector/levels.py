"""A control chart: whether a signal's smoothed level has left its baseline, and stays away.

    mean      ← mean + SMOOTHING · (y − mean)
    tolerance = limit · spread · (3 + wander) / 4

`spread` is the mean of |mean − baseline|. `wander` is that spread over what the noise alone would
give, so a temperature that drifts is allowed far more than a flow that holds its level. The same
chart watches a channel, what its relation leaves unexplained, and what its cycle does.
"""

import math

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector.evidence import DIGITS, FIRST_JUDGED, SMALLEST
from stream_mc.kernels.scale import clip

SMOOTHING = 1 / 8
LASTING = 512
"""A shift that has lasted this long is the new normal."""
RETURN = 0.75
"""A shift ends within this share of the tolerance."""
FARTHEST = 4.0
"""A sample counts as no more tolerances away than this, so that no single one makes a shift."""
MOST_WANDER = 32.0
DITHER = 8.0
"""A mean can tell less than a sensor's last digit, once the noise is a DITHERth of that digit."""

CHART = np.dtype(
    [
        ("count", "i8"),  # samples since the chart began
        ("last", "f8"),
        ("mean", "f8"),
        ("baseline", "f8"),
        ("spread", "f8"),
        ("noise", "f8"),  # the mean size of a step
        ("tolerance", "f8"),
        ("shifted", "i8"),  # 1 while the mean is away
        ("held", "i8"),  # samples away, less those back since
    ]
)


@inlined
def _bounded(chart: Record, y: float) -> float:
    bounded: float = chart.baseline + clip(y - chart.baseline, FARTHEST * chart.tolerance)
    return bounded if chart.count >= FIRST_JUDGED else y


@inlined
def excess(chart: Record, y: float) -> float:
    """How many tolerances from the baseline `y` takes the mean. A NaN takes it none."""
    if chart.count < FIRST_JUDGED or not math.isfinite(y):
        return 0.0
    mean = chart.mean + SMOOTHING * (_bounded(chart, y) - chart.mean)
    distance: float = abs(mean - chart.baseline) / chart.tolerance
    return distance / RETURN if chart.shifted else distance


@inlined
def restart(chart: Record) -> None:
    chart.count = chart.shifted = chart.held = 0


@inlined
def follow(chart: Record, y: float, is_away: bool, span: float) -> None:
    """Learn a sample into running means over `span`. A shift moves no baseline or spread."""
    if chart.count == 0:
        chart.last = chart.mean = chart.baseline = y
        chart.spread = chart.noise = 0.0
    y = _bounded(chart, y)
    chart.mean += SMOOTHING * (y - chart.mean)
    chart.count += 1
    rate, distance = 1 / min(chart.count, span), abs(chart.mean - chart.baseline)
    if not is_away:
        chart.baseline += rate * (chart.mean - chart.baseline)
        chart.spread += rate * (distance - chart.spread)
    chart.noise += rate * (abs(y - chart.last) - chart.noise)
    chart.last, chart.shifted = y, int(is_away)
    chart.held = chart.held + 1 if is_away else max(chart.held - 1, 0)


@inlined
def tolerate(chart: Record, limit: float, quantum: float) -> None:
    """Set the tolerance, which stands still during a shift."""
    if not chart.shifted:
        from_noise = chart.noise * math.sqrt(SMOOTHING / (2 - SMOOTHING) / 2)
        wander = min(max(chart.spread / (from_noise + SMALLEST), 1.0), MOST_WANDER)
        least = max(DIGITS * quantum - DITHER * chart.noise, SMALLEST)
        chart.tolerance = max(limit * chart.spread * (3 + wander) / 4, least)


@inlined
def accept(chart: Record, lasting: float, widest: float) -> None:
    """Begin again after a lasting shift, or if garbage has taken the spread past `widest`."""
    if chart.held >= lasting or not chart.spread <= widest:
        restart(chart)
