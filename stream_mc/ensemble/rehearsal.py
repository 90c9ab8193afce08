"""Origins in the past to forecast from again, and what then came."""

import math
from dataclasses import dataclass

import numpy as np

from stream_mc._common.arrays import Flags, Floats, Ints, Records
from stream_mc.ensemble.past import FARTHEST, Past
from stream_mc.kernels.forecaster.layout import NEAR, QUERY

OCTAVES = 2 << np.arange(14)
"""The steps at which anything is fitted."""
FEW = 64
"""Origins, or errors."""
TIERS = 4, 6, len(OCTAVES)
"""The octaves up to each of these are fitted without regard to later ones. So a near forecast need
not wait for the far ones, and is the same with them. The last tier has the shape of the second."""
MOST_ORIGINS = 256
"""Of the latest trials, at which the recursion is known, and as many again between."""
RECENCY = 3.0
"""An origin weighs 1 / (1 + RECENCY · age)², for ages from 0 to 1."""
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class Rehearsal:
    """Each array has a row for each query."""

    queries: Records
    outcomes: Floats
    """As changes from the last sample, in scales."""
    is_tame: Flags
    ages: Floats
    importance: Floats
    octave: Ints
    groups: list[Ints]
    """For each octave that the past can show, the rows whose outcome was tame."""


def octaves_to(step: int) -> int:
    """How many of OCTAVES it takes to reach a step.

    >>> octaves_to(16), octaves_to(17)
    (4, 5)
    """
    return max(int(step - 1).bit_length(), 1)


def scattered(n: int) -> Floats:
    """Shares from 0 to 1 that are evenly spread, yet in step with no cycle."""
    return np.arange(n, dtype=np.float64) * GOLDEN % 1


def independent(weights: Floats) -> float:
    """How many equal weights would be worth as much."""
    return float(np.square(weights.sum()) / np.square(weights).sum())


def origins_in(past: Past, tame: Ints) -> Ints:
    """The places after tame samples, from where the members have enough to go by."""
    cycle = min(past.frame["period"][0] + 1, (tame[-1] - tame[0]) * 0.6)
    first = tame.searchsorted(tame[0] + max(cycle, min(len(tame) / 4, 48), 2))
    return tame[first:-1] + 1


def asking(past: Past, origins: Ints, steps: Ints) -> Records:
    queries = np.zeros(len(steps), QUERY)
    queries["origin"], queries["step"] = past.frame["start"][0] + origins, steps
    queries["floor"] = queries["lowest"] = -np.inf
    queries["ceiling"] = queries["highest"] = np.inf
    return queries


def rehearse(
    past: Past, samples: Floats, tame: Ints, trials: Records, reach: int
) -> Rehearsal | None:
    """`tame` are places among the `samples` up to the checkpoint. None if they are too few.

    It has the first `reach` octaves, or as many as the past can show.
    """
    if len(tame) < 8 or not len(usable := origins_in(past, tame)):
        return None
    tried = trials["origin"] - past.frame["start"][0]
    count = min(max(len(usable) // 8, FEW), MOST_ORIGINS)
    latest = usable[len(usable) - 1 - (scattered(count) * len(usable)).astype(int)]
    tried = np.sort(tried[usable.take(usable.searchsorted(tried), mode="clip") == tried])
    origins = np.union1d(latest, tried[-MOST_ORIGINS:])

    reach = min(max(int(np.count_nonzero(tame[-1] - tame[0] >= 2 * OCTAVES)), 1), reach)
    # Three steps around an octave from each origin. Where origins are many, one near step will do.
    steps = np.where((NEAR if count > FEW else 4) < OCTAVES, 3, 1)
    columns = np.arange(reach).repeat(steps[:reach])
    last, octave = origins.repeat(len(columns)) - 1, np.tile(columns, len(origins))
    nearest = np.maximum(OCTAVES * 3 // 4, 2)
    choices = np.where(OCTAVES > NEAR, OCTAVES * 5 // 4, OCTAVES) - nearest + 1
    jitter = (scattered(len(origins))[:, None] + np.arange(len(columns)) / 3).ravel() % 1
    wanted = last + nearest[octave] + (jitter * choices[octave]).astype(int)
    real = np.flatnonzero(~np.isnan(samples))
    targets = real.take(real.searchsorted(wanted), mode="clip")
    is_tame = past.wild[targets] == 0
    kept = (targets >= wanted) & ((targets - last <= 2 * OCTAVES[octave]) | (octave == 0))
    is_shown = np.bincount(octave[kept & is_tame], minlength=len(OCTAVES)) >= 3 * steps
    if not (shown := int(np.argmin(np.append(is_shown, False)))):
        return None
    kept &= octave < shown
    last, octave, targets, is_tame = last[kept], octave[kept], targets[kept], is_tame[kept]

    values = np.diff(past.sums[: len(samples) + 1])
    with np.errstate(over="ignore"):
        leaps = (samples[targets] - samples[last]) / past.frame["scale"][0]
    outcomes = np.where(is_tame, values[targets] - values[last], leaps.clip(-FARTHEST, FARTHEST))
    groups = [np.flatnonzero((octave == k) & is_tame) for k in range(shown)]
    newest = last[[rows[-1] for rows in groups]][octave]
    ages = np.maximum(newest - last, 0) / np.maximum(newest - origins[0], 1)
    importance = 1 / np.square(1 + RECENCY * ages) / steps[octave]
    queries = asking(past, last + 1, targets - last)
    _recall_recursion(queries, trials)
    return Rehearsal(queries, outcomes, is_tame, ages, importance, octave, groups)


def _recall_recursion(queries: Records, trials: Records) -> None:
    """Give each query what the one-step model forecast then, if that was kept."""
    if not len(trials):
        return
    order = np.argsort(trials["origin"], kind="stable")
    own = order.take(trials["origin"][order].searchsorted(queries["origin"]), mode="clip")
    strides, steps = trials["stride"][own].clip(1, 2**20), queries["step"]
    taken = ((steps - 1 - strides // 2) // strides).clip(0, NEAR - 1)
    is_kept = trials["origin"][own] == queries["origin"]
    queries["anchor"] = is_kept * np.minimum(steps, NEAR * strides)
    queries["recursion"] = trials["changes"][own, taken]
