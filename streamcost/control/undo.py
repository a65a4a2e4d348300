"""Takes a span of labels out of the waiting events, the ledger, the history and the model."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamcost.control.requests import Removal
from streamcost.engine import Engine, waiting
from streamcost.engine.amendments import Undo
from streamcost.engine.entries import Entries
from streamcost.engine.partition import Partition
from streamcost.engine.provenance import covered, reverted
from streamcost.engine.settlement import Joined, book, chosen, withdraw
from streamcost.engine.silence import Silence
from streamcost.engine.waiting import Scored, StoredEvent
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Mask
from streamcost.history.sightings import Sightings


class Undoing:
    """One undo in one engine. As a `preview`, it only counts."""

    def __init__(self, engine: Engine, undo: Undo, *, preview: bool = False) -> None:
        self._engine, self._undo, self._preview = engine, undo, preview
        self.removal = Removal()

    def everywhere(self) -> Removal:
        engine = self._engine
        for _, partition in sorted(engine.assignment.partitions.items()):
            self.in_partition(partition)
        for page in engine.journal.store.pages():
            scored, touched = self._take_back(page.partition, page.events, has_ended=True)
            if touched.any():
                engine.journal.store.replace(page._replace(events=waiting.with_scored(page.events, scored)))
        self.removal.lessons = engine.tutor.count_covered(self._undo)
        if not self._preview:
            engine.tutor.undo(self._undo)
            engine.dissent.clear(self._undo)
            if self.removal.lessons:
                engine.reliance.effects = {}
        return self.removal

    def in_partition(self, partition: Partition) -> None:
        join = partition.join
        for events in join.store.scan():
            scored, touched = self._take_back(partition.number, events, has_ended=False)
            join.store.replace(waiting.with_scored(chosen(events, touched), scored[touched]))
        for labels in join.store.scan_labels():
            strays = list(itertools.compress(labels, covered(labels, self._undo)))
            self._count(np.array([label.value for label in strays]))
            if not self._preview:
                join.store.remove_labels(strays)
                join.count_out_labels(len(strays))

    def _take_back(self, number: int, events: list[StoredEvent], *, has_ended: bool) -> tuple[Scored, Mask]:
        """Returns the events' rows without those labels, and which have to be stored again."""
        before = waiting.scored_of(events)
        scored, last, earlier = reverted(before, self._undo)
        if not (touched := last | earlier).any():
            return scored, touched
        self._count(np.append(before["label"][last], before["earlier_label"][earlier]))
        changed = scored["label"] != before["label"]
        scored["reversals"] += changed  # Or the same label, sent again, would pass for a repeated lesson.
        joined = self._rebook(Entries.of(events, scored), before, changed, has_ended=has_ended)
        hidden = scored["blocked"] & self._engine.assignment.is_backtest
        misreported = changed & ~hidden & (before["reports"] % 2 != (scored["label"] == 1))
        scored["reports"] += misreported
        misreported &= scored["trace_size"] > 0
        self.removal.reports += int(np.count_nonzero(misreported))
        if self._preview:
            return before, np.zeros(len(events), bool)

        self._engine.book(joined)
        self._correct_history(number, chosen(events, misreported), scored[misreported])
        if recall := self._engine.recall:
            recall.withdraw(before[changed])
        return scored, touched

    def _rebook(self, entries: Entries, before: Scored, changed: Mask, *, has_ended: bool) -> Joined:
        joined, scored, was_booked = Joined(), entries.scored, changed & waiting.is_booked(before)
        withdraw(replace(entries, scored=before), was_booked, joined)
        self.removal.bookings += int(np.count_nonzero(was_booked))
        scored["weight"][was_booked] = 0
        if has_ended:
            silence = Silence(self._engine.config.labels)
            silence.read(scored)
            silence.read_blocked(scored)
        book(entries, was_booked & (scored["label"] != NO_LABEL), self._engine.coverage.weights, joined)
        return joined

    def _correct_history(self, number: int, events: Sequence[StoredEvent], scored: Scored) -> None:
        history = self._engine.history
        if events and history.plan.kinds:
            offsets, serials = scored["offset"].astype(np.int64), scored["reports"].astype(np.int64)
            changes = Sightings.of_reports(history.plan, waiting.traces_of(events, scored), offsets, serials)
            history.observe(changes.take(self._engine.route.share(number, changes)))

    def _count(self, labels: np.ndarray) -> None:
        self.removal.labels += len(labels)
        self.removal.positives += int(np.count_nonzero(labels == 1))
        if not self._preview:
            self._engine.counters.tally["undone_labels"] += len(labels)
