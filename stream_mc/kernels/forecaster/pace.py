"""A signal that is present only every so often, among samples that are missing by design.

The model then takes one step for each `stride` samples, or it would never see two in a row.
"""

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined

MAX_STRIDE = 4096
WINDOW = 16
"""The stride is the least spacing among this many real samples, and those since."""

PACE = np.dtype([("stride", "i8"), ("least", "i8"), ("latest", "i8")])


@inlined
def stride(pace: Record) -> int:
    length: int = min(max(pace.stride, 1), MAX_STRIDE)
    return length


@inlined
def steps_missed(pace: Record, now: int) -> int:
    """How many steps lie between the latest real sample and the time `now`."""
    missing = max(now - pace.latest - 1, 0)
    steps: int = (
        missing if pace.stride <= 1 else max(missing - stride(pace) // 2, 0) // stride(pace)
    )
    return steps


@inlined
def learn(pace: Record, now: int, samples: int) -> None:
    """Take a real sample at the time `now`, after `samples` others."""
    spacing = now - pace.latest if samples else MAX_STRIDE
    pace.least = min(pace.least, spacing) if samples % WINDOW else spacing
    pace.stride = pace.least if samples % WINDOW == WINDOW - 1 else min(pace.stride, spacing)
    pace.latest = now
