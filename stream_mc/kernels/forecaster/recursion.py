"""Running ahead by feeding forecasts back: through gaps, for the first steps, and in trials."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.forecaster import errors, inputs, limits, pace, predictor, season
from stream_mc.kernels.forecaster.blend import MAX_INPUTS
from stream_mc.kernels.forecaster.errors import HORIZONS
from stream_mc.kernels.forecaster.layout import NEAR, PREDICTION, Model
from stream_mc.kernels.forecaster.track import LARGEST, MEMORY, TRACK, advance
from stream_mc.kernels.memory import capacity
from stream_mc.kernels.scale import beside, clip, octaves
from stream_mc.kernels.stack import copy, scratch

FIRST_WAIT, LAST_WAIT = 8, 128
SAMPLES_PER_WAIT, TRIALS_REMEMBERED = 256, 64
"""Trials come every FIRST_WAIT samples or so, and more rarely as the model and its memory grow."""

AHEAD = np.dtype(
    [
        ("prediction", PREDICTION),
        ("track", TRACK),
        ("input_tracks", TRACK, (MAX_INPUTS,)),
        ("quantiles", "f8", (HORIZONS,)),
    ]
)
"""A copy of the past to run ahead from."""


@inlined
def now(state: Record) -> int:
    """The number of the coming sample, counted from 0."""
    count: int = state.track.samples + state.missing
    return count


@inlined
def gap(state: Record, t: int) -> int:
    """The steps without a real sample, before the one that is `t` samples after the coming one."""
    return pace.steps_missed(state.pace, now(state) + t) if state.track.samples else 0


@inlined
def receive_all(model: Model, tracks: Records, x: Floats, t: int, time: int) -> None:
    """Give the inputs line `t` of `x`, and the season its value at that `time`."""
    named, period = len(tracks) - (len(model.profile) > 0), model.state[0].period
    for i in range(named):
        inputs.receive(tracks[i], x[t, i] if t < len(x) else math.nan)
    if len(model.profile):
        inputs.receive(tracks[named], season.usual(model.profile, period, time % period))


@inlined
def spread_at(track: Record, spread: float, horizon: int) -> float:
    """What errors at a horizon are measured in. The present matters less the further it is."""
    share = 1 / math.sqrt(horizon)
    blended: float = share * spread + (1 - share) * track.scale
    return blended


@inlined
def assume(model: Model, track: Record, centre: float, t: int) -> None:
    """Let a forecast stand in for the sample `t` after the coming one, if a step is due there.

    Fed back for long, forecasts lead to a past that the signal never had. So they are kept in its
    range and, once that past holds no real sample, they stand still unless an input moves them.
    """
    state = model.state[0]
    steps = gap(state, t + 1)
    if steps > gap(state, t):
        advance(track, limits.in_range(state.limits, centre) if steps > NEAR else centre, 0.0)
        track.is_lost = steps >= MEMORY and not inputs.any_used(model.inputs)


@inlined
def set_out(model: Model, ahead: Record) -> None:
    copy(ahead.track, model.state[0].track)
    for i in range(len(model.inputs)):
        copy(ahead.input_tracks[i], model.input_tracks[i])


@kernel
def take_step(model: Model, ahead: Record, x: Floats, t: int, lead: int) -> None:
    """Predict the sample `t` after the coming one from the copy, which then moves past it."""
    tracks = ahead.input_tracks[: len(model.inputs)]
    receive_all(model, tracks, x, t, now(model.state[0]) + t)
    predictor.predict(model, ahead.track, tracks, ahead.prediction)
    assume(model, ahead.track, ahead.prediction.centre, t + lead)


@inlined
def bound(
    state: Record, quantiles: Floats, made: Record, spread: float, horizon: int, level: float
) -> float:
    """A quantile, from the `errors.ladder` of its level. The point lies between any two sides."""
    offset = errors.between(quantiles, horizon) * spread_at(state.track, spread, horizon)
    value = limits.within(state.limits, clip(made.centre + offset, LARGEST))
    return beside(value, made.point, level)


@inlined
def widened(state: Record, made: Record, horizon: int, level: float, bound: float) -> float:
    """At least as far out as a random walk's. Past errors say little just after a long silence."""
    reach = -octaves(2 * min(level, 1 - level)) * state.track.scale * math.sqrt(horizon)
    walked = limits.within(
        state.limits, clip(made.point + math.copysign(reach, level - 0.5), LARGEST)
    )
    return max(bound, walked) if level > 0.5 else min(bound, walked)


@inlined
def make_trial(model: Model, no_inputs: Floats) -> None:
    """Forecast ahead, to learn how wrong that turns out. Twice as far is half as frequent."""
    state, ahead = model.state[0], scratch(AHEAD)
    trial, stride = model.trials[state.trials % len(model.trials)], pace.stride(state.pace)
    trial.origin, trial.stride = state.remembered, stride
    state.trials += 1
    wait = min(
        state.track.samples // SAMPLES_PER_WAIT, capacity(model.memory[0]) // TRIALS_REMEMBERED
    )
    wait = min(max(wait, FIRST_WAIT), LAST_WAIT)
    jitter = (state.trials * state.trials * 2654435761 >> 16) % wait  # or a cycle could hide
    state.next_trial = state.track.samples + wait // 2 + jitter
    set_out(model, ahead)
    made, spread = ahead.prediction, 0.0
    longest = min(2 * (state.trials & -state.trials), 1 << HORIZONS - 1)
    for horizon in range(1, max(longest, NEAR) + 1):
        t = horizon * stride - 1
        if not ahead.track.is_lost:
            take_step(model, ahead, no_inputs, t, stride // 2)
        if horizon <= NEAR:
            trial.changes[horizon - 1] = made.centre - state.track.real
        if horizon == 1:
            spread = made.spread
        elif horizon & horizon - 1 == 0:
            table = state.errors[errors.table_for(horizon)]
            if table.due < now(state):
                table.due, table.centre = now(state) + t, made.centre
                table.spread = spread_at(state.track, spread, horizon)
                state.next_due = min(state.next_due, table.due)
