"""InfluxDB's line protocol, under the names that Telegraf gives the same metric in JSON."""

from typing import Any

from line_protocol_parser import LineFormatError, parse_line


class Influx:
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
