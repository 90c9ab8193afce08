"""Messages as a batch for the engine, and its results as an output message for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

import msgspec
import numpy as np

from stream_mc._common.arrays import Floats, Ints
from stream_mc.kafka.alarms import Alarm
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

    @property
    def samples(self) -> int:
        return len(self.value)


class ChannelAnswer(msgspec.Struct, gc=False):
    samples_seen: int
    value: list[Any]
    prediction: list[Any]
    lower: list[float]
    upper: list[float]
    surprise: list[float]
    late: list[bool]
    forecast: Ahead


class JointAnswer(msgspec.Struct, gc=False, omit_defaults=True):
    """The output for a message of several values."""

    key: str
    partition: int
    offset: int
    time: Times
    channels: dict[str, ChannelAnswer]
    score: list[float] | None = None
    alarm: list[bool] | None = None
    evidence: list[str | None] | None = None
    channel: list[str | None] | None = None
    """The one most to blame for each alarm."""

    @property
    def samples(self) -> int:
        return sum(len(channel.value) for channel in self.channels.values())


@dataclass(slots=True)
class Outcome:
    """What came of a batch of records. Each offset has an answer or a refusal."""

    answers: dict[int, tuple[bytes, Answer | JointAnswer]] = field(default_factory=dict)
    """With the key."""
    refusals: dict[int, str] = field(default_factory=dict)
    alarms: list[tuple[bytes, Alarm]] = field(default_factory=list)
    rounds: list[tuple[list[bytes], list[int], Results]] = field(default_factory=list)
    """The same answers as arrays, for scoring, with the keys and the row where each stops."""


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


def _column(lists: list[Times], lengths: list[int]) -> Floats:
    filled = (given or [math.nan] * n for given, n in zip(lists, lengths, strict=True))
    return np.fromiter(chain.from_iterable(filled), np.float64)


def add_answers(
    outcome: Outcome, done: Round[bytes, Any], messages: Sequence[Message], partition: int
) -> None:
    outcome.rounds.append(
        ([g.key for g in done.groups], [g.rows.stop for g in done.groups], done.results)
    )
    if messages[0].channels:
        _add_joint_answers(outcome, done, messages, partition)
        return
    made = done.results.predictions(0)
    point, lower, upper, surprise, late = _columns(done.results, 0)
    watched = [c.tolist() for c in (made.score, made.alarm, made.evidence) if c is not None]
    forecasts = _forecasts(done.results, 0)
    each = zip(done.results.ends, done.results.seen[0].tolist(), forecasts, strict=True)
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


def _add_joint_answers(
    outcome: Outcome, done: Round[bytes, Any], messages: Sequence[Message], partition: int
) -> None:
    """Each has the channels that its message had."""
    results, names = done.results, done.results.batch.channels
    made = {
        name: (
            results.seen[c].tolist(),
            [results.batch.values[c].tolist(), *_columns(results, c)],
            _forecasts(results, c),
        )
        for c, name in enumerate(names)
    }
    watched = _blame(results) if results.has_alarms else []
    in_order = (messages[i] for group in done.groups for i in group.messages)
    for m, (message, stop) in enumerate(zip(in_order, results.ends, strict=True)):
        rows, channels = slice(stop - len(message), stop), {}
        for name in message.channels:
            seen, columns, forecasts = made[name]
            value, point, lower, upper, surprise, late = (column[rows] for column in columns)
            channels[name] = ChannelAnswer(
                seen[m], value, point, lower, upper, surprise, late, forecasts[m]
            )
        key = message.key.decode(errors="backslashreplace")
        alarms = (column[rows] for column in watched)
        answer = JointAnswer(
            key, partition, message.offset, message.times or None, channels, *alarms
        )
        outcome.answers[message.offset] = message.key, answer


def _columns(results: Results, channel: int) -> list[list[Any]]:
    made = results.predictions(channel)
    return [c.tolist() for c in (made.point, made.lower, made.upper, made.surprise, made.late)]


def _forecasts(results: Results, channel: int) -> list[Ahead]:
    coming = results.forecasts(channel)
    times = [None if math.isnan(own[0]) else own for own in coming.times.tolist()]
    return list(
        map(Ahead, times, *(c.tolist() for c in (coming.point, coming.lower, coming.upper)))
    )


def _blame(results: Results) -> list[list[Any]]:
    """Each row's score, alarm, evidence and channel."""
    raised = results.evidence.astype(bool)
    alarm, blamed = raised.any(axis=0), raised.argmax(axis=0)
    evidence = results.evidence[blamed, np.arange(len(blamed))]
    channel = np.array([None, *results.batch.channels], object)[alarm * (blamed + 1)]
    columns: list[Any] = [results.score[0], alarm, evidence, channel]
    return [column.tolist() for column in columns]
