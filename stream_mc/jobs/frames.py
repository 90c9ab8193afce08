"""`stream_mc.forecast` and `stream_mc.fill`, for pandas objects. See `docs/forecast.md`."""

import re
import sys
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from stream_mc._common.durations import spoken
from stream_mc.config import Config, read_config
from stream_mc.config.horizon import parsed
from stream_mc.jobs.fill import fill_recording
from stream_mc.jobs.forecast import ForecastJob
from stream_mc.jobs.plans import Plans
from stream_mc.jobs.readout import Readout
from stream_mc.jobs.streams import StreamMaker
from stream_mc.recordings.frame import FrameRecording, Names, listed

Limit = float | Mapping[Any, float] | None


def _with_keywords(text: str) -> str:
    """A remedy that is a command's flag becomes the function's keyword."""

    def keyword(flag: re.Match[str]) -> str:
        return f"{flag[1].replace('-', '_')}={repr(flag[2]) if flag[2] else '…'}"

    text = text.replace("--time none", "time=False")
    text = re.sub(r"--aggregate (\w+)", r"aggregate='\1'", text)
    return re.sub(r"(?<![\w'-])--([a-z-]+)(?: (\d[\w.]*))?", keyword, text)


@contextmanager
def _naming_keywords() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "--" not in str(error):
            raise
        raise ValueError(_with_keywords(str(error))) from None


@_naming_keywords()
def forecast(
    data: Any,
    horizon: int | str | timedelta | None = None,
    *,
    time: Hashable = None,
    key: Names = None,
    columns: Names = None,
    inputs: Names = None,
    known_ahead: Names = None,
    plan: Any = None,
    holidays: str | None = None,
    above: Limit = None,
    below: Limit = None,
    coverage: float = 0.9,
    quantiles: Sequence[float] = (),
    aggregate: str | None = None,
    period: int | str | timedelta | None = None,
    step: float | str | timedelta | None = None,
    resample: str | timedelta | None = None,
    zone: str | None = None,
    backtest: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The rows after the end of a pandas Series or DataFrame: time, forecast, lower and upper.

    A frame's result also has `channel`, the name of the column, and a long one has its keys.

    Parameters
    ----------
    horizon
        A number of samples, or a duration such as "1d". By default it suits the step.
    time, key, columns
        The column of times, those that tell series apart, and those to forecast. By default the
        times are the index or the only column of dates, and every numeric column is forecast.
        `time=False` takes the rows as they come.
    inputs, known_ahead
        Columns that help: lagged one sample, or known in advance. Rows at the end that have no
        value give the coming values of the latter. A column of text is a category.
    plan
        A second frame, with times and inputs that are known ahead, such as a weather forecast.
    holidays
        The country or region whose holidays to expect, such as "US" or "DE-BY".
    above, below
        Limits, or a mapping of column to limit. They add `chance`, of having passed one by then.
    coverage
        The share of samples that should fall between `lower` and `upper`.
    quantiles
        More levels. 0.25 adds the column `q0.25`.
    aggregate
        Give one row for the whole horizon: its "sum", "mean", "max" or "min", or the "increase" of
        a meter's running total. `chance` is then that of the aggregate passing a limit.
    period, step
        The length of a cycle and the time between samples, which are otherwise found.
    resample
        Average over this step first.
    zone
        Where the signal is, such as "Europe/Oslo", if its times are in another zone.
    backtest
        Add `error`, which such forecasts had on this data, and the best simple `rule` with its
        `rule_error`.
    workers, progress
        How many processes to use, and whether to show a bar. By default a long run has both.

    Examples
    --------
    >>> hours = pd.date_range("2025-01-01", periods=400, freq="h", tz="Europe/Oslo")
    >>> coming = forecast(pd.Series([1, 2, 5, 3] * 100, hours), "3h")
    >>> coming[["time", "forecast"]].round({"forecast": 2})
                           time  forecast
    0 2025-01-17 16:00:00+01:00       1.0
    1 2025-01-17 17:00:00+01:00       2.0
    2 2025-01-17 18:00:00+01:00       5.0
    """
    plans = None if plan is None else _plans(plan, time, key, zone, known_ahead)
    if plans:
        own = [name for name in getattr(data, "columns", ()) if name not in listed(columns)]
        shared = [name for name in own if not plans.others([name])]
        known_ahead = [*plans.others(listed(known_ahead)), *shared]
    recording = FrameRecording(data, time, key, columns, inputs, known_ahead)
    flags = {
        "time.holidays": holidays,
        "model.kind": "classifier" if recording.has_labels else None,
        "forecast.horizon": None if horizon is None else parsed(_written(horizon)),
        "forecast.coverage": coverage,
        "forecast.above": above,
        "forecast.below": below,
    }
    if aggregate and backtest:
        raise ValueError("a backtest's errors are those of single steps, not of an aggregate")
    config = _configure(recording, period, step, resample, zone, flags)
    job = ForecastJob(
        [recording], config, StreamMaker(config, plans=plans), Readout(quantiles, aggregate)
    )
    job.run(sys.maxsize * backtest, workers=workers, progress=progress)
    _warn([*recording.notes, *job.streams.notes, *job.notes])
    return pd.DataFrame(job.table("", not recording.is_series, backtest)).infer_objects()


@_naming_keywords()
def fill(
    data: Any,
    *,
    time: Hashable = None,
    key: Names = None,
    columns: Names = None,
    max_gap: int | str | timedelta | None = None,
    period: int | str | timedelta | None = None,
    step: float | str | timedelta | None = None,
    resample: str | timedelta | None = None,
    zone: str | None = None,
    holidays: str | None = None,
    mark: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
) -> Any:
    """A pandas Series or DataFrame on its regular grid, with its gaps filled from both sides.

    Each column is helped by the others. Samples that were present are untouched. The parameters
    are those of `forecast`, and these:

    Parameters
    ----------
    max_gap
        Leave longer gaps as they are. It is a number of samples, or a duration.
    mark
        Add the column `filled` or, for several signals, `NAME_filled`. A Series becomes a frame.

    Examples
    --------
    >>> days = pd.Series([1.0, 2, 5, 3] * 100, pd.date_range("2025-01-01", periods=400))
    >>> fill(days.drop(days.index[201:203])).iloc[200:204].round(1).tolist()
    [1.0, 2.0, 5.0, 3.0]
    """
    recording = FrameRecording(data, time, key, columns)
    config = _configure(recording, period, step, resample, zone, {"time.holidays": holidays})
    done = fill_recording(recording, config, _written(max_gap), workers=workers, progress=progress)
    _warn(recording.notes)
    frame = done.frame
    if not (recording.has_times or resample):
        frame.index = recording.frame.index
    if recording.levels:
        frame = frame.set_index(recording.levels).rename_axis(data.index.names)
    if recording.is_series:
        series = frame["value"].rename(data.name)
        return done.marked(frame if data.name is None else series.to_frame()) if mark else series
    if (is_kept := data.columns.to_flat_index().isin(frame.columns)).sum() == frame.shape[1]:
        frame.columns = data.columns[is_kept]
    return done.marked(frame) if mark else frame


def _plans(plan: Any, time: Hashable, key: Names, zone: str | None, named: Names) -> Plans:
    """It has the data's names for its times and its keys, if it has such columns."""
    plan = plan.to_frame() if isinstance(plan, pd.Series) else plan
    if not isinstance(plan, pd.DataFrame):
        raise ValueError(f"plan must be a pandas Series or DataFrame, not {type(plan).__name__}")
    own = [*plan.columns, *plan.index.names]
    keys = [name for name in listed(key) if name in own] or None
    source = FrameRecording(plan, time if time in own else None, keys, None, is_plan=True)
    return Plans(source, read_config(flags={"time.zone": zone}).time, listed(named))


def _configure(
    recording: FrameRecording,
    period: Any,
    step: Any,
    resample: Any,
    zone: Any,
    flags: dict[str, Any],
) -> Config:
    flags = flags | {"model.period": period, "time.step": step, "time.zone": zone}
    config = read_config(flags={name: _written(value) for name, value in flags.items()})
    recording.set_time(config.time, _written(resample))
    return config


def _written(value: Any) -> Any:
    """A timedelta, a numpy number or a mapping as the settings take it."""
    if isinstance(value, timedelta | np.timedelta64):
        return spoken(pd.Timedelta(value).total_seconds())
    if isinstance(value, Mapping):
        return {str(name): _written(own) for name, own in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _warn(notes: Sequence[str]) -> None:
    """What a command would say on standard error."""
    for note in notes:
        warnings.warn(_with_keywords(note), stacklevel=4)
