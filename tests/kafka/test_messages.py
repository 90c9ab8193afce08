import json
import math
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc.config.kafka import FieldSettings
from stream_mc.kafka.placement import home, is_at_home
from stream_mc.messages.reader import MAX_BYTES, MAX_SAMPLES, PASSED_OVER, Message, Reader


def read(body, step=None, labels=False, **fields):
    payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    return Reader(FieldSettings(**fields), step, labels)(payload)


@pytest.mark.parametrize(
    "body",
    [
        b"1.5",
        b" 15e-1\r\n",
        b'"1.5"',
        b"+1.5",
        b"[1.5]",
        b'\xef\xbb\xbf{"value": 1.5}',
        {"values": [1.5], "other": "ignored"},
        {"value": 1.5, "wide": [[]] * 200, "text": "[" * 200},
        {"value": None, "values": [1.5], "time": None, "inputs": None},
    ],
)
def test_the_ways_to_write_one_sample(body):
    assert read(body) == Message([1.5])


@pytest.mark.parametrize(
    "body", [None, b"null", b"NaN", b"nan", b"-Infinity", b"1e999", {"value": None}]
)
def test_missing_samples(body):
    (value,) = read(body).values
    assert math.isnan(value)


@pytest.mark.parametrize(
    "time",
    [
        1_700_000_000,
        1_700_000_000_000,
        1_700_000_000_000_000,
        1_700_000_000_000_000_000,
        "1700000000",
        "2023-11-14T22:13:20Z",
        "2023-11-14 22:13:20",
        "2023-11-14T23:13:20.000+01:00",
    ],
)
def test_the_ways_to_write_a_time(time):
    assert read({"value": 1, "time": time}).times == [1_700_000_000]


def test_a_time_unit_and_the_times_of_a_block():
    assert read({"value": 1, "time": 2500}, time_unit="ms").times == [2.5]
    assert read({"values": [1, 2], "time": [4, 6]}).times == [4, 6]
    assert read({"values": [1, 2], "time": 4}, step=3).times == [4, 7]
    assert not read({"values": [1, 2], "time": 4}).times
    assert read({"value": 1, "time": "noon"}, time="").times is None


def test_each_time_keeps_its_utc_offset():
    times = ["2024-05-01T12:00:00+02:00", "2024-05-01T12:00:00", 1714564800]
    zoned, local, unix = read({"values": [1, 2, 3], "time": times}).utc_offsets
    assert (zoned, math.isnan(local), unix) == (7200, True, 0)
    assert read({"values": [1, 2], "time": times[0]}, step=1).utc_offsets == [7200, 7200]


def test_nested_fields():
    body = {"device": {"id": 7, "a.b": 3}, "data": {"mV": [1, 2], "at": [5, 6]}, "load": [8, 9]}
    fields = {"key": "device.id", "values": "data.mV", "time": "data.at"}
    assert read(body, **fields, inputs=("load", "device.a.b", "absent")) == Message(
        [1, 2], [5, 6], {"load": [8, 9], "device.a.b": [3]}, b"7"
    )


@pytest.mark.parametrize("odd", [b"null", b"NaN", b"1e999", b'"inf"'])
def test_a_block_with_a_missing_sample(odd):
    first, second, third = read(b"[1e308, %b, 1]" % odd).values
    assert (first, math.isnan(second), third) == (1e308, True, 1)


def test_labels():
    assert read(b'["run", 3, null, NaN]', labels=True).values == ["run", 3, None, None]


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (b"", {}, "not JSON"),
        (b"\xff\xfe\xfd", {}, "not JSON"),
        (b"[" * 100_000, {}, "nested over 100 deep"),
        (b'{"value": 1, "a": "]]\\"]", "b": %b}' % (b"[" * 100 + b"]" * 100), {}, "100 deep"),
        (b"1" + b" " * MAX_BYTES, {}, "over 1,048,576 bytes"),
        (b"9" * 400, {}, "not a number"),
        ({"reading": 1}, {}, "no field 'value' or 'values'"),
        ({"value": "warm"}, {}, "'warm' is not a number"),
        ({"values": [[1]]}, {}, "not a number"),
        ({"values": []}, {}, "1 to 10,000 samples"),
        ({"values": [0] * (MAX_SAMPLES + 1)}, {}, "1 to 10,000 samples"),
        ({"values": [1, 2], "time": [1]}, {}, "1 times for 2 samples"),
        ({"value": 1, "time": "03/04/2024"}, {}, "ambiguous"),
        ({"value": 1, "time": "noon"}, {}, "ISO 8601"),
        ({"value": 1, "inputs": [1]}, {}, "must be an object"),
        ({"value": 1, "inputs": {"a": "on"}}, {}, "in the input 'a'"),
        ({"value": 1, "inputs": {"a": [1, 2]}}, {}, "2 values for 1 samples"),
        (1, {"key": "id"}, "no field 'id'"),
        ({"value": 1}, {"key": "id"}, "no field 'id'"),
        ({"value": 1, "id": 1.5}, {"key": "id"}, "'id' must hold"),
        ({"value": 1, "id": "k" * 257}, {"key": "id"}, "over 256 bytes"),
        ({"value": {}}, {"labels": True}, "not a label"),
        ({"value": "\ud800"}, {"labels": True}, "surrogates"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_refusals_name_the_cause(body, options, reason):
    with pytest.raises(ValueError, match=reason):
        read(body, **options)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
)


@given(st.dictionaries(st.sampled_from(["value", "values", "time", "inputs"]), anything))
def test_any_json_is_read_whole_or_refused(body):
    try:
        message = read(body, step=1)
    except ValueError:
        return
    n = len(message.values)
    for column in [message.values, message.times or [], *(message.inputs or {}).values()]:
        assert {type(item) for item in column} <= {float}
        assert len(column) in (0, 1, n)


@given(st.lists(st.integers() | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_a_bare_block_is_read_as_one_in_an_object(block):
    assert repr(read(block).values) == repr(read({"values": block}).values)


def channels(body, **fields):
    message = read(body, **fields)
    columns = np.reshape(message.values, (-1, len(message)))
    return dict(zip(message.channels, columns.tolist(), strict=True))


def test_a_list_of_values_keeps_its_order_and_fills_what_is_absent():
    found = channels({"a": [1, 2], "x": {"b": [3, None]}}, value=("x.b", "absent", "a"))
    assert str(found) == "{'x.b': [3.0, nan], 'absent': [nan, nan], 'a': [1.0, 2.0]}"


def test_every_number_leaves_out_what_is_no_reading():
    body = {"time": 5, "id": 7, "valve": 1, "on": True, "name": "3", "tags": ["x"], "none": None}
    fields = {"value": "*", "key": "id", "inputs": ("valve",), "only": {"b": "*"}}
    assert list(channels(body | {"b": 2, "a": 1.5}, **fields).items()) == [("a", [1.5]), ("b", [2])]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"a": [1, 2], "b": 3}, "'b' has 1 samples, and another value has 2"),
        ({"a": "off", "b": 3}, "in 'a', 'off' is not a number"),
        ({"c": 1}, r"no number in 'a' or 'b' or 'x.\*'; it has 'c'"),
        (1.5, "no number in"),
        ({"x": dict.fromkeys(map(str, range(300)), 1)}, "302 values, over 250"),
    ],
)
def test_refusals_of_several_values(body, reason):
    with pytest.raises(ValueError, match=reason):
        read(body, value=("a", "b", "x.*"))


parts = st.tuples(*[st.text(",\\a", min_size=1, max_size=3)] * 2)


@given(parts, parts)
def test_different_fields_make_different_keys(one, other):
    keys = {read({"value": 1, "a": a, "b": b}, key=("a", "b")).key for a, b in (one, other)}
    assert len(keys) == len({one, other})


def test_a_stream_is_safe_on_any_partition_if_its_key_holds_the_message_key():
    reader, body = (
        Reader(FieldSettings(key=("n", "h")), None, False),
        b'{"value":1,"n":"m","h":"a"}',
    )
    at_home = [is_at_home(reader(body, b"a"), b"a", n, 4, None) for n in range(4)]
    assert at_home == [n == home(b"a", 4) for n in range(4)]
    for own in (None, b"other"):
        with pytest.raises(ValueError, match="send it, or one of its fields"):
            is_at_home(reader(body, own), own, (home(b"m,a", 4) + 1) % 4, 4, None)
    assert Reader(FieldSettings(key=("$key", "n")), None, False)(body, b"k").key == b"k,m"


def test_fnv1a_is_taken_as_a_signed_number():
    assert home(b"a", 1000, "fnv1a") == abs(0xE40C292C - 2**32) % 1000
    assert home(b"", 1000, "fnv1a") == abs(0x811C9DC5 - 2**32) % 1000


@pytest.mark.parametrize(
    ("only", "is_taken"),
    [
        ({"name": "mem"}, True),
        ({"name": ["cpu", "m*"], "tags": {"rack": "7"}, "ok": True}, True),
        ({"tags.rack": 7.0, "$key": "hall/*"}, True),
        ({"name": "mem", "tags.rack": 8}, False),
        ({"absent": "*"}, False),
        ({"$key": "yard/*"}, False),
    ],
)
def test_the_filter(only, is_taken):
    reader = Reader(FieldSettings(only=only), None, False)
    body = b'{"value": 1, "name": "mem", "tags": {"rack": 7}, "ok": true}'
    with nullcontext() if is_taken else pytest.raises(ValueError, match=PASSED_OVER):
        assert reader(body, b"hall/1").values == [1]


def test_a_filter_on_the_key_passes_over_what_cannot_be_read():
    with pytest.raises(ValueError, match=PASSED_OVER):
        Reader(FieldSettings(only={"$key": "a"}), None, False)(b"online", b"a/availability")
