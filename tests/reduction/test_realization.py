"""Hankel blocks, minimal realizations, equivalence and projection."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stream_mc.reduction import (
    HiddenMarkovProcess,
    MarkovChain,
    QuasiRealization,
    aggregate,
    distinguishing_word,
    equivalent,
    hankel,
    minimal,
    project,
    realize,
    similarity,
    words,
)
from tests.reduction.made_up import chain_of_rank, hidden, rows, seeds
from tests.twins import processes as twin

PROCESS = hidden(0)


@given(seeds, st.lists(st.integers(0, 2), min_size=3, max_size=3))
def test_hankel_and_rank_in_exact_fractions(seed, repeated):
    counts = np.random.default_rng(seed).integers(1, 5, (2, 3, 3))[:, repeated].astype(object)
    operators = counts * Fraction(1) / counts.sum(axis=(0, 2))[:, None]
    exact = twin.hankel(twin.stationary(operators.sum(axis=0)), operators, 2)
    process = HiddenMarkovProcess(operators)
    assert_allclose(hankel(process, words(2, 2), words(2, 2)), exact.astype(float))
    assert process.rank == minimal(process).n_states == len(twin.echelon(exact))


@given(seeds, st.integers(2, 8), st.sampled_from([0.2, 1]))
def test_minimal_removes_spare_states(seed, n, concentration):
    process = hidden(seed, n, 3, concentration)
    smallest = minimal(process.to_function())
    assert smallest.n_states == n
    assert smallest.is_stationary
    assert equivalent(smallest, process)


def test_minimal_keeps_what_only_rare_states_do():
    for seed in range(40):
        process = hidden(seed, 2, 2, concentration=0.1)
        assert equivalent(minimal(process.to_function()), process)


def test_realize_from_probabilities_alone():
    found = realize(PROCESS.probability, 2, 2)
    assert found.n_states == 3
    assert equivalent(found, PROCESS)


@given(seeds)
def test_similarity_finds_the_change_of_basis(seed):
    a, change = hidden(seed), np.eye(3) + np.random.default_rng(seed).uniform(-0.3, 0.3, (3, 3))
    back = np.linalg.inv(change)
    b = QuasiRealization(a.initial @ change, back @ a.operators.toarray() @ change, back @ a.final)
    assert_allclose(similarity(a, b), change, atol=1e-6)


def test_the_distinguishing_word_is_a_shortest():
    def cycle(outputs):
        return HiddenMarkovProcess.from_function(np.roll(np.eye(len(outputs)), 1, 1), outputs)

    coin, pairs = MarkovChain([[0.5, 0.5]] * 2), cycle([0, 0, 1, 1])
    triples = cycle([0, 0, 0, 1, 0, 1, 1, 1])
    for other, length in [(cycle([0, 1, 2]), 1), (cycle([0, 1]), 2), (pairs, 3), (triples, 4)]:
        assert len(distinguishing_word(coin, other)) == length
    word = distinguishing_word(pairs, triples)
    assert pairs.probability(word) != pytest.approx(triples.probability(word))
    assert distinguishing_word(pairs, cycle([1, 0, 0, 1] * 2)) is None


@given(seeds, st.integers(1, 4), st.integers(0, 4))
def test_a_chain_projects_exactly_to_its_rank(seed, rank, spare):
    chain = chain_of_rank(seed, rank + spare, rank)
    small = project(chain, n_states=rank)
    assert small.n_states == chain.rank == rank
    assert equivalent(small, chain)
    if rank <= 2:
        assert type(small) is HiddenMarkovProcess


def test_the_rank_of_a_large_chain_needs_no_dense_operators():
    assert minimal(chain_of_rank(0, 350, 3)).n_states == 3


def test_states_that_the_past_cannot_tell_apart_project_away():
    rng = np.random.default_rng(0)
    process = HiddenMarkovProcess(rows(rng, 5, 4).reshape(5, 2, 2).swapaxes(0, 1) @ rows(rng, 2, 5))
    small = project(process, n_states=2)
    assert small.n_states == 2
    assert equivalent(small, process)


@given(seeds, st.integers(1, 4))
def test_a_truncation_sums_to_one_and_is_hidden_only_if_positive(seed, size):
    small = project(hidden(seed, 6, 3, 0.3), n_states=size)
    assert small.n_states == size
    assert sum(small.probability([0, y]) for y in range(3)) == pytest.approx(small.probability([0]))
    assert type(small) is QuasiRealization or small.operators.data.min() >= 0


def test_a_truncation_of_a_chain_near_a_low_rank_stays_near():
    p = chain_of_rank(0, 8, 3).transition_matrix.toarray()
    chain = MarkovChain(0.999 * p + 0.001 * rows(np.random.default_rng(1), 8, 8))
    sides = words(8, 1)
    found, true = (hankel(one, sides, sides) for one in (project(chain, n_states=3), chain))
    assert_allclose(found, true, atol=1e-4)


def test_pooling_operators_is_a_projection():
    blocks = aggregate(PROCESS, [0, 1, 0])
    found = project(PROCESS, blocks.membership, blocks.dilation)
    assert_allclose(found.operators.toarray(), blocks.reduced.operators.toarray())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: realize(PROCESS.probability, 2, 0), "raise max_length"),
        (lambda: realize(hidden(0, 5).probability, 2, 1), "raise max_length"),
        (lambda: words(10, 10), "smaller max_length"),
        (lambda: hankel(PROCESS, [()] * 10**4, [()] * 10**4), "the limit is"),
        (lambda: similarity(PROCESS, hidden(1)), r"differ on the word \([01],\)"),
        (lambda: similarity(PROCESS, PROCESS.to_function()), "rank 3, so it is not minimal"),
        (lambda: equivalent(PROCESS, aggregate(PROCESS, [0, 0, 1])), "not Aggregation"),
        (lambda: minimal(np.eye(2)), "such as a MarkovChain, not ndarray"),
        (lambda: project(PROCESS), "either"),
        (lambda: project(PROCESS, np.eye(3), n_states=2), "either"),
        (lambda: project(PROCESS, n_states=4), "from 1 to 3"),
        (lambda: project(PROCESS, np.eye(3), 2 * np.eye(3)), "identity"),
        (lambda: project(PROCESS, np.eye(3)[:, :2], np.eye(3)[:2]), "vector of ones"),
        (lambda: project(minimal(PROCESS), n_states=2), "not QuasiRealization"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
