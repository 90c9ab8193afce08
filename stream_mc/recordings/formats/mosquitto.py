"""What `mosquitto_sub -v` prints: a topic, and a number or an object. Other lines are skipped."""

import re

from stream_mc.recordings.formats.json_lines import JsonLines
from stream_mc.recordings.formats.records import Record, parse_record

_LINE = re.compile(r"(?!\d+/\d+/)(?!#|//)([^\s,;{\"]*/[^\t,;{\"]*?|[\w$-]+(?= \{)) (\{.*\}|\S+)\s*")


class MosquittoLines(JsonLines):
    key = "topic"

    @classmethod
    def fits(cls, head: list[str]) -> bool:
        """Lines under a header, or with several numbers, are a table's."""
        found = [_LINE.fullmatch(line) for line in head if line.strip()]
        clear = [m for m in found if m and (m[2][0] == "{" or not re.search(r"\s\S*\d$", m[1]))]
        return bool(found and found[0] and len(clear) > 0.8 * len(found) and cls._records(head))

    def _parse(self, lines: list[str]) -> list[Record]:
        records = self._records(lines)
        self.skipped += sum(map(bool, lines)) - len(records)
        return records

    @classmethod
    def _records(cls, lines: list[str]) -> list[Record]:
        records = []
        for topic, payload in (own.groups() for own in map(_LINE.fullmatch, lines) if own):
            fields = parse_record(payload) or parse_record(f'{{"value": {payload}}}')
            if any(type(own) in (int, float, dict) for own in fields.values()):
                records.append({cls.key: topic} | fields | {cls.key: topic})
        return records
