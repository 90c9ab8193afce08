"""The parts of the anomaly detector, slowly and plainly."""

import numpy as np


def fading(values, m):
    """Each fading mean, from 0."""
    means = [0 * values[0]]
    for value in values:
        means.append(means[-1] + (value - means[-1]) / m)
    return np.array(means[1:])


def nearest(y, stride, lags):
    """At every `stride`th sample, the distance to the nearest earlier stretch, and its lag."""
    m = 8 * stride
    h = (y - y[0] - fading(y - y[0], m)) / (1 - 1 / m)
    h = np.r_[np.zeros(lags), fading(h, (stride + 1) / 2)]
    every = np.arange(-(-2 * m // 32) * 32, lags)
    squares = fading([(h[t] - h[t - every]) ** 2 for t in range(lags, len(h), stride)], 8)
    return np.sqrt(squares.min(axis=1)), every[squares.argmin(axis=1)]


def usual_range(values, span, is_trusting):
    blocks, length = [[]], 16
    for value in values:
        if len(blocks[-1]) >= length:
            if len(blocks) == 32 and 32 * length < span:
                blocks = [a + b for a, b in zip(blocks[::2], blocks[1::2], strict=True)]
                length *= 2
            blocks = [*blocks[-31:], []]
        blocks[-1].append(value)
    lows, highs = sorted(map(min, blocks)), sorted(map(max, blocks), reverse=True)
    if is_trusting or len(blocks) < 3 or lows[2] > highs[2]:
        return lows[0], highs[0]
    stretch = 0.16 * (highs[2] - lows[2])
    return max(lows[0], lows[2] - stretch), min(highs[0], highs[2] + stretch)


def chart(y, limit):
    """The baseline and the tolerance of a chart that has seen nothing unusual."""
    means = y[0] + fading(y - y[0], 8)
    baselines = means.cumsum() / np.arange(1, len(y) + 1)
    spread = abs(means - np.r_[y[0], baselines[:-1]]).mean()
    from_noise = abs(np.diff(y, prepend=y[0])).mean() / np.sqrt(30)
    return baselines[-1], limit * spread * (3 + max(spread / from_noise, 1)) / 4


def relation(rows, own):
    """A channel's slopes by partner, from forward selection. Empty if they explain too little."""
    rows = rows - rows.mean(axis=0)

    def fit(partners):
        slopes = np.linalg.lstsq(rows[:, partners], rows[:, own])[0]
        return ((rows[:, own] - rows[:, partners] @ slopes) ** 2).sum(), partners, slopes

    best = whole, _, _ = (rows[:, own] ** 2).sum(), [], []
    while len(best[1]) < 4:
        others = [c for c in range(rows.shape[1]) if c not in (own, *best[1])]
        trial = min((fit([*best[1], c]) for c in others), key=lambda own: own[0], default=best)
        if trial[0] >= 0.8 * best[0]:
            break
        best = trial
    return dict(zip(*best[1:], strict=True)) if best[0] < 0.2 * whole else {}
