"""When the ensemble is fitted again."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stream_mc import MarkovForecaster
from stream_mc.ensemble import memory
from stream_mc.ensemble.checkpoints import Schedule, checkpoints
from stream_mc.ensemble.reading import candidates
from stream_mc.ensemble.seasons import Seasons


def days(n, period=24, noise=1, seed=0):
    wave = 20 * np.sin(np.arange(n) * 2 * np.pi / period)
    return 100 + wave + np.random.default_rng(seed).normal(0, noise, n)


def line_of(y):
    line = memory.blank(4096)
    line[: len(y)] = y
    return line


def test_a_young_memory_is_fitted_at_each_new_day_and_later_every_128_samples():
    schedule = Schedule(line_of(days(1000)), 0, None, Seasons(24, 168, 8766))
    fits = {schedule.last_fit(checkpoints(now, 0, 4096)[0]) for now in range(64, 1000)}
    assert sorted(fits)[:7] == [64, 72, 96, 120, 128, 144, 176]
    assert [at for at in sorted(fits) if at >= 512] == [512, 640, 704, 768, 896]


def test_a_forecast_does_not_depend_on_which_were_asked_before():
    y, asked = days(400, noise=8), MarkovForecaster()
    for t, value in enumerate(y, 1):
        asked.learn_one(value)
        forecast = asked.forecast(24)
        if t % 7 == 0:
            quiet = MarkovForecaster()
            quiet.replay(y[:t])
            assert_array_equal(quiet.forecast(24), forecast)


@pytest.mark.parametrize("period", [24, 48, 96])
def test_a_few_noisy_days_without_times_are_taken_for_a_usual_period(period):
    lines = [line_of(days(4 * period, period, 5, seed)) for seed in range(8)]
    assert [candidates(line, 4 * period, None, Seasons())[0] for line in lines] == [period] * 8


def test_a_period_that_is_near_a_usual_one_stays_its_own():
    assert candidates(line_of(days(250, 25)), 250, None, Seasons())[0] == 25


def test_two_whole_cycles_are_enough_to_go_on():
    day = np.random.default_rng(0).uniform(0, 9, 24)
    model = MarkovForecaster(period=24)
    model.replay(np.tile(day, 2))
    assert model.forecast(24)[1:] == pytest.approx(day[1:], abs=0.5)
