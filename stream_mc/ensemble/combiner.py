"""Mixing the members' paths into one forecast.

The mixture is about the weighted median of all paths, so that one odd day or beat moves nothing.
Weights are kept for the steps 2, 4, 8, …, each an octave, and are interpolated between those.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records, Singles
from stream_mc.ensemble.members import COUNT, HAS_PATHS, LANES, LINES, MOMENT, consult, prepare
from stream_mc.ensemble.neighbours import SOURCE, WIDTH
from stream_mc.ensemble.past import FARTHEST, RUN, Past, last_tame, mean
from stream_mc.ensemble.rehearsal import GOLDEN, octaves_to
from stream_mc.kernels.compiler import inlined, kernel, pinned_on_use
from stream_mc.kernels.forecaster.layout import NEAR
from stream_mc.kernels.lanes import load, maximum, minimum, store, total
from stream_mc.kernels.memory import recall
from stream_mc.kernels.scale import clip, octaves
from stream_mc.kernels.stack import scratch

MEDIAN_ROUNDS = 3
SOFTNESS = 0.3
"""Errors below this share of the mean one count as squares, so that reweighting is stable."""
LEAST_SHARED = 2048
"""The fewest queries that are worth a thread."""

PREDICTORS = 8
"""Of an error's size. `_mix` lists them."""
SPREAD, ACTIVITY, HEIGHT = 1, 3, 6
"""How far the paths reach, how large the latest changes were, and the forecast's height."""
IS_FIXED = np.array([True, False, False, True, False, True, True, True])
"""Those that do not grow with the step by themselves."""
MIXTURE = np.dtype(
    [
        ("ahead", "i8"),  # the steps from the last tame sample
        ("last", "f8"),  # that sample, in the signal's units
        ("floor", "f8"),  # the same for a meter, which does not fall
        ("change", "f8"),  # in scales, like the rest
        ("lead", "f8"),  # of the one-step model fed its own forecasts, over the mixture
        ("doubt", "f8"),  # the size of an error that inputs add by being unknown, or extreme
        ("predictors", "f4", (2, PREDICTORS)),  # for errors below the forecast, and above it
    ]
)

_WORK = np.dtype(
    [
        ("moment", MOMENT),
        *((name, "f4", (LANES,)) for name in ("wanted", "weights", "misfits")),
        ("deviations", "f8", (4,)),
    ]
)


class Weights(NamedTuple):
    shares: Singles
    """Of the members, with a row for each octave that the past could show."""
    tolerances: Singles
    """A member's misfit is its distance from the last sample, over this."""


class Sources(NamedTuple):
    """What the members have found at some origins, so that no search is made twice."""

    origins: Ints
    lines: Records
    """For each origin in turn, a SOURCE for each line of MEMBERS."""

    @classmethod
    def for_origins(cls, origins: Ints) -> Self:
        return cls(origins := np.unique(origins), np.zeros(len(origins) * LINES, SOURCE))


@inlined
def between(ahead: int, count: int) -> tuple[int, int, float]:
    """Of `count` octaves: those on both sides of a step, and the second one's share."""
    position = min(max(octaves(1.0 * ahead) - 1, 0.0), count - 1.0)
    octave = int(position)
    return octave, octave + (position > octave), position - octave


@kernel
def _mix_step(past: Past, ahead: int, weights: Singles, work: Record) -> float:
    """The mixture's change, and how far the members' centres and paths lie below and above it.

    A weight is divided by 1 + misfit⁴, so after a change of level the members that have followed
    it take over.
    """
    moment, (first, second, share) = work.moment, between(ahead, len(weights))
    weighted = load(weights[first], LANES) * (1 - share) + load(weights[second], LANES) * share
    store(work.weights, weighted)
    consult(past, moment, ahead, work.weights)
    squares = load(work.misfits, LANES) * load(work.misfits, LANES)
    weighted = weighted / (squares * squares + 1)
    centres, weighted = load(moment.centres, LANES), weighted * (1 / total(weighted))
    store(work.weights, weighted)
    centre, least = float(total(centres * weighted)), 0.0
    for turn in range(MEDIAN_ROUNDS + 2):
        under = over = load(work.wanted, WIDTH) * 0
        is_step = 0 < turn <= MEDIAN_ROUNDS
        for member in range(COUNT):
            if work.weights[member]:
                excess = load(moment.paths[member], WIDTH) - centre
                shares = load(moment.shares[member], WIDTH) * work.weights[member]
                if is_step:  # to the mean in which each path is weighted by its nearness too
                    shares = shares / maximum(maximum(excess, 0 - excess), least)
                    under, over = under + shares, over + shares * excess
                else:
                    under += maximum(0 - excess, 0) * shares
                    over += maximum(excess, 0) * shares
        if is_step:
            centre += total(over) / total(under)
        else:
            work.deviations[0], work.deviations[1] = total(under), total(over)
            least = SOFTNESS * (work.deviations[0] + work.deviations[1]) + 1e-9
    work.deviations[2] = total(maximum(centre - centres, 0) * weighted)
    work.deviations[3] = total(maximum(centres - centre, 0) * weighted)
    return centre


@inlined
def _poll(work: Record, picks: Ints, out: Singles) -> None:
    """The members' centres and misfits or, of each that is picked, a path less the centre.

    The paths lie at even shares of their members' weights.
    """
    moment = work.moment
    if not len(picks):
        store(out[0], load(moment.centres, LANES))
        store(out[1], load(work.misfits, LANES))
    for k in range(len(picks)):
        path, left = 0, k * GOLDEN % 1 * 0.999 - moment.shares[picks[k], 0]
        while left > 0 and path < WIDTH - 1:
            path += 1
            left -= moment.shares[picks[k], path]
        out[0, k] = moment.paths[picks[k], path] - moment.centres[picks[k]]


@kernel
def _mix(
    past: Past,
    memory: Floats,
    queries: Records,
    weights: Weights,
    mixtures: Records,
    polls: Singles,
    picks: Ints,
    known: Sources,
) -> None:
    """Answer each query. Those of one origin stand together, in the order of their steps.

    Without `mixtures`, the members are only polled.
    """
    work, frame, shares = scratch(_WORK), past.frame[0], weights.shares
    moment, origin, now, anchor, at_anchor, furthest = work.moment, -1, 0, 0, 0.0, 0
    activity, novelty, is_calm, has_fallen = 0.0, 0.0, True, False
    cycle, at = int(frame.period + 0.5) if frame.period else 4 * NEAR, 0
    for i in range(len(queries)):
        if i + 1 == len(queries) or queries[i + 1].origin != queries[i].origin:
            missed = queries[i].origin - last_tame(past, memory, queries[i].origin)
            furthest = max(furthest, queries[i].step + missed)
    store(work.wanted, load(shares[0], LANES))
    for octave in range(between(furthest, len(shares))[1] + 1):
        store(work.wanted, load(work.wanted, LANES) + load(shares[octave], LANES))
    for i in range(len(queries)):
        query = queries[i]
        if query.origin != origin:
            origin, now, anchor = query.origin, last_tame(past, memory, query.origin), 0
            while at < len(known.origins) and known.origins[at] < origin:
                at += 1
            prepare(past, now, work.wanted, known.lines[at * LINES : (at + 1) * LINES], moment)
            consult(past, moment, 0, work.wanted)
            misfits = maximum(load(moment.centres, LANES), 0 - load(moment.centres, LANES))
            store(work.misfits, minimum(misfits / load(weights.tolerances, LANES), 1e6))
            activity, novelty, is_calm, has_fallen = 0.0, 0.0, True, False
            for back in range(NEAR):
                change = mean(past, now - back, 1) - mean(past, now - back - 1, 1)
                activity, has_fallen = activity + abs(change) / NEAR, has_fallen | (change < -1e-3)
                then = now - back * cycle // NEAR
                novelty += abs(mean(past, then, 1) - mean(past, then - cycle, 1)) / NEAR
            for back in range(max(origin - frame.start - NEAR - RUN, 0), origin - frame.start):
                is_calm &= not past.wild[back]
        ahead = query.step + origin - now
        if not len(mixtures):
            consult(past, moment, ahead, work.wanted)
            _poll(work, picks, polls[i])
            continue
        if is_calm and query.anchor and query.anchor != anchor and query.anchor != ahead:
            anchor, at_anchor = query.anchor, _mix_step(past, query.anchor, shares, work)
        out, change = mixtures[i], _mix_step(past, ahead, shares, work)
        if query.anchor == ahead:
            anchor, at_anchor = ahead, change
        lead = clip(query.recursion / frame.scale, FARTHEST) - at_anchor
        out.ahead, out.last, out.change = ahead, recall(memory, 0, now - 1), change
        out.floor = out.last if frame.is_meter and not has_fallen else -math.inf
        out.lead, out.doubt = lead if is_calm and query.anchor else 0.0, 0.0
        height = moment.last + change - frame.zero if moment.last + change > frame.zero else 0.0
        for side in range(2):
            own = out.predictors[side]
            own[0], own[SPREAD], own[2] = 1.0, work.deviations[side], work.deviations[2 + side]
            own[ACTIVITY], own[4], own[5] = activity, abs(change), abs(out.lead)
            own[HEIGHT], own[7] = 0.0 if frame.is_meter else height, novelty


_pinned_mix = pinned_on_use(_mix)
_NO_POLLS, _NO_PICKS = np.empty((0, 0, 0), np.float32), np.empty(0, np.int64)
_NOT_KEPT = Sources.for_origins(_NO_PICKS)


def _run(
    past: Past,
    memory: Floats,
    queries: Records,
    weights: Weights,
    mixtures: Records,
    polls: Singles,
    picks: Ints = _NO_PICKS,
    known: Sources = _NOT_KEPT,
) -> None:
    """A long run takes two threads, which share no origin."""

    def run(at: slice) -> None:
        _pinned_mix(past, memory, queries[at], weights, mixtures[at], polls[at], picks, known)

    if len(queries) < LEAST_SHARED or queries[0]["origin"] == queries[-1]["origin"]:
        return _pinned_mix(past, memory, queries, weights, mixtures, polls, picks, known)
    middle = int(np.argmax(queries["origin"] == queries["origin"][len(queries) // 2]))
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(run, slice(middle, None))
        run(slice(middle))
    return later.result()


def mixed(
    past: Past, memory: Floats, queries: Records, weights: Weights, known: Sources = _NOT_KEPT
) -> Records:
    """A MIXTURE for each query."""
    mixtures = np.empty(len(queries), MIXTURE)
    _run(past, memory, queries, weights, mixtures, _NO_POLLS, known=known)
    return mixtures


def polled(
    past: Past, memory: Floats, queries: Records, wanted: Singles, known: Sources
) -> Singles:
    """The centres of the `wanted` members for each query, and their distances from its origin."""
    polls, weights = np.empty((len(queries), 2, LANES), np.float32), np.ones(LANES, np.float32)
    _run(past, memory, queries, Weights(wanted, weights), np.empty(0, MIXTURE), polls, known=known)
    return polls.swapaxes(0, 1)


def sampled(past: Past, memory: Floats, queries: Records, weights: Weights, n: int) -> Singles:
    """For each query, `n` paths that are drawn by their weights, less their members' centres."""
    reached = weights.shares[: octaves_to(queries["step"][-1])]
    shares = reached[-3:].sum(axis=0)
    edges = (shares * np.where(HAS_PATHS, 1, 1e-6)).cumsum()
    picks = edges.searchsorted((np.arange(n) + 0.5) / n * edges[-1])
    polls = np.empty((len(queries), 1, n), np.float32)
    _run(past, memory, queries, weights, np.empty(0, MIXTURE), polls, picks)
    return polls[:, 0]
