"""The model file, the kinds that it may name, and their migrations. See `docs/formats.md`."""

from stream_mc.storage.file import read, save, write
from stream_mc.storage.saveable import Saveable
from stream_mc.storage.snapshot import Snapshot, expect, refusing

__all__ = ["Saveable", "Snapshot", "expect", "read", "refusing", "save", "write"]
