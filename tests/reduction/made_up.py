"""Random processes, each from a seed."""

import numpy as np
from hypothesis import strategies as st

from stream_mc.reduction import HiddenMarkovProcess, MarkovChain

seeds = st.integers(0, 2**32)


def rows(rng, n, m, concentration=1.0):
    return rng.dirichlet(np.full(m, concentration), n)


def hidden(seed, n=3, m=2, concentration=1.0):
    table = rows(np.random.default_rng(seed), n, m * n, concentration)
    return HiddenMarkovProcess(table.reshape(n, m, n).transpose(1, 0, 2))


def chain_of_rank(seed, n, rank):
    rng = np.random.default_rng(seed)
    return MarkovChain(rows(rng, n, rank) @ rows(rng, rank, n))
