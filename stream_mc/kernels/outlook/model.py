"""Forecasts, their quantiles and their ensembles, at any origins and steps.

    forecast = last + mixture(step) + share(step) · (recursion(anchor) - mixture(anchor))

The recursion is the one-step model fed its own forecasts, and the anchor is the step itself or,
if that is further, the last step that the recursion takes. What was fitted is kept for knots at
the steps 2, 4, 8, …, and is interpolated between them.
"""

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.forecaster.layout import NEAR
from stream_mc.kernels.forecaster.track import LARGEST
from stream_mc.kernels.lanes import load, store
from stream_mc.kernels.outlook import mixture
from stream_mc.kernels.outlook.analogues import WIDTH
from stream_mc.kernels.outlook.mixture import MEMBERS, MOMENT, STEP
from stream_mc.kernels.outlook.past import FARTHEST, Past, catch_up
from stream_mc.kernels.scale import beside, clip, octaves, rounded
from stream_mc.kernels.stack import scratch

SIGNS = 6
"""What an error's size is told from: see `_read_signs`."""
QUANTILES = 64
KNOTS = 14
BEYOND_WORST = 3.0
"""No bound is more scales than this past the worst error, or one incident would count twice."""

KNOT = np.dtype(
    [
        ("weights", "f4", (MEMBERS,)),
        ("tolerances", "f4", (MEMBERS,)),  # of the members' misfits, the same in every knot
        ("size", "f8"),  # the mean absolute error
        ("worst", "f8"),  # and the largest
        ("share", "f8"),
        ("gains", "f8", (2, SIGNS)),  # for errors below the forecast, and above it
        ("quantiles", "f8", (QUANTILES,)),  # of errors over their scales, at the levels' midpoints
    ]
)
QUERY = np.dtype(
    [
        ("origin", "i8"),  # the position after the last real sample
        ("step", "i8"),
        ("anchor", "i8"),  # 0 if the recursion is not known
        ("last", "f8"),
        ("recursion", "f8"),  # as a change from `last`
        ("resolution", "f8"),  # 0 for no rounding
        ("floor", "f8"),
        ("ceiling", "f8"),
    ]
)

_WORK = np.dtype(
    [
        ("moment", MOMENT),
        ("said", STEP),
        ("weights", "f4", (MEMBERS,)),
        ("wanted", "f4", (MEMBERS,)),
        ("deviations", "f8", (4,)),
        ("signs", "f8", (2, SIGNS)),
    ]
)


@inlined
def _between(ahead: int) -> tuple[int, int, float]:
    """The knots on both sides of a step, and the second one's share."""
    position = min(max(octaves(1.0 * ahead) - 1, 0.0), KNOTS - 1.0)
    knot = int(position)
    return knot, knot + (position > knot), position - knot


@inlined
def _weighted_like(ahead: int, is_far: bool) -> int:
    """The near knots leave out the dear searches, so no far step takes their weights."""
    return max(ahead, 2 * NEAR) if is_far else ahead


@kernel
def _mix(past: Past, moment: Record, knots: Records, ahead: int, like: int, work: Record) -> float:
    """The mixture at the step `ahead`, with the weights of the step `like`."""
    first, second, share = _between(like)
    weights = load(knots[first].weights, MEMBERS) * (1 - share)
    store(work.weights, weights + load(knots[second].weights, MEMBERS) * share)
    mixture.consult(past, moment, ahead, work.weights, work.said)
    return mixture.combine(moment, work.weights, knots[0].tolerances, work.said, work.deviations)


@inlined
def _read_signs(moment: Record, deviations: Floats, change: float, gap: float, out: Floats) -> None:
    """For each side: a constant, how far the members and their continuations reach to that side,
    the signal's activity, the forecast change, and the recursion's distance from the mixture."""
    for side in range(2):
        out[side, 0], out[side, 1], out[side, 2] = 1.0, deviations[side], deviations[2 + side]
        out[side, 3], out[side, 4], out[side, 5] = moment.activity, abs(change), abs(gap)


@inlined
def _offset(knot: Record, signs: Floats, level: float) -> float:
    """A quantile of the error. Past the last that is kept, it falls off exponentially."""
    quantiles, position = knot.quantiles, level * QUANTILES - 0.5
    i = min(max(int(position), 0), QUANTILES - 2)
    value = quantiles[i] + (quantiles[i + 1] - quantiles[i]) * (position - i)
    if position < 0:
        value = quantiles[0] + (quantiles[1] - quantiles[0]) * octaves(2 * QUANTILES * level)
    elif position > QUANTILES - 1:
        value = quantiles[-1] + (quantiles[-2] - quantiles[-1]) * octaves(
            2 * QUANTILES * (1 - level)
        )
    side, scale = int(value > 0), 0.0
    for sign in range(SIGNS):
        scale += knot.gains[side, sign] * signs[side, sign]
    return clip(value * scale, knot.worst + BEYOND_WORST * scale)


@inlined
def _within(query: Record, value: float) -> float:
    kept: float = min(max(clip(value, LARGEST), query.floor), query.ceiling)
    return kept


@kernel
def forecast(
    past: Past,
    memory: Floats,
    knots: Records,
    queries: Records,
    levels: Floats,
    point: Floats,
    bounds: Floats,
    paths: NDArray[np.float32],
) -> None:
    """Answer each query. Queries of one origin stand together, in the order of their steps.

    Unless `paths` is empty, it gets each continuation's offset from its member, and its weight,
    which is 0 for a member's only one.
    """
    work, frame = scratch(_WORK), past.frame[0]
    moment, origin, anchor, at_anchor = work.moment, -1, 0, 0.0
    catch_up(past, memory, queries[-1].origin)
    work.wanted[:] = 0
    for i in range(len(queries)):
        for ahead in (queries[i].step, queries[i].anchor if queries[i].anchor else queries[i].step):
            first, second, _ = _between(_weighted_like(ahead, queries[i].step > NEAR))
            both = load(knots[first].weights, MEMBERS) + load(knots[second].weights, MEMBERS)
            store(work.wanted, load(work.wanted, MEMBERS) + both)
    for i in range(len(queries)):
        query = queries[i]
        if query.origin != origin:
            origin, anchor = query.origin, 0
            mixture.prepare(past, origin, work.wanted, moment)
        is_far = query.step > NEAR
        if query.anchor and query.anchor != anchor and query.anchor != query.step:
            anchor, like = query.anchor, _weighted_like(query.anchor, is_far)
            at_anchor = _mix(past, moment, knots, anchor, like, work)
        change = _mix(past, moment, knots, query.step, _weighted_like(query.step, is_far), work)
        if query.anchor == query.step:
            at_anchor = change
        gap = clip(query.recursion / frame.scale, FARTHEST) - at_anchor if query.anchor else 0.0
        first, second, share = _between(query.step)
        before, after = knots[first], knots[second]
        change += gap * (before.share + (after.share - before.share) * share)
        _read_signs(moment, work.deviations, change, gap, work.signs)
        centre = query.last + change * frame.scale
        point[i] = _within(query, rounded(centre, query.last, query.resolution))
        for j in range(len(levels)):
            offset = _offset(before, work.signs, levels[j]) * (1 - share)
            offset += _offset(after, work.signs, levels[j]) * share
            bounds[i, j] = beside(
                _within(query, centre + offset * frame.scale), point[i], levels[j]
            )
        said = work.said
        for member in range(MEMBERS if len(paths) else 0):
            if said.weights[member] and moment.shares[member, 0] < 1:
                offsets = load(said.continuations[member], WIDTH) - said.members[member]
                shares = load(moment.shares[member], WIDTH) * said.weights[member]
                store(paths[0, i, member], offsets)
                store(paths[1, i, member], shares)


@kernel
def prepare_all(past: Past, origins: Ints, wanted: NDArray[np.float32], moments: Records) -> None:
    for i in range(len(origins)):
        mixture.prepare(past, origins[i], wanted, moments[i])


@kernel
def consult_all(
    past: Past,
    moments: Records,
    rows: Ints,
    steps: Ints,
    weights: NDArray[np.float32],
    tolerances: NDArray[np.float32],
    members: NDArray[np.float32],
    mixed: Floats,
) -> None:
    """For each row's moment and step: the members, and their mixture followed by its deviations."""
    said = scratch(STEP)
    for i in range(len(rows)):
        mixture.consult(past, moments[rows[i]], steps[i], weights, said)
        store(members[i], load(said.members, MEMBERS))
        mixed[i, 0] = mixture.combine(moments[rows[i]], weights, tolerances, said, mixed[i, 1:])
