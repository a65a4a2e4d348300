"""What is kept so that `undo` can teach the model again: snapshots of it, and the lessons since."""

import heapq
import pickle
import sqlite3
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from streamcost.events.features import Indices
from streamcost.model.lessons import LESSON, Lessons, rows_of_lessons
from streamcost.model.saved import Snapshot
from streamcost.state import codec
from streamcost.state.migration import upgraded_model
from streamcost.state.queries import change_schema, checked

_MODELS, _LESSONS = _TABLES = "kept_models", "kept_lessons"
_SCHEMA = [
    f"CREATE TABLE IF NOT EXISTS {table} (step INTEGER PRIMARY KEY, body BLOB NOT NULL, crc INTEGER NOT NULL)"
    for table in _TABLES
]
_STEPS_AT_ONCE = 16
_WHAT = {_MODELS: "a model kept for undo", _LESSONS: "a lesson kept for undo"}


@dataclass
class ArchiveChanges:
    """Writes to the archive that another process has made, and which the owner of the state has to store."""

    bodies: dict[tuple[str, int], bytes] = field(default_factory=dict)
    """By table and step."""
    first_step: int = 0
    """Whatever came before this step has been dropped."""


class ArchiveTables:
    """The tables of model snapshots and lessons kept for undo. Writes persist with the next checkpoint."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def create(self) -> None:
        change_schema(self._database, _SCHEMA)

    def put_base(self, step: int, model: Snapshot) -> None:
        # The body has a checksum of its own, so a quick hash will do to name its pages.
        self._put(_MODELS, step, msgspec.msgpack.encode(codec.encode(model, xxh3_128_digest)))

    def base(self, step: int) -> Snapshot:
        document, pages = msgspec.msgpack.decode(self._get(_MODELS, step) or checked(b"", -1, _WHAT[_MODELS]))
        return upgraded_model(codec.decode(document, pages.__getitem__))

    def put_lessons(self, step: int, lessons: Lessons) -> None:
        self._put(_LESSONS, step, lessons.to_bytes())

    def lessons_from(self, step: int) -> Iterator[tuple[int, Lessons]]:
        return ((number, Lessons.from_bytes(body)) for number, body in self._lesson_bodies(step))

    def lesson_rows(self) -> tuple[Indices, NDArray[Any]]:
        """The step and the row of every lesson, in order."""
        rows = {step: rows_of_lessons(body).tobytes() for step, body in self._lesson_bodies(0)}
        steps = np.array(list(rows), np.int64).repeat([len(r) // LESSON.itemsize for r in rows.values()])
        return steps, np.frombuffer(b"".join(rows.values()), LESSON)

    def drop_before(self, step: int) -> None:
        for table in _TABLES:
            self._database.execute(f"DELETE FROM {table} WHERE step < ?", (step,))

    def apply(self, changes: ArchiveChanges) -> None:
        self.drop_before(changes.first_step)
        for (table, step), body in changes.bodies.items():
            self._put(table, step, body)

    def _put(self, table: str, step: int, body: bytes) -> None:
        self._database.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", (step, body, zlib.crc32(body)))

    def _get(self, table: str, step: int) -> bytes | None:
        return next((body for _, body in self._rows(table, "step = ?", step)), None)

    def _lesson_bodies(self, step: int) -> Iterator[tuple[int, bytes]]:
        while rows := self._rows(_LESSONS, "step >= ?", step):
            yield from rows
            step = rows[-1][0] + 1

    def _rows(self, table: str, condition: str, step: int) -> list[tuple[int, bytes]]:
        query = f"SELECT step, body, crc FROM {table} WHERE {condition} ORDER BY step LIMIT {_STEPS_AT_ONCE}"
        rows = self._database.execute(query, (step,)).fetchall()
        return [(number, checked(body, crc, _WHAT[table])) for number, body, crc in rows]


class ScratchArchive(ArchiveTables):
    """The archive of a run that keeps no state. Its bases go into nameless files, at a fifth of the cost."""

    def __init__(self, database: sqlite3.Connection) -> None:
        super().__init__(database)
        self._files: dict[IO[bytes], int] = {}
        """The step of each file's base. The file of one that has been dropped is quicker to write again."""
        self._first_step = 0
        weakref.finalize(self, _close, self._files)

    def put_base(self, step: int, model: Snapshot) -> None:
        own = (file for file, held in self._files.items() if held == step)
        spare = (file for file, held in self._files.items() if held < self._first_step)
        file = next(chain(own, spare), None) or tempfile.TemporaryFile()  # noqa: SIM115
        self._files[file] = step
        file.seek(0)
        pickle.dump(model, file, 5)
        file.truncate()

    def base(self, step: int) -> Snapshot:
        (file,) = (file for file, held in self._files.items() if held == step)
        file.seek(0)
        return cast(Snapshot, pickle.load(file))

    def drop_before(self, step: int) -> None:
        super().drop_before(step)
        self._first_step = step


def _close(files: Iterable[IO[bytes]]) -> None:
    for file in files:
        file.close()


class ArchiveDraft(ArchiveTables):
    """The archive of a process that only reads the state: the last checkpoint's, with changes in memory."""

    def __init__(self, database: sqlite3.Connection, changes: ArchiveChanges) -> None:
        super().__init__(database)
        self._changes, self._handed_over = changes, set(changes.bodies)

    def hand_over(self) -> ArchiveChanges:
        """The changes that no checkpoint is known to have. Those that one has are let go."""
        bodies = self._changes.bodies
        for place in self._handed_over & bodies.keys():
            if bodies[place] == super()._get(*place):
                del bodies[place]
        self._handed_over = set(bodies)
        return self._changes

    def drop_before(self, step: int) -> None:
        bodies = {place: body for place, body in self._changes.bodies.items() if place[1] >= step}
        self._changes = ArchiveChanges(bodies, step)

    def _put(self, table: str, step: int, body: bytes) -> None:
        self._changes.bodies[table, step] = body
        self._handed_over.discard((table, step))

    def _get(self, table: str, step: int) -> bytes | None:
        return self._changes.bodies.get((table, step)) or super()._get(table, step)

    def _lesson_bodies(self, step: int) -> Iterator[tuple[int, bytes]]:
        step = max(step, self._changes.first_step)
        own = {
            at: body for (table, at), body in self._changes.bodies.items() if table == _LESSONS and at >= step
        }
        stored = (row for row in super()._lesson_bodies(step) if row[0] not in own)
        return heapq.merge(stored, sorted(own.items()))

    def _rows(self, table: str, condition: str, step: int) -> list[tuple[int, bytes]]:
        # The tables of a new state come with its first checkpoint.
        exists = self._database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchall()
        return super()._rows(table, condition, step) if exists else []
