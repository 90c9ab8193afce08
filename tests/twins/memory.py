"""A signal's memory and the search for its cycle, written the slow and obvious way."""

import numpy as np


def block_means(y, level):
    """Those of every whole block of 8**level samples. NaN where all are missing."""
    size = 8**level
    blocks = [y[start : start + size] for start in range(0, len(y) - size + 1, size)]
    return np.array([np.nan if np.isnan(block).all() else np.nanmean(block) for block in blocks])


def usual(y, period, ahead, cycles):
    """The median at the phase of the sample `ahead` after the coming one."""
    earlier = range(len(y) + ahead - period, -1, -period)
    values = y[[t for t in earlier if t < len(y)][:cycles]]
    return np.nanmedian(values) if np.isfinite(values).any() else np.nan


def period(y):
    """The shortest lag at which the signal repeats about as well as at any."""
    lags = np.arange(2, len(y) // 3)
    changes = [y[lag:] - y[:-lag] for lag in lags]
    differences = np.array([np.nanmean(abs(c - np.nanmean(c))) for c in changes])
    return lags[np.argmax(differences < 1.5 * differences.min())]
