"""The demo's forecast: the bundled ECG, stopped between two beats."""

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.config import Config
from stream_mc.data import ECG_RATE
from stream_mc.recordings import Channel
from stream_mc.replay.forecasting import ColumnForecast
from stream_mc.stream import Stream
from stream_mc.stream.ahead import Future, look_ahead
from stream_mc.stream.backtest import Backtest

STOP, AHEAD, BEHIND = 260.2, 0.6, 3.4
"""In seconds. The moment was picked as a clear example, so the errors of others go with it."""


def next_beat(ecg: Floats) -> tuple[ColumnForecast, Floats]:
    """The forecast of a model that has seen nothing after STOP, and the samples that came."""
    stop, horizon, behind = (round(length * ECG_RATE) for length in (STOP, AHEAD, BEHIND))
    config, times = Config(), np.arange(len(ecg)) / ECG_RATE
    stream = Stream.from_config(config)
    stream.channels[0].backtest = Backtest(horizon)
    stream.process(ecg[:stop], quantiles=config.forecast.quantiles)
    (ahead,) = look_ahead(stream, ["ECG"], horizon, config.forecast, Future())
    assert ahead
    past, coming = slice(stop - behind, stop), slice(stop, stop + horizon)
    ahead.forecast.times = times[coming]
    about = "ECG", "", Channel("ECG", ECG_RATE, "mV"), "", ahead, 1 / ECG_RATE, False, None
    return ColumnForecast(*about, times[past], ecg[past]), ecg[coming]
