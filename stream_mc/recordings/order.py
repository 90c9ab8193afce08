"""What the steps between a table's first times tell: which way it runs, and how fast."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.recordings.source import Cells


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
    doubt = max(np.ptp(near) / len(near), usual * 1e-6)
    rounded = [float(f"{near.mean():.{digits}g}") for digits in range(1, 18)]
    rounded.insert(2, 1 / max(round(1 / near.mean(), 0), 1))
    return next(float(step) for step in rounded if abs(step - near.mean()) <= doubt)
