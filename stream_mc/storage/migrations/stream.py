"""The migrations of `Stream`, and of the `Streams` that a file holds."""

from dataclasses import replace

import numpy as np

from stream_mc.storage.migrations.records import pack
from stream_mc.storage.snapshot import Snapshot


def _to_channels(old: Snapshot) -> Snapshot:
    """Version 1 had one model, and a clock that could not infer a step. Its place becomes 0."""
    was, parts = old.fields["clock"], dict(old.parts)
    clock = {name: was[name] for name in ("missed", "late", "irregular")} | {
        "step": was["step"] or 0.0,
        "is_given": was["step"] is not None,
        "period": was["period"] if was["period"] > 1 else 0,
        "tick": 0,
    }
    if was["origin"] is not None:
        clock |= dict.fromkeys(
            ["latest", "reached", "previous_sample", "previous_row"], was["latest"]
        )
        clock |= {"has_begun": True, "has_sample": True, "origin": was["origin"]}
        pace = (was["latest"] - was["origin"]) / max(was["tick"], 1)
        clock |= {"base": -was["tick"], "pace": max(pace, 0.0)}
    no = np.zeros(1, np.bool_)
    cursors = pack({"tick": np.zeros(1, np.int64), "is_blank": no, "blanks_yield": no})
    parts["0"] = parts.pop("model")
    fields = {
        "channels": [(old.fields.get("name", ""), old.fields["unit"])],
        "clock": clock,
        "marks": [],
        **{name: old.fields[name] for name in ("rate", "known_ahead")},
    }
    arrays = {"cursors": cursors, "recent 0": np.empty(0)}
    return replace(old, fields=fields, arrays=arrays, parts=parts)


def _to_named_channels(old: Snapshot) -> Snapshot:
    """Version 1 had a stream for each channel, under the channel's name."""
    named = (replace(part, fields=part.fields | {"name": name}) for name, part in old.parts.items())
    return replace(old, parts={str(i): part for i, part in enumerate(named)})


STEPS = (_to_channels,)
FILE_STEPS = (_to_named_channels,)
