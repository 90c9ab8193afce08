"""The classifier's kernels: predicting by `backoff`, and learning from the label that came."""

import math

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.classifier.backoff import (
    STACK,
    add_portions,
    chance_of,
    complete,
    find_likeliest,
    has_counts,
    offers,
    open_gates,
    weigh,
)
from stream_mc.kernels.classifier.contexts import count
from stream_mc.kernels.classifier.gates import FREQUENT, LATEST, adjust
from stream_mc.kernels.classifier.history import SLOTS, UNKNOWN, advance, gather, hold
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.index import ABSENT, edge, find, find_or_add, room
from stream_mc.kernels.stack import scratch

ROWS_A_SAMPLE = 2 * SLOTS
LONGEST_GAP = 32
"""Missing labels are guessed this many steps into a gap. Then the history is dropped."""
LEAST_WEIGHT = 0.01


@inlined
def _train_gates(
    past: Record, gates: Records, index: Ints, nodes: Records, stack: Record, symbol: int
) -> None:
    """Move each gate towards a higher chance of `symbol`, and set the weights to count it with.

    A context counts a label as far as the contexts above it failed to account for it.
    """
    chance = 1 / past.labels
    for i in range(stack.size):
        if stack.order[i] <= past.observed and has_counts(stack, nodes, i):
            offered = offers(nodes, stack.row[i], find(index, edge(stack.row[i], symbol)))
            for gate in (FREQUENT, LATEST):
                stack.offered[i, gate], stack.below[i, gate] = offered[gate], chance
                chance += stack.opening[i, gate] * (offered[gate] - chance)
    reach = 1 / chance
    for i in range(stack.size - 1, -1, -1):
        if stack.order[i] <= past.observed and has_counts(stack, nodes, i):
            stack.weight[i] = max(math.sqrt(reach * stack.below[i, LATEST]), LEAST_WEIGHT)
            shared, context = gates[stack.slot[i]], nodes[stack.row[i]]
            for gate in (LATEST, FREQUENT):
                opened = stack.opening[i, gate]
                reach *= 1 - opened
                slope = reach * opened * (stack.offered[i, gate] - stack.below[i, gate])
                adjust(shared, context, gate, stack.clues[i], stack.log_odds[i, gate], slope)


@inlined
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
    past.observed, past.gap = min(past.observed + 1, past.order), 0
    if past.observed == past.order:
        past.confidence = 1.0


@inlined
def _guess(past: Record, index: Ints, symbol: int, chance: float) -> None:
    """Let the likeliest label stand in for a missing one."""
    past.observed = 0
    if past.gap < LONGEST_GAP:
        advance(past, index, symbol)
        past.confidence = chance * (past.confidence if past.gap else 1.0)
        past.gap += 1
    else:
        past.order, past.confidence = 0, 1.0


@kernel
def learn(
    state: Records, gates: Records, index: Ints, nodes: Records, features: Ints, symbol: int
) -> bool:
    """Take a label, unless there is no room for it."""
    if room(index) < ROWS_A_SAMPLE:
        return False
    past, stack = state[0], scratch(STACK)
    gather(past, index, features, stack)
    open_gates(past, stack, gates, nodes)
    _learn(past, gates, index, nodes, stack, symbol)
    hold(past, features)
    return True


@kernel
def distribution(
    state: Records, gates: Records, index: Ints, nodes: Records, features: Ints, zeros: Floats
) -> None:
    """Turn `zeros` into the chance of each label. There must be a label."""
    stack = scratch(STACK)
    weigh(state[0], gates, index, nodes, features, stack)
    add_portions(stack, nodes, len(zeros), zeros)
    for symbol in range(len(zeros)):
        zeros[symbol] = complete(stack, zeros[symbol])


@kernel
def likeliest(
    state: Records, gates: Records, index: Ints, nodes: Records, features: Ints, zeros: Floats
) -> int:
    """The likeliest symbol. There must be a label."""
    stack = scratch(STACK)
    weigh(state[0], gates, index, nodes, features, stack)
    return find_likeliest(stack, index, nodes, zeros)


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
    past, stack = state[0], scratch(STACK)
    for t, symbol in enumerate(symbols):
        if room(index) < ROWS_A_SAMPLE:
            return t
        weigh(past, gates, index, nodes, features[t], stack)
        point[t] = find_likeliest(stack, index, nodes, zeros) if past.labels else UNKNOWN
        chance[t] = (
            chance_of(stack, index, nodes, symbol) if 0 <= symbol < past.labels else math.nan
        )
        if symbol != UNKNOWN:
            _learn(past, gates, index, nodes, stack, symbol)
        else:
            past.missing += 1
            if past.labels:
                _guess(past, index, point[t], chance_of(stack, index, nodes, point[t]))
        hold(past, features[t])
    return len(symbols)
