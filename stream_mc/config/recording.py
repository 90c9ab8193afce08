"""The `[recording]` section."""

import codecs
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from stream_mc._common.durations import seconds
from stream_mc._common.keyed import DEFAULT_MAX_KEYS
from stream_mc.config.section import Section

Names: TypeAlias = str | int | tuple[str | int, ...]
"""One column or several, each a name or a position from 1."""


class RecordingSettings(Section, frozen=True):
    columns: Names = ()
    """What to predict. "all" is every signal, and nothing is the only one."""
    inputs: Names = ()
    """Columns that help to predict, each lagged one sample."""
    known_ahead: Names = ()
    """Inputs whose value is known before the sample beside it, so they are not lagged."""
    plan: str | None = None
    """A second file, with times and inputs that are known ahead."""
    missing: float | str | tuple[float | str, ...] = ()
    """Values that stand for a missing sample."""
    key: str | int | None = None
    """The column that tells interleaved streams apart."""
    max_keys: Annotated[int, Meta(ge=1)] = DEFAULT_MAX_KEYS
    time: str | int | None = None
    """The column of times, or "none". Left out, it is found."""
    time_unit: str | None = None
    """What 1 is in a column of numeric times: "ms", "min", "10ms" and so on."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    separator: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    sheet: str | int | None = None
    """A workbook's sheet or a JSON document's array, by name or position from 1."""

    def __post_init__(self) -> None:
        if self.time_unit is not None:
            unit_seconds(self.time_unit)
        if self.separator and (self.separator in '"\r\n' or not self.separator.isascii()):
            raise ValueError(f"{self.separator!r} cannot be a separator")
        try:
            b"\n\0\0\0".decode(codecs.lookup(self.encoding).name, "replace")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not a text encoding") from None


def listed(given: float | str | tuple[float | str, ...]) -> list[str]:
    """A setting that takes one value or several, as a list of texts."""
    return [str(item) for item in (given if isinstance(given, tuple | list) else [given])]


def unit_seconds(unit: str) -> float:
    """
    >>> unit_seconds("min"), unit_seconds("10 ms"), unit_seconds("ns")
    (60.0, 0.01, 1e-09)
    """
    return 1e-9 if unit.lower() == "ns" else seconds(f"1{unit}" if unit.isalpha() else unit)
