"""The predictors that `benchmark.py` compares.

Each is made for one signal, and may look at its first half to choose its settings. The peers get
the signal in units of its mean absolute change there, since their step sizes are not scale-free.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import lightgbm
import numba
import numpy as np
import padasip
from measuring import LEVELS, forecast_and_learn, relative_error
from numpy.lib.stride_tricks import sliding_window_view
from river import linear_model, optim, preprocessing
from river.time_series import SNARIMAX, HoltWinters

from stream_mc import BinnedMarkovForecaster, MarkovForecaster
from stream_mc._common.arrays import Floats
from stream_mc.kernels.lanes import load, store, total

TUNING_SAMPLES = 5000
RLS_LAGS, BOOSTED_LAGS = 16, 64
FORGETTING = (0.999, 0.9999, 1.0)


@dataclass
class Entry:
    point: Floats
    nbytes: int
    settings: str = ""
    quantiles: Floats | None = None
    replay: Callable[[], object] | None = None
    """Predicts the whole signal from a blank model."""
    per_call: Callable[[int], object] | None = None
    """Predicts and learns the first n samples, one call at a time."""


def last_value(y: Floats) -> Entry:
    return Entry(np.roll(y, 1), 8)


def default_forecaster(y: Floats) -> Entry:
    return _ours(MarkovForecaster, y)


def binned_chain(y: Floats) -> Entry:
    first = y[: len(y) // 2]
    return _ours(partial(BinnedMarkovForecaster, first.min(), first.max()), y)


def _ours(make: Callable[[], Any], y: Floats) -> Entry:
    model, values = make(), y.tolist()
    run = model.replay(y, quantiles=LEVELS)
    return Entry(
        run.point,
        model.nbytes,
        quantiles=run.quantiles,
        replay=lambda: make().replay(y),
        per_call=lambda n: forecast_and_learn(make(), values[:n]),
    )


def _standardised(y: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    first = y[: len(y) // 2]
    centre, scale = first.mean(), np.abs(np.diff(first)).mean()
    return (y - centre) / scale, lambda z: z * scale + centre


def _tuned(y: Floats, run: Callable[..., tuple[Floats, Any]], grid: list[dict[str, Any]]) -> Entry:
    """`run` with the settings that did best early in the first half."""
    z, restore = _standardised(y)
    early = z[: min(TUNING_SAMPLES, len(z) // 2)]

    def loss(settings: dict[str, Any]) -> float:
        error = relative_error(early, run(early, **settings)[0], len(early) // 2)
        return np.nan_to_num(error, nan=np.inf)

    with np.errstate(all="ignore"):
        best = min(grid, key=loss)
        point, model = run(z, **best)
    described = ", ".join(f"{name}={value}" for name, value in best.items())
    size = len(pickle.dumps(model))
    return Entry(restore(point), size, described, per_call=lambda n: run(z[:n], **best))


def _through_river(model: Any, z: Floats) -> tuple[Floats, Any]:
    point = []
    for t, value in enumerate(z.tolist()):
        point.append(model.forecast(1)[0] if t > 2 else value)  # both need a few samples first
        model.learn_one(value)
    return np.array(point), model


def snarimax(y: Floats) -> Entry:
    def run(z: Floats, orders: tuple[int, int, int], rate: float) -> tuple[Floats, Any]:
        regressor = linear_model.LinearRegression(optim.SGD(rate), intercept_lr=rate)
        return _through_river(
            SNARIMAX(*orders, regressor=preprocessing.StandardScaler() | regressor), z
        )

    orders = [(2, 0, 0), (2, 1, 0), (8, 1, 0), (8, 1, 4), (16, 1, 0)]
    return _tuned(
        y, run, [{"orders": o, "rate": r} for o, r in product(orders, (1e-2, 1e-3, 1e-4))]
    )


def holt_winters(y: Floats) -> Entry:
    grid = product((0.1, 0.3, 0.6, 1.0), (None, 0.1, 0.5, 1.0))
    return _tuned(
        y,
        lambda z, **settings: _through_river(HoltWinters(**settings), z),
        [{"alpha": alpha, "beta": beta} for alpha, beta in grid],
    )


def _lags(z: Floats, n: int) -> tuple[Floats, Floats]:
    """Each sample's change, and the n changes before it."""
    windows = sliding_window_view(np.r_[np.zeros(n + 1), np.diff(z)], n + 1)
    return windows[:, -1], windows[:, :-1]


def padasip_rls(y: Floats) -> Entry:
    def run(z: Floats, forgetting: float) -> tuple[Floats, Any]:
        model, moves = padasip.filters.FilterRLS(RLS_LAGS, mu=forgetting, w="zeros"), []
        for change, lags in zip(*_lags(z, RLS_LAGS), strict=True):
            moves.append(model.predict(lags))
            model.adapt(change, lags)
        return np.roll(z, 1) + moves, model

    return _tuned(y, run, [{"forgetting": factor} for factor in FORGETTING])


@numba.njit(error_model="numpy")
def _least_squares(z: Floats, forgetting: float) -> tuple[Floats, Floats]:
    """On the same vector instructions as our kernels."""
    state, point = np.eye(RLS_LAGS + 2, RLS_LAGS), z.copy()
    covariance, weights, gain = state[:RLS_LAGS], state[-2], state[-1]
    changes = np.concatenate((np.zeros(RLS_LAGS + 1), np.diff(z)))
    for t in range(1, len(z)):
        lags = load(changes[t:], RLS_LAGS)
        move = total(load(weights, RLS_LAGS) * lags)
        direction = lags * 0.0
        for i in range(RLS_LAGS):
            direction += load(covariance[i], RLS_LAGS) * changes[t + i]
        root = 1 / np.sqrt(forgetting + total(direction * lags))
        point[t], direction = z[t - 1] + move, direction * root
        store(gain, direction)
        store(weights, load(weights, RLS_LAGS) + direction * (root * (z[t] - point[t])))
        for i in range(RLS_LAGS):
            narrowed = load(covariance[i], RLS_LAGS) - direction * gain[i]
            store(covariance[i], narrowed * (1 / forgetting))
    return point, state


def compiled_rls(y: Floats) -> Entry:
    entry = _tuned(y, _least_squares, [{"forgetting": factor} for factor in FORGETTING])
    entry.replay, entry.per_call = partial(entry.per_call, len(y)), None
    return entry


def boosted_trees(y: Floats) -> Entry:
    """Trained on the first half. Its times are for predicting alone."""
    z, restore = _standardised(y)
    change, lags = _lags(z, BOOSTED_LAGS)
    features = np.column_stack([lags, lags[:, ::-1].cumsum(axis=1)[:, 1:], np.roll(z, 1)])
    train, check = slice(1, len(z) * 9 // 20), slice(len(z) * 9 // 20, len(z) // 2)
    model = lightgbm.train(
        {"objective": "l1", "num_leaves": 63, "learning_rate": 0.05, "verbose": -1, "seed": 0},
        lightgbm.Dataset(features[train], change[train]),
        num_boost_round=1000,
        valid_sets=[lightgbm.Dataset(features[check], change[check])],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    predict = partial(model.predict, num_threads=1)
    return Entry(
        restore(np.roll(z, 1) + predict(features)),
        len(pickle.dumps(model)),
        f"{model.best_iteration} trees",
        replay=lambda: predict(features),
        per_call=lambda n: [predict(line[None]) for line in features[:n]],
    )


PEERS = {
    "MarkovForecaster": default_forecaster,
    "BinnedMarkovForecaster": binned_chain,
    "Repeat the last value": last_value,
    "river SNARIMAX": snarimax,
    "river Holt-Winters": holt_winters,
    "padasip RLS": padasip_rls,
    "Compiled RLS": compiled_rls,
    "LightGBM, offline": boosted_trees,
}
