"""What the other channels say of each one: a linear regression on a few partners.

Sums of products are gathered over a window, which doubles from FIRST_WINDOW to LAST_WINDOW. At its
end, each channel's partners are chosen by forward selection (orthogonal least squares). The new
relation replaces the old only if it is clearly better, since its chart must then begin again.
"""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector.layout import LASTING, MAX_PARTNERS, SPAN
from stream_mc.kernels.stack import scratch

MAX_CHANNELS = 256
FIRST_WINDOW, LAST_WINDOW = LASTING // 2, 2 * SPAN
UNEXPLAINED = 0.2
"""A relation leaves at most this share of the channel's variance."""
GAIN = 0.8
"""One more partner, or a new relation, must leave at most this share of what was left before."""
ROUNDING = 1e-9
"""A share of a variance that is too small to be told from none."""

ROW = np.dtype([("values", "f8", (MAX_CHANNELS,))])
_SELECTION = np.dtype(
    [
        ("partners", "i8", (MAX_PARTNERS,)),
        ("factor", "f8", (MAX_PARTNERS, MAX_CHANNELS)),  # the partners' rows of a Cholesky factor
        ("variance", "f8", (MAX_CHANNELS,)),  # of each channel, given the partners so far
        ("covariance", "f8", (MAX_CHANNELS,)),  # with the channel to explain, likewise
    ]
)


@inlined
def explained(relation: Record, row: Floats) -> float:
    """Σ slope · partner, or NaN if there is no relation or a partner is missing."""
    total = 0.0 if relation.size else math.nan
    for k in range(relation.size):
        total += relation.slopes[k] * row[relation.partners[k]]
    return total


@inlined
def gather(watches: Records, products: Floats, row: Floats, count: int) -> None:
    """Welford's update for the window's `count`th row."""
    deviations = scratch(ROW).values
    for i in range(len(watches)):
        relation = watches[i].relation
        if math.isfinite(row[i]):
            relation.latest = row[i]
        deviations[i] = relation.latest - relation.mean
        relation.mean = relation.mean + deviations[i] / count if count > 1 else relation.latest
    for i in range(len(watches)):
        weighted = deviations[i] * (1 - 1 / count)
        for j in range(len(watches)):
            products[i, j] = products[i, j] + weighted * deviations[j] if count > 1 else 0.0


@inlined
def _left_by(relation: Record, products: Floats, own: int) -> float:
    """The sum of squares that a relation leaves in this window."""
    left: float = products[own, own]
    for k in range(relation.size):
        partner = relation.partners[k]
        left -= 2 * relation.slopes[k] * products[own, partner]
        for m in range(relation.size):
            shared = products[partner, relation.partners[m]]
            left += relation.slopes[k] * relation.slopes[m] * shared
    return left


@inlined
def _select(products: Floats, own: int, found: Record) -> int:
    """Choose partners one at a time, each the one that explains the most. Returns how many."""
    n = len(products)
    for j in range(n):
        found.variance[j], found.covariance[j] = products[j, j], products[own, j]
    for k in range(MAX_PARTNERS):
        best, most = -1, max((1 - GAIN) * found.variance[own], ROUNDING * products[own, own])
        for j in range(n):
            if j != own and found.variance[j] > ROUNDING * products[j, j]:
                gain = found.covariance[j] * (found.covariance[j] / found.variance[j])
                if gain > most:
                    best, most = j, gain
        if best < 0:
            return k
        found.partners[k], pivot = best, math.sqrt(found.variance[best])
        along = found.covariance[best] / pivot
        for j in range(n):
            shared = products[best, j]
            for m in range(k):
                shared -= found.factor[m, best] * found.factor[m, j]
            found.factor[k, j] = shared / pivot
            found.variance[j] -= found.factor[k, j] * found.factor[k, j]
            found.covariance[j] -= found.factor[k, j] * along
    return MAX_PARTNERS


@inlined
def refit(watch: Record, products: Floats, own: int) -> None:
    found, relation, total = scratch(_SELECTION), watch.relation, products[own, own]
    size = _select(products, own, found)
    left = max(found.variance[own], ROUNDING * total)
    if watch.unrelated.is_shifted or not left < min(
        UNEXPLAINED * total, GAIN * _left_by(relation, products, own)
    ):
        return
    relation.size = size
    for k in range(size - 1, -1, -1):
        slope = found.factor[k, own]
        for m in range(k + 1, size):
            slope -= found.factor[k, found.partners[m]] * relation.slopes[m]
        relation.partners[k] = found.partners[k]
        relation.slopes[k] = slope / found.factor[k, found.partners[k]]
    watch.unrelated.count = 0
