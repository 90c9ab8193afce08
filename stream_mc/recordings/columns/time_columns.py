"""Which columns of a table hold its times."""

import re

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.recordings.columns.columns import TIME_WORDS, Columns, has_word
from stream_mc.recordings.times import CLOCK, DATE, PACKED_DATE

TimeColumns = dict[str, int]
"""The column for each role: a whole "stamp", a "count" of some unit, or a "date", a "clock" and
the fields that may stand for those."""

MIDNIGHT = r"[ t](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?am)"
"""What a spreadsheet or a database writes after a date that has no time."""
_FIELDS = {  # a role's names, and its least and greatest value
    "year": (r"y|yy|yyyy|yr|year|jahr|ann[eé]e|a[nñ]n?o", 0, 2200),
    "month": (r"m|mm|mo|mon|month|monat|mois|mes", 1, 12),
    "day": (r"d|dd|dy|da|day|day of month|tag|jour|d[ií]a", 1, 31),
    "day of year": (r"doy|jday|yday|day|day of year|julian day", 1, 366),
    "hour": (r"h|hh|hr|he|hour|hour ending|hour of day|time|stunde|heure|hora", 0, 24),
    "hhmm": (r"hhmm|hrmn|hour|hour minute|time", 0, 2400),
    "hhmmss": (r"hhmmss|time", 0, 240_000),
    "minute": (r"m|mm|mi|mn|min|minutes?", 0, 59),
    "second": (r"s|ss|sec|seconds?", 0, 60),
}
_HAS_CLOCK = r"(?:.*[^\d:])?\d\d?:\d\d(?::\d\d)?(?:[^\d:a-f].*)?"


def find_time_columns(columns: Columns, wanted: str | int | None, taken: set[int]) -> TimeColumns:
    """The times that are `wanted` or else the first that advance, of the columns not `taken`."""
    if not columns.texts:
        return {}
    free = [i for i in range(len(columns.channels)) if i not in taken]
    stamps = [i for i in free if columns.is_stamp(i)]
    clocks = [i for i in stamps if columns.mostly(i, rf"(?:{CLOCK})(?:[-+–z ].*)?")]
    dates = [i for i in stamps if _holds_dates(columns, i)]
    options = [
        _with_time_of_day(columns, {"date": i}, free, clocks) if i in dates else {"stamp": i}
        for i in stamps
    ]
    for i in filter(columns.is_serial_date, free):
        if len(option := _with_time_of_day(columns, {"date": i}, free, clocks)) > 1:
            options.append(option)  # alone, it is a count like any other
    if date := _date_in_fields(columns, free):
        options.append(_with_time_of_day(columns, date, free, clocks))
    # What has a date goes before a clock alone, and a whole time before one in pieces.
    undated = [*clocks, *filter(columns.is_duration, stamps)]
    options.sort(key=lambda option: (option.get("stamp") in undated, "year" in option))
    if wanted is not None:
        i = columns.find(str(wanted))
        alone = {"stamp": i} if columns.is_stamp(i) else {"count": i}
        return next((option for option in options if i in option.values()), alone)
    options = [option for option in options if not _is_constant(columns, option)]
    if len(columns.channels) > 1:
        options += [{"count": i} for i in free if columns.is_named_time(i)]
    if not options and (year := _field(columns, "year", free)):
        is_named = has_word(columns.channels[year["year"]].name, "year|yr|jahr")
        options = [year] * (is_named and _distinct(columns, year) == len(columns.texts[0]) > 2)
    variety = [_distinct(columns, option) for option in options]
    found = next((o for o, n in zip(options, variety, strict=True) if 2 * n > max(variety)), {})
    if not found or (len(found) == 1 and {*found.values()} <= {*dates, *clocks}):
        _refuse_unread_times(columns, [i for i in free if i not in stamps], bool(found))
    return found


def unreadable_times(name: str, example: str) -> ValueError:
    return ValueError(
        f"the column {name} holds no times that can be read, such as {example[:60]!r}; write them "
        "as 2024-01-31 15:30, pass --time COLUMN or, if the oldest row is first, pass --time none"
    )


def _holds_dates(columns: Columns, i: int) -> bool:
    """Dates alone. One row at midnight is no sign of that."""
    midnight = f"(?:{MIDNIGHT})?" * (len(columns.texts[i]) > 1)
    return columns.mostly(i, f"(?:{DATE}|{PACKED_DATE}){midnight}")


def _date_in_fields(columns: Columns, free: list[int]) -> TimeColumns:
    if not (year := _field(columns, "year", free)):
        return {}
    free = [i for i in free if i != year["year"]]
    if month := _field(columns, "month", free, after=year["year"]):
        free = [i for i in free if i != month["month"]]
        day = _field(columns, "day", free, after=month["month"])
        if day or columns.channels[month["month"]].name != str(month["month"] + 1):
            return year | month | day
    day = _field(columns, "day of year", free)
    return day and year | day


def _with_time_of_day(
    columns: Columns, date: TimeColumns, free: list[int], clocks: list[int]
) -> TimeColumns:
    """A clock elsewhere in a table of days, such as that of the sunrise, is not the row's time."""
    found, last = dict(date), max(date.values())
    is_daily = _distinct(columns, date) == len(columns.texts[last]) > 1
    near = [i for i in free if i not in date.values() and (not is_daily or abs(i - last) == 1)]
    if beside := [i for i in clocks if i in near]:
        return found | {"clock": min(beside, key=lambda i: (abs(i - last), -i))}
    near = [i for i in near if not is_daily or _distinct(columns, {"hour": i}) == 1]
    for roles in (["hour", "hhmm", "hhmmss"], ["minute"], ["second"]):
        repeats = _distinct(columns, found) < 0.9 * len(columns.texts[last])
        after = last if repeats and "year" in date else None
        field = next(filter(None, (_field(columns, role, near, after) for role in roles)), {})
        found, last = found | field, max(field.values(), default=last)
        if not field.keys() & {"hour", "minute"}:
            break
        near = [i for i in free if i > last]
    return found


def _field(columns: Columns, role: str, free: list[int], after: int | None = None) -> TimeColumns:
    """The column with this role's name and range. In a table without names, years come first and
    each other field `after` the one before."""
    names, least, most = _FIELDS[role]
    for i in free:
        name = " ".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", columns.channels[i].name)))
        is_placed = name == str(i + 1) and (i - 1 == after or (role, i) == ("year", 0))
        if not (is_placed or re.fullmatch(names, name, re.IGNORECASE)):
            continue
        values = columns.values[i]
        if not len(values):
            if role == "month" and not is_placed and columns.mostly(i, r"[a-zäéû]{3,9}\.?"):
                return {role: i}
            continue
        fits = (least <= values) & (values <= most) & ((values % 1 == 0) | (role == "second"))
        if role == "year":
            fits &= (values > 1800) | ((values < 100) & (len(name) > 1))
        elif role.startswith("hhmm"):
            fits &= values % 100 < 60
        if fits.all() and (not is_placed or _counts_on(values, role)):
            return {role: i}
    return {}


def _counts_on(values: Floats, role: str) -> bool:
    """A field of a time goes one way, but for when it starts over."""
    steps = np.diff(values)
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return bool(role in ("minute", "second") or min(rises, falls) <= max(rises, falls) / 3)


def _is_constant(columns: Columns, found: TimeColumns) -> bool:
    """A firmware's 1.10.12 in every row is no date."""
    is_named = any(has_word(columns.channels[i].name, TIME_WORDS) for i in found.values())
    is_dotted = all(columns.mostly(i, r"\d\d?\.\d\d?\.\d\d") for i in found.values())
    return is_dotted and not is_named and _distinct(columns, found) == 1


def _distinct(columns: Columns, found: TimeColumns) -> int:
    return len(set(zip(*(columns.texts[i].to_pylist() for i in found.values()), strict=True)))


def _refuse_unread_times(columns: Columns, free: list[int], is_half_found: bool) -> None:
    """Text with digits looks like times if its name says so, or if it has a clock in it."""
    for i in filter(columns.is_text, free):
        name = columns.channels[i].name
        is_named = has_word(name, TIME_WORDS) and not has_word(name, "zone|tz|offset")
        has_year = i == 0 and columns.mostly(i, r"(?:.*\D)?(?:19|20)\d\d\W\w+\W\w.*")
        is_clock = not is_half_found and (has_year or columns.mostly(i, _HAS_CLOCK))
        varies = _distinct(columns, {"stamp": i}) > 1 or len(columns.texts[i]) == 1
        if (is_named or is_clock) and varies and columns.mostly(i, r".*\d.*"):
            example = columns.texts[i][int(columns.filled(i).argmax())].as_py()
            raise unreadable_times(repr(name), example)
