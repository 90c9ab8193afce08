"""Processes with true states: hidden Markov processes, and the Markov chains among them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse, special

from stream_mc._common.arrays import Floats, Ints
from stream_mc.reduction import checks, stationary
from stream_mc.reduction.operators import MAX_DENSE, Matrix, Operators, Sparse, check_dense
from stream_mc.reduction.process import Process


class HiddenMarkovProcess(Process):
    """A stationary chain of hidden states that emits a symbol at each step.

    Parameters
    ----------
    operators
        `operators[y][i][j]` is the probability, in state `i`, of emitting `y` and going to `j`.
    stationary_distribution
        Needed only if the hidden chain has several.

    Examples
    --------
    >>> moves, emissions = [[0.9, 0.1], [0.1, 0.9]], [[1, 0], [0.5, 0.5]]
    >>> process = HiddenMarkovProcess.from_emissions(moves, emissions)
    >>> process.form, round(process.probability([1, 1]), 6)
    ('random function', 0.1125)
    """

    def __init__(self, operators: Matrix, stationary_distribution: Matrix = None) -> None:
        entries = Operators.of(checks.stochastic("operators", operators, "symbols", "n", "n"))
        transitions = entries.total()
        if stationary_distribution is None:
            initial = stationary.stationary_distribution(transitions)
        else:
            initial = checks.dense(
                "stationary_distribution", stationary_distribution, entries.n_states
            )
            if initial.min() < 0 or not checks.close(initial.sum(), 1, checks.SUM_TOLERANCE):
                raise ValueError("stationary_distribution must be probabilities that sum to 1")
            if not checks.close(initial @ transitions, initial, checks.SUM_TOLERANCE):
                raise ValueError("stationary_distribution is not stationary: a step changes it")
        super().__init__(initial / initial.sum(), entries, np.ones(entries.n_states))

    @staticmethod
    def from_emissions(
        transition_matrix: Matrix, emissions: Matrix, stationary_distribution: Matrix = None
    ) -> "HiddenMarkovProcess":
        """A random function of a chain: entering `j` emits a symbol drawn from `emissions[j]`."""
        moves = checks.stochastic("transition_matrix", transition_matrix, "n", "n")
        n = moves.shape[0]
        emitted = checks.stochastic("emissions", emissions, n, "symbols").tocsr()[moves.col].tocoo()
        places = emitted.col, moves.row[emitted.row], moves.col[emitted.row]
        weights = moves.data[emitted.row] * emitted.data
        operators = sparse.coo_array((weights, places), (emitted.shape[1], n, n))
        return HiddenMarkovProcess(operators, stationary_distribution)

    @staticmethod
    def from_function(
        transition_matrix: Matrix, outputs: Iterable[int], stationary_distribution: Matrix = None
    ) -> "HiddenMarkovProcess":
        """A deterministic function of a chain: entering `j` emits `outputs[j]`."""
        symbols = checks.indices("outputs", outputs, MAX_DENSE)
        n = checks.numbers("transition_matrix", transition_matrix, "n", "n").shape[0]
        if len(symbols) != n:
            raise ValueError(
                f"outputs must have a symbol for each of {n} states, not {len(symbols)}"
            )
        emissions = sparse.coo_array((np.ones(n), (np.arange(n), symbols)))
        return HiddenMarkovProcess.from_emissions(
            transition_matrix, emissions, stationary_distribution
        )

    @property
    def stationary_distribution(self) -> Floats:
        return self.initial

    @property
    def transition_matrix(self) -> Sparse:
        """That of the states, as a SciPy CSR array whose rows sum to 1."""
        return self.entries.total()

    @cached_property
    def state_chain(self) -> "MarkovChain":
        """The chain of the states, with no symbols to hide them."""
        return MarkovChain(self.transition_matrix, self.initial)

    @property
    def emissions(self) -> Sparse | None:
        """Shape (states, symbols), or None if symbols depend on more than the state entered."""
        entries, transitions = self.entries, self.transition_matrix
        shape = self.n_states, self.n_symbols
        arriving = sparse.csr_array((entries.weight, (entries.target, entries.symbol)), shape)
        unreached = np.flatnonzero(arriving.sum(axis=1) == 0)  # these may emit anything
        arriving += sparse.csr_array((np.ones(len(unreached)), (unreached, 0 * unreached)), shape)
        emissions = sparse.csr_array(arriving / arriving.sum(axis=1)[:, None])
        given_move = entries.weight / transitions[entries.source, entries.target]
        factors = checks.close(given_move, emissions[entries.target, entries.symbol])
        return emissions if factors else None

    @property
    def outputs(self) -> Ints | None:
        """The symbol of each state, or None if the states do not determine them."""
        emissions = self.emissions
        if emissions is None or emissions.nnz > self.n_states:
            return None
        return np.array(emissions.indices, np.int64)

    @property
    def form(self) -> Literal["deterministic function", "random function", "stochastic system"]:
        """The narrowest of the three forms that these states have."""
        if self.emissions is None:
            return "stochastic system"
        return "random function" if self.outputs is None else "deterministic function"

    def to_function(self) -> "HiddenMarkovProcess":
        """The same process as a deterministic function. Its states are (state, symbol) pairs."""
        entries = self.entries
        live = self.initial[entries.source] > 0
        source, weight = entries.source[live], entries.weight[live]
        keys = entries.target[live] * self.n_symbols + entries.symbol[live]
        pairs, entered = np.unique(keys, return_inverse=True)
        state, symbol = np.divmod(pairs, self.n_symbols)
        moves = sparse.csr_array((weight, (source, entered)), (self.n_states, len(pairs)))
        places = np.arange(len(pairs)), symbol
        emissions = sparse.coo_array((np.ones(len(pairs)), places), (len(pairs), self.n_symbols))
        return self.from_emissions(moves[state], emissions, self.initial @ moves)

    def _sample(self, length: int, rng: np.random.Generator) -> Ints:
        return self.entries.walk(int(rng.choice(self.n_states, p=self.initial)), rng.random(length))


class MarkovChain(HiddenMarkovProcess):
    """A stationary chain whose symbols are its states.

    Parameters
    ----------
    transition_matrix
        Dense or sparse. `transition_matrix[i][j]` is the probability that `j` follows `i`.
    stationary_distribution
        Needed only if the chain has several.

    Examples
    --------
    >>> chain = MarkovChain([[0.5, 0.5], [0.125, 0.875]])
    >>> chain.stationary_distribution, round(chain.probability([0, 1]), 6)
    (array([0.2, 0.8]), 0.1)
    """

    def __init__(self, transition_matrix: Matrix, stationary_distribution: Matrix = None) -> None:
        moves = checks.stochastic("transition_matrix", transition_matrix, "n", "n")
        places = moves.col, moves.row, moves.col
        operators = sparse.coo_array((moves.data, places), (moves.shape[0],) * 3)
        super().__init__(operators, stationary_distribution)

    @cached_property
    def rank(self) -> int:
        """The rank of the transition matrix, over the states that occur."""
        occurs = self.initial > 0
        check_dense("the rank of this chain", occurs.sum(), occurs.sum())
        matrix = self.transition_matrix[occurs][:, occurs].toarray()
        return int(np.linalg.matrix_rank(matrix, checks.TOLERANCE))

    @property
    def entropy_rate(self) -> float:
        """In nats a step."""
        return float(self.initial[self.entries.source] @ special.entr(self.entries.weight))
