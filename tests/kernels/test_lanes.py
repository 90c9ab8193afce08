import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numba import njit

from stream_mc.kernels.lanes import load, maximum, minimum, narrow, store, total
from stream_mc.kernels.scale import bend, clip
from tests.twins import errors

eight = arrays(float, 8, elements=st.floats(-1e6, 1e6))


@njit
def mixed(a, b, out):
    lanes = minimum(maximum(2.0 * load(a, 8) - load(b, 8) * load(a, 8) + 0.1, -50.0), load(b, 8))
    store(out, narrow(lanes))
    return total(lanes)


@njit
def scaled(value):
    return bend(value), clip(value, 2.0)


@given(eight, eight)
def test_lanes_round_as_numpy_does_and_sum_in_halves(a, b):
    out, lanes = np.zeros(9, np.float32), np.minimum(np.maximum(2 * a - b * a + 0.1, -50), b)
    assert mixed(a, b, out) == np.add(*np.add(*np.add(*lanes.reshape(2, 2, 2))))
    assert out.tolist() == [*lanes.astype(np.float32).tolist(), 0]


@given(st.floats(-1e300, 1e300))
def test_bend_and_clip(value):
    np.testing.assert_allclose(
        scaled(value), [errors.bend(value), np.clip(value, -2, 2)], atol=1e-15
    )


def test_clip_makes_nan_safe_for_an_index():
    assert scaled(np.nan)[1] == -2
