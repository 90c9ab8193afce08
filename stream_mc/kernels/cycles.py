"""A signal's cycles, found in its memory, and its usual value at each phase of one.

The difference function of de Cheveigné and Kawahara's YIN, with absolute values, is

    D(L) = mean |y[t] - y[t - L] - drift * L|.

At a cycle's period, D dips below its mean over the period around. A steady cycle dips again at
each multiple, which shows a faint one and tells its period precisely. A heartbeat dips only once.
A second cycle, such as the week, is found in the same way among the multiples of the first.
"""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.lanes import load, maximum, minimum, total
from stream_mc.kernels.memory import BLOCK_BITS, LEVELS, level_holding, read, recall, span
from stream_mc.kernels.scale import clip
from stream_mc.kernels.stack import scratch

WINDOW = 1536
"""The most blocks of a level that are searched."""
LEAST_COARSE_LAG = 24
FIRST_CHANCE, STEADY_CHANCE = 0.8, 0.8
"""What chance gives, times the cycles seen to the power 3/4 for one dip, and to 1 for all."""
LEAST_DEPTH = 0.001
PART_SHARE = 0.5
"""A whole fraction of a cycle that dips this share as deep is a cycle too."""
LEAST_MULTIPLE, MOST_MULTIPLE = 5, 12
"""A cycle that a longer one holds fewer times than the first of these is just its overtone."""
TURNS = 64
MULTIPLE_EASE = 2.0
WHOLE_SLACK = 1.05
LEAST_REFINED = 128
"""The window holds too few turns of a longer cycle to tell its period to the sample."""
PAIRS = 2048
"""About how many pairs of samples measure D at a single lag."""
MOST_USUAL = 16
_WIDTH = 16
_LARGEST = 1e6

_SEARCH = np.dtype(
    [
        ("values", "f4", (WINDOW + _WIDTH,)),
        ("present", "f4", (WINDOW + _WIDTH,)),
        ("differences", "f8", (WINDOW,)),
        ("sums", "f8", (WINDOW,)),
    ]
)
_VALUES = np.dtype([("values", "f8", (MOST_USUAL,))])


@inlined
def _standardise(memory: Floats, level: int, now: int, values: Floats, present: Floats) -> int:
    """Fill in a level's last blocks without their drift, and return how many there are."""
    n, end = min(span(memory, level, now), WINDOW), now >> BLOCK_BITS * level
    count = times = mean = squares = moment = 0.0
    for i in range(n):
        y = recall(memory, level, end - n + i)
        if not math.isnan(y):
            count += 1
            before = i - times
            times, mean = times + before / count, mean + (y - mean) / count
            squares, moment = squares + before * (i - times), moment + before * (y - mean)
    drift, size = moment / max(squares, 1.0), 0.0
    for i in range(n):
        y = recall(memory, level, end - n + i)
        size = max(size, 0.0 if math.isnan(y) else abs(y - mean))
    values[:], present[:] = 0, 0
    for i in range(n if size else 0):
        y = recall(memory, level, end - n + i)
        if not math.isnan(y):
            values[i], present[i] = clip((y - mean - drift * (i - times)) / size, _LARGEST), 1
    return n if size else 0


@inlined
def _difference(values: Floats, present: Floats, n: int, lag: int) -> float:
    sums = counts = load(values, _WIDTH) * 0
    for i in range(0, n - lag, _WIDTH):
        both = minimum(load(present[i:], _WIDTH), load(present[i + lag :], _WIDTH))
        change = load(values[i + lag :], _WIDTH) - load(values[i:], _WIDTH)
        sums, counts = sums + maximum(change, 0 - change) * both, counts + both
    return float(total(sums) / total(counts))


@inlined
def _between(values: Floats, position: float) -> float:
    i = int(position)
    value: float = values[i] + (values[i + 1] - values[i]) * (position - i)
    return value


@inlined
def _tabulate(work: Record, lags: int) -> None:
    """Integrate D from the lag 1, so that its mean over any span is a difference."""
    work.sums[1], work.differences[lags + 1] = 0.0, work.differences[lags]
    for lag in range(1, lags + 1):
        work.sums[lag + 1] = work.sums[lag] + _between(work.differences, lag + 0.5)


@kernel
def _depth(work: Record, lags: int, period: float, turns: int) -> float:
    """The share by which D at the first `turns` multiples is below its surroundings."""
    dips = around = 0.0
    for turn in range(1, min(int(lags / period - 0.5), turns) + 1):
        lag, weight = turn * period, 1 - turn * period / (1.5 * lags)
        dips += weight * _between(work.differences, lag)
        whole = _between(work.sums, lag + period / 2) - _between(work.sums, lag - period / 2)
        around += weight * whole / period
    return 1 - dips / around if around > 0 else 0.0


@inlined
def _margin(work: Record, lags: int, period: float, n: float, samples: float) -> float:
    """By how much a dip is deeper than chance, among `n` lags' worth of `samples`."""
    cycles = n / period
    first = FIRST_CHANCE / math.sqrt(cycles * math.sqrt(cycles)) + 3 / math.sqrt(samples)
    steady = STEADY_CHANCE / cycles + 8 / samples
    margin = max(_depth(work, lags, period, 1) - first, _depth(work, lags, period, TURNS) - steady)
    return margin - LEAST_DEPTH


@inlined
def _sharpen(work: Record, lags: int, near: float) -> float:
    """The period within a sixth of `near` whose multiples dip most. A whole one is preferred."""
    period, deepest, pace = near, 0.0, max(near * near / (8 * lags), near / (8 * TURNS))
    pace = 1 / math.ceil(1 / pace)
    for i in range(math.ceil(max(near * 5 / 6, 2) / pace), int(near * 7 / 6 / pace) + 1):
        depth = _depth(work, lags, i * pace, TURNS)
        if depth > deepest:
            period, deepest = i * pace, depth
    whole = np.rint(period)
    is_as_good = 1 - _depth(work, lags, whole, TURNS) <= WHOLE_SLACK * (1 - deepest)
    return float(whole) if is_as_good else period


@inlined
def _search(work: Record, n: int, first: int) -> tuple[float, float]:
    """The period of the best cycle among `n` values, from `first` on, and its margin."""
    lags, best, margin = n * 3 // 5, 0, 0.0
    for lag in range(1, lags + 1):
        work.differences[lag] = _difference(work.values, work.present, n, lag)
    _tabulate(work, lags)
    for lag in range(first, lags * 2 // 3):
        its_margin = _margin(work, lags, 1.0 * lag, n, n)
        if its_margin > margin:
            best, margin = lag, its_margin
    if not best:
        return 0.0, 0.0
    period = whole = _sharpen(work, lags, best)
    deep = PART_SHARE * max(_depth(work, lags, whole, 1), _depth(work, lags, whole, TURNS))
    for parts in range(2, min(int(whole / 2), 4 * MOST_MULTIPLE) + 1):
        part = whole / parts
        if max(_depth(work, lags, part, 1), _depth(work, lags, part, TURNS)) > deep:
            period = part
    return _sharpen(work, lags, period), margin


@kernel
def difference_at(memory: Floats, now: int, lag: float, reach: float) -> float:
    """D at one lag, without the drift, over the `reach` samples before `now`."""
    level = level_holding(memory, now, reach)
    size = 1 << BLOCK_BITS * level
    n = min(int((reach - lag) / size), span(memory, level, now))
    drift = differences = 0.0
    for _ in range(2):
        count = changes = differences = 0.0
        for i in range(0, n, n // PAIRS * 2 + 1):
            back = now % size + (size + 1) / 2 + i * size
            change = read(memory, level, now, back) - read(memory, level, now, back + lag)
            if not math.isnan(change):
                count, changes = count + 1, changes + change
                differences += abs(change - drift)
        drift = changes / count
    return differences / count


@inlined
def _refine(memory: Floats, now: int, period: float, radius: int) -> float:
    """The whole number of samples within `radius` of a period at which D is least, by halving.

    The smaller the radius, the more turns apart are the samples that are compared.
    """
    reach = min(max(8 * period, min(span(memory, 0, now), 32 * period)), now)
    period = np.rint(period)
    while radius > 1:
        radius = (radius + 1) >> 1
        turns, least = max(int(min(reach / period / 2, period / radius / 8)), 1), math.inf
        for trial in (period, period - radius, period + radius):
            difference = difference_at(memory, now, turns * trial, reach)
            if difference < least:
                period, least = trial, difference
    return float(period)


@inlined
def _multiple(work: Record, memory: Floats, now: int, period: float) -> int:
    """How many cycles make a longer one, or 0."""
    reach = min(max(min(span(memory, 0, now), 4 * TURNS * period), 4 * MOST_MULTIPLE * period), now)
    lags = min(int(reach / period * 0.6), TURNS)
    for turn in range(1, lags + 1):
        work.differences[turn] = difference_at(memory, now, turn * period, reach)
    _tabulate(work, lags)
    size = 1 << BLOCK_BITS * level_holding(memory, now, reach)
    # Between a coarse level's blocks, a lag errs by up to the change over half a block.
    slack = difference_at(memory, now, 1.0 * size, reach) / 2 if period % size and size > 1 else 0.0
    best, margin = 0, 0.0
    for turns in range(2, min(lags * 2 // 3, MOST_MULTIPLE) + 1):
        own = _margin(work, lags, 1.0 * turns, MULTIPLE_EASE * reach / period, reach)
        rival = work.differences[1 if turns < LEAST_MULTIPLE else 2]
        repeats_better = work.differences[turns] < rival - slack
        if repeats_better and own * (PART_SHARE if best and turns % best == 0 else 1.0) > margin:
            best, margin = turns, own
    return best


@kernel
def find(memory: Floats, now: int) -> tuple[float, float]:
    """The period of the plainest cycle before `now`, and that of a longer one. 0 is none."""
    work, period, margin, size = scratch(_SEARCH), 0.0, 0.0, 1
    for level in range(LEVELS):
        n = _standardise(memory, level, now, work.values, work.present)
        blocks, its_margin = _search(work, n, LEAST_COARSE_LAG if level else 2)
        if its_margin * PART_SHARE > margin:
            size = 1 << BLOCK_BITS * level
            period, margin = blocks * size, its_margin
    if not period:
        return 0.0, 0.0
    if size > 1 or (period == np.rint(period) and period >= LEAST_REFINED):
        period = _refine(memory, now, period, max(size, int(period / 24)))
    turns = _multiple(work, memory, now, period)
    if 0 < turns < LEAST_MULTIPLE:
        period *= turns
        whole, reach = np.rint(period), min(16 * period, 1.0 * now)
        apart = max(int(reach / period / 2), 1)
        own = difference_at(memory, now, apart * period, reach)
        if difference_at(memory, now, apart * whole, reach) <= WHOLE_SLACK * own:
            period = whole
        turns = _multiple(work, memory, now, period)
    return period, turns * period


@inlined
def usual(memory: Floats, now: int, period: float, ahead: float, cycles: int) -> float:
    """The median, over the last `cycles`, at the phase of the position `now + ahead`.

    Only what came before both positions is read. NaN if nothing is known of that phase.
    """
    values, count = scratch(_VALUES).values, 0
    first = max(math.floor(ahead / period) + 1, 1)
    level = level_holding(memory, now, min(cycles, 3) * period)
    for k in range(first, first + min(cycles, MOST_USUAL)):
        value, i = read(memory, level, now, k * period - ahead), count
        if not math.isnan(value):
            while i and values[i - 1] > value:
                values[i], i = values[i - 1], i - 1
            values[i], count = value, count + 1
    return (values[(count - 1) // 2] + values[count // 2]) / 2 if count else math.nan
