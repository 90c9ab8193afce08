"""Learning recordings to their ends, and forecasting what comes after."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import tzinfo
from functools import partial
from typing import Any

import numpy as np

from stream_mc._common.durations import DAY, MONTH
from stream_mc._common.printing import also, printable
from stream_mc.clock.zones import offsets_at, zones_with
from stream_mc.config import Config
from stream_mc.jobs.cores import run_all
from stream_mc.jobs.readout import Readout
from stream_mc.jobs.series import ChannelForecast, Series, SeriesForecaster, series_in
from stream_mc.jobs.streams import StreamMaker, prefixes
from stream_mc.recordings import Block, Recording
from stream_mc.stream import Stream


class ForecastJob:
    def __init__(
        self,
        recordings: Sequence[Recording],
        config: Config,
        streams: StreamMaker | None = None,
        readout: Readout | None = None,
    ) -> None:
        self.recordings, self.config, self.readout = recordings, config, readout or Readout()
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
        found = [
            (recording, prefix, series)
            for recording, prefix in zip(self.recordings, prefixes(self.recordings), strict=True)
            for series in self._series_in(recording)
        ]

        def jobs() -> Iterator[Callable[[], Any]]:
            """Each makes its model only when it is due."""
            left = backtests
            for recording, prefix, series in found:
                stream = self.streams.start(recording, series.chosen, series.key, prefix)
                forecaster = SeriesForecaster(series, stream, recording, self.config, self.readout)
                yield partial(forecaster.run, left, keeps_streams)
                left = max(left - len(series.chosen), 0)

        dead, grids, done = [], Counter[str](), run_all(jobs(), len(found), workers, progress)
        for (recording, _, series), (made, kept, grid) in zip(found, done, strict=True):
            self.kept += [kept] if kept else []
            grids[grid] += bool(grid)
            for c, own in zip(series.chosen, made, strict=True):
                if own:
                    self.forecasts.append(own)
                    self._sources.append((recording, c, series.key))
                else:
                    dead.append(_describe(recording, c, series.key))
        self.notes += [f"In {n:,} series, {grid}" for grid, n in grids.most_common(3) if n]
        if not self.forecasts:
            names = ", ".join(recording.name for recording in self.recordings)
            raise ValueError(f"there is no sample in {names} to forecast from")
        if dead:
            self.notes.append(f"No reading, and so no forecast: {dead[0]}{also(dead[1:], 20)}.")
        if meters := [printable(own.name, 60) for own in self.forecasts if own.is_meter]:
            self.notes.append(
                f"{meters[0]}{also(meters[1:], 20)} only rises, like a meter's running total. For "
                "what it adds, use --aggregate increase."
            )
        self._note_unknown_zone()

    def table(self, form: str, has_channels: bool, has_errors: bool = False) -> dict[Any, Any]:
        """The rows of all forecasts, as columns."""
        parts = [self.readout.columns(own.rows) for own in self.forecasts]
        for part, own in zip(parts, self.forecasts, strict=True):
            part["offset"] = own.offsets[-len(part["time"]) :]
            part.update(_errors(own) if has_errors else {})
        return self._joined(parts, "time", form, has_channels)

    def trials(self, form: str, has_channels: bool) -> dict[Any, Any]:
        """The rows of the trial forecasts, if every channel had a backtest."""
        return self._joined([own.trials for own in self.forecasts], "origin", form, has_channels)

    def _joined(
        self, parts: list[dict[str, Any]], time: str, form: str, has_channels: bool
    ) -> dict[Any, Any]:
        """One part a forecast, with the columns that say where each row belongs."""
        table: dict[Hashable, Any] = {
            name: np.concatenate([own[name] for own in parts]) for name in parts[0]
        }
        owners = np.arange(len(parts)).repeat([len(own[time]) for own in parts])
        first = min(self.recordings, key=lambda recording: recording.dated)
        table[time] = first.stamps(table[time], table.pop("offset"), form)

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

    def _series_in(self, recording: Recording) -> list[Series]:
        found = list(series_in(recording, recording.whole(), self.streams.alarms))
        if begun := [series for series in found if len(series.past[0])]:
            recording.zone = recording.zone or _likeliest_zone(begun[0].past[0])
            ended = max(begun, key=lambda series: len(series.future))
            if len(ended.future) and not (recording.known_ahead or self.streams.plans):
                since = f", at {recording.when(ended.past[0], -1)}" if recording.has_times else ""
                self.notes.append(
                    f"The forecast starts after the last reading of {recording.name}{since}, which "
                    f"{len(ended.future):,} rows without one follow."
                )
        return found

    def _note_unknown_zone(self) -> None:
        first, (recording, *_) = self.forecasts[0], self._sources[0]
        times, offsets = first.forecast.times[[0, -1]], first.offsets[[0, -1]]
        if recording.zone or not abs(offsets[0]) > 0 or (first.step or DAY) >= DAY:
            return
        if any(
            offsets_at(own, times)[1] != offsets[1] for own in zones_with(times[:1], offsets[:1])
        ):
            self.notes.append(
                "Some places with these times' offset change their clocks during the forecast. "
                "If yours does, name it, as in --zone Europe/Oslo."
            )


def _likeliest_zone(block: Block) -> tzinfo | None:
    """If the offset has changed: a zone that did so too, and goes on as most of those do."""
    times, offsets = block.trusted_times, block.offsets
    if times is None or offsets is None:
        return None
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


def _errors(outcome: ChannelForecast) -> dict[str, Any]:
    steps, errors = np.arange(1, len(outcome.forecast.point) + 1), outcome.errors
    own, rule = (
        np.interp(steps, errors.steps, getattr(errors, name), right=np.nan)
        if errors
        else steps * np.nan
        for name in ("error", "rule_error")
    )
    return {"error": own, "rule": np.full(len(steps), errors and errors.rule), "rule_error": rule}
