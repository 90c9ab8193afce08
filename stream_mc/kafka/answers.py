"""Messages as a batch for the engine, and its results as an output message for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

import msgspec
import numpy as np

from stream_mc._common.arrays import Floats
from stream_mc.kafka.messages import Message
from stream_mc.stream import Batch, Results, Values
from stream_mc.stream.engine import Round
from stream_mc.stream.kinds import Numbers

Times: TypeAlias = list[float] | None


class Ahead(msgspec.Struct, gc=False):
    time: Times
    prediction: list[Any]
    lower: list[float]
    upper: list[float]


class Answer(msgspec.Struct, gc=False, omit_defaults=True):
    """An output message. msgspec writes NaN and infinity as null."""

    key: str
    partition: int
    offset: int
    samples_seen: int
    time: Times
    value: list[Any]
    prediction: list[Any]
    lower: list[float]
    upper: list[float]
    surprise: list[float]
    late: list[bool]
    forecast: Ahead
    score: list[float] | None = None
    alarm: list[bool] | None = None
    evidence: list[str | None] | None = None


@dataclass(slots=True)
class Outcome:
    """What came of a batch of records. Each offset has an answer or a refusal."""

    answers: dict[int, tuple[bytes, Answer]] = field(default_factory=dict)
    """With the key."""
    refusals: dict[int, str] = field(default_factory=dict)
    rounds: list[tuple[list[bytes], list[int], Results]] = field(default_factory=list)
    """The same answers as arrays, for scoring, with the keys and the row where each stops."""


def batch_of(messages: Sequence[Message], kind: Numbers) -> Batch:
    lengths = [len(message.values) for message in messages]
    ends, n = np.cumsum(lengths), sum(lengths)
    values: Values = np.fromiter(chain.from_iterable(m.values for m in messages), kind.dtype, n)
    batch = Batch(values[None], keys=[message.key for message in messages], ends=ends)
    if any(message.times for message in messages):
        batch.times = _column([message.times for message in messages], lengths)
        batch.offsets = _column([message.utc_offsets for message in messages], lengths)
    inputs: dict[str, Values] = {}
    for message, end in zip(messages, ends.tolist(), strict=True):
        for name, given in message.inputs.items() if message.inputs else ():
            if name not in inputs:
                inputs[name] = np.full(n, kind.blank, kind.dtype)
            inputs[name][end - len(message.values) : end] = given
    batch.inputs = inputs
    return batch


def _column(lists: list[Times], lengths: list[int]) -> Floats:
    filled = (given or [math.nan] * n for given, n in zip(lists, lengths, strict=True))
    return np.fromiter(chain.from_iterable(filled), np.float64)


def add_answers(
    outcome: Outcome, done: Round[bytes, Any], messages: Sequence[Message], partition: int
) -> None:
    made, coming = done.results.predictions(0), done.results.forecasts(0)
    columns = made.point, made.lower, made.upper, made.surprise, made.late
    point, lower, upper, surprise, late = (column.tolist() for column in columns)
    watched = [c.tolist() for c in (made.score, made.alarm, made.evidence) if c is not None]
    times = [None if math.isnan(own[0]) else own for own in coming.times.tolist()]
    forecasts = map(Ahead, times, *(c.tolist() for c in (coming.point, coming.lower, coming.upper)))
    each = zip(done.results.ends, done.results.seen[0].tolist(), forecasts, strict=True)
    outcome.rounds.append(
        ([g.key for g in done.groups], [g.rows.stop for g in done.groups], done.results)
    )
    start = 0
    for group in done.groups:
        name = group.key.decode(errors="backslashreplace")
        for i, (stop, seen, forecast) in zip(group.messages, each, strict=False):
            message, rows, start = messages[i], slice(start, stop), stop
            answer = Answer(
                name,
                partition,
                message.offset,
                seen,
                message.times or None,
                message.values,
                point[rows],
                lower[rows],
                upper[rows],
                surprise[rows],
                late[rows],
                forecast,
            )
            if watched:
                answer.score, answer.alarm, answer.evidence = (column[rows] for column in watched)
            outcome.answers[message.offset] = group.key, answer
