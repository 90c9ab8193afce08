"""How every model weighs a regression vector's neighbours."""

from stream_mc.kernels.compiler import inlined


@inlined
def epanechnikov(squared_distance: float, squared_bandwidth: float) -> float:
    """K(d) = max(1 - d² / h², 0), without the constant factor, which weighted means cancel."""
    return max(1 - squared_distance / squared_bandwidth, 0.0)
