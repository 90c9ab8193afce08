"""Opening any model file: one model, or the streams that `stream-mc replay --save` wrote."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_mc import storage
from stream_mc.storage import Snapshot, kinds
from stream_mc.stream import Stream

_STREAMS, _STREAMS_VERSION = "Streams", 1


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file or, if it has several channels, a dict of channel name to model.

    Loading runs no code from the file. One that is damaged or newer is a ValueError.
    """
    contents = load_contents(path)
    if not isinstance(contents, dict):
        return contents
    models = {name: stream.model for name, stream in contents.items()}
    return next(iter(models.values())) if len(models) == 1 else models


def load_contents(path: str | os.PathLike[str]) -> Any:
    """What was saved: a model, or a dict of channel name to `Stream`."""
    with Path(path).open("rb") as file, storage.refusing(path):
        snapshot = storage.read(file)
        if snapshot.kind != _STREAMS:
            return kinds.restore(snapshot)
        return {name: Stream.restore(part) for name, part in snapshot.parts.items()}


def save_streams(streams: Mapping[str, Stream], path: str | os.PathLike[str]) -> None:
    parts = {name: stream.snapshot() for name, stream in streams.items()}
    storage.save(Snapshot(_STREAMS, _STREAMS_VERSION, parts=parts), path)
