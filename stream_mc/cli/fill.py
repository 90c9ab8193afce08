"""`stream-mc fill`: a recording on its regular grid, with its gaps filled from both sides."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from stream_mc.cli.options import (
    FILE_OR_STANDARD,
    check_targets,
    config_option,
    configure,
    format_option,
    holidays_option,
    labels_option,
    period_option,
    recording_options,
    resample_option,
    step_option,
    zone_option,
)


@click.command()
@click.argument("file", type=FILE_OR_STANDARD)
@click.option("--max-gap", metavar="LENGTH", help="Leave longer gaps: samples, or such as 6h.")
@click.option(
    "--output",
    type=FILE_OR_STANDARD,
    default="-",
    help="Write to .csv, .jsonl or .parquet, in place of standard output.",
)
@format_option
@resample_option
@period_option
@step_option
@zone_option
@holidays_option
@labels_option
@config_option
@partial(recording_options, has_inputs=False)
def command(
    file: Path,
    max_gap: str | None,
    output: Path,
    form: str | None,
    resample: str | None,
    config_path: Path | None,
    **flags: Any,
) -> None:
    """Give FILE back with its absent rows and empty cells filled, and marked as such.

    Every signal is filled with the help of the others, unless --column chooses some. Samples that
    were there are untouched.
    """
    config = configure(config_path, flags)

    from msgspec.structs import replace

    from stream_mc._common.durations import spoken
    from stream_mc._common.printing import printable
    from stream_mc.cli.notes import reading, say
    from stream_mc.jobs.fill import fill_recording
    from stream_mc.recordings import open_recording
    from stream_mc.recordings.writers import output_format, rows_of, write_table

    form, settings = form or output_format(output), config.recording
    settings = replace(settings, columns=settings.columns or "all", inputs=(), known_ahead=())
    recording = open_recording(file, settings, labels=config.predicts_labels)
    recording.keep_cells()
    recording.set_time(config.time, resample)
    check_targets([output], [config_path, *recording.files])
    done = fill_recording(recording, config, max_gap, form)
    write_table(output, form, rows_of(done.marked(done.frame)))

    say(reading(recording), *recording.remarks)
    if recording.has_times and (steps := sorted(set(filter(None, done.steps)))):
        grid = ", ".join(map(spoken, steps[:5])) + ", …" * (len(steps) > 5)
        say(f"Added {done.added:,} absent rows, for a step of {grid}.")
    if recording.has_times and not all(done.steps):
        which = f" of {done.steps.count(None):,} series" if len(done.steps) > 1 else ""
        say(f"The times{which} show no steady step, so no rows were added. --resample makes one.")
    empty = done.frame[list(done.marks)].isna().sum()
    touched = {name: own for name, own in done.marks.items() if own.any() or empty[name]}
    for name, marks in touched.items():
        rest = f", and left {empty[name]:,} empty" * bool(empty[name])
        say(f"{printable(name, 60)}: filled {marks.sum():,} of {len(marks):,} samples{rest}.")
    if not touched:
        say("There was nothing to fill.")
