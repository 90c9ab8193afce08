"""The spread around a mixture, from the errors that it made at past origins.

    error = scale · shape

The scale, to each side, is a sum of predictors with gains that are fitted at each octave of the
steps. Many octaves share a shape, which is kept as its quantiles at LEVELS.
"""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record, Records, Singles
from stream_mc.ensemble.combiner import ACTIVITY, PREDICTORS, between
from stream_mc.ensemble.rehearsal import FEW
from stream_mc.kernels.compiler import inlined, kernel, pinned_on_use
from stream_mc.kernels.forecaster.track import LARGEST
from stream_mc.kernels.lanes import below, load, maximum, store, total
from stream_mc.kernels.scale import beside, clip, octaves, rounded

LARGEST_MISS = 8.0
"""No miss counts for more usual ones."""
EVIDENCE = 2.5
"""In standard deviations, that a predictor goes with the errors' sizes."""
ROUNDS = 48
RECORD_SHARE = 0.25
"""Of a record's lead over the usual peak. A quantile may pass it by that for each halving of its
tail."""
LEVELS_A_HALVING, HALVINGS = 2, 20
_SIDE = np.interp(
    np.arange(HALVINGS * LEVELS_A_HALVING + 1) / LEVELS_A_HALVING,
    np.arange(HALVINGS + 1),
    np.ldexp(0.5, -np.arange(HALVINGS + 1)),
)
LEVELS: Floats = np.r_[_SIDE[::-1], 1 - _SIDE[1:]]
"""They come ever closer to 0 and 1, so that a tail that falls off exponentially is a line."""
LAPLACE: Floats = (
    math.log(2) / LEVELS_A_HALVING * (np.arange(len(LEVELS), dtype=float) - len(LEVELS) // 2)
)
"""The shape of errors of the mean size 1, where nothing else is known."""

_PRIOR_GAINS = np.array([10, 6, 3, 1, 1, 1, 1, 1], np.float32) / np.float32(24)
"""They count as one error. Most of a scale is a constant, or the reach of the paths."""

OCTAVE = np.dtype(
    [
        ("lead", "f8"),
        ("busiest", "f8"),
        ("shape", "f4", LEVELS.shape),
        ("gains", "f4", (2, PREDICTORS)),
    ]
)
"""`lead` is the share of the one-step model's lead that is added. An activity above `busiest` is
more than the gains have seen, and widens the scales in proportion."""


@inlined
def _quantile(shape: Singles, level: float) -> float:
    out = -LEVELS_A_HALVING * octaves(2 * min(level, 1 - level))
    position = len(shape) // 2 + clip(out if level > 0.5 else -out, len(shape) // 2 - 1e-9)
    i = int(position)
    return float(shape[i] + (shape[i + 1] - shape[i]) * (position - i))


@inlined
def _within(query: Record, floor: float, value: float) -> float:
    return float(min(max(clip(value, LARGEST), query.floor, floor), query.ceiling))


@inlined
def _near_records(query: Record, peaks: Floats, centre: float, value: float, level: float) -> float:
    """Where the usual `peaks` are close to the record, a new record will be close to it too.

    A load that switches on errs by its whole range, but that does not take it twice as high.
    """
    beyond = -RECORD_SHARE * octaves(2 * min(level, 1 - level))
    if level > 0.5 and centre <= query.highest:
        return float(min(value, query.highest + abs(query.highest - peaks[1]) * beyond))
    if level < 0.5 and centre >= query.lowest:
        return float(max(value, query.lowest - abs(query.lowest - peaks[0]) * beyond))
    return value


@kernel
def _spread(
    queries: Records,
    mixtures: Records,
    fitted: Records,
    peaks: Floats,
    unit: float,
    levels: Floats,
    point: Floats,
    bounds: Floats,
    scales: Floats,
) -> None:
    """Fill in each query's forecast, its quantiles, and the two scales of its error in `unit`s."""
    for i in range(len(queries)):
        query, mixture = queries[i], mixtures[i]
        first, second, share = between(mixture.ahead, len(fitted))
        before, after = fitted[first], fitted[second]
        for side in range(2):
            scales[i, side] = 0.0
            for k in range(PREDICTORS):
                gain = (
                    before.gains[side, k] + (after.gains[side, k] - before.gains[side, k]) * share
                )
                scales[i, side] += gain * mixture.predictors[side, k]
            scales[i, side] *= max(mixture.predictors[side, ACTIVITY] / before.busiest, 1.0)
            if mixture.doubt:
                scales[i, side] = math.sqrt(scales[i, side] ** 2 + mixture.doubt**2)
        change = mixture.change + mixture.lead * (before.lead + (after.lead - before.lead) * share)
        centre = mixture.last + change * unit
        point[i] = _within(query, mixture.floor, rounded(centre, mixture.last, query.resolution))
        # A bound that is rounded to tenths might miss the same reading by its last bit.
        whole_step = query.resolution * (query.resolution == np.floor(query.resolution))
        for j in range(len(levels)):
            offset = _quantile(after.shape, levels[j]) * scales[i, int(levels[j] > 0.5)] * unit
            bound = _near_records(query, peaks, centre, centre + offset, levels[j])
            bound = rounded(bound, mixture.last, whole_step)
            bounds[i, j] = beside(_within(query, mixture.floor, bound), point[i], levels[j])


spread = pinned_on_use(_spread)


def standardised(queries: Records, mixtures: Records, fitted: Records, errors: Floats) -> Floats:
    """Each error over the scale to its side."""
    point, scales = np.empty(len(errors)), np.empty((len(errors), 2))
    spread(queries, mixtures, fitted, LEVELS[:0], 1.0, LEVELS[:0], point, scales[:0], scales)
    return errors / np.where(errors > 0, scales[:, 1], scales[:, 0])


@inlined
def _telling(predictors: Singles, sizes: Floats, weights: Floats, units: Singles) -> None:
    """Zero the `units` of predictors that go with the sizes no more than by chance.

    The constant stays, and so do all where the errors are too few to say.
    """
    means = products = squares = load(units, PREDICTORS) * 0
    count = count_squares = usual = 0.0
    for row in range(len(sizes)):
        means += load(predictors[row], PREDICTORS) * load(units, PREDICTORS) * weights[row]
        count, count_squares = count + weights[row], count_squares + weights[row] * weights[row]
        usual += sizes[row] * weights[row]
    for row in range(len(sizes)):
        own = load(predictors[row], PREDICTORS) * load(units, PREDICTORS) - means * (1 / count)
        own *= (sizes[row] - usual / count) * weights[row]
        products, squares = products + own, squares + own * own
    if count * count >= FEW * count_squares:
        is_plain = below(squares * (EVIDENCE * EVIDENCE), products * maximum(products, 0))
        store(units, load(units, PREDICTORS) * is_plain)
    units[0] = 1


@kernel
def _fit_side(predictors: Singles, sizes: Floats, weights: Floats, gains: Singles) -> None:
    """Find gains ≥ 0 such that predictors · gains is the scale of Laplace errors of these `sizes`.

    `gains` come in as one over each predictor's usual size. Each round multiplies a gain by
    Σ predictor size / scale² over Σ predictor / scale, which is 1 at the greatest likelihood.
    """
    _telling(predictors, sizes, weights, gains)
    units, prior = load(gains, PREDICTORS), load(_PRIOR_GAINS, PREDICTORS)
    found = prior
    for _ in range(ROUNDS):
        expected = 1 / (found * PREDICTORS)
        seen = expected * prior / found
        for row in range(len(sizes)):
            own = load(predictors[row], PREDICTORS) * units
            inverse = np.float32(1) / total(own * found)
            own *= np.float32(weights[row]) * inverse
            seen, expected = seen + own * (np.float32(sizes[row]) * inverse), expected + own
        found = found * seen / expected
    store(gains, found * units)


def fit_gains(predictors: Singles, misses: Floats, importance: Floats, gains: Singles) -> float:
    """Fill in the gains to both sides, and return the usual size of a miss.

    A side with few misses of its own borrows the other's.
    """
    sizes = abs(misses) + 1e-6
    sizes = np.minimum(sizes, LARGEST_MISS * sizes.sum() / len(sizes))
    usual = float((sizes * importance).sum() / importance.sum())
    gains[:] = 1 / np.maximum(predictors.sum(axis=0) / len(sizes), usual / 4)
    gains[:, 0] = 1
    for side, is_own in enumerate([misses <= 0, misses > 0]):
        weights = importance * np.where(is_own, 1, 1 / (1 + 4 * np.count_nonzero(is_own) / FEW))
        _fit_side(predictors[:, side].copy(), sizes / usual, weights, gains[side])
    gains *= usual
    return usual
