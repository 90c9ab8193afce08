"""Count tables of standardised errors, one for each of the horizons 1, 2, 4, 8 and so on.

The one-step table counts every sample. The others count trial forecasts, and these are rare at
long horizons, so each leans on the table before it for the errors' size and for their shape.
"""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.scale import bend, clip

HORIZONS = 14
BINS = 63
BINS_PER_OCTAVE = 4
HALVE_AT = 4096
BORROWED_COUNT = 40.0
"""The weight, in trials, of the shape of the table before."""
GUESS_COUNT = 10.0
"""The weight of a guess: that errors grow with the horizon as the signal's own changes do."""
FADING_SKILL = 0.2
"""With each doubling of the horizon, that guess comes this much closer to the change itself."""
SIZE_MEMORY = 32.0
SIZE_LIMIT = 8.0
LEAST_SIZE = 0.05
FIRST_MEASURED = 3
CHANGE_MEMORY = 256.0

ERROR_TABLE = np.dtype(
    [
        ("counts", "i4", (BINS,)),
        ("total", "i4"),
        ("due", "i8"),  # the time, value and spread of a trial forecast that awaits its sample
        ("centre", "f8"),
        ("spread", "f8"),
        ("size", "f8"),  # the mean absolute error of recent trials, in spreads
        ("trials", "f8"),
        ("anchor", "f8"),  # the signal when this horizon last came round
        ("change", "f8"),  # the mean absolute change over this horizon, in scales
        ("changes", "f8"),
    ]
)


def _unbend(position: float) -> float:
    octave, fraction = divmod(abs(position), 1)
    return math.copysign(2**octave * (1 + fraction) - 1, position)


EDGES = np.array([_unbend((i - BINS / 2) / BINS_PER_OCTAVE) for i in range(BINS + 1)])
FIRST_COUNTS = np.array([abs(i - BINS // 2) <= 8 for i in range(BINS)], np.int32)
"""What the one-step table starts with: errors of up to three times the expected size."""


@inlined
def bin_of(error: float) -> int:
    return int(clip(BINS_PER_OCTAVE * bend(error), BINS // 2) + BINS / 2)


@inlined
def count(table: Record, error: float) -> None:
    table.counts[bin_of(error)] += 1
    table.total += 1
    if table.total >= HALVE_AT:
        table.total = 0
        for i in range(BINS):
            table.counts[i] //= 2
            table.total += table.counts[i]


@inlined
def chance(table: Record, error: float) -> float:
    """The probability of an error's bin. The bins share one count of prior."""
    probability: float = (table.counts[bin_of(error)] + 1 / BINS) / (table.total + 1)
    return probability


@inlined
def quantile(table: Record, level: float) -> float:
    wanted, below, i = level * table.total, 0, 0
    whole = int(wanted)
    while i < BINS - 1 and below + table.counts[i] <= whole:
        below += table.counts[i]
        i += 1
    share = min((wanted - below) / max(table.counts[i], 1), 1.0)
    value: float = EDGES[i] + (EDGES[i + 1] - EDGES[i]) * share
    return value


@inlined
def table_for(horizon: int) -> int:
    """The last table whose horizon is not beyond this one."""
    table = 0
    while table < HORIZONS - 1 and 2 << table <= horizon:
        table += 1
    return table


@inlined
def measure_changes(tables: Records, samples: int, y: float, scale: float) -> None:
    """Sample the signal's change over each horizon that divides the number of `samples`."""
    k = FIRST_MEASURED
    while k < HORIZONS and samples % (1 << k) == 0:
        table = tables[k]
        if table.changes:
            change = min(abs(y - table.anchor) / scale, 16 * max(table.change, 1 << k // 2))
            table.change += (change - table.change) / table.changes
        table.anchor, table.changes = y, min(table.changes + 1, CHANGE_MEMORY)
        k += 1


@inlined
def _growth(shorter: Record, longer: Record) -> float:
    """How much larger changes are over twice the horizon. A random walk's is the prior."""
    evidence = max(longer.changes - 1, 0) if shorter.change else 0.0
    ratio = min(max(longer.change / shorter.change, 0.7), 2.0) if evidence else 0.0
    growth: float = (evidence * ratio + 2 * math.sqrt(2)) / (evidence + 2)
    return growth


@inlined
def _grown(tables: Records, k: int, size: float) -> float:
    """The mean absolute error at table `k`, in spreads, given that at the table before it."""
    table = tables[k]
    guess = _growth(tables[k - 1], table) * size
    if table.changes > 2:
        guess += FADING_SKILL * (table.change - guess)
    size = (table.trials * table.size + GUESS_COUNT * guess) / (table.trials + GUESS_COUNT)
    return max(size, LEAST_SIZE)


@inlined
def size_at(tables: Records, k: int) -> float:
    """What table `k` counts errors in, in spreads."""
    size = 1.0
    for longer in range(1, k + 1):
        size = _grown(tables, longer, size)
    return size


@inlined
def judge_trial(tables: Records, k: int, y: float) -> None:
    table, size = tables[k], size_at(tables, k)
    error = (y - table.centre) / table.spread
    count(table, error / size)
    table.trials = min(table.trials + 1, SIZE_MEMORY)
    table.size += (min(abs(error), SIZE_LIMIT * size) - table.size) / table.trials


@inlined
def ladder(tables: Records, level: float, horizon: int, quantiles: Floats) -> None:
    """Fill the quantile, in spreads, of each table that `between` needs up to `horizon`."""
    shape = quantiles[0] = quantile(tables[0], level)
    size = 1.0
    for k in range(1, min(table_for(2 * horizon - 1) + 1, HORIZONS)):
        share = tables[k].total / (tables[k].total + BORROWED_COUNT)
        shape += share * (quantile(tables[k], level) - shape)
        size = _grown(tables, k, size)
        quantiles[k] = shape * size


@inlined
def between(quantiles: Floats, horizon: int) -> float:
    """The quantile at any horizon, from those of `ladder`."""
    k = table_for(horizon)
    growth = math.sqrt(horizon / (1 << k))
    if k == HORIZONS - 1 or growth == 1:
        return float(quantiles[k] * growth)
    share = (growth - 1) / (math.sqrt(2) - 1)
    return float(quantiles[k] * (1 - share) + quantiles[k + 1] * share)
