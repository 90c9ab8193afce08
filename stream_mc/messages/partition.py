"""The models of one input partition, with their snapshots and their replay after a takeover."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from stream_mc.config import Config
from stream_mc.messages.alarms import AlarmState
from stream_mc.messages.answers import Outcome
from stream_mc.messages.reader import InputRecord
from stream_mc.messages.responder import KeyState, Responder, Rules
from stream_mc.messages.state import VERSION as STATE_VERSION
from stream_mc.messages.state import Entry, Manifest, SnapshotStore, Write, identity
from stream_mc.stream import Stream

BACKLOG, BACKLOG_A_KEY = 100_000, 500
"""A key is saved once a takeover would replay more messages for it than the larger of these."""
BYTES_A_MESSAGE = 2048
"""A large model waits longer: a message for each so many of its bytes, in place of 500."""
CHECKPOINT_BYTES = 2**21
"""No further snapshot joins a transaction that has this much of them."""


class Partition(Responder):
    """A responder that knows which of its models have yet to be saved."""

    def __init__(
        self, config: Config, number: int, count: int, position: int, store: SnapshotStore
    ) -> None:
        super().__init__(config, Rules.of(config, count), number)
        self.position, self.store, self._count = position, store, count
        self.identity = identity(config, count)
        self._unsaved: dict[bytes, tuple[int, float]] = {}
        """Each key's first offset that its snapshot lacks, and when it came. Oldest first."""
        self._listed = position
        """The position of the latest manifest."""
        self._listed_at = -math.inf
        self._came = -math.inf
        """When the records in hand came. Those that are replayed are long due."""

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
            state = self.store.take_state(entry) if is_saved else self._new(entry.key)
            state.checksum = entry.checksum
            if entry.detector_is_old:
                self._renew_detector(state)
            self.models.put(entry.key, state, entry.last_used)
            yield
        lacking = sorted((e.since, e.key) for e in manifest.entries if e.since is not None)
        self._unsaved = {key: (since, -math.inf) for since, key in lacking}
        self._listed = manifest.position
        self.position = lacking[0][0] if lacking else manifest.position

    def put(self, key: bytes, stream: Stream) -> None:
        """Hold a stream that was learned elsewhere. It is to be saved before any input comes."""
        self.models.put(key, KeyState(stream), self.models.traffic.now)
        self._changed(key, self.position)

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

    def replay(self, records: Sequence[InputRecord], position: int) -> None:
        """Learn from records that were answered already."""
        settled = [record for record in records if record.offset < self._listed]
        for messages in self._batches(settled, {}):
            # The manifest has settled the keys and their order up to its position.
            lacking = defaultdict(list)
            for i, message in enumerate(messages):
                if message.offset >= self._unsaved.get(message.key, (math.inf,))[0]:
                    lacking[message.key].append(i)
            assigned = [(key, self.models[key], own) for key, own in lacking.items()]
            if not (command := messages[0].command):
                deque(self._run(assigned, messages, Outcome()), 0)
            elif assigned and command.name != "tick":
                self._obey(messages[0], assigned[0][1])
        self._came = -math.inf
        deque(self._learn(records[len(settled) :], Outcome()), 0)
        self.position = position
        self.notable.clear()
        self.alarms.take_news()

    def answer(
        self, records: Sequence[InputRecord], position: int, has_answers: bool = True
    ) -> Outcome:
        self._came, self.position = time.monotonic(), position
        return self.respond(records, has_answers)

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
            chunks, state.checksum = self.store.put_state(key, state)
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

    def _renew_detector(self, state: KeyState) -> None:
        for stream in filter(None, [state.stream, state.stream.before_jump]):
            stream.watch_with(self.rules.alarms.build())
        state.detector_is_old = True

    def _evict(self, key: bytes, state: KeyState) -> None:
        self._unsaved.pop(key, None)
        super()._evict(key, state)

    def _changed(self, key: bytes, offset: int) -> None:
        self._unsaved.setdefault(key, (offset, self._came))
