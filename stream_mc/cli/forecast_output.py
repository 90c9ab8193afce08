"""What `stream-mc forecast` writes and says."""

from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from stream_mc._common.printing import aligned, printable
from stream_mc.config.stream import ForecastSettings
from stream_mc.recordings.stamps import for_output
from stream_mc.recordings.writers import Rows
from stream_mc.replay.forecasting import ColumnForecast, ForecastingReplay
from stream_mc.report import forecast_words as words

ROWS_SHOWN, ROWS_AT_EACH_END = 60, 12
PLOTS_SHOWN, VERDICTS_SHOWN, SENTENCES_SHOWN = 4, 32, 2


def rows(run: ForecastingReplay, outcomes: list[ColumnForecast], form: str) -> Rows:
    """The columns of `stream_mc.forecast`."""
    parts = [own.ahead.columns for own in outcomes]
    table = {name: np.concatenate([own[name] for own in parts]) for name in parts[0]}
    lengths = [len(own["time"]) for own in parts]

    def repeated(cells: list[Any], kind: type = object) -> Any:
        return np.array(cells, kind).repeat(lengths)

    if all(own.dated for own in outcomes):
        offsets = repeated([own.offset for own in outcomes], float)
        table["time"] = for_output(table["time"], offsets, form)
    else:
        table["time"] = table["time"].round(9)
    key = run.config.recording.key
    if run.has_several_channels:
        table["channel"] = repeated([own.column.name for own in outcomes])
    if len(run.recordings) > 1:
        table["file"] = repeated([own.file for own in outcomes])
    if key is not None:
        table["key" if key in table or str(key).isdecimal() else str(key)] = repeated(
            [own.key for own in outcomes]
        )
    return table


def show(
    run: ForecastingReplay,
    outcomes: list[ColumnForecast],
    settings: ForecastSettings,
    with_table: bool,
) -> None:
    """For a terminal: the rows, rounded and cut if they are many, and a small plot of each."""
    from rich.console import Console

    from stream_mc.report import forecast_panel

    if with_table:
        click.echo("\n".join(_table(run, outcomes)))
    console = Console()
    for outcome in () if run.streams.labels else outcomes[:PLOTS_SHOWN]:
        console.print()
        for line in forecast_panel.plot(outcome, settings, min(console.width, 120)):
            console.print(line, no_wrap=True, crop=True)
    console.print()


def verdicts(outcomes: list[ColumnForecast], settings: ForecastSettings) -> Iterator[str]:
    """How far to trust the forecasts, and the chance of passing a limit."""
    if outcomes[0].ahead.forecast.point.dtype == object:
        return
    if len(outcomes) <= SENTENCES_SHOWN:
        for own in outcomes:
            yield f"{printable(own.name, 60)}: {words.verdict(own, settings)}"
        return
    yield "Mean absolute errors of such forecasts on this recording, beside the best simple rule:"
    table = [["channel", "error", "rule's", "in interval", "forecasts", "rule"]]
    for own in outcomes[:VERDICTS_SHOWN]:
        cells = ["-"] * 5
        if errors := own.ahead.errors:
            cells = [words.amount(side.mean()) for side in (errors.error, errors.rule_error)]
            cells += [f"{errors.coverage:.0%}", str(errors.forecasts), errors.rule]
        table.append([printable(own.name, 40), *cells])
    yield from aligned(table)
    if lacking := words.unplanned(max(outcomes, key=lambda own: own.ahead.unplanned)):
        yield lacking
    if len(outcomes) > VERDICTS_SHOWN:
        yield f"The other {len(outcomes) - VERDICTS_SHOWN:,} channels were not tested."


def _table(run: ForecastingReplay, outcomes: list[ColumnForecast]) -> Iterator[str]:
    table = rows(run, outcomes, "csv")
    n = len(table["time"])
    kept = np.arange(n) if n <= ROWS_SHOWN else np.r_[:ROWS_AT_EACH_END, n - ROWS_AT_EACH_END : n]
    decimals = np.repeat(
        [words.decimals(own.ahead.forecast) for own in outcomes],
        [len(own.ahead.forecast.point) for own in outcomes],
    )

    def cell(name: str, row: int) -> str:
        value = table[name][row]
        if not isinstance(value, float):
            return "" if value is None else printable(value, 40)
        if np.isnan(value):
            return ""
        return format(value, {"time": ".10g", "chance": ".0%"}.get(name, f",.{decimals[row]}f"))

    lines = list(
        aligned([list(table), *([cell(name, row) for name in table] for row in kept.tolist())])
    )
    if len(kept) < n:
        lines.insert(ROWS_AT_EACH_END + 1, f"… {n - len(kept):,} more, which --output writes …")
    yield from lines
