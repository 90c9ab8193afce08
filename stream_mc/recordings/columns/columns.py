"""Which columns of a file are signals, which look like times, and which a name means."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from stream_mc._common.arrays import Flags, Floats
from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.numbers import MISSING, Numbers, matches, texts
from stream_mc.recordings.source import HEAD_ROWS, Channel, Source
from stream_mc.recordings.times import (
    INTERVAL_END,
    PACKED,
    PACKED_DATE,
    SERIAL_DATE,
    STAMP,
    per_second,
)

DATE_WORDS = r"date(time)?|datum|fecha|day|serial"
TIME_WORDS = (
    r"(date|unix|epoch|utc|utcdate)?time(stamp)?s?|date|datum|fecha|epoch|elapsed|millis|micros"
    r"|(uhr)?zeit(stempel)?|heure|hora"
)
_TIME_NAMES = r"(t|ts|ms|sec|secs|seconds|minutes|hours)(\W.*|_[mun]?s)?"
_UNIX_WORDS = r"t|ts|dt|at|utc|unix|stamp|clock|when|created|updated"
_DIRECTION_WORDS = r"(w|wind)?(dir|direction|richtung)|wd|heading|bearing|azimuth|course|yaw"
_COUNTER_NAMES = r"#|no\.?|_*index.*|idx|id|row|record|seq|sequence|sample[ _]?(#|no|number|index)"


class Columns:
    def __init__(self, source: Source, settings: RecordingSettings) -> None:
        self._source, self._settings = source, settings
        self._head = source.head or []
        self.texts = [texts(cells) for cells in self._head]
        """The first rows of each column."""
        self.channels: list[Channel] = []
        for i, column in enumerate(source.columns):
            around = self.numbers(i)
            name = around.before.strip(":= $€£") if column.name == str(i + 1) else ""
            name = name or column.name
            name = f"{name} ({i + 1})" if any(c.name == name for c in self.channels) else name
            unit = column.unit or around.unit or None
            self.channels.append(replace(column, name=name, unit=unit))

    def numbers(self, i: int) -> Numbers:
        head, column = self._head[i] if self._head else None, self._source.columns[i]
        return Numbers(head, self._settings.decimal, self._source.decimal, column.unit, column.name)

    def find(self, wanted: str) -> int:
        """A name, in any letter case, or else a position from 1, or else a name's beginning."""
        names = [channel.name for channel in self.channels]
        folded, short = [name.casefold() for name in names], wanted.strip().casefold()
        for found in (
            [i for i, name in enumerate(names) if name == wanted],
            [i for i, name in enumerate(folded) if name == short],
            [i for i in range(len(names)) if str(i + 1) == short],
            [i for i, name in enumerate(folded) if name.startswith(short)],
        ):
            if len(found) == 1:
                if self._head and pa.types.is_nested(self._head[found[0]].type):
                    raise ValueError(
                        f"the column {self._list(found)} holds a list in each row; "
                        "write a row for each sample"
                    )
                return found[0]
            if found:
                raise ValueError(f"{wanted!r} could be any of {self._list(found)}")
        raise ValueError(f"it has no column {wanted!r}, only {self._list(list(range(len(names))))}")

    def choose(self, wanted: list[str], taken: set[int], labels: bool) -> list[int]:
        """The columns to predict, of those that are not `taken` for another use."""
        is_all = [name.lower() for name in wanted] == ["all"]
        if wanted and not is_all:
            return list(dict.fromkeys(map(self.find, wanted)))
        free = [i for i in range(len(self.channels)) if i not in taken]
        if self._head:
            late = self._start_late(free)
            free = [i for i in free if (i in late or self.filled(i).any()) and not self.is_stamp(i)]
            words = [i for i in free if self.is_text(i) or self.mostly(i, "true|false")]
            free = [i for i in free if i not in words and not self.is_named_time(i)] or (
                [] if taken else [i for i in free if i not in words]
            )
            signals = [i for i in free if not self._is_counter(i)]
            named = [i for i in free if not self._is_named_counter(i)]
            free = (labels and words) or signals or named
        if not free:
            self._refuse_all()
        if len(free) > 1 and not is_all:
            is_pair = [channel.name for channel in self.channels] == ["1", "2"]
            hint = ", or pass --decimal , if its commas are decimal marks" * is_pair
            raise ValueError(
                f"it has several signals: {self._list(free)}; choose with --column{hint}"
            )
        return free

    def expect_numbers(self, chosen: list[int]) -> None:
        for i in chosen if self._head else ():
            if self.is_text(i):
                raise ValueError(
                    f"the column {self.channels[i].name!r} holds text, not numbers; "
                    "to predict labels, pass --labels"
                )

    @cached_property
    def values(self) -> list[Floats]:
        """The numbers in the first rows of each column."""
        readers = (
            Numbers(cells, self._settings.decimal, ".", name=column.name)
            for cells, column in zip(self._head, self._source.columns, strict=False)
        )
        columns = (read(cells) for read, cells in zip(readers, self._head, strict=True))
        return [values[np.isfinite(values)] for values in columns]

    def _refuse_all(self) -> NoReturn:
        every = list(range(len(self.channels)))
        for i, cells in enumerate(self._head):
            if pa.types.is_nested(cells.type):
                self.find(self.channels[i].name)  # which refuses it by name
        empty = [i for i in range(len(self._head)) if not self.filled(i).any()]
        advice = f"there is nothing in {self._list(empty)}" if empty else "choose one with --column"
        raise ValueError(f"none of its columns, {self._list(every)}, looks like a signal; {advice}")

    def _start_late(self, free: list[int]) -> set[int]:
        """The named columns that are blank in the first rows, but have numbers further down."""
        named = (i for i in free if self.channels[i].name != str(i + 1))
        blank, found = [i for i in named if not self.filled(i).any()], set()
        for block in self._source.read(blank) if blank and not self._source.is_live else ():
            for i, cells in zip(blank, block, strict=True):
                if matches(texts(cells), r"\W?\d.*").any():
                    found.add(i)
            if len(found) == len(blank):
                break
        return found

    def filled(self, i: int) -> Flags:
        return ~matches(self.texts[i], MISSING)

    def mostly(self, i: int, pattern: str) -> bool:
        return bool(matches(self.texts[i], pattern).sum() > self.filled(i).sum() / 2)

    def is_stamp(self, i: int) -> bool:
        """It holds dates or times of day. Digits alone need a name or a place that says so."""
        if pa.types.is_temporal(self._head[i].type):
            return True
        if matches(self.texts[i], r"-?\d{0,7}(?:\.\d*)?").all():  # as most columns are
            return False
        name, pattern = self.channels[i].name, f"{STAMP}(?:{INTERVAL_END})?"
        if has_word(name, f"{DATE_WORDS}|{TIME_WORDS}|t|ts|yyyymmdd.*"):
            pattern += f"|{PACKED}"
        elif i == 0:
            pattern += rf"|{PACKED_DATE}[0-2]\d(?:[0-5]\d){{1,2}}z?"
        return self.mostly(i, pattern)

    def is_serial_date(self, i: int) -> bool:
        """It holds whole days, as a spreadsheet counts them."""
        return has_word(self.channels[i].name, DATE_WORDS) and self.mostly(i, SERIAL_DATE)

    def is_duration(self, i: int) -> bool:
        return bool(pa.types.is_duration(self._head[i].type))

    def is_text(self, i: int) -> bool:
        return bool(len(self.values[i]) < self.filled(i).sum() / 4)

    def is_named_time(self, i: int) -> bool:
        """The name of a time is not enough: a response time is a signal, and so may T be."""
        name, values = self.channels[i].name, self.values[i]
        if not len(values):
            return False
        steps = np.diff(values)
        rises, falls = (steps > 0).sum(), (steps < 0).sum()
        is_ordered = min(rises, falls) <= max(rises, falls) / 20
        is_unix = 1e9 < values[0] / per_second(values[0]) < 3e9
        if is_unix and ((name == "1" and is_ordered) or has_word(name, _UNIX_WORDS)):
            return True
        if re.fullmatch(_TIME_NAMES, name, re.IGNORECASE):
            is_plain = name != "T" or np.ptp(steps if len(steps) else [1]) < 1e-3
            return bool(is_plain and (falls <= rises / 20 or (name != "T" and not rises)))
        is_named = re.fullmatch(TIME_WORDS, name, re.IGNORECASE)
        return bool(is_named or (has_word(name, TIME_WORDS) and is_ordered))

    def _is_named_counter(self, i: int) -> bool:
        return bool(re.fullmatch(_COUNTER_NAMES, self.channels[i].name, re.IGNORECASE))

    def _is_counter(self, i: int) -> bool:
        """It rises by the same amount in nearly every row, or it has no name and always rises."""
        steps = np.diff(self.values[i])
        if self._is_named_counter(i) or len(steps) < 2:
            return self._is_named_counter(i)
        usual = np.median(steps)
        is_unnamed = self.channels[i].name == str(i + 1)
        is_even = usual > 0 and np.isclose(steps, usual, rtol=1e-3, atol=0).mean() >= 0.9
        return bool(is_even or (is_unnamed and not i and len(steps) > 20 and steps.min() > 0))

    def _list(self, found: list[int]) -> str:
        names = [repr(self.channels[i].name[:60]) for i in found]
        return ", ".join(names[:40]) + (f" and {len(names) - 40} more" if names[40:] else "")


def has_word(name: str, words: str) -> bool:
    """Whether one of the words of a name, such as `timeMs` or `time [ms]`, fits a pattern."""
    parts = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(re.fullmatch(words, part) for part in parts)


def is_direction(name: str) -> bool:
    is_wind = has_word(name, "wind") and has_word(name, "deg|degrees?")
    return is_wind or has_word(name, _DIRECTION_WORDS)


def circles(directions: Mapping[str, ArrayLike]) -> dict[str, float]:
    """Of those whose first samples may be degrees, where each one's circle starts."""
    found = {}
    for name, samples in directions.items():
        y = np.array(samples, float)[:HEAD_ROWS]
        y = y[np.isfinite(y)]
        if not len(y) or (y.min() >= -180 and 2 * np.pi < abs(y).max() <= 360):
            found[name] = -180.0 * (y < 0).any()
    return found


def is_code(name: str) -> bool:
    return has_word(name, "status|code|id|flag")
