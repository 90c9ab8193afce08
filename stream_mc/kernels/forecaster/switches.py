"""What the signal does at once when an input switches, as a set point or a timetable does.

Such moments are too rare and too large for the linear models, and come while all is still.
"""

import numpy as np

from stream_mc._common.arrays import Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.forecaster.track import LARGEST, ago
from stream_mc.kernels.scale import clip

NONE = -1
LEAP = 8.0
"""A change of so many scales is a switch. So is any change after a repeat."""
SWITCH_MEMORY = 8.0
LEAST_SAVED = 0.5
"""The share of the error at its switches that an input must save, to be followed."""

SWITCH = np.dtype(
    [
        ("gain", "f8"),  # the signal's change over the input's
        ("count", "f8"),
        ("error", "f8"),  # the mean absolute error at switches, by that gain
        ("error_without", "f8"),
    ]
)


@inlined
def _size(track: Record) -> float:
    """The input's last change if that was a switch, or else 0."""
    change = ago(track, 1) - ago(track, 2)
    return change if ago(track, 2) == ago(track, 3) or abs(change) > LEAP * track.scale else 0.0


@inlined
def best(inputs: Records, tracks: Records) -> int:
    """The input to follow, of those that switch now, or NONE."""
    chosen, least = NONE, 1 - LEAST_SAVED
    for i in range(len(inputs)):
        switch = inputs[i].switch
        if _size(tracks[i]) and switch.error < least * switch.error_without:
            chosen, least = i, switch.error / switch.error_without
    return chosen


@inlined
def response(switch: Record, track: Record) -> float:
    return clip(switch.gain * _size(track), LARGEST)


@inlined
def learn(switch: Record, track: Record, change: float, error_without: float) -> None:
    """Take the signal's `change`, in its own terms."""
    if _size(track):
        switch.count = min(switch.count + 1, SWITCH_MEMORY)
        error = abs(change - response(switch, track))
        switch.error += (error - switch.error) / switch.count
        switch.error_without += (abs(error_without) - switch.error_without) / switch.count
        switch.gain += (clip(change / _size(track), LARGEST) - switch.gain) / switch.count
