"""A replay's episodes as users get them: the fields of `--json`, and the file of `--episodes`."""

import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators.episodes import Episode
from stream_mc.jobs.feed import Feed
from stream_mc.jobs.replay import ReplayJob
from stream_mc.jobs.totals import LoggedEpisode
from stream_mc.recordings.annotations import Span, holds_other_annotations, write_annotations
from stream_mc.recordings.writers import is_table, output_format, write_table
from stream_mc.stream import Predictions, Values

_COLUMNS: dict[str, type] = {
    "channel": object,
    "index": int,
    "time": float,
    "end_index": int,
    "end_time": float,
    "score": float,
    "evidence": object,
    "peak_score": float,
    "peak_evidence": object,
    "channels": object,
    "seen": float,
    "usual_low": float,
    "usual_high": float,
    "sentence": object,
    "outcome": object,
    "worst_index": int,
    "worst_time": float,
    "lag": int,
}
_NO_ANNOTATORS = {".txt", ".tsv", ".json", ".xlsx", ".html", ".gz", ".hea", ".dat", ".edf"}


def fields(entry: LoggedEpisode, dated: bool = False) -> dict[str, Any]:
    """`score` and `evidence` are those of the alarm. The rest is of the whole episode."""
    alarm, record = entry
    return {
        "index": record.start,
        "time": _time(record.start_time, dated),
        "end_index": record.end,
        "end_time": _time(record.end_time, dated),
        "score": alarm.peak_score,
        "evidence": alarm.evidence,
        "peak_score": record.peak_score,
        "peak_evidence": record.evidence,
        "channels": record.channels,
        "seen": record.seen,
        "usual": record.usual,
        "sentence": record.sentence,
        "outcome": record.outcome,
        "worst_index": record.worst,
        "worst_time": _time(record.worst_time, dated),
        "lag": record.lag,
    }


def _time(seconds: float | None, dated: bool) -> str | float | None:
    if seconds is None:
        return None
    is_date = dated and abs(seconds) < 1e10
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat() if is_date else seconds


class EpisodeLines:
    """A viewer that prints a line of JSON as each episode starts, and another as it ends."""

    def __init__(self) -> None:
        self._dated: dict[str, bool] = {}
        self._alarms: dict[tuple[str, int], Episode] = {}
        self._held: list[tuple[int, bytes]] = []

    def describe(self, channel: str, *, unit: str | None, rate: float | None, dated: bool) -> None:
        self._dated[channel] = dated

    def add(
        self,
        channel: str,
        values: Values,
        made: Predictions,
        times: Floats | None,
        numbers: Ints,
        offsets: Floats,
    ) -> None:
        for row, _, record in made.changes:
            line = {"event": "start" if record.end is None else "end", "channel": channel}
            alarm = self._alarms.pop((channel, record.start), record)
            if record.end is None:
                self._alarms[channel, record.start] = record
            line |= fields(LoggedEpisode(alarm, record), self._dated[channel])
            self._held.append((numbers[row], msgspec.json.encode(line) + b"\n"))

    def flush(self) -> None:
        """Print what the channels have told, in the order of the rows."""
        held, self._held = sorted(self._held, key=itemgetter(0)), []
        sys.stdout.buffer.writelines(line for _, line in held)
        sys.stdout.buffer.flush()


def check_target(path: Path, replay: ReplayJob) -> None:
    """Refuse, before any work, a file that could not hold the episodes or is someone's labels."""
    if is_table(path):
        return
    is_one_record = len(replay.recordings) == 1 and replay.recordings[0].signals is not None
    if not is_one_record or path.suffix.lower() in _NO_ANNOTATORS:
        raise ValueError(
            f"{path} must end in .csv, .jsonl or .parquet or, for the annotations of one WFDB or "
            "EDF record, in an annotator's name, as in 100.alarm"
        )
    if holds_other_annotations(path):
        raise ValueError(f"{path} holds something other than alarms; give another ending")


def write_episodes(path: Path, replay: ReplayJob) -> None:
    if not is_table(path):
        rate = max(feed.columns[0].rate or 1 for feed in replay.feeds)
        write_annotations(path, [s for feed in replay.feeds for s in _spans(feed, rate)], rate)
        return
    rows = [_row(name, entry) for feed in replay.feeds for _, name, entry in feed.episodes()]
    table = {name: _column([row[name] for row in rows], kind) for name, kind in _COLUMNS.items()}
    is_dated = replay.dated and all(recording.has_times for recording in replay.recordings)
    write_table(path, output_format(path), table, is_dated)


def _row(channel: str, entry: LoggedEpisode) -> dict[str, Any]:
    low, high = entry.record.usual
    ranked = msgspec.json.encode(entry.record.channels).decode()
    flat = {"channel": channel, "channels": ranked, "usual_low": low, "usual_high": high}
    return fields(entry) | flat


def _column(cells: list[Any], kind: type) -> Any:
    if kind is int:
        return np.ma.masked_equal(np.array([-1 if n is None else n for n in cells], int), -1)
    return np.array(cells, kind)


def _spans(feed: Feed, rate: float) -> Iterator[Span]:
    """A feed's episodes, in samples at this rate."""
    assert feed.recording.signals is not None
    stretch = rate / (feed.columns[0].rate or 1)
    for c, _, (_, record) in feed.episodes():
        end = None if record.end is None else round(stretch * record.end)
        signal = feed.recording.signals[feed.chosen[c]]
        yield Span(round(stretch * record.start), end, signal, record.sentence)
