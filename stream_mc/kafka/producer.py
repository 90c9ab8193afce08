"""Sending records a batch at a time.

The client's own `send` checks, locks and makes a future for each record, and wakes its network
thread for each one that finds a full batch waiting. Here all of that is done once a batch.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from kafka import KafkaProducer, TopicPartition, errors
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from stream_mc.config.kafka import KafkaSettings
from stream_mc.kafka import connection
from stream_mc.kafka.topics import Topic

BATCH_BYTES = 2**20

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]
Outgoing: TypeAlias = tuple[bytes | None, bytes | None, Headers]
"""A record's key, value and headers."""


class OutgoingRecords(defaultdict[tuple[Topic, int], list[Outgoing]]):
    """The records for each topic and partition, in order."""

    def __init__(self) -> None:
        super().__init__(list)


class Producer(KafkaProducer):  # type: ignore[misc]
    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        # The halves of a batch that was too large would have futures that nobody waits for.
        self._sender._can_split = lambda batch, error: False

    @classmethod
    def connect(cls, settings: KafkaSettings, **options: Any) -> "Producer":
        producer: Producer = connection.producer(settings, cls, **options)
        return producer

    def deliver(self, outgoing: OutgoingRecords, seconds: float) -> None:
        """Send the records, and wait until the brokers have them all."""
        deadline = time.monotonic() + seconds
        sent = []
        self._accumulator.begin_flush()
        try:
            for (topic, number), records in outgoing.items():
                self.partitions_for(topic.name)
                for batch in _batches(topic, number, records):
                    self._queue(batch)
                    sent.append((topic, batch.produce_future))
            for topic, future in sent:
                _check(topic, future, deadline)
        finally:
            self._accumulator._flushes_in_progress.decrement()

    def _queue(self, batch: Any) -> None:
        place, accumulator = batch.topic_partition, self._accumulator
        if self._transaction_manager.is_transactional():
            self._transaction_manager.maybe_add_partition_to_transaction(place)
        with accumulator._tp_lock(place):
            accumulator._incomplete.add(batch)
            accumulator._batches[place].append(batch)
        self._sender.wakeup()


def _batches(topic: Topic, number: int, records: Sequence[Outgoing]) -> Iterator[Any]:
    """A topic's `max.message.bytes` is a limit on each batch."""
    now, start = round(time.time() * 1000), 0
    while start < len(records):
        builder = MemoryRecordsBuilder(2, 0, min(topic.room, BATCH_BYTES))
        while start < len(records) and builder.append(now, *records[start]):
            start += 1
        yield ProducerBatch(TopicPartition(topic.name, number), builder)


def _check(topic: Topic, future: Any, deadline: float) -> None:
    if not future.wait(max(deadline - time.monotonic(), 0)):
        raise errors.KafkaTimeoutError(f"{topic.name!r} did not take its messages in time")
    *_, failure_of = future.value
    if failure_of is None:
        return
    failure = failure_of(0)
    if isinstance(failure, errors.MessageSizeTooLargeError) and not topic.settings:
        raise ValueError(
            f"{topic.name!r} takes under 1 MiB at a time, and its limit may not be read: "
            "allow DescribeConfigs on it, or raise its max.message.bytes"
        )
    raise failure
