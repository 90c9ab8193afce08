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
        memories = [models[key].last if key in models else {} for key in keys]
        for c, name in enumerate(results.batch.channels):
            lasts = [memory.get(name) for memory in memories]
            rows, *made = errors(results.batch.values[c], results.predictions(c), stops, lasts)
            for memory, last in zip(memories, lasts, strict=True):
                memory[name] = last
            with np.errstate(over="ignore"):
                totals += len(rows), *(column.sum() for column in made)
    if not np.isfinite(totals).all():  # it would stay in a counter for good
        return {}
    return dict(zip(("scored_samples", "error", "baseline_error"), totals.tolist(), strict=True))
