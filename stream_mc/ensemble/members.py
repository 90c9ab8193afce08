"""The members of the ensemble, each of which gives up to WIDTH weighted paths into the future.

To add one, write a function that fills in a SOURCE, and give it a line in MEMBERS.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_mc._common.arrays import Record, Records, Singles
from stream_mc.ensemble.neighbours import SOURCE, WIDTH, nearest, nearest_cycles
from stream_mc.ensemble.past import Past, mean
from stream_mc.kernels.compiler import inlined, kernel, one_of
from stream_mc.kernels.lanes import below, load, maximum, minimum, store, total
from stream_mc.kernels.neighbours import epanechnikov
from stream_mc.kernels.stack import copy, scratch

KEPT = 0.4
"""The centre of a member is the mean of this middle share of its paths."""
SMOOTHING = 24
"""A smooth cycle is read as means over its period divided by this."""
RATIO_DAMPING = 0.1
"""The share of the signal's mean that is added to both sides of a ratio."""
PROFILE_CYCLES = 6
_EVEN = np.full(WIDTH, 1 / WIDTH, np.float32)


@kernel
def _latest(past: Past, now: int, period: float, most: int, found: Record) -> None:
    found.count = min(int((now - past.frame[0].earliest) / period), most) if period else 0
    for i in range(found.count):
        found.lags[i], found.weights[i] = (i + 1) * period, epanechnikov(i * i, most * most)


@inlined
def cycles(past: Past, now: int, most: int, found: Record) -> None:
    """The same phase of the latest cycles, with Epanechnikov weights on their ages."""
    _latest(past, now, past.frame[0].period, most, found)


@inlined
def smooth_cycles(past: Past, now: int, most: int, found: Record) -> None:
    _latest(past, now, past.frame[0].period, most, found)
    found.smoothing = int(past.frame[0].period / SMOOTHING) | 1


@inlined
def longer_cycles(past: Past, now: int, most: int, found: Record) -> None:
    """Such as weeks or, until there has been one, their days."""
    _latest(past, now, past.frame[0].longer, most, found)
    if not found.count:
        _latest(past, now, past.frame[0].period, most, found)


@inlined
def years(past: Past, now: int, most: int, found: Record) -> None:
    """The same date of earlier years, which fell on other weekdays. Else the last three cycles."""
    frame = past.frame[0]
    week = frame.longer if 12 * frame.longer < frame.year else frame.period
    if 12 * week < frame.year:
        _latest(past, now - int(PROFILE_CYCLES * week), frame.year, most, found)
    found.beneath = int(week + 0.5) if found.count else 0
    if not found.count:
        _latest(past, now, frame.period, 3, found)


@inlined
def level(past: Past, now: int, span: int, found: Record) -> None:
    found.level = mean(past, now, span) - mean(past, now, 1)


@inlined
def median(past: Past, now: int, span: int, found: Record) -> None:
    reach = min(span, now - past.frame[0].earliest)
    for i in range(WIDTH):
        found.weights[i] = mean(past, now - (2 * i + 1) * reach // (2 * WIDTH), 1)
    found.level = middle(found.weights, _EVEN) - mean(past, now, 1)


@inlined
def trend(past: Past, now: int, span: int, found: Record) -> None:
    """From the last sample, at the slope between the halves of a span. A short span's is damped."""
    half = max(min(span, now - past.frame[0].earliest) // 2, 1)
    found.slope = (mean(past, now, half) - mean(past, now - half, half)) / half
    found.reach = span * span / 16


# How a path is moved to meet the present: not at all; by the difference between then and now in the
# last sample, in the last eighth of the source's span, or in all of it; or by the ratio of those.
AS_IT_WAS, BY_LAST, BY_LATE, BY_LEVEL, TIMES_LATE, TIMES_LEVEL = range(6)


class Line(NamedTuple):
    source: Callable[[Past, int, int, Record], None]
    size: int
    """The source's third argument: a span, or a number of cycles."""
    moves: tuple[int, ...] = (AS_IT_WAS,)
    """Each makes one member."""
    needs_cycle: bool = False
    is_search: bool = False
    """It takes time, so it is left out where it earns little."""
    is_dear: bool = False
    """It is left out of the steps that the one-step model can take."""


MEMBERS = (
    Line(level, 1),
    Line(level, 4),
    Line(level, 16),
    Line(median, 1024),
    Line(trend, 1024),
    Line(trend, 32),
    Line(nearest, 32, (AS_IT_WAS, BY_LAST), is_search=True),
    Line(nearest, 64, (AS_IT_WAS, BY_LAST, BY_LEVEL), is_search=True, is_dear=True),
    Line(nearest, 128, (AS_IT_WAS, BY_LATE, BY_LEVEL), is_search=True, is_dear=True),
    Line(nearest, 512, (BY_LATE, BY_LEVEL), is_search=True, is_dear=True),
    Line(nearest_cycles, 0, (AS_IT_WAS, BY_LAST, BY_LEVEL), needs_cycle=True, is_search=True),
    Line(cycles, 1, (AS_IT_WAS, BY_LAST), needs_cycle=True),
    Line(cycles, WIDTH, (AS_IT_WAS, BY_LAST, BY_LEVEL), needs_cycle=True),
    Line(smooth_cycles, WIDTH, (AS_IT_WAS, TIMES_LATE), needs_cycle=True),
    Line(
        longer_cycles, 6, (AS_IT_WAS, BY_LAST, BY_LATE, TIMES_LATE, TIMES_LEVEL), needs_cycle=True
    ),
    Line(years, 8, needs_cycle=True),
)
LAST_VALUE = 0

LINE_OF = np.array([i for i, line in enumerate(MEMBERS) for _ in line.moves])
LINES, COUNT = len(MEMBERS), len(LINE_OF)
LANES = 1 << (COUNT - 1).bit_length()
"""Arrays have so many places for members, so that they are whole vectors."""
HAS_PATHS = np.zeros(LANES, bool)
"""Those whose paths are the signal's own, with all their detail."""
HAS_PATHS[:COUNT] = [
    MEMBERS[i].source in (nearest, nearest_cycles, cycles, longer_cycles, years) for i in LINE_OF
]
_MOVE_OF = np.array([move for line in MEMBERS for move in line.moves])
_SOURCES = list(dict.fromkeys(line.source for line in MEMBERS))
_SOURCE_OF, _SIZE_OF = np.array(
    [(_SOURCES.index(line.source), line.size) for line in MEMBERS]
).T.copy()
_find = one_of(_SOURCES)

MOMENT = np.dtype(
    [
        ("sources", SOURCE, (LINES,)),
        ("moves", "f4", (LANES, WIDTH)),  # each path's shift, or its ratio less 1
        ("shares", "f4", (LANES, WIDTH)),  # each path's weight within its member
        ("now", "i8"),
        ("last", "f8"),
        ("damped_zero", "f8"),  # what ratios are taken from, or NaN
        # What the members say of one step, as changes from the last sample.
        ("paths", "f4", (LANES, WIDTH)),
        ("centres", "f4", (LANES,)),
    ]
)
"""What the members know at one origin."""
_READ = np.dtype([("values", "f4", (WIDTH,)), ("turns", "f4", (WIDTH,))])


@inlined
def middle(values: Singles, weights: Singles) -> float:
    """The weighted mean of the middle share KEPT. Ranks are counted, which beats sorting."""
    lanes, weighted = load(values, WIDTH), load(weights, WIDTH)
    under = over = weighted * 0
    for i in range(WIDTH):
        if weights[i]:
            under += below(values[i], lanes) * weights[i]
            over += below(lanes, values[i]) * weights[i]
    inside = maximum(minimum(1 - over, 0.5 + KEPT / 2) - maximum(under, 0.5 - KEPT / 2), 0)
    shares = weighted * inside / maximum(1 - over - under, 1e-6)
    return float(total(shares * lanes) / total(shares))


@inlined
def _find_source(past: Past, now: int, line: int, found: Record) -> None:
    found.count, found.span, found.smoothing = 0, max(int(past.frame[0].period + 0.5), 1), 1
    found.level, found.slope, found.reach, found.beneath = 0.0, 0.0, 1.0, 0
    store(found.weights, load(_EVEN, WIDTH) * 0)
    _find(_SOURCE_OF[line], (past, now, _SIZE_OF[line], found))


@kernel
def prepare(past: Past, now: int, wanted: Singles, known: Records, moment: Record) -> None:
    """Ready the members that have a `wanted` weight, for the origin `now`.

    Unless it is empty, `known` keeps each line's SOURCE for the next call. A new one is zeros.
    """
    zero, usual, line = past.frame[0].zero, mean(past, now, 1024), -1
    moment.now, moment.last = now, mean(past, now, 1)
    moment.damped_zero = zero - RATIO_DAMPING * max(usual - zero, 0.1)
    for member in range(COUNT):
        if not wanted[member]:
            continue
        found, move = moment.sources[LINE_OF[member]], _MOVE_OF[member]
        if LINE_OF[member] != line:
            line = LINE_OF[member]
            if len(known) and known[line].smoothing:
                copy(found, known[line])
            else:
                _find_source(past, now, line, found)
                if len(known):
                    copy(known[line], found)
        weights = load(found.weights, WIDTH) if found.count else load(_EVEN, WIDTH)
        store(moment.shares[member], weights * (1 / total(weights)))
        store(moment.moves[member], weights * 0)
        is_late = (move == BY_LATE) | (move == TIMES_LATE)
        width = 1 if move == BY_LAST else max(found.span // 8, 2) if is_late else found.span
        is_ratio, present = move >= TIMES_LATE and not math.isnan(zero), mean(past, now, width)
        for i in range(found.count if move != AS_IT_WAS else 0):
            then = mean(past, now - int(found.lags[i] + 0.5), width)
            shift = (present - then) / (then - moment.damped_zero if is_ratio else 1.0)
            moment.moves[member, i] = min(max(shift, -0.75), 3.0) if is_ratio else shift


@kernel
def _profile(past: Past, now: int, ahead: int, period: int) -> float:
    """The mean of the latest cycles before `now`, at the phase of the step `ahead`."""
    stop, found = now - -ahead % period, 0.0
    for turn in range(PROFILE_CYCLES):
        found += mean(past, stop - turn * period, 1) / PROFILE_CYCLES
    return found


@kernel
def consult(past: Past, moment: Record, ahead: int, wanted: Singles) -> None:
    """Fill in what the `wanted` members say of the step `ahead`.

    A path that reaches the present starts over, and is shifted once more.
    """
    read, line, zeros = scratch(_READ), -1, load(_EVEN, WIDTH) * 0
    store(moment.centres, load(wanted, LANES) * 0)
    for member in range(COUNT):
        found = moment.sources[LINE_OF[member]]
        if not wanted[member]:
            continue
        if not found.count:
            moment.centres[member] = found.level + found.slope * ahead / (1 + ahead / found.reach)
            store(moment.paths[member], zeros + moment.centres[member])
            continue
        if LINE_OF[member] != line:
            line, width = LINE_OF[member], found.smoothing if ahead else 1
            store(read.values, zeros)
            store(read.turns, zeros)
            usual = _profile(past, moment.now, ahead, found.beneath) if found.beneath else 0.0
            for i in range(found.count):
                lag = found.lags[i]
                turns = int((ahead - 1) / lag) if ahead > lag else 0
                stop = moment.now + ahead - int(lag + 0.5) - int(turns * lag + 0.5) + width // 2
                read.values[i] = mean(past, min(stop, moment.now), width) - moment.last
                read.turns[i] = turns + 1
                if found.beneath:
                    then = moment.now - int(lag + 0.5)
                    read.values[i] += usual - _profile(past, then, stop - then, found.beneath)
        values, moves = load(read.values, WIDTH), load(moment.moves[member], WIDTH)
        if _MOVE_OF[member] >= TIMES_LATE and not math.isnan(moment.damped_zero):
            store(
                moment.paths[member], values + moves * (values + (moment.last - moment.damped_zero))
            )
        else:
            store(moment.paths[member], values + moves * load(read.turns, WIDTH))
        moment.centres[member] = middle(moment.paths[member], moment.shares[member])
