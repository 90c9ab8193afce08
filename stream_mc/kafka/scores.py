"""The error of a batch's predictions, beside that of repeating each key's last value."""

from collections.abc import Mapping

import numpy as np

from stream_mc.kafka.answers import Outcome
from stream_mc.kafka.partition import Held
from stream_mc.stream import is_present


def score(outcome: Outcome, models: Mapping[bytes, Held]) -> dict[str, float]:
    """The sums that a `Tally` for each key would gain, in one pass over all the keys."""
    runs = [run for run in outcome.runs if run[0] in models]
    if not runs:
        return {}
    keys, pieces, made = zip(*runs, strict=True)
    values, point = np.concatenate(pieces), np.concatenate([run.point for run in made])
    is_label = values.dtype == object
    present = is_present(values) & ~np.concatenate([run.late for run in made])
    stops = present.cumsum()[np.cumsum([len(piece) for piece in pieces]) - 1].tolist()
    values, point = values[present], point[present]

    before, is_scored = np.roll(values, 1), np.ones(len(values), bool)
    for key, start, stop in zip(keys, [0, *stops], stops, strict=False):
        if start < stop:
            held = models[key]
            is_scored[start] = held.last is not None
            before[start], held.last = held.last, values[stop - 1]
    with np.errstate(over="ignore"):
        error, baseline = (
            float((values != guess if is_label else abs(values - guess))[is_scored].sum())
            for guess in (point, before)
        )
    if not np.isfinite(error + baseline):  # it would stay in a counter for good
        return {}
    return {"scored_samples": int(is_scored.sum()), "error": error, "baseline_error": baseline}
