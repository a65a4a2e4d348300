"""Keeps the desk's file level: closes the cases that nobody will review, and slides the window of events."""

import sqlite3
import time

from streamcost.config import Config
from streamcost.config.daemon import DeskSettings
from streamcost.desk.clock import StreamClock
from streamcost.desk.database import DEAREST_FIRST, KEPT, SEGMENT, note, set_note
from streamcost.desk.settings import desk_settings

_CLOSE = "UPDATE cases SET state = ?, closed_at = ? WHERE place IN (SELECT place FROM cases {})"
_EXPIRE = _CLOSE.format("INDEXED BY ages WHERE state = 'open' AND began < ?")
_DROP_CHEAPEST = _CLOSE.format(f"WHERE state = 'open' {DEAREST_FIRST} LIMIT -1 OFFSET ?")
_HAS_NO_VERDICT = "hash NOT IN (SELECT hash FROM verdicts)"
_IS_LOOSE = f"{_HAS_NO_VERDICT} AND place NOT IN (SELECT place FROM cases)"


def tidy(db: sqlite3.Connection, config: Config) -> dict[str, int]:
    """Close and delete what is due. Returns how many cases expired, and how many were dropped."""
    settings, head = desk_settings(config), note(db, "head", 0)
    waits_ended = StreamClock.load(db).reached - config.labels.wait
    expired = db.execute(_EXPIRE, ("expired", head, waits_ended)).rowcount
    (count,) = db.execute("SELECT count(*) FROM cases INDEXED BY ages WHERE state = 'open'").fetchone()
    if dropped := max(0, count - settings.max_cases):
        db.execute(_DROP_CHEAPEST, ("dropped", head, settings.max_cases))

    old_floor = note(db, "floor", 0)
    floor = max(old_floor, (head - settings.max_events) // SEGMENT * SEGMENT)
    _release_kept(db, settings, floor, has_moved=floor > old_floor)
    if floor > old_floor:
        _slide_window(db, old_floor, floor)
    for table in ("labels", "erased"):  # Those without an event have a window of their own.
        is_old = f"number <= (SELECT max(number) FROM {table}) - ?"
        query = f"DELETE FROM {table} WHERE {is_old} AND hash NOT IN (SELECT hash FROM events)"
        db.execute(query, (settings.max_events,))
    return {"expired": expired, "dropped": dropped}


def _release_kept(db: sqlite3.Connection, settings: DeskSettings, floor: int, *, has_moved: bool) -> None:
    """Delete old verdicts, the cases that closed before the window, and the events that only they kept."""
    oldest = time.time() - settings.keep_verdicts
    released = db.execute("DELETE FROM verdicts WHERE at < ? RETURNING hash", (oldest,)).fetchall()
    if has_moved or released:
        is_over = f"state != 'open' AND closed_at < ? AND {_HAS_NO_VERDICT}"
        released += db.execute(f"DELETE FROM cases WHERE {is_over} RETURNING hash", (floor,)).fetchall()
    db.executemany(f"DELETE FROM events WHERE hash = ? AND place < {floor} AND {_IS_LOOSE}", released)


def _slide_window(db: sqlite3.Connection, old_floor: int, floor: int) -> None:
    """Delete the events between these places, but for those with a case or a verdict."""
    db.execute(f"DELETE FROM events WHERE place >= ? AND place < ? AND {_IS_LOOSE}", (old_floor, floor))
    leaving = f"segment >= 0 AND segment < {floor // SEGMENT}"
    is_held = "EXISTS (SELECT 1 FROM events e WHERE e.place = links.place)"
    db.execute(
        f"INSERT OR IGNORE INTO links SELECT {KEPT}, entity, place FROM links WHERE {leaving} AND {is_held}"
    )
    db.execute(f"DELETE FROM links WHERE {leaving}")
    set_note(db, "floor", floor)
