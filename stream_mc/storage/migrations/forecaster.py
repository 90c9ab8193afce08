"""The migrations of `MarkovForecaster`."""

from dataclasses import replace
from typing import Any

import numpy as np

from stream_mc.storage.migrations.records import pack, unpack
from stream_mc.storage.snapshot import Snapshot

_TRIAL = np.dtype([("origin", "i8"), ("stride", "i8"), ("changes", "f8", (16,))])
_BLANK_MEMORY = np.append(np.full(96, np.nan), np.zeros(10))
_POSITIONS = ("remembered", "origin", "changed", "fresh", "full_at")


def _add_memory(old: Snapshot) -> Snapshot:
    """Version 2 remembers the past, keeps to limits, and has a second linear model.

    The memory starts out fresh, so a season serves far forecasts until it holds two periods.
    """
    state = unpack(old.arrays["state"])
    has_begun = np.minimum(state["track"]["samples"], 1)
    values = state.pop("reach")["values"]
    epoch = {
        "low": _extreme(values["low"], has_begun),
        "high": _extreme(-values["high"], has_begun),
    }
    state["limits"] = {"older": epoch, "newer": epoch}
    state["updates"] = state.pop("lessons")
    state["linear"]["information"] = state["linear"].pop("owed")
    untaught = {name: np.zeros_like(array) for name, array in state["linear"].items()}
    untaught["covariance"] += 100 * np.eye(32)
    usual_error = state["track"]["error_size"]
    state["precise"] = {"linear": untaught, "error": usual_error + 1, "guarded_error": usual_error}
    state |= dict.fromkeys(_POSITIONS, has_begun)

    inputs = unpack(old.arrays["inputs"])
    inputs["linear"]["information"] = inputs["linear"].pop("owed")
    arrays = {
        "state": pack(state),
        "inputs": pack(inputs),
        "memory": np.tile(_BLANK_MEMORY, (min(len(old.fields["inputs"]), 64) + 1, 1)),
        "trials": np.zeros(16, _TRIAL),
    }
    return replace(old, arrays=old.arrays | arrays)


def _extreme(value: Any, age: Any) -> dict[str, Any]:
    return {"value": value, "age": age, "is_away": 0 * age, "returns": 0 * age}


def _add_categories(old: Snapshot) -> Snapshot:
    """Version 2 passed over text."""
    return replace(old, fields=old.fields | {"categories": []})


STEPS = (_add_memory, _add_categories)
