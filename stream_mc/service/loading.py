"""The streams that `replay --save` wrote, as a service's keys."""

import math
from collections.abc import Iterator
from pathlib import Path

from stream_mc.config import Config
from stream_mc.estimators.base import StreamForecaster
from stream_mc.estimators.classifier import MarkovClassifier
from stream_mc.messages.batches import SINGLE
from stream_mc.stream import Stream
from stream_mc.stream.loading import load_contents


def streams_in(path: Path, config: Config) -> Iterator[tuple[bytes, Stream]]:
    """Each with its key, as `publish` would name it: by `--key`, its only column, or the file."""
    saved = load_contents(path)
    if isinstance(saved, StreamForecaster | MarkovClassifier):
        saved = [Stream.around([saved], config)]
    if not isinstance(saved, list):
        raise ValueError(f"{path} holds no forecaster or classifier to go on with")
    for stream in saved:
        if type(stream.model) is not type(config.model.build(None)):
            raise ValueError(f"{path} holds a {type(stream.model).__name__}, unlike [model] kind")
        key, columns = _named(stream)
        stream.rename(dict(zip((own.name for own in stream.channels), columns, strict=True)))
        stream.before_jump, stream.known_ahead = None, None
        stream.clock.resume(math.inf)
        stream.clock.keep_time()
        detector = stream.detector
        if not (config.alarms.enabled and detector and set(detector.names) <= set(columns)):
            stream.watch_with(config.alarms.build())  # it watched inputs too, which are not sent
        yield (key or path.stem).encode(), stream


def _named(stream: Stream) -> tuple[str, list[str]]:
    """A saved channel is called `column`, `key` or `column:key`. Its detector knows the column."""
    names = [channel.name for channel in stream.channels]
    if len(names) == 1:
        watched = stream.detector.names if stream.detector else []
        return names[0], [str(watched[0]) if len(watched) == 1 else SINGLE]
    columns, _, keys = zip(*(name.partition(":") for name in names), strict=True)
    return (keys[0], list(columns)) if len(set(keys)) == 1 else ("", names)
