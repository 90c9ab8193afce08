"""The service's folder: one SQLite file, which only one process may have open.

It holds what Kafka holds for a worker: the input that saved models lack, the models, and the alarm
records. See `docs/formats.md`.
"""

import sqlite3
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream_mc.messages.state import Write
from stream_mc.service.sources import Record

VERSION = 1
FILE = "state.sqlite"
KEPT_ALARMS = 100_000
READ_AT_ONCE = 10_000

_APPLICATION = int.from_bytes(b"stmc")
_TABLES = f"""
BEGIN;
CREATE TABLE input (
    offset INTEGER PRIMARY KEY, timestamp INTEGER, source TEXT, key BLOB, value BLOB
);
CREATE TABLE state (name BLOB PRIMARY KEY, value BLOB);
CREATE TABLE alarms (number INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE marks (slot INTEGER PRIMARY KEY, digest INTEGER);
CREATE TABLE notes (name TEXT PRIMARY KEY, value);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""


@dataclass
class Changes:
    """What has happened in memory, and waits to be written with the next transaction."""

    state: list[Write] = field(default_factory=list)
    needed: int = 0
    """With `state`, the first offset of the input that is still of use."""
    alarms: list[tuple[int, bytes]] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.state or self.alarms or self.notes)


class Store:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self.path = folder / FILE
        try:
            self._db = sqlite3.connect(self.path, timeout=0)
        except sqlite3.Error as error:
            raise ValueError(f"cannot open {self.path}: {error}") from None
        try:
            self._open()
        except (sqlite3.Error, ValueError) as error:
            self._db.close()
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise ValueError(f"another service is using {folder}") from None
            raise ValueError(f"cannot use {self.path}: {error}") from None

    def close(self) -> None:
        self._db.close()

    def write(self, changes: Changes, records: list[Record], marks: list[tuple[int, int]]) -> None:
        """All of it is on the disk when this returns, or none of it if it raises."""
        run = self._db.executemany
        with self._db:
            rows = ((r.offset, r.timestamp, r.source, r.key, r.value) for r in records)
            run("REPLACE INTO input VALUES (?, ?, ?, ?, ?)", rows)
            run("REPLACE INTO marks VALUES (?, ?)", marks)
            run("REPLACE INTO notes VALUES (?, ?)", changes.notes.items())
            run("REPLACE INTO alarms VALUES (?, ?)", changes.alarms)
            for number, _ in changes.alarms[-1:]:
                self._db.execute("DELETE FROM alarms WHERE number <= ?", [number - KEPT_ALARMS])
            if state := dict(changes.state):
                self._db.execute("DELETE FROM input WHERE offset < ?", [changes.needed])
                run("DELETE FROM state WHERE name = ?", ([name] for name in state))
                run("INSERT INTO state VALUES (?, ?)", (own for own in state.items() if own[1]))

    def note(self, name: str) -> Any:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return row and row[0]

    def state(self) -> Iterator[tuple[bytes, bytes]]:
        return iter(self._db.execute("SELECT name, value FROM state"))

    def marks(self) -> Iterator[tuple[int, int]]:
        return iter(self._db.execute("SELECT * FROM marks"))

    def alarms(self) -> list[tuple[int, bytes]]:
        return self._db.execute("SELECT * FROM alarms ORDER BY number").fetchall()

    def input(self, start: int, stop: int = 2**62) -> Iterator[list[Record]]:
        query = "SELECT * FROM input WHERE offset >= ? AND offset < ? ORDER BY offset LIMIT ?"
        while rows := self._db.execute(query, [start, stop, READ_AT_ONCE]).fetchall():
            yield [Record(*row) for row in rows]
            start = rows[-1][0] + 1

    def _open(self) -> None:
        """An exclusive lock is kept from the first write on, and ends with the process."""
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        (owner,), (version,), (tables,) = (
            self._db.execute(query).fetchone()
            for query in ("PRAGMA application_id", "PRAGMA user_version", "PRAGMA schema_version")
        )
        if tables and owner != _APPLICATION:
            raise ValueError("it is another program's")
        if version > VERSION:
            raise ValueError(f"its format version is {version}, and this release reads {VERSION}")
        for pragma in "journal_mode = WAL", "synchronous = FULL", f"journal_size_limit = {2**25}":
            self._db.execute(f"PRAGMA {pragma}")
        if not tables:
            self._db.executescript(_TABLES)
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO notes VALUES ('name', ?)", [uuid.uuid4().hex])
