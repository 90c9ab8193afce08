"""Averaging a recording over a longer step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc._common.durations import DAY, MONTH, WEEK, spoken
from stream_mc._common.keyed import Keyed
from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.order import restarts
from stream_mc.recordings.recording import Block, Recording
from stream_mc.recordings.times import is_unix

_MONDAY = 4 * DAY
_HOUR = 3600.0


class Resampled(Recording):
    """A recording whose samples are the means over each `step`, timed at its start."""

    def __init__(
        self,
        path: Path,
        settings: RecordingSettings,
        labels: bool,
        needs: Sequence[str],
        step: float,
        own_step: float | None,
    ) -> None:
        """`own_step` is the time between the rows, if the file does not say."""
        super().__init__(path, settings, labels, needs)
        if labels:
            raise ValueError("labels have no average, so they cannot be resampled")
        self._step = step
        self._own_steps = [1 / own.rate if own.rate else own_step for own in self.channels]
        if not (self.has_times or all(self._own_steps)):
            raise ValueError(f"{self.name} has no times or rate for --resample; pass --step")
        check_step(step, max(own or self.usual_step or 0 for own in self._own_steps))
        self.usual_step = step
        self.channels = [
            replace(own, rate=1 / step if own.rate or not self.has_times else None)
            for own in self.channels
        ]

    @property
    def first_times(self) -> Floats:
        return np.unique(starts(super().first_times, self._step))

    def blocks(self) -> Iterator[list[Block]]:
        carried: list[Keyed[str, dict[str, Any]]]
        carried = [Keyed(dict, self._settings.max_keys) for _ in self.channels]
        for blocks in averaged(self._timed(), self._step):
            for block, last in zip(blocks, carried, strict=True):
                block.times = block.times if self.has_times else None
                self._lag(block, last)
            yield blocks

    def _timed(self) -> Iterator[list[Block]]:
        """The rows as they were measured. Those without times count them, for each key."""
        counts: dict[tuple[int, str], int] = {}
        for blocks in super().blocks():
            for c, block in enumerate(blocks):
                block.inputs = block.measured
                if block.times is None:
                    block.times = np.empty(len(block))
                    for key, rows in block.by_key():
                        first = counts.get((c, key), 0)
                        counts[c, key] = stop = first + len(block.times[rows])
                        block.times[rows] = np.arange(first, stop) * (self._own_steps[c] or 1)
            yield blocks


def check_step(step: float, own_step: float) -> None:
    if step < 0.9 * own_step:
        raise ValueError(
            f"samples that are {spoken(own_step)} apart cannot be averaged over {spoken(step)}; "
            "give a longer step with --resample"
        )


def starts(wall: Floats, step: float) -> Floats:
    """The start of the step that holds each time. Weeks start on Monday, and years in January.

    >>> starts(np.array([0.3, 0.39, 0.4]), 0.1).round(9)
    array([0.3, 0.3, 0.4])
    """
    if step % MONTH == 0:
        months = np.floor(wall).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        first = (months - months % round(step / MONTH)).astype("datetime64[M]")
        return np.where(np.isnan(wall), np.nan, first.astype("datetime64[s]").astype(np.int64))
    origin = _MONDAY if step % WEEK == 0 else 0.0
    rounding = 4 * np.spacing(abs(wall))  # so that a time on an edge is not taken for one before it
    return np.asarray(np.floor((wall - origin + rounding) / step) * step + origin)


def averaged(parts: Iterable[list[Block]], step: float) -> Iterator[list[Block]]:
    """The means of timed blocks. Each key's latest step is held back, since more of it may come."""
    import pandas as pd

    held, like = None, []
    for like in parts:
        _check_clock(like[0], step)
        rows = [_totals(block, c, step) for c, block in enumerate(like)]
        grouped = pd.concat([held, *rows]).groupby(["key", "start", "fold"], sort=False)
        totals = grouped.sum().assign(offset=grouped["offset"].first())
        is_done = totals.index.get_level_values("key").duplicated(keep="last")
        held = totals[~is_done].reset_index()
        if is_done.any():
            yield _means(totals[is_done].reset_index(), like)
    if held is not None and len(held):
        yield _means(held, like)


def _check_clock(block: Block, step: float) -> None:
    """Only the hour that daylight saving repeats, or a single step, may be averaged twice over."""
    assert block.times is not None
    for _, rows in block.by_key() if (np.diff(block.times) < 0).any() else ():
        times = block.times[rows]
        for row in restarts(times, block.values[rows]):
            if np.nanmax(times[:row]) - times[row] > max(step, _HOUR * is_unix(times[row])):
                raise ValueError(
                    "the clock starts over, so --resample would mix rows from before and after "
                    "that; split the rows there, or leave it out"
                )


def _totals(block: Block, c: int, step: float) -> Any:
    """Each row as a sum and a count. Steps follow the wall clock, whose hours may come twice."""
    import pandas as pd

    assert block.times is not None
    offsets = np.full(len(block), np.nan) if block.offsets is None else block.offsets
    known = np.nan_to_num(offsets)
    columns = {f"value {c}": block.values}
    columns |= {f"input {name}": column for name, column in block.inputs.items() if not c}
    table = pd.DataFrame(columns)
    table = pd.concat(
        [table.add_prefix("sum "), (table.notna() * 1.0).add_prefix("count ")], axis=1
    )
    table["key"] = "" if block.keys is None else block.keys
    table["start"], table["fold"] = starts(block.times + known, step), known * (step <= _HOUR)
    return table.assign(offset=offsets)


def _means(totals: Any, like: list[Block]) -> list[Block]:
    def mean(name: str) -> Floats:
        return np.array(totals[f"sum {name}"] / totals[f"count {name}"], np.float64)

    offsets = np.array(totals["offset"], np.float64)
    times = totals["start"].to_numpy() - np.nan_to_num(offsets)
    keys = None if like[0].keys is None else totals["key"].to_numpy(object)
    return [
        Block(
            mean(f"value {c}"),
            times,
            {name: mean(f"input {name}") for name in block.inputs},
            keys,
            None if np.isnan(offsets).all() else offsets,
        )
        for c, block in enumerate(like)
    ]
