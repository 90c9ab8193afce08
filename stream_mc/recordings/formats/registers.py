"""A meter's readings as a table: a column of times, and one for each register."""

from collections.abc import Sequence

import pyarrow as pa

from stream_mc.recordings.source import MAX_COLUMNS, Cells, Channel, Indexed

Readings = dict[Channel, dict[int, float]]
"""Each register's, by the second at which their intervals start."""


class Registers(Indexed):
    def __init__(self, readings: Readings, zone: str | None) -> None:
        if not 0 < len(readings) <= MAX_COLUMNS:
            raise ValueError(f"it must have readings, of up to {MAX_COLUMNS:,} registers")
        self._readings, self._zone = list(readings.values()), zone
        self._times = sorted({time for own in self._readings for time in own})
        super().__init__([Channel("time"), *readings], len(self._times))

    def cells(self, rows: slice, wanted: Sequence[int]) -> list[Cells]:
        times = self._times[rows]
        return [
            pa.array(map(self._readings[i - 1].get, times), pa.float64())
            if i
            else pa.array(times, pa.timestamp("s", self._zone))
            for i in wanted
        ]
