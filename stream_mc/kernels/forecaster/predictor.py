"""One step: the linear model, the inputs and the tables, mixed into a move and a spread."""

import math

from stream_mc._common.arrays import Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.forecaster import inputs, limits, linear, precise, score, switches, tables
from stream_mc.kernels.forecaster.features import FEATURES, GUESS, UNIT, in_units, read
from stream_mc.kernels.forecaster.layout import Model
from stream_mc.kernels.forecaster.tables import TABLES
from stream_mc.kernels.forecaster.track import LARGEST, OUTLIER, is_still, last
from stream_mc.kernels.index import ABSENT
from stream_mc.kernels.lanes import Lanes, load, narrow, store
from stream_mc.kernels.scale import clip, rounded

# The error and the size of the corrections count in a nudge only once they are past these.
ERROR_FLOOR = 0.5
SIZE_FLOOR = 2.0

LEAST_SPREAD = 2.0**-30


@inlined
def _guess(model: Model, track: Record, input_tracks: Records, out: Record) -> Lanes:
    """Fill the readings and the linear part, and return the features."""
    read(track, out.readings)
    out.unit = out.readings[UNIT]
    features = in_units(load(out.readings, FEATURES), out.unit)
    store(out.features, features)
    out.base = out.guess = linear.predict(model.state[0].linear, out.features)
    for i in range(len(model.inputs)):
        out.base += inputs.predict(
            model.inputs[i], input_tracks[i], track, out.unit, out.guess, out.effects[i]
        )
    out.readings[GUESS] = out.base * out.unit
    return features


@inlined
def _correct(model: Model, track: Record, features: Lanes, out: Record) -> None:
    """Add the tables' corrections, and fill the move and the spread."""
    lately = model.state[0].score
    tables.locate(model.slots, model.rows, out.readings, track.error_size / out.unit, out.visits)
    correction = spread = 0.0
    for table in range(TABLES):
        visit = out.visits[table]
        trust, its_spread = tables.consult(model.rows, features, visit)
        correction += (1 / TABLES + trust) * visit.move
        spread += its_spread
    out.correction = correction
    out.guarded = clip(out.base + score.share(lately) * correction, OUTLIER)
    out.move = precise.predict(model.state[0].precise, out)
    out.spread = track.scale * max(spread * (1 / TABLES) * out.unit * lately.caution, LEAST_SPREAD)


@kernel
def predict(model: Model, track: Record, input_tracks: Records, out: Record) -> None:
    """Fill `out` with the prediction that follows these tracks, and change nothing else."""
    lately, out.change, out.spread = model.state[0].score, 0.0, 0.0
    if not (is_still(track) or track.is_lost):
        _correct(model, track, narrow(_guess(model, track, input_tracks, out)), out)
        if score.has_merit(lately, track):
            out.change = out.move * out.unit * track.scale
    change, i = out.change, switches.best(model.inputs, input_tracks)
    out.is_switch = i != switches.NONE
    if out.is_switch:
        change = switches.response(model.inputs[i].switch, input_tracks[i])
    kept = model.state[0].limits
    out.centre = limits.within(kept, clip(last(track) + change, LARGEST))
    out.rounded = limits.within(kept, rounded(out.centre, track.real, track.resolution))
    out.point = out.rounded if lately.rounding > 0 else out.centre


@inlined
def _nudge(made: Record, error: float) -> float:
    """About the error's sign over the corrections' size: the gradient of the absolute error."""
    squares = 0.0
    for table in range(TABLES):
        squares += made.visits[table].move ** 2
    return error / ((abs(error) + ERROR_FLOOR) * (SIZE_FLOOR + math.sqrt(squares)))


@inlined
def learn(model: Model, made: Record, y: float) -> float:
    """Learn from the sample that `made` predicted, and return the error in scales."""
    state, track = model.state[0], model.state[0].track
    move = clip((y - last(track)) / (made.unit * track.scale), OUTLIER * OUTLIER)
    error, left = move - made.move, move - made.base
    guarded_error = move - made.guarded
    now = state.updates = state.updates + 1
    score.learn(state.score, track, made, move, y)
    precise.learn(state.precise, made, move, now)
    if len(model.inputs):
        inputs.learn(model.inputs, model.input_tracks, track, made, move, now)
    # The linear model learns what the tables leave, as if there were no inputs.
    unaided = guarded_error + made.base - made.guess
    noise = linear.noise_of(unaided, made.unit, track.error_size)
    direction = narrow(linear.learn(state.linear, made.features, unaided, noise, now))
    nudge = _nudge(made, guarded_error)
    for table in range(TABLES):
        visit = made.visits[table]
        if visit.row == ABSENT:
            state.unseen += 1
            state.borrowed += visit.has_neighbours
        tables.learn(model.slots, model.rows, visit, direction, left, error, nudge, now)
    return float(error * made.unit)
