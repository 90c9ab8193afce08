"""A table's column of times. What one cell leaves open, its unit or order, the others settle."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_mc._common.arrays import Floats
from stream_mc.config.recording import unit_seconds
from stream_mc.recordings.numbers import Numbers, texts
from stream_mc.recordings.source import Cells, Channel
from stream_mc.recordings.times import (
    DAY,
    ORDERS,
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
_LOGGER_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600]


def has_word(name: str, words: str) -> bool:
    """Whether one of the words of a name, such as `timeMs` or `time [ms]`, fits a pattern."""
    parts = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(re.fullmatch(words, part) for part in parts)


def _has_logger_step(days: Floats) -> bool:
    """Whether these numbers, as days, are a usual interval apart. As seconds it is an odd one."""
    step = np.median(np.diff(days)) * DAY if len(days) > 2 else 0
    return bool(np.isclose(step, _LOGGER_STEPS, rtol=0.005).any())


class Counted:
    """Times written as numbers. Their unit is stated, or follows from their size."""

    def __init__(self, column: Channel, head: Cells, numbers: Numbers, unit: str | None) -> None:
        self._numbers, self._origin = numbers, 0.0
        first = np.nan_to_num(numbers(head))
        size = np.abs(first).max(initial=0)
        stated = f"{column.name} {column.unit or ''} {numbers.after}"
        unit = unit or next(
            (u for u, words in _UNIT_WORDS.items() if has_word(stated, words)), None
        )
        are_days = has_word(column.name, "date.*") or _has_logger_step(first)
        if 20_000 < size < 80_000 and (unit == "d" or (are_days and not unit)):
            unit, self._origin = "d", _SPREADSHEET_1970
        unit = unit or _UNIX_UNITS[per_second(size)]
        self._unit = unit_seconds(unit)
        self.dated = bool(self._origin or is_unix(size * self._unit))
        self.note = f"in {unit}"

    def __call__(self, cells: Cells) -> Times:
        times = (self._numbers(cells) - self._origin) * self._unit
        if self._origin:
            return times.round(3), None
        return times, np.where(np.isnan(times), np.nan, 0.0) if self.dated else None


class Stamped:
    """Times written as dates, times of day or both."""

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
    moments = np.array([read_stamp(cell, order) for cell in text.to_pylist()]).reshape(-1, 2)
    times, offsets = moments.T.copy()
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
