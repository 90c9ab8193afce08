"""The space that the rows `start M[word]` span, found without listing every word."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from stream_mc._common.arrays import Floats, Ints
from stream_mc.reduction.checks import TOLERANCE
from stream_mc.reduction.operators import Operators, check_dense

Word = tuple[int, ...]

_LEAST_DIRECTION = 1e-11
"""Well under TOLERANCE, so that what a minimal realization leaves out does not add up to that."""


def orthonormal_span(start: Floats, operators: Operators, limit: int | None = None) -> Floats:
    """Orthonormal rows for the whole space, or for `limit` of its dimensions."""
    return _closure(start, lambda row: operators.branches(row)[1], limit)


def minimal_basis(initial: Floats, operators: Operators, final: Floats) -> Floats:
    """What the past can reach, and of that what the future can tell apart, as orthonormal rows."""
    past, backwards = orthonormal_span(initial, operators), operators.transposed()
    return _closure(past @ final, lambda row: backwards.branches(row @ past)[1] @ past.T) @ past


def spanning_rows(start: Floats, operators: Operators) -> Iterator[tuple[Word, Floats]]:
    """Words whose rows are a basis, shortest first, each with its row scaled to length 1."""
    basis = start[None] / np.linalg.norm(start)
    waiting: deque[tuple[Word, Floats]] = deque([((), basis[0])])
    yield waiting[0]
    while waiting and len(basis) < operators.n_states:
        word, row = waiting.popleft()
        symbols, rows = operators.branches(row)
        basis, added = _extend(basis, rows, TOLERANCE)
        for i in added:
            waiting.append(((*word, int(symbols[i])), rows[i] / np.linalg.norm(rows[i])))
            yield waiting[-1]


def _closure(start: Floats, images: Callable[[Floats], Floats], limit: int | None = None) -> Floats:
    """Orthonormal rows from `start` on, grown until they span all their own images."""
    size = min(limit or len(start), len(start))
    basis, done = start[None] / np.linalg.norm(start), 0
    while done < len(basis) < size:
        basis, _ = _extend(basis, images(basis[done]), _LEAST_DIRECTION)
        done += 1
    return basis[:size]


def _extend(basis: Floats, rows: Floats, tolerance: float) -> tuple[Floats, Ints]:
    """An orthonormal basis that also spans `rows`, and which of them it had to grow for."""
    rest = rows - rows @ basis.T @ basis
    if np.linalg.norm(rest) <= tolerance:
        return basis, np.zeros(0, np.int64)
    directions, sizes, chosen = linalg.qr(rest.T, mode="economic", pivoting=True)
    new = min(int((abs(sizes.diagonal()) > tolerance).sum()), basis.shape[1] - len(basis))
    check_dense("a basis of this process", len(basis) + new, basis.shape[1])
    fresh = directions.T[:new]
    fresh = np.linalg.qr((fresh - fresh @ basis.T @ basis).T)[0].T  # once leaves too much rounding
    return np.vstack([basis, fresh]), np.sort(chosen[:new])
