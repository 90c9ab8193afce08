"""The binned chain, written the slow and obvious way."""

import math
from collections import defaultdict

import numpy as np


class Chain:
    def __init__(self, low, high, bins, order, bandwidth, prior, forgetting=0.0):
        self.low, self.high, self.bins, self.order = low, high, bins, order
        self.bandwidth, self.prior, self.forgetting = bandwidth, prior, forgetting
        self.centres = low + (np.arange(bins) + 0.5) * (high - low) / bins
        self.counts = {}
        self.belief = None  # history, oldest first -> probability
        self.run = 0  # samples since the last missing one

    def symbol(self, y):
        position = math.floor((y - self.low) / (self.high - self.low) * self.bins)
        return min(max(position, 0), self.bins - 1)

    def row(self, history, inputs=()):
        vector = history + inputs
        if vector in self.counts:
            return self.normalised(self.counts[vector])
        if None not in vector:
            if self.bandwidth is None:
                return self.normalised(np.zeros(self.bins))
            mixture = np.zeros(self.bins)
            for other, counts in self.counts.items():
                squared = sum((a - b) ** 2 for a, b in zip(vector, other, strict=True))
                mixture += max(1 - squared / self.bandwidth**2, 0) * self.normalised(counts)
            if mixture.any():
                return mixture / mixture.sum()
        return self.normalised(np.eye(self.bins)[history[-1]])

    def normalised(self, counts):
        return (counts + self.prior) / (counts + self.prior).sum()

    def distribution(self, belief, inputs=()):
        return sum(weight * self.row(history, inputs) for history, weight in belief.items())

    def moved(self, belief, symbols, inputs=()):
        after = defaultdict(float)
        for history, weight in belief.items():
            row = self.row(history, inputs)
            for symbol in symbols:
                after[(*history[1:], symbol)] += weight * row[symbol]
        return {history: weight / sum(after.values()) for history, weight in after.items()}

    def forecast(self, horizon):
        belief, means = self.belief, []
        for _ in range(horizon):
            means.append(self.distribution(belief) @ self.centres)
            belief = self.moved(belief, range(self.bins))
        return means

    def step(self, y, inputs=()):
        """Predict and learn one sample; return the mean and the surprise."""
        known = math.isfinite(y)
        if self.belief is None:
            if known:
                self.belief, self.run = {(None,) * (self.order - 1) + (self.symbol(y),): 1.0}, 1
            return math.nan, math.nan
        p = self.distribution(self.belief, inputs)
        before = self.belief
        self.belief = self.moved(before, [self.symbol(y)] if known else range(self.bins), inputs)
        if known and self.run >= self.order and None not in inputs:
            (history,) = before
            counts = self.counts.setdefault(history + inputs, np.zeros(self.bins))
            counts *= 1 - self.forgetting
            counts[self.symbol(y)] += 1
        self.run = self.run + 1 if known else 0
        return p @ self.centres, -math.log2(p[self.symbol(y)]) if known else math.nan
