"""`MarkovForecaster` with inputs that are known ahead, where the right answer is known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from stream_mc import MarkovForecaster, load
from stream_mc.ensemble.seasons import Seasons
from tests.ensemble.test_forecasts import INTERVAL, learned, normal

N = 2400
T = np.arange(N)
DAILY = 20 * np.sin(T * np.pi / 12)
HEAT = 20 + 4 * np.sin(T * np.pi / 12 - 1) + np.convolve(normal(N + 47, 1), np.hanning(48), "valid")
MODES = np.random.default_rng(0).choice(["idle", "heat", "cool"], N // 6).repeat(6)
LEVELS = pd.Series(MODES).map({"idle": 10, "heat": 60, "cool": 35}).to_numpy()


def records(x, rows):
    return pd.DataFrame(x)[rows].to_dict("records")


def error(y, x, days=8):
    """A day ahead on each of the last days, told the inputs and not."""
    model, errors, start = MarkovForecaster(), [], 0
    for t in range(len(y) - 24 * days, len(y), 24):
        model.replay(y[start:t], pd.DataFrame(x)[start:t])
        start, xs = t, records(x, slice(t, t + 24))
        errors.append([abs(model.forecast(24, own) - y[t : t + 24]).mean() for own in (xs, None)])
    return np.mean(errors, axis=0)


@pytest.mark.parametrize(
    "effect",
    [
        9 * abs(HEAT - 20),
        9 * lfilter([0.1], [1, -0.9], HEAT - 20),
        9 * (HEAT - 20) * np.cos(T * np.pi / 12),
        (300 + 10 * DAILY) * (np.exp((HEAT - 20) / 20) - 1),
    ],
    ids=["bends", "lags", "depends on the hour", "multiplies"],
)
def test_an_effect_is_found(effect):
    told, untold = error(300 + 10 * DAILY + effect + normal(N), {"heat": HEAT})
    assert told < 0.2 * untold


@pytest.mark.parametrize("poles", [[1, -1], [1, -0.98]])
def test_a_plant_that_integrates_follows_its_plan(poles):
    u = normal(N)
    told, untold = error(lfilter([0, 1], poles, u) + 0.02 * normal(N, 1), {"u": u})
    assert told < 0.05 * untold


@pytest.mark.parametrize("n", [400, N])
def test_useless_inputs_do_no_harm(n):
    y = 100 + DAILY + np.convolve(normal(N + 19, 2), np.ones(20) / 3, "valid") + normal(N)
    x = {"walk": normal(N, 3).cumsum(), "heat": HEAT, "mode": MODES, "day": DAILY + normal(N, 4)}
    told, untold = error(y[:n], {name: own[:n] for name, own in x.items()})
    assert told < 1.03 * untold


def test_beyond_the_range_the_effect_goes_on_and_the_interval_widens():
    model, widths = learned(500 + 60 * np.maximum(HEAT - 22, 0) + normal(N), {"heat": HEAT}), []
    for heat in HEAT.max() + np.array([-3, 5, 10]):
        point, bounds = model.forecast_with_quantiles(24, INTERVAL, [{"heat": heat}] * 24)
        assert point[-1] == pytest.approx(500 + 60 * (heat - 22), 0.05)
        widths.append(np.ptp(bounds[-1]))
    assert 3 * widths[0] < widths[1] < widths[2]
    assert model.forecast(2, [{"heat": 1e300}] * 2)[1] < 5000


@pytest.mark.parametrize("hole", [slice(N - 600, N - 260), slice(N - 700)])
def test_an_input_may_have_a_hole_or_start_late(hole):
    heat = HEAT.copy()
    heat[hole] = np.nan
    assert error(400 - 15 * HEAT + normal(N), {"heat": heat}, days=4)[0] < 1.5


def test_steps_without_their_input_get_a_wider_interval_that_holds():
    y = 400 - 15 * HEAT + normal(N)
    widths, inside = [], []
    for t in range(N - 1000, N - 48, 60):
        model, xs = learned(y[:t], {"heat": HEAT[:t]}), records({"heat": HEAT}, slice(t, t + 12))
        lower, upper = model.forecast_quantiles(48, INTERVAL, xs).T
        widths.append(upper - lower)
        inside.append((lower <= y[t : t + 48]) & (y[t : t + 48] <= upper))
    assert np.mean(widths, axis=0)[-1] > 10 * np.mean(widths, axis=0)[10]
    assert 0.8 < np.mean(inside, axis=0)[18:].mean() < 0.99


def test_effects_are_given_in_the_signals_units():
    model = learned(400 - 15 * HEAT + normal(N), {"heat": HEAT, "noise": normal(N, 5)})
    added = model.effects(3, [{"heat": np.median(HEAT) + 4, "noise": 1}] * 3)
    assert list(added) == ["heat"]
    assert_allclose(added["heat"], -60, atol=2)
    expected = -15 * (np.array([HEAT.max(), HEAT.min()]) - np.median(HEAT))
    assert_allclose(model.effect_ranges()["heat"], expected, 0.1)


def test_a_holiday_that_has_not_been_seen_is_like_the_day_of_rest():
    days = np.tile([100.0, 100, 100, 100, 100, 80, 30], 12) + normal(84)
    model = learned(days, {"holiday": np.zeros(84)})
    xs = [{"holiday": float(step == 2)} for step in range(4)]
    assert_allclose(model.forecast(4, xs), [100, 100, 30, 100], atol=4)


def test_the_days_of_the_month_are_used_bit_for_bit_in_replay():
    dates = pd.date_range("1970-01-01", periods=420)
    y = 100 + 80 * (dates.day == 1) - 40 * dates.is_month_end + normal(420)
    model, looped, ahead = MarkovForecaster(), MarkovForecaster(), []
    for own in (model, looped):
        own.expect_seasons(Seasons(1, 7, 365.25, epoch=0))
    for value in y:
        looped.learn_one(value)
        ahead.append(looped.forecast(20)[-1])
    assert_array_equal(model.replay(y, horizon=20).ahead, ahead)
    assert_allclose(ahead[300:-20], y[320:], atol=12)


def test_text_is_a_category_in_any_letter_case():
    model = learned(LEVELS + normal(N), {"mode": MODES})
    xs = [{"mode": mode} for mode in ("Idle", "HEAT", " cool", "never seen")]
    point, bounds = model.forecast_with_quantiles(4, INTERVAL, xs)
    assert_allclose(point[:3], [10, 60, 35], atol=1)
    assert np.ptp(bounds[3]) > 30 > 6 > np.ptp(bounds[2])
    assert (model.inputs, list(model.effects(4, xs))) == ({"mode": True}, ["mode"])
    assert_array_equal(model.past()[1]["mode"][-1000:], MODES[-1000:])


def test_ids_cost_nothing_and_categories_make_way_for_numbers():
    ids, many = [f"row {t}" for t in range(600)], [f"{t % 99 // 3}" for t in range(600)]
    model = learned(normal(600), {"id": ids})
    assert (model.inputs, model.nbytes) == ({}, learned(normal(600)).nbytes)
    model.replay(normal(600), {"a": many, "b": many, "c": many})
    model.learn_one(0.0, dict.fromkeys(range(63), 1.0))
    assert set(model.inputs) == set(range(63))


@pytest.mark.parametrize("crowd", ["past the limit", "without room", "each once"])
def test_values_without_a_line_do_not_count_as_the_first(crowd, tmp_path):
    rng, size = np.random.default_rng(0), 0.125 if crowd == "without room" else 16
    known = [f"p{i % 32}" for i in range(64)] if crowd == "past the limit" else ["p0", "p1"] * 32
    later = [f"z{t if crowd == 'each once' else t % 20}" for t in range(N)]
    products = np.r_[known, np.where(rng.random(N) < 0.5, "p0", later)]
    y = 10 + 50 * np.char.startswith(products, "z") + normal(len(products))
    model, looped = MarkovForecaster(max_size=size), MarkovForecaster(max_size=size)
    made = model.replay(y, {"product": products}).point
    assert abs(made - y)[-500:].mean() < 4
    model.save(tmp_path / "model.npz")
    xs = [{"product": product} for product in ("p0", "p0", "p0", "z-new")]
    point, bounds = load(tmp_path / "model.npz").forecast_with_quantiles(4, INTERVAL, xs)
    assert_allclose(point[:3], 10, atol=3)
    assert np.ptp(bounds[3]) > 30
    for value, product in zip(y, products, strict=True):
        looped.learn_one(value, {"product": product})
    assert looped.forecast(4, xs) == point.tolist()


@settings(max_examples=5)
@given(st.integers(0, 1000), st.lists(st.integers(1, 299), min_size=1, max_size=3))
def test_the_loop_replay_and_saving_agree_bit_for_bit(tmp_path_factory, seed, cuts):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("model") / "model.npz"
    y = (LEVELS + 3 * HEAT + normal(N, seed))[:300]
    x = pd.DataFrame({"heat": HEAT[:324], "mode": MODES[:324]}).mask(rng.random((324, 2)) < 0.1)
    looped, replayed, points = MarkovForecaster(), MarkovForecaster(), []
    for t, row in enumerate(records(x, slice(300))):
        points += looped.forecast(1, [row])
        looped.learn_one(y[t], row)
        if t % 9 == 0:
            looped.forecast(5, records(x, slice(t + 1, t + 6)))
    for rows in np.split(np.arange(300), sorted(set(cuts))):
        made = replayed.replay(y[rows], x.iloc[rows]).point
        assert_array_equal(made[rows > 0], np.take(points, rows[rows > 0]))
        replayed.save(path)
        replayed = pickle.loads(pickle.dumps(load(path)))
    xs = records(x, slice(300, None))
    assert_array_equal(replayed.forecast_paths(24, 8, xs), looped.forecast_paths(24, 8, xs))


@pytest.mark.parametrize("size", [1e-300, 1e300])
@pytest.mark.parametrize("unit", [1e-290, 1, 1e290])
def test_any_units_will_do(size, unit):
    y, heat = 400 - 15 * HEAT[:600] + normal(600), HEAT[:600] / 50
    usual = error(y, {"heat": heat}, days=2)[0]
    assert error(unit * y, {"heat": size * heat}, days=2)[0] / unit == pytest.approx(usual, 0.15)
