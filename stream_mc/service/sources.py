"""How each way in is read. All lead to one partition, so a key is one stream whichever it takes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from stream_mc.config import Config
from stream_mc.config.kafka import FieldSettings, KafkaSettings
from stream_mc.messages.alarms import AlarmState
from stream_mc.messages.codecs.text import Json
from stream_mc.messages.partition import Partition
from stream_mc.messages.reader import MAX_BYTES, InputRecord, Message, Reader, required_key
from stream_mc.messages.responder import KeyState, Rules
from stream_mc.messages.state import SnapshotStore

HTTP, MQTT = "http", "mqtt"
PRECISIONS = {
    "ns": "ns",
    "n": "ns",
    "us": "us",
    "u": "us",
    "ms": "ms",
    "s": "s",
    "m": "min",
    "h": "h",
}
"""InfluxDB's names for units of time. The source of a line is its unit."""
TIME_FIELDS = "time", "last_seen", "timestamp", "Time"
"""Where devices put the time. The second is Zigbee2MQTT's, and the last Tasmota's."""

_USUAL = FieldSettings()
_LINE = re.compile(rb'(?:[^\n=\\]++|\\.?|="(?:[^"\\]++|\\.)*+"|=)++', re.DOTALL)


@dataclass(slots=True)
class Record:
    offset: int
    timestamp: int
    """Of its arrival, in milliseconds."""
    source: str
    key: bytes | None
    value: bytes | None
    message: Message | None = None
    """If it has been read already."""


def lines_in(body: bytes) -> list[bytes]:
    r"""Those of line protocol, without comments. A field's text may have line breaks in it.

    >>> lines_in(b'# hello\na v=1\r\n\nb s="x\ny",v=2')
    [b'a v=1', b'b s="x\ny",v=2']
    """
    lines = map(bytes.strip, _LINE.findall(body) if b'="' in body else body.split(b"\n"))
    return [line for line in lines if line and not line.startswith(b"#")]


class ServicePartition(Partition):
    is_mixed = True

    def __init__(self, config: Config, snapshots: SnapshotStore) -> None:
        """Of `[kafka]`, it takes only what says how messages are read and how keys are kept."""
        own = config.kafka
        if own.fields.format == "avro":
            raise ValueError("the service reads JSON and line protocol, and no Avro")
        kafka = KafkaSettings(max_keys=own.max_keys, silence=own.silence, fields=own.fields)
        super().__init__(replace(config, kafka=kafka), 0, 1, 0, snapshots)
        self.wanted_rules = self.rules

    def read(self, record: Record) -> Message:
        """Any thread may call this. The record keeps its message."""
        if record.message is not None:
            return record.message
        source, is_object = record.source, False
        time = self.rules.fields.time
        if source == MQTT and self._guesses and record.value and len(record.value) <= MAX_BYTES:
            body = Json().value(record.value)
            if type(body) is dict and "plan" not in body:
                is_object = "value" not in body and "values" not in body
                named = (name for name in TIME_FIELDS if name in body)
                time = next(named, time) if time == _USUAL.time else time
        message = self._reader_for(source, is_object, time).read(record)
        if not message.is_tick:
            required_key(message)
        record.message = message
        return message

    def _read(self, record: InputRecord) -> Message:
        assert isinstance(record, Record)
        return self.read(record)

    def _adopt(self, rules: Rules, ledger: AlarmState) -> None:
        super()._adopt(rules, ledger)
        self._guesses = (rules.fields.format, rules.fields.value, rules.fields.values) == (
            _USUAL.format,
            _USUAL.value,
            _USUAL.values,
        )
        self._reader_for: Callable[[str, bool, str], Reader] = cache(self._make_reader)

    def _make_reader(self, source: str, is_object: bool, time: str) -> Reader:
        """The settings are for the sources of their own format. An address names its key."""
        fields, are_lines = self.rules.fields, self.rules.fields.format == "influx"
        if source == HTTP:
            fields = _USUAL if are_lines else replace(fields, key="")
        elif source == MQTT:
            fields = replace(fields, value="*" if is_object else fields.value, time=time)
        else:
            fields = replace(fields if are_lines else FieldSettings("influx"), time_unit=source)
        reader = Reader.of(fields, self._config)
        reader.stamps |= fields.format == "influx"  # as InfluxDB does
        return reader

    def _new(self, key: bytes) -> KeyState:
        """Any key may be asked for any horizon, which needs an even grid in time."""
        state = super()._new(key)
        state.stream.clock.keep_time()
        return state
