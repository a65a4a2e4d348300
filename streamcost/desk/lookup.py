"""Reads the casebook: the queue, a case with its linked events, and what the reviewers have said."""

import sqlite3
from collections.abc import Collection, Iterable
from typing import Any, Literal

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.desk.cases import DeskCase, Filter, Link, QueueTotals, Reported, Said, label_that_counts
from streamcost.desk.clock import StreamClock
from streamcost.desk.database import DEAREST_FIRST, KEPT, SEGMENT, listed, note
from streamcost.desk.intake import EventBody
from streamcost.desk.marks import entities_of, id_hash, marks_of, reason_mark
from streamcost.desk.questions import Question
from streamcost.events.entities import key_hash
from streamcost.events.scalars import spelled_id

_LINKS_COUNTED, OPEN_LINKS_SHOWN, OTHER_LINKS_SHOWN = 300, 40, 8
"""Of each key's latest events so many are counted, and so many open cases and others are listed."""
_CASES_FOR_REASONS = 500
_CASE = """
SELECT e.place, e.hash, e.body, e.prediction, e.action, e.probability, c.state, c.kind, c.began,
    l.label, l.source, l.is_report
FROM events e LEFT JOIN cases c USING (place) LEFT JOIN labels l ON l.hash = e.hash"""
_LINKED = f"""
SELECT place, c.state IS 'open',
    (SELECT label FROM verdicts v WHERE v.hash = e.hash ORDER BY at DESC LIMIT 1),
    l.label, l.source, l.is_report
FROM (
    SELECT place FROM links
    WHERE segment IN (SELECT value FROM json_each(?)) AND entity = ? AND place IS NOT ?
    ORDER BY segment DESC, place DESC LIMIT {_LINKS_COUNTED}
) JOIN events e USING (place) LEFT JOIN cases c USING (place) LEFT JOIN labels l ON l.hash = e.hash
ORDER BY place DESC"""
_FOUND = """
SELECT place FROM events WHERE hash = ? UNION ALL SELECT place FROM links
WHERE segment IN (SELECT value FROM json_each(?)) AND entity IN (SELECT value FROM json_each(?))"""
_TOTALS = "count(*), sum(stake), total(max(saving, 0)), min(began)"
_decode = msgspec.json.decode


class CaseFinder:
    """The questions that the pages ask of one moment of the casebook."""

    def __init__(self, connection: sqlite3.Connection, config: Config, question: Question) -> None:
        self._db, self._config, self._question = connection, config, question
        clock = StreamClock.load(connection)
        self._now, self._waits_ended = clock.now(), clock.reached - config.labels.wait

    def stage(self) -> Literal["no_events", "no_predictions", "not_ready", "deciding"]:
        """How far the stream has come, which says why a queue is empty."""
        if (predicted := note(self._db, "predicted", None)) is None:
            return "no_predictions" if note(self._db, "head", 0) else "no_events"
        query = "SELECT 1 FROM events WHERE place = ? AND probability IS NULL"
        return "not_ready" if self._db.execute(query, (predicted,)).fetchone() else "deciding"

    def open_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM cases WHERE state = 'open'").fetchone()[0])

    def queue(self, wanted: Filter, limit: int, offset: int = 0) -> tuple[list[DeskCase], QueueTotals]:
        """A page of the open cases, the largest expected saving first, and the totals of all pages."""
        if not any(wanted._replace(action="")):
            return self._at(self._dearest(wanted, limit, offset)), self.totals(wanted.action)
        # Marks are searched by a scan of the whole queue, so one scan has to give both.
        matching, values = self._matching(wanted)
        query = f"SELECT json_group_array(place), {_TOTALS} FROM ({matching} LIMIT -1)"
        places, *totals = self._db.execute(query, values).fetchone()
        return self._at(_decode(places)[offset : offset + limit]), self._totals(*totals)

    def first(self, wanted: Filter, without: Collection[int]) -> DeskCase | None:
        """The dearest open case that is at none of these places."""
        free = [place for place in self._dearest(wanted, len(without) + 1, 0) if place not in without]
        return self._at(free[:1])[0] if free else None

    def totals(self, action: str = "") -> QueueTotals:
        query = f"SELECT {_TOTALS} FROM cases INDEXED BY ages WHERE state = 'open'"
        row = self._db.execute(f"{query} AND kind = ?", (action,)) if action else self._db.execute(query)
        return self._totals(*row.fetchone())

    def kinds(self) -> list[str]:
        """The actions among the open cases, and "ask" and "audit"."""
        kinds, query = [""], "SELECT min(kind) FROM cases WHERE state = 'open' AND kind > ?"
        while kind := self._db.execute(query, kinds[-1:]).fetchone()[0]:
            kinds.append(kind)
        return kinds[1:]

    def reasons(self) -> list[str]:
        """The fields that the dearest cases have as their reasons."""
        dearest = (
            f"SELECT reasons FROM cases WHERE state = 'open' ORDER BY saving DESC LIMIT {_CASES_FOR_REASONS}"
        )
        query = f"SELECT DISTINCT value FROM ({dearest}), json_each(reasons) ORDER BY value"
        return [name for (name,) in self._db.execute(query)]

    def classes(self) -> list[str]:
        """The classes that a reviewer may type: those of `classes.costs`, or else those of recent labels."""
        if not (settings := self._config.classes):
            return []
        if settings.costs:
            return list(settings.costs.classes)
        latest = "SELECT * FROM (SELECT label FROM {} WHERE label IS NOT NULL ORDER BY rowid DESC LIMIT 5000)"
        rows = self._db.execute(" UNION ".join(map(latest.format, ("labels", "verdicts"))))
        return [str(_decode(label)) for (label,) in rows]

    def case(self, event_id: object) -> DeskCase | None:
        row = self._db.execute(f"{_CASE} WHERE e.hash = ?", (id_hash(spelled_id(event_id)),)).fetchone()
        return self._cases([row])[0] if row else None

    def linked(self, case: DeskCase) -> tuple[list[Link], list[DeskCase]]:
        """A case's keys, and the events that share one. The key with the fewest events is first."""
        return self._sharing(case.event.entities, but=case.place)

    def with_key(self, value: str) -> list[DeskCase]:
        """The latest events in which any key has this value."""
        return self._sharing(self._entities(value))[1]

    def latest_verdicts(self, limit: int, offset: int, reviewer: str = "") -> list[Said]:
        rows = self._db.execute(
            "SELECT id, label, reviewer, note, at FROM verdicts WHERE ?1 IN ('', reviewer) "
            "ORDER BY at DESC LIMIT ?2 OFFSET ?3",
            (reviewer, limit, offset),
        )
        return [self._said(*row) for row in rows]

    def _sharing(self, entities: dict[str, int], but: int | None = None) -> tuple[list[Link], list[DeskCase]]:
        links = [self._link(key, entity, but) for key, entity in entities.items()]
        links.sort(key=lambda link: link.events)
        cases = self._at(dict.fromkeys(place for link in links for place in link.shown))
        for case in cases:
            case.shared = [link.key for link in links if entities[link.key] in case.event.entities.values()]
        return links, cases

    def _link(self, key: str, entity: int, but: int | None) -> Link:
        """Sum up an entity's events. Open cases are listed first, then positives, then other labels."""
        rows = self._db.execute(_LINKED, (self._segments(), entity, but)).fetchall()
        labels = {row[0]: label_that_counts(_reported(*row[3:]), self._verdict(row[2])) for row in rows}
        cases = [place for place, is_open, *_ in rows if is_open]
        others = [place for place, is_open, *_ in rows if not is_open]
        others.sort(key=lambda place: (labels[place] != 1, labels[place] is None))
        positives, shown = [*labels.values()].count(1), cases[:OPEN_LINKS_SHOWN] + others[:OTHER_LINKS_SHOWN]
        return Link(key, len(rows), len(rows) == _LINKS_COUNTED, positives, len(cases), shown)

    def _dearest(self, wanted: Filter, limit: int, offset: int) -> list[int]:
        matching, values = self._matching(wanted)
        query = f"SELECT json_group_array(place) FROM ({matching} LIMIT ? OFFSET ?)"
        return list(_decode(self._db.execute(query, (*values, limit, offset)).fetchone()[0]))

    def _matching(self, wanted: Filter) -> tuple[str, list[Any]]:
        """The query for the open cases that a filter lets through, in their order, and its parameters."""
        terms: list[tuple[Any, ...]] = [("state = 'open'",)]
        if wanted.action:
            terms.append(("kind = ?", wanted.action))
        if wanted.field and wanted.value:
            terms.append(("instr(marks, ?)", marks_of([(wanted.field, wanted.value)])))
        if wanted.reason:
            terms.append(("instr(marks, ?)", reason_mark(wanted.reason)))
        if wanted.q:
            entities = listed(self._entities(wanted.q).values())
            terms.append((f"+place IN ({_FOUND})", id_hash(spelled_id(wanted.q)), self._segments(), entities))
        condition = " AND ".join(term[0] for term in terms)
        query = f"SELECT place, stake, saving, began FROM cases INDEXED BY queue WHERE {condition}"
        return f"{query} {DEAREST_FIRST}", [value for term in terms for value in term[1:]]

    def _totals(self, count: int, stake: float | None, saving: float, began: float) -> QueueTotals:
        return QueueTotals(count, stake, saving, max(0.0, self._now - began) if count else 0.0)

    def _entities(self, value: str) -> dict[str, int]:
        hashes = np.array([key_hash(value)], np.uint64)
        return {key: entities_of(key, hashes, self._config)[0] for key in self._config.history.key_fields}

    def _segments(self) -> str:
        first, last = (note(self._db, name, 0) // SEGMENT for name in ("floor", "head"))
        return listed([KEPT, *range(first, last + 1)])

    def _at(self, places: Iterable[int]) -> list[DeskCase]:
        query = f"{_CASE} JOIN json_each(?) wanted ON e.place = wanted.value ORDER BY wanted.key"
        return self._cases(self._db.execute(query, (listed(places),)).fetchall())

    def _cases(self, rows: list[tuple[Any, ...]]) -> list[DeskCase]:
        verdicts: dict[int, list[Said]] = {row[1]: [] for row in rows}
        for event, *said in self._db.execute(
            "SELECT hash, id, label, reviewer, note, at FROM verdicts "
            "WHERE hash IN (SELECT value FROM json_each(?)) ORDER BY at",
            (listed(verdicts),),
        ):
            verdicts[event].append(self._said(*said))
        cases = []
        for place, event, body, content, action, probability, state, kind, began, label, *source in rows:
            stored = _decode(body, type=EventBody)
            brief = {"id": stored.id, "action": action, "probability": probability}
            cases.append(
                DeskCase(
                    place,
                    stored,
                    _decode(content) if content else brief,
                    probability,
                    state,
                    kind,
                    age=None if began is None else max(0.0, self._now - began),
                    stake=self._question.stake(stored.costs),
                    outcome=_reported(label, *source),
                    verdicts=verdicts[event],
                    has_ended=began is not None and began < self._waits_ended,
                )
            )
        return cases

    def _said(self, event_id: bytes, label: bytes | None, reviewer: str, text: str, at: float) -> Said:
        return Said(_decode(event_id), self._verdict(label), reviewer, text, at)

    def _verdict(self, written: bytes | None) -> Any:
        return written and self._question.plain(_decode(written))


def _reported(label: bytes | None, source: str, is_report: int) -> Reported | None:
    return Reported(_decode(label), source, bool(is_report)) if label else None
