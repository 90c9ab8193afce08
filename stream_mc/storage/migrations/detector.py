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


_KIND_OF_MEASURE = np.array([2, 2, 5, 4, 6, 6, 7, 8, 9, 9, 1, 0, 6, 10, 3])
_MEASURE_OF_KIND = [11, 10, _VALUE, _VALUE, 3, 2, 5, 6, _VALUE, _VALUE]
"""The last two kinds are rehearsed, and the cycle's range comes from its chart."""


def _to_neighbours(old: Snapshot) -> Snapshot:
    """Version 2 counted binned shapes, and now the nearest earlier one is sought.

    Ranges, charts, relations, cycles, memories and episodes go on. In the place of the counts
    comes a `rehearsal`, the last samples, from which the detector learns shapes when it opens.
    """
    state, was, n = unpack(old.arrays["state"]), old.arrays["watches"], len(old.arrays["watches"])
    pasts = old.arrays["pasts"]
    expect(pasts.shape == (n, 64, 20), "pasts has the wrong shape")

    def blank(kind: type, *shape: int) -> Any:
        return np.zeros((n, *shape), kind)

    def ring(part: int, size: int) -> Any:
        """The old ring turned with the samples that were learned, and the new one with all."""
        back = (was["samples"][:, None] - 1 - np.arange(size)) % size
        return np.take_along_axis(pasts[..., part], (was["learned"][:, None] - 1 - back) % 64, 1)

    def ago(lag: int) -> Any:
        return pasts[np.arange(n), (was["learned"] - lag) % 64, _VALUE]

    def chart(own: Any) -> dict[str, Any]:
        names = "count", "last", "mean", "baseline", "spread", "noise", "tolerance"
        return {name: own[name] for name in names} | {"is_shifted": own["shifted"]}

    search = {name: blank(float, 2) for name in ("high", "smooth", "distance")}
    search |= {"lag": blank(int, 2)} | {
        name: blank(float, 2) for name in ("usual", "spread", "height")
    }
    ranges = _ranges_of_kinds(was, old.arrays["ranges"])
    watch = {name: was[name] for name in ("number", "samples")} | {
        "age": was["samples"],
        "recent": {
            "last": ago(1),
            "before": ago(2),
            "tame": ring(12, 64),
            "medians": ring(1, 16),
            "change": ago(1) - ago(2),
            "noise": blank(float),
        },
        "values": blank(float, 8),
        "variety": blank(int),
        **{name: was[name] for name in ("resolution", "gap", "repeats", "rest", "rests")},
        "is_stuck": blank(int),
        "is_torn": (was["gap"] > 0).astype(np.int64),
        "muted": np.minimum(was["muted"], 64),
        "waiting": blank(float, 64, 10) + np.nan,
        "ranges": ranges,
        "level": chart(was["level"]),
        "unrelated": chart(was["unrelated"]),
        "relation": was["relation"],
        "searches": {"unit": blank(float)}
        | {name: blank(int) for name in ("turn", "age", "lost", "tile")}
        | {"scales": _pack_table(search)},
        "clock": was["clock"],
        "repeated": blank(int),
        **{name: was[name] for name in ("period", "next_search", "leader")},
        **_episodes(was, int(state["samples"][0] + state["missing"][0])),
        "lows_before": blank(float, 10) - np.inf,
        "highs_before": blank(float, 10) + np.inf,
        "astray": blank(float),
    }
    arrays = {name: old.arrays[name] for name in ("memories", "products")} | {
        "state": pack(state | _zeros("is_stopped")),
        "watches": pack(watch),
        "rehearsal": _last_samples(was, old.arrays["memories"], pasts),
    }
    return replace(old, arrays=arrays)


def _pack_table(fields: dict[str, Any]) -> Any:
    """Records with two axes, from fields that begin with those."""
    rows, columns = next(iter(fields.values())).shape[:2]
    flat = {name: own.reshape(rows * columns, *own.shape[2:]) for name, own in fields.items()}
    return pack(flat).reshape(rows, columns)


def _ranges_of_kinds(was: Any, old: Any) -> Any:
    ranges = old[:, _MEASURE_OF_KIND]
    for low, high in ("low", "high"), ("lows", "highs"):
        ranges[high][:, 4] = np.maximum(ranges[high][:, 4], -ranges[low][:, 4])  # it had a sign
        for edge in low, high:  # a mean of 16 medians lies between those of 16 and of 4 samples
            ranges[edge][:, 6] = ranges[edge][:, 6] / 2 + old[edge][:, 4] / 2
    ranges["width"][:, 4] = ranges["high"][:, 4]
    ranges["width"][:, 6] = ranges["high"][:, 6] - ranges["low"][:, 6]
    cycle = was["untimely"]
    reach = cycle["tolerance"] + 3 * cycle["noise"]
    for sign, edge in (-1, "low"), (1, "high"):
        ranges[edge][:, 3] = cycle["baseline"] + sign * reach
        ranges[f"{edge}s"][:, 3] = ranges[edge][:, 3, None]
    ranges["width"][:, 3] = 2 * reach
    ages = np.tile(np.maximum(was["learned"] - 128, 0)[:, None], 10)
    ages[:, :3] += 64 * (ages[:, :3] > 0)
    ages[:, 3] = cycle["count"]
    fields = {name: ranges[name] for name in ("low", "high", "width")} | {"age": ages}
    fields |= {name: np.tile(was[name][:, None], 10) for name in ("block", "length", "filled")}
    return _pack_table(fields | {name: ranges[name] for name in ("lows", "highs")})


def _episodes(was: Any, position: int) -> dict[str, Any]:
    """When the strongest evidence came was not kept, so it is said to be at the start."""
    episode, found, is_member = was["episode"], was["finding"], was["leader"] != _NOTHING
    own, kinds = episode[was["leader"]], _KIND_OF_MEASURE[found["measure"]]
    calm = np.clip(64 - (own["until"] - position), 0, 64)
    restless = np.bincount(was["leader"][is_member & (calm < 64)], minlength=len(was))
    finding = {"kind": kinds, "position": own["start"] * is_member, "lag": 0 * kinds}
    finding["excess"] = found["excess"]
    for name in "seen", "low", "high":
        finding[name] = np.where(kinds == 8, np.log2(abs(found[name]) + 1e-300), found[name])
    return {
        "episode": {
            "start": episode["start"],
            "last": episode["last"],
            "restless": restless,
            "peak": 1 - 1 / (1 + episode["peak"]),
            "is_accepted": 0 * restless,
        },
        "calm": calm,
        "lasted": 0 * calm,
        "settled": 0 * calm,
        "first": finding,
        "worst": finding,
    }


def _last_samples(was: Any, memories: Any, pasts: Any) -> Any:
    """From each channel's memory or, if that is shorter, its ring. NaN pads them to one length."""
    capacity = (memories.shape[1] - 10) * 2 // 3
    length = max(min(int(was["clock"].max(initial=0)), capacity), 64)
    last = np.full((len(was), length), np.nan)
    for c, (clock, learned) in enumerate(was[["clock", "learned"]].tolist()):
        ring, count = (memories[c, :capacity], clock) if clock >= 64 else (pasts[c, :, 0], learned)
        kept = ring[np.arange(max(count - len(ring), 0), count) % len(ring)]
        last[c, length - len(kept) :] = kept
    return last


STEPS = (_to_channels, _to_neighbours)
