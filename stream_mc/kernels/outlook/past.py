"""The memory as running sums, so that the mean over any span is one subtraction.

Values are in scales from a centre. Gaps are bridged, and what is older than the memory's finest
level comes from one coarser level.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Record, Records
from stream_mc.kernels.compiler import inlined, kernel
from stream_mc.kernels.memory import BLOCK_BITS, level_holding, recall, span
from stream_mc.kernels.scale import clip

FARTHEST = 2.0**24
"""No value is more scales than this from the centre, so the sums stay precise."""
SEARCHES = 4
BLOCK_SIZES = np.array([2, 2, 4, 16])
"""The samples in a block of each search's regression vectors."""
PADDING = 32
CYCLES_HELD = 4

FRAME = np.dtype(
    [
        ("centre", "f8"),
        ("scale", "f8"),
        ("zero", "f8"),  # in scales, or NaN if the signal has been negative
        ("period", "f8"),  # 0 without a cycle
        ("longer", "f8"),
        ("start", "i8"),  # the position of the first fine sum
        ("stop", "i8"),  # and that after the last real sample in them
        ("earliest", "i8"),  # the first position that is known at any level
        ("coarse_start", "i8"),
        ("coarse_size", "i8"),
        ("coarse_offset", "f8"),  # the coarse sum at `start`
        ("blocks", "i8", (SEARCHES,)),  # where each search's block means begin
    ]
)


class Past(NamedTuple):
    frame: Records
    """One FRAME."""
    sums: Floats
    coarse_sums: Floats
    blocks: NDArray[np.float32]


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
def read_means(past: Past, stop: int, width: int, out: NDArray[np.float32]) -> None:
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


@inlined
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


@kernel
def catch_up(past: Past, memory: Floats, now: int) -> None:
    """Take in the samples before the position `now`, up to the last real one."""
    frame, sums = past.frame[0], past.sums
    before = filled = frame.stop - frame.start
    for place in range(filled, now - frame.start):
        y = recall(memory, 0, frame.start + place)
        if not math.isnan(y):
            if not filled and frame.earliest == frame.start:
                frame.earliest += place
            _append(sums, filled, place, in_scales(frame, y), frame, 1)
            filled = place + 1
    frame.stop = frame.start + filled
    for search in range(SEARCHES):
        size = BLOCK_SIZES[search]
        for block in range(before // size, filled // size):
            total = sums[(block + 1) * size] - sums[block * size]
            past.blocks[frame.blocks[search] + block] = total / size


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
