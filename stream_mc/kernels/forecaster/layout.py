"""The arrays of the default forecaster."""

from typing import NamedTuple

import numpy as np

from stream_mc._common.arrays import Ints, Records
from stream_mc.kernels.forecaster.blend import MAX_INPUTS
from stream_mc.kernels.forecaster.errors import ERROR_TABLE, HORIZONS
from stream_mc.kernels.forecaster.features import FEATURES, READINGS
from stream_mc.kernels.forecaster.inputs import EFFECT
from stream_mc.kernels.forecaster.linear import LINEAR_MODEL
from stream_mc.kernels.forecaster.pace import PACE
from stream_mc.kernels.forecaster.reach import REACH
from stream_mc.kernels.forecaster.score import SCORE
from stream_mc.kernels.forecaster.tables import TABLES, VISIT
from stream_mc.kernels.forecaster.track import TRACK

STATE = np.dtype(
    [
        ("linear", LINEAR_MODEL),
        ("score", SCORE),
        ("track", TRACK),
        ("reach", REACH),
        ("errors", ERROR_TABLE, (HORIZONS,)),
        ("lessons", "i8"),  # the samples that were learned from
        ("unseen", "i8"),
        ("borrowed", "i8"),
        ("trials", "i8"),
        ("next_trial", "i8"),
        ("next_due", "i8"),  # no trial awaits an earlier sample
        ("period", "i8"),
        ("missing", "i8"),
        ("pace", PACE),
        ("gap_spread", "f8"),  # the spread of the first step after the latest real sample
    ]
)
PREDICTION = np.dtype(
    [
        ("features", "f8", (FEATURES,)),
        ("readings", "f8", (READINGS,)),
        ("visits", VISIT, (TABLES,)),
        ("unit", "f8"),  # in scales
        ("guess", "f8"),  # the linear model's move, in units
        ("base", "f8"),  # the move without the tables, in units
        ("correction", "f8"),  # of the tables, in units
        ("move", "f8"),  # in units
        ("change", "f8"),  # unless an input switches; from here on, in the signal's own terms
        ("centre", "f8"),
        ("rounded", "f8"),  # the centre, to the smallest change seen
        ("spread", "f8"),
        ("point", "f8"),
        ("is_switch", "i8"),
        ("effects", EFFECT, (MAX_INPUTS,)),
    ]
)


class Model(NamedTuple):
    state: Records
    """One STATE."""
    slots: Ints
    """The hash index of the rows."""
    rows: Records
    inputs: Records
    """An INPUT for each name in order, and then one for the season."""
    input_tracks: Records
    profile: Records
    """The season's slots. Empty without a period."""
    next: Records
    """One PREDICTION: working memory, which `learn` leaves ready for the next sample."""
