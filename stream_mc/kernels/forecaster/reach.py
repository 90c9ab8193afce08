"""Where the signal has been lately, by which a forecast that runs away is noticed.

Forecasts are fed back in to go further ahead, and in time that leads to a past that the signal
never had. The tables know nothing of it, and the forecast may grow without end.
"""

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import step
from stream_mc.kernels.forecaster.track import last, plausible_distance

CLOSING_RATE = 0.0001
"""How fast a range's ends close in on the signal."""
GROWTH_RATE = 0.004
MARGIN = 0.1
"""As a share of a range's width."""
VALUE_SLACK = 2.0
MEAN_SLACK = 0.2
"""In scales."""
TREND_SLACK = 2.0
FREE_STEPS = 16
"""So near, a forecast outside the ranges is better kept than brought back."""

_RANGE = np.dtype([("low", "f8"), ("high", "f8")])
REACH = np.dtype(
    [
        ("values", _RANGE),
        ("means", _RANGE),  # of the running mean, which shows a slow drift sooner
        ("growth", "f8"),  # how far a sample lies beyond `values`, on average
        ("home", "f8"),  # the running mean at the last real sample
    ]
)


@step
def _excess(usual: Record, value: float) -> float:
    excess: float = max(value - usual.high, usual.low - value)
    return excess


@step
def _include(usual: Record, value: float, limit: float) -> None:
    usual.high = value + min(max(usual.high - value, 0.0), limit) * (1 - CLOSING_RATE)
    usual.low = value - min(max(value - usual.low, 0.0), limit) * (1 - CLOSING_RATE)


@step
def learn(reach: Record, track: Record) -> None:
    """Take in the track's last sample, which is a real one."""
    limit = plausible_distance(track)
    excess = min(max(_excess(reach.values, last(track)), 0.0), 4 * track.scale)
    reach.growth += (excess - reach.growth) * max(GROWTH_RATE, 1 / track.samples)
    _include(reach.values, last(track), limit)
    _include(reach.means, track.mean, limit)
    reach.home = track.mean


@step
def _is_beyond(usual: Record, value: float, slack: float) -> bool:
    beyond: bool = _excess(usual, value) > MARGIN * (usual.high - usual.low) + slack
    return beyond


@step
def is_left(reach: Record, track: Record, steps: int) -> bool:
    """Whether a track has run away, after so many forecasts. A steady trend may go on."""
    if steps <= FREE_STEPS:
        return False
    steadiness = min(reach.growth / track.scale, 1.0)
    trend = TREND_SLACK * steadiness * reach.growth * steps
    return _is_beyond(reach.values, last(track), trend + VALUE_SLACK * track.scale) or _is_beyond(
        reach.means, track.mean, trend + MEAN_SLACK * track.scale
    )
