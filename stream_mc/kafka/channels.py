"""Giving each key's stream the channels that its messages have.

A batch for the engine has one set of channels. Keys may differ in theirs, and a key gains one with
the first message that has it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from stream_mc.config.kafka import FieldSettings
from stream_mc.config.stream import AlarmSettings
from stream_mc.kafka.messages import MAX_CHANNELS, Message
from stream_mc.stream import Stream

Names: TypeAlias = tuple[str, ...]
Hand: TypeAlias = tuple[bytes, Any, Sequence[int]]
"""A key, its state if there was room for one, and the positions of its messages."""


class Channels:
    def __init__(self, fields: FieldSettings, alarms: AlarmSettings) -> None:
        fields = fields.with_defaults()
        self._paths, self._only, self._alarms = fields.channel_paths, str(fields.value), alarms
        self._takes = lru_cache(4096)(fields.takes)

    def arrange(
        self, hands: Sequence[Hand], messages: Sequence[Message], refusals: dict[int, str]
    ) -> Iterator[tuple[Names, list[Hand]]]:
        """Hands whose streams have the same channels. Each lot must be learned before the next.

        The names are empty if a message has a single value.
        """
        if not self._paths:
            for _, state, _ in hands:
                if state:
                    self._keep_one(state.stream)
            if hands:
                yield (), list(hands)
            return
        while hands:
            lots: dict[Names, list[Hand]] = defaultdict(list)
            later = []
            for key, state, own in hands:
                names, taken, stop = self._next_run(state and state.stream, own, messages, refusals)
                if taken:
                    lots[names].append((key, state, taken))
                if stop < len(own):
                    later.append((key, state, own[stop:]))
            yield from lots.items()
            hands = later

    def _next_run(
        self,
        stream: Stream | None,
        own: Sequence[int],
        messages: Sequence[Message],
        refusals: dict[int, str],
    ) -> tuple[Names, list[int], int]:
        """The channels, the messages up to the next that brings a new one, and where that is."""
        held = [c.name for c in stream.channels if c.name and self._takes(c.name)] if stream else []
        names, stop = dict.fromkeys(held), len(own)
        taken: list[int] = []
        for at, i in enumerate(own):
            given = messages[i].channels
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
