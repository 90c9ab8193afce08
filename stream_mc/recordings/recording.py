"""A recording's chosen channels, in blocks that a `Stream` can take."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints, is_present
from stream_mc._common.files import STANDARD
from stream_mc._common.keyed import Keyed
from stream_mc.config.recording import RecordingSettings, listed
from stream_mc.recordings.columns import Columns
from stream_mc.recordings.formats import open_source
from stream_mc.recordings.numbers import MISSING, matches, texts
from stream_mc.recordings.numbers import labels as read_labels
from stream_mc.recordings.order import backwards, is_newest_first, usual_step
from stream_mc.recordings.source import Cells
from stream_mc.recordings.time_columns import find_time_columns, unreadable_times
from stream_mc.recordings.timeline import Timeline, Times

_WATCHED_ROWS = 20
_SUMMARY = r"(grand |sub)?totals?:?|sum:?|average:?|mean:?"


@dataclass
class Block:
    """Consecutive samples of one channel."""

    values: NDArray[Any]
    """Floats with NaN for a missing sample or, for labels, strings with None."""
    times: Floats | None = None
    """In seconds, with NaN for a row that has none. None if the file has no column of times."""
    inputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    """What was known when each sample was predicted."""
    keys: NDArray[np.object_] | None = None
    offsets: Floats | None = None
    """The seconds by which each row's clock is ahead of UTC, so `times + offsets` is its wall
    clock. NaN where a time had no zone, and None if no time here has one. A Unix time has 0."""
    measured: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The inputs as their own rows have them, which is before any lag."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> Self:
        times = None if self.times is None else self.times[rows]
        keys = None if self.keys is None else self.keys[rows]
        inputs = {name: column[rows] for name, column in self.inputs.items()}
        offsets = None if self.offsets is None else self.offsets[rows]
        measured = {name: column[rows] for name, column in self.measured.items()}
        return type(self)(self.values[rows], times, inputs, keys, offsets, measured)

    @property
    def present(self) -> Flags:
        return is_present(self.values)

    def by_key(self) -> Iterator[tuple[str, slice | Ints]]:
        """Each key with its rows, in order of first appearance. Without keys, one that is empty."""
        if self.keys is None:
            yield "", slice(None)
            return
        import pandas as pd

        codes, keys = pd.factorize(self.keys)
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        yield from zip(keys, groups, strict=False)


class Recording:
    """See `open_recording`."""

    def __init__(
        self, path: Path, settings: RecordingSettings, labels: bool, needs: Sequence[str]
    ) -> None:
        self.path, self._settings, self._labels = path, settings, labels
        self.name = "standard input" if path == STANDARD else str(path)
        with self._naming_faults():
            self._source = source = open_source(path, settings, labels)
            columns = Columns(source, settings)
            self._key = [] if settings.key is None else [columns.find(str(settings.key))]
            if self._key and source.head is None:
                raise ValueError("only a table can have a key")
            self._ahead = set(map(columns.find, listed(settings.known_ahead)))
            given = [*map(columns.find, listed(settings.inputs)), *sorted(self._ahead)]
            self._inputs = {i: columns.channels[i].name for i in given}
            self._inputs |= {columns.find(name): name for name in needs}
            self.implied_inputs = [name for i, name in self._inputs.items() if i not in given]
            """Those that are read, and lagged, only because the model needs them."""
            wanted = listed(settings.columns)
            named = {columns.find(name) for name in wanted if name.lower() != "all"}
            taken = {*named, *self._key, *self._inputs}
            is_timed = str(settings.time or "").lower() != "none"
            found = find_time_columns(columns, settings.time, taken) if is_timed else {}
            self._time = list(found.values())
            self._chosen = columns.choose(wanted, {*self._time, *self._key, *self._inputs}, labels)
            if not labels:
                columns.expect_numbers([*self._chosen, *self._inputs])
            if self._ahead.intersection(self._chosen):
                raise ValueError("a column that is predicted cannot be known ahead")
            self._times = Timeline(found, columns, source, settings) if found else None
            steps = self._first_steps()
            self._is_newest_first = is_newest_first(steps, source.is_live)
        self._numbers = {i: columns.numbers(i) for i in {*self._chosen, *self._inputs}}
        self._names = [channel.name for channel in columns.channels]
        self._dropped, self._unread_times = 0, (0, "")
        self._begun: list[tuple[float, str]] = []

        self.channels = [columns.channels[i] for i in self._chosen]
        self.signals = self._chosen if source.head is None else None
        """In a file of signals, each channel's number among them."""
        self.input_names = list(self._inputs.values())
        self.known_ahead = sorted(self._inputs[i] for i in self._ahead)
        self.files = [path, *source.companions]
        self.is_live = source.is_live
        self.has_times = bool(self._times or (source.start and is_timed))
        self.dated = self._times.dated if self._times else self.has_times
        """Whether times are seconds since 1970."""
        self.usual_step = usual_step(-steps if self._is_newest_first else steps)
        """The time between samples, as the first rows have it. None if they are too uneven."""
        if self.has_times and not self._times:
            self.usual_step = 1 / (self.channels[0].rate or 1)

    @property
    def first_times(self) -> Floats:
        """Those of the first key among the first rows, in order."""
        if not (self._times and self._source.head):
            return np.empty(0)
        keys = _keys(self._source.head[self._key[0]]) if self._key else None
        times = self._times.first if keys is None else self._times.first[keys == keys[0]]
        return np.sort(times[np.isfinite(times)])

    @property
    def progress(self) -> float:
        """The share read so far."""
        return self._source.progress

    @property
    def skipped(self) -> int:
        """Lines among the rows so far that held no sample: comments, totals and the like."""
        return self._source.skipped + self._dropped

    @property
    def time_note(self) -> str:
        """Where the times come from, and how they are read."""
        if not self._times:
            return "its start time and rate" if self.has_times else ""
        order = ", from the last row to the first" * self._is_newest_first
        return f"{self._times.name} {self._times.note}".strip() + order

    @property
    def unreadable(self) -> dict[str, tuple[int, str]]:
        """For each column with cells that could not be read: how many so far, and the first."""
        found = {i: (n.unreadable, n.example) for i, n in self._numbers.items()}
        found |= dict.fromkeys(self._time[:1], self._unread_times)
        return {self._names[i]: faults for i, faults in found.items() if faults[0]}

    def blocks(self) -> Iterator[list[Block]]:
        """A block for each channel, again and again. Those of one list span the same time."""
        wanted = sorted({*self._chosen, *self._inputs, *self._time, *self._key})
        if self._source.head and not self._labels:
            wanted = sorted({0, *wanted})
        carried: list[Keyed[str, dict[str, Any]]]
        carried = [Keyed(dict, self._settings.max_keys) for _ in self._chosen]
        with self._naming_faults():
            parts, done = self._source.read(wanted), 0
            for cells in self._backwards(parts) if self._is_newest_first else parts:
                blocks = self._convert(dict(zip(wanted, cells, strict=True)), done)
                done += len(blocks[0])
                if self.is_live:
                    self._watch_direction(blocks[0])
                for block, last in zip(blocks, carried, strict=True):
                    self._lag(block, last)
                if len(blocks[0]):
                    yield blocks

    def _backwards(self, parts: Iterator[list[Cells]]) -> Iterator[list[Cells]]:
        for cells, progress in backwards(parts):
            self._source.progress = progress
            yield cells

    def _first_steps(self) -> Floats:
        if not (self._times and self._source.head):
            return np.empty(0)
        keys = _keys(self._source.head[self._key[0]]) if self._key else None
        return _steps(self._times.first, keys)

    def _watch_direction(self, block: Block) -> None:
        """A pipe may have given one row when it was opened, so its way shows only now."""
        if block.times is not None and len(self._begun) < _WATCHED_ROWS:
            keys = repeat("") if block.keys is None else block.keys
            self._begun += zip(block.times[:_WATCHED_ROWS], keys, strict=False)
            if len(self._begun) >= _WATCHED_ROWS:
                times, names = zip(*self._begun, strict=True)
                is_newest_first(_steps(np.array(times), np.array(names, object)), is_live=True)

    def _convert(self, cells: dict[int, Cells], done: int) -> list[Block]:
        values = {i: self._values(i, cells[i]) for i in self._numbers}
        times, offsets = self._read_times(cells, done) if self.has_times else (None, None)
        keys = _keys(cells[self._key[0]]) if self._key else None
        blocks = []
        for i in self._chosen:
            n = len(values[i])  # an input at another rate holds its latest sample
            inputs = {
                name: values[j][np.arange(n) * len(values[j]) // n]
                for j, name in self._inputs.items()
            }
            blocks.append(Block(values[i], times, inputs, keys, offsets))
        if self._source.head is None:
            return blocks

        keep = np.ones(len(blocks[0]), bool) if keys is None else keys != ""
        if 0 not in self._key and not self._labels and cells[0].type == "string":
            keep &= ~matches(texts(cells[0]), _SUMMARY)
        if times is not None and np.isnan(times).any():
            has_value = np.any([block.present for block in blocks], axis=0)
            self._count_unread_times(cells, keep & has_value & np.isnan(times))
            keep &= np.isfinite(times) | has_value | self.is_live
        self._dropped += int((~keep).sum())
        return blocks if keep.all() else [block[np.flatnonzero(keep)] for block in blocks]

    def _read_times(self, cells: dict[int, Cells], done: int) -> Times:
        if self._times:
            return self._times(cells)
        (start, offset), rate = self._source.start or (0, 0), self.channels[0].rate or 1
        rows = done + np.arange(len(cells[self._chosen[0]]))
        return start + rows / rate, None if np.isnan(offset) else np.full(len(rows), offset)

    def _count_unread_times(self, cells: dict[int, Cells], untimed: Flags) -> None:
        """A sample whose time is garbled is kept. If many are, the spelling has changed."""
        if not (self._times and untimed.any()):
            return
        text = texts(self._times.written(cells))
        unread = np.flatnonzero(untimed & ~matches(text, MISSING))
        if len(unread):
            count, example = self._unread_times
            self._unread_times = count + len(unread), example or text[unread[0]].as_py()[:40]
            if len(unread) > max(20, len(untimed) / 10) and not self.is_live:
                raise unreadable_times(self._times.name, text[unread[0]].as_py())

    def _values(self, i: int, cells: Cells) -> NDArray[Any]:
        missing = listed(self._settings.missing)
        if self._labels:
            return read_labels(cells, missing)
        unreadable, values = self._numbers[i].unreadable, self._numbers[i](cells)
        if self._numbers[i].unreadable > unreadable:
            self._refuse_other_order(i, cells)
        absent = ~np.isfinite(values)
        for sentinel in missing:
            with suppress(ValueError, OverflowError):  # a word is missing already
                number = float(sentinel.replace("−", "-").replace(",", "."))
                is_single = str(getattr(cells, "type", "")) == "float"
                absent |= values == (np.float32(number) if is_single else number)
        return np.where(absent, np.nan, values)

    def _refuse_other_order(self, i: int, cells: Cells) -> None:
        """Joined exports repeat their header, which is harmless unless the columns have moved."""
        others = {name for name in self._names if name != self._names[i] and not name.isdecimal()}
        if moved := others.intersection(texts(cells).unique().to_pylist()):
            raise ValueError(
                f"a later header has {min(moved)!r} in the place of {self._names[i]!r}; "
                "split the file there"
            )

    def _lag(self, block: Block, carried: Keyed[str, dict[str, Any]]) -> None:
        """Move inputs one sample later, so that one measured with a sample cannot betray it."""
        lagged = [name for i, name in self._inputs.items() if i not in self._ahead]
        block.measured = {name: column.copy() for name, column in block.inputs.items()}
        for key, rows in block.by_key() if lagged and len(block) else ():
            last = carried.use(key)
            for name in lagged:
                column = np.roll(block.inputs[name][rows], 1)
                column[0], last[name] = last.get(name), column[0]
                block.inputs[name][rows] = column

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the libraries raise a dozen kinds for a damaged file
            if isinstance(error, OSError) and error.filename:
                raise
            cause = " ".join(str(error).split())
            if type(error) is not ValueError:
                cause = f"it is damaged, or is not in the format of its ending ({cause})"
            raise ValueError(f"cannot read {self.name}: {cause}") from error


def _steps(times: Floats, keys: NDArray[np.object_] | None) -> Floats:
    """The time from each row to the next of its key."""
    block = Block(times, keys=keys)[np.flatnonzero(np.isfinite(times))]
    return np.concatenate([[], *(np.diff(block.values[rows]) for _, rows in block.by_key())])


def _keys(cells: Cells) -> NDArray[np.object_]:
    return np.asarray(texts(cells).to_numpy(zero_copy_only=False))


def open_recording(
    path: str | os.PathLike[str],
    settings: RecordingSettings | None = None,
    *,
    labels: bool = False,
    needs: Sequence[str] = (),
) -> Recording:
    """Open a file, or `-` for standard input, and choose its channels. No file is left open.

    With `labels`, values and inputs are text. `needs` names the inputs that a model declares:
    they are read as if they were among `settings.inputs`, and keep that spelling.

    >>> from stream_mc.data import ECG_HEADER
    >>> recording = open_recording(ECG_HEADER)
    >>> recording.channels
    [Channel(name='MLII', rate=360.0, unit='mV')]
    >>> sum(len(block.values) for (block,) in recording.blocks())
    108000
    """
    return Recording(Path(path), settings or RecordingSettings(), labels, needs)
