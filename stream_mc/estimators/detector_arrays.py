"""The arrays behind a detector: how they grow with its channels, run, join and are saved."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats
from stream_mc.ensemble import memory
from stream_mc.estimators import episodes
from stream_mc.estimators.episodes import Episode, Name
from stream_mc.estimators.table import Table
from stream_mc.kernels import cycles
from stream_mc.kernels.compiler import pinned
from stream_mc.kernels.detector import (
    channel,
    evidence,
    levels,
    measures,
    ranges,
    rarity,
    relations,
)
from stream_mc.kernels.detector import model as kernels
from stream_mc.kernels.detector.evidence import NOTHING
from stream_mc.storage import Snapshot, expect

FIRST_SEARCH, RAREST_SEARCH = 512, 32_768
"""A cycle is sought whenever a channel has grown older by half, within these many samples."""
SHORTEST_PERIOD, SHORTEST_TIMETABLE = 2 * measures.WINDOW, 24
"""The measures see a shorter cycle as a shape. But one of whole samples, such as a day of hours,
is kept by a clock, so its phase can be trusted."""
SAME_PERIOD = 0.02
_PAST = measures.WINDOW, measures.PARTS


class DetectorArrays:
    """`watches`, `pasts` and `ranges` have a row for each of `names`. The table is shared."""

    MAX_CHANNELS = relations.MAX_CHANNELS

    def __init__(self, bytes_a_channel: int) -> None:
        self.names: list[Name] = []
        self.state = np.zeros(1, kernels.MACHINE)
        self.state["newest"], self.state["window"] = NOTHING, relations.FIRST_WINDOW
        self.watches = np.zeros(0, channel.WATCH)
        self.pasts = np.zeros((0, *_PAST))
        self.ranges = np.zeros((0, measures.MEASURES), ranges.RANGE)
        self.memories = np.zeros((0, len(memory.blank())))
        self.products = np.zeros((0, 0))
        self.table = Table(rarity.ROW, bytes_a_channel)
        self._bytes_a_channel, self._sensitivity = bytes_a_channel, 1.0

    @property
    def sensitivity(self) -> float:
        return self._sensitivity

    @sensitivity.setter
    def sensitivity(self, value: float) -> None:
        self._sensitivity = self.watches["sensitivity"] = value

    @property
    def position(self) -> int:
        return int(self.state["samples"][0] + self.state["missing"][0])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays)

    def admit(self, names: list[Name]) -> None:
        """Rename the channels, and add those that are more. Relations start a new, short window."""
        old, n, self.names = len(self.names), len(names), names
        if n == old:
            return
        watches = np.zeros(n - old, channel.WATCH)
        watches["number"], watches["leader"] = range(old, n), NOTHING
        watches["sensitivity"], watches["length"] = self.sensitivity, ranges.FIRST_LENGTH
        watches["scale"], watches["resolution"] = evidence.SMALLEST, np.inf
        watches["grace"], watches["next_search"] = channel.MAX_GRACE, FIRST_SEARCH
        usual = np.zeros((n - old, measures.MEASURES), ranges.RANGE)
        usual["lows"], usual["highs"] = np.inf, -np.inf
        self.watches = np.concatenate([self.watches, watches])
        self.ranges = np.concatenate([self.ranges, usual])
        self.pasts = np.concatenate([self.pasts, np.zeros((n - old, *_PAST))])
        self.memories = np.vstack([self.memories, *[memory.blank(self._capacity)] * (n - old)])
        self.products = np.zeros((n, n))
        self.state["window"], self.state["gathered"] = relations.FIRST_WINDOW, 0
        self.table.limit(n * self._bytes_a_channel, self._usefulness)

    def score(self, row: Floats) -> float:
        score = np.empty(1)
        _take()(*self._arrays, row, score, False)
        return float(score[0])

    def learn(self, rows: Floats, scores: Floats) -> list[tuple[int, Episode]]:
        """Fill `scores`. Gives each start and end of an episode, with the position that told it."""
        records = []
        while True:
            taken, needs_care = _take()(*self._arrays, rows, scores, True)
            if needs_care:
                records += [(self.position - 1, record) for record in self._after_row()]
            elif taken < len(rows):
                records += [(self.position, record) for record in self._before_row()]
            if taken == len(rows):
                return records
            rows, scores = rows[taken:], scores[taken:]

    def skip(self, n: int) -> None:
        self._grow_memories(n)
        kernels.skip(self.state, self.watches, self.ranges, self.memories, n)

    def open_episodes(self) -> list[Episode]:
        return [self._describe(leader, has_ended=False) for leader in self._leaders()]

    def latest_evidence(self) -> dict[int, int]:
        return dict(self.watches["episode"][["start", "last"]][self._leaders()].tolist())

    def absorb(self, machines: Mapping[Name, "DetectorArrays"]) -> None:
        """Fill an empty machine with single channels, whose last rows are taken as one moment."""
        learned = {name: machine for name, machine in machines.items() if machine.names}
        position = max(machine.position for machine in machines.values())
        self.state["samples"] = max(machine.state["samples"][0] for machine in machines.values())
        self.state["missing"] = position - self.state["samples"]
        self.state["alarms"] = sum(machine.state["alarms"] for machine in machines.values())
        self.admit(list(learned))
        self._grow_memories(max((int(m.watches["clock"][0]) for m in learned.values()), default=0))
        keys, rows, leaders = [self.table.keys], [self.table.used], dict[int, int]()
        for c, machine in enumerate(learned.values()):
            self.watches[c], self.pasts[c] = machine.watches[0], machine.pasts[0]
            self.ranges[c], watch = machine.ranges[0], self.watches[c]
            self.memories[c] = _grown(machine.memories[0], self._capacity)
            watch["number"], watch["sensitivity"] = c, self.sensitivity
            if watch["leader"] != NOTHING:
                for moment in "start", "last", "until":
                    watch["episode"][moment] += position - machine.position
                watch["leader"] = leaders.setdefault(watch["episode"]["start"], c)
            keys.append(machine.table.keys | c << rarity.CHANNEL_SHIFT)
            rows.append(machine.table.used)
        evicted = np.array(sum(machine.table.evicted for machine in machines.values()))
        counts = {"keys": np.concatenate(keys), "rows": np.concatenate(rows), "evicted": evicted}
        self.table.restore(Snapshot("", 0, arrays=counts))

    def arrays(self) -> dict[str, NDArray[Any]]:
        names = "state", "watches", "pasts", "ranges", "memories", "products"
        return {name: getattr(self, name) for name in names} | self.table.arrays()

    def restore(self, snapshot: Snapshot, names: list[Name]) -> None:
        n = len(names)
        expect(len(set(names)) == n <= self.MAX_CHANNELS, "its channels are invalid")
        self.admit(names)
        self.state = snapshot.array("state", kernels.MACHINE, 1)
        self.watches = watches = snapshot.array("watches", channel.WATCH, n)
        self.pasts = snapshot.array("pasts", np.float64, n, *_PAST)
        self.ranges = snapshot.array("ranges", ranges.RANGE, n, measures.MEASURES)
        self.memories = snapshot.array("memories", np.float64, n, None)
        memory.checked(np.empty(self.memories.shape[1]), kernels.CAPACITY)
        self.products = snapshot.array("products", np.float64, n, n)
        self.table.restore(snapshot)
        for what, values, low, stop in [
            ("block", watches["block"], 0, ranges.BLOCKS),
            ("episode", np.r_[watches["leader"], self.state["newest"]], NOTHING, n),
            ("alarm", self.state["raised"], 0, 1 + (self.state["newest"] != NOTHING)),
            ("evidence", watches["finding"]["measure"], 0, len(evidence.NAMES)),
            ("relation", watches["relation"]["size"], 0, min(relations.MAX_PARTNERS + 1, n)),
            ("partner", watches["relation"]["partners"], 0, n),
            ("position", np.r_[self.state["samples"], self.state["missing"]], 0, 2**62),
            ("start", watches["episode"]["start"], 0, self.position + 1),
            ("clock", watches["clock"], 0, kernels.MAX_COUNT + 2**61),
            ("period", watches["period"], 0, 2**40),
            ("count", self.table.keys >> rarity.CHANNEL_SHIFT, 0, n),
        ]:
            expect(((low <= values) & (values < stop)).all(), f"its {what} is out of range")
        expect((watches["number"] == np.arange(n)).all(), "its channels are out of order")
        leaders = [c for c in (*watches["leader"], *self.state["newest"]) if c != NOTHING]
        expect((watches["leader"][leaders] == leaders).all(), "an episode has no leader")
        expect((watches["sensitivity"] == self.sensitivity).all(), "it has two sensitivities")

    @property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        own = self.state, self.watches, self.pasts, self.ranges, self.memories, self.products
        return *own, self.table.index, self.table.rows

    @property
    def _capacity(self) -> int:
        return memory.capacity(self.memories.T)

    def _before_row(self) -> list[Episode]:
        """Make room for a row, and end the episodes that are over by then."""
        self._grow_memories(1)
        if len(self.table.rows) - len(self.table) < (needed := measures.TABLES * len(self.names)):
            self.table.make_room(needed, self._usefulness)
        ended = []
        for leader in self._leaders():
            if self.watches[leader]["episode"]["until"] <= self.position:
                ended.append(self._describe(leader, has_ended=True))
                for leaders in self.watches["leader"], self.state["newest"]:
                    leaders[leaders == leader] = NOTHING
        return ended

    def _after_row(self) -> list[Episode]:
        """Seek the cycles that are due, and give the episode that the row started."""
        for c in np.flatnonzero(self.watches["samples"] >= self.watches["next_search"]).tolist():
            self._seek_cycle(c)
        return self.open_episodes()[-1:] if self.state["raised"][0] else []

    def _grow_memories(self, needed: int) -> None:
        now = max(self.watches["clock"].tolist(), default=0)
        while self.names and memory.room(self.memories[0], now, kernels.CAPACITY) < needed:
            self.memories = np.array([memory.grown(kept) for kept in self.memories])

    def _seek_cycle(self, c: int) -> None:
        """Follow the longest cycle that the channel's memory shows. A new one needs a new chart."""
        watch = self.watches[c]
        period = max(cycles.find(self.memories[c], int(watch["clock"])))
        if period < (SHORTEST_TIMETABLE if period.is_integer() else SHORTEST_PERIOD):
            period = 0.0
        watch["next_search"] = watch["samples"] + min(watch["samples"] // 2, RAREST_SEARCH)
        if abs(period - watch["period"]) > SAME_PERIOD * period:
            watch["untimely"] = np.zeros((), levels.CHART)
        watch["period"] = period

    def _leaders(self) -> list[int]:
        """The channels that hold an episode, oldest first."""
        leaders: list[int] = np.flatnonzero(
            self.watches["leader"] == self.watches["number"]
        ).tolist()
        return sorted(leaders, key=lambda c: self.watches[c]["episode"]["start"])

    def _describe(self, leader: int, has_ended: bool) -> Episode:
        return episodes.describe(self.watches, self.names, leader, has_ended)

    def _usefulness(self) -> Floats:
        rows, owners = self.table.used, self.table.keys >> rarity.CHANNEL_SHIFT
        age = self.watches["learned"][owners] - rows["visited"]
        worth: Floats = rows["count"] / (rarity.FADE + age)
        return worth


def _grown(kept: Floats, capacity: int) -> Floats:
    while memory.capacity(kept) < capacity:
        kept = memory.grown(kept)
    return kept


@cache
def _take() -> Callable[..., tuple[int, bool]]:
    return pinned(kernels.take, *DetectorArrays(2**20)._arrays, np.empty((2, 2)), np.empty(2), True)
