"""The tree of contexts that the classifier counts in.

The node reached from EMPTY by the labels a, b, c has two roles. As a *cell* it counts how often c
followed a, b. As a *context* it holds what is known of the label after a, b, c: its own cells.
Other contexts hang from these by edges of another kind, such as the value of a feature.
"""

import numpy as np

from stream_mc._common.arrays import Ints, Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.index import ABSENT, edge, find, find_or_add

EMPTY = 0
"""The row of the empty context. It is no one's cell, so it also ends a list of cells."""

KIND_BITS = 28
LABEL, PREVIOUS, DWELL, FEATURE = (kind << KIND_BITS for kind in range(4))
"""An edge's symbol is its kind plus a code below 2**KIND_BITS."""

MEMORY = 32
"""A context halves its weights when they pass this much for each label that has followed it."""
LONGEST_STREAK = 2**16

NODE = np.dtype(
    [
        # As a cell:
        ("count", "i8"),
        ("visited", "i8"),  # the number of the last sample it counted
        ("weight", "f8"),
        ("symbol", "i4"),
        ("sibling", "i4"),
        # As a context:
        ("first", "i4"),
        ("latest", "i4"),  # the cell that counted last
        ("heaviest", "i4"),  # the cell with the most weight
        ("distinct", "i4"),  # how many cells it has
        ("streak", "i4"),  # how many times in a row `latest` came again
        ("total", "f8"),  # of its cells' weights
        ("trust", "f4", (2,)),  # its own term in each of its gates
    ]
)


@inlined
def _attach(nodes: Records, context: int, cell: int, symbol: int) -> None:
    nodes[cell].symbol, nodes[cell].sibling = symbol, nodes[context].first
    nodes[context].first = cell
    nodes[context].distinct += 1


@inlined
def _rank(nodes: Records, context: Record, cell: int) -> None:
    """Keep `heaviest` right. A tie goes to the older cell."""
    weight, most = nodes[cell].weight, nodes[context.heaviest].weight
    if context.heaviest == EMPTY or weight > most or (weight == most and cell < context.heaviest):
        context.heaviest = cell


@inlined
def _halve(nodes: Records, context: Record) -> None:
    context.total = 0.0
    cell = context.first
    while cell != EMPTY:
        nodes[cell].weight *= 0.5
        context.total += nodes[cell].weight
        cell = nodes[cell].sibling


@inlined
def count(index: Ints, nodes: Records, row: int, symbol: int, weight: float, now: int) -> None:
    """Record that `symbol` followed the context in `row`."""
    context = nodes[row]
    cell = find_or_add(index, edge(row, symbol))
    if not nodes[cell].count:
        _attach(nodes, row, cell, symbol)
    if context.total > MEMORY * context.distinct:
        _halve(nodes, context)
    nodes[cell].count += 1
    nodes[cell].visited = now
    nodes[cell].weight += weight
    context.total += weight
    context.streak = min(context.streak + 1, LONGEST_STREAK) if context.latest == cell else 0
    context.latest = cell
    _rank(nodes, context, cell)


@kernel
def link(nodes: Records, parents: Ints, symbols: Ints) -> None:
    """Work out every field that holds a row number, after rows have moved."""
    for node in nodes:
        node.first = node.latest = node.heaviest = node.sibling = node.distinct = node.symbol = 0
    for cell in range(EMPTY + 1, len(nodes)):
        if symbols[cell] < PREVIOUS:
            context = nodes[parents[cell]]
            _attach(nodes, parents[cell], cell, symbols[cell])
            _rank(nodes, context, cell)
            if context.latest == EMPTY or nodes[cell].visited > nodes[context.latest].visited:
                context.latest = cell


@kernel
def locate(index: Ints, history: Ints, rows: Ints) -> int:
    """Fill `rows[k]` with the context of the newest k labels. Return the last k that has one."""
    rows[0] = EMPTY
    for order in range(1, len(history) + 1):
        row = EMPTY
        for age in range(order - 1, -1, -1):
            row = find(index, edge(row, history[age]))
            if row == ABSENT:
                return order - 1
        rows[order] = row
    return len(history)
