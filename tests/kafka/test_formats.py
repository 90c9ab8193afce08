"""Bytes from the senders' own software, read without a broker."""

import base64
import io
import json
from contextlib import suppress

import fastavro
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc.config import read_config
from stream_mc.config.kafka import FieldSettings, RegistrySettings
from stream_mc.messages.codecs import codec_for, registry
from stream_mc.messages.codecs.registry import RegistryDownError
from stream_mc.messages.reader import PASSED_OVER, Reader
from tests.kafka.cluster import ROOT
from tests.kafka.senders import AVRO, CONNECT, MEANINGS, MESSAGES, NOON, TELEGRAF
from tests.kafka.services import serving


@pytest.fixture(scope="module")
def registry_url():
    with serving(AVRO["registry"]) as service:
        yield service.url


@pytest.fixture(autouse=True)
def _fresh_and_impatient(monkeypatch):
    registry.registry_at.cache_clear()
    monkeypatch.setattr(registry, "PAUSE_SECONDS", 0)


def example(sender, url):
    config = read_config(ROOT / "configs" / f"{sender}.toml", {"kafka.registry.url": url})
    return Reader.of(config.kafka.fields, config)


def avro(url, **options):
    return codec_for("avro", RegistrySettings(url, **options))


@pytest.mark.parametrize("sender", MESSAGES)
def test_each_example_reads_its_sender(sender, registry_url):
    read, found, refusals = example(sender, registry_url), [], set()
    for key, value in MESSAGES[sender]:
        try:
            message = read(value, key)
        except ValueError as error:
            refusals.add(str(error))
            continue
        values = dict(zip(message.channels or [""], message.values, strict=True))
        found.append((message.key.decode(), *message.times, values))
        assert (message.follows_key, message.utc_offsets) in ((True, [0]), (True, [7200]))
    assert refusals <= {PASSED_OVER}
    np.testing.assert_equal(found, MEANINGS[sender])


@pytest.mark.parametrize("kind", ["influx", "influx_uint"])
def test_line_protocol_is_what_telegraf_writes_as_json(kind):
    codec = codec_for("influx", RegistrySettings())
    for line, same in zip(TELEGRAF[kind], map(json.loads, TELEGRAF["json"]), strict=True):
        assert codec.value(line.encode()) == same | {"timestamp": same["timestamp"] * 10**9}


def test_line_protocol_needs_no_setting_and_no_time():
    message = Reader(FieldSettings("influx"), None, False)(b"room,b=2,a=1 t=1,on=true\r\n")
    assert (message.key, message.channels, message.times) == (b"room,a=1,b=2", ("fields.t",), None)


def test_connect_without_schemas_and_with_keys_of_another_converter():
    read = Reader(FieldSettings("connect"), None, False)
    key, value = (text.encode() for text in CONNECT["without_schemas"])
    assert [read(value, k).key for k in (key, b"pump1", b"{\xff")] == [b"pump1", b"pump1", b"{\xff"]
    assert read(value, b'{"schema":null,"payload":null}').key == b""
    assert read(value, key).values == [1.5]


@pytest.mark.parametrize(
    ("name", "payload", "reason"),
    [
        ("json", MESSAGES["telegraf"][0][1], 'set format = "influx"'),
        ("json", MESSAGES["avro"][0][1], 'set format = "avro"'),
        ("json", MESSAGES["connect"][0][1], 'set format = "connect"'),
        ("json", MESSAGES["telegraf-json"][0][1], "it has 'fields', 'name', 'tags', 'timestamp'"),
        ("influx", MESSAGES["telegraf-json"][0][1], "not line protocol"),
        ("influx", MESSAGES["telegraf"][0][1] * 2, "several lines"),
        ("influx", b'door state="\xff",n=1', "can't decode byte 0xff"),
        ("influx", b'door state="open"', "no number in 'fields.*'"),
        ("connect", MESSAGES["connect"][0][1].replace(b"scale", b"size"), "does not fit"),
        ("avro", b'{"value": 1}', "does not start with a zero byte"),
        ("avro", MESSAGES["avro"][0][1][:-2], "does not fit schema 2"),
        ("avro", MESSAGES["avro"][0][1] + b"?", "longer than schema 2"),
        ("avro", bytes([0, 0, 0, 0, 99, 1]), "has no schema 99"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_message_of_another_format_names_the_cause(name, payload, reason, registry_url):
    with pytest.raises(ValueError, match=reason):
        Reader(FieldSettings(name), None, False, RegistrySettings(registry_url))(payload)


@pytest.mark.parametrize("sender", MESSAGES)
@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_message_is_read_or_refused(sender, registry_url, data):
    key, value = data.draw(st.sampled_from(MESSAGES[sender]))
    start = data.draw(st.integers(5, len(value)))
    damaged = value[:start] + data.draw(st.binary(max_size=10)) + value[start + 2 :]
    with suppress(ValueError):
        message = example(sender, registry_url)(damaged, key)
        assert {type(item) for item in message.values} == {float}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((503, {}), "answered with status 503"),
        ((401, {"error_code": 401, "message": "hunter2 is wrong"}), "refused the login"),
        ((404, {"error_code": 404}), "answered with status 404"),
        ((302, {}), "answered with status 302"),
        ((200, {"hello": 1}), "not that of a schema registry"),
    ],
)
def test_a_registry_in_trouble_makes_no_dead_letter(reply, cause):
    replies, (_, value) = {"/schemas/ids/2": reply}, MESSAGES["avro"][0]
    with serving(replies) as service:
        codec = avro(service.url, username="me", password="hunter2")
        with pytest.raises(RegistryDownError, match=cause) as outage:
            codec.value(value)
        assert "hunter2" not in str(outage.value)
        assert outage.value.lasts()
        replies |= AVRO["registry"]
        assert not outage.value.lasts()
        assert service.asked[0][1] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"
        assert codec.value(value)["ts"].timestamp() == NOON
        assert len(service.asked) == 2 * registry.ATTEMPTS + 1


def test_schemas_that_refer_to_others_and_those_that_are_not_avro():
    inner = {"type": "record", "name": "Lead", "fields": [{"name": "mV", "type": "double"}]}
    outer = {"type": "record", "name": "Beat", "fields": [{"name": "lead", "type": "Lead"}]}
    chain = {"type": "record", "name": "Link", "fields": [{"name": "n", "type": ["null", "Link"]}]}
    references = [{"name": "Lead", "subject": "ward/lead", "version": 3}]
    replies = {
        "/schemas/ids/1": (200, {"schema": json.dumps(outer), "references": references}),
        "/subjects/ward%2Flead/versions/3?deleted=true": (200, {"schema": json.dumps(inner)}),
        "/schemas/ids/2": (200, {"schema": "{}", "schemaType": "JSON"}),
        "/schemas/ids/3": (200, {"schema": "", "schemaType": "PROTOBUF"}),
        "/schemas/ids/5": (200, {"schema": json.dumps(chain)}),
        "/schemas/ids/4": (200, {"schema": json.dumps(outer)}),
    }
    fastavro.schemaless_writer(body := io.BytesIO(), inner, {"mV": 0.5})
    with serving(replies) as service:
        codec = avro(service.url)
        assert codec.value(b"\0\0\0\0\1" + body.getvalue()) == {"lead": {"mV": 0.5}}
        assert codec.value(b'\0\0\0\0\2{"value": 1}') == {"value": 1}
        for number, reason in [(3, "schema 3 is PROTOBUF"), (4, "not valid Avro"), (5, "not fit")]:
            with pytest.raises(ValueError, match=reason):
                codec.value(number.to_bytes(5) + b"\2" * 100_000 + b"\0")


NOTHING = {"type": "record", "name": "Nothing", "fields": [{"name": "a", "type": "null"}]}


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "array", "items": "null"}, "items hold nothing"),
        ([NOTHING, {"type": "map", "values": {"type": "array", "items": "Nothing"}}], "nothing"),
        ({"type": "array"}, "not valid Avro"),
        ({"type": "record", "name": "A", "fields": 3}, "not valid Avro"),
    ],
)
def test_no_schema_lets_a_message_stop_a_worker(schema, reason):
    fastavro.schemaless_writer(body := io.BytesIO(), "bytes", b"U" * 2000)
    with (
        serving({"/schemas/ids/1": (200, {"schema": json.dumps(schema)})}) as service,
        pytest.raises(ValueError, match=reason),
    ):
        avro(service.url).value(b"\0\0\0\0\1" + body.getvalue())
