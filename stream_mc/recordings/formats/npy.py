"""NumPy's `.npy`: one signal, a row a sample and a column a signal, or named fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_mc.recordings.source import MAX_COLUMNS, Cells, Channel, Indexed


class Npy(Indexed):
    def __init__(self, path: Path) -> None:
        self._path = path
        array = self._open()
        names, width = array.dtype.names, array[:1].size
        if array.ndim > (1 if names else 2) or width > MAX_COLUMNS:
            raise ValueError(f"it must have a row for each sample, not the shape {array.shape}")
        if not array.size:
            raise ValueError("it has no rows")
        super().__init__([Channel(str(name)) for name in names or range(1, width + 1)], len(array))

    def cells(self, rows: slice, wanted: Sequence[int]) -> list[Cells]:
        part = self._open()[rows]  # mapped anew, so that the pages read are let go
        names = part.dtype.names
        return [
            _arrow(part[names[i]] if names else part.reshape(len(part), -1)[:, i]) for i in wanted
        ]

    def _open(self) -> NDArray[Any]:
        return np.atleast_1d(np.lib.format.open_memmap(self._path, "r"))


def _arrow(column: NDArray[Any]) -> Cells:
    kind = column.dtype.kind
    if column.ndim > 1 or kind in "cV":  # several numbers in a cell
        return pa.nulls(len(column), pa.list_(pa.null()))
    if kind in "mM":  # Arrow has no unit above the second
        return pa.array(column.astype(f"{kind}8[us]"))
    is_long = kind == "f" and column.itemsize > 8
    return pa.array(np.array(column, float if is_long else column.dtype.newbyteorder("=")))
