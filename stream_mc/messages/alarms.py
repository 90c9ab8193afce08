"""The records of the alarms topic, and the episodes of a partition that they have left open."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from stream_mc._common.durations import roughly
from stream_mc._common.printing import decoded
from stream_mc.config.kafka import FieldSettings
from stream_mc.messages.reader import Message
from stream_mc.messages.silence import Pulse, Pulses, Silence
from stream_mc.stream import Episode
from stream_mc.stream.engine import Round

NAMED_CHANNELS = 10
SILENCE = -1
"""Stands for the start of a silence among those of a detector's episodes."""


class Alarm(msgspec.Struct, gc=False, kw_only=True):
    """A message of the alarms topic. Each has every field, so that it fits a table."""

    key: str
    id: str
    event: Literal["start", "end"] = "start"
    sentence: str
    evidence: str
    channel: str | None = None
    channels: str | None = None
    start_time: float
    end_time: float | None = None
    peak_score: float | None = None
    seen: float | None
    usual_low: float | None
    usual_high: float | None
    partition: int
    offset: int
    outcome: Literal["recovered", "accepted", "unwatched"] | None = None
    worst_time: float | None = None
    lag: int | None = None


class AlarmState(msgspec.Struct):
    """What the manifest holds."""

    open: list[tuple[bytes, int, Alarm]] = []
    """Each episode's key, its start as the detector counts, and its first record."""
    pulses: Pulses = msgspec.field(default_factory=Pulses)


class AlarmRecords:
    """An end is written only for a start, and each start gets its end."""

    def __init__(
        self,
        saved: AlarmState,
        partition: int,
        fields: FieldSettings,
        limit: float | None,
        max_keys: int,
    ) -> None:
        """`limit` is that of `Silence`, or 0 if silence raises no alarm."""
        self.open = {(key, start): alarm for key, start, alarm in saved.open}
        self._partition, self._minds_silence = partition, limit != 0
        self._field = str(fields.with_defaults().value) or "value"
        pulses = saved.pulses if self._minds_silence else Pulses()
        self._silence = Silence(pulses, limit, 2 * max_keys)
        self._news: list[tuple[bytes, Alarm]] = []

    def saved(self) -> AlarmState:
        return AlarmState([(*at, alarm) for at, alarm in self.open.items()], self._silence.saved())

    def keys(self) -> list[bytes]:
        """Those that are in an episode, from the one that has been so for longest."""
        return list(dict.fromkeys(key for key, _ in self.open))

    def take_news(self) -> list[tuple[bytes, Alarm]]:
        """The records since the last call, with their keys, in the order of the input."""
        news, self._news = self._news, []
        return sorted(news, key=lambda pair: pair[1].offset)

    def hear(self, messages: Sequence[Message]) -> None:
        for message in messages if self._minds_silence else ():
            for pulse in self._silence.hear(message.key, message.time):
                if pulse.is_silent:
                    self._start(pulse.key, SILENCE, self._of_silence(pulse, message), message)
                elif first := self.open.get((pulse.key, SILENCE)):
                    away = self._silence.now - pulse.heard
                    words = f"messages came again after {roughly(away)}"
                    last = replace(first, sentence=words, seen=away, outcome="recovered")
                    self._end(pulse.key, SILENCE, last, message)

    def follow(self, done: Round[bytes, Any], messages: Sequence[Message]) -> None:
        """Take the episodes of a round, whose messages these are, in the order of its rows."""
        for change in done.results.changes:
            episode = change.episode
            message = messages[bisect_right(done.results.ends, change.row)]
            alarm = self._of_episode(episode, message)
            if episode.end is None:
                self._start(message.key, episode.start, alarm, message)
            else:
                self._end(message.key, episode.start, alarm, message, episode.end_time)

    def review(self, states: Mapping[bytes, Any], message: Message) -> None:
        """End what nothing watches any more, since its key or its detector has gone."""
        for key, start in list(self.open):
            if start == SILENCE:
                is_watched = self._silence.is_silent(key)
            else:
                is_watched = key in states and start in states[key].stream.episode_times.moments
            if not is_watched:
                self._give_up(key, start, message)

    def _start(self, key: bytes, start: int, alarm: Alarm, message: Message) -> None:
        self._give_up(key, start, message)
        self.open[key, start] = alarm
        self._news.append((key, alarm))

    def _end(
        self, key: bytes, start: int, alarm: Alarm, message: Message, time: float | None = None
    ) -> None:
        if first := self.open.pop((key, start), None):
            times = {"start_time": first.start_time, "end_time": _or(time, message.time)}
            last = replace(alarm, id=first.id, event="end", offset=message.offset, **times)
            self._news.append((key, last))

    def _give_up(self, key: bytes, start: int, message: Message) -> None:
        if first := self.open.get((key, start)):
            words = f"no longer watched: {first.sentence}"
            self._end(key, start, replace(first, sentence=words, outcome="unwatched"), message)

    def _of_episode(self, episode: Episode, message: Message) -> Alarm:
        sentence, channels = episode.sentence, list(map(str, episode.channels[:NAMED_CHANNELS]))
        if not message.channels:  # the detector calls it "value", so that a field can be renamed
            sentence, channels = sentence.replace("value", self._field, 1), [self._field]
        return Alarm(
            key=decoded(message.key),
            id=f"{self._partition}-{message.offset}-{episode.start}",
            sentence=sentence,
            evidence=episode.evidence,
            channel=channels[0],
            channels=",".join(channels),
            start_time=_or(episode.start_time, message.time),
            peak_score=episode.peak_score,
            seen=episode.seen,
            usual_low=episode.usual[0],
            usual_high=episode.usual[1],
            partition=self._partition,
            offset=message.offset,
            outcome=episode.outcome,
            worst_time=episode.worst_time,
            lag=episode.lag,
        )

    def _of_silence(self, pulse: Pulse, message: Message) -> Alarm:
        away, allowed = self._silence.now - pulse.heard, self._silence.allowed(pulse)
        key = decoded(pulse.key)
        return Alarm(
            key=key,
            id=f"{self._partition}-{message.offset}-{key}",
            sentence=f"no message for {roughly(away)}; up to {roughly(allowed)} is allowed",
            evidence="silence",
            start_time=pulse.time,
            seen=away,
            usual_low=0.0,
            usual_high=allowed,
            partition=self._partition,
            offset=message.offset,
        )


def _or(time: float | None, otherwise: float) -> float:
    return otherwise if time is None else time
