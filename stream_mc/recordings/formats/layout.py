"""Finding the table in delimited text. It is the long run of like rows.

The lines that are most alike give the separator, and the kind of cell that each column holds.
Every line is then a row, a line of names, or something else, and lines of names part the runs.
"""

import csv
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, lru_cache
from itertools import chain, takewhile

from stream_mc.recordings.numbers import MISSING, QUANTITY
from stream_mc.recordings.times import INTERVAL_END, STAMP

SEPARATORS = "\t;|, "
"""In order of preference. A space stands for any run of spaces and tabs."""
NOT_A_ROW = r"[ \t,;|]*|[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|//|```).*|sep=."
"""An empty line or a comment. A spreadsheet's #DIV/0! is a cell."""
_FEW = 30
"""A run of like rows that is shorter than this may be settings or a summary."""
_TELLING_COLUMNS = 24
"""So many columns of values are enough to tell a row from any other line."""

Row = list[str]
Kind = Enum("Kind", ["BLANK", "NUMBER", "STAMP", "WORD"])
VALUES = (Kind.NUMBER, Kind.STAMP)
_PATTERNS = {Kind.BLANK: MISSING, Kind.STAMP: f"{STAMP}(?:{INTERVAL_END})?", Kind.NUMBER: QUANTITY}
_KINDS = re.compile("|".join(f"(?P<{k.name}>{p})" for k, p in _PATTERNS.items()), re.IGNORECASE)
_NOT_A_ROW = re.compile(NOT_A_ROW)
_MARKED_KEY = re.compile(r"[#%](?:\w[^,;|\t]*| \d+)[,;|\t].*")


def split(line: str, separator: str) -> Row:
    line = " ".join(line.split()) if separator == " " else line
    rows = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip().strip("'") for cell in next(rows, [])]


def kind_of(cell: str) -> Kind:
    if cell.lstrip("-").replace(".", "", 1).isdecimal():
        return Kind.NUMBER
    return _short_kind(cell) if len(cell) < 100 else Kind.WORD


@lru_cache(maxsize=4096)
def _short_kind(cell: str) -> Kind:
    match = _KINDS.fullmatch(cell) or _KINDS.fullmatch(unicodedata.normalize("NFKC", cell))
    return Kind[match.lastgroup or ""] if match else Kind.WORD


@dataclass(frozen=True)
class Shape:
    """What the table's rows are like."""

    separator: str
    widths: range
    """How many cells a row may have. Any other is garbled."""
    kinds: list[Kind]
    words: list[set[str]]
    """For each column, the words that return in it: labels, or marks for a missing value."""
    keys: set[str]
    """The words that begin several rows, where rows begin with a word."""

    def is_row(self, row: Row) -> bool:
        """It has times where the table has them or, failing times, it begins with its numbers."""
        found = self._found(row)
        if len(row) < self.widths[0] or not found:
            return False
        if row[0] in self.keys:
            return True
        if stamps := [kind for usual, kind in found if usual == Kind.STAMP and kind != Kind.BLANK]:
            return stamps[0] == Kind.STAMP
        fits = [kind in (usual, Kind.BLANK) for usual, kind in found]
        has_value = any(usual == kind for usual, kind in found)
        return all(fits) or (fits[0] and has_value and 2 * sum(fits) >= len(fits))

    def is_typical(self, row: Row) -> bool:
        """It is a row, and has nothing that sets it apart from the others."""
        is_stranger = bool(self.keys) and row[0] not in self.keys
        unused = (cell for cell, kind in zip(row, self.kinds, strict=False) if kind == Kind.BLANK)
        is_wider = any(row[self.widths[-1] :]) or any(kind_of(c) in VALUES for c in unused)
        return not (is_stranger or is_wider) and all(
            kind in (usual, Kind.BLANK) for usual, kind in self._found(row)
        )

    def is_names(self, row: Row) -> bool:
        """It has a word over the table's first values, and something over most of the others."""
        found = [kind for _, kind in self._found(row)]
        return found[:1] == [Kind.WORD] and 2 * found.count(Kind.BLANK) < len(found)

    def is_marked_row(self, line: str) -> bool:
        """A line that begins like a comment is a row if it is whole, as with the key `#7`."""
        row = split(line, self.separator)
        is_whole = len(row) in self.widths and all(u == k for u, k in self._found(row)[1:2])
        return bool(_MARKED_KEY.fullmatch(line)) and is_whole and self.is_row(["", *row[1:]])

    @cached_property
    def _value_columns(self) -> list[int]:
        return [j for j, kind in enumerate(self.kinds) if kind in VALUES][:_TELLING_COLUMNS]

    def _found(self, row: Row) -> list[tuple[Kind, Kind]]:
        """The usual kind and this row's, for each column of values. A word that returns among
        values marks a missing one."""
        cells = [
            (self.kinds[j], kind_of(cell := row[j] if j < len(row) else ""), cell in self.words[j])
            for j in self._value_columns
        ]
        has_value = any(usual == kind for usual, kind, _ in cells)
        return [(u, Kind.BLANK if returns and has_value else kind) for u, kind, returns in cells]


def find_table(
    lines: list[str], separators: str, labels: bool, is_keyed: bool
) -> tuple[Shape, int] | None:
    """The table's shape and first line. Only a table of `labels` may have no numbers."""
    filled = [i for i, line in enumerate(lines) if not _NOT_A_ROW.fullmatch(line)]
    marked = [i for i, line in enumerate(lines) if _MARKED_KEY.fullmatch(line)]
    if len(marked) > len(filled) and marked[-1] > max(filled, default=0):
        filled = sorted({*filled, *marked})
    if not filled:
        return None
    shape = _shape([lines[i] for i in filled], separators, labels)
    marked = [i for i in marked if shape.is_marked_row(lines[i])]
    keys = {split(lines[i], shape.separator)[0] for i in marked}
    if is_keyed and len(keys) < len(marked) and shape.kinds[0] != Kind.STAMP:
        shape = replace(shape, kinds=[Kind.WORD, *shape.kinds[1:]])  # as with #7, 8 and 9
    if shape.kinds[0] == Kind.WORD:
        filled = sorted({*filled, *marked})
    rows = {i: split(lines[i], shape.separator) for i in filled}
    if set(shape.kinds).intersection(VALUES):
        start = _first_row(rows, shape)
        return None if start is None else (shape, start)
    if not labels:
        return None
    first, *rest = (i for i in filled if len(rows[i]) == len(shape.kinds))
    is_header = rest and all(rows[i][-1] != rows[first][-1] for i in rest)
    return shape, rest[0] if is_header else first


def find_end(lines: list[str], shape: Shape, names: Row) -> int:
    """How many of a text's last lines belong to its table. The others are notes or a summary."""
    if not set(shape.kinds).intersection(VALUES):
        return len(lines)
    end, count, width = len(lines), 0, 0
    is_headed = is_apart = False
    for i in reversed(range(len(lines))):
        row = split(lines[i], shape.separator)
        filled = list(filter(None, row))
        if _NOT_A_ROW.fullmatch(lines[i]) and not shape.is_marked_row(lines[i]):
            is_apart = is_apart or (is_headed and not filled)
        elif shape.is_row(row) or shape.is_marked_row(lines[i]):
            if is_apart or not count:  # any rows so far were another table, set off under this
                end, count = i + 1, 0
            count, width, is_headed, is_apart = count + 1, len(filled), False, False
            if count >= _FEW:
                break
        elif len(filled) == width > 1 and not _are_same(row, names):
            is_headed = is_headed or not any(kind_of(cell) in VALUES for cell in row)

    def has_values(row: Row) -> bool:
        return len(row) in shape.widths and any(kind_of(cell) in VALUES for cell in row)

    # A sensor or a clock that fails near the end begins many rows with a word, or with one word.
    failed = list(takewhile(has_values, (split(line, shape.separator) for line in lines[end:])))
    is_table = len(failed) > _FEW / 3 or 2 * len({row[0] for row in failed}) <= len(failed)
    return end + len(failed) * is_table


def _long_run(lines: list[str]) -> list[str]:
    """From the first to the last of the lines that begin in the commonest way. Settings and notes
    begin with words and are mostly above, so a line counts more for a number and for being low."""
    places: dict[str, list[int]] = defaultdict(list)
    for i, line in enumerate(lines):
        if re.search(r"\d", line):
            words = re.sub(r"[^\W\d]\w*", "a", line[:80].replace('"', "").strip())
            places[re.sub(r"[-+]?\.?\d[\d.]*", "0", words)[:3]].append(i)
    weights = {k: sum(len(lines) + i for i in at) * (1 + (k[0] == "0")) for k, at in places.items()}
    at = places[max(weights, key=weights.__getitem__)] if places else []
    return (
        lines[at[0] : at[-1] + 1]
        if len(at) > 2
        else [lines[i] for i in sorted(chain(*places.values()))] or lines
    )


def _shape(lines: list[str], separators: str, labels: bool) -> Shape:
    run = lines if labels else _long_run(lines)
    body = run[len(run) // 2 :][-200:]  # clear of a like table above it
    separator = _separator(body, separators)
    rows = [split(line, separator) for line in body]
    widths = Counter(map(len, reversed(rows)))
    width = widths.most_common(1)[0][0]
    usual = [width, *(n for n, count in widths.items() if count > max(2, len(body) / 20))]
    kinds = _usual_kinds([row for row in rows if len(row) == width])
    whole = {line: row for line in lines if len(row := split(line, separator)) == width}
    inside, everywhere = (
        [Counter(column) for column in zip(*(whole[s] for s in part if s in whole), strict=True)]
        for part in (run, lines)
    )
    words = [
        {cell for cell in some if every[cell] > 1 and kind_of(cell) == Kind.WORD}
        for some, every in zip(inside, everywhere, strict=True)
    ]
    if labels:  # a word that returns is a label, and no name
        kinds = [Kind.WORD if found else kind for kind, found in zip(kinds, words, strict=True)]
    keyed = (
        row for row in rows if kinds[0] == Kind.WORD and any(kind_of(c) in VALUES for c in row)
    )
    keys = {row[0] for row in keyed} & words[0]
    return Shape(separator, range(min(usual), max(usual) + 1), kinds, words, keys)


def _usual_kinds(rows: list[Row]) -> list[Kind]:
    """What each column mostly holds, where it holds anything."""
    tallies = (Counter(map(kind_of, reversed(column))) for column in zip(*rows, strict=True))
    return [max(t, key=lambda k: (k != Kind.BLANK, t[k], k != Kind.WORD)) for t in tallies]


def _separator(lines: list[str], separators: str) -> str:
    """The one that splits most lines, and best into nothing but numbers and times."""

    def merit(separator: str) -> tuple[bool, bool, bool]:
        rows = [split(line, separator) for line in lines]
        width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        if width < 2:
            return False, False, False
        kinds = set(_usual_kinds([row for row in rows if len(row) == width])) - {Kind.BLANK}
        has_numbers = bool(kinds - {Kind.WORD})
        return has_numbers or separator != " ", has_numbers, has_numbers and Kind.WORD not in kinds

    best = max(separators, key=merit)
    return best if any(merit(best)) or "," not in separators else ","


def _first_row(rows: dict[int, Row], shape: Shape) -> int | None:
    """Where the long run begins. Like rows above its names are settings, or another table."""
    like = {i for i, row in rows.items() if shape.is_row(row)}
    first = rows[min(rows)]
    if len(first) > 1 and first == ["", *map(str, range(len(first) - 1))]:  # as pandas numbers them
        like.discard(min(rows))
    run: list[int] = []
    headers: list[Row] = []
    left, typical = len(like), 0
    for i, row in rows.items():
        if i in like:
            run.append(i)
            left, typical = left - 1, typical + shape.is_typical(row)
        elif shape.is_names(row):
            if run and left and not any(_are_same(row, header) for header in headers):
                is_new = left > len(run) and _begins_table(row, shape, is_apart=run[-1] < i - 1)
                if is_new and typical >= _FEW and headers:
                    raise ValueError(
                        f"it holds two tables, from lines {run[0] + 1} and {i + 1}; split it there"
                    )
                is_unlike = 2 * typical < len(run) <= left
                are_settings = not headers and _are_settings([rows[j] for j in [*run, i]], shape)
                is_empty = not any(any(rows[j]) for j in run)  # as a sheet's empty row is saved
                if typical < _FEW and (is_new or is_unlike or are_settings or is_empty):
                    run, headers, typical = [], [], 0
            if not run:
                headers.append(row)
    return _past_untimed_settings(run, rows, shape) if run else None


def _past_untimed_settings(run: list[int], rows: dict[int, Row], shape: Shape) -> int:
    """A device may list its settings as first rows, with no time and words of their own."""
    if Kind.STAMP not in shape.kinds:
        return run[0]
    j = shape.kinds.index(Kind.STAMP)
    untimed = list(takewhile(lambda i: not any(rows[i][j : j + 1]), run[:-1]))
    later = {cell for i in run[len(untimed) :] for cell in rows[i]} if untimed else set()
    are_settings = all(any(kind_of(c) == Kind.WORD for c in {*rows[i]} - later) for i in untimed)
    return run[len(untimed) * are_settings]


def _begins_table(names: Row, shape: Shape, is_apart: bool) -> bool:
    """Words among rows may be a device's message, unless they are set apart or name the times."""
    over_times = (n for n, kind in zip(names, shape.kinds, strict=False) if kind == Kind.STAMP)
    names_times = any(re.search(r"\b(date|time)+(stamp)?\b", n, re.IGNORECASE) for n in over_times)
    return len({*names} - {""}) > 1 and (is_apart or names_times)


def _are_settings(rows: list[Row], shape: Shape) -> bool:
    """Lines such as `Rate,250` are like the rows of a key, but their words never return."""
    is_key = (row[0] in shape.words[0] or re.search(r"\d", row[0]) for row in rows)
    return shape.kinds[0] == Kind.WORD and not any(is_key)


def _are_same(row: Row, names: Row) -> bool:
    """Whether a line of names is that of the same table again, as in joined exports."""
    one, other = ({cell.casefold() for cell in cells} - {""} for cells in (row, names))
    return len(one) == len(other) and 3 * len(one & other) > 2 * len(one)
