"""Where the threads that receive messages hand them to the one that stores and learns them."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from stream_mc._common.printing import decoded
from stream_mc.messages.answers import Outcome
from stream_mc.messages.reader import MAX_NAME, NO_NUMBER, PASSED_OVER
from stream_mc.monitoring.web import BusyError, UnavailableError
from stream_mc.service.sources import HTTP, Record, ServicePartition

MAX_WAITING = 2**26
"""The bytes of messages that wait to be stored."""
BYTES_A_RECORD = 256


def _promise() -> Future[Any]:
    """One that a sender who hangs up cannot cancel."""
    (future := Future[Any]()).set_running_or_notify_cancel()
    return future


@dataclass(eq=False)
class Delivery:
    """Messages that are stored together."""

    records: list[Record] = field(default_factory=list)
    refusals: list[dict[str, object]] = field(default_factory=list)
    passed_over: int = 0
    weight: int = BYTES_A_RECORD
    wants_answers: bool = False
    is_patient: bool = False
    """While the disk is full it waits, where another is refused."""
    marks: list[tuple[int, int]] = field(default_factory=list)
    """What shows, after a restart, that these were stored."""
    stored: Future[bool] = field(default_factory=_promise)
    """It tells whether all their keys have a model already."""
    learned: Future[Outcome] = field(default_factory=_promise)

    @classmethod
    def of(
        cls, partition: ServicePartition, source: str, key: bytes | None, values: Iterable[bytes]
    ) -> "Delivery":
        """What cannot be read is never stored. Devices also send much that has no number in it."""
        delivery, now = cls(), time.time_ns() // 10**6
        for number, value in enumerate(values, 1):
            record = Record(0, now, source, key, value)
            try:
                partition.read(record)
            except ValueError as error:
                reason = str(error)
                if reason == PASSED_OVER or (source != HTTP and reason.startswith(NO_NUMBER)):
                    delivery.passed_over += 1
                else:
                    where = {"line": number} if key is None else {"key": decoded(key[:MAX_NAME])}
                    delivery.refusals.append(where | {"reason": reason})
                continue
            delivery.records.append(record)
            delivery.weight += len(value) + BYTES_A_RECORD
        return delivery

    def fail(self, error: Exception) -> None:
        for future in self.stored, self.learned:
            if not future.done():
                future.set_exception(error)


@dataclass
class Question:
    ask: Callable[[], Any]
    answer: Future[Any] = field(default_factory=_promise)


class Intake:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._deliveries: list[Delivery] = []
        self._questions: list[Question] = []
        self._waiting = 0
        self.closed: str | None = "it is starting"
        """Why it takes nothing."""

    def deliver(self, delivery: Delivery) -> None:
        with self._changed:
            if delivery.is_patient:
                self._changed.wait_for(lambda: self._waiting < MAX_WAITING or self.closed)
            self.check()
            self._waiting += delivery.weight
            self._deliveries.append(delivery)
            self._changed.notify_all()

    def check(self) -> None:
        """Refuse at once, if a delivery would be."""
        if self.closed:
            raise UnavailableError(self.closed)
        if self._waiting >= MAX_WAITING:
            raise BusyError("samples come faster than they can be learned")

    def ask(self, ask: Callable[[], Any]) -> Any:
        """The answer, once all that was stored before has been learned."""
        with self._changed:
            if self.closed:
                raise UnavailableError(self.closed)
            self._questions.append(question := Question(ask))
            self._changed.notify_all()
        return question.answer.result()

    def take(self, seconds: float) -> tuple[list[Delivery], list[Question]]:
        with self._changed:
            self._changed.wait_for(lambda: self._deliveries or self._questions, seconds)
            taken, self._deliveries, self._questions = (self._deliveries, self._questions), [], []
        return taken

    def release(self, deliveries: Iterable[Delivery]) -> None:
        with self._changed:
            self._waiting -= sum(delivery.weight for delivery in deliveries)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = "it is stopping"
            self._changed.notify_all()
