"""The join: brings events and their labels together, be those early, doubled, reversed, late or missing.

Whatever happens here depends on the order of the records alone, never on how they were cut into polls.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.engine import waiting
from streamcost.engine.coverage import AuditWeights
from streamcost.engine.settlement import Arrivals, Joined, Settlement
from streamcost.engine.waiting import Label, Scored, StoredEvent, StoredFeatures, WaitingStore
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.costs import FP, TN, CostRules
from streamcost.events.features import Mask
from streamcost.events.records import DeadLetter, Record
from streamcost.model.saved import Saved

ROWS_AT_ONCE = 4_096
"""After a leap in time, waits end over several steps, so that memory stays bounded."""

OffsetRun = tuple[int, int | None]
"""Offsets from the first up to the second, which is None while the run goes on."""


@dataclass
class Trail:
    """What a rebuild from Kafka has to know, and could not tell from the waiting events."""

    earliest_needed: float = math.inf
    """The earliest count that later records referred to: an early label's, or a repeated event's first."""
    unheld: OffsetRun = (0, None)
    """Where labels are held: the latest run of events whose own labels were still booked at once."""


class Join(Saved):
    """The waiting events and labels of one partition. `now` is that partition's event time."""

    SAVED = ("events_waiting", "labels_waiting", "came_unlabelled")

    def __init__(self, config: Config, store: WaitingStore) -> None:
        settings = config.labels
        self._wait, self._costs, self._store = settings.wait, CostRules(config), store
        self.max_waiting = settings.max_waiting
        self._silent_negative = np.array([settings.silence_is_negative(flagged=f) for f in (False, True)])
        # Where silence means 0, positives come early and negatives late. Taken as they come they would
        # skew the model and flatter the ledger, so each label is held until its event's wait ends.
        self._holds_labels = bool(self._silent_negative.any())
        self.events_waiting = self.labels_waiting = 0
        self.came_unlabelled = 0
        """How many of the waiting events did."""
        self.excused = 0
        """How many of the waiting labels did meet their event, which a rebuild then had no need to read."""
        self.trail = Trail()

    @property
    def strays(self) -> int:
        """How many labels really wait for their event."""
        return max(0, self.labels_waiting - self.excused)

    def sort(self, batch: Batch, now: float | None) -> Arrivals:
        """Tell events from labels. A labelled record is a label if it has no features or its id waits."""
        keys = batch.keys.tolist()
        known = self._store.known(batch.keys[batch.usable].tolist()) if self.events_waiting else set()
        is_event = np.ones(len(batch), bool)
        labels, dead_letters, new_keys, repeats = [], [], [], []
        columns = zip(
            keys, batch.labels.tolist(), batch.scorable.tolist(), batch.faults.tolist(), strict=True
        )
        for row, (key, label, scorable, fault) in enumerate(columns):
            if label != NO_LABEL and (key in known or not (scorable or fault)):
                is_event[row] = False
                labels.append(row)
            elif fault:
                is_event[row] = False
                dead_letters.append(fault)
            elif key in known:
                repeats.append(row)
            else:
                known.add(key)
                new_keys.append(key)

        is_new = is_event.copy()
        is_new[repeats] = False
        tally = Counter(labels=len(labels), duplicate_events=len(repeats))
        early = self._store.pop_labels(new_keys) if self.labels_waiting else []
        self.labels_waiting -= len(early)
        first_copies = self._store.get([keys[row] for row in repeats])
        counts = [label.count for label in early] + [count for count, _, _, _ in first_copies]
        self.trail.earliest_needed = min([self.trail.earliest_needed, *counts])
        return Arrivals(
            batch.where(is_event),
            is_new[is_event],
            early + _labels_at(batch, labels, now),
            dead_letters,
            tally,
        )

    def admit(
        self,
        events: Batch,
        scored: Scored,
        now: float | None,
        weights: AuditWeights,
        unheld: OffsetRun | None = None,
    ) -> Joined:
        """Let new events wait. Those that brought their own label are settled, unless that is held.

        A rebuild gives `unheld`, to hold the same labels as the first reader did.
        """
        labelled = scored["came_labelled"] = events.labels != NO_LABEL
        scored["label"], scored["costs"] = events.labels, events.labelled_costs
        joined = Joined(tally=Counter(labels=int(labelled.sum())))
        if (at_once := self._unheld(scored, unheld) if self._holds_labels else labelled).any():
            settled = events.where(at_once)
            scored["weight"][at_once] = weights.of(scored[at_once])
            joined.settlements.append(Settlement(scored[at_once], settled.keys.tolist(), settled.features))

        # A backdated event still gets its whole wait. SQLite stores NaN as NULL, which never expires.
        since = np.fmax(scored["time"], math.nan if now is None else now).tolist()
        bodies = waiting.bodies(scored, events.features, events.cost_inputs.tolist())
        self._store.add(zip(events.counts.tolist(), events.keys.tolist(), since, bodies, strict=True))
        self.events_waiting += len(events)
        self.came_unlabelled += len(events) - joined.tally["labels"]
        return joined

    def match(self, labels: Sequence[Label], now: float | None, weights: AuditWeights) -> Joined:
        """Give labels to their events, and keep those whose event has not come."""
        joined = Joined()
        for distinct in _rounds(labels):
            found = {event[1]: event for event in self._store.get([label.key for label in distinct])}
            if strays := [label for label in distinct if label.key not in found]:
                self._store.keep_labels(strays)
                self.labels_waiting += len(strays)
                joined.strays += strays
            if matched := [label for label in distinct if label.key in found]:
                self._relabel([found[label.key] for label in matched], matched, now, weights, joined)
        return joined

    def begin_waits(self, now: float) -> None:
        """For labels that came before any event had told the time."""
        self._store.date_labels(now)

    def end_waits(self, now: float | None, weights: AuditWeights) -> Joined:
        """End the waits that are over by `now`, and the oldest beyond `max_waiting`."""
        joined, begun_by = Joined(), None if now is None else now - self._wait
        events = [] if begun_by is None else self._store.pop_begun_by(begun_by, ROWS_AT_ONCE)
        if (excess := min(self.events_waiting - len(events) - self.max_waiting, ROWS_AT_ONCE)) > 0:
            events += self._store.pop_oldest(excess)
            joined.tally["evicted_events"] = excess
        if self.labels_waiting:
            dropped = self._store.drop_labels(begun_by, max(0, self.labels_waiting - self.max_waiting))
            excused = min(self.excused, dropped)
            self.labels_waiting, self.excused = self.labels_waiting - dropped, self.excused - excused
            joined.tally["unmatched_labels"] = dropped - excused
        if not events:
            return joined

        scored = waiting.scored_of(events)
        self.count_out(scored)
        silent = scored["label"] == NO_LABEL
        joined.tally["silent_events"] = int(silent.sum())
        # Under an earlier config, the cost of a negative may have needed a label.
        costed = ~np.isnan(scored["costs"][:, FP] + scored["costs"][:, TN])
        scored["label"][silent & costed & self._silent_negative[waiting.is_flagged(scored).astype(int)]] = 0
        if (due := (scored["label"] != NO_LABEL) & ~waiting.is_booked(scored)).any():
            joined.settlements.append(_settle(events, scored, due, weights))
        return joined

    def count_out(self, scored: Scored) -> None:
        """For events that have been taken out of the store."""
        self.events_waiting -= len(scored)
        self.came_unlabelled -= int((~scored["came_labelled"]).sum())

    def count_out_labels(self, count: int) -> None:
        """For waiting labels that have been taken out of the store."""
        self.labels_waiting -= count
        self.excused = min(self.excused, self.labels_waiting)

    def _unheld(self, scored: Scored, known: OffsetRun | None) -> Mask:
        """With no silent event ahead of it, nothing is skewed by taking a new event's label at once."""
        offsets, labelled = scored["offset"], scored["came_labelled"]
        start, end = self.trail.unheld = known or self.trail.unheld
        if known:
            return np.asarray(labelled & (offsets >= start) & (end is None or offsets < end))
        unheld = np.asarray(self.came_unlabelled + np.cumsum(~labelled) == 0)
        if unheld.any() and end is not None:
            start, end = int(offsets[0]), None
        if not unheld.all() and end is None:
            end = int(offsets[~unheld][0])
        self.trail.unheld = start, end
        return unheld

    def _relabel(
        self,
        events: list[StoredEvent],
        labels: list[Label],
        now: float | None,
        weights: AuditWeights,
        joined: Joined,
    ) -> None:
        before = waiting.scored_of(events)
        scored = before.copy()
        scored["label"] = [label.value for label in labels]
        scored["latest_record"] = [label.count for label in labels]
        changed = scored["label"] != before["label"]
        joined.tally["duplicate_labels"] += int((~changed).sum())
        joined.tally["early_labels"] += int((scored["latest_record"] < [event[0] for event in events]).sum())
        for row, dead_letter in self._add_outcomes(events, labels, scored, changed).items():
            changed[row] = False
            joined.dead_letters.append(dead_letter)

        reversed_labels = changed & (before["label"] != NO_LABEL)
        scored["reversals"] += reversed_labels
        joined.tally["reversed_labels"] += int(reversed_labels.sum())
        if now is not None and not np.isnan(scored["time"]).any():
            joined.label_age = max(0.0, now - float(np.median(scored["time"])))
        rebooked = changed & waiting.is_booked(before)
        if (due := rebooked if self._holds_labels else changed).any():
            joined.settlements.append(_settle(events, scored, due, weights, withdrawn=before[rebooked]))
        self._store.replace(waiting.with_scored(_chosen(events, changed), scored[changed]))

    def _add_outcomes(
        self, events: list[StoredEvent], labels: list[Label], scored: Scored, changed: Mask
    ) -> dict[int, DeadLetter]:
        """Complete the costs that wait for a field of the label. Returns the labels that fail, by row."""
        inputs = waiting.cost_inputs_of(events, scored)
        if not (rows := [row for row in np.flatnonzero(changed).tolist() if inputs[row]]):
            return {}
        outcomes = {row: msgspec.json.decode(labels[row].outcome) for row in rows}
        scored["costs"][rows], faults = self._costs.with_outcome(
            scored["costs"][rows],
            scored["label"][rows],
            [msgspec.json.decode(inputs[row]) | outcomes[row] for row in rows],
        )
        dead_letters = {}
        for index in sorted(faults):
            label = labels[row := rows[index]]
            record = Record(
                label.source, label.offset, {"id": label.key, "label": label.value} | outcomes[row]
            )
            dead_letters[row] = faults[index].dead_letter(record)
        return dead_letters


def _labels_at(batch: Batch, rows: list[int], now: float | None) -> list[Label]:
    if not rows:
        return []
    begun = np.fmax(batch.times[rows], math.nan if now is None else now).tolist()
    since = [None if math.isnan(time) else time for time in begun]
    columns = (batch.counts, batch.keys, batch.labels, batch.sources, batch.offsets, batch.outcomes)
    counts, keys, *rest = (column[rows].tolist() for column in columns)
    return list(map(Label, counts, keys, since, *rest))


def _settle(
    events: list[StoredEvent],
    scored: Scored,
    due: Mask,
    weights: AuditWeights,
    withdrawn: Scored | None = None,
) -> Settlement:
    """Notes in `scored` the weights with which those that are due will be booked."""
    scored["weight"][due] = weights.of(scored[due])
    settled = _chosen(events, due)
    return Settlement(scored[due], [key for _, key, _, _ in settled], StoredFeatures(settled), withdrawn)


def _chosen(events: list[StoredEvent], keep: Mask) -> list[StoredEvent]:
    return [events[row] for row in np.flatnonzero(keep).tolist()]


def _rounds(labels: Sequence[Label]) -> Iterable[list[Label]]:
    """Lists in which no event has two labels; its later labels are in later lists."""
    rounds: dict[int, list[Label]] = defaultdict(list)
    seen: dict[str, int] = {}
    for label in sorted(labels, key=lambda label: label.count):
        turn = seen[label.key] = seen.get(label.key, -1) + 1
        rounds[turn].append(label)
    return rounds.values()
