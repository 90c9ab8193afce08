"""Each row's place on the grid, and the missing samples that each channel passes before it."""

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Record, Records
from stream_mc._common.durations import DAY, MONTH, WEEK
from stream_mc.kernels.clock import calendar, holding, inference
from stream_mc.kernels.clock.inference import anchor
from stream_mc.kernels.clock.layout import REMEMBERED
from stream_mc.kernels.compiler import brief_kernel, inlined, kernel

LATE = -1
"""In place of a gap, or of a place: the row is passed over."""

NOTHING, JUMP, RETURN, SLIP, CLOCKS_CHANGE, NEW_GRID = range(6)
"""What the models must be told before a row. See `clock.Event`."""

JITTER = 0.75
"""A sample this many steps from where the next one is due is still the next one."""
PATIENCE = 3
"""So many samples can refute a jump ahead, and so many behind in a row set the clock back."""
SETTLED = 256
"""The samples after which a new grid has lasted."""
OUTAGE = 10_000
"""After a gap of more steps, the grid starts again at the next sample."""
LONGEST_QUEUE = 8
"""At uneven times, a sample takes the next free place if that is within so many of its own."""
_GAIN = 0.125  # of the loop that follows a jittered grid's phase
_LONGEST_GAP = 2.0**40
_LARGEST_TIME = 2.0**53


@brief_kernel
def place(
    clocks: Records,
    cursors: Records,
    times: Floats,
    offsets: Floats,
    values: Floats,
    slots: Ints,
    gaps: Ints,
    held: Floats,
    places: Ints,
    due: Floats,
    nearest: int,
    furthest: int,
    start: int,
    stop: int,
    handled: int,
) -> tuple[int, int, int]:
    """Place rows until an event. Give the row reached, the event, and how many gaps are not 0.

    `clock.Placement` describes the arrays. The times from `nearest` to `furthest` steps after a row
    go to its slot in `due`. `handled` is the event that the last call gave.
    """
    clock, breaks = clocks[0], 0
    for t in range(start, stop):
        if clock.is_new_grid and clock.keeps_time:
            clock.is_new_grid = False
            return t, NEW_GRID, breaks
        has_value, is_known = _has_value(values, t), _was_learned(clock, times[t])
        for c in range(len(cursors)):
            held[c, t] = np.nan
        if is_known:
            at = _earlier_place(clock, times[t] + clock.offset)
        elif abs(times[t]) < _LARGEST_TIME:
            if abs(offsets[t]) <= DAY and _change_offset(clock, times[t], offsets[t]):
                return t, CLOCKS_CHANGE, breaks
            wall = times[t] + clock.offset
            mark = _fingerprint(values, t)
            if not clock.has_begun:
                _restart(clock, wall)
            event = _check(clock, wall, has_value, mark)
            if event != NOTHING:
                return t, event, breaks
            if _is_jump(clock, wall):
                is_ready = t == start and handled == JUMP
                if not (is_ready or _is_confirmed(clock, times, values, t, stop)):
                    return t, JUMP, breaks
                clock.probation = PATIENCE + has_value
            is_on_change = _hold(clock, cursors, values, held, t, wall, has_value)
            at = _place_timed(clock, cursors, values, t, wall, has_value, mark, is_on_change)
        elif has_value or not clock.has_begun:
            at = clock.tick = clock.tick + 1
        else:
            at = LATE
        clock.probation -= has_value and clock.probation > 0 and not is_known

        is_late, most_held = True, 0
        for c in range(len(cursors)):
            own = LATE if is_known and at <= cursors[c].tick else at
            gaps[c, t] = gap = _advance(cursors[c], own, np.isfinite(values[c, t]))
            held[c, t] = held[c, t] if gap <= OUTAGE else np.nan
            most_held = max(most_held, gap * np.isfinite(held[c, t]))
            is_late &= gap == LATE
            breaks += gap != 0
        clock.late += is_late
        clock.held += most_held
        places[t] = at
        if slots[t] >= 0:
            for steps in range(nearest, furthest + 1):
                due[slots[t] + steps - nearest] = _time_of(clocks, float(steps))
    return stop, NOTHING, breaks


@kernel
def times_of(clocks: Records, steps: Floats, times: Floats) -> None:
    for k in range(len(steps)):
        times[k] = _time_of(clocks, steps[k])


@inlined
def _time_of(clocks: Records, steps: float) -> float:
    """The time so many steps after the furthest place, in UTC, or NaN if it cannot be told."""
    clock = clocks[0]
    length = clock.step if _has_grid(clock) else clock.pace
    since = clock.tick - clock.latest_tick + steps
    if not clock.has_begun or length == 0:
        wall = np.nan
    elif _has_grid(clock) and calendar.is_monthly(length):
        most = 2.0**32 * MONTH / length
        wall = calendar.month_date(clocks, min(max(since, -most), most))
    elif _is_locked(clock) or clock.is_uneven:
        wall = calendar.wall_time(clock, clock.origin + (clock.tick - clock.base + steps) * length)
    elif clock.skips_weekends:
        wall = calendar.wall_time(clock, calendar.coordinate(clock, clock.latest) + since * length)
    else:
        wall = clock.latest + since * length
    return float(wall - clock.offset)


@inlined
def _was_learned(clock: Record, time: float) -> bool:
    """Whether a recording that overlaps the last one has yet to pass its end."""
    if not clock.is_catching_up:
        return False
    if clock.probation and clock.jumped_from < time < clock.jumped_to:
        return False
    return bool(time <= clock.latest - clock.offset)


@inlined
def _earlier_place(clock: Record, wall: float) -> int:
    if not _has_grid(clock):
        return LATE
    since = calendar.coordinate(clock, clock.latest) - calendar.coordinate(clock, wall)
    return int(max(clock.latest_tick - np.rint(since / clock.step), LATE))


@inlined
def _hold(
    clock: Record,
    cursors: Records,
    values: Floats,
    held: Floats,
    t: int,
    wall: float,
    has_value: bool,
) -> bool:
    """Note what stood until this row, and say whether some channel is logged on change.

    A row without any value ends what stood. One with other channels' values does not.
    """
    is_on_change = False
    for c in range(len(cursors)):
        if wall >= clock.latest:
            held[c, t] = holding.hold(clock, cursors[c], values[c, t], wall - clock.latest)
            if np.isfinite(values[c, t]) or not has_value:
                cursors[c].reading = values[c, t]
        is_on_change |= holding.is_on_change(cursors[c])
    return is_on_change


@inlined
def _has_grid(clock: Record) -> bool:
    return bool(clock.is_given or clock.is_steady or clock.is_uneven)


@inlined
def _is_locked(clock: Record) -> bool:
    """Whether a place holds one sample only. Otherwise every sample is learned."""
    has_period = clock.period > 0 or clock.cycle > 0
    return bool(clock.is_given or (clock.is_exact and has_period and not clock.is_uneven))


@inlined
def _position(clock: Record, wall: float) -> float:
    """In steps after the place that is due next."""
    steps = (calendar.coordinate(clock, wall) - clock.origin) / clock.step
    return float(min(max(steps - (clock.tick + 1 - clock.base), -_LONGEST_GAP), _LONGEST_GAP))


@inlined
def _restart(clock: Record, wall: float) -> None:
    """Make this the time of the next place."""
    clock.latest, clock.latest_tick, clock.reached = wall, clock.tick + 1, wall
    clock.strays, clock.probation, clock.is_resumed = 0, 0, False
    clock.first, clock.learned_time, clock.learned_tick = wall, wall, clock.tick + 1
    anchor(clock, wall, clock.tick + 1)


@inlined
def _change_offset(clock: Record, time: float, offset: float) -> bool:
    """Follow the wall clock, and say whether it has slipped against the samples.

    Samples that keep to elapsed time take the grid with them. Those that keep to the wall clock,
    as one each midnight does, leave it where it is.
    """
    change, clock.offset = offset - clock.offset, offset
    was_known, clock.has_offset = clock.has_offset, True
    if change == 0 or not clock.has_begun:
        return False
    is_seasonal = abs(change) <= 3600 and abs(time - clock.offset_since) > WEEK
    clock.offset_since, clock.slip = time, 0
    if was_known and _has_grid(clock):
        on_wall = (time + offset - clock.reached) / clock.step
        elapsed = on_wall - change / clock.step
        margin = min(0.01, abs(change) / clock.step / 4)
        is_nearer = abs(on_wall - np.rint(on_wall)) < abs(elapsed - np.rint(elapsed)) - margin
        clock.keeps_to_wall = is_nearer and not clock.is_uneven
        if clock.step >= DAY or clock.keeps_to_wall:
            return False
        clock.slip = np.rint(change / clock.step)
    clock.origin += change
    clock.latest += change
    clock.reached += change
    clock.left += change
    clock.previous_sample += change
    clock.previous_row += change
    clock.learned_time += change
    return bool(is_seasonal and clock.slip != 0)


@inlined
def _check(clock: Record, wall: float, has_value: bool, mark: int) -> int:
    """The event that this time is, if any. Asked again, it finds none."""
    if clock.probation and _refutes(clock, wall - clock.offset):
        return RETURN
    position = _position(clock, wall) if _has_grid(clock) else 0.0
    if clock.is_set_back and wall > clock.left:
        clock.is_set_back = False
        if _has_grid(clock) and position > PATIENCE:  # the clock has been put right again
            clock.latest = clock.reached = clock.left
            clock.latest_tick, clock.slip = clock.left_tick, -clock.left_slip
            anchor(clock, clock.left, clock.left_tick)
            return SLIP

    is_behind = position < -1 - PATIENCE if _is_locked(clock) else wall < clock.latest
    has_strayed = has_value and is_behind and clock.strays >= PATIENCE
    is_passed = position < -JITTER - clock.is_catching_up and not clock.is_uneven
    starts_over = clock.is_resumed and (wall <= clock.latest or is_passed)
    clock.is_resumed = clock.is_catching_up = False
    if not (starts_over or (has_strayed and not _is_repeat(clock, wall, position, mark))):
        return NOTHING
    if not clock.is_set_back:
        clock.left, clock.left_tick, clock.left_slip = clock.latest, clock.latest_tick, 0
    clock.is_set_back, clock.slip = not starts_over, np.rint(position)
    clock.left_slip += clock.slip
    clock.corrections += 1
    _restart(clock, wall)
    return SLIP


@inlined
def _is_jump(clock: Record, wall: float) -> bool:
    """Jumps in a row count as one. A jump that a later row has followed gives way to the next."""
    if not _has_grid(clock) or _position(clock, wall) < PATIENCE - 0.5:
        return False
    if clock.is_uneven and wall - clock.reached <= holding.LONGEST_SILENCE * clock.mean_wait:
        return False
    if clock.probation and clock.reached - clock.offset <= clock.jumped_to:
        clock.jumped_to = wall - clock.offset
        return False
    clock.probation = 0
    clock.jumped_from, clock.jumped_to = clock.reached - clock.offset, wall - clock.offset
    return True


@inlined
def _refutes(clock: Record, time: float) -> bool:
    """Whether a time carries on from before the jump, rather than from after it."""
    return bool(0 < time - clock.jumped_from < clock.jumped_to - time)


@inlined
def _is_confirmed(clock: Record, times: Floats, values: Floats, t: int, stop: int) -> bool:
    """Whether the rows in hand go on in order through a jump's probation: it needs no way back."""
    samples, furthest = 0, times[t]
    for later in range(t + 1, stop):
        if times[later] < furthest:
            return False
        if times[later] > furthest:
            furthest = times[later]
        samples += _has_value(values, later)
        if samples == PATIENCE:
            return True
    return False


@inlined
def _place_timed(
    clock: Record,
    cursors: Records,
    values: Floats,
    t: int,
    wall: float,
    has_value: bool,
    mark: int,
    is_on_change: bool,
) -> int:
    is_in_order = has_value and (wall >= clock.latest or not clock.has_sample)
    if is_in_order:
        inference.watch_weekends(clock, wall)
    position = _position(clock, wall) if _has_grid(clock) else 0.0
    is_next = abs(position) <= JITTER and wall != clock.reached
    gap = 0 if is_next else int(np.rint(position))
    if has_value and (clock.is_uneven or not _has_grid(clock)):
        clock.irregular += clock.count > 0 and not 0 < wall - clock.latest <= 2 * clock.pace
    is_new = not _is_repeat(clock, wall, position, mark)
    if has_value and is_new:
        is_behind = gap < -1 if _is_locked(clock) else wall < clock.latest
        clock.strays = clock.strays + 1 if is_behind else 0
    shares = gap == -1 and _has_room(cursors, values, t, clock.tick)
    is_crowded = _is_locked(clock) or (clock.is_uneven and gap < -LONGEST_QUEUE)
    if gap < 0 and has_value and is_new and not (shares or is_crowded):
        gap = 0
        clock.irregular += not clock.is_uneven
    at = clock.tick + 1 + gap if gap >= -1 else LATE

    if gap >= 0:
        clock.tick, clock.reached = at, max(wall, clock.latest)
        clock.missed += gap
    if has_value and (gap >= 0 or shares):
        clock.fingerprints[at % REMEMBERED] = mark
        clock.age += 1
        clock.is_new_grid |= clock.age == SETTLED
        if is_in_order:
            clock.latest, clock.latest_tick = wall, at
            if clock.step == clock.learned_step and (clock.is_uneven or abs(position - gap) < 0.2):
                clock.learned_time, clock.learned_tick = wall, at
            clock.first = wall if gap > OUTAGE else clock.first
        if is_in_order and (gap > OUTAGE or not (_is_locked(clock) or clock.is_uneven)):
            anchor(clock, wall, at)
            if clock.is_steady and not clock.is_exact and gap <= OUTAGE:
                clock.origin -= (1 - _GAIN) * max(position - gap, -JITTER) * clock.step
    if has_value and is_new:
        if clock.has_sample:
            inference.observe(clock, wall, is_on_change)
        clock.previous_sample, clock.has_sample = wall, True
    clock.previous_row, clock.blanks = wall, 0 if has_value else clock.blanks + 1
    clock.has_begun = True
    return int(at)


@inlined
def _advance(cursor: Record, at: int, is_present: bool) -> int:
    """A blank row takes its place like a sample, until one has been in a sample's way."""
    gap = at - cursor.tick - 1
    if at == LATE:
        return LATE
    if is_present and gap < 0 and cursor.is_blank:
        gap, cursor.blanks_yield = 0, True
    if gap < 0 or (cursor.blanks_yield and not is_present):
        return LATE
    cursor.tick, cursor.is_blank = at, not is_present
    return int(gap)


@inlined
def _has_room(cursors: Records, values: Floats, t: int, at: int) -> bool:
    """Whether none of the row's channels has a sample at this place yet."""
    for c in range(len(cursors)):
        if np.isfinite(values[c, t]) and cursors[c].tick == at and not cursors[c].is_blank:
            return False
    return True


@inlined
def _has_value(values: Floats, t: int) -> bool:
    found = False
    for c in range(len(values)):
        found |= np.isfinite(values[c, t])
    return found


@inlined
def _fingerprint(values: Floats, t: int) -> int:
    """From 1 to 65,521, which is a prime."""
    mark = 0
    for c in range(len(values)):
        if np.isfinite(values[c, t]):
            mark = (31 * mark + int(np.float64(values[c, t]).view(np.int64)) % 65_521) % 65_521
    return int(mark + 1)


@inlined
def _is_repeat(clock: Record, wall: float, position: float, mark: int) -> bool:
    """Whether the place holds these very values, so that they were only sent again."""
    gap = int(np.rint(position))
    slot = (clock.tick + 1 + gap) % REMEMBERED
    is_behind = _is_locked(clock) or (_has_grid(clock) and wall <= clock.latest)
    return bool(is_behind and -REMEMBERED <= gap < 0 and clock.fingerprints[slot] == mark)
