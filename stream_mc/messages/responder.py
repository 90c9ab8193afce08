"""Answering a sequence of messages. The answers depend on them alone, never on the clock."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_mc._common.arrays import is_present
from stream_mc._common.holidays import HOLIDAY
from stream_mc._common.keyed import Assignment, Keyed
from stream_mc._common.printing import decoded
from stream_mc.clock import LATE
from stream_mc.config import Config
from stream_mc.config.horizon import COMFORTABLE_STEPS, MAX_STEPS
from stream_mc.config.kafka import FieldSettings
from stream_mc.config.stream import AlarmSettings, ForecastSettings
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.messages.alarms import AlarmRecords, AlarmState
from stream_mc.messages.answers import Outcome
from stream_mc.messages.batches import SINGLE, Channels, Names, batch_of, in_shares
from stream_mc.messages.logs import log
from stream_mc.messages.reader import MAX_INPUTS, InputRecord, Message, Reader, required_key
from stream_mc.messages.recent import Recent, remember
from stream_mc.stream import Engine, Episode, Stream
from stream_mc.stream.engine import Round
from stream_mc.stream.kinds import kind_for
from stream_mc.stream.stream import MAX_PERIOD
from stream_mc.stream.tally import errors

REVIEWED_SAMPLES = 100
"""Settings that do not suit the messages are judged on at least so many samples."""


@dataclass(slots=True, eq=False)
class KeyState:
    stream: Stream
    checksum: int | None = None
    detector_is_old: bool = False
    last: dict[str, Any] = field(default_factory=dict)
    """Each channel's latest sample that was scored for the metrics. It is not saved."""
    inputs: Any = None
    """The names of the last inputs that the model was found to have room for."""
    recent: Recent = field(default_factory=Recent)


class Rules(msgspec.Struct, frozen=True):
    """Settings that decide what is learned, and yet may change.

    Input that was answered already is replayed under the rules that it was answered under.
    """

    fields: FieldSettings
    one_stream: bool
    partitioner: str | None
    max_keys: int
    alarms: AlarmSettings
    silence: float | None
    """See `KafkaSettings.silence_seconds`."""
    holidays: str | None = None
    forecast: ForecastSettings | None = None
    """Given only if its chances raise alarms."""

    @classmethod
    def of(cls, config: Config, partitions: int) -> "Rules":
        kafka, max_keys = config.kafka, config.kafka.keys_a_partition(partitions)
        watching = config.alarms, kafka.silence_seconds if config.alarms.enabled else 0
        return cls(
            kafka.fields,
            kafka.one_stream,
            kafka.partitioner,
            max_keys,
            *watching,
            config.time.holidays,
            config.forecast if config.forecast.alarm_chance else None,
        )


class Responder:
    """The models of all the keys in one sequence of messages, which has this `number`."""

    is_mixed = False
    """See `Channels`."""

    def __init__(self, config: Config, rules: Rules, number: int = 0) -> None:
        self.number, self._config = number, config
        self.notable: Counter[str] = Counter()
        self.examples: dict[str, bytes] = {}
        """How many keys were "evicted" or "misplaced", and the latest of each, for the log."""
        self._blank = Stream.from_config(config)
        self._kind = kind_for(self._blank.model)
        self._samples = self._discarded = 0
        horizon = config.forecast.horizon or 1
        self.widest = COMFORTABLE_STEPS if isinstance(horizon, str) else horizon
        """The most steps that a forecast has lately had, or may be expected to."""
        self._said: set[str] = set()
        self._adopt(rules, AlarmState())

    @property
    def models(self) -> Keyed[bytes, KeyState]:
        return self._engine.states

    @property
    def keeps_recent(self) -> bool:
        """Whether a page shows its keys."""
        return True

    def respond(self, records: Sequence[InputRecord], has_answers: bool = True) -> Outcome:
        outcome = Outcome(has_answers=has_answers)
        for done, messages in self._learn(records, outcome):
            outcome.add(done, messages, self.number)
            self._review(done)
        widths = (int(results.reach.max()) for *_, results in outcome.rounds)
        self.widest = max(*widths, self.widest // 2, 1)
        outcome.alarms = self.alarms.take_news()
        return outcome

    def _adopt(self, rules: Rules, ledger: AlarmState) -> None:
        self.rules, config = rules, self._config
        forecast = rules.forecast or replace(config.forecast, alarm_chance=None)
        self.forecast = forecast = forecast.calling(rules.fields.single, SINGLE)
        watching = rules.fields, rules.silence, rules.max_keys, forecast
        self.alarms = AlarmRecords(ledger, self.number, *watching)
        self._engine: Engine[bytes, KeyState] = Engine(
            self._new,
            forecast,
            max_keys=rules.max_keys,
            alarms=rules.alarms.enabled,
            zone=config.time.tzinfo,
            holidays=rules.holidays,
            on_evict=self._evict,
        )
        self._reader = Reader.of(rules.fields, config)
        self._channels = Channels(rules.fields, rules.alarms, self.is_mixed)

    def _read(self, record: InputRecord) -> Message:
        return self._reader.read(record)

    def _new(self, key: bytes) -> KeyState:
        config = Config(self._config.model, self._config.time, alarms=self.rules.alarms)
        return KeyState(Stream.from_config(config))

    def _evict(self, key: bytes, state: KeyState) -> None:
        self._note("evicted", key)

    def _changed(self, key: bytes, offset: int) -> None:
        """Called before a key's model learns the messages from this offset on."""

    def _note(self, what: str, key: bytes) -> None:
        self.notable[what] += 1
        self.examples[what] = key

    def _learn(
        self, records: Sequence[InputRecord], outcome: Outcome
    ) -> Iterator[tuple[Round[bytes, KeyState], list[Message]]]:
        for messages in self._batches(records, outcome.refusals):
            if messages[0].command:
                self._take_command(messages[0], outcome)
                continue
            for assigned in self.models.assign([message.key for message in messages], self._new):
                for key, state, own in assigned:
                    if state and state is self.models.get(key):
                        self._changed(key, messages[own[0]].offset)
                for done, chosen in self._run(assigned, messages, outcome):
                    self.alarms.follow(done, chosen)
                    yield done, chosen
            if heard := [message for message in messages if message.values]:
                self.alarms.hear(heard)
                self.alarms.review(self.models, heard[-1])

    def _take_command(self, message: Message, outcome: Outcome) -> None:
        """A command is no use of its key, and makes none."""
        assert message.command
        state = None if message.is_tick else self.models.get(message.key)
        if state:
            self._changed(message.key, message.offset)
        if state or message.is_tick:
            self.alarms.obey(message, self._obey(message, state) if state else [])
        known = {"is_known": bool(state), "muted_until": state and state.stream.muted_until}
        outcome.acknowledge(message, self.number, command=message.command.name, **known)

    def _obey(self, message: Message, state: KeyState) -> list[tuple[int, Episode]]:
        """Gives the episodes that the command ends."""
        assert message.command
        name, stream = message.command.name, state.stream
        if name == "reset":
            state.stream, state.recent = self._new(message.key).stream, Recent()
            state.last, state.inputs = {}, None
        elif name == "mute" or (name == "unmute" and stream.muted_until is not None):
            stream.muted_until = message.arrival + message.command.seconds
        return stream.accept() if name == "accept" else []

    def _run(
        self,
        assigned: Sequence[Assignment[bytes, Any]],
        messages: list[Message],
        outcome: Outcome,
    ) -> Iterator[tuple[Round[bytes, KeyState], list[Message]]]:
        """Only the first of a key's messages may have a plan.

        A mute covers the first message after its end too, and so any gap before that.
        """
        sampled, unmuted = [], []
        for key, state, own in assigned:
            if (first := messages[own[0]]).plan:
                if state:
                    state.stream.take_plan(first.plan)
                if not first.values:
                    planned = sorted(first.input_names) if state else []
                    outcome.acknowledge(first, self.number, planned=planned)
                    own = own[1:]
            if state and (until := state.stream.muted_until) is not None:
                later = (at + 1 for at, i in enumerate(own) if messages[i].arrival >= until)
                if stop := next(later, 0):
                    unmuted.append((key, state, own[stop:]))
                    own = own[:stop]
            if own:
                sampled.append((key, state, own))
        for names, batch in self._channels.arrange(sampled, messages, outcome.refusals):
            for done, chosen in in_shares(
                partial(self._run_share, messages, names), batch, messages
            ):
                if self.keeps_recent:
                    remember(done, chosen, len(self.models))
                yield done, chosen
        for _, state, _ in unmuted:
            state.stream.muted_until = None
        if rest := [own for own in unmuted if own[2]]:
            yield from self._run(rest, messages, outcome)

    def _run_share(
        self, messages: list[Message], names: Names, assigned: list[Assignment[bytes, Any]]
    ) -> tuple[Round[bytes, KeyState], list[Message]]:
        chosen: list[Message] = []
        renumbered = []
        for key, state, own in assigned:
            renumbered.append((key, state, list(range(len(chosen), len(chosen) + len(own)))))
            chosen += [messages[i] for i in own]
        return self._engine.run(batch_of(chosen, self._kind, names), renumbered), chosen

    def _batches(
        self, records: Sequence[InputRecord], refusals: dict[int, str]
    ) -> Iterator[list[Message]]:
        """The records that can be read. Each batch must be learned before the next is taken.

        It ends early where a model must be asked whether it has room for other inputs or a plan, or
        where the inputs of all its keys would make too wide a table. A command is a batch alone.
        """
        messages: list[Message] = []
        keys: set[bytes] = set()
        names: set[str] = set()
        for record in records:
            try:
                message = self._read(record)
                if not message.is_tick:
                    message.key = self._key(record, message, keys)
            except ValueError as error:
                refusals[record.offset] = str(error)
                continue
            message.offset, message.arrival = record.offset, record.timestamp / 1000
            if message.command:
                yield from filter(None, [messages, [message]])
                messages, keys, names = [], set(), set()
                continue
            if message.inputs or message.plan:
                state, given = self.models.get(message.key), message.input_names
                is_known = state and state.inputs == given and not message.plan
                # At `max_keys`, whether the key still has its model depends on what is waiting.
                may_go = state and len(self.models) + len(keys) > self.rules.max_keys
                is_stale = not is_known and (message.key in keys or may_go)
                if messages and (is_stale or len(names | given) > MAX_INPUTS):
                    yield messages
                    messages, keys, names = [], set(), set()
                if not is_known and (reason := self._check_room(message)):
                    refusals[record.offset] = reason
                    continue
                names |= given
            messages.append(message)
            keys.add(message.key)
        if messages:
            yield messages

    def _check_room(self, message: Message) -> str | None:
        """Why the key's model cannot take the message's inputs, if it cannot."""
        state, given = self.models.get(message.key), message.input_names
        stream = state.stream if state else self._blank
        if isinstance(model := stream.model, MarkovForecaster):
            names = {
                *given,
                *model.inputs,
                *stream.plan.tracks,
                *[HOLIDAY] * bool(self.rules.holidays),
            }
            period = (
                MAX_PERIOD
                if stream.clock.state["cycle"] and not stream.clock.state["is_given"]
                else model.period
            )
            if reason := _lack_of_room(period, model.max_size, len(names)):
                return reason
        if state:
            state.inputs = given
        return None

    def _review(self, done: Round[bytes, KeyState]) -> None:
        """Say once, in the log, if the settings cost a real share of the samples."""
        results, state = done.results, done.groups[0].state
        present = is_present(results.batch.values)
        self._samples += int(present.sum())
        self._discarded += int((present & (results.gaps == LATE)).sum())
        if refused := next((group.key for group in done.groups if not group.state), None):
            key = decoded(refused)
            self._say("keys get no predictions at max_keys", "Raise max_keys.", key=key)
        if self._samples < REVIEWED_SAMPLES or not state:
            return
        clock = state.stream.clock
        if advice := clock.advice(self._discarded, self._samples):
            self._say("samples are discarded", advice)
        if 4 * clock.state["simultaneous"] > clock.state["count"] > REVIEWED_SAMPLES:
            advice = "If they are from several senders, name what tells those apart with key."
            self._say("samples share their times", advice, key=decoded(done.groups[0].key))
        if results.reach.max() == MAX_STEPS and isinstance(results.horizon, str):
            self._say("the horizon is cut", f"A forecast has at most {MAX_STEPS:,} steps.")
        if self._samples > 1000 * REVIEWED_SAMPLES:  # so that a good past hides no bad present
            self._samples = self._discarded = 0
        if (
            clock.state["cycle"]
            and not clock.state["step"]
            and state.stream.model.n_samples > REVIEWED_SAMPLES
        ):
            self._say("the period is not used", "The messages' times show no step. Set step.")

    def _say(self, event: str, advice: str, **details: str) -> None:
        if event not in self._said:
            self._said.add(event)
            log.warning(event, partition=self.number, advice=advice, **details)

    def _key(self, record: InputRecord, message: Message, waiting: set[bytes]) -> bytes:
        return b"" if self.rules.one_stream else required_key(message)


@cache
def _lack_of_room(period: int | None, max_size: float, inputs: int) -> str | None:
    """A blank model is asked, so that nothing changes."""
    try:
        MarkovForecaster(period, max_size).learn_one(0.0, dict.fromkeys(range(inputs), 0.0))
    except ValueError as error:
        return str(error)
    return None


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
