"""What Kafka Connect's JsonConverter writes, and the types that Connect and Debezium name."""

import base64
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from stream_mc.messages.codecs.text import Json

LONGEST_DECIMAL = 1024
"""In bytes. The time grows with the square of the length: minutes, for a megabyte."""

_ENVELOPE = {"schema", "payload"}


def decimal(digits: bytes | str, scale: int | str) -> float:
    """Its digits are a binary integer, which JSON has in base64.

    >>> decimal("BNI=", 2)
    12.34
    """
    binary = base64.b64decode(digits, validate=True) if isinstance(digits, str) else digits
    if len(binary) > LONGEST_DECIMAL:
        raise ValueError("the decimal is too long")
    return float(Decimal(f"{int.from_bytes(binary, signed=True)}e{-int(scale)}"))


def _fixed_decimal(value: Any, schema: dict[str, Any]) -> Any:
    """With `decimal.format=NUMERIC` it is a number already."""
    return decimal(value, schema["parameters"]["scale"]) if type(value) is str else value


def _variable_decimal(value: Any, _: object = None) -> float:
    return decimal(value["value"], value["scale"])


def _date(days: int, _: object) -> date:
    return date(1970, 1, 1) + timedelta(days)


NAMED_TYPES: dict[str, Callable[[Any, dict[str, Any]], Any]] = {
    "org.apache.kafka.connect.data.Decimal": _fixed_decimal,
    "org.apache.kafka.connect.data.Date": _date,
    "io.debezium.data.VariableScaleDecimal": _variable_decimal,
    "io.debezium.time.Date": _date,
}
"""Those whose plain values would be misread. Each function takes a value and its schema."""
_NAMES = [name.encode() for name in NAMED_TYPES]


class Connect(Json):
    """`{"schema": …, "payload": …}`, or the payload alone."""

    def value(self, payload: bytes) -> Any:
        body = super().value(payload)
        try:
            if type(body) is not dict or body.keys() != _ENVELOPE:
                return _without_schema(body) if b'"scale"' in payload else body
            if not any(name in payload for name in _NAMES):
                return body["payload"]
            return _typed(body["schema"], body["payload"])
        except (ArithmeticError, AttributeError, LookupError, TypeError):
            raise ValueError("the payload does not fit its schema") from None

    def key(self, payload: bytes) -> Any:
        try:
            return self.value(payload) if payload.startswith((b"{", b'"')) else payload
        except ValueError:
            return payload


def _typed(schema: dict[str, Any], value: Any) -> Any:
    """A map whose keys are not text is a list of pairs."""
    if value is None:
        return None
    if convert := NAMED_TYPES.get(schema.get("name", "")):
        return convert(value, schema)
    if schema["type"] == "struct":
        parts = {part["field"]: part for part in schema["fields"]}
        return {name: _typed(parts[name], item) for name, item in value.items()}
    if schema["type"] == "map":
        return {str(key): _typed(schema["values"], item) for key, item in dict(value).items()}
    return [_typed(schema["items"], item) for item in value] if schema["type"] == "array" else value


def _without_schema(value: Any) -> Any:
    """Debezium's decimal of any scale shows what it is even so."""
    if type(value) is not dict:
        return value
    if {name: type(item) for name, item in value.items()} == {"scale": int, "value": str}:
        with suppress(ValueError):
            return _variable_decimal(value)
    return {name: _without_schema(item) for name, item in value.items()}
