from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc._common.keyed import Keyed


def served(keys, max_keys):
    """How many uses each model that is left has had."""
    keyed = Keyed(list, max_keys)
    for key in keys:
        keyed.use(key).append(key)
    return {key: len(model) for key, model in keyed.items()}


@given(st.lists(st.integers(0, 6)), st.integers(1, 4))
def test_every_use_is_held_evicted_or_refused(keys, max_keys):
    evicted = []
    keyed = Keyed(list, max_keys, lambda key, model: evicted.extend(model))
    for key in keys:
        keyed.use(key).append(key)
        keyed.get(0)  # reading must not refresh a key
    assert len(keyed) == min(len(set(keys)), max_keys)
    assert list(keyed.last_used.values()) == sorted(keyed.last_used.values())
    assert len(evicted) + sum(map(len, keyed.values())) + keyed.traffic.refusals == len(keys)


@pytest.mark.parametrize(("keys", "rows"), [(101, 1), (101, 36), (150, 1), (1000, 1)])
def test_keys_in_turn_past_the_limit_cost_only_the_surplus(keys, rows):
    held = served(np.tile(np.arange(keys).repeat(rows), 20).tolist(), 100)
    assert min(held.values()) >= 17 * rows


def test_keys_in_any_order_keep_their_models():
    keys = np.random.default_rng(0).integers(101, size=30_000).tolist()
    counts = Counter(keys)
    assert all(uses > 0.9 * counts[key] for key, uses in served(keys, 100).items())


def test_retired_keys_make_room_even_after_one_came_back_from_long_away():
    old, new = list(range(10)), list(range(10, 20))
    held = served([*old, *old[1:] * 500, *old * 100, *new * 10], 10)
    assert sorted(held) == new
    assert min(held.values()) >= 7
