"""The answers that have been given, in a file of their own, since they cannot wait for a checkpoint."""

import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streamcost.engine.decide.answers import UNPLACED, Answer
from streamcost.state.packing import pack, unpack
from streamcost.state.queries import checked, select_by_key
from streamcost.state.wipe import wipe

FILE_NAME = "answers.sqlite"

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS answers (
    key TEXT NOT NULL UNIQUE, source TEXT NOT NULL, offset INTEGER NOT NULL, since REAL,
    body BLOB NOT NULL, checksum INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS answers_by_position ON answers (source, offset);
CREATE INDEX IF NOT EXISTS answers_by_time ON answers (since);
"""
# The first answer for an event stands. Only a later event with the same id replaces it.
_INSERT = f"""
INSERT OR REPLACE INTO answers SELECT :key, :source, :offset, :since, :body, :checksum WHERE NOT EXISTS (
    SELECT 1 FROM answers
    WHERE key = :key AND (:offset = {UNPLACED} OR (source = :source AND offset >= :offset))
)
"""
_ROWS_AT_ONCE = 512


class AnswerBook:
    """The stored predictions that callers and rebuilds look up by event id. Any thread may use it."""

    def __init__(self, database: sqlite3.Connection, descriptor: int | None, *, sync_each: bool) -> None:
        """Without `sync_each`, as where Kafka has them too, they last only once `save` has followed."""
        self._syncs_each = sync_each
        self._database, self._descriptor, self._added = database, descriptor, threading.Condition()
        database.executescript(f"{_SCHEMA} PRAGMA synchronous = {'FULL' if sync_each else 'NORMAL'};")

    def add(self, answers: Iterable[Answer], now: float | None) -> None:
        rows = []
        for answer in answers:
            body = pack(answer)
            place = {"key": answer.key, "source": answer.source, "offset": answer.offset}
            rows.append(place | {"since": now, "body": body, "checksum": zlib.crc32(body)})
        with self._added:
            self._database.executemany(_INSERT, rows)
            if self._syncs_each:
                self._database.commit()
            self._added.notify_all()

    def between(self, source: str, first: int, last: int) -> list[Answer]:
        query = "SELECT body, checksum FROM answers WHERE source = ? AND offset BETWEEN ? AND ?"
        with self._added:
            return _verified(self._database.execute(query, (source, first, last)))

    def find(self, keys: Sequence[str], timeout: float = 0.0) -> dict[str, Answer]:
        """The answers for these keys, waiting up to `timeout` seconds for those that are missing."""
        found: dict[str, Answer] = {}

        def has_all() -> bool:
            missing = [key for key in keys if key not in found]
            rows = select_by_key(self._database, "SELECT body, checksum FROM answers", missing)
            found.update((answer.key, answer) for answer in _verified(rows))
            return all(key in found for key in missing)

        with self._added:
            self._added.wait_for(has_all, timeout)
        return found

    def scan(self) -> Iterator[list[Answer]]:
        """All answers, a few at a time."""
        query, last = "SELECT body, checksum, rowid FROM answers WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
        while True:
            with self._added:
                rows = self._database.execute(query, (last, _ROWS_AT_ONCE)).fetchall()
            if not rows:
                return
            yield _verified([row[:2] for row in rows])
            last = rows[-1][2]

    def remove(self, answers: Iterable[Answer]) -> None:
        with self._added:
            self._database.executemany("DELETE FROM answers WHERE key = ?", [(each.key,) for each in answers])
            self._database.commit()

    def wipe(self) -> bool:
        with self._added:
            return self._descriptor is None or wipe(self._database, self._descriptor)

    def save(self, now: float | None, kept_for: float, most: int) -> None:
        """Keep only the `most` latest answers, of the last `kept_for` seconds of event time."""
        with self._added:
            database = self._database
            if now is not None:
                database.execute("UPDATE answers SET since = ? WHERE since IS NULL", (now,))
                database.execute("DELETE FROM answers WHERE since < ?", (now - kept_for,))
            database.execute(
                "DELETE FROM answers WHERE rowid <= (SELECT max(rowid) FROM answers) - ?", (most,)
            )
            database.commit()
            database.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _verified(rows: Iterable[Any]) -> list[Answer]:
    return [unpack(checked(body, checksum, "an answer"), Answer) for body, checksum in rows]
