"""Waiting events and early labels in SQLite, written in the transaction that a checkpoint commits."""

import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from streamcost.engine.waiting import Label, StoredEvent
from streamcost.errors import StateError
from streamcost.state.queries import change_schema, select_by_key

_TABLES = """
CREATE TABLE {events} (
    count INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, since REAL, body BLOB NOT NULL, crc INTEGER NOT NULL
);
CREATE INDEX {events}_by_time ON {events} (since) WHERE since IS NOT NULL;
CREATE TABLE {labels} (
    count INTEGER PRIMARY KEY, key TEXT NOT NULL, since REAL, body BLOB NOT NULL, crc INTEGER NOT NULL
);
CREATE INDEX {labels}_by_key ON {labels} (key);
CREATE INDEX {labels}_by_time ON {labels} (since) WHERE since IS NOT NULL;
"""
SCHEMA = _TABLES.format(events="events", labels="labels")

_LABELS_AT_ONCE = 4_096
_COLUMNS = "count, key, since, body, crc"


class WaitingTables:
    def __init__(self, database: sqlite3.Connection, suffix: str = "") -> None:
        self._database = database
        self._events, self._labels = f"events{suffix}", f"labels{suffix}"

    def known(self, keys: Sequence[str]) -> set[str]:
        query, few = f"SELECT key FROM {self._events}", len(keys) // 4
        if few:  # Where ids rise with time, hardly any that waits lies among the new ones.
            among = self._database.execute(
                f"{query} WHERE key BETWEEN ? AND ? LIMIT ?", (min(keys), max(keys), few)
            )
            if len(found := {key for (key,) in among}) < few:
                return found.intersection(keys)
        return {key for (key,) in select_by_key(self._database, query, keys)}

    def add(self, events: Iterable[StoredEvent]) -> None:
        self._insert(self._events, events)

    def get(self, keys: Sequence[str]) -> list[StoredEvent]:
        return _verified(select_by_key(self._database, f"SELECT {_COLUMNS} FROM {self._events}", keys))

    def replace(self, events: Iterable[StoredEvent]) -> None:
        changes = [(body, zlib.crc32(body), count) for count, _, _, body in events]
        self._database.executemany(f"UPDATE {self._events} SET body = ?, crc = ? WHERE count = ?", changes)

    def pop_oldest(self, limit: int) -> list[StoredEvent]:
        return self._pop(self._events, self._select(self._events, "ORDER BY count LIMIT ?", limit))

    def pop_begun_by(self, time: float, limit: int) -> list[StoredEvent]:
        due = self._select(self._events, "WHERE since <= ? ORDER BY since, count LIMIT ?", time, limit)
        return self._pop(self._events, due)

    def keep_labels(self, labels: Iterable[Label]) -> None:
        self._insert(self._labels, [(*row[:3], msgspec.msgpack.encode(row[3:])) for row in labels])

    def pop_labels(self, keys: Sequence[str]) -> list[Label]:
        rows = self._pop(
            self._labels, select_by_key(self._database, f"SELECT {_COLUMNS} FROM {self._labels}", keys)
        )
        return _as_labels(rows)

    def date_labels(self, now: float) -> None:
        self._database.execute(f"UPDATE {self._labels} SET since = ? WHERE since IS NULL", (now,))

    def drop_labels(self, begun_by: float | None, at_least: int) -> int:
        dropped = self._database.execute(f"DELETE FROM {self._labels} WHERE since <= ?", (begun_by,)).rowcount
        counts = f"SELECT count FROM {self._labels} ORDER BY count LIMIT ?"
        oldest = f"DELETE FROM {self._labels} WHERE count IN ({counts})"
        return dropped + self._database.execute(oldest, (max(0, at_least - dropped),)).rowcount

    def clear(self) -> None:
        for table in (self._events, self._labels):
            self._database.execute(f"DELETE FROM {table}")

    def _insert(self, table: str, rows: Iterable[StoredEvent]) -> None:
        cells: list[object] = []
        for row in rows:
            cells += row
            cells.append(zlib.crc32(row[3]))
        # Many rows to a statement take half the time. A few fixed sizes let SQLite reuse the statements.
        done = 0
        for size in (100, 10, 1):
            statement = f"INSERT INTO {table} VALUES {','.join(['(?, ?, ?, ?, ?)'] * size)}"
            while len(cells) - done >= 5 * size:
                self._database.execute(statement, cells[done : (done := done + 5 * size)])

    def _select(self, table: str, clause: str, *values: float) -> list[Any]:
        return self._database.execute(f"SELECT {_COLUMNS} FROM {table} {clause}", values).fetchall()

    def _pop(self, table: str, rows: list[Any]) -> list[StoredEvent]:
        self._database.executemany(f"DELETE FROM {table} WHERE count = ?", [row[:1] for row in rows])
        return _verified(rows)


class PartitionTables(WaitingTables):
    """Those of one partition, in a worker of a group."""

    def __init__(self, database: sqlite3.Connection, number: int) -> None:
        super().__init__(database, f"_{number:d}")

    def create(self) -> None:
        tables = _TABLES.format(events=self._events, labels=self._labels)
        change_schema(
            self._database, re.sub("CREATE (TABLE|INDEX)", r"\g<0> IF NOT EXISTS", tables).split(";")
        )

    def drop(self) -> None:
        change_schema(
            self._database, [f"DROP TABLE IF EXISTS {table}" for table in (self._events, self._labels)]
        )

    def oldest(self) -> StoredEvent | None:
        return next(iter(_verified(self._select(self._events, "ORDER BY count LIMIT 1"))), None)

    def next_to_end(self) -> StoredEvent | None:
        rows = self._select(self._events, "WHERE since IS NOT NULL ORDER BY since, count LIMIT 1")
        return _verified(rows)[0] if rows else self.oldest()

    def scan_labels(self) -> Iterator[list[Label]]:
        """All waiting labels, a few at a time."""
        count = -1
        while rows := self._select(
            self._labels, "WHERE count > ? ORDER BY count LIMIT ?", count, _LABELS_AT_ONCE
        ):
            count = rows[-1][0]
            yield _as_labels(_verified(rows))

    def pop_after(self, count: int, limit: int) -> list[StoredEvent]:
        rows = self._select(self._events, "WHERE count > ? ORDER BY count LIMIT ?", count, limit)
        return self._pop(self._events, rows)


def _as_labels(rows: list[StoredEvent]) -> list[Label]:
    return [Label(count, key, since, *msgspec.msgpack.decode(body)) for count, key, since, body in rows]


def _verified(rows: list[Any]) -> list[StoredEvent]:
    if any(zlib.crc32(row[3]) != row[4] for row in rows):
        raise StateError("the state is damaged: a waiting event fails its checksum; restore a backup")
    return [row[:4] for row in rows]
