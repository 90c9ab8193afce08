"""The moments in the past that are nearest to the present, with Epanechnikov weights.

A moment's regression vector has 32 block means z[0], z[1], … back from it, and

    d² = Σ w e² - (1 - λ) (Σ w e)²,   where e = z - z(now) and w falls with a block's age.

So shapes are compared, and levels count λ as much. The bandwidth is the distance of the first
moment that is left out.
"""

import math

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.ensemble.past import BLOCK_SIZES, PADDING, Past, read_means
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.lanes import below, load, maximum, minimum, store, total
from stream_mc.kernels.neighbours import epanechnikov
from stream_mc.kernels.stack import scratch

WIDTH = 16
"""The most paths that a member has."""
BLOCKS = 32
_FADING = np.cumprod(np.full(BLOCKS, 0.88))
_AGE_WEIGHTS = (_FADING / math.fsum(_FADING)).astype(np.float32)
LEVEL_SHARE, CYCLE_LEVEL_SHARE = 0.015, 0.5
"""λ in a search, and among cycles."""
REACH = 8192
"""The most blocks that a search looks back."""
SHORTLIST, NEAREST = 18, 13
BANDWIDTH_SLACK = 1 + 1 / 1024
"""So that moments which are all equally near have a weight."""
LEAST_LAG = 3
CYCLES_COMPARED = 42

SOURCE = np.dtype(
    [
        ("lags", "f8", (WIDTH,)),  # each path is what followed the moment so long ago
        ("weights", "f4", (WIDTH,)),
        ("count", "i8"),
        ("span", "i8"),  # how far back those moments are like the present
        ("smoothing", "i8"),  # the samples that each value of a path is the mean of
        ("beneath", "i8"),  # a shorter cycle, whose phase then is swapped for its phase now
        ("level", "f8"),  # without such moments, one path: a line from this change
        ("slope", "f8"),
        ("reach", "f8"),  # the steps after which half of its slope is left
    ]
)
"""Where a member's paths come from."""

_FAR = 1e30
_SEARCH = np.dtype(
    [
        ("distances", "f4", (REACH + PADDING + 1,)),
        ("vector", "f4", (BLOCKS,)),
        ("other", "f4", (BLOCKS,)),
        ("nearest", "f8", (SHORTLIST,)),
        ("lags", "f8", (SHORTLIST,)),
        ("count", "i8"),
    ]
)


@inlined
def _rank(work: Record, place: int, distance: float, lag: float) -> None:
    """Put a moment at `place` in the list of the nearest, or as far before that as it belongs."""
    while place and work.nearest[place - 1] > distance:
        work.nearest[place], work.lags[place] = work.nearest[place - 1], work.lags[place - 1]
        place -= 1
    work.nearest[place], work.lags[place] = distance, lag


@inlined
def _offer(work: Record, distance: float, lag: float) -> None:
    if work.count < SHORTLIST or distance < work.nearest[SHORTLIST - 1]:
        work.count = min(work.count + 1, SHORTLIST)
        _rank(work, work.count - 1, distance, lag)


@inlined
def _describe(past: Past, now: int, size: int, work: Record) -> None:
    work.count = 0
    read_means(past, now, size, work.vector)


@kernel
def _distance(past: Past, moment: int, size: int, level_share: float, work: Record) -> float:
    read_means(past, moment, size, work.other)
    errors = load(work.other, BLOCKS) - load(work.vector, BLOCKS)
    weighted = errors * load(_AGE_WEIGHTS, BLOCKS)
    return float(total(weighted * errors) - (1 - level_share) * total(weighted) * total(weighted))


@inlined
def _weigh(work: Record, found: Record) -> None:
    found.count = min(work.count, NEAREST)
    bandwidth = work.nearest[min(max(work.count - 1, 0), NEAREST)] * BANDWIDTH_SLACK + 1e-12
    for i in range(found.count):
        found.lags[i], found.weights[i] = work.lags[i], epanechnikov(work.nearest[i], bandwidth)


@inlined
def _shortlist_limit(work: Record, count: int) -> float:
    """A distance that SHORTLIST local minima are under, which spares ranking all the others.

    Each lane finds its own least minimum, and the limit is just over that many of those.
    """
    distances, least = work.distances, load(_AGE_WEIGHTS, PADDING) * 0 + _FAR
    distances[count : count + PADDING + 1] = -_FAR
    for i in range(1, count - 1, PADDING):
        lanes = load(distances[i:], PADDING)
        is_minimum = below(lanes, load(distances[i + 1 :], PADDING))
        is_minimum *= 1 - below(load(distances[i - 1 :], PADDING), lanes)
        least = minimum(least, maximum(lanes, (1 - is_minimum) * _FAR))
    store(work.other, least)
    limit = 0.0
    for lane in range(PADDING):
        limit = max(limit, work.other[lane] * (total(below(least, work.other[lane])) < SHORTLIST))
    return limit * 1.0001 + 1e-30


@inlined
def _search(past: Past, now: int, scale: int, reach: int, work: Record) -> None:
    """List the nearest local minima of the distance, block by block and then to the sample."""
    frame, size = past.frame[0], BLOCK_SIZES[scale]
    stop = (now - LEAST_LAG - frame.start) // size
    known = max(frame.earliest - frame.start, 0) // size + BLOCKS // 2
    first = max(stop - reach, BLOCKS, known)
    blocks, distances = past.blocks[frame.blocks[scale] :], work.distances
    _describe(past, now, size, work)
    for end in range(first, stop, PADDING):
        squares = sums = load(_AGE_WEIGHTS, PADDING) * 0
        for block in range(BLOCKS):
            error = load(blocks[end - 1 - block :], PADDING) - work.vector[block]
            weighted = error * _AGE_WEIGHTS[block]
            squares, sums = squares + weighted * error, sums + weighted
        store(distances[end - first :], squares - sums * sums * (1 - LEVEL_SHARE))
    limit = _shortlist_limit(work, max(stop - first, 0))
    for chunk in range((stop - first - 2) // PADDING * PADDING, -1, -PADDING):
        if not total(below(load(distances[chunk:], PADDING), limit)):
            continue
        for i in range(min(chunk + PADDING - 1, stop - first - 2), max(chunk - 1, 0), -1):
            distance = distances[i]
            if (distance < limit) & (distance <= distances[i - 1]) & (distance < distances[i + 1]):
                _offer(work, distance, now - frame.start - (first + i) * size)
                limit = work.nearest[SHORTLIST - 1] if work.count == SHORTLIST else limit
    for i in range(work.count):
        least, lag, pace = work.nearest[i], work.lags[i], size >> 1
        while pace:
            for trial in (lag - pace, lag + pace):
                distance = _distance(past, now - int(trial), size, LEVEL_SHARE, work)
                if distance < least:
                    least, lag = distance, trial
            pace >>= 1
        _rank(work, i, least, lag)


@kernel
def nearest(past: Past, now: int, span: int, found: Record) -> None:
    """The nearest moments, by vectors of up to `span` samples. The shortest look back least."""
    work, scale = scratch(_SEARCH), (span > 2 * BLOCKS) + (span > 4 * BLOCKS)
    _search(past, now, scale, min(span * span, REACH), work)
    _weigh(work, found)
    found.span = span // 2 if scale else BLOCKS // 2


@kernel
def nearest_cycles(past: Past, now: int, _: int, found: Record) -> None:
    """The nearest of the moments at the same phase of earlier cycles."""
    work, period = scratch(_SEARCH), past.frame[0].period
    size = max(int(2 * period / BLOCKS + 0.5), 1)
    _describe(past, now, size, work)
    turns = min(int((now - past.frame[0].earliest) / period), CYCLES_COMPARED + 1) if period else 0
    for turn in range(1, turns):
        distance = _distance(past, now - int(turn * period + 0.5), size, CYCLE_LEVEL_SHARE, work)
        _offer(work, distance, turn * period)
    _weigh(work, found)
