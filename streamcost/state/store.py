"""The state directory: one SQLite file, in which a checkpoint is one transaction.

See docs/contributing/state-format.md.
"""

import contextlib
import fcntl
import functools
import os
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from streamcost.engine.assignment import EngineKind
from streamcost.errors import StateError, StateInUse
from streamcost.state import answers, codec
from streamcost.state.archive import ArchiveTables, ScratchArchive
from streamcost.state.days import DayTables
from streamcost.state.decisions import DecisionTable
from streamcost.state.entities import EntityLog
from streamcost.state.forwarded import ForwardedTable
from streamcost.state.journal import JournalTable
from streamcost.state.migration import upgraded
from streamcost.state.permissions import make_private, private_file
from streamcost.state.queries import change_schema
from streamcost.state.room import bytes_lacking
from streamcost.state.row_formats import RowFormats
from streamcost.state.tracks import TrackTable
from streamcost.state.waiting import PartitionTables, WaitingTables, respell_ids
from streamcost.state.wipe import wipe

FORMAT = 3
FILE_NAME, LOCK_NAME = "state.sqlite", "lock"

_LOG_BYTES_KEPT, _CACHE_KIB, _SMALL_CACHE_KIB = 64 * 2**20, 32 * 1_024, 512
_APPLICATION_ID = int.from_bytes(b"stco")
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE checkpoint (saved_at REAL NOT NULL, document BLOB NOT NULL, digest BLOB NOT NULL);
CREATE TABLE pages (digest BLOB PRIMARY KEY, content BLOB NOT NULL);
COMMIT;
"""


@dataclass(frozen=True)
class Checkpoint:
    """Everything that one checkpoint saves: the engine, its monitors and the inputs' positions."""

    engine: dict[str, Any]
    positions: dict[str, Any]
    """Where each input goes on from."""
    configs: list[Any] = field(default_factory=list)
    """The configs that the state has decided under, each a `ConfigUse`."""
    needs_wipe: bool = False
    """Whether something has been erased that the files' free pages may still hold."""
    amendments: list[Any] = field(default_factory=list)
    """The state's latest undos and forgets, each an `AmendmentRecord`."""
    monitors: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> EngineKind:
        """The kind of engine that wrote the checkpoint."""
        return cast(EngineKind, self.engine["kind"])


class Store:
    """A state directory's database: its checkpoint, and the tables that are saved with it.

    What is written to `waiting` or `entities` lasts only if `save` follows, so all parts agree.
    """

    def __init__(
        self, database: sqlite3.Connection, directory: Path | None, descriptor: int | None = None
    ) -> None:
        """`descriptor` is that of the database's file, if this process is the one that writes it."""
        self._descriptor = descriptor
        self._database, self.directory, self.is_durable = database, directory, directory is not None
        self.format: int = database.execute("PRAGMA user_version").fetchone()[0]
        """The format of the last checkpoint. The next one is written in FORMAT."""
        self._pages = self._stored_pages()
        self.saved_at: float | None = database.execute("SELECT max(saved_at) FROM checkpoint").fetchone()[0]

    @classmethod
    @contextlib.contextmanager
    def open(cls, directory: Path) -> Iterator["Store"]:
        """Take the directory for this process alone, creating it if need be."""
        with _explained(directory, (sqlite3.Error, OSError)), contextlib.ExitStack() as stack:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                fcntl.flock(
                    stack.enter_context((directory / LOCK_NAME).open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
                )
            except BlockingIOError:
                raise StateInUse(f"another streamcost is using the state in {directory}") from None
            if not (path := directory / FILE_NAME).exists():
                _create(path)
            make_private(directory)
            descriptor = stack.enter_context(private_file(path))
            database = stack.enter_context(_connect(path))
            _check_format(database, directory)
            # A backup comes without WAL mode, in which alone a reader does not block a checkpoint.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")  # See `sync`.
            (page_bytes,) = database.execute("PRAGMA page_size").fetchone()
            database.execute(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES_KEPT // page_bytes}")
            database.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
            store, held = cls(database, directory, descriptor), stack.pop_all()
        with _explained(directory), held:
            yield store

    @classmethod
    @contextlib.contextmanager
    def read(cls, directory: Path) -> Iterator["Store"]:
        """The last checkpoint, read only. Safe beside a running daemon."""
        # Without a log beside it nobody is writing, and a plain reader would leave an empty log behind.
        path = require_state(directory).resolve()
        has_log = any(Path(f"{path}-{kind}").exists() for kind in ("wal", "journal"))
        mode = "mode=ro" if has_log else "immutable=1"
        with _explained(directory), _connect(f"{path.as_uri()}?{mode}") as database:
            database.execute("BEGIN")
            _check_format(database, directory)
            yield cls(database, directory)

    @classmethod
    @contextlib.contextmanager
    def temporary(cls) -> Iterator["Store"]:
        """A store that spills to a temporary file, and is gone afterwards."""
        with _explained("the temporary folder"), _connect("") as database:
            database.executescript(f"PRAGMA page_size = 16384; PRAGMA journal_mode = MEMORY; {_SCHEMA}")
            yield cls(database, None)

    @functools.cached_property
    def waiting(self) -> WaitingTables:
        tables = WaitingTables(self._database, self._row_formats)
        tables.create()
        return tables

    @functools.cached_property
    def entities(self) -> EntityLog:
        return EntityLog(self._database)

    @functools.cached_property
    def tracks(self) -> TrackTable:
        return TrackTable(self._database)

    def archive(self) -> ArchiveTables:
        tables = (ArchiveTables if self.is_durable else ScratchArchive)(self._database)
        tables.create()
        return tables

    def journal(self) -> JournalTable:
        return JournalTable(self._database, self._row_formats)

    def decisions(self) -> DecisionTable | None:
        """None in a temporary store, which no command can ask."""
        return DecisionTable(self._database, self._row_formats) if self.is_durable else None

    def days(self) -> DayTables | None:
        """None in a temporary store, and in one that is only read and is from before there were any."""
        tables = DayTables(self._database)
        if self._descriptor is not None:
            tables.create()
        return tables if tables.exist else None

    @property
    def has_answers(self) -> bool:
        return self.directory is not None and (self.directory / answers.FILE_NAME).exists()

    @contextlib.contextmanager
    def open_answers(self, *, sync_each: bool) -> Iterator[answers.AnswerBook]:
        path = self.directory and self.directory / answers.FILE_NAME
        with (
            private_file(path) if path else contextlib.nullcontext() as descriptor,
            _connect(path or "") as database,
        ):
            yield answers.AnswerBook(database, descriptor, sync_each=sync_each)

    def partition(self, number: int) -> PartitionTables:
        tables = PartitionTables(self._database, self._row_formats, number)
        tables.create()
        return tables

    def forwarded(self) -> ForwardedTable:
        return ForwardedTable(self._database)

    def drop_partition(self, number: int) -> None:
        PartitionTables(self._database, self._row_formats, number).drop()

    def load(self) -> Checkpoint | None:
        if (row := self._database.execute("SELECT document, digest FROM checkpoint").fetchone()) is None:
            return None
        if self.format < 3 and self._descriptor is not None:
            respell_ids(self._database)
        return Checkpoint(**upgraded(codec.decode(_verified(*row), self._page), self.format))

    def save(self, checkpoint: Checkpoint) -> None:
        """Commit a checkpoint. It survives this process at once, and a loss of power after `sync`."""
        document, pages = codec.encode(vars(checkpoint))
        now, database = time.time(), self._database
        database.executemany("DELETE FROM pages WHERE digest = ?", [(d,) for d in self._pages - pages.keys()])
        self.add_pages(pages)
        database.execute("DELETE FROM checkpoint")
        database.execute("INSERT INTO checkpoint VALUES (?, ?, ?)", (now, document, codec.digest(document)))
        if self.format != FORMAT:
            change_schema(database, [f"PRAGMA user_version = {FORMAT}"])
        database.commit()
        self._pages, self.saved_at, self.format = set(pages), now, FORMAT

    def add_pages(self, pages: codec.Pages, at_most: int | None = None) -> None:
        """Write new pages that the next checkpoint will have."""
        for name in list(pages.keys() - self._pages)[:at_most]:
            self._database.execute("INSERT INTO pages VALUES (?, ?)", (name, pages[name]))
            self._pages.add(name)

    def roll_back(self) -> None:
        """Drop what has been written since the last checkpoint. Tables that were handed out are void."""
        self._database.rollback()
        self._pages = self._stored_pages()
        for tables in ("waiting", "entities", "tracks", "_row_formats"):
            vars(self).pop(tables, None)

    def write_early(self, is_early: bool) -> None:
        """Set whether changes spill to SQLite's log as they are made, leaving little for `save` to write.

        That shortens its pause. It costs time in all, since a page may be written again and again.
        """
        self._database.execute(f"PRAGMA cache_size = -{_SMALL_CACHE_KIB if is_early else _CACHE_KIB}")

    def sync(self) -> None:
        """Put the last checkpoint on the disk. Another thread may do this while the next is written."""
        if self.directory is None:
            return
        with _explained(self.directory, (sqlite3.Error, OSError)):
            with (self.directory / f"{FILE_NAME}-wal").open("rb") as log:
                os.fsync(log.fileno())
            # So that little is left to copy when a commit finds the log full.
            with _connect(self.directory / FILE_NAME) as database:
                database.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def wipe(self) -> bool:
        """Overwrite deleted data, straight after `save`. Returns whether that could be done now."""
        return self._descriptor is None or wipe(self._database, self._descriptor)

    def bytes_lacking(self, **changes: int) -> int:
        """How much more free disk an amendment may need that changes so many items of each kind."""
        return bytes_lacking(self._database, self.directory / FILE_NAME, **changes) if self.directory else 0

    def size(self) -> int:
        """The database's size in bytes, free pages included."""
        query = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
        return int(self._database.execute(query).fetchone()[0])

    @functools.cached_property
    def _row_formats(self) -> RowFormats:
        return RowFormats(self._database)

    def _stored_pages(self) -> set[bytes]:
        return {digest for (digest,) in self._database.execute("SELECT digest FROM pages")}

    def _page(self, digest: bytes) -> bytes:
        row = self._database.execute("SELECT content FROM pages WHERE digest = ?", (digest,)).fetchone()
        return _verified(row[0] if row else b"", digest)


@contextlib.contextmanager
def follow(directory: Path) -> Iterator[sqlite3.Connection]:
    """Connect to a state that another process has open. Each query reads its latest checkpoint."""
    with _connect(f"{require_state(directory).resolve().as_uri()}?mode=ro") as database:
        database.execute(f"PRAGMA cache_size = -{_SMALL_CACHE_KIB}")
        yield database


def require_state(directory: Path) -> Path:
    if not (path := directory / FILE_NAME).is_file():
        raise StateError(f"there is no state in {directory}")
    return path


@contextlib.contextmanager
def _connect(target: Path | str) -> Iterator[sqlite3.Connection]:
    """Open a connection. Closing it rolls back whatever no checkpoint has committed."""
    uri = isinstance(target, str) and bool(target)
    with contextlib.closing(sqlite3.connect(target, uri=uri, check_same_thread=False)) as database:
        database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        yield database


def _create(path: Path) -> None:
    """Create the database atomically, so that an empty file can only be damage."""
    draft = path.with_suffix(".new")
    for suffix in ("", "-journal", "-wal", "-shm"):
        for leftover in (draft, path):
            Path(f"{leftover}{suffix}").unlink(missing_ok=True)
    with private_file(draft), _connect(draft) as database:
        database.executescript(f"PRAGMA page_size = 8192; {_SCHEMA}")
    draft.rename(path)


def _check_format(database: sqlite3.Connection, directory: Path) -> None:
    owner, version = (
        database.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version")
    )
    if owner != _APPLICATION_ID:
        raise StateError(f"the state in {directory} is damaged, or not streamcost's; restore a backup")
    if version > FORMAT:
        raise StateError(
            f"the state in {directory} has format {version}, from a newer release; this one has {FORMAT}"
        )


def _verified(content: bytes, digest: bytes) -> bytes:
    if codec.digest(content) != digest:
        raise StateError("the state is damaged: the checkpoint fails its checksum; restore a backup")
    return content


@contextlib.contextmanager
def _explained(place: object, kinds: tuple[type[Exception], ...] = (sqlite3.Error,)) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise StateError(f"the state in {place} is damaged ({error}); restore a backup") from error
        hint = "; is the disk full?" if name.startswith("SQLITE_IOERR") else "."
        raise StateError(
            f"cannot keep the state in {place}: {error}{hint} The last checkpoint is untouched"
        ) from error
