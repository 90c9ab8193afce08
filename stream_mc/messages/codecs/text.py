"""The formats that are text: JSON, and line protocol."""

import json
import re
from contextlib import suppress
from itertools import accumulate
from typing import Any

import msgspec
from line_protocol_parser import LineFormatError, parse_line

MAX_DEPTH = 100

_TEXT_OR_BRACKET = re.compile(rb'"(?:\\.|[^"\\])*+"?|([][{}])', re.DOTALL)
_LINE_PROTOCOL = re.compile(rb"\w\S* [^\s=]+=")


class Json:
    """JSON, and a bare number however it is written."""

    def value(self, payload: bytes) -> Any:
        if len(payload) > MAX_DEPTH:
            _check_depth(payload)
        try:
            return msgspec.json.decode(payload)
        except ValueError:
            pass  # it may still be plain enough: `nan`, `+1`, or JSON with NaN or a byte order mark
        with suppress(ValueError):
            return float(payload)
        try:
            return json.loads(payload.decode("utf-8-sig"))
        except ValueError as error:
            raise ValueError(f"the message is not JSON ({error}){_hint(payload)}") from None

    def key(self, payload: bytes) -> Any:
        return payload


def _check_depth(payload: bytes) -> None:
    """The parsers' own limit on depth depends on their caller, so a replay could disagree."""
    if payload.count(b"[") + payload.count(b"{") > MAX_DEPTH:
        brackets = b"".join(_TEXT_OR_BRACKET.findall(payload))
        if max(accumulate((1 if b in b"[{" else -1 for b in brackets), initial=0)) > MAX_DEPTH:
            raise ValueError(f"the message is nested over {MAX_DEPTH} deep")


def _hint(payload: bytes) -> str:
    if payload.startswith(b"\0"):
        return '; if it is from a schema registry\'s serializer, set format = "avro"'
    return '; if it is line protocol, set format = "influx"' * bool(_LINE_PROTOCOL.match(payload))


class Influx:
    """InfluxDB's line protocol, under the names that Telegraf gives the same metric in JSON."""

    def value(self, payload: bytes) -> Any:
        line = payload.decode().strip()  # given bytes that are not UTF-8, the parser may crash
        try:
            point = parse_line(line)
        except LineFormatError as error:
            if "\n" in line:
                raise ValueError("the message has several lines; send one a message") from None
            raise ValueError(f"the message is not line protocol ({error})") from None
        if point is None:
            raise ValueError("the message starts with a comment")
        return {
            "name": point["measurement"],
            "tags": point["tags"],
            "fields": point["fields"],
            "timestamp": point["time"],
        }

    def key(self, payload: bytes) -> Any:
        return payload
