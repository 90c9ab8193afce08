"""Forecasting again from origins in the past, to fit each knot of an outlook to the errors."""

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.kernels.forecaster.layout import NEAR
from stream_mc.kernels.outlook import analogues, fitting, mixture
from stream_mc.kernels.outlook import model as kernels
from stream_mc.kernels.outlook.mixture import MEMBERS, RULES_FROM, SET_OF
from stream_mc.kernels.outlook.past import FARTHEST, SEARCHES, Past

TRIALS, MORE_ORIGINS = 256, 256
"""Origins are those of the latest trials, at which the recursion is known, and others between."""
LEAST_PAST = 12
LEAST_ORIGINS = 4
STEPS_PER_ORIGIN = 4
RECENCY, QUANTILE_RECENCY = 6.0, 8.0
"""An origin weighs 1 / (1 + RECENCY · age), for ages from 0 to 1. Quantiles square their weight."""
TOLERANCE = 6.0
"""A member's weight is halved where its misfit is this many times its usual one."""
LAST_RESORT = 0.005
"""The least weight of the last value, which never misfits."""
LEAST_SEARCHED = 0.08
"""A search that earns less of the weight than this is not worth its time."""
INHERITED = 0.3
"""The share of a knot's prior weights that come from the knot before."""
OPTIMISM = 4.5
"""Errors that were fitted to are smaller than new ones, by about this over their number."""
SHARED_SPREAD = 0.03
_IS_SEARCHED = (SET_OF < SEARCHES) | (SET_OF == analogues.LIKE_CYCLES)
_GOLDEN = (5**0.5 - 1) / 2
_LEVELS = (np.arange(kernels.QUANTILES) + 0.5) / kernels.QUANTILES


class Calibration:
    def __init__(self, past: Past, samples: Floats, trials: Records) -> None:
        """`samples` are those of the memory's finest level, up to the checkpoint."""
        self._past, frame = past, past.frame[0]
        self._start, is_real = int(frame["start"]), ~np.isnan(samples)
        with np.errstate(over="ignore"):
            self._values = ((samples - frame["centre"]) / frame["scale"]).clip(-FARTHEST, FARTHEST)
        usable = self._start + 1 + np.flatnonzero(is_real)[LEAST_PAST:-1]
        trials = trials[np.isin(trials["origin"], usable)]
        trials = trials[np.argsort(trials["origin"])[-TRIALS:]]
        spread = (np.arange(min(len(usable), MORE_ORIGINS)) * _GOLDEN % 1 * len(usable)).astype(int)
        self._origins = np.union1d(usable[spread], trials["origin"])
        tried = np.searchsorted(self._origins, trials["origin"])
        self._strides = np.zeros(len(self._origins), np.int64)  # 0 where there was no trial
        self._strides[tried] = trials["stride"].clip(1, 2**20)
        self._recursion = np.zeros((len(self._origins), NEAR))
        with np.errstate(over="ignore"):
            self._recursion[tried] = (trials["changes"] / frame["scale"]).clip(-FARTHEST, FARTHEST)
        self._moments = np.zeros(len(self._origins), mixture.MOMENT)
        self._tolerances = np.ones(MEMBERS, np.float32)

    def knots(self, count: int) -> Records:
        """The first `count` knots, or none if the past is too short even for the first."""
        knots = np.zeros(count, kernels.KNOT)
        if len(self._origins) < LEAST_ORIGINS:
            return knots[:0]
        kernels.prepare_all(self._past, self._origins, self._prior(2**count), self._moments)
        self._tolerances[:] = TOLERANCE * self._moments["misfits"].mean(axis=0) + 1e-6
        knots["tolerances"] = self._tolerances
        for k in range(count):
            rows, steps, truth = self._rows(2 << k)
            if len(np.unique(rows)) >= LEAST_ORIGINS and 3 << k + 1 <= len(self._values):
                self._fit(knots[: k + 1], rows, steps, truth)
            elif k:  # as the knot before, with errors that grow as they did up to there
                knots[k], sizes = knots[k - 1], knots["size"]
                is_known = k > 1 and sizes[k - 2] > 0
                growth = min(max(sizes[k - 1] / sizes[k - 2], 1), 2) if is_known else 2**0.5
                sizes[k], knots["worst"][k] = sizes[k] * growth, knots["worst"][k] * growth
                knots["gains"][k, :, [0, 3]] *= growth
            else:
                return knots[:0]
        return knots

    def _prior(self, step: int) -> NDArray[np.float32]:
        """Equal weights. The dear searches are left to the steps that the recursion cannot take."""
        is_used = np.ones(MEMBERS, np.float32)
        is_used[:RULES_FROM] = (SET_OF < SEARCHES) | (self._past.frame[0]["period"] > 0)
        if step <= NEAR:
            is_used[:RULES_FROM] *= (SET_OF == analogues.QUICK) | (SET_OF >= SEARCHES)
        return is_used / np.float32(np.count_nonzero(is_used))

    def _rows(self, knot: int) -> tuple[Ints, Ints, Floats]:
        """For a few steps around a knot from each origin: the origin, the step and the change."""
        low, high = knot * 3 // 4, knot if knot <= NEAR else knot * 5 // 4
        low = knot if knot < 4 else low
        each = 1 if knot <= NEAR else STEPS_PER_ORIGIN
        rows = np.arange(len(self._origins)).repeat(each)
        steps = low + (np.arange(len(rows)) * _GOLDEN % 1 * (high - low + 1)).astype(int)
        before = self._origins[rows] - self._start - 1
        real = np.flatnonzero(~np.isnan(self._values))
        targets = real[np.searchsorted(real, before + steps).clip(0, len(real) - 1)]
        kept = (targets >= before + steps) & (targets - before <= max(2 * knot, 4096 * (knot == 2)))
        targets, before = targets[kept], before[kept]
        return rows[kept], targets - before, self._values[targets] - self._values[before]

    def _consult(
        self, rows: Ints, steps: Ints, weights: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], Floats]:
        members, mixed = np.empty((len(rows), MEMBERS), np.float32), np.empty((len(rows), 5))
        kernels.consult_all(
            self._past, self._moments, rows, steps, weights, self._tolerances, members, mixed
        )
        return members, mixed

    def _fit(self, knots: Records, rows: Ints, steps: Ints, truth: Floats) -> None:
        """Fit the last of these knots."""
        knot, step = knots[-1], 1 << len(knots)
        ages = 1 - rows / rows[-1]
        importance = len(np.unique(rows)) / len(rows) / (1 + RECENCY * ages)
        prior = self._prior(step)
        errors = self._consult(rows, steps, prior)[0] - truth.astype(np.float32)[:, None]
        if len(knots) > 1:
            prior += np.float32(INHERITED) * (knots[-2]["weights"] - prior)
        weights = np.empty(MEMBERS, np.float32)
        fitting.fit_weights(errors, importance, prior, weights)
        earned = np.bincount(SET_OF, weights[:RULES_FROM])
        weights[:RULES_FROM] *= ~_IS_SEARCHED | (earned[SET_OF] >= LEAST_SEARCHED)
        weights[mixture.LAST_VALUE] += LAST_RESORT
        knot["weights"] = weights
        mixed = self._consult(rows, steps, weights)[1]

        is_tried = self._strides[rows] > 0
        gap = np.zeros(len(rows))
        gap[is_tried] = self._gaps(knots, rows[is_tried], steps[is_tried], mixed[is_tried, 0])
        knot["share"] = _share(gap[is_tried], (truth - mixed[:, 0])[is_tried], step)
        change = mixed[:, 0] + knot["share"] * gap
        signs = np.empty((2, len(rows), kernels.SIGNS))
        signs[..., 0], signs[..., 3] = 1, self._moments["activity"][rows]
        signs[..., 1], signs[..., 2] = mixed[:, 1:3].T, mixed[:, 3:5].T
        signs[..., 4], signs[..., 5] = abs(change), abs(gap)
        is_scored = is_tried | (step > 2 * NEAR) | (is_tried.sum() < 4 * LEAST_ORIGINS)
        misses = (truth - change)[is_scored]
        scaled = _fit_scales(knot, signs[:, is_scored], misses, importance[is_scored])
        independent = min(len(np.unique(rows[is_scored])), len(self._values) / step)
        knot["quantiles"] = _quantiles(scaled, ages[is_scored], independent)
        knot["size"], knot["worst"] = abs(misses).mean(), abs(misses).max()

    def _gaps(self, knots: Records, rows: Ints, steps: Ints, mixed: Floats) -> Floats:
        """By how much the recursion exceeded the mixture, at each row's anchor."""
        strides = self._strides[rows]
        taken = ((steps - 1 - strides // 2).clip(0) // strides).clip(0, NEAR - 1)
        is_far = steps > NEAR * strides
        if is_far.any():
            anchors = (NEAR * strides)[is_far]
            k = min((max(int(anchors.max()), 2 * NEAR) - 1).bit_length(), len(knots)) - 1
            weights = knots["weights"][k].copy()
            mixed[is_far] = self._consult(rows[is_far], anchors, weights)[1][:, 0]
        gaps: Floats = self._recursion[rows, taken] - mixed
        return gaps


def _share(gaps: Floats, misses: Floats, step: int) -> float:
    """The share of the gaps, from 0 to 1, that leaves the least absolute error."""
    shares = np.linspace(0, 1, 21)
    errors = abs(misses - shares[:, None] * gaps).sum(axis=1)
    prior = min(4 / step, 0.5)
    pull = 2 * (abs(gaps).mean() if len(gaps) else 1.0) * (shares - prior) ** 2
    return float(shares[np.argmin(errors + pull)])


def _fit_scales(knot: Records, signs: Floats, misses: Floats, importance: Floats) -> Floats:
    """Fit the scale of the errors to each side, and return the errors over their scales."""
    sizes, scaled = abs(misses) + 1e-6, np.zeros(len(misses))
    least = np.where(np.arange(kernels.SIGNS), sizes.mean() / 4, 1)
    for side, is_here in enumerate([misses <= 0, misses > 0]):
        even = sizes.mean() / kernels.SIGNS / np.maximum(signs[side].mean(axis=0), least)
        gains = even.copy()
        weights = importance * np.where(is_here, 1, 16 / (16 + is_here.sum()))
        fitting.fit_spread(np.ascontiguousarray(signs[side]), sizes, weights, gains)
        gains += SHARED_SPREAD * (even - gains)
        gains = np.minimum(gains, sizes.mean() / least)
        knot["gains"][side] = gains
        scaled[is_here] = (misses / (signs[side] * gains).sum(axis=1))[is_here]
    return scaled


def _quantiles(errors: Floats, ages: Floats, independent: float) -> Floats:
    """Recent errors count most, so that intervals follow a signal that grows wilder or calmer."""
    order = np.argsort(errors, kind="stable")
    weights = 1 / np.square(1 + QUANTILE_RECENCY * ages[order])
    weights /= weights.mean()
    levels = (weights.cumsum() - weights / 2 + 0.5) / (len(weights) + 1)
    optimism = OPTIMISM * np.square(weights).mean() / independent
    quantiles: Floats = np.interp(_LEVELS, levels, errors[order]) * (1 + optimism)
    return quantiles
