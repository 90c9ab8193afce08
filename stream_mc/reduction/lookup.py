"""Building the tree that takes any history to the label of the nearest context."""

import numpy as np

from stream_mc._common.arrays import Ints, Records
from stream_mc.kernels import frozen


def build_tree(contexts: Ints, labels: Ints) -> Records:
    """A tree over distinct contexts, which are given oldest symbol first.

    It goes to the nearest newest symbol, then to the nearest one that came before that, and so
    on. A branch with one label is a leaf, and neighbouring leaves with one label are one.
    """
    order = np.lexsort(contexts.T)
    paths, labels = contexts[order, ::-1], labels[order]
    parent = np.zeros(len(paths), np.int64)
    levels: list[Records] = []
    while len(paths):
        is_first = (np.diff(parent, prepend=-1) != 0) | (np.diff(paths[:, 0], prepend=-1) != 0)
        starts = np.flatnonzero(is_first)
        symbol, family = paths[starts, 0], parent[starts]
        label = np.minimum.reduceat(labels, starts)
        is_leaf = label == np.maximum.reduceat(labels, starts)
        is_last = np.diff(family, append=-1) != 0
        repeats = ~is_last & is_leaf & np.roll(is_leaf, -1) & (label == np.roll(label, -1))

        level = np.zeros(len(starts), frozen.BRANCH)
        level["upto"] = np.where(is_last, frozen.ANY_SYMBOL, (symbol + np.roll(symbol, -1)) // 2)
        level["link"] = np.where(is_leaf, ~label, 0)
        if levels:
            eldest = np.flatnonzero(np.diff(family[~repeats], prepend=-1))
            levels[-1]["link"][levels[-1]["link"] == 0] = sum(map(len, levels)) + eldest
        levels.append(level[~repeats])

        node = np.cumsum(is_first) - 1
        goes_on = ~is_leaf[node]
        paths, labels, parent = paths[goes_on, 1:], labels[goes_on], node[goes_on]
    return np.concatenate(levels)


def nearest(contexts: Ints, histories: Ints) -> Ints:
    """The row of `contexts` that is nearest to each history."""
    rows = np.empty(len(histories), np.int64)
    tree = build_tree(contexts, np.arange(len(contexts)))
    frozen.look_up(tree, np.ascontiguousarray(histories[:, ::-1]), rows)
    return rows
