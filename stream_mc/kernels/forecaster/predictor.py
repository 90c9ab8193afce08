"""One step: the linear model, the inputs and the tables, mixed into a move and a spread."""

import math

import numpy as np

from stream_mc.arrays import Record, Records
from stream_mc.kernels.compiler import kernel, step
from stream_mc.kernels.forecaster import inputs, linear, tables
from stream_mc.kernels.forecaster.features import FEATURES, GUESS, UNIT, in_units, read
from stream_mc.kernels.forecaster.layout import REPEAT_CLASSES, Model
from stream_mc.kernels.forecaster.tables import TABLES
from stream_mc.kernels.forecaster.track import LARGEST, OUTLIER, ago, is_still, last
from stream_mc.kernels.index import ABSENT
from stream_mc.kernels.lanes import Lanes, load, narrow, store, total
from stream_mc.kernels.scale import clip

# The mix's weights follow the sign of the error, at a rate that falls from the sum of these two.
FIRST_WEIGHT = 0.11
WEIGHT_RATE = 0.002
YOUNG_RATE = 0.006
YOUTH = 2000.0
WEIGHT_FLOOR = 2.0
ERROR_FLOOR = 0.5
BASE_SHARE = 0.2
"""The linear part's weight in the mix learns this much more slowly than a table's."""

# Rows learn along two directions: that of least squares, and that of the plain gradient.
WHITE_SHARE = 0.3
WHITE_FLOOR = 0.001
PLAIN_SHARE = 0.6
PLAIN_FLOOR = 8.0

RECENT_SHARE = 0.2
RECENT_RATE = 0.15
TAIL = 2.0
TAIL_SHARE = 0.1
"""The caution is steered so that this share of the errors is more than TAIL spreads."""
CAUTION_RATE = 0.05
CAUTION_LIMIT = 4.0

MERIT_RATE = 0.002
ROUNDED_STEPS = 64.0
"""A forecast change is rounded to the sensor's resolution, if it is fewer steps than this."""
HOME_RATE = 0.05


@step
def _repeat_class(track: Record) -> int:
    repeats: int = min(max(track.repeats, 0), REPEAT_CLASSES - 1)
    return repeats


@step
def _guess(model: Model, track: Record, input_tracks: Records, out: Record) -> Lanes:
    """Fill the readings and the linear part, and return the features."""
    read(track, out.readings)
    out.unit = out.readings[UNIT]
    features = in_units(load(out.readings, FEATURES), out.unit)
    store(out.features, features)
    out.base = out.guess = linear.predict(model.state[0].predictor.linear, out.features)
    for i in range(len(model.inputs)):
        out.base += inputs.predict(
            model.inputs[i], input_tracks[i], track, out.unit, out.guess, out.effects[i]
        )
    out.readings[GUESS] = out.base * out.unit
    return features


@step
def _mix(model: Model, track: Record, features: Lanes, out: Record) -> None:
    """Add the tables' corrections, and fill the move and the spread."""
    predictor, index, rows = model.state[0].predictor, model.index, model.rows
    tables.locate(index, out.readings, out.visits)
    move, spread = out.base * (1 + predictor.weights[TABLES] * BASE_SHARE), 0.0
    for table in range(TABLES):
        visit, usual = out.visits[table], track.error_size / out.unit
        trust, its_spread = tables.consult(index, rows, out.readings, features, table, usual, visit)
        move += (predictor.weights[table] + trust) * visit.move
        spread += its_spread
    out.move = clip(move, OUTLIER)
    spread = (1 - RECENT_SHARE) / TABLES * spread + RECENT_SHARE * predictor.recent
    out.spread = track.scale * max(spread * out.unit * predictor.caution, 2.0**-30)


@step
def _way_home(model: Model, track: Record, input_tracks: Records) -> float:
    """A step back towards the season's usual value or, without one, the last running mean."""
    before = after = model.state[0].reach.home
    if len(model.profile) and input_tracks[-1].samples:
        before, after = ago(input_tracks[-1], 2), ago(input_tracks[-1], 1)
    change: float = after - before + (before - last(track)) * HOME_RATE
    return change


@kernel
def predict(model: Model, track: Record, input_tracks: Records, out: Record) -> None:
    """Fill `out` with the prediction that follows these tracks, and change nothing else."""
    if is_still(track):
        out.centre, out.point, out.spread = last(track), last(track), 0.0
        return
    _mix(model, track, narrow(_guess(model, track, input_tracks, out)), out)
    change = out.move * out.unit * track.scale
    if track.is_lost:
        change = _way_home(model, track, input_tracks)
    elif model.state[0].predictor.merit[_repeat_class(track)] < 0:
        change = 0.0
    out.centre = clip(last(track) + change, LARGEST)
    if abs(change) < ROUNDED_STEPS * track.resolution:
        change = np.rint(change / track.resolution) * track.resolution
    out.point = clip(last(track) + change, LARGEST)


@step
def _keep_score(predictor: Record, track: Record, made: Record, y: float, move: float) -> None:
    error, repeats = abs(move - made.move), _repeat_class(track)
    predictor.recent += (min(error, OUTLIER) - predictor.recent) * RECENT_RATE
    gained = (abs(move) - error) * made.unit
    predictor.merit[repeats] += (gained - predictor.merit[repeats]) * MERIT_RATE
    in_tail = abs(y - made.centre) > TAIL * made.spread
    caution = predictor.caution * (1 + CAUTION_RATE * (in_tail - TAIL_SHARE))
    predictor.caution = min(max(caution, 1 / CAUTION_LIMIT), CAUTION_LIMIT)


@step
def _teach_linear(predictor: Record, track: Record, made: Record, error: float) -> Lanes:
    """Teach the linear model, and return the direction in which rows should learn."""
    noise = linear.noise_of(error, made.unit, track.error_size)
    white = linear.learn(predictor.linear, made.features, error, noise, predictor.lessons)
    plain = load(made.features, FEATURES)
    return narrow(
        white * (WHITE_SHARE / (abs(total(white * plain)) + WHITE_FLOOR))
        + plain * (PLAIN_SHARE / (total(plain * plain) + PLAIN_FLOOR))
    )


@step
def _teach_mix(predictor: Record, made: Record, error: float) -> float:
    """Teach the weights, and return how far they were nudged for each unit of a table's move."""
    size = (made.base * BASE_SHARE) ** 2
    for table in range(TABLES):
        size += made.visits[table].move ** 2
    nudge = error / ((abs(error) + ERROR_FLOOR) * (WEIGHT_FLOOR + math.sqrt(size)))
    rate = WEIGHT_RATE + YOUNG_RATE * YOUTH / (YOUTH + predictor.lessons)
    predictor.weights[TABLES] += rate * nudge * made.base * BASE_SHARE
    for table in range(TABLES):
        predictor.weights[table] += rate * nudge * made.visits[table].move
    return nudge


@step
def learn(model: Model, made: Record, y: float) -> float:
    """Learn from the sample that `made` predicted, and return the error in scales."""
    predictor, track = model.state[0].predictor, model.state[0].track
    move = clip((y - last(track)) / (made.unit * track.scale), OUTLIER * OUTLIER)
    error, left = move - made.move, move - made.base
    predictor.lessons += 1
    _keep_score(predictor, track, made, y, move)
    if len(model.inputs):
        inputs.learn(model.inputs, model.input_tracks, track, made, move, predictor.lessons)
    # The linear model learns what the tables leave, as if there were no inputs.
    direction = _teach_linear(predictor, track, made, error + made.base - made.guess)
    nudge = _teach_mix(predictor, made, error)
    for table in range(TABLES):
        visit, now = made.visits[table], predictor.lessons
        if visit.row == ABSENT:
            predictor.unseen += 1
            predictor.borrowed += visit.has_neighbours
        tables.learn(model.index, model.rows, visit, direction, left, error, nudge, now)
    return float(error * made.unit)
