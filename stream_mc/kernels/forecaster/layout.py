"""The arrays of the default forecaster."""

from typing import NamedTuple

import numpy as np

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc.kernels.forecaster.blend import MAX_INPUTS
from stream_mc.kernels.forecaster.errors import ERROR_TABLE, HORIZONS
from stream_mc.kernels.forecaster.features import FEATURES, READINGS
from stream_mc.kernels.forecaster.inputs import EFFECT, INPUT
from stream_mc.kernels.forecaster.limits import LIMITS
from stream_mc.kernels.forecaster.linear import LINEAR_MODEL
from stream_mc.kernels.forecaster.pace import PACE
from stream_mc.kernels.forecaster.precise import PRECISE
from stream_mc.kernels.forecaster.score import SCORE
from stream_mc.kernels.forecaster.season import SLOT
from stream_mc.kernels.forecaster.tables import ROW, TABLES, VISIT
from stream_mc.kernels.forecaster.track import TRACK

NEAR = 16
"""The steps for which the recursion takes part in a far forecast."""

STATE = np.dtype(
    [
        ("linear", LINEAR_MODEL),
        ("precise", PRECISE),
        ("score", SCORE),
        ("track", TRACK),
        ("limits", LIMITS),
        ("errors", ERROR_TABLE, (HORIZONS,)),
        ("updates", "i8"),  # the samples that were learned from
        ("unseen", "i8"),
        ("borrowed", "i8"),
        ("trials", "i8"),
        ("next_trial", "i8"),
        ("next_due", "i8"),  # no trial awaits an earlier sample
        ("period", "i8"),
        ("missing", "i8"),
        ("pace", PACE),
        ("gap_spread", "f8"),  # the spread of the first step after the latest real sample
        ("remembered", "i8"),  # the memory's position, in which the next four are counted too
        ("origin", "i8"),  # after the latest real sample
        ("changed", "i8"),  # of the latest one that differed from the one before
        ("fresh", "i8"),  # of the first such sample after a long time without
        ("full_at", "i8"),  # when the memory must grow
    ]
)
TRIAL = np.dtype([("origin", "i8"), ("stride", "i8"), ("changes", "f8", (NEAR,))])
"""What the recursion forecast at one position in the memory, as changes from the last sample."""
QUERY = np.dtype(
    [
        ("origin", "i8"),  # the position after the last real sample
        ("step", "i8"),
        ("anchor", "i8"),  # the step or, if earlier, the last that the recursion takes: 0 for none
        ("recursion", "f8"),  # its change there from the last sample
        ("resolution", "f8"),  # 0 for no rounding
        ("floor", "f8"),
        ("ceiling", "f8"),
        ("lowest", "f8"),  # the records so far
        ("highest", "f8"),
    ]
)
"""One step that the ensemble is asked for."""
PREDICTION = np.dtype(
    [
        ("features", "f8", (FEATURES,)),
        ("unclipped", "f8", (FEATURES,)),
        ("readings", "f8", (READINGS,)),
        ("visits", VISIT, (TABLES,)),
        ("unit", "f8"),  # in scales
        ("guess", "f8"),  # the linear model's move, in units
        ("base", "f8"),  # the move without the tables, in units
        ("correction", "f8"),  # of the tables, in units
        ("guarded", "f8"),  # the move with the tables, in units
        ("precise", "f8"),  # that of the model without safeguards
        ("move", "f8"),  # between those two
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
    memory: Floats
    """A line for the signal, and one for each named input."""
    trials: Records
    """A ring of the latest TRIALs."""
    next: Records
    """One PREDICTION: working memory, which `learn` leaves ready for the next sample."""


NO_MODEL = Model(
    np.zeros(0, STATE),
    np.zeros((0, 2), np.int64),
    np.zeros(0, ROW),
    np.zeros(0, INPUT),
    np.zeros(0, TRACK),
    np.zeros(0, SLOT),
    np.zeros((0, 0)),
    np.zeros(0, TRIAL),
    np.zeros(0, PREDICTION),
)
"""It has the types of every model's arrays."""
