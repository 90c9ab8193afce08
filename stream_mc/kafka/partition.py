"""The models of one input partition. They depend on its records alone, never on the clock."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from stream_mc._common.keyed import Keyed
from stream_mc.config import Config
from stream_mc.kafka.answers import Outcome, Predictor
from stream_mc.kafka.messages import MAX_NAME, Message, Reader
from stream_mc.kafka.placement import home
from stream_mc.kafka.state import VERSION as STATE_VERSION
from stream_mc.kafka.state import Entry, Manifest, Rules, Shelf, Write, identity
from stream_mc.stream import Stream

BACKLOG, BACKLOG_A_KEY = 100_000, 500
"""A key is saved once a takeover would replay more messages for it than the larger of these."""
CHECKPOINT_BYTES = 2**21
"""No further snapshot joins a transaction that has this much of them."""


class Record(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None


@dataclass(slots=True, eq=False)
class Held:
    stream: Stream
    checksum: int | None = None
    detector_is_old: bool = False
    last: Any = None
    """The latest sample that was scored for the metrics. It is not saved."""


class Partition:
    def __init__(
        self, config: Config, number: int, count: int, position: int, shelf: Shelf
    ) -> None:
        self.number, self.position = number, position
        self.shelf = shelf
        self.identity = identity(config, count)
        self.notable: Counter[str] = Counter()
        self.examples: dict[str, bytes] = {}
        """How many keys were "evicted" or "misplaced", and the latest of each, for the log."""
        self._config, self._count = config, count
        blank = Stream.from_config(config)
        self._labels = blank.is_categorical
        self._needs_step = blank.clock.period > 1 and blank.clock.step is None
        self._predictor = Predictor(config.forecast, self._labels, number)
        self._unsaved: dict[bytes, tuple[int, float]] = {}
        """Each key's first offset that its snapshot lacks, and when it came. Oldest first."""
        self._listed = position
        """The position of the latest manifest."""
        self._listed_at = -math.inf
        self._adopt(Rules.of(config, count))

    def restore(self, manifest: Manifest) -> Iterator[None]:
        """Load what the shelf has read, yielding after each key. `position` is then to be read."""
        self._adopt(manifest.rules)
        for entry in manifest.entries:
            held = self._new() if entry.checksum is None else Held(self.shelf.take_stream(entry))
            held.checksum, held.detector_is_old = entry.checksum, entry.detector_is_old
            if entry.detector_is_old:
                held.stream.detector = self.rules.alarms.build()
            self.models.put(entry.key, held)
            yield
        lacking = sorted((e.since, e.key) for e in manifest.entries if e.since is not None)
        self._unsaved = {key: (since, -math.inf) for since, key in lacking}
        self._listed = manifest.position
        self.position = lacking[0][0] if lacking else manifest.position

    def change_rules(self, rules: Rules) -> None:
        """Only once all is saved: a manifest has one set of rules for the input that it lacks."""
        models, alarms = self.models, self.rules.alarms
        self._adopt(rules)
        for key, held in models.items():
            if rules.alarms != alarms:
                held.stream.detector, held.detector_is_old = rules.alarms.build(), True
            self.models.put(key, held)
        self._listed_at = -math.inf

    def replay(self, records: Sequence[Record], position: int) -> None:
        """Learn from records that were answered already."""
        for held, messages in self._route(records, {}, -math.inf):
            self._predictor.learn(held.stream, messages)
        self.position = position
        self.notable.clear()

    def answer(self, records: Sequence[Record], position: int) -> Outcome:
        outcome = Outcome()
        for held, messages in self._route(records, outcome.refusals, time.monotonic()):
            self._predictor.answer(held.stream, messages, outcome)
        self.position = position
        return outcome

    def checkpoint(self, age: float) -> list[Write]:
        """The records that save some of what has been unsaved for `age` seconds, if anything."""
        now = time.monotonic()
        backlog = max(BACKLOG, BACKLOG_A_KEY * len(self.models))
        writes: list[Write] = []
        size = 0
        while self._unsaved and size < CHECKPOINT_BYTES:
            key, (since, came) = next(iter(self._unsaved.items()))
            if now - came < age and self.position - since < backlog:
                break
            held = self.models[key]
            chunks, held.checksum = self.shelf.put_stream(key, held.stream)
            held.detector_is_old = False
            del self._unsaved[key]
            writes += chunks
            size += max(sum(len(value or b"") for _, value in chunks), held.stream.nbytes // 4)
        is_stale = self.position != self._listed and now - self._listed_at >= age
        if not (writes or is_stale or self._listed_at == -math.inf):
            return []
        self._listed, self._listed_at = self.position, now
        return writes + self.shelf.put_manifest(self._manifest())

    def _manifest(self) -> Manifest:
        since = {key: offset for key, (offset, _) in self._unsaved.items()}
        entries = [
            Entry(key, since.get(key), held.checksum, held.detector_is_old)
            for key, held in self.models.items()
        ]
        return Manifest(STATE_VERSION, self.identity, self.rules, self.position, entries)

    def _adopt(self, rules: Rules) -> None:
        self.rules = rules
        self.models: Keyed[bytes, Held] = Keyed(self._new, rules.max_keys, self._evict)
        self._read = Reader(rules.fields, self._config.time.step_seconds, self._labels)

    def _new(self) -> Held:
        config = Config(self._config.model, self._config.time, alarms=self.rules.alarms)
        return Held(Stream.from_config(config))

    def _evict(self, key: bytes, held: Held) -> None:
        self._unsaved.pop(key, None)
        self._note("evicted", key)

    def _note(self, what: str, key: bytes) -> None:
        self.notable[what] += 1
        self.examples[what] = key

    def _route(
        self, records: Sequence[Record], refusals: dict[int, str], now: float
    ) -> Iterator[tuple[Held, list[Message]]]:
        """Each model's messages. Keys come and go here, in the order of the records."""
        routed: dict[Held, list[Message]] = defaultdict(list)
        for record in records:
            offset = record.offset
            try:
                message = self._read(record.value)
                message.key = key = self._key(record, message)
                message.offset = offset
            except ValueError as error:
                refusals[offset] = str(error)
                continue
            if self._needs_step and message.times is not None:
                refusals[offset] = self._refuse_times()
            elif offset >= self._listed:
                routed[self.models.use(key)].append(message)
                if key not in self._unsaved:
                    self._unsaved[key] = offset, now
            elif key in self._unsaved and offset >= self._unsaved[key][0]:
                # The manifest has settled the keys and their order up to its position.
                routed[self.models[key]].append(message)
            if len(routed) > self.rules.max_keys:  # some are evicted, and must not pile up here
                yield from routed.items()
                routed.clear()
        yield from routed.items()

    def _key(self, record: Record, message: Message) -> bytes:
        if self.rules.one_stream:
            return b""
        key = message.key or record.key
        if not key:
            raise ValueError("the message has no key; if the topic is one stream, set one_stream")
        if len(key) > MAX_NAME:
            raise ValueError(f"a key is over {MAX_NAME} bytes")
        # A key that reaches two partitions is away from home on at least one of them.
        belongs = home(key, self._count, self.rules.partitioner or "murmur2")
        if belongs != self.number:
            if self.rules.partitioner or key != record.key:
                raise ValueError(
                    f"the key belongs on partition {belongs}, and must not be split over several; "
                    "send it as the message's key"
                )
            if key not in self.models:
                self._note("misplaced", key)
        return key

    def _refuse_times(self) -> str:
        """Before any model exists it is the settings that are wrong, and later the message."""
        reason = (
            "messages carry times, so a period needs the time between samples: set step, "
            'or ignore the times with time = "" under [kafka.fields]'
        )
        if not self.models:
            raise ValueError(reason)
        return reason
