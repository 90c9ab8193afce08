"""The anomaly detector: judge a row of channels, then learn it. See `docs/method.md`."""

import math

from stream_mc._common.arrays import Floats, Record, Records, Singles
from stream_mc.kernels import memory
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.detector import channel, episodes, measures, relations, search
from stream_mc.kernels.detector.kinds import IS_RUN, MISSING, NOTHING
from stream_mc.kernels.detector.layout import FEW_VALUES, LASTING, SAMPLE, SPAN, WARM_UP, WINDOW
from stream_mc.kernels.scale import clip, octaves
from stream_mc.kernels.stack import scratch

LARGEST = 1e300
"""Samples are clipped to this, so that their sums cannot overflow."""
MAX_COUNT = 2**62
MOST_CAUTION = 6.0
SWAY = 3.0
"""It ranks a large shape that comes often, and so has near neighbours, above a small one."""
SWITCH_SHARE = 0.001
"""In a machine's score, a channel with few values counts for this share of another."""

EXTRAS = 2
RUNNING, HOLIDAY = range(-EXTRAS, 0)
"""The columns after the channels'. NaN says that it runs, or stands, as it did."""


@inlined
def _clipped(y: float) -> float:
    return clip(y, LARGEST) if math.isfinite(y) else math.nan


@inlined
def _caution(watches: Records) -> float:
    """Many channels set many records, so the margins of n are (n + 1) / 2 times as wide."""
    n = 0
    for watch in watches:
        n += watch.samples >= WARM_UP
    return min(max((n + 1) / 2, 1.0), MOST_CAUTION)


@inlined
def _score(excess: float, novelty: float) -> float:
    """Evidence has the upper half, and within each half the more novel stretch comes first."""
    if excess >= 1:
        return 1 - 1 / (2 + max(novelty, octaves(1 + excess)))
    rise = (novelty * novelty / 4) ** 2
    return 0.4999 * (1 - 1 / (1 + rise))


@kernel
def _relate(detector: Record, watches: Records, products: Floats, sound: Floats) -> None:
    detector.gathered += 1
    relations.gather(watches, products, sound, detector.gathered)
    if detector.gathered >= detector.window:
        for c in range(len(watches)):
            relations.refit(watches[c], products, c)
        detector.window, detector.gathered = min(2 * detector.window, relations.LAST_WINDOW), 0


@kernel
def _follow_episode(
    detector: Record, watches: Records, watch: Record, rings: Singles, sample: Record, excess: float
) -> None:
    """For a channel that gives evidence or is in an episode. No gap or stuck run gets normal."""
    position = detector.samples + detector.missing
    if excess >= 1:
        channel.describe(watch, sample, position)
        episodes.note_evidence(detector, watches, watch, sample.finding)
    if math.isnan(sample.value) or (excess >= 1 and IS_RUN[sample.finding.kind]):
        watch.lasted = 0
        return
    episodes.note_sample(watches, watch, sample, excess >= 1)
    if watch.lasted >= max(LASTING, watch.period / 2) and not (watch.calm or watch.searches.tile):
        watches[watch.leader].episode.is_accepted, watch.lasted = 1, 0
        if watch.unrelated.is_shifted:
            # In a shorter window, smooth signals go together by chance.
            detector.window, detector.gathered = 2 * LASTING, 0
        channel.accept(watch, rings)


@inlined
def _remember(watch: Record, kept: Floats, sample: Record, excess: float) -> None:
    """A holiday is no part of a cycle, and neither is evidence once the channel is frozen."""
    y = math.nan if sample.is_holiday else measures.bounded(watch, sample.value)
    y = sample.timely if watch.searches.tile and excess >= 1 else y
    if watch.repeated:
        watch.repeated -= 1
    else:
        memory.remember(kept, watch.clock, y)
        watch.clock += 1


@kernel
def _pass(watch: Record, rings: Singles, kept: Floats, n: int, is_planned: bool) -> None:
    """Rows without a value. Those of a planned stop are no gap."""
    search.pass_over(watch.searches, rings, min(n, SPAN - watch.gap) * (not is_planned))
    waited = min(n, watch.repeated)
    memory.pass_over(kept, watch.clock, n - waited)
    watch.clock, watch.repeated = min(watch.clock + n - waited, MAX_COUNT), watch.repeated - waited
    watch.gap = 0 if is_planned else min(watch.gap + n, MAX_COUNT)
    watch.is_torn, watch.muted = 1, WINDOW if is_planned else watch.muted


@kernel
def skip(
    state: Records, watches: Records, rings: Singles, memories: Floats, n: int, is_planned: bool
) -> None:
    """Pass one or more rows. If they become evidence, the next row finds the gap too long."""
    detector = state[0]
    detector.missing, detector.raised = min(detector.missing + n, MAX_COUNT), 0
    for c in range(len(watches)):
        _pass(watches[c], rings[c], memories[c], n, is_planned or detector.is_stopped > 0)


@inlined
def _close_row(
    detector: Record, watches: Records, score: float, is_present: bool, due: int
) -> bool:
    """Whether the row needs care."""
    position = detector.samples + detector.missing
    is_due = position + 1 >= due
    for watch in watches:
        if watch.leader == watch.number and watch.episode.last == position:
            watch.episode.peak = max(watch.episode.peak, score)
        is_due |= watch.samples >= watch.next_search
    detector.raised = (
        detector.newest != NOTHING and watches[detector.newest].episode.start == position
    )
    detector.alarms += detector.raised
    detector.samples += is_present
    detector.missing += not is_present
    return bool(detector.raised or is_due)


@kernel
def take(
    state: Records,
    watches: Records,
    rings: Singles,
    memories: Floats,
    products: Floats,
    sensitivity: float,
    due: int,
    rows: Floats,
    scores: Floats,
    learning: bool,
) -> tuple[int, bool]:
    """Score rows and, if `learning`, learn them. Returns how many, and whether the last needs care.

    A row does if it starts an episode, makes a search for cycles due, or is the last before the
    position `due`. The kernel stops after such a row, and before one by which an episode is over.
    """
    detector, sample, sound = state[0], scratch(SAMPLE), scratch(relations.ROW).values
    for t in range(len(rows)):
        row = rows[t]
        is_ready, sample.is_holiday = True, row[HOLIDAY] > 0
        for c in range(len(watches)):
            y = _clipped(row[c])
            sound[c] = y if measures.bounded(watches[c], y) == y else math.nan
            is_ready &= not episodes.is_over(watches[c])
        if learning and not is_ready:
            return t, False
        is_stopped = detector.is_stopped > 0 if math.isnan(row[RUNNING]) else row[RUNNING] == 0
        largest = wildest = squares = 0.0
        weights, present, caution = 1e-300, 0, _caution(watches)
        for c in range(len(watches)):
            watch, sample.value = watches[c], _clipped(row[c])
            is_missing = is_stopped or math.isnan(sample.value)
            if is_missing:
                sample.measures[MISSING] = gap = (watch.gap + 1.0) * (not is_stopped)
                excess = sensitivity * channel.excess_of(watch, MISSING, gap, 0.0)
                sample.excesses[MISSING] = excess
            else:
                since = watch.lasted * (watch.calm < WINDOW)
                sample.related = relations.explained(watch.relation, sound)
                measures.measure(watch, rings[c], memories[c], since, learning, sample)
                excess, present = channel.judge(watch, sensitivity, caution, sample), present + 1
                wildest = max(wildest, excess * (sample.tame != sample.value))
                if watch.samples >= WARM_UP and not math.isnan(sample.sway):
                    weight = 1.0 if watch.variety > FEW_VALUES else SWITCH_SHARE
                    squares += weight * (sample.novelty**2 + (SWAY * sample.sway) ** 2)
                    weights += weight
            largest = max(largest, excess)
            if learning:
                if excess >= 1 or (watch.leader != NOTHING and not is_missing):
                    _follow_episode(detector, watches, watch, rings[c], sample, excess)
                if is_missing:
                    _pass(watch, rings[c], memories[c], 1, is_stopped)
                else:
                    _remember(watch, memories[c], sample, excess)
                    channel.learn(watch, rings[c], sample)
        scores[t] = _score(largest, max(math.sqrt(squares / weights), wildest))
        if learning:
            detector.is_stopped = is_stopped
            if present and len(watches) > 1 and not watches[0].searches.tile:
                _relate(detector, watches, products, sound)
            if _close_row(detector, watches, scores[t], present > 0, due):
                return t + 1, True
    return len(rows), False
