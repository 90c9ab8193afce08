"""One time, from a file or a message, as seconds and an offset from UTC.

A written time is a date, a time of day and a zone, each spelt in any of its usual ways. The
patterns are read by both `re` and Arrow's RE2, so they use only what the two share.
"""

import math
import re
import reprlib
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

from stream_mc._common.durations import DAY

ORDERS = ("ymd", "dmy", "mdy")

Moment = tuple[float, float]
"""Seconds since 1970, and the seconds by which its clock is ahead of UTC. If that is NaN the time
had no zone, and its seconds are counted on its own clock."""

_MONTHS = [
    "jan|jän|ene|gen", "feb|f[eé]v", "m[aä]r|mr[zt]|maa", "a[pvb]r", "ma[yijg]|mei", "jui?n|giu",
    "jui?l|lug", "aug|ao[uû]|ago", "se[pt]", "o[cktu]t", "nov", "d[eé][cz]|dic",
]  # fmt: skip
_SPACE = "[ \xa0\u2009\u202f]"
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-zäéû]*\.?"
_ORDINAL = r"\d\d?(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:[a-zà-ÿ]{2,10}\.?,? +)?"
_YEAR = r"(?:\d{4}|\d\d)"
_MARK = r"(?:[-/_年月]|\. ?)"
DATE = (
    rf"{_WEEKDAY}(?:\d{{4}}{_MARK}\d\d?{_MARK}\d\d?[.日]?|\d\d?{_MARK}\d\d?{_MARK}{_YEAR}\.?"
    rf"|{_ORDINAL}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}|{_MONTH}[-/ ] ?{_ORDINAL},?[-/ ]{_YEAR}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?|{_MONTH}[- ]\d{{4}}|(?:1[89]|2\d)\d\d[-/][01]\d)"
)
PACKED_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
SERIAL_DATE = r"[2-7]\d{4}(?:\.0*)?"
"""A spreadsheet's count of days, from 1954 to 2119."""
_HALF = rf"{_SPACE}?[ap]\.?{_SPACE}?m\.?"
CLOCK = rf"(?:\d+ days?,? )?\d{{1,3}}:\d\d?(?::\d\d?)?(?:[.,:]\d+)?(?:{_HALF})?|\d\d?\.\d\d\.\d\d"
_CLOCK_BY_DATE = (
    rf"{CLOCK}|\d\d?(?:[-._h]\d\d(?:[-._]\d\d(?:[.,]\d+)?)?)?(?:{_HALF})?"
    r"|\d{4}(?:\d\d(?:[.,]\d+)?)?"
)
_ZONE = (
    rf"{_SPACE}?(?:z|utc?|[a-z]{{1,4}}t|msk)?(?: ?[-+−]\d\d?(?::?\d\d)?)?"
    r"(?: ?\[[^\]]+\]| \([^)]+\)| [a-z]+/[a-z_/-]+| [a-z]{1,5}| [-+]\d{2,4})?(?: m=[-+][\d.]+)?"
)
_BETWEEN = rf"(?:[t_]|,?{_SPACE}+(?:(?:at|[-@]) )?|,)"
_FORMS = [
    rf"(?P<date>{DATE})(?:{_BETWEEN}(?P<clock>{_CLOCK_BY_DATE})(?P<zone>{_ZONE}))?",
    rf"(?P<date>{PACKED_DATE})(?:{_BETWEEN}|[-:])(?P<clock>{_CLOCK_BY_DATE})(?P<zone>{_ZONE})",
    rf"(?P<date>{DATE}):(?P<clock>\d\d:\d\d:\d\d(?:\.\d+)?)(?P<zone>{_ZONE})",
    rf"(?P<clock>{CLOCK})(?P<zone>{_ZONE})(?:,? (?P<date>{DATE}))?",
    rf"(?P<date>{_WEEKDAY}{_MONTH} +\d\d?) (?P<clock>{CLOCK})(?P<zone>{_ZONE}) (?P<year>\d{{4}})",
]
STAMP = rf"\[?(?:{re.sub(r'[?]P<[a-z]+>', '?:', '|'.join(_FORMS))})\]?"
"""What cannot be taken for anything but a time."""
INTERVAL_END = (
    rf"(?: (?:[-–—]|to|until|bis|à|tot) (?:(?:{DATE})(?:,? |t)(?:{CLOCK})|{DATE}|{CLOCK})"
    rf"|/\d{{4}}-\d\d-\d\d(?:t(?:{CLOCK}))?)(?:z|[-+]\d\d:?\d\d)?(?: \(.*\))?"
)
"""What follows a time where a row covers an interval."""
PACKED = rf"(?P<date>{PACKED_DATE})(?P<clock>(?:[0-2]\d(?:[0-5]\d){{0,2}})?)(?P<zone>z?)"
"""Digits alone, which may as well be a number."""

_PATTERNS = [re.compile(rf"\[?(?:{form})\]?", re.IGNORECASE) for form in [*_FORMS, PACKED]]
_LONGEST = 100
_1970 = datetime(1970, 1, 1)
_UNREAD = math.nan, math.nan


def parse_time(given: object, unit: float | None = None, order: str | None = None) -> Moment:
    """A number or a text, read on its own. What is no time, or may be two, is a ValueError.

    `unit` is the seconds in 1, and follows from a number's size if it is left out. `order` is
    one of `ORDERS`, for a date such as 05/04/2023. None and NaN are a missing time.

    >>> parse_time("Thu Jan 01 1970 02:00:00 GMT+0100"), parse_time("1970-01-01 24:00")
    ((3600.0, 3600.0), (86400.0, nan))
    >>> parse_time(1_700_000_000_500), parse_time("2.5", unit=60)
    ((1700000000.5, 0.0), (150.0, nan))
    """
    if isinstance(given, str):
        if moment := _iso(given):
            return moment
        if not unit and len(given) in (12, 14) and re.fullmatch(PACKED, given):
            return _only_reading(given, order)
    try:
        number = math.nan if given is None else float(given)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return _only_reading(given, order)
    if not math.isfinite(number):
        return _UNREAD
    parts = round(1 / unit, 3) if unit else per_second(number)  # 1e9 is exact, and 1e-9 is not
    seconds = number * unit if unit and (unit >= 1 or parts % 1) else number / parts
    return seconds, 0.0 if is_unix(seconds) else math.nan


def per_second(size: float) -> float:
    """How many units of a Unix time make a second. 1e11 is 5138 in seconds and 1973 in ms."""
    return 1e9 if size > 1e17 else 1e6 if size > 1e14 else 1e3 if size > 1e11 else 1.0


def is_unix(seconds: float) -> bool:
    """Whether a count is from 1970, and not from when a device was switched on."""
    return 1e8 < seconds < 1e10


def read_stamp(text: str, order: str) -> Moment:
    """A date, with or without a time of day and a zone. NaN if it is none in this order."""
    if moment := _iso(text):
        return moment
    day, clock, zone = parts(text)
    offset = _offset(zone)
    seconds = _midnight(day, order) + _since_midnight(clock, True)
    if math.isnan(seconds):
        return _UNREAD
    return seconds if math.isnan(offset) else seconds - offset, offset


def read_clock(text: str) -> float:
    """The seconds in a time of day or an elapsed time, whatever date is beside it."""
    day, clock, _ = parts(text)
    return _since_midnight(clock, bool(day)) if clock or day else math.nan


def parts(text: str) -> tuple[str, str, str]:
    """The date, the time of day and the zone as they are written. Any may be empty."""
    for pattern in _PATTERNS if len(text) <= _LONGEST else ():
        if match := pattern.fullmatch(text):
            day = match["date"] or ""
            day = f"{day} {match['year']}" if match.lastgroup == "year" else day
            return day, match["clock"] or "", match["zone"] or ""
    return "", "", ""


def _only_reading(given: object, order: str | None) -> Moment:
    text, shown = given.strip() if isinstance(given, str) else "", reprlib.repr(given)
    moments = [read_stamp(text, order) for order in ([order] if order else ORDERS)]
    readings = {moment[0]: moment for moment in moments if not math.isnan(moment[0])}
    if len(readings) > 1:
        raise ValueError(f"the date in {shown} is ambiguous; write it as year-month-day")
    if not readings:
        raise ValueError(f"the time {shown} is neither a number nor a date, as in ISO 8601")
    return readings.popitem()[1]


def _iso(text: str) -> Moment | None:
    """The short way, for the commonest spelling."""
    if text[13:14] == ":" and text[4] == text[7] == "-" and text[10] in "T " and text[17:18] != ".":
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        if (offset := moment.utcoffset()) is None:
            return (moment - _1970).total_seconds(), math.nan
        return moment.timestamp(), offset.total_seconds()
    return None


@lru_cache(maxsize=1024)
def _midnight(text: str, order: str) -> float:
    numbers = re.findall(r"\d+", text)
    words = re.findall(r"[^\W\d_]{3,}", text)
    if not numbers:
        return math.nan
    if words and len(numbers) < 3:
        named = (m for m, name in enumerate(_MONTHS, 1) if re.match(name, words[-1], re.I))
        numbers = [*numbers, "1"] if len(numbers) == 1 else numbers
        is_year_first = len(numbers[0]) == 4
        numbers.insert(1, str(next(named, 0)))
        order = "ymd" if is_year_first else "dmy"
    elif len(numbers) == 1:
        numbers, order = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]], "ymd"
    elif len(numbers[0]) == 4:
        numbers, order = [*numbers, "1"], "ymd"
    elif (order == "mdy" and re.search(r"\d\. ?\d", text)) or len(numbers[order.index("d")]) > 2:
        return math.nan  # nobody writes month.day.year
    year, month, day = (numbers[order.index(part)] for part in "ymd")
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    with suppress(ValueError):
        return (date(century + int(year), int(month), int(day)) - _1970.date()).days * DAY
    return math.nan


@lru_cache(maxsize=4096)
def _since_midnight(text: str, has_date: bool) -> float:
    """Without a date, hours may pass 24, and 12:30.5 is minutes and seconds."""
    numbers, days = re.findall(r"\d+", text) or ["0"], 0
    lower = text.lower()
    if "day" in lower:
        days, lower = int(numbers.pop(0)), ""
    if len(numbers[0]) > 3:
        numbers[:1] = re.findall("..", numbers[0])
    elif len(numbers) == 3 and re.search(r":\d+[.,]", text):
        if has_date:
            return math.nan
        numbers.insert(0, "0")
    hours, minutes, seconds = map(int, [*numbers, "0", "0"][:3])
    if "m" in lower and hours <= 12:
        hours = hours % 12 + 12 * ("p" in lower)
    if (minutes > 59 and (hours or has_date)) or seconds > 60 or (has_date and hours > 24):
        return math.nan
    fraction = float(f".{numbers[3]}") if numbers[3:] else 0.0
    return days * DAY + hours * 3600 + minutes * 60 + seconds + fraction


@lru_cache(maxsize=256)
def _offset(zone: str) -> float:
    """A name alone, such as CST or IST, means several zones, so only UTC's count."""
    if found := re.match(r"[^-+−\[(/=]*([-+−])(\d\d?):?(\d\d)?(?!\d)", zone):
        seconds = int(found[2]) * 3600.0 + int(found[3] or 0) * 60
        return seconds if found[1] == "+" else 0.0 - seconds
    return 0.0 if re.match(r"\W*(z|utc?|gmt)\b", zone, re.IGNORECASE) else math.nan
