import pickle

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_mc.estimators.table import Table, Tree
from stream_mc.kernels import index

ROW = np.dtype([("value", "f8")])
ROW_BYTES = ROW.itemsize + index.BYTES_PER_ROW
find = numba.njit(lambda slots, key: index.find(slots, key))
find_or_add = numba.njit(lambda slots, key: index.find_or_add(slots, key))


def put(table, key, value):
    if len(table) == len(table.rows):
        table.make_room(1, lambda: table.used["value"])
    row = find_or_add(table.index, key)
    table.rows["value"][row] = value
    return row


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3)), st.integers(0, 400))
def test_the_index_is_a_dict(keys, padding):
    table, twin = Table(ROW, 2**20), {}
    for key in [*keys, *range(10, 10 + padding), *keys]:
        assert find(table.index, key) == twin.get(key, index.ABSENT)
        assert put(table, key, 0) == twin.setdefault(key, len(twin))
    assert table.keys.tolist() == list(twin)


def test_a_full_table_drops_its_least_useful_rows():
    table = Table(ROW, 200 * ROW_BYTES)
    values = np.random.default_rng(0).permutation(1000)
    for value in values:
        put(table, value, value)
    table = pickle.loads(pickle.dumps(table))
    assert len(table) + table.evicted == 1000
    assert table.nbytes <= 200 * ROW_BYTES + 16
    assert set(range(860, 1000)) <= set(table.keys)
    assert np.array_equal(table.keys, table.used["value"])


def test_eviction_keeps_the_path_to_a_useful_node():
    tree, node = Tree(ROW, 200 * ROW_BYTES), index.ROOT
    for symbol in range(100):
        put(tree, index.edge.py_func(index.ROOT, 10 + symbol), symbol)
    for symbol, value in [(1, -5), (2, -5), (3, 1e6)]:
        node = put(tree, index.edge.py_func(node, symbol), value)
    for symbol in range(100, 1000):
        put(tree, index.edge.py_func(index.ROOT, 10 + symbol), symbol)
    node = index.ROOT
    for symbol in (1, 2, 3):
        node = find(tree.index, index.edge.py_func(node, symbol))
    assert (tree.rows["value"][node], tree.depths[node]) == (1e6, 3)
