"""`stream-mc demo`: each model on the bundled ECG."""

from __future__ import annotations

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_mc.cli.options import check_picture

if TYPE_CHECKING:
    from rich.table import Table

    from stream_mc.report.comparison import Comparison


@click.command()
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the forecast and the paper's figures 2 to 5, in such as demo.png or .svg.",
)
def command(plot: Path | None) -> None:
    """Replay the bundled ECG through each model and compare them."""
    check_picture(plot)

    from rich.console import Console

    from stream_mc.config.stream import ForecastSettings
    from stream_mc.data import ECG_HEADER, ECG_RATE, example_ecg
    from stream_mc.report import forecast_panel, forecast_words
    from stream_mc.report.comparison import AHEAD, BINS, ORDER, STOP, Comparison, next_beat

    console, ecg = Console(highlight=False), example_ecg()
    console.width = min(console.width, 80)
    console.print(
        f"[bold]Five minutes of ECG:[/] {len(ecg):,} samples at {ECG_RATE} Hz, from MIT-BIH record "
        "208 (Moody and Mark, PhysioNet). Every model starts knowing nothing, and predicts "
        "each sample before it learns it.\n"
    )
    comparison = Comparison.on(ecg)
    console.print(_table(comparison))
    console.print(
        f"\nThe chain is Garajayewa and Hofreiter's, with {BINS} bins and order {ORDER}. Their "
        f"neighbours help at the {comparison.unseen.sum()} samples whose context is unseen. "
        "MarkovForecaster, the default model, needs no range and no bins.\n"
    )
    (outcome, came), settings = next_beat(ecg), ForecastSettings()
    console.print(f"[bold]Through the next beat:[/] it stops at {STOP} s and forecasts {AHEAD} s.")
    for line in forecast_panel.plot(outcome, settings, console.width, came):
        console.print(line, no_wrap=True)
    console.print(
        f"That is one of the better examples. {forecast_words.trust(outcome, settings)}\n"
    )
    if plot:
        from stream_mc.report import demo_figure

        demo_figure.save(comparison, (outcome, came), ECG_RATE, plot)
        click.echo(f"Wrote {plot}\n", err=True)
    console.print("[bold]Next:[/] predict your own recording, or explore this one in a browser.")
    program = "stream-mc" if shutil.which("stream-mc") else sys.argv[0]
    click.echo(f"  {shlex.join([program, 'replay', str(ECG_HEADER), '--report', 'ecg.html'])}")


def _table(comparison: Comparison) -> Table:
    from rich import box
    from rich.table import Column, Table

    headings = [
        "error\nmV",
        "against\nlast value",
        "MAD\nbins",
        "MAD when\nunseen",
        "samples\na second",
    ]
    columns = [Column(heading, justify="right", overflow="fold") for heading in headings]
    table = Table(Column(overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False)
    baseline = comparison.last_value.error.mean()
    best = min(comparison.runs, key=lambda run: run.error.mean())
    for run in comparison.runs:
        table.add_row(
            run.name,
            f"{run.error.mean():.4f}",
            f"{run.error.mean() / baseline:.2f}×",
            f"{run.deviation.mean():.3f}",
            f"{run.deviation[comparison.unseen].mean():.2f}",
            f"{run.samples_a_second / 1e6:.2f} M" if run.samples_a_second else "",
            style="bold green" if run is best else None,
        )
    return table
