"""`stream-mc forecast`: the rows after a recording's end, and how far to trust them."""

import sys
from pathlib import Path
from typing import Any

import click

from stream_mc._common.files import STANDARD
from stream_mc.cli.options import (
    FILE,
    FILE_OR_STANDARD,
    above_option,
    below_option,
    check_picture,
    check_targets,
    config_option,
    configure,
    format_option,
    holidays_option,
    labels_option,
    period_option,
    recording_options,
    resample_option,
    setting,
    step_option,
    zone_option,
)


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE_OR_STANDARD)
@setting("--horizon", "forecast.horizon", "LENGTH", "How far ahead: samples, or such as 1d.")
@above_option
@below_option
@setting("--coverage", "forecast.coverage", "SHARE", "That of the interval: 0.9.", type=float)
@click.option("--quantiles", metavar="LEVELS", help="Add a column for each, such as 0.25,0.75.")
@click.option(
    "--aggregate",
    metavar="NAME",
    help="One row for the horizon: its sum, mean, max or min, or a meter's increase.",
)
@click.option("--trials", type=FILE, help="Write the trial forecasts, with what then came.")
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
@zone_option
@holidays_option
@labels_option
@config_option
@recording_options
def command(
    files: tuple[Path, ...],
    quantiles: str | None,
    aggregate: str | None,
    trials: Path | None,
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

    from stream_mc.cli import forecast_output, notes
    from stream_mc.jobs.forecast import ForecastJob
    from stream_mc.jobs.readout import Readout
    from stream_mc.jobs.streams import StreamMaker, open_files
    from stream_mc.recordings.writers import output_format, write_table
    from stream_mc.stream.backtest import BACKTESTED
    from stream_mc.stream.warm_up import warm_up

    is_shown = sys.stdout.isatty() and output != STANDARD and not (form and not output)
    target = output or (None if is_shown else STANDARD)
    form = form or (output_format(output) if output else "csv")
    trials_form = output_format(trials) if trials else ""
    levels: Any = quantiles.split(",") if quantiles else ()
    readout = Readout(levels, aggregate and aggregate.lower())
    streams = StreamMaker(config, load)
    recordings = open_files(files, config, streams, resample)
    job = ForecastJob(recordings, config, streams, readout)
    if (plot or trials) and streams.labels:
        raise ValueError(f"--{'plot draws' if plot else 'trials scores'} numbers, not labels")
    inputs = [
        config_path,
        *streams.files,
        *(file for recording in recordings for file in recording.files),
    ]
    check_targets([output, plot, trials], [*inputs, load])
    check_targets([save], [*inputs, output, plot, trials])
    notes.announce(recordings, streams)
    warm_up(config, "ensemble")
    try:
        job.run(sys.maxsize if trials else BACKTESTED, keeps_streams=bool(save))
    finally:
        notes.say(*(note for recording in recordings for note in recording.remarks), *job.notes)

    if save:
        streams.save(job.kept, save)
    if plot:
        from stream_mc.report import forecast_figure

        forecast_figure.save(job.forecasts, config.forecast, plot)
    has_channels = recordings[0].is_keyed or sum(len(own.channels) for own in recordings) > 1
    if target:
        write_table(target, form, job.table(form, has_channels))
    if trials:
        write_table(trials, trials_form, job.trials(trials_form, has_channels))
    if is_shown:
        table = None if output else job.table("csv", has_channels)
        forecast_output.show(table, job.forecasts, config.forecast)
    for line in forecast_output.verdicts(job.forecasts, config.forecast):
        click.echo(line, err=True)
