"""Cells as numbers or as labels, however they were spelt."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats
from stream_mc.recordings.source import Cells
from stream_mc.recordings.units import factor, split_unit

MISSING = (
    r"|[-+]?(?:nan|inf|infinity)|n/?a|null|none|unavailable|unknown|undefined|-+|[?.]"
    r"|#n/a|#[a-z/0]+[!?]"
)
_THOUSANDS = ",.'\xa0\u202f"
NUMBER = (
    rf"[-+−(]?(?:\d{{1,3}}(?:[{_THOUSANDS}]\d{{3}})+(?:[.,]\d*|\b)|\d+(?:[.,]\d*)?|[.,]\d+)"
    r"(?:e[-+]?\d+)?[-)]?"
)
_BEFORE, _AFTER = r"[^\W\d][\w ]*[:=] ?|[$€£]", r"\s?(?!x[\da-f])(?:[^\W\d_]|[°%€])[^\s,;:]{0,7}"
QUANTITY = rf"(?:{_BEFORE})?{NUMBER}(?:{_AFTER})?"
"""A number with a name before it or a unit after it, as in `temp=21.5C`."""

IDENTIFIER = r"0\d+|\d{16,}"
"""Digits that a number would not keep."""

_BEYOND_RANGE = "low?|niedrig|bas|bajo|laag|låg", "hi(?:gh)?|hoch|élevé|alto|hoog|hög"
_SPACED = r"[-+−]?\d{1,3}(?: \d{3})+(?:[.,]\d*)?"
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{0,2}([%s' ]\d{3})+([%s]\d*)?"


def texts(cells: Cells) -> Cells:
    """Any cells as trimmed text, empty where there is none."""
    if pa.types.is_dictionary(cells.type):
        return texts(cells.dictionary).take(cells.indices).fill_null("")
    if "binary" in str(cells.type).partition("<")[0] or cells.type == pa.uuid():
        cells = pa.array(map(_binary_text, cells.to_pylist()), pa.string(), size=len(cells))
    try:
        return pc.utf8_trim(cells.cast(pa.string()), " \t\0'\xa0").fill_null("")
    except pa.ArrowException:  # a list, a map, or another type that has no one spelling
        return pa.array([""] * len(cells), pa.string())


def _binary_text(value: bytes | UUID | None) -> str:
    if not isinstance(value, bytes):
        return str(value or "")
    text = value.decode(errors="replace")
    is_text = text.isprintable() and "\ufffd" not in text and text == text.strip(" '")
    return text if is_text else f"0x{value.hex()}"


def matches(text: Cells, pattern: str) -> Flags:
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def labels(cells: Cells, missing: list[str]) -> NDArray[np.object_]:
    """Cells as text, with None for those that are empty or `missing`."""
    text = texts(pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells)
    absent = pc.is_in(text, pa.array(["", "nan", "NaN", *missing]))
    return np.asarray(pc.if_else(absent, None, text).to_numpy(zero_copy_only=False))


def unreadable_note(column: str, recording: str, count: int, example: str) -> str:
    return (
        f"Cells of {column!r} in {recording} that are not numbers and count as missing: "
        f"{count:,}, such as {example!r}."
    )


class Numbers:
    """Reads one column. Its first rows settle what surrounds each number."""

    def __init__(
        self,
        head: Cells | None,
        decimal: str | None,
        likely: str | None = None,
        unit: str | None = None,
        name: str = "",
    ) -> None:
        self.unreadable = 0
        self.example = ""
        """The first cell that was neither a number nor a usual way to write a missing one."""
        self._decimal, self._likely = decimal, likely
        pattern = re.compile(rf"({_BEFORE})?{NUMBER}({_AFTER})?", re.IGNORECASE)
        text = texts(pa.array([]) if head is None else head)
        is_bare = matches(text, _PLAIN)
        cells = text.filter(~is_bare).to_pylist()
        found = [m.groups("") for c in cells if len(c) < 100 and (m := pattern.fullmatch(c))]
        found += [("", "")] * int(is_bare.sum())
        self.before = max(
            befores := Counter(b for b, _ in found), key=befores.__getitem__, default=""
        )
        self.unit = _common_unit(Counter(after.strip() for _, after in found))
        """What every number is brought to: the header's `unit`, unless the cells' is unlike."""
        if unit and (not self.unit or factor(self.unit, unit)):
            self.unit = unit
        self._ends = _glucose_range(name, self.unit, text.filter(is_bare))

    def __call__(self, cells: Cells) -> Floats:
        if isinstance(cells, np.ndarray):
            return cells
        if pa.types.is_primitive(cells.type) and not pa.types.is_temporal(cells.type):
            return _floats(cells)
        text = texts(cells)
        if self._decimal != ",":
            with suppress(pa.ArrowInvalid):
                values = _floats(pc.if_else(pc.equal(text, ""), None, text))
                self._decimal = self._decimal or self._find_decimal(text[:100])
                if self._likely == "," and not self._decimal:
                    _refuse_possible_thousands(text)
                return values
        text = pc.replace_substring_regex(text, r"^[<>≤≥]=? ?", "")  # it is at an end of its range
        bare, scales = self._without_units(text)
        plain = self._respell(bare)
        for words, end in zip(_BEYOND_RANGE, self._ends, strict=False):
            plain = pc.if_else(matches(text, words), end, plain)
        is_number = matches(plain, _PLAIN)
        bad = np.flatnonzero(~is_number & ~matches(text, MISSING))
        if len(bad) and not self.unreadable:
            self.example = text[bad[0]].as_py()[:40]
        self.unreadable += len(bad)
        values = _floats(pc.if_else(is_number, plain, None))
        scaled = np.flatnonzero(scales != 1)  # 1.1 kW is 1100 W, and not a rounding error more
        values[scaled] = [float(f"{value:.15g}") for value in values[scaled] * scales[scaled]]
        return values

    def _without_units(self, text: Cells) -> tuple[Cells, Floats]:
        """Each number alone, and what turns it into the column's unit. Other units are left on."""
        if self.before:
            text = pc.replace_substring_regex(text, f"^{re.escape(self.before)}", "")
        parts = pc.extract_regex(text, rf"(?i)^(?P<number>{_SPACED}|{NUMBER})(?P<unit>.*)$")
        units = pc.struct_field(parts, "unit").fill_null("").dictionary_encode()
        known = [factor(u, self.unit) if u else None for u in units.dictionary.to_pylist()]
        scales = np.array(known, float)[units.indices.to_numpy()]
        bare = pc.if_else(np.isnan(scales), text, pc.struct_field(parts, "number"))
        return bare, np.nan_to_num(scales, nan=1.0)

    def _respell(self, text: Cells) -> Cells:
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
        for word, digit in [("false", "0"), ("true", "1")]:
            text = pc.if_else(pc.equal(pc.ascii_lower(text), word), digit, text)
        self._decimal = self._decimal or self._find_decimal(text)
        decimal, thousands = (",", ".") if self._decimal == "," else (".", ",")
        grouped = matches(text, _GROUPED % (thousands, decimal))
        if grouped.any():
            text = pc.if_else(
                grouped, pc.replace_substring_regex(text, f"[{thousands}' ]", ""), text
            )
        return pc.replace_substring(text, ",", ".") if decimal == "," else text

    def _find_decimal(self, text: Cells) -> str | None:
        """The mark of most of the cells that can be read in only one way."""
        with_point = matches(text, rf"{_PLAIN}|{_GROUPED % (',', '.')}")
        with_comma = matches(text, rf"[-+]?\d*,?\d+(e[-+]?\d+)?|{_GROUPED % ('.', ',')}")
        points, commas = (with_point & ~with_comma).sum(), (with_comma & ~with_point).sum()
        if points or commas:
            return "," if commas > points else "."
        either = np.flatnonzero(with_comma & matches(text, ".*,.*"))
        if len(either) and not self._likely:
            raise ValueError(
                f"the comma in {text[either[0]].as_py()} may mark decimals or thousands; "
                "pass --decimal , or --decimal ."
            )
        return self._likely if len(either) else None


def _glucose_range(name: str, unit: str, numbers: Cells) -> tuple[str, ...]:
    """What a monitor's Low and High stand for: the ends of Dexcom's range. Empty for others."""
    if not (unit.lower() in ("mg/dl", "mmol/l") or re.search(r"(?i)glu[ck]os|\b[se]gv\b", name)):
        return ()
    is_by_mass = "mg" in unit.lower() if unit else matches(numbers, r"\d{3}.*|[4-9]\d").any()
    return ("40", "400") if is_by_mass else ("2.2", "22.2")


def _common_unit(counts: Counter[str]) -> str:
    """The commonest unit or, where one quantity comes at several scales, that with no prefix."""
    usual = max(counts, key=counts.__getitem__, default="")
    alike = (unit for unit in counts if factor(unit, usual) and (unit or counts[""] > 2))
    return next((unit for unit in alike if split_unit(unit)[0] == 1), usual)


def _refuse_possible_thousands(text: Cells) -> None:
    """Where commas mark decimals, 1.515 among numbers such as 998 is no fraction."""
    grouped = matches(text, r"[-+]?[1-9]\d{0,2}\.\d{3}")
    if (
        grouped.any()
        and matches(text, r"[-+]?\d{3}").any()
        and matches(text, r".*\..*").sum() == grouped.sum()
    ):
        raise ValueError(
            f"the point in {text[int(grouped.argmax())].as_py()} may mark decimals or thousands; "
            "pass --decimal . or --decimal ,"
        )


def _floats(cells: Any) -> Floats:
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
