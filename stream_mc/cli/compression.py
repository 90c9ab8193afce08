"""A saved model and its compressions, run side by side over one recording."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stream_mc.config import Config
from stream_mc.recordings import Recording
from stream_mc.reduction.compression import Method, compress
from stream_mc.reduction.frozen import FrozenForecaster
from stream_mc.replay.feed import Feed
from stream_mc.replay.run import Run
from stream_mc.replay.streams import Streams
from stream_mc.stream import Stream


def compressed(model: Any, name: str, n_states: int, method: Method) -> FrozenForecaster:
    try:
        return compress(model, n_states, method)
    except ValueError as error:
        raise ValueError(f"cannot compress {name}: {error}") from error


class _CompressedStreams(Streams):
    def __init__(self, config: Config, load: Path, method: Method, n_states: int) -> None:
        super().__init__(config, load)
        self._choice = n_states, method

    def start(self, names: list[str], *others: Any) -> Stream:
        stream = super().start(names, *others)
        stream.detector = None
        if stream.model.n_samples or self._config.recording.key is None:  # else the key is new
            stream.model = compressed(stream.model, f"{names[0]!r} in {self._load}", *self._choice)
        return stream


def compare(
    path: Path, recording: Recording, config: Config, choices: Iterable[tuple[Method, int]]
) -> dict[str, list[dict[str, Any]]]:
    """For each channel, the size and loss of its model, then of each (method, states)."""
    config = Config(time=config.time, recording=config.recording)
    rivals = [("original", Streams(config, path))]
    rivals += [(method, _CompressedStreams(config, path, method, n)) for method, n in choices]
    by_channel = [
        [Feed(recording, channel, "", streams, config, ()) for _, streams in rivals]
        for channel in recording.channels
    ]
    for blocks in recording.blocks():
        for feeds, block in zip(by_channel, blocks, strict=True):
            for feed in feeds:
                feed.hold(block)
                feed.advance(math.inf, len(block))
    tables = {
        original.name: _distinct(
            _row(method, feed.runs[key], original)
            for (method, _), feed in zip(rivals, feeds, strict=True)
        )
        for feeds in by_channel
        for key, original in feeds[0].runs.items()
        if original.tally.scored and original.counters_before["samples"]
    }
    if not tables:
        raise ValueError(f"{recording.name} has too few samples for any model in {path}")
    return tables


def _distinct(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sizes above a model's number of contexts all give one result."""
    return list({(row["method"], row["states"]): row for row in rows}.values())


def _row(method: str, run: Run, original: Run) -> dict[str, Any]:
    model: Any = run.stream.model
    return {
        "method": method,
        "states": model.counters["rows"] if run is original else model.n_states,
        "bytes": model.nbytes,
        "bits": run.tally.bits,
        "extra_bits": run.tally.bits - original.tally.bits,
        "mae": run.tally.error,
    }
