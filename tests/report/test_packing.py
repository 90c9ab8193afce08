import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc.report.packing import packed, rounded
from tests.report.made_up import unpacked

cells = st.floats(-1e6, 1e6) | st.sampled_from([math.nan, 0.0, 0.25, -1e150])
scales = st.sampled_from([1e-2, 1.0, 1e3, 1e30, math.inf])


def floats(column):
    return np.array(column, float)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(cells, cells), max_size=20), scales, scales)
def test_a_column_comes_back_as_it_was_rounded_whatever_its_base(rows, scale, other):
    values, base = floats(rows).reshape(-1, 2).T
    wanted, base = rounded(values, scale), rounded(base, other)
    assert not (abs(wanted - values) > 0.501 / scale + 1e-15 * abs(values)).any()
    listed = [None if math.isnan(number) else number for number in base.tolist()]
    np.testing.assert_array_equal(floats(unpacked(packed(values, scale))), wanted)
    np.testing.assert_array_equal(floats(unpacked(packed(values, scale, base), listed)), wanted)
