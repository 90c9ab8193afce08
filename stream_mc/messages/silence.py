"""Noticing a key that has stopped sending, from the messages of the other keys on its partition.

The partition keeps a clock that only its messages move, so a replay finds the same silences. Each
key moves it by the time between its own messages. So senders need not agree on what time it is, and
neither a wrong time nor an outage of all the keys makes a key seem silent.
"""

import heapq
from collections import OrderedDict
from collections.abc import Iterator

import msgspec

from stream_mc.recordings.times import is_unix

PATIENCE = 5
"""A key is silent after this many of its longest recent waits."""
LEAST_SECONDS = 10.0
LEAST_WAITS = 8
"""A key is not judged before it has come back so often, unless a limit was given."""
JUMP = 4
"""An interval this many times a key's longest is a jump in its clock, or a gap."""
FADING = 1 / 64
"""The longest wait or interval shrinks by this share of the time that passes."""


class Pulse(msgspec.Struct, array_like=True, gc=False):
    """When a key was last heard. `time` and `interval` are on its own clock, the rest on ours."""

    key: bytes
    time: float
    place: float
    """Where `time` lies. For a key that is sending a backlog, it is before `heard`."""
    heard: float
    interval: float = 0.0
    wait: float = 0.0
    waits: int = 0
    is_silent: bool = False


class Pulses(msgspec.Struct):
    """What the manifest holds."""

    now: float = 0.0
    unix_time: float | None = None
    """That of `now`, by the last key to move the clock that counts from 1970."""
    keys: list[Pulse] = []
    ticked: float = 0.0
    """What `now` was after the latest tick."""


class Silence:
    """
    >>> silence = Silence(Pulses(), None, max_keys=10)
    >>> for minute in range(60):
    ...     for key in [b"pump", b"fan"] if minute < 30 else [b"pump"]:
    ...         for pulse in silence.hear(key, 60.0 * minute):
    ...             print(minute, pulse.key, pulse.is_silent)
    35 b'fan' True
    """

    def __init__(self, saved: Pulses, limit: float | None, max_keys: int) -> None:
        """`limit` is the seconds that a key may stay away. None is learned for each key."""
        self.now, self._unix_time, self._ticked = saved.now, saved.unix_time, saved.ticked
        self._limit, self._max_keys = limit, max_keys
        self._pulses = OrderedDict((pulse.key, pulse) for pulse in saved.keys)
        self._due: list[tuple[float, bytes]] = []
        """A heap. A key's deadline only grows, so its entry is corrected once it is on top."""
        self._queued: set[bytes] = set()
        self._queue_all()

    def saved(self) -> Pulses:
        return Pulses(self.now, self._unix_time, list(self._pulses.values()), self._ticked)

    def is_silent(self, key: bytes) -> bool:
        return key in self._pulses and self._pulses[key].is_silent

    def allowed(self, pulse: Pulse) -> float:
        return self._limit or max(PATIENCE * pulse.wait, LEAST_SECONDS)

    def hear(self, key: bytes, time: float) -> Iterator[Pulse]:
        """Take a message. Yield its key if that was silent, and then those that now are."""
        if (pulse := self._pulses.get(key)) is None:
            pulse = self._add(key, time)
        else:
            self._pulses.move_to_end(key)
            self._advance(pulse, time)
            if pulse.is_silent:
                pulse.is_silent = False
                yield pulse
            if wait := self.now - pulse.heard:
                if pulse.waits >= LEAST_WAITS:  # so that one outage does not excuse the next
                    wait = min(wait, self.allowed(pulse))
                pulse.wait = max(wait, pulse.wait - FADING * wait)
                pulse.waits += 1
            pulse.time, pulse.heard = time, self.now
        if key not in self._queued:
            self._queue(pulse)
        if self._due and self._due[0][0] < self.now:
            yield from self._overdue()

    def tick(self, seconds: float) -> list[Pulse]:
        """So long has passed since the last tick, at least. Gives the keys that are now silent."""
        lack = max(self._ticked + seconds - self.now, 0)
        self._ticked = self.now = self.now + lack
        self._unix_time = self._unix_time and self._unix_time + lack
        return self._overdue()

    def excuse(self, pulse: Pulse) -> None:
        """Start a silent key's wait again."""
        pulse.is_silent, pulse.heard = False, self.now
        self._queue(pulse)

    def forget(self, key: bytes) -> None:
        if self._pulses.pop(key, None):
            self._queue_all()

    def _add(self, key: bytes, time: float) -> Pulse:
        pulse = self._pulses[key] = Pulse(key, time, self._place(time), self.now)
        while len(self._pulses) > self._max_keys:
            self._queued.discard(self._pulses.popitem(last=False)[0])
        if len(self._due) > 2 * self._max_keys:
            self._queue_all()
        return pulse

    def _advance(self, pulse: Pulse, time: float) -> None:
        """A time moves the clock only once the key's next has followed it as usual."""
        interval, longest = time - pulse.time, max(JUMP * pulse.interval, LEAST_SECONDS)
        if not 0 <= interval <= longest:
            pulse.place = self._place(time)
        elif interval:
            if pulse.place > self.now:
                self.now = pulse.place
                self._unix_time = pulse.time if is_unix(pulse.time) else None
            pulse.place += interval
        if (
            interval < 0
        ):  # this time or the last was wrong, and the leap away from it is no usual one
            pulse.interval /= JUMP**2
        interval = min(max(interval, 0), longest)
        pulse.interval = max(interval, pulse.interval - FADING * interval)

    def _place(self, time: float) -> float:
        """Of a time that follows no other. An old one starts a backlog, which moves no clock."""
        if self._unix_time is None or not is_unix(time):
            return self.now
        return self.now - max(self._unix_time - time, 0)

    def _queue(self, pulse: Pulse) -> None:
        if not pulse.is_silent and (self._limit or pulse.waits >= LEAST_WAITS):
            self._queued.add(pulse.key)
            heapq.heappush(self._due, (pulse.heard + self.allowed(pulse), pulse.key))

    def _queue_all(self) -> None:
        self._due, self._queued = [], set()
        for pulse in self._pulses.values():
            self._queue(pulse)

    def _overdue(self) -> list[Pulse]:
        silent = []
        while self._due and self._due[0][0] < self.now:
            self._queued.discard(key := heapq.heappop(self._due)[1])
            if (pulse := self._pulses.get(key)) is None or pulse.is_silent:
                continue
            is_judged = bool(self._limit) or pulse.waits >= LEAST_WAITS
            pulse.is_silent = is_judged and pulse.heard + self.allowed(pulse) < self.now
            if pulse.is_silent:
                silent.append(pulse)
            self._queue(pulse)
        return sorted(silent, key=lambda pulse: pulse.key)
