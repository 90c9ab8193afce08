from hypothesis import given
from hypothesis import strategies as st

from stream_mc._common.keyed import Keyed


@given(st.lists(st.integers(0, 6)), st.integers(1, 4))
def test_holds_the_keys_used_last(keys, max_keys):
    evicted = []
    keyed = Keyed(list, max_keys, lambda key, model: evicted.extend(model))
    for key in keys:
        keyed.use(key).append(key)
        keyed.get(0)  # reading must not refresh a key
    assert list(keyed) == list(dict.fromkeys(reversed(keys)))[:max_keys][::-1]
    assert sorted(evicted + [key for model in keyed.values() for key in model]) == sorted(keys)
