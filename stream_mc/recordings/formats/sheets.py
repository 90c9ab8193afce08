"""Choosing the table in a file that holds several: a workbook's sheets, or a document's arrays."""

from dataclasses import dataclass

from stream_mc.config.recording import RecordingSettings, listed


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: int
    columns: list[str]


def choose_sheet(sheets: list[Sheet], settings: RecordingSettings, noun: str) -> str:
    """The one that is named. Otherwise, of those with the wanted columns, the longest by far."""
    if settings.sheet is not None:
        return find_sheet([sheet.name for sheet in sheets], settings.sheet, noun)
    wanted = [name.strip().casefold() for name in listed(settings.columns)]
    fitting = [
        sheet
        for sheet in sheets
        if all(any(c.casefold().startswith(name) for c in sheet.columns) for name in wanted)
    ]
    longest = max(fitting or sheets, key=lambda sheet: sheet.rows)
    rivals = [
        sheet.name
        for sheet in fitting or sheets
        if 2 * sheet.rows > longest.rows or sheet.columns == longest.columns
    ]
    if rivals[1:]:
        raise ValueError(f"it has several {noun}s: {_list(rivals)}; choose one with --sheet")
    return longest.name


def find_sheet(names: list[str], wanted: str | int, noun: str) -> str:
    """A name, in any letter case, or else a position from 1."""
    positions = {str(i): name for i, name in enumerate(names, 1)}
    known = positions | {name.strip().casefold(): name for name in names}
    if (found := known.get(str(wanted).strip().casefold())) is None:
        raise ValueError(f"it has no {noun} {str(wanted)!r}, only {_list(names)}")
    return found


def _list(names: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:40])
