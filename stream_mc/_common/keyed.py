"""One model a key, for streams that arrive interleaved."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec

from stream_mc._common import validation

Key = TypeVar("Key", bound=Hashable)
Model = TypeVar("Model")

DEFAULT_MAX_KEYS = 10_000

Assignment: TypeAlias = tuple[Key, Model | None, list[int]]
"""A key, its model if there was room for one, and the positions of its uses."""


class Traffic(msgspec.Struct, Generic[Key]):
    """How keys have come and gone. Time is counted in uses, of any key."""

    now: int = 0
    wait: float = 0.0
    """The longest that a key has lately stayed away and then come back."""
    evictions: int = 0
    refusals: int = 0
    evicted: dict[int, tuple[Key, int]] = msgspec.field(default_factory=dict, name="ghosts")
    """A few evicted keys with their last use, one for each power of two of evictions ago."""


class Keyed(Mapping[Key, Model]):
    """At most `max_keys` models. When it is full, a new key takes the place of a retired one.

    A key has retired once it has been away for twice as long as any that came back. If none has,
    the new key goes without. Evicting the stalest key regardless would, for keys that take turns,
    always evict the one that is due next.

    Reading it as a mapping changes nothing, and runs from the stalest key to the freshest.

    >>> lists = Keyed(list, max_keys=2)
    >>> for key in "abcabcabc":
    ...     lists.use(key).append(1)
    >>> dict(lists)
    {'b': [1, 1, 1], 'c': [1, 1, 1]}
    """

    def __init__(
        self,
        make: Callable[[], Model] | None,
        max_keys: int = DEFAULT_MAX_KEYS,
        on_evict: Callable[[Key, Model], None] | None = None,
    ) -> None:
        """`make` may be left to each call of `admit` and `assign`."""
        self.max_keys = validation.whole_number("max_keys", max_keys, 1, 10**9)
        self.traffic: Traffic[Key] = Traffic()
        self.last_used: OrderedDict[Key, int] = OrderedDict()
        self._make: Any = make
        self._on_evict = on_evict
        self._models: dict[Key, Model] = {}

    @property
    def evictions(self) -> int:
        return self.traffic.evictions

    def use(self, key: Key) -> Model:
        """The key's model, made if it is new. A key that gets no room gets a new one each time."""
        model = self.admit(key)
        return self._make() if model is None else model

    def admit(self, key: Key, make: Callable[[Key], Model] | None = None) -> Model | None:
        """Count a use of the key, and give its model, or None if there is no room for one."""
        traffic = self.traffic
        now = traffic.now = traffic.now + 1
        last = self.last_used.get(key)
        if last is None:
            if len(self._models) >= self.max_keys and not self._make_room(key):
                traffic.refusals += 1
                return None
            self._models[key] = make(key) if make else self._make()
        elif last < now - 1:
            traffic.wait = max(now - last, traffic.wait * (1 - 0.125 / len(self._models)))
            self.last_used.move_to_end(key)
        self.last_used[key] = now
        return self._models[key]

    def assign(
        self, keys: Iterable[Key], make: Callable[[Key], Model] | None = None
    ) -> Iterator[list[Assignment[Key, Model]]]:
        """Admit keys in order, and give each model with the positions of its uses.

        They come in rounds of consecutive uses, so that evicted models do not pile up.
        """
        assigned: dict[object, Assignment[Key, Model]] = {}
        for position, key in enumerate(keys):
            model = self.admit(key, make)
            name = (key,) if model is None else id(model)
            if name not in assigned:
                assigned[name] = key, model, []
            assigned[name][2].append(position)
            if len(assigned) > self.max_keys + 16:
                yield list(assigned.values())
                assigned.clear()
        yield list(assigned.values())

    def put(self, key: Key, model: Model, last_used: int) -> None:
        """Hold a saved model as the freshest. If that is one too many, the stalest goes."""
        self._models[key], self.last_used[key] = model, last_used
        if len(self._models) > self.max_keys:
            self._evict()

    def _make_room(self, key: Key) -> bool:
        traffic = self.traffic
        for slot, (evicted, last) in traffic.evicted.items():
            if evicted == key:
                traffic.wait = max(traffic.wait, traffic.now - last)
                del traffic.evicted[slot]
                break
        if traffic.now - next(iter(self.last_used.values())) <= 2 * traffic.wait:
            return False
        key_and_last = self._evict()
        traffic.evicted[(traffic.evictions & -traffic.evictions).bit_length()] = key_and_last
        return True

    def _evict(self) -> tuple[Key, int]:
        key, last = self.last_used.popitem(last=False)
        model = self._models.pop(key)
        self.traffic.evictions += 1
        if self._on_evict:
            self._on_evict(key, model)
        return key, last

    def __getitem__(self, key: Key) -> Model:
        return self._models[key]

    def __contains__(self, key: object) -> bool:
        return key in self._models

    def __iter__(self) -> Iterator[Key]:
        return iter(self.last_used)

    def __len__(self) -> int:
        return len(self._models)
