"""Which channels' evidence belongs to one incident, and how that ends.

An episode is held by its *leader*, the channel that started it. Others join it while it is young.
Later evidence starts an episode of its own, so a dead sensor hides no fault in another.
"""

from stream_mc._common.arrays import Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.detector import channel, measures, ranges
from stream_mc.kernels.detector.kinds import EXTREME, IS_RUN, IS_SIGNED, KINK, NOTHING, RANGED
from stream_mc.kernels.detector.layout import LASTING, RETURN, SHORT_WINDOW, WINDOW
from stream_mc.kernels.stack import copy

SETTLING = 4.0
"""For this many times its length, what an episode reached raises no other."""


@inlined
def is_over(watch: Record) -> bool:
    return bool(watch.leader == watch.number and not watch.episode.restless)


@inlined
def _join(detector: Record, watch: Record, found: Record) -> None:
    if detector.newest == NOTHING or found.position >= detector.joinable:
        detector.newest, episode = watch.number, watch.episode
        detector.joinable = found.position + (WINDOW if IS_RUN[found.kind] else LASTING)
        episode.start, episode.peak, episode.is_accepted = found.position, 0.0, 0
    watch.leader, watch.calm, watch.astray, watch.lasted = detector.newest, WINDOW, 0.0, 0
    copy(watch.first, found)
    copy(watch.worst, found)
    for kind in range(RANGED):
        usual = watch.ranges[kind]
        slack = RETURN * channel.margin_of(watch, kind, measures.digit(watch, 0.0))
        watch.lows_before[kind], watch.highs_before[kind] = usual.low - slack, usual.high + slack
        watch.highs_before[kind] += LASTING * ranges.steady_rise(usual)


@kernel
def note_evidence(detector: Record, watches: Records, watch: Record, found: Record) -> None:
    """Add a channel's evidence to its episode, which may be a new one."""
    if watch.leader == NOTHING:
        _join(detector, watch, found)
    worst, episode = watch.worst, watches[watch.leader].episode
    is_way_back = found.kind == KINK and found.position <= worst.position + 2
    is_worse = found.kind == worst.kind and found.excess > worst.excess and not is_way_back
    if found.kind < worst.kind or is_worse:
        copy(worst, found)
    episode.restless += watch.calm >= WINDOW
    episode.last, watch.calm = found.position, 0
    watch.settled = watch.samples + min(SETTLING * watch.lasted, LASTING)


@kernel
def note_sample(watches: Records, watch: Record, sample: Record, is_evidence: bool) -> None:
    """Evidence also ends when the ranges have widened, so only the ranges from before give calm."""
    is_astray = False
    for kind in range(EXTREME, RANGED):
        value, low, high = sample.measures[kind], watch.lows_before[kind], watch.highs_before[kind]
        is_astray |= value > high or (value < low and IS_SIGNED[kind])
    watch.astray += (is_astray - watch.astray) / SHORT_WINDOW
    watch.lasted += 1
    if watch.calm < WINDOW and not is_evidence:
        watch.calm = watch.calm + 1 if watch.astray < 0.5 else 0
        watches[watch.leader].episode.restless -= watch.calm == WINDOW
