"""How well a channel was forecast at each step of a horizon, beside simple rules.

Forecasts are made from a fixed series of origins, which grow further apart as the stream goes on.
The latest are kept, so the cost grows with the logarithm of its length and the memory is bounded.
"""

from collections import deque
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc._common.durations import SEASONS, seasons_in
from stream_mc.clock import LATE
from stream_mc.config.horizon import horizon_steps
from stream_mc.stream.batch import Forecast
from stream_mc.stream.kinds import NUMBERS

BACKTESTED = 32
"""The channels of a command that get a backtest, which costs far more than learning a short one."""
TRIALS = 128
"""So many are kept. Each origin is 1/TRIALS further on, so they span the last two thirds."""
GROUP, WAIT_IN_A_GROUP = 4, 1000
"""In a long stream they come in groups, so that each does not need an ensemble of its own."""
SCORED_STEPS = 256
"""Of a longer horizon, so many evenly spaced steps are scored."""
HISTORY, MEDIAN_SAMPLES = 2**15, 1024

RULES = (
    "repeating the last value",
    "the recent median",
    *(f"repeating the last {name}" for name in [*SEASONS, "cycle"]),
)


@dataclass(frozen=True)
class HorizonErrors:
    """Mean absolute errors at each of `steps`, over the same forecasts for the model and a rule."""

    steps: Ints
    """From 1 up to the horizon, or as far as the stream has shown the outcome."""
    error: Floats
    rule: str
    """The best of RULES over all the steps, chosen in hindsight."""
    rule_error: Floats
    coverage: float
    """The share of the outcomes that lay within the interval."""
    forecasts: int

    def within(self, horizon: int) -> Self:
        """Without the steps past a shorter horizon. `coverage` is still that of all."""
        at = self.steps <= horizon
        return replace(
            self, steps=self.steps[at], error=self.error[at], rule_error=self.rule_error[at]
        )


@dataclass
class _Trial:
    origin: int
    """The samples that had been seen."""
    places: Ints
    guesses: Floats
    """Rows for the point, the lower and upper bounds, and each of RULES."""
    outcome: Floats


class Backtest:
    """Set as a `Learner.backtest`, it is run as the channel learns, and changes no prediction.

    `horizon` is as `horizon_steps` takes it.
    """

    def __init__(self, horizon: int | str | None) -> None:
        self.horizon = horizon
        self.places, self.values = np.empty(0, np.int64), np.empty(0)
        """The latest samples, with their places on the channel's grid."""
        self._held = np.empty(0)
        """What stood at the places before each of those, or NaN."""
        self.place = -1
        """That of the latest row, which may have been blank."""
        self._seen, self._origins, self._next_origin = 0, 0, 2
        self._steps, self._lags = np.empty(0, np.int64), [0] * len(SEASONS)
        self._trials: deque[_Trial] = deque(maxlen=TRIALS)

    def follow(self, step: float | None, skips_weekends: bool) -> None:
        """Take the grid of the rows to come. If the horizon changes with it, start afresh."""
        try:
            last = horizon_steps(self.horizon, step, skips_weekends)
        except ValueError:  # the step is not known yet, or is that of a burst
            last = 0
        if last != self._steps[-1:].sum():
            self._steps = np.linspace(1, last, min(last, SCORED_STEPS)).round().astype(np.int64)
            self._trials.clear()
        self._lags = [round(own) for own in seasons_in(step, skips_weekends)]

    def take(self, values: Floats, gaps: Ints, held: Floats) -> dict[int, tuple[int, int]]:
        """Take rows before they are learned. Give the origins, by the rows that precede each."""
        self._score()
        places = self.place + np.cumsum(np.where(gaps == LATE, 0, gaps + 1))
        rows = np.flatnonzero(np.isfinite(values) & (gaps != LATE))
        self.places = np.append(self.places[-HISTORY:], places[rows])
        self.values = np.append(self.values[-HISTORY:], values[rows])
        self._held = np.append(self._held[-HISTORY:], held[rows])
        before, self._seen, self.place = self._seen, self._seen + len(rows), int(places[-1])
        origins: deque[int] = deque(maxlen=TRIALS if len(self._steps) else 0)
        while self._next_origin <= self._seen:
            origins.append(self._next_origin)
            self._origins += 1
            wait = max(self._next_origin // TRIALS, 1)
            saved = max(wait - WAIT_IN_A_GROUP, 0)
            self._next_origin += wait - saved + saved * GROUP * (self._origins % GROUP == 0)
        return {
            int(rows[seen - before - 1]) + 1: (seen, int(self._steps[-1]))
            for seen in origins
            if 3 * seen >= self._seen
        }

    def add(self, origin: int, model: Any, made: Forecast) -> None:
        """Take the forecast of a model that has learned up to one of the origins of `take`."""
        steps, known = self._steps, len(self.values) - (self._seen - origin)
        now, past = self.places[known - 1], self.values[:known]
        median = np.quantile(past[-MEDIAN_SAMPLES:], 0.5, method="lower")
        rules = [np.full(len(steps), past[-1]), np.full(len(steps), median)]
        cycle = max(getattr(model, "cycles", ()), default=getattr(model, "period", None) or 0)
        shorter = rules[0]  # stands in where a rule reaches back to a missing sample
        for lag in [*self._lags, round(cycle)]:
            if 2 <= lag <= HISTORY:
                repeated = self._at(now + (steps - 1) % lag + 1 - lag)
                shorter = np.where(np.isnan(repeated), shorter, repeated)
            rules.append(shorter)
        guesses = np.array(
            [*(column[steps - 1] for column in (made.point, made.lower, made.upper)), *rules]
        )
        self._trials.append(_Trial(origin, now + steps, guesses, np.full(len(steps), np.nan)))

    def errors(self) -> HorizonErrors | None:
        """None until some forecast has met its outcome."""
        if not (trials := self._scored()):
            return None
        outcomes = np.array([trial.outcome for trial in trials])
        point, lower, upper, *rules = np.stack([trial.guesses for trial in trials], axis=1)
        counts = np.isfinite(outcomes).sum(axis=0)
        misses = NUMBERS.distance(outcomes, np.array([point, *rules]))
        own, *others = np.nansum(misses / np.maximum(counts, 1), axis=1)[:, counts > 0]
        best = int(np.mean(others, axis=1).argmin())
        coverage = ((lower <= outcomes) & (outcomes <= upper)).sum() / counts.sum()
        steps = self._steps[counts > 0]
        return HorizonErrors(steps, own, RULES[best], others[best], float(coverage), len(trials))

    def rows(self) -> dict[str, Any]:
        """What `errors` is made from. `origin` is a place, where that of the latest row is 0."""
        steps = self._steps
        parts = [
            np.vstack([trial.places - steps - self.place, steps, trial.guesses[:3], trial.outcome])
            for trial in self._scored()
        ]
        rows = np.hstack([np.empty((6, 0)), *parts])
        names = "origin", "step", "forecast", "lower", "upper", "outcome"
        columns = dict(zip(names, rows[:, np.isfinite(rows[-1])], strict=True))
        return columns | {"step": columns["step"].astype(np.int64)}

    def recent(self, n: int) -> tuple[Floats, Floats]:
        """Up to `n` places that end with the latest row, which is 0, and their samples or NaN."""
        if not len(self.places):
            return np.empty(0), np.empty(0)
        places = np.arange(max(self.place - n + 1, self.places[0]), self.place + 1)
        return places - float(self.place), self._at(places)

    def _scored(self) -> list[_Trial]:
        self._score()
        late = (trial for trial in self._trials if 3 * trial.origin >= self._seen)
        return [trial for trial in late if np.isfinite(trial.outcome).any()]

    def _score(self) -> None:
        for trial in self._trials:
            if np.isnan(trial.outcome[-1]) and trial.places[-1] >= self.places[0]:
                trial.outcome = np.fmax(trial.outcome, self._at(trial.places))

    def _at(self, places: Ints) -> Floats:
        found = self.places.searchsorted(places).clip(max=len(self.places) - 1)
        held = np.where(places < self.places[found], self._held[found], np.nan)
        return np.where(self.places[found] == places, self.values[found], held)
