"""NEM12, in which Australian utilities give a meter's readings, by AEMO's Meter Data File Format.

A record 200 names a register, a 300 is one of its days, and a 400 is a part of that day. A later
copy of a day replaces an earlier one, and intervals of the quality N have no reading.
"""

import csv
import re
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np

from stream_mc.recordings.formats.lines import Lines
from stream_mc.recordings.formats.registers import Readings, Registers
from stream_mc.recordings.source import Channel, Source

_START = re.compile(
    r'^"?[12]00(?:\.0)?"?([,;\t])(?: ?"?NEM12|.*\s+"?300(?:\.0)?"?\1 ?"?\d{8})', re.I | re.M
)
_UNITS = {own.upper(): own for own in ("Wh", "kWh", "MWh", "kW", "MW", "kVAh", "kVArh", "kVAr")}


def open_nem12(lines: Lines, beginning: str) -> Source | None:
    if not (found := _START.search(beginning[:4096])):
        return None
    readings: Readings = defaultdict(dict)
    register, step, times = None, 0, range(0)
    text = (line for piece in lines for line in piece.split("\n")[:-1])
    for number, row in enumerate(csv.reader(text, delimiter=found[1], skipinitialspace=True), 1):
        kind, *cells = [cell.strip().upper().removesuffix(".0") for cell in row] or [""]
        try:
            if kind == "200":
                unit, step = _UNITS.get(cells[6], cells[6]), 60 * int(cells[7])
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
    return Registers(readings, None)
