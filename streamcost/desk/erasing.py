"""Erases people and events from the desk's file, and from the records that it has yet to read."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.control.subjects import is_exact, number_of
from streamcost.desk.database import listed, note, set_note
from streamcost.desk.intake import NewEvent
from streamcost.desk.marks import MARK_BYTES, unsigned
from streamcost.desk.settings import roles_of
from streamcost.engine.decide.answers import value_hashes
from streamcost.engine.undo.amendments import Erasure, digests_of, event_hashes
from streamcost.events.features import Mask
from streamcost.events.scalars import spelled_id

_ROWS_AT_ONCE = 10_000


def desk_erasure(subjects: Iterable[tuple[str, str]], config: Config) -> Erasure:
    """An erasure of these fields' values, with the digests of the marks by which the desk knows them."""
    ids, pairs = [], list[tuple[str, object]]()
    for field, value in subjects:
        if canonical(field) == canonical(config.event.id):
            ids.append(spelled_id(value))
        spellings: list[object] = [value]
        if is_exact(number := number_of(value, config)) and "." in value:  # "12.50" is also 12.5.
            spellings.append(number)
        pairs += [(role, spelling) for role in roles_of(field, config) for spelling in spellings]
    return Erasure(digests=digests_of(np.concatenate([event_hashes(ids), value_hashes(pairs)])).tolist())


def named_events(connection: sqlite3.Connection, erasure: Erasure) -> list[int]:
    """The hashes of the stored events that an erasure names."""
    found, rows = list[int](), connection.execute("SELECT hash, marks FROM events")
    while some := rows.fetchmany(_ROWS_AT_ONCE):
        hashes, marks = zip(*some, strict=True)
        found += compress(hashes, _named(erasure, hashes, marks))
    return found


def erase(connection: sqlite3.Connection, erasure: Erasure) -> None:
    """Delete what an erasure names, and note that the file has to be wiped."""
    strays = [h for (h,) in connection.execute("SELECT hash FROM labels UNION ALL SELECT hash FROM verdicts")]
    named = compress(strays, erasure.names(unsigned(strays)))
    _delete(connection, [*named_events(connection, erasure), *named])
    set_note(connection, "needs_wipe", True)  # Events that have left the window may be in its free pages.


def keep_in_force(connection: sqlite3.Connection, erasure: Erasure) -> None:
    """Keep an erasure for the records before its `ends`, which may be in other partitions than it was."""
    set_note(connection, "erasures", [*_in_force(connection), erasure])


def without_erased(connection: sqlite3.Connection, events: list[NewEvent]) -> list[NewEvent]:
    """The events that no erasure in force names. What had come of the others before them is deleted."""
    for erasure in _in_force(connection):
        named = _named(erasure, [event.hash for event in events], [event.marks for event in events])
        named &= erasure.came_before((e.source for e in events), np.array([e.offset for e in events]))
        if named.any():
            _delete(connection, [event.hash for event in compress(events, named)])
            events = list(compress(events, ~named))
    return events


def end_erasures(connection: sqlite3.Connection, offsets: Mapping[str, int]) -> None:
    """Drop the erasures whose records have all been read."""
    if erasures := _in_force(connection):
        left = [e for e in erasures if any(offsets.get(source, 0) < end for source, end in e.ends.items())]
        set_note(connection, "erasures", left)


def _in_force(connection: sqlite3.Connection) -> list[Erasure]:
    return msgspec.convert(note(connection, "erasures", []), list[Erasure])


def _named(erasure: Erasure, hashes: Sequence[int], marks: Sequence[bytes]) -> Mask:
    named = erasure.names(unsigned(hashes))
    owners = np.repeat(np.arange(len(marks)), [len(own) // MARK_BYTES for own in marks])
    named[owners[erasure.names(np.frombuffer(b"".join(marks), np.uint64))]] = True
    return named


def _delete(connection: sqlite3.Connection, hashes: list[int]) -> None:
    among, parameters, deleted = "hash IN (SELECT value FROM json_each(?))", (listed(hashes),), 0
    places = f"SELECT place FROM events WHERE {among} AND is_whole"
    if connection.execute(places, parameters).fetchone():
        connection.execute(f"DELETE FROM links WHERE place IN ({places})", parameters)
    for table in ("cases", "verdicts", "labels", "events"):
        deleted += connection.execute(f"DELETE FROM {table} WHERE {among}", parameters).rowcount
    connection.execute("INSERT OR IGNORE INTO erased SELECT NULL, value FROM json_each(?)", parameters)
    if deleted:
        set_note(connection, "needs_wipe", True)
