"""The base of whatever can be written to a model file."""

import os
from abc import ABC, abstractmethod
from typing import Any, Self

from stream_mc.storage import migrations
from stream_mc.storage.file import save
from stream_mc.storage.snapshot import Snapshot


class Saveable(ABC):
    """An object that can be written to a model file and continue from it, bit for bit."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @classmethod
    @abstractmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        """Kernels check no bounds, so this must `expect` whatever they use as an index."""

    @classmethod
    def restore(cls, snapshot: Snapshot) -> Self:
        """The object in a snapshot of this release or of any before it."""
        if snapshot.kind != cls.__name__:
            raise ValueError(f"it holds a {snapshot.kind}, not a {cls.__name__}")
        return cls._from_snapshot(migrations.upgrade(snapshot))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `stream_mc.load`. A save that fails leaves the old file as it was."""
        save(self.snapshot(), path)

    def _snapshot(self, **contents: Any) -> Snapshot:
        kind = type(self).__name__
        return Snapshot(kind, migrations.version(kind), **contents)
