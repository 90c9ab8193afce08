"""What a table's times tell: which way it runs, how fast, and where its clock starts over."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints
from stream_mc.recordings.source import Cells

SHUFFLED_SHARE = 0.25
"""Rows whose times fall more often than this are in no order."""
CROWDED_STEPS = 0.6
"""Rows that are no further apart than this compete for one place on the grid."""


def is_newest_first(steps: Floats, is_live: bool) -> bool:
    """Whether most steps fall. What runs backwards and cannot be turned round is refused."""
    falls, rises = (steps < 0).sum(), (steps > 0).sum()
    if falls > 3 * rises and not is_live:
        return True
    if falls > max(1, 3 * rises):
        raise ValueError("its times run backwards; give it as a file, which is read oldest first")
    times = np.append(0, np.cumsum(steps))
    starts, ends = times[np.append(True, steps < 0)], times[np.append(steps < 0, True)]
    if falls > 2 and (ends[1:] < starts[:-1]).all():
        raise ValueError("its days run backwards and the rows of each forwards; sort it by time")
    return False


def backwards(blocks: Iterable[list[Cells]]) -> Iterator[tuple[list[Cells], float]]:
    """The rows from last to first, and the share done. They wait on disk, to bound the memory."""
    with tempfile.TemporaryFile() as spool:
        places = []
        for columns in blocks:
            places.append(spool.tell())
            pickle.dump([cells[::-1] for cells in columns], spool)
        for done, place in enumerate(reversed(places), 1):
            spool.seek(place)
            yield pickle.load(spool), done / len(places)


def restarts(times: Floats, values: NDArray[Any]) -> Ints:
    """The rows at which one key's clock starts over or is set back, so that sorting would mix them.

    From such a row on, other samples come at times that are taken already. Rows that are shuffled,
    late or sent again do not count, and nor do parts that were joined in another order.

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
    is_mixed = (count(is_switch) > 2) & (count(is_switch & is_close & is_other) >= 2)
    earlier, later = times.take(falls - 2, mode="clip"), times.take(falls + 1, mode="clip")
    stays_behind = (times[falls] <= earlier) & (later <= times[falls - 1])
    return np.asarray(rows[falls[is_mixed & stays_behind]])


def usual_step(steps: Floats) -> float | None:
    """The time between samples. None if the steps are too uneven."""
    if not (steps > 0).any() or (steps == 0).mean() > 0.2:
        return None
    usual = np.quantile(steps[steps > 0], 0.5, method="lower")
    near = steps[abs(steps - usual) < usual / 2]
    if len(near) < len(steps) / 2:
        return None
    if usual >= 1 and (near == usual).mean() > 0.8:
        return float(usual)
    # Jitter must not move a round step or rate, such as a minute, off its round value.
    tolerance = max(np.ptp(near) / len(near), usual * 1e-6)
    rounded = [float(f"{near.mean():.{digits}g}") for digits in range(1, 18)]
    rounded.insert(2, 1 / max(round(1 / near.mean(), 0), 1))
    return next(float(step) for step in rounded if abs(step - near.mean()) <= tolerance)
