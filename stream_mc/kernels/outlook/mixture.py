"""The far forecast: a mixture whose members compete on their errors.

Most members are what followed a set of analogues, moved to meet the present in one of a few ways.
The others are plain rules. The forecast is about the weighted median of all their continuations,
so that one odd day or beat moves nothing.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Record
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.lanes import Lanes, below, load, maximum, minimum, store, total
from stream_mc.kernels.outlook import analogues as sets
from stream_mc.kernels.outlook.analogues import ANALOGUES, SETS, WIDTH
from stream_mc.kernels.outlook.past import Past, mean
from stream_mc.kernels.stack import scratch

# How a continuation is moved: not at all; by the difference between then and now in the last
# sample, in the last eighth of the set's span, or in all of it; or by the ratio of those two.
AS_IT_WAS, BY_LAST, BY_LATE, BY_LEVEL, TIMES_LATE, TIMES_LEVEL = range(6)
_ANALOGUE_MEMBERS = {
    sets.QUICK: (AS_IT_WAS, BY_LAST),
    sets.SHORT: (AS_IT_WAS, BY_LAST, BY_LEVEL),
    sets.MEDIUM: (AS_IT_WAS, BY_LATE, BY_LEVEL),
    sets.LONG: (BY_LATE, BY_LEVEL),
    sets.LAST_CYCLE: (AS_IT_WAS, BY_LAST),
    sets.CYCLES: (AS_IT_WAS, BY_LAST),
    sets.SMOOTH_CYCLES: (AS_IT_WAS, TIMES_LATE),
    sets.LIKE_CYCLES: (AS_IT_WAS, BY_LAST, BY_LEVEL),
    sets.LONGER_CYCLES: (AS_IT_WAS, BY_LAST, TIMES_LATE, TIMES_LEVEL),
    sets.BOTH_CYCLES: (AS_IT_WAS, BY_LAST, BY_LATE),
}
SET_OF, _MOVE_OF = np.array(
    [(s, m) for s, moves in _ANALOGUE_MEMBERS.items() for m in moves]
).T.copy()
RULES_FROM = len(SET_OF)
LAST_VALUE, LATE_MEAN, LONG_MEAN, MEDIAN, DRIFT, LATE_DRIFT = range(RULES_FROM, RULES_FROM + 6)
MEMBERS = 32
LATE_SPAN, LONG_SPAN = 16, 1024

KEPT = 0.4
"""A member's value is the mean of this middle share of its continuations."""
MEDIAN_ROUNDS = 3
MEDIAN_SOFTNESS = 0.3
"""In Weiszfeld's rounds, deviations under this share of the mean one count alike."""
SMOOTHING = 24
"""SMOOTH_CYCLES are read as means over a cycle divided by this."""
RATIO_DAMPING = 0.1
"""The share of the signal's mean that is added to both sides of a ratio."""
FARTHEST_MOVE = 4.0
_EVEN = np.full(MEMBERS, 1 / MEMBERS, np.float32)

MOMENT = np.dtype(
    [
        ("sets", ANALOGUES, (SETS,)),
        ("moves", "f4", (RULES_FROM, WIDTH)),  # each continuation's shift, or its ratio less 1
        ("shares", "f4", (MEMBERS, WIDTH)),  # each continuation's weight within its member
        ("misfits", "f4", (MEMBERS,)),  # how far each member is from the last sample itself
        ("rules", "f4", (MEMBERS,)),  # each rule's value, or its slope
        ("now", "i8"),
        ("last", "f8"),
        ("damped_zero", "f8"),  # what ratios are taken from, or NaN
        ("activity", "f8"),  # the mean absolute change of late
    ]
)
"""What the members know at one origin."""
STEP = np.dtype(
    [
        ("continuations", "f4", (MEMBERS, WIDTH)),
        ("members", "f4", (MEMBERS,)),
        ("weights", "f4", (MEMBERS,)),  # as `combine` used them
        ("raw", "f4", (WIDTH,)),
        ("turns", "f4", (WIDTH,)),
    ]
)
"""What they say of one step. Values are changes from the last sample."""


@inlined
def _sizes(lanes: Lanes) -> Lanes:
    return maximum(lanes, 0 - lanes)


@inlined
def _middle(
    lanes: Lanes, weighted: Lanes, values: NDArray[np.float32], weights: NDArray[np.float32]
) -> float:
    """The weighted mean of the middle share KEPT. Ranks are counted, which beats sorting."""
    under = over = weighted * 0
    for i in range(len(values)):
        if weights[i]:
            under += below(values[i], lanes) * weights[i]
            over += below(lanes, values[i]) * weights[i]
    inside = maximum(minimum(1 - over, 0.5 + KEPT / 2) - maximum(under, 0.5 - KEPT / 2), 0)
    shares = weighted * inside / maximum(1 - over - under, 1e-6)
    return float(total(shares * lanes) / total(shares))


@inlined
def _analogue(past: Past, kind: int, now: int, lag: float, ahead: int, width: int) -> float:
    """The mean of `width` samples up to the step `ahead`, as the moment `lag` ago has it."""
    then = now - int(lag + 0.5)
    if kind == sets.SMOOTH_CYCLES and ahead > 0:
        width = int(past.frame[0].period / SMOOTHING) | 1
        return mean(past, min(then + ahead + width // 2, now), width)
    value, frame = mean(past, min(then + ahead, now), width), past.frame[0]
    if kind == sets.BOTH_CYCLES and then - frame.longer > frame.earliest:
        # Add how this phase of the short cycle has changed since, over one longer cycle.
        cycles, change = int(frame.longer / frame.period + 0.5), 0.0
        phase = ahead - frame.period * math.ceil(ahead / frame.period)
        for turn in range(cycles):
            back = int(turn * frame.period - phase + 0.5)
            change += mean(past, now - back, width) - mean(past, then - back, width)
        if ahead <= 0:  # the present itself is what is being explained
            back = int(frame.longer - ahead + 0.5)
            change += mean(past, now - back, width) - mean(past, then - back, width)
            change -= mean(past, now + ahead, width) - mean(past, then + ahead, width)
        value += change / cycles
    return value


@kernel
def _set_moves(past: Past, moment: Record, member: int) -> None:
    kind, move, now = SET_OF[member], _MOVE_OF[member], moment.now
    found, moves = moment.sets[kind], moment.moves[member]
    is_late = (move == BY_LATE) | (move == TIMES_LATE)
    width = 1 if move == BY_LAST else max(found.span // 8, 2) if is_late else found.span
    present = mean(past, now, width)
    moves[:] = 0
    for i in range(found.count if move != AS_IT_WAS else 0):
        then = _analogue(past, kind, now, found.lags[i], 0, width)
        is_ratio = move >= TIMES_LATE and not math.isnan(moment.damped_zero)
        moves[i] = (present - then) / (then - moment.damped_zero if is_ratio else 1.0)


@kernel
def prepare(past: Past, now: int, wanted: NDArray[np.float32], moment: Record) -> None:
    """Ready the members that have a `wanted` weight, for the origin `now`."""
    rules, reach = moment.rules, min(LONG_SPAN, now - past.frame[0].earliest)
    last = mean(past, now, 1)
    for i in range(MEMBERS):
        rules[i] = mean(past, now - (2 * i + 1) * reach // (2 * MEMBERS), 1) - last
    median = _middle(load(rules, MEMBERS), load(_EVEN, MEMBERS), rules, _EVEN)
    level, activity = mean(past, now, reach), 0.0
    for i in range(LATE_SPAN):
        activity += abs(mean(past, now - i, 1) - mean(past, now - i - 1, 1))
    rules[:] = 0
    rules[LATE_MEAN], rules[LONG_MEAN] = mean(past, now, LATE_SPAN) - last, level - last
    rules[MEDIAN] = median
    for rule, back in ((DRIFT, reach // 2), (LATE_DRIFT, min(reach // 2, LATE_SPAN))):
        rules[rule] = (mean(past, now, back + 1) - mean(past, now - back, back + 1)) / max(back, 1)
    zero = past.frame[0].zero
    moment.now, moment.last, moment.activity = now, last, activity / LATE_SPAN
    moment.damped_zero = zero - RATIO_DAMPING * (level - zero) if level > zero else math.nan
    moment.shares[:], moment.shares[:, 0], kind = 0, 1, -1
    for member in range(RULES_FROM):
        if wanted[member]:
            if SET_OF[member] != kind:
                kind = SET_OF[member]
                sets.find(past, now, kind, moment.sets[kind])
            _set_moves(past, moment, member)
            if moment.sets[kind].count:
                store(moment.shares[member], load(moment.sets[kind].weights, WIDTH))
    said = scratch(STEP)
    consult(past, moment, 0, wanted, said)
    store(moment.misfits, _sizes(load(said.members, MEMBERS)))


@kernel
def consult(
    past: Past, moment: Record, ahead: int, wanted: NDArray[np.float32], out: Record
) -> None:
    """Fill in what the `wanted` members say of the step `ahead`.

    A continuation that reaches the present starts over, and is shifted once more.
    """
    store(out.members, load(moment.rules, MEMBERS))
    out.members[DRIFT] *= ahead
    out.members[LATE_DRIFT] *= min(ahead, 4 * LATE_SPAN)
    kind = -1
    for member in range(MEMBERS):
        found = moment.sets[SET_OF[min(member, RULES_FROM - 1)]]
        if not wanted[member]:
            continue
        if member >= RULES_FROM or not found.count:
            store(out.continuations[member], load(_EVEN, WIDTH) * 0 + out.members[member])
            continue
        if SET_OF[member] != kind:
            kind = SET_OF[member]
            out.raw[:], out.turns[:] = 0, 0
            for i in range(found.count):
                lag = found.lags[i]
                turns = int((ahead - 1) / lag) if ahead > lag else 0
                value = _analogue(past, kind, moment.now, lag, ahead - int(turns * lag + 0.5), 1)
                out.raw[i], out.turns[i] = value - moment.last, turns + 1
        raw, moves = load(out.raw, WIDTH), load(moment.moves[member], WIDTH)
        if _MOVE_OF[member] >= TIMES_LATE and not math.isnan(moment.damped_zero):
            ratios = minimum(maximum(moves, 1 / FARTHEST_MOVE - 1), FARTHEST_MOVE - 1)
            lanes = raw + ratios * (raw + (moment.last - moment.damped_zero))
        else:
            lanes = raw + moves * load(out.turns, WIDTH)
        values = out.continuations[member]
        store(values, lanes)
        weights = load(found.weights, WIDTH)
        out.members[member] = _middle(lanes, weights, values, found.weights)


@inlined
def _deviations(moment: Record, said: Record, centre: float) -> tuple[float, float]:
    """How far, on average, the continuations lie below the centre and above it."""
    under = over = load(_EVEN, WIDTH) * 0
    for member in range(MEMBERS):
        if said.weights[member]:
            excess = load(said.continuations[member], WIDTH) - centre
            shares = load(moment.shares[member], WIDTH) * said.weights[member]
            under += maximum(0 - excess, 0) * shares
            over += maximum(excess, 0) * shares
    return float(total(under)), float(total(over))


@inlined
def _towards_median(moment: Record, said: Record, centre: float, least: float) -> float:
    """Weiszfeld's step: to the mean in which each continuation is weighted by its nearness too."""
    moves = sums = load(_EVEN, WIDTH) * 0
    for member in range(MEMBERS):
        if said.weights[member]:
            excess = load(said.continuations[member], WIDTH) - centre
            shares = load(moment.shares[member], WIDTH) * said.weights[member]
            shares = shares / maximum(_sizes(excess), least)
            moves, sums = moves + shares * excess, sums + shares
    return float(total(moves) / total(sums))


@kernel
def combine(
    moment: Record,
    weights: NDArray[np.float32],
    tolerances: NDArray[np.float32],
    said: Record,
    out: Floats,
) -> float:
    """The mixture's change from the last sample.

    A member's weight is divided by 1 + (misfit / tolerance)², so after a change of level those
    that have followed it take over. `out` gets how far, on average, the members lie below and
    above the mixture, and then their continuations.
    """
    ratios = minimum(load(moment.misfits, MEMBERS) / load(tolerances, MEMBERS), 1e6)
    weighted = load(weights, MEMBERS) / (ratios * ratios + 1)
    members, weighted = load(said.members, MEMBERS), weighted * (1 / total(weighted))
    store(said.weights, weighted)
    centre = float(total(members * weighted))
    under, over = _deviations(moment, said, centre)
    least = MEDIAN_SOFTNESS * (under + over) + 1e-9
    for _ in range(MEDIAN_ROUNDS):
        centre += _towards_median(moment, said, centre, least)
    out[0] = total(maximum(centre - members, 0) * weighted)
    out[1] = total(maximum(members - centre, 0) * weighted)
    out[2], out[3] = _deviations(moment, said, centre)
    return centre
