"""The models of one input partition. They depend on its records alone, never on the clock."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Protocol

from stream_mc._common.arrays import is_present
from stream_mc._common.keyed import Keyed
from stream_mc._common.printing import decoded
from stream_mc.config import Config
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.kafka.alarms import Alarms, AlarmState
from stream_mc.kafka.answers import Outcome
from stream_mc.kafka.batches import batch_of
from stream_mc.kafka.channels import Channels, Hand, Names
from stream_mc.kafka.logs import log
from stream_mc.kafka.messages import MAX_INPUTS, Message, Reader
from stream_mc.kafka.placement import settle_key
from stream_mc.kafka.shares import in_shares
from stream_mc.kafka.state import VERSION as STATE_VERSION
from stream_mc.kafka.state import Entry, Manifest, Rules, SnapshotStore, Write, identity
from stream_mc.stream import Engine, Stream
from stream_mc.stream.clock import LATE
from stream_mc.stream.engine import Round
from stream_mc.stream.kinds import kind_for
from stream_mc.stream.stream import MAX_PERIOD

BACKLOG, BACKLOG_A_KEY = 100_000, 500
"""A key is saved once a takeover would replay more messages for it than the larger of these."""
BYTES_A_MESSAGE = 2048
"""A large model waits longer: a message for each so many of its bytes, in place of 500."""
CHECKPOINT_BYTES = 2**21
"""No further snapshot joins a transaction that has this much of them."""
REVIEWED_SAMPLES = 100
"""Settings that do not suit the messages are judged on at least so many samples."""


class Record(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int


@dataclass(slots=True, eq=False)
class KeyState:
    stream: Stream
    checksum: int | None = None
    detector_is_old: bool = False
    last: dict[str, Any] = field(default_factory=dict)
    """Each channel's latest sample that was scored for the metrics. It is not saved."""
    inputs: Any = None
    """The names of the last inputs that the model was found to have room for."""


class Partition:
    def __init__(
        self, config: Config, number: int, count: int, position: int, store: SnapshotStore
    ) -> None:
        self.number, self.position = number, position
        self.store = store
        self.identity = identity(config, count)
        self.notable: Counter[str] = Counter()
        self.examples: dict[str, bytes] = {}
        """How many keys were "evicted" or "misplaced", and the latest of each, for the log."""
        self._config, self._count = config, count
        self._blank = Stream.from_config(config)
        self._kind = kind_for(self._blank.model)
        self._unsaved: dict[bytes, tuple[int, float]] = {}
        """Each key's first offset that its snapshot lacks, and when it came. Oldest first."""
        self._listed = position
        """The position of the latest manifest."""
        self._listed_at = -math.inf
        self._samples = self._discarded = 0
        self._said: set[str] = set()
        self._adopt(Rules.of(config, count), AlarmState())

    @property
    def models(self) -> Keyed[bytes, KeyState]:
        return self._engine.states

    @property
    def needed(self) -> int:
        """The first offset that a takeover would replay."""
        return min((since for since, _ in self._unsaved.values()), default=self._listed)

    def restore(self, manifest: Manifest) -> Iterator[None]:
        """Load what the store has read, yielding after each key. `position` is then to be read."""
        self._adopt(manifest.rules, manifest.ledger)
        self.models.traffic = manifest.traffic
        for entry in manifest.entries:
            is_saved = entry.checksum is not None
            state = KeyState(self.store.take_stream(entry)) if is_saved else self._new(entry.key)
            state.checksum = entry.checksum
            if entry.detector_is_old:
                self._renew_detector(state)
            self.models.put(entry.key, state, entry.last_used)
            yield
        lacking = sorted((e.since, e.key) for e in manifest.entries if e.since is not None)
        self._unsaved = {key: (since, -math.inf) for since, key in lacking}
        self._listed = manifest.position
        self.position = lacking[0][0] if lacking else manifest.position

    def change_rules(self, rules: Rules) -> None:
        """Only once all is saved: a manifest has one set of rules for the input that it lacks."""
        models, alarms = self.models, self.rules.alarms
        self._adopt(rules, self.alarms.saved() if rules.alarms.enabled else AlarmState())
        self.models.traffic = models.traffic
        for key, state in models.items():
            if rules.alarms != alarms:
                self._renew_detector(state)
            self.models.put(key, state, models.last_used[key])
        self._listed_at = -math.inf

    def replay(self, records: Sequence[Record], position: int) -> None:
        """Learn from records that were answered already."""
        settled = [record for record in records if record.offset < self._listed]
        for messages in self._batches(settled, {}):
            # The manifest has settled the keys and their order up to its position.
            lacking = defaultdict(list)
            for i, message in enumerate(messages):
                if message.offset >= self._unsaved.get(message.key, (math.inf,))[0]:
                    lacking[message.key].append(i)
            hands = [(key, self.models[key], own) for key, own in lacking.items()]
            for _ in self._run(hands, messages, {}):
                pass
        for _ in self._learn(records[len(settled) :], {}, -math.inf):
            pass
        self.position = position
        self.notable.clear()
        self.alarms.take_news()

    def answer(self, records: Sequence[Record], position: int) -> Outcome:
        outcome = Outcome()
        for done, messages in self._learn(records, outcome.refusals, time.monotonic()):
            outcome.add(done, messages, self.number)
            self._review(done)
        self.position, outcome.alarms = position, self.alarms.take_news()
        return outcome

    def checkpoint(self, age: float) -> list[Write]:
        """The records that save some of what has been unsaved for `age` seconds, if anything."""
        now = time.monotonic()
        writes: list[Write] = []
        size = 0
        while self._unsaved and size < CHECKPOINT_BYTES:
            key, (since, came) = next(iter(self._unsaved.items()))
            state = self.models[key]
            if now - came < age and self.position - since < self._backlog(state):
                break
            chunks, state.checksum = self.store.put_stream(key, state.stream)
            state.detector_is_old = False
            del self._unsaved[key]
            writes += chunks
            size += max(sum(len(value or b"") for _, value in chunks), state.stream.nbytes // 4)
        is_stale = self.position != self._listed and now - self._listed_at >= age
        if not (writes or is_stale or self._listed_at == -math.inf):
            return []
        self._listed, self._listed_at = self.position, now
        return writes + self.store.put_manifest(self._manifest())

    def _backlog(self, state: KeyState) -> int:
        own = max(BACKLOG_A_KEY, state.stream.nbytes // BYTES_A_MESSAGE)
        return max(BACKLOG, own * len(self.models))

    def _manifest(self) -> Manifest:
        since = {key: offset for key, (offset, _) in self._unsaved.items()}
        entries = [
            Entry(key, since.get(key), state.checksum, state.detector_is_old, used)
            for (key, used), state in zip(
                self.models.last_used.items(), self.models.values(), strict=True
            )
        ]
        rest = self.position, entries, self.models.traffic, self.alarms.saved()
        return Manifest(STATE_VERSION, self.identity, self.rules, *rest)

    def _adopt(self, rules: Rules, ledger: AlarmState) -> None:
        self.rules, config = rules, self._config
        self.alarms = Alarms(ledger, self.number, rules.fields, rules.silence, rules.max_keys)
        fields = rules.fields.with_defaults()
        self._engine: Engine[bytes, KeyState] = Engine(
            self._new,
            config.forecast if fields.channel_paths else config.forecast.only(str(fields.value)),
            max_keys=rules.max_keys,
            alarms=rules.alarms.enabled,
            on_evict=self._evict,
        )
        step, labels = config.time.step_seconds, self._kind.dtype is object
        self._read = Reader(rules.fields, step, labels, config.kafka.registry)
        self._channels = Channels(rules.fields, rules.alarms)

    def _new(self, key: bytes) -> KeyState:
        config = Config(self._config.model, self._config.time, alarms=self.rules.alarms)
        return KeyState(Stream.from_config(config))

    def _renew_detector(self, state: KeyState) -> None:
        for stream in filter(None, [state.stream, state.stream.before_jump]):
            stream.watch_with(self.rules.alarms.build())
        state.detector_is_old = True

    def _evict(self, key: bytes, state: KeyState) -> None:
        self._unsaved.pop(key, None)
        self._note("evicted", key)

    def _note(self, what: str, key: bytes) -> None:
        self.notable[what] += 1
        self.examples[what] = key

    def _learn(
        self, records: Sequence[Record], refusals: dict[int, str], now: float
    ) -> Iterator[tuple[Round[bytes, KeyState], list[Message]]]:
        for messages in self._batches(records, refusals):
            for hands in self.models.deal([message.key for message in messages], self._new):
                for key, state, own in hands:
                    if state and state is self.models.get(key):
                        self._unsaved.setdefault(key, (messages[own[0]].offset, now))
                for done, chosen in self._run(hands, messages, refusals):
                    self.alarms.follow(done, chosen)
                    yield done, chosen
            self.alarms.hear(messages)
            self.alarms.review(self.models, messages[-1])

    def _run(
        self, hands: Sequence[Hand], messages: list[Message], refusals: dict[int, str]
    ) -> Iterator[tuple[Round[bytes, KeyState], list[Message]]]:
        for names, lot in self._channels.arrange(hands, messages, refusals):
            yield from in_shares(partial(self._run_share, messages, names), lot, messages)

    def _run_share(
        self, messages: list[Message], names: Names, hands: list[Hand]
    ) -> tuple[Round[bytes, KeyState], list[Message]]:
        chosen: list[Message] = []
        dealt = []
        for key, state, own in hands:
            dealt.append((key, state, list(range(len(chosen), len(chosen) + len(own)))))
            chosen += [messages[i] for i in own]
        return self._engine.run(batch_of(chosen, self._kind, names), dealt), chosen

    def _batches(
        self, records: Sequence[Record], refusals: dict[int, str]
    ) -> Iterator[list[Message]]:
        """The records that can be read. Each batch must be learned before the next is taken.

        It ends early where a model must be asked whether it has room for other inputs, or where
        the inputs of all its keys would make too wide a table.
        """
        messages: list[Message] = []
        keys: set[bytes] = set()
        names: set[str] = set()
        is_watched = self.rules.alarms.enabled
        for record in records:
            try:
                message = self._read(record.value, record.key)
                message.key, message.offset = self._key(record, message, keys), record.offset
            except ValueError as error:
                refusals[record.offset] = str(error)
                continue
            if is_watched:
                message.time = _time_of(message, record)
            if message.inputs:
                state, given = self.models.get(message.key), message.inputs.keys()
                is_known = state and state.inputs == given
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
        state, given = self.models.get(message.key), set(message.inputs or ())
        stream = state.stream if state else self._blank
        if isinstance(model := stream.model, MarkovForecaster):
            period = (
                MAX_PERIOD
                if stream.clock.state["cycle"] and not stream.clock.state["is_given"]
                else model.period
            )
            if reason := _lack_of_room(period, model.max_size, len({*given, *model.inputs})):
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

    def _key(self, record: Record, message: Message, waiting: set[bytes]) -> bytes:
        if self.rules.one_stream:
            return b""
        key, partitioner = message.key, self.rules.partitioner
        is_home = settle_key(message, record.key, self.number, self._count, partitioner)
        if not is_home and key not in self.models and key not in waiting:
            self._note("misplaced", key)
        return key


def _time_of(message: Message, record: Record) -> float:
    if message.times and abs(message.times[-1]) < 2**53:
        return message.times[-1]
    return record.timestamp / 1000


@cache
def _lack_of_room(period: int | None, max_size: float, inputs: int) -> str | None:
    """A blank model is asked, so that nothing changes."""
    try:
        MarkovForecaster(period, max_size).learn_one(0.0, dict.fromkeys(range(inputs), 0.0))
    except ValueError as error:
        return str(error)
    return None
