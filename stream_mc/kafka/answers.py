"""One key's messages through its stream, and the output message for each.

A call into a model costs more than a sample does, so consecutive messages go in together wherever
that gives each the answer that it would get alone.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import msgspec
import numpy as np

from stream_mc.clock import Clock
from stream_mc.config.stream import ForecastSettings
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.kafka.messages import Message
from stream_mc.stream import Predictions, Stream, Values


class Ahead(msgspec.Struct, gc=False):
    time: list[float] | None
    prediction: list[Any]
    lower: list[float]
    upper: list[float]


class Answer(msgspec.Struct, gc=False, omit_defaults=True):
    """An output message. msgspec writes NaN and infinity as null."""

    key: str
    partition: int
    offset: int
    samples_seen: int
    time: list[float] | None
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
class Answered:
    """Consecutive messages: their answers, still without key or source, and their samples."""

    answers: list[Answer]
    values: Values
    made: Predictions


class Predictor:
    def __init__(self, settings: ForecastSettings, labels: bool) -> None:
        self._horizon = settings.horizon
        self._quantiles = settings.quantiles
        self._labels = labels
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

    def answer(self, stream: Stream, messages: Sequence[Message]) -> Iterator[Answered | str]:
        """In order: runs of answers, and the reason for each message that the model refuses."""
        if len(messages) == 1 or self._horizon > 1:
            for message in messages:
                yield self._answer_alone(stream, message)
            return
        clock = replace(stream.clock)  # runs ahead of the stream's own, to find gaps
        run: list[Message] = []
        due: list[list[float] | None] = []
        for message in messages:
            upcoming = clock.upcoming(1) if run and _is_dated(run[-1], clock.step) else None
            if message.inputs or _breaks(clock, message):
                if run:
                    yield self._answer_run(stream, run, due)
                yield self._answer_alone(stream, message)
                clock, run, due = replace(stream.clock), [], []
            else:
                if run:
                    due.append(None if upcoming is None else upcoming.tolist())
                run.append(message)
        if run:
            yield self._answer_run(stream, run, due)

    def _answer_alone(self, stream: Stream, message: Message) -> Answered | str:
        return _refusal(stream, message) or self._answer_run(stream, [message], [])

    def _process(self, stream: Stream, run: Sequence[Message]) -> tuple[Values, Predictions]:
        """Only a message that is alone may have inputs."""
        values, times, inputs = run[0].values, run[0].times, run[0].inputs
        if len(run) > 1:
            values = [value for message in run for value in message.values]
            if any(message.times for message in run):
                times = [t for m in run for t in m.times or [math.nan] * len(m.values)]
        samples = np.array(values, self._dtype)
        columns = {n: np.array(x, self._dtype) for n, x in inputs.items()} if inputs else None
        when = np.array(times) if times else None
        return samples, stream.process(samples, when, columns, quantiles=self._quantiles)

    def _answer_run(
        self, stream: Stream, run: list[Message], due: list[list[float] | None]
    ) -> Answered:
        """Each message but the last forecasts the first sample of the next, which is `due` then."""
        seen = stream.model.n_samples if due else 0
        samples, made = self._process(stream, run)
        point, lower, upper = made.point.tolist(), made.lower.tolist(), made.upper.tolist()
        surprise, late = made.surprise.tolist(), made.late.tolist()
        answers, start = [], 0
        for i, message in enumerate(run):
            rows = slice(start, start := start + len(message.values))
            if i < len(due):
                seen += self._count_present(message.values)
                ahead = Ahead(due[i], [point[start]], [lower[start]], [upper[start]])
            else:
                seen = stream.model.n_samples
                ahead = self._forecast(stream, message, seen)
            source = ("", 0, 0, seen, message.times or None, message.values)
            predicted = (point[rows], lower[rows], upper[rows], surprise[rows], late[rows])
            answer = Answer(*source, *predicted, ahead)
            if made.score is not None and made.alarm is not None and made.evidence is not None:
                answer.score, answer.alarm = made.score[rows].tolist(), made.alarm[rows].tolist()
                answer.evidence = made.evidence[rows].tolist()
            answers.append(answer)
        return Answered(answers, samples, made)

    def _count_present(self, values: list[Any]) -> int:
        return len(values) - (values.count(None) if self._labels else sum(map(math.isnan, values)))

    def _forecast(self, stream: Stream, last: Message, seen: int) -> Ahead:
        made = stream.forecast(self._horizon, self._quantiles)
        times = None
        if made.times is not None and _is_dated(last, stream.clock.step):
            times = made.times.tolist()
        if not seen:
            unknown = [math.nan] * self._horizon
            return Ahead(times, unknown, unknown, unknown)
        return Ahead(times, made.point.tolist(), made.lower.tolist(), made.upper.tolist())


def _is_dated(message: Message, step: float | None) -> bool:
    """Whether the clock can tell the time of what follows this message."""
    return bool(step or (message.times and not math.isnan(message.times[-1])))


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
