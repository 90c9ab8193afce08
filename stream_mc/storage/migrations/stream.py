"""The migrations of `Stream`, and of the `Streams` that a file holds."""

from dataclasses import replace

import numpy as np

from stream_mc.storage.migrations.records import pack, unpack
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


def _to_even_grids(old: Snapshot) -> Snapshot:
    """Version 2 took uneven times in order, and kept recent samples beside its models' memories."""
    clock = dict(old.fields["clock"])
    step, places = clock["step"], clock.get("latest_tick", 0) - min(clock.get("base", 0), 0)
    latest = clock.get("latest", 0.0)
    clock["is_new_grid"] = clock.pop("needs_period", False)
    clock |= {"keeps_time": clock.get("cycle", 0) > 0, "learned_step": step}
    clock |= {"learned_tick": clock["tick"], "learned_time": clock.get("reached", 0.0)}
    clock["first"] = latest - places * (step or clock.get("pace", 0.0))
    cursors = unpack(old.arrays["cursors"])
    zeros = np.zeros(len(old.arrays["cursors"]))
    cursors |= dict.fromkeys(["rest", "least_change", "usual_change"], zeros)
    cursors |= {"reading": zeros + np.nan, "evidence": zeros.astype(np.int64)}
    arrays = {name: own for name, own in old.arrays.items() if not name.startswith("recent ")}
    fields = old.fields | {"clock": clock}
    fields["episode_times"] = fields.pop("marks")
    return replace(old, fields=fields, arrays=arrays | {"cursors": pack(cursors)})


def _add_plan(old: Snapshot) -> Snapshot:
    return replace(old, fields=old.fields | {"plan": {}})


def _to_marks(old: Snapshot) -> Snapshot:
    """Version 4 kept two moments for each episode. Now each position that it names has its own."""
    moments: dict[int, object] = {}
    for start, (began, latest) in old.fields["episode_times"]:
        watches = old.parts["detector"].arrays["watches"]
        episodes = watches["episode"][watches["leader"] == watches["number"]]
        moments |= dict.fromkeys(episodes["last"][episodes["start"] == start].tolist(), latest)
        moments[start] = began
    return replace(old, fields=old.fields | {"episode_times": list(moments.items())})


def _add_mute(old: Snapshot) -> Snapshot:
    return replace(old, fields=old.fields | {"muted_until": None})


def _to_named_channels(old: Snapshot) -> Snapshot:
    """Version 1 had a stream for each channel, under the channel's name."""
    named = (replace(part, fields=part.fields | {"name": name}) for name, part in old.parts.items())
    return replace(old, parts={str(i): part for i, part in enumerate(named)})


STEPS = (_to_channels, _to_even_grids, _add_plan, _to_marks, _add_mute)
FILE_STEPS = (_to_named_channels,)
