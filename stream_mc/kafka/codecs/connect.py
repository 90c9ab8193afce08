"""What Kafka Connect's JsonConverter writes: `{"schema": …, "payload": …}`, or the payload."""

import base64
from decimal import Decimal
from typing import Any

from stream_mc.kafka.codecs.json import Json

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_ENVELOPE = {"schema", "payload"}


class Connect(Json):
    def value(self, payload: bytes) -> Any:
        body = super().value(payload)
        if type(body) is not dict or body.keys() != _ENVELOPE:
            return body
        if _DECIMAL.encode() not in payload:
            return body["payload"]
        try:
            return _with_decimals(body["schema"], body["payload"])
        except (ArithmeticError, AttributeError, LookupError, TypeError):
            raise ValueError("the payload does not fit its schema") from None

    def key(self, payload: bytes) -> Any:
        try:
            return self.value(payload) if payload.startswith((b"{", b'"')) else payload
        except ValueError:
            return payload


def _with_decimals(schema: dict[str, Any], value: Any) -> Any:
    """A decimal, as from a database's NUMERIC, is its digits as a binary integer in base64."""
    if schema.get("name") == _DECIMAL and type(value) is str:
        digits = int.from_bytes(base64.b64decode(value, validate=True), signed=True)
        return float(Decimal(f"{digits}e{-int(schema['parameters']['scale'])}"))
    if schema["type"] == "struct" and value:
        parts = {part["field"]: part for part in schema["fields"]}
        return {name: _with_decimals(parts[name], item) for name, item in value.items()}
    if schema["type"] == "array" and value:
        return [_with_decimals(schema["items"], item) for item in value]
    return value
