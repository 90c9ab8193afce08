"""Inputs. Each has a linear model of its own, and a weight that is zero until it has helped."""

import math

import numpy as np

from stream_mc.arrays import Record, Records
from stream_mc.kernels.compiler import step
from stream_mc.kernels.forecaster import linear
from stream_mc.kernels.forecaster.features import FEATURES
from stream_mc.kernels.forecaster.track import (
    CHANGES,
    LARGEST,
    advance,
    changes,
    is_still,
    last,
    observe,
)
from stream_mc.kernels.lanes import load, maximum, minimum, store
from stream_mc.kernels.scale import clip
from stream_mc.kernels.stack import scratch

MAX_INPUTS = 64
INPUT_LIMIT = 16.0
LEVEL_GAIN = 0.5
SLOPE_VARIANCE = 2.0
RATIO_SLACK = 2.0
OTHERS_SHARE = 0.7
"""An input's model leaves this much of the other inputs' effects to them."""

# A weight's variance grows by WEIGHT_DRIFT + YOUNG_DRIFT / age² a sample, up to WEIGHT_VARIANCE.
WEIGHT_VARIANCE = 0.5
WEIGHT_DRIFT = 1e-5
YOUNG_DRIFT = 10.0

INPUT = np.dtype(
    [
        ("linear", linear.LINEAR_MODEL),
        ("covariance", "f8", (MAX_INPUTS,)),  # of this input's weight with each other's
        ("weight", "f8"),
        ("ratio", "f8"),  # the signal's scale over the input's, held so that slopes stay true
        ("age", "f8"),
    ]
)
EFFECT = np.dtype([("features", "f8", (FEATURES,)), ("move", "f8")])
"""One input's part in one prediction: how far its model departs from the guess without it."""
_GAINS = np.dtype([("gain", "f8", (MAX_INPUTS,))])


@step
def receive(track: Record, value: float) -> None:
    """Take an input's value for the coming sample. An absent one holds its last."""
    if math.isfinite(value):
        observe(track, clip(value, LARGEST), 0.0)
    elif track.samples:
        advance(track, last(track), 0.0)


@step
def _describe(track: Record, per_scale: float, effect: Record, start: int) -> None:
    """A track's last changes, with its level in place of the oldest."""
    scaled = minimum(maximum(changes(track) * per_scale, -INPUT_LIMIT), INPUT_LIMIT)
    store(effect.features[start:], scaled)
    distance = (last(track) - track.mean) / track.scale
    effect.features[start + CHANGES - 1] = clip(distance * per_scale * LEVEL_GAIN, INPUT_LIMIT)


@step
def predict(
    model: Record, track: Record, signal: Record, unit: float, guess: float, effect: Record
) -> float:
    """The input's weighted correction of `guess`, in units."""
    effect.move = 0.0
    if model.ratio and not is_still(track):
        _describe(signal, 1 / unit, effect, 0)
        _describe(track, model.ratio * track.scale / (signal.scale * unit), effect, CHANGES)
        effect.move = linear.predict(model.linear, effect.features) - guess
    move: float = model.weight * effect.move
    return move


@step
def _keep_ratio(model: Record, ratio: float) -> None:
    """Start the input's model again, from what it knows, once the scales have drifted apart."""
    if model.ratio / RATIO_SLACK < ratio < model.ratio * RATIO_SLACK:
        return
    kept = min(model.ratio / ratio, RATIO_SLACK * RATIO_SLACK) if ratio else 0.0
    slopes = model.linear.weights[CHANGES:]
    store(slopes, load(slopes, CHANGES) * kept)
    model.linear.covariance[:] = 0.0
    for i in range(FEATURES):
        model.linear.covariance[i, i] = SLOPE_VARIANCE
    model.ratio, model.age = ratio, 0.0


@step
def learn(
    inputs: Records, tracks: Records, signal: Record, made: Record, move: float, turn: int
) -> None:
    """Learn from the signal's move, in units. `turn` counts the lessons."""
    unit, usual = made.unit, signal.error_size
    for i in range(len(inputs)):
        model, effect = inputs[i], made.effects[i]
        if is_still(tracks[i]):
            continue
        if model.ratio:
            others = made.base - made.guess - model.weight * effect.move
            error = move - made.guess - effect.move - OTHERS_SHARE * others
            noise = linear.noise_of(error, unit, usual)
            linear.learn(model.linear, effect.features, error, noise, turn)
            model.age += 1
            drift = WEIGHT_DRIFT + YOUNG_DRIFT / (model.age * model.age)
            model.covariance[i] = min(model.covariance[i] + drift, WEIGHT_VARIANCE)
        _keep_ratio(model, min(signal.scale / tracks[i].scale, LARGEST))
    error = move - made.move
    _weigh(inputs, made.effects, error, linear.noise_of(error, unit, usual))


@step
def _weigh(inputs: Records, effects: Records, error: float, noise: float) -> None:
    """Least squares on the inputs' effects.

    The sums run in name order, and an input that is still adds exactly zero to them.
    """
    n, gain = len(inputs), scratch(_GAINS).gain
    gain[:n] = 0.0
    for i in range(n):
        covariance = inputs[i].covariance
        for j in range(n):
            gain[j] += covariance[j] * effects[i].move
    explained = 0.0
    for i in range(n):
        explained += gain[i] * effects[i].move
    root = math.sqrt(1 / (noise + abs(explained)))
    for i in range(n):
        gain[i] *= root
    for i in range(n):
        inputs[i].weight += gain[i] * root * error
        covariance = inputs[i].covariance
        for j in range(n):
            covariance[j] -= gain[i] * gain[j]
