"""Recursive least squares across the inputs, on a few terms from each.

Sums run in name order, and an input that is not used adds exactly zero to them.
"""

import math

import numpy as np

from stream_mc._common.arrays import Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.stack import scratch

MAX_INPUTS = 64
TERMS = 3

# A weight's variance grows by WEIGHT_DRIFT + YOUNG_DRIFT / age² a sample, up to WEIGHT_VARIANCE.
WEIGHT_VARIANCE = 0.5
WEIGHT_DRIFT = 1e-5
YOUNG_DRIFT = 10.0

BLEND = [
    ("covariance", "f8", (TERMS, MAX_INPUTS * TERMS)),  # of an input's weights with all of them
    ("weights", "f8", (TERMS,)),
]
"""The fields that each input holds."""
_GAINS = np.dtype([("gain", "f8", (MAX_INPUTS * TERMS,))])


@inlined
def loosen(model: Record, place: int, age: float) -> None:
    """Let the weights of the input at `place` move: most while its terms are still changing."""
    drift = WEIGHT_DRIFT + YOUNG_DRIFT / (age * age)
    for term in range(TERMS):
        covariance, own = model.covariance[term], place * TERMS + term
        covariance[own] = min(covariance[own] + drift, WEIGHT_VARIANCE)


@inlined
def learn(inputs: Records, effects: Records, error: float, noise: float) -> None:
    n, gain = TERMS * len(inputs), scratch(_GAINS).gain
    gain[:n] = 0.0
    for i in range(n):
        place, term = divmod(i, TERMS)
        covariance, value = inputs[place].covariance[term], effects[place].terms[term]
        for j in range(n if value else 0):
            gain[j] += covariance[j] * value
    variance = 0.0
    for i in range(n):
        variance += gain[i] * effects[i // TERMS].terms[i % TERMS]
    root = math.sqrt(1 / (noise + abs(variance)))
    for i in range(n):
        gain[i] *= root
    for i in range(n):
        place, term = divmod(i, TERMS)
        covariance, own = inputs[place].covariance[term], gain[i]
        inputs[place].weights[term] += own * root * error
        for j in range(n if own else 0):
            covariance[j] -= own * gain[j]
