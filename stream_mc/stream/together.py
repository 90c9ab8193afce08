"""Many keys' rows in one call. With a message or two a key, calls would cost more than samples."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stream_mc.estimators.many import replay_many
from stream_mc.stream.batch import Results
from stream_mc.stream.channel import Channel
from stream_mc.stream.kinds import NUMBERS

Stretch = tuple[Sequence[Channel], range]
"""A key's channels, and its last rows in a batch: without a gap or a late row."""


def suits(work: Results) -> bool:
    """Whether the batch is messages of numbers, which ask for nothing but forecasts."""
    return bool(work.ends) and work.kind is NUMBERS and not (work.batch.inputs or work.limits)


def learn_together(work: Results, stretches: Sequence[Stretch]) -> None:
    """What `Channel.learn` does with each stretch. They are in the order of their rows."""
    ends, calls = np.array(work.ends), stretches
    if work.horizon > 1:
        calls = [(own, part) for own, rows in stretches for part in _by_message(work, rows)]
    spans = [slice(rows.start, rows.stop) for _, rows in calls]
    starts, stops = np.array([(span.start, span.stop) for span in spans]).T
    marks = np.zeros(len(work.batch) + 1, np.int64)
    marks[starts] += 1
    marks[stops] -= 1
    is_taken = marks.cumsum()[:-1] > 0
    messages, lasts = np.flatnonzero(is_taken[ends - 1]), ends.searchsorted(stops)
    call_of = stops.searchsorted(ends[messages])
    for c, values in enumerate(work.batch.values):
        models = [channels[c].model for channels, _ in calls]
        made = replay_many(models, values, spans, work.interval, work.horizon)
        np.copyto(work.table[:, c], made.near, where=is_taken)
        work.coming[:, c, lasts] = made.ahead
        work.seen[c, messages], work.until[c, messages] = made.seen[call_of], stops[call_of]


def _by_message(work: Results, rows: range) -> list[range]:
    cuts = [rows.start, *work.ends[work.ending_in(rows)]]
    return [range(start, stop) for start, stop in pairwise(cuts)]
