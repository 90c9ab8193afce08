"""Hankel matrices, minimal quasi-realizations, and whether two processes are the same."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.reduction import checks
from stream_mc.reduction.operators import Operators, check_dense
from stream_mc.reduction.process import Process, QuasiRealization
from stream_mc.reduction.span import Word, minimal_basis, spanning_rows

MAX_WORDS = 2**20


def words(n_symbols: int, max_length: int) -> list[Word]:
    """Every word up to a length, shortest first.

    >>> words(2, 2)
    [(), (0,), (1,), (0, 0), (0, 1), (1, 0), (1, 1)]
    """
    alphabet = range(validation.whole_number("n_symbols", n_symbols, 1, MAX_WORDS))
    lengths = range(validation.whole_number("max_length", max_length, 0, 1000) + 1)
    if sum(len(alphabet) ** length for length in lengths) > MAX_WORDS:
        raise ValueError(f"there are over {MAX_WORDS:,} such words; choose a smaller max_length")
    return [word for length in lengths for word in product(alphabet, repeat=length)]


def hankel(
    process: Process, pasts: Sequence[Iterable[int]], futures: Sequence[Iterable[int]]
) -> Floats:
    """The block of the Hankel matrix whose entry (i, j) is the probability of past i, future j."""
    checks.kind("hankel", process, Process)
    check_dense("this block", len(pasts), len(futures))
    check_dense("this block", len(pasts) + len(futures), process.n_states)

    def rows(
        start: Floats, operators: Operators, side: Sequence[Iterable[int]], step: int
    ) -> Floats:
        found = np.tile(start, (len(side), 1))
        for row, word in zip(found, side, strict=True):
            for symbol in checks.indices("a word", word, process.n_symbols)[::step]:
                row[:] = operators.advance(row, symbol)
        return found

    ahead = rows(process.final, process.entries.transposed(), futures, -1)
    return rows(process.initial, process.entries, pasts, 1) @ ahead.T


def realize(
    probability: Callable[[Word], float], n_symbols: int, max_length: int
) -> QuasiRealization:
    """The minimal quasi-realization of a probability function, from a block of its Hankel matrix.

    The block has every past and future up to `max_length`, and must reach the process's rank. It
    is taken to do so if the result also fits pasts and futures that are one symbol longer.
    """
    n = len(words(n_symbols, max_length))
    sides = words(n_symbols, max_length + 1)
    check_dense("this block", len(sides), len(sides))
    table = [[probability(past + future) for future in sides] for past in sides]
    block = checks.dense("the probabilities", table, "n", "n")
    left, sizes, right = np.linalg.svd(block[:n, :n])
    kept = sizes > checks.TOLERANCE
    to_state, from_state = right[kept].T, (left[:, kept] / sizes[kept]).T
    pasts, futures = block[:, :n] @ to_state, from_state @ block[:n]
    if not checks.close(pasts @ futures, block):
        raise ValueError(f"words up to length {max_length} do not reach the rank; raise max_length")
    followed = pasts[1:].reshape(n, n_symbols, -1).swapaxes(0, 1)  # by the symbol, then the past
    return QuasiRealization(pasts[0], from_state @ followed, futures[:, 0])


def minimal(process: Process) -> QuasiRealization:
    """An equivalent quasi-realization with as few states as the process has rank."""
    checks.kind("minimal", process, Process)
    basis = minimal_basis(process.initial, process.entries, process.final)
    operators = process.entries.between(basis, basis.T)
    return QuasiRealization(basis @ process.initial, operators, basis @ process.final)


def distinguishing_word(a: Process, b: Process) -> Word | None:
    """A shortest word to which the two give different probabilities, or None if there is none."""
    for process in (a, b):
        checks.kind("a comparison", process, Process)
    scale_a, scale_b = abs(a.final).max(), abs(b.final).max()
    start = np.append(a.initial * scale_a, b.initial * scale_b)
    difference = np.append(a.final / scale_a, -b.final / scale_b)
    for word, row in spanning_rows(start, a.entries.beside(b.entries)):
        if abs(row @ difference) > checks.TOLERANCE * abs(row).sum():
            return word
    return None


def equivalent(a: Process, b: Process) -> bool:
    """Whether the two give every word the same probability."""
    return distinguishing_word(a, b) is None


def similarity(a: Process, b: Process) -> Floats:
    """The change of basis `T` between two minimal realizations of one process.

    `b.initial = a.initial T`, `T M_b[y] = M_a[y] T` and `T b.final = a.final`.
    """
    if (word := distinguishing_word(a, b)) is not None:
        raise ValueError(f"the processes are not equivalent: they differ on the word {word}")
    for process in (a, b):
        if process.rank < process.n_states:
            raise ValueError(f"{process} has rank {process.rank}, so it is not minimal")
    both = spanning_rows(np.append(a.initial, b.initial), a.entries.beside(b.entries))
    rows = np.array([row for _, row in both])
    return np.asarray(np.linalg.lstsq(rows[:, : a.n_states], rows[:, a.n_states :])[0], np.float64)
