"""Learned models as processes."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from stream_mc import BinnedMarkovForecaster, MarkovClassifier, MarkovRegressor
from stream_mc.reduction import aggregate, equivalent, minimal, to_process


def classifier(labels):
    model = MarkovClassifier()
    model.replay(labels)
    return model


def test_states_are_contexts_weighted_by_their_visits(ecg):
    model = BinnedMarkovForecaster(-4, 4, bins=16)
    model.replay(ecg[:5000])
    symbols = ((ecg[:5000] + 4) * 2).astype(int).tolist()
    triples = Counter(zip(symbols, symbols[1:], symbols[2:], strict=False))
    visits = Counter(triple[:2] for triple in triples.elements())
    process = to_process(model)
    contexts = list(map(tuple, process.contexts.tolist()))
    assert contexts == sorted(visits)
    assert process.alphabet == tuple(model.centres)
    shares = [visits[context] / 4998 for context in contexts]
    assert_allclose(process.stationary_distribution, shares, atol=1 / 4998)
    nats = -sum(n * np.log(n / visits[triple[:2]]) for triple, n in triples.items()) / 4998
    assert process.entropy_rate == pytest.approx(nats, abs=0.005)
    for triple, n in triples.most_common(5):
        assert process.probability(triple) == pytest.approx(n / 4998, abs=0.001)
    assert sparse.issparse(process.transition_matrix)
    assert_allclose(process.transition_matrix.sum(axis=1), 1)
    assert equivalent(process, to_process(MarkovRegressor(model)))
    assert equivalent(process, minimal(process))


@pytest.mark.parametrize("regimes", ["ab", "abab", "abac", "aaab"])
def test_regimes_that_seldom_change_keep_their_shares(regimes):
    process = to_process(classifier([label for label in regimes for _ in range(500)]))
    shares = [regimes.count(label) / len(regimes) for label in process.alphabet]
    assert_allclose(process.stationary_distribution, shares, atol=0.002)


def test_recordings_that_share_no_context_keep_their_shares():
    model = BinnedMarkovForecaster(0, 4, bins=4, order=1)
    model.replay([0.5] * 2000 + [None] + [1.5] * 1000 + [None] + [3.5] * 1000)
    assert_allclose(to_process(model).stationary_distribution, [0.5, 0.25, 0.25], atol=0.002)


@pytest.mark.parametrize("settings", [{"forgetting": 0.1}, {"order": 6, "max_size": 0.125}])
def test_counts_that_were_lost_still_give_one_chain(ecg, settings):
    model = BinnedMarkovForecaster(-4, 4, **settings)
    model.replay(ecg[:30_000])
    process = to_process(model)
    assert process.stationary_distribution.min() > 0
    assert aggregate(process, n_states=4).reduced.n_states == 4


def test_a_classifier_at_each_order():
    model = classifier(list("aab" * 100))
    assert to_process(model).entropy_rate == pytest.approx(np.log(2) * 2 / 3, abs=0.01)
    second = to_process(model, order=2)
    assert (second.contexts.tolist(), second.entropy_rate) == ([[0, 0], [0, 1], [1, 0]], 0)


def test_refusals():
    with pytest.raises(ValueError, match="no transition yet"):
        to_process(MarkovClassifier())
    with pytest.raises(ValueError, match="from 1 to 12"):
        to_process(classifier(list("abab")), order=0)
    with pytest.raises(ValueError, match="at order 2 only"):
        to_process(BinnedMarkovForecaster(0, 1), order=3)
