"""Excel and OpenDocument workbooks. A sheet is read as the text that it would be saved as."""

import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.formats.sheets import Sheet, choose_sheet, find_sheet
from stream_mc.recordings.formats.text import open_lines
from stream_mc.recordings.source import Source

SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 2**29
MAX_CELLS = 2**25
"""In the rectangle from A1 to a sheet's last row and column, all of which is held in memory."""
_PIECE_CELLS = 2**17
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')
_BREAKS = str.maketrans({"\t": " ", "\n": " ", "\r": " "})


def open_workbook(path: Path, settings: RecordingSettings, labels: bool) -> Source:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _check_size(path)
    as_text = replace(settings, separator="\t")
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        listed = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in listed if sheet.visible == SheetVisibleEnum.Visible]
        if settings.sheet is not None:
            names = [find_sheet([sheet.name for sheet in listed], settings.sheet, "sheet")]
        sources, sheets, faults = {}, [], []
        for name in names:
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            try:
                sources[name] = open_lines(_SheetText(cells, settings.decimal), as_text, labels)
            except ValueError as fault:  # notes, a chart's labels, or nothing
                faults.append((cells.height, f"in the sheet {name!r}, {fault}"))
            else:
                sheets.append(Sheet(name, cells.height, [c.name for c in sources[name].columns]))
    height, fault_of_longest = max(faults, default=(0, "it has no sheets"))
    if not sheets or (height > 100 and height > max(sheet.rows for sheet in sheets)):
        raise ValueError(fault_of_longest + "; or choose a sheet with --sheet" * bool(sheets))
    return sources[choose_sheet(sheets, replace(settings, sheet=None), "sheet")]


class _SheetText:
    is_live = False
    progress = 0.0

    def __init__(self, cells: Any, decimal: str | None) -> None:
        self._cells, self._decimal = cells, decimal or "."

    def __iter__(self) -> Iterator[str]:
        if not self._cells.height:
            return
        rows, done = _with_durations(self._cells.iter_rows()), 0
        while piece := list(islice(rows, max(_PIECE_CELLS // self._cells.width, 1))):
            done += len(piece)
            self.progress = min(done / self._cells.height, 1.0)
            yield "".join("\t".join(map(self._text, row)) + "\n" for row in piece)

    def _text(self, cell: object) -> str:
        if type(cell) is float:
            return repr(cell).removesuffix(".0").replace(".", self._decimal)
        text = str(cell).translate(_BREAKS)
        return '"' + text.replace('"', '""') + '"' if '"' in text else text


def _with_durations(rows: Iterator[list[Any]]) -> Iterator[list[Any]]:
    """Past 24 hours, a column of times of day goes on as dates from 1900, with its 29 February."""
    timed: set[int] = set()
    for row in rows:
        if not {time, date, datetime}.isdisjoint(map(type, row)):
            timed.update(j for j, cell in enumerate(row) if type(cell) is time)
            for j in (j for j in timed if isinstance(row[j], date) and row[j].year < 1910):
                moment = datetime.fromisoformat(str(row[j]))
                row[j] = moment - datetime(1899, 12, 31 - (moment >= datetime(1900, 3, 1)))
        yield row


def _check_size(path: Path) -> None:
    """One stray cell in a far corner would have the library ask for hundreds of gigabytes."""
    size, sheets = path.stat().st_size, []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            sheets = [zipfile.Path(path, n) for n in archive.namelist() if "worksheets/" in n]
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"a workbook is read whole, and may unpack to {MAX_UNPACKED_BYTES:,} bytes; "
            "save the sheet as CSV"
        )
    for sheet in filter(zipfile.Path.is_file, sheets):
        columns, rows = {b"A"}, 0
        with sheet.open("rb") as file:
            while xml := file.read(2**22) + file.readline(2**10):
                cells = _FILLED_CELL.findall(xml)
                columns.update(column for column, _ in cells)
                rows = max(rows, int(cells[-1][1])) if cells else rows
        last = max(columns, key=lambda column: (len(column), column))
        if rows * sum((c - 64) * 26**i for i, c in enumerate(reversed(last))) > MAX_CELLS:
            raise ValueError(
                f"a sheet may span {MAX_CELLS:,} cells, and one reaches to {last.decode()}{rows}; "
                "delete its stray cells, or save it as CSV"
            )
