"""Tables whose columns have types: Parquet and `.npy`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_mc.recordings.source import (
    BLOCK_SAMPLES,
    HEAD_ROWS,
    MAX_COLUMNS,
    Cells,
    Channel,
    Source,
)


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            first = next(file.iter_batches(HEAD_ROWS), None)
        if first is None:
            raise ValueError("it has no rows")
        table = _flattened(pa.table(first))
        self.columns = [Channel(name) for name in table.column_names]
        self.head = [column.combine_chunks() for column in table.columns]

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        names, done = [self.columns[i].name for i in wanted], 0
        with self._open() as file:
            for batch in file.iter_batches(BLOCK_SAMPLES, columns=names):
                done += len(batch)
                self.progress = done / file.metadata.num_rows
                table = _flattened(pa.table(batch))
                yield [table[name].combine_chunks() for name in names]

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self._path, buffer_size=2**20, pre_buffer=False)


class Npy(Source):
    """One signal, a row a sample and a column a signal, or an array with named fields."""

    def __init__(self, path: Path) -> None:
        self._path = path
        array = self._open()
        self._rows, names = len(array), array.dtype.names
        if array.ndim > (1 if names else 2) or array[:1].size > MAX_COLUMNS:
            raise ValueError(f"it must have a row for each sample, not the shape {array.shape}")
        if not array.size:
            raise ValueError("it has no rows")
        self.columns = [Channel(str(name)) for name in names or range(1, array[:1].size + 1)]
        self.head = self._slice(0, HEAD_ROWS, list(range(len(self.columns))))

    def read(self, wanted: list[int]) -> Iterator[list[Cells]]:
        for start in range(0, self._rows, BLOCK_SAMPLES):
            self.progress = min((start + BLOCK_SAMPLES) / self._rows, 1.0)
            yield self._slice(start, start + BLOCK_SAMPLES, wanted)

    def _slice(self, start: int, stop: int, wanted: list[int]) -> list[Cells]:
        rows = self._open()[start:stop]  # mapped anew, so that the pages read are let go
        names = rows.dtype.names
        columns = [rows[names[i]] if names else rows.reshape(len(rows), -1)[:, i] for i in wanted]
        return list(map(_arrow, columns))

    def _open(self) -> NDArray[Any]:
        return np.atleast_1d(np.lib.format.open_memmap(self._path, "r"))


def _arrow(column: NDArray[Any]) -> Cells:
    kind = column.dtype.kind
    if column.ndim > 1 or kind in "cV":  # several numbers in a cell
        return pa.nulls(len(column), pa.list_(pa.null()))
    if kind in "mM":  # Arrow has no unit above the second
        return pa.array(column.astype(f"{kind}8[us]"))
    return pa.array(
        np.array(
            column, float if column.itemsize > 8 and kind == "f" else column.dtype.newbyteorder("=")
        )
    )


def _flattened(table: Any) -> Any:
    """A table with a column `a.b` for each field `b` of a nested column `a`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
