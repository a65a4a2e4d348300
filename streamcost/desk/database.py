"""The desk's SQLite file: its tables, its one writer, and its readers."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from streamcost.errors import StateError, StateInUse
from streamcost.state.permissions import private_file
from streamcost.state.wipe import wipe

FILE_NAME = "desk.sqlite"
SEGMENT = 4_096
"""Links are indexed by segments of so many places: new ones touch few pages, and old ones go at once."""
KEPT = -1
"""The segment of the links whose events have left the window, but have a case or a verdict."""

DEAREST_FIRST = "ORDER BY saving DESC, stake DESC, place"
"""The queue's order. The stake decides while the model is not ready, and every expected saving is 0."""

_FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
-- The window of the latest events. `place` rises by one for each, or by more for a large one.
CREATE TABLE events (
    place INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, is_whole INTEGER NOT NULL,
    action TEXT, probability REAL, marks BLOB NOT NULL, body BLOB NOT NULL, prediction BLOB
);
CREATE TABLE links (
    segment INTEGER, entity INTEGER, place INTEGER, PRIMARY KEY (segment, entity, place)
) WITHOUT ROWID;
CREATE INDEX kept_links ON links (place) WHERE segment = {KEPT};
CREATE TABLE cases (
    place INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, state TEXT NOT NULL, closed_at INTEGER,
    kind TEXT NOT NULL, saving REAL NOT NULL, stake REAL, began REAL NOT NULL,
    reasons TEXT NOT NULL, marks BLOB NOT NULL
);
CREATE INDEX queue ON cases (saving DESC, stake DESC, place, kind, began, marks, state) WHERE state = 'open';
CREATE INDEX ages ON cases (kind, began, stake, saving, state) WHERE state = 'open';
CREATE INDEX closed ON cases (closed_at) WHERE state != 'open';
CREATE TABLE labels (
    number INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE,
    label BLOB NOT NULL, source TEXT NOT NULL, is_report INTEGER NOT NULL
);
-- Everything that was said. A row without a label takes the one before it back.
CREATE TABLE verdicts (
    token TEXT NOT NULL UNIQUE, hash INTEGER NOT NULL, at REAL NOT NULL,
    id BLOB NOT NULL, label BLOB, reviewer TEXT NOT NULL, note TEXT NOT NULL
);
CREATE INDEX verdicts_by_event ON verdicts (hash, at);
CREATE INDEX verdicts_by_time ON verdicts (at);
-- Erased events, whose predictions and labels may still be on their way.
CREATE TABLE erased (number INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE);
CREATE TRIGGER event_goes AFTER DELETE ON events BEGIN
    DELETE FROM links WHERE segment = {KEPT} AND place = old.place;
    DELETE FROM labels WHERE hash = old.hash;
END;
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_CACHE_KILOBYTES, _LOG_PAGES = 32_000, 8_000


class Database:
    """The writer's connection, which threads take turns with."""

    def __init__(self, folder: Path, connection: sqlite3.Connection, descriptor: int) -> None:
        self.folder, self._connection, self._descriptor = folder, connection, descriptor
        self._lock = threading.Lock()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction. A power cut may lose the last ones, which are then read from the stream again."""
        with self._lock, _reporting(self.folder), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def wipe(self) -> bool:
        """Overwrite what deleted rows have left in the file. False if a reader is in the way."""
        with self._lock, _reporting(self.folder):
            return wipe(self._connection, self._descriptor)


@contextmanager
def open_database(folder: Path) -> Iterator[Database]:
    """Open or create the file. Raises StateInUse if a desk is running on it."""
    with ExitStack() as stack:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        try:
            fcntl.flock(
                stack.enter_context(private_file(folder / "desk.lock")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
        except BlockingIOError:
            raise StateInUse(f"another streamcost is using the desk in {folder}") from None
        descriptor = stack.enter_context(private_file(folder / FILE_NAME))
        with _reporting(folder):
            connection = sqlite3.connect(folder / FILE_NAME, isolation_level=None, check_same_thread=False)
            stack.callback(connection.close)
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
                f"PRAGMA cache_size = -{_CACHE_KILOBYTES}; PRAGMA wal_autocheckpoint = {_LOG_PAGES};"
                f"PRAGMA journal_size_limit = {2 * 4_096 * _LOG_PAGES}; PRAGMA secure_delete = OFF"
            )
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if not found:
                connection.executescript(_SCHEMA)
            elif found != _FORMAT:
                raise StateError(f"{folder / FILE_NAME} was written by a later release of streamcost")
        yield Database(folder, connection, descriptor)


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection that sees one moment of the file, and never waits for the writer."""
    address = f"{(folder / FILE_NAME).absolute().as_uri()}?mode=rw"
    with _reporting(folder), closing(sqlite3.connect(address, uri=True, isolation_level=None)) as connection:
        connection.executescript("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY; BEGIN")
        yield connection


def note(connection: sqlite3.Connection, name: str, default: Any) -> Any:
    row = connection.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0]) if row else default


def set_note(connection: sqlite3.Connection, name: str, value: object) -> None:
    connection.execute("REPLACE INTO notes VALUES (?, ?)", (name, msgspec.json.encode(value)))


def listed(values: Any) -> str:
    """Values as one parameter, for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(list(values)).decode()


@contextmanager
def _reporting(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise StateError(f"cannot use {folder / FILE_NAME}: {error}") from error
