"""The history's lists of recent events in SQLite: a row for each, numbered in the order of their changes."""

import sqlite3
import zlib
from array import array
from collections.abc import Iterator

from streamcost.errors import StateError
from streamcost.history.queries import Queries
from streamcost.history.recent import Track
from streamcost.state.queries import change_schema

_SCHEMA = [
    "CREATE TABLE IF NOT EXISTS tracks (track INTEGER NOT NULL, serial INTEGER NOT NULL, "
    "entity BLOB NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (track, serial))",
    "CREATE UNIQUE INDEX IF NOT EXISTS tracks_by_entity ON tracks (track, entity)",
]


class TrackTable:
    """Saves and loads the lists of the history's tracks."""

    def __init__(self, database: sqlite3.Connection) -> None:
        change_schema(database, _SCHEMA)
        self._database, self._saved_serial = database, 0
        self._stored = {key for (key,) in database.execute("SELECT DISTINCT track FROM tracks")}

    def load(self, queries: Queries) -> None:
        """Fill the tracks that the config still needs."""
        for key, track in queries.tracks.items():
            rows = "SELECT serial, entity, crc, body FROM tracks WHERE track = ? ORDER BY serial"
            for serial, entity, crc, body in self._database.execute(rows, (key,)):
                if zlib.crc32(entity + body) != crc:
                    raise StateError("the state is damaged: the history fails its checksum; restore a backup")
                track.lists[int.from_bytes(entity)] = array("d", body)
                queries.serial = self._saved_serial = max(queries.serial, serial)
            track.is_rewritten = False

    def save(self, queries: Queries) -> None:
        """Write the changed lists, within the transaction of a checkpoint."""
        for key in self._stored - queries.tracks.keys():
            self._database.execute("DELETE FROM tracks WHERE track = ?", (key,))
        for key, track in queries.tracks.items():
            saved = 0 if track.is_rewritten else self._saved_serial
            # Lists are dropped in the order of their serial numbers.
            oldest = next(iter(track.lists.values()))[0] if track.lists and saved else queries.serial + 1
            self._database.execute("DELETE FROM tracks WHERE track = ? AND serial < ?", (key, int(oldest)))
            self._database.executemany(
                "INSERT OR REPLACE INTO tracks VALUES (?, ?, ?, ?, ?)", _rows(track, saved)
            )
            track.is_rewritten = False
        self._stored, self._saved_serial = set(queries.tracks), queries.serial


def _rows(track: Track, saved_serial: int) -> Iterator[tuple[int, int, bytes, int, bytes]]:
    """The rows for the lists that have changed since that serial number."""
    for entity, slots in reversed(track.lists.items()):
        if slots[0] <= saved_serial:
            return
        name, body = entity.to_bytes(8), slots.tobytes()
        yield track.key, int(slots[0]), name, zlib.crc32(name + body), body
