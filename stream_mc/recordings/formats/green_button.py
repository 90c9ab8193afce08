"""Green Button, in which American utilities give a meter's readings, by NAESB's ESPI.

A block of readings lies under the address of a MeterReading, which names its ReadingType.
"""

import re
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np

from stream_mc.recordings.formats.lines import Lines
from stream_mc.recordings.formats.registers import Readings, Registers
from stream_mc.recordings.source import Channel, Source

MAX_XML_CHARACTERS = 2**28
_UNITS = {
    "5": "A", "29": "V", "31": "J", "38": "W", "42": "m³", "61": "VA", "63": "VAr", "71": "VAh",
    "72": "Wh", "73": "VArh", "119": "ft³", "128": "gal", "132": "BTU", "134": "L", "169": "therm",
}  # fmt: skip
_DIRECTIONS = {"1": "delivered", "4": "net", "19": "received"}


def open_green_button(lines: Lines, beginning: str) -> Source | None:
    if not re.match(r"\s*<(\?xml|(\w+:)?feed\b)", beginning):
        return None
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
        channel = Channel(name, None, _UNITS.get(_text(kind, "uom")))
        register = registers.setdefault(owner if owner in typed else None, channel)
        power = _text(kind, "powerOfTenMultiplier") or "0"
        for own in found:
            digits, start = _text(own, "value"), int(_text(own, "timePeriod/{*}start"))
            readings[register][start] = float(f"{digits}e{power}") if digits else np.nan
    return Registers(readings, "UTC")


def _link(entry: ElementTree.Element, relation: str) -> str:
    return next((own.get("href", "") for own in entry.findall(f"{{*}}link[@rel='{relation}']")), "")


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(f"{{*}}{path}") or "").strip()
