"""The default forecaster's error tables, written the slow and obvious way."""

import math

import numpy as np


def bend(value):
    mantissa, exponent = math.frexp(1 + abs(value))
    return math.copysign(exponent - 2 + 2 * mantissa, value)


def unbend(position):
    return np.interp(abs(position), range(10), 2.0 ** np.arange(10) - 1) * np.sign(position)


def bin_of(error):
    return int(np.clip(math.floor(4 * bend(error) + 0.5), -31, 31)) + 31


class Errors:
    """Table k is for the horizon 2**k."""

    def __init__(self):
        self.counts = np.zeros((14, 63), int)
        self.counts[0, 23:40] = 1
        self.trials = {}  # k -> when it is due, its centre and its spread
        self.sizes, self.judged = np.zeros(14), np.zeros(14)
        self.changes, self.anchors = np.zeros(14), [[] for _ in range(14)]

    def count(self, k, error):
        self.counts[k, bin_of(error)] += 1
        if self.counts[k].sum() >= 4096:
            self.counts[k] //= 2

    def size(self, k):
        if not k:
            return 1.0
        measured = min(len(self.anchors[k]), 256)
        growth = math.sqrt(2)
        if measured > 1 and self.changes[k - 1]:
            ratio = np.clip(self.changes[k] / self.changes[k - 1], 0.7, 2)
            growth = np.average([ratio, growth], weights=[measured - 1, 2])
        guess = growth * self.size(k - 1)
        if measured > 2:
            guess = 0.8 * guess + 0.2 * self.changes[k]
        return max(np.average([self.sizes[k], guess], weights=[self.judged[k], 10]), 0.05)

    def observe(self, now, samples, y, scale):
        for k in sorted(k for k, trial in self.trials.items() if trial[0] == now):
            _, centre, spread = self.trials.pop(k)
            error, size = (y - centre) / spread, self.size(k)
            self.count(k, error / size)
            self.judged[k] = min(self.judged[k] + 1, 32)
            self.sizes[k] += (min(abs(error), 8 * size) - self.sizes[k]) / self.judged[k]
        for k in (k for k in range(3, 14) if samples % 2**k == 0):
            if self.anchors[k]:
                limit = 16 * max(self.changes[k], 2 ** (k // 2))
                change = min(abs(y - self.anchors[k][-1]) / scale, limit)
                self.changes[k] += (change - self.changes[k]) / min(len(self.anchors[k]), 256)
            self.anchors[k].append(y)

    def surprise(self, error, horizon):
        k = horizon.bit_length() - 1
        counts = self.counts[k] + 1 / 63
        return -math.log2(counts[bin_of(error / self.size(k))] / counts.sum())

    def shape(self, level, k):
        counts, total = self.counts[k], self.counts[k].sum()
        if not total:
            return self.shape(level, k - 1)
        i = np.searchsorted(counts.cumsum(), level * total, "right")
        low, high = unbend((i - 31.5) / 4), unbend((i - 30.5) / 4)
        own = low + (high - low) * (level * total - counts[:i].sum()) / counts[i]
        return np.average([own, self.shape(level, k - 1)], weights=[total, 40]) if k else own

    def quantile(self, level, horizon):
        ks = range(horizon.bit_length() + 1)
        known = [self.shape(level, k) * self.size(k) for k in ks]
        return np.interp(math.sqrt(horizon), [math.sqrt(2**k) for k in ks], known)
