"""Labels, keys and categorical features as Python holds them, and as files and kernels do."""

import math
import zlib
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Ints
from stream_mc.kernels.classifier.history import UNKNOWN


class Alphabet:
    """Labels in the order they first came. A label's symbol is its position."""

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self._symbols = {label: symbol for symbol, label in enumerate(dict.fromkeys(labels))}
        self.labels = list(self._symbols)

    def __len__(self) -> int:
        return len(self.labels)

    def symbol(self, label: Hashable) -> int:
        """The label's symbol, which is the next one if it is new, or UNKNOWN if it is missing."""
        symbol = self._symbols.get(label, UNKNOWN)
        if symbol == UNKNOWN and not is_missing(label):
            symbol = self._symbols[label] = len(self.labels)
            self.labels.append(label)
        return symbol

    def encode(self, labels: list[Hashable], start: int, last_symbol: int) -> Ints:
        """The symbols from `start` on, stopping after `last_symbol` if that is reached."""
        symbols = []
        for t in range(start, len(labels)):
            symbols.append(self.symbol(labels[t]))
            if symbols[-1] == last_symbol:
                break
        return np.array(symbols, np.int64)

    def decode(self, symbols: Ints) -> NDArray[np.object_]:
        labels = (None if symbol == UNKNOWN else self.labels[symbol] for symbol in symbols.tolist())
        return np.fromiter(labels, object, len(symbols))


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN, infinity, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value) or value in (math.inf, -math.inf)
    except TypeError:  # NA is neither equal to itself nor unequal
        return True


def checked(value: Any, name: str) -> Hashable:
    try:
        hash(value)
    except TypeError:
        raise ValueError(f"{name} must be hashable, not {value!r}") from None
    return value  # type: ignore[no-any-return]


def listed(values: Any, name: str) -> list[Any]:
    """A sequence or an array of categories as a list."""
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) != 1:
        raise ValueError(f"{name} must be a sequence with one dimension, not {values!r}")
    is_plain_array = isinstance(values, np.ndarray) and values.dtype.kind not in "mM"
    items: list[Any] = values.tolist() if is_plain_array else list(values)  # type: ignore[attr-defined]
    try:
        set(items)
    except TypeError as error:
        raise ValueError(f"{name} must hold hashable values: {error}") from None
    return items


def feature_code(value: Any) -> int:
    """A hash of a value's text that is the same in every process. 3, 3.0 and "3" are one value."""
    if is_missing(value):
        return UNKNOWN
    if isinstance(value, float | np.floating):
        value = int(value) if value.is_integer() else float(value)
    return zlib.crc32(str(value).encode(errors="surrogatepass"))


def to_json(value: Any, name: str) -> Any:
    """A label or a key for a file's header, if `from_json` would give an equal one back."""
    plain = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if type(plain) is tuple:
        return [to_json(part, name) for part in plain]
    if plain is None or (type(plain) in (str, int, bool, float) and not is_missing(plain)):
        return plain
    raise ValueError(
        f"cannot save {name}: a model file holds strings, finite numbers, booleans and tuples of "
        f"them, not a {type(value).__name__}; convert it before learning"
    )


def from_json(value: Any) -> Hashable:
    return tuple(map(from_json, value)) if isinstance(value, list) else checked(value, "a label")
