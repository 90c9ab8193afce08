"""The detector's kernels against slow and obvious twins."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc import MarkovAnomalyDetector, example_ecg
from stream_mc.kernels.detector import charts, kinds, layout, search
from tests.estimators.test_detector import noise
from tests.twins import alarms as twin


def watches_after(y):
    detector = MarkovAnomalyDetector()
    detector.replay(y)
    return detector.snapshot().arrays["watches"]


def searched(y):
    """Both searches' records after each sample."""
    searches = np.zeros(1, layout.SEARCHES)
    rings = np.zeros((2, search.PARTS, layout.SPAN + search.WIDTH), np.float32)
    searches["unit"], found = 1, []
    for change in np.diff(y, prepend=y[0]):
        search.step(searches[0], rings, change, 1.0, 0, True)
        found.append(searches["scales"][0].copy())
    return np.array(found)


@pytest.mark.parametrize("y", [example_ecg()[:5000], noise(5000).cumsum()], ids=["ecg", "walk"])
def test_the_searches(y):
    found = searched(y)
    for scale, (stride, lags) in enumerate([(1, 2048), (4, 4096)]):
        distances, nearest = twin.nearest(y, stride, lags)
        np.testing.assert_allclose(found["distance"][::stride, scale], distances, 1e-4, 1e-6)
        assert (found["lag"][::4, scale] == nearest[:: 4 // stride])[-100:].mean() > 0.97


def test_an_exact_repeat_is_at_no_distance_and_at_its_period():
    last = searched(np.tile(noise(1500), 2))[-1]
    assert last["lag"].tolist() == [1500, 1500]
    assert last["distance"].max() < 1e-6


@settings(max_examples=20)
@given(st.integers(3, 300), st.integers(0, 1000))
def test_a_range(refreshes, seed):
    y = np.random.default_rng(seed).uniform(size=32 * refreshes) ** 3
    watch = watches_after(y)[0]
    is_settling = watch["calm"] >= 32 and len(y) < watch["settled"]
    is_trusting = min(len(y), watch["age"]) < 1024 or is_settling
    usual = watch["ranges"][kinds.EXTREME]
    assert (usual["low"], usual["high"]) == twin.usual_range(y[:-64], 4096, is_trusting)


@pytest.mark.parametrize("y", [noise(1000).clip(-3, 3), noise(190).cumsum()], ids=["noise", "walk"])
def test_a_chart(y):
    chart = np.zeros(1, layout.CHART)[0]
    for value in y:
        charts.follow(chart, value, False, 4096.0, 5.0, 0.0)
    assert (chart["baseline"], chart["tolerance"]) == pytest.approx(twin.chart(y, 5))


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_the_relations(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(256, 3)) @ rng.normal(size=(3, 7)) + 0.4 * rng.normal(size=(256, 7))
    for c, own in enumerate(watches_after(dict(enumerate(rows.T)))["relation"]):
        slopes = dict(zip(own["partners"][: own["size"]], own["slopes"], strict=False))
        assert slopes == pytest.approx(twin.relation(rows, c))


def test_a_chart_of_white_noise_has_the_spread_that_theory_gives():
    chart = np.zeros(1, layout.CHART)[0]
    for value in 7 + 2 * noise(40_000):
        charts.follow(chart, value, False, 1e6, 1000.0, 0.0)
    smoothed = 2 * np.sqrt(charts.SMOOTHING / (2 - charts.SMOOTHING))
    assert chart["baseline"] == pytest.approx(7, abs=0.05)
    assert chart["spread"] == pytest.approx(smoothed * np.sqrt(2 / np.pi), rel=0.04)
    assert chart["tolerance"] == pytest.approx(1000 * chart["spread"], rel=0.02)  # no wander


def test_a_relation_finds_the_sum_that_made_a_channel():
    a, b, other, error = np.random.default_rng(0).normal(size=(4, 256))
    rows = {"a": a, "b": b, "other": other, "sum": 2 * a - 3 * b + 0.01 * error}
    *_, unrelated, own = watches_after(rows)["relation"]
    slopes = dict(zip(own["partners"][: own["size"]].tolist(), own["slopes"], strict=False))
    assert (slopes, unrelated["size"]) == (pytest.approx({0: 2, 1: -3}, abs=0.01), 0)


def test_the_range_of_a_sawtooth_is_its_ends():
    usual = watches_after(np.arange(5000) % 50.0)[0]["ranges"][kinds.EXTREME]
    assert (usual["low"], usual["high"], usual["width"]) == (0, 49, 49)
