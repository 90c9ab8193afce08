"""How one channel's measures are judged, and become usual.

There is one warm-up. A range judges once it has WARM_UP samples, with wide margins that narrow as
it ages. It is young again after a new normal.
"""

import math

from stream_mc._common.arrays import Record, Singles
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.detector import charts, measures, ranges, search
from stream_mc.kernels.detector.kinds import (
    COUNT,
    CYCLE,
    DRIFT,
    EXTREME,
    HAS_UNITS,
    IS_RUN,
    IS_SIGNED,
    IS_SLOW,
    JUMP,
    KINK,
    LEAST,
    LEVEL,
    MARGINS,
    MISSING,
    RANGED,
    RELATION,
    ROAMS,
    SHAPE,
    STUCK,
)
from stream_mc.kernels.detector.layout import BLOCKS, FEW_VALUES, SPAN, WARM_UP, WINDOW
from stream_mc.kernels.detector.measures import RECURRING, WILD

YOUTH = 360.0
"""So long after the warm-up, margins are still doubled. A slow measure takes three times that."""
MOST_YOUTH = 2.8
"""A range whose margins would grow by more times than this is too young to judge."""
TRUSTING = 1024.0
"""Until this age whatever has happened once is usual, since a first heartbeat is no anomaly."""
SHAPE_SPAN = 0.4
"""The range of shapes spans this share of the others. The searches remember for themselves."""
MOST_ROAMING = 4.0
LEVEL_LIMIT, RELATION_LIMIT = 5.0, 15.0
"""Of the charts, in mean deviations. The level must have left its range as well."""
NONLINEARITY = 0.03
"""A relation may miss by this share of a channel's distance from its usual level."""


@inlined
def _age(watch: Record, kind: int) -> float:
    """A cycle's range has seen nothing until it has seen a turn."""
    unseen = max(watch.period - WARM_UP, 0.0) if kind == CYCLE else 0.0
    return float(watch.ranges[kind].age + WINDOW * (not IS_RUN[kind]) - unseen)


@inlined
def margin_of(watch: Record, kind: int, digit: float) -> float:
    """It is infinite while the range is too young to judge."""
    age = _age(watch, kind)
    margin: float = MARGINS[kind] * watch.ranges[kind].width + LEAST[kind]
    if IS_RUN[kind]:
        return margin if age >= WARM_UP else math.inf
    if ROAMS[kind]:
        roaming = watch.ranges[LEVEL].width / (2 * watch.ranges[JUMP].width + 1e-300)
        margin *= min(max(roaming, 1.0), MOST_ROAMING)
    if kind == CYCLE and watch.variety <= FEW_VALUES:  # a switch misses its time by just one step
        digit /= 2
    youth = YOUTH * (3 if IS_SLOW[kind] else 1) / max(min(age, watch.age) - WARM_UP, 1)
    return max(margin, digit * HAS_UNITS[kind]) * (1 + youth) if youth <= MOST_YOUTH else math.inf


@inlined
def excess_of(watch: Record, kind: int, value: float, digit: float) -> float:
    """Without the sensitivity."""
    usual = watch.ranges[kind]
    beyond = max(value - usual.high, (usual.low - value) * IS_SIGNED[kind])
    return float(beyond / margin_of(watch, kind, digit)) if beyond > 0 else 0.0


@inlined
def _has_left_its_range(watch: Record, sample: Record, sensitivity: float) -> bool:
    """No level within its range starts a shift, so what recurs is usual."""
    usual, level = watch.ranges[LEVEL], sample.measures[LEVEL]
    youth = YOUTH / 2 / max(watch.age - WARM_UP, 1)
    beyond = max(level - usual.high, usual.low - level)
    margin = MARGINS[LEVEL] * usual.width * (1 + youth)
    return bool(_age(watch, LEVEL) >= WARM_UP and youth <= 1 and sensitivity * beyond > margin)


@inlined
def _dwells(watch: Record) -> bool:
    """Whether it is usual to stay at an end of its range for a whole window."""
    means, samples = watch.ranges[DRIFT], watch.ranges[EXTREME]
    return bool(min(means.low - samples.low, samples.high - means.high) <= 1e-9 * samples.width)


@inlined
def _looseness(watch: Record, sample: Record) -> float:
    """How many times its chart's tolerance a relation is allowed now.

    That of a machine that mostly rests says little of how exact the relation is when it runs.
    """
    level = watch.level
    away = max(abs(sample.tame - level.baseline), abs(level.mean - level.baseline))
    return float(max(NONLINEARITY * away / (watch.unrelated.tolerance + 1e-300), 1.0))


@inlined
def judge(watch: Record, sensitivity: float, caution: float, sample: Record) -> float:
    """Fill in the excesses, and return the largest. `caution` is over 1 in a machine."""
    excesses, digit = sample.excesses, measures.digit(watch, sample.value)
    for kind in range(RANGED):
        own = sensitivity if IS_RUN[kind] or kind == CYCLE else sensitivity / caution
        excesses[kind] = own * excess_of(watch, kind, sample.measures[kind], digit)
    is_charted = watch.level.is_shifted or _has_left_its_range(watch, sample, sensitivity)
    sample.shift = sensitivity * charts.excess(watch.level, sample.tame) if is_charted else 0.0
    excesses[LEVEL] = max(excesses[LEVEL], sample.shift)
    unrelated = charts.excess(watch.unrelated, sample.tame - sample.related)
    excesses[RELATION] = sensitivity * unrelated / _looseness(watch, sample)
    largest, is_switch = 0.0, watch.variety <= FEW_VALUES
    excesses[SHAPE] *= not (is_switch and _dwells(watch))  # then it may switch at any time
    for kind in range(COUNT):
        if caution > 1 and is_switch and kind != MISSING:
            excesses[kind] *= kind == EXTREME and watch.variety > 1  # only a third value is news
        largest = max(largest, excesses[kind])
    return largest


@kernel
def describe(watch: Record, sample: Record, position: int) -> None:
    """Fill in the finding of a sample that is evidence."""
    finding, kind = sample.finding, 0
    while sample.excesses[kind] < 1:
        kind += 1
    finding.kind, finding.position, finding.excess = kind, position, sample.excesses[kind]
    nearest = 0 if watch.searches.tile else watch.searches.scales[1].lag
    finding.lag = int(watch.period + 0.5) if kind == CYCLE else nearest
    usual, seen = watch.ranges[min(kind, RANGED - 1)], sample.measures[kind]
    middle, low, high = 0.0, usual.low, usual.high
    if kind == JUMP:
        seen, middle, low = sample.tame, sample.measures[DRIFT], -high
    elif kind == KINK:
        seen, middle = sample.tame, sample.tame - seen
    elif kind == CYCLE:
        seen, middle = sample.value, sample.timely
    elif kind == RELATION:
        seen, middle = sample.tame, sample.related + watch.unrelated.baseline
        high = watch.unrelated.tolerance * _looseness(watch, sample)
        low = -high
    elif kind == LEVEL and not (seen < low or seen > high):  # the chart alone shows it
        seen = watch.level.mean + charts.SMOOTHING * (sample.tame - watch.level.mean)
        middle, low, high = watch.level.baseline, -watch.level.tolerance, watch.level.tolerance
    finding.seen, finding.low, finding.high = seen, middle + low, middle + high


@kernel
def refresh(watch: Record, rings: Singles) -> None:
    """Bring the ranges' edges up to date. After garbage or new units, the rest follows them."""
    is_settling = watch.calm >= WINDOW // 2 and watch.samples < watch.settled
    for kind in range(RANGED):
        if watch.ranges[kind].age:
            age = _age(watch, kind) - (RECURRING - 1) * watch.period * (kind == CYCLE)
            is_trusting = min(age, watch.age) < TRUSTING or is_settling or watch.searches.tile > 0
            ranges.refresh(watch.ranges[kind], is_trusting, IS_SIGNED[kind])
    jumps, unit = watch.ranges[JUMP].width, watch.searches.unit
    if jumps and unit and not is_settling and not 1 / WILD < jumps / unit < WILD:
        search.rescale(watch.searches, rings, jumps)
    watch.recent.noise = min(watch.recent.noise, WILD * measures.width(watch) or math.inf)
    for chart in (watch.level, watch.unrelated):
        if chart.spread > 2 * measures.width(watch) + measures.digit(watch, 0.0) and jumps:
            chart.count = chart.is_shifted = 0


@kernel
def accept(watch: Record, rings: Singles) -> None:
    """Take the present for the new normal."""
    watch.relation.size *= not watch.unrelated.is_shifted
    for chart in (watch.level, watch.unrelated):
        chart.count, chart.is_shifted = chart.count * (not chart.is_shifted), 0
    watch.age, watch.lows_before[:], watch.highs_before[:] = WARM_UP, -math.inf, math.inf
    refresh(watch, rings)


@inlined
def _widen(watch: Record, sample: Record, span: float) -> None:
    """Let the sample wait, and learn the one that has. The start of a stuck run never is."""
    found, waiting = sample.measures, watch.waiting[watch.samples & WINDOW - 1]
    if sample.excesses[STUCK] >= 1:
        if not watch.is_stuck:
            watch.waiting[:] = math.nan
        return
    ranges.learn(watch.ranges[MISSING], watch.gap, span)
    ranges.learn(watch.ranges[STUCK], 0 if found[STUCK] else watch.repeats, RECURRING * span)
    for kind in range(EXTREME, RANGED):
        if not math.isnan(waiting[kind]):
            ranges.learn(
                watch.ranges[kind], waiting[kind], span * (SHAPE_SPAN if kind == SHAPE else 1)
            )
        waiting[kind] = found[kind]
    if not (math.isnan(sample.change) or math.isnan(found[DRIFT])):
        search.learn_usual(watch.searches, measures.width(watch) or math.inf, 2 * span)


@inlined
def learn(watch: Record, rings: Singles, sample: Record) -> None:
    """Take a sample that has been measured and judged. Ranges span a quarter of the stream."""
    span = min(max(watch.samples / 4, SPAN), BLOCKS * SPAN)
    span = max(span, (RECURRING + 1) * watch.period)
    is_frozen, digit = watch.searches.tile > 0, measures.digit(watch, sample.value)
    if not is_frozen:
        _widen(watch, sample, span)
    is_held = is_frozen or math.isnan(sample.measures[DRIFT])
    level, unrelated = watch.level, watch.unrelated
    level.is_shifted = sample.shift >= 1
    charts.follow(level, sample.tame, is_held or level.is_shifted > 0, span, LEVEL_LIMIT, digit)
    left = sample.tame - sample.related
    if not math.isnan(left):
        unrelated.is_shifted = sample.excesses[RELATION] >= 1
        charts.follow(
            unrelated, left, is_held or unrelated.is_shifted > 0, span, RELATION_LIMIT, digit
        )
    measures.advance(watch, sample)
    watch.age += 1
    if watch.samples % (WINDOW // 2) == 0 and not is_frozen:
        refresh(watch, rings)
