"""Learning recordings to their ends, and forecasting what comes after."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Ints
from stream_mc._common.durations import DAY, MONTH
from stream_mc._common.printing import also, printable
from stream_mc.clock import Clock
from stream_mc.clock.grid import Grid
from stream_mc.clock.zones import in_zone, offsets_at, zones_with
from stream_mc.config import Config
from stream_mc.config.horizon import MAX_STEPS, horizon_steps
from stream_mc.config.stream import ForecastSettings
from stream_mc.jobs.cores import run_all
from stream_mc.jobs.streams import StreamMaker, prefixes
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


@dataclass
class _Series:
    """The channels of one key that are learned together. It may be run in another process."""

    stream: Stream
    columns: list[Channel]
    past: Batch
    future: Block
    """The rows after the key's last reading."""
    settings: ForecastSettings
    zone: tzinfo | None
    usual_step: float | None
    """For a key that has too few rows to show its own."""
    numbering: tuple[float, float]
    dated: bool
    backtests: int
    is_kept: bool

    def __call__(self) -> tuple[list[ChannelForecast | None], Stream | None, str]:
        """Each channel's forecast if it has a sample, the stream if it is kept, and its grid."""
        stream, past, asked = self.stream, self.past, self.settings
        is_planned = stream.known_ahead and len(self.future)
        if not stream.is_categorical:
            for channel in stream.channels[: max(self.backtests, 0)]:
                channel.backtest = Backtest(asked.horizon or is_planned or None)
            if past.times is not None:
                stream.clock.survey(past.values, past.times)
        engine: Engine[str, _Series] = Engine(
            lambda key: self,
            ForecastSettings(coverage=asked.coverage),
            max_keys=1,
            alarms=bool(stream.detector),
            zone=self.zone,
        )
        for start in range(0, len(past), BATCH_ROWS):
            rows = np.arange(start, min(start + BATCH_ROWS, len(past)))
            list(engine.process(past if len(rows) == len(past) else past.take(rows)[0]))
        kept = deepcopy(stream) if self.is_kept else None
        if self.usual_step and not stream.clock.state["pace"] and not stream.clock.step:
            stream.clock.give_step(self.usual_step)
        stream.regrid()
        made = [
            self._forecast(c) if own.model.n_samples else None
            for c, own in enumerate(stream.channels)
        ]
        return made, kept, stream.clock.holding

    def _forecast(self, c: int) -> ChannelForecast:
        stream, asked, learner = self.stream, self.settings, self.stream.channels[c]
        rows = self._future_steps() if stream.known_ahead else np.empty(0, np.int64)
        known = min(int(rows.max(initial=0)), MAX_STEPS)
        n = horizon_steps(
            asked.horizon or (1 if stream.is_categorical else known or None), *stream.grid
        )
        planned, inputs = min(known, n) if stream.known_ahead else n, None
        if self.past.inputs and not stream.is_categorical:
            names = stream.known_ahead or []
            given = {name: self.future.inputs[name] for name in names}
            lagged = {
                n: float(x[-1]) for n, x in self.past.watched.items() if n not in names and len(x)
            }
            inputs = ComingInputs(ComingInputs.of_rows(given, names, rows, n).planned, lagged)
        limits = asked.limits(self.columns[c].name)
        made = stream.forecast(n, asked.quantiles, c, inputs, limits, self.zone)
        if asked.has_limits and not limits:
            made.chance = np.full(n, np.nan)
        if self.past.times is None:
            made.times = self._times(np.arange(1.0, n + 1))

        state = stream.clock.state
        offsets: Any = np.full(n, state["offset"] if state["has_offset"] else np.nan)
        offsets = in_zone(self.zone, made.times, offsets)
        found = ChannelForecast(
            learner.name, self.columns[c], made, offsets, stream.grid[0], self.dated
        )
        found.unplanned = n - planned
        if learner.backtest:
            errors = learner.backtest.errors()
            if errors and errors.forecasts >= FEWEST_FORECASTS and errors.steps[0] <= planned:
                found.errors = errors.within(planned)
            back, found.past = learner.backtest.recent(max(HORIZONS_SHOWN * n, FEWEST_SHOWN))
            found.past_times = self._times(back)
        return found

    def _times(self, steps: Floats) -> Floats:
        """Those of the places so many steps after the last row."""
        if self.past.times is not None:
            return self.stream.clock.times(self.stream.clock.state["tick"] + steps)
        first, step = self.numbering
        if (first, step) == (0, 1):
            step = self.stream.grid[0] or 1
        return np.asarray(first + (len(self.past) - 1 + steps) * step)

    def _future_steps(self) -> Ints:
        """How many steps after the last reading each of the later rows lies."""
        times = self.future.times
        if times is None or not len(times) or not self.stream.grid[0]:
            return np.arange(1, len(self.future) + 1)
        steps = np.arange(MAX_STEPS + 2.0)
        return np.array(
            np.nan_to_num(np.interp(times, self._times(steps), steps)).round(), np.int64
        )


class ForecastJob:
    def __init__(
        self, recordings: Sequence[Recording], config: Config, streams: StreamMaker | None = None
    ) -> None:
        self.recordings, self.config = recordings, config
        self.streams = streams or StreamMaker(config)
        self.streams.check(recordings)
        self.forecasts: list[ChannelForecast] = []
        self.kept: list[Stream] = []
        self.notes: list[str] = []
        """What was done, and what was amiss, beside the recordings' own notes."""
        self._sources: list[tuple[Recording, int, Any]] = []
        """The recording, the channel and the key of each forecast."""

    def run(
        self,
        backtests: int = 0,
        keeps_streams: bool = False,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """The first so many channels get `backtests`."""
        wholes = [recording.whole() for recording in self.recordings]
        plans = [
            (recording, prefix, blocks, *own)
            for recording, prefix, blocks in zip(
                self.recordings, prefixes(self.recordings), wholes, strict=True
            )
            for own in self._plan(recording, blocks)
        ]

        def series() -> Iterator[_Series]:
            left = backtests
            for recording, prefix, blocks, key, chosen, rows, future, usual_step in plans:
                stream = self.streams.start(recording, chosen, key, prefix)
                stream.clock.state["keeps_to_wall"] |= (recording.resampled or 0) > 3600
                columns = [recording.channels[c] for c in chosen]
                names = self.streams.watched(recording, columns)[0]
                past = _batch([blocks[c][rows] for c in chosen], names, stream)
                about = recording.zone, usual_step, recording.numbering(), recording.dated
                later = blocks[chosen[0]][future]
                yield _Series(
                    stream, columns, past, later, self.config.forecast, *about, left, keeps_streams
                )
                left -= len(chosen)

        dead, grids = [], Counter[str]()
        for (recording, _, _, key, chosen, *_), (made, kept, grid) in zip(
            plans, run_all(series(), len(plans), workers, progress), strict=True
        ):
            self.kept += [kept] if kept else []
            grids[grid] += bool(grid)
            for c, own in zip(chosen, made, strict=True):
                if own:
                    self.forecasts.append(own)
                    self._sources.append((recording, c, key))
                else:
                    dead.append(_describe(recording, c, key))
        self.notes += [f"In {n:,} series, {grid}" for grid, n in grids.most_common(3) if n]
        if not self.forecasts:
            names = ", ".join(recording.name for recording in self.recordings)
            raise ValueError(f"there is no sample in {names} to forecast from")
        if dead:
            self.notes.append(f"No reading, and so no forecast: {dead[0]}{also(dead[1:], 20)}.")
        self._note_unknown_zones()

    def table(self, form: str, has_channels: bool, has_errors: bool = False) -> dict[Any, Any]:
        """The rows of all forecasts, as columns."""
        parts = [_columns(own) | (_errors(own) if has_errors else {}) for own in self.forecasts]
        table: dict[Hashable, Any] = {
            name: np.concatenate([own[name] for own in parts]) for name in parts[0]
        }
        owners = np.arange(len(parts)).repeat([len(own["time"]) for own in parts])
        first = min(self.recordings, key=lambda recording: recording.dated)
        offsets = np.concatenate([own.offsets for own in self.forecasts])
        table["time"] = first.stamps(table["time"], offsets, form)

        def repeated(cells: Iterator[Any]) -> Any:
            return np.fromiter(cells, object)[owners]

        if has_channels:
            table["channel"] = repeated(recording.labels[c] for recording, c, _ in self._sources)
        if len(self.recordings) > 1:
            table["file"] = repeated(recording.name for recording, *_ in self._sources)
        for name, keys in first.key_columns(repeated(key for *_, key in self._sources)).items():
            is_taken = name in table or (isinstance(name, str) and name.isdecimal())
            if is_taken and "key" in table:
                raise ValueError(
                    f"the key {name!r} has the name of a column of the result; rename it"
                )
            table["key" if is_taken else name] = keys
        return table

    def _plan(
        self, recording: Recording, blocks: list[Block]
    ) -> Iterator[tuple[Any, list[int], slice | Ints, slice | Ints, float | None]]:
        """For each series: its key, its channels, its rows, those after, and the others' step."""
        ended = []
        for group in recording.by_rate() if blocks else ():
            first, present = blocks[group[0]], np.array([blocks[c].present for c in group])
            keys, times = list(first.by_key()), first.trusted_times
            if len(keys) > recording.max_keys:
                most = recording.max_keys
                raise ValueError(
                    f"there are over {most:,} keys; raise --max-keys to forecast them all"
                )
            usual_step = recording.usual_step
            if times is not None and keys[1:]:
                longest = max((times[rows] for _, rows in keys), key=len)
                usual_step = Grid(np.sort(longest[-4096:])).step
            if first.offsets is not None and times is not None and not recording.zone:
                recording.zone = _likeliest_zone(times[keys[0][1]], first.offsets[keys[0][1]])
            for key, at in keys:
                has_reading: Any = present[:, at].any(axis=0)
                n = len(has_reading) - int(has_reading[::-1].argmax()) if has_reading.any() else 0
                rows, future = (
                    (at[:n], at[n:]) if isinstance(at, np.ndarray) else (slice(n), slice(n, None))
                )
                if 0 < n < len(has_reading) and not recording.known_ahead:
                    ended.append((len(has_reading) - n, first[rows][-1:]))
                for own in [range(len(group))] if self.streams.alarms else np.c_[: len(group)]:
                    mine = _own_rows(
                        blocks[group[own[0]]], rows, present[own].any(axis=0), has_reading[:n]
                    )
                    yield key, [group[c] for c in own], mine, future, usual_step
        if ended:
            count, last = max(ended, key=lambda own: own[0])
            since = "" if last.times is None else f", that of {recording.when(last, 0)},"
            self.notes.append(
                f"The forecast starts after the last reading of {recording.name}{since} which "
                f"{count:,} rows without one follow."
            )

    def _note_unknown_zones(self) -> None:
        for own, (recording, *_) in zip(self.forecasts[:1], self._sources, strict=False):
            times, offsets = own.forecast.times[[0, -1]], own.offsets[[0, -1]]
            if not recording.zone and abs(offsets[0]) > 0 and (own.step or DAY) < DAY:
                zones = zones_with(times[:1], offsets[:1])
                if any(offsets_at(zone, times)[1] != offsets[1] for zone in zones):
                    self.notes.append(
                        "Some places with these times' offset change their clocks during the "
                        "forecast. If yours does, name it, as in --zone Europe/Oslo."
                    )


def _own_rows(
    block: Block, rows: slice | Ints, is_present: Any, has_reading: Flags
) -> slice | Ints:
    """Without the rows of other channels, if this one's readings stand through them."""
    is_own = is_present[rows] | ~has_reading
    if block.times is None or block.values.dtype == object or is_own.all():
        return rows
    own, clock = np.arange(len(block))[rows][is_own], Clock()
    clock.survey(block.values[None, own], block.times[own])
    return own if clock.state["is_uneven"] else rows


def _batch(blocks: list[Block], names: list[str], stream: Stream) -> Batch:
    first, kind = blocks[0], kind_for(stream.model)
    values: Any = np.array(
        [np.where(own.present, own.values, kind.blank) for own in blocks], kind.dtype
    )
    timing = first.trusted_times, first.offsets
    return Batch(values, *timing, first.inputs, channels=names, watched=first.measured)


def _likeliest_zone(times: Floats, offsets: Floats) -> tzinfo | None:
    """If the offset has changed: a zone that did so too, and goes on as most of those do."""
    known = np.isfinite(times + offsets)
    if len(np.unique(offsets[known])) < 2:
        return None
    year = times[known][-1] + np.arange(25) * MONTH / 2
    futures = {zone: offsets_at(zone, year).tobytes() for zone in zones_with(times, offsets)}
    votes = Counter(futures.values())
    return max(futures, key=lambda zone: votes[futures[zone]], default=None)


def _describe(recording: Recording, c: int, key: Any) -> str:
    cells = [own[0] for own in recording.key_columns(np.array([key], object)).values()]
    names = [recording.labels[c]] * (len(recording.labels) > 1 or not cells)
    return printable(":".join(map(str, names + cells)), 60)


def _columns(outcome: ChannelForecast) -> dict[str, Any]:
    made = outcome.forecast
    columns = {"time": made.times, "forecast": made.point, "lower": made.lower, "upper": made.upper}
    return columns if made.chance is None else columns | {"chance": made.chance}


def _errors(outcome: ChannelForecast) -> dict[str, Any]:
    steps, errors = np.arange(1, len(outcome.forecast.point) + 1), outcome.errors
    own, rule = (
        np.interp(steps, errors.steps, getattr(errors, name), right=np.nan)
        if errors
        else steps * np.nan
        for name in ("error", "rule_error")
    )
    return {"error": own, "rule": np.full(len(steps), errors and errors.rule), "rule_error": rule}
