"""One model a key, for streams that arrive interleaved."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeVar

from stream_mc._common import validation

Key = TypeVar("Key", bound=Hashable)
Model = TypeVar("Model")

DEFAULT_MAX_KEYS = 1000


class Keyed(Mapping[Key, Model]):
    """At most `max_keys` models. One more evicts the model that was used longest ago.

    Reading it as a mapping changes nothing, and runs from the stalest key to the freshest.

    >>> lists = Keyed(list, max_keys=2)
    >>> for key in "abac":
    ...     lists.use(key).append(1)
    >>> dict(lists), lists.evictions
    ({'a': [1, 1], 'c': [1]}, 1)
    """

    def __init__(
        self,
        make: Callable[[], Model],
        max_keys: int = DEFAULT_MAX_KEYS,
        on_evict: Callable[[Key, Model], None] | None = None,
    ) -> None:
        self.max_keys = validation.whole_number("max_keys", max_keys, 1, 10**9)
        self.evictions = 0
        self._make = make
        self._on_evict = on_evict
        self._models: OrderedDict[Key, Model] = OrderedDict()

    def use(self, key: Key) -> Model:
        """The key's model, made if it is new, and now the freshest."""
        model = self._models[key] if key in self._models else self._make()
        self.put(key, model)
        return model

    def put(self, key: Key, model: Model) -> None:
        """Hold a model as the freshest."""
        self._models[key] = model
        self._models.move_to_end(key)
        if len(self._models) > self.max_keys:
            stalest = self._models.popitem(last=False)
            self.evictions += 1
            if self._on_evict:
                self._on_evict(*stalest)

    def __getitem__(self, key: Key) -> Model:
        return self._models[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)
