"""Transactions: output, alarms, dead letters, snapshots and offsets count together, or none."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from kafka import OffsetAndMetadata, TopicPartition, errors

from stream_mc._common.durations import seconds
from stream_mc.config.kafka import KafkaSettings
from stream_mc.kafka import connection
from stream_mc.kafka.placement import home
from stream_mc.kafka.producer import OutgoingRecords, Producer
from stream_mc.kafka.topics import Topics
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.answers import Outcome
from stream_mc.messages.partition import Partition
from stream_mc.messages.reader import MAX_NAME, PASSED_OVER
from stream_mc.messages.state import Write

_A_HEADER = 10
"""The most bytes that Kafka adds to one."""


def signature(offset: int) -> str:
    """The metadata of a worker's own commit. A tool that moves an offset leaves none."""
    return f"stream-mc {offset}"


@dataclass(slots=True)
class Transaction:
    outgoing: OutgoingRecords = field(default_factory=OutgoingRecords)
    offsets: dict[Any, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    predictions: list[bytes] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    refusals: list[dict[str, object]] = field(default_factory=list)


class Outbox:
    """One transaction is filled while the one before is sent, on another thread.

    None is sent until the one before has counted. After any failure the outbox is of no use, and
    neither are the models, which are ahead of Kafka.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        topics: Topics,
        name: str,
        committed: Callable[[Transaction], None],
    ) -> None:
        """Any transaction that an earlier outbox of this `name` left open is aborted."""
        self.filling = Transaction()
        self._sending: futures.Future[Transaction] | None = None
        self._deadline = 0.0
        self._topics, self._timeout, self._committed = topics, seconds(settings.timeout), committed
        self._producer = Producer.connect(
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
                "the cluster starts no transaction: too many of its brokers are down or, if it has "
                "under three, lower its transaction.state.log.replication.factor and "
                "transaction.state.log.min.isr"
            ) from None

    def close(self) -> None:
        with suppress(Exception):  # an open transaction would hold readers up until its timeout
            connection.within(1, self._producer.abort_transaction)
        connection.close(self._producer)

    def add_outcome(self, number: int, records: Sequence[Any], outcome: Outcome) -> None:
        output, room = self._topics.output, self._topics.output.room
        outgoing, counts, predictions = (
            self.filling.outgoing,
            self.filling.counts,
            self.filling.predictions,
        )
        for record in records:
            if reason := outcome.refusals.get(record.offset):
                if reason == PASSED_OVER:
                    counts["passed_over"] += 1
                else:
                    self._add_dead_letter(number, record, reason)
                continue
            key, value = outcome.answers[record.offset]
            if len(value) > room:
                reason = f"it was learned, but its answer is too large for {output.name!r}"
                self._add_dead_letter(number, record, reason)
            else:
                place = home(key, output.partitions) if key else 0
                key = key or (record.key or b"")[:MAX_NAME]  # one stream has no key of its own
                outgoing[output, place].append((key or None, value, ()))
                predictions.append(value)
        counts.update(messages=len(records), samples=outcome.samples)
        for key, alarm in outcome.alarms:
            self._add_alarm(key, alarm)

    def add_state(self, number: int, writes: list[Write]) -> None:
        for key, value in writes:
            self.filling.outgoing[self._topics.state, number].append((key, value, ()))
            self.filling.counts["snapshot_bytes"] += len(key) + len(value or b"")

    def add_position(self, partition: Partition) -> None:
        """Every transaction needs one: Kafka fences a former owner by refusing its offsets."""
        source = TopicPartition(self._topics.input.name, partition.number)
        position = partition.position
        self.filling.offsets[source] = OffsetAndMetadata(position, signature(position), -1)

    def send(self, membership: Any) -> None:
        """Start to commit what was added."""
        if self.filling.offsets:
            self.settle()
            transaction, self.filling = self.filling, Transaction()
            self._deadline = time.monotonic() + self._timeout
            self._sending = connection.in_background(lambda: self._commit(transaction, membership))

    def wait(self) -> None:
        """Until nothing is on its way, or time is up. Any thread may call this."""
        if sending := self._sending:
            futures.wait([sending], max(self._deadline - time.monotonic(), 0))

    def settle(self) -> None:
        """Wait, and report. If this raises, the transaction may or may not have counted."""
        self.wait()
        if sending := self._sending:
            if not sending.done():
                raise errors.KafkaTimeoutError(f"no commit in {self._timeout:g} s")
            self._committed(sending.result())
            self._sending = None

    def _commit(self, transaction: Transaction, membership: Any) -> Transaction:
        self._producer.begin_transaction()
        # After some failures the client starts afresh, and would commit without the lost records.
        self._producer.deliver(transaction.outgoing, self._timeout)
        self._producer.send_offsets_to_transaction(transaction.offsets, membership)
        self._producer.commit_transaction()
        return transaction

    def _add_alarm(self, key: bytes, alarm: Alarm) -> None:
        topic = self._topics.alarms
        assert topic
        place = home(key, topic.partitions) if key else 0
        self.filling.outgoing[topic, place].append((key or None, msgspec.json.encode(alarm), ()))
        self.filling.alarms.append(alarm)
        self.filling.counts["alarms"] += alarm.event == "start"

    def _add_dead_letter(self, number: int, record: Any, reason: str) -> None:
        """Its own headers come first, and are kept unless they take half the room."""
        topic = self._topics.dead_letters
        key, value = record.key and record.key[: 2 * MAX_NAME], record.value
        own = record.headers
        size = sum(len(name.encode()) + len(text or b"") + _A_HEADER for name, text in own)
        if size + len(value or b"") > topic.room and size > topic.room // 2:
            own, size = [], 0
        value = value and value[: topic.room - size]
        source = {"topic": self._topics.input.name, "partition": number, "offset": record.offset}
        notes = {"reason": reason[:500], **source}
        if (key, value, own) != (record.key, record.value, record.headers):
            notes["truncated"] = "true"
        ours = [(name, str(note).encode(errors="replace")[:1000]) for name, note in notes.items()]
        self.filling.outgoing[topic, number % topic.partitions].append((key, value, [*own, *ours]))
        self.filling.refusals.append(
            {"partition": number, "offset": record.offset, "reason": reason}
        )
        self.filling.counts["dead_letters"] += 1
