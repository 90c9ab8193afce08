"""The migrations of `MarkovAnomalyDetector`."""

from dataclasses import replace
from typing import Any

import numpy as np

from stream_mc.storage.migrations.records import pack, unpack
from stream_mc.storage.snapshot import Snapshot, expect

_NOTHING = -1
_VALUE = 0
"""The place of the sample among a moment's measures, and of its range among the ranges."""


def _zeros(whole: str = "", real: str = "") -> dict[str, Any]:
    """Fields for one record, named by words."""
    counts = {name: np.zeros(1, np.int64) for name in whole.split()}
    return counts | {name: np.zeros(1) for name in real.split()}


def _to_channels(old: Snapshot) -> Snapshot:
    """The one signal becomes the one channel, with its ranges, its counts and its recent samples.

    The charts and the memory for cycles start empty. An open episode goes on. Its start was not
    kept, so it is said to start at its latest evidence.
    """
    watch, ranges = unpack(old.arrays["state"]), unpack(old.arrays["ranges"])
    past = old.arrays["past"]
    expect(len(watch["samples"]) == 1 and past.shape == (64, 20), "state has the wrong shape")
    position, calm = watch["samples"] + watch["missing"], watch.pop("episode")
    leader, raised = np.where(calm > 0, 0, _NOTHING), watch.pop("raised")
    state = {
        "samples": watch["samples"],
        "missing": watch.pop("missing"),
        "alarms": watch.pop("alarms"),
        "raised": (raised != _NOTHING).astype(np.int64),
        "newest": leader,
        "window": np.array([256]),
    } | _zeros("joinable gathered")

    steps = np.abs(np.diff(np.roll(past[:, _VALUE], -watch["learned"][0])))
    watch |= _zeros("number settled rests clock", "rest longest_rest period")
    watch["resolution"] = np.array(
        [steps[steps > 0].min(initial=np.abs(past[:, _VALUE]).max() / 16)]
    )
    watch["steps"] = np.where(watch["repeats"] + 1 < watch["samples"], 8, 0)  # whether it moves
    watch["next_search"] = watch["samples"] + 512
    for chart in "level", "unrelated", "untimely":
        watch[chart] = _zeros("count shifted held", "last mean baseline spread noise tolerance")
    watch["relation"] = _zeros("size", "latest mean")
    watch["relation"] |= {"partners": np.zeros((1, 4), np.int64), "slopes": np.zeros((1, 4))}
    until = position + calm
    watch["leader"], watch["finding"] = leader, _finding(watch, past, ranges, raised[0])
    watch["episode"] = {"start": until - 65, "last": until - 65, "until": until, "peak": np.ones(1)}
    ranges["floor"] = (ranges["low"] + ranges["high"] - ranges["width"]) / 2

    arrays = {
        "watches": pack(watch),
        "pasts": past[None],
        "ranges": pack(ranges)[None],
        "memories": np.r_[np.full(192, np.nan), np.zeros(10)][None],
        "products": np.zeros((1, 1)),
    }
    counts = {name: old.arrays[name] for name in ("keys", "rows", "evicted")}
    fields = old.fields | {"channels": [old.fields["settings"]["on"]]}
    return replace(old, fields=fields, arrays={"state": pack(state)} | arrays | counts)


def _finding(
    watch: dict[str, Any], past: Any, ranges: dict[str, Any], raised: int
) -> dict[str, Any]:
    """The alarm that was just raised, or else the measure furthest out of its range in the ring."""
    seen = np.c_[past[:, :10], np.tile(np.r_[watch["repeats"], watch["gap"]], (64, 1))]
    beyond = np.maximum(seen - ranges["high"], ranges["low"] - seen)
    with np.errstate(all="ignore"):
        beyond = np.nan_to_num(beyond / np.r_[ranges["width"][:10], 0.1, 0.1])
    measure = int(beyond.max(axis=0).argmax() if raised == _NOTHING else raised)
    moment = past[beyond[:, measure].argmax()]
    expected = moment[12] - moment[measure] if measure in (2, 3) else 0.0  # a jump is from there
    found = {
        "excess": 1.0,
        "seen": expected + seen[beyond[:, measure].argmax(), measure],
        "low": expected + ranges["low"][measure],
        "high": expected + ranges["high"][measure],
    }
    return {name: np.array([value]) for name, value in (found | {"measure": measure}).items()}


STEPS = (_to_channels,)
