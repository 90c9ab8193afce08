"""Aggregation, and the search for a partition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stream_mc.reduction import (
    HiddenMarkovProcess,
    MarkovChain,
    aggregate,
    is_lumpable,
    is_reverse_lumpable,
    partition,
)
from tests.reduction.made_up import hidden, rows, seeds
from tests.twins import processes as twin


def planted(rng, n, n_blocks):
    """Labels, and a transition matrix that they aggregate exactly."""
    labels = partition.in_order(rng.permutation(n) % n_blocks)
    weights = rng.uniform(1, 2, n)
    shares = weights / np.bincount(labels, weights)[labels]
    return labels, rows(rng, n_blocks, n_blocks)[np.ix_(labels, labels)] * shares


@given(seeds)
def test_a_sparse_chain_against_the_twin(seed):
    counts = np.random.default_rng(seed).integers(-2, 4, (5, 5)).clip(0)
    counts = twin.fractions(counts + np.roll(np.eye(5, dtype=int), 1, 1))
    p, labels = counts / counts.sum(axis=1)[:, None], [0, 1, 0, 2, 1]
    _, dilated, kl_rate, residual = twin.aggregation(p, labels)
    result = aggregate(MarkovChain(p), labels)
    assert_allclose(result.dilated.transition_matrix.toarray(), dilated.astype(float))
    assert (result.kl_rate, result.residual) == pytest.approx((kl_rate, residual))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("has_targets", [True, False])
def test_a_sweep_against_the_twin(monkeypatch, seed, has_targets):
    monkeypatch.setattr(partition, "_MAX_SWEEPS", 1)
    rng = np.random.default_rng(seed)
    flows = rng.random((9, 2, 9)) * (rng.random((9, 2, 9)) < 0.5)
    if not has_targets:
        flows[:, :, 1:], flows[:, :, 0] = 0, rng.random((9, 2))
    flows /= flows.sum()
    source, symbol, target = flows.nonzero()
    search = partition.Flows(9, source, symbol, target if has_targets else None, flows[flows > 0])
    start = rng.permutation(9) % 3
    assert search.information(start) == pytest.approx(twin.information(flows, start))
    assert search.refine(start).tolist() == twin.sweep(flows, start)


@pytest.mark.parametrize(("n", "n_blocks"), [(6, 3), (9, 2)], ids=["listed", "searched"])
def test_the_search_finds_the_least_kl_rate(n, n_blocks):
    p = rows(np.random.default_rng(0), n, n, 0.5)
    chain = MarkovChain(p)
    pairs = (chain.stationary_distribution[:, None] * p)[:, None]
    best = max(twin.partitions(n, n_blocks), key=lambda z: twin.information(pairs, list(z)))
    assert tuple(aggregate(chain, n_states=n_blocks).labels) == best


@given(seeds, st.integers(1, 5), st.integers(0, 30))
def test_an_exact_partition_is_found_and_is_lumpable_both_ways(seed, n_blocks, spare):
    labels, p = planted(np.random.default_rng(seed), n_blocks + spare, n_blocks)
    chain = MarkovChain(p)
    result = aggregate(chain, n_states=n_blocks)
    assert (result.labels.tolist(), result.is_exact) == (labels.tolist(), True)
    assert is_lumpable(chain, labels)
    assert is_reverse_lumpable(chain, labels)


def test_a_partition_is_found_through_noise():
    rng = np.random.default_rng(0)
    labels, p = planted(rng, 40, 4)
    result = aggregate(MarkovChain(0.9 * p + 0.1 * rows(rng, 40, 40)), n_states=4)
    assert (result.labels.tolist(), result.is_exact) == (labels.tolist(), False)


def test_reversing_time_swaps_the_two_kinds_of_lumpability():
    p = np.array([[1, 1, 2], [2, 0, 2], [3, 0, 1]]) / 4
    pi = MarkovChain(p).stationary_distribution
    both = MarkovChain(p), MarkovChain(p.T * pi / pi[:, None])
    assert [is_lumpable(chain, [0, 0, 1]) for chain in both] == [True, False]
    assert [is_reverse_lumpable(chain, [0, 0, 1]) for chain in both] == [False, True]


def test_a_block_of_transient_states_has_a_row():
    result = aggregate(MarkovChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]), [0, 1, 1])
    assert_allclose(result.reduced.transition_matrix.toarray(), [[0.5, 0.5], [0, 1]])


def test_the_two_poolings_of_a_hidden_process():
    rng = np.random.default_rng(0)
    p, emissions = rows(rng, 4, 4), rows(rng, 4, 3)
    process = HiddenMarkovProcess.from_emissions(p, emissions)
    joint, apart = (aggregate(process, [0, 1, 1, 0], pool=s) for s in ("operators", "emissions"))
    left, right = joint.dilation.toarray(), joint.membership.toarray()
    assert_allclose(joint.reduced.operators.toarray(), left @ process.operators.toarray() @ right)
    assert_allclose(apart.reduced.transition_matrix.toarray(), left @ p @ right)
    assert_allclose(apart.reduced.emissions.toarray(), left @ emissions)
    assert (joint.is_exact, apart.is_exact) == (False, False)


def test_the_search_undoes_a_split_of_hidden_states():
    result = aggregate(hidden(0, 4, 3).to_function(), n_states=4)
    assert (result.labels.tolist(), result.is_exact) == (np.arange(4).repeat(3).tolist(), True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either labels or n_states"),
        ({"labels": [0, 0, 1], "n_states": 2}, "either labels or n_states"),
        ({"labels": [0, 1]}, "each of 3 states"),
        ({"labels": [0, 2, 2]}, "none is 1"),
        ({"labels": "abc"}, "whole numbers"),
        ({"n_states": 0}, "from 1 to 3"),
        ({"n_states": 2, "pool": "rows"}, "pool must be"),
        ({"n_states": 2, "pool": "emissions"}, "no emissions to pool"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        aggregate(hidden(0), **arguments)
