"""The formats of the rows of waiting events. Each row names its own, and is converted when it is read."""

import sqlite3
from typing import Any

import msgspec
import numpy as np

from streamcost.engine.labels.scored import RENAMED, SCORED, upgraded_rows
from streamcost.errors import StateError
from streamcost.model.rows import RowFormat, dtype_of, format_of
from streamcost.state.queries import change_schema

_SCHEMA = "CREATE TABLE IF NOT EXISTS row_formats (id INTEGER PRIMARY KEY, fields TEXT NOT NULL UNIQUE)"
_FORMAT_1: RowFormat = [
    ("sizes", "<u4", 4), ("latest_record", "<u8", 1), ("offset", "<u8", 1), ("time", "<f8", 1),
    ("costs", "<f8", 4), ("class_importances", "<f8", 2), ("votes", "<f8", 4), ("surge", "<f8", 1),
    ("version", "<u8", 1), ("probability", "<f8", 1), ("saving", "<f8", 1), ("policies", "<u8", 1),
    ("flags", "<u8", 1), ("audit", "|b1", 1), ("audit_rate", "<f8", 1), ("came_labelled", "|b1", 1),
    ("label", "|i1", 1), ("reversals", "|u1", 1), ("weight", "<f8", 1),
]  # fmt: skip
"""The format of a row that names none."""


class RowFormats:
    """The table of row formats, which converts stored rows to the present one."""

    def __init__(self, database: sqlite3.Connection) -> None:
        """The present format is recorded with the next checkpoint."""
        change_schema(database, [_SCHEMA])
        fields = msgspec.json.encode(format_of(SCORED)).decode()
        database.execute("INSERT OR IGNORE INTO row_formats (fields) VALUES (?)", (fields,))
        self._stored: dict[int, str] = dict(database.execute("SELECT id, fields FROM row_formats"))
        self._dtypes: dict[int | None, np.dtype[Any]] = {None: _dtype_of(_FORMAT_1)}
        self.current = next(number for number, stored in self._stored.items() if stored == fields)

    def updated(self, body: bytes, number: int | None) -> bytes:
        """A waiting event's body in the present format."""
        dtype = self._dtype(number)
        count = 1 + (int(np.frombuffer(body, dtype, 1)["tags"][0]) if "tags" in (dtype.names or ()) else 0)
        return upgraded_rows(np.frombuffer(body, dtype, count)).tobytes() + body[count * dtype.itemsize :]

    def _dtype(self, number: int | None) -> np.dtype[Any]:
        if number is not None and number not in self._dtypes:
            try:
                self._dtypes[number] = _dtype_of(msgspec.json.decode(self._stored[number], type=RowFormat))
            except (KeyError, ValueError):
                raise StateError(
                    "the state is damaged: a waiting event has no format; restore a backup"
                ) from None
        return self._dtypes[number]


def _dtype_of(row_format: RowFormat) -> np.dtype[Any]:
    """A stored format's dtype, with the names that its fields have today."""
    return dtype_of([(RENAMED.get(name, name), kind, width) for name, kind, width in row_format])
