"""A rebuild: reading a partition's recent past again, so that events which another worker scored wait here.

It runs the engine's own stages and drops what they return. Nothing is sent, counted, booked or learned.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from streamcost.engine import Engine
from streamcost.engine.decide.budgets import Budgets
from streamcost.engine.labels.change import Change
from streamcost.engine.labels.eviction import Eviction
from streamcost.engine.labels.scored import COHORTS, NO_COHORT
from streamcost.engine.labels.settlement import Settlement
from streamcost.engine.labels.transition import Undone
from streamcost.engine.labels.waiting import ROWS_AT_ONCE, Label, WaitingEvents
from streamcost.engine.steps import step_times
from streamcost.engine.undo.amendments import Erasure, Undo, event_hashes
from streamcost.engine.undo.provenance import covered
from streamcost.events.batch import Batch
from streamcost.events.features import Mask
from streamcost.group.handover import Handover
from streamcost.group.holdings import Holding, Holdings
from streamcost.group.recovery import FirstReading

STEP = 250
"""The records in a step of a rebuild. The first reader's steps are not known, so it is a usual length."""


class Rebuild:
    """Brings a holding from where it stands to where the partition's last owner was."""

    def __init__(self, engine: Engine, holdings: Holdings, holding: Holding, handover: Handover) -> None:
        self._engine, self._holdings = engine, holdings
        self.holding, self.handover = holding, handover
        self.first_offset = next(iter(holding.marks.positions.values()))
        """The offset of the first event that is read again."""
        self._partition, self._join = holding.partition, holding.partition.join
        self._join.first_reading = self._adopt_cohorts()
        self._start_budgets()
        self._repeat_undos()

    def read(self, batch: Batch) -> None:
        """Process records from before the handover's positions again."""
        engine, holding, inherited_time = self._engine, self.holding, self._holdings.inherited.time
        partition, times, start = self._partition, step_times(batch), 0
        partition.undos = undos_through(engine, partition.amended)
        if self._config is not engine.config:
            self._start_budgets()
        while start < len(batch):
            end = start + 1 + partition.timer.fitting(times[start + 1 : start + STEP])
            step, start = batch.take(slice(start, end)).counted_from(engine.next_count), end
            self._holdings.reread += len(step)
            partition.timer.observe(step)
            for part in _cut_at_repeats(step):
                self._make_room(part)
                self._advance(part)
            partition.move_time_on()
            self._budgets.close_step(partition.now)
            reached = dict(zip(step.sources.tolist(), (step.offsets + 1).tolist(), strict=True))
            holding.mark(engine.next_count, holding.marks.positions | reached)
            if partition.now is not None:
                engine.sources.note_time(partition.now)
                Eviction(self._join, Settlement()).make_room(engine.moment(partition))
            if not self.handover.is_from_worker:
                now = partition.now if inherited_time is None else inherited_time
                self._join.end_waits(now, engine.moment(partition))

    def forget_ended_waits(self) -> None:
        """Once everything has been read: take out the events that the last owner had finished with."""
        count, ending = -1, self.handover.next_to_end
        while ending and (events := self.holding.store.pop_after(count, ROWS_AT_ONCE)):
            self._put_back_unless_ended(events)
            count = events.counts[-1]
            if events.rows["offset"][-1] >= ending[0]:
                break

    def _advance(self, batch: Batch) -> None:
        engine, moment = (
            self._engine,
            self._engine.moment(self._partition)._replace(queues_of=self._queues_of),
        )
        arrivals = self._partition.classify(batch)
        if len(arrivals.events):
            events, is_new = engine.feed.add_traces(self._partition, arrivals.events), arrivals.is_new
            passed = None if (first := self.handover.answers_from) is None else events.offsets >= first
            scored = engine.task.score(events).honouring(engine.answers, passed)
            scored = scored.paid_from(self._budgets, moment.now, is_new)
            scored.entries.scored["rebuilt"] = True
            self._partition.watermark.observe(events.where(is_new))
            waits = is_new & ~self._were_erased(events)
            events, entries = scored.events.where(waits), scored.entries.take(waits)
            engine.task.days.mark(events, entries.scored)
            self._join.admit(events, entries, {}, moment)
        self._join.match(arrivals.labels, moment)

    def _queues_of(self, labels: Sequence[Label]) -> NDArray[np.int8]:
        """Reports that the last owner had yet to teach are queued again. The log drops any that it had."""
        firsts = self.handover.queued_from
        return np.array(
            [COHORTS if x.offset >= firsts.get(x.source, math.inf) else NO_COHORT for x in labels], np.int8
        )

    def _were_erased(self, events: Batch) -> Mask:
        erased = np.zeros(len(events), bool)
        for erasure in self._engine.task.training.amendments:
            if (
                isinstance(erasure, Erasure)
                and (meant := erasure.came_before(events.sources, events.offsets)).any()
            ):
                hashes, traces, features = event_hashes(events.keys), events.traces.tolist(), events.features
                erased |= meant & erasure.concerns(hashes, traces, features.categories, features.numbers)
        return erased

    def _repeat_undos(self) -> None:
        """Take out the labels that the last owner has undone, and so has taken out of its ledger."""
        store, amended = self.holding.store, self._partition.amended
        policy = self._engine.task.label_policy
        for undo in undos_through(self._engine, self.handover.amended):
            if undo.number <= amended:
                continue
            for events in store.scan():
                self._join.update(Change.of(events, Undone(undo, wait_has_ended=False), policy))
            for labels in store.scan_labels():
                self._join.remove_labels(list(compress(labels, covered(labels, undo))))
        self._partition.amended = max(amended, self.handover.amended)

    def _start_budgets(self) -> None:
        """Start separate budgets, which grant flags again where the past answers are not known."""
        self._config, self._budgets = self._engine.config, Budgets(self._engine.config)
        self._budgets.take_share(self._partition.number, self._holdings.partition_count)

    def _adopt_cohorts(self) -> FirstReading:
        """Take over the last owner's cohorts, so that what it has taught is not taught again."""
        handover, cohorts = self.handover, self._join.cohorts
        if not handover.is_from_worker:
            if inherited := self._holdings.inherited.cohorts:
                cohorts.taught_before = inherited["taught_before"].copy()
            return FirstReading(None, 0 if inherited else math.inf)
        if handover.cohorts_from is None:
            return FirstReading(handover.unheld, math.inf)
        cohorts.first_offset = handover.cohorts_from
        cohorts.taught_before = np.maximum(cohorts.taught_before, handover.taught_before)
        return FirstReading(handover.unheld, handover.cohorts_from)

    def _make_room(self, batch: Batch) -> None:
        """End the waits that were over by these records, which may use an id again."""
        if self.handover.next_to_end is None:
            return
        store, may_be_event = self.holding.store, _may_be_event(batch)
        keys, times = batch.keys[may_be_event].tolist(), batch.times[may_be_event].tolist()
        known, latest = store.known(keys), -math.inf if self._partition.now is None else self._partition.now
        for key, time in zip(keys, times, strict=True):
            if key in known and time > latest:
                latest = time
        self._put_back_unless_ended(
            store.pop_begun_by(latest - self._engine.config.labels.wait, ROWS_AT_ONCE)
        )
        excess = self._join.events_waiting + len(keys) - self._join.max_waiting
        if excess > 0 and self._partition.now is None:
            self._put_back_unless_ended(store.pop_oldest(min(excess, ROWS_AT_ONCE)))

    def _put_back_unless_ended(self, events: WaitingEvents) -> None:
        places = events.rows["offset"].tolist(), events.began.tolist()
        ended = np.fromiter(map(self.handover.has_ended, *places), bool)
        self.holding.store.add(events.where(~ended))
        self._join.count_out(events.rows[ended])


def undos_through(engine: Engine, number: int) -> list[Undo]:
    return [
        each for each in engine.task.training.amendments if isinstance(each, Undo) and each.number <= number
    ]


def _may_be_event(batch: Batch) -> Mask:
    return np.asarray(batch.scorable | (batch.usable & batch.faults.astype(bool)))


def _cut_at_repeats(batch: Batch) -> Iterator[Batch]:
    """Parts in which no event's id comes twice, since its first wait may have ended in between."""
    start, seen = 0, set[str]()
    for row in np.flatnonzero(_may_be_event(batch)).tolist():
        if batch.keys[row] in seen:
            yield batch.take(slice(start, row))
            start, seen = row, set()
        seen.add(batch.keys[row])
    yield batch.take(slice(start, None))
