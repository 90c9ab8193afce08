"""The two frozen predictors, written the slow and obvious way."""

import math

import numpy as np


def nearest(contexts, history):
    """By the newest symbol, then the one before, and so on. A tie goes to the lower symbol."""

    def distance(row):
        pairs = zip(contexts[row][::-1], history[::-1], strict=True)
        return [(abs(own - given), own) for own, given in pairs]

    return min(range(len(contexts)), key=distance)


def aggregated(tables, block_of, order, symbols):
    """The distribution before each symbol. `block_of` takes a history, oldest symbol first."""
    belief, run = tables["initial"], []
    n, bins = tables["rows"].shape
    moves = np.zeros((bins, n, n))
    for symbol, source, target, chance in tables["moves"]:
        moves[symbol, source, target] = chance
    for symbol in symbols:
        yield belief @ tables["rows"]
        if symbol is None:
            belief, run = belief @ moves.sum(axis=0), []
        else:
            run.append(symbol)
            belief = (belief + 1e-4) @ moves[symbol]
            if len(run) >= order or not belief.any():
                belief = np.eye(n)[block_of((run[:1] * order + run)[-order:])]
        belief = belief / belief.sum()


def projected(tables, symbols):
    """The distribution before each symbol. A belief's total is its first entry."""
    belief, last, bins = tables["initial"], None, len(tables["slots"])
    doubt, noise = tables["guards"]
    for symbol in symbols:
        raw = belief @ tables["outlook"]
        weights = np.maximum(raw - (0 if last is None else noise), 0) + 1e-4 / bins
        if last is not None:
            weights += tables["steps"][np.arange(bins) - last + bins - 1]
        yield weights / math.fsum(weights)
        if symbol is None:
            after, fallback = belief @ tables["drift"], belief
        else:
            operator = tables["operators"][tables["slots"][symbol]].astype(float)
            fallback = operator[0] / operator[0, 0]
            after = (belief @ operator + doubt * fallback) * (raw[symbol] > 0)
        belief = after / after[0] if abs(after).max() < 1e6 * after[0] else fallback
        last = symbol
