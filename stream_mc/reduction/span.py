"""The space that the rows `start M[word]` span, found without listing every word."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import linalg

from stream_mc.arrays import Floats
from stream_mc.reduction.checks import TOLERANCE
from stream_mc.reduction.operators import Operators, check_dense

Word = tuple[int, ...]


def spanning_rows(start: Floats, operators: Operators) -> Iterator[tuple[Word, Floats]]:
    """Words whose rows are a basis, shortest first, each with its row scaled to length 1.

    Orthogonalised rows only test independence. They are never multiplied on, since that would
    magnify their rounding errors.
    """
    n = operators.n_states
    basis = start[None] / np.linalg.norm(start)
    waiting: deque[tuple[Word, Floats]] = deque([((), basis[0])])
    yield waiting[0]
    while waiting and len(basis) < n:
        word, row = waiting.popleft()
        symbols, rows = operators.branches(row)
        rest = rows - rows @ basis.T @ basis
        if np.linalg.norm(rest) <= TOLERANCE:
            continue
        rest -= rest @ basis.T @ basis
        directions, sizes, chosen = linalg.qr(rest.T, mode="economic", pivoting=True)
        new = min(int((abs(sizes.diagonal()) > TOLERANCE).sum()), n - len(basis))
        check_dense("a basis of this process", len(basis) + new, n)
        basis = np.vstack([basis, directions.T[:new]])
        for i in np.sort(chosen[:new]):
            waiting.append(((*word, int(symbols[i])), rows[i] / np.linalg.norm(rows[i])))
            yield waiting[-1]


def orthonormal_span(start: Floats, operators: Operators, limit: int | None = None) -> Floats:
    """Orthonormal rows for the whole space, or for `limit` of its dimensions."""
    rows = [row for _, row in islice(spanning_rows(start, operators), limit)]
    basis: Floats = np.linalg.qr(np.transpose(rows))[0].T
    return basis


def minimise(initial: Floats, operators: Operators, final: Floats) -> tuple[Floats, Floats, Floats]:
    """Keep what the past can reach, then of that what the future can tell apart."""
    past = orthonormal_span(initial, operators)
    reached = Operators.of(operators.between(past, past.T))
    kept = orthonormal_span(past @ final, reached.transposed()) @ past
    return kept @ initial, operators.between(kept, kept.T), kept @ final
