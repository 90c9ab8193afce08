"""Messages as batches for the engine.

A batch has one set of channels. Keys may differ in theirs, and a key gains one with the first
message that has it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import chain, takewhile
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc._common.keyed import Assignment
from stream_mc.config.kafka import FieldSettings
from stream_mc.config.stream import AlarmSettings
from stream_mc.messages.reader import ALL_CHANNELS, MAX_CHANNELS, PASSED_OVER, Message
from stream_mc.stream import Batch, Stream, Values
from stream_mc.stream.kinds import Kind

Names: TypeAlias = tuple[str, ...]
Result = TypeVar("Result")

SINGLE = "value"
"""What the engine calls the only value of a message."""
THREADS = 3
"""Kernels are two thirds of a sample's cost, so more would only wait for the lock."""
ROWS_A_SHARE = 2**14
ROWS_WORTH_A_THREAD = 200
"""For each key. With fewer, passing the lock around costs more than the threads gain."""


class Channels:
    def __init__(self, fields: FieldSettings, alarms: AlarmSettings, is_mixed: bool) -> None:
        """If it `is_mixed`, messages come from several sources, and may have any channels."""
        fields, self._alarms, self._is_mixed = fields.with_defaults(), alarms, is_mixed
        self._has_several, self._only = is_mixed or bool(fields.channel_paths), str(fields.value)
        self._takes = bool if is_mixed else lru_cache(4096)(fields.takes)

    def arrange(
        self,
        assigned: Sequence[Assignment[bytes, Any]],
        messages: Sequence[Message],
        refusals: dict[int, str],
    ) -> Iterator[tuple[Names, list[Assignment[bytes, Any]]]]:
        """Keys whose streams have the same channels. Each batch must be learned before the next.

        The names are empty if a message has a single value.
        """
        if not self._has_several:
            for _, state, _ in assigned:
                if state:
                    self._keep_one(state.stream)
            if assigned:
                yield (), list(assigned)
            return
        while assigned:
            batches: dict[Names, list[Assignment[bytes, Any]]] = defaultdict(list)
            later = []
            for key, state, own in assigned:
                names, taken, stop = self._next_run(state and state.stream, own, messages, refusals)
                if taken:
                    batches[names].append((key, state, taken))
                if stop < len(own):
                    later.append((key, state, own[stop:]))
            yield from batches.items()
            assigned = later

    def _next_run(
        self,
        stream: Stream | None,
        own: Sequence[int],
        messages: Sequence[Message],
        refusals: dict[int, str],
    ) -> tuple[Names, list[int], int]:
        """The channels, the messages up to the next that brings a new one, and where that is."""
        first = messages[own[0]].channels
        if stream and self._is_mixed and first != ALL_CHANNELS:
            _match_names(stream, first or (SINGLE,))
        if not first and (stream is None or len(stream.channels) == 1):
            singles = list(takewhile(lambda i: not messages[i].channels, own))
            return (), singles, len(singles)
        held = [c.name for c in stream.channels if c.name and self._takes(c.name)] if stream else []
        names, stop = dict.fromkeys(held), len(own)
        taken: list[int] = []
        for at, i in enumerate(own):
            if taken and not messages[i].channels:
                stop = at
                break
            if messages[i].channels == ALL_CHANNELS:
                if not names:
                    refusals[messages[i].offset] = PASSED_OVER
                    continue
                messages[i].channels, messages[i].values = tuple(names), [math.nan] * len(names)
            given = messages[i].channels = messages[i].channels or (SINGLE,)
            if new := [name for name in given if name not in names]:
                if stream and len(names) + len(new) > MAX_CHANNELS:
                    reason = f"its key would have had over {MAX_CHANNELS} different values"
                    refusals[messages[i].offset] = reason
                    continue
                if taken:
                    stop = at
                    break
                names |= dict.fromkeys(new)
            taken.append(i)
        if stream and taken:
            self._select(stream, tuple(names))
        return tuple(names), taken, stop

    def _keep_one(self, stream: Stream) -> None:
        """A single value keeps its model when its field is renamed."""
        if len(stream.channels) > 1:
            self._select(stream, (self._only,))
        for version in filter(None, [stream, stream.before_jump]):
            version.channels[0].name = self._only

    def _select(self, stream: Stream, names: Names) -> None:
        """A detector goes on only if it knew its channels by name, and loses none."""
        old = tuple(channel.name for channel in stream.channels)
        if old != names:
            for version in filter(None, [stream, stream.before_jump]):
                version.select(names)
                if len(old) == 1 or old != names[: len(old)]:
                    version.watch_with(self._alarms.build())


def _match_names(stream: Stream, given: Names) -> None:
    """A model goes on where another source calls its value SINGLE, or `fields.` and its name."""
    held = tuple(channel.name for channel in stream.channels)
    if len(held) == len(given) == 1 and SINGLE in (held[0], given[0]):
        renamed = {held[0]: given[0]} if held != given else {}
    else:
        new = (name for name in given if name not in held)
        renamed = {old: name for name in new if (old := name.removeprefix("fields.")) in held}
    if renamed:
        stream.rename(renamed)


def batch_of(messages: Sequence[Message], kind: Kind, channels: Sequence[str] = ()) -> Batch:
    lengths = list(map(len, messages))
    ends, n = np.cumsum(lengths), sum(lengths)
    values: Values = np.fromiter(chain.from_iterable(m.values for m in messages), kind.dtype)
    batch = Batch(values[None], keys=[message.key for message in messages], ends=ends)
    if channels:
        batch.values, batch.channels = (
            _table(values, messages, np.array(lengths), channels),
            channels,
        )
    if any(message.times for message in messages):
        batch.times = _column([message.times for message in messages], lengths)
        batch.offsets = _column([message.utc_offsets for message in messages], lengths)
    inputs: dict[str, Values] = {}
    for message, end in zip(messages, ends.tolist(), strict=True):
        for name, given in message.inputs.items() if message.inputs else ():
            if name not in inputs:
                inputs[name] = np.full(n, kind.blank, kind.dtype)
            if inputs[name].dtype != object and str in map(type, given):
                inputs[name] = np.where(np.isnan(inputs[name]), np.array(None), inputs[name])
            inputs[name][end - len(message) : end] = given
    batch.inputs = inputs
    return batch


def _table(
    values: Values, messages: Sequence[Message], lengths: Ints, channels: Sequence[str]
) -> Floats:
    """Each message's run of samples for each of its channels goes to that channel's row."""
    row_of = {name: c for c, name in enumerate(channels)}
    rows = np.array([row_of[name] for message in messages for name in message.channels])
    owners = np.arange(len(messages)).repeat([len(message.channels) for message in messages])
    runs, starts = lengths[owners], (lengths.cumsum() - lengths)[owners]
    table = np.full((len(channels), lengths.sum()), np.nan)
    shifts = starts - (runs.cumsum() - runs)
    table[rows.repeat(runs), np.arange(len(values)) + shifts.repeat(runs)] = values
    return table


def _column(lists: list[list[float] | None], lengths: list[int]) -> Floats:
    filled = (given or [math.nan] * n for given, n in zip(lists, lengths, strict=True))
    return np.fromiter(chain.from_iterable(filled), np.float64)


def in_shares(
    run: Callable[[list[Assignment[bytes, Any]]], Result],
    assigned: list[Assignment[bytes, Any]],
    messages: Sequence[Message],
) -> Iterator[Result]:
    """`run` on consecutive shares of the keys, on other threads while this one writes answers.

    Kernels release the interpreter's lock, and keys share nothing. So threads change no result.
    """
    rows = sum(len(messages[own[0]]) * len(own) for *_, own in assigned)
    if rows <= ROWS_A_SHARE or rows < ROWS_WORTH_A_THREAD * len(assigned):
        return map(run, [assigned])
    size = max(len(assigned) * ROWS_A_SHARE // rows, 1)
    return _threads().map(run, [assigned[i : i + size] for i in range(0, len(assigned), size)])


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "predictor")
