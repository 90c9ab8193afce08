"""Which channels' evidence belongs to one incident.

An episode is held by its *leader*, the channel that started it. Others join it while it is young.
Later evidence starts an episode of its own, so a dead sensor hides no fault in another.
"""

import numpy as np

from stream_mc._common.arrays import Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector.evidence import NOTHING, RELATION
from stream_mc.kernels.detector.levels import LASTING
from stream_mc.kernels.detector.measures import GAP, KINK, REPEATS, WINDOW

QUIET = WINDOW
"""This many usual samples end an episode."""
SETTLING = 4
"""A change settles for this many times its length, counted up to two blocks."""

EPISODE = np.dtype(
    [
        ("start", "i8"),
        ("last", "i8"),  # the position of the latest evidence
        ("until", "i8"),  # the position at which it ends, if all is usual until then
        ("peak", "f8"),  # the largest excess
    ]
)
FINDING = np.dtype(
    [("measure", "i8"), ("excess", "f8"), ("seen", "f8"), ("low", "f8"), ("high", "f8")]
)
"""A channel's strongest evidence in its episode."""


@inlined
def blame(finding: Record) -> float:
    """A fault in one channel breaks the relations of others, so those count for less."""
    excess: float = finding.excess
    return 1 - 1 / (1 + excess) if finding.measure == RELATION else excess


@inlined
def is_over(watch: Record, position: int) -> bool:
    is_over: bool = watch.leader == watch.number and position >= watch.episode.until
    return is_over


@inlined
def is_lasting(watches: Records, watch: Record) -> bool:
    """Whether a channel is in an episode whose evidence has outlasted the measures' window."""
    if watch.leader == NOTHING:
        return False
    episode = watches[watch.leader].episode
    is_lasting: bool = episode.last - episode.start >= WINDOW
    return is_lasting


@inlined
def prolong(watches: Records, watch: Record, position: int) -> None:
    watches[watch.leader].episode.until = position + 1 + QUIET


@inlined
def _join(machine: Record, watch: Record, measure: int, position: int) -> None:
    if machine.newest == NOTHING or position >= machine.joinable:
        machine.newest, watch.episode.start, watch.episode.peak = watch.number, position, 0.0
        machine.joinable = position + (QUIET if measure in (REPEATS, GAP) else LASTING)
    watch.leader, watch.finding.excess = machine.newest, 0.0


@inlined
def note(machine: Record, watches: Records, watch: Record, found: Record, position: int) -> None:
    """Add a channel's evidence to its episode, which may be a new one.

    The way back from a spike is a larger kink than the spike, but is not what happened. So a kink
    adds to a channel's blame, and leaves its story as it is.
    """
    if watch.leader == NOTHING:
        _join(machine, watch, found.measure, position)
    kept, episode = watch.finding, watches[watch.leader].episode
    if blame(found) > blame(kept):
        if found.measure != KINK or blame(kept) < 1:
            kept.measure, kept.seen = found.measure, found.seen
            kept.low, kept.high = found.low, found.high
        kept.excess = found.excess
    episode.last, episode.peak = position, max(episode.peak, found.excess)
    length = min(position - episode.start, 2 * watch.length)
    watch.settled = watch.learned + SETTLING * length
    prolong(watches, watch, position)
