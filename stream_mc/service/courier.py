"""Sending each alarm record on, in order, until it is accepted."""

import threading
from collections import deque
from collections.abc import Callable

from stream_mc.messages.logs import log
from stream_mc.service.store import KEPT_ALARMS

ATTEMPT_SECONDS = 10
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0


class Courier:
    """It has a thread of its own, so it holds no sample up."""

    def __init__(self, receiver: str, send: Callable[[bytes], str | None]) -> None:
        """`send` gives what went wrong, if anything did."""
        self.delivered = 0
        """The number of the last record that was accepted."""
        self._receiver, self._send = receiver, send
        self._waiting: deque[tuple[int, bytes]] = deque(maxlen=KEPT_ALARMS)
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=receiver, daemon=True)
        self._thread.start()

    def add(self, records: list[tuple[int, bytes]]) -> None:
        with self._changed:
            if (lost := len(self._waiting) + len(records) - KEPT_ALARMS) > 0:
                log.error("the oldest alarms will not be sent", to=self._receiver, count=lost)
            self._waiting.extend(records)
            self._changed.notify()

    def close(self) -> None:
        """A record that is on its way has a moment to arrive, so that it is not sent again."""
        with self._changed:
            self._stop.set()
            self._changed.notify()
        self._thread.join(1)

    def _run(self) -> None:
        wait = FIRST_WAIT
        while record := self._next():
            if problem := self._send(record[1]):
                details = {"to": self._receiver, "cause": problem, "waiting": len(self._waiting)}
                log.warning("an alarm was not taken", **details, retry_seconds=wait)
                self._stop.wait(wait)
                wait = min(2 * wait, LONGEST_WAIT)
            else:
                self.delivered, wait = record[0], FIRST_WAIT

    def _next(self) -> tuple[int, bytes] | None:
        with self._changed:
            if self._waiting and self._waiting[0][0] <= self.delivered:
                self._waiting.popleft()
            self._changed.wait_for(lambda: self._waiting or self._stop.is_set())
            return None if self._stop.is_set() else self._waiting[0]
