"""Predicting a backlog's keys on other threads, while this one writes the answers that are ready.

Kernels release the interpreter's lock, and keys share nothing. So threads change no result.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from stream_mc.kafka.channels import Hand
from stream_mc.kafka.messages import Message

Result = TypeVar("Result")

THREADS = 2
"""A kernel is about half of a sample's cost, so more would only wait for the lock."""
ROWS_A_SHARE = 2**14
ROWS_WORTH_A_THREAD = 200
"""For each key. With fewer, passing the lock around costs more than the threads gain."""


def in_shares(
    run: Callable[[list[Hand]], Result], hands: list[Hand], messages: Sequence[Message]
) -> Iterator[Result]:
    """`run` on consecutive parts of the hands, in their order."""
    rows = sum(len(messages[own[0]]) * len(own) for *_, own in hands)
    if rows <= ROWS_A_SHARE or rows < ROWS_WORTH_A_THREAD * len(hands):
        return map(run, [hands])
    size = max(len(hands) * ROWS_A_SHARE // rows, 1)
    return _threads().map(run, [hands[i : i + size] for i in range(0, len(hands), size)])


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "predictor")
