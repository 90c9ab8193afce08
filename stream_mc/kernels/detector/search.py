"""The distance from the present stretch of a signal to its nearest neighbour in the past.

With h the signal less its fading mean over m samples, the square of the distance at the lag L is

    D[L] ← D[L] + ((h[t] − h[t − L])² − D[L]) / m

It is kept for every lag, in vector lanes. A near search looks at each sample. A far one has STRIDE
times its m and twice its lags, and looks at every STRIDEth. A channel's `rings` have the shape
(SCALES, PARTS, size + WIDTH), and its `searches` are a record of SEARCHES.
"""

import math

import numpy as np

from stream_mc._common.arrays import Record, Singles
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.detector.layout import OUTLIER, SCALES, SHORT_WINDOW, SPAN, WINDOW
from stream_mc.kernels.lanes import least, load, minimum, store
from stream_mc.kernels.scale import clip

NEAR_SPAN, STRIDE = SHORT_WINDOW / 2, WINDOW // SHORT_WINDOW
"""The fading means of the two searches are as old as the means of the two windows."""
NEIGHBOURS_SHARE = 0.16
"""Of the distance that is expected. A neighbour that was itself far from all is a poor fit."""
FLOOR = 0.001
"""Of the signal's range. No distance is expected to be less."""

WIDTH, PARTS = 32, 3
SQUARES, SIGNAL, DISTANCES = range(PARTS)
"""D for each lag. Then rings, which run back in time, of h and of the distance to the nearest."""


@inlined
def _size(rings: Singles) -> int:
    return int(rings.shape[-1]) - WIDTH


@inlined
def _stride(scale: int) -> int:
    return STRIDE if scale else 1


@kernel
def _scan(parts: Singles, at: int, h: float, m: float, first: int, lags: int, keep: bool) -> float:
    """The least of the next D, from the lag `first` on."""
    signal, mask = parts[SIGNAL], _size(parts) - 1
    value, kept, nearest = np.float32(h), np.float32(1 - 1 / m), load(signal, WIDTH)
    for lag in range(0, lags, WIDTH):
        differences = load(signal[at + lag & mask :], WIDTH) - value
        # The small term keeps an exact repeat out of the subnormal numbers, which are slow.
        squares = load(parts[SQUARES, lag:], WIDTH) * kept + (differences * differences + 1e-30)
        if keep:
            store(parts[SQUARES, lag:], squares)
        nearest = minimum(nearest, squares) if lag > first else squares
    return float(least(nearest))


@inlined
def _lag_of(squares: Singles, square: float, first: int, lags: int) -> int:
    lag = first
    while lag + WIDTH < lags and least(load(squares[lag:], WIDTH)) > square:
        lag += WIDTH
    while lag + 1 < lags and squares[lag] > square:
        lag += 1
    return lag


@inlined
def _put(searches: Record, parts: Singles, h: float, distance: float) -> None:
    """Frozen rings take their own past again."""
    mask = _size(parts) - 1
    at = -searches.turn & mask
    if searches.tile:
        again = at + searches.tile & mask
        h, distance = parts[SIGNAL, again], parts[DISTANCES, again]
    parts[SIGNAL, at], parts[DISTANCES, at] = h, distance
    if at < WIDTH:
        parts[SIGNAL, mask + 1 + at] = h


@inlined
def _floor(unit: float, width: float) -> float:
    return float(FLOOR * min(max(width / unit, 1.0), 1e9))


@kernel
def step(
    searches: Record, rings: Singles, change: float, width: float, since: int, learning: bool
) -> tuple[float, float]:
    """The novelty and the sway after a change in a signal whose range has this `width`.

    Novelty is 1 at the expected distance, and 1 more for each usual deviation beyond it. Sway is
    how far the signal is from its fading mean: from 0 to 1, and 1/2 at the usual distance.
    The last `since` samples are no neighbours. Nothing changes unless `learning`.
    """
    unit = searches.unit or abs(change)
    total, sway, size, floor = 0.0, 0.0, _size(rings), _floor(unit, width)
    at, change = -searches.turn & size - 1, clip(change / unit, 1e6)
    for scale in range(SCALES):
        state, parts, stride = searches.scales[scale], rings[scale], _stride(scale)
        m, lags, distance = NEAR_SPAN * stride, min(size, SPAN >> 1 - scale), state.distance
        high = state.high * (1 - 1 / m) + change
        smooth = state.smooth + (high - state.smooth) * 2 / (stride + 1)
        high, smooth = high * (abs(high) > 1e-12), smooth * (abs(smooth) > 1e-12)
        then = min(parts[DISTANCES, at + state.lag & size - 1], OUTLIER * state.usual)
        if searches.turn % stride == 0:
            first = min(since + int(2 * m) + WIDTH - 1 & -WIDTH, lags // 2)
            square = _scan(parts, at, smooth, NEAR_SPAN, first, lags, learning)
            distance = math.sqrt(square / NEAR_SPAN)
            if learning and searches.turn % STRIDE == 0:
                state.lag = _lag_of(parts[SQUARES], square, first, lags)
        expected = state.usual + NEIGHBOURS_SHARE * (then - state.usual) + floor
        deviations = (distance / expected - 1) * (state.usual + floor) / (state.spread + floor)
        total += max(1 + deviations, 0.0) ** 2 / SCALES
        sway = abs(high) / (abs(high) + state.height + 1e-6)
        if learning:
            state.high, state.smooth, state.distance = high, smooth, distance
            _put(searches, parts, smooth, distance)
    if learning:
        searches.turn, searches.unit = searches.turn + 1, unit
    return math.sqrt(total), sway


@inlined
def is_on_track(searches: Record) -> bool:
    """Whether the fading means have forgotten how they began."""
    return bool(searches.turn >= searches.lost + 2 * WINDOW)


@inlined
def learn_usual(searches: Record, width: float, span: float) -> None:
    """Nothing usual is wider than the signal's range, so garbage is soon forgotten."""
    if not is_on_track(searches):
        return
    searches.age += 1
    rate, floor = 1 / min(searches.age, span), _floor(searches.unit, width)
    for state in searches.scales:
        distance, most = state.distance, floor / FLOOR
        if searches.age > WINDOW:
            distance = min(distance, OUTLIER * (state.usual + floor))
        state.usual = min(state.usual + rate * (distance - state.usual), most)
        state.spread = min(state.spread + rate * (abs(distance - state.usual) - state.spread), most)
        state.height = min(state.height + rate * (abs(state.high) - state.height), most)


@kernel
def pass_over(searches: Record, rings: Singles, n: int) -> None:
    """Through missing samples, the signal is taken to do what its nearest neighbour did."""
    for _ in range(n if searches.unit else 0):
        for scale in range(SCALES):
            state, parts = searches.scales[scale], rings[scale]
            state.high = state.smooth = parts[SIGNAL, state.lag - searches.turn & _size(rings) - 1]
            _put(searches, parts, state.smooth, state.usual)
        searches.turn += 1


@kernel
def lose_track(searches: Record, rings: Singles) -> None:
    """The signal may resume anywhere, so every stretch is as near as any other."""
    searches.lost = searches.turn
    for scale in range(SCALES):
        for lag in range(rings.shape[-1]):
            rings[scale, SQUARES, lag] = 0.0


@kernel
def rescale(searches: Record, rings: Singles, unit: float) -> None:
    """For other units. The usual distances are learned again, unless they were of these."""
    searches.age *= unit > searches.unit
    factor, searches.unit = min(searches.unit / unit, 1e30), unit
    for scale in range(SCALES):
        state, parts = searches.scales[scale], rings[scale]
        state.high, state.smooth = _scaled(state.high, factor), _scaled(state.smooth, factor)
        state.distance, state.usual = _scaled(state.distance, factor), _scaled(state.usual, factor)
        state.spread, state.height = _scaled(state.spread, factor), _scaled(state.height, factor)
        for part in range(PARTS):
            for i in range(parts.shape[1]):
                parts[part, i] = _scaled(
                    parts[part, i], factor * (factor if part == SQUARES else 1)
                )


@inlined
def _scaled(value: float, factor: float) -> float:
    """Within what single precision can square."""
    value *= factor
    return clip(value, 1e12) * (abs(value) > 1e-30)
