"""Processes and their reductions, by listing words and partitions. Exact, given fractions."""

import math
from fractions import Fraction
from itertools import product

import numpy as np


def fractions(rows, denominator=1):
    return np.array(rows, object) * Fraction(1, denominator)


def words(n_symbols, max_length):
    return [w for n in range(max_length + 1) for w in product(range(n_symbols), repeat=n)]


def partitions(n, n_blocks):
    """Each once, with blocks numbered as they first appear."""
    labellings = product(range(n_blocks), repeat=n)
    return [z for z in labellings if list(dict.fromkeys(z)) == list(range(n_blocks))]


def echelon(matrix):
    """The non-zero rows of the reduced row echelon form."""
    rest, done = [row * Fraction(1) for row in matrix], []
    for column in range(matrix.shape[1]):
        found = next((i for i, row in enumerate(rest) if row[column]), None)
        if found is not None:
            pivot = rest.pop(found)
            pivot = pivot / pivot[column]
            rest, done = ([row - row[column] * pivot for row in rows] for rows in (rest, done))
            done.append(pivot)
    return np.array(done)


def stationary(p):
    n = len(p)
    balance = np.column_stack([p.T - np.eye(n, dtype=object), [0] * n])
    return echelon(np.vstack([balance, [1] * (n + 1)]))[:, -1]


def chain_operators(p):
    return np.array([p * (np.arange(len(p)) == y).astype(object) for y in range(len(p))])


def probability(initial, operators, word):
    for symbol in word:
        initial = initial @ operators[symbol]
    return initial.sum()


def hankel(initial, operators, max_length):
    sides = words(len(operators), max_length)
    return np.array([[probability(initial, operators, u + v) for v in sides] for u in sides])


def aggregation(p, labels):
    """The reduced and the dilated matrix, the KL rate and the residual."""
    pi = stationary(p)
    member = np.eye(max(labels) + 1, dtype=object)[list(labels)]
    dilation = (member * pi[:, None] / (pi @ member)).T
    reduced = dilation @ p @ member
    dilated = member @ reduced @ dilation
    kl = sum(pi[i] * x * math.log(x / dilated[i, j]) for (i, j), x in np.ndenumerate(p) if x)
    return reduced, dilated, kl, math.sqrt(((p - dilated) ** 2).sum())


def information(flows, labels):
    """Between a source's block and (symbol, target's block), for flows[source, symbol, target]."""
    member = np.eye(max(labels) + 1)[labels]
    joint = np.einsum("ia,iyj,jb->ayb", member, flows, member).reshape(len(member.T), -1)
    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return sum(x * math.log(x / apart[at]) for at, x in np.ndenumerate(joint) if x)


def sweep(flows, labels):
    """Move each state in turn to its best block, emptying none."""
    labels = list(labels)
    for state, home in enumerate(labels):
        if labels.count(home) > 1:
            options = [[*labels[:state], b, *labels[state + 1 :]] for b in range(max(labels) + 1)]
            labels[state] = int(np.argmax([information(flows, z) for z in options]))
    return labels
