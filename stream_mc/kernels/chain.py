"""The chain of Garajayewa and Hofreiter, on a prefix tree.

A regression vector is the last `order` symbols, newest first, then one symbol an input. Its path
from the root ends at its *row*, and the row's children count the symbols that followed it.
"""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.index import ABSENT, ROOT, edge, find, find_or_add, room
from stream_mc.kernels.neighbours import epanechnikov
from stream_mc.kernels.stack import scratch

MAX_DEPTH = 32
MAX_BINS = 2**16
UNKNOWN = -1
RESCALE_ABOVE = 2.0**100

CHAIN = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("bins", "i8"),
        ("order", "i8"),
        ("depth", "i8"),  # the length of the regression vector
        ("bandwidth", "f8"),  # 0 for no neighbours
        ("prior", "f8"),
        ("retention", "f8"),  # 1 - forgetting
        ("vector", "i8", (MAX_DEPTH,)),
        ("samples", "i8"),
        ("missing", "i8"),
        ("clipped", "i8"),
        ("unseen", "i8"),
        ("borrowed", "i8"),
    ]
)
NODE = np.dtype(
    [
        ("count", "f8"),  # in units of the row's `unit`
        ("moment", "f8"),  # of a row: the sum of count * symbol
        ("unit", "f8"),  # of a row: forgetting raises this instead of lowering every count
        ("visited", "i8"),  # of a row: the number of the last sample it counted
        ("first", "i4"),  # the children's symbols lie in range(first, stop)
        ("stop", "i4"),
    ]
)
_SEARCH = np.dtype([(name, "i8", (MAX_DEPTH,)) for name in ("node", "next", "stop", "distance")])
_NOTHING = np.dtype([("distribution", "f8", (1,))])


@inlined
def symbol_of(chain: Record, y: float) -> int:
    position = (y - chain.low) / (chain.high - chain.low) * chain.bins
    return int(min(max(position, 0.0), chain.bins - 1.0))


@inlined
def value_at(chain: Record, position: float) -> float:
    """The signal's value at a position counted in bins from `low`."""
    value: float = chain.low + position * ((chain.high - chain.low) / chain.bins)
    return value


@inlined
def _is_full(chain: Record, vector: Ints) -> bool:
    full = True
    for axis in range(chain.depth):
        full &= vector[axis] != UNKNOWN
    return full


@inlined
def _find_row(chain: Record, index: Ints, vector: Ints) -> int:
    node = ROOT
    for axis in range(chain.depth):
        node = ABSENT if vector[axis] == UNKNOWN else find(index, edge(node, vector[axis]))
        if node == ABSENT:
            break
    return node


@inlined
def _add_row(
    chain: Record, index: Ints, nodes: Records, row: int, weight: float, out: Floats
) -> float:
    """Add weight times the row's probabilities to `out`, but return the prior's share of each."""
    share = weight / (nodes[row].count + chain.bins * chain.prior * nodes[row].unit)
    for symbol in range(nodes[row].first, nodes[row].stop):
        child = find(index, edge(row, symbol))
        if child != ABSENT:
            out[symbol] += share * nodes[child].count
    spread: float = share * chain.prior * nodes[row].unit
    return spread


@inlined
def _posterior(chain: Record, total: float, moment: float, unit: float) -> tuple[float, float]:
    """A row's mean symbol, and the probability that one count stands for."""
    prior = chain.bins * chain.prior * unit
    share = 1 / (total + prior)
    return (moment + prior * (chain.bins - 1) * 0.5) * share, share


@inlined
def _cell(index: Ints, row: int, symbol: int) -> int:
    return ABSENT if symbol == UNKNOWN else find(index, edge(row, symbol))


@inlined
def _read_row(chain: Record, nodes: Records, row: int, cell: int) -> tuple[float, float]:
    """A row's mean symbol, and the probability it gives to one of its cells."""
    mean, share = _posterior(chain, nodes[row].count, nodes[row].moment, nodes[row].unit)
    count = 0.0 if cell == ABSENT else nodes[cell].count
    return mean, (count + chain.prior * nodes[row].unit) * share


@inlined
def _within_reach(
    chain: Record, centre: int, distance: int, first: int, stop: int
) -> tuple[int, int]:
    """The part of range(first, stop) that the rest of the bandwidth reaches along one axis."""
    reach = int(math.sqrt(chain.bandwidth * chain.bandwidth - distance))
    return max(first, centre - reach), min(stop, centre + reach + 1)


@inlined
def _smooth(
    chain: Record, index: Ints, nodes: Records, vector: Ints, symbol: int, out: Floats
) -> tuple[float, float, float]:
    """Sum 1, the mean and the chance of `symbol` over nearby rows, with Epanechnikov weights.

    The search goes depth first, and leaves a branch once its partial distance is too large.
    """
    limit = chain.bandwidth * chain.bandwidth
    weights = means = chances = spread = 0.0
    path = scratch(_SEARCH)
    path.node[0], path.distance[0] = ROOT, 0
    path.next[0], path.stop[0] = _within_reach(chain, vector[0], 0, 0, chain.bins)
    axis = 0
    while axis >= 0:
        candidate = path.next[axis]
        if candidate >= path.stop[axis]:
            axis -= 1
            continue
        path.next[axis] += 1
        distance = path.distance[axis] + (candidate - vector[axis]) ** 2
        node = find(index, edge(path.node[axis], candidate)) if distance < limit else ABSENT
        if node == ABSENT:
            continue
        if axis + 1 < chain.depth:
            axis += 1
            path.node[axis], path.distance[axis] = node, distance
            path.next[axis], path.stop[axis] = _within_reach(
                chain, vector[axis], distance, nodes[node].first, nodes[node].stop
            )
            continue
        weight = epanechnikov(distance, limit)
        mean, chance = _read_row(chain, nodes, node, _cell(index, node, symbol))
        weights, means, chances = weights + weight, means + weight * mean, chances + weight * chance
        if len(out):
            spread += _add_row(chain, index, nodes, node, weight, out)
    if weights:
        _finish(out, spread, weights)
    return weights, means, chances


@inlined
def _finish(out: Floats, spread: float, total: float) -> None:
    for symbol in range(len(out)):
        out[symbol] = (out[symbol] + spread) / total


@inlined
def _fill_from_row(chain: Record, index: Ints, nodes: Records, row: int, out: Floats) -> None:
    out[:] = 0.0
    _finish(out, _add_row(chain, index, nodes, row, 1.0, out), 1.0)


@inlined
def _predict(
    chain: Record, index: Ints, nodes: Records, vector: Ints, symbol: int, out: Floats
) -> tuple[float, float, bool]:
    """The mean symbol, the chance of `symbol`, and whether neighbours gave them.

    `out` receives the whole distribution, unless it is empty.
    """
    row = _find_row(chain, index, vector)
    if row != ABSENT:
        if len(out):
            _fill_from_row(chain, index, nodes, row, out)
        mean, chance = _read_row(chain, nodes, row, _cell(index, row, symbol))
        return mean, chance, False
    out[:] = 0.0
    full = _is_full(chain, vector)
    if full and chain.bandwidth:
        weights, means, chances = _smooth(chain, index, nodes, vector, symbol, out)
        if weights:
            return means / weights, chances / weights, True
    count = 0.0 if full and not chain.bandwidth else 1.0  # a made-up count at the last symbol
    mean, share = _posterior(chain, count, count * vector[0], 1.0)
    if len(out):
        out[vector[0]] = count
        _finish(out, chain.prior, 1 / share)
    return mean, (count * (symbol == vector[0]) + chain.prior) * share, False


@inlined
def _child(index: Ints, nodes: Records, parent: int, symbol: int) -> int:
    if parent != ROOT:
        node = nodes[parent]
        node.first = min(node.first, symbol) if node.stop else symbol
        node.stop = max(node.stop, symbol + 1)
    return find_or_add(index, edge(parent, symbol))


@inlined
def _forget(chain: Record, index: Ints, nodes: Records, row: int) -> None:
    """Discount the row's counts, by making the next count larger."""
    nodes[row].unit /= chain.retention
    if nodes[row].unit > RESCALE_ABOVE:
        for symbol in range(nodes[row].first, nodes[row].stop):
            child = find(index, edge(row, symbol))
            if child != ABSENT:
                nodes[child].count /= RESCALE_ABOVE
        nodes[row].count /= RESCALE_ABOVE
        nodes[row].moment /= RESCALE_ABOVE
        nodes[row].unit /= RESCALE_ABOVE


@inlined
def _count(chain: Record, index: Ints, nodes: Records, row: int, cell: int, symbol: int) -> None:
    """Count a transition, whose row and cell exist."""
    if chain.retention < 1 and nodes[row].count:
        _forget(chain, index, nodes, row)
    unit = nodes[row].unit
    nodes[cell].count += unit
    nodes[row].count += unit
    nodes[row].moment += unit * symbol
    nodes[row].visited = chain.samples


@inlined
def _count_new(chain: Record, index: Ints, nodes: Records, symbol: int) -> None:
    """Count a transition, adding its cell and whatever else is missing."""
    row = ROOT
    for axis in range(chain.depth):
        row = _child(index, nodes, row, chain.vector[axis])
    if not nodes[row].unit:
        nodes[row].unit = 1.0
        chain.unseen += 1
    _count(chain, index, nodes, row, _child(index, nodes, row, symbol), symbol)


@inlined
def _shift_in(chain: Record, symbol: int) -> None:
    for axis in range(chain.order):
        chain.vector[axis], symbol = symbol, chain.vector[axis]


@inlined
def _quantile(chain: Record, distribution: Floats, level: float) -> float:
    """Probability is spread evenly within each bin."""
    symbol, below = 0, 0.0
    while symbol < len(distribution) - 1 and below + distribution[symbol] < level:
        below += distribution[symbol]
        symbol += 1
    return value_at(chain, symbol + min((level - below) / distribution[symbol], 1.0))


@inlined
def _take(chain: Record, index: Ints, nodes: Records, y: float, out: Floats) -> tuple[float, float]:
    """Predict a finite sample and learn it. Return the prediction and the chance of its bin."""
    symbol, mean, chance = symbol_of(chain, y), math.nan, math.nan
    chain.samples += 1
    chain.clipped += (y < chain.low) | (y > chain.high)
    row = _find_row(chain, index, chain.vector)
    cell = ABSENT if row == ABSENT else find(index, edge(row, symbol))
    if cell != ABSENT:  # nearly always, so this way looks nothing up twice
        if len(out):
            _fill_from_row(chain, index, nodes, row, out)
        mean, chance = _read_row(chain, nodes, row, cell)
        _count(chain, index, nodes, row, cell, symbol)
    elif chain.samples > 1:
        mean, chance, borrowed = _predict(chain, index, nodes, chain.vector, symbol, out)
        chain.borrowed += borrowed
        if _is_full(chain, chain.vector):
            _count_new(chain, index, nodes, symbol)
    _shift_in(chain, symbol)
    return value_at(chain, mean + 0.5), chance


@kernel
def learn(state: Records, index: Ints, nodes: Records, y: float) -> float:
    """Take a finite sample. Return the next prediction, or NaN if room must be made first."""
    chain = state[0]
    nothing = scratch(_NOTHING).distribution[:0]
    _take(chain, index, nodes, y, nothing)
    if room(index) <= chain.depth:
        return math.nan
    return value_at(chain, _predict(chain, index, nodes, chain.vector, UNKNOWN, nothing)[0] + 0.5)


@kernel
def replay(
    state: Records,
    index: Ints,
    nodes: Records,
    y: Floats,
    inputs: Ints,
    levels: Floats,
    distribution: Floats,
    point: Floats,
    bounds: Floats,
    chance: Floats,
) -> int:
    """Take samples until room runs out or a gap begins, and return how many were taken."""
    chain = state[0]
    for t in range(len(y)):
        if room(index) <= chain.depth or (chain.samples and not math.isfinite(y[t])):
            return t
        for i in range(inputs.shape[1]):
            chain.vector[chain.order + i] = inputs[t, i]
        started = chain.samples > 0
        if math.isfinite(y[t]):
            point[t], chance[t] = _take(chain, index, nodes, y[t], distribution)
        else:
            point[t], chance[t], chain.missing = math.nan, math.nan, chain.missing + 1
        for i in range(len(levels)):
            bounds[t, i] = _quantile(chain, distribution, levels[i]) if started else math.nan
    return len(y)


@kernel
def mix(
    state: Records,
    index: Ints,
    nodes: Records,
    vectors: Ints,
    weights: Floats,
    groups: Ints,
    joint: Floats,
    distribution: Floats,
) -> float:
    """Add each vector's weighted distribution to its group's line of `joint`; return the mean.

    `distribution` receives the sum of the lines.
    """
    chain = state[0]
    total = 0.0
    for i in range(len(vectors)):
        total += weights[i] * _predict(chain, index, nodes, vectors[i], UNKNOWN, distribution)[0]
        for symbol in range(len(distribution)):
            joint[groups[i], symbol] += weights[i] * distribution[symbol]
    for symbol in range(len(distribution)):
        distribution[symbol] = 0.0
        for group in range(len(joint)):
            distribution[symbol] += joint[group, symbol]
    return value_at(chain, total + 0.5)


@kernel
def quantiles(state: Records, distribution: Floats, levels: Floats, out: Floats) -> None:
    for i in range(len(levels)):
        out[i] = _quantile(state[0], distribution, levels[i])


@kernel
def row_counts(state: Records, index: Ints, nodes: Records, vector: Ints, out: Floats) -> None:
    """Write a vector's counts into zeros."""
    row = _find_row(state[0], index, vector)
    if row != ABSENT:
        for symbol in range(nodes[row].first, nodes[row].stop):
            child = find(index, edge(row, symbol))
            if child != ABSENT:
                out[symbol] = nodes[child].count / nodes[row].unit
