"""A clock's state. Times are seconds on the wall clock, and places count steps."""

import numpy as np

WINDOW = 32
"""The step is inferred from this many intervals."""
REMEMBERED = 1024
"""A sample that is sent again is recognised for this many places."""

CLOCK = np.dtype(
    [
        # The grid: the place `base` lies at `origin`, which is in the calendar's seconds.
        ("step", np.float64),  # 0 until it is known
        ("origin", np.float64),
        ("base", np.int64),
        ("is_given", np.bool_),
        ("is_steady", np.bool_),  # recent intervals follow the step
        ("is_exact", np.bool_),  # and do so without jitter
        ("unsteadiness", np.float64),  # rises while there is no steady step, and falls slowly
        ("is_uneven", np.bool_),  # the times follow no step, so a round one was laid over them
        ("keeps_to_wall", np.bool_),  # rows came at the same times of day when the offset changed
        ("skips_weekends", np.bool_),
        ("weekends", np.int64),  # above 0, weekends in a row without a sample
        ("age", np.int64),  # samples since the grid changed
        # The model's period, which is in samples or in seconds. 0 if it is not.
        ("period", np.int64),
        ("cycle", np.float64),
        # A stream that looks past its next sample needs its models' past on an even grid.
        ("keeps_time", np.bool_),
        ("is_new_grid", np.bool_),  # the models are yet to be told of a change
        ("learned_step", np.float64),  # that of the models' past, which is 0 if it had none
        ("learned_tick", np.int64),  # the latest place that is known to lie on that step
        ("learned_time", np.float64),
        # Where the stream is.
        ("has_begun", np.bool_),
        ("is_resumed", np.bool_),  # the next time may start over
        ("is_catching_up", np.bool_),  # rows up to `latest` were learned before
        ("first", np.float64),  # the time at which the clock last started
        ("tick", np.int64),  # the furthest place
        ("reached", np.float64),  # the time of the row that opened it
        ("latest", np.float64),  # the time of the latest sample that was in order
        ("latest_tick", np.int64),
        ("offset", np.float64),  # from UTC
        ("has_offset", np.bool_),
        ("offset_since", np.float64),
        ("slip", np.int64),  # the places by which a cycle is to be moved
        # Intervals between samples.
        ("intervals", np.float64, WINDOW),
        ("count", np.int64),
        ("pace", np.float64),  # their median
        ("mean_wait", np.float64),  # the fading mean of many more
        ("waits", np.int64),  # how many it is the mean of
        ("has_changed", np.bool_),  # one was unlike the step since the last review
        ("has_sample", np.bool_),
        ("previous_sample", np.float64),
        ("previous_row", np.float64),
        ("blanks", np.int64),  # rows without a value since that sample
        # Wrong times.
        ("probation", np.int64),  # samples until the last jump ahead is believed for good
        ("jumped_from", np.float64),  # in UTC
        ("jumped_to", np.float64),
        ("strays", np.int64),  # samples in a row that were behind
        ("is_set_back", np.bool_),
        ("left", np.float64),  # the time from which the clock was set back
        ("left_tick", np.int64),
        ("left_slip", np.int64),
        ("fingerprints", np.uint16, REMEMBERED),
        # Totals.
        ("missed", np.int64),
        ("late", np.int64),
        ("irregular", np.int64),
        ("simultaneous", np.int64),  # samples with the time of the one before
        ("held", np.int64),  # places at which a reading was taken to stand
        ("corrections", np.int64),
    ],
    align=True,
)

CURSOR = np.dtype(
    [
        ("tick", np.int64),  # the last place that a channel's model has passed
        ("is_blank", np.bool_),  # it had no value there
        ("blanks_yield", np.bool_),  # a blank row has shared its place with a sample
        # Whether the channel is logged only when it changes.
        ("reading", np.float64),  # its latest, or NaN
        ("rest", np.float64),  # the reading before its latest long wait
        ("least_change", np.float64),
        ("usual_change", np.float64),
        ("evidence", np.int64),
    ],
    align=True,
)
