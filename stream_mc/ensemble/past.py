"""The memory without its wild samples, as running sums: the mean over any span is one subtraction.

Values are in scales from a centre. Gaps are bridged, and what is older than the memory's finest
level comes from one coarser level.

A sample is wild if it leaps over the fences around the signal's usual range. It is then a gap,
unless the last cycle had one there too, or RUN of them make a new level. A meter's reading is also
wild if it has lost half its count. If that lasts, the meter was replaced, and its new readings are
joined to the old.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Record, Records, Singles
from stream_mc.kernels.compiler import inlined, kernel, pinned_on_use
from stream_mc.kernels.memory import BLOCK_BITS, level_holding, recall, span
from stream_mc.kernels.scale import clip

FARTHEST = 2.0**24
"""No value is more scales than this from the centre, so the sums stay precise."""
BLOCK_SIZES = np.array([2, 4, 16])
"""The samples in a block of a regression vector, at each of its scales."""
PADDING = 32
CYCLES_HELD = 4
RUN = 5

FRAME = np.dtype(
    [
        ("centre", "f8"),
        ("scale", "f8"),
        ("zero", "f8"),  # in scales, or NaN if the signal has been negative
        ("low", "f8"),  # the fences, in scales
        ("high", "f8"),
        ("is_meter", "i8"),
        ("offset", "f8"),  # what replaced meters had counted
        ("period", "f8"),  # 0 without a cycle
        ("longer", "f8"),
        ("year", "f8"),  # 0 if it is not known
        ("start", "i8"),  # the position of the first fine sum
        ("stop", "i8"),  # and that after the last real sample in them
        ("read", "i8"),  # and that after the last sample that has been judged
        ("wild_since", "i8"),  # the first of the wild samples after `stop`, or -1
        ("earliest", "i8"),  # the first position that is known at any level
        ("coarse_start", "i8"),
        ("coarse_size", "i8"),
        ("coarse_offset", "f8"),  # the coarse sum at `start`
        ("blocks", "i8", (len(BLOCK_SIZES),)),  # where each scale's block means begin
    ]
)


class Past(NamedTuple):
    frame: Records
    """One FRAME."""
    sums: Floats
    coarse_sums: Floats
    blocks: Singles
    wild: NDArray[np.uint8]
    """Whether each sample seemed wild when it came."""


@inlined
def in_scales(frame: Record, y: float) -> float:
    return clip((y - frame.centre) / frame.scale, FARTHEST)


@inlined
def _coarse_sum(past: Past, position: int) -> float:
    frame = past.frame[0]
    block, rest = divmod(max(position - frame.coarse_start, 0), frame.coarse_size)
    below = past.coarse_sums[block]
    total: float = below * frame.coarse_size + (past.coarse_sums[block + 1] - below) * rest
    return total


@inlined
def _sum(past: Past, position: int) -> float:
    frame = past.frame[0]
    total: float = (
        past.sums[position - frame.start]
        if position >= frame.start
        else _coarse_sum(past, position) - frame.coarse_offset
    )
    return total


@inlined
def mean(past: Past, stop: int, width: int) -> float:
    """The mean of the `width` samples before the position `stop`, or of those that are known."""
    frame = past.frame[0]
    if stop - width >= frame.start:
        total = past.sums[stop - frame.start] - past.sums[stop - width - frame.start]
        return float(total / width if width > 1 else total)
    margin = max(frame.coarse_size - width, 0) // 2  # a whole block's width interpolates
    first = max(stop - width - margin, frame.earliest)
    last = max(min(stop + margin, max(stop, frame.start)), first + 1)
    return (_sum(past, last) - _sum(past, first)) / (last - first)


@inlined
def read_means(past: Past, stop: int, width: int, out: Singles) -> None:
    """Fill `out` with the means of blocks of `width` samples, back from the position `stop`."""
    first = stop - past.frame[0].start - len(out) * width
    if first < 0:
        for block in range(len(out)):
            out[block] = mean(past, stop - block * width, width)
        return
    sums, share = past.sums[first:], 1 / width
    for block in range(len(out)):
        end = (len(out) - block) * width
        out[block] = (sums[end] - sums[end - width]) * share


@kernel
def _append(sums: Floats, filled: int, place: int, value: float, frame: Record, size: int) -> None:
    """Put a value at `place`. A gap before it takes a line, plus the last cycle if it is long."""
    cycle = int((frame.longer if filled * size > frame.longer else frame.period) / size + 0.5)
    if not (frame.period < 8 * size * (place - filled) and 0 < cycle < filled):
        cycle = 0
    first, end = sums[filled] - sums[filled - 1] if filled else value, value
    if cycle:
        same = filled - cycle + (place - filled) % cycle
        first -= sums[filled - cycle] - sums[filled - cycle - 1]
        end -= sums[same + 1] - sums[same]
    for i in range(filled, place):
        bridge = first + (end - first) * (i + 1 - filled) / (place + 1 - filled)
        if cycle:
            same = filled - cycle + (i - filled) % cycle
            bridge += sums[same + 1] - sums[same]
        sums[i + 1] = sums[i] + bridge
    sums[place + 1] = sums[place] + value


@inlined
def _is_wild(frame: Record, value: float, last: float) -> bool:
    is_leap = abs(value - last) > (frame.high - frame.low) / 6
    is_reset = frame.is_meter and 2 * value - last < frame.zero + frame.offset
    return bool(is_reset or (is_leap and not frame.low <= value <= frame.high))


@kernel
def _catch_up(past: Past, memory: Floats, now: int) -> None:
    """Take in the samples before the position `now`, up to the last one that is real and tame."""
    frame, sums = past.frame[0], past.sums
    before = filled = frame.stop - frame.start
    for at in range(frame.read, now):
        if math.isnan(recall(memory, 0, at)):
            continue
        value, first = in_scales(frame, recall(memory, 0, at)) + frame.offset, at
        last = sums[filled] - sums[filled - 1] if filled else 0.0
        if _is_wild(frame, value, last if filled or not frame.is_meter else value):
            earlier = at - int(frame.period + 0.5)
            recurs = frame.start <= earlier < at and not frame.is_meter
            if recurs:
                then = in_scales(frame, recall(memory, 0, earlier))
                recurs = abs(then - value) < abs(value - last) / 2
            if not recurs:
                first = at if frame.wild_since < 0 else frame.wild_since
                frame.wild_since = first
                if at - first < RUN - 1:
                    past.wild[at - frame.start] = 1
                    continue
                if frame.is_meter and value < last:
                    frame.offset = last - in_scales(frame, recall(memory, 0, first))
        if not filled and frame.earliest == frame.start:
            frame.earliest = first
        for taken in range(first, at + 1):
            y = recall(memory, 0, taken)
            if not math.isnan(y):
                _append(
                    sums, filled, taken - frame.start, in_scales(frame, y) + frame.offset, frame, 1
                )
                filled = taken - frame.start + 1
        frame.wild_since = -1
    frame.stop, frame.read = frame.start + filled, max(frame.read, now)
    for scale in range(len(BLOCK_SIZES)):
        size = BLOCK_SIZES[scale]
        for block in range(before // size, filled // size):
            total = sums[(block + 1) * size] - sums[block * size]
            past.blocks[frame.blocks[scale] + block] = total / size


catch_up = pinned_on_use(_catch_up)


@inlined
def last_tame(past: Past, memory: Floats, now: int) -> int:
    """The position after the last sample that was real and tame, as things stood at `now`."""
    start = past.frame[0].start
    now = max(now, start + 1)
    while now > start + 1 and (
        past.wild[now - 1 - start] or math.isnan(recall(memory, 0, now - 1))
    ):
        now -= 1
    return now


@kernel
def read_coarse(past: Past, memory: Floats, now: int) -> None:
    """Take in the level that holds a few of the longest cycle, if the finest does not."""
    frame = past.frame[0]
    frame.earliest, frame.coarse_size = frame.start, 1
    level = level_holding(memory, now, CYCLES_HELD * frame.longer)
    blocks, size = span(memory, level, now), 1 << BLOCK_BITS * level
    first, filled, earliest = now // size - blocks, 0, frame.start
    if not level or size > now - frame.start:
        return
    for place in range(blocks):
        y = recall(memory, level, first + place)
        if not math.isnan(y):
            earliest = min(earliest, (first + place) * size)
            _append(past.coarse_sums, filled, place, in_scales(frame, y), frame, size)
            filled = place + 1
    if (first + filled) * size > frame.start:
        frame.coarse_start, frame.coarse_size, frame.earliest = first * size, size, earliest
        frame.coarse_offset = _coarse_sum(past, frame.start)
