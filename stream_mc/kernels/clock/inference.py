"""The step and the calendar that recent times follow."""

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc._common.durations import DAY, MONTH, ROUND_STEPS, WEEK
from stream_mc.kernels.clock import calendar
from stream_mc.kernels.clock.layout import WINDOW
from stream_mc.kernels.compiler import inlined

FEWEST, FEWEST_JITTERED = 3, 12
"""The intervals that show a step, if they are exact and if they are not."""
REVIEW = 8
"""Once the window is full, the step is reviewed after every so many intervals."""
EXACT_SHARE, STEADY_SHARE, STILL_STEADY_SHARE = 0.85, 0.8, 0.6
UNEVEN = 32
"""So many samples without a steady step show uneven times. A change of rate brings half as many."""
MOST_WAITS = 1024
FINEST, COARSEST = 1 / 16, 3 / 4
"""The step that is laid over uneven times, in mean waits. Samples seldom queue for a place."""
_ROUND_UNITS = (DAY, 3600.0, 60.0, 10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)


@inlined
def anchor(clock: Record, wall: float, place: int) -> None:
    """Move the grid so that a place lies at this time."""
    clock.origin, clock.base = calendar.coordinate(clock, wall), place
    if clock.is_uneven:
        clock.origin = np.rint(wall / clock.step) * clock.step


@inlined
def observe(clock: Record, wall: float, is_on_change: bool) -> None:
    """Take a sample's time, once it has been placed."""
    interval, from_row = wall - clock.previous_sample, wall - clock.previous_row
    if abs(from_row * (clock.blanks + 1) - interval) < interval / 4:
        interval = from_row  # the blank rows before it were evenly spaced, so they are steps too
    clock.intervals[clock.count % WINDOW] = interval
    clock.count += 1
    clock.has_changed |= not abs(interval - clock.step) < clock.step / 100
    is_due = clock.count % REVIEW == 0 and (clock.has_changed or not clock.is_exact)
    if not clock.is_given and (clock.count <= WINDOW or is_due):
        clock.has_changed = False
        _review(clock, min(clock.count, WINDOW))
    clock.simultaneous += interval == 0
    if not clock.is_given and clock.pace > 0:
        _watch_evenness(clock, interval, is_on_change)


@inlined
def _watch_evenness(clock: Record, interval: float, is_on_change: bool) -> None:
    """Lay a grid over times that follow none, and keep it until they do."""
    clock.waits += clock.count >= FEWEST
    wait = min(max(interval, 0.0), 256 * max(clock.pace, clock.mean_wait))  # or a wrong time lasts
    if clock.waits:
        clock.mean_wait += (wait - clock.mean_wait) / min(clock.waits, MOST_WAITS)
    # A clock that is too coarse for its samples gives many the same time, and they are even.
    change = -1.0 if interval == 0 else -0.25 if clock.is_steady else 1.0
    clock.unsteadiness = min(max(clock.unsteadiness + change, 0.0), 2.0 * UNEVEN)
    is_unsteady = clock.unsteadiness >= UNEVEN or (clock.is_uneven and clock.unsteadiness > 0)
    is_uneven = clock.keeps_time and clock.mean_wait > 0 and (is_unsteady or is_on_change)
    if not is_uneven:
        clock.has_changed |= clock.is_uneven
        clock.is_uneven = False
        return
    suits = clock.mean_wait * FINEST / 4 <= clock.step <= 1.1 * clock.mean_wait
    keeps = suits and (clock.is_uneven or clock.is_exact)
    if not keeps:
        wanted = min(max(clock.pace, FINEST * clock.mean_wait), COARSEST * clock.mean_wait)
        clock.step = ROUND_STEPS[0]
        for length in ROUND_STEPS:
            clock.step = length if length <= wanted else clock.step
    if not (keeps and clock.is_uneven):
        clock.is_uneven, clock.skips_weekends = True, False
        _change_grid(clock)


@inlined
def watch_weekends(clock: Record, wall: float) -> None:
    """Leave weekends out of the grid after two without a sample, or ten if some had samples."""
    if calendar.is_weekend(wall):
        clock.weekends = max(min(clock.weekends, 0) - 1, -8)
    elif calendar.week(wall) == calendar.week(clock.latest) + 1:
        clock.weekends += not calendar.is_weekend(clock.latest) and wall - clock.latest < 5 * DAY
    counts_weekends = clock.period > 0 and clock.period * clock.step % WEEK == 0
    skips = (
        clock.weekends >= 2 and 0 < clock.step <= DAY and not (counts_weekends or clock.is_uneven)
    )
    if skips != clock.skips_weekends:
        clock.skips_weekends = skips
        _change_grid(clock)


@inlined
def _change_grid(clock: Record) -> None:
    clock.age, clock.is_new_grid, clock.is_set_back = 0, True, False
    anchor(clock, clock.latest, clock.latest_tick)


@inlined
def _review(clock: Record, n: int) -> None:
    """Keep the step while the intervals are whole multiples of it. Else try their median."""
    median = _median(clock, n)
    clock.pace = median if median > 0 else max(_near(clock, n, 0.0, np.inf)[1], 0.0)
    was_steady, clock.is_steady, clock.is_exact = clock.is_steady, False, False
    if n < FEWEST or median <= 0:
        return
    months = np.rint(median / MONTH) * MONTH if median > 0.6 * MONTH else MONTH / 2
    share = min(months / MONTH, 1.0)
    count, mean, spread = _near(clock, n, months, 5 * DAY * share)
    # Four weeks are no month: months differ in length, though years need not.
    is_near = count >= 0.7 * n and abs(mean - months) < share * max(DAY, WEEK / count)
    if is_near and (spread > DAY / 2 or months % (12 * MONTH) == 0):
        clock.is_steady = clock.is_exact = True
        found = months
    else:
        tolerance = 0.1 * n / WINDOW
        keeps = clock.step > 0 and _fits(clock, n, clock.step, tolerance, np.inf)
        usual = clock.step if keeps else median
        clock.is_exact = keeps or _fits(clock, n, median, tolerance, 4.0)
        count, mean, spread = _near(clock, n, usual, usual * (tolerance if clock.is_exact else 0.6))
        enough = (STILL_STEADY_SHARE if was_steady else STEADY_SHARE) * n
        clock.is_steady = clock.is_exact or (n >= FEWEST_JITTERED and count >= enough)
        if not clock.is_steady:
            return
        # Jitter cancels between neighbours, so the mean's error falls with the count itself.
        error = max(2 * spread / count, 1e-6 * mean, 2**-52 * abs(clock.latest))
        is_same = clock.count > WINDOW and abs(mean - clock.step) <= max(4 * error, mean / 100)
        found = clock.step if is_same else _rounded(mean, error)
    if found != clock.step and not clock.is_uneven:
        clock.step = found
        _change_grid(clock)


@inlined
def _median(clock: Record, n: int) -> float:
    median = np.inf
    for i in range(n):
        if clock.intervals[i] < median:
            rank = 0
            for j in range(n):
                rank += clock.intervals[j] <= clock.intervals[i]
            if 2 * rank >= n:
                median = clock.intervals[i]
    return median


@inlined
def _near(clock: Record, n: int, usual: float, reach: float) -> tuple[int, float, float]:
    """The count, mean and range of the intervals within `reach` of `usual`."""
    count, total, low, high = 0, 0.0, np.inf, -np.inf
    for i in range(n):
        interval = clock.intervals[i]
        if abs(interval - usual) <= reach:
            count, total = count + 1, total + interval
            low, high = min(low, interval), max(high, interval)
    return count, total / max(count, 1), high - low


@inlined
def _fits(clock: Record, n: int, length: float, tolerance: float, longest: float) -> bool:
    """Whether nearly all intervals are 1 to `longest` of these lengths, and some are just one."""
    whole, single = 0, 0
    for i in range(n):
        multiple = np.rint(clock.intervals[i] / length)
        if 1 <= multiple <= longest and abs(clock.intervals[i] - multiple * length) <= (
            tolerance * length
        ):
            whole, single = whole + 1, single + (multiple == 1)
    return whole >= EXACT_SHARE * n and single > 0


@inlined
def _rounded(mean: float, error: float) -> float:
    """The roundest step or whole rate within the error, so that jitter leaves a minute a minute."""
    for unit in _ROUND_UNITS:
        units = np.rint(mean / unit)
        length = units * unit if unit >= 1 else units / np.rint(1 / unit)
        if units > 0 and abs(length - mean) <= error:
            return float(length)
        if unit <= mean < 1 and abs(1 / np.rint(1 / mean) - mean) <= error:
            return float(1 / np.rint(1 / mean))
    return mean
