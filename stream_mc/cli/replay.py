"""`stream-mc replay`: predict recordings, or live standard input."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from stream_mc._common.files import STANDARD, replacing
from stream_mc.cli.options import (
    FILE,
    FILE_OR_STANDARD,
    above_option,
    below_option,
    check_targets,
    config_option,
    configure,
    format_option,
    freeze_option,
    holidays_option,
    labels_option,
    period_option,
    recording_options,
    resample_option,
    running_option,
    setting,
    step_option,
    zone_option,
)

if TYPE_CHECKING:
    from stream_mc.jobs.replay import ReplayJob
    from stream_mc.recordings.writers import Rows


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE_OR_STANDARD)
@config_option
@recording_options
@labels_option
@period_option
@step_option
@zone_option
@holidays_option
@resample_option
@setting("--horizon", "forecast.horizon", "LENGTH", "Also forecast ahead: samples, or such as 1d.")
@above_option
@below_option
@setting("--alarms", "alarms.enabled", None, "Score anomalies and raise alarms.", is_flag=True)
@running_option
@freeze_option
@click.option(
    "--output", type=FILE_OR_STANDARD, help="Write predictions: .csv, .jsonl, .parquet or -."
)
@format_option
@click.option(
    "--episodes",
    type=FILE_OR_STANDARD,
    help="Watch for alarms, and write their episodes: a table, WFDB annotations (100.alarm) or -.",
)
@click.option("--report", type=FILE, help="Write a self-contained HTML report.")
@click.option("--load", type=FILE, help="Go on from a saved model.")
@click.option("--save", type=FILE, help="Save the model at the end, or on Ctrl-C.")
@click.option("--speed", type=float, metavar="X", help="Pace the recording. 1 is real time.")
@click.option("--watch", is_flag=True, help="Show a scrolling plot in the terminal.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    files: tuple[Path, ...],
    config_path: Path | None,
    resample: str | None,
    output: Path | None,
    form: str | None,
    episodes: Path | None,
    report: Path | None,
    load: Path | None,
    save: Path | None,
    speed: float | None,
    watch: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Predict each sample of FILES, then learn it. - is live standard input.

    Reads delimited text and JSON (also gzipped), workbooks, Parquet, .npy, WFDB, EDF and BDF.
    """
    if speed is not None and not 0 < speed < float("inf"):
        raise click.UsageError(f"--speed must be above 0, not {speed:g}")
    takers = {
        "--output -": output == STANDARD,
        "--episodes -": episodes == STANDARD,
        "--json": as_json,
        "--watch": watch and not as_json and sys.stdout.isatty(),
    }
    if len(rivals := [name for name, takes in takers.items() if takes]) > 1:
        raise click.UsageError(f"{rivals[0]} cannot share its place with {rivals[1]}")
    is_piped = STANDARD in (output, episodes)
    is_watched = episodes or flags["alarms__running"] or flags["alarms__freeze_after"]
    config = configure(config_path, flags | ({"alarms.enabled": True} if is_watched else {}))

    from stream_mc.cli import notes, summary
    from stream_mc.jobs.episode_files import EpisodeLines, check_target, write_episodes
    from stream_mc.jobs.replay import ReplayJob
    from stream_mc.recordings.writers import output_format
    from stream_mc.stream.warm_up import warm_up

    form = form or (output_format(output) if output else "csv")
    viewers: dict[str, Any] = {}
    if report:
        from stream_mc.report import replayed
        from stream_mc.report.html import Report

        viewers["report"] = Report()
    if watch:
        from stream_mc.report.watch import Watch

        viewers["watch"] = Watch()
    if episodes == STANDARD:
        viewers["episodes"], episodes = EpisodeLines(), None
    replay = ReplayJob(
        files,
        config,
        load=load,
        speed=speed,
        resample=resample,
        viewers=list(viewers.values()),
        backtests=bool(report),
        keeps_episodes=bool(episodes),
    )
    inputs = [config_path, *replay.files]
    check_targets([output, report, episodes], [*inputs, load])
    check_targets([save], [*inputs, output, report, episodes])
    if episodes:
        check_target(episodes, replay)
    notes.announce(replay.recordings, replay.streams)

    def write_report(path: Path) -> None:
        title = ", ".join(Path(recording.name).name for recording in replay.recordings)
        replayed.conclude(viewers["report"], replay)
        with replacing(path) as page:
            viewers["report"].write(page, title=title, coverage=config.forecast.coverage)

    warm_up(config, "detector" if replay.streams.alarms else None)
    with _stopping_on_signals(replay) as caught:
        faults = _run(replay, output, form, viewers.get("watch"), viewers.get("episodes"))
        kept: list[tuple[Path | None, Callable[[Path], None]]] = [
            (save, replay.save),
            (episodes, partial(write_episodes, replay=replay)),
            (report, write_report),
        ]
        for path, keep in kept:
            if path:
                with _noting(faults, OSError, ValueError):
                    keep(path)
    if is_piped and faults:
        _silence(sys.stdout)  # for the flush at exit
    if faults:
        raise next((f for f in faults if not isinstance(f, BrokenPipeError)), SystemExit(0))
    summary.conclude(replay, as_json=as_json, to_stderr=is_piped, interrupted=bool(caught))
    if caught:
        sys.exit(128 + caught[0])


def _run(
    replay: ReplayJob, output: Path | None, form: str, watch: Any, episodes: Any
) -> list[Exception]:
    """Predict, and give the faults that ended the run but leave something worth keeping.

    A file that cannot be read is no such fault: it can be mended and run again, and a model of
    its first half must not replace a whole one. Live input does not come twice.
    """
    from stream_mc.cli import notes
    from stream_mc.recordings.writers import open_output

    faults: list[Exception] = []
    is_quiet = watch or replay.is_live or (output == STANDARD and sys.stdout.isatty())
    writing = open_output(output, form, replay.columns, replay.dated) if output else nullcontext()
    with _noting(faults, OSError), writing as write:

        def emit(rows: Rows) -> None:
            show()
            if episodes:
                episodes.flush()
            if write:
                write(rows)

        kept = (OSError, ValueError) if replay.is_live else ()
        with (
            _noting(faults, *kept),
            watch or nullcontext(),
            notes.progress(replay, is_quiet) as show,
        ):
            replay.run(emit)
        if not (replay.learned or replay.is_stopping or replay.known):
            raise faults.pop() if faults else notes.nothing_learned(replay)
    is_closed = any(isinstance(fault, BrokenPipeError) for fault in faults)
    if faults and not (is_closed or (replay.learned and (replay.is_live or replay.is_done))):
        raise faults[0]
    return faults


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _noting(faults: list[Exception], *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as fault:
        faults.append(fault)


@contextmanager
def _stopping_on_signals(replay: ReplayJob) -> Iterator[list[int]]:
    """The first signal ends the run in good order, and a second Ctrl-C or SIGTERM abandons it."""
    caught: list[int] = []
    terminal = [sys.stderr, sys.stdout] if sys.stdout.isatty() else [sys.stderr]

    def stop(number: int, frame: object) -> None:
        caught.append(number)
        if number not in (signal.SIGINT, signal.SIGTERM):  # a hang-up: the terminal is gone
            for stream in terminal:
                _silence(stream)
        elif len(caught) > 1:
            raise KeyboardInterrupt
        replay.stop()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # by nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
