"""An incident as a record: when it was, which channels showed it, and what they did."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from stream_mc._common.arrays import Record, Records
from stream_mc._common.printing import printable
from stream_mc.kernels.detector import evidence, measures

Name: TypeAlias = str | int | None
"""What a channel is called. That of a bare array is None."""

_AVERAGED = "averaged {seen} over %d samples; {usual} is usual"
_JUMPED = "jumped to {seen}; {usual} was expected"
_RARE = "took a shape that comes once in {seen} samples; up to once in {high} is usual"
_WORDS = {
    measures.VALUE: "reached {seen}; {usual} is usual",
    measures.MEDIAN: "had a median of {seen} over 3 samples; {usual} is usual",
    measures.KINK: _JUMPED,
    measures.JUMP: _JUMPED,
    measures.MEAN_4: _AVERAGED % 4,
    measures.MEAN_16: _AVERAGED % 16,
    measures.MEAN_64: _AVERAGED % 64,
    measures.NOISE: "had a noise of {seen} over 64 samples; {usual} is usual",
    measures.SHAPE: _RARE,
    measures.STATE: _RARE,
    measures.REPEATS: "did not change for {seen} samples; up to {high} is usual",
    measures.GAP: "was missing for {seen} samples; up to {high} is usual",
    evidence.SHIFT: _AVERAGED % 16,
    evidence.RELATION: "was {seen}; given {partners}, {usual} is usual",
    evidence.CYCLE: "was {seen}; at this point of its cycle, {usual} is usual",
}
_RARITIES = (measures.SHAPE, measures.STATE)
_COUNTS = (*_RARITIES, measures.REPEATS, measures.GAP)


@dataclass(frozen=True, slots=True)
class Episode:
    """One incident.

    From a detector, `start` and `end` are positions, which count from 0 with missing and skipped
    samples included. From a stream whose rows are numbered, they are those numbers.
    """

    start: int
    """The sample that raised the alarm. No two episodes of a detector share one."""
    end: int | None
    """The last sample that was evidence, or None while the episode is open."""
    peak_score: float
    channels: tuple[Name, ...]
    """Those that gave evidence, the most to blame first. The rest is about that one."""
    evidence: str
    seen: float
    """At the channel's worst moment so far."""
    usual: tuple[float, float]
    sentence: str
    start_time: float | None = None
    """In seconds, from a stream whose rows have times."""
    end_time: float | None = None

    def most_to_blame(self, names: Sequence[Name]) -> int:
        """The place in `names` of the first of `channels` that is among them, or else 0."""
        return next((names.index(name) for name in self.channels if name in names), 0)


def describe(watches: Records, names: Sequence[Name], leader: int, has_ended: bool) -> Episode:
    """The episode that the channel `leader` holds."""
    members = np.flatnonzero(watches["leader"] == leader).tolist()
    members.sort(key=lambda c: _blame(watches[c]["finding"]), reverse=True)
    worst, episode = watches[members[0]], watches[leader]["episode"]
    measure, _, seen, low, high = worst["finding"].item()
    if measure in _RARITIES:
        seen, low, high = 2**seen, 2**low, 2**high
    shown = (
        [f"{n:,.0f}" for n in (seen, low, high)]
        if measure in _COUNTS
        else _told_apart(seen, low, high)
    )
    partners = worst["relation"]["partners"][: worst["relation"]["size"]]
    words = _WORDS[measure].format(
        seen=shown[0],
        usual=shown[1] if shown[1] == shown[2] else f"{shown[1]} to {shown[2]}",
        high=shown[2],
        partners=" and ".join(_spoken(names[c]) for c in partners),
    )
    return Episode(
        start=int(episode["start"]),
        end=int(episode["last"]) if has_ended else None,
        peak_score=1 - 1 / (1 + float(episode["peak"])),
        channels=tuple(names[c] for c in members),
        evidence=evidence.NAMES[measure],
        seen=seen,
        usual=(low, high),
        sentence=f"{_spoken(names[members[0]])} {words}",
    )


def _blame(finding: Record) -> tuple[bool, float]:
    return finding["measure"] != evidence.RELATION, finding["excess"]


def _spoken(name: Name) -> str:
    if name is None:
        return "the signal"
    return printable(name) if isinstance(name, str) else f"channel {name}"


def _told_apart(seen: float, low: float, high: float) -> list[str]:
    """The numbers, to two digits of the smallest distance that matters.

    >>> _told_apart(21.437, 30.12, 33.04), _told_apart(1e300, -0.5, 0.5)
    (['21.4', '30.1', '33.0'], ['1e+300', '-0.5', '0.5'])
    """
    distances = [d for d in (high - low, max(low - seen, seen - high)) if 0 < d < math.inf]
    decimals = max(1 - math.floor(math.log10(min(distances, default=1))), 0)
    numbers = seen, low, high
    return [
        f"{n:z,.{decimals}f}" if abs(n) < 1e12 and decimals < 10 else f"{n:.6g}" for n in numbers
    ]
