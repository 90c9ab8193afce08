"""One channel of the anomaly detector: measure a sample, judge it, then learn it."""

import math

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.detector import charts, evidence, levels, measures, rarity
from stream_mc.kernels.detector.episodes import EPISODE, FINDING
from stream_mc.kernels.detector.evidence import (
    CYCLE,
    FIRST_JUDGED,
    MUTE,
    RELATION,
    ROUNDING,
    SETTLED,
    SHIFT,
    SMALLEST,
    USUAL_RESTS,
)
from stream_mc.kernels.detector.measures import (
    GAP,
    JUMP,
    KINK,
    MEAN_4,
    MEAN_16,
    MEAN_64,
    PARTS,
    REPEATS,
    SHAPE_1,
    TABLES,
    TAME,
    VALUE,
    WINDOW,
)
from stream_mc.kernels.detector.ranges import CALENDAR, advance, include, refresh
from stream_mc.kernels.detector.relations import RELATION as REGRESSION

TRUSTING = 1024
"""Until this age whatever has happened once is usual, since a first heartbeat is no anomaly."""
REFRESH = 32
SLOW = 8192
"""The span of the running means that give the centre and the scale."""
MUTED_SHARE, MAX_GRACE = 1 / 8, 4.0 * MUTE

WATCH = np.dtype(
    [
        ("number", "i8"),
        ("sensitivity", "f8"),
        ("samples", "i8"),
        ("learned", "i8"),  # the samples, less those of a frozen signal
        *CALENDAR,
        ("centre", "f8"),
        ("scale", "f8"),
        ("rebinned", "i8"),  # after a leap of those two, the age from which rarity counts again
        ("resolution", "f8"),  # the smallest step so far
        ("steps", "i8"),  # how many there have been
        ("gap", "i8"),  # missing samples since the last one
        ("repeats", "i8"),  # how many times the last sample has repeated
        ("rest", "f8"),  # the value at which the signal last froze
        ("rests", "i8"),  # how many times running it froze there
        ("longest_rest", "f8"),
        ("muted", "i8"),  # samples until the last gap has left the measures
        ("grace", "f8"),  # how many samples may yet be muted
        ("level", levels.CHART),
        ("unrelated", levels.CHART),  # of the sample less what its relation explains
        ("untimely", levels.CHART),  # of the sample less what its cycle explains
        ("relation", REGRESSION),
        ("clock", "i8"),  # the position in its memory
        ("period", "f8"),  # of its cycle, or 0
        ("next_search", "i8"),  # at how many samples the cycle is next sought
        ("leader", "i8"),  # the channel that holds the episode this one is in, or NOTHING
        ("settled", "i8"),  # the age until which its last change is settling
        ("episode", EPISODE),
        ("finding", FINDING),
    ]
)
SAMPLE = np.dtype(
    [
        ("moment", "f8", (PARTS,)),
        ("keys", "i8", (TABLES,)),
        ("related", "f8"),  # what the relation explains, or NaN
        ("timely", "f8"),  # what the cycle explains, or NaN
        ("shifts", "f8", (3,)),  # each chart's excess
        ("excess", "f8"),
        ("rareness", "f8"),  # from 0 to 1
        ("finding", FINDING),
    ]
)


@inlined
def judge(
    watch: Record,
    past: Floats,
    ranges: Records,
    index: Ints,
    rows: Records,
    y: float,
    sensitivity: float,
    out: Record,
) -> None:
    """Fill `out`, a SAMPLE whose `related` and `timely` are given."""
    out.excess = out.rareness = out.shifts[0] = out.shifts[1] = out.shifts[2] = 0.0
    if not math.isfinite(y):
        out.moment[GAP] = watch.gap + 1.0
        out.excess, out.finding.measure = evidence.gap_excess(watch, ranges, watch.gap + 1.0), GAP
        return
    measures.measure(watch, past, ranges, index, rows, y, out)
    if watch.learned < FIRST_JUDGED:
        return
    out.rareness = out.moment[SHAPE_1] / (measures.most_bits(watch) + 1)
    out.excess, out.finding.measure = evidence.strongest(watch, ranges, out.moment, sensitivity)
    charts.judge(watch, ranges, sensitivity, out)
    for chart in (0, 2, 1):
        if out.excess < 1 <= out.shifts[chart]:
            out.excess, out.finding.measure = out.shifts[chart], SHIFT + chart
            if evidence.is_sticking(watch, ranges, out.moment):
                out.finding.measure = REPEATS


@inlined
def _band(finding: Record, chart: Record, explained: float) -> None:
    finding.low = explained + chart.baseline - chart.tolerance
    finding.high = explained + chart.baseline + chart.tolerance


@inlined
def describe(watch: Record, ranges: Records, sample: Record) -> None:
    """Complete the finding of a sample that is evidence: what was seen, and what was usual."""
    finding, now, which = sample.finding, sample.moment, sample.finding.measure
    finding.excess = sample.excess
    if which == RELATION:
        finding.seen = now[TAME]
        _band(finding, watch.unrelated, sample.related)
    elif which == CYCLE:
        finding.seen = now[TAME]
        _band(finding, watch.untimely, sample.timely)
    else:
        which = MEAN_16 if which == SHIFT else which
        finding.seen, finding.low, finding.high = now[which], ranges[which].low, ranges[which].high
        if which in (KINK, JUMP):
            expected = now[TAME] - now[which]
            finding.seen = now[TAME]
            finding.low, finding.high = expected + finding.low, expected + finding.high
        elif which == REPEATS:
            finding.high = evidence.usual_repeats(watch, ranges, now[VALUE])


@inlined
def start(past: Floats, y: float) -> None:
    """Begin as if the first sample had always been there."""
    for slot in range(WINDOW):
        for part in (VALUE, TAME, MEAN_4, MEAN_16, MEAN_64):
            past[slot, part] = y


@inlined
def _widen(watch: Record, past: Floats, ranges: Records, now: Floats) -> None:
    """Learn the moment that leaves the ring, so that no change is judged by its own beginning.

    A run is learned once, when it ends, so that a long one does not become usual by lasting.
    A repeated rest is not learned, so that the sensor can still be found stuck at other values.
    """
    advance(watch, ranges, watch.learned)
    is_settled = watch.learned >= SETTLED
    for which in range(REPEATS if is_settled else MEAN_16):
        include(ranges[which], watch.block, measures.ago(watch, past, WINDOW, which))
    is_rest = watch.rests >= USUAL_RESTS and measures.ago(watch, past, 1, VALUE) == watch.rest
    include(ranges[REPEATS], watch.block, 0 if now[REPEATS] or is_rest else watch.repeats)
    include(ranges[GAP], watch.block, watch.gap)
    if is_settled and watch.learned % REFRESH == 0:
        for usual in ranges:
            refresh(usual, watch.learned < TRUSTING)


@inlined
def _follow(watch: Record, ranges: Records, now: Floats) -> None:
    """Move the centre and scale that vectors are binned by. The usual ranges bound them."""
    level, deviation = now[TAME], abs(now[TAME] - now[MEAN_64])
    if watch.learned >= FIRST_JUDGED:
        low, high = ranges[MEAN_4].low, ranges[MEAN_4].high
        widest = max(ranges[JUMP].high, 0.0) - min(ranges[JUMP].low, 0.0)
        level, deviation = min(max(level, low), high), min(deviation, widest)
        centre, scale = min(max(watch.centre, low), high), min(watch.scale, widest)
        if abs(centre - watch.centre) > scale or scale < 0.5 * watch.scale:
            watch.rebinned = watch.learned + TRUSTING
        watch.centre, watch.scale = centre, scale
    rate = 1 / min(watch.learned + 1, SLOW)
    watch.centre += rate * (level - watch.centre)
    least = ROUNDING * abs(watch.centre) + SMALLEST
    watch.scale = max(watch.scale + rate * (deviation - watch.scale), least)


@inlined
def _learn(
    watch: Record, past: Floats, ranges: Records, index: Ints, rows: Records, sample: Record
) -> None:
    for key in sample.keys:
        rarity.count(index, rows, key, watch.learned)
    if watch.learned >= WINDOW:
        _widen(watch, past, ranges, sample.moment)
    _follow(watch, ranges, sample.moment)
    for part in range(PARTS):
        past[watch.learned & (WINDOW - 1), part] = sample.moment[part]
    watch.learned += 1


@inlined
def _move(watch: Record, ranges: Records, last: float, y: float) -> None:
    """Note a step, and the rest that it ends."""
    watch.resolution = min(watch.resolution, abs(y - last))
    watch.steps += 1
    if evidence.is_frozen(watch, ranges, watch.repeats):
        if last != watch.rest:
            watch.rest, watch.rests, watch.longest_rest = last, 0, 0.0
        watch.rests += 1
        watch.longest_rest = max(watch.longest_rest, watch.repeats)


@inlined
def _close_gap(watch: Record) -> None:
    """Mute the measures that span a gap. Gaps too frequent for that are learned as usual."""
    muted = evidence.muted_for(watch)
    watch.grace = min(watch.grace - (muted - watch.muted) + MUTED_SHARE, MAX_GRACE)
    watch.muted, watch.gap = max(muted - 1, 0), 0


@inlined
def learn(
    watch: Record, past: Floats, ranges: Records, index: Ints, rows: Records, sample: Record
) -> None:
    """Take a sample that `judge` has measured."""
    now, last = sample.moment, measures.ago(watch, past, 1, VALUE)
    if now[VALUE] != last:
        _move(watch, ranges, last, now[VALUE])
    if watch.learned > SETTLED:
        charts.learn(watch, ranges, sample)
    if not evidence.is_frozen(watch, ranges, now[REPEATS]):
        _learn(watch, past, ranges, index, rows, sample)
    watch.repeats = int(now[REPEATS])
    watch.samples += 1
    _close_gap(watch)
