"""Checking the input topic, and creating the others."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource

from stream_mc._common.durations import seconds
from stream_mc.config.kafka import KafkaSettings
from stream_mc.kafka.connection import LARGEST_MESSAGE
from stream_mc.kafka.state import CHUNK_BYTES, MismatchError

AWAIT_SECONDS = 4
"""For a topic to appear, as when its publisher was started at the same time."""
_KAFKA_DEFAULT_LIMIT = 2**20
_FRAMING = 2048
"""Room in a record for its key and headers."""

_MESSAGES = {"cleanup.policy": "delete", "max.message.bytes": str(LARGEST_MESSAGE)}
_STATE = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(LARGEST_MESSAGE),
    # A takeover reads all that is not compacted yet, and Kafka leaves the open segment alone.
    "segment.bytes": str(2**26),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.3",
}


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    settings: dict[str, str]
    """Empty if the worker may not read them."""

    @property
    def room(self) -> int:
        """The largest value that it takes."""
        limit = int(self.settings.get("max.message.bytes", _KAFKA_DEFAULT_LIMIT))
        return min(limit, LARGEST_MESSAGE) - _FRAMING


@dataclass(frozen=True)
class Topics:
    input: Topic
    output: Topic
    state: Topic
    dead_letters: Topic
    snapshot_seconds: float


def prepare(admin: Any, settings: KafkaSettings) -> Topics:
    if not (source := _await(admin, settings.topic, 1)):
        raise ValueError(f"the input topic {settings.topic!r} does not exist")
    if "compact" in source.settings.get("cleanup.policy", ""):
        raise ValueError(
            f"the input topic {source.name!r} is compacted, which deletes samples: "
            "set its cleanup.policy to delete"
        )
    if settings.one_stream and source.partitions > 1:
        raise ValueError(
            f"one stream needs one partition, and {source.name!r} has {source.partitions}: "
            "Kafka keeps no order between them"
        )
    state = _prepare_state(admin, settings, source.partitions)
    retention = float(source.settings.get("retention.ms", -1)) / 1000
    return Topics(
        source,
        ensure(admin, settings.output, source.partitions, _MESSAGES),
        state,
        ensure(admin, settings.dead_letters, 1, _MESSAGES),
        min(seconds(settings.snapshot_interval), retention / 4 if retention > 0 else math.inf),
    )


def _prepare_state(admin: Any, settings: KafkaSettings, partitions: int) -> Topic:
    state = ensure(admin, settings.state, partitions, _STATE)
    if state.settings.get("cleanup.policy", "compact") != "compact" or state.room < CHUNK_BYTES:
        raise ValueError(
            f"the state topic {state.name!r} would lose models: it needs cleanup.policy=compact "
            "and max.message.bytes of 1 MiB or more"
        )
    if state.partitions < partitions:
        if settings.on_change == "stop":
            raise MismatchError(
                f"the partition count was {state.partitions} and is now {partitions}"
            )
        with suppress(errors.InvalidPartitionsError):  # another worker was first
            admin.create_partitions({state.name: partitions})
        _await(admin, state.name, partitions)
    return state


def ensure(admin: Any, name: str, partitions: int, settings: dict[str, str]) -> Topic:
    """The topic as it is, created with the cluster's own replication if it is missing."""
    if not (topic := describe(admin, name)):
        with suppress(errors.TopicAlreadyExistsError):
            admin.create_topics({name: {"num_partitions": partitions, "configs": settings}})
        admin.wait_for_topics([name])
        topic = describe(admin, name)
    return topic or Topic(name, partitions, settings)


def _await(admin: Any, name: str, partitions: int) -> Topic | None:
    deadline = time.monotonic() + AWAIT_SECONDS
    while True:
        topic = describe(admin, name)
        if (topic and topic.partitions >= partitions) or time.monotonic() > deadline:
            return topic
        time.sleep(0.1)


def describe(admin: Any, name: str) -> Topic | None:
    (found,) = admin.describe_topics([name])
    error = errors.for_code(found["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is not errors.NoError:
        raise error(name)
    described = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
    settings = {key: item["value"] for key, item in described["topic"][name].items()}
    return Topic(name, len(found["partitions"]), settings)
