"""What Prometheus answers to a range query. Any label may be a key, even one that is a number."""

from typing import Any

from stream_mc.recordings.formats.records import Records
from stream_mc.recordings.source import Source


class _Matrix(Records):
    time, signal = "1", "2"


def open_prometheus(document: Any) -> Source | None:
    match document:
        case {"data": {"resultType": "matrix", "result": [_, *_] as series}}:
            pairs = ((own["metric"], pair) for own in series for pair in own.get("values", ()))
            return _Matrix([{"metric": labels, "1": t, "2": y} for labels, (t, y) in pairs])
    return None
