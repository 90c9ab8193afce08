"""A model's memory at a checkpoint as a `Past`: its units, its fences and its cycles."""

import math
from collections.abc import Sequence

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc._common.durations import DAY, SEASONS
from stream_mc.ensemble import memory
from stream_mc.ensemble import past as kernels
from stream_mc.ensemble.past import BLOCK_SIZES, FRAME, PADDING, Past
from stream_mc.ensemble.seasons import Seasons
from stream_mc.kernels import cycles
from stream_mc.kernels.forecaster.limits import AWAY

RARE = 0.01
"""The usual range leaves out this share of the samples at each end, and at least one. The fences
stand as far outside it as it is wide."""
PARTS = 8
METER_RISES = 16
"""A meter has risen so often for each fall, and every fall took over half of its count."""
USUAL_PERIODS = 7.0, 12.0, 24.0, 48.0, 52.0, 96.0
"""What the seasons of samples without times most often are."""
SAME_PERIOD, HINT_SLACK = 0.06, 1.03


def read_past(line: Floats, checkpoint: int, hint: int | None, seasons: Seasons) -> Past | None:
    """None if the signal has never changed."""
    samples, size = line[memory.window(line, checkpoint, checkpoint)], memory.capacity(line)
    real = samples[~np.isnan(samples)]
    changes = np.diff(real)
    if not changes.any():
        return None
    frame = np.zeros(1, FRAME)
    own, (low, high), sizes = frame[0], fences(real), np.sort(abs(changes[changes != 0]))
    own["centre"] = centre = min(max(real[-1], low), high)
    own["scale"] = scale = math.ldexp(1, max(math.frexp(sizes[len(sizes) // 2])[1], -1000))
    own["zero"] = -min(float(centre) / scale, 1e30) if real.min() >= 0 else np.nan
    own["low"], own["high"] = (float(fence - centre) / scale for fence in (low, high))
    own["is_meter"] = is_meter(real)
    own["period"], own["longer"], own["year"] = candidates(line, checkpoint, hint, seasons)
    own["start"] = own["stop"] = own["read"] = checkpoint - len(samples)
    lengths = size // BLOCK_SIZES + PADDING
    own["blocks"], own["wild_since"] = lengths.cumsum() - lengths, -1
    sums = np.zeros(size + 1), np.zeros(size // 8 + 2)
    past = Past(frame, *sums, np.zeros(lengths.sum(), np.float32), np.zeros(size, np.uint8))
    kernels.read_coarse(past, _tamed(line, checkpoint), checkpoint)
    kernels.catch_up(past, line, checkpoint)
    return past


def find_cycles(line: Floats, checkpoint: int, hint: int | None) -> tuple[float, ...]:
    """The periods that are beyond doubt, or were given."""
    line = _tamed(line, checkpoint)
    return tuple(filter(None, _periods(line, checkpoint, hint, ())))


def fences(real: Floats) -> tuple[float, float]:
    """A sample that leaps over one of these is wild."""
    ordered = np.sort(real)
    for out in (max(int(RARE * len(real)), 1), 1):
        if 8 * out <= len(real) and (width := ordered[-1 - out] - ordered[out]):
            return ordered[out] - width, ordered[-1 - out] + width
    return -math.inf, math.inf


def usual_peaks(real: Floats) -> Floats:
    """How low and how high it goes in half of the PARTS of its past, or infinity the other way.

    A part in which it does not swing widely counts as one without a peak, so a signal that drifts
    has none.
    """
    parts = real[len(real) % PARTS :].reshape(PARTS, -1)
    lows, highs = parts.min(axis=1), parts.max(axis=1)
    swings = highs - lows > AWAY * (highs.max() - lows.min())
    peaks: Floats = np.sort(np.where(swings, [-lows, highs], -np.inf))[:, PARTS // 2] * [-1, 1]
    return peaks


def is_meter(real: Floats) -> bool:
    """Whether these samples are a running total."""
    before, after = real[:-1], real[1:]
    falls, rises = after < before, np.count_nonzero(after > before)
    are_resets = (after[falls] >= 0) & (after[falls] < before[falls] / 2)
    return bool(
        are_resets.all() and rises >= METER_RISES * max(len(are_resets), 1) and len(are_resets) <= 2
    )


def _tamed(line: Floats, checkpoint: int) -> Floats:
    """A memory in which no wild sample or replaced meter hides a cycle."""
    places = memory.window(line, checkpoint, checkpoint)
    places = places[~np.isnan(line[places])]
    changes = np.diff(real := line[places])
    if is_meter(real) and changes.min() < 0:
        line = np.full(len(line), np.nan)
        line[places] = real[0] + np.r_[0, changes.clip(0, np.sort(changes)[-3]).cumsum()]
        return line
    low, high = fences(real)
    return line.clip(low, high) if len(real) and (real.min() < low or real.max() > high) else line


def candidates(
    line: Floats, now: int, hint: int | None, known: Seasons
) -> tuple[float, float, float]:
    """A cycle, a longer one and the year. Where none is plain, the weights judge a guess."""
    line, year = _tamed(line, now), known.year
    seasons = [season for season in (known.day, known.week, year) if 2 <= season < now]
    period, longer = _periods(line, now, hint, seasons)
    if not period and seasons:
        period = seasons[0]
    elif not period:
        usual = (own for own in USUAL_PERIODS if 2.5 * own < now)
        period = min(usual, key=lambda own: _dip(line, now, own), default=0.0)
    if period == 7 and not year:  # then the samples are most likely days
        year = SEASONS["year"] / DAY
        seasons = [year] * (year < now)
    turns = next((round(own / period) for own in seasons if own > 1.5 * period), 7)
    return period, longer or turns * period, year


def _dip(line: Floats, now: int, period: float) -> float:
    """The difference at a period, over those half a period to its sides."""
    reach = min(64.0 * period, float(now))
    own, *sides = (cycles.difference_at(line, now, period * at, reach) for at in (1, 0.5, 1.5))
    return own / (sum(sides) + 1e-300)


def _periods(
    line: Floats, now: int, hint: int | None, seasons: Sequence[float]
) -> tuple[float, float]:
    """A hint, a season or a usual period sharpens one that repeats no clearly better.

    A hint also fills an empty place.
    """
    period, longer = cycles.find(line, now)
    usual = [own for own in USUAL_PERIODS if abs(own - period) <= SAME_PERIOD * period]
    usual.sort(key=lambda own: _unlikeness(line, now, own))
    for known in filter(None, (hint, *(seasons or usual))) if period else ():
        turns, multiple = max(round(known / period), 1), round(longer / period)
        if turns <= cycles.MOST_MULTIPLE and abs(known / turns - period) <= SAME_PERIOD * period:
            hinted, found = (_unlikeness(line, now, p) for p in (known / turns, period))
            if hinted <= (HINT_SLACK + 2 * period / now) * found:  # few cycles tell little
                period, multiple = known / turns, multiple or turns * (turns > 1 and known == hint)
                longer = multiple * period
                break
    return period or float(hint or 0), longer


def _unlikeness(line: Floats, now: int, period: float) -> float:
    """How much the signal differs from itself, some whole periods earlier."""
    reach = min(16.0 * period, float(now))
    lags = [turns * period for turns in (1, 2, 4, 8) if turns == 1 or turns * period < reach * 0.6]
    return sum(cycles.difference_at(line, now, lag, reach) for lag in lags) / len(lags)
