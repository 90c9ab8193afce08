"""One key's channel, from its rows to its forecast. Each may be run in another process."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Ints, is_present
from stream_mc._common.holidays import HOLIDAY
from stream_mc.clock import Clock
from stream_mc.clock.grid import Grid
from stream_mc.config import Config
from stream_mc.config.horizon import MAX_STEPS, horizon_steps
from stream_mc.config.stream import ForecastSettings
from stream_mc.ensemble.reading import is_meter
from stream_mc.jobs.readout import Readout
from stream_mc.jobs.streams import watched_names
from stream_mc.recordings import Block, Channel, Recording
from stream_mc.stream import Batch, Engine, Forecast, Stream
from stream_mc.stream.backtest import Backtest, HorizonErrors
from stream_mc.stream.kinds import ComingInputs, kind_for

BATCH_ROWS = 2**20
FEWEST_FORECASTS = 5
"""The errors of fewer say too little."""
FEWEST_SHOWN, HORIZONS_SHOWN = 48, 4


@dataclass
class ChannelForecast:
    """The forecast of one key's channel, with what it takes to show it."""

    name: str
    column: Channel
    forecast: Forecast
    """Its times are seconds or, if the recording has no clock at all, the numbers of its rows."""
    offsets: Floats
    """Of those times from UTC, or NaN."""
    step: float | None
    dated: bool
    errors: HorizonErrors | None = None
    """Those of earlier forecasts, if the channel had a backtest. They knew the coming inputs."""
    unplanned: int = 0
    """The last steps, for which this forecast does not know them. `errors` leaves those out."""
    past_times: Floats = field(default_factory=lambda: np.empty(0))
    past: Floats = field(default_factory=lambda: np.empty(0))
    """The latest samples, with NaN in each gap. Empty if the channel had no backtest."""
    trials: dict[str, Any] = field(default_factory=dict)
    """The columns of `Backtest.rows` with times as origins, and the `offset` of those."""
    aggregate: Forecast | None = None
    is_meter: bool = False
    """Told only if its readings were summed."""
    inputs: list[str] = field(default_factory=list)
    """Those that are known ahead."""

    @property
    def rows(self) -> Forecast:
        """What a table shows."""
        return self.aggregate or self.forecast


@dataclass
class Series:
    """The channels of one key that are learned together."""

    key: Any
    chosen: list[int]
    """Their positions among the recording's."""
    past: list[Block]
    future: Block
    """The rows after the key's last reading."""
    usual_step: float | None
    """For a key that has too few rows to show its own."""


def series_in(recording: Recording, blocks: list[Block], together: bool) -> Iterator[Series]:
    """Channels go by themselves, unless a detector needs them `together`."""
    for group in recording.by_rate() if blocks else ():
        keys, times = list(blocks[group[0]].by_key()), blocks[group[0]].trusted_times
        if len(keys) > (most := recording.max_keys):
            raise ValueError(f"there are over {most:,} keys; raise --max-keys to forecast them all")
        step = recording.usual_step
        if times is not None and keys[1:]:
            step = Grid(np.sort(max((times[rows] for _, rows in keys), key=len)[-4096:])).step
        for key, rows in keys:
            own = {c: blocks[c][rows] for c in group}
            has_reading: Any = np.any([block.present for block in own.values()], axis=0)
            n = len(has_reading) - int(has_reading[::-1].argmax()) if has_reading.any() else 0
            future = own[group[0]][n:]
            if together:
                yield Series(key, group, [block[:n] for block in own.values()], future, step)
            for c, block in () if together else own.items():
                yield Series(key, [c], [_own_rows(block[:n], has_reading[:n])], future, step)


def _own_rows(block: Block, has_reading: Flags) -> Block:
    """Without the rows of other channels, if this one's readings stand through them."""
    is_own = block.present | ~has_reading
    if block.times is None or block.values.dtype == object or is_own.all():
        return block
    clock = Clock()
    clock.survey(block.values[None, is_own], block.times[is_own])
    return block[np.flatnonzero(is_own)] if clock.state["is_uneven"] else block


class SeriesForecaster:
    def __init__(
        self,
        series: Series,
        stream: Stream,
        recording: Recording,
        config: Config,
        readout: Readout,
    ) -> None:
        """It keeps only what it needs of the recording, which is too large to send."""
        self.stream, self._series, self._settings = stream, series, config.forecast
        self._holidays = config.time.holidays
        readout.check(stream)
        self._readout = readout
        self._columns = [recording.channels[c] for c in series.chosen]
        self._zone, self._dated, self._numbering = (
            recording.zone,
            recording.dated,
            recording.numbering,
        )
        stream.clock.state["keeps_to_wall"] |= (recording.resampled or 0) > 3600

    def run(
        self, backtests: int, keeps_stream: bool
    ) -> tuple[list[ChannelForecast | None], Stream | None, str]:
        """Each channel's forecast if it has a sample, the stream to save, and `Clock.holding`."""
        stream, series = self.stream, self._series
        if not stream.is_categorical:
            horizon = self._settings.horizon or (len(series.future) if stream.known_ahead else 0)
            for channel in stream.channels[:backtests]:
                channel.backtest = Backtest(horizon or None)
        self._learn()
        kept = deepcopy(stream) if keeps_stream else None
        if series.usual_step and not (stream.clock.state["pace"] or stream.clock.step):
            stream.clock.give_step(series.usual_step)
        stream.regrid()
        channels = enumerate(stream.channels)
        made = [self._forecast(c) if own.model.n_samples else None for c, own in channels]
        return made, kept, stream.clock.holding

    def _learn(self) -> None:
        stream, blocks, kind = self.stream, self._series.past, kind_for(self.stream.model)
        engine: Engine[str, SeriesForecaster] = Engine(
            lambda key: self,
            ForecastSettings(coverage=self._settings.coverage),
            max_keys=1,
            alarms=bool(stream.detector),
            zone=self._zone,
            holidays=self._holidays,
        )
        for start in range(0, len(blocks[0]), BATCH_ROWS):
            parts = [block[start : start + BATCH_ROWS] for block in blocks]
            values: Any = np.array(
                [np.where(b.present, b.values, kind.blank) for b in parts], kind.dtype
            )
            batch = Batch(values, parts[0].trusted_times, parts[0].offsets, parts[0].inputs)
            batch.channels, batch.watched = watched_names(self._columns), parts[0].measured
            if batch.times is not None and not stream.is_categorical:
                stream.clock.survey(values, batch.times)
            list(engine.process(batch))

    def _forecast(self, c: int) -> ChannelForecast:
        stream, asked, learner = self.stream, self._settings, self.stream.channels[c]
        steps = self._future_steps() if stream.known_ahead else np.empty(0, np.int64)
        known = min(max(int(steps.max(initial=0)), self._planned_steps()), MAX_STEPS)
        usual = 1 if stream.is_categorical else known % MAX_STEPS or None
        n = horizon_steps(asked.horizon or usual, *stream.grid)
        limits, inputs = asked.limits(self._columns[c].name), self._inputs(steps, n)
        levels, futures = self._readout.levels(asked), self._readout.futures
        made = stream.forecast(n, levels, c, inputs, limits, self._zone, futures, self._holidays)
        if asked.has_limits and not limits:
            made.chance = np.full(n, np.nan)
        if self._series.future.times is None:
            made.times = self._times(np.arange(1.0, n + 1))

        aggregate, made.futures = self._readout.total(made, learner.model, levels, limits), None
        timing: Any = stream.offsets_of(made.times, self._zone), stream.grid[0], self._dated
        found = ChannelForecast(learner.name, self._columns[c], made, *timing)
        named = {
            *(stream.known_ahead or ()),
            *stream.plan.tracks,
            *[HOLIDAY] * bool(self._holidays),
        }
        found.aggregate, found.inputs = aggregate, sorted(named)
        if self._readout.aggregate == "sum":
            past = learner.model.past()[0]
            found.is_meter = is_meter(past[np.isfinite(past)])
        planned = min(known, n) if stream.known_ahead or stream.plan else n
        found.unplanned = n - planned
        if learner.backtest:
            errors = learner.backtest.errors()
            if errors and errors.forecasts >= FEWEST_FORECASTS and errors.steps[0] <= planned:
                found.errors = errors.within(planned)
            back, found.past = learner.backtest.recent(max(HORIZONS_SHOWN * n, FEWEST_SHOWN))
            found.past_times, trials = self._times(back), learner.backtest.rows()
            trials["origin"] = self._times(trials["origin"])
            trials["offset"] = stream.offsets_of(trials["origin"], self._zone)
            found.trials = {name: own[trials["step"] <= planned] for name, own in trials.items()}
        return found

    def _inputs(self, steps: Ints, horizon: int) -> ComingInputs | None:
        """Those of the rows that lie so many steps on, and those measured with the last reading."""
        measured, names = self._series.past[0].measured, self.stream.known_ahead or []
        if not measured or self.stream.is_categorical:
            return None
        given = {name: self._series.future.inputs[name] for name in names}
        lagged = {name: x[-1] for name, x in measured.items() if name not in names and len(x)}
        return ComingInputs(ComingInputs.of_rows(given, names, steps, horizon).planned, lagged)

    def _times(self, steps: Floats) -> Floats:
        """Those of the places so many steps after the last reading."""
        if self._series.future.times is not None:
            return self.stream.clock.times(self.stream.clock.state["tick"] + steps)
        first, step = self._numbering
        if (first, step) == (0, 1):
            step = self.stream.grid[0] or 1
        return np.asarray(first + (len(self._series.past[0]) - 1 + steps) * step)

    def _planned_steps(self) -> int:
        """Up to the last for which the plan has an input."""
        if not self.stream.plan:
            return 0
        inputs = self.stream.foreseen(self.stream.clock.upcoming(MAX_STEPS), self._zone, None)
        return max(int(np.flatnonzero(is_present(x)).max(initial=-1)) + 1 for x in inputs.values())

    def _future_steps(self) -> Ints:
        """How many steps after the last reading each of the later rows lies."""
        future, steps = self._series.future, np.arange(MAX_STEPS + 2.0)
        if future.times is None or not len(future) or not self.stream.grid[0]:
            return np.arange(1, len(future) + 1)
        found = np.interp(future.times, self._times(steps), steps)
        return np.array(np.nan_to_num(found).round(), np.int64)
