"""Taking a partition over: load its snapshots, then replay the input that they lack.

Recovery is a generator that yields often, so the worker keeps serving its other partitions and
can drop it at a rebalance.
"""

import time
from collections.abc import Generator, Iterator
from typing import Any

from kafka import OffsetSpec, TopicPartition, errors

from stream_mc._common.durations import seconds
from stream_mc.config import Config
from stream_mc.kafka.journal import Journal
from stream_mc.kafka.outbox import signature
from stream_mc.kafka.partition import InputPartition
from stream_mc.kafka.topics import Topics
from stream_mc.messages.logs import log
from stream_mc.messages.partition import Partition
from stream_mc.messages.state import MismatchError, SnapshotStore

PROGRESS_SECONDS = 5


class ExpiredError(MismatchError):
    """The models are sound, and only lack some input."""


class Recovery:
    def __init__(
        self, config: Config, topics: Topics, admin: Any, member: Any, reader: Any
    ) -> None:
        """`member` is the group's consumer, and `reader` one that is in no group."""
        self._config, self._topics = config, topics
        self._admin, self._member, self._reader = admin, member, reader
        self._timeout_ms = seconds(config.kafka.timeout) * 1000
        self._reported = time.monotonic()

    def run(self, number: int, journal: Journal) -> Generator[None, None, Partition]:
        """The partition as it was at the committed offset."""
        self._reported = time.monotonic()
        source = TopicPartition(self._topics.input.name, number)
        # The client may answer with the reply to a request from an earlier, abandoned recovery.
        yield from self._committed(source)
        committed = yield from self._committed(source)
        store = SnapshotStore()
        state = TopicPartition(self._topics.state.name, number)
        for records, _ in self._read(state, *self._extent(state), "loading snapshots"):
            for record in records:
                if not journal.read(record.key, record.value):
                    store.read(record.key, record.value)
            yield

        first, end = self._extent(source)
        resume = committed.offset if committed else first
        partition = self._blank(number, min(max(resume, first), end), store)
        try:
            if manifest := store.take_manifest(partition.identity):
                resume = resume if committed else manifest.position
                _check_offset(committed, manifest.position, end)
                yield from partition.restore(manifest)
                for copies, position in journal.replay(partition.position):
                    partition.replay(copies, position)
                    yield
                if partition.position < first:
                    self._skip_expired(partition, first)
            elif committed and committed.metadata == signature(committed.offset):
                raise MismatchError("the group has run before, but the state is gone")
            else:
                resume = partition.position
        except MismatchError as error:
            choice = self._config.kafka.on_change
            if choice in ("stop", "skip"):
                raise type(error)(f"on partition {number}, {error}") from None
            log.warning("state discarded", partition=number, cause=str(error), on_change=choice)
            journal.disown()
            resume = min(max(resume, first), end)
            partition = self._blank(number, first if choice == "relearn" else resume, store)
        store.finish_reading()

        for records, position in self._read(source, partition.position, resume, "replaying input"):
            partition.replay(records, position)
            yield
        return partition

    def _skip_expired(self, partition: Partition, first: int) -> None:
        cause = f"it needs the input from offset {partition.position}, and that has expired up to"
        if self._config.kafka.on_change != "skip":
            raise ExpiredError(f"{cause} {first}")
        skipped = {"start": partition.position, "end": first}
        log.warning("expired input skipped", partition=partition.number, **skipped)
        partition.replay([], first)

    def _blank(self, number: int, position: int, store: SnapshotStore) -> Partition:
        return InputPartition(self._config, number, self._topics.input.partitions, position, store)

    def _committed(self, source: Any) -> Generator[None, None, Any]:
        """This waits until any offsets that a former owner sent are committed or aborted."""
        while True:
            try:
                return self._member.committed(source, metadata=True, timeout_ms=200)
            except errors.KafkaTimeoutError:
                self._report("waiting for a transaction to end", partition=source.partition)
                yield

    def _extent(self, place: Any) -> tuple[int, int]:
        """The end counts open transactions, because a committed one may lie behind them."""
        first, end = (
            self._admin.list_partition_offsets({place: spec})[place].offset
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        return first, end

    def _read(self, place: Any, start: int, end: int, doing: str) -> Iterator[tuple[Any, int]]:
        """Batches of records, each with the position after it."""
        self._reader.assign([place])
        self._reader.seek(place, start)
        self._reader.resume(place)
        position = start
        while position < end:
            records = self._reader.poll(50).get(place, [])
            position = min(self._reader.position(place, self._timeout_ms) or position, end)
            self._report(doing, partition=place.partition, offset=position, end=end)
            yield [record for record in records if record.offset < end], position
        self._reader.unsubscribe()

    def _report(self, doing: str, **progress: int) -> None:
        if time.monotonic() - self._reported > PROGRESS_SECONDS:
            self._reported = time.monotonic()
            log.info("recovering", doing=doing, **progress)


def _check_offset(committed: Any, listed: int, end: int) -> None:
    if committed is None:
        raise MismatchError("the group's offset has expired or was deleted")
    if committed.metadata != signature(committed.offset) or not listed <= committed.offset <= end:
        raise MismatchError(f"the group's offset was moved to {committed.offset}")
