"""A file or a pipe as a recording: which columns to read, and their cells as samples."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats
from stream_mc._common.files import STANDARD
from stream_mc._common.printing import printable
from stream_mc.config.recording import RecordingSettings, listed
from stream_mc.recordings.block import Block
from stream_mc.recordings.columns.columns import Columns, circles, has_word, is_direction
from stream_mc.recordings.columns.roles import Purpose, Roles
from stream_mc.recordings.columns.time_columns import unreadable_times
from stream_mc.recordings.columns.timeline import Timeline, Times
from stream_mc.recordings.formats import open_source
from stream_mc.recordings.numbers import IDENTIFIER, MISSING, matches, texts, unreadable_note
from stream_mc.recordings.numbers import labels as read_labels
from stream_mc.recordings.order import Spool, check_one_sender, is_newest_first, take_turns
from stream_mc.recordings.recording import Recording
from stream_mc.recordings.source import HEAD_ROWS, Cells
from stream_mc.recordings.stamps import for_output

_WATCHED_ROWS = 20
_SUMMARY = r"(grand |sub)?totals?:?|sum:?|average:?|mean:?"


class FileRecording(Recording):
    """See `open_recording`."""

    def __init__(self, path: Path, settings: RecordingSettings, purpose: Purpose) -> None:
        super().__init__()
        self.path, self._settings = path, settings
        self._labels, self.is_plan = purpose.labels, purpose.is_plan
        self.name = "standard input" if path == STANDARD else str(path)
        with self._naming_faults():
            self._source = source = open_source(path, settings, purpose.labels)
            self._columns = columns = Columns(source, settings)
            roles = Roles(columns, source, settings, purpose)
            self._key, self._time, self._inputs = roles.key, [*roles.time.values()], roles.inputs
            self._chosen, self._categories = roles.signals, roles.categories
            self._times = Timeline(roles.time, columns, source, settings) if roles.time else None
            self._is_newest_first, self.first_times = False, np.empty(0)
            if self._times and source.head:
                keys = _keys(source.head[self._key[0]]) if self._key else None
                head = Block(self._times.first, self._times.first, keys=keys)
                self._is_newest_first = is_newest_first(head, source.is_live)
                self.first_times, self.zone = head.values[next(head.by_key())[1]], self._times.zone
        self._numbers = {i: columns.numbers(i) for i in {*self._chosen, *self._inputs}}
        self._names = [channel.name for channel in columns.channels]
        self._dropped, self._unread_times = 0, (0, "")
        self._kept: list[dict[int, Cells]] | None = None
        """Every cell of the rows so far, if `keep_cells` asked for them."""

        self.channels = [columns.channels[i] for i in self._chosen]
        self.signals = self._chosen if source.head is None else None
        """In a file of signals, each channel's number among them."""
        self.input_names, self.implied_inputs = list(self._inputs.values()), roles.implied
        self.known_ahead = sorted(self._inputs[i] for i in roles.known_ahead)
        self.files, self.is_live = [path, *source.companions], source.is_live
        self.is_keyed, self.max_keys = bool(self._key), settings.max_keys
        self.labels = [channel.name for channel in self.channels]
        self.has_times = bool(self._times or (source.start and roles.is_timed))
        self.has_offsets = (
            self._times.has_offsets
            if self._times
            else bool(source.start and np.isfinite(source.start[1]))
        )
        self.dated = self._times.dated if self._times else self.has_times
        if self.has_times and not self._times:
            self.end = (source.start or (0,))[0]
            self.first_times = np.arange(4) / (self.channels[0].rate or 1)
        heads = {
            i: columns.numbers(i)(source.head[i]) if source.head else ()
            for i in self._numbers
            if is_direction(self._names[i])
        }
        self.directions = circles(
            {self._inputs.get(i, self._names[i]): y for i, y in heads.items()}
        )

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

    @property
    def remarks(self) -> list[str]:
        """The notes, and what could not be read so far."""
        skipped = f"Rows without a sample, skipped in {self.name}: {self.skipped:,}."
        unread = [unreadable_note(name, self.name, *own) for name, own in self.unreadable.items()]
        return [*[skipped] * bool(self.skipped), *unread, *self.notes]

    @property
    def _may_be_unsorted(self) -> bool:
        return bool(self._times and not self.is_live)

    def keep_cells(self) -> None:
        """Call it before reading, if `cells` will be wanted."""
        self._kept = []

    def whole(self) -> list[Block]:
        """If cells are kept, a column of identifiers is no signal unless it was asked for."""
        blocks = super().whole()
        if self._kept and listed(self._settings.columns) == ["all"]:
            kept = [c for c, i in enumerate(self._chosen) if not self._holds_identifiers(i)]
            if blocks and kept:
                blocks, self._chosen = [blocks[c] for c in kept], [self._chosen[c] for c in kept]
                self.channels = [self.channels[c] for c in kept]
                self.labels = [channel.name for channel in self.channels]
        return blocks

    def cells(self) -> Any:
        import pandas as pd

        table: dict[Hashable, Any] = {self._time_name: None} if self.has_times else {}
        for i, name in enumerate(self._names):
            if i in self._time[:1]:
                counts = self._all_text(i)
                is_whole = self._time_unit and matches(counts, r"\d{1,18}|1\d{18}").all()
                del table[self._time_name]
                table[self._time_name] = counts.cast("int64").to_numpy() if is_whole else None
            elif i in self._chosen or i in self._key:
                table[name] = None
            elif self._kept and i not in self._time:
                table[name] = self._all_text(i).to_pandas().replace("", None)
        rows = sum(len(part[0]) for part in self._kept or ())
        return pd.DataFrame(table, range(rows))

    def stamps(self, times: Floats, offsets: Floats, form: str) -> Any:
        return for_output(times, offsets, form) if self.dated else times.round(9)

    def time_column(self, times: Floats, offsets: Floats, form: str) -> dict[Hashable, Any]:
        """As the file counts them, or else as dates."""
        if not (unit := self._time_unit):
            return {self._time_name: self.stamps(times, offsets, form)}
        counts = (times / unit).round(int(np.log10(unit * 1e6).clip(0)) if self.dated else 9)
        return {self._time_name: counts if (counts % 1).any() else counts.astype(np.int64)}

    def key_columns(self, keys: NDArray[Any]) -> dict[Hashable, Any]:
        return {self._names[i]: keys for i in self._key}

    @property
    def _time_name(self) -> str:
        if len(self._time) == 1:
            return self._names[self._time[0]]
        name = "time"
        while name in (own for i, own in enumerate(self._names) if i not in self._time):
            name += "_"
        return name

    @property
    def _time_unit(self) -> float | None:
        """The seconds that 1 stands for, if the times are written as a count."""
        return self._times.unit if self._times and len(self._time) == 1 else None

    def _all_text(self, i: int) -> Cells:
        return pa.concat_arrays([texts(part[i]) for part in self._kept or ()])

    def _holds_identifiers(self, i: int) -> bool:
        return not self._labels and bool(matches(self._all_text(i), IDENTIFIER).any())

    def _read(self) -> Iterator[list[Block]]:
        wanted = sorted({*self._chosen, *self._inputs, *self._time, *self._key})
        if self._source.head and not self._labels:
            wanted = sorted({0, *wanted})
        if self._source.head and self._kept is not None:
            wanted = list(range(len(self._names)))
        begun: list[Block] = []
        with self._naming_faults():
            parts, done = self._source.read(wanted), 0
            for cells in _backwards(parts) if self._is_newest_first else parts:
                blocks = self._convert(dict(zip(wanted, cells, strict=True)), done)
                if self._times and done < _WATCHED_ROWS:
                    begun.append(blocks[0][:HEAD_ROWS])
                    if done + len(blocks[0]) >= _WATCHED_ROWS:
                        self._check_beginning(Block.joined(begun))
                done += len(blocks[0])
                if len(blocks[0]):
                    yield blocks

    def _check_beginning(self, block: Block) -> None:
        """A pipe may have given one row when it was opened, so what it is shows only now."""
        assert self._times
        is_newest_first(block, self.is_live)
        if self.resampled:
            return
        block = block[np.flatnonzero(block.present)]
        assert block.times is not None
        if len(np.unique(block.times)) == len(block):
            return
        taken = {*self._time, *self._key, *self._numbers}
        apart = (i for i in range(len(self._names)) if i not in taken and self._tells_apart(i))
        hint = next((f"the column, such as {printable(self._names[i])!r}," for i in apart), "")
        for _, rows in block.by_key():
            if hint or (not self._labels and take_turns(block.times[rows], block.values[rows])):
                check_one_sender(block.times[rows], hint or "the column")

    def _tells_apart(self, i: int) -> bool:
        """Whether a column has a few names, none of which comes twice at one time."""
        assert self._times
        columns, n = self._columns, len(self._times.first)
        names = [columns.texts[j].to_pylist() for j in [i, *self._key]]
        is_name = columns.is_text(i) or has_word(self._names[i], "id|sensor|device|channel")
        is_few = 1 < len(set(names[0])) <= n / 4
        return (
            is_name and is_few and len(set(zip(self._times.first, *names, strict=True))) > 0.9 * n
        )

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
            blocks.append(Block(values[i], times, {}, keys, offsets, inputs))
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
        if self._kept is not None:
            self._kept.append({i: own.filter(keep) for i, own in cells.items()})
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
        if self._labels or i in self._categories:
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


def _backwards(parts: Iterator[list[Cells]]) -> Iterator[list[Cells]]:
    """The rows from the last to the first."""
    with Spool() as spool:
        for columns in parts:
            spool.add([cells[::-1] for cells in columns])
        spool.places.reverse()
        yield from spool


def _keys(cells: Cells) -> NDArray[np.object_]:
    return np.asarray(texts(cells).to_numpy(zero_copy_only=False))


def open_recording(
    path: str | os.PathLike[str],
    settings: RecordingSettings | None = None,
    *,
    labels: bool = False,
    needs: Sequence[str] = (),
    planned: Sequence[str] = (),
    is_plan: bool = False,
) -> FileRecording:
    """Open a file, or `-` for standard input, and choose its channels. No file is left open.

    With `labels`, values and inputs are text. `needs` names the inputs that a model declares:
    they are read as if they were among `settings.inputs`, and keep that spelling. Any columns that
    a plan has too are `planned`, and so known ahead.

    >>> from stream_mc.data import ECG_HEADER
    >>> recording = open_recording(ECG_HEADER)
    >>> recording.channels
    [Channel(name='MLII', rate=360.0, unit='mV')]
    >>> sum(len(block.values) for (block,) in recording.blocks())
    108000
    """
    purpose = Purpose(labels, needs, planned, is_plan)
    return FileRecording(Path(path), settings or RecordingSettings(), purpose)
