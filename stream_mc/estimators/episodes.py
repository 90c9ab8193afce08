"""An incident as a record: when it was, which channels showed it, and how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from stream_mc._common.arrays import Record, Records
from stream_mc.kernels.detector.kinds import KINDS, NOISE, RELATION

Name: TypeAlias = str | int | None
"""What a channel is called. That of a bare array is None."""
Outcome: TypeAlias = Literal["recovered", "accepted"]


class Finding(NamedTuple):
    """What a channel did at one moment, and what was usual."""

    kind: int
    position: int
    seen: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Episode:
    """One incident.

    From a detector, `start`, `worst` and `end` are positions, which count from 0 with missing and
    skipped samples included. From a stream whose rows are numbered, they are those numbers.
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
    outcome: Outcome | None = None
    """Whether it went back to what was usual, or its change is the new normal. None while open."""
    worst: int | None = None
    worst_time: float | None = None
    lag: int | None = None
    """How many samples before `start` the channel was most like it was then."""
    findings: tuple[Finding, ...] = ()
    """The first and the worst, which the sentence tells of, at the detector's positions."""
    partners: tuple[Name, ...] = ()
    """The channels that it is related to."""

    def most_to_blame(self, names: Sequence[Name]) -> int:
        """The place in `names` of the first of `channels` that is among them, or else 0."""
        return next((names.index(name) for name in self.channels if name in names), 0)


def describe(watches: Records, names: Sequence[Name], leader: int, has_ended: bool) -> Episode:
    """The episode that the channel `leader` holds, without its sentence."""
    members = np.flatnonzero(watches["leader"] == leader).tolist()
    members.sort(key=lambda c: _blame(watches[c]["worst"]), reverse=True)
    watch, episode = watches[members[0]], watches[leader]["episode"]
    first, worst = _finding(watch["first"]), _finding(watch["worst"])
    partners = watch["relation"]["partners"][: watch["relation"]["size"]]
    return Episode(
        start=int(episode["start"]),
        end=int(episode["last"]) if has_ended else None,
        peak_score=float(episode["peak"]),
        channels=tuple(names[c] for c in members),
        evidence=KINDS[worst.kind].name,
        seen=worst.seen,
        usual=(worst.low, worst.high),
        sentence="",
        outcome=("accepted" if episode["is_accepted"] else "recovered") if has_ended else None,
        worst=worst.position,
        lag=int(watch["first"]["lag"]) or None,
        findings=(first, worst),
        partners=tuple(names[c] for c in partners),
    )


def _finding(record: Record) -> Finding:
    """Noise is measured in octaves."""
    kind, position, _, _, *numbers = record.item()
    return Finding(kind, position, *(2 ** min(n, 1000) if kind == NOISE else n for n in numbers))


def _blame(finding: Record) -> tuple[bool, float]:
    """A fault in one channel breaks the relations of others, so those count for less."""
    return finding["kind"] != RELATION, finding["excess"]
