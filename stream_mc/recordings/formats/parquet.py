"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from stream_mc.recordings.source import BLOCK_SAMPLES, HEAD_ROWS, Cells, Channel, Source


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


def _flattened(table: Any) -> Any:
    """A table with a column `a.b` for each field `b` of a nested column `a`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
