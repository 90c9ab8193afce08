"""A logarithm-like scale from a float's own bits, so that it is the same on every CPU."""

import math

import numpy as np

from stream_mc.kernels.compiler import inlined

ROUNDED_STEPS = 64.0
"""A change may be rounded to the smallest one seen, if it is fewer steps of that than this."""
_BITS_OF_ONE = 1023 << 52


@inlined
def octaves(value: float) -> float:
    """log2 of a positive number: exact at powers of two, and a straight line between them."""
    bits: int = np.float64(value).view(np.int64)  # type: ignore[assignment]
    return (bits - _BITS_OF_ONE) * 2.0**-52


@inlined
def bend(value: float) -> float:
    """Like asinh: the value itself from -1 to 1, then one more for each doubling."""
    return math.copysign(octaves(1 + abs(value)), value)


@inlined
def rounded(value: float, last: float, resolution: float) -> float:
    """The value that a sensor of this resolution could read, having read `last`."""
    if abs(value - last) < ROUNDED_STEPS * resolution:
        return float(last + np.rint((value - last) / resolution) * resolution)
    return value


@inlined
def beside(value: float, point: float, level: float) -> float:
    """A quantile, kept on its own side of the point forecast, which is the median."""
    return min(value, point) if level < 0.5 else max(value, point) if level > 0.5 else point


@inlined
def clip(value: float, limit: float) -> float:
    """The value, kept within ±limit. NaN gives -limit, so an index made from this is safe."""
    value = value if value > -limit else -limit
    return value if value < limit else limit
