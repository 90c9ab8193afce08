"""Fitting the mixture's weights, and the width of its errors, to its own past forecasts."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Record
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.lanes import load, store, total
from stream_mc.kernels.outlook.mixture import MEMBERS
from stream_mc.kernels.stack import scratch

ROUNDS, SWEEPS = 6, 4
SQUARED_BELOW = 0.2
"""Errors below this share of the mean one count as squares, so that the reweighting is stable."""
PRIOR_WEIGHT = 16.0
"""The pull of the prior weights, in forecasts."""
LEAST_WEIGHT = 0.015
SPREAD_ROUNDS = 24

_NORMAL_EQUATIONS = np.dtype(
    [("gram", "f4", (MEMBERS, MEMBERS)), ("gradient", "f4", (MEMBERS,)), ("row", "f4", (MEMBERS,))]
)
_SUMS = np.dtype([("seen", "f8", (MEMBERS,)), ("expected", "f8", (MEMBERS,))])


@inlined
def _descend(work: Record, is_used: NDArray[np.float32], weights: NDArray[np.float32]) -> None:
    """Move weight between each pair of members, as far as lowers the quadratic."""
    gram, gradient = work.gram, work.gradient
    for i in range(MEMBERS):
        for j in range(i):
            if is_used[i] and is_used[j] and (weights[i] or weights[j]):
                curvature = gram[i, i] + gram[j, j] - 2 * gram[i, j]
                move = (gradient[j] - gradient[i]) / max(curvature, PRIOR_WEIGHT)
                move = np.float32(min(max(move, -weights[i]), weights[j]))
                weights[i] += move
                weights[j] -= move
                difference = load(gram[i], MEMBERS) - load(gram[j], MEMBERS)
                store(gradient, load(gradient, MEMBERS) + difference * move)


@kernel
def fit_weights(
    errors: NDArray[np.float32],
    importance: Floats,
    prior: NDArray[np.float32],
    weights: NDArray[np.float32],
) -> None:
    """Minimise Σ importance |errors · w| over weights w ≥ 0 that add up to 1.

    This is iteratively reweighted least squares, with a pull towards the `prior`. A member
    whose prior is 0 is left out.
    """
    work, count = scratch(_NORMAL_EQUATIONS), 0.0
    weights[:] = 0
    store(weights, load(prior, MEMBERS))
    for row in range(len(errors)):
        count += importance[row]
    for _ in range(ROUNDS):
        mix, usual = load(weights, MEMBERS), 1e-9
        for row in range(len(errors)):
            usual += importance[row] / count * abs(total(load(errors[row], MEMBERS) * mix))
        work.gram[:] = 0
        gradient = (mix - load(prior, MEMBERS)) * PRIOR_WEIGHT
        for row in range(len(errors)):
            lanes = load(errors[row], MEMBERS) * (1 / usual)
            error = total(lanes * mix)
            store(work.row, lanes - error)  # the weights' sum is fixed, so this loses nothing
            weighted = (lanes - error) * (importance[row] / max(abs(error), SQUARED_BELOW))
            gradient += weighted * error
            for i in range(MEMBERS):
                if prior[i]:
                    store(work.gram[i], load(work.gram[i], MEMBERS) + weighted * work.row[i])
        store(work.gradient, gradient)
        for i in range(MEMBERS):
            work.gram[i, i] += PRIOR_WEIGHT
        for _ in range(SWEEPS):
            _descend(work, prior, weights)
    for i in range(MEMBERS):
        weights[i] *= weights[i] >= LEAST_WEIGHT
    store(weights, load(weights, MEMBERS) * (1 / total(load(weights, MEMBERS))))


@kernel
def fit_spread(signs: Floats, sizes: Floats, importance: Floats, gains: Floats) -> None:
    """Find gains ≥ 0 such that signs · gains is the scale of Laplace errors of these `sizes`.

    Each round multiplies a gain by the root of Σ sign size / scale² over Σ sign / scale, which
    never lowers the likelihood. `gains` holds the first guess.
    """
    work = scratch(_SUMS)
    for _ in range(SPREAD_ROUNDS):
        work.seen[:], work.expected[:] = 0.0, 0.0
        for row in range(len(sizes)):
            scale = 0.0
            for i in range(len(gains)):
                scale += signs[row, i] * gains[i]
            weight, ratio = importance[row] / scale, sizes[row] / scale
            for i in range(len(gains)):
                work.seen[i] += signs[row, i] * weight * ratio
                work.expected[i] += signs[row, i] * weight
        for i in range(len(gains)):
            if work.expected[i]:
                gains[i] *= math.sqrt(work.seen[i] / work.expected[i])
