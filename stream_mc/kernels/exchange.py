"""Improving a partition of states by moving one state at a time.

A *flow* is the probability of leaving a source state, emitting a symbol and entering a target
state. The aim is the most mutual information between the source's block and the pair of the
symbol and the target's block.
"""

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.kernels.compiler import inlined, kernel

OUT, IN, LOOP = 0, 1, 2
LINK = np.dtype([("way", "i4"), ("symbol", "i4"), ("other", "i8"), ("flow", "f8")])
"""A flow as one of its ends sees it."""

_LEAST_GAIN = 1e-13
_FRACTION_BITS, _EXPONENT_OF_ONE = 52, 1023
_LOG_2 = 0.6931471805599453


@inlined
def _x_log_x(x: float) -> float:
    """Without libm: the exponent comes from the bits, and the rest from the series of atanh."""
    if x < 1e-300:
        return 0.0
    exponent = (np.float64(x * 2.0**0.5).view(np.int64) >> _FRACTION_BITS) - _EXPONENT_OF_ONE
    power = np.int64((exponent + _EXPONENT_OF_ONE) << _FRACTION_BITS).view(np.float64)
    ratio = (x - power) / (x + power)
    series = 0.0
    for odd in range(17, 0, -2):
        series = series * (ratio * ratio) + 1 / odd
    return float(x * (exponent * _LOG_2 + 2 * ratio * series))


@inlined
def _add(cells: Floats, cell: int, flow: float, measure: bool) -> float:
    before = cells[cell]
    cells[cell] = before + flow
    return _x_log_x(before + flow) - _x_log_x(before) if measure else 0.0


@inlined
def _place(
    links: Records, block: int, joint: Floats, leaving: Floats, entering: Floats, sign: int
) -> float:
    """Add a state's flows to a block and return the information gained, or take them out."""
    gain = total = 0.0
    for link in links:
        flow = sign * link.flow
        source = link.other if link.way == IN else block
        target = link.other if link.way == OUT else block
        gain += _add(joint[source, link.symbol], target, flow, sign > 0)
        if link.way != OUT:
            gain -= _add(entering[link.symbol], block, flow, sign > 0)
        if link.way != IN:
            total += flow
    return gain - _add(leaving, block, total, sign > 0)


@inlined
def _pool(links: Records, labels: Ints, pooled: Records) -> int:
    """Merge a state's links by the block of their other end. Return how many are left."""
    n = 0
    for link in links:
        block = labels[link.other]
        slot = n - 1
        while slot >= 0 and pooled[slot].way == link.way and pooled[slot].symbol == link.symbol:
            if pooled[slot].other == block:
                pooled[slot].flow += link.flow
                break
            slot -= 1
        else:
            pooled[n] = link
            pooled[n].other = block
            n += 1
    return n


@kernel
def sweep(
    links: Records,
    starts: Ints,
    labels: Ints,
    sizes: Ints,
    joint: Floats,
    leaving: Floats,
    entering: Floats,
    pooled: Records,
) -> float:
    """Move each state to the block where it gains most, emptying none. Return the total gain.

    State `i` has `links[starts[i]:starts[i + 1]]`, sorted by way and symbol. `joint` holds the
    flows by (block, symbol, block), and `leaving` and `entering` are its margins.
    """
    gained = 0.0
    for state in range(len(starts) - 1):
        home = labels[state]
        if sizes[home] == 1:
            continue
        own = pooled[: _pool(links[starts[state] : starts[state + 1]], labels, pooled)]
        _place(own, home, joint, leaving, entering, -1)
        best, most, at_home = home, -np.inf, 0.0
        for block in range(len(sizes)):
            gain = _place(own, block, joint, leaving, entering, 1)
            _place(own, block, joint, leaving, entering, -1)
            if block == home:
                at_home = gain
            if gain > most:
                best, most = block, gain
        if most - at_home > _LEAST_GAIN:
            labels[state] = best
            sizes[home] -= 1
            sizes[best] += 1
            gained += most - at_home
        _place(own, labels[state], joint, leaving, entering, 1)
    return gained
