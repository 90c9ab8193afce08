"""A table's times. What one cell leaves open, its unit or order, the others settle."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_mc._common.arrays import Floats
from stream_mc._common.durations import DAY
from stream_mc.config.recording import RecordingSettings, unit_seconds
from stream_mc.recordings.columns.columns import DATE_WORDS, Columns, has_word
from stream_mc.recordings.columns.time_columns import MIDNIGHT, TimeColumns, unreadable_times
from stream_mc.recordings.numbers import Numbers, matches, texts
from stream_mc.recordings.source import Cells, Channel, Source
from stream_mc.recordings.times import (
    INTERVAL_END,
    ORDERS,
    SERIAL_DATE,
    is_unix,
    parts,
    per_second,
    read_clock,
    read_stamp,
)

Times = tuple[Floats, Floats | None]
"""Seconds, and offsets from UTC if any row has one."""

_UNIT_WORDS = {
    "ns": "ns|nanos(econds)?",
    "us": "[uµμ]s|usecs?|micros(econds)?",
    "ms": "ms|msecs?|millis(econds)?",
    "s": "s|secs?|seconds",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "days?",
}
_UNIX_UNITS = {1.0: "s", 1e3: "ms", 1e6: "us", 1e9: "ns"}
_SPREADSHEET_1970 = 25_569
_CLOCK_INTERVAL = r"\d\d?:\d\d[-–]\d\d?:\d\d"
_MINUTES_AND_SECONDS = r"^(?P<a>.*\d):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)(?P<b>[^\d:.,].*|)$"
_SECONDS: dict[str, Callable[[Floats], Floats]] = {
    "day of year": lambda days: (days - 1) * DAY,
    "hour": lambda hours: hours * 3600,
    "hhmm": lambda packed: packed // 100 * 3600 + packed % 100 * 60,
    "hhmmss": lambda packed: packed // 10_000 * 3600 + packed // 100 % 100 * 60 + packed % 100,
    "minute": lambda minutes: minutes * 60,
    "second": lambda seconds: seconds,
}
"""What a column of each of these roles adds to the date."""


class Timeline:
    """Reads the times of a table from the columns that hold them."""

    def __init__(
        self, found: TimeColumns, columns: Columns, source: Source, settings: RecordingSettings
    ) -> None:
        self.columns, self._found = list(found.values()), found
        *others, last = (repr(columns.channels[i].name) for i in self.columns)
        self.name = f"{', '.join(others)} and {last}" if others else last
        head = dict(enumerate(source.head or []))
        self._added = {role: columns.numbers(i) for role, i in found.items() if role in _SECONDS}
        written = [i for role, i in found.items() if role not in _SECONDS]
        self._has_intervals = any(
            columns.mostly(i, f".*[\\dmz]{INTERVAL_END}|{_CLOCK_INTERVAL}") for i in written
        )
        self._read: Counted | Stamped
        if (i := found.get("count")) is not None:
            self._read = Counted(
                columns.channels[i], head[i], columns.numbers(i), settings.time_unit
            )
        else:
            blocks = (dict(zip(written, cells, strict=True)) for cells in source.read(written))
            whole = None if source.is_live else map(self.written, blocks)
            self._read = Stamped(self.written(head), whole, settings.date_order)
        self.dated, self.note = self._read.dated, self._read.note
        zone = getattr(self.written(head).type, "tz", None)
        self.zone = pa.scalar(0, pa.timestamp("s", zone)).as_py().tzinfo
        self.unit = self._read.unit
        """The seconds that 1 stands for, if the times are written as a count."""
        self.first, offsets = self._times(copy(self._read), head)
        self.has_offsets = offsets is not None
        """The times of the first rows."""
        text = texts(self.written(head))
        unread = np.isnan(self.first) & matches(text, r".*\d.*")
        if unread.sum() > len(unread) / 4 + 1 or np.isnan(self.first).all():
            example = text[int(unread.argmax())].as_py()
            raise unreadable_times(self.name, example)

    def __call__(self, cells: dict[int, Cells]) -> Times:
        return self._times(self._read, cells)

    def written(self, cells: dict[int, Cells]) -> Cells:
        """The columns as one, but for those that count days, hours and so on."""
        found = {role: cells[i] for role, i in self._found.items() if role not in _SECONDS}
        if len(self._found) == 1 and "year" not in found and not self._has_intervals:
            return cells[self.columns[0]]
        text = {role: texts(column) for role, column in found.items()}
        for role in text if self._has_intervals else ():
            ends = rf"(?i)^(?:from|von|de|van) |{INTERVAL_END}$|^(\d\d?:\d\d)[-–]\d\d?:\d\d$"
            text[role] = pc.replace_substring_regex(text[role], ends, r"\1")
        if "year" in text:
            year = text.pop("year")
            for short, century in [(r"^([0-6]\d)$", "20"), (r"^([7-9]\d)$", "19")]:
                year = pc.replace_substring_regex(year, short, century + r"\1")
            fields = [year, text.pop("month", "01"), text.pop("day", "01")]
            padded = [
                pc.utf8_lpad(pc.replace_substring_regex(f, r"\.0*$", ""), 2, "0") for f in fields
            ]
            text = {"date": pc.binary_join_element_wise(*padded, "-")} | text
        elif "date" in text:
            text["date"] = _days(text["date"])
        return pc.binary_join_element_wise(*text.values(), " ")

    def _times(self, read: "Counted | Stamped", cells: dict[int, Cells]) -> Times:
        times, offsets = read(self.written(cells))
        for role, numbers in self._added.items():
            times = times + _SECONDS[role](numbers(cells[self._found[role]]))
        return times, offsets


class Counted:
    """Times written as numbers. Their unit is stated, or follows from their size."""

    def __init__(self, column: Channel, head: Cells, numbers: Numbers, unit: str | None) -> None:
        self._numbers, self._decimals = numbers, 4
        first = numbers(head)
        first = first[np.isfinite(first)]
        size = float(np.median(first)) if len(first) else 0.0
        stated = f"{column.name} {column.unit or ''}"
        unit = unit or next(
            (u for u, words in _UNIT_WORDS.items() if has_word(stated, words)), None
        )
        self._are_days = bool(len(first) and 20_000 < first.min() <= first.max() < 80_000) and (
            unit == "d" or (not unit and _step_as_days(first, has_word(column.name, DATE_WORDS)))
        )
        unit = unit or _UNIX_UNITS[per_second(size)]
        self._unit = unit_seconds(unit)
        self.dated = self._are_days or is_unix(size * self._unit)
        self.note = "as a spreadsheet's days" if self._are_days else f"in {unit}"
        self.unit = None if self._are_days else self._unit

    def __call__(self, cells: Cells) -> Times:
        counts = self._numbers(cells)
        counts = np.where(np.abs(counts) < 1e30, counts, np.nan)
        if self._are_days:
            return self._from_days(counts), None
        times = counts * self._unit
        return times, np.where(np.isnan(times), np.nan, 0.0) if self.dated else None

    def _from_days(self, days: Floats) -> Floats:
        """A time that is a whole minute or second, for all that its decimals tell, is made one."""
        while self._decimals < 9 and (np.abs(days.round(self._decimals) - days) > 1e-10).any():
            self._decimals += 1
        times, tolerance = (days - _SPREADSHEET_1970) * DAY, DAY * 10.0**-self._decimals / 2
        rounded = [(times / grain).round() * grain for grain in (60, 1)]
        return np.select([abs(r - times) <= tolerance for r in rounded], rounded, times.round(3))


def _days(text: Cells) -> Cells:
    """Without a midnight after them, and spelt out where a spreadsheet has counted them."""
    serial = pc.if_else(matches(text, SERIAL_DATE), text, None).cast(pa.float64())
    days = pc.subtract(serial, _SPREADSHEET_1970).cast(pa.int32()).cast(pa.date32())
    written = pc.replace_substring_regex(text, f"(?i){MIDNIGHT}$", "")
    return pc.coalesce(days.cast(pa.string()), written)


def _step_as_days(counts: Floats, is_named_date: bool) -> bool:
    """Whether numbers near 45,000 are a spreadsheet's days, and not the seconds of a day.

    A step such as 0.004, which is round as it stands but no whole quarter hour, is in seconds. So
    is one above 1, unless it is a few days, a week or a month.
    """
    steps = np.abs(np.diff(counts))
    if is_named_date or not steps.any():
        return is_named_date or 40_000 < counts[0] < 50_000
    step = float(np.median(steps[steps > 0]))
    if step >= 1:
        return 30_000 < counts[0] < 52_000 and step in (1, 1.5, 2, 3, 7, 14, 30.5, 31)
    is_round = np.allclose(steps, step) and np.isclose(step, round(step, 3))
    return bool(not is_round or np.isclose(step * 96, round(step * 96)))


class Stamped:
    """Times written as dates, times of day or both."""

    unit = None

    def __init__(self, head: Cells, whole: Iterable[Cells] | None, order: str | None) -> None:
        """`whole` is the column in blocks, read only as far as the order of its dates is open."""
        self._order, self._latest, self.note = order or "ymd", np.nan, ""
        if _is_typed(head):
            self.dated = pa.types.is_timestamp(head.type)
            return
        dates = [day for text in texts(head).to_pylist() if (day := parts(text)[0])]
        self.dated = bool(dates)
        example = next((d for d in dates if re.search(r"(?<!\d)\d\d?\W+\d\d?\W+\d", d)), None)
        if not example:
            return
        orders = [order] if order else _likeliest_orders(example, head, whole)
        self._order = orders[0]
        self.note = "as " + "/".join({"d": "day", "m": "month", "y": "year"}[c] for c in orders[0])
        if len(orders) > 1:
            self.dated = False
            self.note = "as times of day, since the date is ambiguous without --date-order"

    def __call__(self, cells: Cells) -> Times:
        if _is_typed(cells):
            return _typed(cells)
        if self.dated:
            return _dates(texts(cells), self._order)
        times = np.array([read_clock(text) for text in texts(cells).to_pylist()], float)
        known = np.flatnonzero(np.isfinite(times))
        if len(known):  # a fall of over half a day is midnight
            days, latest = divmod(self._latest, DAY) if self._latest >= 0 else (0, times[known[0]])
            if times[known].max() <= DAY:
                falls = np.diff(times[known], prepend=latest) < -DAY / 2
                times[known] += DAY * (days + np.cumsum(falls))
            self._latest = times[known[-1]]
        return times, None


def _likeliest_orders(example: str, head: Cells, whole: Iterable[Cells] | None) -> list[str]:
    """The orders that read the most dates and, of those, leave the smallest jump between two."""
    faults = dict.fromkeys(ORDERS, (0, 0.0))
    latest = dict.fromkeys(ORDERS, np.empty(0))
    for cells in [head] if whole is None else whole:
        for order, (unread, jump) in faults.items():
            times, _ = _dates(texts(cells), order)
            known = np.append(latest[order], times[np.isfinite(times)])
            jump = max(jump, np.abs(np.diff(known)).max(initial=0))
            faults[order], latest[order] = (unread + np.isnan(times).sum(), jump), known[-1:]
        fewest = min(faults.values())[0]
        faults = {order: fault for order, fault in faults.items() if fault[0] == fewest}
        if len(faults) == 1:
            break
    least = min(jump for _, jump in faults.values())
    least = max(least, 31 * DAY) if least >= DAY else least  # a row a day, or a row a month?
    best = {latest[o].tobytes(): o for o, (_, jump) in faults.items() if jump < least + 1e-3}
    if len(best) > 1 and (whole is None or least >= DAY):
        raise ValueError(f"the date {example} is ambiguous; pass --date-order dmy, mdy or ymd")
    return list(best.values())


def _dates(text: Cells, order: str) -> Times:
    with suppress(pa.ArrowInvalid):  # raised unless all are ISO 8601, in UTC or with no zone
        zone = "UTC" if pc.all(pc.ends_with(text, "Z")).as_py() else None
        return _typed(text.cast(pa.timestamp("ns", zone)))
    # Without their minutes and seconds most rows are alike, so there are few to parse.
    found = pc.extract_regex(text, _MINUTES_AND_SECONDS)
    before, minutes, seconds, after = (pc.struct_field(found, i) for i in range(4))
    hours = pc.coalesce(pc.binary_join_element_wise(before, after, ":00:00"), text)
    hours = hours.dictionary_encode()
    moments = np.array([read_stamp(hour, order) for hour in hours.dictionary.to_pylist()])
    times, offsets = moments.reshape(-1, 2).T[:, hours.indices.to_numpy()]
    for field, size in [(minutes, 60), (seconds, 1)]:
        times = times + size * field.fill_null("0").cast(pa.float64()).to_numpy()
    return times, None if np.isnan(offsets).all() else offsets


def _is_typed(cells: Cells) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type))


def _typed(cells: Cells) -> Times:
    times, zone = _seconds(cells.to_numpy(zero_copy_only=False)), getattr(cells.type, "tz", None)
    if zone in (None, "UTC"):
        return times, np.where(np.isnan(times), np.nan, 0.0) if zone else None
    local = _seconds(cells.to_pandas().dt.tz_localize(None).to_numpy())
    return times, (local - times).round()


def _seconds(times: Any) -> Floats:
    since = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return np.array(since / np.timedelta64(1, "s"))
