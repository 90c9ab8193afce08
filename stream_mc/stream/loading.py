"""Opening any model file: one model, or the streams that `stream-mc replay --save` wrote."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stream_mc.storage import Snapshot, kinds, migrations, read, refusing, save
from stream_mc.stream import Stream

_STREAMS = "Streams"


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file or, if it has several channels, a dict of channel name to model.

    Loading runs no code from the file. One that is damaged or newer is a ValueError.
    """
    contents = load_contents(path)
    if not isinstance(contents, list):
        return contents
    models = {channel.name: channel.model for stream in contents for channel in stream.channels}
    return next(iter(models.values())) if len(models) == 1 else models


def load_contents(path: str | os.PathLike[str]) -> Any:
    """What was saved: a model, or a list of streams."""
    with Path(path).open("rb") as file, refusing(path):
        snapshot = read(file)
        if snapshot.kind != _STREAMS:
            return kinds.restore(snapshot)
        return [Stream.restore(part) for part in migrations.upgrade(snapshot).parts.values()]


def save_streams(streams: Iterable[Stream], path: str | os.PathLike[str]) -> None:
    parts = {str(i): stream.snapshot() for i, stream in enumerate(streams)}
    save(Snapshot(_STREAMS, migrations.version(_STREAMS), parts=parts), path)
