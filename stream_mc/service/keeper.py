"""The thread that owns the models. It stores messages, then learns them, and saves what is due.

A message is acknowledged once it is on the disk. After a crash, saved models learn the stored
messages that they lack, as a Kafka worker's do, and so go on bit for bit.
"""

import sqlite3
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from stream_mc._common.durations import seconds
from stream_mc.config import Config
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.answers import Outcome
from stream_mc.messages.commands import Command
from stream_mc.messages.logs import log
from stream_mc.messages.responder import score
from stream_mc.messages.state import MismatchError, SnapshotStore
from stream_mc.messages.survey import Survey
from stream_mc.monitoring.board import ENDED_INCIDENTS, Answer, Board
from stream_mc.monitoring.metrics import Metrics
from stream_mc.monitoring.reporter import Reporter
from stream_mc.monitoring.web import UnavailableError
from stream_mc.service.courier import Courier
from stream_mc.service.intake import Delivery, Intake
from stream_mc.service.loading import streams_in
from stream_mc.service.sources import HTTP, MQTT, Record, ServicePartition
from stream_mc.service.store import Changes, Store

IDLE_SECONDS = 0.05
LINGER_SECONDS, LINGER_RECORDS = 0.5, 50_000
"""What needs no answer waits so long to be learned, since a key's messages cost less together."""
TICK_SECONDS = 5
"""How often silent keys are told that time has passed."""
MAX_INPUT_BYTES = 2**28
"""With more in the store, models are saved at once."""
DELIVERIES = PAGED, PUBLISHED = "paged", "published"
"""The store's notes of the last alarm record that the webhook took, and that the broker took."""

_TICK = msgspec.json.encode(Command("tick", TICK_SECONDS))


class Keeper(Board):
    def __init__(self, config: Config, store: Store, metrics: Metrics) -> None:
        super().__init__(config)
        self.intake, self.partition = Intake(), ServicePartition(config, SnapshotStore())
        self.partitions = {0: self.partition}
        self.on_answers: Callable[[Outcome], None] | None = None
        self.couriers: dict[str, Courier] = {}
        """By their names in DELIVERIES."""
        self._store, self._metrics = store, metrics
        self._delivered = dict.fromkeys(DELIVERIES, 0)
        self._survey = Survey(config)
        self._reporter = Reporter(metrics, self._survey, "messages refused")
        self._changes, self._held, self._unlearned = Changes(), list[Delivery](), list[Delivery]()
        self._next = self._alarms = self._input_bytes = 0
        self._inputs: deque[tuple[int, int]] = deque()
        """For each transaction in the store, the offset after its input, and the bytes of that."""
        self._learned_at = self._ticked_at = time.monotonic()

    def ask(self, question: Callable[[], Answer]) -> Answer:
        answer: Answer = self.intake.ask(question)
        return answer

    def open(self, models: Iterable[Path]) -> None:
        """Go on from the store. Keys that it lacks start from these files."""
        began, partition = time.monotonic(), self.partition
        try:
            self._recover()
        except (MismatchError, sqlite3.Error, msgspec.DecodeError) as error:
            raise ValueError(
                f"cannot go on from {self._store.path}: {error}. Put the setting back, if you "
                "changed one, or start in another folder"
            ) from None
        if is_changed := partition.rules != partition.wanted_rules:
            self._save_all()
            partition.change_rules(partition.wanted_rules)
        for key, stream in (own for path in models for own in streams_in(path, self.config)):
            if key not in partition.models:
                if len(partition.models) >= partition.rules.max_keys:
                    raise ValueError("there are more models than max_keys")
                partition.put(key, stream)
                is_changed = True
        if is_changed or not self._next:  # the settings must be saved before anything is answered
            self._save_all()
        self._reporter.recovered(partition, time.monotonic() - began)
        self.trouble = self.intake.closed = None

    def step(self) -> None:
        deliveries, questions = self.intake.take(IDLE_SECONDS)
        try:
            self._write(deliveries + self._tick())
            is_awaited = questions or any(own.wants_answers for own in self._unlearned)
            is_late = time.monotonic() - self._learned_at > LINGER_SECONDS
            is_full = self._next - self.partition.position > LINGER_RECORDS
            if is_awaited or is_late or is_full or not deliveries:
                self._learn()
        finally:
            for question in questions:
                try:
                    question.answer.set_result(question.ask())
                except Exception as error:  # it is the asker's
                    question.answer.set_exception(error)
        if not self._changes.state:
            is_large = self._input_bytes > MAX_INPUT_BYTES
            self._checkpoint(0 if is_large else seconds(self.config.kafka.snapshot_interval))
        self._reporter.status(self.partitions, {0: self._next - self.partition.position}, 0)

    def close(self, patience: float) -> None:
        """Answer what has come, and save as much as time allows, for a quick start next time."""
        for courier in self.couriers.values():
            courier.close()
        self.intake.close()
        self.step()
        self._learn()
        deadline = time.monotonic() + patience
        while self._write([]) and time.monotonic() < deadline and self._checkpoint(0):
            pass
        self._reporter.warn(self.partitions)

    def abandon(self) -> None:
        """Let nobody wait for what will never be done."""
        self.intake.close()
        deliveries, questions = self.intake.take(0)
        for delivery in [*deliveries, *self._held, *self._unlearned]:
            delivery.fail(UnavailableError("it is stopping"))
        for question in questions:
            question.answer.set_exception(UnavailableError("it is stopping"))

    def _recover(self) -> None:
        """The alarms that came after the last stored one are raised again."""
        partition, store = self.partition, self._store
        for key, value in store.state():
            partition.store.read(key, value)
        if manifest := partition.store.take_manifest(partition.identity):
            deque(partition.restore(manifest), 0)
        partition.store.finish_reading()
        told = store.alarms()
        latest = [msgspec.json.decode(text, type=Alarm) for _, text in told[-2 * ENDED_INCIDENTS :]]
        self._alarms = told[-1][0] if told else 0
        self.note(latest)
        self._delivered = {name: store.note(name) or 0 for name in DELIVERIES}
        for name, courier in self.couriers.items():
            courier.add([own for own in told if own[0] > self._delivered[name]])
        settled = max(manifest.position if manifest else 0, latest[-1].offset + 1 if latest else 0)
        for records in store.input(partition.position, settled):
            partition.replay(records, self._count(records))
        partition.position = settled
        for records in store.input(settled):
            self._raise(partition.answer(records, self._count(records), False))
        self._next = partition.position

    def _tick(self) -> list[Delivery]:
        is_due = time.monotonic() - self._ticked_at >= TICK_SECONDS
        if not (is_due and self.partition.rules.silence != 0 and self.partition.models):
            return []
        self._ticked_at = time.monotonic()
        tick = Delivery.of(self.partition, HTTP, None, [_TICK])
        tick.weight = 0
        return [tick]

    def _write(self, deliveries: list[Delivery]) -> bool:
        """Store these with all that waits, and say whether the disk took it."""
        deliveries, self._held = self._held + deliveries, []
        records = [record for delivery in deliveries for record in delivery.records]
        for offset, record in enumerate(records, self._next):
            record.offset = offset
        marks = [mark for delivery in deliveries for mark in delivery.marks]
        for name, noted in self._delivered.items():
            last = self.couriers[name].delivered if name in self.couriers else self._alarms
            if last > noted:
                self._changes.notes[name] = self._delivered[name] = last
        try:
            if records or marks or self._changes:
                self._store.write(self._changes, records, marks)
        except sqlite3.Error as error:
            self._refuse(deliveries, f"the state cannot be written ({error})")
            return False
        if self.trouble and not self.intake.closed:
            log.info("the state can be written again")
            self.trouble = None
        while self._changes.state and self._inputs and self._inputs[0][0] <= self._changes.needed:
            self._input_bytes -= self._inputs.popleft()[1]
        self._changes, self._next = Changes(), self._count(records) if records else self._next
        self._unlearned += deliveries
        self.intake.release(deliveries)
        for delivery in deliveries:
            keys = {self.partition.read(record).key for record in delivery.records}
            delivery.stored.set_result(all(key in self.partition.models for key in keys))
        return True

    def _count(self, records: list[Record]) -> int:
        """Note stored input, and give the offset after it."""
        self._inputs.append((records[-1].offset + 1, sum(len(own.value or b"") for own in records)))
        self._input_bytes += self._inputs[-1][1]
        return self._inputs[-1][0]

    def _refuse(self, deliveries: list[Delivery], reason: str) -> None:
        if not self.trouble:
            log.error("samples are refused", cause=reason)
        self.trouble = reason
        self._changes.notes |= self._delivered  # so that there is something to try again with
        self._held = [own for own in deliveries if own.is_patient]
        self.intake.release(refused := [own for own in deliveries if not own.is_patient])
        for delivery in refused:
            delivery.fail(UnavailableError(reason))

    def _learn(self) -> None:
        deliveries = self._unlearned
        records = [record for delivery in deliveries for record in delivery.records]
        outcome, counts = Outcome(), Counter[Any]()
        if records:
            has_answers = bool(self.on_answers) or any(own.wants_answers for own in deliveries)
            outcome = self.partition.answer(records, self._next, has_answers)
            self._survey.look_at(own for own in records if own.source in (HTTP, MQTT) and own.key)
            self._raise(outcome)
            if self.on_answers:
                self.on_answers(outcome)
        for delivery in deliveries:
            delivery.learned.set_result(outcome)
        self._unlearned, self._learned_at = [], time.monotonic()
        if outcome.samples:
            self._metrics.hear(0)
        refusals = [own for delivery in deliveries for own in delivery.refusals]
        refusals += [{"reason": reason} for reason in outcome.refusals.values()]
        counts.update(
            score(outcome, self.partition.models),
            messages=sum(own.value is not _TICK for own in records),
            samples=outcome.samples,
            alarms=sum(alarm.event == "start" for _, alarm in outcome.alarms),
            dead_letters=len(refusals),
            passed_over=sum(delivery.passed_over for delivery in deliveries),
        )
        self._reporter.committed(+counts, refusals, [alarm for _, alarm in outcome.alarms])

    def _raise(self, outcome: Outcome) -> None:
        alarms = [alarm for _, alarm in outcome.alarms]
        numbered = list(enumerate(map(msgspec.json.encode, alarms), self._alarms + 1))
        self._alarms += len(alarms)
        self._changes.alarms += numbered
        self.note(alarms)
        for courier in self.couriers.values() if numbered else ():
            courier.add(numbered)

    def _checkpoint(self, age: float) -> bool:
        if writes := self.partition.checkpoint(age):
            self._changes.state += writes
            self._changes.needed = self.partition.needed
            self._metrics.count({"snapshot_bytes": sum(len(own or b"") for _, own in writes)})
        return bool(writes)

    def _save_all(self) -> None:
        """In one transaction, so that no key is listed without its model."""
        while self._checkpoint(0):
            pass
        if not self._write([]):
            raise ValueError(f"cannot start in {self._store.path.parent}: {self.trouble}")
