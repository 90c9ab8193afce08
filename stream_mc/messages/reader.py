"""Reading a message's bytes as samples. Whatever is wrong with one is a ValueError."""

import math
import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Protocol, Self

import msgspec
import numpy as np

from stream_mc.config import Config
from stream_mc.config.kafka import ARRIVAL, FieldSettings, RegistrySettings, is_wildcard
from stream_mc.config.recording import unit_seconds
from stream_mc.config.stream import ForecasterSettings
from stream_mc.messages.codecs import codec_for
from stream_mc.messages.codecs.avro import with_ids
from stream_mc.messages.commands import Command, command_in
from stream_mc.messages.fields import ABSENT, Filter, as_text, find, members, stream_key
from stream_mc.recordings.times import is_unix, parse_time
from stream_mc.stream.plan import Plan, column_of

MAX_BYTES = 2**20
MAX_SAMPLES = 10_000
MAX_INPUTS = 63
MAX_CHANNELS = 250
MAX_NAME = 256
"""The bytes in a key, a label or the name of an input or a channel."""

PASSED_OVER = "the filter passes over it"
"""The one refusal that makes no dead letter."""
NO_NUMBER = "the message has no number"
ALL_CHANNELS = ("*",)
"""Those of a tombstone, which is a missing sample of each value that its key has."""

_NO_REGISTRY = RegistrySettings()
_NUMBERS = (float, int)
_TEXTS = (str, type(None))
_decode_floats = msgspec.json.Decoder(list[float]).decode


class InputRecord(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int


@dataclass(slots=True)
class Message:
    values: list[Any]
    """Floats with NaN for a missing sample or, for a classifier, labels with None.

    Several channels follow each other, each with a value for every sample.
    """
    times: list[float] | None = None
    inputs: dict[str, list[Any]] | None = None
    """Each has a value for every sample, or one for all."""
    key: bytes = b""
    """The stream's, from the key fields or else from the message's own key."""
    offset: int = 0
    arrival: float = field(default=math.nan, compare=False, repr=False)
    """Kafka's timestamp, or when the service got it. The responder adds this and the offset."""
    utc_offsets: list[float] | None = field(default=None, compare=False, repr=False)
    """For each of `times`, in seconds. NaN where it had no zone."""
    channels: tuple[str, ...] = field(default=(), repr=False)
    """Their names, if the settings ask for several values a message."""
    follows_key: bool = field(default=True, compare=False, repr=False)
    """Every message of this stream has the same message key, and so the same partition."""
    plan: Plan | None = field(default=None, compare=False, repr=False)
    """A message that has one needs no samples."""
    command: Command | None = field(default=None, compare=False, repr=False)
    """A message that is one has none."""

    @property
    def time(self) -> float:
        """That of its last sample, or else of its arrival."""
        return self.times[-1] if self.times and abs(self.times[-1]) < 2**53 else self.arrival

    @property
    def is_tick(self) -> bool:
        """The one kind of message that is for no key."""
        return self.command is not None and self.command.name == "tick"

    @property
    def input_names(self) -> set[str]:
        return {*(self.inputs or ()), *(self.plan.tracks if self.plan else ())}

    def __len__(self) -> int:
        return len(self.values) // (len(self.channels) or 1)


class Reader:
    """
    >>> read = Reader(FieldSettings(values="ecg.mV"), step=0.5, labels=False)
    >>> read(b'{"ecg": {"mV": [1, null]}, "time": 7}', b"bed")
    Message(values=[1.0, nan], times=[7.0, 7.5], inputs=None, key=b'bed', offset=0)
    """

    @classmethod
    def of(cls, fields: FieldSettings, config: Config) -> Self:
        own = config.time.step_seconds, config.predicts_labels, config.kafka.registry
        return cls(fields, *own, isinstance(config.model, ForecasterSettings), config.kafka.topic)

    def __init__(
        self,
        fields: FieldSettings,
        step: float | None,
        labels: bool,
        registry: RegistrySettings = _NO_REGISTRY,
        takes_any_input: bool = False,
        topic: str = "",
    ) -> None:
        """Only the default forecaster `takes_any_input`, be it text or a plan."""
        self._takes_any_input = takes_any_input
        self.codec = codec_for(fields.format, registry, topic)
        self.fields = fields = fields.with_defaults()
        self._step, self._labels = step, labels
        self._unit = unit_seconds(fields.time_unit) if fields.time_unit else None
        self._sample: Callable[[Any], Any] = _label if labels else _number
        if fields.format == "connect" and not labels:
            self._sample = _number_from_connect
        self._key_paths, self._channel_paths = fields.key_paths, fields.channel_paths
        self._filter = Filter(fields.conditions) if fields.only else None
        inputs = () if isinstance(fields.inputs, str) else fields.inputs
        self._no_channels = {fields.time, *self._key_paths, *inputs}
        self._needs_key = bool(self._key_paths or self._filter)
        is_plain = fields.format == "json" and not (self._needs_key or self._channel_paths)
        self.stamps = fields.time == ARRIVAL
        """Whether a message without a time gets that of its arrival."""
        self._takes_lists = is_plain and not (labels or self.stamps)
        if labels and self._channel_paths:
            raise ValueError("labels are read from one field, and value names several")

    def parts_of(self, record: InputRecord) -> tuple[bytes | None, bytes | None]:
        """Its key and its value, as the codec takes them."""
        if self.fields.format == "avro":
            return with_ids(record.key, record.value, getattr(record, "headers", ()))
        return record.key, record.value

    def read(self, record: InputRecord) -> Message:
        key, value = self.parts_of(record)
        return self(value, key, record.timestamp / 1000)

    def __call__(
        self, payload: bytes | None, key: bytes | None = None, arrival: float = 0
    ) -> Message:
        if self._takes_lists and payload and payload[0] == 91 and len(payload) <= 2 * MAX_SAMPLES:
            try:  # "[", so very likely the cheapest kind of message: a bare block of numbers
                if values := _decode_floats(payload):
                    return Message(values, None, None, key or b"")
            except ValueError:
                pass
        own = key and self.codec.key(key)
        text = as_text(own) if self._needs_key or own is not key else ""
        if payload and (command := command_in(payload)):
            named = command.key or (None if own is key else text)
            return Message([], key=_short(named, "a key") if named else key or b"", command=command)
        if self._filter and not self._filter.takes_key(text):
            raise ValueError(PASSED_OVER)
        if payload and len(payload) > MAX_BYTES:
            raise ValueError(f"the message is over {MAX_BYTES:,} bytes")
        body = None if payload is None else self.codec.value(payload)
        if self._filter and not self._filter.takes(body, text):
            raise ValueError(PASSED_OVER)

        plan = self._plan(body["plan"]) if type(body) is dict and "plan" in body else None
        if plan and not self._has_samples(body):
            message = Message([])
        else:
            message = self._channels(body) if self._channel_paths else Message(self._values(body))
            if type(body) is dict:
                n = len(message)
                message.times, message.utc_offsets = self._times(body, n)
                message.inputs = self._inputs(body, n)
            if self.stamps and message.times is None:
                message.times, message.utc_offsets = self._from_first(arrival, 0.0, len(message))
        message.plan = plan
        if self._key_paths:
            text, message.follows_key = stream_key(body, self._key_paths, text)
            message.key = _short(text, "a key")
        else:
            message.key = (key or b"") if own is key else text.encode()
        return message

    def _has_samples(self, body: Any) -> bool:
        paths = self._channel_paths or (str(self.fields.value), self.fields.values)
        found = (
            any(
                _is_numeric(item) and name != self.fields.time for name, item in members(body, path)
            )
            if is_wildcard(path)
            else find(body, path) is not ABSENT
            for path in paths
        )
        return any(found)

    def _plan(self, given: Any) -> Plan | None:
        """A field of this name is a plan if it has a list of times."""
        if type(given) is not dict or type(times := given.get("time")) is not list:
            return None
        if not self._takes_any_input:
            raise ValueError("only the default forecaster takes a plan")
        if not 0 < len(times) <= MAX_SAMPLES:
            raise ValueError(f"a plan has 1 to {MAX_SAMPLES:,} times, not {len(times):,}")
        columns = self._columns(
            {k: own for k, own in given.items() if k != "time"}, len(times), "plan"
        )
        inputs = {k: column_of(own * (len(times) // len(own))) for k, own in columns.items()}
        times, offsets = np.array(list(map(self._time, times))).T
        if not (plan := Plan.of(times, offsets, inputs)):
            raise ValueError("the plan has no input")
        return plan

    def _values(self, body: Any) -> list[Any]:
        if type(body) is not dict:
            return self._samples(body)
        one, many = str(self.fields.value), self.fields.values
        value = find(body, one)
        if value is ABSENT or value is None:
            block = find(body, many)
            value = value if block is ABSENT else block
        if value is ABSENT:
            raise ValueError(f"the message has no field {one!r} or {many!r}{self._hint(body)}")
        return self._samples(value)

    def _channels(self, body: Any) -> Message:
        """A field that is listed and absent has missing samples."""
        if body is None:
            return Message([math.nan], channels=ALL_CHANNELS)
        found: dict[str, Any] = {}
        for path in self._channel_paths:
            if not is_wildcard(path):
                found[path] = find(body, path)
                continue
            for name, item in members(body, path):
                if _is_numeric(item) and (name := path[:-1] + name) not in self._no_channels:
                    _short(name, "the name of a value")
                    found[name] = item
        if len(found) > MAX_CHANNELS:
            raise ValueError(f"the message has {len(found):,} values, over {MAX_CHANNELS}")
        given = [item for item in found.values() if item is not ABSENT]
        if not given:
            names = " or ".join(map(repr, self._channel_paths))
            raise ValueError(f"{NO_NUMBER} in {names}{self._hint(body)}")
        n = max(len(item) if type(item) is list else 1 for item in given)
        values: list[float] = []
        for name, item in found.items():
            try:
                column = [math.nan] * n if item is ABSENT or item is None else self._samples(item)
            except ValueError as error:
                raise ValueError(f"in {name!r}, {error}") from None
            if len(column) != n:
                raise ValueError(f"{name!r} has {len(column)} samples, and another value has {n}")
            values += column
        return Message(values, channels=tuple(found))

    def _hint(self, body: Any) -> str:
        if type(body) is not dict or not body:
            return ""
        if body.keys() == {"schema", "payload"}:
            return '; if it is from Kafka Connect, set format = "connect"'
        return f"; it has {reprlib.repr(list(body))[1:-1]}"

    def _samples(self, given: Any) -> list[Any]:
        if type(given) is not list:
            return [self._sample(given)]
        if not 0 < len(given) <= MAX_SAMPLES:
            raise ValueError(f"a block holds 1 to {MAX_SAMPLES:,} samples, not {len(given):,}")
        return list(map(float if not self._labels and _are_finite(given) else self._sample, given))

    def _times(self, body: dict[str, Any], n: int) -> tuple[Any, Any]:
        """The times, and their UTC offsets."""
        given = find(body, self.fields.time)
        if given is ABSENT or given is None:
            return None, None
        if type(given) is list:
            if len(given) != n:
                raise ValueError(f"the message has {len(given)} times for {n} samples")
            is_seconds = not self._unit and _are_finite(given)
            if is_seconds and is_unix(min(given)) and is_unix(max(given)):
                return list(map(float, given)), [0.0] * n
            times, zones = zip(*map(self._time, given), strict=True)
            return list(times), list(zones)
        return self._from_first(*self._time(given), n)

    def _from_first(self, first: float, zone: float, n: int) -> tuple[list[float], list[float]]:
        if n == 1:
            return [first], [zone]
        if not self._step:  # the other samples' times cannot be told from that of the first
            return [], []
        return [first + i * self._step for i in range(n)], [zone] * n

    def _time(self, given: Any) -> tuple[float, float]:
        return parse_time(given.isoformat() if isinstance(given, date) else given, self._unit)

    def _inputs(self, body: dict[str, Any], n: int) -> dict[str, list[Any]] | None:
        where = self.fields.inputs
        if isinstance(where, str):
            given = find(body, where)
            if given is ABSENT or given is None:
                return None
        else:
            given = {name: found for name in where if (found := find(body, name)) is not ABSENT}
        return self._columns(given, n, where) or None

    def _columns(self, given: Any, n: int, where: object) -> dict[str, list[Any]]:
        if type(given) is not dict or len(given) > MAX_INPUTS:
            raise ValueError(f"{where!r} must be an object of at most {MAX_INPUTS} inputs")
        inputs = {}
        for name, value in given.items():
            _short(name, "the name of an input")
            try:
                inputs[name] = self._input(value)
            except ValueError as error:
                raise ValueError(f"in the input {name!r}, {error}") from None
            if type(value) is list and len(value) != n:
                raise ValueError(f"the input {name!r} has {len(value)} values for {n} samples")
        return inputs

    def _input(self, given: Any) -> list[Any]:
        try:
            return self._samples(given)
        except ValueError:
            texts = given if type(given) is list else [given]
            if not (self._takes_any_input and texts and all(type(own) in _TEXTS for own in texts)):
                raise
            return list(map(_label, texts))


def required_key(message: Message) -> bytes:
    if not message.key:
        raise ValueError("the message has no key; if the topic is one stream, set one_stream")
    if len(message.key) > MAX_NAME:
        raise ValueError(f"a key is over {MAX_NAME} bytes")
    return message.key


def _are_finite(block: list[Any]) -> bool:
    """Whether each is a finite number, as is usual, without a step of Python for each."""
    try:
        return math.isfinite(sum(block))
    except (ArithmeticError, TypeError, ValueError):
        return False


def _is_numeric(item: Any) -> bool:
    if type(item) is not list:
        return type(item) in _NUMBERS
    kinds = set(map(type, item)) - {type(None)}
    return bool(kinds) and kinds.issubset(_NUMBERS)


def _number(given: Any) -> float:
    try:
        number = math.nan if given is None else float(given)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{reprlib.repr(given)} is not a number") from None
    return number if math.isfinite(number) else math.nan


def _number_from_connect(given: Any) -> float:
    try:
        return _number(given)
    except ValueError as error:
        if type(given) is not str or not re.fullmatch(r"(?:[\w+/]{2}[\w+/=]{2})+", given):
            raise
        advice = "if it is a decimal, set schemas.enable=true or decimal.format=NUMERIC in Connect"
        raise ValueError(f"{error}; {advice}") from None


def _label(given: Any) -> Any:
    if given is not None and type(given) not in (str, int, float, bool):
        raise ValueError(f"{reprlib.repr(given)} is not a label")
    _short(str(given), "a label")
    return None if type(given) is float and not math.isfinite(given) else given


def _short(text: str, what: str) -> bytes:
    encoded = text.encode()  # half a surrogate pair is a UnicodeError, and so a ValueError
    if len(encoded) > MAX_NAME:
        raise ValueError(f"{what} is over {MAX_NAME} bytes")
    return encoded
