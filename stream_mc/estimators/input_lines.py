"""Which line of a forecaster's memory each input has.

A number has one. Text is a category: its first value is the baseline, and each other gets a line of
ones and zeros when it comes a second time. So an id or a timestamp costs nothing. Values past
MAX_VALUES, or for which there is no room, count as the baseline.
"""

import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats
from stream_mc._common.categories import MAX_VALUES
from stream_mc.ensemble.inputs.drivers import UNKNOWN
from stream_mc.estimators.arrays import MAX_NAMED_INPUTS, Arrays
from stream_mc.estimators.inputs import (
    NO_INPUTS,
    Columns,
    Features,
    numeric_columns,
    numeric_features,
    text_columns,
    text_features,
)
from stream_mc.storage import expect

SETTLED = -1


class Level(NamedTuple):
    name: Hashable
    value: str


class InputLines:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.places: dict[Hashable, int] = {}
        """Of each number's name and each Level, in order."""
        self._seen: dict[Hashable, dict[str, int]] = {}
        """Each category's values: SETTLED, or else the position at which it came once."""

    @property
    def names(self) -> list[Hashable]:
        """Of the input that each line belongs to."""
        return [own.name if isinstance(own, Level) else own for own in self.places]

    def take(self, x: Features) -> Floats:
        """The row of the coming sample. What is new in it gets a line."""
        numbers, texts = numeric_features(x), text_features(x)
        self._admit(numbers)
        for name in sorted(texts, key=_order):
            if (first := self._recurs(name, texts[name], self._now)) is not None:
                self._admit_level(Level(name, texts[name]), first)
        return np.array([self._row(numbers, texts)]) if numbers or texts else NO_INPUTS

    def rows(self, xs: Iterable[Features], is_far: bool) -> Floats:
        """Those of coming samples. To a far forecast, a value that is new is UNKNOWN."""
        rows = [self._row(numeric_features(x), text_features(x), is_far) for x in xs]
        return np.array(rows, np.float64).reshape(len(rows), len(self.places))

    def stretches(self, x: Columns, n: int) -> Iterator[tuple[slice, Floats]]:
        """What `take` would give for `n` samples, cut where a line is added."""
        numbers, texts, now = numeric_columns(x, n), text_columns(x), self._now
        arrivals = {
            name: int(known.argmax())
            for name, column in numbers.items()
            if name not in self.places and (known := np.isfinite(column)).any()
        }
        self._check_room(len(arrivals))
        levels = [
            (t, Level(name, value), first)
            for t, name, value in _in_turn(texts)
            if (first := self._recurs(name, value, now + t)) is not None
        ]
        for start, stop in pairwise(sorted({0, *arrivals.values(), *(t for t, *_ in levels), n})):
            self._admit([name for name, first in arrivals.items() if first == start])
            for _, level, first in (own for own in levels if own[0] == start):
                self._admit_level(level, first)
            rows = np.full((stop - start, len(self.places)), np.nan)
            for line, place in self.places.items():
                if line in numbers:
                    rows[:, place] = numbers[line][start:stop]
                elif isinstance(line, Level) and line.name in texts:
                    own = texts[line.name][start:stop]
                    rows[:, place] = np.where(
                        np.equal(own, np.array(None)), np.nan, own == line.value
                    )
            yield slice(start, stop), rows

    def columns(self, lines: Floats) -> dict[Hashable, NDArray[Any]]:
        """The inputs that these lines of the memory stand for."""
        columns: dict[Hashable, NDArray[Any]] = {}
        for line, own in zip(self.places, lines, strict=True):
            if not isinstance(line, Level):
                columns[line] = own
            elif line.name not in self.places:
                baseline = np.where(
                    np.isnan(own), np.array(None), next(iter(self._seen[line.name]))
                )
                columns.setdefault(line.name, baseline)[own == 1] = line.value
        return columns

    def saved(self) -> dict[str, Any]:
        for name in self.names:
            if not isinstance(name, str | int):
                raise ValueError(f"cannot save the input {name!r}: a name must be a str or an int")
        seen = [(k, list(own.items())) for k, own in self._seen.items() if isinstance(k, str | int)]
        return {
            "inputs": [list(own) if isinstance(own, Level) else own for own in self.places],
            "categories": seen,
        }

    def restore(self, fields: dict[str, Any]) -> None:
        lines = msgspec.convert(fields["inputs"], list[str | int | tuple[str | int, str]])
        seen = msgspec.convert(fields["categories"], list[tuple[str | int, list[tuple[str, int]]]])
        self._seen = {name: dict(values) for name, values in seen}
        self._admit(Level(*own) if isinstance(own, tuple) else own for own in lines)
        levels = (own for own in self.places if isinstance(own, Level))
        expect(all(self._is_settled(*own) for own in levels), "its categories are inconsistent")

    @property
    def _now(self) -> int:
        return int(self._arrays.model.state["remembered"][0])

    def _row(
        self, numbers: dict[Hashable, float], texts: dict[Hashable, str], is_far: bool = False
    ) -> list[float]:
        row = [numbers.get(line, math.nan) for line in self.places]
        for line, place in self.places.items() if texts else ():
            if isinstance(line, Level) and (text := texts.get(line.name)):
                is_new = is_far and not self._is_settled(line.name, text)
                row[place] = UNKNOWN if is_new else float(text == line.value)
        return row

    def _recurs(self, name: Hashable, value: str, now: int) -> int | None:
        """Note a value. If this is its second time and it may have a line, give its first."""
        if name not in self._seen and len(self._seen) < MAX_NAMED_INPUTS:
            self._seen[name] = {value: SETTLED}
        seen = self._seen.get(name)
        if seen is None or (first := seen.setdefault(value, now)) == SETTLED:
            return None
        if first != now and list(seen.values()).count(SETTLED) < MAX_VALUES:
            seen[value] = SETTLED
            return first
        if len(seen) > 2 * MAX_VALUES:
            del seen[next(own for own, at in seen.items() if at != SETTLED)]
        return None

    def _is_settled(self, name: Hashable, value: str) -> bool:
        return self._seen.get(name, {}).get(value) == SETTLED

    def _check_room(self, more: int) -> None:
        self._arrays.check_room_for(more - sum(isinstance(own, Level) for own in self.places))

    def _admit(self, lines: Iterable[Hashable]) -> None:
        """Levels make way for numbers."""
        if not (new := set(lines).difference(self.places)):
            return
        self._check_room(len(new))
        kept = list(self.places)
        while not self._arrays.has_room_for(len(new)):
            place = max(i for i, own in enumerate(kept) if isinstance(own, Level))
            self._arrays.remove_input(place)
            del kept[place]
        self.places = {own: i for i, own in enumerate(sorted([*kept, *new], key=_order))}
        for place in sorted(self.places[own] for own in new):
            self._arrays.insert_input(place)

    def _admit_level(self, level: Level, first: int) -> None:
        if self._arrays.has_room_for(1):
            self._admit([level])
            self._arrays.mark(self.places[level], first)


def _order(name: Hashable) -> tuple[str, str]:
    return str(name), repr(name)


def _in_turn(texts: dict[Hashable, NDArray[Any]]) -> Iterator[tuple[int, Hashable, str]]:
    names = sorted(texts, key=_order)
    for t, values in enumerate(zip(*(texts[name].tolist() for name in names), strict=True)):
        yield from ((t, name, own) for name, own in zip(names, values, strict=True) if own)
