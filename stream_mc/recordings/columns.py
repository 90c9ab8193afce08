"""Which columns of a file are signals, which holds the times, and which a name means."""

import re
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_mc._common.arrays import Flags, Floats
from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.numbers import MISSING, Numbers, matches, texts
from stream_mc.recordings.source import Cells, Channel, Source
from stream_mc.recordings.timeline import Counted, Stamped, has_word
from stream_mc.recordings.times import CLOCK, DATE, PACKED_DATE, STAMP

_TIME_WORDS = r"(date|unix|epoch)?time(stamp)?s?|date|epoch|elapsed|millis|micros|zeit"
_TIME_NAMES = r"(t|ts|ms|sec|secs|seconds|minutes|hours)(\W.*|_[mun]?s)?"
_COUNTER_NAMES = r"#|no\.?|_*index.*|idx|id|row|record|seq|sequence|sample[ _]?(#|no|number|index)"


class Columns:
    def __init__(self, source: Source, settings: RecordingSettings) -> None:
        self._source, self._settings = source, settings
        self._head = source.head or []
        self.channels: list[Channel] = []
        for i, column in enumerate(source.columns):
            around = self.numbers(i)
            name = around.before.strip(":= $€£") if column.name == str(i + 1) else ""
            name = name or column.name
            name = f"{name} ({i + 1})" if any(c.name == name for c in self.channels) else name
            unit = column.unit or around.after.strip() or None
            self.channels.append(replace(column, name=name, unit=unit))

    def numbers(self, i: int) -> Numbers:
        head = self._head[i] if self._head else None
        return Numbers(head, self._settings.decimal, self._source.decimal)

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
            free = [
                i for i in free if (i in late or self._filled(i).any()) and not self._is_stamp(i)
            ]
            words = [i for i in free if self._is_text(i) or self._mostly(i, "true|false")]
            free = [i for i in free if i not in words and not self._is_named_time(i)] or (
                [] if taken else [i for i in free if i not in words]
            )
            signals = [i for i in free if not self._is_counter(i)]
            named = [i for i in free if not self._is_named_counter(i)]
            free = (labels and words) or signals or named
        if not free:
            raise ValueError(
                f"none of its columns, {self._list(list(range(len(self.channels))))}, looks like a "
                "signal; choose one with --column"
            )
        if len(free) > 1 and not is_all:
            is_pair = [channel.name for channel in self.channels] == ["1", "2"]
            hint = ", or pass --decimal , if its commas are decimal marks" * is_pair
            raise ValueError(
                f"it has several signals: {self._list(free)}; choose with --column{hint}"
            )
        return free

    def expect_numbers(self, chosen: list[int]) -> None:
        for i in chosen if self._head else ():
            if self._is_text(i):
                raise ValueError(
                    f"the column {self.channels[i].name!r} holds text, not numbers; "
                    "to predict labels, pass --labels"
                )

    def find_time(self, taken: set[int]) -> list[int]:
        """No column, one, or a column of dates and one of times of day."""
        wanted = self._settings.time
        if (wanted and str(wanted).lower() == "none") or not self._head:
            return []
        free = [i for i in range(len(self.channels)) if i not in taken]
        stamps = [i for i in free if self._is_stamp(i)]
        if wanted is not None:
            stamps = [self.find(str(wanted)), *stamps]
        elif not stamps and len(self.channels) > 1:
            return [i for i in free if self._is_named_time(i)][:1]
        dates, clocks = ([i for i in stamps if self._mostly(i, p)] for p in (DATE, CLOCK))
        is_pair = dates and clocks and stamps[0] in (dates[0], clocks[0])
        return [dates[0], clocks[0]] if is_pair else stamps[:1]

    def times(self, at: list[int]) -> Counted | Stamped:
        """What reads the columns that `find_time` gave, once `joined`."""
        head, settings = joined([self._head[i] for i in at]), self._settings
        times: Counted | Stamped
        if self._is_stamp(at[0]):
            whole = None if self._source.is_live else map(joined, self._source.read(at))
            times = Stamped(head, whole, settings.date_order)
        else:
            times = Counted(self.channels[at[0]], head, self.numbers(at[0]), settings.time_unit)
        first = copy(times)(head)[0]
        steps = np.diff(first[np.isfinite(first)])
        name = self.channels[at[0]].name
        if not np.isfinite(first).any():
            raise ValueError(
                f"the column {name!r} holds no times; pass --time COLUMN or --time none"
            )
        if (steps < 0).sum() > max(1, 9 * (steps > 0).sum()):
            raise ValueError(f"its times in {name!r} run backwards; sort it, or pass --time none")
        return times

    @cached_property
    def _values(self) -> list[Floats]:
        """The numbers in the first rows of each column."""
        readers = (Numbers(cells, self._settings.decimal, ".") for cells in self._head)
        columns = (read(cells) for read, cells in zip(readers, self._head, strict=True))
        return [values[np.isfinite(values)] for values in columns]

    def _start_late(self, free: list[int]) -> set[int]:
        """The named columns that are blank in the first rows, but have numbers further down."""
        named = (i for i in free if self.channels[i].name != str(i + 1))
        blank, found = [i for i in named if not self._filled(i).any()], set()
        for block in self._source.read(blank) if blank and not self._source.is_live else ():
            for i, cells in zip(blank, block, strict=True):
                if matches(texts(cells), r"\W?\d.*").any():
                    found.add(i)
            if len(found) == len(blank):
                break
        return found

    def _filled(self, i: int) -> Flags:
        return ~matches(texts(self._head[i]), MISSING)

    def _mostly(self, i: int, pattern: str) -> bool:
        return bool(matches(texts(self._head[i]), pattern).sum() > self._filled(i).sum() / 2)

    def _is_stamp(self, i: int) -> bool:
        name, pattern = self.channels[i].name, STAMP
        pattern += f"|{PACKED_DATE}" * has_word(name, "date|day")
        pattern += f"|{PACKED_DATE}\\d{{4}}(?:\\d\\d)?z?" * (
            i == 0 or has_word(name, f"{_TIME_WORDS}|t|ts")
        )
        return pa.types.is_temporal(self._head[i].type) or self._mostly(i, pattern)

    def _is_text(self, i: int) -> bool:
        return bool(len(self._values[i]) < self._filled(i).sum() / 4)

    def _is_named_time(self, i: int) -> bool:
        """The name of a time is not enough: a response time is a signal, and so may T be."""
        name, values = self.channels[i].name, self._values[i]
        steps = np.diff(values)
        rises, falls = (steps > 0).sum(), (steps < 0).sum()
        if name == "1" and len(values):  # unnamed and first, so only a Unix time is sure
            return not falls and any(1e9 < values[0] / unit < 3e9 for unit in (1, 1e3, 1e6, 1e9))
        if re.fullmatch(_TIME_NAMES, name, re.IGNORECASE):
            is_plain = name != "T" or np.ptp(steps if len(steps) else [1]) < 1e-3
            return bool(len(values) and falls <= rises / 20 and is_plain)
        is_ordered = min(rises, falls) <= max(rises, falls) / 20
        is_named = re.fullmatch(_TIME_WORDS, name, re.IGNORECASE)
        return bool(len(values) and (is_named or (has_word(name, _TIME_WORDS) and is_ordered)))

    def _is_named_counter(self, i: int) -> bool:
        return bool(re.fullmatch(_COUNTER_NAMES, self.channels[i].name, re.IGNORECASE))

    def _is_counter(self, i: int) -> bool:
        """It rises by the same amount in nearly every row, or it has no name and always rises."""
        steps = np.diff(self._values[i])
        if self._is_named_counter(i) or len(steps) < 2:
            return self._is_named_counter(i)
        usual = np.median(steps)
        is_unnamed = self.channels[i].name == str(i + 1)
        is_even = usual > 0 and np.isclose(steps, usual, rtol=1e-3, atol=0).mean() >= 0.9
        return bool(is_even or (is_unnamed and not i and len(steps) > 20 and steps.min() > 0))

    def _list(self, found: list[int]) -> str:
        names = [repr(self.channels[i].name[:60]) for i in found]
        return ", ".join(names[:40]) + (f" and {len(names) - 40} more" if names[40:] else "")


def joined(parts: list[Cells]) -> Cells:
    """A column of times, from itself or from its dates and its times of day."""
    return pc.binary_join_element_wise(*map(texts, parts), " ") if parts[1:] else parts[0]
