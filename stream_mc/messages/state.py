"""What is saved of one partition: a manifest, and a snapshot for each key.

Each snapshot is taken at its own time. The manifest says which input each one lacks, and every
write of snapshots ends with a new manifest in the same transaction. See `docs/formats.md`.
"""

import io
import zlib
from collections.abc import Collection
from typing import Any, TypeAlias

import msgspec
import zstandard

from stream_mc._common.keyed import Traffic
from stream_mc.config import Config
from stream_mc.messages.alarms import AlarmState
from stream_mc.messages.recent import Recent
from stream_mc.messages.responder import KeyState, Rules
from stream_mc.storage import expect, read, refusing, write
from stream_mc.stream import Stream

VERSION = 3
CHUNK_BYTES = 2**19
MANIFEST, MODEL = b"manifest", b"model/"

Write: TypeAlias = tuple[bytes, bytes | None]
"""A record's key and value. None deletes it."""


class MismatchError(ValueError):
    """The saved state cannot be continued."""


class Entry(msgspec.Struct, array_like=True, gc=False):
    key: bytes
    since: int | None
    """The offset of the key's first message that its snapshot lacks, if there is one."""
    checksum: int | None
    """Of the snapshot. None if the key has not had one yet."""
    detector_is_old: bool
    """The snapshot's detector is from other alarm settings, and a new one took over."""
    last_used: int


class Manifest(msgspec.Struct):
    version: int
    identity: dict[str, Any]
    """What must stay as it is for the snapshots to be of use. Each has its own version."""
    rules: Rules
    position: int
    """The offset of the first input message that came after this manifest."""
    entries: list[Entry]
    """From the key that was used longest ago to the latest."""
    traffic: Traffic[bytes]
    ledger: AlarmState


def identity(config: Config, partitions: int) -> dict[str, Any]:
    stream = Stream.from_config(config)
    cycle = stream.clock.state["cycle"]
    described = {
        "the input topic": config.kafka.topic,
        "the group": config.kafka.group_id,
        "the partition count": partitions,
        "the model": type(stream.model).__name__,
        "the step": stream.clock.step,
        **{f"model.{name}": value for name, value in stream.model._get_params().items()},
        "the period in seconds": None if stream.clock.step else float(cycle) or None,
    }
    return msgspec.json.decode(msgspec.json.encode(described), type=dict[str, Any])


def _from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """It kept only the order of the keys, so they are taken to have come in turn."""
    entries = [[*entry, used] for used, entry in enumerate(manifest["entries"], 1)]
    traffic = {"now": len(entries), "wait": len(entries)}
    added = {"traffic": traffic, "ledger": {}, "rules": manifest["rules"] | {"silence": 0}}
    return manifest | {"version": 2, "entries": entries} | added


class SnapshotStore:
    """Named blobs, each compressed and cut into records with the keys `NAME/0`, `NAME/1`, …"""

    def __init__(self) -> None:
        self._lengths: dict[bytes, int] = {}
        self._read: dict[bytes, dict[int, bytes]] = {}

    def read(self, key: bytes | None, value: bytes | None) -> None:
        """Take the topic's next record."""
        name, _, number = (key or b"").rpartition(b"/")
        if not (number.isdigit() and (name == MANIFEST or name.startswith(MODEL))):
            raise ValueError("the state topic holds other messages: give it a topic of its own")
        chunks = self._read.setdefault(name, {})
        if value is None:
            chunks.pop(int(number), None)
        else:
            chunks[int(number)] = value
        self._lengths[name] = max(chunks, default=-1) + 1

    def finish_reading(self) -> None:
        self._read.clear()

    def take_manifest(self, expected: dict[str, Any]) -> Manifest | None:
        if not (blob := self._take(MANIFEST)):
            return None
        try:
            head = msgspec.json.decode(zstandard.decompress(blob))
            if head["version"] == 1:
                head = _from_version_1(head)
            if head["version"] == 2:  # what it lacks has a default
                head["version"] = 3
            if head["version"] != VERSION:
                raise MismatchError(
                    f"its format version is {head['version']}, and this release reads {VERSION}"
                )
            for name, now in expected.items():
                if (was := head["identity"].get(name, now)) != now:
                    raise MismatchError(f"{name} was {was} and is now {now}")
            return msgspec.convert(head, Manifest, str_keys=True)
        except (zstandard.ZstdError, msgspec.DecodeError, LookupError, TypeError) as error:
            raise MismatchError(f"its manifest is damaged ({error})") from None

    def take_state(self, entry: Entry) -> KeyState:
        blob = self._take(MODEL + entry.key)
        try:
            with refusing(f"the model of {entry.key.decode(errors='replace')!r}"):
                expect(zlib.crc32(blob) == entry.checksum, "its records are missing")
                snapshot = read(io.BytesIO(zstandard.decompress(blob)))
                return KeyState(Stream.restore(snapshot), recent=Recent.restore(snapshot))
        except ValueError as error:
            raise MismatchError(str(error)) from None

    def put_state(self, key: bytes, state: KeyState) -> tuple[list[Write], int]:
        """The records to write, and their checksum."""
        state.recent.save_in(snapshot := state.stream.snapshot())
        write(snapshot, file := io.BytesIO())
        blob = zstandard.compress(file.getbuffer(), level=1)
        return self._put(MODEL + key, blob), zlib.crc32(blob)

    def put_manifest(self, manifest: Manifest) -> list[Write]:
        """The records to write. They also delete each snapshot that it does not list."""
        listed = (MODEL + entry.key for entry in manifest.entries if entry.checksum is not None)
        deletions = self._delete(self._lengths.keys() - {MANIFEST, *listed})
        return deletions + self._put(MANIFEST, zstandard.compress(msgspec.json.encode(manifest)))

    def _take(self, name: bytes) -> bytes:
        return b"".join(chunk for _, chunk in sorted(self._read.pop(name, {}).items()))

    def _put(self, name: bytes, blob: bytes) -> list[Write]:
        chunks = [blob[i : i + CHUNK_BYTES] for i in range(0, len(blob), CHUNK_BYTES)]
        surplus = [None] * (self._lengths.get(name, 0) - len(chunks))
        self._lengths[name] = len(chunks)
        return [(b"%b/%d" % (name, i), chunk) for i, chunk in enumerate([*chunks, *surplus])]

    def _delete(self, names: Collection[bytes]) -> list[Write]:
        return [(b"%b/%d" % (n, i), None) for n in names for i in range(self._lengths.pop(n))]
