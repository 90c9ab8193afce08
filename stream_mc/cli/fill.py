"""`stream-mc fill`: a recording on its regular grid, with its gaps filled from both sides."""

from pathlib import Path
from typing import Any

import click

from stream_mc.cli.options import (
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
from stream_mc.cli.targets import check_targets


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
@setting("--labels", "model.kind", None, "Fill labels, not numbers.", flag_value="classifier")
@config_option
@recording_options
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

    Every signal is filled, unless --column chooses some. Samples that were there are untouched.
    """
    if flags["recording__inputs"] or flags["recording__known_ahead"]:
        raise click.UsageError("fill takes no inputs: it fills each signal from its own samples")
    config = configure(config_path, flags)

    from stream_mc._common.durations import spoken
    from stream_mc._common.printing import printable
    from stream_mc.cli.notes import reading, reading_faults, say
    from stream_mc.frames.recorded import RecordedFill
    from stream_mc.recordings.writers import output_format, write_table

    form = form or output_format(output)
    job = RecordedFill(file, config, resample)
    check_targets([output], [config_path, *job.recording.files])
    say(reading(job.recording))
    done, rows = job.run(max_gap, form)
    write_table(output, form, rows)

    for note in reading_faults(job.recording):
        say(note)
    if job.recording.has_times and (steps := sorted(set(filter(None, done.steps)))):
        grid = ", ".join(map(spoken, steps[:5])) + ", …" * (len(steps) > 5)
        say(f"Added {(done.rows < 0).sum():,} absent rows, for a step of {grid}.")
    if job.recording.has_times and not all(done.steps):
        which = f" of {done.steps.count(None):,} series" if len(done.steps) > 1 else ""
        say(f"The times{which} show no steady step, so no rows were added. --resample makes one.")
    empty = done.frame[list(done.marks)].isna().sum()
    touched = {name: own for name, own in done.marks.items() if own.any() or empty[name]}
    for name, marks in touched.items():
        rest = f", and left {empty[name]:,} empty" * bool(empty[name])
        say(f"{printable(name, 60)}: filled {marks.sum():,} of {len(marks):,} samples{rest}.")
    if not touched:
        say("There was nothing to fill.")
