"""What every finite-rank process can do, and the most general kind: the quasi-realization."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.reduction import checks
from stream_mc.reduction.operators import MAX_DENSE, Matrix, Operators, Sparse, check_dense
from stream_mc.reduction.span import minimal_basis


@dataclass(frozen=True)
class Filtered:
    """One row a symbol, each made before that symbol was seen."""

    predictions: Floats
    """Shape (length, symbols)."""
    surprise: Floats
    """In bits. NaN for a missing symbol, and infinite for an impossible one."""
    belief: Floats
    """The state after the last symbol. Pass it to `filter` to go on."""
    clips: int
    """How many predictions had a negative entry."""
    resets: int
    """How many symbols were too unlikely to condition on."""


@dataclass(frozen=True, eq=False, repr=False)
class Process:
    """A process in which a word has the probability `initial M[y1] … M[yt] final`."""

    initial: Floats
    entries: Operators
    final: Floats

    def __post_init__(self) -> None:
        entries = self.entries
        lists = entries.symbol, entries.source, entries.target, entries.weight
        for array in (self.initial, self.final, *lists):
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_states} states, {self.n_symbols} symbols>"

    @property
    def n_states(self) -> int:
        return self.entries.n_states

    @property
    def n_symbols(self) -> int:
        return self.entries.n_symbols

    @property
    def operators(self) -> Sparse:
        """Every `M[y]`, as a sparse array of shape (symbols, states, states)."""
        return self.entries.to_sparse()

    @cached_property
    def rank(self) -> int:
        """The rank of the Hankel matrix: the size of the smallest quasi-realization."""
        return len(minimal_basis(self.initial, self.entries, self.final))

    def probability(self, word: Iterable[int]) -> float:
        """The probability of these symbols in a row, oldest first."""
        row, exponent = self._after(word)
        return float(np.ldexp(row @ self.final, exponent))

    def log_likelihood(self, word: Iterable[int]) -> float:
        """The natural logarithm of `probability`, for words of any length."""
        row, exponent = self._after(word)
        with np.errstate(divide="ignore"):
            return float(np.log(np.maximum(row @ self.final, 0)) + exponent * np.log(2))

    def filter(
        self, symbols: Iterable[int | None], belief: Matrix = None, *, floor: float = 0.0
    ) -> Filtered:
        """Predict each symbol, then condition on it. None is a missing symbol.

        Negative predictions are clipped, and `floor` of the uniform distribution is mixed in. A
        symbol that had a probability of `floor` or less makes the filter forget all before it.
        """
        floor = validation.number("floor", floor, 0, 1)
        row = self.initial if belief is None else checks.dense("belief", belief, self.n_states)
        if not checks.close(row @ self.final, 1, checks.SUM_TOLERANCE):
            raise ValueError(f"belief must have a total of 1, not {row @ self.final:.10g}")
        stream = list(symbols)
        checks.indices("symbols", (y for y in stream if y is not None), self.n_symbols)
        check_dense("filtering this many symbols at once", len(stream), self.n_symbols)
        predictions, chance = np.empty((len(stream), self.n_symbols)), np.full(len(stream), np.nan)
        drift, clips, resets = self.entries.total().T, 0, 0
        for t, symbol in enumerate(stream):
            raw = self._outlook @ row
            clips += bool(raw.min() < -checks.TOLERANCE)
            kept = raw.clip(0)
            predictions[t] = (1 - floor) * kept / kept.sum() + floor / self.n_symbols
            if symbol is None:
                row = drift @ row
                continue
            chance[t] = predictions[t, symbol]
            if raw[symbol] <= max(floor, self._least_chance):
                row, resets = self.initial, resets + 1
            following = self.entries.advance(row, symbol)
            total = following @ self.final
            row = following / total if total > self._least_chance else self.initial
        with np.errstate(divide="ignore"):
            return Filtered(predictions, 0 - np.log2(chance), row, clips, resets)

    def sample(self, length: int, seed: int | np.random.Generator = 0) -> Ints:
        """A random word."""
        length = validation.whole_number("length", length, 0, MAX_DENSE)
        return self._sample(length, np.random.default_rng(seed))

    def _sample(self, length: int, rng: np.random.Generator) -> Ints:
        word, row = np.empty(length, np.int64), self.initial
        for t in range(length):
            chances = self._outlook @ row
            if chances.min() < -checks.TOLERANCE:
                raise ValueError(
                    f"this process cannot be sampled: it gives a probability of {chances.min():.3g}"
                )
            word[t] = rng.choice(self.n_symbols, p=chances.clip(0) / chances.clip(0).sum())
            row = self.entries.advance(row, word[t]) / chances[word[t]]
        return word

    @cached_property
    def _least_chance(self) -> float:
        """Where entries can cancel, a smaller probability may be nothing but rounding."""
        return 1e-13 if (self.entries.weight < 0).any() else 0.0

    @cached_property
    def _outlook(self) -> Sparse:
        """Row `y` is `M[y] final`."""
        entries = self.entries
        chances = entries.weight * self.final[entries.target]
        shape = self.n_symbols, self.n_states
        return sparse.csr_array((chances, (entries.symbol, entries.source)), shape)

    def _after(self, word: Iterable[int]) -> tuple[Floats, int]:
        """`initial M[word]` as a row and a power of two, so that it cannot underflow."""
        row, exponent = self.initial, 0
        for symbol in checks.indices("a word", word, self.n_symbols).tolist():
            row = self.entries.advance(row, symbol)
            shift = int(np.frexp(abs(row).max())[1])
            row, exponent = np.ldexp(row, -shift), exponent + shift
        return row, exponent


class QuasiRealization(Process):
    """A process whose matrices may have negative entries, so its states have no probabilities.

    Parameters
    ----------
    initial, operators, final
        Of the shapes (states,), (symbols, states, states) and (states,). `final` defaults to ones.

    Examples
    --------
    >>> coin = QuasiRealization([2, -1], [np.eye(2) / 4, np.eye(2) * 3 / 4])
    >>> coin.probability([1, 1]), coin.rank
    (0.5625, 1)
    """

    def __init__(self, initial: Matrix, operators: Matrix, final: Matrix = None) -> None:
        entries = Operators.of(checks.numbers("operators", operators, "symbols", "n", "n"))
        n = entries.n_states
        initial = checks.dense("initial", initial, n)
        final = np.ones(n) if final is None else checks.dense("final", final, n)
        if not checks.close(initial @ final, 1, checks.SUM_TOLERANCE):
            raise ValueError(f"initial @ final must be 1, not {initial @ final:.10g}")
        if not checks.close(
            entries.total() @ final, final, checks.SUM_TOLERANCE * abs(final).max()
        ):
            raise ValueError(
                "predictions would not sum to 1: the operators must add up to a matrix S with "
                "S @ final = final; if they act on columns, transpose them"
            )
        super().__init__(initial, entries, final)

    @property
    def is_stationary(self) -> bool:
        """Whether a step leaves `initial` as it is. A projection need not."""
        tolerance = checks.TOLERANCE * abs(self.initial).max()
        return checks.close(self.initial @ self.entries.total(), self.initial, tolerance)
