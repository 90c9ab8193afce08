"""Inputs. Each has a linear model of its own, and a weight that is zero until it has helped."""

import math

import numpy as np

from stream_mc.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import step
from stream_mc.kernels.forecaster import linear
from stream_mc.kernels.forecaster.features import FEATURES, LEVEL
from stream_mc.kernels.forecaster.track import (
    CHANGES,
    LARGEST,
    advance,
    changes,
    is_still,
    last,
    level,
    observe,
)
from stream_mc.kernels.lanes import load, maximum, minimum, store
from stream_mc.kernels.scale import clip
from stream_mc.kernels.stack import scratch

MAX_INPUTS = 64
INPUT_LIMIT = 64.0
WEIGHT_VARIANCE = 0.02
WEIGHT_DRIFT = 1e-6
INPUT_VARIANCE = 1.0

INPUT = np.dtype(
    [
        ("linear", linear.LINEAR_MODEL),
        ("covariance", "f8", (MAX_INPUTS,)),  # of this input's weight with each other's
        ("weight", "f8"),
    ]
)
EFFECT = np.dtype([("features", "f8", (FEATURES,)), ("move", "f8")])
"""One input's part in one prediction."""
_GAINS = np.dtype([("gain", "f8", (MAX_INPUTS,))])


@step
def receive(track: Record, value: float) -> None:
    """Take an input's value for the coming sample. An absent one holds its last."""
    if math.isfinite(value):
        observe(track, clip(value, LARGEST), 0.0)
    elif track.samples:
        advance(track, last(track), 0.0)


@step
def predict(model: Record, track: Record, own: Floats, unit: float, effect: Record) -> float:
    """The input's weighted move, from its own changes and level beside the signal's."""
    effect.move = 0.0
    if is_still(track):
        return 0.0
    features = effect.features
    store(features, load(own, CHANGES))
    store(
        features[CHANGES:], minimum(maximum(changes(track) * (1 / unit), -INPUT_LIMIT), INPUT_LIMIT)
    )
    features[CHANGES - 1] = own[LEVEL]
    features[FEATURES - 1] = clip(level(track) / unit, INPUT_LIMIT)
    effect.move = linear.predict(model.linear, features)
    move: float = model.weight * effect.move
    return move


@step
def learn(
    inputs: Records, tracks: Records, effects: Records, error: float, unit: float, turn: int
) -> None:
    """Each input's model learns what the others left. Least squares then weighs them all.

    The sums run in order over the inputs, so one that has not yet appeared changes no bit.
    """
    n, gain = len(inputs), scratch(_GAINS).gain
    gain[:n] = 0.0
    for i in range(n):
        model, effect = inputs[i], effects[i]
        if not is_still(tracks[i]):
            missed = error + (model.weight - 1) * effect.move
            linear.learn(model.linear, effect.features, missed, linear.noise_of(missed, unit), turn)
            model.covariance[i] += WEIGHT_DRIFT * (model.covariance[i] < WEIGHT_VARIANCE)
            for j in range(n):
                gain[j] += model.covariance[j] * effect.move
    explained = 0.0
    for i in range(n):
        explained += gain[i] * effects[i].move
    root = math.sqrt(1 / (linear.noise_of(error, unit) + abs(explained)))
    for i in range(n):
        gain[i] *= root
    for i in range(n):
        inputs[i].weight += gain[i] * root * error
        covariance = inputs[i].covariance
        for j in range(n):
            covariance[j] -= gain[i] * gain[j]
