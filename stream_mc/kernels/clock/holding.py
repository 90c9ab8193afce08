"""Telling a log that is written only on change, in which a reading stands until the next.

Such a log never repeats a reading, and is silent while nothing happens. So a long wait follows a
reading at which the signal rests, such as 0, or ends with the smallest change that gets logged.
A wait like the one before it is a slower rate, and one between daily rows is a day off.
"""

import math

from stream_mc._common.arrays import Record
from stream_mc._common.durations import DAY
from stream_mc.kernels.clock.layout import WINDOW
from stream_mc.kernels.compiler import inlined

LONG_WAIT = 2.5
"""In usual intervals."""
LEAST_EVIDENCE, ENOUGH_EVIDENCE, MOST_EVIDENCE = -3, 2, 8
NEAR_ZERO = 0.1
"""Of the usual change. In white noise, one wait in eleven then passes for a rest."""
LONGEST_SILENCE = 16
"""In mean waits. Between readings at uneven times, a longer one is an outage."""


@inlined
def is_on_change(cursor: Record) -> bool:
    return bool(cursor.evidence >= ENOUGH_EVIDENCE)


@inlined
def hold(clock: Record, cursor: Record, y: float, wait: float) -> float:
    """Take a reading, or NaN, that came after a wait. Give the one that stood until now, or NaN."""
    before, change, usual_wait = cursor.reading, abs(y - cursor.reading), clock.step or clock.pace
    if math.isfinite(change):
        is_again = abs(wait - clock.intervals[(clock.count - 1) % WINDOW]) < wait / 10
        if 0 < LONG_WAIT * usual_wait < wait and usual_wait < DAY and not is_again:
            is_rest = before == cursor.rest or abs(before) <= NEAR_ZERO * cursor.usual_change
            cursor.evidence += 1 if is_rest or change <= 2.01 * cursor.least_change else -1
            cursor.rest = before
        elif change == 0 and wait <= LONG_WAIT * usual_wait:
            cursor.evidence -= 1
        cursor.evidence = min(max(cursor.evidence, LEAST_EVIDENCE), MOST_EVIDENCE)
        if change > 0:
            cursor.least_change = min(cursor.least_change or change, change)
            cursor.usual_change += (change - cursor.usual_change) / 16
    is_brief = clock.is_uneven and wait <= LONGEST_SILENCE * clock.mean_wait
    return float(before) if clock.keeps_time and (is_brief or is_on_change(cursor)) else math.nan
