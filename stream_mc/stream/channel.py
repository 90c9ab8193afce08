"""One signal's model, taking rows that a clock has placed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.stream.backtest import Backtest
from stream_mc.stream.batch import Results
from stream_mc.stream.clock import LATE, SETTLED
from stream_mc.stream.inputs import ComingInputs
from stream_mc.stream.kinds import Values


@dataclass
class Channel:
    model: Any
    """A `StreamForecaster` or a `MarkovClassifier`."""
    name: str = ""
    unit: str | None = None
    recent: Floats = field(default_factory=lambda: np.empty(0))
    """If the period is a duration, the last samples, for a model with another period to learn."""
    backtest: Backtest | None = None
    """It is not saved."""

    def learn(
        self,
        work: Results,
        c: int,
        rows: range,
        inputs: Mapping[str, Values],
        has_breaks: bool,
        known_ahead: Collection[str] = (),
    ) -> None:
        """Predict and learn these rows of the batch's channel `c`, in as few calls as will do.

        With inputs, limits or a horizon above 1, each message ends a call.
        """
        model, kind, ends = self.model, work.kind, work.ends
        values, gaps, table = work.batch.values[c], work.gaps[c], work.table[:, c]
        cuts = {rows.start, rows.stop}
        if inputs or work.horizon > 1 or c in work.limits:
            cuts.update(ends[work.ending_in(rows)])
        if has_breaks:
            own = gaps[rows.start : rows.stop]
            breaks = (own > 0) | np.diff(own == LATE, prepend=False)
            cuts.update((rows.start + np.flatnonzero(breaks)).tolist())
        backtest, at = self.backtest, slice(rows.start, rows.stop)
        origins = backtest.take(values[at], gaps[at]) if backtest else {}
        cuts.update(rows.start + row for row in origins)

        for start, stop in pairwise(sorted(cuts)):
            gap = int(gaps[start])
            if gap == LATE:
                columns = kind.forecast(model, 1, work.interval)
            else:
                if gap:
                    model.skip(gap)
                x = {name: column[start:stop] for name, column in inputs.items()} or None
                columns = kind.replay(model, values[start:stop], x, work.interval, work.row_horizon)
            for target, column in zip(table, columns, strict=False):
                target[start:stop] = column
            if backtest and stop - rows.start in origins:
                origin, horizon = origins[stop - rows.start]
                later = slice(stop, min(stop + horizon, rows.stop))
                given = {name: column[later] for name, column in inputs.items()}
                steps = work.places[later] - work.places[stop - 1]
                coming = (
                    ComingInputs.of_rows(given, known_ahead, steps, horizon) if inputs else None
                )
                backtest.forecast(origin, model, work.interval, coming)

            taken = work.ending_in(range(start, stop))
            if taken.start == taken.stop:
                continue
            work.seen[c, taken], work.until[c, taken] = model.n_samples, stop
            if ends[last := taken.stop - 1] == stop:
                for i, column in enumerate(kind.forecast(model, work.horizon, work.interval)):
                    work.coming[i, c, last] = column
                if limits := work.limits.get(c):
                    work.chances[c][last] = kind.chance(model, work.horizon, limits)

    def remember(self, values: Floats) -> None:
        self.recent = np.concatenate([self.recent, values[-SETTLED:]])[-SETTLED:]

    def set_period(self, period: int | None, has_lasted: bool) -> None:
        """Start again from the recent samples, if there were no more or the grid has lasted."""
        if getattr(self.model, "period", period) != period and (
            has_lasted or self.model.n_samples <= SETTLED
        ):
            self.model = self.model.clone({"period": period})
            self.model.replay(self.recent)

    def slip(self, places: int) -> None:
        """Move the model's cycle on, or back, by passing missing samples."""
        if period := getattr(self.model, "period", None):
            self.model.skip(places % period)
