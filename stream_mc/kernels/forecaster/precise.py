"""A linear model without safeguards, which takes over as far as it errs less than the guarded one.

A filtered signal is predicted by large weights that nearly cancel, on features of any size. The
prior, the clipped features and the tables' quick learning, which all pay on other signals, keep
the guarded model from finding those weights.
"""

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.forecaster import linear
from stream_mc.kernels.forecaster.features import FEATURES
from stream_mc.kernels.forecaster.track import OUTLIER
from stream_mc.kernels.lanes import load, store
from stream_mc.kernels.scale import clip

PRIOR_VARIANCE = 100.0
ERROR_RATE = 0.01
FULL_LEAD = 0.25
"""It takes over wholly when its error is smaller by this share."""
IDLE_STRIDE = 7
"""While it has no lead, it learns from one sample in so many."""

PRECISE = np.dtype(
    [
        ("linear", linear.LINEAR_MODEL),
        ("error", "f8"),  # fading means, in scales
        ("guarded_error", "f8"),
    ]
)


@inlined
def _share(model: Record) -> float:
    lead: float = 1 - model.error / model.guarded_error
    return min(lead * (1 / FULL_LEAD), 1.0) if lead > 0 else 0.0


@inlined
def predict(model: Record, out: Record) -> float:
    """The move in units, between the guarded one and its own."""
    store(out.unclipped, load(out.readings, FEATURES) * (1 / out.unit))
    out.precise = clip(linear.predict(model.linear, out.unclipped), OUTLIER)
    return float(out.guarded + _share(model) * (out.precise - out.guarded))


@inlined
def learn(model: Record, made: Record, move: float, turn: int) -> None:
    error = move - made.precise
    if model.error < model.guarded_error or turn % IDLE_STRIDE == 0:
        noise = linear.noise_of(error, made.unit, model.error)
        linear.learn(model.linear, made.unclipped, error, noise, turn)
    guarded_error = min(abs(move - made.guarded) * made.unit, OUTLIER)
    model.error += (min(abs(error) * made.unit, OUTLIER) - model.error) * ERROR_RATE
    model.guarded_error += (guarded_error - model.guarded_error) * ERROR_RATE
