"""One step: the linear model, the inputs and the tables, mixed into a move and a spread."""

import math

import numpy as np

from stream_mc.arrays import Record, Records
from stream_mc.kernels.compiler import kernel, step
from stream_mc.kernels.forecaster import inputs as input_models
from stream_mc.kernels.forecaster import linear, tables
from stream_mc.kernels.forecaster.features import FEATURES, LINEAR, UNIT, in_units, read
from stream_mc.kernels.forecaster.layout import REPEAT_CLASSES, Model
from stream_mc.kernels.forecaster.tables import TABLES
from stream_mc.kernels.forecaster.track import LARGEST, OUTLIER, is_still, last
from stream_mc.kernels.index import ABSENT
from stream_mc.kernels.lanes import load, narrow, store, total
from stream_mc.kernels.scale import clip

FIRST_WEIGHT = 0.11
WEIGHT_RATE = 0.002
YOUNG_RATE = 0.006
YOUTH = 2000.0
WEIGHT_FLOOR = 2.0
ERROR_FLOOR = 0.5
WHITE_SHARE = 0.3
PLAIN_SHARE = 0.6
PLAIN_FLOOR = 8.0
WHITE_FLOOR = 0.001
LINEAR_SHARE = 0.2
RECENT_SHARE = 0.2
RECENT_RATE = 0.15
MERIT_RATE = 0.002
SNAP = 1.0


@step
def _repeat_class(track: Record) -> int:
    repeats: int = min(max(track.repeats, 0), REPEAT_CLASSES - 1)
    return repeats


@kernel
def predict(model: Model, track: Record, input_tracks: Records, out: Record) -> None:
    """Fill `out` with the prediction that follows these tracks, and change nothing else."""
    predictor, index, rows, inputs = model.state[0].predictor, model.index, model.rows, model.inputs
    if is_still(track):
        out.centre, out.point, out.spread = last(track), last(track), 0.0
        return
    read(track, out.readings)
    unit = out.unit = out.readings[UNIT]
    features = in_units(load(out.readings, FEATURES), unit)
    store(out.features, features)
    out.base = out.guess = linear.predict(predictor.linear, out.features)
    for i in range(len(inputs)):
        out.base += input_models.predict(
            inputs[i], input_tracks[i], track, unit, out.guess, out.effects[i]
        )
    out.readings[LINEAR] = out.base * unit

    tables.locate(index, out.readings, out.visits)
    move, spread = out.base * (1 + predictor.weights[TABLES] * LINEAR_SHARE), 0.0
    for table in range(TABLES):
        visit = out.visits[table]
        trust, its_spread = tables.consult(
            index, rows, out.readings, narrow(features), table, track.error_size / unit, visit
        )
        move += (predictor.weights[table] + trust) * visit.move
        spread += its_spread
    out.move = clip(move, OUTLIER)
    spread = unit * ((1 - RECENT_SHARE) / TABLES * spread + RECENT_SHARE * predictor.recent)
    out.spread = track.scale * max(spread, 2.0**-30)

    change = out.move * unit * track.scale if predictor.merit[_repeat_class(track)] >= 0 else 0.0
    out.centre = clip(last(track) + change, LARGEST)
    if SNAP and abs(change) < OUTLIER * track.resolution:
        change = np.rint(change / track.resolution) * track.resolution
    out.point = clip(last(track) + change, LARGEST)


@step
def learn(model: Model, made: Record, y: float) -> float:
    """Learn from the sample that `made` predicted, and return the error in scales."""
    predictor, track, index, rows = (
        model.state[0].predictor,
        model.state[0].track,
        model.index,
        model.rows,
    )
    unit = made.unit
    move = clip((y - last(track)) / (unit * track.scale), OUTLIER * OUTLIER)
    error = move - made.move
    predictor.lessons += 1
    predictor.recent += (min(abs(error), OUTLIER) - predictor.recent) * RECENT_RATE
    merit, gained = predictor.merit, (abs(move) - abs(error)) * unit
    merit[_repeat_class(track)] += (gained - merit[_repeat_class(track)]) * MERIT_RATE

    if len(model.inputs):
        input_models.learn(
            model.inputs, model.input_tracks, track, made, error, predictor.lessons
        )
    unaided = error + made.base - made.guess
    noise = linear.noise_of(unaided, unit, track.error_size)
    white = linear.learn(predictor.linear, made.features, unaided, noise, predictor.lessons)
    plain = load(made.features, FEATURES)
    direction = narrow(
        white * (WHITE_SHARE / (abs(total(white * plain)) + WHITE_FLOOR))
        + plain * (PLAIN_SHARE / (total(plain * plain) + PLAIN_FLOOR))
    )

    size = (made.base * LINEAR_SHARE) ** 2
    for table in range(TABLES):
        size += made.visits[table].move ** 2
    nudge = error / ((abs(error) + ERROR_FLOOR) * (WEIGHT_FLOOR + math.sqrt(size)))
    rate = WEIGHT_RATE + YOUNG_RATE * YOUTH / (YOUTH + predictor.lessons)
    predictor.weights[TABLES] += rate * nudge * made.base * LINEAR_SHARE
    for table in range(TABLES):
        visit = made.visits[table]
        predictor.weights[table] += rate * nudge * visit.move
        if visit.row == ABSENT:
            predictor.unseen += 1
            predictor.borrowed += visit.borrowed.visited
        tables.learn(
            index, rows, visit, direction, move - made.base, error, nudge, predictor.lessons
        )
    return float(error * unit)
