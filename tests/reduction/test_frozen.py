"""`compress`, and the frozen predictors that it makes."""

import copy
import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import stream_mc
from stream_mc import (
    BinnedMarkovForecaster,
    MarkovAnomalyDetector,
    MarkovClassifier,
    MarkovForecaster,
    MarkovRegressor,
    example_ecg,
    storage,
)
from stream_mc.reduction import compress, to_process
from stream_mc.reduction.lookup import nearest
from tests.twins import frozen as twin

TRAIN, TEST = np.split(example_ecg(), 2)
LOW, HIGH, BINS, LEVELS = -3.5, 3.7, 34, (0.05, 0.95)
ROUGH = np.r_[TEST[:150], np.nan, TEST[151:200], [np.inf] * 9, 3.6, -9, np.nan, TEST[200:300]]
METHODS = "aggregate", "project"


@cache
def learned(order=2):
    model = BinnedMarkovForecaster(LOW, HIGH, BINS, order)
    model.replay(TRAIN)
    return model


@cache
def _compressed(*arguments):
    return compress(learned(), *arguments)


def frozen(method, n_states=16):
    return copy.deepcopy(_compressed(n_states, method))


@pytest.fixture(params=METHODS)
def model(request):
    return frozen(request.param)


def symbols_of(values):
    places = ((values - LOW) / (HIGH - LOW) * BINS).clip(0, BINS - 1)
    return [int(at) if np.isfinite(y) else None for y, at in zip(values, places, strict=True)]


def distributions(model, values):
    found = []
    for y in values:
        found.append(model.distribution())
        model.learn_one(y)
    return found


def assert_same(a, b):
    for name in ("point", "quantiles", "surprise"):
        assert_array_equal(getattr(a, name), getattr(b, name))


triples = st.tuples(*[st.integers(0, 6)] * 3)


@given(st.lists(triples, min_size=1, max_size=40, unique=True), st.lists(triples, min_size=1))
def test_the_lookup_tree_against_the_twin(contexts, histories):
    histories = histories + contexts
    found = nearest(np.array(contexts), np.array(histories))
    assert found.tolist() == [twin.nearest(contexts, history) for history in histories]


@pytest.mark.parametrize("order", [1, 3])
def test_the_aggregated_kernel_against_the_twin(order):
    model, contexts = compress(learned(order), 12), learned(order).transitions().vectors.tolist()
    assert model.order == order

    def block_of(history):
        """That of the nearest context, which is known by the row that it predicts with."""
        probe = model.clone()
        probe.replay(model.centres[contexts[twin.nearest(contexts, history)]])
        return (model.tables["rows"] == probe.distribution()).all(axis=1).argmax()

    expected = list(twin.aggregated(model.tables, block_of, order, symbols_of(ROUGH)))
    assert_allclose(distributions(model, ROUGH), expected, atol=1e-9)


def test_the_projected_kernel_against_the_twin():
    model = frozen("project")
    expected = list(twin.projected(model.tables, symbols_of(ROUGH)))
    assert_allclose(distributions(model, ROUGH), expected, atol=1e-7)
    assert min(model.counters["resets"], model.counters["negative"]) > 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_states", "extra_bits"), [(16, 0.12), (32, 0.06)])
def test_little_is_lost_on_samples_that_were_not_learned(method, n_states, extra_bits):
    seen, later = ((s[:-2], s[1:-1], s[2:]) for s in map(symbols_of, (TRAIN, TEST)))
    counts = np.full((BINS,) * 3, 1 / BINS)
    np.add.at(counts, seen, 1)
    whole = -np.log2((counts / counts.sum(axis=2, keepdims=True))[later]).mean()
    model = frozen(method, n_states)
    assert model.n_states == n_states
    assert model.replay(TEST).surprise[2:].mean() < whole + extra_bits


@pytest.mark.parametrize("method", METHODS)
def test_a_cycle_is_forecast_with_no_more_states_than_it_has(method):
    source = BinnedMarkovForecaster(0, 4, bins=4)
    source.replay([0.5, 1.5, 0.5, 3.5] * 200)
    model = compress(MarkovRegressor(source), 32, method)
    model.replay([3.5, 0.5, 1.5, None])
    assert model.n_states == 4
    assert_allclose(model.forecast(4), [3.5, 0.5, 1.5, 0.5], atol=0.15)


def test_the_loop_equals_replay_in_any_chunks(model):
    looped, chunked = model.clone(), model.clone()
    run = model.replay(ROUGH, quantiles=LEVELS)
    assert (looped.forecast(2), np.isnan(run.point[0])) == ([0, 0], True)
    for t, y in enumerate(ROUGH):
        if t:
            assert looped.forecast(3)[0] == run.point[t]
            assert_array_equal(looped.forecast_quantiles(1, LEVELS)[0], run.quantiles[t])
        looped.learn_one(y)
    pieces = [chunked.replay(piece).surprise for piece in np.split(ROUGH, [1, 1, 151, 204])]
    assert_array_equal(np.concatenate(pieces), run.surprise)
    assert looped.counters == chunked.counters == model.counters


def test_nothing_is_learned(model):
    before = copy.deepcopy(model.tables)
    model.replay(ROUGH)
    for name, table in before.items():
        assert_array_equal(model.tables[name], table)


def test_missing_samples(model):
    run = model.replay(ROUGH, quantiles=LEVELS)
    assert_array_equal(np.isfinite(run.surprise[1:]), np.isfinite(ROUGH[1:]))
    assert np.isfinite(run.point[1:]).all()
    assert [model.counters[name] for name in ("samples", "missing", "clipped")] == [301, 11, 1]
    skipped, ahead = copy.deepcopy(model), model.forecast(200)
    gap = model.replay([None] * 1000, quantiles=LEVELS)
    assert gap.point[:200].tolist() == ahead
    assert np.ptp(gap.quantiles[-1]) > 2 * np.ptp(gap.quantiles[0])
    skipped.skip(10**12)
    assert skipped.counters["missing"] == 10**12 + 11
    assert_same(skipped.replay(TEST[:20]), model.replay(TEST[:20]))


@given(st.sampled_from(METHODS), st.lists(st.floats() | st.floats(LOW, HIGH), max_size=40))
def test_any_samples_leave_a_distribution(method, values):
    for found in distributions(frozen(method), values):
        assert found.min() > 0
        assert found.sum() == pytest.approx(1)


@pytest.mark.parametrize("stop", [0, 100, 205])
def test_saving_and_pickling_go_on_bit_for_bit(model, tmp_path, stop):
    model.replay(ROUGH[:stop])
    model.save(tmp_path / "small.npz")
    copies = stream_mc.load(tmp_path / "small.npz"), pickle.loads(pickle.dumps(model))
    expected = model.replay(ROUGH[stop:], quantiles=LEVELS)
    for other in copies:
        assert_same(other.replay(ROUGH[stop:], quantiles=LEVELS), expected)
        assert other.counters == model.counters


def test_it_serves_as_a_regressor(model):
    regressor = MarkovRegressor(model.clone(), key="lead")
    run = regressor.replay(TEST[:50], {"lead": ["a"] * 50})
    assert_same(run, model.replay(TEST[:50]))


@pytest.mark.parametrize(
    ("method", "name", "field", "value"),
    [
        ("aggregate", "tree", "link", 10**6),
        ("aggregate", "tree", "link", -17),
        ("aggregate", "tree", "upto", 0),
        ("aggregate", "moves", "source", 16),
        ("aggregate", "moves", "target", 16),
        ("aggregate", "moves", "chance", np.nan),
        ("aggregate", "rows", ..., -1),
        ("aggregate", "belief", ..., np.inf),
        ("project", "state", "history", BINS),
        ("project", "state", "history", -1),
        ("project", "slots", ..., BINS),
        ("project", "operators", ..., 0),
        ("project", "outlook", ..., np.nan),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, method, name, field, value):
    snapshot = frozen(method).snapshot()
    snapshot.arrays[name][field][-1] = value
    storage.save(snapshot, tmp_path / "bad.npz")
    with pytest.raises(ValueError, match=r"bad\.npz: it is damaged"):
        stream_mc.load(tmp_path / "bad.npz")


def test_an_empty_or_absent_table_is_refused(model, tmp_path):
    for name in set(model.snapshot().arrays) - {"moves"}:
        emptied, absent = model.snapshot(), model.snapshot()
        emptied.arrays[name] = absent.arrays.pop(name)[:0]
        for snapshot in (emptied, absent):
            storage.save(snapshot, tmp_path / "bad.npz")
            with pytest.raises(ValueError, match=r"cannot load .*bad\.npz"):
                stream_mc.load(tmp_path / "bad.npz")


def test_contexts_too_rare_to_trust_are_shortened():
    """Only the newest symbol matters in this walk, and most contexts come once."""
    walk = np.random.default_rng(0).integers(3, size=8000).cumsum() % 6 + 0.5
    source = BinnedMarkovForecaster(0, 6, bins=6, order=9, bandwidth=None)
    source.replay(walk[:6000])
    model = compress(source, 8)
    assert model.order == 1
    assert model.replay(walk[6000:]).surprise[1:].mean() == pytest.approx(np.log2(3), abs=0.02)


def test_a_hundred_thousand_contexts_need_no_dense_matrix():
    """A shift register of 17 bits goes through 131,071 contexts. Their matrix would take 137 GB."""
    bits = np.tile(signal.max_len_seq(17)[0], 3) + 0.5
    model = BinnedMarkovForecaster(0, 2, bins=2, order=17, bandwidth=None, max_size=256)
    model.replay(bits)
    tracemalloc.start()
    process = to_process(model)
    aggregated, projected = (compress(model, 2, method) for method in METHODS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert process.n_states == 2**17 - 1
    assert peak < 2**29
    assert aggregated.replay(bits[:2000]).surprise[17:].max() < 0.001
    assert projected.replay(bits[:2000]).surprise[17:].mean() < 1.5


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (MarkovForecaster, "no one chain"),
        (MarkovClassifier, "predicts labels"),
        (MarkovAnomalyDetector, "predicts none"),
        (lambda: BinnedMarkovForecaster(0, 1), "no transition yet"),
        (lambda: BinnedMarkovForecaster(0, 1, inputs={"u": (0, 1, 2)}), r"has inputs \('u'\)"),
        (lambda: MarkovRegressor(learned(), key="pump"), "a model for each key"),
        (lambda: frozen("aggregate"), "compressed already"),
        (dict, "not a model"),
    ],
)
def test_a_model_that_cannot_be_compressed(make, reason):
    with pytest.raises(ValueError, match=reason):
        compress(make())


def test_bad_arguments():
    with pytest.raises(ValueError, match="from 1 to 256"):
        compress(learned(), 257)
    with pytest.raises(ValueError, match="method must be"):
        compress(learned(), 8, "prune")
