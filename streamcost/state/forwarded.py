"""A worker's table of the labels that were forwarded through the log, and of who has claimed them."""

import math
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from streamcost.state.queries import change_schema, checked, select_by_key

_SCHEMA = """
CREATE TABLE IF NOT EXISTS forwarded (
    key TEXT NOT NULL, source TEXT NOT NULL, label_offset INTEGER NOT NULL, since REAL,
    offered_at INTEGER NOT NULL, offer BLOB NOT NULL, crc INTEGER NOT NULL,
    claimed_at INTEGER, claimant INTEGER, event_offset INTEGER,
    UNIQUE (key, source, label_offset)
);
CREATE INDEX IF NOT EXISTS forwarded_by_time ON forwarded (since) WHERE since IS NOT NULL
"""
_SELECT = "SELECT rowid, offer, crc, offered_at, claimed_at, claimant, event_offset FROM forwarded"
_ROWS_AT_ONCE = 4_096


class LabelId(NamedTuple):
    """Identifies a label by its event's key, and by where it was read."""

    key: str
    source: str
    offset: int


class Offer(msgspec.Struct, frozen=True, array_like=True):
    """A label that met no event in the partition where it was read, its `home`. Part of the state format."""

    id: LabelId
    home: int
    since: float | None
    value: int
    outcome: bytes
    booked: bool = False
    """Whether a single daemon has had this label, and so booked it if its event had come."""
    origin: str = ""
    heard: float = math.nan
    detail: str = ""


class Claim(msgspec.Struct, frozen=True, array_like=True):
    """A notice that an offered label has met its event. Part of the state format."""

    id: LabelId
    home: int
    partition: int
    event_offset: int


class Forwarded(NamedTuple):
    """An offer, and what has become of it. `offered_at` and `claimed_at` are offsets in the log."""

    offer: Offer
    offered_at: int
    claimed_at: int | None = None
    claimant: int | None = None
    event_offset: int | None = None


class ForwardedTable:
    """The table of offered labels and their claims. Writes persist with the next checkpoint."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        change_schema(database, _SCHEMA.split(";"))

    def add(self, offers: Iterable[Offer], log_offset: int) -> list[Forwarded]:
        """Store offers, and return those that were new. After a crash, a label is offered again."""
        added = []
        statement = "INSERT OR IGNORE INTO forwarded VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)"
        for offer in offers:
            body = msgspec.msgpack.encode(offer)
            if self._database.execute(
                statement, (*offer.id, offer.since, log_offset, body, zlib.crc32(body))
            ).rowcount:
                added.append(Forwarded(offer, log_offset))
        return added

    def claim(self, claims: Iterable[Claim], log_offset: int) -> None:
        self._database.executemany(
            "UPDATE forwarded SET claimed_at = ?, claimant = ?, event_offset = ? "
            "WHERE key = ? AND source = ? AND label_offset = ? AND claimed_at IS NULL",
            [(log_offset, claim.partition, claim.event_offset, *claim.id) for claim in claims],
        )

    def get(self, keys: Sequence[str]) -> list[Forwarded]:
        """The offers for these event keys, in the order of the log."""
        if not keys or not self._database.execute("SELECT 1 FROM forwarded LIMIT 1").fetchone():
            return []
        return _verified(sorted(set(select_by_key(self._database, _SELECT, keys))))

    def scan(self, changed_from: int) -> Iterator[list[Forwarded]]:
        """All that were offered or claimed from an offset of the log on, in its order, a few at a time."""
        query = f"{_SELECT} WHERE rowid > ? AND coalesce(claimed_at, offered_at) >= ? ORDER BY rowid LIMIT ?"
        last = 0
        while rows := self._database.execute(query, (last, changed_from, _ROWS_AT_ONCE)).fetchall():
            last = rows[-1][0]
            yield _verified(rows)

    def remove(self, keys: Iterable[str]) -> None:
        self._database.executemany("DELETE FROM forwarded WHERE key = ?", [(key,) for key in keys])

    def expire(self, begun_by: float | None, keep_at_most: int) -> None:
        self._database.execute("DELETE FROM forwarded WHERE since <= ?", (begun_by,))
        oldest = "rowid <= (SELECT max(rowid) FROM forwarded) - ?"
        self._database.execute(f"DELETE FROM forwarded WHERE {oldest}", (keep_at_most,))


def _verified(rows: list[Any]) -> list[Forwarded]:
    return [
        Forwarded(msgspec.msgpack.decode(checked(body, crc, "a forwarded label"), type=Offer), *rest)
        for _, body, crc, *rest in rows
    ]
