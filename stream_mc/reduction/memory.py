"""How many of a chain's past symbols are worth keeping."""

import numpy as np

from stream_mc.estimators.binned import Transitions

_BACKOFF = 4.0
"""The counts that a context borrows from the one that is a symbol shorter."""


def shortened(counted: Transitions) -> Transitions:
    """The counts at the order that best predicts each of them from all the others.

    A context that came once seems certain of what follows. Grouping such contexts by that would
    make blocks that are just as certain, and wrong.
    """
    symbol, count = counted.symbol, counted.count
    n_symbols, own = int(symbol.max(initial=0)) + 1, np.minimum(count, 1)
    suffix = np.zeros(len(counted.vectors), np.int64)
    chance = np.full(len(count), 1 / n_symbols)
    least, best = np.inf, counted
    for order, older in enumerate(counted.vectors.T[::-1], 1):
        keys = suffix * (older.max(initial=0) + 1) + older
        _, first, suffix = np.unique(keys, return_index=True, return_inverse=True)
        row = suffix[counted.row]
        cells, cell = np.unique(row * n_symbols + symbol, return_inverse=True)
        in_cell, in_row = np.bincount(cell, count).astype(np.float64), np.bincount(row, count)
        chance = (in_cell[cell] - own + _BACKOFF * chance) / (in_row[row] - own + _BACKOFF)
        if (loss := -count @ np.log(chance)) < least:
            rows, symbols = np.divmod(cells, n_symbols)
            least, best = loss, Transitions(counted.vectors[first, -order:], rows, symbols, in_cell)
    return best
