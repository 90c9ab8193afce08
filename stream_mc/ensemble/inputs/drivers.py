"""Inputs as a regression reads them: in standard deviations, without holes, and filtered.

An absent value is the last one, for as long as the input might have kept it. After that it returns
to what is usual at that phase of the cycle, as fast as its anomalies have faded before.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.ensemble.reading import fences
from stream_mc.kernels.compiler import kernel

SPANS = np.array([2.0, 8.0, 32.0])
"""Of the fading means, in samples."""
LAGS, POLES, SLOTS = 16, 4, 48
PATIENCE = 4
"""An absent value holds for so many times the mean wait between the input's changes."""
LEAK = 0.9999
"""It keeps a plant that integrates from running away."""
UNKNOWN = math.inf
"""A coming value that is not the last one, and of which nothing else is known."""

VALUE, PLANT, DOUBT = 0, len(SPANS) + 1, len(SPANS) + 2
"""The signals of an input, with its fading means after the first. PLANT has passed through the
signal's own dynamics. DOUBT is how far the value may be from the truth, or is from all that were
seen."""

DRIVER = np.dtype(
    [
        ("centre", "f8"),
        ("scale", "f8"),  # the unit of the rest
        ("least", "f8"),
        ("most", "f8"),
        ("is_switch", "i8"),  # it is nearly always at one of those
        ("usual", "f8", (SLOTS,)),
        ("anomaly", "f8"),  # the mean distance from that
        ("kept", "f8"),  # the share of an anomaly that is left after one sample
        ("patience", "f8"),
        # These change as it is read.
        ("last", "f8"),
        ("age", "f8"),
        ("faded", "f8"),
        ("means", "f8", SPANS.shape),
        ("outputs", "f8", (POLES,)),
    ]
)


@dataclass(frozen=True)
class Drivers:
    """Some inputs, as they have been read up to a position."""

    records: Records
    position: int
    period: float
    poles: Floats
    lagged: Floats
    """Their latest signals."""

    @classmethod
    def of(cls, values: Floats, start: int, period: float, holiday: int | None) -> Self:
        """From a row for each input. All `vary`, unless one is that of the holidays."""
        records, period = np.zeros(len(values), DRIVER), max(period, 1.0)
        slots = (start + np.arange(values.shape[1])) % period * SLOTS / period
        for i, row in enumerate(values):
            places = np.flatnonzero(np.isfinite(row))
            if vary(row):
                _describe(records[i], row[places], places, slots[places].astype(np.int64))
            elif i == holiday:
                records[i]["scale"] = records[i]["most"] = records[i]["is_switch"] = 1
        records["age"] = math.inf
        lagged = np.zeros((len(values), DOUBT + 1, LAGS - 1))
        return cls(records, start, period, np.zeros(POLES), lagged)

    def read(self, values: Floats) -> tuple[Floats, Self]:
        """Each input's signals from LAGS - 1 positions before these values, and the next state."""
        records, n = self.records.copy(), values.shape[1]
        signals = np.concatenate([self.lagged, np.empty((len(values), DOUBT + 1, n))], axis=2)
        _read(
            records, np.ascontiguousarray(values), self.position, self.period, self.poles, signals
        )
        lagged = signals[..., n:].copy()
        return signals, replace(self, records=records, position=self.position + n, lagged=lagged)


def vary(values: Floats) -> bool:
    real = values[np.isfinite(values)]
    return bool(len(real) and real.min() < real.max())


def _describe(driver: Record, real: Floats, places: Ints, slots: Ints) -> None:
    real = real.clip(*fences(real))
    shares = (real - real.min()) / (width := np.ptp(real))
    driver["centre"], driver["scale"] = real.min() + shares.mean() * width, shares.std() * width
    z, span = (shares - shares.mean()) / shares.std(), places[-1] - places[0] + 1
    driver["least"], driver["most"] = z.min(), z.max()
    driver["is_switch"] = np.count_nonzero(shares % 1) < len(z) / 10
    driver["usual"] = np.bincount(slots, z, SLOTS) / (np.bincount(slots, minlength=SLOTS) + 1)
    anomalies = z - driver["usual"][slots]
    driver["anomaly"] = abs(anomalies).mean()
    lag = 1  # from one sample to the next, a smooth input seems to keep them for good
    while repeated_share(anomalies, lag) > 0.5:
        lag *= 2
    driver["kept"] = 1 - (1 - repeated_share(anomalies, lag)) / lag * len(z) / span
    driver["patience"] = PATIENCE * span / np.count_nonzero(np.diff(z))


def repeated_share(anomalies: Floats, lag: int = 1) -> float:
    """Their correlation with those so many samples before, or 0."""
    products = (anomalies[lag:] * anomalies[:-lag]).sum()
    return max(float(products / (np.square(anomalies).sum() + 1e-300)), 0.0)


@kernel
def _read(
    drivers: Records, values: Floats, start: int, period: float, poles: Floats, signals: Floats
) -> None:
    """No value counts as further outside the range that was seen than that is wide."""
    for i in range(len(drivers)):
        driver = drivers[i]
        low, high = 2 * driver.least - driver.most, 2 * driver.most - driver.least
        for t in range(values.shape[1]):
            value, doubt, own = driver.last, 0.0, signals[i, :, LAGS - 1 + t]
            driver.age += 1
            driver.faded *= driver.kept * (values[i, t] != UNKNOWN)
            if math.isfinite(values[i, t]):
                value = min(max((values[i, t] - driver.centre) / driver.scale, low), high)
                driver.last, driver.age, driver.faded = value, 0, 1
            elif driver.age > driver.patience or values[i, t] == UNKNOWN:
                usual = driver.usual[min(int((start + t) % period * SLOTS / period), SLOTS - 1)]
                value = usual + (value - usual) * driver.faded
                doubt = driver.anomaly * math.sqrt(1 - driver.faded * driver.faded)
            own[VALUE] = output = value
            own[DOUBT] = doubt + max(value - driver.most, driver.least - value, 0.0) / 2
            for k in range(len(SPANS)):
                driver.means[k] += (value - driver.means[k]) / (SPANS[k] + 1)
                own[1 + k] = driver.means[k]
            for k in range(POLES - 1, -1, -1):
                output += poles[k] * driver.outputs[k]
                driver.outputs[k] = LEAK * driver.outputs[max(k - 1, 0)]
            own[PLANT] = min(max(output, -1e6), 1e6)
            driver.outputs[0] = LEAK * own[PLANT]
