"""The moments in the past that are like the present, and how much each weighs.

They are found in two ways. The calendar gives the same phase of earlier cycles. A search gives
the nearest regression vectors, each of 32 block means z[0], z[1], … back from a moment:

    d² = Σ w e² - (1 - λ) (Σ w e)²,   where e = z - z(now) and w falls with a block's age.

So shapes are compared, and levels count λ as much. The nearest have Epanechnikov weights, whose
bandwidth is the distance of the first that is left out.
"""

import math

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.lanes import below, load, maximum, minimum, store, total
from stream_mc.kernels.neighbours import epanechnikov
from stream_mc.kernels.outlook.past import BLOCK_SIZES, PADDING, SEARCHES, Past, read_means
from stream_mc.kernels.scale import octaves
from stream_mc.kernels.stack import scratch

WIDTH = 16
"""The most analogues in a set."""

# The sets. The first SEARCHES are found by searching. QUICK is SHORT, in the recent past alone.
QUICK, SHORT, MEDIUM, LONG = range(SEARCHES)
LAST_CYCLE, CYCLES, SMOOTH_CYCLES, LIKE_CYCLES, LONGER_CYCLES, BOTH_CYCLES = range(4, 10)
SETS = 10

BLOCKS = 32
_FADING = np.cumprod(np.full(BLOCKS, 0.88))
_AGE_WEIGHTS = (_FADING / math.fsum(_FADING)).astype(np.float32)
LEVEL_SHARE, CYCLE_LEVEL_SHARE = 0.015, 0.5
"""λ in a search, and among cycles."""
REACHES = np.array([1024, 4096, 8192, 8192])
"""How many blocks back each search looks."""
SPANS = np.array([16, 16, 64, 256])
SHORTLIST, NEAREST = 18, 13
BANDWIDTH_SLACK = 1 + 1 / 1024
"""So that moments which are all equally near have a weight."""
LEAST_LAG = 3
CYCLES_COMPARED, LONGER_CYCLES_USED = 42, 6
AGE_PENALTY = 0.2
"""Among cycles, d² grows by this share with each doubling of the age, past a few cycles."""

ANALOGUES = np.dtype(
    [("lags", "f8", (WIDTH,)), ("weights", "f4", (WIDTH,)), ("count", "i8"), ("span", "i8")]
)
"""One set. `span` is how far back its moments are alike, and the weights add up to 1."""

_FAR = 1e30
_SEARCH = np.dtype(
    [
        ("distances", "f4", (max(REACHES) + PADDING + 1,)),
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
    bandwidth = work.nearest[min(work.count - 1, NEAREST)] * BANDWIDTH_SLACK + 1e-12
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
def _search(past: Past, now: int, search: int, work: Record) -> None:
    """List the nearest local minima of the distance, block by block and then to the sample."""
    frame, size = past.frame[0], BLOCK_SIZES[search]
    stop = (now - LEAST_LAG - frame.start) // size
    known = max(frame.earliest - frame.start, 0) // size + BLOCKS // 2
    first = max(stop - REACHES[search], BLOCKS, known)
    blocks, distances = past.blocks[frame.blocks[search] :], work.distances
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
    for i in range(work.count if size > 1 else 0):
        least, lag, pace = work.nearest[i], work.lags[i], size >> 1
        while pace:
            for trial in (lag - pace, lag + pace):
                distance = _distance(past, now - int(trial), size, LEVEL_SHARE, work)
                if distance < least:
                    least, lag = distance, trial
            pace >>= 1
        _rank(work, i, least, lag)


@inlined
def _compare_cycles(past: Past, now: int, work: Record) -> None:
    period = past.frame[0].period
    size = max(int(2 * period / BLOCKS + 0.5), 1)
    _describe(past, now, size, work)
    for turn in range(1, min(int((now - past.frame[0].earliest) / period), CYCLES_COMPARED + 1)):
        distance = _distance(past, now - int(turn * period + 0.5), size, CYCLE_LEVEL_SHARE, work)
        _offer(work, distance * (1 + AGE_PENALTY * octaves(1 + turn / 8)), turn * period)


@inlined
def _recent_cycles(past: Past, now: int, period: float, most: int, found: Record) -> None:
    """The last few cycles, with Epanechnikov weights on their ages."""
    found.count = min(int((now - 1 - past.frame[0].earliest) / period), most)
    for i in range(found.count):
        found.lags[i], found.weights[i] = (i + 1) * period, epanechnikov(i * i, most * most)


@kernel
def find(past: Past, now: int, kind: int, found: Record) -> None:
    """Fill a set of analogues for the position `now`. It is empty if the past is too short."""
    frame, work = past.frame[0], scratch(_SEARCH)
    found.count, found.span, work.count = 0, max(int(frame.period + 0.5), 1), 0
    found.weights[:] = 0
    if kind < SEARCHES:
        found.span = SPANS[kind]
        _search(past, now, kind, work)
    elif not frame.period:
        return
    elif kind == LIKE_CYCLES:
        _compare_cycles(past, now, work)
    elif kind < LIKE_CYCLES:
        _recent_cycles(past, now, frame.period, 1 if kind == LAST_CYCLE else WIDTH, found)
    else:
        lead = int(frame.longer) if kind == BOTH_CYCLES else 0  # it reads a longer cycle further
        _recent_cycles(past, now - lead, frame.longer, LONGER_CYCLES_USED, found)
        if not found.count:
            _recent_cycles(past, now, frame.period, WIDTH // 2, found)
    if work.count:
        _weigh(work, found)
    total = 0.0
    for i in range(found.count):
        total += found.weights[i]
    for i in range(found.count):
        found.weights[i] /= total
