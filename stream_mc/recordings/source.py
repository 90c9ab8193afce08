"""What the reader of every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from stream_mc.recordings.times import Moment

BLOCK_SAMPLES = 2**16
"""About how many samples of one channel a block holds."""
MAX_COLUMNS = 4096
HEAD_ROWS = 1000
"""How many rows are looked at to tell what a table holds."""

Cells: TypeAlias = Any
"""Part of one column: an Arrow array of any type or, from a file of signals, floats."""


@dataclass(frozen=True)
class Channel:
    name: str
    rate: float | None = None
    """In hertz, where the file states it."""
    unit: str | None = None


class Source(ABC):
    """A file's columns, not yet chosen or converted."""

    columns: list[Channel]
    head: list[Cells] | None = None
    """The first rows of a table. A file of signals has none: all its columns are signals."""
    companions: Sequence[Path] = ()
    """The other files that are read with it."""
    start: Moment | None = None
    """The time of the first sample, where the file states that and a rate in place of times."""
    signal: str | None = None
    key: str | None = None
    time: str | None = None
    """The columns of these roles, where the format says so and the settings do not."""
    is_live = False
    """It can be read only once, and reading may wait."""
    decimal: str | None = None
    """The decimal mark to assume where a column leaves it open."""
    skipped = 0
    """Lines of the table so far that were not rows."""
    progress = 0.0
    """The share read so far."""

    @abstractmethod
    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        """These columns, a block at a time. The columns of a block span the same time."""


class Indexed(Source):
    """A table that knows its length, and can give any of its rows."""

    def __init__(self, columns: list[Channel], length: int) -> None:
        self.columns, self._length = columns, length
        self.head = self.cells(slice(0, HEAD_ROWS), range(len(columns)))

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        for start in range(0, self._length, BLOCK_SAMPLES):
            self.progress = min((start + BLOCK_SAMPLES) / self._length, 1.0)
            yield self.cells(slice(start, start + BLOCK_SAMPLES), wanted)

    @abstractmethod
    def cells(self, rows: slice, wanted: Sequence[int]) -> list[Cells]: ...
