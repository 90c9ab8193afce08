"""One call for many forecasters, which checks its arguments and makes its arrays once."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators.base import StreamForecaster


class Replays(NamedTuple):
    near: Floats
    """The point, each quantile and the surprise of each sample. NaN outside the spans."""
    ahead: Floats
    """The point and each quantile, each of shape (spans, horizon). NaN before a first sample."""
    seen: Ints
    """Each model's `n_samples` after its span."""


def replay_many(
    models: Sequence[StreamForecaster],
    y: Floats,
    spans: Sequence[slice],
    quantiles: Iterable[float],
    horizon: int,
) -> Replays:
    """Each model replays its span of `y` and then forecasts. A model may have several spans."""
    y, levels = validation.samples(y), validation.quantile_levels(quantiles)
    point, chance = np.full((2, len(y)), np.nan)
    bounds = np.full((len(y), len(levels)), np.nan)
    far, far_bounds = np.zeros((len(spans), horizon)), np.zeros((len(spans), horizon, len(levels)))
    counts = []
    for model, at, *coming in zip(models, spans, far, far_bounds, strict=True):
        model._replay(y[at], None, levels, point[at], bounds[at], chance[at])
        counts.append(count := model.n_samples)
        if count:
            model._forecast(None, levels, *coming)
    seen = np.array(counts)
    ahead = np.stack([far, *far_bounds.transpose(2, 0, 1)])
    ahead[:, seen == 0] = np.nan
    return Replays(np.stack([point, *bounds.T, -np.log2(chance)]), ahead, seen)
