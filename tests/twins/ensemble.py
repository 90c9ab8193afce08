"""The parts of a far forecast, written the slow and obvious way. `y` is all of the past."""

import numpy as np
from scipy.optimize import linprog, minimize

AGE_WEIGHTS = 0.88 ** np.arange(32) / np.sum(0.88 ** np.arange(32))


def bridged(y):
    known = np.flatnonzero(np.isfinite(y))
    return np.interp(np.arange(len(y)), known, y[known])


def distance(y, lag, size, level_share):
    """Between the regression vector of the present, and that of the moment `lag` ago."""
    now, then = (
        y[: len(y) - back][::-1][: 32 * size].reshape(32, size).mean(1) for back in (0, lag)
    )
    level = AGE_WEIGHTS @ (then - now)
    return AGE_WEIGHTS @ (then - now - level) ** 2 + level_share * level**2


def epanechnikov(distances):
    """The weights of the nearest 13, with the next as the bandwidth, by lag."""
    lags = sorted(distances, key=distances.get)
    bandwidth = distances[lags[13]] * (1 + 1 / 1024)
    weights = np.array([1 - distances[lag] / bandwidth for lag in lags[:13]])
    return dict(zip(lags, weights / weights.sum(), strict=False))


def nearest(y, size):
    """The local minima among blocks, each then moved to the best sample by halving."""
    lags = [len(y) - end * size for end in range(32, (len(y) - 3) // size)]
    d = [distance(y, lag, size, 0.015) for lag in lags]
    minima = [i for i in range(1, len(d) - 1) if d[i - 1] >= d[i] < d[i + 1]]
    found = {}
    for lag in [lags[i] for i in sorted(minima, key=d.__getitem__)[:18]]:
        for pace in (pace for pace in (8, 4, 2, 1) if pace < size):
            lag = min((lag, lag - pace, lag + pace), key=lambda at: distance(y, at, size, 0.015))
        found[lag] = distance(y, lag, size, 0.015)
    return epanechnikov(found)


def recent_cycles(period, most):
    weights = 1 - (np.arange(most) / most) ** 2
    return dict(zip(period * np.arange(1, most + 1), weights / weights.sum(), strict=True))


def continuations(y, lags, ahead, width=None):
    """What followed each moment, less the last sample. Its last `width` are made to meet now."""
    values = []
    for lag in lags:
        shift = y[-width:].mean() - y[-lag - width : -lag].mean() if width else 0
        extended = list(y)
        for _ in range(ahead):
            extended.append(extended[-lag] + shift)
        values.append(extended[-1] - y[-1])
    return np.array(values)


def middle(values, weights):
    """The mean of the weighted quantiles from 0.3 to 0.7."""
    levels = np.linspace(0.3, 0.7, 4001)
    return np.quantile(values, levels, weights=weights, method="inverted_cdf").mean()


def soft_median(values, weights, centre):
    least = 0.3 * weights @ abs(values - centre)
    for _ in range(3):
        centre = np.average(values, weights=weights / np.maximum(abs(values - centre), least))
    return centre


def least_absolute_error(errors):
    """Of any mix of the columns, by linear programming."""
    rows, members = errors.shape
    constraints = np.block([[errors, -np.eye(rows)], [-errors, -np.eye(rows)]])
    is_weight = np.arange(members + rows) < members
    return linprog(1.0 * ~is_weight, constraints, np.zeros(2 * rows), [1.0 * is_weight], [1]).fun


def laplace_loss(gains, predictors, sizes):
    return np.mean(np.log(predictors @ gains) + sizes / (predictors @ gains))


def least_laplace_loss(predictors, sizes):
    count = predictors.shape[1]
    return minimize(
        laplace_loss, np.ones(count), (predictors, sizes), bounds=[(1e-6, None)] * count
    ).fun
