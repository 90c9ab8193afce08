"""Slow and obvious twins of the kernels that find what inputs explain."""

import numpy as np


def anomalies(row, is_real, slots, reach, whitening):
    y = np.where(is_real, row, np.nan)
    levels = [np.nanmean(y[max(t - reach, 0) : t + reach + 1]) for t in range(len(y))]
    left = y - levels
    left -= [np.nanmean(left[slots == slot]) for slot in slots]
    return np.nan_to_num(left - whitening * np.r_[np.nan, left[:-1]])


def ridge(rows, target, pull):
    return np.linalg.solve(rows @ rows.T + pull * np.eye(len(rows)), rows @ target)


def left_out_loss(rows, target, folds, pull):
    loss = 0.0
    for fold in np.unique(folds):
        gains = ridge(rows[:, folds != fold], target[folds != fold], pull)
        loss += np.square(target - gains @ rows)[folds == fold].sum()
    return loss


def fading_mean(values, span):
    means = [0.0]
    for value in values:
        means.append((span * means[-1] + value) / (span + 1))
    return means[1:]
