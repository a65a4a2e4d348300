"""The casebook: joins events, predictions, labels and verdicts into cases, in whatever order they come."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from streamcost.config import Config
from streamcost.desk.clock import StreamClock
from streamcost.desk.database import KEPT, SEGMENT, listed, note, set_note
from streamcost.desk.intake import EventBody, NewEvent, NewLabel
from streamcost.desk.marks import id_hash, marks_of, reason_mark
from streamcost.desk.messages import Verdict
from streamcost.desk.questions import Question
from streamcost.desk.settings import desk_settings
from streamcost.events.records import Cause, EventId, Fields
from streamcost.events.scalars import spelled_id

_BYTES_OF_A_PLACE = 2_048
"""A larger event takes several places in the window, so that `desk.max_events` also bounds the disk."""
_STATE = """CASE
    WHEN (SELECT label FROM verdicts v WHERE v.hash = cases.hash ORDER BY at DESC LIMIT 1) IS NOT NULL
        THEN 'decided'
    WHEN EXISTS (SELECT 1 FROM labels l WHERE l.hash = cases.hash) THEN 'labelled'
    ELSE 'open' END"""
_encode = msgspec.json.Encoder().encode
_decode_body = msgspec.json.Decoder(EventBody).decode


class PublishedTag(msgspec.Struct, gc=False):
    """The fields of one tag's decision that the desk acts on."""

    reasons: tuple[Cause, ...] = ()


class ReadPrediction(msgspec.Struct, gc=False):
    """The fields of a prediction that the desk acts on."""

    id: EventId
    action: str
    flag: bool
    expected_saving: float | None
    probability: float | None = None
    ready: bool = True
    audit: bool = False
    ask: bool = False
    time: float | None = None
    reasons: tuple[Cause, ...] = ()
    fields: Fields = {}
    tags: dict[str, PublishedTag] = {}

    @property
    def causes(self) -> list[Cause]:
        return [*self.reasons, *(cause for tag in self.tags.values() for cause in tag.reasons)]


class Casebook:
    """Writes to the desk's tables, within one transaction."""

    def __init__(self, connection: sqlite3.Connection, config: Config, question: Question) -> None:
        self._db, self._config, self._question = connection, config, question
        self._settings = desk_settings(config)
        self._blocking = {name for name, handling in config.handlings.items() if handling.blocks}
        self.head: int = note(connection, "head", 0)
        """The place of the next event."""

    def add_events(self, events: Sequence[NewEvent]) -> None:
        """Store events. A repeat changes nothing. One whose prediction came first completes that row."""
        floor, links = note(self._db, "floor", 0), list[tuple[int, int, int]]()
        known = self._rows("SELECT hash, place, is_whole FROM events", (event.hash for event in events))
        new = []
        for event in events:
            place, is_whole = known.get(event.hash, (None, False))
            if is_whole:
                continue
            body = _encode(event.body)
            if place is None:
                new.append((place := self._take_places(len(body)), event.hash, event.marks, body))
            else:
                self._complete(place, event, body)
            known[event.hash], segment = (place, True), place // SEGMENT if place >= floor else KEPT
            links += [(segment, entity, place) for entity in event.body.entities.values()]
        self._db.executemany("INSERT INTO events VALUES (?, ?, 1, NULL, NULL, ?, ?, NULL)", new)
        self._db.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", sorted(links))
        set_note(self._db, "head", self.head)

    def add_predictions(self, predictions: Sequence[tuple[ReadPrediction, bytes]]) -> int:
        """Note the decisions, and open their cases. Returns how many came before their event."""
        hashes = [id_hash(spelled_id(prediction.id)) for prediction, _ in predictions]
        known = self._rows("SELECT hash, place, action FROM events", hashes)
        erased = self._rows("SELECT hash FROM erased", hashes)
        clock, decided, cases, early = StreamClock.load(self._db), [], [], 0
        clock.advance([prediction.time for prediction, _ in predictions])
        for event, (prediction, content) in zip(hashes, predictions, strict=True):
            place, action = known.get(event, (None, None))
            if action is not None or (place is None and event in erased):
                continue
            if place is None:
                place, early = self._add_placeholder(event, prediction), early + 1
            known[event] = place, prediction.action
            if kind := self._kind_of(prediction):
                cases.append((place, kind, prediction))
            chance = prediction.probability if prediction.ready else None
            decided.append((prediction.action, chance, content if kind else None, place))
        self._db.executemany(
            "UPDATE events SET action = ?, probability = ?, prediction = ? WHERE place = ?", decided
        )
        self._open(cases, clock.reached)
        clock.save(self._db)
        set_note(self._db, "head", self.head)
        if decided:
            set_note(self._db, "predicted", max(note(self._db, "predicted", 0), *(d[-1] for d in decided)))
        return early

    def add_labels(self, labels: Sequence[NewLabel]) -> None:
        """Note other sources' labels, and close their cases. A report outranks a verdict."""
        gone = self._gone(label.hash for label in labels)
        self._db.executemany(
            """INSERT INTO labels VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (hash) DO UPDATE
            SET label = excluded.label, source = excluded.source, is_report = excluded.is_report
            WHERE excluded.is_report >= is_report""",
            [(x.hash, _encode(x.label), x.source, x.is_report) for x in labels if x.hash not in gone],
        )
        self._settle(label.hash for label in labels)

    def add_verdicts(self, verdicts: Sequence[Verdict]) -> None:
        """Note the desk's own verdicts. Each comes twice: when it is given, and from the stream."""
        hashes = [id_hash(verdict.key) for verdict in verdicts]
        gone = self._gone(hashes)
        for event, verdict in zip(hashes, verdicts, strict=True):
            if event not in gone:
                signed, label = verdict.signature, None if verdict.label is None else _encode(verdict.label)
                row = signed.token, event, signed.at, _encode(verdict.id), label, signed.reviewer, signed.note
                self._db.execute("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self._settle(hashes)

    def _kind_of(self, prediction: ReadPrediction) -> str | None:
        """Why a decision is a case: its action, "ask" or "audit". None if it is no case."""
        chosen, action = self._settings.actions, prediction.action
        if (prediction.flag and action not in self._blocking) if chosen is None else action in chosen:
            return action
        return "ask" if prediction.ask else "audit" if prediction.audit else None

    def _take_places(self, size: int) -> int:
        place, self.head = self.head, self.head + 1 + size // _BYTES_OF_A_PLACE
        return place

    def _add_placeholder(self, event: int, prediction: ReadPrediction) -> int:
        body = _encode(EventBody(prediction.id, prediction.time))
        row = place, *_ = self._take_places(0), event, _quoted_marks(prediction), body
        self._db.execute("INSERT INTO events VALUES (?, ?, 0, NULL, NULL, ?, ?, NULL)", row)
        return place

    def _complete(self, place: int, event: NewEvent, body: bytes) -> None:
        self.head += len(body) // _BYTES_OF_A_PLACE
        self._db.execute(
            "UPDATE events SET is_whole = 1, marks = ?, body = ? WHERE place = ?", (event.marks, body, place)
        )
        if case := self._db.execute("SELECT marks FROM cases WHERE place = ?", (place,)).fetchone():
            stake = self._question.stake(event.body.costs)
            row = stake, case[0] + event.marks, place
            self._db.execute("UPDATE cases SET stake = ?, marks = ? WHERE place = ?", row)

    def _open(self, cases: list[tuple[int, str, ReadPrediction]], reached: float) -> None:
        stake, now, hashes = self._question.stake, time.time(), []
        for place, kind, prediction in cases:
            query = "SELECT hash, marks, body FROM events WHERE place = ?"
            event, marks, body = self._db.execute(query, (place,)).fetchone()
            # As in the daemon, a backdated event gets its whole wait.
            began = now if prediction.time is None else min(prediction.time, now)
            began = began if began > reached - self._config.labels.wait else reached
            reasons = list(dict.fromkeys(cause.field for cause in prediction.causes))
            figures = prediction.expected_saving or 0.0, stake(_decode_body(body).costs), began
            marks += b"".join(map(reason_mark, reasons))
            self._db.execute(
                "INSERT INTO cases VALUES (?, ?, 'open', NULL, ?, ?, ?, ?, ?, ?)",
                (place, event, kind, *figures, listed(reasons), marks),
            )
            hashes.append(event)
        self._settle(hashes)

    def _settle(self, hashes: Iterable[int]) -> None:
        """Bring the state of these events' cases in line with their labels and verdicts."""
        self._db.execute(
            f"UPDATE cases SET state = {_STATE}, closed_at = ? "
            f"WHERE hash IN (SELECT value FROM json_each(?)) AND state != {_STATE}",
            (self.head, listed(hashes)),
        )

    def _gone(self, hashes: Iterable[int]) -> set[int]:
        """Those of these events that were erased, and have not come again since."""
        erased = self._rows("SELECT hash FROM erased", hashes)
        return erased.keys() - self._rows("SELECT hash FROM events", erased).keys()

    def _rows(self, select: str, hashes: Iterable[int]) -> dict[int, tuple[Any, ...]]:
        rows = self._db.execute(f"{select} WHERE hash IN (SELECT value FROM json_each(?))", (listed(hashes),))
        return {row[0]: row[1:] for row in rows}


def _quoted_marks(prediction: ReadPrediction) -> bytes:
    """The marks of the values that a prediction quotes."""
    quoted = [(cause.field, cause.value) for cause in prediction.causes]
    return marks_of([*quoted, *prediction.fields.items()])
