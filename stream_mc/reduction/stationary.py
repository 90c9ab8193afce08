"""The stationary distribution of a sparse transition matrix."""

from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from stream_mc._common.arrays import Floats, Ints
from stream_mc.reduction.operators import Sparse

_ITERATE_ABOVE = 2000
_RESTARTS = 200
_TOTAL_SCALE = 2.0**-100
"""Keeps the one dense equation from being chosen as a pivot, which would fill in the others."""


def classes(moves: Sparse) -> tuple[Ints, Ints]:
    """Each state's communicating class, and the classes that nothing leaves."""
    _, labels = csgraph.connected_components(moves, connection="strong")
    source, target = (labels[states] for states in moves.nonzero())
    return labels, np.setdiff1d(labels, source[source != target])


def stationary_distribution(transitions: Sparse) -> Floats:
    labels, closed = classes(transitions)
    if len(closed) > 1:
        raise ValueError(
            f"the chain has {len(closed)} closed classes of states, so its stationary distribution "
            "is not unique; pass one as stationary_distribution"
        )
    recurrent = labels == closed[0]
    distribution = np.zeros(len(labels))
    distribution[recurrent] = abs(_balance(transitions[recurrent][:, recurrent].T))
    distribution /= distribution.sum()
    return distribution


def _balance(inflow: Sparse) -> Floats:
    """A vector that the transposed matrix of an irreducible chain leaves as it is.

    Iteration is slow on chains that mix slowly, and elimination on those that mix fast.
    """
    n = inflow.shape[0]
    if n > _ITERATE_ABOVE:
        with suppress(linalg.ArpackNoConvergence):
            lazy = inflow + sparse.eye_array(n)  # so that a cycle has one largest eigenvalue
            found: Floats = linalg.eigs(lazy, 1, v0=np.ones(n), maxiter=_RESTARTS)[1][:, 0]
            return found
    moves = inflow - sparse.diags_array(inflow.diagonal())
    generator = moves - sparse.diags_array(moves.sum(axis=0))  # 1 - P[i, i] would lose digits
    equations = sparse.vstack([generator[:-1], np.full((1, n), _TOTAL_SCALE)], "csc")
    return np.atleast_1d(linalg.spsolve(equations, _TOTAL_SCALE * (np.arange(n) == n - 1)))
