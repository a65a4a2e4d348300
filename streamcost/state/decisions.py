"""Stores the kept decisions in SQLite, in the transaction that a checkpoint commits."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from streamcost.engine.kept_decisions import KeptDecision, KeptGrounds
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.state.packing import pack, unpack
from streamcost.state.queries import change_schema, checked
from streamcost.state.row_formats import RowFormats
from streamcost.state.waiting import deflate, inflate

_SCHEMA = [
    "CREATE TABLE IF NOT EXISTS decisions (id INTEGER PRIMARY KEY, key TEXT NOT NULL, "
    "count INTEGER NOT NULL, since REAL, row_format INTEGER NOT NULL, body BLOB NOT NULL, "
    "crc INTEGER NOT NULL, evidence BLOB NOT NULL, evidence_crc INTEGER NOT NULL, "
    "has_ended INTEGER NOT NULL, UNIQUE (key, count))",
    "CREATE INDEX IF NOT EXISTS decisions_by_time ON decisions (since) WHERE since IS NOT NULL",
]
_COLUMNS = "count, key, since, row_format, body, crc, evidence, evidence_crc, has_ended"
_ADD = (
    f"INSERT INTO decisions ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (key, count) DO UPDATE SET (row_format, body, crc, has_ended) = "
    "(excluded.row_format, excluded.body, excluded.crc, excluded.has_ended)"
)
_ROWS_AT_ONCE = 128
_DROPPED_AT_ONCE = 16_384
"""More than a step can add, and few enough that a shorter `state.decisions` stalls no step."""
_WHAT = "a kept decision"


class DecisionTable:
    """The table of the decisions that `explain` finds after their wait."""

    def __init__(self, database: sqlite3.Connection, formats: RowFormats) -> None:
        change_schema(database, _SCHEMA)
        self._database, self._formats = database, formats

    def add(self, events: WaitingEvents, evidence: Sequence[KeptGrounds], *, has_ended: bool) -> None:
        rows = [
            (
                count,
                key,
                since,
                self._formats.current,
                *_summed(deflate(body)),
                *_summed(pack(own)),
                has_ended,
            )
            for (count, key, since, body), own in zip(events.encode(), evidence, strict=True)
        ]
        self._database.executemany(_ADD, rows)

    def update(self, events: WaitingEvents) -> None:
        self._database.executemany(
            "UPDATE decisions SET row_format = ?, body = ?, crc = ? WHERE key = ? AND count = ?",
            [(self._formats.current, *_summed(deflate(body)), key, n) for n, key, _, body in events.encode()],
        )

    def latest(self, key: str) -> KeptDecision | None:
        query = f"SELECT {_COLUMNS} FROM decisions WHERE key = ? ORDER BY count DESC LIMIT 1"
        if not (rows := self._database.execute(query, (key,)).fetchall()):
            return None
        event, [evidence] = self._decoded(rows)
        return KeptDecision(event, evidence, has_ended=bool(rows[0][-1]))

    def scan(self) -> Iterator[tuple[WaitingEvents, list[KeptGrounds]]]:
        number, query = 0, f"SELECT {_COLUMNS}, id FROM decisions WHERE id > ? ORDER BY id LIMIT ?"
        while rows := self._database.execute(query, (number, _ROWS_AT_ONCE)).fetchall():
            number = rows[-1][-1]
            yield self._decoded(rows)

    def remove(self, events: WaitingEvents) -> None:
        places = zip(events.keys, events.counts, strict=True)
        self._database.executemany("DELETE FROM decisions WHERE key = ? AND count = ?", places)

    def drop(self, begun_before: float | None, most: int) -> None:
        conditions = {"since < ?": begun_before, "id <= (SELECT max(id) FROM decisions) - ?": most}
        for condition, value in conditions.items():
            some = f"SELECT id FROM decisions WHERE {condition} LIMIT {_DROPPED_AT_ONCE}"
            self._database.execute(f"DELETE FROM decisions WHERE id IN ({some})", (value,))

    def _decoded(self, rows: list[Any]) -> tuple[WaitingEvents, list[KeptGrounds]]:
        events, evidence = [], []
        for count, key, since, row_format, stored, crc, packed, packed_crc, *_ in rows:
            body = inflate(checked(stored, crc, _WHAT))
            if row_format != self._formats.current:
                body = self._formats.updated(body, row_format)
            events.append((count, key, since, body))
            evidence.append(unpack(checked(packed, packed_crc, _WHAT), KeptGrounds))
        return WaitingEvents.decode(events), evidence


def _summed(content: bytes) -> tuple[bytes, int]:
    return content, zlib.crc32(content)
