"""The history's rows in SQLite, as a log of what changed.

Rewriting rows in place would touch a page for each. So a checkpoint appends one entry for each block of rows
that has changes, and writes a few blocks whole, which replaces their entries.
"""

import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from streamcost.errors import StateError
from streamcost.events.features import Indices, Mask
from streamcost.history.table import EntityTable, Rows
from streamcost.state.queries import change_schema

_SCHEMA = [
    "CREATE TABLE IF NOT EXISTS entities "
    "(id INTEGER PRIMARY KEY, block INTEGER NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL)",
    "CREATE INDEX IF NOT EXISTS entities_by_block ON entities (block)",
]
_BLOCK_ROWS, _PLACE = 2**14, np.dtype("<u2")
"""A body is its rows' places in the block, and then those rows. Part of the state format."""
_LEAST_ROWS_OF_AN_ENTRY = 64
"""An entry counts as at least so many rows, so that tiny ones cannot pile up."""
_LOGGED_BEFORE_REWRITE = 1.5
"""A block is rewritten once its entries hold this multiple of its rows."""


class EntityLog:
    """Saves and loads the history's rows, as an append-only log for each block of rows."""

    def __init__(self, database: sqlite3.Connection) -> None:
        change_schema(database, _SCHEMA)
        self._database = database
        self._logged: Counter[int] = Counter()
        """The rows in each block's entries."""
        self._dtype: np.dtype[Any] | None = None

    def load(self, dtype: np.dtype[Any]) -> Rows:
        """Load all rows, given the dtype that they were saved with."""
        self._dtype = dtype
        (last_block,) = self._database.execute("SELECT coalesce(max(block), -1) FROM entities").fetchone()
        rows, size = np.zeros((last_block + 1) * _BLOCK_ROWS, dtype), 0
        for block, crc, body in self._database.execute("SELECT block, crc, body FROM entities ORDER BY id"):
            if zlib.crc32(body, block) != crc:
                raise StateError("the state is damaged: the history fails its checksum; restore a backup")
            count = len(body) // (_PLACE.itemsize + dtype.itemsize)
            places = block * _BLOCK_ROWS + np.frombuffer(body, _PLACE, count).astype(np.int64)
            rows[places] = np.frombuffer(body, dtype, offset=count * _PLACE.itemsize)
            size = max(size, int(places[-1]) + 1)
            self._logged[block] += max(count, _LEAST_ROWS_OF_AN_ENTRY)
        rows.resize(size, refcheck=False)
        return rows

    def purge(self, table: EntityTable, which: Callable[[Rows], Mask]) -> None:
        """Have the next `save` replace the blocks that have logged such rows, even if those are long gone."""
        if (dtype := self._dtype) is None or dtype != table.rows.dtype:
            return  # It replaces them all.
        for block, body in self._database.execute("SELECT block, body FROM entities"):
            count = len(body) // (_PLACE.itemsize + dtype.itemsize)
            if which(np.frombuffer(body, dtype, offset=count * _PLACE.itemsize)).any():
                table.changed[block * _BLOCK_ROWS : (block + 1) * _BLOCK_ROWS] = True

    def save(self, table: EntityTable) -> None:
        """Write the changed rows, within the transaction of a checkpoint."""
        if self._dtype != table.rows.dtype:  # The config has other aggregates, and so every row has changed.
            self._database.execute("DELETE FROM entities")
            self._dtype, self._logged = table.rows.dtype, Counter()
        changed = np.flatnonzero(table.changed)
        blocks, starts = np.unique(changed // _BLOCK_ROWS, return_index=True)
        changes = dict(zip(blocks.tolist(), np.split(changed, starts[1:]), strict=False))
        # Blocks fill up at the same pace. Were all rewritten once due, one checkpoint would write everything.
        allowance = (
            1 + 2 * sum(max(len(some), _LEAST_ROWS_OF_AN_ENTRY) for some in changes.values()) // _BLOCK_ROWS
        )
        for block in sorted(changes, key=self._logged.__getitem__, reverse=True):
            places, whole = (
                changes[block],
                np.arange(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(table.rows))),
            )
            is_due = allowance > 0 and self._logged[block] + len(places) > _LOGGED_BEFORE_REWRITE * len(whole)
            if is_due or len(places) == len(whole):
                self._database.execute("DELETE FROM entities WHERE block = ?", (block,))
                places, allowance, self._logged[block] = whole, allowance - is_due, 0
            self._append(block, places, table.rows)
        table.changed[changed] = False

    def _append(self, block: int, places: Indices, rows: Rows) -> None:
        body = (places % _BLOCK_ROWS).astype(_PLACE).tobytes() + rows.take(places).tobytes()
        self._database.execute(
            "INSERT INTO entities VALUES (NULL, ?, ?, ?)", (block, zlib.crc32(body, block), body)
        )
        self._logged[block] += max(len(places), _LEAST_ROWS_OF_AN_ENTRY)
