"""Which line of a forecaster's memory each input has.

A number has one. Text is a category: its first value is the baseline, and each other gets a line of
ones and zeros when it comes a second time. So an id or a timestamp costs nothing. Once values come
that can have no line, past MAX_VALUES or for lack of room, they share one.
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
_CROWDED = ""
"""No value is empty. A category has seen this one if it needs a shared line."""


class Level(NamedTuple):
    name: Hashable
    value: str | None
    """None for the line that is shared. It sorts last."""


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
            if wanted := self._note(name, texts[name], self._now):
                self._admit_level(*wanted)
        return np.array([self._row(numbers, texts)]) if numbers or texts else NO_INPUTS

    def rows(self, xs: Iterable[Features], is_far: bool) -> Floats:
        """Those of coming samples. To a far forecast, a value without a line is UNKNOWN."""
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
            (t, *wanted)
            for t, name, value in _in_turn(texts)
            if (wanted := self._note(name, value, now + t))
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
                    is_on = own == line.value if line.value else self._lack_lines(line.name, own)
                    rows[:, place] = np.where(np.equal(own, np.array(None)), np.nan, is_on)
            yield slice(start, stop), rows

    def columns(self, lines: Floats) -> dict[Hashable, NDArray[Any]]:
        """The inputs that these lines of the memory stand for."""
        columns: dict[Hashable, NDArray[Any]] = {}
        for line, own in zip(self.places, lines, strict=True):
            if not isinstance(line, Level):
                columns[line] = own
            elif line.name not in self.places:
                baseline = np.where(np.isnan(own), np.array(None), self._baseline(line.name))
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
        lines = msgspec.convert(fields["inputs"], list[str | int | tuple[str | int, str | None]])
        seen = msgspec.convert(fields["categories"], list[tuple[str | int, list[tuple[str, int]]]])
        self._seen = {name: dict(values) for name, values in seen}
        self._admit(Level(*own) if isinstance(own, tuple) else own for own in lines)
        levels = (own for own in self.places if isinstance(own, Level))
        expect(all(self._seen.get(own.name) for own in levels), "its categories are inconsistent")

    @property
    def _now(self) -> int:
        return int(self._arrays.model.state["remembered"][0])

    def _row(
        self, numbers: dict[Hashable, float], texts: dict[Hashable, str], is_far: bool = False
    ) -> list[float]:
        row = [numbers.get(line, math.nan) for line in self.places]
        for line, place in self.places.items() if texts else ():
            if isinstance(line, Level) and (text := texts.get(line.name)):
                (is_other,) = self._lack_lines(line.name, [text])
                is_on = text == line.value if line.value else is_other
                row[place] = UNKNOWN if is_far and is_other else float(is_on)
        return row

    def _note(self, name: Hashable, value: str, now: int) -> tuple[Level, int] | None:
        """The line that a value now calls for, if any, and the position at which it first came."""
        if name not in self._seen and len(self._seen) < MAX_NAMED_INPUTS:
            self._seen[name] = {value: SETTLED}
        seen = self._seen.get(name)
        if seen is None or (first := seen.setdefault(value, now)) == SETTLED:
            return None
        settled = list(seen.values()).count(SETTLED)
        if first != now and settled < MAX_VALUES:
            seen[value] = SETTLED
            return Level(name, value), first
        if is_full := len(seen) > 2 * MAX_VALUES:
            del seen[next(own for own, at in seen.items() if at != SETTLED)]
        if (first != now or is_full) and settled > 1 and _CROWDED not in seen:
            seen[_CROWDED] = SETTLED
            return Level(name, None), first
        return None

    def _baseline(self, name: Hashable) -> str:
        return next(iter(self._seen[name]))

    def _lack_lines(self, name: Hashable, values: Iterable[str]) -> list[bool]:
        baseline = self._baseline(name)
        return [value != baseline and (name, value) not in self.places for value in values]

    def _check_room(self, more: int) -> None:
        self._arrays.check_room_for(more - sum(isinstance(own, Level) for own in self.places))

    def _admit(self, lines: Iterable[Hashable]) -> None:
        """Levels make way for numbers."""
        if not (new := set(lines).difference(self.places)):
            return
        self._check_room(len(new))
        while not self._arrays.has_room_for(len(new)):
            last = [own for own in self.places if isinstance(own, Level)][-1]
            self._arrays.remove_input(self.places.pop(last))
            self._share_last(last.name)
        self.places = {own: i for i, own in enumerate(sorted([*self.places, *new], key=_order))}
        for place in sorted(self.places[own] for own in new):
            self._arrays.insert_input(place)

    def _admit_level(self, level: Level, first: int) -> None:
        if not self._arrays.has_room_for(1):
            self._share_last(level.name)
        elif level not in self.places:
            self._admit([level])
            self._arrays.mark(self.places[level], first)

    def _share_last(self, name: Hashable) -> None:
        """Make a category's last line the shared one."""
        last = [own for own in self.places if isinstance(own, Level) and own.name == name][-1:]
        lines = (Level(name, None) if own in last else own for own in self.places)
        self.places = {own: i for i, own in enumerate(lines)}


def _order(name: Hashable) -> tuple[str, str]:
    return str(name), repr(name)


def _in_turn(texts: dict[Hashable, NDArray[Any]]) -> Iterator[tuple[int, Hashable, str]]:
    names = sorted(texts, key=_order)
    for t, values in enumerate(zip(*(texts[name].tolist() for name in names), strict=True)):
        yield from ((t, name, own) for name, own in zip(names, values, strict=True) if own)
