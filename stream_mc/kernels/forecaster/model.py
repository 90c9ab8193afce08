"""The stream: taking samples, passing gaps, and running ahead."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import kernel, step
from stream_mc.kernels.forecaster import errors, pace, predictor, reach, season, switches
from stream_mc.kernels.forecaster.blend import MAX_INPUTS
from stream_mc.kernels.forecaster.errors import HORIZONS
from stream_mc.kernels.forecaster.inputs import receive
from stream_mc.kernels.forecaster.layout import PREDICTION, Model
from stream_mc.kernels.forecaster.tables import TABLES
from stream_mc.kernels.forecaster.track import (
    LARGEST,
    OUTLIER,
    TRACK,
    advance,
    is_still,
    last,
    mend,
    observe,
    plausible_distance,
)
from stream_mc.kernels.index import room
from stream_mc.kernels.scale import clip
from stream_mc.kernels.stack import copy, scratch

FIRST_WAIT, LAST_WAIT = 8, 256
SAMPLES_PER_WAIT = 256
"""Trial forecasts come every FIRST_WAIT samples or so, and more rarely as the model ages."""
NEVER = 2**62

_AHEAD = np.dtype(
    [("prediction", PREDICTION), ("track", TRACK), ("input_tracks", TRACK, (MAX_INPUTS,))]
)
_LADDER = np.dtype([("quantiles", "f8", (HORIZONS,))])


@step
def _now(state: Record) -> int:
    """The number of the coming sample, counted from 0."""
    now: int = state.track.samples + state.missing
    return now


@step
def _gap(state: Record, t: int) -> int:
    """The steps without a real sample, before the one that is `t` samples after the coming one."""
    return pace.steps_missed(state.pace, _now(state) + t) if state.track.samples else 0


@step
def _receive_all(model: Model, tracks: Records, x: Floats, t: int, now: int) -> None:
    """Give the inputs line `t` of `x`, and the season its value at the time `now`."""
    named, period = len(tracks) - (len(model.profile) > 0), model.state[0].period
    for i in range(named):
        receive(tracks[i], x[t, i] if t < len(x) else math.nan)
    if len(model.profile):
        receive(tracks[named], season.usual(model.profile, period, now % period))


@step
def _spread_at(track: Record, spread: float, horizon: int) -> float:
    """What errors at a horizon are measured in. The present matters less the further it is."""
    share = 1 / math.sqrt(horizon)
    blended: float = share * spread + (1 - share) * track.scale
    return blended


@step
def _assume(state: Record, track: Record, centre: float, t: int) -> None:
    """Let a forecast stand in for the sample `t` after the coming one, if a step is due there."""
    if _gap(state, t + 1) > _gap(state, t):
        advance(track, centre, 0.0)
        track.is_lost |= reach.is_left(state.reach, track, _gap(state, t + 1))


@step
def _set_out(model: Model, ahead: Record) -> None:
    copy(ahead.track, model.state[0].track)
    for i in range(len(model.inputs)):
        copy(ahead.input_tracks[i], model.input_tracks[i])


@step
def _predict_ahead(model: Model, ahead: Record, x: Floats, t: int) -> None:
    """Predict the sample `t` after the coming one, from the copy of the past."""
    tracks = ahead.input_tracks[: len(model.inputs)]
    _receive_all(model, tracks, x, t, _now(model.state[0]) + t)
    predictor.predict(model, ahead.track, tracks, ahead.prediction)


@step
def _make_trial(model: Model, no_inputs: Floats) -> None:
    """Forecast ahead, to learn how wrong that turns out. Twice as far is half as frequent."""
    state, ahead = model.state[0], scratch(_AHEAD)
    state.trials += 1
    wait = min(max(state.track.samples // SAMPLES_PER_WAIT, FIRST_WAIT), LAST_WAIT)
    jitter = (state.trials * state.trials * 2654435761 >> 16) % wait  # or a cycle could hide
    state.next_trial = state.track.samples + wait // 2 + jitter
    _set_out(model, ahead)
    made, spread, stride = ahead.prediction, 0.0, pace.stride(state.pace)
    for horizon in range(1, min(2 * (state.trials & -state.trials), 1 << HORIZONS - 1) + 1):
        t = horizon * stride - 1
        _predict_ahead(model, ahead, no_inputs, t)
        _assume(state, ahead.track, made.centre, t + stride // 2)
        if horizon == 1:
            spread = made.spread
        elif horizon & horizon - 1 == 0:
            table = state.errors[errors.table_for(horizon)]
            if table.due < _now(state):
                table.due, table.centre = _now(state) + t, made.centre
                table.spread = _spread_at(state.track, spread, horizon)
                state.next_due = min(state.next_due, table.due)


@step
def _judge_trials(state: Record, y: float) -> None:
    now = _now(state)
    if now >= state.next_due:
        state.next_due = NEVER
        for k in range(1, HORIZONS):
            if state.errors[k].due == now:
                errors.judge_trial(state.errors, k, y)
            elif state.errors[k].due > now:
                state.next_due = min(state.next_due, state.errors[k].due)
    errors.measure_changes(state.errors, state.track.samples, y, state.track.scale)


@step
def _learn_step(model: Model, made: Record, y: float, standardised: float) -> float:
    """Learn from a sample that follows a real one, and return the error in scales."""
    state, error = model.state[0], 0.0
    change = y - last(state.track)
    for i in range(len(model.inputs)):
        switches.learn(model.inputs[i].switch, model.input_tracks[i], change, change - made.change)
    if not is_still(state.track):
        errors.count(state.errors[0], standardised)
        error = predictor.learn(model, made, y)
    return clip((y - made.centre) / state.track.scale, OUTLIER) if made.is_switch else error


@kernel
def _take(model: Model, y: float, no_inputs: Floats) -> float:
    """Take the sample that `model.next` predicted, and return the probability of its bin."""
    state, made = model.state[0], model.next[0]
    track, is_first, gap = state.track, state.track.samples == 0, _gap(state, 0)
    if not gap:
        state.gap_spread = made.spread
    if not math.isfinite(y):
        _assume(state, track, made.centre, 0)
        state.missing += 1
        return math.nan

    y, error = clip(y, LARGEST), 0.0
    miss, k = y - made.centre, errors.table_for(gap + 1)
    standardised = miss / _spread_at(track, state.gap_spread, gap + 1) if miss else 0.0
    chance = errors.chance(state.errors[k], standardised / errors.size_at(state.errors, k))
    if gap:
        mend(track, gap, miss)
    elif not is_first:
        error = _learn_step(model, made, y, standardised)
    if track.scale:
        _judge_trials(state, y)
    if len(model.profile):
        phase = _now(state) % state.period
        season.learn(model.profile, state.period, phase, y, plausible_distance(track))
    pace.learn(state.pace, _now(state), track.samples)
    observe(track, y, error)
    reach.learn(state.reach, track)
    if track.scale and track.samples >= state.next_trial:
        _make_trial(model, no_inputs)
    return math.nan if is_first else chance


@step
def _bound(state: Record, quantiles: Floats, centre: float, spread: float, horizon: int) -> float:
    offset = errors.between(quantiles, horizon) * _spread_at(state.track, spread, horizon)
    return clip(centre + offset, LARGEST)


@kernel
def learn(model: Model, y: float, x: Floats, is_ready: bool) -> float:
    """Take one sample. Return the next prediction, or NaN if it cannot be made yet.

    `is_ready` says that the last call returned one, and that nothing has happened since.
    """
    state = model.state[0]
    if not is_ready or len(model.inputs):
        _receive_all(model, model.input_tracks, x, 0, _now(state))
        predictor.predict(model, state.track, model.input_tracks, model.next[0])
    _take(model, y, x[:0])
    if len(model.inputs) > (len(model.profile) > 0) or room(model.slots) < TABLES:
        return math.nan
    if len(model.inputs):  # the season must not take its next value yet, so this is on a copy
        ahead = scratch(_AHEAD)
        _set_out(model, ahead)
        _predict_ahead(model, ahead, x[:0], 0)
        return float(ahead.prediction.point)
    predictor.predict(model, state.track, model.input_tracks, model.next[0])
    return float(model.next[0].point)


@kernel
def replay(
    model: Model,
    y: Floats,
    x: Floats,
    levels: Floats,
    point: Floats,
    bounds: Floats,
    chance: Floats,
) -> int:
    """Predict and take samples until room runs out, and return how many were taken."""
    state, made, quantiles = model.state[0], model.next[0], scratch(_LADDER).quantiles
    for t in range(len(y)):
        if room(model.slots) < TABLES:
            return t
        _receive_all(model, model.input_tracks, x, t, _now(state))
        predictor.predict(model, state.track, model.input_tracks, made)
        point[t] = made.point if state.track.samples else math.nan
        gap = _gap(state, 0)
        spread = state.gap_spread if gap else made.spread
        for i in range(len(levels)):
            errors.ladder(state.errors, levels[i], gap + 1, quantiles)
            bound = _bound(state, quantiles, made.centre, spread, gap + 1)
            bounds[t, i] = bound if state.track.samples else math.nan
        chance[t] = _take(model, y[t], x[:0])
    return len(y)


@kernel
def forecast(model: Model, x: Floats, levels: Floats, point: Floats, bounds: Floats) -> None:
    state, ahead, quantiles = model.state[0], scratch(_AHEAD), scratch(_LADDER).quantiles
    _set_out(model, ahead)
    made, spread = ahead.prediction, state.gap_spread
    for t in range(len(point)):
        _predict_ahead(model, ahead, x, t)
        _assume(state, ahead.track, made.centre, t)
        point[t] = made.point
        bounds[t, :] = made.centre
        if t == 0 and not _gap(state, 0):
            spread = made.spread
    for i in range(len(levels)):
        errors.ladder(state.errors, levels[i], _gap(state, len(point) - 1) + 1, quantiles)
        for t in range(len(point)):
            bounds[t, i] = _bound(state, quantiles, bounds[t, i], spread, _gap(state, t) + 1)
