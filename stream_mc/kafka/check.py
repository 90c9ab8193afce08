"""`consume --check`: how the latest messages would be understood. It writes nothing to Kafka."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from kafka import TopicPartition

from stream_mc._common.printing import decoded, escaped
from stream_mc.config import Config
from stream_mc.kafka import connection, topics
from stream_mc.kafka.placement import is_at_home
from stream_mc.messages.reader import PASSED_OVER, Message, Reader, required_key
from stream_mc.messages.survey import ENOUGH, Survey
from stream_mc.recordings.times import is_unix

SHOWN = 4
"""Messages of each outcome."""
READ_SECONDS = 5
_WIDTH, _SAMPLES = 200, 4


def check(config: Config, say: Callable[[str], None]) -> bool:
    """Whether all is well."""
    settings, survey = config.kafka, Survey(config)
    reader = Reader.of(settings.fields, config)
    with connection.explained():
        source, records = _latest(config)
    if not records:
        raise ValueError(f"{source.name!r} holds no message to check")
    survey.look_at(records)
    counts, keys = dict.fromkeys(("read", "passed over", "dead letters"), 0), set()
    for record in records:
        try:
            message = reader.read(record)
            if not settings.one_stream:
                required_key(message)
                place = record.partition, source.partitions
                is_at_home(message, record.key, *place, settings.partitioner)
            keys.add(b"" if settings.one_stream else message.key)
            outcome, lines = "read", _describe(message, settings.one_stream)
        except ValueError as error:
            outcome, lines = "dead letters", [f"dead letter: {error}"]
            if str(error) == PASSED_OVER:
                outcome, lines = "passed over", [PASSED_OVER]
        counts[outcome] += 1
        if counts[outcome] <= SHOWN:
            say(f"partition {record.partition}, offset {record.offset}: {_raw(record.value)}")
            say("".join(f"  {escaped(line)}\n" for line in lines))
    outcomes = ", ".join(f"{outcome} {count:,}" for outcome, count in counts.items())
    say(f"Of the latest {len(records):,} in {source.name}: {outcomes}, keys {len(keys):,}.")
    for finding in survey.findings():
        say(f"But {escaped(finding)}.")
    return not (counts["dead letters"] or survey.findings())


def _latest(config: Config) -> tuple[topics.Topic, list[Any]]:
    """The consumer is in no group, so no worker notices it."""
    with ExitStack() as clients:
        clients.callback(connection.close, admin := connection.admin(config.kafka))
        source = topics.find_input(admin, config.kafka)
        clients.callback(connection.close, reader := connection.consumer(config.kafka))
        reader.assign(places := [TopicPartition(source.name, n) for n in source.replicas])
        firsts, ends = reader.beginning_offsets(places), reader.end_offsets(places)
        for place in places:
            reader.seek(place, max(firsts[place], ends[place] - max(ENOUGH // len(places), 2)))
        records, deadline = [], time.monotonic() + READ_SECONDS
        while time.monotonic() < deadline and any(reader.position(p) < ends[p] for p in places):
            for place, batch in reader.poll(100).items():
                records += [record for record in batch if record.offset < ends[place]]
    return source, sorted(records, key=lambda r: (r.timestamp, r.offset), reverse=True)


def _describe(message: Message, one_stream: bool) -> list[str]:
    rows = [] if one_stream else [("key", decoded(message.key))]
    if message.command:
        return [" ".join([f"the command {message.command.name}", *(f"for {k}" for _, k in rows)])]
    if message.times and message.utc_offsets:
        rows.append(("time", _moment(message.times[0], message.utc_offsets[0])))
    else:
        rows.append(("time", "none, so samples count in the order they arrive"))
    n = len(message)
    for i, name in enumerate(message.channels or ["value"]):
        rows.append((name, _samples(message.values[i * n : (i + 1) * n])))
    rows += [(f"input {name}", _samples(x)) for name, x in (message.inputs or {}).items()]
    rows += [("plan", ", ".join(message.plan.tracks))] if message.plan else []
    width = max(len(name) for name, _ in rows)
    return [f"{name:{width}}  {shown}" for name, shown in rows]


def _moment(seconds: float, utc_offset: float) -> str:
    if not is_unix(seconds):
        return f"{seconds:g} s"
    if math.isnan(utc_offset):
        return f"{datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)}, with no zone"
    return str(datetime.fromtimestamp(seconds, timezone(timedelta(seconds=utc_offset))))


def _samples(values: list[Any]) -> str:
    shown = ", ".join("missing" if y is None or y != y else repr(y) for y in values[:_SAMPLES])
    return shown + f", … ({len(values):,} samples)" * (len(values) > _SAMPLES)


def _raw(value: bytes | None) -> str:
    if value is None:
        return "a tombstone"
    text = decoded(value[:_WIDTH]).strip()
    return escaped(text) + "…" * (len(value) > _WIDTH)
