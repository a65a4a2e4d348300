"""Takes verdicts: checks them, appends them to the stream, and only then notes them in the casebook."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Annotated, Any

import msgspec
from xxhash import xxh3_128_hexdigest

from streamcost.config import Config
from streamcost.desk.casebook import Casebook
from streamcost.desk.cases import DeskCase
from streamcost.desk.database import Database, reading
from streamcost.desk.feeds import Feed
from streamcost.desk.lookup import CaseFinder
from streamcost.desk.messages import Signature, Verdict
from streamcost.desk.questions import question_of
from streamcost.errors import TransportError
from streamcost.events.records import EventId
from streamcost.masking.text import masked
from streamcost.serve.bodies import MAX_EVENTS, Refusal

LONGEST_NAME, LONGEST_NOTE = 100, 2_000
_TURN_SECONDS = 20.0
_TICK = 1e-3


class Ruling(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request that gives a verdict, or takes one back."""

    label: Any = None
    reviewer: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)] = ""
    note: Annotated[str, msgspec.Meta(max_length=LONGEST_NOTE)] | None = None
    ids: Annotated[list[EventId], msgspec.Meta(max_length=MAX_EVENTS)] = []
    """The events that it is about, beside one that the path names."""
    outcome: dict[str, float] = {}
    overrule: bool = True
    """False refuses the verdict if another reviewer's stands, which the page may not have shown."""


class Verdicts:
    """Stores verdicts, one request at a time. One that stands already is not written again."""

    def __init__(self, config: Config, database: Database, feed: Feed) -> None:
        self._config, self._database, self._feed = config, database, feed
        self._question, self._lock = question_of(config), threading.Lock()
        self.tally = Counter[str]()

    def give(self, ruling: Ruling) -> None:
        """Label the ruling's events. Raises a Refusal unless all of the labels are durably in the stream."""
        try:
            written = self._question.checked(ruling.label)
        except ValueError as error:
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "bad_label", str(error)) from None
        label, note = self._question.plain(written), masked((ruling.note or "").strip())
        with self._turn():
            verdicts = []
            for case in self._cases(ruling):
                self._check(case, label, ruling)
                standing = case.verdict
                if standing and (standing.label, standing.reviewer) == (label, ruling.reviewer):
                    if note in ("", standing.note):
                        continue
                elif standing and standing.label != label:  # Taken back first, so that the model unlearns it.
                    verdicts.append(_signed(case, None, ruling.reviewer, "", turn=0))
                verdicts.append(_signed(case, written, ruling.reviewer, note, turn=1))
            self._store(verdicts, {name: ruling.outcome[name] for name in self._outcome_fields(ruling)})
            self.tally["given"] += sum(verdict.label is not None for verdict in verdicts)

    def take_back(self, ruling: Ruling) -> None:
        """Withdraw the verdicts that stand on the ruling's events."""
        with self._turn():
            decided, note = [case for case in self._cases(ruling) if case.verdict], masked(ruling.note or "")
            for case in decided:
                _check_changeable(case, ruling)
            self._store([_signed(case, None, ruling.reviewer, note, turn=0) for case in decided], {})
            self.tally["taken_back"] += len(decided)

    def _cases(self, ruling: Ruling) -> list[DeskCase]:
        with reading(self._database.folder) as connection:
            lookup, cases = CaseFinder(connection, self._config, self._question), {}
            for event_id in ruling.ids:
                if (case := lookup.case(event_id)) is None:
                    raise unknown_case()
                cases[case.place] = case
        return list(cases.values())

    def _check(self, case: DeskCase, label: Any, ruling: Ruling) -> None:
        _check_changeable(case, ruling)
        if not case.event.can_be_labelled:
            detail = f"the event has no {self._config.event.id!r}, so no label can name it"
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "bad_id", detail)
        missing = [name for name in self._question.outcome_fields if name not in ruling.outcome]
        if missing and self._question.needs_outcome(label, case.event.costs):
            detail = f"the cost of this verdict needs the outcome {', '.join(missing)}"
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "no_outcome", detail)

    def _outcome_fields(self, ruling: Ruling) -> list[str]:
        return [name for name in self._question.outcome_fields if name in ruling.outcome]

    def _store(self, verdicts: Sequence[Verdict], outcome: dict[str, float]) -> None:
        """Write to the stream, and then the casebook. After a kill in between, the follower catches up."""
        if not verdicts:
            return
        try:
            if obstacle := self._feed.obstacle():
                raise TransportError(obstacle)
            if self._feed.inlet.append([verdict.as_record(outcome) for verdict in verdicts]):
                raise TransportError("the topic of events takes no record of this size")
        except TransportError as error:
            self.tally["not_stored"] += 1
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "not_stored", f"{error}; send it again") from error
        with self._database.writing() as connection:
            Casebook(connection, self._config, self._question).add_verdicts(verdicts)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_TURN_SECONDS):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "busy", "other verdicts are stuck; send it again")
        try:
            yield
        finally:
            self._lock.release()


def unknown_case() -> Refusal:
    return Refusal(HTTPStatus.NOT_FOUND, "unknown_case", "the desk holds no event with this id")


def _check_changeable(case: DeskCase, ruling: Ruling) -> None:
    if case.has_ended:
        detail = f"the wait of {case.key} has ended, so its label can be changed only by `streamcost undo`"
        raise Refusal(HTTPStatus.CONFLICT, "expired", detail)
    if not ruling.overrule and case.verdict and case.verdict.reviewer != ruling.reviewer:
        detail = f"{case.verdict.reviewer} has decided {case.key} meanwhile"
        raise Refusal(HTTPStatus.CONFLICT, "decided", detail)


def _signed(case: DeskCase, label: Any, reviewer: str, note: str, turn: int) -> Verdict:
    """A verdict that is dated after the event's earlier ones, even if the clock has been set back."""
    at = max([time.time(), *(said.at + 2 * _TICK for said in case.verdicts)]) + turn * _TICK
    token = xxh3_128_hexdigest(msgspec.json.encode([case.key, len(case.verdicts), label, reviewer, note]))
    return Verdict(case.event.id, Signature(token, reviewer, at, note), label)
