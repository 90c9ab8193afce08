"""The records that a detector keeps, and the constants that all its parts share."""

import numpy as np

from stream_mc.kernels.detector import kinds

WINDOW = 64
"""The span of the longest mean. So many usual samples end an episode, and a sample waits so long
to become usual, so that no change is judged against its own beginning."""
SHORT_WINDOW = WINDOW // 4
WARM_UP = 3 * WINDOW
"""The samples before a range or a chart judges."""
LASTING = 512
"""A change that has lasted this long is the new normal."""
SPAN = 4096
"""How far back a detector looks: the lags of a search, and the least that a range spans."""
BLOCKS = 32
FEW_VALUES = 8
"""A channel that has had no more is a switch or a count, and may rest at any of them."""
MAX_PARTNERS = 4
SCALES = 2
OUTLIER = 4.0
"""No distance counts as more than so many usual ones."""
RETURN = 0.5
"""What was evidence is over once it is within this share of its margin or tolerance."""

RANGE = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("width", "f8"),  # before it was stretched
        ("age", "i8"),  # the values that it has learned
        ("block", "i8"),  # the current one, which has `filled` of its `length` values
        ("length", "i8"),
        ("filled", "i8"),
        ("lows", "f8", (BLOCKS,)),  # of each block, oldest first
        ("highs", "f8", (BLOCKS,)),
    ]
)
CHART = np.dtype(
    [
        ("count", "i8"),  # samples since the chart began
        ("last", "f8"),
        ("mean", "f8"),
        ("baseline", "f8"),
        ("spread", "f8"),
        ("noise", "f8"),  # the mean size of a step
        ("tolerance", "f8"),
        ("is_shifted", "i8"),  # it was evidence at the last sample
    ]
)
REGRESSION = np.dtype(
    [
        ("size", "i8"),
        ("partners", "i8", (MAX_PARTNERS,)),
        ("slopes", "f8", (MAX_PARTNERS,)),
        ("latest", "f8"),  # the channel's last sound value, which stands in while it is missing
        ("mean", "f8"),  # in this window
    ]
)
SEARCH = np.dtype(
    [
        ("high", "f8"),  # the signal less its fading mean
        ("smooth", "f8"),  # that, smoothed over a stride
        ("distance", "f8"),
        ("lag", "i8"),  # of the nearest neighbour
        ("usual", "f8"),  # the mean distance
        ("spread", "f8"),  # the mean deviation from that
        ("height", "f8"),  # the mean size of `high`
    ]
)
SEARCHES = np.dtype(
    [
        ("unit", "f8"),  # of all that they hold, or 0 until the signal has moved
        ("turn", "i8"),  # the position in their rings
        ("age", "i8"),  # the distances that they have learned
        ("lost", "i8"),  # the turn at which they last lost track
        ("tile", "i8"),  # once they are frozen, the lag at which their rings repeat
        ("scales", SEARCH, (SCALES,)),
    ]
)
RECENT = np.dtype(
    [
        ("last", "f8"),
        ("before", "f8"),
        ("tame", "f8", (WINDOW,)),  # a ring of the samples, with glitches bridged
        ("medians", "f8", (SHORT_WINDOW,)),  # and one of the medians of three
        ("change", "f8"),
        ("noise", "f8"),  # the fading mean size of a change in slope
    ]
)
EPISODE = np.dtype(
    [
        ("start", "i8"),
        ("last", "i8"),  # the position of the latest evidence
        ("restless", "i8"),  # its channels that have not been calm for WINDOW samples
        ("peak", "f8"),  # the highest score
        ("is_accepted", "i8"),  # it lasted, and so became the new normal
    ]
)
FINDING = np.dtype(
    [
        ("kind", "i8"),
        ("position", "i8"),
        ("lag", "i8"),  # of the nearest earlier stretch, or 0
        ("excess", "f8"),
        ("seen", "f8"),
        ("low", "f8"),
        ("high", "f8"),
    ]
)
"""What a channel did at one moment, and what was usual."""
WATCH = np.dtype(
    [
        ("number", "i8"),
        ("samples", "i8"),
        ("age", "i8"),  # the samples since its last new normal
        ("recent", RECENT),
        ("values", "f8", (FEW_VALUES,)),  # the first different ones
        ("variety", "i8"),  # how many there have been, counted to one more than those
        ("resolution", "f8"),  # the smallest step so far
        ("gap", "i8"),  # missing samples since the last one
        ("repeats", "i8"),  # how many times the last sample has repeated
        ("rest", "f8"),  # the value at which it last stuck
        ("rests", "i8"),  # how many times running it stuck there, and came free
        ("is_stuck", "i8"),
        ("is_torn", "i8"),  # the next sample does not follow on from the last
        ("muted", "i8"),  # samples until a disturbance has left the measures
        ("waiting", "f8", (WINDOW, kinds.RANGED)),  # a ring of the measures that are not yet usual
        ("ranges", RANGE, (kinds.RANGED,)),
        ("level", CHART),
        ("unrelated", CHART),  # of the sample less what its relation explains
        ("relation", REGRESSION),
        ("searches", SEARCHES),
        ("clock", "i8"),  # the position in its memory
        ("repeated", "i8"),  # samples of a repeated hour that its memory has yet to wait out
        ("period", "f8"),  # of its cycle, or 0
        ("next_search", "i8"),  # at how many samples the cycle is next sought
        ("leader", "i8"),  # the channel that holds the episode this one is in, or NOTHING
        ("episode", EPISODE),
        ("calm", "i8"),  # for how many samples it has been back since its last evidence
        ("lasted", "i8"),  # its samples in the episode, since any gap, stuck run or new normal
        ("settled", "i8"),  # up to so many samples, what its last episode reached is usual
        ("first", FINDING),
        ("worst", FINDING),
        ("lows_before", "f8", (kinds.RANGED,)),  # its ranges before the episode, with some slack
        ("highs_before", "f8", (kinds.RANGED,)),
        ("astray", "f8"),  # the share of its last samples that were outside those
    ]
)
"""One channel."""
STATE = np.dtype(
    [
        ("samples", "i8"),
        ("missing", "i8"),  # rows without any value, or in which it was not running
        ("alarms", "i8"),
        ("raised", "i8"),  # 1 if the last row started an episode
        ("newest", "i8"),  # the leader of the newest episode while it is open, or NOTHING
        ("joinable", "i8"),  # the position from which no channel joins that episode
        ("window", "i8"),  # the rows that relations are next fitted to
        ("gathered", "i8"),  # how many of those have come
        ("is_stopped", "i8"),
    ]
)
"""What a detector's channels share."""
SAMPLE = np.dtype(
    [
        ("value", "f8"),
        ("median", "f8"),  # of the last three
        ("tame", "f8"),  # the value or, if that is wild, the median
        ("change", "f8"),  # of that, or NaN after a break
        ("noise", "f8"),
        ("related", "f8"),  # what the relation explains, or NaN
        ("timely", "f8"),  # what the cycle explains, or NaN
        ("novelty", "f8"),
        ("sway", "f8"),
        ("shift", "f8"),  # the excess of the level's chart
        ("is_holiday", "i8"),
        ("measures", "f8", (kinds.COUNT,)),  # NaN for one that does not apply
        ("excesses", "f8", (kinds.COUNT,)),
        ("finding", FINDING),
    ]
)
"""What is worked out for one channel in one row."""
