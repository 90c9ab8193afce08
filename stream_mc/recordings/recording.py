"""What a file, a pipe and a data frame have in common: rows in order, averaged and lagged."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats
from stream_mc._common.categories import MAX_VALUES, category
from stream_mc._common.durations import seconds, spoken
from stream_mc._common.keyed import Keyed
from stream_mc.clock.grid import Grid
from stream_mc.clock.zones import from_wall, in_zone
from stream_mc.config.stream import TimeSettings
from stream_mc.recordings import order
from stream_mc.recordings.block import Block
from stream_mc.recordings.resampling import Averages
from stream_mc.recordings.source import BLOCK_SAMPLES, Channel
from stream_mc.recordings.stamps import spelled


class Recording(ABC):
    name: str
    channels: list[Channel]
    labels: Sequence[Hashable]
    """What a result calls each channel."""
    input_names: list[str]
    known_ahead: list[str]
    has_times: bool
    dated: bool
    """Whether times are seconds since 1970."""
    has_offsets: bool
    """Whether they say how far they are from UTC."""
    first_times: Floats
    """Those of the first key among the first rows."""
    directions: dict[str, float]
    """The channels and inputs that are angles in degrees, and where each one's circle starts."""
    is_keyed: bool
    max_keys: int
    zone: tzinfo | None = None
    is_live = False
    files: Sequence[Path] = ()
    implied_inputs: Sequence[str] = ()
    """Those that are read, and lagged, only because the model needs them."""
    end = np.inf
    """The latest time, once the rows have been put in order."""
    resampled: float | None = None
    is_plan = False
    """If so, every column but the times and the keys is an input."""
    _averages: Averages | None = None

    def __init__(self) -> None:
        self.notes: list[str] = []
        """What was done to the rows, or was amiss in them, in sentences."""

    @abstractmethod
    def _read(self) -> Iterator[list[Block]]:
        """The rows as they stand, with their inputs in `measured`."""

    @abstractmethod
    def stamps(self, times: Floats, offsets: Floats, form: str) -> Any:
        """Times, or else the numbers of rows, as a column for a result in this format."""

    @abstractmethod
    def key_columns(self, keys: NDArray[Any]) -> dict[Hashable, Any]:
        """The recording's own columns that these keys stand for."""

    @abstractmethod
    def cells(self) -> Any:
        """After `whole`, a data frame of the rows as they stand, with all their columns.

        It has nothing in a column that is to be written anew.
        """

    @abstractmethod
    def time_column(self, times: Floats, offsets: Floats, form: str) -> dict[Hashable, Any]:
        """These times as the recording would have them, under the name that `cells` has."""

    def by_rate(self) -> list[list[int]]:
        """The channels that share their rows."""
        groups: dict[float | None, list[int]] = {}
        for c, channel in enumerate(self.channels):
            groups.setdefault(channel.rate, []).append(c)
        return list(groups.values())

    @cached_property
    def numbering(self) -> tuple[float, float]:
        """Without times: the number of the first row, and the step from each to the next."""
        return 0, 1

    @cached_property
    def usual_step(self) -> float | None:
        """The time between samples, as the first rows have it. None if they are too uneven."""
        return self.resampled or Grid(np.sort(self.first_times)).step

    def set_time(self, settings: TimeSettings, resample: float | str | None = None) -> None:
        """Take the zone that is set and, if a step is given to `resample` at, give means."""
        self.zone = settings.tzinfo or self.zone
        if resample is None:
            return
        step, own_step = seconds(resample), settings.step_seconds
        own_steps = [own_step or (1 / own.rate if own.rate else 0.0) for own in self.channels]
        if not (self.has_times or all(own_steps)):
            raise ValueError(f"{self.name} has no times or rate for --resample; pass --step")
        if step < 0.9 * (usual := max(own or self.usual_step or 0 for own in own_steps)):
            raise ValueError(
                f"samples that are {spoken(usual)} apart cannot be averaged over {spoken(step)}; "
                "give a longer step with --resample"
            )
        names = [*(own.name for own in self.channels), *self.input_names]
        circles = [self.directions.get(name) for name in names]
        self._averages = Averages(step, own_steps, circles, self.is_live, self.notes)
        self.resampled = self.usual_step = step
        self.channels = [
            replace(own, rate=1 / step if own.rate or not self.has_times else None)
            for own in self.channels
        ]

    def check_dates(self, settings: TimeSettings) -> None:
        if settings.holidays and not self.dated:
            raise ValueError(f"holidays need dates, and {self.name} has none")

    def blocks(self) -> Iterator[list[Block]]:
        """A block for each channel, again and again. Those of one list span the same time."""
        parts = self._zoned()
        return self._finished(self._sorted(parts) if self._may_be_unsorted else parts)

    def whole(self) -> list[Block]:
        """One block for each channel, or none if there is no row. A pipe is read to its end."""
        blocks = _joined(self._zoned())
        if blocks and self.has_times:
            blocks = self._arranged(blocks, is_strict=True)
        return _joined(self._finished(iter([blocks]))) if blocks else []

    def from_wall(self, wall: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """Times of day as times in UTC with offsets: those of the zone, or else these."""
        if self.zone is None or np.isnan(offsets).all():
            return wall - np.nan_to_num(offsets), offsets
        times = from_wall(self.zone, wall)
        return times, wall - times

    def when(self, block: Block, row: int) -> str:
        """A row's time, for a sentence."""
        assert block.times is not None
        times = block.times[[row]]
        offsets = times * np.nan if block.offsets is None else block.offsets[[row]]
        return str(spelled(times, offsets)[0]) if self.dated else f"{times[0]:,.10g} s"

    @property
    def _may_be_unsorted(self) -> bool:
        return self.has_times and not self.is_live

    def _zoned(self) -> Iterator[list[Block]]:
        for blocks in self._read():
            offsets = in_zone(self.zone, blocks[0].times, blocks[0].offsets)
            yield [replace(own, offsets=offsets) for own in blocks]

    def _sorted(self, parts: Iterator[list[Block]]) -> Iterator[list[Block]]:
        """Only rows that are out of order are all held in memory."""
        with order.Spool() as spool:
            latest: dict[Any, float] = {}
            is_sorted = True
            for blocks in parts:
                spool.add(blocks)
                is_sorted = is_sorted and order.goes_on(blocks[0], latest)
            if is_sorted:
                self.end = max(latest.values(), default=np.inf)
                yield from spool
                return
            blocks = self._arranged(_joined(iter(spool)), is_strict=False)
        for start in range(0, len(blocks[0]), BLOCK_SAMPLES):
            yield [own[start : start + BLOCK_SAMPLES] for own in blocks]

    def _arranged(self, blocks: list[Block], is_strict: bool) -> list[Block]:
        """`is_strict` is for a forecast or a fill, whose rows must have times of their own."""
        first, senders = blocks[0], None if self.resampled else is_strict
        assert first.times is not None
        rows, is_misdated = order.arranged(blocks, self.dated, senders)
        known = first.times[~is_misdated & np.isfinite(first.times)]
        self.end = known.max() if len(known) else np.inf
        if (np.diff(rows) < 0).any():
            self.notes.append(f"The rows of {self.name} were put in order of time.")
        if repeats := len(first) - len(rows):
            self.notes.append(f"Rows that stand in {self.name} again, and count once: {repeats:,}.")
        if len(wrong := np.flatnonzero(is_misdated)):
            self.notes.append(
                f"Times in {self.name} that the rows around them show to be wrong, and that are "
                f"passed over: {len(wrong):,}, such as {self.when(first, wrong[0])}."
            )
        numbers = np.arange(len(first))
        if not len(wrong) and np.array_equal(rows, numbers):
            return blocks
        return [replace(own, rows=numbers, is_misdated=is_misdated)[rows] for own in blocks]

    def _finished(self, parts: Iterator[list[Block]]) -> Iterator[list[Block]]:
        carried: list[Keyed[Any, dict[str, Any]]]
        carried = [Keyed(dict, self.max_keys) for _ in self.channels]
        values: Keyed[Any, dict[str, set[str]]] = Keyed(dict, self.max_keys)
        for blocks in self._averages.of(parts) if self._averages else parts:
            for block, last in zip(blocks, carried, strict=True):
                if self._averages and block.times is not None and block.offsets is not None:
                    block.times, block.offsets = self.from_wall(block.times, block.offsets)
                self._lag(block, last)
            if not self.is_plan:
                self._count_values(blocks[0], values)
            yield blocks

    def _count_values(self, block: Block, seen: Keyed[Any, dict[str, set[str]]]) -> None:
        """Refuse text that has too many values for a category."""
        texts = {name: x for name, x in block.measured.items() if x.dtype == object}
        for key, rows in block.by_key() if texts and block.values.dtype != object else ():
            for name, column in texts.items():
                values = seen.use(key).setdefault(name, set())
                values.update(map(category, set(column[rows]) - {None}))
                if len(values) > MAX_VALUES:
                    raise ValueError(
                        f"the input {name!r} is text with over {MAX_VALUES} different values; "
                        "group the rare ones, or leave it out"
                    )

    def _lag(self, block: Block, carried: Keyed[Any, dict[str, Any]]) -> None:
        """Move inputs one sample later, so that one measured with a sample cannot betray it."""
        lagged = [name for name in block.measured if name not in self.known_ahead]
        block.inputs = block.measured | {name: block.measured[name].copy() for name in lagged}
        for key, rows in block.by_key() if lagged and len(block) else ():
            last = carried.use(key)
            for name in lagged:
                column = np.roll(block.inputs[name][rows], 1)
                column[0], last[name] = last.get(name), column[0]
                block.inputs[name][rows] = column


def _joined(parts: Iterator[list[Block]]) -> list[Block]:
    return [Block.joined(own) for own in zip(*parts, strict=True)]
