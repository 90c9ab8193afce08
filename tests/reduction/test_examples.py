"""Four chains that show what each reduction can do, worked out in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_mc.reduction import (
    HiddenMarkovProcess,
    MarkovChain,
    QuasiRealization,
    aggregate,
    equivalent,
    is_lumpable,
    project,
)
from tests.twins import processes as twin
from tests.twins.processes import fractions

A = fractions([[10, 1, 2, 3], [7, 2, 3, 4], [4, 3, 4, 5], [1, 4, 5, 6]], 16)
C = fractions([[5, 1, 3, 1], [1, 5, 1, 3], [1, 2, 6, 1], [2, 1, 2, 5]], 10)
D = fractions([[3, 3, 1, 1], [3, 1, 3, 1], [1, 3, 1, 3], [1, 1, 3, 3]], 8)
ENDS = fractions([[1, 0, 0, 0], [0, 0, 0, 1]])
PROPER = twin.partitions(4, 2) + twin.partitions(4, 3)
HALVES = 0, 0, 1, 1


def example_b(nudge):
    """The left factor, and the chain."""
    left = fractions([[1, 0], [1 - nudge, nudge], [nudge, 1 - nudge], [0, 1]])
    return left, left @ fractions([[3, 6, 1, 2], [2, 4, 2, 4]], 12)


def assert_is(found, exact):
    found = found.toarray() if hasattr(found, "toarray") else found
    assert_allclose(found, np.array(exact, float), rtol=0, atol=1e-14)


def projected_exactly(p, u, v):
    """The package's projection and the twin's, once they agree and lose nothing."""
    whole = twin.stationary(p), twin.chain_operators(p)
    initial, operators = whole[0] @ u, np.array([v @ m @ u for m in whole[1]])
    result = project(MarkovChain(p), u, v)
    assert_is(result.initial, initial)
    assert_is(result.operators, operators)
    for word in twin.words(4, 3):
        exact = twin.probability(*whole, word)
        assert twin.probability(initial, operators, word) == exact
        assert_is(result.probability(word), exact)
    assert equivalent(result, MarkovChain(p))
    return result, initial, operators


@pytest.mark.parametrize("p", [A, example_b(0)[1], example_b(Fraction(1, 10))[1], C, D])
def test_rank_and_every_partition(p):
    chain = MarkovChain(p)
    assert chain.rank == len(twin.echelon(p))
    assert_is(chain.stationary_distribution, twin.stationary(p))
    assert len(PROPER) == 7 + 6
    for labels in PROPER:
        reduced, dilated, kl_rate, residual = twin.aggregation(p, labels)
        result = aggregate(chain, labels)
        assert_is(result.reduced.transition_matrix, reduced)
        assert_is(result.dilated.transition_matrix, dilated)
        assert_is([result.kl_rate, result.residual], [kl_rate, residual])
        assert result.is_exact == (dilated == p).all()


def test_a_projects_to_a_hidden_process_of_two_states():
    pi = twin.stationary(A)
    assert (pi == fractions([29, 12, 17, 22], 80)).all()
    assert twin.probability(pi, twin.chain_operators(A), (0, 2, 3)) == Fraction(29, 2048)
    u = fractions([[3, 0], [2, 1], [1, 2], [0, 3]], 3)
    result, initial, operators = projected_exactly(A, u, ENDS)
    assert (initial == fractions([8, 7], 15)).all()
    assert (operators[1] == fractions([[2, 1], [8, 4]], 48)).all()
    found = project(MarkovChain(A), n_states=2)
    assert type(result) is type(found) is HiddenMarkovProcess
    assert_is(found.operators, operators)


def test_a_has_no_exact_aggregation():
    chain = MarkovChain(A)
    assert not any(is_lumpable(chain, z) or aggregate(chain, z).is_exact for z in PROPER)
    two, three = aggregate(chain, n_states=2), aggregate(chain, n_states=3)
    assert (two.labels.tolist(), three.labels.tolist()) == ([0, 1, 1, 1], [0, 1, 1, 2])
    assert (twin.aggregation(A, two.labels)[0] == fractions([[85, 51], [29, 107]], 136)).all()
    figures = two.kl_rate, two.residual, three.kl_rate, three.residual
    assert figures == pytest.approx((0.0469740, 0.319008, 0.0083458, 0.158745), rel=1e-5)


def test_b_aggregates_exactly():
    _, p = example_b(0)
    reduced, dilated, *_ = twin.aggregation(p, HALVES)
    assert (twin.stationary(p) == fractions([2, 4, 1, 2], 9)).all()
    assert (reduced == fractions([[3, 1], [2, 2]], 4)).all()
    assert (dilated == p).all()
    result = aggregate(MarkovChain(p), n_states=2)
    assert (tuple(result.labels), result.is_exact) == (HALVES, True)


@pytest.mark.parametrize(("one_in", "kl_rate"), [(10, 3.302e-4), (100, 3.385e-6), (1000, 3.394e-8)])
def test_b_nudged_only_projects_exactly(one_in, kl_rate):
    nudge = Fraction(1, one_in)
    left, p = example_b(nudge)
    assert ((p - twin.aggregation(p, HALVES)[1]) ** 2).sum() == (5 * nudge / 18) ** 2
    assert aggregate(MarkovChain(p), n_states=2).kl_rate == pytest.approx(kl_rate, rel=1e-3)
    assert not any(aggregate(MarkovChain(p), labels).is_exact for labels in PROPER)
    assert type(projected_exactly(p, left, ENDS)[0]) is HiddenMarkovProcess


def test_c_is_lumpable_and_yet_not_exact():
    assert (twin.aggregation(C, HALVES)[0] == fractions([[6, 4], [3, 7]], 10)).all()
    result = aggregate(MarkovChain(C), HALVES)
    assert is_lumpable(MarkovChain(C), HALVES)
    assert not result.is_exact
    assert (result.kl_rate, result.residual) == pytest.approx((0.168619, 0.612090), abs=1e-6)


def test_d_is_exact_only_with_negative_entries():
    u = fractions([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, 1, 1]])
    result, _, operators = projected_exactly(D, u, np.eye(4, dtype=object)[:3])
    assert operators.min() == Fraction(-3, 8)
    found = project(MarkovChain(D), n_states=3)
    assert type(result) is type(found) is QuasiRealization
    assert equivalent(found, MarkovChain(D))
