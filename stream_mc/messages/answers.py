"""The engine's results as an output message for each input message. See `docs/answers.md`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_mc._common.arrays import Ints
from stream_mc._common.printing import decoded
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.json_columns import Texts, lists, numbers, objects, or_null, text
from stream_mc.messages.reader import Message
from stream_mc.stream import Results
from stream_mc.stream.engine import Round


@dataclass(slots=True)
class Outcome:
    """What came of a batch of records. Each offset has an answer or a refusal."""

    answers: dict[int, tuple[bytes, bytes]] = field(default_factory=dict)
    """The stream's key, and the output message."""
    refusals: dict[int, str] = field(default_factory=dict)
    samples: int = 0
    alarms: list[tuple[bytes, Alarm]] = field(default_factory=list)
    rounds: list[tuple[list[bytes], list[int], Results]] = field(default_factory=list)
    """The same answers as arrays, for scoring, with the keys and the row where each stops."""
    unplaced: set[int] = field(default_factory=set)
    """The offsets of the messages whose key found no room."""
    has_answers: bool = True
    """Writing them is a third of the work, and is spared if nobody will read them."""

    def add(self, done: Round[bytes, Any], messages: Sequence[Message], partition: int) -> None:
        """`messages` are the round's, in the order of its rows."""
        keys, stops = [g.key for g in done.groups], [g.rows.stop for g in done.groups]
        self.rounds.append((keys, stops, done.results))
        self.samples += sum([len(message.values) for message in messages])
        for group in done.groups:
            if not group.state:
                self.unplaced.update(messages[m].offset for m in group.messages)
        if self.has_answers:
            answers = _answers(done.results, messages, partition)
            for message, answer in zip(messages, answers, strict=True):
                self.answers[message.offset] = message.key, answer

    def acknowledge(self, message: Message, partition: int, **said: object) -> None:
        """Answer a message that has no sample."""
        fields = {"key": decoded(message.key), "partition": partition, "offset": message.offset}
        self.answers[message.offset] = message.key, text(fields | said)


def _answers(results: Results, messages: Sequence[Message], partition: int) -> Texts:
    ends, keys = np.array(results.ends), [message.key for message in messages]
    names = {key: text(decoded(key)) for key in set(keys)}
    fields = {
        "key": [names[key] for key in keys],
        "partition": [text(partition)] * len(messages),
        "offset": numbers(np.array([message.offset for message in messages])),
    }
    times, due = [b"null"] * len(messages), _due(results)
    if results.batch.times is not None:
        times = or_null(lists(results.batch.times, ends), [m.times for m in messages])
    is_joint = bool(messages[0].channels)
    if is_joint:
        fields |= {"time": times, "channels": _channels(results, ends, due, messages)}
    else:
        own = _channel(results, 0, ends, due)
        fields |= {"samples_seen": own["samples_seen"], "time": times} | own
    if results.has_alarms:
        fields |= _alarms(results, ends, is_joint)
    return objects(fields)


def _due(results: Results) -> Texts:
    """The times of each message's forecast."""
    are_known = ~np.isnan(results.due[results.slots[results.origins]])
    if not are_known.any():
        return [b"null"] * len(are_known)
    return or_null(lists(results.forecasts(0).times, results.widths.cumsum()), are_known.tolist())


def _channel(results: Results, c: int, ends: Ints, due: Texts) -> dict[str, Texts]:
    made, coming = results.predictions(c), results.forecasts(c)
    ahead = {
        "prediction": coming.point,
        "lower": coming.lower,
        "upper": coming.upper,
        "chance": coming.chance,
    }
    stops = results.widths.cumsum()
    tables = {name: lists(table, stops) for name, table in ahead.items() if table is not None}
    return {
        "samples_seen": numbers(results.seen[c]),
        "value": lists(results.batch.values[c], ends),
        "prediction": lists(made.point, ends),
        "lower": lists(made.lower, ends),
        "upper": lists(made.upper, ends),
        "surprise": lists(made.surprise, ends),
        "late": lists(made.late, ends),
        "forecast": objects({"time": due} | tables),
    }


def _channels(results: Results, ends: Ints, due: Texts, messages: Sequence[Message]) -> Texts:
    """Each answer has the channels that its message had."""
    members = {}
    for c, name in enumerate(results.batch.channels):
        label = text(name) + b":"
        members[name] = [label + own for own in objects(_channel(results, c, ends, due))]
    return [
        b"{%b}" % b",".join([members[name][m] for name in message.channels])
        for m, message in enumerate(messages)
    ]


def _alarms(results: Results, ends: Ints, is_joint: bool) -> dict[str, Texts]:
    raised = results.evidence.astype(bool)
    alarm, blamed = raised.any(axis=0), raised.argmax(axis=0)
    evidence = results.evidence[blamed, np.arange(len(blamed))]
    columns: dict[str, Any] = {"score": results.score[0], "alarm": alarm, "evidence": evidence}
    if is_joint:
        columns["channel"] = np.array([None, *results.batch.channels], object)[alarm * (blamed + 1)]
    return {name: lists(column, ends) for name, column in columns.items()}
