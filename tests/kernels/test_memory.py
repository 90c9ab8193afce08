"""The memory of a signal, and the cycles that are found in it."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stream_mc.ensemble import memory
from stream_mc.kernels import cycles
from stream_mc.kernels.memory import LEVELS, pass_over, remember
from tests.twins import memory as twin

seeds = st.integers(0, 1000)


@numba.njit
def take(line, now, y):
    for i in range(len(y)):
        remember(line, now + i, y[i])


@numba.njit
def usual(line, now, period, ahead, count):
    return cycles.usual(line, now, period, ahead, count)


def remembering(y, capacity=4096):
    line = memory.blank(capacity)
    take(line, 0, y)
    return line


def assert_holds(line, y):
    for level in range(LEVELS):
        ring, means = memory.ring(line, level), twin.block_means(y, level)
        latest = np.arange(len(means))[-len(ring) :]
        assert_allclose(ring[latest % len(ring)], means[latest], atol=1e-12)


@given(seeds, st.integers(0, 5000), st.integers(0, 5000), st.integers(0, 700))
def test_each_level_holds_the_latest_block_means(seed, before, missing, after):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=before + missing + after)
    y[rng.random(len(y)) < 0.2] = y[before : before + missing] = np.nan
    line = remembering(y[:before], 64)
    pass_over(line, before, missing)
    take(line, before + missing, y[before + missing :])
    assert_holds(line, y)


@given(st.integers(0, 48), st.integers(0, 600))
def test_growing_loses_nothing(before, after):
    y = np.random.default_rng(0).normal(size=before + after)
    line = memory.resized(remembering(y[:before], 64), before, 256)
    take(line, before, y[before:])
    assert_holds(line, y)


@given(seeds, st.integers(2, 60), st.integers(0, 100), st.integers(1, 16))
def test_the_usual_value_is_the_median_at_that_phase(seed, period, ahead, count):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300))
    found = usual(remembering(y), len(y), float(period), float(ahead), count)
    assert_allclose(found, twin.usual(y, period, ahead, count))


@given(seeds, st.integers(12, 150), st.floats(-0.05, 0.05))
def test_a_cycle_is_found_through_noise_drift_and_gaps(seed, period, drift):
    rng, t = np.random.default_rng(seed), np.arange(1200)
    y = np.resize(rng.normal(size=period), len(t)) + drift * t + 0.1 * rng.normal(size=len(t))
    y[rng.random(len(t)) < 0.05] = np.nan
    assert cycles.find(remembering(y), len(y))[0] == twin.period(y) == period


@pytest.mark.parametrize("period", [144, 288, 500, 1000])
def test_the_period_of_a_smooth_wave_is_exact(period):
    t = np.arange(10 * period)
    y = np.sin(t * 2 * np.pi / period) + 0.005 * np.random.default_rng(0).normal(size=len(t))
    assert cycles.find(remembering(y, 16_384), len(y))[0] == period


def test_a_day_and_a_week_are_found_together():
    t, noise = np.arange(24 * 7 * 8), np.random.default_rng(0).normal(size=24 * 7 * 8)
    y = np.sin(t * np.pi / 12) * np.where(t // 24 % 7 < 5, 1, 0.5) + 0.1 * noise
    assert cycles.find(remembering(y), len(y)) == (24, 168)


def test_a_day_at_one_sample_a_second_is_found_in_the_coarse_levels():
    t = np.arange(86_400 * 6)
    y = np.sin(t * 2 * np.pi / 86_400) ** 3 + 0.1 * np.random.default_rng(0).normal(size=len(t))
    assert cycles.find(remembering(y, 16_384), len(y))[0] == pytest.approx(86_400, rel=0.002)


@pytest.mark.parametrize(("day", "days"), [(288, 30), (288, 60), (1440, 9), (1440, 40)])
def test_a_clean_day_is_not_doubled_once_it_is_read_from_coarse_levels(day, days):
    y = np.tile(np.maximum(np.sin(np.arange(day) * 2 * np.pi / day), 0), days)
    y += 0.001 * np.random.default_rng(0).normal(size=len(y))
    assert cycles.find(remembering(y, 8192), len(y)) == (day, 0)


@given(seeds, st.integers(0, 3000))
def test_noise_has_no_cycle(seed, n):
    assert cycles.find(remembering(np.random.default_rng(seed).normal(size=n)), n) == (0, 0)
