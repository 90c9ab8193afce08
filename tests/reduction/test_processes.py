"""Chains, hidden processes and quasi-realizations."""

import pickle
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from deeptime.markov.hmm import DiscreteOutputModel, HiddenMarkovModel
from deeptime.markov.tools.analysis import stationary_distribution
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from stream_mc.reduction import (
    HiddenMarkovProcess,
    MarkovChain,
    QuasiRealization,
    equivalent,
    minimal,
    words,
)
from tests.reduction.made_up import hidden, rows, seeds

FAIR = [[0.5, 0.5], [0.5, 0.5]]
UNTRUE = QuasiRealization([1], [[[1.25]], [[-0.25]]])


@given(seeds, st.integers(2, 12))
def test_the_stationary_distribution_is_deeptimes(seed, n):
    p = rows(np.random.default_rng(seed), n, n)
    assert_allclose(MarkovChain(p).stationary_distribution, stationary_distribution(p), atol=1e-12)


@given(seeds, st.integers(2, 5), st.integers(2, 4))
def test_the_likelihood_is_deeptimes(seed, n, m):
    rng = np.random.default_rng(seed)
    p, emissions, word = rows(rng, n, n), rows(rng, n, m), rng.integers(m, size=1200)
    theirs = HiddenMarkovModel(p, DiscreteOutputModel(emissions), stationary_distribution(p))
    found = HiddenMarkovProcess.from_emissions(p, emissions).log_likelihood(word)
    assert found == pytest.approx(theirs.compute_observation_likelihood([word]), rel=1e-10)


@pytest.mark.parametrize("reach", [1, 2500], ids=["mixes slowly", "mixes fast"])
def test_a_large_sparse_chain(reach):
    rng, source = np.random.default_rng(0), np.arange(2500).repeat(3)
    target = (source + rng.integers(1, reach + 1, len(source))) % 2500
    weights = sparse.csr_array((rng.uniform(1, 2, len(source)), (source, target)))
    weights += weights.T
    degrees = weights.sum(axis=1)
    chain = MarkovChain(weights / degrees[:, None])
    assert_allclose(chain.stationary_distribution, degrees / degrees.sum(), rtol=1e-6)


def test_a_long_ring():
    ring, stays = np.arange(3000), np.random.default_rng(0).uniform(0.1, 0.9, 3000)
    places = np.r_[ring, ring], np.r_[ring, np.roll(ring, 1)]
    chain = MarkovChain(sparse.coo_array((np.r_[stays, 1 - stays], places)))
    dwell = 1 / (1 - stays)
    assert_allclose(chain.stationary_distribution, dwell / dwell.sum())


def test_cycles_transient_states_and_several_classes():
    cycle = MarkovChain([[0, 1, 0], [0, 0, 1], [0, 1, 0]])
    assert_allclose(cycle.stationary_distribution, [0, 0.5, 0.5])
    assert (cycle.rank, cycle.entropy_rate, cycle.log_likelihood([1, 1])) == (2, 0, -np.inf)
    assert MarkovChain(np.eye(2), [0.25, 0.75]).probability([1, 1, 1]) == 0.75
    assert MarkovChain(FAIR).entropy_rate == pytest.approx(np.log(2))


@given(seeds)
def test_probabilities_are_those_of_a_stationary_process(seed):
    p = hidden(seed).probability
    assert p([]) == pytest.approx(1)
    for word in words(2, 2):
        assert p([*word, 0]) + p([*word, 1]) == pytest.approx(p(word))
        assert p([0, *word]) + p([1, *word]) == pytest.approx(p(word))


def test_the_three_forms():
    rng = np.random.default_rng(0)
    p, emissions = rows(rng, 3, 3), rows(rng, 3, 2)
    system, random = hidden(0), HiddenMarkovProcess.from_emissions(p, emissions)
    fixed = HiddenMarkovProcess.from_function(p, [1, 0, 1])
    assert (system.form, system.emissions, system.outputs) == ("stochastic system", None, None)
    assert (random.form, random.outputs) == ("random function", None)
    assert (fixed.form, fixed.outputs.tolist()) == ("deterministic function", [1, 0, 1])
    assert_allclose(HiddenMarkovProcess(random.operators).emissions.toarray(), emissions)
    assert_allclose(random.state_chain.transition_matrix.toarray(), p)
    for process, n_states in [(system, 6), (random, 6), (fixed, 3), (MarkovChain(p), 3)]:
        function = process.to_function()
        assert (function.form, function.n_states) == ("deterministic function", n_states)
        assert equivalent(function, process)


@pytest.mark.parametrize("process", [hidden(1), minimal(hidden(1)), hidden(1).state_chain])
class TestEveryKind:
    def test_a_filter_gives_conditional_probabilities(self, process):
        run, p, symbols = process.filter([1, 0, None, 1]), process.probability, process.n_symbols
        assert run.surprise[:2].sum() == pytest.approx(-np.log2(p([1, 0])))
        assert np.isnan(run.surprise[2])
        across = sum(p([1, 0, y, 1]) for y in range(symbols)) / p([1, 0])
        assert run.predictions[3, 1] == pytest.approx(across)
        resumed = process.filter([None, 1], process.filter([1, 0]).belief)
        assert_allclose(resumed.predictions, run.predictions[2:])

    def test_a_sample_has_the_probabilities(self, process):
        word = process.sample(4000, seed=1)
        for pair, count in Counter(pairwise(word.tolist())).items():
            assert count / len(word) == pytest.approx(process.probability(pair), abs=0.03)
        assert_array_equal(process.sample(20, seed=1), process.sample(20, seed=1))

    def test_it_is_frozen_and_pickles(self, process):
        with pytest.raises(AttributeError):
            process.initial = None
        with pytest.raises(ValueError, match="read-only"):
            process.initial[0] = 1
        assert pickle.loads(pickle.dumps(process)).probability([0, 1]) == process.probability(
            [0, 1]
        )


def test_a_filter_starts_again_after_an_impossible_symbol():
    run = MarkovChain([[0, 1], [1, 0]]).filter([0, 0, 1])
    assert (run.surprise.tolist(), run.resets) == ([1, np.inf, 0], 1)


def test_a_filter_clips_negative_predictions():
    run = UNTRUE.filter([0, 1], floor=0.01)
    assert_allclose(run.predictions, [[0.995, 0.005]] * 2)
    assert (run.clips, run.resets) == (2, 1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: MarkovChain([[0.9, 0.5], [0.1, 0.5]]), "column-stochastic"),
        (lambda: HiddenMarkovProcess([[[0.9, 0.5], [0.1, 0.5]]]), "column-stochastic"),
        (lambda: MarkovChain([[0.5, 0.5], [0.2, 0.2]]), "row 1 of .* sum to 1, not 0.4"),
        (lambda: MarkovChain([[1.5, -0.5], [0, 1]]), r"not be negative, .* \[0, 1\] is -0.5"),
        (lambda: MarkovChain([[np.nan, 1], [0, 1]]), "be finite"),
        (lambda: MarkovChain([[0.5, 0.5]]), r"shape \(n, n\), not \(1, 2\)"),
        (lambda: MarkovChain([]), "shape"),
        (lambda: MarkovChain([[1], [0, 1]]), "array of numbers"),
        (lambda: MarkovChain(np.eye(2)), "2 closed classes"),
        (lambda: MarkovChain(FAIR, [1, 0]), "not stationary"),
        (lambda: MarkovChain(np.eye(2), [2, -1]), "must be probabilities"),
        (lambda: HiddenMarkovProcess.from_emissions(FAIR, [[1, 0]]), "emissions must have the"),
        (lambda: HiddenMarkovProcess.from_function(FAIR, [0]), "each of 2 states"),
        (lambda: HiddenMarkovProcess.from_function(FAIR, [0, 2**30]), "outputs must hold"),
        (lambda: QuasiRealization([2], [[[1]]]), "must be 1, not 2"),
        (lambda: QuasiRealization([1], [[[0.5]]]), "would not sum to 1"),
        (lambda: UNTRUE.sample(1), "cannot be sampled"),
        (lambda: UNTRUE.probability([2]), "from 0 to 1, not 2"),
        (lambda: UNTRUE.probability([-1]), "from 0 to 1, not -1"),
        (lambda: UNTRUE.probability(1), "a sequence"),
        (lambda: UNTRUE.filter([0.5]), "whole numbers"),
        (lambda: UNTRUE.filter([0], belief=[3]), "total of 1"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
