"""Stores the daily totals in SQLite, in the transaction that a checkpoint commits."""

import sqlite3
from collections.abc import Sequence

import numpy as np

from streamcost.engine.ledger.days import NO_DAY, Segment, TermSums
from streamcost.engine.ledger.terms import WIDTH
from streamcost.state.queries import change_schema

_AMOUNTS = [f"amount_{column}" for column in range(WIDTH)]
_KEY = "is_segment, books, day, segment, term, part"
"""`is_segment` keeps the few cells of all events together, so that they are read and kept apart."""
_SCHEMA = [
    f"CREATE TABLE IF NOT EXISTS days ({_KEY.replace(',', ' INTEGER,')} INTEGER, "
    f"{', '.join(f'{name} REAL NOT NULL' for name in _AMOUNTS)}, PRIMARY KEY ({_KEY})) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS segments (key INTEGER, field TEXT NOT NULL, name TEXT NOT NULL, "
    "month INTEGER, UNIQUE (key, month))",
]
_ADD = (
    f"INSERT INTO days VALUES (?3 != 0, ?1, ?2, ?3{', ?' * (2 + WIDTH)}) ON CONFLICT ({_KEY}) "
    f"DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in _AMOUNTS)}"
)
_SUMS = ", ".join(f"total({name})" for name in _AMOUNTS)


class DayTables:
    """The tables of the daily totals, and of the names of their segments."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @property
    def exist(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM sqlite_master WHERE name = 'days'").fetchone())

    def create(self) -> None:
        change_schema(self._database, _SCHEMA)

    def add(self, cells: TermSums) -> None:
        self._database.executemany(_ADD, map(list.__add__, cells.keys.tolist(), cells.amounts.tolist()))

    def by_day(self, books: int) -> TermSums:
        return self._sums("day", "is_segment = 0 AND books = ?", books)

    def by_segment(self, books: int, days: range) -> TermSums:
        return self._sums(
            "segment", "is_segment = 1 AND books = ? AND day >= ? AND day < ?", books, days.start, days.stop
        )

    def segments(self, month: int | None = None) -> list[Segment]:
        query = "SELECT DISTINCT key, field, name FROM segments WHERE month = coalesce(?, month)"
        return [Segment(*row) for row in self._database.execute(query, (month,))]

    def admit(self, segment: Segment, month: int) -> bool:
        query = "SELECT 1 FROM segments WHERE key = ? AND (field != ? OR name != ?)"
        if is_free := not self._database.execute(query, segment).fetchone():
            self._database.execute("INSERT OR IGNORE INTO segments VALUES (?, ?, ?, ?)", (*segment, month))
        return is_free

    def drop_segments(self, keys: Sequence[int]) -> None:
        listed = ", ".join(f"{key:d}" for key in keys)
        self._database.execute(f"DELETE FROM days WHERE is_segment = 1 AND segment IN ({listed})")
        self._database.execute(f"DELETE FROM segments WHERE key IN ({listed})")

    def drop_segments_before(self, month: int) -> None:
        dated = f"> {NO_DAY} AND {{}} < {month:d}".format
        self._database.execute(
            f"DELETE FROM days WHERE is_segment = 1 AND books IN (1, 2) AND day {dated('day')}"
        )
        self._database.execute(f"DELETE FROM segments WHERE month {dated('month')}")

    def clear(self, books: int) -> None:
        self._database.execute("DELETE FROM days WHERE books = ?", (books,))

    def _sums(self, group: str, condition: str, *values: int) -> TermSums:
        query = f"SELECT {group}, term, part, {_SUMS} FROM days WHERE {condition} GROUP BY 1, 2, 3"
        dtype = np.dtype(
            [*((name, np.int64) for name in ("group", "term", "part")), *((a, float) for a in _AMOUNTS)]
        )
        rows = np.fromiter(self._database.execute(query, values), dtype)
        cells = rows.view(np.int64).reshape(-1, 3 + WIDTH)
        return TermSums(cells[:, :3], cells[:, 3:].view(float))
