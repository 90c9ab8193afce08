"""Predictions as CSV, JSON Lines or Parquet."""

import gzip
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_mc._common.files import STANDARD, naming, replacing
from stream_mc.recordings.stamps import as_dates

Rows: TypeAlias = Mapping[str, NDArray[Any]]
"""Columns of one length. NaN, None and masked entries are empty cells."""

ROW_GROUP = 2**17
_ENDINGS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_FORMULA = re.compile(r"\s*[=@]|\s*[-+](?![\d.]*$)|[\t\r]")


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    return _ending(path) in ("", *_ENDINGS)


def output_format(path: Path) -> str:
    if not is_table(path):
        raise ValueError(f"{path} must end in .csv, .jsonl or .parquet, or --format must say which")
    return _ENDINGS.get(_ending(path), "csv")


def rows_of(frame: Any) -> Rows:
    return {
        str(name): own.to_numpy()
        if own.dtype.kind in "ifbM"
        else own.to_numpy(object, na_value=None)
        for name, own in frame.items()
    }


def write_table(path: Path, form: str, rows: Rows, dated: bool = False) -> None:
    """Write rows that are all in hand. See `open_output`."""
    with open_output(path, form, {name: own[:0] for name, own in rows.items()}, dated) as write:
        for start in range(0, max(map(len, rows.values())), ROW_GROUP):
            write({name: own[start : start + ROW_GROUP] for name, own in rows.items()})


@contextmanager
def open_output(
    path: Path, form: str, empty: Rows, dated: bool
) -> Iterator[Callable[[Rows], None]]:
    """A function that writes rows with the columns of `empty`. A file appears whole, at the end.

    If `dated`, the columns named for a time are seconds since 1970, and are written as dates.
    """

    def table(rows: Rows) -> Any:
        return pa.table(
            {name: _arrow(rows[name], dated and name.endswith("time")) for name in empty}
        )

    name = "standard output" if path == STANDARD else path
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path == STANDARD else stack.enter_context(replacing(path))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        if form == "parquet":
            write = stack.enter_context(_parquet(file, table(empty).schema))
            yield naming(name)(lambda rows: write(table(rows)))
            return

        @naming(name)
        def write_lines(rows: Rows) -> None:
            lines = _csv_lines(table(rows)) if form == "csv" else _json_lines(table(rows))
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
            file.write(text[0].as_buffer())
            if path == STANDARD or not path.is_file():
                file.flush()

        if form == "csv":
            file.write(f"{','.join(map(_csv_cell, empty))}\n".encode())
        yield write_lines


@contextmanager
def _parquet(file: Any, schema: Any) -> Iterator[Callable[[Any], None]]:
    from pyarrow.parquet import ParquetWriter

    held, count = [schema.empty_table()], 0

    def write(table: Any) -> None:
        nonlocal held, count
        held.append(table)
        count += len(table)
        if count >= ROW_GROUP or len(held) > 4096:
            writer.write_table(pa.concat_tables(held))
            held, count = [], 0

    with ParquetWriter(file, schema) as writer:
        yield write
        if held:
            writer.write_table(pa.concat_tables(held))


def _arrow(column: NDArray[Any], is_date: bool) -> Any:
    if column.dtype == object:
        return pa.array(column, pa.string())
    if is_date:
        return pa.array(as_dates(column))
    return pa.array(np.asarray(column), mask=np.ma.filled(~np.isfinite(column), True))


def _csv_lines(table: Any) -> Any:
    cells = [_text(column, _csv_cell).fill_null("") for column in table.columns]
    return pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "\n", "")


def _csv_cell(text: str) -> str:
    """Quoted where it must be, and marked as text where a spreadsheet would run it."""
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[",;\t\r\n]', text) else text


def _json_lines(table: Any) -> Any:
    parts: list[Any] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        text = _text(column, json.dumps)
        if pa.types.is_timestamp(column.type):
            text = pc.binary_join_element_wise('"', pc.replace_substring(text, " ", "T"), '"', "")
        parts += [f"{',' if parts else '{'}{json.dumps(name)}:", text.fill_null("null")]
    return pc.binary_join_element_wise(*parts, "}\n", "")


def _text(column: Any, quote: Callable[[str], str]) -> Any:
    column = column.combine_chunks()
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode()
        return pa.array(map(quote, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
    text = column.cast(pa.string())
    return (
        pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
        if pa.types.is_timestamp(column.type)
        else text
    )
