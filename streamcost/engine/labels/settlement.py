"""What the join returns: the work that a transition leaves for the ledger, the model and the history."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.config.classes import FIRST_CLASS
from streamcost.engine.labels.change import Change
from streamcost.engine.labels.policy import LabelPolicy
from streamcost.engine.labels.scored import NO_COHORT, Scored
from streamcost.engine.labels.waiting import NO_EVENTS, Body, Label, WaitingEvents
from streamcost.engine.ledger.coverage import AuditWeights
from streamcost.engine.ledger.entries import Entries
from streamcost.events.batch import Batch, Labels
from streamcost.events.features import Features, Floats, Indices, Mask
from streamcost.events.records import DeadLetter

TALLIES = (
    "labels", "duplicate_events", "duplicate_labels", "early_labels", "reversed_labels", "unmatched_labels",
    "silent_events", "evicted_events", "misdated_events", "undone_labels", "skipped", "uncosted_events",
    "dropped_events",
)  # fmt: skip
"""The names of the join's counters. Part of the state format."""

MAX_LET_THROUGH_WEIGHT = 20.0
"""The cap on a let-through lesson's weight. A few huge weights add more noise than they remove bias."""


@dataclass(frozen=True)
class Arrivals:
    """A batch, sorted into events, labels and dead letters."""

    events: Batch
    """The events that need a prediction, repeats included."""
    is_new: Mask
    """Mask over `events`, false for a repeat of an event that is waiting already."""
    labels: list[Label]
    """The batch's labels, and the stored ones that had been waiting for one of its events."""
    heard: list[str] = field(default_factory=list)
    """The origin of each label in the batch."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    asked_again: list[str] = field(default_factory=list)
    """The keys of waiting events that were sent over HTTP once more. They are not among `events`."""
    miscounted: Batch | None = None
    """Repeats and labels that a worker scored ahead of a rebuild, and may have counted as new events."""


class Moment(NamedTuple):
    """The join's context, which is constant within a step."""

    now: float | None
    """The partition's watermark."""
    policy: LabelPolicy
    queues_of: Callable[[Sequence[Label]], NDArray[np.int8]]
    """Gives each label the queue in which it has to wait if it is a report, or NO_COHORT."""
    typical_delay: Callable[[], float]


@dataclass(frozen=True)
class Teaching:
    """Labelled events that are offered to the gate, which samples the lessons from them."""

    events: WaitingEvents
    weights: Floats
    """Inverse propensity weights: how many events of the stream each stands for."""
    unpacked: Batch | None = None
    """The same events, if they have only just been scored."""

    @property
    def order(self) -> Indices:
        """The sequence numbers that order these events among the lessons of a step.

        In a cohort, a report takes its event's place. Reports that all came last would look like a burst.
        """
        rows = self.events.rows
        order = rows["latest_record"].astype(np.int64)
        if np.count_nonzero(in_cohort := rows["cohort"] != NO_COHORT):
            order[in_cohort] = np.array(self.events.counts)[in_cohort]
        return order

    def contents(self, keep: Mask) -> tuple[Features, Sequence[Body]]:
        """Unpack the features and traces of the kept events only, since most never become lessons."""
        if self.unpacked is not None:
            return self.unpacked.features.take(np.flatnonzero(keep)), self.unpacked.traces[keep].tolist()
        events = self.events.where(keep)
        return events.features(), events.traces()


@dataclass
class Settlement:
    """The work that follows from labels having come or waits having ended."""

    bookings: list[Entries] = field(default_factory=list)
    teachings: list[Teaching] = field(default_factory=list)
    corrections: list[Teaching] = field(default_factory=list)
    """Events whose label has been reversed, with their new label."""
    withdrawals: list[Teaching] = field(default_factory=list)
    """Questions whose verdict has been taken back, still with that verdict."""
    reported: list[tuple[WaitingEvents, Indices]] = field(default_factory=list)
    """Events whose report the history has to count or take back, and the sequence numbers of those labels."""
    labelled: list[Scored] = field(default_factory=list)
    """Questions that have just got a label which the model may see."""
    origins: set[str] = field(default_factory=set)
    """The names of those labels' sources."""
    class_names: dict[int, str] = field(default_factory=dict)
    """The names of those labels' classes, by key."""
    first_reports: list[tuple[WaitingEvents, list[str]]] = field(default_factory=list)
    """Events that have been reported before their wait ended, with the origins of the reports."""
    due: WaitingEvents = NO_EVENTS
    """Events whose turn in their queue has come, with their rows as they were."""
    unseen: WaitingEvents = NO_EVENTS
    """Events that another system blocked, and whose wait has ended without a label."""
    strays: list[Label] = field(default_factory=list)
    """Labels that met no event, and now wait for it."""
    silent: WaitingEvents = NO_EVENTS
    """Events whose wait ended without a label."""
    ended: WaitingEvents = NO_EVENTS
    """All events whose wait ended, with their rows as they were booked."""
    thinned: list[WaitingEvents] = field(default_factory=list)
    """Events that have become stubs or been dropped for lack of room, as they were before."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    label_age: float | None = None
    """How long the latest labels took to come, in seconds of event time."""

    def add(
        self, change: Change, moment: Moment, *, factors: Floats | None = None, unpacked: Batch | None = None
    ) -> None:
        """Add all that a change leaves for the ledger and the model.

        `factors` multiply its questions' weights. `unpacked` are its events, if they have just been scored.
        """
        self.add_bookings(change)
        transition, policy = change.of_questions, moment.policy
        questions = change.questions.with_rows(transition.rows)
        if transition.is_relabelled.any():
            self.labelled.append(
                questions.rows.compress(transition.is_relabelled & policy.may_learn(questions.rows))
            )
        unpacked = unpacked if change.questions is change.before else None
        for due, into in ((transition.teach, self.teachings), (transition.retract, self.corrections)):
            if due.any():
                some = questions.where(due)
                weights = label_weights(some.rows, policy.audit_weights) / some.rows["sample_rate"]
                weights *= 1 if factors is None else factors[due]
                into.append(Teaching(some, weights, unpacked and unpacked.where(due)))

    def add_bookings(self, change: Change) -> None:
        """Add a change's ledger entries. Withdrawals come first, with negative weights."""
        before, transition = change.questions, change.of_questions
        if transition.withdraw.any():
            self.bookings.append(Entries.of(before.where(transition.withdraw)).withdrawn())
        if transition.book.any():
            self.bookings.append(Entries.of(before.with_rows(transition.rows).where(transition.book)))

    def add_withdrawals(self, change: Change) -> None:
        """Add what it leaves for the ledger and the model that verdicts are taken back."""
        self.add_bookings(change)
        if (changed := change.of_questions.is_relabelled).any():
            rows = change.questions.rows.copy()
            rows["reversals"] = change.of_questions.rows["reversals"]  # Or it would pass for a repeat.
            some = change.questions.with_rows(rows).where(changed)
            self.withdrawals.append(Teaching(some, np.ones(len(some))))

    def add_class_names(self, labels: Labels, details: Sequence[str]) -> None:
        for row in np.flatnonzero(labels >= FIRST_CLASS).tolist():
            self.class_names.setdefault(int(labels[row]), details[row])

    def add_first_reports(self, change: Change, origins: Sequence[str]) -> None:
        if (is_first := change.of_events.is_first_report).any():
            self.first_reports.append((change.after.where(is_first), list(compress(origins, is_first))))


def label_weights(rows: Scored, audits: AuditWeights) -> Floats:
    """Inverse propensity weights: an audited or let-through event also stands for the others."""
    weights = audits.of(rows)
    if (sampled := rows["let_through"]).any():
        weights[sampled] = np.minimum(1 / rows["let_through_rate"][sampled], MAX_LET_THROUGH_WEIGHT)
    return weights
