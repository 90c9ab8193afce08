"""Reading a message's bytes as samples. Whatever is wrong with one is a ValueError."""

import json
import math
import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import msgspec

from stream_mc.config.kafka import FieldSettings
from stream_mc.config.recording import unit_seconds
from stream_mc.recordings.times import parse_time

MAX_BYTES = 2**20
MAX_SAMPLES = 10_000
MAX_INPUTS = 63
MAX_DEPTH = 100
MAX_NAME = 256
"""The bytes in a key, a label or the name of an input."""

_ABSENT: Any = object()
_TEXT_OR_BRACKET = re.compile(rb'"(?:\\.|[^"\\])*+"?|([][{}])', re.DOTALL)


@dataclass(slots=True)
class Message:
    values: list[Any]
    """Floats with NaN for a missing sample or, for a classifier, labels with None."""
    times: list[float] | None = None
    inputs: dict[str, list[Any]] | None = None
    """Each has a value for every sample, or one for all."""
    key: bytes = b""
    offset: int = 0
    """The reader knows only a key field. The partition settles the key, and adds the offset."""
    utc_offsets: list[float] | None = field(default=None, compare=False, repr=False)
    """For each of `times`, in seconds. NaN where it had no zone."""


class Reader:
    """
    >>> read = Reader(FieldSettings(values="ecg.mV"), step=0.5, labels=False)
    >>> read(b'{"ecg": {"mV": [1, null]}, "time": 7}')
    Message(values=[1.0, nan], times=[7.0, 7.5], inputs=None, key=b'', offset=0)
    """

    def __init__(self, fields: FieldSettings, step: float | None, labels: bool) -> None:
        self._fields, self._step, self._labels = fields, step, labels
        self._unit = unit_seconds(fields.time_unit) if fields.time_unit else None
        self._sample: Callable[[Any], Any] = _label if labels else _number

    def __call__(self, payload: bytes | None) -> Message:
        body = None if payload is None else _decode(payload)
        if type(body) is not dict:
            if self._fields.key:
                raise ValueError(f"the message has no field {self._fields.key!r}")
            return Message(self._samples(body))

        value = _find(body, self._fields.value)
        if value is _ABSENT or value is None:
            block = _find(body, self._fields.values)
            value = value if block is _ABSENT else block
        if value is _ABSENT:
            names = f"{self._fields.value!r} or {self._fields.values!r}"
            raise ValueError(f"the message has no field {names}")
        values = self._samples(value)
        n = len(values)
        times, zones = self._times(body, n)
        return Message(values, times, self._inputs(body, n), self._key(body), utc_offsets=zones)

    def _samples(self, given: Any) -> list[Any]:
        if type(given) is not list:
            return [self._sample(given)]
        if not 0 < len(given) <= MAX_SAMPLES:
            raise ValueError(f"a block holds 1 to {MAX_SAMPLES:,} samples, not {len(given):,}")
        if not self._labels:
            with suppress(TypeError, OverflowError):
                if math.isfinite(sum(given)):  # so each is a finite number, as is usual
                    return list(map(float, given))
        return list(map(self._sample, given))

    def _times(self, body: dict[str, Any], n: int) -> tuple[Any, Any]:
        """The times, and their UTC offsets."""
        given = _find(body, self._fields.time)
        if given is _ABSENT or given is None:
            return None, None
        if type(given) is list:
            if len(given) != n:
                raise ValueError(f"the message has {len(given)} times for {n} samples")
            times, zones = zip(*(parse_time(time, self._unit) for time in given), strict=True)
            return list(times), list(zones)
        first, zone = parse_time(given, self._unit)
        if n == 1:
            return [first], [zone]
        if not self._step:  # the other samples' times cannot be told from that of the first
            return [], []
        return [first + i * self._step for i in range(n)], [zone] * n

    def _inputs(self, body: dict[str, Any], n: int) -> dict[str, list[Any]] | None:
        where = self._fields.inputs
        if isinstance(where, str):
            given = _find(body, where)
            if given is _ABSENT or given is None:
                return None
        else:
            given = {name: found for name in where if (found := _find(body, name)) is not _ABSENT}
        if type(given) is not dict or len(given) > MAX_INPUTS:
            raise ValueError(f"{where!r} must be an object of at most {MAX_INPUTS} inputs")
        inputs = {}
        for name, value in given.items():
            _short(name, "the name of an input")
            try:
                inputs[name] = self._samples(value)
            except ValueError as error:
                raise ValueError(f"in the input {name!r}, {error}") from None
            if type(value) is list and len(value) != n:
                raise ValueError(f"the input {name!r} has {len(value)} values for {n} samples")
        return inputs or None

    def _key(self, body: dict[str, Any]) -> bytes:
        if not self._fields.key:
            return b""
        key = _find(body, self._fields.key)
        if type(key) not in (str, int) or key == "":
            raise ValueError(f"the field {self._fields.key!r} must hold a text or a whole number")
        return _short(str(key), "a key")


def _decode(payload: bytes) -> Any:
    if len(payload) > MAX_DEPTH:
        _check_size(payload)
    try:
        return msgspec.json.decode(payload)
    except ValueError:
        pass  # it may still be plain enough: `nan`, `+1`, or JSON with NaN or a byte order mark
    with suppress(ValueError):
        return float(payload)
    try:
        return json.loads(payload.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"the message is not JSON ({error})") from None


def _check_size(payload: bytes) -> None:
    """The parsers' own limit on depth depends on their caller, so a replay could disagree."""
    if len(payload) > MAX_BYTES:
        raise ValueError(f"the message is over {MAX_BYTES:,} bytes")
    if payload.count(b"[") + payload.count(b"{") > MAX_DEPTH:
        brackets = b"".join(_TEXT_OR_BRACKET.findall(payload))
        if max(accumulate((1 if b in b"[{" else -1 for b in brackets), initial=0)) > MAX_DEPTH:
            raise ValueError(f"the message is nested over {MAX_DEPTH} deep")


def _find(body: dict[str, Any], path: str) -> Any:
    """A name may itself have dots in it, so the whole path is tried first."""
    found = body.get(path, _ABSENT) if path else _ABSENT
    if found is _ABSENT and "." in path:
        outer, _, rest = path.partition(".")
        if type(inner := body.get(outer)) is dict:
            return _find(inner, rest)
    return found


def _number(given: Any) -> float:
    try:
        number = math.nan if given is None else float(given)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{reprlib.repr(given)} is not a number") from None
    return number if math.isfinite(number) else math.nan


def _label(given: Any) -> Any:
    if type(given) in (list, dict):
        raise ValueError(f"{reprlib.repr(given)} is not a label")
    _short(str(given), "a label")
    return None if type(given) is float and not math.isfinite(given) else given


def _short(text: str, what: str) -> bytes:
    encoded = text.encode()  # half a surrogate pair is a UnicodeError, and so a ValueError
    if len(encoded) > MAX_NAME:
        raise ValueError(f"{what} is over {MAX_NAME} bytes")
    return encoded
