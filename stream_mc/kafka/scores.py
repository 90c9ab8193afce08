"""The error of a batch's predictions, beside that of repeating each key's last value."""

from collections.abc import Mapping

import numpy as np

from stream_mc.kafka.answers import Outcome
from stream_mc.kafka.partition import KeyState
from stream_mc.stream.tally import errors


def score(outcome: Outcome, models: Mapping[bytes, KeyState]) -> dict[str, float]:
    """The sums that a `Tally` for each key would gain, in one pass over all the keys."""
    totals = np.zeros(3)
    for keys, stops, results in outcome.rounds:
        lasts = [models[key].last if key in models else None for key in keys]
        rows, *made = errors(results.batch.values[0], results.predictions(0), stops, lasts)
        for key, last in zip(keys, lasts, strict=True):
            if key in models:
                models[key].last = last
        with np.errstate(over="ignore"):
            totals += len(rows), *(column.sum() for column in made)
    if not np.isfinite(totals).all():  # it would stay in a counter for good
        return {}
    return dict(zip(("scored_samples", "error", "baseline_error"), totals.tolist(), strict=True))
