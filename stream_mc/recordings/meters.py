"""The formats in which utilities give a meter's readings: Australia's NEM12, and Green Button."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from stream_mc.recordings.lines import Lines
from stream_mc.recordings.source import (
    BLOCK_SAMPLES,
    HEAD_ROWS,
    MAX_COLUMNS,
    Cells,
    Channel,
    Source,
)

MAX_XML_CHARACTERS = 2**28
_NEM12 = re.compile(r'^"?[12]00"?([,;\t])(?: ?"?NEM12|.*\s+"?300"?\1 ?"?\d{8})', re.I | re.M)
_NEM_UNITS = {own.upper(): own for own in ("Wh", "kWh", "MWh", "kW", "MW", "kVAh", "kVArh", "kVAr")}
_ESPI_UNITS = {
    "5": "A", "29": "V", "31": "J", "38": "W", "42": "m³", "61": "VA", "63": "VAr", "71": "VAh",
    "72": "Wh", "73": "VArh", "119": "ft³", "128": "gal", "132": "BTU", "134": "L", "169": "therm",
}  # fmt: skip
_DIRECTIONS = {"1": "delivered", "4": "net", "19": "received"}

Readings = dict[Channel, dict[int, float]]
"""Each register's, by the second at which their intervals start."""


def open_meter(lines: Lines, beginning: str) -> Source | None:
    if re.match(r"\s*<(\?xml|(\w+:)?feed\b)", beginning):
        return _Registers(_green_button(lines), "UTC")
    found = _NEM12.search(beginning[:4096])
    return _Registers(_nem12(lines, found[1]), None) if found else None


class _Registers(Source):
    """A column of times, and one for each register."""

    def __init__(self, readings: Readings, zone: str | None) -> None:
        if not 0 < len(readings) <= MAX_COLUMNS:
            raise ValueError(f"it must have readings, of up to {MAX_COLUMNS:,} registers")
        self.columns, self._readings = [Channel("time"), *readings], list(readings.values())
        self._times, self._zone = sorted({time for own in self._readings for time in own}), zone
        self.head = self._part(0, HEAD_ROWS, list(range(len(self.columns))))

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        for start in range(0, len(self._times), BLOCK_SAMPLES):
            self.progress = min((start + BLOCK_SAMPLES) / len(self._times), 1.0)
            yield self._part(start, BLOCK_SAMPLES, wanted)

    def _part(self, start: int, count: int, wanted: list[int]) -> list[Cells]:
        times = self._times[start : start + count]
        return [
            pa.array(map(self._readings[i - 1].get, times), pa.float64())
            if i
            else pa.array(times, pa.timestamp("s", self._zone))
            for i in wanted
        ]


def _nem12(lines: Lines, separator: str) -> Readings:
    """By AEMO's Meter Data File Format: 200 names a register, 300 is a day, 400 a part of that.

    A later copy of a day replaces an earlier one, and intervals of the quality N have no reading.
    """
    readings: Readings = defaultdict(dict)
    register, step, times = None, 0, range(0)
    text = (line for piece in lines for line in piece.split("\n")[:-1])
    for number, row in enumerate(csv.reader(text, delimiter=separator, skipinitialspace=True), 1):
        kind, *cells = [cell.strip().upper() for cell in row] or [""]
        try:
            if kind == "200":
                unit, step = _NEM_UNITS.get(cells[6], cells[6]), 60 * int(cells[7])
                register = Channel(f"{cells[3]} {cells[0]}", None, unit or None)
            elif kind == "300":
                start = int(datetime.strptime(cells[0], "%Y%m%d").replace(tzinfo=UTC).timestamp())
                times = range(start, start + 86_400, step)
                *values, quality = cells[1 : len(times) + 2]
                if not (register and re.match("[A-Z]", quality)):
                    raise ValueError
                day = [np.nan if quality == "N" else float(own or "nan") for own in values]
                readings[register].update(zip(times, day, strict=True))
            elif kind == "400" and register and cells[2] == "N":
                readings[register].update(
                    dict.fromkeys(times[int(cells[0]) - 1 : int(cells[1])], np.nan)
                )
        except (IndexError, ValueError):
            raise ValueError(f"line {number} is no whole {kind} record of NEM12") from None
    return readings


def _green_button(lines: Lines) -> Readings:
    """By NAESB's ESPI. A block lies under the address of a MeterReading, which names its type."""
    text = lines.beginning(MAX_XML_CHARACTERS + 1)
    if len(text) > MAX_XML_CHARACTERS or "<!DOCTYPE" in text or "IntervalReading" not in text:
        raise ValueError(
            f"of XML, only Green Button's interval readings are read, up to {MAX_XML_CHARACTERS:,} "
            "characters; export it as CSV"
        )
    entries = ElementTree.fromstring(text.lstrip()).findall("{*}entry")
    types = {
        _link(own, "self") or i: found
        for i, own in enumerate(entries)
        for found in own.findall("{*}content/{*}ReadingType")
    }
    typed = {
        _link(own, "self"): types[link.get("href", "")]
        for own in entries
        if own.find("{*}content/{*}MeterReading") is not None
        for link in own.findall("{*}link[@rel='related']")
        if link.get("href") in types
    }
    readings: Readings = defaultdict(dict)
    registers: dict[object, Channel] = {}
    for entry in entries:
        if not (found := entry.findall(".//{*}IntervalReading")):
            continue
        owner = (_link(entry, "up") or _link(entry, "self")).partition("/IntervalBlock")[0]
        if owner not in typed and len(types) > 1:
            raise ValueError("its Green Button readings do not say which of its types is theirs")
        kind = typed.get(owner, next(iter(types.values()), entry))
        name = _DIRECTIONS.get(_text(kind, "flowDirection"), "value")
        name += f" {len(registers) + 1}" * any(own.name == name for own in registers.values())
        channel = Channel(name, None, _ESPI_UNITS.get(_text(kind, "uom")))
        register = registers.setdefault(owner if owner in typed else None, channel)
        power = _text(kind, "powerOfTenMultiplier") or "0"
        for own in found:
            digits, start = _text(own, "value"), int(_text(own, "timePeriod/{*}start"))
            readings[register][start] = float(f"{digits}e{power}") if digits else np.nan
    return readings


def _link(entry: ElementTree.Element, relation: str) -> str:
    return next((own.get("href", "") for own in entry.findall(f"{{*}}link[@rel='{relation}']")), "")


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(f"{{*}}{path}") or "").strip()
