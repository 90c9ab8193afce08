"""What both forecasters promise."""

import copy
import math
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from stream_mc import BinnedMarkovForecaster, MarkovForecaster, load

binned = partial(BinnedMarkovForecaster, -3, 3, 60, 3)
MAKERS = {
    "default": partial(MarkovForecaster, max_size=0.125),
    "seasonal": partial(MarkovForecaster, period=12, max_size=0.2),
    "binned": partial(binned, max_size=0.125),
    "binned with inputs": partial(binned, inputs={"u": (-2, 2, 3)}, max_size=0.125),
}
LEVELS = (0.1, 0.9)
pytestmark = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def stream(seed, n=1500):
    """Enough to fill a small model, with gaps, and with an input that comes late."""
    rng = np.random.default_rng(seed)
    y, u = rng.normal(size=(2, n))
    y += u
    y[rng.integers(n, size=5)] = u[: n // 2] = np.nan
    y[n // 3 : n // 3 + 6] = np.inf
    return y, u


def table(run):
    return np.column_stack([run.point, run.quantiles, run.surprise])


def replayed(model, y, u):
    return table(model.replay(y, {"u": u}, quantiles=LEVELS))


def test_the_loop_equals_replay_and_forecasting_changes_nothing(make):
    (y, u), model, looped = stream(0), make(), []
    for t, (value, given_input) in enumerate(zip(y.tolist(), u.tolist(), strict=True)):
        x = {} if math.isnan(given_input) else {"u": given_input}
        if t % 100 == 0:
            model.forecast_quantiles(4, LEVELS)
        looped.append([*model.forecast(1, [x]), *model.forecast_quantiles(1, LEVELS, [x])[0]])
        model.learn_one(value, x)
    other = make()
    assert_array_equal(looped[1:], replayed(other, y, u)[1:, :3])
    assert model.counters == other.counters
    assert model.counters["evicted"]


@settings(max_examples=8, suppress_health_check=[HealthCheck.differing_executors])
@given(seed=st.integers(0, 99), cuts=st.lists(st.integers(0, 1500), max_size=6))
def test_any_chunking_and_any_copy_go_on_bit_for_bit(make, tmp_path_factory, seed, cuts):
    path = tmp_path_factory.getbasetemp() / "contract.npz"
    copies = [
        lambda model: model.save(path) or load(path),
        lambda model: pickle.loads(pickle.dumps(model)),
        copy.deepcopy,
    ]
    (y, u), model, pieces = stream(seed), make(), []
    for i, rows in enumerate(np.split(np.arange(len(y)), sorted([502, 507, *cuts]))):
        pieces.append(replayed(model, y[rows], u[rows]))
        model = copies[(seed + i) % 3](model)
    assert_array_equal(np.concatenate(pieces), replayed(make(), y, u))


@pytest.mark.parametrize("horizon", [1, 5, 40])
def test_replay_at_a_horizon_equals_the_loop(make, horizon):
    (y, u), model, looped = stream(0, 150), make(), []
    y[0] = np.nan
    if isinstance(model, BinnedMarkovForecaster):
        y, u = y[:20], u[-20:]
    for value, given_input in zip(y, u, strict=True):
        model.learn_one(value, {"u": given_input})
        looped.append(np.column_stack(model.forecast_with_quantiles(horizon, LEVELS))[-1])
    run = make().replay(y, {"u": u}, quantiles=LEVELS, horizon=horizon)
    assert np.isnan(run.ahead[0])
    assert_array_equal(np.c_[run.ahead, run.ahead_quantiles][1:], looped[1:])
    assert_array_equal(table(run), replayed(make(), y, u))


def test_a_ready_forecast_equals_replay(make):
    (y, _), model, looped = stream(0, 400), make(), []
    for value in y.tolist():
        looped += model.forecast(1)
        model.learn_one(value)
    assert_array_equal(looped[1:], make().replay(y).point[1:])


def test_pandas_values_are_taken_as_plain_ones(make):
    frame = pd.DataFrame({"y": [0.5, None, 1.5, 0.2], "u": [1.0, 0.0, -1.0, 0.3]}, dtype="Float64")
    looped, other = make(), make()
    for _, row in frame.iterrows():
        looped.learn_one(row["y"], row[["u"]])
    other.replay(frame["y"], frame[["u"]])
    assert looped.forecast(2, [frame.iloc[0][["u"]]]) == other.forecast(2, [{"u": 1.0}])


def test_before_the_first_sample(make):
    model = make()
    assert model.forecast(2) == [0.0, 0.0]
    assert np.isnan(table(model.replay([None, 0.5], quantiles=LEVELS))).all()


def test_missing_samples_teach_nothing_and_widen_the_interval(make):
    model = make()
    model.replay(np.random.default_rng(0).normal(0, 0.05, 2000).cumsum() / 2, {"u": [0] * 2000})
    before = model.counters
    run = model.replay([None, math.nan, math.inf] * 3, quantiles=LEVELS)
    assert model.counters == before | {"missing": before["missing"] + 9}
    assert np.isnan(run.surprise).all()
    first, *_, last = np.diff(run.quantiles)
    assert last > 1.5 * first


def test_skipping_equals_missing_samples(make):
    (y, u), skipped, replayed_through = stream(1, 600), make(), make()
    for model in (skipped, replayed_through):
        replayed(model, y, u)
    skipped.skip(300)
    replayed_through.replay([None] * 300)
    assert_array_equal(replayed(skipped, y, u), replayed(replayed_through, y, u))


def test_a_full_model_stays_within_its_size_and_keeps_learning(make):
    model = make()
    model.replay(np.random.default_rng(0).normal(size=20_000), {"u": np.zeros(20_000)})
    y = np.tile([-2.05, 1.05, 0.05, 2.55, -1.05], 400)
    assert np.abs(model.replay(y).point - y)[-100:].mean() < 0.1
    assert model.nbytes <= 1.005 * model.max_size * 2**20


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.learn_one("warm"), "y must be a number or None, not 'warm'"),
        (lambda model: model.replay([[1.0]]), "one dimension"),
        (lambda model: model.replay(["warm"]), "sequence of numbers"),
        (lambda model: model.replay([1.0], quantiles=[1]), "between 0 and 1"),
        (lambda model: model.forecast(0), "horizon must be a whole number from 1 to 10,000"),
        (lambda model: model.forecast(10_001), "not 10001"),
        (lambda model: model.skip(-1), "not -1"),
    ],
)
def test_bad_calls_are_refused_and_change_nothing(make, call, message):
    model = make()
    with pytest.raises(ValueError, match=message):
        call(model)
    assert model.counters == make().counters
