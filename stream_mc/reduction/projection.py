"""Reduction by projection: new states that are combinations of the old ones."""

import numpy as np
from scipy import linalg, sparse

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.reduction import checks
from stream_mc.reduction.futures import futures, predictive_basis
from stream_mc.reduction.markov import HiddenMarkovProcess, MarkovChain
from stream_mc.reduction.operators import Matrix
from stream_mc.reduction.process import QuasiRealization
from stream_mc.reduction.realization import minimal
from stream_mc.reduction.span import orthonormal_span

HORIZON = 3
_MINIMISE_UP_TO = 256
_ROUNDING = 1e-12


def project(
    process: HiddenMarkovProcess, u: Matrix = None, v: Matrix = None, *, n_states: int | None = None
) -> HiddenMarkovProcess | QuasiRealization:
    """The process with the operators `v M[y] u`, for given matrices or for `n_states` at most.

    `u` has the shape (states, r) and `v` (r, states), with `v u = I`. The search is exact where the
    rank allows. The result is a QuasiRealization unless it is non-negative and stationary.

    >>> project(MarkovChain([[0.5, 0.5, 0], [0.25, 0.5, 0.25], [0, 0.5, 0.5]]), n_states=2)
    <HiddenMarkovProcess: 2 states, 3 symbols>
    """
    checks.kind("project", process, HiddenMarkovProcess)
    if (u is None, v is None) != (n_states is not None,) * 2:
        raise ValueError("project takes either both matrices, u and v, or n_states")
    if n_states is None:
        return _apply(process, *_checked(u, v, process.n_states))
    size = validation.whole_number("n_states", n_states, 1, process.n_states)
    span = orthonormal_span(process.final, process.entries.transposed(), size + 1)
    if len(span) <= size:
        return _apply(process, *_anchored(span.T, span))
    may_be_exact = process.n_states <= _MINIMISE_UP_TO and process.rank <= size
    if may_be_exact and (smallest := minimal(process)).n_states <= size:
        return smallest
    chances = futures(process.entries, 1 if isinstance(process, MarkovChain) else HORIZON)
    basis = predictive_basis(sparse.hstack(chances), process.initial, size)
    return _apply(process, *_anchored(*basis))


def _checked(u: Matrix, v: Matrix, n: int) -> tuple[Floats, Floats]:
    right = checks.dense("u", u, n, "r")
    left = checks.dense("v", v, right.shape[1], n)
    if not checks.close(left @ right, np.eye(len(left))):
        raise ValueError("v @ u must be the identity matrix")
    if not checks.close(right @ left.sum(axis=1), 1):
        raise ValueError("the columns of u must span the vector of ones, as when its rows sum to 1")
    return right, left


def _anchored(u: Floats, v: Floats) -> tuple[Floats, Floats]:
    """The same projection, in the basis of the most extreme old states.

    If every other state is a mixture of those, an exact projection has no negative entry.
    """
    anchors = u[np.sort(linalg.qr(u.T, mode="r", pivoting=True)[1][: len(v)])]
    return u @ np.linalg.inv(anchors), anchors @ v


def _apply(
    process: HiddenMarkovProcess, u: Floats, v: Floats
) -> HiddenMarkovProcess | QuasiRealization:
    initial, operators, final = process.initial @ u, process.entries.between(v, u), v.sum(axis=1)
    result = QuasiRealization(initial, operators, final)
    is_positive = min(initial.min(), operators.min()) > -_ROUNDING
    if is_positive and checks.close(final, 1) and result.is_stationary:
        return HiddenMarkovProcess(operators * (operators > _ROUNDING), initial.clip(0))
    return result
