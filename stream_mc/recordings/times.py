"""Cells as times in seconds: since 1970 if they have a date, and otherwise from any origin."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_mc._common.arrays import Floats
from stream_mc.config.recording import unit_seconds
from stream_mc.recordings.numbers import Numbers, matches, texts
from stream_mc.recordings.source import Cells, Channel

DAY = 86_400.0
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SPELT = (
    rf"(?:[a-z]+,? )?(?:\d\d?[- ]{_MONTH}|{_MONTH}\.? +\d\d?),?[- ]"
    r"(?:[\d:]{8} (?:[a-z]+ )?)?\d{2,4}"
)
DATE = rf"(?:\d{{1,4}}[-/.]\d\d?[-/.](?:\d{{4}}|\d\d?)|{_SPELT}|\d{{4}}-\d\d)"
PACKED_DATE = r"(?:19|20)\d\d[01]\d[0-3]\d"
PACKED_STAMP = rf"{PACKED_DATE}[t_ -]?[0-2]\d[0-5]\d(?:[0-5]\d)?z?"
CLOCK = r"\d{1,3}(?::\d\d(?::\d\d)?(?:[.,]\d+)?|\.\d\d\.\d\d)(?: ?[ap]m)?"
_ZONE = r" ?(?:z|utc|[a-z]{2,3}t)?(?:[-+]\d\d(?::?\d\d)?)?"
STAMP = rf"\[?(?:{DATE}(?:(?:[t_]|,? +){CLOCK}{_ZONE})?|{CLOCK})\]?"

_ORDERS = {"ymd": r"\1-\2-\3 ", "dmy": r"\3-\2-\1 ", "mdy": r"\3-\1-\2 "}
_UNIT_WORDS = {
    "ns": "ns|nanos(econds)?",
    "us": "[uµ]s|micros(econds)?",
    "ms": "ms|msec|millis(econds)?",
    "s": "s|secs?|seconds",
    "min": "mins?|minutes?",
    "h": "h|hours?",
    "d": "days?",
}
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
        by_size = (u for u in ("ns", "us", "ms") if size * unit_seconds(u) > 1e8)
        unit = unit or next(by_size, "s")
        self._unit = unit_seconds(unit)
        self.dated = bool(self._origin or 1e8 < size * self._unit < 1e10)
        self.note = f"in {unit}"

    def __call__(self, cells: Cells) -> Floats:
        times = (self._numbers(cells) - self._origin) * self._unit
        return times.round(3) if self._origin else times


class Stamped:
    """Times written as dates, times of day or both. One without an offset is taken as UTC."""

    def __init__(self, head: Cells, whole: Iterable[Cells] | None, order: str | None) -> None:
        """`whole` is the column in blocks, read only as far as the order of its dates is open."""
        text = _tidy(head)
        self.dated, self.note = bool(matches(text, f"{DATE}.*|{PACKED_DATE}.*").any()), ""
        self._order, self._latest = "ymd", np.nan
        if pa.types.is_duration(head.type) or not matches(text, r"\d\d?[-/.]\d\d?[-/.]\d+.*").any():
            return
        orders = [order] if order else _likeliest_orders(text, whole)
        self._order = orders[0]
        self.note = "as " + "/".join({"d": "day", "m": "month", "y": "year"}[c] for c in orders[0])
        if len(orders) > 1:
            self.dated = False
            self.note = "as times of day, since the date is ambiguous without --date-order"

    def __call__(self, cells: Cells) -> Floats:
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            return _seconds(cells.to_numpy(zero_copy_only=False))
        text = _tidy(cells)
        if self.dated:
            return _dates(text, self._order)
        times = _clock_times(pc.replace_substring_regex(text, f"(?i)^{DATE}[t_, ]+", ""))
        known = np.flatnonzero(np.isfinite(times))
        if len(known):  # a fall of over half a day is midnight
            days, latest = divmod(self._latest, DAY) if self._latest >= 0 else (0, times[known[0]])
            if times[known].max() <= DAY:
                falls = np.diff(times[known], prepend=latest) < -DAY / 2
                times[known] += DAY * (days + np.cumsum(falls))
            self._latest = times[known[-1]]
        return times


def _likeliest_orders(head: Cells, whole: Iterable[Cells] | None) -> list[str]:
    """The orders that read the most dates and, of those, leave the smallest jump between two."""
    example = head[int(matches(head, f"{DATE}.*").argmax())].as_py()
    orders = [o for o in _ORDERS if not (o == "mdy" and re.match(r"\d+\.", example))]
    faults = dict.fromkeys(orders, (0, 0.0))
    latest = dict.fromkeys(orders, np.empty(0))
    for cells in [head] if whole is None else whole:
        for order, (unread, jump) in faults.items():
            times = _dates(_tidy(cells), order)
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


def _tidy(cells: Cells) -> Cells:
    return pc.utf8_trim(texts(cells), "[]")


def _dates(text: Cells, order: str) -> Floats:
    if order == "ymd":
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return _seconds(text.cast(pa.timestamp("ns", zone)).to_numpy())
    import pandas as pd

    iso, hours = _twenty_four_hour(text)
    for pattern, replacement in [
        (r"^(\d+)[-/.](\d+)[-/.](\d+)[Tt_, ]*", _ORDERS[order]),
        (r"^([0-6]\d-\d+-)", r"20\1"),
        (r"^([7-9]\d-\d+-)", r"19\1"),
        (r" (\d+)\.(\d\d)\.(\d\d)$", r" \1:\2:\3"),
        (r"(:\d\d),", r"\1."),
        (r" ?(UTC|[A-Z]{2,3}T)| $", ""),
        (r"^(\d{8})[Tt_ -]?(\d\d)(\d\d)(\d\d)Z?$", r"\1 \2:\3:\4"),
        (r"^(\d{8})[Tt_ -]?(\d\d)(\d\d)Z?$", r"\1 \2:\3"),
        (r"^(\d{4})(\d\d)(\d\d)( |$)", r"\1-\2-\3\4"),
    ]:
        iso = pc.replace_substring_regex(iso, pattern, replacement)

    def parse(cells: Cells, spelling: str) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(cells.to_pandas(), format=spelling, utc=True, errors="coerce")
        return _seconds(parsed.dt.tz_localize(None).to_numpy())

    times = parse(pc.if_else(matches(iso, r"\d{4}-.*"), iso, None), "ISO8601") + 3600 * hours
    if (spelt := matches(text, f"{_SPELT}.*")).any():
        times[spelt] = parse(text.filter(spelt), "mixed")
    return times


def _clock_times(text: Cells) -> Floats:
    """Hours and minutes, with or without seconds, or minutes and seconds with a fraction."""
    import pandas as pd

    text, hours = _twenty_four_hour(pc.if_else(matches(text, f"{CLOCK}.*"), text, ""))
    for pattern, replacement in [
        (",", "."),
        (r"^(\d+)\.(\d\d)\.(\d\d)$", r"\1:\2:\3"),
        (r"^(\d+:\d\d)$", r"\1:00"),
        (r"^(\d+:\d\d\.\d+)$", r"0:\1"),
    ]:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return _seconds(pd.to_timedelta(text.to_pandas(), errors="coerce").to_numpy()) + 3600 * hours


def _twenty_four_hour(text: Cells) -> tuple[Cells, Floats]:
    """The text without AM and PM, and the hours to add for them."""
    hours = 12.0 * matches(text, ".*pm.*") - 12.0 * matches(text, r"(.*[ t])?12:.*[ap]m.*")
    return pc.replace_substring_regex(text, "(?i) ?[ap]m", ""), hours


def _seconds(times: Any) -> Floats:
    since = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return np.array(since / np.timedelta64(1, "s"))
