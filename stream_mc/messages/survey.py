"""Noticing a configured field that no message has, which is most likely misspelt."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from stream_mc.config import Config
from stream_mc.config.kafka import ARRIVAL, MESSAGE_KEY, FieldSettings, is_wildcard
from stream_mc.messages.fields import ABSENT, Filter, as_text, find, members
from stream_mc.messages.reader import MAX_BYTES, Reader

ENOUGH = 1000
"""The messages that are looked at."""


class Survey:
    def __init__(self, config: Config) -> None:
        self.messages = 0
        fields, usual = config.kafka.fields, FieldSettings()
        self._reader, self._filter = Reader.of(fields, config), Filter(fields.conditions)
        self._unseen = dict.fromkeys(fields.conditions, "only")
        for name in ("key", "value", "values", "time", "inputs"):
            if (given := getattr(fields, name)) != getattr(usual, name):
                self._unseen |= dict.fromkeys([given] if isinstance(given, str) else given, name)
        if fields.with_defaults().channel_paths:
            self._unseen |= dict.fromkeys(config.forecast.limited_channels, "a limit")
        for path in ("", MESSAGE_KEY, ARRIVAL):
            self._unseen.pop(path, None)
        self._takes_none = bool(fields.only)

    def look_at(self, records: Iterable[Any]) -> None:
        for record in records:
            if self.messages >= ENOUGH or not (self._unseen or self._takes_none):
                return
            key, value = self._reader.parts_of(record)
            if value and len(value) <= MAX_BYTES:
                with suppress(ValueError):  # it is reported as a dead letter
                    self._note(self._reader.codec.value(value), key)

    def findings(self) -> list[str]:
        if not self.messages:
            return []
        none = f"none of {self.messages:,} messages" if self.messages > 1 else "no message"
        found = [f"{none} has the field {p!r}, which {n} names" for p, n in self._unseen.items()]
        return found + [f"{none} meets the conditions of only"] * self._takes_none

    def _note(self, body: Any, key: bytes | None) -> None:
        self.messages += 1
        for path in list(self._unseen):
            if members(body, path) if is_wildcard(path) else find(body, path) is not ABSENT:
                del self._unseen[path]
        if self._filter.takes(body, as_text(key and self._reader.codec.key(key))):
            self._takes_none = False
