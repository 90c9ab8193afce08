"""Sending a recording to Kafka, as `consume` reads it by default."""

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
from stream_mc.config.kafka import FieldSettings
from stream_mc.config.recording import unit_seconds
from stream_mc.kafka import connection, topics
from stream_mc.kafka.placement import home
from stream_mc.kafka.producer import OutgoingRecords, Producer
from stream_mc.messages.reader import MAX_BYTES
from stream_mc.recordings import Block, open_recording

LIVE_BLOCK_SECONDS = 0.1
LARGEST_BLOCK = 500
FLUSH_BYTES = 2**21
PATIENCE = 60


@dataclass(slots=True)
class Parcel:
    due: float
    """When its last sample was taken, in seconds from the start of the recording."""
    key: str
    block: Block


class Publisher:
    def __init__(
        self, path: Path, config: Config, size: int | None, speed: float, prefix: str
    ) -> None:
        """A `speed` of 1 is the recording's own pace, and infinity is flat out."""
        fields = config.kafka.fields
        if fields.format != "json" or fields.channel_paths or len(fields.key_paths) > 1:
            raise ValueError(
                "publish writes JSON with one value and at most one key field, and [kafka.fields] "
                "asks for something else"
            )
        labels = config.predicts_labels
        needs = getattr(config.model, "features" if labels else "inputs", None) or ()
        recording = open_recording(path, config.recording, labels=labels, needs=list(needs))
        self.messages = self.samples = 0
        self._recording, self._settings = recording, config.kafka
        self._size, self._prefix = size, prefix
        self._speed = math.inf if recording.is_live else speed
        step = config.time.step_seconds
        self._steps = [1 / channel.rate if channel.rate else step for channel in recording.channels]
        if self._speed < math.inf and not (recording.has_times or all(self._steps)):
            raise ValueError(f"{recording.name} has no times or rate: give --step or --flat-out")
        self._usual_step = recording.usual_step
        self._origin: float | None = None
        self._counts: Keyed[tuple[int, str], list[int]]
        self._counts = Keyed(lambda: [0], config.recording.max_keys * len(self._steps))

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
            channels = (self._parcels(i, block) for i, block in enumerate(blocks))
            for parcel in heapq.merge(*channels, key=lambda parcel: parcel.due):
                due = began + parcel.due / self._speed
                if due > time.monotonic() or waiting > FLUSH_BYTES:
                    producer.deliver(outgoing, PATIENCE)
                    outgoing, waiting = OutgoingRecords(), 0
                    time.sleep(max(due - time.monotonic(), 0))
                key = (self._prefix + parcel.key).encode()
                value = _encode(parcel.block, key.decode(), self._settings.fields)
                if len(value) > min(topic.room, MAX_BYTES):
                    raise ValueError(
                        f"a message of {len(value):,} bytes is too large: lower --block"
                    )
                place = home(key, topic.partitions, self._settings.partitioner or "murmur2")
                outgoing[topic, place].append((key, value, ()))
                waiting += len(value)
                self.messages += 1
                self.samples += len(parcel.block)
            producer.deliver(outgoing, PATIENCE)
            outgoing, waiting = OutgoingRecords(), 0

    def _parcels(self, channel: int, block: Block) -> Iterator[Parcel]:
        """In the order that they are due."""
        if self._origin is None and block.times is not None and np.isfinite(block.times).any():
            self._origin = float(block.times[np.isfinite(block.times)][0])
        streams = (self._cut(channel, key, block[rows]) for key, rows in block.by_key())
        return heapq.merge(*streams, key=lambda parcel: parcel.due)

    def _cut(self, channel: int, key: str, block: Block) -> Iterator[Parcel]:
        name = self._recording.channels[channel].name
        if key:
            name = f"{key}/{name}" if len(self._steps) > 1 else key
        step = self._steps[channel] or self._usual_step or math.inf
        size = self._size or LARGEST_BLOCK
        if not self._size and self._speed < math.inf:
            size = min(max(round(LIVE_BLOCK_SECONDS * self._speed / step), 1), LARGEST_BLOCK)
        count = self._counts.use((channel, key))
        for start in range(0, len(block), size):
            piece = block[start : start + size]
            count[0] += len(piece)
            due = (count[0] - 1) * step
            if piece.times is not None:
                due = piece.times[-1] - (self._origin or 0.0)
            yield Parcel(due if math.isfinite(due) else 0.0, name, piece)


def _encode(block: Block, key: str, fields: FieldSettings) -> bytes:
    """A field's dotted name is written as it stands, and read the same."""
    body: dict[str, Any] = {fields.values or str(fields.value): block.values.tolist()}
    body |= dict.fromkeys(fields.key_paths, key)
    if fields.time and block.times is not None:
        body[fields.time] = (block.times / unit_seconds(fields.time_unit or "s")).tolist()
    inputs = {name: column.tolist() for name, column in block.inputs.items()}
    if not isinstance(fields.inputs, str):
        body = inputs | body
    elif fields.inputs and inputs:
        body[fields.inputs] = inputs
    return msgspec.json.encode(body)
