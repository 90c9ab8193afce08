"""What each state predicts of the next symbols, and the few directions in which states differ."""

import numpy as np
from scipy import sparse

from stream_mc._common.arrays import Floats
from stream_mc.reduction.operators import Operators, Sparse, check_dense

MAX_PATHS = 2**21
_LEAST_WEIGHT = 1e-12
_SPARE_DIRECTIONS, _ITERATIONS = 24, 4


def futures(operators: Operators, horizon: int) -> list[Sparse]:
    """For each length up to `horizon`, the probability of each possible word from each state.

    Lengths above 1 are left out once they would take over MAX_PATHS entries.
    """
    found = [sparse.csr_array(np.ones((operators.n_states, 1)))]
    for length in range(horizon):
        shorter = found[-1]
        if length and np.diff(shorter.indptr)[operators.target].sum() > MAX_PATHS:
            break
        paths = shorter[operators.target].tocoo()
        word = operators.symbol[paths.row] * shorter.shape[1] + paths.col
        places = operators.source[paths.row], np.unique(word, return_inverse=True)[1]
        found.append(sparse.csr_array((operators.weight[paths.row] * paths.data, places)))
    return found[1:]


def predictive_basis(
    chances: Sparse, weights: Floats, size: int, damping: float = 0.0
) -> tuple[Floats, Floats]:
    """The projection `(U, V)` that keeps most of `chances`, which has a row a state.

    The first column of `U` is all ones, and the first row of `V` is `weights`. Each word counts
    for its overall probability to the power `-damping`.
    """
    n = len(weights)
    width = min(size + _SPARE_DIRECTIONS, max(size, chances.shape[1]), n)
    check_dense("this projection", n, size)
    weights = weights.clip(_LEAST_WEIGHT)
    weights = weights / weights.sum()
    root = np.sqrt(weights)[:, None]
    scaled = sparse.csr_array(chances * root * (weights @ chances).clip(_LEAST_WEIGHT) ** -damping)
    directions = np.random.default_rng(0).normal(size=(n, width))
    for _ in range(_ITERATIONS):  # subspace iteration, for the leading left singular vectors
        directions = np.linalg.qr(scaled @ (scaled.T @ directions))[0]
    images = scaled.T @ directions
    leading = directions @ np.linalg.eigh(images.T @ images)[1][:, ::-1][:, : size - 1]
    basis = np.linalg.qr(np.hstack([root, leading]))[0]
    basis[:, :1] = root
    return basis / root, (basis * root).T
