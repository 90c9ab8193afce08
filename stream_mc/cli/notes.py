"""What commands say on standard error: how they read a recording, and what was amiss in it."""

from collections.abc import Iterator

import click

from stream_mc._common.durations import spoken
from stream_mc._common.printing import printable
from stream_mc.recordings import Recording
from stream_mc.replay.replay import Replay


def announce(replay: Replay) -> None:
    """Say what is read, and how."""
    for recording in replay.recordings:
        say(reading(recording))
    for note in replay.streams.notes:
        say(note)


def reading(recording: Recording) -> str:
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


def nothing_learned(replay: Replay) -> ValueError:
    """The fault of a run without one usable sample, after whatever may explain it."""
    remark(replay)
    names = ", ".join(recording.name for recording in replay.recordings)
    cause = f"all {replay.samples:,} samples were missing or late" if replay.samples else "no rows"
    return ValueError(f"nothing was learned from {names}: {cause}")


def reading_faults(recording: Recording) -> Iterator[str]:
    if recording.skipped:
        yield f"Rows without a sample, skipped in {recording.name}: {recording.skipped:,}."
    for name, (count, example) in recording.unreadable.items():
        yield (
            f"Cells of {name!r} in {recording.name} that are not numbers and count as missing: "
            f"{count:,}, such as {example!r}."
        )


def remark(replay: Replay) -> None:
    """Say what was amiss in a run that has ended."""
    for note in _remarks(replay):
        say(note)


def _remarks(replay: Replay) -> Iterator[str]:
    for recording in replay.recordings:
        yield from reading_faults(recording)
    clocks = [(run, run.stream.clock) for _, run in replay.runs]
    if corrected := sum(run.gained("corrections") for run, _ in clocks if run.c == 0):
        yield f"Times started over, were set back or leapt ahead, and were followed: {corrected:,}."
    for run, clock in clocks:
        if advice := clock.advice(run.discarded, run.samples - run.missing):
            yield f"In {run.name!r}, {advice}"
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


def say(message: str) -> None:
    click.echo(printable(message, 2000), err=True)
