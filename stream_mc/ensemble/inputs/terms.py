"""The ways in which an input, or the date, may act on a signal. Each is a group of features.

To add one, write a function that gives a row for each feature, and offer it in `_terms_of`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.ensemble.inputs.drivers import LAGS, PLANT, POLES, VALUE
from stream_mc.ensemble.seasons import Seasons

KNOTS = np.array([0.2, 0.5, 0.75, 0.92])
"""The quantiles at which an effect may bend: both heat and cold raise a load."""
HARMONICS = 4
LEAST_DAY = 8
"""In samples. A shorter cycle has no hours for an effect to depend on."""
LEAST_MONTHS, LEAST_YEARS = 4, 2
RARE_SIZE = 4.0
"""Of a feature that is 0 on most days. At 1, the ridge would leave little of its effect."""
DATE = -1
"""It stands for an input in the terms of the date."""


@dataclass
class Stretch:
    """Some consecutive positions, with all that features are made from."""

    positions: Ints
    signals: Floats
    """As `Drivers.read` gives them."""
    period: float
    seasons: Seasons
    resting: Floats
    """For each slot of the week, how much higher the signal is at that time on the day of rest."""

    def signal(self, i: int, kind: int) -> Floats:
        return self.signals[i, kind, None, LAGS - 1 :]

    @cached_property
    def waves(self) -> Floats:
        """The cycle's harmonics, with parabolas for sines and cosines."""
        turns = np.arange(1, HARMONICS + 1)[:, None] * (self.positions % self.period / self.period)
        halves = (turns[:, None] + [[0], [0.25]]).reshape(2 * HARMONICS, -1) % 1 * 2 - 1
        return np.asarray(4 * halves * (1 - abs(halves)))

    @cached_property
    def dates(self) -> Any:
        return self.seasons.dates(self.positions)


Rows: TypeAlias = Callable[[Stretch], Floats]


class Term(NamedTuple):
    input: int
    rows: Rows


def bent(i: int, kind: int, knots: Floats, at: Stretch) -> Floats:
    signal = at.signal(i, kind)
    return np.concatenate([signal, np.maximum(signal - knots[:, None], 0)])


def lagged(i: int, kind: int, lags: range, at: Stretch) -> Floats:
    return np.array([at.signals[i, kind, LAGS - 1 - lag : -lag or None] for lag in lags])


def by_hour(rows: Rows, harmonics: int, at: Stretch) -> Floats:
    return np.concatenate(rows(at)[:, None] * at.waves[: 2 * harmonics])


def switched_on(i: int, driver: Record, at: Stretch) -> Floats:
    return np.asarray((at.signal(i, VALUE) - driver["least"]) / (driver["most"] - driver["least"]))


def as_at_rest(on: Rows, at: Stretch) -> Floats:
    """It turns any day into the week's day of rest."""
    return on(at) * at.resting[at.positions % len(at.resting)]


def by_month(on: Rows, at: Stretch) -> Floats:
    """Christmas is not like Columbus Day."""
    return on(at) * _each_of(at.dates.astype("M8[M]").astype(int) % 12, range(12))


def days_of_the_month(at: Stretch) -> Floats:
    """The last is a day of its own, however long the month."""
    is_last = (at.dates + 1).astype("M8[M]") > at.dates
    return _each_of(
        np.where(is_last, 30, (at.dates - at.dates.astype("M8[M]")).astype(int)), range(31)
    )


def days_around_new_year(at: Stretch) -> Floats:
    return _each_of((at.dates - (at.dates + 183).astype("M8[Y]")).astype(int), range(-10, 3))


def _each_of(numbers: Ints, wanted: range) -> Floats:
    return np.asarray(RARE_SIZE * (numbers == np.array(wanted)[:, None]))


def shows_dates(seasons: Seasons, samples: int) -> bool:
    return seasons.is_dated and 12 * samples >= LEAST_MONTHS * seasons.year


def terms(drivers: Records, at: Stretch) -> Iterator[Term]:
    """Those that the past `at` could show, with the plainest of each input first."""
    each = [[Term(i, rows) for rows in _terms_of(i, own, at)] for i, own in enumerate(drivers)]
    yield from (term for turn in zip_longest(*each) for term in turn if term)
    if shows_dates(at.seasons, len(at.positions)):
        yield Term(DATE, days_of_the_month)
        if len(at.positions) >= LEAST_YEARS * at.seasons.year:
            yield Term(DATE, days_around_new_year)


def _terms_of(i: int, driver: Record, at: Stretch) -> Iterator[Rows]:
    on, levels = partial(switched_on, i, driver), KNOTS[: 0 if driver["is_switch"] else None]
    now, *means = (
        partial(bent, i, kind, np.unique(np.quantile(at.signal(i, kind), levels)))
        for kind in range(PLANT)
    )
    yield now
    if driver["is_switch"] and at.resting.any():
        yield partial(as_at_rest, on)
    if driver["is_switch"] and at.seasons.is_dated and len(at.positions) > at.seasons.year:
        yield partial(by_month, on)
    if at.period >= LEAST_DAY:
        yield partial(by_hour, now, HARMONICS if driver["is_switch"] else 1)
    yield from means
    yield partial(lagged, i, VALUE, range(1, 3))
    yield partial(lagged, i, VALUE, range(3, LAGS))
    yield partial(lagged, i, PLANT, range(2 * POLES))
