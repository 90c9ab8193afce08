"""A table's rows in order of time, but for where its clock starts over."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints
from stream_mc._common.durations import DAY
from stream_mc.recordings.block import Block
from stream_mc.recordings.stamps import as_dates

SHUFFLED_SHARE = 0.25
"""Rows whose times fall more often than this are in no order."""
CROWDED_STEPS = 0.6
"""Rows that are no further apart than this compete for one place on the grid."""
REPEATED_SHARE, FEWEST_REPEATS = 0.25, 4
"""More samples than both of these at the times of others are another sender's."""
MOST_MISDATED = 3
"""In a row. A stream's clock gets over as many."""
NEAR_STEPS, FAR_STEPS = 20, 1000
"""A first or last row is never wrong if it is near the others, and may be if it is far."""


class Spool(ExitStack):
    """Parts of a table that wait on disk, to bound the memory."""

    def __init__(self) -> None:
        super().__init__()
        self._file = self.enter_context(tempfile.SpooledTemporaryFile(2**26))  # noqa: SIM115
        self.places: list[int] = []
        """Reverse them to read the parts from the last to the first."""

    def add(self, part: Any) -> None:
        self.places.append(self._file.tell())
        pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Any]:
        for place in self.places:
            self._file.seek(place)
            yield pickle.load(self._file)


def is_newest_first(block: Block, is_live: bool) -> bool:
    """Whether most times fall. A pipe cannot be turned round, so there that is refused."""
    assert block.times is not None
    known = block[np.flatnonzero(np.isfinite(block.times))]
    times: Any = known.times
    steps = np.concatenate([[], *(np.diff(times[rows]) for _, rows in known.by_key())])
    falls, rises = (steps < 0).sum(), (steps > 0).sum()
    if is_live and falls > max(1, 3 * rises):
        raise ValueError("its times run backwards; give it as a file, which is read oldest first")
    return bool(falls > 3 * rises and not is_live)


def goes_on(block: Block, latest: dict[Any, float]) -> bool:
    """Whether no key's times fall. `latest` has each one's so far, and is updated."""
    assert block.times is not None
    for key, rows in block.by_key():
        times = np.append(latest.get(key, np.nan), block.times[rows])
        if len(times := times[np.isfinite(times)]):
            latest[key] = times[-1]
        if (np.diff(times) < 0).any():
            return False
    return True


def arranged(blocks: Sequence[Block], dated: bool, is_strict: bool | None) -> tuple[Ints, Flags]:
    """The rows in order and without repeats, and which of all rows have a wrong time.

    Each key's rows take the places that its rows had. Several senders under one key are refused
    where one follows another, or also where they take turns if `is_strict`. None refuses neither.
    """
    first, n = blocks[0], len(blocks[0])
    assert first.times is not None
    order, is_misdated = np.full(n, -1), np.zeros(n, bool)
    present = np.array([own.present for own in blocks])
    for _, at in first.by_key():
        rows, times, values = np.arange(n)[at], first.times[at], first.values[at]
        steps = np.diff(times)
        if not len(steps) or 0 < steps.max() <= NEAR_STEPS * steps.min():
            order[rows] = rows
            continue
        is_misdated[at] = _misdated(times, dated)
        times = np.where(is_misdated[at], np.nan, times)
        starts = restarts(times, values, dated)
        stretches = [
            own[_sorted(times[own], values[own], present[:, rows[own]])]
            for own in np.split(np.arange(len(rows)), starts)
        ]
        kept = np.concatenate(stretches)
        if is_strict or (is_strict is not None and dated and len(starts)):
            for own in [kept] if dated else stretches:
                check_one_sender(times[own][present[0, rows[own]]])
        order[rows[: len(kept)]] = rows[kept]
    return order[order >= 0], is_misdated


def check_one_sender(times: Floats, hint: str = "the column") -> None:
    """Refuse the times of one key's samples if so many repeat that they have no grid."""
    known = np.sort(times[np.isfinite(times)])
    repeats = (np.diff(known) == 0).sum()
    if repeats > max(REPEATED_SHARE * len(known), FEWEST_REPEATS):
        raise ValueError(
            f"{repeats:,} of {len(known):,} samples repeat the time of another; name {hint} "
            "that tells their senders apart with --key, average them with --resample or, if the "
            "clock started over, take the rows as they come with --time none"
        )


def take_turns(times: Floats, values: Floats) -> bool:
    """Whether samples that share their times are unlike, while each is like its last turn's."""
    n = len(times) // len(np.unique(times)) if len(times) else 0
    if n < 2 or len(times) < 4 * n:
        return False
    return bool(2 * np.median(abs(values[n:] - values[:-n])) < np.median(abs(np.diff(values))))


def _sorted(times: Floats, values: NDArray[Any], present: Flags) -> Ints:
    """A row without a time stays after the one before. Of two alike, the later counts."""
    earlier = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
    filled = np.nan_to_num(times[earlier], nan=-np.inf)
    runs = np.r_[0, filled[1:] < filled[:-1]].cumsum()
    if not runs[-1]:
        return np.arange(len(times))
    order = filled.argsort(kind="stable")
    a, b = order[:-1], order[1:]
    is_twice = (times[a] == times[b]) & (runs[a] != runs[b])
    is_revised = is_twice & present[0, a] & present[0, b] & (values[a] != values[b])
    if is_revised.sum() > max(REPEATED_SHARE * len(times), FEWEST_REPEATS):
        return order
    is_replaced = is_twice & (present[:, a] <= present[:, b]).all(axis=0)
    is_lesser = is_twice & ~is_replaced & (present[:, b] <= present[:, a]).all(axis=0)
    return np.delete(order, np.r_[is_replaced, False] | np.r_[False, is_lesser])


def _misdated(times: Floats, dated: bool) -> Flags:
    """The rows that fill a hole between their neighbours, and yet have times outside it.

    The first and the last row have one neighbour. They must look mistyped, or lie very far out.
    """
    rows, found = np.flatnonzero(np.isfinite(times)), np.zeros(len(times), bool)
    own, steps = times[rows], np.diff(times[rows])
    if len(rows) < 8 or (usual := np.median(steps)) <= 0:
        return found
    is_usual = np.r_[True, (steps > 0) & (steps < 3 * usual), True]
    for n in range(1, MOST_MISDATED + 1) if (steps < 0).any() else ():
        before, after = own[: -n - 1], own[n + 1 :]
        is_wrong = (after - before > (n + 0.5) * usual) & (after - before < (n + 3) * usual)
        is_wrong &= is_usual[: -n - 2] & is_usual[n + 2 :]
        between = np.lib.stride_tricks.sliding_window_view(own[1:-1], n).T
        is_wrong &= ((between < before) | (between > after)).all(axis=0)
        found[rows[np.flatnonzero(is_wrong)[:, None] + np.arange(1, n + 1)]] = True
    for row, expected in (0, own[1] - usual), (-1, own[-2] + usual):
        if (miss := abs(own[row] - expected)) > NEAR_STEPS * usual:
            rest = own[1:-1][~found[rows[1:-1]]]
            is_far = miss > max(FAR_STEPS * usual, np.ptp(rest))
            days = as_dates(np.array([own[row], expected])).astype("datetime64[D]")
            is_same_day = np.ptp(days - days.astype("datetime64[M]")) == np.timedelta64(0, "D")
            is_same_hour = abs(miss - round(miss / DAY) * DAY) < min(usual, 3600) / 2
            is_typo = dated and is_same_hour and (usual <= 3600 or is_same_day) and usual <= DAY
            is_outside = own[row] < rest.min() - usual or own[row] > rest.max() + usual
            found[rows[row]] = (is_far or is_typo) and (is_outside or own[row] in rest)
    return found


def restarts(times: Floats, values: NDArray[Any], dated: bool = False) -> Ints:
    """The rows at which one key's clock starts over or is set back, so that sorting would mix them.

    From such a row on, other samples come at times that are taken already. Rows that are shuffled,
    late or sent again do not count, and nor do parts that were joined in another order. Dates
    are seldom wrong, so there a part in which most samples are the same was only revised.

    >>> times = np.array([0.0, 1, 2, 3, 4, 5, 6, 2, 3, 4, 5])
    >>> restarts(times, np.arange(11)), restarts(times, times)
    (array([7]), array([], dtype=int64))
    """
    rows = np.flatnonzero(np.isfinite(times))
    times, values = times[rows], values[rows]
    steps = np.diff(times, prepend=times[:1])
    falls = np.flatnonzero(steps < 0)
    if not (0 < len(falls) <= SHUFFLED_SHARE * len(times) and (steps > 0).any()):
        return rows[:0]
    order = times.argsort(kind="stable")
    runs, values = (steps < 0).cumsum()[order], values[order]
    is_switch = runs[1:] != runs[:-1]
    is_close = np.diff(times[order]) <= CROWDED_STEPS * np.quantile(steps[steps > 0], 0.25)
    is_other = (values[1:] != values[:-1]) & (values[1:] == values[1:])  # NaN is no other sample
    is_other &= values[:-1] == values[:-1]

    def count(pairs: Flags) -> Ints:
        """For the run after each fall, these pairs of neighbours in time that it is part of."""
        return np.bincount(np.r_[runs[1:][pairs], runs[:-1][pairs]], minlength=len(falls) + 1)[1:]

    # A part that only touches the others has two switches: one at each end.
    others = count(is_switch & is_close & is_other)
    is_mixed = (count(is_switch) > 2) & (others >= 2)
    is_mixed &= 2 * others > dated * count(is_switch & is_close)
    earlier, later = times.take(falls - 2, mode="clip"), times.take(falls + 1, mode="clip")
    stays_behind = (times[falls] <= earlier) & (later <= times[falls - 1])
    return np.asarray(rows[falls[is_mixed & stays_behind]])
