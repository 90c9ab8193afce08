"""The kernels of far forecasts against their twins. They work in single precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stream_mc.estimators import memory
from stream_mc.estimators.far.outlook import Outlook
from stream_mc.kernels.forecaster.layout import TRIAL
from stream_mc.kernels.outlook import analogues, fitting, mixture
from stream_mc.kernels.outlook.model import QUERY
from tests.twins import outlook as twin

PERIOD = 50
seeds, few = st.integers(0, 1000), settings(max_examples=5)


def signal(seed, n=2400):
    rng = np.random.default_rng(seed)
    return np.resize(rng.normal(size=PERIOD), n) + 0.2 * rng.normal(size=n).cumsum()


def outlook_of(y):
    """An outlook, its past, and the samples in the past's units."""
    line = memory.blank(4096)
    line[: len(y)] = y
    outlook = Outlook(line, np.zeros(0, TRIAL), len(y), PERIOD, 6)
    frame = outlook._past.frame[0]
    return outlook, outlook._past, (twin.bridged(y) - frame["centre"]) / frame["scale"]


def by_lag(found):
    count = found["count"]
    return dict(zip(found["lags"][:count].astype(int), found["weights"][:count], strict=True))


def prepared(past, now):
    moment = np.zeros(1, mixture.MOMENT)[0]
    mixture.prepare(past, now, np.ones(32, "f4"), moment)
    return moment


def consulted(past, moment, ahead):
    said = np.zeros(1, mixture.STEP)[0]
    mixture.consult(past, moment, ahead, np.ones(32, "f4"), said)
    return said


@few
@given(seeds, st.lists(st.integers(1, 2398), max_size=20))
def test_short_gaps_are_bridged_by_lines(seed, missing):
    y = signal(seed)
    y[missing] = np.nan
    _, past, z = outlook_of(y)
    assert_allclose(np.diff(past.sums[: len(y) + 1]), z, atol=1e-9)


@pytest.mark.parametrize(("kind", "size", "n"), [(0, 2, 900), (1, 2, 1500), (2, 4, 2400)])
def test_a_search_finds_the_nearest_moments_and_weighs_them(kind, size, n):
    _, past, z = outlook_of(signal(kind, n))
    found = prepared(past, n)["sets"][kind]
    assert by_lag(found) == pytest.approx(twin.nearest(z, size), abs=1e-3)


def test_recent_cycles_are_weighted_by_age():
    sets = prepared(outlook_of(signal(0))[1], 2400)["sets"]
    assert by_lag(sets[analogues.CYCLES]) == pytest.approx(twin.recent_cycles(PERIOD, 16))
    assert by_lag(sets[analogues.LONGER_CYCLES]) == pytest.approx(twin.recent_cycles(7 * PERIOD, 6))


@few
@given(seeds, st.integers(1, 200))
def test_a_member_is_the_middle_of_its_continuations(seed, ahead):
    _, past, z = outlook_of(signal(seed))
    moment = prepared(past, len(z))
    said = consulted(past, moment, ahead)
    for member, kind, width in [(0, 0, None), (1, 0, 1), (4, 1, 16), (6, 2, 8), (9, 3, 256)]:
        lags, weights = (moment["sets"][kind][name] for name in ("lags", "weights"))
        count = moment["sets"][kind]["count"]
        values = twin.continuations(z, lags[:count].astype(int), ahead, width)
        assert_allclose(said["continuations"][member, :count], values, atol=1e-4)
        assert_allclose(said["members"][member], twin.middle(values, weights[:count]), atol=5e-3)


@few
@given(seeds)
def test_the_mixture_is_a_soft_median_in_which_misfits_weigh_less(seed):
    _, past, z = outlook_of(signal(seed))
    moment, fitted = prepared(past, len(z)), np.random.default_rng(seed).random(32, "f4")
    said, deviations = consulted(past, moment, 30), np.zeros(4)
    centre = mixture.combine(moment, fitted, np.full(32, 2, "f4"), said, deviations)
    weights = fitted / (1 + (consulted(past, moment, 0)["members"] / 2) ** 2)
    weights /= weights.sum()
    values, shares = said["continuations"].ravel(), (weights[:, None] * moment["shares"]).ravel()
    assert centre == pytest.approx(
        twin.soft_median(values, shares, weights @ said["members"]), 1e-3
    )
    assert deviations[3] == pytest.approx(shares @ np.maximum(values - centre, 0), 1e-3)


def test_a_forecast_at_a_knot_is_the_mixture_with_that_knots_weights():
    outlook, past, z = outlook_of(y := signal(0))
    query = np.array([(len(y), 64, 0, y[-1], 0, 0, -np.inf, np.inf)], QUERY)
    point, bounds = np.zeros(1), np.zeros((1, 3))
    outlook.answer(query, np.array([0.1, 0.5, 0.9]), point, bounds)
    moment, knot = prepared(past, len(z)), outlook._knots[5]
    said = consulted(past, moment, 64)
    change = mixture.combine(moment, knot["weights"], knot["tolerances"], said, np.zeros(4))
    assert point[0] == pytest.approx(y[-1] + change * past.frame["scale"][0])
    assert bounds[0, 0] < bounds[0, 1] == point[0] < bounds[0, 2]


@few
@given(seeds)
def test_weights_come_close_to_the_least_absolute_error(seed):
    rng, weights = np.random.default_rng(seed), np.zeros(32, "f4")
    errors = rng.laplace(size=(300, 32)) * rng.uniform(0.3, 5, 32) + rng.normal(size=(300, 1))
    prior = np.full(32, 1 / 32, "f4")
    fitting.fit_weights(errors.astype("f4"), np.ones(300), prior, weights)
    assert (weights.min(), weights.sum()) == pytest.approx((0, 1), abs=1e-5)
    assert abs(errors @ weights).sum() < 1.04 * twin.least_absolute_error(errors)


@few
@given(seeds)
def test_the_spread_comes_close_to_the_greatest_likelihood(seed):
    rng, gains = np.random.default_rng(seed), np.ones(3)
    signs = rng.exponential(size=(500, 3))
    sizes = rng.exponential(signs @ [2, 0.5, 0])
    fitting.fit_spread(signs, sizes, np.ones(500), gains)
    assert twin.laplace_loss(gains, signs, sizes) < twin.least_laplace_loss(signs, sizes) + 0.01
