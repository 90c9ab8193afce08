import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stream_mc import BinnedMarkovForecaster
from tests.twins.chain import Chain

settings = st.fixed_dictionaries(
    {
        "low": st.just(0.0),
        "high": st.just(1.0),
        "bins": st.integers(2, 7),
        "order": st.integers(1, 3),
        "bandwidth": st.sampled_from([None, 1.0, 1.5, 3.0, 50.0]),
        "prior": st.sampled_from([0.001, 1.0]),
        "forgetting": st.sampled_from([0.0, 0.3]),
    }
)
signals = st.lists(st.floats(-0.2, 1.2) | st.just(math.nan), max_size=40)


@given(settings, signals)
def test_agrees_with_the_twin_through_gaps(settings, y):
    y = [0.1, 0.5, 0.9, *y]
    model, twin = BinnedMarkovForecaster(**settings), Chain(**settings)
    run = model.replay(y)
    expected = np.array([twin.step(value) for value in y])
    np.testing.assert_allclose(np.c_[run.point, run.surprise], expected, atol=1e-9)
    np.testing.assert_allclose(model.distribution(), twin.distribution(twin.belief), atol=1e-9)
    np.testing.assert_allclose(model.forecast(3), twin.forecast(3), atol=1e-9)


def test_agrees_with_the_twin_when_the_vector_is_wider_than_a_key(ecg):
    settings = {"low": -1.0, "high": 1.0, "bins": 300, "order": 9, "bandwidth": 12.5, "prior": 0.01}
    model, twin = BinnedMarkovForecaster(**settings), Chain(**settings)
    y = ecg[:400] + 1e-5
    np.testing.assert_allclose(model.replay(y).point, [twin.step(v)[0] for v in y], atol=1e-9)
    assert model.counters["borrowed"] > 20


def test_agrees_with_the_twin_on_inputs_that_come_late_and_go_missing():
    rng = np.random.default_rng(0)
    y, u = rng.uniform(size=(2, 300))
    u[:10] = u[100:120] = np.nan
    settings = {"low": 0.0, "high": 1.0, "bins": 5, "order": 2, "bandwidth": 2.0, "prior": 0.1}
    twin, held, expected = Chain(**settings), None, []
    for value, given_input in zip(y, u, strict=True):
        held = held if math.isnan(given_input) else int(given_input * 3)
        expected.append(twin.step(value, (held,))[0])
    model = BinnedMarkovForecaster(**settings, inputs={"u": (0, 1, 3)})
    np.testing.assert_allclose(model.replay(y, {"u": u}).point, expected)


def test_future_inputs_steer_the_forecast_and_then_hold():
    u = np.random.default_rng(0).integers(2, size=500)
    model = BinnedMarkovForecaster(-0.5, 1.5, bins=2, order=1, inputs={"u": (0, 1, 2)})
    model.replay(u, {"u": u})
    xs = [{"u": 1}, {"u": 0}, {}, {"u": 1}]
    assert model.forecast(5, xs) == pytest.approx([1, 0, 0, 1, 1], abs=1e-3)


def test_forgetting_survives_rescaling():
    settings = {
        "low": 0.0,
        "high": 1.0,
        "bins": 2,
        "order": 1,
        "bandwidth": None,
        "prior": 0.1,
        "forgetting": 0.5,
    }
    y, twin = np.random.default_rng(0).uniform(size=5000), Chain(**settings)
    got = BinnedMarkovForecaster(**settings).replay(y).point
    np.testing.assert_allclose(got, [twin.step(v)[0] for v in y])


def test_a_fork_is_propagated_and_not_averaged():
    model = BinnedMarkovForecaster(0, 5, bins=5, order=1, prior=1e-9)
    model.replay([1.5, 0.5, 3.5, 1.5, 4.5, 3.5] * 10 + [1.5])
    assert model.forecast(2) == pytest.approx([2.5, 3.5])
    np.testing.assert_allclose(model.forecast_quantiles(1, (0.25, 0.75)), [[0.5, 4.5]], atol=1e-6)


def test_posterior_is_the_dirichlet_marginal():
    model = BinnedMarkovForecaster(0, 3, bins=3, order=2, prior=0.5)
    model.replay([0, 1, 2, 0, 1, 2, 0, 1, 1])
    posterior = model.posterior([0.2, 1.7], credibility=0.8)
    assert posterior.counts.tolist() == [0, 1, 2]
    own = np.array([0.5, 1.5, 2.5])
    np.testing.assert_allclose(posterior.mean, own / 4.5)
    np.testing.assert_allclose(
        [posterior.lower, posterior.upper], stats.beta(own, 4.5 - own).interval(0.8)
    )
    assert not model.posterior([2, 2]).counts.any()
    with pytest.raises(ValueError, match="2 finite samples"):
        model.posterior([1])


def test_transitions_list_every_count(ecg):
    settings = {"low": -1.0, "high": 1.0, "bins": 9, "order": 3, "bandwidth": None, "prior": 1.0}
    model, twin = BinnedMarkovForecaster(**settings), Chain(**settings)
    model.replay(ecg[:2000])
    for value in ecg[:2000]:
        twin.step(value)
    found = model.transitions()
    table = np.zeros((len(found.vectors), 9))
    table[found.row, found.symbol] = found.count
    rows = dict(zip(map(tuple, found.vectors.tolist()), table.tolist(), strict=True))
    assert rows == {vector: counts.tolist() for vector, counts in twin.counts.items()}


def test_counters():
    model = BinnedMarkovForecaster(0, 10, bins=10, order=1, bandwidth=2)
    model.replay([0, 1, 9, 11, None, 1, 1])
    assert model.counters == {
        "samples": 6,
        "missing": 1,
        "clipped": 1,
        "unseen": 3,
        "borrowed": 1,
        "rows": 3,
        "evicted": 0,
    }


def test_eviction_drops_whole_rows_and_keeps_the_useful_ones():
    rng = np.random.default_rng(0)
    model = BinnedMarkovForecaster(0, 1, bins=100, order=3, max_size=0.125)
    for _ in range(20):
        model.replay([0.1, 0.2, 0.3, 0.4] * 20)
        model.replay(rng.uniform(0.5, 1, 300))
    assert model.counters["evicted"] > 5000
    assert model.posterior([0.1, 0.2, 0.3]).counts.sum() == 400
    assert model.distribution().sum() == pytest.approx(1)
    assert len(np.unique(model.transitions().row)) == model.counters["rows"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"high": 0}, "low must be below high"),
        ({"low": -1e308, "high": 1e308}, "finite amount"),
        ({"low": math.nan}, "low must be a finite number, not nan"),
        ({"bins": 1}, "bins must be a whole number from 2 to 65,536, not 1"),
        ({"order": 2.0}, "order must be a whole number from 1 to 32, not 2.0"),
        ({"bandwidth": -1}, "bandwidth .* not -1"),
        ({"prior": 0}, "prior .* not 0"),
        ({"forgetting": 1}, "forgetting .* not 1"),
        ({"max_size": "4"}, "max_size .* not '4'"),
        ({"inputs": ["u"]}, "inputs must map"),
        ({"inputs": {"u": (1, 0, 4)}}, "low of the input 'u' must be below"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        BinnedMarkovForecaster(**{"low": 0, "high": 1} | settings)
