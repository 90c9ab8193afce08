"""Telling the formats of text apart, by how it begins."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from stream_mc.config.recording import RecordingSettings
from stream_mc.recordings.formats.delimited import Delimited, find_layout
from stream_mc.recordings.formats.green_button import open_green_button
from stream_mc.recordings.formats.json_document import is_document, open_document
from stream_mc.recordings.formats.json_lines import JsonLines
from stream_mc.recordings.formats.layout import Kind
from stream_mc.recordings.formats.lines import Lines, Text
from stream_mc.recordings.formats.mosquitto import MosquittoLines
from stream_mc.recordings.formats.nem12 import open_nem12
from stream_mc.recordings.source import HEAD_ROWS, Source

_HEAD_CHARACTERS = 2**22


def open_text(path: Path, settings: RecordingSettings, labels: bool) -> Source:
    lines = Lines(path, settings.encoding)
    beginning = "" if lines.is_live else lines.beginning(2**20)
    if is_document(beginning, is_whole=True):
        return open_document(lines, settings)
    meter = open_green_button(lines, beginning) or open_nem12(lines, beginning)
    return meter or open_lines(lines, settings, labels)


def open_lines(lines: Text, settings: RecordingSettings, labels: bool) -> Source:
    """Read until the table shows. On a pipe that is its first row."""
    pieces, text, found = iter(lines), "", None
    for head, text in _heads(pieces, lines.is_live):
        if text.count("\0") > len(text) / 10 + 64 * lines.is_live:  # a serial port starts with some
            raise ValueError("it is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
        if lines.is_live and is_document(text, is_whole=False):
            raise ValueError(
                "it is one JSON document; save it as a file, or write an object a line, "
                "as jq -c '.[]' does"
            )
        if not (labels or settings.separator) and MosquittoLines.fits(head):
            return MosquittoLines(lines, chain([text], pieces), head)
        if JsonLines.fits(head):
            return JsonLines(lines, chain([text], pieces), head)
        if found := find_layout(head, settings, labels):
            shape, header = found
            is_lone_label = labels and len(header.names) == 1 and not settings.columns
            may_be_banner = Kind.WORD in shape.kinds and not any(header.names)
            if is_lone_label or not may_be_banner or sum(map(bool, head[header.lines :])) > 1:
                break
    if found is None:
        hint = "; to predict labels, pass --labels" * (text.count("\n") > 2 and not labels)
        raise ValueError(f"it has no rows of numbers{hint}" if text.strip() else "it is empty")
    return Delimited(lines, chain([text], pieces), head, *found, settings.key)


def _heads(pieces: Iterator[str], is_live: bool) -> Iterator[tuple[list[str], str]]:
    """The first lines and all the text read: once for a file, and as it grows for a pipe."""
    text = ""
    for piece in pieces:
        text += piece
        if text.count("\n") >= HEAD_ROWS or len(text) > _HEAD_CHARACTERS:
            break
        if is_live:
            yield text.split("\n")[:-1], text
    yield text.split("\n", HEAD_ROWS)[:-1], text
