"""One key's messages through its stream, and the output message for each.

A call into a model costs more than a sample does, so consecutive messages go in together, as a
run, wherever that gives each the answer that it would get alone.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import msgspec
import numpy as np

from stream_mc.config.stream import ForecastSettings
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.kafka.messages import Message
from stream_mc.stream import Predictions, Stream, Values
from stream_mc.stream.clock import Clock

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
    runs: list[tuple[bytes, Values, Predictions]] = field(default_factory=list)
    """The same answers as arrays, for scoring."""


class Predictor:
    def __init__(self, settings: ForecastSettings, labels: bool, partition: int) -> None:
        self._horizon, self._quantiles = settings.horizon, settings.quantiles
        self._labels, self._partition = labels, partition
        self._dtype = object if labels else np.float64

    def learn(self, stream: Stream, messages: Sequence[Message]) -> None:
        """Leave the stream as `answer` would."""
        start = 0
        for i, message in enumerate(messages):
            if message.inputs:
                if start < i:
                    self._process(stream, messages[start:i])
                if not _refusal(stream, message):
                    self._process(stream, [message])
                start = i + 1
        if start < len(messages):
            self._process(stream, messages[start:])

    def answer(self, stream: Stream, messages: list[Message], outcome: Outcome) -> None:
        for run, due in self._runs(stream, messages):
            if reason := _refusal(stream, run[0]):
                outcome.refusals[run[0].offset] = reason
            else:
                self._answer_run(stream, run, due, outcome)

    def _runs(
        self, stream: Stream, messages: list[Message]
    ) -> Iterator[tuple[list[Message], list[Times]]]:
        """Each run, with the time that is forecast after each of its messages but the last.

        Within a run, one message's forecast is the prediction of the next one's first sample.
        Inputs, a gap or a late sample would make the two differ, so such a message goes alone.
        """
        if len(messages) == 1 or self._horizon > 1:
            yield from (([message], []) for message in messages)
            return
        if not (stream.clock.step or any(message.times or message.inputs for message in messages)):
            yield messages, [None] * (len(messages) - 1)
            return
        clock = copy(stream.clock)  # runs ahead of the stream's own
        run: list[Message] = []
        due: list[Times] = []
        for message in messages:
            if message.inputs or _breaks(clock, message):
                if run:
                    yield run, due[:-1]
                yield [message], []
                clock, run, due = copy(stream.clock), [], []
            else:
                run.append(message)
                due.append(_dated(clock.upcoming(1), message, clock))
        if run:
            yield run, due[:-1]

    def _process(self, stream: Stream, run: Sequence[Message]) -> tuple[Values, Predictions]:
        """Only a message that is alone may have inputs."""
        values, times, inputs = run[0].values, run[0].times, run[0].inputs
        if len(run) > 1:
            values = []
            for message in run:
                values += message.values
            if any(message.times for message in run):
                times = [t for m in run for t in m.times or [math.nan] * len(m.values)]
        samples, columns = np.array(values, self._dtype), None
        if inputs:
            n = len(values)
            columns = {i: np.array(x, self._dtype).repeat(n // len(x)) for i, x in inputs.items()}
        when = np.array(times) if times else None
        return samples, stream.process(samples, when, columns, quantiles=self._quantiles)

    def _answer_run(
        self, stream: Stream, run: list[Message], due: list[Times], outcome: Outcome
    ) -> None:
        seen = stream.model.n_samples if due else 0
        samples, made = self._process(stream, run)
        key = run[0].key
        name = key.decode(errors="backslashreplace")
        outcome.runs.append((key, samples, made))
        point, lower, upper = made.point.tolist(), made.lower.tolist(), made.upper.tolist()
        surprise, late = made.surprise.tolist(), made.late.tolist()
        stop = 0
        for i, message in enumerate(run):
            rows = slice(stop, stop := stop + len(message.values))
            if i < len(due):
                seen += self._count_present(message.values)
                ahead = Ahead(due[i], [point[stop]], [lower[stop]], [upper[stop]])
            else:
                seen = stream.model.n_samples
                ahead = self._forecast(stream, message, seen)
            answer = Answer(
                name,
                self._partition,
                message.offset,
                seen,
                message.times or None,
                message.values,
                point[rows],
                lower[rows],
                upper[rows],
                surprise[rows],
                late[rows],
                ahead,
            )
            if made.score is not None and made.alarm is not None and made.evidence is not None:
                answer.score, answer.alarm = made.score[rows].tolist(), made.alarm[rows].tolist()
                answer.evidence = made.evidence[rows].tolist()
            outcome.answers[message.offset] = key, answer

    def _count_present(self, values: list[Any]) -> int:
        return len(values) - (values.count(None) if self._labels else sum(map(math.isnan, values)))

    def _forecast(self, stream: Stream, last: Message, seen: int) -> Ahead:
        made = stream.forecast(self._horizon, self._quantiles)
        times = _dated(made.times, last, stream.clock)
        if not seen:
            unknown = [math.nan] * self._horizon
            return Ahead(times, unknown, unknown, unknown)
        return Ahead(times, made.point.tolist(), made.lower.tolist(), made.upper.tolist())


def _dated(upcoming: Values | None, last: Message, clock: Clock) -> Times:
    """Without a step, the clock knows the times to come only after a sample that had one."""
    is_known = clock.step or (last.times and math.isfinite(last.times[-1]))
    return upcoming.tolist() if is_known and upcoming is not None else None


def _breaks(clock: Clock, message: Message) -> bool:
    """Advance over a message, and tell whether it has a gap or a late sample."""
    if message.times:
        return bool(clock.place(np.array(message.times)))
    clock.count(len(message.values))
    return False


def _refusal(stream: Stream, message: Message) -> str | None:
    """Whether the model lacks room for new inputs. A blank one is asked, so nothing changes."""
    if message.inputs and isinstance(model := stream.model, MarkovForecaster):
        return _lack_of_room(model.period, model.max_size, len({*message.inputs, *model.inputs}))
    return None


@cache
def _lack_of_room(period: int | None, max_size: float, inputs: int) -> str | None:
    try:
        MarkovForecaster(period, max_size).learn_one(0.0, dict.fromkeys(range(inputs), 0.0))
    except ValueError as error:
        return str(error)
    return None
