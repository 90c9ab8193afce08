"""The figures and the alarms that `stream-mc replay` prints after a run."""

import math
from collections.abc import Iterator
from typing import Any

import click

from stream_mc._common.durations import roughly
from stream_mc._common.printing import aligned, also, indented_json, printable
from stream_mc._common.validation import MIB
from stream_mc.cli.notes import remark, say
from stream_mc.jobs.episode_files import fields
from stream_mc.jobs.feed import Feed
from stream_mc.jobs.replay import ReplayJob
from stream_mc.jobs.totals import MAX_EPISODES, Totals
from stream_mc.report.forecast_words import effect_range
from stream_mc.stream.backtest import BACKTESTED

EPISODES_SHOWN = 20

_COUNTS = {
    "missing": "missing",
    "gaps": "left out by gaps",
    "late": "late or repeated",
    "irregular": "at irregular times",
    "clipped": "outside the model's range",
}


def conclude(replay: ReplayJob, *, as_json: bool, to_stderr: bool, interrupted: bool) -> None:
    remark(replay)
    if interrupted:
        say("Stopped early. All that was predicted has been kept.")
    channels = [_figures(feed, run, replay.config.forecast.looks_far) for feed, run in replay.runs]
    for figures, (_, run) in zip(channels[:BACKTESTED], replay.runs, strict=False):
        if ranges := run.stream.effect_ranges(run.c):
            figures["effects"] = ranges
    speed = replay.samples / replay.seconds if replay.seconds else math.nan
    if as_json:
        summary = {
            "samples": replay.samples,
            "skipped_rows": sum(recording.skipped for recording in replay.recordings),
            "seconds": replay.seconds,
            "samples_per_second": speed,
            "interrupted": interrupted,
            "channels": channels,
        }
        click.echo(indented_json(summary))
        return
    counts = [name for name in _COUNTS if name == "missing" or any(c[name] for c in channels)]
    cells = [_cells(figures, counts, replay.config.forecast.coverage) for figures in channels]
    if len(cells) == 1:
        lines = list(aligned([[name, cell] for name, cell in cells[0].items()], numeric=False))
    else:
        names = list(dict.fromkeys(name for row in cells for name in row))
        lines = list(aligned([names, *([row.get(n, "") for n in names] for row in cells)]))
    lines.append(f"{replay.samples:,} samples in {replay.seconds:.2f} s: {speed:,.0f} a second")
    for figures in channels:
        lines += _episodes(figures)
    click.echo("\n".join(lines), err=to_stderr)


def _figures(feed: Feed, run: Totals, looks_far: bool) -> dict[str, Any]:
    """One channel's part of the JSON summary."""
    tally, stream = run.tally, run.stream
    shared = stream.detector.nbytes // len(stream.channels) if stream.detector else 0
    figures: dict[str, Any] = {
        "channel": run.name,
        "file": str(feed.recording.path),
        "column": run.column.name,
        "unit": run.column.unit,
        "rate": run.column.rate,
        "step": stream.clock.step,
        "samples": run.samples,
        "missing": run.missing,
        "gaps": run.gained("missed"),
        "late": run.late,
        "irregular": run.gained("irregular"),
        "clipped": run.gained("clipped"),
        "bits": tally.bits,
        "model_bytes": stream.channels[run.c].model.nbytes + shared,
    }
    if run.stream.is_categorical:
        figures |= {"accuracy": 1 - tally.error, "baseline_accuracy": 1 - tally.baseline_error}
    else:
        figures |= {
            "mae": tally.error,
            "baseline_mae": tally.baseline_error,
            "coverage": tally.coverage,
            "cycles": getattr(stream.channels[run.c].model, "cycles", ()),
        }
    if looks_far:
        figures["horizon"] = run.ahead.horizon
        figures["horizon_mae"] = run.ahead.error
        figures["horizon_baseline_mae"] = run.ahead.baseline_error
    if run.stream.detector:
        figures["alarms"] = run.alarms
        entries = run.log.blaming(run.c)[:MAX_EPISODES]
        figures["episodes"] = [fields(entry, feed.recording.dated) for entry in entries]
    return figures


def _cells(figures: dict[str, Any], counts: list[str], coverage: float) -> dict[str, str]:
    """The figures as people read them, by heading."""

    def shown(name: str, form: str, unit: str | None = None) -> str:
        value = figures[name]
        return (
            "-"
            if math.isnan(value)
            else f"{value:{form}} {printable(unit) if unit else ''}".strip()
        )

    cells = {"channel": printable(figures["channel"], 60), "samples": shown("samples", ",")}
    cells |= {_COUNTS[name]: shown(name, ",") for name in counts}
    unit = figures["unit"]
    if "accuracy" in figures:
        cells["accuracy"] = shown("accuracy", ".1%")
        cells["repeating the last"] = shown("baseline_accuracy", ".1%")
        cells["bits a symbol"] = shown("bits", ".3f")
    else:
        cells["mean abs. error"] = shown("mae", ".4g", unit)
        cells["repeating the last"] = shown("baseline_mae", ".4g", unit)
        cells[f"in {100 * coverage:g}% interval"] = shown("coverage", ".1%")
    if figures.get("cycles"):
        step = figures["step"] or (figures["rate"] and 1 / figures["rate"])
        cells["cycles"] = " and ".join(
            roughly(step * period) if step else f"{period:,.6g} samples"
            for period in figures["cycles"]
        )
    for name, (low, high) in figures.get("effects", {}).items():
        cells[f"{printable(name, 40)} adds"] = effect_range(low, high, unit)
    if "horizon" in figures:
        cells[f"error {figures['horizon']} ahead"] = shown("horizon_mae", ".4g", unit)
        cells[f"repeating, {figures['horizon']} ahead"] = shown("horizon_baseline_mae", ".4g", unit)
    if "alarms" in figures:
        cells["alarms"] = shown("alarms", ",")
    return cells | {"model size": f"{figures['model_bytes'] / MIB:.2f} MiB"}


def _episodes(figures: dict[str, Any]) -> Iterator[str]:
    episodes = figures.get("episodes", [])[:EPISODES_SHOWN]
    if not episodes:
        return
    yield f"\nAlarms on {printable(figures['channel'], 60)}:"
    rows = [["index", "time", "end", "outcome", "peak", "evidence", "what happened"]]
    for episode in episodes:
        time, end = episode["time"], episode["end_index"]
        rows.append(
            [
                str(episode["index"]),
                f"{time:.3f} s" if isinstance(time, float) else time or "-",
                "open" if end is None else str(end),
                episode["outcome"] or "-",
                f"{episode['peak_score']:.3f}",
                episode["peak_evidence"],
                episode["sentence"] + also(episode["channels"][1:]),
            ]
        )
    yield from aligned(rows, numeric=False)
    if figures["alarms"] > len(episodes):
        yield f"and {figures['alarms'] - len(episodes):,} more, which --episodes FILE writes"
