"""The combiner's weights, from the members' errors in a rehearsal."""

import numpy as np

from stream_mc._common.arrays import Floats, Record, Singles
from stream_mc.ensemble.combiner import SOFTNESS, Sources, Weights, polled
from stream_mc.ensemble.members import (
    COUNT,
    HAS_PATHS,
    LANES,
    LAST_VALUE,
    LINE_OF,
    MEMBERS,
)
from stream_mc.ensemble.past import Past
from stream_mc.ensemble.rehearsal import OCTAVES, Rehearsal
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.forecaster.layout import NEAR
from stream_mc.kernels.lanes import load, store, total
from stream_mc.kernels.stack import scratch

WEIGHT_PULL = 64.0
"""As if by so many forecasts, weights are pulled towards 1 / (the member's mean error)³."""
TOLERANCE = 6.0
"""A member's weight is halved where its misfit is this many times its usual one."""
LEAST_SEARCHED, LEAST_WEIGHT = 0.08, 0.015
"""A search, and any other member, that earns less of the weight is not worth its time."""
CLEARLY = 0.8
"""Like moments tell clearly more than levels and trends if they leave this share of the error."""
BENEFIT = 2.0
"""What knows the inputs keeps its share unless it errs more by about so many standard errors. A
plan may leave its timetable, which what does not know them has learned just as well."""
ROUNDS = 10

_IS_SEARCH, _NEEDS_CYCLE, _IS_DEAR = (
    np.array([getattr(MEMBERS[line], name) for line in LINE_OF])
    for name in ("is_search", "needs_cycle", "is_dear")
)
_BLOCK = 64
_NORMAL_EQUATIONS = np.dtype(
    [
        ("gram", "f4", (LANES, LANES)),
        ("gradient", "f4", (LANES,)),
        ("rows", "f4", (_BLOCK, LANES)),
        ("weighted", "f4", (_BLOCK, LANES)),
    ]
)


def weigh(past: Past, memory: Floats, rehearsal: Rehearsal, known: Sources) -> tuple[Weights, int]:
    """The weights, and the first octave at which like moments tell clearly more than the rest."""
    frame, is_far = past.frame[0], OCTAVES[: len(rehearsal.groups), None] > NEAR
    are_used = np.zeros((len(is_far), LANES), bool)
    are_used[:, :COUNT] = (~_NEEDS_CYCLE | (frame["period"] > 0)) & (~_IS_DEAR | is_far)
    wanted = are_used[-1:].astype(np.float32)
    centres, misfits = polled(past, memory, rehearsal.queries, wanted, known)
    errors = centres - rehearsal.outcomes.astype(np.float32)[:, None]
    groups = [(errors[rows], rehearsal.importance[rows]) for rows in rehearsal.groups]
    sizes = np.array([(abs(own) * importance[:, None]).sum(axis=0) for own, importance in groups])
    sizes = np.where(are_used, sizes + 1e-9, np.inf)
    merits = sizes.min(axis=1, keepdims=True) / sizes
    merits *= np.square(merits)
    priors = (merits / merits.sum(axis=1, keepdims=True) + 1e-6 * are_used).astype(np.float32)
    shares = np.zeros(are_used.shape, np.float32)
    for group, prior, own in zip(groups, priors, shares, strict=True):
        fit_weights(*group, prior, WEIGHT_PULL, own)
        own[:COUNT] *= ~_IS_SEARCH | (np.bincount(LINE_OF, own[:COUNT])[LINE_OF] >= LEAST_SEARCHED)
    shares[:, LAST_VALUE] += LEAST_WEIGHT / 3  # it never misfits, so it is the last resort
    tolerances = TOLERANCE * misfits[rehearsal.groups[0]].mean(axis=0) + 1e-6
    is_spiky = sizes[:, HAS_PATHS].min(axis=1) < CLEARLY * sizes[:, ~HAS_PATHS].min(axis=1)
    spiky_from = int(is_spiky.argmax()) if is_spiky.any() else len(OCTAVES)
    return Weights(shares, tolerances.astype(np.float32)), spiky_from


def best_share(
    leads: Floats, misses: Floats, importance: Floats, prior: float, pull: float
) -> float:
    """The share of the leads, from 0 to 1, that leaves the least absolute error.

    Its distance from the `prior` costs its square times the `pull`.
    """
    shares = np.arange(21) / 20
    errors = (abs(misses - shares[:, None] * leads) * importance).sum(axis=1)
    return float(
        shares[np.argmin(errors - errors.min() + (pull + 1e-30) * np.square(shares - prior))]
    )


def informed_share(leads: Floats, misses: Floats, importance: Floats) -> float:
    """The same, for what knowing the inputs adds."""
    sizes = (abs(leads) + abs(misses) / 4) * importance
    return best_share(leads, misses, importance, 1, BENEFIT * sizes.sum() / np.sqrt(len(sizes) + 1))


@inlined
def _add_products(work: Record, count: int) -> None:
    """Add so many rows to the Gram matrix, of which four lines at a time stay in registers."""
    gram = work.gram
    for i in range(0, LANES, 4):
        a, b = load(gram[i], LANES), load(gram[i + 1], LANES)
        c, d = load(gram[i + 2], LANES), load(gram[i + 3], LANES)
        for at in range(count):
            weighted, row = load(work.weighted[at], LANES), work.rows[at]
            a, b = a + weighted * row[i], b + weighted * row[i + 1]
            c, d = c + weighted * row[i + 2], d + weighted * row[i + 3]
        store(gram[i], a)
        store(gram[i + 1], b)
        store(gram[i + 2], c)
        store(gram[i + 3], d)


@inlined
def _descend(work: Record, is_used: Singles, weights: Singles, pull: float) -> None:
    """Move weight between each pair of members, as far as lowers the quadratic."""
    gram, gradient = work.gram, work.gradient
    for i in range(LANES):
        for j in range(i):
            if is_used[i] and is_used[j] and (weights[i] or weights[j]):
                curvature = gram[i, i] + gram[j, j] - 2 * gram[i, j]
                move = (gradient[j] - gradient[i]) / max(curvature, pull)
                move = np.float32(min(max(move, -weights[i]), weights[j]))
                weights[i] += move
                weights[j] -= move
                difference = load(gram[i], LANES) - load(gram[j], LANES)
                store(gradient, load(gradient, LANES) + difference * move)


@kernel
def fit_weights(
    errors: Singles,
    importance: Floats,
    prior: Singles,
    pull: float,
    weights: Singles,
) -> None:
    """Minimise Σ importance |errors · w| over weights w ≥ 0 that add up to 1.

    This is iteratively reweighted least squares, pulled towards the `prior` as if by `pull`
    forecasts. A member whose prior is 0 is left out.
    """
    work, count = scratch(_NORMAL_EQUATIONS), 0.0
    store(weights, load(prior, LANES))
    for row in range(len(errors)):
        count += importance[row]
    for _ in range(ROUNDS):
        mix, usual = load(weights, LANES), 1e-9
        for row in range(len(errors)):
            usual += importance[row] / count * abs(total(load(errors[row], LANES) * mix))
        work.gram[:] = 0
        gradient = (mix - load(prior, LANES)) * pull
        for row in range(len(errors)):
            lanes, at = load(errors[row], LANES) * (1 / usual), row % _BLOCK
            error = total(lanes * mix)
            store(work.rows[at], lanes - error)  # the weights' sum is fixed, so this loses nothing
            weighted = (lanes - error) * (importance[row] / max(abs(error), SOFTNESS))
            store(work.weighted[at], weighted)
            gradient += weighted * error
            if at + 1 == _BLOCK or row + 1 == len(errors):
                _add_products(work, at + 1)
        store(work.gradient, gradient)
        for i in range(LANES):
            work.gram[i, i] += pull
        _descend(work, prior, weights, pull)
    for i in range(LANES):
        weights[i] *= weights[i] >= LEAST_WEIGHT
    store(weights, load(weights, LANES) * (1 / total(load(weights, LANES))))
