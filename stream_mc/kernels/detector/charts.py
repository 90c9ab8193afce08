"""A control chart: whether a signal's smoothed level has left its baseline, and stays away.

    mean      ← mean + SMOOTHING · (y − mean)
    tolerance = limit · spread · (3 + wander) / 4

`spread` is the mean of |mean − baseline|. `wander` is that spread over what the noise alone would
give, so a temperature that drifts is allowed far more than a flow that holds its level. One chart
watches a channel, and another what its relation leaves unexplained.
"""

import math

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.detector.layout import OUTLIER, RETURN, SHORT_WINDOW, WARM_UP
from stream_mc.kernels.scale import clip

SMOOTHING = 2 / SHORT_WINDOW
"""The fading mean is then as old as that of the short window."""


@inlined
def _bounded(chart: Record, y: float) -> float:
    """So that no single sample makes a shift."""
    bounded: float = chart.baseline + clip(y - chart.baseline, OUTLIER * chart.tolerance)
    return bounded if chart.count >= WARM_UP else y


@inlined
def excess(chart: Record, y: float) -> float:
    """How many tolerances from the baseline `y` takes the mean. A NaN takes it none."""
    if chart.count < WARM_UP or not math.isfinite(y):
        return 0.0
    mean = chart.mean + SMOOTHING * (_bounded(chart, y) - chart.mean)
    return float(abs(mean - chart.baseline) / chart.tolerance / (RETURN if chart.is_shifted else 1))


@kernel
def follow(chart: Record, y: float, is_held: bool, span: float, limit: float, digit: float) -> None:
    """Take a sample. It moves the baseline and the tolerance unless it `is_held`."""
    if chart.count == 0:
        chart.last = chart.mean = chart.baseline = y
        chart.spread = chart.noise = 0.0
    y = _bounded(chart, y)
    chart.mean += SMOOTHING * (y - chart.mean)
    if not is_held or chart.count < WARM_UP:
        chart.count += 1
        rate = 1 / min(chart.count, span)
        chart.spread += rate * (abs(chart.mean - chart.baseline) - chart.spread)
        chart.baseline += rate * (chart.mean - chart.baseline)
        chart.noise += rate * (abs(y - chart.last) - chart.noise)
        from_noise = chart.noise * math.sqrt(SMOOTHING / (2 - SMOOTHING) / 2)
        wander = max(chart.spread / (from_noise + 1e-300), 1.0)
        least = digit - chart.noise / SMOOTHING  # noise lets a mean tell less than the last digit
        chart.tolerance = max(limit * chart.spread * (3 + wander) / 4, least, 1e-300)
    chart.last = y
