"""The search for a partition of states that keeps the most information about the next step."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.kernels import exchange
from stream_mc.reduction.operators import Sparse, check_dense

ENUMERATE_UP_TO = 8
_MAX_STARTS, _MAX_SWEEPS = 24, 30
_WORK = 2**21
"""Links times blocks that the random starts may have between them."""
_SETTLED = 1e-4
"""The search ends with a sweep that adds less than this share of what the sweeps before it did."""
_MAX_GROUPS, _MERGE_WORK = 512, 2**25


@dataclass(frozen=True)
class Flows:
    """The probability of each (source, symbol, target). With no `target`, only symbols matter."""

    n_states: int
    source: Ints
    symbol: Ints
    target: Ints | None
    flow: Floats

    def information(self, labels: Ints) -> float:
        """What a state's block tells of the symbol and the next block, in nats."""
        joint = self._joint(labels)
        margins = joint.sum(axis=(1, 2)), joint.sum(axis=0)
        return float(sum(special.entr(m).sum() for m in margins) - special.entr(joint).sum())

    def best_partition(self, start: Ints) -> Ints:
        """The best found with as many blocks as `start` has. For a few states, the best of all."""
        n, n_blocks = self.n_states, int(start.max()) + 1
        if n <= ENUMERATE_UP_TO:
            return max(map(np.array, _partitions(n, n_blocks)), key=self.information)
        rng = np.random.default_rng(0)
        tries = min(_MAX_STARTS, _WORK // (len(self.flow) * n_blocks))
        starts = [start, *(rng.permutation(n) % n_blocks for _ in range(tries))]
        return in_order(max(map(self.refine, starts), key=self.information))

    def refine(self, start: Ints) -> Ints:
        """Move one state at a time to the block where it gains most."""
        labels = np.append(start, 0)  # the last is the target of flows that have none
        joint, sizes = self._joint(start), np.bincount(start)
        margins = joint.sum(axis=(1, 2)), joint.sum(axis=0)
        links, starts = self._links
        pooled, total = np.zeros(np.diff(starts).max(), exchange.LINK), 0.0
        for _ in range(_MAX_SWEEPS):
            gain = exchange.sweep(links, starts, labels, sizes, joint, *margins, pooled)
            total += gain
            if gain <= _SETTLED * total:
                break
        return labels[:-1]

    def _joint(self, labels: Ints) -> Floats:
        n_blocks = int(labels.max()) + 1
        shape = n_blocks, int(self.symbol.max()) + 1, 1 if self.target is None else n_blocks
        check_dense("the search for this many blocks", *shape)
        joint = np.zeros(shape)
        entered = np.zeros_like(self.source) if self.target is None else labels[self.target]
        np.add.at(joint, (labels[self.source], self.symbol, entered), self.flow)
        return joint

    @cached_property
    def _links(self) -> tuple[Records, Ints]:
        target = np.full_like(self.source, self.n_states) if self.target is None else self.target
        is_loop = self.source == target
        arrives = ~is_loop & (target < self.n_states)
        owner = np.append(self.source, target[arrives])
        links = np.zeros(len(owner), exchange.LINK)
        links["way"] = exchange.IN
        links["way"][: len(target)] = np.where(is_loop, exchange.LOOP, exchange.OUT)
        links["symbol"] = np.append(self.symbol, self.symbol[arrives])
        links["other"] = np.append(target, self.source[arrives])
        links["flow"] = np.append(self.flow, self.flow[arrives])
        order = np.lexsort((links["symbol"], links["way"], owner))
        return links[order], np.searchsorted(owner[order], np.arange(self.n_states + 1))


def in_order(labels: Ints) -> Ints:
    """The same partition, with blocks numbered as they first appear."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def around_extremes(rows: Sparse, weights: Floats, n_blocks: int) -> Ints:
    """Blocks around rows that lie far apart. Equal rows share one, while other rows remain."""
    points = rows @ np.random.default_rng(0).normal(size=(rows.shape[1], 16))
    labels, nearest = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    centre = weights.argmax()
    for block in range(n_blocks):
        distance = np.square(points - points[centre]).sum(axis=1)
        distance[centre] = -1
        labels[distance < nearest] = block
        nearest = np.minimum(nearest, distance)
        centre = (weights * nearest).argmax()
    return labels


def by_merging(counts: Sparse, n_blocks: int) -> Ints:
    """Blocks made by joining, again and again, the two whose pooled counts lose least.

    Many rows are first put into groups by their mean symbol.
    """
    n, seen = counts.shape[0], np.unique(counts.indices)
    n_groups = min(n, max(n_blocks, min(_MAX_GROUPS, int((_MERGE_WORK / len(seen)) ** 0.5))))
    mean = counts @ np.arange(counts.shape[1]) / counts.sum(axis=1)
    labels: Ints = np.argsort(np.argsort(mean, kind="stable")) * n_groups // n
    if n_groups == n_blocks:
        return labels
    pooled, entries = np.zeros((n_groups, len(seen))), counts[:, seen].tocoo()
    np.add.at(pooled, (labels[entries.row], entries.col), entries.data)
    own = _code_length(pooled)
    block = np.arange(n_groups)

    def losses(i: int) -> Floats:
        is_other = (block == np.arange(n_groups)) & (block != i)
        return np.where(is_other, _code_length(pooled + pooled[i]) - own - own[i], np.inf)

    loss = np.array([losses(i) for i in range(n_groups)])
    for _ in range(n_groups - n_blocks):
        kept, joined = divmod(int(loss.argmin()), n_groups)
        pooled[kept] += pooled[joined]
        own[kept], block[block == joined] = _code_length(pooled[kept]), kept
        loss[kept] = loss[:, kept] = losses(kept)
        loss[joined] = loss[:, joined] = np.inf
    return in_order(block[labels])


def _code_length(counts: Floats) -> Floats:
    nats: Floats = special.entr(counts).sum(axis=-1) - special.entr(counts.sum(axis=-1))
    return nats


def _partitions(n: int, n_blocks: int) -> Iterator[list[int]]:
    if n_blocks in (1, n):
        yield [i % n_blocks for i in range(n)]
        return
    yield from (
        [*rest, block] for rest in _partitions(n - 1, n_blocks) for block in range(n_blocks)
    )
    yield from ([*rest, n_blocks - 1] for rest in _partitions(n - 1, n_blocks - 1))
