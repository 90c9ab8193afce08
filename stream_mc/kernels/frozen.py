"""The frozen predictors. They count nothing: a sample only moves their belief.

A *lookup tree* finds the label of the context nearest to a history, newest symbol first. The
children of a node lie side by side, and the first whose `upto` reaches the symbol is taken.
"""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.chain import MAX_DEPTH, UNKNOWN, quantiles, symbol_of, value_at
from stream_mc.kernels.compiler import inlined, kernel

LONGEST_GAP = 256
"""The belief is carried this many steps into a gap, and then held."""
ANY_SYMBOL = 2**31 - 1
RECOVERY = 1e-4
"""After a gap, every block keeps this weight, so that any move that was learned can be followed."""
FLOOR = 1e-4
"""The share of a projection's prediction that is spread over all bins."""
RUNAWAY = 1e6

FROZEN = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("bins", "i8"),
        ("order", "i8"),
        ("history", "i8", (MAX_DEPTH,)),  # newest first
        ("known", "i8"),  # samples in a row that were not missing, up to `order`
        ("gap", "i8"),  # samples in a row that were
        ("samples", "i8"),
        ("missing", "i8"),
        ("clipped", "i8"),
        ("negative", "i8"),
        ("resets", "i8"),
    ]
)
BRANCH = np.dtype([("upto", "i4"), ("link", "i4")])  # link: the first child, or ~label
MOVE = np.dtype([("symbol", "u2"), ("source", "u1"), ("target", "u1"), ("chance", "f4")])


@inlined
def _look_up(tree: Records, history: Ints, order: int) -> int:
    link = 0
    for axis in range(order):
        node = link
        while tree[node].upto < history[axis]:
            node += 1
        link = tree[node].link
        if link < 0:
            return int(~link)
    return 0


@kernel
def look_up(tree: Records, histories: Ints, labels: Ints) -> None:
    for i in range(len(histories)):
        labels[i] = _look_up(tree, histories[i], histories.shape[1])


@inlined
def _clear(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = 0.0


@inlined
def _add(out: Floats, weight: float, row: Floats) -> None:
    for i in range(len(out)):
        out[i] += weight * row[i]


@inlined
def _total(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@inlined
def _divide(values: Floats, by: float, out: Floats) -> None:
    share = 1 / by
    for i in range(len(out)):
        out[i] = values[i] * share


@inlined
def _report(
    state: Records, distribution: Floats, symbol: int, levels: Floats, bounds: Floats
) -> tuple[float, float]:
    """Fill in the quantiles. Return the point prediction and the chance of `symbol`."""
    if not state[0].samples:
        for i in range(len(bounds)):
            bounds[i] = math.nan
        return math.nan, math.nan
    quantiles(state, distribution, levels, bounds)
    mean = 0.0
    for i in range(len(distribution)):
        mean += i * distribution[i]
    return value_at(state[0], mean + 0.5), math.nan if symbol == UNKNOWN else distribution[symbol]


@inlined
def _pass_missing(frozen: Record) -> bool:
    """Count a missing sample, and say whether the belief moves on."""
    frozen.missing += 1
    frozen.known = 0
    moves_on: bool = frozen.samples > 0 and frozen.gap < LONGEST_GAP
    frozen.gap += moves_on
    return moves_on


@inlined
def _remember(frozen: Record, y: float, symbol: int) -> None:
    """The first symbol after a gap also stands in for those that are missing."""
    for axis in range(frozen.order - 1, 0, -1):
        frozen.history[axis] = frozen.history[axis - 1] if frozen.known else symbol
    frozen.history[0] = symbol
    frozen.known, frozen.gap = min(frozen.known + 1, frozen.order), 0
    frozen.samples += 1
    frozen.clipped += not frozen.low <= y <= frozen.high


@inlined
def _follow_moves(moves: Records, symbol: int, belief: Floats, after: Floats) -> bool:
    """Carry a belief over blocks past a symbol, which may be UNKNOWN. False if no move has it."""
    _clear(after)
    for move in moves:
        if symbol == UNKNOWN:
            after[move.target] += belief[move.source] * move.chance
        elif symbol == move.symbol:
            after[move.target] += (belief[move.source] + RECOVERY) * move.chance
    total = _total(after)
    if total > 0:
        _divide(after, total, belief)
    return total > 0


@kernel
def replay_aggregated(
    state: Records,
    belief: Floats,
    model: tuple[Records, Floats, Records],
    work: tuple[Floats, Floats],
    y: Floats,
    levels: Floats,
    results: tuple[Floats, Floats, Floats],
) -> None:
    """Look the block up when the history is whole. Until then, filter over the blocks."""
    frozen = state[0]
    (tree, rows, moves), (distribution, after), (point, bounds, chance) = model, work, results
    for t in range(len(y)):
        symbol = symbol_of(frozen, y[t]) if math.isfinite(y[t]) else UNKNOWN
        _clear(distribution)
        for block in range(len(belief)):
            if belief[block]:
                _add(distribution, belief[block], rows[block])
        point[t], chance[t] = _report(state, distribution, symbol, levels, bounds[t])
        if symbol == UNKNOWN:
            if _pass_missing(frozen):
                _follow_moves(moves, UNKNOWN, belief, after)
            continue
        _remember(frozen, y[t], symbol)
        if frozen.known == frozen.order or not _follow_moves(moves, symbol, belief, after):
            _clear(belief)
            belief[_look_up(tree, frozen.history, frozen.order)] = 1.0


@inlined
def _multiply(belief: Floats, matrix: Floats, out: Floats) -> None:
    _clear(out)
    for i in range(len(belief)):
        _add(out, belief[i], matrix[i])


@inlined
def _clip(frozen: Record, steps: Floats, noise: float, distribution: Floats) -> bool:
    """Turn a projection's prediction into probabilities. Say whether it was clearly negative."""
    negative = False
    noise = noise if frozen.known else 0.0  # in a gap, small probabilities are the tails
    for symbol in range(frozen.bins):
        negative |= distribution[symbol] < -FLOOR
        distribution[symbol] = max(distribution[symbol] - noise, 0.0) + FLOOR / frozen.bins
    if frozen.known:
        _add(distribution, 1.0, steps[frozen.bins - 1 - frozen.history[0] :])
    _divide(distribution, _total(distribution), distribution)
    return negative


@inlined
def _adopt(after: Floats, belief: Floats) -> bool:
    """Take the next belief, unless the truncated operators have let it run away."""
    is_sound = after[0] > 0
    for value in after:
        is_sound &= abs(value) < RUNAWAY * after[0]
    if is_sound:
        _divide(after, after[0], belief)
    return bool(is_sound)


@kernel
def replay_projected(
    state: Records,
    belief: Floats,
    model: tuple[Floats, Ints, Floats, Floats, Floats, Floats],
    work: tuple[Floats, Floats],
    y: Floats,
    levels: Floats,
    results: tuple[Floats, Floats, Floats],
) -> None:
    """The clipped filter, in a basis where a belief's total is its first entry.

    The stationary belief is then (1, 0, …), so the first row of an operator is the belief that
    its symbol alone gives. Each update leans towards that by `doubt`. A prediction is clipped at
    `noise`, and gains the weights that `steps` gives to each change from the last symbol.
    """
    frozen = state[0]
    operators, slots, outlook, drift, steps, (doubt, noise) = model
    (distribution, after), (point, bounds, chance) = work, results
    for t in range(len(y)):
        symbol = symbol_of(frozen, y[t]) if math.isfinite(y[t]) else UNKNOWN
        _multiply(belief, outlook, distribution)
        expected = symbol != UNKNOWN and distribution[symbol] > 0
        frozen.negative += _clip(frozen, steps, noise, distribution) and symbol != UNKNOWN
        point[t], chance[t] = _report(state, distribution, symbol, levels, bounds[t])
        if symbol == UNKNOWN:
            if _pass_missing(frozen):
                _multiply(belief, drift, after)
                _adopt(after, belief)
            continue
        _remember(frozen, y[t], symbol)
        operator = operators[slots[symbol]]
        _multiply(belief, operator, after)
        _add(after, doubt / operator[0, 0], operator[0])
        if not (expected and _adopt(after, belief)):
            _divide(operator[0], np.float64(operator[0, 0]), belief)
            frozen.resets += 1
