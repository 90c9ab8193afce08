"""A signal's recent past and its scale: all that a forecast must copy in order to run ahead."""

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.lanes import Lanes, load
from stream_mc.kernels.scale import clip

MEMORY = 64
CHANGES = 16
ERRORS = 4
FLAT = MEMORY
"""After this many repeats the past holds nothing else, and learning waits for a change."""

LARGEST, SMALLEST = 1e300, 1e-280
"""Samples and scales are kept within these, so that no sum or ratio of them overflows."""
OUTLIER = 64.0
"""No sample counts for more than this many scales in a running mean."""
SCALE_MEMORY = 4096.0
ODD_RATIO = 32.0
ODD_RUN = 64.0
"""So many changes in a row, all ODD_RATIO times too large or too small, start the scale anew."""
LEVEL_RATE = 0.01
LEVEL_LIMIT = 256.0
"""The running mean is never further behind than this many scales, so it follows a jump."""
ERROR_RATE = 0.015
PEAK_DECAY = 0.006

TRACK = np.dtype(
    [
        ("ring", "f8", (2 * MEMORY,)),  # held twice, so that the past is one slice from `head`
        ("errors", "f8", (ERRORS,)),  # newest first; this and all below `scale` are in scales
        ("head", "i8"),
        ("samples", "i8"),
        ("repeats", "i8"),  # of the last value
        ("is_lost", "i8"),  # the past holds only forecasts, and no input moves them
        ("real", "f8"),  # the last real sample
        ("mean", "f8"),
        ("resolution", "f8"),  # the smallest change so far
        ("odd_run", "f8"),  # positive for large changes, negative for small ones
        ("odd_total", "f8"),
        ("age", "f8"),  # of the scale, in samples
        ("scale", "f8"),  # the mean absolute change, or 0 until there has been one
        ("level_size", "f8"),  # the mean distance from `mean`
        ("error_size", "f8"),
        ("peak", "f8"),  # the largest recent change, fading
        ("since_peak", "f8"),
    ]
)


@inlined
def ago(track: Record, lag: int) -> float:
    """y[t - lag], where y[t] is the coming sample and 1 <= lag <= MEMORY."""
    value: float = track.ring[track.head % MEMORY + lag - 1]
    return value


@inlined
def changes(track: Record) -> Lanes:
    """The last CHANGES steps, newest first, in scales."""
    past = track.ring[track.head % MEMORY :]
    return (load(past, CHANGES) - load(past[1:], CHANGES)) * (1 / track.scale)


@inlined
def last(track: Record) -> float:
    return ago(track, 1)


@inlined
def level(track: Record) -> float:
    """How far the signal is from its running mean, on that distance's own scale."""
    distance: float = (last(track) - track.mean) / (track.scale * track.level_size)
    return distance


@inlined
def plausible_distance(track: Record) -> float:
    """A sample further than this from its expected place is taken for a glitch."""
    distance: float = OUTLIER * track.scale * max(track.level_size, 1.0)
    return distance


@inlined
def is_still(track: Record) -> bool:
    still: bool = track.scale == 0 or track.repeats >= FLAT
    return still


@inlined
def advance(track: Record, y: float, error: float) -> None:
    """Append a value, real or forecast, which missed its prediction by `error` scales."""
    change = abs(y - last(track))
    track.head = (track.head - 1) % MEMORY
    track.ring[track.head] = track.ring[track.head + MEMORY] = y
    track.repeats = 0 if change else track.repeats + 1
    if is_still(track):
        return
    for lag in range(ERRORS):
        track.errors[lag], error = error, track.errors[lag]
    track.error_size += (min(abs(track.errors[0]), OUTLIER) - track.error_size) * ERROR_RATE
    distance = clip(y - track.mean, LEVEL_LIMIT * track.scale)
    track.mean = y - distance * (1 - max(LEVEL_RATE, 1 / track.samples))
    change = min(change / track.scale, OUTLIER)
    is_peak = change > track.peak
    track.peak = (change if is_peak else track.peak) * (1 - PEAK_DECAY)
    track.since_peak = 0.0 if is_peak else track.since_peak + 1


@inlined
def observe(track: Record, y: float, error: float) -> None:
    """Append a real value, which also teaches the scale."""
    if not track.samples:
        track.ring[:] = y
        track.mean = y
    track.samples, track.real, track.is_lost = track.samples + 1, y, False
    change = abs(y - last(track))
    if change and not track.scale:
        _restart_scale(track, change, 1.0)
    elif change or not is_still(track):
        _learn_scale(track, change)
    if change:
        track.resolution = min(track.resolution, change)
    advance(track, y, error)


@inlined
def mend(track: Record, gap: int, miss: float) -> None:
    """Tilt the forecasts that filled a gap, so that they lead up to the sample that ended it."""
    for lag in range(MEMORY):
        place = (track.head + lag) % MEMORY
        share = max(gap - lag, 0) / (gap + 1) if gap < MEMORY else 1.0
        mended = clip(track.ring[place] + miss * share, LARGEST)
        track.ring[place] = track.ring[place + MEMORY] = mended


@inlined
def _restart_scale(track: Record, scale: float, age: float) -> None:
    track.scale = track.resolution = min(max(scale, SMALLEST), LARGEST / 2**40)
    track.age, track.odd_run, track.odd_total = age, 0.0, 0.0
    track.level_size = track.error_size = 1.0


@inlined
def _learn_scale(track: Record, change: float) -> None:
    size = change / track.scale
    track.age = min(track.age + 1, SCALE_MEMORY)
    rate = 1 / track.age
    growth = 1 + (min(size, OUTLIER) - 1) * rate
    track.scale = min(max(track.scale * growth, SMALLEST), LARGEST / 2**40)
    distance = min(abs(last(track) - track.mean) / track.scale, LEVEL_LIMIT)
    track.level_size = max(track.level_size + (distance - track.level_size) * rate, 1 / OUTLIER)
    if not change:
        return
    side = (size > ODD_RATIO) - (size < 1 / ODD_RATIO)
    if side * track.odd_run <= 0:
        track.odd_run = track.odd_total = 0.0
    track.odd_run += side
    track.odd_total += change
    if abs(track.odd_run) >= ODD_RUN:
        _restart_scale(track, track.odd_total / ODD_RUN, ODD_RUN)
