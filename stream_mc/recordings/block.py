"""The rows that a recording gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Flags, Floats, Ints, is_present


@dataclass
class Block:
    """Consecutive samples of one channel."""

    values: NDArray[Any]
    """Floats with NaN for a missing sample or, for labels, objects with None."""
    times: Floats | None = None
    """In seconds, with NaN for a row that has none. None if the recording has no times."""
    inputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    """What was known when each sample was predicted."""
    keys: NDArray[Any] | None = None
    offsets: Floats | None = None
    """The seconds by which each row's clock is ahead of UTC, so `times + offsets` is its wall
    clock. NaN where a time had no zone, and None if no time here has one. A Unix time has 0."""
    measured: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The inputs as their own rows have them, which is before any lag."""
    rows: Ints | None = None
    """Where each row stands in the recording. None if that is its place here, or it is a mean."""
    is_misdated: Flags | None = None
    """The rows around it show that a row's time is wrong."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> Self:
        def cut(own: Any) -> Any:
            if isinstance(own, dict):
                return {name: column[rows] for name, column in own.items()}
            return None if own is None else own[rows]

        return type(self)(*map(cut, vars(self).values()))

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        def join(parts: Sequence[Any]) -> Any:
            if isinstance(parts[0], dict):
                return {name: join([own[name] for own in parts]) for name in parts[0]}
            if all(own is None for own in parts):
                return None
            pairs = zip(parts, blocks, strict=True)
            return np.concatenate([np.full(len(b), np.nan) if p is None else p for p, b in pairs])

        if len(blocks) == 1:
            return blocks[0]
        return cls(*map(join, zip(*(vars(own).values() for own in blocks), strict=True)))

    @property
    def present(self) -> Flags:
        return is_present(self.values)

    @property
    def trusted_times(self) -> Floats | None:
        """With NaN for those that are wrong."""
        if self.times is None or self.is_misdated is None:
            return self.times
        return np.where(self.is_misdated, np.nan, self.times)

    def by_key(self) -> Iterator[tuple[Any, slice | Ints]]:
        """Each key with its rows, in order of first appearance. Without keys, one that is empty."""
        if self.keys is None:
            yield "", slice(None)
            return
        import pandas as pd

        codes, keys = pd.factorize(self.keys)
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        yield from zip(keys, groups, strict=False)
