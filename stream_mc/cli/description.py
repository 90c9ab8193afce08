"""The facts about any saved model, as plain data."""

import math
from typing import Any

import numpy as np
from scipy import special

from stream_mc.estimators.binned import BinnedMarkovForecaster, Transitions
from stream_mc.estimators.classifier import MarkovClassifier
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.estimators.regressor import MarkovRegressor
from stream_mc.reduction.frozen import FrozenForecaster
from stream_mc.storage import migrations
from stream_mc.stream import Stream

COMMONEST = 5


def describe(saved: Any) -> dict[str, Any]:
    """Describe a model, or each channel of a list of streams."""
    if isinstance(saved, list):
        return {
            "streams": {
                own.name: _channel(stream, c)
                for stream in saved
                for c, own in enumerate(stream.channels)
            }
        }
    return {
        "kind": type(saved).__name__,
        "algorithm": migrations.version(type(saved).__name__),
        "memory_bytes": saved.nbytes,
        "settings": saved.snapshot().fields.get("settings", {}),
        "counters": getattr(saved, "counters", None) or {"samples": saved.n_samples},
    } | _contents(saved)


def _channel(stream: Stream, c: int) -> dict[str, Any]:
    stream.expect_seasons(c)
    channel = stream.channels[c]
    state, counters = stream.clock.state, stream.clock.counters
    time = {
        "step_seconds": stream.clock.step,
        "latest_seconds": float(state["latest"] - state["offset"]) if state["has_begun"] else None,
        "left_out_by_gaps": counters.pop("missed"),
    }
    alarms = {"detector": describe(stream.detector)} if stream.detector else {}
    recorded = {"unit": channel.unit, "rate_hz": stream.rate, "clock": time | counters}
    return describe(channel.model) | recorded | alarms


def _contents(model: Any) -> dict[str, Any]:
    if isinstance(model, MarkovForecaster):
        added = dict.fromkeys(model.inputs) | model.effect_ranges()
        ranges = {
            str(name): own and {"least": own[0], "most": own[1]} for name, own in added.items()
        }
        return {"cycles_in_samples": model.cycles} | ({"inputs_add": ranges} if ranges else {})
    if isinstance(model, MarkovRegressor):
        if model.key is None:
            return {"forecaster": describe(model.forecaster)}
        return {"models": {repr(key): describe(inner) for key, inner in model.models.items()}}
    if isinstance(model, BinnedMarkovForecaster):
        return {"chain": _chain(model.transitions(), model.order, model.centres.tolist())}
    if isinstance(model, MarkovClassifier):
        return {"chain": _chain(model.transitions(1), 1, list(map(str, model.labels)))}
    return {"states": model.n_states} if isinstance(model, FrozenForecaster) else {}


def _chain(counted: Transitions, order: int, alphabet: list[Any]) -> dict[str, Any] | None:
    """Entropies are those of the counts, with each context weighted by its visits."""
    total = counted.count.sum()
    if not total:
        return None
    by_context, by_symbol = (np.bincount(i, counted.count) for i in (counted.row, counted.symbol))

    def bits(counts: Any) -> float:
        return float(special.entr(counts / total).sum() / math.log(2))

    commonest = np.argsort(-by_symbol, kind="stable")[: min(COMMONEST, np.count_nonzero(by_symbol))]
    return {
        "order": order,
        "contexts": len(counted.vectors),
        "transitions": len(counted.count),
        "entropy_bits": bits(by_symbol),
        "entropy_rate_bits": max(bits(counted.count) - bits(by_context), 0.0),
        "commonest": [alphabet[symbol] for symbol in commonest],
        "their_shares": (by_symbol[commonest] / total).tolist(),
    }
