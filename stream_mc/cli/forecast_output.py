"""What `stream-mc forecast` shows in a terminal, and says of its forecasts."""

from collections.abc import Iterator

import click
import numpy as np

from stream_mc._common.printing import aligned, printable
from stream_mc.config.stream import ForecastSettings
from stream_mc.jobs.series import ChannelForecast
from stream_mc.recordings.writers import Rows
from stream_mc.report import forecast_words as words

ROWS_SHOWN, ROWS_AT_EACH_END = 60, 12
PLOTS_SHOWN, VERDICTS_SHOWN, SENTENCES_SHOWN = 4, 32, 2


def show(table: Rows | None, outcomes: list[ChannelForecast], settings: ForecastSettings) -> None:
    """For a terminal: the rows, rounded and cut if they are many, and a small plot of each."""
    from rich.console import Console

    from stream_mc.report import forecast_panel

    if table:
        click.echo("\n".join(_lines(table, outcomes)))
    console = Console()
    for outcome in () if outcomes[0].forecast.point.dtype == object else outcomes[:PLOTS_SHOWN]:
        console.print()
        for line in forecast_panel.plot(outcome, settings, min(console.width, 120)):
            console.print(line, no_wrap=True, crop=True)
    console.print()


def verdicts(outcomes: list[ChannelForecast], settings: ForecastSettings) -> Iterator[str]:
    """How far to trust the forecasts, and the chance of passing a limit."""
    if outcomes[0].forecast.point.dtype == object:
        return
    if len(outcomes) <= SENTENCES_SHOWN:
        for own in outcomes:
            yield f"{printable(own.name, 60)}: {words.verdict(own, settings)}"
        return
    yield "Mean absolute errors of such forecasts on this recording, beside the best simple rule:"
    table = [["channel", "error", "rule's", "in interval", "forecasts", "rule"]]
    for own in outcomes[:VERDICTS_SHOWN]:
        cells = ["-"] * 5
        if errors := own.errors:
            cells = [words.amount(side.mean()) for side in (errors.error, errors.rule_error)]
            cells += [f"{errors.coverage:.0%}", str(errors.forecasts), errors.rule]
        table.append([printable(own.name, 40), *cells])
    yield from aligned(table)
    if lacking := words.unplanned(max(outcomes, key=lambda own: own.unplanned)):
        yield lacking
    if len(outcomes) > VERDICTS_SHOWN:
        yield f"The other {len(outcomes) - VERDICTS_SHOWN:,} channels were not tested."


def _lines(table: Rows, outcomes: list[ChannelForecast]) -> Iterator[str]:
    n = len(table["time"])
    kept = np.arange(n) if n <= ROWS_SHOWN else np.r_[:ROWS_AT_EACH_END, n - ROWS_AT_EACH_END : n]
    decimals = np.repeat(
        [words.decimals(own.forecast) for own in outcomes],
        [len(own.rows.point) for own in outcomes],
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
