"""Checking the input topic, and creating the others."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource

from stream_mc._common.durations import seconds
from stream_mc.config.kafka import KafkaSettings
from stream_mc.kafka.connection import LARGEST_MESSAGE
from stream_mc.messages.logs import log
from stream_mc.messages.state import CHUNK_BYTES, MismatchError

AWAIT_SECONDS = 4
"""For a topic to appear, as when its publisher was started at the same time."""
_KAFKA_DEFAULT_LIMIT = 2**20
_KAFKA_DEFAULT_RETENTION_MS = 7 * 86_400_000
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
_REFUSED_SETTING = (
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
    errors.PolicyViolationError,
)


@dataclass(frozen=True, eq=False)
class Topic:
    name: str
    partitions: int
    settings: dict[str, str]
    """Empty if the worker may not read them."""
    replicas: dict[int, list[int]]
    """The brokers of each partition."""

    @property
    def replication(self) -> int:
        return min(map(len, self.replicas.values()))

    @property
    def retention(self) -> float:
        """In seconds."""
        given = float(self.settings.get("retention.ms", _KAFKA_DEFAULT_RETENTION_MS))
        return given / 1000 if given > 0 else math.inf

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
    alarms: Topic | None
    snapshot_seconds: float


def find_input(admin: Any, settings: KafkaSettings) -> Topic:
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
    return source


def prepare(admin: Any, settings: KafkaSettings, has_alarms: bool = False) -> Topics:
    source = find_input(admin, settings)
    state = _prepare_state(admin, settings, source)
    output = ensure(admin, settings.output, source.partitions, _MESSAGES, source)
    dead_letters = ensure(admin, settings.dead_letters, 1, _MESSAGES, source)
    alarms = ensure(admin, settings.alarms, 1, _MESSAGES, source) if has_alarms else None
    for topic in filter(None, [output, dead_letters, alarms]):
        if topic.replication < source.replication:
            log.warning("fewer replicas than the input", topic=topic.name)
    snapshot_seconds = min(seconds(settings.snapshot_interval), source.retention / 4)
    return Topics(source, output, state, dead_letters, alarms, snapshot_seconds)


def _prepare_state(admin: Any, settings: KafkaSettings, source: Topic) -> Topic:
    partitions = source.partitions
    state = ensure(admin, settings.state, partitions, _STATE, source)
    if state.settings.get("cleanup.policy", "compact") != "compact" or state.room < CHUNK_BYTES:
        raise ValueError(
            f"the state topic {state.name!r} would lose models: it needs cleanup.policy=compact "
            "and max.message.bytes of 1 MiB or more"
        )
    if state.partitions < partitions:
        if settings.on_change in ("stop", "skip"):
            raise MismatchError(
                f"the partition count was {state.partitions} and is now {partitions}"
            )
        with suppress(errors.InvalidPartitionsError):  # another worker was first
            admin.create_partitions({state.name: partitions})
        state = _await(admin, state.name, partitions) or state
    if state.replication < source.replication:
        _add_replicas(admin, state, source)
    return state


def _add_replicas(admin: Any, state: Topic, source: Topic) -> None:
    """Each partition gains brokers that hold its input, and so the input's spread over racks."""
    wanted = {}
    for number, held in state.replicas.items():
        if len(held) < source.replication:
            brokers = dict.fromkeys(held + source.replicas[number % source.partitions])
            wanted[TopicPartition(state.name, number)] = list(brokers)[: source.replication]
    try:
        refusals = admin.alter_partition_reassignments(wanted).values()
        refusal = next(filter(None, refusals), None)
    except (
        errors.AuthorizationError,
        errors.IncompatibleBrokerVersion,
        *_REFUSED_SETTING,
    ) as error:
        refusal = type(error)
    if refusal:
        raise ValueError(
            f"the state topic {state.name!r} needs as many replicas as the input's "
            f"{source.replication}, or a lost disk would lose the models. It has "
            f"{state.replication}, and the worker may not add any ({refusal.__name__}): "
            "add them with kafka-reassign-partitions"
        )
    log.info("adding replicas", topic=state.name, had=state.replication, now=source.replication)


def ensure(
    admin: Any, name: str, partitions: int, settings: dict[str, str], like: Topic | None = None
) -> Topic:
    """The topic as it is. A missing one is created, as safe from a lost broker as `like` is."""
    if topic := describe(admin, name):
        return topic
    if like and (in_sync := like.settings.get("min.insync.replicas")):
        settings = settings | {"min.insync.replicas": in_sync}
    shape = {"num_partitions": partitions, "replication_factor": like.replication if like else -1}
    with suppress(errors.TopicAlreadyExistsError):  # another worker was first
        try:
            admin.create_topics({name: shape | {"configs": settings}})
        except _REFUSED_SETTING:
            allowed = _allowed(admin, name, shape, settings)
            admin.create_topics({name: shape | {"configs": allowed}})
    admin.wait_for_topics([name])
    if not (topic := _await(admin, name, 1)):
        raise errors.UnknownTopicOrPartitionError(name)
    return topic


def _allowed(
    admin: Any, name: str, shape: dict[str, int], settings: dict[str, str]
) -> dict[str, str]:
    """A managed cluster keeps some settings to itself. Only `cleanup.policy` is a must."""
    allowed = {key: value for key, value in settings.items() if key == "cleanup.policy"}
    for key, value in settings.items():
        with suppress(*_REFUSED_SETTING):
            more = allowed | {key: value}
            admin.create_topics({name: shape | {"configs": more}}, validate_only=True)
            allowed = more
    log.info("the cluster refuses settings", topic=name, left_out=sorted(settings.keys() - allowed))
    return allowed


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
    replicas = {p["partition_index"]: p["replica_nodes"] for p in found["partitions"]}
    return Topic(name, len(replicas), settings, replicas)
