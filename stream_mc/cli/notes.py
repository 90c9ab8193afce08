"""What commands say on standard error: how they read a recording, and what was amiss in it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from stream_mc._common.durations import spoken
from stream_mc._common.printing import printable
from stream_mc.jobs.replay import ReplayJob
from stream_mc.jobs.streams import StreamMaker
from stream_mc.recordings import FileRecording


def announce(recordings: Sequence[FileRecording], streams: StreamMaker) -> None:
    """Say what is read, and how."""
    say(*map(reading, recordings), *streams.notes)


def reading(recording: FileRecording) -> str:
    channels = []
    for channel in recording.channels:
        rate = f"{channel.rate:g} Hz" if channel.rate else None
        about = ", ".join(filter(None, [channel.unit, rate]))
        name = f"column {channel.name}" if channel.name.isdecimal() else repr(channel.name)
        channels.append(f"{name} ({about})" if about else name)
    parts = [f"Reading {', '.join(channels)} of {recording.name}"]
    if recording.has_times:
        parts.append(f"times from {recording.time_note}")
    if recording.input_names:
        parts.append(f"inputs {', '.join(map(repr, recording.input_names))}")
    return "; ".join(parts) + "."


def nothing_learned(replay: ReplayJob) -> ValueError:
    """The fault of a run without one usable sample, after whatever may explain it."""
    remark(replay)
    names = ", ".join(recording.name for recording in replay.recordings)
    cause = f"all {replay.samples:,} samples were missing or late" if replay.samples else "no rows"
    return ValueError(f"nothing was learned from {names}: {cause}")


def remark(replay: ReplayJob) -> None:
    """Say what was amiss in a run that has ended."""
    say(*_remarks(replay))


def _remarks(replay: ReplayJob) -> Iterator[str]:
    for recording in replay.recordings:
        yield from recording.remarks
    clocks = [(run, run.stream.clock) for _, run in replay.runs]
    if corrected := sum(run.gained("corrections") for run, _ in clocks if run.c == 0):
        yield f"Times started over, were set back or leapt ahead, and were followed: {corrected:,}."
    if known := replay.known:
        yield (
            f"Samples whose times the loaded model had passed, and that were not learned again: "
            f"{known:,}. To learn them all the same, pass --time none."
        )
    for run, clock in clocks:
        advice = not known and clock.advice(run.discarded, run.samples - run.missing)
        if said := advice or clock.holding:
            yield f"In {run.name!r}, {said}"
            break
    for run, clock in clocks[:1]:
        period = getattr(run.stream.model, "period", None)
        if period and clock.step and not clock.state["is_given"]:
            days = ", on weekdays only" if clock.state["skips_weekends"] else ""
            yield f"The period is {period:,} steps of {spoken(clock.step)}{days}, by the times."
        elif clock.state["cycle"] and not period:
            yield (
                f"The period was not used, since the times of {run.name!r} show no steady step "
                "that is shorter. Give one with --step."
            )
    traffic = [feed.engine.states.traffic for feed in replay.feeds]
    limit = f"--max-keys {replay.config.recording.max_keys}"
    if evicted := sum(own.evictions for own in traffic):
        yield f"Keys whose models were dropped to stay within {limit}: {evicted:,}."
    if refused := sum(own.refusals for own in traffic):
        yield f"Rows without a prediction, since their keys found no room in {limit}: {refused:,}."


def say(*messages: str) -> None:
    for message in messages:
        click.echo(printable(message, 2000), err=True)


@contextmanager
def progress(replay: ReplayJob, is_hidden: bool) -> Iterator[Callable[[], None]]:
    """A function that moves a progress bar on, where there is a terminal to show one."""
    if is_hidden or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda: bar.update(
            task, completed=replay.progress, description=f"{replay.samples:,} samples"
        )
