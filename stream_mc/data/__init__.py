"""The bundled ECG. `README.md` has its credit and licence."""

from pathlib import Path

import numpy as np

from stream_mc._common.arrays import Floats

ECG_HEADER = Path(__file__).parent / "ecg208.hea"
ECG_RATE = 360
_UNITS_PER_MILLIVOLT = 200


def example_ecg() -> Floats:
    """Five minutes of MIT-BIH record 208, lead MLII, in millivolts at 360 Hz.

    >>> example_ecg().shape
    (108000,)
    """
    units = np.fromfile(ECG_HEADER.with_suffix(".dat"), "<i2").astype(np.float64)
    return units / _UNITS_PER_MILLIVOLT
