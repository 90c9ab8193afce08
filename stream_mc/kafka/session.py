"""A worker between connecting and its next failure, which drops all that it had in memory."""

import gc
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from stream_mc._common.durations import seconds
from stream_mc.config import Config
from stream_mc.config.horizon import USUAL_STEPS
from stream_mc.kafka import connection, topics
from stream_mc.kafka.journal import Journal
from stream_mc.kafka.outbox import Outbox, Transaction
from stream_mc.kafka.recovery import Recovery
from stream_mc.messages.logs import log
from stream_mc.messages.partition import Partition
from stream_mc.messages.reader import InputRecord
from stream_mc.messages.responder import Rules, score
from stream_mc.messages.survey import Survey
from stream_mc.monitoring.board import Board
from stream_mc.monitoring.metrics import Metrics
from stream_mc.monitoring.reporter import Reporter


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """The client calls this on its I/O thread, during a poll, which must not wait for itself."""

    def __init__(self, consumer: Any, finish: Callable[[], None]) -> None:
        """`finish` waits for a commit on its way, which a new generation would refuse."""
        self.current: Any = None
        """What to commit with, or None during a rebalance.

        It is copied when partitions are assigned. Asked later, the client of an evicted worker
        gives generation -1, which the broker would not fence.
        """
        self.owned: set[int] = set()
        self.fresh: set[int] = set()
        """Owned partitions that another worker may have had since this one last did."""
        self.changed = False
        self._consumer, self._finish = consumer, finish
        self._previous: tuple[str, int] | None = None

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.current = None
        self._finish()

    def on_partitions_lost(self, lost: Collection[Any]) -> None:
        self.current = self._previous = None

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        now = self._consumer.group_metadata()
        is_unbroken = self._previous == (now.member_id, now.generation_id - 1)
        kept = self.owned - self.fresh if is_unbroken else set()
        self.owned = {source.partition for source in assigned}
        self.fresh = self.owned - kept
        for source in assigned:
            if source.partition in self.fresh:
                self._consumer.pause(source)
                self._consumer.seek(source, 0)  # or the client would look for an offset itself
        self._previous = now.member_id, now.generation_id
        self.current = now if now.generation_id >= 0 else None
        self.changed = True


TRANSACTION_BYTES = 2**21
"""The usual size of a backlog's transactions, in input and the forecasts for it."""
FETCH_BYTES = 2**21
"""From each partition. The more messages a key has in a batch, the less each costs."""
BYTES_A_STEP = 20
LONGEST_BATCH_SECONDS = 1800
"""Long gaps can make a batch take minutes. One that took longer would be tried for ever."""
SHORTEST_SESSION_MS = 6000
"""Kafka's default `group.min.session.timeout.ms`."""
RECOVERY_SLICE = 0.2
"""The seconds that a recovery gets between two batches of the live partitions."""


class Session:
    def __init__(
        self,
        config: Config,
        name: str,
        metrics: Metrics,
        echo: Callable[[bytes], None] | None,
        board: Board | None = None,
    ) -> None:
        self._board = board or Board(config)
        self._config, self._name, self._metrics, self._echo = config, name, metrics, echo
        self._survey = Survey(config)
        self._reporter = Reporter(metrics, self._survey)
        self._clients = ExitStack()
        self._live: dict[int, Partition] = {}
        self._recovering: dict[int, Iterator[None]] = {}
        self._journals: dict[int, Journal] = {}
        self._weight = 0
        self._is_saving = self._is_behind = False

    def open(self) -> None:
        settings = self._config.kafka
        timeout_ms = round(seconds(settings.timeout) * 1000)
        admin = self._closing(connection.admin(settings))
        self.topics = topics.prepare(admin, settings, self._config.alarms.enabled)
        self._outbox = self._closing(Outbox(settings, self.topics, self._name, self._report))
        self._outbox.open()
        horizon = self._config.forecast.horizon or 1
        steps = USUAL_STEPS if isinstance(horizon, str) else horizon
        in_bulk = {"fetch_max_wait_ms": 10, "max_partition_fetch_bytes": 2**22}
        reader = self._closing(connection.consumer(settings, **in_bulk))
        self._consumer = self._closing(
            connection.consumer(
                settings,
                group_id=settings.group_id,
                partition_assignment_strategy=[StickyPartitionAssignor],
                max_partition_fetch_bytes=FETCH_BYTES,
                max_poll_records=min(40_000, 50_000 // steps),
                max_poll_interval_ms=LONGEST_BATCH_SECONDS * 1000,
                session_timeout_ms=max(timeout_ms, SHORTEST_SESSION_MS),
                heartbeat_interval_ms=min(timeout_ms // 6, 1000),
            )
        )
        self._membership = Membership(self._consumer, self._outbox.wait)
        self._consumer.subscribe([settings.topic], listener=self._membership)
        self._recovery = Recovery(self._config, self.topics, admin, self._consumer, reader)

    def close(self) -> None:
        self._reporter.warn(self._live)
        self._reporter.tell_findings()
        self._clients.close()
        self._metrics.show({}, {})
        self._board.partitions, self._board.trouble = {}, "it is not connected to Kafka"

    def step(self) -> None:
        """Answer one poll's records, save what is due, and take recovery a little further."""
        if not self._is_behind:  # what arrives meanwhile joins the next batch, and waits less
            self._outbox.settle()
        wait_ms = 0 if self._recovering or self._is_saving else 100
        # The client forgets a join that ends between two polls, so those must follow at once.
        polled = self._consumer.poll(wait_ms if self._membership.current else 500)
        if self._membership.changed or not polled:
            self._outbox.settle()
        if self._membership.changed:
            self._follow_assignment()
        self._check_partition_count()  # first, as the join that a new partition starts may be lost
        if self._membership.current is None and not polled:
            return
        lags = {}
        for number, partition in self._live.items():
            source = self._source(number)
            self._answer(partition, polled.get(source, []), self._consumer.position(source, 0))
            lags[number] = max((self._consumer.highwater(source) or 0) - partition.position, 0)
        self._commit()
        self._is_saving, self._is_behind = self._save_next(), any(lags.values())
        self._board.partitions, self._board.trouble = dict(self._live), None
        self._reporter.status(self._live, lags, len(self._recovering))
        self._recover()

    def hand_over(self, patience: float) -> None:
        """Save as much as time allows, so that the next owner has less to replay."""
        deadline = time.monotonic() + patience
        for partition in self._live.values() if self._membership.current else ():
            while time.monotonic() < deadline and self._save(partition, 0):
                pass
        self._outbox.settle()

    def _closing(self, client: Any) -> Any:
        self._clients.callback(connection.close, client)
        return client

    def _source(self, number: int) -> Any:
        return TopicPartition(self.topics.input.name, number)

    def _follow_assignment(self) -> None:
        membership = self._membership
        kept = membership.owned - membership.fresh
        self._live = {n: partition for n, partition in self._live.items() if n in kept}
        self._recovering = {n: steps for n, steps in self._recovering.items() if n in kept}
        self._recovering |= {n: self._take_over(n) for n in sorted(membership.fresh)}
        self._board.partitions = dict(self._live)
        log.info("assigned", partitions=sorted(membership.owned), new=sorted(membership.fresh))
        membership.fresh, membership.changed = set(), False
        gc.collect()  # or the models that were dropped might stay beside those that are loaded

    def _check_partition_count(self) -> None:
        numbers = self._consumer.partitions_for_topic(self.topics.input.name)
        if len(numbers | self._membership.owned) != self.topics.input.partitions:
            raise errors.StaleMetadata("the partitions of the input topic have changed")

    def _answer(
        self, partition: Partition, records: Sequence[InputRecord], end: int | None
    ) -> None:
        """`end` may lie past the last record, behind the markers of transactions."""
        forecast = partition.widest * BYTES_A_STEP
        weights = np.cumsum([0, *(len(record.value or b"") + forecast for record in records)])
        # Equal parts, since a small remainder would cost a call for each key all the same.
        parts, start = min(round(weights[-1] / TRANSACTION_BYTES), len(records)), 0
        for part in range(1, parts):
            if (stop := int(weights.searchsorted(weights[-1] * part / parts))) > start:
                self._add(partition, records[start:stop], records[stop - 1].offset + 1)
                self._commit()
                start = stop
        end = max(end or 0, records[-1].offset + 1 if records else 0)
        if end > partition.position:
            self._add(partition, records[start:], end)
            self._weight += weights[-1] - weights[start]
        if self._weight >= TRANSACTION_BYTES / 2:
            self._commit()

    def _add(self, partition: Partition, records: Sequence[InputRecord], position: int) -> None:
        self._survey.look_at(records)
        copies = self._journals[partition.number].keep(records, partition.position, position)
        self._outbox.add_state(partition.number, copies)
        with self._board.lock:
            outcome = partition.answer(records, position)
            self._board.note(alarm for _, alarm in outcome.alarms)
        if records:
            self._metrics.hear(partition.number)
        self._outbox.add_outcome(partition.number, records, outcome)
        self._outbox.add_position(partition)
        if self._metrics.is_served:
            self._outbox.filling.counts.update(score(outcome, partition.models))

    def _save(self, partition: Partition, age: float) -> bool:
        with self._board.lock:
            writes = partition.checkpoint(age)
        if writes:
            writes += self._journals[partition.number].trim(partition.needed)
            self._outbox.add_state(partition.number, writes)
            self._outbox.add_position(partition)
            self._commit()
        return bool(writes)

    def _save_next(self) -> bool:
        """One transaction of snapshots, if any are due. Partitions take turns."""
        for number, partition in self._live.items():
            if self._save(partition, self.topics.snapshot_seconds):
                self._live[number] = self._live.pop(number)
                return True
        return False

    def _commit(self) -> None:
        if (membership := self._membership.current) is None:
            raise errors.CommitFailedError("the worker has left its group")
        self._outbox.send(membership)
        self._weight = 0

    def _report(self, done: Transaction) -> None:
        self._reporter.committed(done.counts, done.refusals, done.alarms)
        if self._echo and done.predictions:
            self._echo(b"\n".join(done.predictions))

    def _recover(self) -> None:
        """One partition at a time, since they share a reader."""
        deadline = time.monotonic() + RECOVERY_SLICE
        while self._recovering and time.monotonic() < deadline:
            number, steps = next(iter(self._recovering.items()))
            try:
                next(steps)
            except StopIteration:
                del self._recovering[number]

    def _take_over(self, number: int) -> Iterator[None]:
        began = time.monotonic()
        self._journals[number] = journal = Journal(self.topics.input.retention)
        partition = yield from self._recovery.run(number, journal)
        if partition.rules != (rules := Rules.of(self._config, self.topics.input.partitions)):
            while self._save(partition, 0):
                yield
            partition.change_rules(rules)
        # The manifest must name these settings before anything is answered under them.
        self._save(partition, self.topics.snapshot_seconds)
        self._outbox.settle()
        self._consumer.seek(self._source(number), partition.position)
        self._consumer.resume(self._source(number))
        self._live[number] = partition
        self._reporter.recovered(partition, time.monotonic() - began)
