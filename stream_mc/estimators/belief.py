"""Where the chain may be when some of its last symbols were not observed."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.estimators.table import Tree
from stream_mc.kernels import chain

BEAM = 512
"""Only this many of the likeliest histories are followed. A smaller chain is followed exactly."""


@dataclass(frozen=True)
class Belief:
    """A distribution over histories of `order` symbols, newest first, in sorted order."""

    histories: Ints
    weights: Floats

    @classmethod
    def certain(cls, history: Ints) -> Self:
        return cls(history[None].copy(), np.ones(1))

    def predict(self, state: Records, tree: Tree, inputs: Ints) -> "Prediction":
        # Histories that differ only in their oldest symbol lead to the same places.
        kept = self.histories[:, :-1]
        starts = np.append(True, (kept[1:] != kept[:-1]).any(axis=1))
        vectors = np.hstack([self.histories, np.broadcast_to(inputs, (len(kept), len(inputs)))])
        joint = np.zeros((starts.sum(), state["bins"][0]))
        distribution = np.empty(joint.shape[1])
        groups = np.cumsum(starts) - 1
        point = chain.mix(
            state,
            tree.index,
            tree.rows,
            np.ascontiguousarray(vectors),
            self.weights,
            groups,
            joint,
            distribution,
        )
        return Prediction(point, distribution, kept[starts], joint)


@dataclass(frozen=True)
class Prediction:
    """The next symbol's distribution, and its `joint` one with the symbols that will be `kept`."""

    point: float
    distribution: Floats
    kept: Ints
    joint: Floats

    def after(self, symbol: int) -> Belief:
        """The belief once `symbol`, which may be UNKNOWN, has come."""
        if symbol == chain.UNKNOWN:
            weights = self.joint.T.ravel()
            chosen = np.sort(np.argsort(-weights, kind="stable")[:BEAM])
            symbols, groups = np.divmod(chosen, len(self.kept))
        else:
            groups = np.arange(len(self.kept))
            symbols = np.full_like(groups, symbol)
        weights = self.joint[groups, symbols]
        return Belief(np.column_stack([symbols, self.kept[groups]]), weights / math.fsum(weights))
