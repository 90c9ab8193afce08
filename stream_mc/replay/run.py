"""One stream's passage through a recording, and the totals that come of it."""

from collections import deque
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Ints
from stream_mc.config.stream import ForecastSettings
from stream_mc.recordings.recording import Block
from stream_mc.recordings.source import Channel
from stream_mc.stream import Predictions, Stream
from stream_mc.stream.tally import Tally

MAX_EPISODES = 10_000
FORECAST_COLUMNS = ("forecast_time", "forecast", "forecast_lower", "forecast_upper")


@dataclass(frozen=True)
class Episode:
    index: int
    time: float
    """In seconds, or NaN if the recording has neither times nor a rate."""
    score: float
    evidence: str


class Run:
    def __init__(
        self, name: str, channel: Channel, stream: Stream, forecast: ForecastSettings
    ) -> None:
        self.name, self.channel, self.stream = name, channel, stream
        self.samples = self.missing = self.alarms = 0
        self.tally = Tally()
        self.episodes: list[Episode] = []
        self.started_over = False
        self.clock_before = copy(stream.clock)
        self.counters_before = stream.model.counters
        self.ahead_scored, self.ahead_error, self.ahead_baseline_error = 0, 0.0, 0.0
        """Totals for the forecasts at the horizon."""
        self._forecast = forecast
        self._has_seen_time = self._blanks_yield = False
        self._last_blank = np.nan
        self._awaited: deque[tuple[int, float, float]] = deque()

    def process(self, block: Block, index: Ints) -> tuple[Predictions, dict[str, NDArray[Any]]]:
        """Predict and learn a block, whose rows have these numbers. Give the output's columns."""
        times = None if block.times is None else self._placed(block, block.times)
        block = Block(block.values, times, block.inputs)
        if self._forecast.horizon == 1:
            made, ahead = self._predict(block), {}
        else:
            steps = [self._predict_ahead(block[i : i + 1]) for i in range(len(block))]
            made = Predictions.join([step[0] for step in steps])
            ahead = dict(zip(FORECAST_COLUMNS, np.array([s[1] for s in steps]).T, strict=True))
        self.samples += len(block)
        self.missing += len(block) - int(block.present.sum())
        columns = {
            "value": block.values,
            "prediction": made.point,
            **{
                name: array
                for name in ("lower", "upper", "surprise", "late", "score", "alarm", "evidence")
                if (array := getattr(made, name)) is not None
            },
        }
        if made.alarm is not None:
            self._list_episodes(columns, index, times)
        return made, columns | ahead

    def _placed(self, block: Block, times: Floats) -> Floats:
        """The times for the clock. On a grid, a garbled line must not take the next one's place.

        Nor may rows without a value, once one has shared its step with a sample that followed.
        """
        clock, known = self.stream.clock, np.isfinite(times)
        if not self._has_seen_time and known.any():
            self._has_seen_time = True
            self.started_over = clock.start_over(float(times[known.argmax()]))
        if clock.step is None:
            return times
        present = block.present
        blanks = np.fmax.accumulate(np.r_[self._last_blank, np.where(present, np.nan, times)])
        self._last_blank = blanks[-1]
        self._blanks_yield |= bool((present & (abs(times - blanks[1:]) < clock.step / 2)).any())
        has_begun = np.logical_or.accumulate(present) | (clock.origin is not None)
        takes_place = present | (known & has_begun & (not self._blanks_yield))
        if takes_place.all():
            return times
        start = np.nan if clock.origin is None else clock.latest
        latest = np.fmax.accumulate(np.r_[start, np.where(takes_place, times, np.nan)])
        return np.where(takes_place, times, latest[1:])

    def _predict(self, block: Block) -> Predictions:
        made = self.stream.process(
            block.values, block.times, block.inputs or None, quantiles=self._forecast.quantiles
        )
        self.tally.add(block.values, made)
        return made

    def _predict_ahead(self, sample: Block) -> tuple[Predictions, list[float]]:
        """Take one sample, score the forecast that was made for it, and forecast from it."""
        made, clock, value = self._predict(sample), self.stream.clock, float(sample.values[0])
        while self._awaited and self._awaited[0][0] <= clock.tick:
            tick, point, last = self._awaited.popleft()
            if tick == clock.tick and np.isfinite(value):
                self.ahead_scored += 1
                self.ahead_error += abs(value - point)
                self.ahead_baseline_error += abs(value - last)
        if self.tally.last is None:
            return made, [np.nan] * len(FORECAST_COLUMNS)
        horizon = self._forecast.horizon
        coming = self.stream.forecast(horizon, self._forecast.quantiles)
        if not made.late[0]:
            self._awaited.append(
                (clock.tick + horizon, float(coming.point[-1]), float(self.tally.last))
            )
        time = np.nan if coming.times is None else coming.times[-1]
        return made, [time, coming.point[-1], coming.lower[-1], coming.upper[-1]]

    def _list_episodes(
        self, columns: dict[str, NDArray[Any]], index: Ints, times: Floats | None
    ) -> None:
        rows = np.flatnonzero(columns["alarm"])
        self.alarms += len(rows)
        for i in rows[: MAX_EPISODES - len(self.episodes)]:
            time = index[i] / (self.channel.rate or np.nan) if times is None else times[i]
            score, evidence = float(columns["score"][i]), columns["evidence"][i]
            self.episodes.append(Episode(int(index[i]), float(time), score, evidence))
