"""Each example in configs/, with messages as its sender writes them and what they mean."""

import json
import math
from pathlib import Path

NOON = 1_714_564_800


def captured(name):
    return json.loads((Path(__file__).with_name("captured") / f"{name}.json").read_text("utf-8"))


TELEGRAF, CONNECT, AVRO = map(captured, ("telegraf", "connect", "avro"))
FIRST, SECOND = {"current": 1.33, "voltage": 233.1}, {"current": math.nan, "voltage": -0.05}
DISK = "disk,host=a,path=/var/my data"

MESSAGES = {
    "telegraf": [(b"a", line.encode()) for line in TELEGRAF["influx"]],
    "telegraf-json": [(b"a", line.encode()) for line in TELEGRAF["json"]],
    "connect": [(key.encode(), value.encode()) for key, value in CONNECT["messages"]],
    "avro": [tuple(map(bytes.fromhex, pair)) for pair in AVRO["messages"]],
    "zigbee2mqtt": [  # not captured
        (b"zigbee2mqtt/office/availability", b'{"state":"online"}'),
        (b"zigbee2mqtt/bridge/devices", b'[{"friendly_name":"office"}]'),
        (
            b"zigbee2mqtt/office",
            b'{"battery":97,"humidity":44.1,"last_seen":"2024-05-01T14:00:00+02:00",'
            b'"temperature":21.4}',
        ),
    ],
}


def fields(**values):
    return {f"fields.{name}": value for name, value in values.items()}


MEANINGS = {
    "telegraf": [
        ("pump,host=a", NOON, fields(current=1.33, starts=12, voltage=233.1)),
        ("mem,host=a", NOON, fields(used=8123456789, used_percent=31.9)),
        (DISK, NOON, fields(used=99123456789, used_percent=71.25)),
        ("pump,host=a", NOON + 10, fields(current=1.35, starts=12, voltage=232.8)),
    ],
    "telegraf-json": [("mem,host=a", NOON, {"": 31.9}), (DISK, NOON, {"": 71.25})],
    "connect": [("pump1", NOON, FIRST), ("north,7", NOON + 10, SECOND)],
    "avro": [("pump1", NOON, FIRST), ("pump2", NOON + 10, SECOND)],
    "zigbee2mqtt": [("zigbee2mqtt/office", NOON, {"temperature": 21.4, "humidity": 44.1})],
}
"""The key, time and values of each message that is not passed over."""
