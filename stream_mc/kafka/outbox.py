"""Transactions: output, dead letters, snapshots and input offsets count together or not at all."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from kafka import OffsetAndMetadata, TopicPartition, errors

from stream_mc._common.durations import seconds
from stream_mc.config.kafka import KafkaSettings
from stream_mc.kafka import connection
from stream_mc.kafka.answers import Outcome
from stream_mc.kafka.messages import MAX_NAME
from stream_mc.kafka.partition import Partition, Record
from stream_mc.kafka.placement import home
from stream_mc.kafka.state import Write
from stream_mc.kafka.topics import Topics

_encode = msgspec.json.Encoder().encode


def signature(offset: int) -> str:
    """The metadata of a worker's own commit. A tool that moves an offset leaves none."""
    return f"stream-mc {offset}"


class Outbox:
    def __init__(self, settings: KafkaSettings, topics: Topics, name: str) -> None:
        """Any transaction that an earlier outbox of this `name` left open is aborted."""
        self.counts: Counter[str] = Counter()
        self.predictions: list[bytes] = []
        self.refusals: list[tuple[int, int, str]] = []
        """What is in the transaction. Each refusal is a partition, an offset and a reason."""
        self._topics, self._timeout = topics, seconds(settings.timeout)
        self._records: list[tuple[Any, ...]] = []
        self._offsets: dict[Any, Any] = {}
        self._producer = connection.producer(
            settings,
            transactional_id=name,
            transaction_timeout_ms=round(self._timeout * 1000),
            max_block_ms=round(self._timeout * 1000),
        )

    def open(self) -> None:
        try:
            self._producer.init_transactions()
        except errors.KafkaTimeoutError:
            raise errors.KafkaConnectionError(
                "the cluster starts no transaction; with under three brokers, lower its "
                "transaction.state.log.replication.factor and transaction.state.log.min.isr"
            ) from None

    def close(self) -> None:
        with suppress(Exception):  # an open transaction would hold readers up until its timeout
            connection.within(1, self._producer.abort_transaction)
        connection.close(self._producer)

    def add_outcome(self, number: int, records: Sequence[Record], outcome: Outcome) -> None:
        output, room, samples = self._topics.output, self._topics.output.room, 0
        for record in records:
            if record.offset in outcome.refusals:
                self._add_dead_letter(number, record, outcome.refusals[record.offset])
                continue
            key, answer = outcome.answers[record.offset]
            samples += len(answer.value)
            if answer.alarm:
                self.counts["alarms"] += sum(answer.alarm)
            if len(value := _encode(answer)) > room:
                reason = f"it was learned, but its answer is too large for {output.name!r}"
                self._add_dead_letter(number, record, reason)
            else:
                place = home(key, output.partitions) if key else 0
                key = key or (record.key or b"")[:MAX_NAME]  # one stream has no key of its own
                self._records.append((output.name, value, key or None, None, place))
                self.predictions.append(value)
        self.counts.update(messages=len(records), samples=samples)

    def add_state(self, number: int, writes: list[Write]) -> None:
        for key, value in writes:
            self._records.append((self._topics.state.name, value, key, None, number))
            self.counts["snapshot_bytes"] += len(key) + len(value or b"")

    def add_position(self, partition: Partition) -> None:
        """Every transaction needs one: Kafka fences a former owner by refusing its offsets."""
        source = TopicPartition(self._topics.input.name, partition.number)
        position = partition.position
        self._offsets[source] = OffsetAndMetadata(position, signature(position), -1)

    def commit(self, membership: Any) -> None:
        """If this raises, the transaction may or may not have counted."""
        if self._offsets:
            connection.within(self._timeout, lambda: self._commit(membership))

    def clear(self) -> None:
        self.counts, self.predictions, self.refusals = Counter(), [], []
        self._records, self._offsets = [], {}

    def _commit(self, membership: Any) -> None:
        self._producer.begin_transaction()
        send = self._producer.send
        # After some failures the client starts afresh, and would commit without the lost records.
        connection.deliver(self._producer, [send(*r) for r in self._records], self._timeout)
        self._producer.send_offsets_to_transaction(self._offsets, membership)
        self._producer.commit_transaction()

    def _add_dead_letter(self, number: int, record: Record, reason: str) -> None:
        topic = self._topics.dead_letters
        key, value = record.key and record.key[: 2 * MAX_NAME], record.value or b""
        source = {"topic": self._topics.input.name, "partition": number, "offset": record.offset}
        notes = {"reason": reason[:500], **source}
        if len(value) > topic.room or key != record.key:
            notes["truncated"] = "true"
        headers = [
            (name, str(note).encode(errors="replace")[:1000]) for name, note in notes.items()
        ]
        place = number % topic.partitions
        self._records.append((topic.name, value[: topic.room], key, headers, place))
        self.refusals.append((number, record.offset, reason))
        self.counts["dead_letters"] += 1
