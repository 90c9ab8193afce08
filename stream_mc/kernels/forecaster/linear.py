"""Recursive least squares, weighted so that it minimises the absolute error."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.forecaster.features import FEATURES
from stream_mc.kernels.lanes import Lanes, load, store, total

PRIOR_VARIANCE = 0.04
DRIFT = 4e-08
"""The variance that each weight gains a sample. Unlike a forgetting factor it cannot wind up."""
LEAST_INFORMATION = 0.1
"""The covariance is the dear part, so it is updated only once this much information has come."""
LEAST_VARIANCE = 0.0001
NOISE_FLOOR = 1.4
"""Errors below this many times the usual one count about alike."""
LEAST_ERROR = 0.001
MOST_ERROR = 0.4
"""What the usual error is taken to be at least and at most, in scales."""
WILD_ERROR = 4.0
"""Past this many units, the larger an error is, the less it teaches."""
HEAVIEST_UNIT = 5.0
"""A sample weighs as its unit does, up to this, so that a leap in gain cannot undo the weights."""

LINEAR_MODEL = np.dtype(
    [
        ("covariance", "f8", (FEATURES, FEATURES)),
        ("weights", "f8", (FEATURES,)),
        ("gain", "f8", (FEATURES,)),  # working memory of `learn`
        ("information", "f8"),  # the sum of variance / noise since the covariance was updated
    ]
)


@inlined
def predict(model: Record, features: Floats) -> float:
    move: float = total(load(model.weights, FEATURES) * load(features, FEATURES))
    return move


@inlined
def _narrow_down(model: Record, gain: Lanes) -> None:
    """Subtracting gain * gain keeps the matrix exactly symmetric."""
    covariance, model.information = model.covariance, 0.0
    store(model.gain, gain)
    for i in range(FEATURES):
        store(covariance[i], load(covariance[i], FEATURES) - gain * model.gain[i])


@inlined
def learn(model: Record, features: Floats, error: float, noise: float, turn: int) -> Lanes:
    """Correct the weights for an error of variance `noise`.

    Return the direction they moved in, of the length that raises this prediction by one.
    """
    covariance = model.covariance
    even = load(covariance[0], FEATURES) * features[0]
    odd = load(covariance[1], FEATURES) * features[1]
    for i in range(2, FEATURES, 2):
        even += load(covariance[i], FEATURES) * features[i]
        odd += load(covariance[i + 1], FEATURES) * features[i + 1]
    direction = even + odd
    variance = abs(total(direction * load(features, FEATURES)))
    store(model.weights, load(model.weights, FEATURES) + direction * (error / (noise + variance)))
    model.information += variance / noise
    if model.information >= LEAST_INFORMATION:
        _narrow_down(
            model, direction * math.sqrt(model.information / ((1 + model.information) * variance))
        )
    i = turn % FEATURES
    covariance[i, i] += FEATURES * DRIFT * (covariance[i, i] < PRIOR_VARIANCE)
    return direction * (1 / (variance + LEAST_VARIANCE))


@inlined
def noise_of(error: float, unit: float, usual: float) -> float:
    """The variance that turns squared errors in units into absolute errors in scales.

    It shrinks with the `usual` error, so that the prior gives way on a precise signal.
    """
    usual = min(usual + LEAST_ERROR, MOST_ERROR)
    size = (abs(error) + NOISE_FLOOR * usual) * max(abs(error) * (1 / WILD_ERROR), 1.0)
    return size * usual / min(unit, HEAVIEST_UNIT)
