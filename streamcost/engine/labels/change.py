"""A transition of waiting events, together with those of the questions that were asked of them.

The ledger and the model go by *questions*. An event is usually its own single question. With tags it has a
row for each, which goes through `transition` with that tag's answer. The event's own row then stands for any
of them, and serves what they share: the wait, the history and the sources' delays.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamcost.engine.labels.policy import LabelPolicy
from streamcost.engine.labels.scored import NO_COHORT
from streamcost.engine.labels.transition import Arrived, Cause, Labelled, Transition, WaitEnded, transition
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.events.batch import NO_LABEL, Labels
from streamcost.events.features import Indices, Mask
from streamcost.events.labels import tag_answers

_SHARED = (
    "sizes", "trace_size", "reasons_size", "tags", "room", "sample_rate", "stub_rate", "ordinal", "has_day",
    "segments",
)  # fmt: skip
"""The fields that a tag's row takes from its event's."""


@dataclass(frozen=True)
class Change:
    """What one cause does to some events and to their questions."""

    before: WaitingEvents
    after: WaitingEvents
    of_events: Transition
    questions: WaitingEvents
    """The questions that the cause concerns, as they were."""
    of_questions: Transition
    owners: Indices
    """The place of each question's event."""

    @classmethod
    def of(
        cls, events: WaitingEvents, cause: Cause, policy: LabelPolicy, details: Sequence[str] = ()
    ) -> Self:
        """Apply a cause to stored events. `details` are those of its labels."""
        own = transition(events.rows, cause, policy)
        return cls.following(events, events.with_rows(own.rows), own, cause, policy, details)

    @classmethod
    def following(
        cls,
        before: WaitingEvents,
        after: WaitingEvents,
        own: Transition,
        cause: Cause,
        policy: LabelPolicy,
        details: Sequence[str],
    ) -> Self:
        """Apply a cause to the questions of events whose `own` transition has been worked out."""
        if not before.rows["tags"].any():
            return cls(before, after, own, before, own, np.arange(len(before)))
        asked, owners = questions_of(before)
        rows = asked.rows
        pairs = zip(owners.tolist(), rows["tag"].tolist(), strict=True) if details else ()
        answers = np.array([tag_answers(details[owner]).get(tag, NO_LABEL) for owner, tag in pairs], np.int32)
        concerned = answers != NO_LABEL if isinstance(cause, Labelled) else np.ones(len(rows), bool)
        questions = asked.where(concerned)
        cause = _of_tags(cause, questions, owners[concerned], answers[concerned] if details else answers)
        change = transition(questions.rows, cause, policy)

        (rows := rows.copy())[concerned] = change.rows
        # The store has one queue for an event, so it stays in its cohort while any of its tags does.
        queues = np.full(len(before), NO_COHORT, np.int8)
        np.maximum.at(queues, owners, rows["queue"])
        own.rows["queue"], owners = queues, owners[concerned]
        own = replace(own, store=own.store | _any_of(change.store, owners, len(before)))
        return cls(before, after.with_rows(own.rows).with_tag_rows(rows), own, questions, change, owners)

    def where_any(self, of_questions: Mask) -> Mask:
        """Mask of the events with a question in that mask."""
        return _any_of(of_questions, self.owners, len(self.before))


def questions_of(events: WaitingEvents) -> tuple[WaitingEvents, Indices]:
    """The events' questions, each as an event with the question's row, and the places of their events."""
    if not events.rows["tags"].any():
        return events, np.arange(len(events))
    owners, rows = np.arange(len(events)).repeat(events.rows["tags"]), events.tag_rows()
    for name in _SHARED:
        rows[name] = events.rows[name][owners]
    return events.take(owners).with_rows(rows), owners


def _of_tags(cause: Cause, tags: WaitingEvents, owners: Indices, answers: Labels) -> Cause:
    """The cause as it is for each tag. No tag waits for a delivery, or changes its cohort."""
    costs = tags.rows["cost_matrix"]
    match cause:
        case Arrived():
            return Arrived._make(column[owners] for column in cause)._replace(labels=answers, costs=costs)
        case Labelled():
            return Labelled._make(column[owners] for column in cause)._replace(
                labels=answers,
                costs=costs,
                silence_has_begun=np.ones(len(tags), bool),
                queues=np.full(len(tags), NO_COHORT, np.int8),
            )
        case WaitEnded():
            return WaitEnded(cause.cohort_has_passed[owners])
    return cause


def _any_of(mask: Mask, owners: Indices, count: int) -> Mask:
    return np.bincount(owners[mask], minlength=count) > 0
