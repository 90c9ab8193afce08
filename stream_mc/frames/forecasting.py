"""`stream_mc.forecast`."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stream_mc._common.arrays import Ints, is_present
from stream_mc._common.durations import seconds
from stream_mc._common.validation import samples
from stream_mc.config import Config, read_config
from stream_mc.config.horizon import horizon_steps, parsed
from stream_mc.frames.cores import run_all
from stream_mc.frames.table import Names, Table, is_numeric, listed, naming_keywords
from stream_mc.frames.timing import written
from stream_mc.stream import Batch, Results, Stream
from stream_mc.stream.ahead import ChannelForecast, Future, check_limits, look_ahead
from stream_mc.stream.backtest import Backtest

Limit = float | Mapping[Any, float] | None


@naming_keywords()
def forecast(
    data: Any,
    horizon: int | str | timedelta | None = None,
    *,
    time: Hashable = None,
    key: Names = None,
    columns: Names = None,
    inputs: Names = None,
    known_ahead: Names = None,
    above: Limit = None,
    below: Limit = None,
    coverage: float = 0.9,
    period: int | str | timedelta | None = None,
    step: float | str | timedelta | None = None,
    resample: str | timedelta | None = None,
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
        value give the coming values of the latter.
    above, below
        Limits, or a mapping of column to limit. They add `chance`, of having passed one by then.
    coverage
        The share of samples that should fall between `lower` and `upper`.
    period, step
        The length of a cycle and the time between samples, which are otherwise found.
    resample
        Average over this step first.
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
    asked = None if horizon is None else parsed(written(horizon))
    lagged, ahead = listed(inputs), listed(known_ahead)
    table = Table(data, time, key, columns, [*lagged, *ahead])
    if set(ahead).intersection(table.columns):
        raise ValueError("a column that is predicted cannot be known ahead")
    if resample is not None:
        table.resample(step := seconds(written(resample)))
    labels = not all(is_numeric(table.frame[name]) for name in table.columns)
    flags = {
        "model.kind": "classifier" if labels else None,
        "model.period": written(period),
        "time.step": written(step),
        "forecast.horizon": asked,
        "forecast.coverage": written(coverage),
        "forecast.above": _limit(above),
        "forecast.below": _limit(below),
    }
    config = read_config(flags=flags)
    config.forecast.check_horizon(labels=labels)
    check_limits(config.forecast, Stream.from_config(config).model, list(map(str, table.columns)))
    groups = table.groups()
    table.check_senders(groups)
    grid = table.grid(groups, config.time.step_seconds)
    if grid[0] or not table.timing:
        horizon_steps(asked, *grid)
    if not (grid[0] or table.timing) and getattr(config.model, "cycle", None):
        raise ValueError(f"a period of {period} needs the time between samples; pass --step")

    question = _Question(config, asked, grid[0], list(map(str, ahead)), backtest)
    series = list(_series(table, groups, lagged, labels))
    made = run_all([partial(question.answer, *own[1:]) for own in series], workers, progress)
    kept = [(rows, name, own) for (rows, name, *_), own in zip(series, made, strict=True) if own]
    if not kept:
        raise ValueError("data has no sample to forecast from")
    return _framed(table, kept, backtest)


@dataclass(frozen=True)
class _Question:
    """What is asked of every series."""

    config: Config
    horizon: int | str | None
    usual_step: float | None
    known_ahead: list[str]
    backtest: bool

    def answer(self, name: Hashable, batch: Batch, future: Future) -> ChannelForecast | None:
        stream, settings = Stream.from_config(self.config), self.config.forecast
        stream.known_ahead = self.known_ahead
        if self.backtest and not stream.is_categorical:
            stream.channels[0].backtest = Backtest(self.horizon or len(future) or None)
        stream.advance(Results(batch, settings.quantiles, 1, False), 0, len(batch))
        return look_ahead(stream, [str(name)], self.horizon, settings, future, self.usual_step)[0]


def _limit(limit: Limit) -> Any:
    if isinstance(limit, Mapping):
        return {str(name): written(own) for name, own in limit.items()}
    return written(limit)


def _series(
    table: Table, groups: list[Ints], lagged: list[Hashable], labels: bool
) -> Iterator[tuple[Ints, Hashable, Batch, Future]]:
    """For each key and column: the rows to learn, its name, their batch, and the inputs after."""
    values = {
        name: table.values(name).astype(object if labels else float) for name in table.columns
    }
    inputs = {name: samples(table.frame[name], f"the input {name!r}") for name in table.inputs}
    ahead = [name for name in inputs if name not in lagged]
    present = np.any([is_present(column) for column in values.values()], axis=0)
    clock = (table.timing.seconds, table.timing.offsets) if table.timing else (None, None)
    for rows in groups:
        last = len(rows) - (int(present[rows][::-1].argmax()) if ahead else 0)
        past, coming = rows[:last], rows[last:]
        times, offsets = (None if column is None else column[past] for column in clock)
        known = {str(name): inputs[name][past] for name in ahead}
        known |= {str(name): np.r_[np.nan, inputs[name][past[:-1]]] for name in lagged}
        future = Future(
            {str(name): inputs[name][coming] for name in ahead},
            table.timing.seconds[coming] if table.timing else None,
            {str(name): float(inputs[name][past[-1]]) for name in lagged},
        )
        for name, column in values.items():
            yield past, name, Batch(column[past][None], times, offsets, known), future


def _framed(
    table: Table, made: list[tuple[Ints, Hashable, ChannelForecast]], backtest: bool
) -> Any:
    parts = [own.columns | (_errors(own) if backtest else {}) for *_, own in made]
    frame = pd.DataFrame({name: np.concatenate([own[name] for own in parts]) for name in parts[0]})
    lengths = [len(own["time"]) for own in parts]
    if table.timing:
        frame["time"] = table.timing.labels(frame["time"].to_numpy())
    else:
        pairs = zip(made, lengths, strict=True)
        frame["time"] = np.concatenate([_counted_on(table, rows, n) for (rows, *_), n in pairs])
    if not table.is_series:
        frame["channel"] = pd.Series([name for _, name, _ in made]).repeat(lengths).array
    for name in table.keys:
        if name in frame and name != "channel":
            raise ValueError(f"the key {name!r} has the name of a column of the result; rename it")
        keys = table.frame[name].iloc[[rows[0] for rows, *_ in made]].repeat(lengths).array
        frame["key" if name in frame else name] = keys
    return frame


def _counted_on(table: Table, rows: Ints, n: int) -> Ints:
    """Without times: the index's next numbers if it rises evenly, or else the next positions."""
    index = table.frame.index[rows]
    steps: Any = np.unique(np.diff(index)) if index.dtype.kind in "iu" and not table.keys else []
    last, step = (index[-1], steps[0]) if len(steps) == 1 and steps[0] > 0 else (len(rows) - 1, 1)
    return np.asarray(last + step * np.arange(1, n + 1), np.int64)


def _errors(ahead: ChannelForecast) -> dict[str, Any]:
    steps, errors = np.arange(1, len(ahead.forecast.point) + 1), ahead.errors
    own, rule = (
        np.interp(steps, errors.steps, getattr(errors, name), right=np.nan)
        if errors
        else steps * np.nan
        for name in ("error", "rule_error")
    )
    return {"error": own, "rule": np.full(len(steps), errors and errors.rule), "rule_error": rule}
