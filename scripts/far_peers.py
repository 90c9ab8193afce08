"""The forecasters of `benchmark_ahead.py`. Each gives the points and deciles of a case."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats

DECILES = np.arange(1, 10) / 10
CONTEXT = 2048
"""The samples that a peer is given. Ours keeps as many as its default size allows."""

Paths = tuple[Floats, Floats | None]


@dataclass
class Case:
    name: str
    y: Floats
    horizon: int
    day: int | None
    origins: list[int]

    @property
    def truth(self) -> Floats:
        return np.array([self.y[t : t + self.horizon] for t in self.origins])

    @property
    def contexts(self) -> list[Floats]:
        return [self.y[max(t - CONTEXT, 0) : t] for t in self.origins]


def markov(case: Case) -> Paths:
    from stream_mc import MarkovForecaster

    model, made = MarkovForecaster(), []
    for learned, t in zip([0, *case.origins], case.origins, strict=False):
        model.replay(case.y[learned:t])
        made.append(model.forecast_with_quantiles(case.horizon, DECILES))
    points, deciles = map(np.array, zip(*made, strict=True))
    return points, deciles


@cache
def pipeline() -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2")


def chronos(case: Case) -> Paths:
    """One forecast a call, as a live feed would ask."""
    levels, deciles = DECILES.tolist(), []
    for past in case.contexts:
        (made,), _ = pipeline().predict_quantiles([past.astype("f4")], case.horizon, levels)
        deciles.append(made[0].numpy())
    return np.array(deciles)[..., 4], np.array(deciles)


def _statistical(model: Any, case: Case) -> Paths:
    sides = [f"lo-{n}" for n in (80, 60, 40, 20)] + ["mean"] + [f"hi-{n}" for n in (20, 40, 60, 80)]
    made = [model.forecast(past, case.horizon, level=[20, 40, 60, 80]) for past in case.contexts]
    deciles = np.array([np.column_stack([one[side] for side in sides]) for one in made])
    return deciles[..., 4], deciles


def mstl(case: Case) -> Paths:
    """Told the day and, if two fit into its context, the week."""
    from statsforecast.models import MSTL

    periods = [n * case.day for n in (1, 7) if 2 * n * case.day < len(case.contexts[0])]
    return _statistical(MSTL(periods), case)


def ets(case: Case) -> Paths:
    """Told the day. It has one season at most."""
    from statsforecast.models import AutoETS

    return _statistical(AutoETS(case.day or 1), case)


def _repeat(case: Case, lag: int) -> Paths:
    return np.array([np.resize(case.y[t - lag : t], case.horizon) for t in case.origins]), None


def median(case: Case) -> Paths:
    return np.array([np.full(case.horizon, np.median(y[-1024:])) for y in case.contexts]), None


FORECASTERS = {"MarkovForecaster": markov, "Chronos-2": chronos, "MSTL": mstl, "AutoETS": ets}
RULES = {
    "Last value": lambda case: _repeat(case, 1),
    "Median of the last 1,024": median,
    "Yesterday": lambda case: _repeat(case, case.day),
    "Last week": lambda case: _repeat(case, 7 * case.day),
}
