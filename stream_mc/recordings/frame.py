"""A pandas Series or DataFrame, wide or long, as a recording."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.estimators.timing import is_timed, seconds_of
from stream_mc.recordings.block import Block
from stream_mc.recordings.columns.columns import circles, is_direction
from stream_mc.recordings.numbers import (
    IDENTIFIER,
    MISSING,
    NUMBER,
    Numbers,
    matches,
    texts,
    unreadable_note,
)
from stream_mc.recordings.recording import Recording
from stream_mc.recordings.source import HEAD_ROWS, Channel

_PROBED = 20
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)|\d{4}-\d\d$|\d\d?[-/.]\d\d?[-/.]\d{4}"

Names: TypeAlias = Hashable | list[Hashable]
"""One column or a list of them."""


class FrameRecording(Recording):
    """`frame` has the index's times and keys among its columns, which `levels` then names."""

    max_keys = 10**9
    time: Hashable
    _index: Any

    def __init__(
        self,
        data: Any,
        time: Hashable,
        key: Names,
        columns: Names,
        inputs: Names = None,
        known_ahead: Names = None,
        is_plan: bool = False,
    ) -> None:
        super().__init__()
        self.is_plan, self.name = is_plan, "the plan" if is_plan else "the data"
        if not isinstance(data, pd.Series | pd.DataFrame):
            raise ValueError(
                f"data must be a pandas Series or DataFrame, not {type(data).__name__}"
            )
        if not len(data):
            raise ValueError("data has no rows")
        self.is_series = isinstance(data, pd.Series)
        frame = data.to_frame("value") if self.is_series else data
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"each column must have a name of its own, and {twice!r} is repeated")
        self._keys, self._inputs = listed(key), [*listed(inputs), *listed(known_ahead)]
        self.frame, self.levels = self._with_levels(frame, time)
        self._expect(
            [*listed(None if time is False else time), *self._keys, *self._inputs, *listed(columns)]
        )
        taken = [*self._keys, *self._inputs, *listed(columns)]
        self.time, self._index = (None, None) if time is False else self._find_times(time, taken)
        if key is None and self._index is not None:
            self._keys = [level for level in self.levels if level != self.time]
        if is_plan:
            self._inputs = [name for name in self.frame if name not in {self.time, *self._keys}]
        self.labels = listed(columns) or self._inputs[: int(is_plan)] or self._signals()
        if both := set(self.labels).intersection([*self._keys, self.time]):
            raise ValueError(f"{both.pop()!r} cannot be a signal as well as the time or a key")
        if set(listed(known_ahead)).intersection(self.labels):
            raise ValueError("a column that is predicted cannot be known ahead")

        self.channels = [Channel(str(name)) for name in self.labels]
        self.input_names, self.known_ahead = (
            [*map(str, own)] for own in (self._inputs, listed(known_ahead))
        )
        self._values = {name: self._samples(name) for name in self.labels}
        self.has_labels = any(y.dtype == object for y in self._values.values())
        self._values |= {name: self._input(name) for name in self._inputs}
        names = {str(data.name if self.is_series else name): name for name in self._values}
        angles = {own: self._values[name] for own, name in names.items() if is_direction(own)}
        found = circles({own: y for own, y in angles.items() if y.dtype != object})
        self.directions = {str(names[own]): lowest for own, lowest in found.items()}

        self.is_keyed, self._codes = bool(self._keys), None
        if self._keys:
            groups = self.frame.groupby(self._keys, sort=False, dropna=False)
            self._codes = groups.ngroup().to_numpy()
        index, self.zone = self._index, getattr(self._index, "tz", None)
        self.has_times, self.has_offsets = index is not None, self.zone is not None
        self.dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
        self._times, self._offsets, self.first_times = None, None, np.empty(0)
        if self.has_times:
            self._times = (
                seconds_of(index) if is_timed(index) else index.to_numpy(float, na_value=np.nan)
            )
            is_first = slice(None) if self._codes is None else self._codes[:HEAD_ROWS] == 0
            self.first_times = self._times[:HEAD_ROWS][is_first]
            if self.zone:
                self._offsets = (seconds_of(index.tz_localize(None)) - self._times).round()

    def stamps(self, times: Floats, offsets: Floats, form: str) -> Any:
        """In the type and the time zone of the frame's own."""
        index = self._index
        if not is_timed(index):
            numbers = times.round(9)
            is_whole = (index is None or index.dtype.kind in "iu") and not (numbers % 1).any()
            return pd.Index(numbers.astype(np.int64) if is_whole else numbers)
        stamps = pd.TimedeltaIndex((times * 1e6).round().astype("timedelta64[us]"))
        if self.dated:
            stamps = pd.Timestamp(0).as_unit("us") + stamps
        if isinstance(index, pd.PeriodIndex):
            return stamps.to_period(index.freq)
        if getattr(index, "tz", None):
            stamps = stamps.tz_localize("UTC").tz_convert(index.tz)
        coarse = stamps.as_unit(index.unit)
        return coarse if (coarse == stamps).all() else stamps

    @cached_property
    def numbering(self) -> tuple[float, float]:
        """Those of an index of whole numbers that rises evenly, such as years."""
        index = self.frame.index
        steps: Any = (
            np.unique(np.diff(index)) if index.dtype.kind in "iu" and not self._keys else []
        )
        return (index[0], steps[0]) if len(steps) == 1 and steps[0] > 0 else (0, 1)

    def time_column(self, times: Floats, offsets: Floats, form: str) -> dict[Hashable, Any]:
        return {self.time: self.stamps(times, offsets, form)}

    def key_columns(self, keys: NDArray[Any]) -> dict[Hashable, Any]:
        if self._codes is None:
            return {}
        rows = np.unique(self._codes, return_index=True)[1][keys.astype(np.int64)]
        return {name: self.frame[name].array[rows] for name in self._keys}

    def cells(self) -> Any:
        frame = self.frame.reset_index(drop=True)
        if self._index is not None:
            frame[self.time] = self._index
        for name in self.labels:
            if self._values[name].dtype != object and not _is_numeric(frame[name]):
                frame[name] = None
        return frame

    def _read(self) -> Iterator[list[Block]]:
        measured = {str(name): self._values[name] for name in self._inputs}
        shared = self._times, {}, self._codes, self._offsets, measured  # type: ignore[var-annotated]
        yield [Block(self._values[name], *shared) for name in self.labels]

    def _samples(self, name: Hashable) -> NDArray[Any]:
        """Floats with NaN or, for labels, objects with None."""
        column = self.frame[name]
        if _is_numeric(column):
            y = validation.samples(column, f"the column {name!r}")
            return np.where(np.isinf(y), np.nan, y)
        if not _spells_numbers(column):
            return np.asarray(column.astype(object).where(column.notna(), None), object)
        numbers = Numbers((cells := _texts(column))[:HEAD_ROWS], None)
        y = numbers(cells)
        if numbers.unreadable:
            self.notes.append(
                unreadable_note(str(name), self.name, numbers.unreadable, numbers.example)
            )
        return y

    def _input(self, name: Hashable) -> NDArray[Any]:
        """Floats with NaN or, for a category, text with None."""
        values = self._samples(name)
        is_category = isinstance(self.frame[name].dtype, pd.CategoricalDtype)
        if values.dtype == object and (is_category or any(type(own) is str for own in values)):
            return np.array([own if own is None else str(own) for own in values], object)
        return validation.samples(values, f"the input {name!r}")

    def _with_levels(self, frame: Any, time: Hashable) -> tuple[Any, list[Hashable]]:
        index = frame.index
        is_named = index.name is not None and index.name in [time, *self._keys]
        is_times = time is None and (index.dtype.kind == "f" or _as_times(index) is not None)
        if not (
            isinstance(index, pd.MultiIndex) or is_times or (is_named and index.name not in frame)
        ):
            return frame, []
        levels = [
            f"index level {i}" if name is None or name in frame else name
            for i, name in enumerate(index.names)
        ]
        frame = frame.set_axis(frame.columns.to_flat_index(), axis=1)
        return frame.reset_index(names=levels), levels

    def _expect(self, names: list[Hashable]) -> None:
        for name in names:
            if name not in self.frame:
                known = ", ".join(map(repr, self.frame.columns[:40]))
                raise ValueError(f"data has no column {name!r}, only {known}")

    def _find_times(self, time: Hashable, taken: list[Hashable]) -> tuple[Hashable, Any]:
        """The column that is named, or else the index, or else the only column of dates."""
        if time is not None:
            column = self.frame[time]
            if (times := pd.Index(column) if _is_numeric(column) else _as_times(column)) is None:
                raise ValueError(f"{time!r} holds no times; convert it with pandas.to_datetime")
            return time, times
        for names in (self.levels, self.frame.columns):
            found = {name: _as_times(self.frame[name]) for name in names if name not in taken}
            found = {name: times for name, times in found.items() if times is not None}
            if len(found) > 1:
                raise ValueError(f"the times could be any of {list(found)}; choose with --time")
            for name, times in found.items():
                return name, times
        for name in self.levels[-1:]:
            if self.frame[name].dtype.kind == "f":
                return name, pd.Index(self.frame[name])
        return None, None

    def _signals(self) -> list[Hashable]:
        taken = {self.time, *self._keys, *self._inputs, *self.levels}
        free = [name for name in self.frame if name not in taken]
        signals = [
            name for name in free if _is_numeric(own := self.frame[name]) or _spells_numbers(own)
        ]
        if not signals and len(free) != 1:
            raise ValueError("data has no column of numbers; name the signals with --columns")
        return signals or free


def listed(names: Names) -> list[Hashable]:
    return [] if names is None else names if isinstance(names, list) else [names]


def _is_numeric(column: Any) -> bool:
    if column.dtype != object:
        return bool(column.dtype.kind in "iuf")
    numbers = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
    return pd.api.types.infer_dtype(column.dropna()) in numbers


def _spells_numbers(column: Any) -> bool:
    """Whether text is a column of numbers that pandas did not take for one, as for one bad cell.

    Whole numbers without such a cell were made text on purpose.
    """
    if column.dtype != object and not isinstance(column.dtype, pd.StringDtype):
        return False
    text = _texts(column)
    is_number, filled = matches(text, NUMBER), ~matches(text, MISSING)
    is_code = matches(text, IDENTIFIER).any() or matches(text, r"\d*").all()
    return bool(is_number.sum() > filled.sum() / 2 and not is_code)


def _texts(column: Any) -> Any:
    return texts(pa.array(column.astype(str).to_numpy(object, na_value=None), pa.string()))


def _as_times(column: Any) -> Any:
    """A column or an index as a timed index, or None if it holds no dates."""
    index = pd.Index(column)
    if is_timed(index):
        return index
    if index.dtype.kind in "mM":  # backed by Arrow
        return pd.Index(column.tolist(), name=index.name)
    first = index[:1000].dropna()[:_PROBED]
    if index.dtype.kind not in "OU" or not len(first):
        return None
    if not first.astype(str).str.match(_DATE).all():
        return None
    try:
        return pd.to_datetime(index, format="ISO8601")
    except ValueError:
        where = "the index" if index.name is None else repr(index.name)
        raise ValueError(
            f"the times in {where}, such as {first[0]!r}, are not all ISO 8601 in one zone; "
            "convert them with pandas.to_datetime"
        ) from None
