"""The records of the alarms topic, and the episodes of a partition that they have left open."""

import zlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_mc._common.arrays import Floats
from stream_mc._common.durations import roughly
from stream_mc._common.printing import decoded, printable
from stream_mc.config.kafka import FieldSettings
from stream_mc.config.stream import ForecastSettings
from stream_mc.messages.reader import Message
from stream_mc.messages.silence import Pulse, Pulses, Silence
from stream_mc.stream import Episode
from stream_mc.stream.engine import Round

NAMED_CHANNELS = 10
SILENCE = -1
"""Stands for the start of a silence among those of a detector's episodes. Limits have less."""
FEWEST_FOR_CHANCE = 32
"""A younger model's chance of passing a limit says more of its ignorance than of the signal."""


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
    expected_time: float | None = None


class AlarmState(msgspec.Struct):
    """What the manifest holds."""

    open: list[tuple[bytes, int, Alarm]] = []
    """Each episode's key, its start as the detector counts, and its first record."""
    pulses: Pulses = msgspec.field(default_factory=Pulses)
    muted: list[tuple[bytes, float]] = []
    """The keys whose silence is no alarm, and until when."""


class AlarmRecords:
    """An end is written only for a start, and each start gets its end."""

    def __init__(
        self,
        saved: AlarmState,
        partition: int,
        fields: FieldSettings,
        limit: float | None,
        max_keys: int,
        forecast: ForecastSettings,
    ) -> None:
        """`limit` is that of `Silence`, or 0 if silence raises no alarm."""
        self.open = {(key, start): alarm for key, start, alarm in saved.open}
        self._partition, self._minds_silence = partition, limit != 0
        self._field = fields.single
        pulses = saved.pulses if self._minds_silence else Pulses()
        self._silence = Silence(pulses, limit, 2 * max_keys)
        self._muted, self._forecast = dict(saved.muted), forecast
        self._news: list[tuple[bytes, Alarm]] = []

    def saved(self) -> AlarmState:
        episodes = [(*at, alarm) for at, alarm in self.open.items()]
        return AlarmState(episodes, self._silence.saved(), list(self._muted.items()))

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
                    self._note_silence(pulse, message)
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
        for c in done.results.limits if self._forecast.alarm_chance else ():
            self._follow_chances(done, c, messages)

    def obey(self, message: Message, accepted: Sequence[tuple[int, Episode]]) -> None:
        """Take a command, with the episodes that it has ended."""
        assert message.command
        key, name, now = message.key, message.command.name, message.arrival
        self._muted = {own: until for own, until in self._muted.items() if until > now}
        if name == "tick":
            for pulse in self._silence.tick(message.command.seconds):
                self._note_silence(pulse, message)
        elif name == "accept":
            for start, episode in accepted:
                if first := self.open.get((key, start)):
                    alarm = self._of_episode(episode, message, first.channel)
                    self._end(key, start, alarm, message, episode.end_time)
            if first := self.open.get((key, SILENCE)):
                words = f"{first.sentence}. It is now taken as the new normal"
                self._end(key, SILENCE, replace(first, sentence=words, outcome="accepted"), message)
        else:
            self._muted[key] = now + message.command.seconds
        if name == "reset":
            self._silence.forget(key)
            for own, start in list(self.open):
                if own == key:
                    self._give_up(key, start, message)

    def review(self, states: Mapping[bytes, Any], message: Message) -> None:
        """End what nothing watches any more, since its key or its detector has gone."""
        for key, start in list(self.open):
            if start == SILENCE:
                is_watched = self._silence.is_silent(key)
            elif start < SILENCE:
                has_limit = self._forecast.limits(self.open[key, start].channel or "")
                is_watched = bool(key in states and self._forecast.alarm_chance and has_limit)
            else:
                is_watched = key in states and start in states[key].stream.episode_times.moments
            if not is_watched:
                self._give_up(key, start, message)

    def _note_silence(self, pulse: Pulse, message: Message) -> None:
        if self._muted.get(pulse.key, -np.inf) > message.arrival:
            self._silence.excuse(pulse)
        else:
            self._start(pulse.key, SILENCE, self._of_silence(pulse, message), message)

    def _follow_chances(self, done: Round[bytes, Any], c: int, messages: Sequence[Message]) -> None:
        """An episode starts at `alarm_chance`, and ends below half of that."""
        results, threshold = done.results, self._forecast.alarm_chance or 1
        name = results.batch.channels[c] if messages[0].channels else self._field
        start = SILENCE - 1 - zlib.crc32(name.encode())
        for group in done.groups:
            for m in (
                group.messages if group.state and group.state.stream.muted_until is None else ()
            ):
                slot, first = results.slots[results.origins[m]], self.open.get((group.key, start))
                at, message = slice(slot, slot + results.reach[m]), messages[m]
                chance = float((chances := results.chances[c, at])[-1])
                if first and chance < threshold / 2:
                    words = f"the chance that {printable(name)} passes its limit is {chance:.0%}"
                    last = replace(first, sentence=f"{words} again", outcome="recovered")
                    self._end(group.key, start, last, message)
                elif not first and chance >= threshold and results.seen[c, m] >= FEWEST_FOR_CHANCE:
                    alarm = self._of_chance(name, chances, results.due[at], message)
                    self._start(group.key, start, alarm, message)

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

    def _of_episode(self, episode: Episode, message: Message, blamed: str | None = None) -> Alarm:
        """A command has no channels, so it goes by the one that the episode's start `blamed`."""
        sentence, channels = episode.sentence, list(map(str, episode.channels[:NAMED_CHANNELS]))
        if not message.channels and blamed in (None, self._field):
            # The detector calls it "value", so that a field can be renamed.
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

    def _of_chance(self, name: str, chances: Floats, times: Floats, message: Message) -> Alarm:
        """The expected time is the median, among the futures that pass the limit."""
        above, below = self._forecast.limits(name) or (None, None)
        sides = [("rising above", above), ("falling below", below)]
        passing = " or ".join(f"{side} {at:,.10g}" for side, at in sides if at is not None)
        step = int(np.argmax(chances >= chances[-1] / 2))
        expected, last = (
            roughly(times[i] - message.time) if times[i] > message.time else f"{i + 1:,} samples"
            for i in (step, len(times) - 1)
        )
        return Alarm(
            key=decoded(message.key),
            id=f"{self._partition}-{message.offset}-limit-{name}",
            sentence=f"{printable(name)} has a chance of {chances[-1]:.0%} of {passing} within "
            f"{last}, most likely in about {expected}",
            evidence="limit",
            channel=name,
            channels=name,
            start_time=message.time,
            seen=float(chances[-1]),
            usual_low=below,
            usual_high=above,
            partition=self._partition,
            offset=message.offset,
            expected_time=None if np.isnan(times[step]) else float(times[step]),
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
