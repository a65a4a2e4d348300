"""The life of an event's label, as one pure function over columns.

An event is scored and then waits. Five things can happen to it, and `transition` says what each of them
means for the event's row, the ledger, the model and the history:

| Cause       | Ledger                            | Model                                   | History        |
|-------------|-----------------------------------|-----------------------------------------|----------------|
| `Arrived`   | Books its own label, unless held  | Learns what is booked, and a 1          | Takes a 1      |
| `Labelled`  | Books it, unless held. Rebooks    | Also a verdict. Retracts a wrong label  | Takes or drops |
| `Due`       |                                   | Learns a queued label, or silence       |                |
| `WaitEnded` | Books a held label, or silence    | Learns what it has not learned yet      |                |
| `Undone`    | Falls back on the label before    | (The trainer relearns without it)       | Takes or drops |

A *report* says what happened, and a *verdict* is a reviewer's opinion, which any report outranks. Labels are
*held* out of the ledger until the wait ends where silence can mean 0: there the positives come early and the
negatives late, so booking each as it came would flatter. The silence of a blocked event says nothing.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.engine.labels.policy import DESK_ORIGIN, LabelPolicy, is_silent
from streamcost.engine.labels.scored import (
    COHORTS,
    NO_COHORT,
    NO_SOURCE,
    STUB,
    Scored,
    copied,
    has_report,
    is_booked,
    was_wrongly_approved,
)
from streamcost.engine.undo.amendments import Undo
from streamcost.events.batch import NO_LABEL, Labels
from streamcost.events.features import Floats, Indices, Keys, Mask

Queues = NDArray[np.int8]
_LABEL = ("label", "heard", "origin")
_EARLIER = ("earlier_label", "earlier_heard", "earlier_origin")
_VERDICT = ("verdict", "verdict_heard", "verdict_origin")
"""A row's fields for the label that counts, for the one that counted before, and for the latest verdict."""


class Arrived(NamedTuple):
    """The events have just been scored. Some may have brought their own label."""

    labels: Labels
    heard: Floats
    origins: Keys
    costs: Floats
    """The cost matrices, completed from the outcome fields of those labels."""
    is_unheld: Mask
    """True where a label need not be held, since no earlier event waits without one."""
    cohorts: Queues


class Labelled(NamedTuple):
    """A label has come for each event."""

    labels: Labels
    heard: Floats
    origins: Keys
    costs: Floats
    counts: Indices
    """The labels' sequence numbers."""
    is_refused: Mask
    """True where the label lacks an outcome field that its cost needs, and so is a dead letter."""
    silence_has_begun: Mask
    """True once any silence has been learned in the event's partition."""
    cohort_has_passed: Mask
    """True where the event's cohort has been taught past it, so its silence may have been learned as 0."""
    queues: Queues
    """The source's queue, where a report has to wait for the rest of its delivery. Otherwise NO_COHORT."""


class Due(NamedTuple):
    """The events are due to be learned: their reports have been delivered, or could have been."""


class WaitEnded(NamedTuple):
    """The events leave the store, since their wait is over or there is no room."""

    cohort_has_passed: Mask


class DeskVerdicts:
    """Covers the desk's verdicts, whenever they came. It stands in for an undo when one is taken back."""

    def covers(self, heard: Floats, origins: Keys) -> Mask:
        return np.asarray(origins == DESK_ORIGIN)


class Undone(NamedTuple):
    """An undo takes out those of the events' labels that it covers."""

    undo: Undo | DeskVerdicts
    wait_has_ended: bool


Cause = Arrived | Labelled | Due | WaitEnded | Undone


@dataclass(frozen=True)
class Transition:
    """The events' new rows, and a mask of the events for each thing that has to be done."""

    rows: Scored
    store: Mask
    """Write the new row."""
    withdraw: Mask
    """Take the old row out of the ledger."""
    book: Mask
    """Put the new row into the ledger."""
    estimate: Mask
    """Have the ledger estimate the outcome, since another system blocked the event."""
    teach: Mask
    """Offer the new row to the model."""
    retract: Mask
    """Tell the model that the old label was wrong."""
    report: Mask
    """Count a report in the history."""
    take_back: Mask
    """Take a report out of the history."""
    is_first_report: Mask
    """Measure the report's delay."""
    is_relabelled: Mask
    """The label differs from the one before."""


def transition(rows: Scored, cause: Cause, policy: LabelPolicy) -> Transition:
    """Work out the events' new rows, and what has to be done for each. Changes none of its arguments."""
    nothing = Transition(copied(rows), *[np.zeros(len(rows), bool)] * 10)
    match cause:
        case Arrived():
            change = _arrived(nothing, cause, policy)
        case Labelled():
            change = _labelled(nothing, rows, cause, policy)
        case Due():
            change = _due(nothing, policy)
        case WaitEnded():
            change = _wait_ended(nothing, cause, policy)
        case Undone():
            change = _undone(nothing, rows, cause, policy)
    if change.book.any():
        booked = change.rows.compress(change.book)
        change.rows["booked_weight"][change.book] = policy.audit_weights.of(booked) / booked["stub_rate"]
    return replace(change, teach=change.teach & (rows["room"] != STUB))


def _arrived(change: Transition, cause: Arrived, policy: LabelPolicy) -> Transition:
    rows, labelled = change.rows, cause.labels != NO_LABEL
    rows["label"], rows["heard"], rows["origin"] = cause.labels, cause.heard, cause.origins * labelled
    rows["came_labelled"], rows["earlier_label"], rows["verdict"] = labelled, NO_LABEL, NO_LABEL
    rows["cost_matrix"], rows["cohort"], rows["queue"] = cause.costs, cause.cohorts, cause.cohorts
    rows["sample_rate"] = rows["stub_rate"] = 1

    may_learn = policy.may_learn(rows)
    book = labelled & (cause.is_unheld | (not policy.holds_labels))
    report = rows["reports"] = (cause.labels == 1) & may_learn
    early_report = report & (cause.cohorts != NO_COHORT)
    rows["queue"][early_report] = NO_COHORT
    return replace(
        change,
        store=np.ones(len(rows), bool),
        book=book,
        teach=(book & may_learn) | early_report,
        report=report,
        is_first_report=early_report,
        is_relabelled=labelled,
    )


def _labelled(change: Transition, before: Scored, cause: Labelled, policy: LabelPolicy) -> Transition:
    rows, may_learn, was_booked = change.rows, policy.may_learn(before), is_booked(before)
    is_verdict, had_label = policy.is_verdict(cause.origins), before["label"] != NO_LABEL
    had_report = had_label & ~policy.is_verdict(before["origin"])
    counts = ~(is_verdict & had_report)
    changed = counts & (cause.labels != before["label"]) & ~cause.is_refused
    # A repeat is stored too if the earlier slot is free, so the label stands if only one copy is undone.
    is_news = changed | (before["earlier_label"] == NO_LABEL) | ~(is_verdict | had_report)
    noted = counts & is_news & ~cause.is_refused
    # Once a report has shown that an approval cost money, a second opinion does not bring it back.
    is_new_verdict = is_verdict & ~cause.is_refused & ~was_wrongly_approved(before)
    columns: tuple[NDArray[Any], ...] = cause.labels, cause.heard, cause.origins
    for name, earlier, verdict, column in zip(_LABEL, _EARLIER, _VERDICT, columns, strict=True):
        rows[earlier][noted], rows[name][noted] = before[name][noted], column[noted]
        rows[verdict][is_new_verdict] = column[is_new_verdict]
    rows["cost_matrix"][changed], rows["latest_record"][changed] = cause.costs[changed], cause.counts[changed]
    rows["reversals"] += changed & had_label

    costs_differ = changed | (was_wrongly_approved(rows) != was_wrongly_approved(before))
    book = costs_differ & (was_booked | (not policy.holds_labels))
    teach = _schedule_lessons(rows, before, cause, policy, changed, is_verdict)
    is_first_report = changed & may_learn & (cause.labels == 1) & ~is_verdict & (rows["cohort"] != NO_COHORT)
    change = replace(
        change,
        store=noted | is_new_verdict,
        withdraw=costs_differ & was_booked,
        book=book,
        teach=np.where(rows["cohort"] != NO_COHORT, teach, book & changed) & may_learn,
        retract=changed & had_label & may_learn,
        is_first_report=is_first_report & ~was_booked,
        is_relabelled=changed,
    )
    # The history needs no outcome, so it takes a refused label too.
    return _with_history_in_line(change, cause.labels == 1, among=may_learn & counts)


def _schedule_lessons(
    rows: Scored, before: Scored, cause: Labelled, policy: LabelPolicy, changed: Mask, is_verdict: Mask
) -> Mask:
    """Move the relabelled events of cohorts to their new queues. Returns those to teach at once.

    A report's 1 is taught at once, unless the rest of its delivery is on its way. A report's 0 goes with its
    cohort, unless that has gone without it. A verdict is taught at once, but until any silence is learned
    it joins the first cohort, or the model would take the events that reviewers pick for the whole stream.
    """
    changed = changed & (rows["cohort"] != NO_COHORT)
    positive, has_left = cause.labels == 1, before["queue"] == NO_COHORT
    is_queued = positive & ~is_verdict & (cause.queues != NO_COHORT)
    is_prompt = np.where(is_verdict, cause.silence_has_begun, positive)
    goes_now = ~is_queued & (is_prompt | has_left | cause.cohort_has_passed)
    rows["cohort"][changed & is_verdict & ~goes_now] = 0
    queues = np.where(is_queued, cause.queues, np.where(goes_now, NO_COHORT, rows["cohort"]))
    rows["queue"][changed] = queues[changed]
    was_taught_as_0 = cause.cohort_has_passed & policy.reads_silence(before)
    return np.asarray(changed & goes_now & (positive | ~was_taught_as_0))


def _due(change: Transition, policy: LabelPolicy) -> Transition:
    """Teach queued labels, and silence as 0. That 0 is not stored, since a report may still come."""
    rows, is_report = change.rows, _is_queued_report(change.rows)
    rows["label"][policy.reads_silence(rows) & (rows["flags"] & policy.suspects == 0)] = 0
    teach = (rows["queue"] != NO_COHORT) & (rows["label"] != NO_LABEL) & policy.may_learn(rows)
    rows["queue"][is_report] = NO_COHORT
    return replace(change, store=is_report, teach=teach)


def _wait_ended(change: Transition, cause: WaitEnded, policy: LabelPolicy) -> Transition:
    rows, estimate = change.rows, policy.is_blocked_elsewhere(change.rows)
    rows["label"][policy.reads_silence(rows)] = 0
    unbooked = (rows["label"] != NO_LABEL) & ~is_booked(rows)
    had_its_turn = cause.cohort_has_passed | (rows["queue"] == NO_COHORT)
    was_taught = (rows["cohort"] != NO_COHORT) & had_its_turn & ~_is_queued_report(rows)
    teach = unbooked & ~was_taught & policy.may_learn(rows)
    # Only those that we flagged too are reviewed, and it was not our flag that stopped them.
    estimate |= unbooked & policy.is_reviewed_elsewhere(rows)
    rows["label"][unheard := _is_silently_blocked(rows, policy)] = 0
    return replace(change, book=(unbooked & ~estimate) | unheard, estimate=estimate, teach=teach)


def _undone(change: Transition, before: Scored, cause: Undone, policy: LabelPolicy) -> Transition:
    rows = change.rows
    latest, earlier, verdict = covered_by(cause.undo, before)
    _clear(rows, _EARLIER, earlier)
    _clear(rows, _VERDICT, verdict)
    _copy(rows, _EARLIER, _LABEL, latest)
    _clear(rows, _EARLIER, latest)
    _copy(rows, _VERDICT, _LABEL, latest & (rows["label"] == NO_LABEL) & (rows["verdict"] != NO_LABEL))
    changed = rows["label"] != before["label"]
    rows["reversals"] += changed  # Or the same label, sent again, would pass for a repeated lesson.
    is_unlearned = (rows["label"] == NO_LABEL) | ((rows["label"] == 0) & ~policy.is_verdict(rows["origin"]))
    rejoins = changed & (_is_queued_report(rows) | is_unlearned)
    rows["queue"][rejoins] = rows["cohort"][rejoins]

    costs_differ = changed | (was_wrongly_approved(rows) != was_wrongly_approved(before))
    rows["booked_weight"][withdraw := costs_differ & is_booked(before)] = 0
    if cause.wait_has_ended:
        rows["label"][policy.reads_silence(rows) | _is_silently_blocked(rows, policy)] = 0
    book, store = withdraw & (rows["label"] != NO_LABEL), latest | earlier | verdict
    change = replace(change, store=store, withdraw=withdraw, book=book, is_relabelled=changed)
    return _with_history_in_line(change, rows["label"] == 1, among=changed & policy.may_learn(rows))


def covered_by(undo: Undo | DeskVerdicts, rows: Scored) -> tuple[Mask, Mask, Mask]:
    """Masks of the events whose current label, previous label and latest verdict the undo covers."""
    latest, earlier, verdict = (undo.covers(rows[at], rows[of]) for _, at, of in (_LABEL, _EARLIER, _VERDICT))
    return latest, earlier, verdict


def _copy(rows: Scored, source: tuple[str, ...], target: tuple[str, ...], where: Mask) -> None:
    for old, new in zip(source, target, strict=True):
        rows[new][where] = rows[old][where]


def _clear(rows: Scored, fields: tuple[str, str, str], where: Mask) -> None:
    label, _, origin = fields
    rows[label][where], rows[origin][where] = NO_LABEL, NO_SOURCE


def _is_queued_report(rows: Scored) -> Mask:
    return np.asarray(rows["queue"] >= COHORTS)


def _with_history_in_line(change: Transition, is_positive: Mask, among: Mask) -> Transition:
    """Add the reports that the history lacks, and take back those that no longer hold."""
    differs = among & (has_report(change.rows) != is_positive)
    change.rows["reports"] += differs
    report, take_back = differs & is_positive, differs & ~is_positive
    return replace(change, store=change.store | differs, report=report, take_back=take_back)


def _is_silently_blocked(rows: Scored, policy: LabelPolicy) -> Mask:
    """Mask of our blocked events with no label. They teach nothing: a backtest books 0, live estimates."""
    return np.asarray(
        rows["blocked"] & is_silent(rows) & ~policy.is_blocked_elsewhere(rows) & policy.silence_is_negative[0]
    )
