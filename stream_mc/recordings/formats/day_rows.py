"""A table with a row for each day and a column for each time of day, as one signal."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from stream_mc._common.durations import DAY
from stream_mc.config.recording import RecordingSettings, listed
from stream_mc.recordings.columns.columns import DATE_WORDS, has_word
from stream_mc.recordings.columns.time_columns import MIDNIGHT
from stream_mc.recordings.numbers import matches, texts
from stream_mc.recordings.source import HEAD_ROWS, Cells, Channel, Source
from stream_mc.recordings.times import DATE, PACKED_DATE, SERIAL_DATE, read_clock

FEWEST_TIMES, FEWEST_NUMBERED = 12, 23
"""A dozen columns such as H1 are more likely sensors than hours."""
_STEPS = {60 * minutes for minutes in (1, 2, 3, 5, 6, 10, 12, 15, 20, 30, 60, 120)}
_CLOCK = re.compile(r"(?:\D* )?(\d\d?:\d\d(?::00)?(?: ?[ap]m)?)(?:\D.*)?", re.IGNORECASE)
_NUMBERED = re.compile(
    r"(?:h|he|hh|hr|hour|hour ending|interval|period)[ _]?(\d\d?)", re.IGNORECASE
)


def unfolded(table: Source, settings: RecordingSettings) -> Source:
    """The table itself if it is of another kind, or if the settings choose among its columns."""
    if not table.head or listed(settings.columns) not in ([], ["value"]):
        return table
    names = [column.name for column in table.columns]
    seconds = {i: read_clock(m[1]) for i, name in enumerate(names) if (m := _CLOCK.fullmatch(name))}
    numbers = {i: int(m[1]) for i, name in enumerate(names) if (m := _NUMBERED.fullmatch(name))}
    if is_numbered := not seconds and len(numbers) >= FEWEST_NUMBERED:
        seconds = {i: number * DAY / len(numbers) for i, number in numbers.items()}
    if len(seconds) < FEWEST_TIMES:
        return table
    has_dates = any(map(_are_dates, names, table.head))
    if is_numbered and not has_dates:
        return table
    if (np.diff(list(seconds.values())[:-1]) < 0).any():
        seconds = dict(sorted(seconds.items(), key=lambda column: column[1]))
    times = np.unwrap(list(seconds.values()), period=DAY)  # the last may be the next midnight
    step = DAY / len(times)
    if has_dates and step in _STEPS and (np.diff(times) == step).all():
        return _DayRows(table, list(seconds), times.astype(int).tolist())
    fault = "do not make one day at even steps" if has_dates else "have no dates like 2024-01-31"
    raise ValueError(
        f"its {len(times)} columns for times of day {fault}; correct that, write a row for each "
        "time, or take one of them with --column"
    )


def _are_dates(name: str, cells: Cells) -> bool:
    pattern = f"(?:{DATE}|{PACKED_DATE})(?:{MIDNIGHT}z?)?"
    pattern += f"|{SERIAL_DATE}" * has_word(name, DATE_WORDS)
    return bool(matches(texts(cells), pattern).mean() > 0.5)


class _DayRows(Source):
    """The other columns are repeated, and then come the time of day and the value."""

    signal = "value"

    def __init__(self, table: Source, timed: list[int], seconds: list[int]) -> None:
        self._table, self._timed = table, timed
        self._others = [i for i in range(len(table.columns)) if i not in timed]
        self._clocks = pa.array([f"{own // 3600}:{own // 60 % 60:02}" for own in seconds])
        value = Channel(self.signal, None, table.columns[timed[0]].unit)
        self.columns = [*(table.columns[i] for i in self._others), Channel("time of day"), value]
        self.is_live, self.decimal = table.is_live, table.decimal
        self.head = [cells[:HEAD_ROWS] for cells in self._unfold(table.head or [])]

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        for days in self._table.read(list(range(len(self._table.columns)))):
            self.progress, self.skipped = self._table.progress, self._table.skipped
            columns = self._unfold(days)
            yield [columns[i] for i in wanted]

    def _unfold(self, days: list[Cells]) -> list[Cells]:
        day, time = np.divmod(np.arange(len(days[0]) * len(self._timed)), len(self._timed))
        values = pa.concat_arrays([texts(days[i]) for i in self._timed]).take(
            time * len(days[0]) + day
        )
        return [*(days[i].take(day) for i in self._others), self._clocks.take(time), values]
