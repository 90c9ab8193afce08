"""The arrays behind a detector: how they grow with its channels, run, join and are saved."""

import struct
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Singles
from stream_mc.ensemble import memory
from stream_mc.estimators import episodes, sentences
from stream_mc.estimators.episodes import Episode, Name
from stream_mc.kernels import cycles
from stream_mc.kernels.compiler import pinned
from stream_mc.kernels.detector import channel, kinds, layout, relations, search
from stream_mc.kernels.detector import model as kernels
from stream_mc.kernels.detector.kinds import NOTHING
from stream_mc.kernels.detector.layout import LASTING, WINDOW
from stream_mc.kernels.detector.measures import RECURRING
from stream_mc.kernels.detector.model import EXTRAS, MAX_COUNT
from stream_mc.kernels.memory import pass_over
from stream_mc.storage import Snapshot, expect

CAPACITY = 2 * layout.SPAN
"""Of a channel's memory, once it is grown."""
SHORTEST_TIMETABLE = 24
"""The searches see a cycle of under two windows as a shape. But one of whole samples, such as a
day of hours, is kept by a clock, so its phase can be trusted."""
SAME_PERIOD = 0.02
_SAVED = "state", "watches", "rings", "memories", "products"


class DetectorArrays:
    """All but `state` have a row for each of `names`. A row of samples has EXTRAS more columns."""

    MAX_CHANNELS = relations.MAX_CHANNELS

    def __init__(self, bytes_a_channel: int) -> None:
        self.names: list[Name] = []
        self.sensitivity = 1.0
        self.freeze_after: int | None = None
        self.state = np.zeros(1, layout.STATE)
        self.state["newest"], self.state["window"] = NOTHING, relations.FIRST_WINDOW
        self.watches = np.zeros(0, layout.WATCH)
        self.rings = _blank_rings(0, memory.FIRST_CAPACITY)
        self.memories = np.zeros((0, len(memory.blank())))
        self.products = np.zeros((0, 0))
        self._largest, self._due = _largest_capacity(bytes_a_channel), 0
        self._row, self._score, self._packing = np.full((1, EXTRAS), np.nan), np.empty(1), ""

    @property
    def position(self) -> int:
        return int(self.state["samples"][0] + self.state["missing"][0])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    def admit(self, names: list[Name]) -> None:
        """Rename the channels, and add those that are more. Relations start a new, short window."""
        old, n, self.names = len(self.names), len(names), names
        if n == old:
            return
        watches = np.zeros(n - old, layout.WATCH)
        watches["number"], watches["leader"] = range(old, n), NOTHING
        watches["resolution"], watches["next_search"], watches["waiting"] = np.inf, LASTING, np.nan
        self.watches = np.concatenate([self.watches, watches])
        self.rings = np.concatenate([self.rings, _blank_rings(n - old, self._capacity)])
        self.memories = np.vstack([self.memories, *[memory.blank(self._capacity)] * (n - old)])
        self.products = np.zeros((n, n))
        self._row, self._packing = np.full((1, n + EXTRAS), np.nan), f"{n}d"
        self.state["window"], self.state["gathered"] = relations.FIRST_WINDOW, 0
        self._prepare()

    def take(self, rows: Floats, scores: Floats, learning: bool) -> tuple[int, bool]:
        return _take()(
            self.state,
            self.watches,
            self.rings,
            self.memories,
            self.products,
            self.sensitivity,
            self._due,
            rows,
            scores,
            learning,
        )

    def learn(self, rows: Floats, scores: Floats) -> list[tuple[int, Episode]]:
        """Fill `scores`. Gives each start and end of an episode, with the position that told it."""
        records = []
        while True:
            taken, needs_care = self.take(rows, scores, True)
            if needs_care:
                records += [(self.position - 1, record) for record in self._after_row()]
            elif taken < len(rows):
                records += [(self.position, record) for record in self._before_row()]
            if taken == len(rows):
                return records
            rows, scores = rows[taken:], scores[taken:]

    def learn_numbers(self, values: Iterable[Any]) -> bool:
        """Learn a row with no extras, and at little cost. False if it is not all numbers."""
        row, score = self._row, self._score
        try:
            struct.pack_into(self._packing, row, 0, *values)  # type: ignore[arg-type]
        except (struct.error, OverflowError):
            return False
        taken, needs_care = self.take(row, score, True)
        if needs_care:
            self._after_row()
        elif not taken:
            self.learn(row, score)
        return True

    def skip(self, n: int, is_planned: bool = False) -> None:
        if n:
            self._prepare(n)
            kernels.skip(self.state, self.watches, self.rings, self.memories, n, is_planned)
            self._prepare()

    def accept(self) -> list[Episode]:
        """End every episode. A sensor may rest where it is stuck, and stay away if it is."""
        for c in np.flatnonzero(self.watches["leader"] != NOTHING):
            watch = self.watches[c]
            watch["episode"]["is_accepted"], watch["episode"]["restless"] = 1, 0
            if watch["is_stuck"]:
                watch["rest"], watch["rests"] = watch["recent"]["last"], RECURRING
            if watch["gap"]:
                watch["ranges"][kinds.MISSING]["age"] = 0
            channel.accept(watch, self.rings[c])
        self.state["raised"] = 0
        return self._before_row()

    def slip(self, n: int, unmoved: Collection[Name]) -> None:
        """Move the channels' cycles on, or have them wait."""
        self._prepare(max(n, 1))
        for name, watch, kept in zip(self.names, self.watches, self.memories, strict=True):
            if name not in unmoved:
                pass_over(kept, int(watch["clock"]), max(n, 0))
                watch["clock" if n > 0 else "repeated"] += abs(n)
        self._prepare()

    def set_freeze(self, after: int | None) -> None:
        """What is frozen thaws, unless it would be frozen by now anyway."""
        self.freeze_after = after
        if after is None or after > self.state["samples"][0]:
            self.watches["searches"]["tile"] = 0
        self._prepare()

    def open_episodes(self) -> list[Episode]:
        return [self._describe(leader, has_ended=False) for leader in self._leaders()]

    def marks(self) -> set[int]:
        members = self.watches[["first", "worst"]][self.watches["leader"] != NOTHING]
        led = self.watches["episode"][self._leaders()]
        places = members["first"]["position"], members["worst"]["position"]
        return set(np.concatenate([*places, led["start"], led["last"]]).tolist())

    def recall(self, name: Name, start: int, stop: int) -> Floats:
        """A channel's samples between these positions, with NaN for those that it has no more."""
        c = self.names.index(name)
        now, ring = int(self.watches["clock"][c]), memory.ring(self.memories[c], 0)
        back = self.position - np.arange(start, stop)
        is_kept = (back > 0) & (back <= min(now, len(ring)))
        return np.where(is_kept, ring[(now - back) % len(ring)], np.nan)

    def absorb(self, machines: Mapping[Name, "DetectorArrays"]) -> None:
        """Fill an empty machine with single channels, whose last rows are taken as one moment."""
        learned = {name: machine for name, machine in machines.items() if machine.names}
        position = max(machine.position for machine in machines.values())
        self.state["samples"] = max(machine.state["samples"][0] for machine in machines.values())
        self.state["missing"] = position - self.state["samples"]
        self.state["alarms"] = sum(machine.state["alarms"] for machine in machines.values())
        self.state["is_stopped"] = all(m.state["is_stopped"][0] for m in machines.values())
        self.admit(list(learned))
        self._resize(max((machine._capacity for machine in learned.values()), default=0))
        leaders: dict[int, int] = {}
        for c, machine in enumerate(learned.values()):
            watch, later = self.watches[c : c + 1], position - machine.position
            watch[:] = machine.watches
            self.rings[c] = _resized(machine.rings, watch["searches"]["turn"], self._capacity)[0]
            self.memories[c] = memory.resized(
                machine.memories[0], watch["clock"][0], self._capacity
            )
            watch["number"] = c
            if watch["leader"] != NOTHING:
                episode = watch["episode"]
                for moment in episode["start"], episode["last"]:
                    moment += later
                for finding in watch["first"], watch["worst"]:
                    finding["position"] += later
                watch["leader"] = leader = leaders.setdefault(int(episode["start"][0]), c)
                if leader != c:
                    self.watches[leader]["episode"]["restless"] += episode["restless"][0]
                    episode["restless"] = 0
        self._prepare()

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in _SAVED}

    def restore(self, snapshot: Snapshot, names: list[Name]) -> None:
        n = len(names)
        expect(len(set(names)) == n <= self.MAX_CHANNELS, "its channels are invalid")
        self.admit(names)
        self.state = snapshot.array("state", layout.STATE, 1)
        self.watches = snapshot.array("watches", layout.WATCH, n)
        self.memories = snapshot.array("memories", np.float64, n, None)
        memory.checked(np.empty(self.memories.shape[1]), CAPACITY)
        self.products = snapshot.array("products", np.float64, n, n)
        self.rings = _blank_rings(n, self._capacity)
        self._check()
        if "rehearsal" in snapshot.arrays:
            self._rehearse(snapshot.array("rehearsal", np.float64, n, None))
        else:
            self.rings = snapshot.array("rings", np.float32, *self.rings.shape)
        self._prepare()

    def _check(self) -> None:
        """Kernels check no bounds."""
        state, watches, n = self.state, self.watches, len(self.names)
        findings, episode = np.r_[watches["first"], watches["worst"]], watches["episode"]
        moments = np.r_[episode["start"], episode["last"], findings["position"]]
        for what, values, low, stop in [
            ("block", watches["ranges"]["block"], 0, layout.BLOCKS),
            ("episode", np.r_[watches["leader"], state["newest"]], NOTHING, n),
            ("alarm", state["raised"], 0, 1 + (state["newest"] != NOTHING)),
            ("evidence", findings["kind"], 0, kinds.COUNT),
            ("relation", watches["relation"]["size"], 0, min(layout.MAX_PARTNERS + 1, n)),
            ("partner", watches["relation"]["partners"], 0, n),
            ("position", np.r_[state["samples"], state["missing"]], 0, MAX_COUNT + 1),
            ("moment", moments, 0, self.position + 1),
            ("clock", np.r_[watches["clock"], watches["repeated"], watches["gap"]], 0, 3 * 2**61),
            ("variety", watches["variety"], 0, layout.FEW_VALUES + 2),
            ("period", watches["period"], 0, 2**40),
        ]:
            expect(((low <= values) & (values < stop)).all(), f"its {what} is out of range")
        expect((watches["number"] == np.arange(n)).all(), "its channels are out of order")
        leaders = [c for c in (*watches["leader"], *state["newest"]) if c != NOTHING]
        expect((watches["leader"][leaders] == leaders).all(), "an episode has no leader")

    def _rehearse(self, pasts: Floats) -> None:
        """Learn from each channel's last samples what a file of an older format does not hold."""
        for c, past in enumerate(pasts):
            past = past[np.isfinite(past).argmax() :]
            own = DetectorArrays(_channel_size(CAPACITY))
            own.admit([None])
            own.learn(np.c_[past, np.full((len(past), EXTRAS), np.nan)], np.empty(len(past)))
            watch, fresh = self.watches[c], own.watches[0]
            for field in "searches", "values", "variety":
                watch[field] = fresh[field]
            watch["waiting"] = np.roll(fresh["waiting"], watch["samples"] - fresh["samples"], 0)
            watch["recent"]["noise"] = fresh["recent"]["noise"]
            for kind in kinds.NOISE, kinds.SHAPE:
                watch["ranges"][kind] = fresh["ranges"][kind]
            self.rings[c] = _resized(own.rings, own.watches["searches"]["turn"], self._capacity)[0]

    @property
    def _capacity(self) -> int:
        return memory.capacity(self.memories.T)

    def _before_row(self) -> list[Episode]:
        """End the episodes that are over by the next row."""
        ended = []
        for leader in self._leaders():
            if not self.watches[leader]["episode"]["restless"]:
                ended.append(self._describe(leader, has_ended=True))
                for leaders in self.watches["leader"], self.state["newest"]:
                    leaders[leaders == leader] = NOTHING
        return ended

    def _after_row(self) -> list[Episode]:
        """Seek the cycles that are due, and give the episode that the row started."""
        self._prepare()
        for c in np.flatnonzero(self.watches["samples"] >= self.watches["next_search"]).tolist():
            self._seek_cycle(c)
        return self.open_episodes()[-1:] if self.state["raised"][0] else []

    def _prepare(self, needed: int = 1) -> None:
        """Make room for so many rows, and note the position at which more will be due."""
        now, room = max(self.watches["clock"].tolist(), default=0), MAX_COUNT
        while self.names and (room := memory.room(self.memories[0], now, self._largest)) < needed:
            self._resize(2 * self._capacity)
        self._due = min(self.position + min(room, self._freeze()), 2**63 - 1)

    def _resize(self, capacity: int) -> None:
        if capacity > self._capacity:
            pairs = zip(self.memories, self.watches["clock"].tolist(), strict=True)
            self.memories = np.array([memory.resized(kept, now, capacity) for kept, now in pairs])
            self.rings = _resized(self.rings, self.watches["searches"]["turn"], capacity)

    def _freeze(self) -> int:
        """Freeze the channels whose time has come. Returns the fewest rows until the next one's."""
        if self.freeze_after is None:
            return MAX_COUNT
        left = self.freeze_after - int(self.state["samples"][0])
        waits = np.maximum(left, layout.WARM_UP - self.watches["samples"])
        searches, size = self.watches["searches"], self.rings.shape[-1] - search.WIDTH
        for c in np.flatnonzero((waits <= 0) & (searches["tile"] == 0)):
            searches["tile"][c] = np.clip(searches["turn"][c], 1, size - 1)
            channel.refresh(self.watches[c], self.rings[c])
        return int(waits[waits > 0].min(initial=MAX_COUNT))

    def _seek_cycle(self, c: int) -> None:
        """Follow the longest cycle that the channel's memory shows, if it beats the one in use."""
        watch, kept = self.watches[c], self.memories[c]
        watch["next_search"] = watch["samples"] + min(watch["samples"] // 2, 4 * CAPACITY)
        now, old = int(watch["clock"]), float(watch["period"])
        new = 0.0 if watch["searches"]["tile"] else max(cycles.find(kept, now))
        if new < (SHORTEST_TIMETABLE if new.is_integer() else 2 * WINDOW):
            return
        compared = max(old, new, cycles.PAIRS - 1)

        def misfit(lag: float) -> float:
            return cycles.difference_at(kept, now, lag, min(lag + compared, now))

        if not old or misfit(new) < misfit(old):
            if abs(new - old) > SAME_PERIOD * new:
                watch["ranges"][kinds.CYCLE]["age"], watch["waiting"][:, kinds.CYCLE] = 0, np.nan
            watch["period"] = new

    def _leaders(self) -> list[int]:
        """The channels that hold an episode, oldest first."""
        leaders: list[int] = np.flatnonzero(
            self.watches["leader"] == self.watches["number"]
        ).tolist()
        return sorted(leaders, key=lambda c: self.watches[c]["episode"]["start"])

    def _describe(self, leader: int, has_ended: bool) -> Episode:
        return sentences.told(episodes.describe(self.watches, self.names, leader, has_ended))


def _blank_rings(channels: int, capacity: int) -> Singles:
    size = min(capacity, layout.SPAN) + search.WIDTH
    return np.zeros((channels, layout.SCALES, search.PARTS, size), np.float32)


def _resized(rings: Singles, turns: NDArray[Any], capacity: int) -> Singles:
    """The rings for another capacity. A lag that they gain is as far as the farthest they had."""
    old, new = rings.shape[-1] - search.WIDTH, min(capacity, layout.SPAN)
    if old == new:
        return rings
    other, kept = _blank_rings(len(rings), capacity), min(old, new)
    other[:, :, search.SQUARES] = rings[:, :, search.SQUARES].max(-1, keepdims=True)
    other[:, :, search.SQUARES, :kept] = rings[:, :, search.SQUARES, :kept]
    for c, turn in enumerate(turns.tolist()):
        places = np.arange(1, kept + 1) - turn
        other[c, :, search.SIGNAL :][..., places % new] = rings[c, :, search.SIGNAL :][
            ..., places % old
        ]
    other[:, :, search.SIGNAL, new:] = other[:, :, search.SIGNAL, : search.WIDTH]
    return other


def _channel_size(capacity: int) -> int:
    """In the largest machine."""
    fixed = layout.WATCH.itemsize + layout.STATE.itemsize + 8 * relations.MAX_CHANNELS
    return fixed + _blank_rings(1, capacity).nbytes + memory.blank(capacity).nbytes


@cache
def _largest_capacity(bytes_a_channel: int) -> int:
    capacity = CAPACITY
    while _channel_size(capacity) > bytes_a_channel:
        capacity //= 2
    return capacity


@cache
def _take() -> Callable[..., tuple[int, bool]]:
    own = DetectorArrays(_channel_size(CAPACITY)).arrays().values()
    return pinned(kernels.take, *own, 1.0, 0, np.empty((2, 2)), np.empty(2), True)
