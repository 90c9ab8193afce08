"""Finding the table in delimited text: where the numeric rows begin, and which line names them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

from stream_mc.recordings.numbers import MISSING, NUMBER, QUANTITY
from stream_mc.recordings.times import STAMP

SEPARATORS = "\t;|, "
"""In order of preference. A space stands for any run of spaces and tabs."""
NOT_A_ROW = r"[ \t,;|]*|[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|//|```).*|sep=."
"""An empty line or a comment. A spreadsheet's #DIV/0! is a cell."""
_UNIT = re.compile(
    r"[\[(].*[])]|.*[°%].*|[\d.]+ ?\w+|\w{1,4}/\w{1,3}\S{0,2}|-|deg.*|volts?|units?|sec(ond)?s?"
    r"|[kmuµnh]?(s|v|g|m|w|pa|hz|bar)|[acfk]|ma|mmhg|[bpr]pm|lux|min|ts|utc",
    re.IGNORECASE,
)

Row = list[str]
Kind = Enum("Kind", ["BLANK", "NUMBER", "QUANTITY", "STAMP", "WORD"])
_PATTERNS = {Kind.BLANK: MISSING, Kind.NUMBER: NUMBER, Kind.STAMP: STAMP, Kind.QUANTITY: QUANTITY}
_KINDS = re.compile("|".join(f"(?P<{k.name}>{p})" for k, p in _PATTERNS.items()), re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    start: int
    """How many lines are above the first row."""
    widths: range
    """How many cells a row may have. Any other is garbled."""
    names: Row
    """One a column, and empty where the file gives none. So are the units."""
    units: Row
    is_certain: bool
    """False for a lone line with words in it, which may be a banner."""


def split(line: str, separator: str) -> Row:
    line = " ".join(line.split()) if separator == " " else line
    rows = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip().strip("'") for cell in next(rows, [])]


def find_layout(lines: list[str], separators: str, labels: bool) -> Layout | None:
    """The table in the first lines of a text. Only a table of `labels` may have no numbers."""
    filled = [i for i, line in enumerate(lines) if not re.fullmatch(NOT_A_ROW, line)]
    if not filled:
        return None
    numeric = [i for i in filled if re.search(r"\d", lines[i])]
    body = numeric if numeric and not labels else filled
    body = body[len(body) // 2 :][-200:]  # clear of whatever is above the table
    separator = _separator([lines[i] for i in body], separators)
    rows = {i: split(lines[i], separator) for i in filled}
    counts = Counter(len(rows[i]) for i in reversed(body))
    width = counts.most_common(1)[0][0]
    usual = [width, *(n for n, count in counts.items() if count > max(2, len(body) / 20))]
    kinds = _usual_kinds([rows[i] for i in body if len(rows[i]) == width])
    for j in range(width if labels else 0):  # a word that returns is a label, and no name
        words = [
            row[j] for row in rows.values() if len(row) == width and _kind(row[j]) == Kind.WORD
        ]
        kinds[j] = Kind.WORD if len(set(words)) < len(words) else kinds[j]
    if set(kinds) - {Kind.BLANK, Kind.WORD}:
        start = _first_row({i: row for i, row in rows.items() if len(row) >= min(usual)}, kinds)
    elif labels:
        first, *rest = (i for i in filled if len(rows[i]) == width)
        is_header = rest and all(rows[i][-1] != rows[first][-1] for i in rest)
        start = rest[0] if is_header else first
    else:
        start = None
    if start is None:
        return None

    table = [row for i, row in rows.items() if i >= start]
    names, units = _header(lines[:start], separator, table, kinds)
    is_decimal = len(names) == 1 and all(
        re.fullmatch(r"-?\d+,\d+", lines[i]) for i in body if len(rows[i]) > 1
    )
    if is_decimal and max(usual) == 2 and len(separators) > 1:  # one name over cells such as 12,5
        return find_layout(lines, ";", labels)
    widest = max(*usual, len(names))
    names, units = ((row + [""] * widest)[:widest] for row in (names, units))
    is_certain = len(table) > 1 or any(names) or Kind.WORD not in kinds
    return Layout(separator, start, range(min(usual), widest + 1), names, units, is_certain)


def _kind(cell: str) -> Kind:
    match = _KINDS.fullmatch(cell) if len(cell) < 100 else None
    return Kind[match.lastgroup or ""] if match else Kind.WORD


def _usual_kinds(rows: list[Row]) -> list[Kind]:
    """What each column mostly holds, where it holds anything."""
    tallies = (Counter(map(_kind, reversed(column))) for column in zip(*rows, strict=True))
    return [max(t, key=lambda k: (k != Kind.BLANK, t[k], k != Kind.WORD)) for t in tallies]


def _separator(lines: list[str], separators: str) -> str:
    """The one that splits most lines, and best into nothing but numbers and times."""

    def merit(separator: str) -> tuple[bool, bool, bool]:
        rows = [split(line, separator) for line in lines]
        width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        kinds = set(_usual_kinds([row for row in rows if len(row) == width])) - {Kind.BLANK}
        has_numbers = bool(kinds - {Kind.WORD})
        if width < 2 or (separator == " " and not has_numbers):
            return False, False, False
        return True, has_numbers, Kind.WORD not in kinds

    best = max(separators, key=merit)
    return best if any(merit(best)) or "," not in separators else ","


def _first_row(rows: dict[int, Row], kinds: list[Kind]) -> int | None:
    """The first line with numbers where the table has them."""
    numeric = [j for j, kind in enumerate(kinds) if kind not in (Kind.BLANK, Kind.WORD)]
    above: dict[int, str] = {}
    for i, row in rows.items():
        found = [_kind(row[j]) for j in numeric if j < len(row)]
        fits = [kind in (kinds[j], Kind.BLANK) for j, kind in zip(numeric, found, strict=False)]
        is_numbering = not above and row == ["", *map(str, range(len(row) - 1))] and len(row) > 1
        if any(fits[:1]) and 2 * sum(fits) >= len(fits) and not is_numbering:
            if all(fits) or set(found) & set(kinds) - {Kind.BLANK, Kind.WORD}:
                above[i] = row[0]
            if _kind(row[0]) != Kind.WORD and above:
                break
        elif 0 < len(above) < 30 and set(found) == {Kind.WORD} and not re.search(r"\d", row[0]):
            # Lines such as `Rate,250` are no rows if names follow and their words never return.
            later = {row[0] for j, row in rows.items() if j > i}
            if not later or later.intersection(above.values()):
                break
            above.clear()
    return min(above, default=None)


def _header(
    above: list[str], separator: str, table: list[Row], kinds: list[Kind]
) -> tuple[Row, Row]:
    """The names and the units, from the lines just above the table that are about as wide."""
    width = max(j + 1 for j, kind in enumerate(kinds) if kind != Kind.BLANK or not j)
    candidates: list[Row] = []
    for line in reversed(above):
        row = split(re.sub(r"^\s*(#+|%|//)(?![,;\t|])\s*|^```.*|^sep=.$", "", line), separator)
        if any(row) and len(row) >= width - 1 and (len(kinds) > 1 or len(row) == 1):
            candidates.insert(0, row)
        elif candidates or (any(row) and not re.fullmatch(NOT_A_ROW, line)):
            break
    if not candidates:
        return [], []

    def merit(row: Row) -> float:
        return sum(0.4 if _UNIT.fullmatch(cell) else 1 for cell in set(row[: len(kinds)]) if cell)

    best = max(reversed(range(len(candidates))), key=lambda i: merit(candidates[i]))
    names, units = [*candidates, []][best : best + 2]
    if separator == " " and len(names) > len(kinds):  # a sentence, or names with their units
        names = re.findall(r"\S+(?: [\[(]\S*[])])?", " ".join(names))
        return (names, units) if len(names) == len(kinds) else ([], [])
    if len(names) < width and _names_rows([row[0] for row in table], kinds[0]):
        return ["", *names], ["", *units]
    return ([], []) if len(names) < width and kinds[0] == Kind.WORD else (names, units)


def _names_rows(cells: Row, kind: Kind) -> bool:
    """Whether a first column is the kind that R writes without a name."""
    if kind == Kind.NUMBER:
        return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))
    return kind == Kind.STAMP or len(set(cells)) == len(cells) > 1
