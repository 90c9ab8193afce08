"""Which partitions a worker owns, and under which generation of its group."""

from collections.abc import Callable, Collection
from typing import Any

from kafka import ConsumerRebalanceListener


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
