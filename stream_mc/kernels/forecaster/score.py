"""How the forecaster has done lately, and what it therefore holds back."""

import numpy as np

from stream_mc._common.arrays import Record
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.forecaster.track import OUTLIER
from stream_mc.kernels.scale import clip

SHARE_RATE = 0.001
FIRST_SHARE = 0.25
SHARE_PRIOR = 2.0
"""The weight of FIRST_SHARE, in samples with a correction as large as the usual error."""
MOST_WEIGHT = 10.0
"""No sample weighs more than so many of those."""

MERIT_RATE = 0.002
REPEAT_CLASSES = 4

TAIL = 2.0
TAIL_SHARE = 0.1
"""The caution is steered so that this share of the errors is more than TAIL spreads."""
CAUTION_RATE = 0.05
CAUTION_LIMIT = 4.0

SCORE = np.dtype(
    [
        ("agreement", "f8"),  # fading sums of the correction times what it had to explain,
        ("power", "f8"),  # and of its square
        ("merit", "f8", (REPEAT_CLASSES,)),  # the gain over repeating the last value
        ("rounding", "f8"),  # the gain from rounding to the smallest change seen
        ("caution", "f8"),  # a factor on the spread
    ]
)


@inlined
def share(score: Record) -> float:
    """How much of the tables' correction to take. On a linear signal it is only noise."""
    fitted: float = (score.agreement + SHARE_PRIOR * FIRST_SHARE) / (score.power + SHARE_PRIOR)
    return min(max(fitted, 0.0), 1.0)


@inlined
def _repeat_class(track: Record) -> int:
    repeats: int = min(max(track.repeats, 0), REPEAT_CLASSES - 1)
    return repeats


@inlined
def has_merit(score: Record, track: Record) -> bool:
    """Whether forecasts beat the last value, when that had repeated as often as now."""
    merit: float = score.merit[_repeat_class(track)]
    return merit >= 0


@inlined
def learn(score: Record, track: Record, made: Record, move: float, y: float) -> None:
    """Take the sample `y`, which made this `move` in units."""
    error, usual = abs(move - made.move), track.error_size / made.unit
    size = max((error + usual) * usual, made.correction**2 / MOST_WEIGHT, 2.0**-200)
    weight = made.correction / size
    score.agreement += weight * (move - made.base) - SHARE_RATE * score.agreement
    score.power += weight * made.correction - SHARE_RATE * score.power

    gained, repeats = (abs(move) - error) * made.unit, _repeat_class(track)
    score.merit[repeats] += (gained - score.merit[repeats]) * MERIT_RATE

    miss = abs(y - made.centre)
    gained = clip((miss - abs(y - made.rounded)) / track.scale, OUTLIER)
    score.rounding += (gained - score.rounding) * MERIT_RATE

    in_tail = miss > TAIL * made.spread
    caution = score.caution * (1 + CAUTION_RATE * (in_tail - TAIL_SHARE))
    score.caution = min(max(caution, 1 / CAUTION_LIMIT), CAUTION_LIMIT)
