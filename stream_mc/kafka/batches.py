"""Messages as a batch for the engine."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.kafka.messages import Message
from stream_mc.stream import Batch, Values
from stream_mc.stream.kinds import Numbers


def batch_of(messages: Sequence[Message], kind: Numbers, channels: Sequence[str] = ()) -> Batch:
    lengths = list(map(len, messages))
    ends, n = np.cumsum(lengths), sum(lengths)
    values: Values = np.fromiter(chain.from_iterable(m.values for m in messages), kind.dtype)
    batch = Batch(values[None], keys=[message.key for message in messages], ends=ends)
    if channels:
        batch.values, batch.channels = (
            _table(values, messages, np.array(lengths), channels),
            channels,
        )
    if any(message.times for message in messages):
        batch.times = _column([message.times for message in messages], lengths)
        batch.offsets = _column([message.utc_offsets for message in messages], lengths)
    inputs: dict[str, Values] = {}
    for message, end in zip(messages, ends.tolist(), strict=True):
        for name, given in message.inputs.items() if message.inputs else ():
            if name not in inputs:
                inputs[name] = np.full(n, kind.blank, kind.dtype)
            inputs[name][end - len(message) : end] = given
    batch.inputs = inputs
    return batch


def _table(
    values: Values, messages: Sequence[Message], lengths: Ints, channels: Sequence[str]
) -> Floats:
    """Each message's run of samples for each of its channels goes to that channel's row."""
    row_of = {name: c for c, name in enumerate(channels)}
    rows = np.array([row_of[name] for message in messages for name in message.channels])
    owners = np.arange(len(messages)).repeat([len(message.channels) for message in messages])
    runs, starts = lengths[owners], (lengths.cumsum() - lengths)[owners]
    table = np.full((len(channels), lengths.sum()), np.nan)
    shifts = starts - (runs.cumsum() - runs)
    table[rows.repeat(runs), np.arange(len(values)) + shifts.repeat(runs)] = values
    return table


def _column(lists: list[list[float] | None], lengths: list[int]) -> Floats:
    filled = (given or [math.nan] * n for given, n in zip(lists, lengths, strict=True))
    return np.fromiter(chain.from_iterable(filled), np.float64)
