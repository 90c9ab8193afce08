"""Sending a recording to Kafka, as a device would."""

import heapq
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_mc._common.keyed import Keyed
from stream_mc.config import Config
from stream_mc.config.kafka import FieldSettings, is_wildcard
from stream_mc.config.recording import unit_seconds
from stream_mc.kafka import connection, topics
from stream_mc.kafka.placement import home
from stream_mc.kafka.producer import OutgoingRecords, Producer
from stream_mc.messages.reader import MAX_BYTES
from stream_mc.recordings import Block, open_recording

LIVE_BLOCK_SECONDS = 0.1
LARGEST_BLOCK, MOST_VALUES = 500, 5000
FLUSH_BYTES = 2**21
PATIENCE = 60


@dataclass(slots=True)
class Parcel:
    due: float
    """When its last sample was taken, in seconds from the start of the recording."""
    key: str
    blocks: dict[str, Block]
    """By the name of the field that holds each channel."""


class Publisher:
    def __init__(
        self, path: Path, config: Config, size: int | None, speed: float, prefix: str
    ) -> None:
        """A `speed` of 1 is the recording's own pace, and infinity is flat out."""
        fields = config.kafka.fields
        if fields.format != "json" or len(fields.key_paths) > 1:
            raise ValueError(
                "publish writes JSON with at most one key field, and [kafka.fields] asks for "
                "something else"
            )
        labels = config.predicts_labels
        needs = getattr(config.model, "features" if labels else "inputs", None) or ()
        recording = open_recording(path, config.recording, labels=labels, needs=list(needs))
        self.messages = self.samples = 0
        self._recording, self._settings = recording, config.kafka
        self._size, self._prefix = size, prefix
        self._speed = math.inf if recording.is_live else speed
        self._groups = (
            [[c] for c in range(len(recording.channels))] if labels else recording.by_rate()
        )
        self._fields = [self._field(own.name) for own in recording.channels]
        rates = (recording.channels[own[0]].rate for own in self._groups)
        self._steps = [1 / rate if rate else config.time.step_seconds for rate in rates]
        if self._speed < math.inf and not (recording.has_times or all(self._steps)):
            raise ValueError(f"{recording.name} has no times or rate: give --step or --flat-out")
        self._origin: float | None = None
        self._counts: Keyed[tuple[int, str], list[int]]
        self._counts = Keyed(lambda: [0], config.recording.max_keys * len(self._steps))

    @property
    def has_several_values(self) -> bool:
        return max(map(len, self._groups)) > 1

    def run(self, partitions: int) -> None:
        """`partitions` is for a topic that has to be created."""
        settings = self._settings
        with connection.explained():
            with closing(connection.admin(settings)) as admin:
                topic = topics.ensure(admin, settings.topic, partitions, {})
            producer = Producer.connect(settings)
            try:
                self._send(producer, topic)
            finally:
                connection.close(producer)

    def _send(self, producer: Producer, topic: topics.Topic) -> None:
        outgoing = OutgoingRecords()
        began, waiting = time.monotonic(), 0
        for blocks in self._recording.blocks():
            groups = (self._parcels(i, blocks) for i in range(len(self._groups)))
            for parcel in heapq.merge(*groups, key=lambda parcel: parcel.due):
                due = began + parcel.due / self._speed
                if due > time.monotonic() or waiting > FLUSH_BYTES:
                    producer.deliver(outgoing, PATIENCE)
                    outgoing, waiting = OutgoingRecords(), 0
                    time.sleep(max(due - time.monotonic(), 0))
                key = (self._prefix + parcel.key).encode()
                value = _encode(parcel.blocks, key.decode(), self._settings.fields)
                if len(value) > min(topic.room, MAX_BYTES):
                    raise ValueError(
                        f"a message of {len(value):,} bytes is too large: lower --block"
                    )
                place = home(key, topic.partitions, self._settings.partitioner or "murmur2")
                outgoing[topic, place].append((key, value, ()))
                waiting += len(value)
                self.messages += 1
                self.samples += sum(map(len, parcel.blocks.values()))
            producer.deliver(outgoing, PATIENCE)
            outgoing, waiting = OutgoingRecords(), 0

    def _field(self, name: str) -> str:
        """Where a message has this channel, so that a worker with the same settings finds it."""
        fields = self._settings.fields
        if not (fields.channel_paths or self.has_several_values):
            return fields.values or str(fields.value)
        paths = (own[:-1] + name if is_wildcard(own) else own for own in fields.channel_paths)
        path = next((own for own in paths if own == name or own.endswith(f".{name}")), None)
        if (fields.channel_paths and not path) or name in (
            fields.time,
            fields.inputs,
            *fields.key_paths,
        ):
            raise ValueError(f"[kafka.fields] leaves no field for the column {name!r}")
        return path or name

    def _parcels(self, group: int, blocks: list[Block]) -> Iterator[Parcel]:
        """Of the channels that share their rows, in the order that they are due."""
        own = {self._fields[c]: blocks[c] for c in self._groups[group]}
        first = blocks[self._groups[group][0]]
        if self._origin is None and first.times is not None and np.isfinite(first.times).any():
            self._origin = float(first.times[np.isfinite(first.times)][0])
        streams = (
            self._cut(group, key, {name: block[rows] for name, block in own.items()})
            for key, rows in first.by_key()
        )
        return heapq.merge(*streams, key=lambda parcel: parcel.due)

    def _cut(self, group: int, key: str, blocks: dict[str, Block]) -> Iterator[Parcel]:
        recording, first = self._recording, next(iter(blocks.values()))
        channel = recording.channels[self._groups[group][0]]
        name = channel.name if len(blocks) == 1 else Path(recording.name).stem
        if len(self._groups) > 1 and len(blocks) > 1:
            name += f"/{channel.rate:g}Hz"
        if key:
            name = f"{key}/{name}" if len(self._groups) > 1 else key
        step = self._steps[group] or recording.usual_step or math.inf
        size = self._size or min(LARGEST_BLOCK, max(MOST_VALUES // len(blocks), 1))
        if not self._size and self._speed < math.inf:
            size = min(max(round(LIVE_BLOCK_SECONDS * self._speed / step), 1), size)
        count = self._counts.use((group, key))
        for start in range(0, len(first), size):
            pieces = {field: block[start : start + size] for field, block in blocks.items()}
            piece = next(iter(pieces.values()))
            count[0] += len(piece)
            due = (count[0] - 1) * step
            if piece.times is not None:
                due = piece.times[-1] - (self._origin or 0.0)
            yield Parcel(due if math.isfinite(due) else 0.0, name, pieces)


def _encode(blocks: dict[str, Block], key: str, fields: FieldSettings) -> bytes:
    """A dotted name is written as it stands, and read the same. A wildcard needs an object."""
    block, body = next(iter(blocks.values())), dict[str, Any]()
    outer = next((own[:-2] for own in fields.channel_paths if own.endswith(".*")), None)
    for name, own in blocks.items():
        if outer and name.startswith(f"{outer}."):
            body.setdefault(outer, {})[name[len(outer) + 1 :]] = own.values.tolist()
        else:
            body[name] = own.values.tolist()
    body |= dict.fromkeys(fields.key_paths, key)
    if fields.time and block.times is not None:
        body[fields.time] = (block.times / unit_seconds(fields.time_unit or "s")).tolist()
    inputs = {name: column.tolist() for name, column in block.inputs.items()}
    if not isinstance(fields.inputs, str):
        body = inputs | body
    elif fields.inputs and inputs:
        body[fields.inputs] = inputs
    return msgspec.json.encode(body)
