"""The next label, from a stack of contexts. See `docs/labels.md`.

From the top of the stack down, each gate takes a share of the probability that is left. What
passes the empty context at the bottom is spread evenly over the labels.
"""

import math

import numpy as np

from stream_mc.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import kernel, step
from stream_mc.kernels.contexts import EMPTY, count
from stream_mc.kernels.gates import CLUES, FREQUENT, LATEST, adjust, log_odds, opening, read_clues
from stream_mc.kernels.history import CONTEXTS, SLOTS, UNKNOWN, advance, gather, hold
from stream_mc.kernels.index import ABSENT, edge, find, find_or_add, room
from stream_mc.kernels.stack import scratch

ROWS_A_SAMPLE = 2 * SLOTS
LONGEST_GAP = 32
"""Missing labels are guessed this many steps into a gap. Then the history is dropped."""
LEAST_WEIGHT = 0.01

_STACK = np.dtype(
    [
        *CONTEXTS,
        ("clues", "f8", (SLOTS, CLUES)),
        ("log_odds", "f8", (SLOTS, 2)),
        ("opening", "f8", (SLOTS, 2)),
        ("share", "f8", (SLOTS, 2)),
        ("even", "f8"),  # what each label gets of the probability that passes every gate
        ("offered", "f8", (SLOTS, 2)),  # to the label that came, by each gate
        ("below", "f8", (SLOTS, 2)),  # its chance once that gate is passed
        ("weight", "f8", (SLOTS,)),  # with which each context counts it
    ]
)


@step
def _speaks(stack: Record, nodes: Records, i: int) -> bool:
    speaks: bool = stack.row[i] != ABSENT and nodes[stack.row[i]].distinct > 0
    return speaks


@step
def _open_gates(stack: Record, gates: Records, nodes: Records) -> None:
    for i in range(stack.size):
        stack.share[i, FREQUENT] = stack.share[i, LATEST] = 0.0
        if _speaks(stack, nodes, i):
            context = nodes[stack.row[i]]
            read_clues(context, stack.clues[i])
            for gate in (FREQUENT, LATEST):
                odds = log_odds(gates[stack.slot[i]], context, gate, stack.clues[i])
                stack.log_odds[i, gate], stack.opening[i, gate] = odds, opening(odds)


@step
def _share_out(stack: Record, nodes: Records, highest_order: int, left: float) -> float:
    """Pour a probability through the gates, and return what passes them all."""
    for i in range(stack.size - 1, -1, -1):
        if stack.order[i] <= highest_order and _speaks(stack, nodes, i):
            for gate in (LATEST, FREQUENT):
                stack.share[i, gate] += left * stack.opening[i, gate]
                left *= 1 - stack.opening[i, gate]
    return left


@step
def _weigh(
    past: Record, gates: Records, index: Ints, nodes: Records, features: Ints, stack: Record
) -> None:
    """Find the contexts and their shares. Guesses count as far as they are likely to be right."""
    gather(past, index, features, stack)
    _open_gates(stack, gates, nodes)
    left = _share_out(stack, nodes, past.order, past.confidence)
    if past.confidence < 1:
        left += _share_out(stack, nodes, past.observed, 1 - past.confidence)
    stack.even = left / past.labels


@step
def _offers(nodes: Records, row: int, cell: int) -> tuple[float, float]:
    """What a context's two gates give to one of its cells, out of 1."""
    if cell == ABSENT:
        return 0.0, 0.0
    frequent: float = np.float64(nodes[cell].weight) / nodes[row].total
    return frequent, 1.0 * (cell == nodes[row].latest)


@step
def _portion(stack: Record, nodes: Records, i: int, cell: int) -> float:
    frequent, latest = _offers(nodes, stack.row[i], cell)
    portion: float = stack.share[i, FREQUENT] * frequent + stack.share[i, LATEST] * latest
    return portion


@step
def _chance(stack: Record, index: Ints, nodes: Records, symbol: int) -> float:
    chance = 0.0
    for i in range(stack.size - 1, -1, -1):
        if stack.row[i] != ABSENT:
            chance += _portion(stack, nodes, i, find(index, edge(stack.row[i], symbol)))
    chance += stack.even
    return chance


@step
def _first_cell(stack: Record, nodes: Records, i: int) -> int:
    cell: int = EMPTY if stack.row[i] == ABSENT else nodes[stack.row[i]].first
    return cell


@step
def _add_portions(stack: Record, nodes: Records, lowest: int, out: Floats) -> None:
    for i in range(stack.size - 1, lowest - 1, -1):
        cell = _first_cell(stack, nodes, i)
        while cell != EMPTY:
            out[nodes[cell].symbol] += _portion(stack, nodes, i, cell)
            cell = nodes[cell].sibling


@step
def _better(
    stack: Record, index: Ints, nodes: Records, sums: Floats, symbol: int, best: tuple[float, int]
) -> tuple[float, int]:
    """Complete a label's chance with the empty context's part. A tie goes to the older label."""
    chance = sums[symbol] + _portion(stack, nodes, 0, find(index, edge(EMPTY, symbol))) + stack.even
    sums[symbol] = 0.0
    if chance > best[0] or (chance == best[0] and symbol < best[1]):
        best = chance, symbol
    return best


@step
def _likeliest(past: Record, stack: Record, index: Ints, nodes: Records, zeros: Floats) -> int:
    """The likeliest label, without a pass over the whole alphabet. `zeros` is left as it was.

    A label that only the empty context offers can win only as its heaviest or its latest.
    """
    _add_portions(stack, nodes, 1, zeros)
    best = _better(stack, index, nodes, zeros, nodes[past.heaviest].symbol, (0.0, UNKNOWN))
    best = _better(stack, index, nodes, zeros, nodes[nodes[EMPTY].latest].symbol, best)
    for i in range(1, stack.size):
        cell = _first_cell(stack, nodes, i)
        while cell != EMPTY:
            if zeros[nodes[cell].symbol]:
                best = _better(stack, index, nodes, zeros, nodes[cell].symbol, best)
            cell = nodes[cell].sibling
    return best[1]


@step
def _train_gates(
    past: Record, gates: Records, index: Ints, nodes: Records, stack: Record, symbol: int
) -> None:
    """Move each gate towards a higher chance of `symbol`, and set the weights to count it with.

    A context counts a label as far as the contexts above it failed to account for it.
    """
    chance = 1 / past.labels
    for i in range(stack.size):
        if stack.order[i] <= past.observed and _speaks(stack, nodes, i):
            offers = _offers(nodes, stack.row[i], find(index, edge(stack.row[i], symbol)))
            for gate in (FREQUENT, LATEST):
                stack.offered[i, gate], stack.below[i, gate] = offers[gate], chance
                chance += stack.opening[i, gate] * (offers[gate] - chance)
    reach = 1 / chance
    for i in range(stack.size - 1, -1, -1):
        if stack.order[i] <= past.observed and _speaks(stack, nodes, i):
            stack.weight[i] = max(math.sqrt(reach * stack.below[i, LATEST]), LEAST_WEIGHT)
            shared, context = gates[stack.slot[i]], nodes[stack.row[i]]
            for gate in (LATEST, FREQUENT):
                opened = stack.opening[i, gate]
                reach *= 1 - opened
                slope = reach * opened * (stack.offered[i, gate] - stack.below[i, gate])
                adjust(shared, context, gate, stack.clues[i], stack.log_odds[i, gate], slope)


@step
def _learn(
    past: Record, gates: Records, index: Ints, nodes: Records, stack: Record, symbol: int
) -> None:
    for i in range(stack.size):
        stack.weight[i] = 1.0
    if symbol < past.labels:
        _train_gates(past, gates, index, nodes, stack, symbol)
    else:
        past.labels += 1
    past.samples += 1
    for i in range(stack.size):
        if stack.order[i] <= past.observed:
            row = find_or_add(index, stack.key[i]) if stack.row[i] == ABSENT else stack.row[i]
            count(index, nodes, row, symbol, stack.weight[i], past.samples)
    advance(past, index, symbol)
    cell, heaviest = past.rows[1], past.heaviest
    if (nodes[cell].weight, heaviest) > (nodes[heaviest].weight, cell):
        past.heaviest = cell
    past.observed, past.gap = min(past.observed + 1, past.order), 0
    if past.observed == past.order:
        past.confidence = 1.0


@step
def _guess(past: Record, index: Ints, symbol: int, chance: float) -> None:
    """Let the likeliest label stand in for a missing one."""
    past.observed = 0
    if past.gap < LONGEST_GAP:
        advance(past, index, symbol)
        past.gap += 1
        past.confidence *= chance
    else:
        past.order, past.confidence = 0, 1.0


@kernel
def learn(
    state: Records, gates: Records, index: Ints, nodes: Records, features: Ints, symbol: int
) -> bool:
    """Take a label, unless there is no room for it."""
    if room(index) < ROWS_A_SAMPLE:
        return False
    past, stack = state[0], scratch(_STACK)
    gather(past, index, features, stack)
    _open_gates(stack, gates, nodes)
    _learn(past, gates, index, nodes, stack, symbol)
    hold(past, features)
    return True


@kernel
def distribution(
    state: Records, gates: Records, index: Ints, nodes: Records, features: Ints, zeros: Floats
) -> None:
    """Turn `zeros` into the chance of each label. There must be a label."""
    stack = scratch(_STACK)
    _weigh(state[0], gates, index, nodes, features, stack)
    _add_portions(stack, nodes, 0, zeros)
    for symbol in range(len(zeros)):
        zeros[symbol] += stack.even


@kernel
def replay(
    state: Records,
    gates: Records,
    index: Ints,
    nodes: Records,
    features: Ints,
    symbols: Ints,
    zeros: Floats,
    point: Ints,
    chance: Floats,
) -> int:
    """Predict and take samples for as long as there is room, and return how many were taken."""
    past, stack = state[0], scratch(_STACK)
    for t, symbol in enumerate(symbols):
        if symbol != UNKNOWN and room(index) < ROWS_A_SAMPLE:
            return t
        _weigh(past, gates, index, nodes, features[t], stack)
        point[t] = _likeliest(past, stack, index, nodes, zeros) if past.labels else UNKNOWN
        chance[t] = _chance(stack, index, nodes, symbol) if 0 <= symbol < past.labels else math.nan
        if symbol != UNKNOWN:
            _learn(past, gates, index, nodes, stack, symbol)
        else:
            past.missing += 1
            if past.labels:
                _guess(past, index, point[t], _chance(stack, index, nodes, point[t]))
        hold(past, features[t])
    return len(symbols)
