"""Inputs. Each has a linear model of its own, and is used only once that model has needed it.

The model sees the signal's last changes beside the input's, so that what the signal says of
itself is not credited to the input. `blend` then weighs what the used inputs say.
"""

import math

import numpy as np

from stream_mc._common.arrays import Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.forecaster import blend, linear
from stream_mc.kernels.forecaster.blend import BLEND, TERMS
from stream_mc.kernels.forecaster.features import FEATURES
from stream_mc.kernels.forecaster.switches import LEAST_SAVED, SWITCH
from stream_mc.kernels.forecaster.track import (
    CHANGES,
    LARGEST,
    SMALLEST,
    advance,
    changes,
    is_still,
    last,
    observe,
)
from stream_mc.kernels.lanes import load, maximum, minimum, store, total
from stream_mc.kernels.scale import clip

INPUT_LIMIT = 16.0
LEVEL_GAIN = 0.25
SLOPE_VARIANCE = 2.0
RATIO_SLACK = 2.0
EVIDENCE_KEPT = 0.999
EVIDENCE_NEEDED = 1.75
"""An input is used while it lowers its model's error by so many standard deviations."""

# The terms that an input offers to the blend.
DEPARTURE = 0  # of its model's forecast from the guess without inputs
OWN_PART = 1  # of that forecast, from the input itself
OWN_LEVEL = 2

INPUT = np.dtype(
    [
        ("linear", linear.LINEAR_MODEL),
        *BLEND,
        ("switch", SWITCH),
        ("ratio", "f8"),  # the signal's scale over the input's, held so that slopes stay true
        ("age", "f8"),  # of that ratio, in samples
        ("saved", "f8"),  # fading sums of the share of the error that the input saved,
        ("squares", "f8"),  # and of its square
    ]
)
EFFECT = np.dtype(
    [
        ("features", "f8", (FEATURES,)),
        ("forecast", "f8"),
        ("own_part", "f8"),
        ("terms", "f8", (TERMS,)),  # zeros if the input is not used
        ("move", "f8"),  # their weighted sum
    ]
)
"""One input's part in one prediction, in units."""


@inlined
def receive(track: Record, value: float) -> None:
    """Take an input's value for the coming sample. An absent one holds its last."""
    if math.isfinite(value):
        observe(track, clip(value, LARGEST), 0.0)
    elif track.samples:
        advance(track, last(track), 0.0)


@inlined
def _lowers_errors(model: Record) -> bool:
    lowers: bool = model.saved > EVIDENCE_NEEDED * math.sqrt(model.squares)
    return lowers


@kernel
def is_used(models: Records, i: int) -> bool:
    """Whether an input has lately helped enough to be used, always or when it switches."""
    switch = models[i].switch
    return _lowers_errors(models[i]) or switch.error < (1 - LEAST_SAVED) * switch.error_without


@inlined
def any_used(models: Records) -> bool:
    used = False
    for i in range(len(models)):
        used |= is_used(models, i)
    return used


@inlined
def _describe(track: Record, per_scale: float, effect: Record, start: int) -> None:
    """A track's last changes, with its level in place of the oldest."""
    scaled = minimum(maximum(changes(track) * per_scale, -INPUT_LIMIT), INPUT_LIMIT)
    store(effect.features[start:], scaled)
    distance = (last(track) - track.mean) / track.scale
    effect.features[start + CHANGES - 1] = clip(distance * per_scale * LEVEL_GAIN, INPUT_LIMIT)


@inlined
def predict(
    model: Record, track: Record, signal: Record, unit: float, guess: float, effect: Record
) -> float:
    """The input's correction of `guess`, in units."""
    effect.terms[:] = 0.0
    if model.ratio and not is_still(track):
        _describe(signal, 1 / unit, effect, 0)
        _describe(track, model.ratio * track.scale / (signal.scale * unit), effect, CHANGES)
        slopes, own = model.linear.weights[CHANGES:], effect.features[CHANGES:]
        effect.forecast = linear.predict(model.linear, effect.features)
        effect.own_part = total(load(slopes, CHANGES) * load(own, CHANGES))
        if _lowers_errors(model):
            effect.terms[DEPARTURE] = effect.forecast - guess
            effect.terms[OWN_PART], effect.terms[OWN_LEVEL] = effect.own_part, own[-1]
    effect.move = 0.0
    for term in range(TERMS):
        effect.move += model.weights[term] * effect.terms[term]
    return float(effect.move)


@inlined
def _keep_ratio(model: Record, ratio: float) -> None:
    """Start the input's model again, from what it knows, once the scales have drifted apart."""
    if model.ratio / RATIO_SLACK < ratio < model.ratio * RATIO_SLACK:
        return
    kept = min(model.ratio / ratio, RATIO_SLACK * RATIO_SLACK) if ratio else 0.0
    slopes = model.linear.weights[CHANGES:]
    store(slopes, load(slopes, CHANGES) * kept)
    model.weights[OWN_LEVEL] *= kept
    model.linear.covariance[:] = 0.0
    for i in range(FEATURES):
        model.linear.covariance[i, i] = SLOPE_VARIANCE
    model.ratio, model.age = ratio, 0.0


@inlined
def _gather_evidence(model: Record, error: float, error_without: float) -> None:
    saved = (abs(error_without) - abs(error)) / (abs(error_without) + abs(error) + SMALLEST)
    model.saved = model.saved * EVIDENCE_KEPT + saved
    model.squares = model.squares * (EVIDENCE_KEPT * EVIDENCE_KEPT) + saved * saved


@inlined
def learn(
    inputs: Records, tracks: Records, signal: Record, made: Record, move: float, turn: int
) -> None:
    """Each input's model learns what the other inputs leave of the signal's move, in units."""
    unit, usual = made.unit, signal.error_size
    for i in range(len(inputs)):
        model, effect = inputs[i], made.effects[i]
        if is_still(tracks[i]):
            continue
        if model.ratio:
            others = made.base - made.guess - effect.move
            error = move - others - effect.forecast
            _gather_evidence(model, error, error + effect.own_part)
            noise = linear.noise_of(error, unit, usual)
            linear.learn(model.linear, effect.features, error, noise, turn)
            model.age += 1
            blend.loosen(model, i, model.age)
        _keep_ratio(model, min(signal.scale / tracks[i].scale, LARGEST))
    error = move - made.guarded
    blend.learn(inputs, made.effects, error, linear.noise_of(error, unit, usual))
