"""A saved model and its compressions, run side by side over one recording."""

import math
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from stream_mc.config import Config
from stream_mc.jobs.feed import Feed
from stream_mc.jobs.streams import StreamMaker
from stream_mc.jobs.totals import Totals
from stream_mc.recordings import FileRecording
from stream_mc.reduction.compression import Method, compress
from stream_mc.reduction.frozen import FrozenForecaster
from stream_mc.stream import Stream


def compressed(model: Any, name: str, n_states: int, method: Method) -> FrozenForecaster:
    try:
        return compress(model, n_states, method)
    except ValueError as error:
        raise ValueError(f"cannot compress {name}: {error}") from error


class _CompressingMaker(StreamMaker):
    def __init__(self, config: Config, load: Path, method: Method, n_states: int) -> None:
        super().__init__(config, load)
        self._choice = n_states, method

    def start(self, *arguments: Any) -> Stream:
        stream = super().start(*arguments)
        stream.detector = None
        for channel in stream.channels:
            if channel.model.n_samples or self._config.recording.key is None:  # else it is new
                name = f"{channel.name!r} in {self._load}"
                channel.model = compressed(channel.model, name, *self._choice)
        return stream


def compare(
    path: Path, recording: FileRecording, config: Config, choices: Iterable[tuple[Method, int]]
) -> dict[str, list[dict[str, Any]]]:
    """For each channel, the size and loss of its model, then of each (method, states)."""
    config = Config(time=config.time, recording=config.recording)
    rivals = [("original", StreamMaker(config, path))]
    rivals += [(method, _CompressingMaker(config, path, method, n)) for method, n in choices]
    feeds = [
        [Feed(recording, own, streams, config) for own in recording.by_rate()]
        for _, streams in rivals
    ]
    for blocks in recording.blocks():
        for feed in chain.from_iterable(feeds):
            feed.hold(blocks)
            feed.advance(math.inf, sys.maxsize)
    by_channel = zip(*([run for feed in own for run in feed.runs] for own in feeds), strict=True)
    tables = {
        runs[0].name: _distinct(
            _row(method, run, runs[0]) for (method, _), run in zip(rivals, runs, strict=True)
        )
        for runs in by_channel
        if runs[0].tally.scored and runs[0].counters_before["samples"]
    }
    if not tables:
        raise ValueError(f"{recording.name} has too few samples for any model in {path}")
    return tables


def _distinct(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sizes above a model's number of contexts all give one result."""
    return list({(row["method"], row["states"]): row for row in rows}.values())


def _row(method: str, run: Totals, original: Totals) -> dict[str, Any]:
    model: Any = run.stream.channels[run.c].model
    return {
        "method": method,
        "states": model.counters["rows"] if run is original else model.n_states,
        "bytes": model.nbytes,
        "bits": run.tally.bits,
        "extra_bits": run.tally.bits - original.tally.bits,
        "mae": run.tally.error,
    }
