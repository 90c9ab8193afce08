"""One channel's model, taking rows that a clock has placed."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats, Ints, is_present
from stream_mc._common.durations import DAY, seasons_in
from stream_mc.clock import LATE, Clock
from stream_mc.ensemble.inputs.terms import shows_dates
from stream_mc.ensemble.seasons import Seasons
from stream_mc.estimators.arrays import LARGEST_MEMORY
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.batch import Forecast, Results
from stream_mc.stream.kinds import ComingInputs, Limits, Values, kind_for

SHORT_GAP = 16
"""Up to so many steps are passed within one call of the model. A longer gap ends the call."""
ABRUPT = 0.5
"""A usual day that crosses this share of its range in an hour has a timetable. A winter's sun
crosses under 0.4."""


@dataclass(slots=True)
class Stretch:
    """Consecutive rows of one key, between two events of its clock."""

    start: int
    stop: int
    has_breaks: bool
    """Some row is late, or follows a gap."""
    horizon: int
    step: float
    inputs: Mapping[str, Values]
    """For these rows alone."""
    foreseen: Callable[[int, int], Mapping[str, Values]] | None
    """What a plan or the calendar says of so many steps after a row."""
    known_ahead: Collection[str]
    shifts: Mapping[int, Ints]
    """For each row whose forecast passes a change of the clocks, the steps that each time gains."""

    def inputs_of(self, start: int, stop: int) -> dict[str, Values]:
        return {name: x[start - self.start : stop - self.start] for name, x in self.inputs.items()}

    def coming(
        self, row: int, horizon: int, given: ComingInputs | None = None
    ) -> ComingInputs | None:
        return (
            ComingInputs.of_steps(self.foreseen(row, horizon), horizon, given)
            if self.foreseen
            else given
        )


@dataclass
class Learner:
    model: Any
    """A `StreamForecaster` or a `MarkovClassifier`."""
    name: str = ""
    unit: str | None = None
    backtest: Backtest | None = None
    """It is not saved."""

    def learn(self, work: Results, c: int, rows: Stretch) -> None:
        """Predict and learn these rows of the batch's channel `c`, in as few calls as will do."""
        origins: dict[int, tuple[int, int]] = {}
        if self.backtest:
            at = c, slice(rows.start, rows.stop)
            found = self.backtest.take(work.values[at], work.gaps[at], work.held[at])
            origins = {rows.start + row: origin for row, origin in found.items()}
        for start, stop in pairwise(_cuts(work, c, rows, origins)):
            is_late = rows.has_breaks and work.gaps[c, start] == LATE
            if is_late:
                made = self.forecast(np.ones(1, np.int64), work.levels)
                work.point[c, start:stop] = made.point
                work.bounds[c, start:stop] = np.c_[made.lower, made.upper]
            else:
                self._replay(work, c, rows, start, stop)
            if stop in origins:
                self._try_forecast(work, rows, stop, *origins[stop])
            if work.ends:
                work.calls[c].append((start, stop, seen := self.model.n_samples))
                if seen and work.slots[stop - 1] >= 0:
                    self._answer(work, c, rows, stop - 1)
            elif work.is_by_row and stop - start == 1 and not is_late:
                self._answer(work, c, rows, start)

    def forecast(
        self,
        steps: Ints,
        levels: Floats,
        limits: Limits | None = None,
        inputs: ComingInputs | None = None,
        futures: int = 0,
        explains: bool = False,
    ) -> Forecast:
        """So many steps ahead, without times. It is blank before the model's first sample."""
        model, kind, n = self.model, kind_for(self.model), int(steps.max())
        inputs, effects = inputs and inputs.moved(steps), {}
        if explains and isinstance(model, MarkovForecaster):
            effects = model.effects(n, inputs.planned if inputs else None)
        if effects and n == 1:  # asked for a single step, a model would not consult its ensemble
            n, inputs = 2, inputs and replace(inputs, planned=[*inputs.planned, {}])
        point: Values = np.full(n, kind.blank, kind.dtype)
        bounds, chance, at = np.full((n, len(levels)), np.nan), np.full(n, np.nan), steps - 1
        paths = None
        if model.n_samples:
            kind.forecast(model, levels, point, bounds, inputs)
            if limits and inputs:
                chance = inputs.ask(
                    model, lambda xs: model.crossing_probability(len(xs), *limits, xs)
                )
            elif limits:
                chance = model.crossing_probability(n, *limits)
            if futures:
                paths = model.forecast_paths(n, futures, inputs and inputs.planned)[:, at]
        lower, upper, *others = bounds[at].T
        passed = np.maximum.accumulate(chance[at]) if limits else None
        made = Forecast(point[at], lower, upper, np.full(len(at), np.nan), passed, others, paths)
        made.effects = {name: own[at] for name, own in effects.items()}
        return made

    def expect_seasons(self, clock: Clock, place: int) -> None:
        """`place` is that of the model's next sample."""
        if isinstance(self.model, MarkovForecaster):
            seasons = Seasons(*seasons_in(clock.step, bool(clock.state["skips_weekends"])))
            position = self.model.position + int(clock.state["tick"]) + 1 - place
            if shows_dates(seasons._replace(epoch=0), position):
                wall = clock.upcoming(1)[0] + clock.state["offset"]
                seasons = seasons.dated(position, wall)
            self.model.expect_seasons(seasons)

    def by_the_wall(self, steps: Ints, shifts: Ints, step: float) -> Ints:
        """The model's steps for times at which the wall clock has gained `shifts` steps."""
        return np.maximum(steps + shifts, 1) if shifts.any() and self.keeps_hours(step) else steps

    def keeps_hours(self, step: float) -> bool:
        """Whether the signal follows the wall clock, as people do, and not the sun.

        It does if its period is whole days, if it has a week, or if its day has abrupt changes.
        """
        period, n = getattr(self.model, "period", None), round(DAY / step)
        cycles = np.array([period] if period else getattr(self.model, "cycles", ())) * step / DAY
        days = cycles[abs(cycles - cycles.round()) < 0.02].round()
        if period or not len(days) or days.max() % 7 == 0:
            return bool(len(days))
        y = self.model.past()[0][-14 * n :]
        with warnings.catch_warnings(action="ignore"):  # of a time of day without any sample
            usual = np.nanmedian(y[len(y) % n :].reshape(-1, n), axis=0)
            change = np.nanmax(abs(usual - np.roll(usual, max(n // 24, 1))))
            return bool(change > ABRUPT * (np.nanmax(usual) - np.nanmin(usual)))

    def regrid(self, clock: Clock, period: int | None) -> None:
        """If the step or the period is new, have a new model learn the old one's past at it."""
        if not hasattr(self.model, "past") or (
            period == self.model.period and not clock.is_rescaled
        ):
            return
        y, inputs = self.model.past()
        if clock.is_rescaled and len(y):
            steps = clock.learned_steps(len(y))
            wanted = np.arange(max(np.ceil(steps[0]), -LARGEST_MEMORY), 1)
            y = np.interp(wanted, steps, y)
            inputs = {name: _nearest(wanted, steps, x) for name, x in inputs.items()}
            self.backtest = self.backtest and Backtest(self.backtest.horizon)
        if clock.state["skips_weekends"]:  # those before the clock knew so were missing samples
            y, inputs = y[np.isfinite(y)], {name: x[np.isfinite(y)] for name, x in inputs.items()}
        self.model = self.model.clone({"period": period})
        self.model.replay(y, inputs)

    def slip(self, places: int) -> None:
        """Move the model's period on, or back, by passing missing samples."""
        if period := getattr(self.model, "period", None):
            self.model.skip(places % period)

    def _replay(self, work: Results, c: int, rows: Stretch, start: int, stop: int) -> None:
        model, at = self.model, (c, slice(start, stop))
        y, results = work.values[at], (work.point[at], work.bounds[at], work.surprise[at])
        x = rows.inputs_of(start, stop) if rows.inputs else None
        if rows.has_breaks and (gap := int(work.gaps[c, start])):
            held = work.held[c, start]
            model.skip(gap) if np.isnan(held) else model.replay(np.full(gap, held))
        if work.is_by_row and stop - start > 1:
            far = work.coming[at], work.coming_bounds[at]
            model.replay_ahead_into(y, x, work.levels, rows.horizon, *results, *far)
        elif rows.has_breaks and (gaps := work.gaps[c, start + 1 : stop]).any():
            own, kind = np.r_[0, (gaps + 1).cumsum()], work.kind

            def on_grid(column: Values, between: Values) -> Values:
                whole = between.repeat(np.r_[1, gaps + 1]).astype(column.dtype)
                whole[own] = column
                return whole

            blank: Values = np.full(len(y), kind.blank, kind.dtype)
            y = on_grid(y, np.where(np.isnan(work.held[at]), blank, work.held[at]))
            x = x and {name: on_grid(column, blank) for name, column in x.items()}
            wholes = [result[:1].repeat(len(y), axis=0) for result in results]
            kind.replay(model, y, x, work.levels, *wholes)
            for result, whole in zip(results, wholes, strict=True):
                result[:] = whole[own]
        else:
            work.kind.replay(model, y, x, work.levels, *results)

    def _answer(self, work: Results, c: int, rows: Stretch, row: int) -> None:
        """Make the forecast after a row."""
        slot, nearest = work.slots[row], rows.horizon if work.is_by_row else 1
        at = c, slice(slot, slot + rows.horizon + 1 - nearest)
        if not (work.is_by_row or c in work.limits or row in rows.shifts or rows.foreseen):
            work.kind.forecast(self.model, work.levels, work.coming[at], work.coming_bounds[at])
            return
        steps = np.arange(nearest, rows.horizon + 1)
        if row in rows.shifts:
            steps = self.by_the_wall(steps, rows.shifts[row], rows.step)
        made = self.forecast(steps, work.levels, work.limits.get(c), rows.coming(row, rows.horizon))
        work.coming[at], work.coming_bounds[at] = made.point, np.c_[made.lower, made.upper]
        if made.chance is not None:
            work.chances[at] = made.chance

    def _try_forecast(
        self, work: Results, rows: Stretch, stop: int, origin: int, horizon: int
    ) -> None:
        """Give the backtest a forecast, which knows the inputs that are known ahead."""
        assert self.backtest
        later = slice(stop, min(stop + horizon, rows.stop))
        given = rows.inputs_of(stop, later.stop)
        steps = work.places[later] - work.places[stop - 1]
        coming = ComingInputs.of_rows(given, rows.known_ahead, steps, horizon) if given else None
        coming = rows.coming(stop - 1, horizon, coming)
        made = self.forecast(np.arange(1, horizon + 1), work.levels, inputs=coming)
        self.backtest.add(origin, self.model, made)


def _cuts(work: Results, c: int, rows: Stretch, origins: Collection[int]) -> list[int]:
    """The rows at which a call of the model must start or stop."""
    start, stop = rows.start, rows.stop
    asks_each = rows.inputs or rows.foreseen or rows.horizon > 1 or c in work.limits
    if not (rows.has_breaks or asks_each or origins):
        return [start, stop]
    cuts = {start, stop, *origins, *rows.shifts, *(row + 1 for row in rows.shifts)}
    if asks_each:
        cuts.update(work.ending_in(start, stop))
    if work.is_by_row and (c in work.limits or rows.foreseen):
        cuts.update(range(start, stop))
    if rows.has_breaks:
        gaps, longest = work.gaps[c, start:stop], 0 if len(work.origins) else SHORT_GAP
        breaks = (gaps > longest) | np.diff(gaps == LATE, prepend=False)
        cuts.update((start + np.flatnonzero(breaks)).tolist())
    return sorted(cuts)


def _nearest(wanted: Floats, steps: Floats, values: Values) -> Values:
    """An input at other steps. One that is seldom given stays so, and keeps its latest values."""
    moved: Values = values[np.interp(wanted, steps, np.arange(len(steps))).round().astype(int)]
    given = np.flatnonzero(is_present(values))
    places = np.interp(steps[given], wanted, np.arange(len(wanted))).round().astype(int)
    is_lost = ~is_present(moved[places])
    moved[places[is_lost]] = values[given[is_lost]]
    return moved
