"""What an object knows, as plain data, and the checks on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass
class Snapshot:
    """All that an object knows, as plain data. It may share memory with the object."""

    kind: str
    algorithm: int
    fields: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    parts: dict[str, "Snapshot"] = field(default_factory=dict)

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """A copy of an array, once its type and shape are right. None stands for any length.

        Records are matched field by field, by name, so a kernel may lay them out as it likes.
        """
        found = self.arrays[name]
        expect(found.ndim == len(shape), f"{name} has the wrong type")
        fits = all(n in (None, m) for n, m in zip(shape, found.shape, strict=True))
        expect(fits, f"{name} has the wrong shape")
        expect(_contents(found.dtype) == _contents(np.dtype(dtype)), f"{name} has the wrong type")
        copy = np.zeros(found.shape, dtype)
        _assign(copy, found)
        return copy


def _contents(dtype: np.dtype[Any]) -> object:
    """What a type holds, whatever the order and the padding of its fields."""
    base = dtype.base
    return dtype.shape, {name: _contents(base[name]) for name in base.names} if base.names else base


def _assign(target: NDArray[Any], source: NDArray[Any]) -> None:
    if target.dtype == source.dtype:
        target[...] = source
        return
    for name in target.dtype.names or ():
        _assign(target[name], source[name])


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"it is damaged ({fault})")


@contextmanager
def refusing(name: object) -> Iterator[None]:
    """Turn whatever is wrong with a stored model into a ValueError that names it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"cannot load {name}: it is damaged ({error!r})") from error
