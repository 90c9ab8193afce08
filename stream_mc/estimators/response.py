"""The part of a signal that its inputs explain, so that an ensemble can forecast the rest.

    y[t] = rest[t] + Σ gain[i, k] · m[i, k, t]

m[i, k] is the fading mean of the input i over the time SPANS[k]. The gains are those of a ridge
regression on changes over a cycle, so an input gets no credit for merely having the same cycle.
"""

import numpy as np
from scipy.signal import lfilter

from stream_mc._common.arrays import Floats, Ints
from stream_mc.ensemble import memory
from stream_mc.kernels.forecaster.track import LARGEST

SPANS = np.array([0, 1, 3, 9, 27])
WHITENING = 0.5
"""The share of each change that the next would repeat anyway."""
PLAIN_SHARE = 0.03
"""Changes from sample to sample count a little, for an input that has always kept its cycle."""
RIDGE = 8.0
"""The pull of the gains towards 0, in samples."""
SWEEPS = 64


class Response:
    """The gains of some inputs at a checkpoint, and `rest`: the signal's memory without them."""

    def __init__(self, lines: Floats, used: list[int], checkpoint: int, cycle: float) -> None:
        """`lines` are the memories of the signal and of its inputs, among which `used` chooses."""
        self.used, self._lines, self._checkpoint = used, lines, checkpoint
        y, inputs = self._read(memory.window(lines[0], checkpoint, checkpoint))
        self._gains = _fit(y, _fading_means(inputs), max(min(round(cycle), len(y) // 3), 1))
        self.is_sound = True  # false if inputs of absurd sizes make their part overflow
        self.rest = lines[0].copy()
        for i, gain in zip(used, self._gains.reshape(len(used), -1).sum(axis=1), strict=True):
            self.rest -= gain * lines[i + 1]  # the coarse levels are too slow for the spans

    def advance(self, now: int, coming: Floats) -> Floats:
        """Bring `rest` up to the position `now`, and return the inputs' part in the next steps."""
        places = memory.window(self.rest, self._checkpoint, now)
        y, inputs = self._read(places)
        part = (self._gains[:, None] * _fading_means(np.c_[inputs, coming.T[self.used]])).sum(0)
        self.rest[places] = y - part[: len(y)]
        self.is_sound = bool(abs(part).max() < LARGEST)
        future: Floats = part[len(y) :]
        return future

    def _read(self, places: Ints) -> tuple[Floats, Floats]:
        return self._lines[0, places], self._lines[np.add(self.used, 1)[:, None], places]


def _fading_means(inputs: Floats) -> Floats:
    """From a row an input, a row for each input and span. An absent value holds the last."""
    is_known = np.isfinite(inputs)
    latest = np.maximum.accumulate(is_known * np.arange(inputs.shape[1]), axis=1)
    latest = np.maximum(latest, is_known.argmax(axis=1)[:, None])
    held = np.take_along_axis(inputs, latest, axis=1)
    first = held[:, :1]
    means = [first + lfilter([1 - kept], [1, -kept], held - first) for kept in SPANS / (SPANS + 1)]
    rows: Floats = np.stack(means, axis=1).reshape(-1, inputs.shape[1])
    return np.nan_to_num(rows)


def _fit(y: Floats, means: Floats, cycle: int) -> Floats:
    """The gains. They are found one by one, since a library's solver rounds as the CPU does."""
    lines = np.vstack([y, means])
    changes = lines[:, cycle:] - lines[:, :-cycle]
    changes = np.c_[changes[:, 1:] - WHITENING * changes[:, :-1], PLAIN_SHARE * np.diff(lines)]
    changes = changes[:, np.isfinite(changes[0])]
    sizes = np.maximum(abs(changes).max(axis=1, initial=0), 1e-300)
    changes /= sizes[:, None]
    gram = np.array([(changes * row).sum(axis=1) for row in changes])
    diagonal = gram.diagonal() * (1 + RIDGE / max(changes.shape[1], 1)) + 1e-300
    gains = np.zeros(len(gram))
    for _ in range(SWEEPS):
        for i in range(1, len(gram)):
            gains[i] = 0
            gains[i] = (gram[0, i] - (gram[i] * gains).sum()) / diagonal[i]
    scaled: Floats = gains[1:] * sizes[0] / sizes[1:]
    return scaled
