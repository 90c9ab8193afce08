"""The paper's experiment on any signal, with repeating the last value and the default model."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_mc._common.arrays import Flags, Floats
from stream_mc.config import Config
from stream_mc.data import ECG_RATE
from stream_mc.estimators.base import StreamForecaster
from stream_mc.estimators.binned import BinnedMarkovForecaster
from stream_mc.estimators.bins import Bins
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.jobs.series import ChannelForecast
from stream_mc.recordings import Channel
from stream_mc.stream import Stream
from stream_mc.stream.backtest import Backtest

BINS, ORDER = 34, 2
"""The paper's settings."""

STOP, AHEAD, BEHIND = 260.2, 0.6, 3.4
"""In seconds. The moment was picked as a clear example, so the errors of others go with it."""


@dataclass(frozen=True)
class Contender:
    """One predictor's pass over the signal. Each array starts at the second sample."""

    name: str
    point: Floats
    error: Floats
    """In the signal's unit."""
    deviation: Floats
    """In bins. Its mean is the paper's MAD, equation 8."""
    samples_a_second: float | None = None


@dataclass(frozen=True)
class Comparison:
    """Each array starts at the second sample, the first that can be predicted."""

    signal: Floats
    bins: Bins
    unseen: Flags
    """The samples whose regression vector had not occurred before."""
    last_value: Contender
    bare_chain: Contender
    smoothed_chain: Contender
    forecaster: Contender

    @property
    def runs(self) -> tuple[Contender, ...]:
        return self.last_value, self.bare_chain, self.smoothed_chain, self.forecaster

    @classmethod
    def on(cls, y: Floats) -> Self:
        """Replay a signal that has no missing sample, with the bins spread over its range."""
        bins = Bins.checked(y.min(), y.max(), BINS)
        symbols = bins.symbols(y)

        def scored(
            name: str, point: Floats, symbol: Floats, speed: float | None = None
        ) -> Contender:
            return Contender(name, point, abs(y[1:] - point), abs(symbols[1:] - symbol), speed)

        def chain(name: str, bandwidth: float | None) -> Contender:
            model = BinnedMarkovForecaster(bins.low, bins.high, BINS, ORDER, bandwidth)
            point, speed = _replay(model, y)
            return scored(name, point, np.interp(point, bins.centres, range(BINS)), speed)

        def real_valued(name: str, point: Floats, speed: float | None = None) -> Contender:
            return scored(name, point, bins.symbols(point).astype(np.float64), speed)

        vectors = sliding_window_view(symbols[:-1], ORDER)
        unseen = np.zeros(len(y), np.bool_)
        unseen[ORDER + np.unique(vectors, axis=0, return_index=True)[1]] = True
        return cls(
            y[1:],
            bins,
            unseen[1:],
            real_valued("Repeat the last value", y[:-1]),
            chain("Chain, no neighbours", None),
            chain("Chain with neighbours", 3.0),
            real_valued("MarkovForecaster", *_replay(MarkovForecaster(), y)),
        )


def _replay(model: StreamForecaster, y: Floats) -> tuple[Floats, float]:
    model.clone().replay(y[:5000])  # so that loading the kernels is not timed
    start = time.perf_counter()
    point = model.replay(y).point
    return point[1:], len(y) / (time.perf_counter() - start)


def next_beat(ecg: Floats) -> tuple[ChannelForecast, Floats]:
    """The forecast of a model that has seen nothing after STOP, and the samples that came."""
    stop, horizon, behind = (round(length * ECG_RATE) for length in (STOP, AHEAD, BEHIND))
    config, times = Config(), np.arange(len(ecg)) / ECG_RATE
    stream = Stream.from_config(config)
    stream.channels[0].backtest = backtest = Backtest(horizon)
    stream.process(ecg[:stop], quantiles=config.forecast.quantiles)
    past, coming = slice(stop - behind, stop), slice(stop, stop + horizon)
    made = replace(stream.forecast(horizon, config.forecast.quantiles), times=times[coming])
    about = "ECG", Channel("ECG", ECG_RATE, "mV"), made, made.times * np.nan, 1 / ECG_RATE, False
    return ChannelForecast(*about, backtest.errors(), 0, times[past], ecg[past]), ecg[coming]
