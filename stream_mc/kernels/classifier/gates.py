"""How much say a context gets: a logistic regression on what it has seen, learned as it goes."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.scale import octaves

FREQUENT, LATEST = 0, 1
"""A context has two gates: for its labels in proportion to their weights, and for its latest."""

CLUES = 4
FIRST_WEIGHTS = ((-3.0, 0.75, -0.5, 0.0), (-3.0, 0.0, 0.0, 0.0))
STEP = 0.3
LEAST_SQUARES, MOST_SQUARES = 0.3, 1000.0
"""Bounds on AdaGrad's divisor. The upper one keeps a gate learning for ever."""
LEAST_LOG_ODDS, MOST_LOG_ODDS = -7.0, 8.0

GATES = np.dtype([("weights", "f8", (2, CLUES)), ("squares", "f8", (2, CLUES))])
"""What all contexts of one kind share."""


@inlined
def read_clues(context: Record, clues: Floats) -> None:
    clues[0] = 1.0
    clues[1] = 0.5 * octaves(context.total + 1.0)
    clues[2] = 0.5 * octaves(float(context.distinct))
    clues[3] = 0.5 * octaves(context.streak + 1.0)


@inlined
def log_odds(gates: Record, context: Record, gate: int, clues: Floats) -> float:
    total: float = np.float64(context.trust[gate])
    for i in range(CLUES):
        total += (FIRST_WEIGHTS[gate][i] + gates.weights[gate, i]) * clues[i]
    return min(max(total, LEAST_LOG_ODDS), MOST_LOG_ODDS)


@inlined
def opening(log_odds: float) -> float:
    """The logistic function, with (1 + x/256)**256 for exp."""
    odds = 1 + log_odds / 256
    for _ in range(8):
        odds *= odds
    return odds / (1 + odds)


@inlined
def adjust(
    gates: Record, context: Record, gate: int, clues: Floats, log_odds: float, slope: float
) -> None:
    """Climb the `slope` of the log-likelihood, unless that pushes the gate past its bounds."""
    if log_odds == (MOST_LOG_ODDS if slope > 0 else LEAST_LOG_ODDS):
        return
    context.trust[gate] += slope
    for i in range(CLUES):
        gradient = slope * clues[i]
        squares = min(gates.squares[gate, i] + gradient * gradient, MOST_SQUARES)
        gates.squares[gate, i] = squares
        gates.weights[gate, i] += STEP * gradient / math.sqrt(squares + LEAST_SQUARES)
