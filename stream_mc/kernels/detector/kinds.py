"""The kinds of evidence. Each is a measure of a sample, which has a usual range.

A measure's *excess* is its distance outside that range, in margins. From 1 up it is evidence. To
add a kind, give it a line here, a value in `measures.measure` and words in `sentences.py`.
"""

from enum import IntFlag, auto
from typing import NamedTuple

import numpy as np

LEVEL_MARGIN, SHAPE_MARGIN, CYCLE_MARGIN = 0.16, 0.29, 0.8
LEAST_RATIO = 0.1
"""For a measure without units, whose range on a clean signal has next to no width."""
SHORTEST_STUCK = 32.0


class Trait(IntFlag):
    SIGNED = auto()
    """Too low is unusual too. Otherwise its range starts at 0."""
    UNITS = auto()
    """It has the signal's units, so no margin is less than the sensor's last digit."""
    ROAMS = auto()
    """A signal that roams keeps setting records in it."""
    SLOW = auto()
    """It spans many samples, so it takes longer to show its range."""
    RUN = auto()
    """It counts samples. It is learned when it ends, so it never becomes usual by lasting."""


class Kind(NamedTuple):
    name: str
    margin: float
    """As a share of the range's width."""
    traits: Trait
    least: float = 0.0
    """Added to the margin."""


_LEVEL = Trait.SIGNED | Trait.UNITS | Trait.ROAMS
KINDS = (
    Kind("missing", 1.0, Trait.RUN, 4 * SHORTEST_STUCK),
    Kind("stuck", 1.0, Trait.RUN, SHORTEST_STUCK),
    Kind("extreme", LEVEL_MARGIN, _LEVEL),
    Kind("cycle", CYCLE_MARGIN, Trait.SIGNED | Trait.UNITS),
    Kind("jump", SHAPE_MARGIN, Trait.UNITS | Trait.ROAMS),
    Kind("jump", SHAPE_MARGIN, Trait.SIGNED | Trait.UNITS),
    Kind("level", LEVEL_MARGIN, _LEVEL | Trait.SLOW),
    Kind("level", LEVEL_MARGIN, _LEVEL | Trait.SLOW),
    Kind("noise", LEVEL_MARGIN, Trait.SIGNED | Trait.SLOW, LEAST_RATIO),
    Kind("shape", SHAPE_MARGIN, Trait.SLOW, LEAST_RATIO),
    Kind("relation", 0.0, Trait.UNITS),
)
"""Of several that are evidence, the first tells the story, since it disturbs the later ones."""
MISSING, STUCK, EXTREME, CYCLE, JUMP, KINK, LEVEL, DRIFT, NOISE, SHAPE, RELATION = range(len(KINDS))
COUNT = len(KINDS)
RANGED = RELATION
"""How many kinds have a range. A relation has a chart in its place."""
NOTHING = -1

MARGINS = np.array([kind.margin for kind in KINDS])
LEAST = np.array([kind.least for kind in KINDS])
IS_SIGNED, HAS_UNITS, ROAMS, IS_SLOW, IS_RUN = (
    np.array([trait in kind.traits for kind in KINDS]) for trait in Trait
)
