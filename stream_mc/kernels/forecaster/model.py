"""The stream: taking samples, passing gaps, and forecasting."""

import math

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import brief_kernel, inlined, kernel
from stream_mc.kernels.forecaster import (
    errors,
    limits,
    pace,
    predictor,
    recursion,
    season,
    switches,
)
from stream_mc.kernels.forecaster.errors import HORIZONS
from stream_mc.kernels.forecaster.layout import NEAR, NO_MODEL, Model
from stream_mc.kernels.forecaster.recursion import AHEAD, gap, now, receive_all
from stream_mc.kernels.forecaster.tables import TABLES
from stream_mc.kernels.forecaster.track import (
    LARGEST,
    OUTLIER,
    is_still,
    last,
    mend,
    observe,
    plausible_distance,
)
from stream_mc.kernels.index import room
from stream_mc.kernels.memory import capacity, remember
from stream_mc.kernels.packing import pack, unpacker
from stream_mc.kernels.scale import clip
from stream_mc.kernels.stack import scratch

NEVER = 2**62
_unpack = unpacker(NO_MODEL)


@inlined
def _judge_trials(state: Record, y: float) -> None:
    time = now(state)
    if time >= state.next_due:
        state.next_due = NEVER
        for k in range(1, HORIZONS):
            if state.errors[k].due == time:
                errors.judge_trial(state.errors, k, y)
            elif state.errors[k].due > time:
                state.next_due = min(state.next_due, state.errors[k].due)
    errors.measure_changes(state.errors, state.track.samples, y, state.track.scale)


@inlined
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


@inlined
def _remember(model: Model, y: float, x: Floats) -> None:
    """Append the sample and its inputs. News after a long silence makes the memory fresh."""
    state = model.state[0]
    remember(model.memory[0], state.remembered, y)
    for i in range(1, len(model.memory)):
        value = x[0, i - 1] if len(x) else math.nan
        value = clip(value, LARGEST) if math.isfinite(value) else math.nan
        remember(model.memory[i], state.remembered, value)
    if not math.isnan(y):
        if y != state.track.real:
            if 2 * (state.remembered - state.changed) > capacity(model.memory[0]):
                state.fresh = state.remembered
            state.changed = state.remembered
        state.origin = state.remembered + 1
    state.remembered += 1


@kernel
def _take(model: Model, y: float, x: Floats) -> float:
    """Take the sample that `model.next` predicted, and return the probability of its bin."""
    state, made = model.state[0], model.next[0]
    track, is_first, missed = state.track, state.track.samples == 0, gap(state, 0)
    if not missed:
        state.gap_spread = made.spread
    y = clip(y, LARGEST) if math.isfinite(y) else math.nan
    _remember(model, y, x)
    if math.isnan(y):
        recursion.assume(model, track, made.centre, 0)
        state.missing += 1
        return math.nan

    miss, k, error = y - made.centre, errors.table_for(missed + 1), 0.0
    standardised = miss / recursion.spread_at(track, state.gap_spread, missed + 1) if miss else 0.0
    chance = errors.chance(state.errors[k], standardised / errors.size_at(state.errors, k))
    if missed:
        mend(track, missed, miss)
    elif not is_first:
        error = _learn_step(model, made, y, standardised)
    if track.scale:
        _judge_trials(state, y)
    if len(model.profile):
        phase = now(state) % state.period
        season.learn(model.profile, state.period, phase, y, plausible_distance(track))
    pace.learn(state.pace, now(state), track.samples)
    limits.learn(state.limits, y, track.samples)
    observe(track, y, error)
    if track.scale and track.samples >= state.next_trial:
        recursion.make_trial(model, x[:0])
    return math.nan if is_first else chance


@inlined
def _has_room(model: Model) -> bool:
    fits: bool = room(model.slots) >= TABLES and model.state[0].remembered < model.state[0].full_at
    return fits


@brief_kernel
def pack_for_learn(model: Model, packed: Ints) -> None:
    pack(packed, model)


@brief_kernel
def learn(packed: Ints, y: float, x: Floats, is_ready: bool) -> float:
    """Take one sample. Return the next prediction, or NaN if it cannot be made yet.

    `is_ready` says that the last call returned one, and that nothing has happened since.
    """
    model = _unpack(packed)
    state = model.state[0]
    if not is_ready or len(model.inputs):
        receive_all(model, model.input_tracks, x, 0, now(state))
        predictor.predict(model, state.track, model.input_tracks, model.next[0])
    _take(model, y, x)
    if len(model.inputs) > (len(model.profile) > 0) or not _has_room(model):
        return math.nan
    if len(model.inputs):  # the season must not take its next value yet, so this is on a copy
        ahead = scratch(AHEAD)
        recursion.set_out(model, ahead)
        recursion.take_step(model, ahead, x[:0], 0, 0)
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
    state, made, quantiles = model.state[0], model.next[0], scratch(AHEAD).quantiles
    for t in range(len(y)):
        if not _has_room(model):
            return t
        receive_all(model, model.input_tracks, x, t, now(state))
        predictor.predict(model, state.track, model.input_tracks, made)
        point[t] = made.point if state.track.samples else math.nan
        missed = gap(state, 0)
        spread = state.gap_spread if missed else made.spread
        for i in range(len(levels)):
            errors.ladder(state.errors, levels[i], missed + 1, quantiles)
            bound = recursion.bound(state, quantiles, made, spread, missed + 1, levels[i])
            bounds[t, i] = bound if state.track.samples else math.nan
        chance[t] = _take(model, y[t], x[t:])
    return len(y)


@brief_kernel
def forecast(
    model: Model, x: Floats, first: int, levels: Floats, point: Floats, bounds: Floats
) -> None:
    """By the recursion alone, the samples from `first` after the coming one."""
    state, ahead = model.state[0], scratch(AHEAD)
    recursion.set_out(model, ahead)
    made, spread = ahead.prediction, state.gap_spread
    is_new = state.fresh > 1 and state.origin - state.fresh < NEAR
    for t in range(first + len(point)):
        if t == 0 or t >= first or not ahead.track.is_lost:
            recursion.take_step(model, ahead, x, t, 0)
        if t == 0 and not gap(state, 0):
            spread = made.spread
        if t >= first:
            point[t - first], horizon = made.point, gap(state, t) + 1
            for i in range(len(levels)):
                errors.ladder(state.errors, levels[i], horizon, ahead.quantiles)
                bound = recursion.bound(state, ahead.quantiles, made, spread, horizon, levels[i])
                bounds[t - first, i] = bound
                if is_new and horizon > 1:
                    bounds[t - first, i] = recursion.widened(state, made, horizon, levels[i], bound)


@kernel
def ask(model: Model, first: int, trust_zero: bool, queries: Records) -> None:
    """Fill in the ensemble's queries for the samples from `first` after the coming one."""
    state, ahead = model.state[0], scratch(AHEAD)
    recursion.set_out(model, ahead)
    missed, t = state.remembered - state.origin, 0
    near = max(NEAR * pace.stride(state.pace) - missed, 0)
    for i in range(len(queries)):
        while t < min(first + i + 1, near):
            recursion.take_step(model, ahead, model.memory[:0], t, 0)
            t += 1
        query = queries[i]
        query.origin, query.step = state.origin, missed + first + i + 1
        query.anchor = missed + t if t else 0
        query.recursion = ahead.prediction.centre - state.track.real if t else 0.0
        query.resolution = state.track.resolution if state.score.rounding > 0 else 0.0
        query.floor = limits.floor(state.limits, trust_zero)
        query.ceiling = limits.ceiling(state.limits, trust_zero)
        query.lowest, query.highest = limits.records(state.limits)


@kernel
def replay_ahead(
    model: Model,
    y: Floats,
    x: Floats,
    levels: Floats,
    point: Floats,
    bounds: Floats,
    chance: Floats,
    far: Floats,
    far_bounds: Floats,
    queries: Records,
    horizon: int,
) -> int:
    """Like `replay`, and after each sample `ask` or, if there are no `queries`, `forecast`.

    It also stops at a sample that makes the memory fresh, for which it then does neither.
    """
    state, fresh = model.state[0], model.state[0].fresh
    for t in range(len(y)):
        if not _has_room(model):
            return t
        replay(model, y[t : t + 1], x[t:], levels, point[t:], bounds[t:], chance[t:])
        if state.fresh != fresh:
            return t + 1
        if len(queries):
            ask(model, horizon - 1, True, queries[t : t + 1])
        elif state.track.samples:
            forecast(model, x[:0], horizon - 1, levels, far[t : t + 1], far_bounds[t : t + 1])
    return len(y)
