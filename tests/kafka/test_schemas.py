"""What registries hold and what Connect names, beyond the plainest types."""

import io
import json
from datetime import date
from types import SimpleNamespace

import fastavro
import pytest

from stream_mc.config.kafka import FieldSettings, RegistrySettings
from stream_mc.kafka.journal import Journal
from stream_mc.messages.codecs import codec_for, registry
from stream_mc.messages.reader import Reader
from tests.kafka.senders import AVRO, CONNECT
from tests.kafka.services import serving

FIRST = b"\0\0\0\0\1"
NOT_FOUND = 404, {"error_code": 40403}


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    registry.registry_at.cache_clear()
    monkeypatch.setattr(registry, "PAUSE_SECONDS", 0)


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def reply(schema, *subjects):
    references = [{"name": own, "subject": own, "version": 1} for own in subjects]
    return 200, {"schema": json.dumps(schema), "references": references}


def written(schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return FIRST + body.getvalue()


def reader(service, topic="", **fields):
    own = FieldSettings("avro", **fields)
    return Reader(own, None, False, RegistrySettings(service.url), topic=topic)


def test_a_schema_is_asked_for_under_its_subject_and_then_without():
    replies = {
        "/schemas/ids/1": reply("double"),
        "/schemas/ids/1?subject=a%2Fb-value": reply("float"),
        "/schemas/ids/1?subject=other-value": NOT_FOUND,
    }
    with serving(replies) as service:
        assert reader(service, "a/b")(written("float", 1.5)).values == [1.5]
        assert reader(service, "other")(written("double", 0.1)).values == [0.1]


@pytest.mark.parametrize("code", [40401, 40402])
def test_a_missing_reference_makes_a_dead_letter(code):
    replies = {
        "/schemas/ids/1": reply("Gone", "Gone"),
        "/subjects/Gone/versions/1?deleted=true": (404, {"error_code": code}),
    }
    with serving(replies) as service, pytest.raises(ValueError, match="that schema 1 refers to"):
        reader(service)(FIRST)


def test_a_union_of_references():
    kinds = [record("Flow", value="double"), record("Count", value="long")]
    replies = {f"/subjects/{own['name']}/versions/1?deleted=true": reply(own) for own in kinds}
    replies["/schemas/ids/1"] = reply(["Flow", "Count"], "Flow", "Count")
    with serving(replies) as service:
        assert reader(service)(written(kinds, ("Count", {"value": 7}))).values == [7]


@pytest.mark.parametrize(
    ("other", "value"),
    [
        ({"type": "string", "default": None}, "a"),
        ({"type": {"type": "bytes", "logicalType": "decimal", "precision": 1, "scale": 4}}, b"1"),
        ({"type": {"type": "bytes", "logicalType": "decimal"}}, b"1"),
        ({"type": {"type": "bytes", "logicalType": "decimal", "precision": 9}}, b"U" * 2000),
        ({"type": {"type": "string", "logicalType": "uuid"}}, "no uuid"),
        ({"type": {"type": "long", "logicalType": "timestamp-millis"}}, 2**62),
    ],
    ids=["default", "scale", "precision", "long decimal", "uuid", "time"],
)
def test_an_invalid_field_spoils_only_itself(other, value):
    plain = other["type"]["type"] if type(other["type"]) is dict else other["type"]
    message = written(record("A", value="double", other=plain), {"value": 1.5, "other": value})
    schema = record("A", value="double")
    schema["fields"].append({"name": "other"} | other)
    with serving({"/schemas/ids/1": reply(schema)}) as service:
        assert reader(service)(message).values == [1.5]
        with pytest.raises(ValueError, match="not a number"):
            reader(service, value="other")(message)


def test_ids_in_headers_are_read_and_copied():
    sent = AVRO["with_headers"]
    headers = [(name, bytes.fromhex(own)) for name, own in sent["headers"].items()]
    key, value = bytes.fromhex(sent["key"]), bytes.fromhex(sent["value"])
    old = SimpleNamespace(offset=0, key=key, value=value, timestamp=0, headers=headers)
    journal = Journal(1)
    assert all(journal.read(*write) for write in Journal(1).keep([old], 0, 1))
    (((copy,), _),) = journal.replay(0)
    with serving(sent["registry"]) as service:
        for message in map(reader(service).read, (old, copy)):
            assert (message.key, message.values) == (b"tank", [2.5])


def test_dates_and_decimals_of_connect_and_debezium():
    assert codec_for("connect", RegistrySettings()).value(CONNECT["named_types"].encode()) == {
        "day": date(2024, 5, 1),
        "since": date(2024, 5, 1),
        "fixed": 12.34,
        "any": -1.005,
        "named": {"a": 0.5},
        "numbered": {"7": 1.5},
    }
    fields = FieldSettings("connect", value="fixed", time="day")
    assert Reader(fields, None, False)(CONNECT["named_types"].encode()).times == [1_714_521_600]


def test_a_decimal_without_its_schema_is_read_or_names_the_setting():
    payload = CONNECT["named_types_without_schema"].encode()
    assert Reader(FieldSettings("connect", value="any"), None, False)(payload).values == [-1.005]
    with pytest.raises(ValueError, match=r"schemas\.enable=true"):
        Reader(FieldSettings("connect", value="fixed"), None, False)(payload)


@pytest.mark.parametrize(("unit", "seconds"), [(None, 1.7), ("s", 1.7e9)])
def test_line_protocol_counts_nanoseconds_unless_told_otherwise(unit, seconds):
    read = Reader(FieldSettings("influx", time_unit=unit), None, False)
    assert read(b"room t=1 1700000000").times == pytest.approx([seconds])
