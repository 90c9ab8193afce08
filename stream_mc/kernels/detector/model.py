"""The anomaly detector: judge a row of channels, then learn it. See `docs/alarms.md`."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.detector import channel, charts, episodes, evidence, measures, relations
from stream_mc.kernels.detector.channel import SAMPLE
from stream_mc.kernels.detector.episodes import QUIET
from stream_mc.kernels.detector.evidence import FIRST_JUDGED, NOTHING
from stream_mc.kernels.detector.measures import TABLES, TAME
from stream_mc.kernels.index import room
from stream_mc.kernels.memory import capacity, pass_over, remember
from stream_mc.kernels.scale import clip
from stream_mc.kernels.stack import scratch

LARGEST = 1e300
"""Samples are clipped to this, so that their sums cannot overflow."""
MAX_COUNT = 2**62
CAPACITY = 8192
"""Of a channel's memory, once it is grown."""
MOST_CAUTION = 4.0

MACHINE = np.dtype(
    [
        ("samples", "i8"),
        ("missing", "i8"),  # rows without any value
        ("alarms", "i8"),
        ("raised", "i8"),  # 1 if the last row started an episode
        ("newest", "i8"),  # the leader of the newest episode while it is open, or NOTHING
        ("joinable", "i8"),  # the position from which no channel joins that episode
        ("window", "i8"),  # the rows that relations are next fitted to
        ("gathered", "i8"),  # how many of those have come
    ]
)


@inlined
def _clipped(y: float) -> float:
    return clip(y, LARGEST) if math.isfinite(y) else math.nan


@inlined
def _sound_values(
    watches: Records, pasts: Floats, ranges: Records, row: Floats, out: Floats
) -> None:
    """The row, with NaN for what no relation should rest on."""
    for c in range(len(watches)):
        y = _clipped(row[c])
        out[c] = math.nan if measures.is_glitch(watches[c], pasts[c], ranges[c], y) else y


@inlined
def _caution(watches: Records) -> float:
    """Many channels set many records, so the margins of n are (n + 1) / 2 times as wide."""
    n = 0
    for watch in watches:
        n += watch.learned >= FIRST_JUDGED
    return min((n + 1) / 2, MOST_CAUTION)


@inlined
def _score(excess: float, rareness: float) -> float:
    return 1 - 1 / (1 + excess) if excess >= 1 else 0.5 * rareness


@inlined
def _relate(machine: Record, watches: Records, products: Floats, sound: Floats) -> None:
    machine.gathered += 1
    relations.gather(watches, products, sound, machine.gathered)
    if machine.gathered >= machine.window:
        for c in range(len(watches)):
            relations.refit(watches[c], products, c)
        machine.window, machine.gathered = min(2 * machine.window, relations.LAST_WINDOW), 0


@inlined
def _is_ready(watches: Records, memories: Floats, index: Ints, position: int) -> bool:
    is_ready = room(index) >= TABLES * len(watches)
    for c in range(len(watches)):
        is_full = watches[c].clock >= capacity(memories[c]) * 3 // 4
        is_ready &= not (is_full and capacity(memories[c]) < CAPACITY)
        is_ready &= not episodes.is_over(watches[c], position)
    return is_ready


@kernel
def take(
    state: Records,
    watches: Records,
    pasts: Floats,
    ranges: Records,
    memories: Floats,
    products: Floats,
    index: Ints,
    rows: Records,
    y: Floats,
    scores: Floats,
    learning: bool,
) -> tuple[int, bool]:
    """Score rows and, if `learning`, learn them. Returns how many, and whether the last needs care.

    A row does if it starts an episode or makes a search for cycles due. The kernel stops after
    such a row, and before one by which an episode is over or for which it lacks room.
    """
    machine, sample, sound = state[0], scratch(SAMPLE), scratch(relations.ROW).values
    for t in range(len(y)):
        position = machine.samples + machine.missing
        if learning and not _is_ready(watches, memories, index, position):
            return t, False
        if len(watches) > 1:
            _sound_values(watches, pasts, ranges, y[t], sound)
        excess, rareness, present, judged, is_due = 0.0, 0.0, 0, 0, False
        caution = _caution(watches)
        for c in range(len(watches)):
            watch, past, value = watches[c], pasts[c], _clipped(y[t, c])
            sensitivity, is_present = watch.sensitivity / caution, math.isfinite(value)
            if learning and is_present and watch.samples == 0:
                channel.start(past, value)
            sample.related = relations.explained(watch.relation, sound)
            sample.timely = charts.timely(watch, memories[c], value)
            channel.judge(watch, past, ranges[c], index, rows, value, sensitivity, sample)
            excess, rareness = max(excess, sample.excess), rareness + sample.rareness
            present += is_present
            judged += is_present and watch.learned >= FIRST_JUDGED
            if not learning:
                continue
            if sample.excess >= 1:
                channel.describe(watch, ranges[c], sample)
                episodes.note(machine, watches, watch, sample.finding, position)
            elif (
                is_present
                and episodes.is_lasting(watches, watch)
                and evidence.lingers(watch, ranges[c], sample.moment, sensitivity)
            ):
                episodes.prolong(watches, watch, position)
            if is_present:
                channel.learn(watch, past, ranges[c], index, rows, sample)
                if math.isfinite(sample.related) and not watch.relation.size:  # it broke for good
                    machine.window, machine.gathered = relations.FRESH_WINDOW, 0
            else:
                watch.gap += 1
            remember(memories[c], watch.clock, sample.moment[TAME] if is_present else math.nan)
            watch.clock += 1
            is_due |= watch.samples >= watch.next_search
        scores[t] = _score(excess, rareness / max(judged, 1))
        if learning:
            if present and len(watches) > 1:
                _relate(machine, watches, products, sound)
            machine.samples += present > 0
            machine.missing += present == 0
            newest = machine.newest
            machine.raised = newest != NOTHING and watches[newest].episode.start == position
            machine.alarms += machine.raised
            if machine.raised or is_due:
                return t + 1, True
    return len(y), False


@kernel
def skip(state: Records, watches: Records, ranges: Records, memories: Floats, n: int) -> None:
    """Pass missing rows. If they become evidence, the next row finds the gap too long."""
    machine = state[0]
    position = machine.samples + machine.missing
    machine.missing = min(machine.missing + n, MAX_COUNT)
    machine.raised *= n == 0
    for c in range(len(watches)):
        watch = watches[c]
        if watch.leader != NOTHING:
            in_time = min(n, watches[watch.leader].episode.until - position, QUIET)
            if in_time > 0 and evidence.gap_excess(watch, ranges[c], watch.gap + in_time) >= 1:
                episodes.prolong(watches, watch, machine.samples + machine.missing - 1)
        watch.gap = min(watch.gap + n, MAX_COUNT)
        pass_over(memories[c], watch.clock, n)
        watch.clock = min(watch.clock + n, MAX_COUNT)
