"""The decisions that `explain` still finds after their events have stopped waiting."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from streamcost.config.classes import FIRST_CLASS
from streamcost.config.daemon import StateSettings
from streamcost.engine.decide.answers import Answer, AnswerStore
from streamcost.engine.labels.scored import Scored, is_flagged, is_positive
from streamcost.engine.labels.settlement import Settlement
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.tasks import Task
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.features import Bag, Mask


class KeptGrounds(msgspec.Struct, array_like=True):
    """The part of a kept decision that never changes. Part of the state format."""

    answer: Answer
    is_published: bool
    """False if the event's partition has moved, and the prediction is from scoring it again."""
    numbers: bytes
    categories: bytes
    """These two are packed bags of its features, by which `forget` finds it."""


class KeptDecision(NamedTuple):
    """One kept decision."""

    event: WaitingEvents
    """The event alone, trimmed, with its latest label."""
    evidence: KeptGrounds
    has_ended: bool
    """False if it was kept because it lost its place among the waiting events, so its label may be early."""


class DecisionStore(Protocol):
    """Stores kept decisions by their events' keys and counts. Writes are durable at the next checkpoint."""

    def add(self, events: WaitingEvents, evidence: Sequence[KeptGrounds], *, has_ended: bool) -> None:
        """Add events. One that is there already keeps its evidence."""

    def update(self, events: WaitingEvents) -> None:
        """Replace the rows of those events that are there."""

    def latest(self, key: str) -> KeptDecision | None: ...
    def scan(self) -> Iterator[tuple[WaitingEvents, list[KeptGrounds]]]: ...
    def remove(self, events: WaitingEvents) -> None: ...

    def drop(self, begun_before: float | None, most: int) -> None:
        """Drop some of the decisions that are too old, or beyond the `most` latest."""


class KeptDecisions:
    """Keeps flagged and positive events as they stop waiting, for `state.decisions`.

    Nothing is written while an event is scored. Without a store, as in a temporary state, nothing is kept.
    """

    def __init__(
        self, store: DecisionStore | None, settings: StateSettings, task: Task, answers: AnswerStore | None
    ) -> None:
        self._store, self._settings, self._task, self._answers = store, settings, task, answers

    def keep(self, settlement: Settlement) -> None:
        """Keep the notable ones among the events that have finished waiting, or have lost their reasons."""
        if self._store is None or not self._settings.decisions:
            return
        for events, has_ended in [*((each, False) for each in settlement.thinned), (settlement.ended, True)]:
            if events and (kept := events.where(_are_notable(events.rows))):
                self._store.add(kept.trimmed(), self._evidence(kept), has_ended=has_ended)

    def expire(self, now: float | None) -> None:
        if self._store:
            horizon = None if now is None else now - self._settings.decisions
            self._store.drop(horizon, self._settings.max_decisions)

    def relabel(self, events: WaitingEvents) -> None:
        """Take the new rows of trimmed events whose labels an undo has changed."""
        if self._store:
            self._store.update(events)

    def find(self, key: str) -> KeptDecision | None:
        return self._store.latest(key) if self._store else None

    def erase(self, sweep: Sweep) -> None:
        if self._store is None:
            return
        for events, evidence in sweep.paced(self._store.scan()):
            features = events.features()._replace(
                numbers=Bag.unpack([each.numbers for each in evidence], np.float32),
                categories=Bag.unpack([each.categories for each in evidence], np.uint32),
            )
            quoting = sweep.find_answers([each.answer for each in evidence])
            sweep.note_found(compress(events.keys, quoting))
            if (gone := sweep.find_events(events, features, by_id_too=True)).any() and not sweep.is_preview:
                self._store.remove(events.where(gone))

    def _evidence(self, events: WaitingEvents) -> list[KeptGrounds]:
        features, rows = events.features(), events.rows
        rebuilt = list(compress(events.keys, rows["rebuilt"]))
        published = self._answers.find(rebuilt) if self._answers and rebuilt else {}
        columns = rows, self._task.as_decided(events), features.numbers.pack(), features.categories.pack()
        evidence = []
        for key, row, prediction, *bags in zip(events.keys, *columns, strict=True):
            answer, offset = published.get(key), int(row["offset"])
            if answer and answer.offset == offset:
                answer.prediction.fields = msgspec.UNSET
                evidence.append(KeptGrounds(answer, True, *bags))
            else:
                evidence.append(
                    KeptGrounds(Answer(key, "", offset, "", prediction), not row["rebuilt"], *bags)
                )
        return evidence


def _are_notable(rows: Scored) -> Mask:
    """True where an event was flagged or let through, is positive or was misfiled, or has been relabelled."""
    is_misfiled = (rows["label"] >= FIRST_CLASS) & (rows["label"] != rows["chosen"])
    was_acted_on = is_flagged(rows) | rows["let_through"]
    return np.asarray(was_acted_on | is_positive(rows) | is_misfiled | (rows["reversals"] > 0))
