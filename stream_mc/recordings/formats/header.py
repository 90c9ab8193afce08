"""What the lines above a table say: its names, its units, its rate and when it began."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from stream_mc.recordings.formats.layout import NOT_A_ROW, VALUES, Kind, Row, Shape, kind_of, split
from stream_mc.recordings.times import Moment, parse_time
from stream_mc.recordings.units import unit_in

_UNIT = re.compile(
    r"[\[(].*[])]|.*[°%].*|[\d.]+ ?\w*|\w{1,4}/\w{1,3}\S{0,2}|-|deg.*|volts?|units?|sec(ond)?s?"
    r"|[kmuµnh]?(s|v|g|m|w|pa|hz|bar)|[acfk]|ma|mmhg|[bpr]pm|lux|ts|utc"
    r"|yr|mo|dy|hr|mi?n",
    re.IGNORECASE,
)
_CHANNEL_TYPE = re.compile(
    r"(analog(ue)?|digital)( \w+)?|[ad][io]|e[cemo]g|misc|stim|float\d*|double|real|u?int(eger)?\d*"
    r"|long|number|numeric|string|text|bool(ean)?|datetime|input|output|voltage|current",
    re.IGNORECASE,
)
_STATED_UNIT = re.compile(r"^\W{0,9}units? *[,;:=\t] *([^\s,;]+)[ ,;\t]*$", re.I | re.M)
_STATED_RATE = re.compile(
    r'sampl\w{0,3}[ _]?(?:rate|freq\w*)(?P<is_hertz>"(?=:)| ?[\[(]hz[])])?\W{1,9}'
    r"(?P<rate>\d+(?:[.,]\d+)?)(?:\W?(?P<kilo>k?)(?:hz|hertz)|(?(is_hertz)|(?!)))",
    re.IGNORECASE,
)
_UNIX_TIME = r"[12]\d{9}(\d{3})?(\.\d*)?"


@dataclass(frozen=True)
class Header:
    lines: int
    """How many lines are above the first row."""
    names: Row
    """One a column, and empty where the file gives none. So are the units."""
    units: Row
    rate: float | None = None
    start: Moment | None = None
    """The time of the first row, where the rows have none."""


def find_header(lines: list[str], shape: Shape, start: int) -> Header:
    """The header of the table whose first row is `lines[start]`."""
    above, preamble = lines[:start], "\n".join(lines[:start])
    firsts = [row[0] for line in lines[start:] if (row := split(line, shape.separator))]
    names, units = _names_in_json(above, shape), list[str]()
    if not names:
        names, units = _names_and_units(above, shape, firsts)
    width = max(shape.widths[-1], len(names))
    names, units = ((row + [""] * width)[:width] for row in (names, units))
    stated_unit = _STATED_UNIT.search(preamble)
    for j, name in enumerate(names):
        units[j] = (
            units[j].strip("[]()") or unit_in(name) or (stated_unit[1] if stated_unit else "")
        )
    header = Header(start, names, units)
    if stated := _STATED_RATE.search(preamble):
        rate = float(stated["rate"].replace(",", ".")) * (1000 if stated["kilo"] else 1)
        header = replace(header, rate=rate or None)
    return _start_and_rate(lines, shape, header) or header


def _start_and_rate(lines: list[str], shape: Shape, header: Header) -> Header | None:
    """A wristband's convention: a line of start times, one of rates, and then samples alone."""
    filled = (i for i, line in enumerate(lines) if not re.fullmatch(NOT_A_ROW, line))
    at = [i for i, _ in zip(filled, range(3), strict=False)]
    if len(at) < 3 or header.lines > at[1] or Kind.STAMP in shape.kinds:
        return None
    starts, rates, samples = (
        [c for c in split(lines[i], shape.separator) if c] or [""] for i in at
    )
    is_time = re.fullmatch(_UNIX_TIME, starts[0]) or kind_of(starts[0]) == Kind.STAMP
    with suppress(ValueError):
        if is_time and 0 <= float(rates[0]) < 1e6 and abs(float(samples[0])) < 1e8:
            blank = [""] * len(header.names)
            if starts[1:] and kind_of(starts[1]) == Kind.WORD:  # times since the start follow
                return Header(at[1], ["time", *starts[1:], *blank][: len(blank)], blank)
            is_each = len(starts) == len(rates) and len({*starts}) == len({*rates}) == 1
            if is_each and float(rates[0]):
                return Header(at[2], blank, blank, float(rates[0]), parse_time(starts[0]))
    return None


def _names_in_json(above: list[str], shape: Shape) -> Row:
    """The list with a name for each column, in a comment. Each device may list its own."""
    lists: dict[str, Row] = defaultdict(list)

    def collect(fields: dict[str, object]) -> None:
        for key, value in fields.items():
            if isinstance(value, list) and all(isinstance(name, str) for name in value):
                lists[key] += value

    for line in above:
        with suppress(ValueError, RecursionError):
            json.loads(line.lstrip("#%/ \t"), object_hook=collect)
    fitting = [key for key in lists if _filled_width(shape) <= len(lists[key]) <= len(shape.kinds)]
    best = max(fitting, key=lambda key: ("col" in key.lower(), len({*lists[key]})), default="")
    return [name.encode(errors="replace").decode() for name in lists[best]]


def _names_and_units(above: list[str], shape: Shape, firsts: Row) -> tuple[Row, Row]:
    """Of the lines just above the table that are about as wide, that with the most distinct words
    has the names, and the next that lists no types of channel has the units."""
    width, kinds = _filled_width(shape), shape.kinds

    def merit(row: Row) -> float:
        return sum(0.4 if _UNIT.fullmatch(cell) else 1 for cell in set(row[: len(kinds)]) if cell)

    candidates: list[Row] = []
    for line in reversed(above[-50:]):
        bare = re.sub(r"^\s*(#+|%|//)(?![,;\t|])\s*|^```.*|^sep=.$", "", line)
        row = split(bare, shape.separator)
        is_named = any(shape.is_names(c) and merit(c) > width - 1 for c in candidates)
        if is_named and any(kind_of(cell) in VALUES for cell in row):
            break
        if any(row) and len(row) >= width - 1 and (len(kinds) > 1 or len(row) == 1):
            candidates.insert(0, row)
        elif candidates or (any(row) and not re.fullmatch(NOT_A_ROW, line)):
            break
    if not candidates:
        return [], []
    best = max(reversed(range(len(candidates))), key=lambda i: merit(candidates[i]))
    below = (row for row in candidates[best + 1 :] if not any(map(_CHANNEL_TYPE.fullmatch, row)))
    names, units = candidates[best], next(below, [])
    if shape.separator == " " and len(names) > len(kinds):  # a sentence, or names with their units
        names = re.findall(r"\S+(?: [\[(]\S*[])])?", " ".join(names))
        return (names, units) if len(names) == len(kinds) else ([], [])
    if len(names) < width and _names_rows(firsts, kinds[0]):
        return ["", *names], ["", *units]
    return ([], []) if len(names) < width and kinds[0] == Kind.WORD else (names, units)


def _filled_width(shape: Shape) -> int:
    return max(j + 1 for j, kind in enumerate(shape.kinds) if kind != Kind.BLANK or not j)


def _names_rows(cells: Row, kind: Kind) -> bool:
    """Whether a first column is the kind that R writes without a name."""
    if kind == Kind.NUMBER:
        return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))
    return kind == Kind.STAMP or len(set(cells)) == len(cells) > 1
