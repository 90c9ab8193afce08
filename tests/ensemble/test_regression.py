"""The parts that find what inputs explain."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from stream_mc.ensemble.inputs import drivers, regression
from stream_mc.ensemble.inputs.anomalies import Anomalies
from stream_mc.ensemble.inputs.drivers import DOUBT, LAGS, PLANT, VALUE, Drivers
from stream_mc.ensemble.inputs.effects import Link
from stream_mc.ensemble.seasons import Seasons
from tests.twins import inputs as twin

seeds, few = st.integers(0, 1000), settings(max_examples=8)


@few
@given(seeds, st.integers(5, 60), st.floats(0.1, 0.9))
def test_anomalies_lack_the_level_and_the_cycle(seed, reach, whitening):
    rng, slots = np.random.default_rng(seed), np.arange(200) % 7
    row, is_real = rng.normal(size=200).cumsum(), rng.random(200) > 0.1
    found = Anomalies(is_real, slots, reach, whitening)(row[None])[0]
    assert_allclose(found, twin.anomalies(row, is_real, slots, reach, whitening), atol=1e-9)


@few
@given(seeds)
def test_groups_are_added_to_a_cross_validated_ridge_regression(seed):
    rng = np.random.default_rng(seed)
    rows, target = rng.normal(size=(5, 128)), rng.normal(size=128)
    gains, places = np.zeros((5, 6)), np.arange(128).reshape(4, 32)
    work = 3.0, np.ones(128), places, np.empty((6, 4, 32)), *np.empty((2, 5, 6, 6)), gains
    for first, group in [
        (0, target[None]),
        (1, rows[:2]),
        (3, rows[::-1][:3].copy()),
        (3, rows[2:]),
    ]:
        left_out, _ = regression._extend(group, first, *work)
    assert_allclose(gains[-1, 1:], twin.ridge(rows, target, 3), atol=1e-8)
    assert left_out == pytest.approx(twin.left_out_loss(rows, target, np.arange(128) // 32, 3))


@few
@given(seeds)
def test_only_what_helps_is_taken_and_outliers_do_not_bend_it(seed):
    rng = np.random.default_rng(seed)
    groups = {name: rng.normal(size=(2, 600)) for name in "abcdef"}
    target = [2, -1] @ groups["c"] + rng.normal(0, 0.1, 600) + 30 * (np.arange(600) % 97 == 0)
    gains, _ = regression.regress(target, groups, np.ones(600), 8)
    assert list(gains) == ["c"]
    assert_allclose(gains["c"], [2, -1], atol=0.05)


@few
@given(seeds, st.integers(0, 300))
def test_signals_are_filters_of_the_standardised_input_however_it_is_cut(seed, cut):
    values = np.random.default_rng(seed).uniform(3, 9, (1, 300))
    start = replace(Drivers.of(values, 0, 24, None), poles=np.array([0.9, -0.4, 0, 0]))
    whole, z = start.read(values)[0][0, :, LAGS - 1 :], (values[0] - values.mean()) / values.std()
    assert_allclose(whole[VALUE], z)
    assert_allclose(whole[1:PLANT], [twin.fading_mean(z, span) for span in drivers.SPANS])
    assert_allclose(whole[PLANT], lfilter([1], [1, -0.9, 0.4], z), atol=0.01)
    later = start.read(values[:, :cut])[1].read(values[:, cut:])[0]
    assert_array_equal(later[0, :, LAGS - 1 :], whole[:, cut:])


def test_an_absent_value_holds_and_then_returns_to_the_usual():
    values = np.sin(np.arange(2400) * np.pi / 12) + np.random.default_rng(0).normal(0, 0.1, 2400)
    _, state = Drivers.of(values[None], 0, 24, None).read(values[None])
    signals = state.read(np.full((1, 48), np.nan))[0][0, :, LAGS - 2 :]
    assert_array_equal(signals[[VALUE, DOUBT], 1:5], np.tile([[signals[VALUE, 0]], [0]], 4))
    assert_allclose(signals[VALUE, 25:], 2**0.5 * np.sin(np.arange(24) * np.pi / 12), atol=0.1)
    assert signals[DOUBT, -1] == pytest.approx(0.08 * 2**0.5, 0.1)


def test_a_multiplying_link_is_about_a_logarithm():
    link, effects = Link(1.0, 10.0), np.array([-0.5, 0, 0.5])
    assert_allclose(np.diff(link.of(np.array([90.0, 190]))), np.log(2), 0.02)
    assert_allclose(link.without(100 * np.exp(effects) - 10, effects), 90, 0.01)


@pytest.mark.parametrize(("day", "week"), [(1, 7), (24, 168), (1, 5), (8, 40)])
def test_dates_count_on_from_a_known_time(day, week):
    friday = np.datetime64("2027-01-01", "s").astype(float)
    seasons = Seasons(day, week, 365 * day).dated(1000, friday)
    dates = seasons.dates(1000 + np.array([-1, 0, day - 1, day])).astype(str).tolist()
    assert dates == [
        "2026-12-31",
        "2027-01-01",
        "2027-01-01",
        f"2027-01-0{2 + 2 * (week < 6 * day)}",
    ]
