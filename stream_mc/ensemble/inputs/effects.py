"""The part of a signal that its inputs and the date explain.

    y = rest + effect        or        y + offset = (rest + offset) · exp(effect)

whichever fits better. The effect is a regression of the signal's anomalies on those of `terms`.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stream_mc._common.arrays import Flags, Floats
from stream_mc.ensemble.inputs.anomalies import Anomalies
from stream_mc.ensemble.inputs.drivers import DOUBT, LAGS, POLES, VALUE, Drivers, repeated_share
from stream_mc.ensemble.inputs.regression import combined, regress
from stream_mc.ensemble.inputs.terms import (
    DATE,
    LEAST_DAY,
    Stretch,
    Term,
    as_at_rest,
    lagged,
    switched_on,
    terms,
)
from stream_mc.ensemble.past import Past
from stream_mc.ensemble.seasons import Seasons

FEWEST_ROWS = 16
OFFSET = 0.1
"""Of the signal's mean."""
LEVEL_CYCLES = 1.25
"""The moving level reaches so many cycles to each side."""
MOST_WHITENING = 0.9
CYCLE_LEFT = 0.05
"""An input that keeps to a timetable has no anomalies, so this share of the cycle is left in."""
UNUSUAL = 3.0
"""A wild sample is kept if an input is then so many deviations out, and may explain it."""
HALVINGS = 6
"""A logarithm is read off a number's 64th root, which is the same on every CPU."""


@dataclass(frozen=True)
class Link:
    """Effects multiply the signal plus its `offset`. Without one, they add so many `unit`s."""

    unit: float
    offset: float | None = None

    def of(self, y: Floats) -> Floats:
        """The signal on the scale of the effects."""
        if self.offset is None:
            return y / self.unit
        roots = (y + self.offset) / self.offset * OFFSET
        for _ in range(HALVINGS):
            roots = np.sqrt(roots)
        return np.asarray((roots - 1) * 2**HALVINGS)

    def slopes(self, y: Floats) -> Floats:
        """What a small effect adds to these samples, for each of its units."""
        return np.full(len(y), self.unit) if self.offset is None else abs(y + self.offset)

    def line(self, effects: Floats) -> tuple[Floats, Floats]:
        """The factors and the shifts that take the rest to the signal."""
        if self.offset is None:
            return np.ones(effects.shape), effects * self.unit
        factors = 1 + effects.clip(-8, 8) / 2**HALVINGS
        for _ in range(HALVINGS):
            factors *= factors
        return factors, (factors - 1) * self.offset

    def without(self, y: Floats, effects: Floats) -> Floats:
        factors, shifts = self.line(effects)
        return (y - shifts) / factors


class Effects:
    """They are counted from what is usual: each input's median effect."""

    def __init__(
        self, link: Link, gains: dict[Term, Floats], drivers: Drivers, at: Stretch, optimism: float
    ) -> None:
        self.link, self.gains, self.drivers, self.optimism = link, gains, drivers, optimism
        self._blank = replace(at, positions=np.empty(0, int), signals=drivers.lagged)
        self._usual = np.zeros((len(at.signals) + 1, 1))
        parts = self._parts(at)
        self._usual = np.median(parts, axis=1, keepdims=True)
        widths = drivers.records["most"] - drivers.records["least"]
        self._slopes = np.ptp(parts[:DATE], axis=1) / widths

    def judge(self, y: Floats, at: Stretch, anomalies: Anomalies) -> None:
        """Set `error`, the mean size of the anomalies left, and `loss`, in the signal's units."""
        left = self.link.of(y) - self.of(at.signals, at.positions[0])[1]
        sizes = abs(anomalies(left[None])[0])
        self.error = float(sizes[anomalies.is_real].mean())
        self.loss = float((sizes * self.link.slopes(y)).sum() * np.sqrt(self.optimism))

    def of(self, signals: Floats, start: int) -> tuple[Floats, Floats, Floats]:
        """From a position on: each input's effect and then the date's, their sum, and its doubt."""
        positions = start + np.arange(signals.shape[2] - LAGS + 1)
        parts = self._parts(replace(self._blank, positions=positions, signals=signals))
        doubts = combined(self._slopes, signals[:, DOUBT, LAGS - 1 :])
        return parts, combined(np.ones(len(parts)), parts), doubts

    def _parts(self, at: Stretch) -> Floats:
        parts = np.zeros(len(at.positions)) - self._usual
        for term, gains in self.gains.items():
            parts[term.input] += combined(gains, term.rows(at))
        return parts


def explain(
    y: Floats, values: Floats, past: Past, stop: int, seasons: Seasons, holiday: int | None
) -> Effects | None:
    """Fit the samples of a `past` before `stop` to a row of `values` an input. None if none helps.

    The row of the holidays needs no evidence: until there is some, one is like a day of rest.
    """
    frame, n = past.frame[0], len(y)
    start, is_wild = stop - n, past.wild[: stop - frame["start"]][-n:] > 0
    day = seasons.day if LEAST_DAY <= seasons.day < n / 2 else frame["period"]
    drivers = Drivers.of(values, start, day, holiday)
    signals = drivers.read(values)[0]
    is_unusual = (abs(signals[:, VALUE, LAGS - 1 :]) > UNUSUAL).any(axis=0)
    is_real = np.isfinite(y) & (~is_wild | is_unusual)
    if np.count_nonzero(is_real) < FEWEST_ROWS:
        return None
    y, block = np.where(is_real, y, y[is_real][0]), int(min(max(day, LEAST_DAY), n / 8))
    at = Stretch(start + np.arange(n), signals, day, seasons, np.zeros(1))
    if len(values):
        drivers = replace(drivers, poles=_poles(y / frame["scale"], is_real, at, block))
        at.signals = drivers.read(values)[0]

    links = [Link(frame["scale"])]
    links += [Link(frame["scale"], OFFSET * y[is_real].mean())] * bool(y.min() >= 0)
    is_whole = is_real & ~signals[:, DOUBT, LAGS - 1 :].any(axis=0)
    has_holes = FEWEST_ROWS <= np.count_nonzero(is_whole) < 0.99 * np.count_nonzero(is_real)
    choices = [_anomalies(own, at, past) for own in [is_real, is_whole][: 1 + has_holes]]

    def fitted(link: Link, anomalies: Anomalies, known: Floats) -> tuple[Effects, Anomalies]:
        resting = _resting(link.of(y) - known, anomalies.is_real, at)
        effects = _fit(y, link, drivers, replace(at, resting=resting), anomalies, block, holiday)
        effects.judge(y, at, choices[-1])
        return effects, anomalies

    fits = (fitted(link, own, np.zeros(n)) for link in links for own in choices)
    best, anomalies = min(fits, key=lambda own: own[0].loss)
    if holiday is not None and any(term.input != holiday for term in best.gains):
        others = np.delete(
            best.of(at.signals, start)[0], holiday, 0
        )  # they may hide the day of rest
        best, _ = fitted(best.link, anomalies, others.sum(axis=0))
    is_sound = np.isfinite(best.error) and all(
        np.isfinite(own).all() for own in best.gains.values()
    )
    return best if best.gains and is_sound else None


def _anomalies(is_real: Flags, at: Stretch, past: Past) -> Anomalies:
    """From the longest cycle of which these samples have three."""
    n, frame = np.count_nonzero(is_real), past.frame[0]
    cycle = next((own for own in (frame["longer"], frame["period"]) if 0 < 3 * own <= n), 1.0)
    slots = (at.positions % cycle + 0.5).astype(np.int64) % int(cycle + 0.5)
    return Anomalies(is_real, slots, int(LEVEL_CYCLES * max(cycle, at.period, LEAST_DAY)))


def _fit(
    y: Floats,
    link: Link,
    drivers: Drivers,
    at: Stretch,
    anomalies: Anomalies,
    block: int,
    holiday: int | None,
) -> Effects:
    """The oldest sample counts half."""
    z, weights = link.of(y), anomalies.is_real / np.linspace(2, 1, len(y))
    size = z[anomalies.is_real].std() + 1e-300
    at, expected = replace(at, resting=at.resting / size), {}
    if holiday is not None and at.resting.any():
        rows = partial(as_at_rest, partial(switched_on, holiday, drivers.records[holiday]))
        expected[Term(holiday, rows)] = gains = np.array([size])
        z = z - combined(gains, rows(at))
    whitening = np.square(np.square(repeated_share(anomalies(z[None])[0])))
    whitened = replace(anomalies, whitening=min(whitening, MOST_WHITENING))
    timed, timetables = replace(whitened, cycle_taken=1 - CYCLE_LEFT), _timetables(at, anomalies)
    groups = {
        term: (timed if term.input in timetables else whitened)(term.rows(at))
        for term in terms(drivers.records, at)
    }
    target = (timed if timetables else whitened)(z[None])[0]
    found, optimism = regress(target / size, groups, weights, block)
    found = {term: size * gains for term, gains in found.items()}
    optimism *= 1 + at.period / np.count_nonzero(anomalies.is_real)  # few cycles hide much
    return Effects(link, expected | found, drivers, at, optimism)


def _timetables(at: Stretch, anomalies: Anomalies) -> list[int]:
    """The inputs that switch in every cycle, and nearly always as in the one before."""
    values, cycle = at.signals[:, VALUE, LAGS - 1 :], int(anomalies.slots.max()) + 1
    repeat = (values[:, cycle:] == values[:, :-cycle]).mean(axis=1) > 0.98
    switch = np.count_nonzero(np.diff(values), axis=1) >= values.shape[1] / cycle
    return [*np.flatnonzero(repeat & switch).tolist()]


def _poles(y: Floats, is_real: Flags, at: Stretch, block: int) -> Floats:
    """The weights of the signal's own last samples, in an ARX model with the inputs' lags."""
    n, lags = len(y), range(POLES + 1)
    is_whole = np.all([np.roll(is_real, lag) for lag in lags], axis=0) & (np.arange(n) >= POLES)
    if np.count_nonzero(is_whole) < FEWEST_ROWS:
        return np.zeros(POLES)
    centred = Anomalies(is_whole, np.zeros(n, np.int64), n)
    own = centred(np.array([np.roll(y, lag) for lag in lags]))
    own /= abs(own[0]).mean() + 1e-300
    inputs = {i: centred(lagged(i, VALUE, range(2 * POLES), at)) for i in range(len(at.signals))}
    gains, _ = regress(own[0], {-1: own[1:]} | inputs, 1.0 * is_whole, block)
    return gains.get(-1, np.zeros(POLES))


def _resting(z: Floats, is_real: Flags, at: Stretch) -> Floats:
    """For each slot of the week, what the day that is least like the others has more."""
    day = at.seasons.day or (at.period if at.period > 7 else 1)
    week = int(at.seasons.week or 7 * day)
    if not day or day % 1 or week != 7 * day or len(z) < week:
        return np.zeros(1)
    cycle = Anomalies(is_real, at.positions % week, week // 2).with_cycle(z[None])[1]
    days = cycle.reshape(7, -1)
    sums = np.tile(abs(days - np.median(days, axis=0)).ravel(), 2).cumsum()
    first = int((sums[int(day) :][:week] - sums[:week]).argmax()) + 1
    rest = np.roll(np.roll(cycle, -first)[: int(day)], first)
    return np.asarray(np.tile(rest, 7) - cycle)
