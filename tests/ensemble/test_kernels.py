"""The ensemble's kernels against their twins. They work in single precision."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stream_mc.ensemble import calibrator, combiner, members, memory, weighing
from stream_mc.ensemble.calibrator import LAPLACE, LEVELS, OCTAVE
from stream_mc.ensemble.futures import TEMPLATES, Futures
from stream_mc.ensemble.members import AS_IT_WAS, BY_LAST, BY_LATE, BY_LEVEL, COUNT, LANES
from stream_mc.ensemble.reading import read_past
from stream_mc.ensemble.rehearsal import asking
from stream_mc.ensemble.seasons import Seasons
from tests.twins import ensemble as twin

PERIOD = 50
LINES = [(line.source.__name__, line.size) for line in members.MEMBERS]
NAMES = [(*LINES[i], move) for i, line in enumerate(members.MEMBERS) for move in line.moves]
ALL = (np.arange(LANES) < COUNT).astype("f4")
seeds, few = st.integers(0, 1000), settings(max_examples=5)


def signal(seed, n=2400):
    rng = np.random.default_rng(seed)
    return np.resize(rng.normal(size=PERIOD), n) + 0.2 * rng.normal(size=n).cumsum()


def read(y):
    """A memory, its past, and the samples in the past's units."""
    line = memory.blank(4096)
    line[: len(y)] = y
    past = read_past(line, len(y), PERIOD, Seasons())
    return line, past, (twin.bridged(y) - past.frame["centre"]) / past.frame["scale"]


def consulted(past, now, ahead):
    moment = np.zeros(1, members.MOMENT)[0]
    members.prepare(past, now, ALL, np.zeros(0, members.SOURCE), moment)
    members.consult(past, moment, ahead, ALL)
    return moment


def by_lag(moment, *line):
    found = moment["sources"][LINES.index(line)]
    lags, weights = (found[name][: found["count"]] for name in ("lags", "weights"))
    return dict(zip(lags.astype(int), weights / weights.sum(), strict=True))


@few
@given(seeds, st.lists(st.integers(1, 2398), max_size=20))
def test_short_gaps_are_bridged_by_lines(seed, missing):
    y = signal(seed)
    y[missing] = np.nan
    _, past, z = read(y)
    assume(past.frame["period"][0] >= PERIOD)  # beside a shorter cycle, the gaps may be long
    assert_allclose(np.diff(past.sums[: len(y) + 1]), z, atol=1e-9)


@few
@given(seeds, st.sets(st.integers(1, 23), max_size=4), st.sampled_from([-1e9, 500, 2**32]))
def test_a_wild_sample_is_read_as_a_gap(seed, hundreds, value):
    y, at = signal(seed), [101 * n for n in hundreds]
    y[at] = value
    _, past, _ = read(y)
    assume(past.frame["period"][0] >= PERIOD)
    y[at] = np.nan
    z = (twin.bridged(y) - past.frame["centre"]) / past.frame["scale"]
    assert_allclose(np.diff(past.sums[: len(y) + 1]), z, atol=1e-9)


@pytest.mark.parametrize(("span", "size", "n"), [(32, 2, 900), (64, 2, 1500), (128, 4, 2400)])
def test_a_search_finds_the_nearest_moments_and_weighs_them(span, size, n):
    _, past, z = read(signal(span, n))
    found = by_lag(consulted(past, n, 1), "nearest", span)
    assert found == pytest.approx(twin.nearest(z, size), abs=1e-3)


def test_recent_cycles_are_weighted_by_age():
    moment = consulted(read(signal(0))[1], 2400, 1)
    assert by_lag(moment, "cycles", 16) == pytest.approx(twin.recent_cycles(PERIOD, 16))
    assert by_lag(moment, "longer_cycles", 6) == pytest.approx(twin.recent_cycles(7 * PERIOD, 6))


@few
@given(seeds, st.integers(1, 200))
def test_a_member_is_the_middle_of_its_paths(seed, ahead):
    _, past, z = read(signal(seed))
    moment = consulted(past, len(z), ahead)
    for span, move, width in [
        (32, AS_IT_WAS, None),
        (32, BY_LAST, 1),
        (64, BY_LEVEL, 16),
        (128, BY_LATE, 8),
        (512, BY_LEVEL, 256),
    ]:
        member, found = (
            NAMES.index(("nearest", span, move)),
            moment["sources"][LINES.index(("nearest", span))],
        )
        lags, weights = (found[name][: found["count"]] for name in ("lags", "weights"))
        values = twin.continuations(z, lags.astype(int), ahead, width)
        assert_allclose(moment["paths"][member, : len(lags)], values, atol=1e-4)
        assert_allclose(moment["centres"][member], twin.middle(values, weights), atol=5e-3)


def test_levels_and_trends_of_a_line():
    _, past, z = read(np.arange(-100.0, 100))
    centres = dict(zip(NAMES, consulted(past, 200, 64)["centres"] / (z[1] - z[0]), strict=False))
    assert centres["level", 16, AS_IT_WAS] == pytest.approx(-7.5)
    assert centres["trend", 32, AS_IT_WAS] == pytest.approx(32)
    assert centres["trend", 1024, AS_IT_WAS] == pytest.approx(64, rel=0.01)


@few
@given(seeds)
def test_the_mixture_is_a_soft_median_in_which_misfits_weigh_less(seed):
    line, past, z = read(signal(seed))
    fitted = np.random.default_rng(seed).random((1, LANES), "f4") * ALL
    given_weights = combiner.Weights(fitted, np.full(LANES, 2, "f4"))
    (mixture,) = combiner.mixed(past, line, asking(past, len(z), [30]), given_weights)
    said = consulted(past, len(z), 30)
    weights = fitted[0] / (1 + (consulted(past, len(z), 0)["centres"] / 2) ** 4)
    weights /= weights.sum()
    values, shares = said["paths"].ravel(), (weights[:, None] * said["shares"]).ravel()
    centre = twin.soft_median(values, shares, weights @ said["centres"])
    assert mixture["change"] == pytest.approx(centre, abs=1e-3)
    above = mixture["predictors"][1, combiner.SPREAD]
    assert above == pytest.approx(shares @ np.maximum(values - centre, 0), 1e-3)


def test_quantiles_are_the_shape_times_the_scale_to_each_side():
    queries, mixtures = asking(read(signal(0))[1], 9, [4]), np.zeros(1, combiner.MIXTURE)
    mixtures[["ahead", "last", "floor", "change"]] = 4, 100, -np.inf, 1
    mixtures["predictors"][..., 0], octaves = 1, np.ones(3, OCTAVE)
    octaves["gains"][1, :, 0], octaves["shape"] = (2, 3), LAPLACE
    levels, point, bounds = np.array([0.125, 0.75]), np.zeros(1), np.zeros((1, 2))
    scales = np.zeros((1, 2))
    calibrator.spread(queries, mixtures, octaves, np.zeros(2), 10.0, levels, point, bounds, scales)
    assert [*point, *bounds[0]] == pytest.approx([110, 110 - 20 * np.log(4), 110 + 30 * np.log(2)])


@few
@given(seeds)
def test_weights_come_close_to_the_least_absolute_error(seed):
    rng, weights = np.random.default_rng(seed), np.zeros(LANES, "f4")
    errors = rng.laplace(size=(300, LANES)) * rng.uniform(0.3, 5, LANES) + rng.normal(size=(300, 1))
    prior = np.full(LANES, 1 / LANES, "f4")
    weighing.fit_weights(errors.astype("f4"), np.ones(300), prior, 1.0, weights)
    assert (weights.min(), weights.sum()) == pytest.approx((0, 1), abs=1e-5)
    assert abs(errors @ weights).sum() < 1.04 * twin.least_absolute_error(errors)


@few
@given(seeds)
def test_the_gains_come_close_to_the_greatest_likelihood(seed):
    rng, gains = np.random.default_rng(seed), np.ones((2, 8), "f4")
    predictors = rng.exponential(size=(2000, 8)).astype("f4")
    sizes = rng.exponential(predictors[:, :2] @ [2, 0.5])
    calibrator.fit_gains(np.stack([predictors] * 2, 1), sizes, np.ones(2000), gains)
    best = twin.least_laplace_loss(predictors.astype(float), sizes)
    assert twin.laplace_loss(gains[1], predictors, sizes) < best + 0.02


def test_predictors_that_tell_nothing_get_no_gain():
    rng, gains = np.random.default_rng(0), np.ones((2, 8), "f4")
    predictors = rng.exponential(size=(4000, 2, 8)).astype("f4")
    predictors[..., 0] = 1
    calibrator.fit_gains(predictors, rng.laplace(0, 3, 4000), np.ones(4000), gains)
    assert gains == pytest.approx(np.tile([3, 0, 0, 0, 0, 0, 0, 0], (2, 1)), abs=0.4)


def uniform_futures(ranks):
    return Futures(np.tile(LEVELS, (len(ranks), 1)), ranks, np.full(ranks.shape, np.nan))


def test_futures_whose_ranks_hold_cross_at_once_or_never():
    futures = uniform_futures(np.tile(np.arange(TEMPLATES, dtype=np.uint8), (50, 1)))
    assert_allclose(futures.chances(0.1, 0.7), 0.4, atol=0.005)


def test_futures_whose_ranks_are_shuffled_try_anew_at_each_step():
    ranks = np.random.default_rng(0).random((600, TEMPLATES)).argsort().astype(np.uint8)
    futures = uniform_futures(ranks)
    chances = futures.chances(-np.inf, 0.998)
    assert_allclose(chances, 1 - 0.998 ** np.arange(1, 601), atol=0.05)
    assert chances[-1] == pytest.approx(np.mean(futures.paths(1024).max(axis=1) > 0.998), abs=0.002)


@pytest.mark.parametrize("seed", range(5))
def test_a_chance_is_the_share_of_the_futures_that_have_left_spikes_and_all(seed):
    rng = np.random.default_rng(seed)
    futures = uniform_futures(rng.random((30, TEMPLATES)).argsort().astype(np.uint8))
    futures.spikes[rng.integers(30, size=6), rng.integers(TEMPLATES, size=6)] = [-5, 5] * 3
    low, high = rng.uniform(0, 0.02), rng.uniform(0.98, 1)
    paths = futures.paths(1024)
    shares = np.maximum.accumulate((paths < low) | (paths > high), axis=1).mean(axis=0)
    assert_allclose(futures.chances(low, high), np.maximum(shares, low + 1 - high), atol=1e-9)
