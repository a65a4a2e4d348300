"""Undoing: taking a span of labels out of the waiting events, the ledger and the history."""

import itertools
from collections.abc import Iterable

import numpy as np

from streamcost.engine.counters import Counters
from streamcost.engine.history_feed import HistoryFeed
from streamcost.engine.kept_decisions import KeptDecisions
from streamcost.engine.labels.change import Change, questions_of
from streamcost.engine.labels.settlement import Settlement
from streamcost.engine.labels.sources import Sources
from streamcost.engine.labels.transition import Undone, covered_by
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.partition import Partition
from streamcost.engine.tasks.task import Task
from streamcost.engine.undo.amendments import Removal, Undo
from streamcost.engine.undo.journal import Journal
from streamcost.engine.undo.provenance import covered
from streamcost.engine.undo.sweep import Pause, paced
from streamcost.events.features import Mask


class Undoing:
    """Applies one undo to one engine, apart from its model. As a preview, it only counts."""

    def __init__(
        self,
        undo: Undo,
        task: Task,
        feed: HistoryFeed,
        sources: Sources,
        counters: Counters,
        pause: Pause,
        *,
        is_preview: bool,
    ) -> None:
        self._undo, self._task, self._feed, self._counters = undo, task, feed, counters
        self._sources, self._pause = sources, pause
        self._is_preview, self._removal = is_preview, Removal()

    def everywhere(self, partitions: Iterable[Partition], journal: Journal, kept: KeptDecisions) -> Removal:
        for partition in partitions:
            self.in_partition(partition)
        for page in paced(journal.store.pages(), self._pause):
            if change := self._take_back(page.partition, page.events, has_ended=True):
                journal.store.replace(page._replace(events=change.after))
                kept.relabel(change.after.where(change.of_events.store))
        for lessons in paced(self._task.training.kept_lessons(), self._pause):
            self._removal.lessons += int(
                np.count_nonzero(self._undo.strikes(lessons) & ~lessons.rows["retracts"])
            )
        if not self._is_preview:
            self._sources.undo(self._undo)
        return self._removal

    def in_partition(self, partition: Partition) -> None:
        join = partition.join
        for events in paced(join.store.scan(), self._pause):
            if change := self._take_back(partition.number, events, has_ended=False):
                join.update(change)
        for labels in paced(join.store.scan_labels(), self._pause):
            strays = list(itertools.compress(labels, covered(labels, self._undo)))
            self._count(np.array([label.value == 1 for label in strays], bool))
            if not self._is_preview:
                join.remove_labels(strays)

    def _take_back(self, number: int, events: WaitingEvents, *, has_ended: bool) -> Change | None:
        """Correct the ledger and the history. Returns the events' change, if any has to be stored."""
        task, before = self._task, questions_of(events)[0].rows
        latest, earlier, verdict = covered_by(self._undo, before)
        if not (latest | earlier | verdict).any():
            return None
        change = Change.of(events, Undone(self._undo, has_ended), task.label_policy)
        reports = change.after.where(change.of_events.report | change.of_events.take_back)
        # A label for several tags is one label, which is positive if any of its answers is.
        undone = {"label": latest, "earlier_label": earlier, "verdict": verdict & ~(latest | earlier)}
        for name, mask in undone.items():
            self._count(change.where_any(mask & (before[name] == 1))[change.where_any(mask)])
        self._removal.bookings += int(np.count_nonzero(change.where_any(change.of_questions.withdraw)))
        self._removal.reports += int(np.count_nonzero(reports.rows["trace_size"]))
        if self._is_preview:
            return None

        (settlement := Settlement()).add_bookings(change)
        task.book(settlement)
        self._feed.amend_reports(number, reports)
        task.recalls.withdraw(before[change.of_questions.is_relabelled])
        return change

    def _count(self, is_positive: Mask) -> None:
        self._removal.labels += len(is_positive)
        self._removal.positives += int(np.count_nonzero(is_positive))
        if not self._is_preview:
            self._counters.tally["undone_labels"] += len(is_positive)
