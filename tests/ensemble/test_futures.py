"""Whole futures, and the chance of passing a limit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from stream_mc import MarkovForecaster
from stream_mc.ensemble.calibrator import LAPLACE, LEVELS
from stream_mc.ensemble.shape import without_chance_skew
from tests.ensemble.test_forecasts import DAY, WEEK, demand, learned, normal, wave


def test_futures_agree_with_the_quantiles_and_the_chance():
    model = learned(wave(1000))
    futures, (lower, upper) = (
        model.forecast_paths(DAY, 1024),
        model.forecast_quantiles(DAY, (0.1, 0.9)).T,
    )
    assert np.mean((lower <= futures) & (futures <= upper)) == pytest.approx(0.8, abs=0.02)
    chance = model.crossing_probability(DAY, above=120.5)[-1]
    assert np.mean(futures.max(axis=1) > 120.5) == pytest.approx(chance, abs=0.01)


def test_futures_do_not_depend_on_what_was_asked_before():
    model = learned(demand())
    model.forecast_paths(500, 3), model.crossing_probability(5, above=1)
    assert_array_equal(model.forecast_paths(DAY, 200)[:7], learned(demand()).forecast_paths(DAY, 7))


@pytest.mark.parametrize(("pole", "spread"), [(0, 64**0.5), (1, (64**3 / 3) ** 0.5)])
def test_a_total_spreads_as_the_errors_hang_together(pole, spread):
    futures = learned(lfilter([1], [1, -pole], normal(10_000))).forecast_paths(64, 1024)
    assert futures.sum(axis=1).std() == pytest.approx(spread, rel=0.5)


@pytest.mark.parametrize(
    ("draw", "horizon", "limit", "truth", "slack"),
    [
        (lambda rng: rng.normal(size=10_000), 1440, 4.5, 0.005, 0.05),
        (
            lambda rng: rng.normal(size=10_000) + 70 * (rng.random(10_000) < 0.002),
            1000,
            40,
            0.865,
            0.2,
        ),
        (lambda rng: rng.poisson(0.3, 6000), 24, 1.5, 0.595, 0.06),
    ],
)
def test_chances_that_are_known(draw, horizon, limit, truth, slack):
    models = (learned(draw(np.random.default_rng(seed))) for seed in range(6))
    said = [model.crossing_probability(horizon, above=limit)[-1] for model in models]
    assert np.mean(said) == pytest.approx(truth, abs=slack)


def test_two_tails_share_their_errors_unless_they_differ_by_more_than_chance():
    beyond = 1000 * np.minimum(LEVELS, 1 - LEVELS)
    lopsided = np.where(LAPLACE > 0, 1.01, 0.99) * LAPLACE
    assert_allclose(without_chance_skew(lopsided, beyond), LAPLACE)
    spiky = LAPLACE + 70 * (LEVELS > 0.99)
    assert_allclose(without_chance_skew(spiky, beyond), spiky, atol=0.05)


def test_the_interval_of_a_load_that_is_mostly_off_reaches_nought():
    rng = np.random.default_rng(1)
    turns = np.tile([8, 4], 800) + rng.integers(-2, 3, 1600)
    y = np.tile([0, 1], 800).repeat(turns) * rng.normal(80, 2, turns.sum()).round()
    lower, upper = learned(y[:-288]).forecast_quantiles(288, (0.05, 0.95)).T
    assert np.mean((lower <= y[-288:]) & (y[-288:] <= upper)) > 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_a_load_that_switches_at_random_will_not_go_twice_as_high(sign):
    is_on = np.cumsum(np.random.default_rng(0).random(6000) < 0.02) % 2
    y, model = sign * (10 + 50 * is_on + normal(6000)), MarkovForecaster()
    side = "above" if sign > 0 else "below"
    for part in np.split(y, 4):
        model.replay(part)
        assert model.crossing_probability(96, **{side: sign * 75})[-1] < 0.05
        assert model.crossing_probability(96, **{side: sign * 40})[-1] > 0.5


def test_a_walk_at_its_record_may_go_on():
    y = normal(2000).cumsum()
    y = y[: y.argmax() + 1] if y.argmax() > 1000 else -y[: y.argmin() + 1]
    assert learned(y).crossing_probability(100, above=y[-1] + 10)[-1] > 0.2  # 0.29 in truth


def test_the_bounds_of_a_count_are_whole():
    bounds = learned(np.random.default_rng(0).poisson(3, 3000)).forecast_quantiles(24, (0.05, 0.95))
    assert_array_equal(bounds[1:], bounds[1:].round())


def test_two_spikes_that_were_seen_may_come_again():
    y = np.random.default_rng(0).normal(size=256)
    y[[5, 9, 17, 131, 202]] += 70  # the first three come before any forecast that is scored
    assert 0.3 < learned(y).crossing_probability(60, above=30)[-1] < 0.8


def test_spikes_upward_give_no_chance_of_a_fall():
    rng = np.random.default_rng(0)
    model = learned(rng.normal(size=10_000) + 70 * (rng.random(10_000) < 0.002))
    assert model.crossing_probability(1000, below=-10)[-1] < 0.01


def test_the_next_beat_is_likely_though_its_time_is_unsure(ecg):
    limit, model = ecg.max() / 3, learned(ecg[:20_000])
    assert model.crossing_probability(360, above=limit)[-1] > 0.7


@pytest.mark.parametrize("n", [0, 1.5, 2**40])
def test_a_bad_number_of_futures_is_refused(n):
    with pytest.raises(ValueError, match="n must be"):
        MarkovForecaster().forecast_paths(3, n)


def test_the_chance_of_crossing_rises_when_the_peak_is_due():
    y = demand()
    model = learned(y[: 9 * WEEK + 14])
    chance, due = model.crossing_probability(DAY, above=19), np.argmax(y[9 * WEEK + 14 :] > 19)
    assert chance[due - 2] < 0.05 < 0.95 < chance[due + 1]
    assert (np.diff(chance) >= 0).all()
    assert model.crossing_probability(DAY, below=0).max() < 0.001
    assert model.crossing_probability(DAY, above=19, below=15)[0] > 0.999


def test_a_count_has_no_chance_of_falling_below_nought():
    counts = np.random.default_rng(0).poisson(3, 600)
    assert learned(counts).crossing_probability(12, below=0).max() == 0


def test_chances_of_crossing_are_calibrated():
    y, model, said = lfilter([1], [1, -0.8], normal(400_000)), MarkovForecaster(), []
    for t in range(30, 9000, 30):
        model.replay(y[t - 30 : t])
        said.append(model.crossing_probability(20, above=2.5)[-1])
    true_chance = (y.reshape(-1, 20).max(axis=1) > 2.5).mean()
    assert np.mean(said[50:]) == pytest.approx(true_chance, abs=0.07)


@pytest.mark.parametrize("y", [[], [3.0], [3.0] * 100, [1, 2, 3]])
def test_a_young_or_constant_model_has_chances(y):
    assert learned(y).crossing_probability(4, above=-50).tolist() == [1] * 4
    assert learned(y).crossing_probability(4, above=1000).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("limits", "message"),
    [({}, "give a limit"), ({"above": 1, "below": 2}, "2 > 1"), ({"above": "x"}, "above must be")],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        MarkovForecaster().crossing_probability(3, **limits)
