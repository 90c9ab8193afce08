"""Batches to results, with a stream for each key. Every source of samples goes through here."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import accumulate
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from stream_mc._common.arrays import Ints
from stream_mc._common.keyed import Assignment, Keyed
from stream_mc.config.stream import ForecastSettings
from stream_mc.stream.batch import Batch, Results
from stream_mc.stream.stream import Map, Stream


class KeyState(Protocol):
    """A key's stream, with whatever else its source keeps for the key."""

    stream: Stream


Key = TypeVar("Key", bound=Hashable)
State = TypeVar("State", bound=KeyState)


@dataclass(slots=True)
class Group(Generic[Key, State]):
    key: Key
    state: State | None
    """None if there was no room for the key. Its rows then have no predictions."""
    messages: list[int]
    """Their positions in the batch that was given."""
    rows: slice
    """Their rows in the results."""


@dataclass(slots=True)
class Round(Generic[Key, State]):
    """The results of consecutive messages, sorted into a group for each key."""

    results: Results
    groups: list[Group[Key, State]]
    rows: Ints
    """For each row of the results, its row in the batch that was given."""


class Engine(Generic[Key, State]):
    """
    >>> from types import SimpleNamespace
    >>> from stream_mc.config import Config
    >>> start = lambda key: SimpleNamespace(stream=Stream.from_config(Config()))
    >>> engine = Engine(start, ForecastSettings(), max_keys=10, alarms=False)
    >>> (done,) = engine.process(Batch(np.array([[1.0, 5.0, 1.0, 5.0]]), keys="abab"))
    >>> done.rows, done.results.predictions(0).point
    (array([0, 2, 1, 3]), array([nan,  1., nan,  5.]))
    """

    def __init__(
        self,
        start: Callable[[Key], State],
        forecast: ForecastSettings,
        *,
        max_keys: int,
        alarms: bool,
        zone: tzinfo | None = None,
        holidays: str | None = None,
        on_evict: Callable[[Key, State], None] | None = None,
    ) -> None:
        self.states: Keyed[Key, State] = Keyed(None, max_keys, on_evict)
        self._start = start
        self._asked = forecast.quantiles, forecast.horizon, alarms, forecast.limits, zone, holidays

    def process(self, batch: Batch, spread: Map = map) -> Iterator[Round[Key, State]]:
        """Predict and learn a batch. It is one round, unless it has over `max_keys` keys.

        Without keys, all rows have the key "". `spread` runs the channels of a key.
        """
        keys: Any = batch.keys
        if keys is not None:
            for assigned in self.states.assign(keys, self._start):
                yield self.run(batch, assigned, spread)
            return
        key: Any = ""
        state, results = self.states.admit(key, self._start), Results(batch, *self._asked)
        if state:
            state.stream.advance(results, 0, len(batch), spread)
        results.finish()
        yield Round(results, [Group(key, state, [], slice(None))], np.arange(len(batch)))

    def run(
        self,
        batch: Batch,
        assigned: Iterable[Assignment[Key, State]],
        spread: Map = map,
    ) -> Round[Key, State]:
        """Give each state its messages, without counting that as a use of its key."""
        assigned = list(assigned)
        grouped, rows = batch.take(np.array([i for *_, own in assigned for i in own], np.int64))
        results, groups, start = Results(grouped, *self._asked), [], 0
        counts = accumulate(len(own) for *_, own in assigned)
        for (key, state, own), count in zip(assigned, counts, strict=True):
            stop = results.ends[count - 1] if results.ends else count
            if state:
                state.stream.advance(results, start, stop, spread)
            elif isinstance(results.horizon, str):
                results.make_room(start, stop, 1)
            groups.append(Group(key, state, own, slice(start, stop)))
            start = stop
        results.finish()
        return Round(results, groups, rows)
