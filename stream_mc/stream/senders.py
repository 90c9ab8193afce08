"""Noticing a table whose rows come from several senders, and that was given no key."""

import numpy as np

from stream_mc._common.arrays import Floats

REPEATED_SHARE, FEWEST_REPEATS = 0.25, 4


def check_one_sender(times: Floats) -> None:
    """Refuse the times of one key's samples if so many repeat that they have no grid."""
    known = times[np.isfinite(times)]
    repeats = len(known) - len(np.unique(known))
    if repeats > max(REPEATED_SHARE * len(known), FEWEST_REPEATS):
        raise ValueError(
            f"{repeats:,} of {len(known):,} samples repeat the time of another; name the column "
            "that tells their senders apart with --key, average them with --resample or, if the "
            "clock started over, take the rows as they come with --time none"
        )
