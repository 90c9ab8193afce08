"""What comes after a stream's last row: the forecast, and the chance of passing a limit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats
from stream_mc.config.horizon import MAX_STEPS, horizon_steps
from stream_mc.config.stream import ForecastSettings
from stream_mc.stream.backtest import HorizonErrors
from stream_mc.stream.batch import Forecast
from stream_mc.stream.inputs import ComingInputs
from stream_mc.stream.kinds import NUMBERS
from stream_mc.stream.stream import Stream

FEWEST_FORECASTS = 5
"""The errors of fewer say too little."""


@dataclass
class Future:
    """The inputs that are known past the last sample."""

    known_ahead: Mapping[str, Floats] = field(default_factory=dict)
    """From the rows that have no value yet."""
    times: Floats | None = None
    """Those of these rows. Without times, they are the next steps."""
    lagged: Mapping[str, float] = field(default_factory=dict)
    """What was measured with the last sample, which bears on the first step."""

    def __len__(self) -> int:
        return max(map(len, self.known_ahead.values()), default=0)

    def steps(self, stream: Stream) -> NDArray[np.int64]:
        """How many steps after the last sample each row lies."""
        if self.times is None or not len(self) or not stream.grid[0]:
            return np.arange(1, len(self) + 1)
        places = np.arange(MAX_STEPS + 2)
        coming = stream.clock.times(stream.clock.state["tick"] + places)
        return np.nan_to_num(np.interp(self.times, coming, places)).round().astype(np.int64)

    def inputs(self, stream: Stream, horizon: int) -> ComingInputs | None:
        if not (self.known_ahead or self.lagged):
            return None
        known = ComingInputs.of_rows(
            self.known_ahead, self.known_ahead, self.steps(stream), horizon
        )
        return ComingInputs(known.planned, self.lagged)


@dataclass
class ChannelForecast:
    """One channel's forecast, and how far to trust it."""

    forecast: Forecast
    errors: HorizonErrors | None
    """Those of earlier forecasts, if the channel had a backtest. They knew the coming inputs."""
    unplanned: int = 0
    """The last steps, for which this forecast does not know them. `errors` leaves those out."""

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        made = self.forecast
        columns = {"time": made.times, "forecast": made.point}
        columns |= {"lower": made.lower, "upper": made.upper}
        return columns if made.chance is None else columns | {"chance": made.chance}


def look_ahead(
    stream: Stream,
    names: Sequence[str],
    horizon: int | str | None,
    settings: ForecastSettings,
    future: Future,
    usual_step: float | None = None,
) -> list[ChannelForecast | None]:
    """The forecast of each channel, or None for one without a sample.

    `names` are what `settings` calls the channels. Without a `horizon`, it reaches as far as the
    future's inputs do, or else as `horizon_steps` has it. A stream that has too few rows to show a
    step takes `usual_step`.
    """
    if usual_step and not stream.grid[0]:
        stream.clock.give_step(usual_step)
    known = min(int(future.steps(stream).max(initial=0)), MAX_STEPS)
    if horizon is None:
        horizon = 1 if stream.is_categorical else known or None
    steps = horizon_steps(horizon, *stream.grid)
    planned = min(known, steps) if stream.known_ahead else steps
    inputs = None if stream.is_categorical else future.inputs(stream, steps)

    def ahead(c: int) -> ChannelForecast:
        model, backtest = stream.channels[c].model, stream.channels[c].backtest
        made = stream.forecast(steps, settings.quantiles, c, inputs)
        if limits := settings.limits(names[c]):
            made.chance = NUMBERS.chance(model, steps, limits, inputs)
        elif settings.has_limits:
            made.chance = np.full(steps, np.nan)
        errors = backtest.errors() if backtest else None
        is_telling = errors and errors.forecasts >= FEWEST_FORECASTS and errors.steps[0] <= planned
        return ChannelForecast(
            made, errors.within(planned) if errors and is_telling else None, steps - planned
        )

    return [ahead(c) if own.model.n_samples else None for c, own in enumerate(stream.channels)]


def check_limits(settings: ForecastSettings, model: object, names: Sequence[str]) -> None:
    """Refuse, before any work, limits that could not be answered."""
    settings.check_limits(has_chances=hasattr(model, "crossing_probability"))
    if unknown := sorted(set(settings.limited_channels) - set(names)):
        raise ValueError(f"there is a limit for {unknown[0]!r}, which is not forecast")
