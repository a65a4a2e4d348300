"""Bringing events and their labels together: early, doubled, reversed, late or never.

Whatever happens here depends on the order of the records alone, never on how they were cut into polls.
"""

import collections
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamcost.config.settings import LabelSettings
from streamcost.engine import waiting
from streamcost.engine.clock import EventClock
from streamcost.engine.waiting import NO_LABEL, EventRow, Facts, LabelRow, Scored, WaitingStore
from streamcost.events.costs import FP, TN, CostRules
from streamcost.events.decoder import Message
from streamcost.events.features import Features, Indices, Mask
from streamcost.events.parse import BadRecord
from streamcost.events.records import Record
from streamcost.model.saved import Saved

_EXPIRED_AT_ONCE = 4_096
"""After a leap in time the backlog goes over several steps, in bounded memory."""

TALLIES = (
    "labels", "duplicate_events", "duplicate_labels", "early_labels", "reversed_labels", "unmatched_labels",
    "silent_events", "evicted_events",
)  # fmt: skip

Reject = Callable[[Record, BadRecord], None]


@dataclass(frozen=True)
class Settlement:
    """Events whose label is now known."""

    facts: Facts
    features: Callable[[Indices], Features]
    """Of the given rows. Most events never become lessons, so theirs are not unpacked."""
    keys: Callable[[], list[str]]
    withdrawn: Facts | None = None
    """Those among them that were in the ledger already, as they were."""


Settle = Callable[[Settlement], None]
"""Books a settlement, and writes each event's weight into its facts."""


@dataclass
class Arrivals:
    events: list[Message] = field(default_factory=list)
    """All that need a prediction."""
    repeats: list[int] = field(default_factory=list)
    """The rows among them of events that are waiting already."""
    labels: list[LabelRow] = field(default_factory=list)


class Join(Saved):
    SAVED = ("clock", "tally", "events_waiting", "labels_waiting", "came_unlabelled", "label_age")

    def __init__(self, settings: LabelSettings, costs: CostRules, store: WaitingStore) -> None:
        self._settings, self._costs, self._store = settings, costs, store
        self._silent_negative = np.array([settings.silence_is_negative(flagged=f) for f in (False, True)])
        # Where silence means 0, positives come early and negatives late. Taken as they come they would
        # skew the model and flatter the ledger, so each label is held until its event's wait ends.
        self._holds_labels = bool(self._silent_negative.any())
        self.clock = EventClock()
        self.tally = dict.fromkeys(TALLIES, 0)
        self.events_waiting = self.labels_waiting = self.came_unlabelled = 0
        self.label_age = math.nan
        """How long the latest labels took to come, in seconds of event time."""

    def sort(self, messages: Sequence[Message], reject: Reject) -> Arrivals:
        """Tell events from labels. A labelled record is a label if it has no features or its id waits."""
        arrivals = Arrivals()
        known = self._store.known([message.key for message in messages]) if self.events_waiting else set()
        for message in messages:
            costs, label, repeated = message.costs, message.label, message.key in known
            if label is not None and (repeated or costs is None):
                arrivals.labels.append(self._label_row(message, label))
                continue
            if label is not None and (self._costs.need_outcome or not isinstance(costs, list)):
                try:
                    self._check_own_costs(message, label)
                except BadRecord as fault:
                    reject(message.record, fault)
                    continue
            if repeated:
                arrivals.repeats.append(len(arrivals.events))
            known.add(message.key)
            arrivals.events.append(message)
        self.tally["duplicate_events"] += len(arrivals.repeats)
        self.tally["labels"] += len(arrivals.labels)
        return arrivals

    def admit(self, arrivals: Arrivals, scored: Scored, settle: Settle) -> Facts:
        """Let the new events wait, and give their facts. Those that brought their own label are settled."""
        events = arrivals.events
        if arrivals.repeats:
            rows = np.delete(np.arange(len(events)), arrivals.repeats)
            events, scored = [events[row] for row in rows], scored.take(rows)
        facts, inputs = scored.facts, [b""] * len(events)
        facts["label"] = [NO_LABEL if event.label is None else event.label for event in events]
        labelled = facts["came_labelled"] = facts["label"] != NO_LABEL
        if self._costs.need_outcome:
            for row, event in enumerate(events):
                known = self._costs.inputs(event.values, event.layout.places, outcome=False)
                inputs[row] = msgspec.json.encode(known)
                if event.label is not None:
                    facts["costs"][row] = self._check_own_costs(event, event.label)

        if len(rows := np.flatnonzero(self._unheld(facts) if self._holds_labels else labelled)):
            settled = facts if len(rows) == len(facts) else facts[rows]
            settle(
                Settlement(
                    settled,
                    features=lambda chosen: scored.features.take(rows[chosen]),
                    keys=lambda: [events[row].key for row in rows.tolist()],
                )
            )
            facts["weight"][rows] = settled["weight"]

        self.clock.observe(facts["time"])
        # A backdated event still gets its whole wait. SQLite stores NaN as NULL, which never expires.
        since = np.fmax(facts["time"], math.nan if self.clock.now is None else self.clock.now).tolist()
        keys = [event.key for event in events]
        self._store.add(
            zip(facts["count"].tolist(), keys, since, waiting.bodies(scored, inputs), strict=True)
        )
        self.events_waiting += len(events)
        self.came_unlabelled += len(events) - int(labelled.sum())
        self.tally["labels"] += int(labelled.sum())
        if self.labels_waiting:
            early = self._store.pop_labels(keys)
            self.labels_waiting -= len(early)
            arrivals.labels[:0] = early
        return facts

    def match(self, labels: Sequence[LabelRow], settle: Settle, reject: Reject) -> None:
        """Give labels to their events; keep those whose event has not come."""
        for batch in _rounds(labels):
            found = {row[1]: row for row in self._store.get([label.key for label in batch])}
            if strays := [label for label in batch if label.key not in found]:
                self._store.keep_labels(strays)
                self.labels_waiting += len(strays)
            if matched := [label for label in batch if label.key in found]:
                self._relabel([found[label.key] for label in matched], matched, settle, reject)

    def expire(self, settle: Settle, *, labels_behind: bool) -> None:
        """End the waits that are over. Called between steps."""
        self.clock.tick()
        self.end_waits(None if labels_behind else self.clock.now, settle)

    def end_waits(self, now: float | None, settle: Settle) -> None:
        limit, begun_by = self._settings.max_waiting, None if now is None else now - self._settings.wait
        rows = [] if begun_by is None else self._store.pop_begun_by(begun_by, _EXPIRED_AT_ONCE)
        if (excess := min(self.events_waiting - len(rows) - limit, _EXPIRED_AT_ONCE)) > 0:
            rows += self._store.pop_oldest(excess)
            self.tally["evicted_events"] += excess
        if self.labels_waiting:
            dropped = self._store.drop_labels(begun_by, at_least=max(0, self.labels_waiting - limit))
            self.labels_waiting -= dropped
            self.tally["unmatched_labels"] += dropped
        if not rows:
            return

        facts = waiting.facts_of(rows)
        silent = facts["label"] == NO_LABEL
        self.events_waiting -= len(rows)
        self.came_unlabelled -= int((~facts["came_labelled"]).sum())
        self.tally["silent_events"] += int(silent.sum())
        # Under an earlier config, the cost of a negative may have needed a label.
        costed = ~np.isnan(facts["costs"][:, FP] + facts["costs"][:, TN])
        facts["label"][silent & costed & self._silent_negative[facts["flags"] & 1]] = 0
        self._settle(
            rows, facts, np.flatnonzero((facts["label"] != NO_LABEL) & (facts["weight"] == 0)), settle
        )

    def _unheld(self, facts: Facts) -> Mask:
        """With no silent event ahead of it, nothing is skewed by taking a new event's label at once."""
        return np.asarray(self.came_unlabelled + np.cumsum(~facts["came_labelled"]) == 0)

    def _relabel(self, rows: list[EventRow], labels: list[LabelRow], settle: Settle, reject: Reject) -> None:
        before = waiting.facts_of(rows)
        facts = waiting.facts_of(rows)
        facts["label"] = [label.label for label in labels]
        facts["count"] = [label.count for label in labels]
        changed = facts["label"] != before["label"]
        self.tally["duplicate_labels"] += int((~changed).sum())
        self.tally["early_labels"] += sum(
            label.count < row[0] for label, row in zip(labels, rows, strict=True)
        )
        for index in np.flatnonzero(changed & waiting.need_outcome(rows, facts)):
            label = labels[index]
            outcome = msgspec.json.decode(label.outcome)
            inputs = msgspec.json.decode(waiting.cost_inputs_of(rows[index], facts["sizes"][index]))
            try:
                costs = facts["costs"][index].tolist()
                facts["costs"][index] = self._costs.with_outcome(costs, label.label, inputs | outcome)
            except BadRecord as fault:
                changed[index] = False
                reject(
                    Record(label.source, label.offset, {"id": label.key, "label": label.label} | outcome),
                    fault,
                )

        reversed_labels = changed & (before["label"] != NO_LABEL)
        facts["reversals"] += reversed_labels
        self.tally["reversed_labels"] += int(reversed_labels.sum())
        if self.clock.now is not None and not np.isnan(times := facts["time"]).any():
            self.label_age = max(0.0, self.clock.now - float(np.median(times)))
        booked = changed & (before["weight"] != 0)
        self._settle(
            rows, facts, np.flatnonzero(booked if self._holds_labels else changed), settle, before[booked]
        )
        updated = np.flatnonzero(changed)
        self._store.replace(waiting.with_facts([rows[index] for index in updated], facts[updated]))

    @staticmethod
    def _settle(
        rows: list[EventRow], facts: Facts, which: Indices, settle: Settle, withdrawn: Facts | None = None
    ) -> None:
        def features(chosen: Indices) -> Features:
            return waiting.features_of([rows[index] for index in which[chosen]], settled[chosen])

        if len(which):
            settled = facts[which]
            settle(Settlement(settled, features, lambda: [rows[row][1] for row in which.tolist()], withdrawn))
            facts["weight"][which] = settled["weight"]

    def _check_own_costs(self, event: Message, label: int) -> list[float]:
        if isinstance(event.costs, BadRecord):
            raise event.costs
        return self._costs.of_labelled(event.costs or [], label, event.values, event.layout.places)

    def _label_row(self, message: Message, label: int) -> LabelRow:
        outcome = b"{}"
        if self._costs.need_outcome:
            outcome = msgspec.json.encode(
                self._costs.inputs(message.values, message.layout.places, outcome=True)
            )
        time, now, record = message.time, self.clock.now, message.record
        since = now if time is None else time if now is None else max(time, now)
        return LabelRow(message.count, message.key, since, label, record.source, record.offset, outcome)


def _rounds(labels: Sequence[LabelRow]) -> Iterator[Sequence[LabelRow]]:
    """Batches in which no event has two labels; its later labels are in later batches."""
    rounds: dict[int, list[LabelRow]] = collections.defaultdict(list)
    seen: dict[str, int] = {}
    for label in sorted(labels):
        turn = seen[label.key] = seen.get(label.key, -1) + 1
        rounds[turn].append(label)
    yield from rounds.values()
