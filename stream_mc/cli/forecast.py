"""`stream-mc forecast`: the rows after a recording's end, and how far to trust them."""

import sys
from pathlib import Path
from typing import Any

import click

from stream_mc._common.files import STANDARD
from stream_mc.cli.options import (
    FILE,
    FILE_OR_STANDARD,
    config_option,
    configure,
    format_option,
    period_option,
    recording_options,
    resample_option,
    setting,
    step_option,
)
from stream_mc.cli.targets import check_picture, check_targets


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE_OR_STANDARD)
@setting("--horizon", "forecast.horizon", "LENGTH", "How far ahead: samples, or such as 1d.")
@setting("--above", "forecast.above", "LIMIT", "Add the chance of rising over this.", type=float)
@setting("--below", "forecast.below", "LIMIT", "Add the chance of falling under this.", type=float)
@setting("--coverage", "forecast.coverage", "SHARE", "That of the interval: 0.9.", type=float)
@click.option("--plot", type=FILE, help="Draw the recent past and the forecast: .png, .svg, .pdf.")
@click.option(
    "--output", type=FILE_OR_STANDARD, help="Write the rows: .csv, .jsonl, .parquet or -."
)
@format_option
@click.option("--load", type=FILE, help="Go on from a saved model.")
@click.option("--save", type=FILE, help="Save the model, to go on from it later.")
@resample_option
@period_option
@step_option
@setting("--labels", "model.kind", None, "Predict the next label.", flag_value="classifier")
@config_option
@recording_options
def command(
    files: tuple[Path, ...],
    plot: Path | None,
    output: Path | None,
    form: str | None,
    load: Path | None,
    save: Path | None,
    resample: str | None,
    config_path: Path | None,
    **flags: Any,
) -> None:
    """Learn FILES, and print the rows that come after them, with an interval.

    A terminal gets a table and a plot, and a pipe gets CSV. Rows at the end that have no value give
    the coming values of --known-ahead inputs.
    """
    check_picture(plot)
    config = configure(config_path, flags)
    is_given = flags["forecast__horizon"] is not None or config.forecast.horizon != 1

    from stream_mc.cli import forecast_output, notes
    from stream_mc.cli.progress import progress
    from stream_mc.recordings.writers import output_format, write_table
    from stream_mc.replay.forecasting import ForecastingReplay

    is_shown = sys.stdout.isatty() and output != STANDARD and not (form and not output)
    target = output or (None if is_shown else STANDARD)
    form = form or (output_format(output) if output else "csv")
    run = ForecastingReplay(
        files, config, config.forecast.horizon if is_given else None, load, resample
    )
    if plot and run.streams.labels:
        raise ValueError("--plot draws numbers, not labels")
    inputs = [config_path, *run.files]
    check_targets([output, plot], [*inputs, load])
    check_targets([save], [*inputs, output, plot])
    notes.announce(run)
    with progress(run, run.is_live) as show:
        run.run(lambda rows: show())
        outcomes = run.outcomes()
    if not outcomes:
        raise notes.nothing_learned(run)
    notes.remark(run)

    if save:
        run.save(save)
    if plot:
        from stream_mc.report import forecast_figure

        forecast_figure.save(outcomes, config.forecast, plot)
    if target:
        write_table(target, form, forecast_output.rows(run, outcomes, form))
    if is_shown:
        forecast_output.show(run, outcomes, config.forecast, with_table=not output)
    for line in forecast_output.verdicts(outcomes, config.forecast):
        click.echo(line, err=True)
