"""What other threads may ask of live keys: their state, forecasts, samples and incidents."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import nlargest
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from stream_mc._common.arrays import is_present
from stream_mc._common.printing import decoded
from stream_mc.config import Config
from stream_mc.config.horizon import MAX_STEPS, TooFarError, horizon_steps
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.batches import SINGLE
from stream_mc.messages.partition import Partition
from stream_mc.messages.recent import TIME, Recent
from stream_mc.messages.responder import KeyState
from stream_mc.stream import Forecast, Stream
from stream_mc.stream.kinds import Limits

Answer = TypeVar("Answer")

ENDED_INCIDENTS = 1000
LATEST_ROWS = 16
"""A channel's latest value is sought among so many rows."""
MOST_FORECAST_VALUES = 10 * MAX_STEPS
"""For all of a key's channels together, since samples wait meanwhile."""


class UnknownKeyError(LookupError):
    pass


@dataclass(slots=True)
class KeyView:
    """A copy of what a key shows."""

    name: str
    channels: list[str]
    samples_seen: int
    recent: Recent
    incidents: list[Alarm]
    """The starts of those that are open."""
    muted_until: float | None
    utc_offset: float | None
    """None if its times have no zone."""

    def latest(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each channel's latest sample, with what was predicted of it."""
        rows = self.recent.rows()
        for c, name in enumerate(self.channels):
            values, made = self.recent.channel(rows, c)
            for i in np.flatnonzero(is_present(values))[-1:].tolist():
                columns = values, made.point, made.lower, made.upper
                own = zip(("value", "prediction", "lower", "upper"), columns, strict=True)
                chance = self.recent.chances.get(c)
                yield name, {field: column.item(i) for field, column in own} | {"chance": chance}

    def listed(self) -> dict[str, Any]:
        times = self.recent.rows()[:, TIME]
        return {
            "key": self.name,
            "samples_seen": self.samples_seen,
            "time": times.item(-1) if len(times) else None,
            "values": {name: own["value"] for name, own in self.latest()},
            "score": self.recent.score,
            "sentence": self.incidents[-1].sentence if self.incidents else None,
            "muted_until": self.muted_until,
        }


class Board:
    """The partitions' owner holds `lock` while it changes them, or overrides `ask`."""

    def __init__(self, config: Config) -> None:
        self.config, self.lock = config, threading.Lock()
        self.partitions: Mapping[int, Partition] = {}
        self.trouble: str | None = "it is starting"
        """Why it takes no samples now."""
        self._ended: dict[str, Alarm] = {}

    def ask(self, question: Callable[[], Answer]) -> Answer:
        with self.lock:
            return question()

    def note(self, alarms: Iterable[Alarm]) -> None:
        """For the partitions' owner, as it changes them."""
        self._ended |= {alarm.id: alarm for alarm in alarms if alarm.event == "end"}
        for oldest in list(islice(self._ended, max(len(self._ended) - ENDED_INCIDENTS, 0))):
            del self._ended[oldest]

    def keys(self, search: str = "", most: int | None = None) -> tuple[list[KeyView], int]:
        """The worst of those whose name has `search` in it, and how many have."""

        def question() -> tuple[list[KeyView], int]:
            incidents, wanted = self._open(), search.casefold()
            found = [
                (key, state)
                for partition in self.partitions.values()
                for key, state in partition.models.items()
                if wanted in decoded(key).casefold()
            ]
            found.sort(key=lambda own: own[0])
            worst = nlargest(
                most or len(found), found, lambda own: _gravity(own[1], incidents.get(own[0]))
            )
            return [self._view(*own, incidents, LATEST_ROWS) for own in worst], len(found)

        return self.ask(question)

    def incidents(self) -> list[Alarm]:
        """The latest record of each. Open ones come first, and then the latest to end."""

        def question() -> list[Alarm]:
            starts = [alarm for own in self._open().values() for alarm in own]
            latest = nlargest(ENDED_INCIDENTS, starts, lambda a: a.start_time)
            return [*latest, *reversed(self._ended.values())]

        return self.ask(question)

    def key(self, name: str, rows: int) -> KeyView:
        return self.ask(lambda: self._view(*self._find(name), self._open(), rows))

    def forecasts(
        self, name: str, horizon: int | str | None, channel: str | None = None
    ) -> dict[str, Forecast]:
        """For one of a key's channels, or all. The horizon is by default that of the settings."""

        def question() -> dict[str, Forecast]:
            stream, config = self._find(name)[1].stream, self.config
            names, steps = self._channels(stream), self._steps(stream, horizon)
            if channel not in (None, *names):
                raise ValueError(f"{name!r} has no channel {channel!r}, only {names}")
            if not channel and steps * len(names) > MOST_FORECAST_VALUES:
                raise ValueError("that is too far for all the channels at once: ask for one")
            quantiles = config.forecast.quantiles
            zone, holidays = config.time.tzinfo, config.time.holidays
            return {
                own: stream.forecast(steps, quantiles, c, None, self.limits(own), zone, 0, holidays)
                for c, own in enumerate(names)
                if channel in (None, own)
            }

        return self.ask(question)

    def limits(self, channel: str) -> Limits | None:
        return self.config.forecast.calling(self.config.kafka.fields.single, SINGLE).limits(channel)

    def _steps(self, stream: Stream, horizon: int | str | None) -> int:
        asked, (step, skips_weekends) = self.config.forecast, stream.grid
        if stream.is_categorical and horizon not in (None, 1):
            raise ValueError("a classifier predicts one label ahead, so it takes no horizon")
        if isinstance(horizon, str) and not step:
            raise ValueError("the key's times show no step, so give the horizon in samples")
        if asked.looks_far and (step or isinstance(asked.horizon, int)):
            horizon = horizon or asked.horizon
        try:
            return 1 if stream.is_categorical else horizon_steps(horizon, step, skips_weekends)
        except TooFarError as error:
            raise ValueError(error.rule) from None

    def _channels(self, stream: Stream) -> list[str]:
        return [channel.name or SINGLE for channel in stream.channels]

    def _find(self, name: str) -> tuple[bytes, KeyState]:
        for models in (partition.models for partition in self.partitions.values()):
            if name.encode() in models:
                return name.encode(), models[name.encode()]
            for key in models:  # one that is not UTF-8 is shown spelt out
                if decoded(key) == name:
                    return key, models[key]
        raise UnknownKeyError(f"there is no key {name!r}")

    def _open(self) -> dict[bytes, list[Alarm]]:
        incidents: dict[bytes, list[Alarm]] = {}
        for partition in self.partitions.values():
            for (key, _), alarm in partition.alarms.open.items():
                incidents.setdefault(key, []).append(alarm)
        return incidents

    def _view(
        self, key: bytes, state: KeyState, incidents: Mapping[bytes, list[Alarm]], rows: int
    ) -> KeyView:
        stream, clock = state.stream, state.stream.clock.state
        return KeyView(
            decoded(key),
            self._channels(stream),
            max(channel.model.n_samples for channel in stream.channels),
            state.recent.tail(rows),
            incidents.get(key, []),
            stream.muted_until,
            float(clock["offset"]) if clock["has_offset"] or not clock["has_begun"] else None,
        )


def _gravity(state: KeyState, incidents: list[Alarm] | None) -> tuple[bool, float]:
    """An open incident's score or else, coarsely so that a list keeps still, the latest one."""
    if incidents:
        return state.stream.muted_until is None, 1 + max(own.peak_score or 1 for own in incidents)
    return False, state.recent.score // 0.25 / 4
