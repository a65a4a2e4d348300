"""Waiting events and early labels in SQLite, written in the transaction that a checkpoint commits."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from xxhash import xxh32_intdigest

from streamcost.config.codes import plain_code
from streamcost.engine.labels.scored import NO_COHORT, STUB
from streamcost.engine.labels.waiting import NO_EVENTS, Body, EncodedEvent, Label, WaitingEvents
from streamcost.errors import StateError
from streamcost.state.queries import change_schema, select_by_key
from streamcost.state.row_formats import RowFormats

_TABLES_OF_FORMAT_1 = """
CREATE TABLE {events} (
    count INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, since REAL, body BLOB NOT NULL, crc INTEGER NOT NULL
);
CREATE INDEX {events}_by_time ON {events} (since) WHERE since IS NOT NULL;
CREATE TABLE {labels} (
    count INTEGER PRIMARY KEY, key TEXT NOT NULL, since REAL, body BLOB NOT NULL, crc INTEGER NOT NULL
);
CREATE INDEX {labels}_by_key ON {labels} (key);
CREATE INDEX {labels}_by_time ON {labels} (since) WHERE since IS NOT NULL
"""
_TO_FORMAT_2 = """
ALTER TABLE {events} ADD COLUMN cohort INTEGER;
ALTER TABLE {events} ADD COLUMN row_format INTEGER;
CREATE INDEX {events}_by_cohort ON {events} (cohort, since) WHERE cohort IS NOT NULL
"""
"""No row is rewritten, so this takes a moment even for millions."""

_ROWS_IN_AN_INSERT = (100, 10, 1)
"""Many rows to a statement take half the time. A few fixed sizes let SQLite reuse the statements."""
_ROWS_AT_ONCE = 256
"""A scan gives so many rows at a time, since scoring waits for the work on them."""
_COLUMNS = "count, key, since, body, crc"


class WaitingTables:
    """The tables of the events that wait for a label, and of the labels that wait for their event."""

    def __init__(self, database: sqlite3.Connection, formats: RowFormats, suffix: str = "") -> None:
        self._database, self._formats = database, formats
        self._events, self._labels = f"events{suffix}", f"labels{suffix}"
        self._select_events = f"SELECT {_COLUMNS}, row_format FROM {self._events}"

    def create(self) -> None:
        """Create the tables, or bring them up to date."""
        columns = [name for _, name, *_ in self._database.execute(f"PRAGMA table_info({self._events})")]
        scripts = [] if columns else [_TABLES_OF_FORMAT_1]
        if "cohort" not in columns:
            scripts.append(_TO_FORMAT_2)
        for script in scripts:
            change_schema(self._database, script.format(events=self._events, labels=self._labels).split(";"))

    def known(self, keys: Sequence[str]) -> set[str]:
        query, few = f"SELECT key FROM {self._events}", len(keys) // 4
        if few:  # Where ids rise with time, hardly any that waits lies among the new ones.
            among = self._database.execute(
                f"{query} WHERE key BETWEEN ? AND ? LIMIT ?", (min(keys), max(keys), few)
            )
            if len(found := {key for (key,) in among}) < few:
                return found.intersection(keys)
        return {key for (key,) in select_by_key(self._database, query, keys)}

    def add(self, events: WaitingEvents) -> None:
        columns = events.counts, events.keys, events.began.tolist(), *self._stored(events)
        cells: list[object] = [None] * (len(columns) * len(events))
        for place, column in enumerate(columns):
            cells[place :: len(columns)] = column
        self._insert(self._events, f"(?, ?, ?, ?, ?, nullif(?, {NO_COHORT}), ?)", cells)

    def get(self, keys: Sequence[str]) -> WaitingEvents:
        return self._as_events(select_by_key(self._database, self._select_events, keys))

    def replace(self, events: WaitingEvents) -> None:
        changes = zip(*self._stored(events), events.counts, strict=True)
        columns = f"body = ?, crc = ?, cohort = nullif(?, {NO_COHORT}), row_format = ?"
        self._database.executemany(f"UPDATE {self._events} SET {columns} WHERE count = ?", changes)

    def after(self, count: int, limit: int) -> WaitingEvents:
        return self._where("WHERE count > ? ORDER BY count LIMIT ?", count, limit)

    def oldest(self) -> WaitingEvents:
        """The event that came first, or none."""
        return self._where("ORDER BY count LIMIT 1")

    def next_to_end(self) -> WaitingEvents:
        """The event whose wait ends first, or none."""
        return self._where("WHERE since IS NOT NULL ORDER BY since, count LIMIT 1") or self.oldest()

    def pop_oldest(self, limit: int) -> WaitingEvents:
        return self._pop_where("ORDER BY count LIMIT ?", limit)

    def pop_begun_by(self, time: float, limit: int) -> WaitingEvents:
        return self._pop_where("WHERE since <= ? ORDER BY since, count LIMIT ?", time, limit)

    def in_queues(self, spans: Iterable[tuple[int, float, float]]) -> WaitingEvents:
        """For each span, the events in its queue whose waits began from its start up to its end."""
        query = f"{self._select_events} WHERE cohort = ? AND since >= ? AND since < ?"
        return self._as_events([row for span in spans for row in self._database.execute(query, span)])

    def nth_in_queue(self, queue: int, start: float, end: float, n: int) -> float | None:
        """When the wait began of the queue's nth event in that span; None if it has fewer."""
        query = f"SELECT since FROM {self._events} WHERE cohort = ? AND since >= ? AND since < ?"
        query += " ORDER BY since LIMIT 1 OFFSET ?"
        return next((since for (since,) in self._database.execute(query, (queue, start, end, n))), None)

    def redate(self, counts: range, later_than: float, now: float) -> int:
        """Date the undated records among these counts at `now`, and the events dated after `later_than`.

        Returns how many events were dated too late. A label keeps its date, since it may be early.
        """
        # The plus keeps SQLite to the range of counts.
        update = "UPDATE {} SET since = ? WHERE count >= ? AND count < ? AND +since {}"
        values = (now, counts.start, counts.stop)
        for table in (self._events, self._labels):
            self._database.execute(update.format(table, "IS NULL"), values)
        latest = f"SELECT 1 FROM {self._events} WHERE since > ? LIMIT 1"  # The index rules most calls out.
        if not self._database.execute(latest, (later_than,)).fetchall():
            return 0
        return self._database.execute(update.format(self._events, "> ?"), (*values, later_than)).rowcount

    def keep_labels(self, labels: Iterable[Label]) -> None:
        cells: list[object] = []
        for label in labels:
            body = msgspec.msgpack.encode(label[3:])
            cells += (*label[:3], body, zlib.crc32(body))
        self._insert(self._labels, "(?, ?, ?, ?, ?)", cells)

    def known_labels(self, keys: Sequence[str]) -> set[str]:
        return {key for (key,) in select_by_key(self._database, f"SELECT key FROM {self._labels}", keys)}

    def get_labels(self, keys: Sequence[str]) -> list[Label]:
        rows = select_by_key(self._database, f"SELECT {_COLUMNS} FROM {self._labels}", keys)
        return _as_labels(_verified(rows))

    def pop_labels(self, keys: Sequence[str]) -> list[Label]:
        self.remove_labels(labels := self.get_labels(keys))
        return labels

    def drop_labels(self, begun_by: float | None, at_least: int) -> int:
        dropped = self._database.execute(f"DELETE FROM {self._labels} WHERE since <= ?", (begun_by,)).rowcount
        counts = f"SELECT count FROM {self._labels} ORDER BY count LIMIT ?"
        oldest = f"DELETE FROM {self._labels} WHERE count IN ({counts})"
        return dropped + self._database.execute(oldest, (max(0, at_least - dropped),)).rowcount

    def scan(self) -> Iterator[WaitingEvents]:
        """All waiting events, a few at a time."""
        count = -1
        while events := self.after(count, _ROWS_AT_ONCE):
            count = events.counts[-1]
            yield events

    def scan_labels(self) -> Iterator[list[Label]]:
        count, query = -1, f"SELECT {_COLUMNS} FROM {self._labels} WHERE count > ? ORDER BY count LIMIT ?"
        while rows := self._database.execute(query, (count, _ROWS_AT_ONCE)).fetchall():
            count = rows[-1][0]
            yield _as_labels(_verified(rows))

    def remove(self, events: WaitingEvents) -> None:
        self._database.executemany(f"DELETE FROM {self._events} WHERE count = ?", zip(events.counts))

    def remove_labels(self, labels: Sequence[Label]) -> None:
        self._database.executemany(f"DELETE FROM {self._labels} WHERE count = ?", [x[:1] for x in labels])

    def clear(self) -> None:
        for table in (self._events, self._labels):
            self._database.execute(f"DELETE FROM {table}")

    def _stored(self, events: WaitingEvents) -> tuple[list[Body], list[int], list[int], list[int]]:
        """The columns `body`, `crc`, `cohort` and `row_format`."""
        bodies, numbers = list(events.fresh_bodies()), [self._formats.current] * len(events)
        for row in (events.rows["room"] == STUB).nonzero()[0].tolist():
            bodies[row], numbers[row] = deflate(bodies[row]), -numbers[row]
        return bodies, list(map(xxh32_intdigest, bodies)), events.rows["queue"].tolist(), numbers

    def _insert(self, table: str, row: str, cells: list[object]) -> None:
        done, width = 0, row.count("?")
        for size in _ROWS_IN_AN_INSERT:
            # A failure ends the transaction anyway, so SQLite can do without a journal for the statement.
            statement = f"INSERT OR FAIL INTO {table} VALUES {','.join([row] * size)}"
            while len(cells) - done >= width * size:
                self._database.execute(statement, cells[done : (done := done + width * size)])

    def _where(self, clause: str, *values: float) -> WaitingEvents:
        return self._as_events(self._database.execute(f"{self._select_events} {clause}", values).fetchall())

    def _pop_where(self, clause: str, *values: float) -> WaitingEvents:
        self.remove(events := self._where(clause, *values))
        return events

    def _as_events(self, rows: list[Any]) -> WaitingEvents:
        if not rows:
            return NO_EVENTS
        events, current = _verified(rows), self._formats.current
        for index, row in enumerate(rows):
            if (number := row[5]) != current:
                body, number = (inflate(row[3]), -number) if number and number < 0 else (row[3], number)
                body = body if number == current else self._formats.updated(body, number)
                events[index] = row[0], row[1], row[2], body
        return WaitingEvents.decode(events)


class PartitionTables(WaitingTables):
    """The waiting tables of one partition, in a worker of a group."""

    def __init__(self, database: sqlite3.Connection, formats: RowFormats, number: int) -> None:
        super().__init__(database, formats, f"_{number:d}")

    def drop(self) -> None:
        change_schema(
            self._database, [f"DROP TABLE IF EXISTS {table}" for table in (self._events, self._labels)]
        )

    def pop_after(self, count: int, limit: int) -> WaitingEvents:
        return self._pop_where("WHERE count > ? ORDER BY count LIMIT ?", count, limit)


def respell_ids(database: sqlite3.Connection) -> None:
    """Give the ids that formats 1 and 2 kept as "7.0" the spelling that their labels will now have."""
    database.create_function("plain_code", 1, plain_code, deterministic=True)
    tables = (
        "SELECT name FROM sqlite_master WHERE type = 'table' AND (name GLOB 'events*' OR name GLOB 'labels*')"
    )
    update = (
        "UPDATE OR IGNORE {} SET key = plain_code(key) WHERE key GLOB '*[.,+]*' AND key != plain_code(key)"
    )
    change_schema(database, [update.format(name) for (name,) in database.execute(tables).fetchall()])


def deflate(body: Body) -> bytes:
    """A stub is mostly zeros. Its row names its format with a minus sign. Part of the state format."""
    compressor = zlib.compressobj(1, wbits=-9, memLevel=1)
    return compressor.compress(body) + compressor.flush()


def inflate(body: bytes) -> bytes:
    return zlib.decompress(body, wbits=-9)


def _as_labels(rows: list[EncodedEvent]) -> list[Label]:
    return [Label(count, key, since, *msgspec.msgpack.decode(body)) for count, key, since, body in rows]


def _verified(rows: list[Any]) -> list[EncodedEvent]:
    """Check the rows' checksums, and strip them.

    An event that names its row format has the quicker checksum. Part of the state format.
    """
    if any((xxh32_intdigest if any(row[5:]) else zlib.crc32)(row[3]) != row[4] for row in rows):
        raise StateError("the state is damaged: a waiting event fails its checksum; restore a backup")
    return [row[:4] for row in rows]
