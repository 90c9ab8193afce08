"""The next label, from a stack of contexts. See `docs/method.md`.

From the top of the stack down, each gate takes a share of the probability that is left. What
passes the empty context at the bottom is spread evenly over the labels.
"""

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.classifier.contexts import EMPTY
from stream_mc.kernels.classifier.gates import (
    CLUES,
    FREQUENT,
    LATEST,
    log_odds,
    opening,
    read_clues,
)
from stream_mc.kernels.classifier.history import CONTEXTS, SLOTS, UNKNOWN, gather
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.index import ABSENT, edge, find

CROWD = 256

STACK = np.dtype(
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


@inlined
def has_counts(stack: Record, nodes: Records, i: int) -> bool:
    return bool(stack.row[i] != ABSENT and nodes[stack.row[i]].distinct > 0)


@inlined
def open_gates(past: Record, stack: Record, gates: Records, nodes: Records) -> None:
    for i in range(stack.size):
        stack.share[i, FREQUENT] = stack.share[i, LATEST] = 0.0
        if has_counts(stack, nodes, i):
            context = nodes[stack.row[i]]
            read_clues(context, stack.clues[i])
            for gate in (FREQUENT, LATEST):
                odds = log_odds(gates[stack.slot[i]], context, gate, stack.clues[i])
                stack.log_odds[i, gate], stack.opening[i, gate] = odds, opening(odds)
    if past.gap:  # the empty context's latest label is no longer the last sample
        stack.opening[0, LATEST] = 0.0


@inlined
def _share_out(stack: Record, nodes: Records, highest_order: int, left: float) -> float:
    """Pour a probability through the gates, and return what passes them all."""
    for i in range(stack.size - 1, -1, -1):
        if stack.order[i] <= highest_order and has_counts(stack, nodes, i):
            for gate in (LATEST, FREQUENT):
                stack.share[i, gate] += left * stack.opening[i, gate]
                left *= 1 - stack.opening[i, gate]
    return left


@inlined
def weigh(
    past: Record, gates: Records, index: Ints, nodes: Records, features: Ints, stack: Record
) -> None:
    """Find the contexts and their shares. Guesses count as far as they are likely to be right."""
    gather(past, index, features, stack)
    open_gates(past, stack, gates, nodes)
    left = _share_out(stack, nodes, past.order, past.confidence)
    if past.confidence < 1:
        left += _share_out(stack, nodes, past.observed, 1 - past.confidence)
    stack.even = left / past.labels


@inlined
def offers(nodes: Records, row: int, cell: int) -> tuple[float, float]:
    """What a context's two gates give to one of its cells, out of 1."""
    if cell == ABSENT:
        return 0.0, 0.0
    return nodes[cell].weight / nodes[row].total, 1.0 * (cell == nodes[row].latest)


@inlined
def _portion(stack: Record, nodes: Records, i: int, cell: int) -> float:
    frequent, latest = offers(nodes, stack.row[i], cell)
    portion: float = stack.share[i, FREQUENT] * frequent + stack.share[i, LATEST] * latest
    return portion


@inlined
def complete(stack: Record, portions: float) -> float:
    """A label's chance, given the sum of its portions. Rounding must not take it past 1."""
    chance: float = min(portions + stack.even, 1.0)
    return chance


@inlined
def chance_of(stack: Record, index: Ints, nodes: Records, symbol: int) -> float:
    chance = 0.0
    for i in range(stack.size - 1, -1, -1):
        if stack.row[i] != ABSENT:
            chance += _portion(stack, nodes, i, find(index, edge(stack.row[i], symbol)))
    return complete(stack, chance)


@inlined
def _cells(stack: Record, nodes: Records, i: int) -> int:
    """How many cells a context has."""
    cells: int = 0 if stack.row[i] == ABSENT else nodes[stack.row[i]].distinct
    return cells


@inlined
def add_portions(stack: Record, nodes: Records, most_cells: int, out: Floats) -> None:
    for i in range(stack.size - 1, -1, -1):
        if 0 < _cells(stack, nodes, i) <= most_cells:
            cell = nodes[stack.row[i]].first
            while cell != EMPTY:
                out[nodes[cell].symbol] += _portion(stack, nodes, i, cell)
                cell = nodes[cell].sibling


@inlined
def _better(best: tuple[float, int], chance: float, symbol: int) -> tuple[float, int]:
    """A tie goes to the older label."""
    if chance > best[0] or (chance == best[0] and symbol < best[1]):
        best = chance, symbol
    return best


@inlined
def find_likeliest(stack: Record, index: Ints, nodes: Records, zeros: Floats) -> int:
    """The likeliest label, in a time that a large alphabet cannot raise. `zeros` stays zero.

    A context with more than CROWD cells proposes only its heaviest and its latest.
    """
    best = 0.0, UNKNOWN
    add_portions(stack, nodes, CROWD, zeros)
    for i in range(stack.size):
        if _cells(stack, nodes, i) > CROWD:
            for cell in (nodes[stack.row[i]].heaviest, nodes[stack.row[i]].latest):
                symbol = nodes[cell].symbol
                best = _better(best, chance_of(stack, index, nodes, symbol), symbol)
    crowded = best[1] != UNKNOWN
    for i in range(stack.size):
        cell = nodes[stack.row[i]].first if 0 < _cells(stack, nodes, i) <= CROWD else EMPTY
        while cell != EMPTY:
            symbol, cell = nodes[cell].symbol, nodes[cell].sibling
            if zeros[symbol]:
                chance = complete(stack, zeros[symbol])
                if crowded:
                    chance = chance_of(stack, index, nodes, symbol)
                best, zeros[symbol] = _better(best, chance, symbol), 0.0
    return best[1]
