"""A cycle's usual shape. The model takes it as an input that is known ahead."""

import math

import numpy as np

from stream_mc._common.arrays import Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.scale import clip

MAX_PERIOD = 10**9
MAX_SLOTS = 2048
"""A longer period has several samples a slot, and is read off between the slots."""
CYCLES = 5.0

SLOT = np.dtype([("value", "f8"), ("count", "f4")])


@inlined
def usual(profile: Records, period: int, phase: int) -> float:
    """The profile at a phase, or NaN while it has no value there."""
    slots = len(profile)
    if slots == period:
        return profile[phase].value if profile[phase].count else math.nan
    position = (phase + 0.5) * slots / period + (slots - 0.5)
    before, after = profile[int(position) % slots], profile[(int(position) + 1) % slots]
    if not (before.count and after.count):
        return math.nan
    value: float = before.value + (after.value - before.value) * (position - int(position))
    return value


@inlined
def learn(profile: Records, period: int, phase: int, y: float, limit: float) -> None:
    """Move a slot towards `y`, as if that were at most `limit` away."""
    slot = profile[phase * len(profile) // period]
    slot.count = min(slot.count + 1, CYCLES * period / len(profile))
    slot.value = y if slot.count == 1 else slot.value + clip(y - slot.value, limit) / slot.count
