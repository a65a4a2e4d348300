"""The join: matches labels to their events, whether they come early, twice, reversed, late or never.

It matches keys and stores rows. What a label means for its event is decided in `transition`.
Whatever happens here depends on the order of the records alone, never on how they were cut into polls.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.engine.labels.change import Change
from streamcost.engine.labels.cohorts import Cohorts
from streamcost.engine.labels.eviction import Eviction
from streamcost.engine.labels.horizons import Completeness
from streamcost.engine.labels.outcomes import Outcomes
from streamcost.engine.labels.room import Room
from streamcost.engine.labels.scored import Scored
from streamcost.engine.labels.settlement import Arrivals, Moment, Settlement
from streamcost.engine.labels.sources import WITH_EVENTS
from streamcost.engine.labels.transition import (
    Arrived,
    DeskVerdicts,
    Due,
    Labelled,
    Undone,
    WaitEnded,
    transition,
)
from streamcost.engine.labels.waiting import (
    NO_EVENTS,
    ROWS_AT_ONCE,
    Grounds,
    Label,
    WaitingEvents,
    WaitingStore,
    in_rounds,
    labels_at,
)
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.outlook import Outlook
from streamcost.engine.undo.provenance import origin_keys
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.batch import NO_LABEL, TAKEN_BACK, Batch
from streamcost.events.features import Mask
from streamcost.model.saved import Saved


class Join(Saved):
    """The waiting events and labels of one partition."""

    SAVED = ("events_waiting", "labels_waiting", "came_unlabelled", "cohorts", "room", "outlook")

    def __init__(self, config: Config, store: WaitingStore) -> None:
        self.wait, self.max_waiting, self.store = config.labels.wait, config.labels.max_waiting, store
        self.outcomes, self.cohorts = Outcomes(config), Cohorts(config.seed)
        self.room, self.outlook = Room(config.seed), Outlook(self.wait)
        self.events_waiting = self.labels_waiting = 0
        self.came_unlabelled = 0
        """How many of the waiting events came without a label."""

    @property
    def stray_count(self) -> int:
        """How many labels wait for their event."""
        return self.labels_waiting

    @property
    def whole_count(self) -> int:
        """How many events wait with their features. `max_waiting` limits these."""
        return self.events_waiting - self.room.stubs

    def classify(self, batch: Batch, now: float | None) -> Arrivals:
        """Tell events from labels. A labelled record is a label if it has no features or its id waits."""
        is_faulty = batch.faults.astype(bool)
        is_known = self._are_known(batch, batch.scorable & ~is_faulty)
        is_label = (batch.labels != NO_LABEL) & (is_known | ~(batch.scorable | is_faulty))
        is_event = batch.scorable & ~(is_label | is_faulty)
        is_new, is_repeat = is_event & ~is_known, is_event & is_known
        is_event &= ~(is_repeat & batch.asked)
        labels, repeats = np.flatnonzero(is_label).tolist(), batch.keys[is_repeat].tolist()
        skipped = np.count_nonzero(~(is_label | is_faulty | batch.scorable))
        tally = Counter(labels=len(labels), duplicate_events=len(repeats), skipped=int(skipped))
        tally["uncosted_events"] = int(np.count_nonzero(batch.uncosted & is_new))

        early = self.store.pop_labels(batch.keys[is_new].tolist()) if self.labels_waiting else []
        self.labels_waiting -= len(early)
        self._refer_back(early, repeats)
        return Arrivals(
            batch.where(is_event),
            is_new[is_event],
            early + labels_at(batch, labels, now),
            batch.origins(labels) if labels else [],
            batch.faults[is_faulty & ~is_label].tolist(),
            tally,
            batch.keys[batch.asked & batch.scorable & ~is_new].tolist(),
        )

    def admit(
        self, events: Batch, entries: Entries, grounds: Mapping[str, Grounds], moment: Moment
    ) -> Settlement:
        """Store new events to wait. One that brought its own label is booked, unless labels are held."""
        policy, labelled = moment.policy, events.labels != NO_LABEL
        origins = events.origins() if labelled.any() else []
        # A backdated event still gets its whole wait. SQLite stores NaN as NULL, which never expires.
        began = np.fmax(events.times, math.nan if moment.now is None else moment.now)
        is_unheld = self._unheld(events, labelled) if policy.holds_labels else labelled
        needs_cohort = policy.holds_labels & ~is_unheld & ~np.isnan(began)
        cause = Arrived(
            events.labels,
            events.heard,
            origin_keys(origins) if origins else np.zeros(len(events), np.uint32),
            events.labelled_costs,
            is_unheld,
            self._draw_cohorts(events, needs_cohort),
        )
        own, details = transition(entries.scored, cause, policy), events.label_details.tolist()
        own.rows["period"] = self.outlook.periods_of(own.rows, moment.now)
        new = WaitingEvents.of_new(events, began, own.rows, entries.options, entries.tags, grounds)
        change = Change.following(new, new, own, cause, policy, details)

        self.store.add(change.after)
        self.count_in(change.after.rows)
        settlement = Settlement(tally=Counter(labels=int(labelled.sum())), origins=set(origins))
        if origins:
            settlement.add(change, moment, unpacked=events)
            settlement.add_class_names(events.labels, details)
            settlement.add_first_reports(change, [WITH_EVENTS] * len(new))
        return settlement

    def waiting_for(self, keys: Iterable[str]) -> WaitingEvents:
        return self.store.get(list(set(keys)))

    def awaited(self, keys: Sequence[str]) -> set[str]:
        """The keys among these for which a label is waiting."""
        return self.store.known_labels(keys) if self.labels_waiting else set()

    def early_labels(self, keys: Sequence[str]) -> dict[str, int]:
        """The latest label that is waiting for each of these keys that has one."""
        labels = self.store.get_labels(list(set(keys))) if self.labels_waiting else []
        return {label.key: label.value for label in sorted(labels)}

    def match(self, labels: Sequence[Label], moment: Moment) -> Settlement:
        """Apply labels to their waiting events, and store the others until their event comes."""
        settlement, strays = self.match_waiting(labels, moment)
        settlement.strays = strays
        self.store.keep_labels(settlement.strays)
        self.labels_waiting += len(settlement.strays)
        return settlement

    def match_waiting(self, labels: Sequence[Label], moment: Moment) -> tuple[Settlement, list[Label]]:
        """Apply labels to their waiting events. Also returns the labels that met none, unstored."""
        settlement, others = Settlement(), list[Label]()
        for distinct in in_rounds(labels):
            events = self.store.get([label.key for label in distinct])
            by_key = {label.key: label for label in distinct}
            matched = [by_key.pop(key) for key in events.keys]
            takes_back = np.array([label.value == TAKEN_BACK for label in matched], bool)
            for among, apply in ((~takes_back, self._relabel), (takes_back, self._take_back)):
                if among.any():
                    apply(events.where(among), list(compress(matched, among)), moment, settlement)
            others += by_key.values()
        return settlement, others

    def teach_due(
        self, moment: Moment, completeness: Completeness | None, closed_queues: Container[int]
    ) -> Settlement:
        """Teach the silent events whose cohort is due, and the queued reports. The events keep waiting."""
        settlement = Settlement()
        if moment.now is not None and (
            events := self.cohorts.take_due(self.store, moment.now, closed_queues)
        ):
            self.update(change := Change.of(events, Due(), moment.policy))
            settlement.add(change, moment, factors=self.cohorts.weights_of(change.questions, completeness))
            settlement.due = events
        return settlement

    def end_waits(self, until: float | None, moment: Moment, *, makes_room: bool = True) -> Settlement:
        """End the waits that are over by `until`, and make room if more than `max_waiting` remain."""
        settlement = Settlement()
        events = NO_EVENTS if until is None else self.store.pop_begun_by(until - self.wait, ROWS_AT_ONCE)
        self.count_out(events.rows)
        if makes_room and self.whole_count > self.max_waiting:
            events = WaitingEvents.concatenate([events, Eviction(self, settlement).make_room(moment, until)])
        if not events:
            return settlement

        change = Change.of(events, WaitEnded(self.cohorts.have_passed(events)), moment.policy)
        settlement.add(change, moment)
        settlement.silent = events.where(events.rows["label"] == NO_LABEL)
        settlement.unseen, settlement.ended = events.where(change.of_events.estimate), change.after
        settlement.tally["silent_events"] = len(settlement.silent)
        return settlement

    def update(self, change: Change) -> None:
        """Store the rows that have changed."""
        if (stored := change.of_events.store).any():
            self.store.replace(changed := change.after.where(stored))
            self.count_out(change.before.rows.compress(stored))
            self.count_in(changed.rows)

    def drop_strays(self, begun_by: float | None) -> Settlement:
        """Drop the labels that have waited since `begun_by`, and the oldest beyond `max_waiting`."""
        if not self.labels_waiting:
            return Settlement()
        dropped = self.store.drop_labels(begun_by, max(0, self.labels_waiting - self.max_waiting))
        self.labels_waiting -= dropped
        return Settlement(tally=Counter(unmatched_labels=dropped))

    def redate(self, counts: range, later_than: float, now: float) -> Settlement:
        """Restart at `now` the waits of the events in `counts` that are undated, or after `later_than`."""
        return Settlement(tally=Counter(misdated_events=self.store.redate(counts, later_than, now)))

    def count_in(self, scored: Scored) -> None:
        """Count events that have been put into the store."""
        self._count(scored, 1)
        self.cohorts.note_queued(scored)

    def count_out(self, scored: Scored) -> None:
        """Stop counting events that have been taken out of the store."""
        self._count(scored, -1)

    def remove(self, events: WaitingEvents) -> None:
        self.store.remove(events)
        self.count_out(events.rows)

    def remove_labels(self, labels: Sequence[Label]) -> None:
        """Take out labels that wait for their event."""
        self.store.remove_labels(labels)
        self.count_out_labels(len(labels))

    def count_out_labels(self, count: int) -> None:
        """Stop counting labels that have been taken out of the store."""
        self.labels_waiting -= count

    def erase(self, sweep: Sweep) -> None:
        for events in sweep.paced(self.store.scan()):
            if (gone := events.where(sweep.find_events(events))) and not sweep.is_preview:
                self.remove(gone)
        for labels in sweep.paced(self.store.scan_labels()):
            if (named := sweep.find_labels(labels)) and not sweep.is_preview:
                self.remove_labels(named)

    def _count(self, scored: Scored, sign: int) -> None:
        if len(scored):
            self.events_waiting += sign * len(scored)
            self.came_unlabelled += sign * int(np.count_nonzero(~scored["came_labelled"]))
            self.room.count(scored, sign)
            self.outlook.count(scored, sign)

    def _refer_back(self, early: list[Label], repeated_keys: list[str]) -> None:
        """A hook that is told which earlier records a batch depends on: early labels and first copies."""

    def _draw_cohorts(self, events: Batch, eligible: Mask) -> NDArray[np.int8]:
        return self.cohorts.draw(events, eligible)

    def _are_known(self, batch: Batch, could_be_event: Mask) -> Mask:
        """Mask of the records whose id is that of a waiting event, or of an earlier one in the batch."""
        stored = self.store.known(batch.keys[batch.usable].tolist()) if self.events_waiting else set()
        keys = batch.keys.tolist()
        if not stored and len(set(keys)) == len(keys):
            return np.zeros(len(keys), bool)
        rows = np.flatnonzero(could_be_event)[::-1]
        first_rows = dict(zip(batch.keys[rows].tolist(), rows.tolist(), strict=True))
        first_rows |= dict.fromkeys(stored, -1)
        return np.array([first_rows.get(key, row) < row for row, key in enumerate(keys)], bool)

    def _unheld(self, events: Batch, labelled: Mask) -> Mask:
        """Mask of the labelled events to book at once, because no earlier unlabelled event still waits."""
        return np.asarray(self.came_unlabelled + np.cumsum(~labelled) == 0)

    def _take_back(
        self, events: WaitingEvents, labels: list[Label], moment: Moment, settlement: Settlement
    ) -> None:
        """Take the desk's verdict from each of the events, as an undo would."""
        change = Change.of(events, Undone(DeskVerdicts(), wait_has_ended=False), moment.policy)
        self.update(change)
        settlement.add_withdrawals(change)
        if (reported := change.of_events.report | change.of_events.take_back).any():
            counts = np.array([label.count for label in labels])
            settlement.reported.append((change.after.where(reported), counts[reported]))
        settlement.tally["undone_labels"] += int(change.of_events.store.sum())

    def _relabel(
        self, events: WaitingEvents, labels: list[Label], moment: Moment, settlement: Settlement
    ) -> None:
        """Apply one label to each of the events."""
        values, counts = np.array([x.value for x in labels], np.int32), np.array([x.count for x in labels])
        costs, letters = self.outcomes.complete(events, labels, values)
        is_refused = np.zeros(len(events), bool)
        is_refused[list(letters)] = True
        heard, origins = np.array([x.heard for x in labels]), [x.origin for x in labels]
        progress = np.full(len(events), self.cohorts.have_begun), self.cohorts.have_passed(events)
        queues, policy = moment.queues_of(labels), moment.policy
        cause = Labelled(values, heard, origin_keys(origins), costs, counts, is_refused, *progress, queues)
        change = Change.of(events, cause, policy, details := [x.detail for x in labels])

        self.update(change)
        settlement.add(change, moment)
        settlement.add_class_names(values, details)
        settlement.add_first_reports(change, origins)
        if (reported := change.of_events.report | change.of_events.take_back).any():
            settlement.reported.append((change.after.where(reported), counts[reported]))
        settlement.dead_letters += letters.values()
        settlement.origins.update(origins)

        earlier, is_relabelled = change.questions.rows["label"], change.of_questions.is_relabelled
        is_repeat = (values == events.rows["label"]) & ~change.where_any(is_relabelled)
        settlement.tally["duplicate_labels"] += int(is_repeat.sum())
        settlement.tally["early_labels"] += int((counts < events.counts).sum())
        settlement.tally["reversed_labels"] += int(
            change.where_any(is_relabelled & (earlier != NO_LABEL)).sum()
        )
        if moment.now is not None and not np.isnan(times := events.rows["time"]).any():
            settlement.label_age = max(0.0, moment.now - float(np.median(times)))
