"""Rows without their moving level and their cycle.

A regression on these gives an input no credit for merely having the signal's drift or its day.
"""

import math
from dataclasses import dataclass

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Ints
from stream_mc.kernels.compiler import kernel


@dataclass
class Anomalies:
    is_real: Flags
    """The other samples count for nothing, and their anomalies are 0."""
    slots: Ints
    """Of each sample, in the cycle."""
    reach: int
    """Of the level, to each side."""
    whitening: float = 0.0
    """The share of each anomaly that is taken from the next, which would repeat it anyway."""
    cycle_taken: float = 1.0
    """The share of the cycle that is taken away."""

    def __call__(self, rows: Floats) -> Floats:
        return self.with_cycle(rows)[0]

    def with_cycle(self, rows: Floats) -> tuple[Floats, Floats]:
        """The cycle is that of the last row."""
        shares = 1 / np.maximum(np.bincount(self.slots, self.is_real), 1)
        anomalies, cycle = np.empty(rows.shape), np.empty(len(shares))
        own = self.is_real, self.slots, shares, self.reach, float(self.whitening), self.cycle_taken
        _take_anomalies(np.require(rows, float, ["C", "W"]), *own, cycle, anomalies)
        return anomalies, cycle


@kernel
def _take_anomalies(
    rows: Floats,
    is_real: Flags,
    slots: Ints,
    shares: Floats,
    reach: int,
    whitening: float,
    cycle_taken: float,
    cycle: Floats,
    anomalies: Floats,
) -> None:
    n = len(is_real)
    for i in range(len(rows)):
        row, out, total, count, before = rows[i], anomalies[i], 0.0, 0, math.nan
        for slot in range(len(cycle)):
            cycle[slot] = 0
        for t in range(-reach, n):
            if t + reach < n and is_real[t + reach]:
                total, count = total + row[t + reach], count + 1
            if t > reach and is_real[t - reach - 1]:
                total, count = total - row[t - reach - 1], count - 1
            if t >= 0 and is_real[t]:
                out[t] = row[t] - total / count
                cycle[slots[t]] += out[t] * shares[slots[t]]
        for t in range(n):
            value = out[t] - cycle_taken * cycle[slots[t]] if is_real[t] else math.nan
            change = value - whitening * before if whitening else value
            out[t], before = 0.0 if math.isnan(change) else change, value
