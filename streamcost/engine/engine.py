"""The engine: a state machine with no I/O and no clock. Start reading at `Engine._advance`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.engine.assignment import Assignment
from streamcost.engine.compatibility import binding_settings, check_compatible, embeddings_of, same_embeddings
from streamcost.engine.counters import Counters
from streamcost.engine.decide.answers import UNPLACED, Answer, AnswerStore, answers_of
from streamcost.engine.decide.scored_batch import ScoredBatch
from streamcost.engine.history_feed import HistoryFeed, feed_for
from streamcost.engine.kept_decisions import DecisionStore, KeptDecisions
from streamcost.engine.labels.settlement import Arrivals, Moment, Settlement
from streamcost.engine.labels.sources import Sources
from streamcost.engine.labels.waiting import Grounds, Label
from streamcost.engine.learn.gate import lessons_of
from streamcost.engine.learn.lesson_route import LessonRoute
from streamcost.engine.learn.runner import Runner
from streamcost.engine.ledger.days import DayStore
from streamcost.engine.outputs import (
    EventsScored,
    LabelsSettled,
    Observer,
    Outputs,
    Progress,
    RecordsRead,
    ReportsTimed,
    StraysElsewhere,
)
from streamcost.engine.pace import SPEEDUP_OF_A_WORKER, Pace
from streamcost.engine.partition import CAUGHT_UP, WHOLE_STREAM, LabelProgress, Partition, latest_time
from streamcost.engine.steps import Ending, Steps, step_times
from streamcost.engine.tasks import TaskContext, task_for
from streamcost.engine.time_checks import ClockCheck, require_times
from streamcost.engine.undo.amendments import Undo
from streamcost.engine.undo.journal import Journal, JournalStore
from streamcost.engine.undo.sweep import Erasable, Pause, Sweep, no_pause
from streamcost.engine.undo.undoing import Undoing
from streamcost.engine.watermark import RetentionClock
from streamcost.events.batch import Batch
from streamcost.events.embeddings import Embedder
from streamcost.events.envelopes import envelopes_of
from streamcost.events.features import Mask
from streamcost.events.records import DeadLetter, Prediction
from streamcost.history.history import History
from streamcost.model.saved import Saved, Snapshot, merged


class Collaborators(NamedTuple):
    """The objects that an engine is given. A single daemon and a worker differ only in these."""

    assignment: Assignment
    route: LessonRoute
    observer: Observer
    runner: Runner
    journal: JournalStore
    answers: AnswerStore | None
    """The decisions that have to stand if their events are read again."""
    embedder: Embedder | None = None
    decisions: DecisionStore | None = None
    days: DayStore | None = None


class Engine(Saved):
    """Turns records into predictions, and their labels into bookings and lessons.

    The same records, config and seed give the same outputs, however they are cut into calls. Records fall
    into steps by their count and their times, and the model changes only at set counts. Between those, any
    number of records can be scored at once. `start` it before anything else.
    """

    SAVED = ("counters", "steps", "history", "journal", "sources", ("retention", "_retention"))

    def __init__(self, config: Config, given: Collaborators) -> None:
        self.config, self.assignment, self.route = config, given.assignment, given.route
        self.answers, self._observer = given.answers, given.observer
        self.history = History(config.history, config.queries(), config.input.decimal)
        self.feed, self._embeddings = self._feed_for(config), embeddings_of(given.embedder)
        tools = given.runner, given.embedder
        is_backtest = given.assignment.kind == "backtest"
        self.task = task_for(config, TaskContext(self.history, *tools, is_backtest, given.days))
        self.counters, self._clock_check = Counters(), ClockCheck(config)
        self.steps = Steps(self.counters, has_text=bool(config.event.text))
        self.journal, self.sources = Journal(given.journal, config.state.undo), Sources(config)
        self.kept = KeptDecisions(given.decisions, config.state, self.task, given.answers)
        self._last_served, self._retention = WHOLE_STREAM, RetentionClock()

    @property
    def next_count(self) -> int:
        """The sequence number of the next record. These numbers order all that waits, in every partition."""
        return self.counters.records + self.assignment.reread

    @property
    def now(self) -> float | None:
        """The latest event time that any partition has reached."""
        return latest_time(self.assignment.partitions.values())

    def moment(self, partition: Partition) -> Moment:
        return partition.moment(self.task.label_policy, self.sources)

    def process(self, batch: Batch, number: int = WHOLE_STREAM, labels: LabelProgress = CAUGHT_UP) -> Outputs:
        """Process a batch from partition `number`. `labels` says how far the label topics have been read."""
        partition, outputs = self.assignment.partitions[number], Outputs(number)
        self._last_served, start, published = number, 0, partition.count_published(batch)
        batch, times = batch.counted_from(self.next_count), step_times(batch)
        training = self.task.training
        while start < len(batch):
            partition.in_step = True
            training.catch_up(self.counters.records)
            end, ending = self.steps.next_cut(
                batch,
                times,
                start,
                partition.timer,
                partition.join,
                self.task.watched_model,
                training.next_due,
            )
            part = batch.take(slice(start, min(end, published) if start < published else end))
            if (safe := self.feed.rows_at_once(part, partition.join)) < len(part):
                part = part.take(slice(safe))
            if len(part):
                self._advance(partition, part, outputs, is_published=start < published)
            start += len(part)
            if ending and start == end:
                self._close_step(ending, labels, outputs)
        training.catch_up(self.counters.records, wait=False)
        return self._finished(outputs)

    def _advance(self, partition: Partition, batch: Batch, outputs: Outputs, *, is_published: bool) -> None:
        """The main path, for records that all belong to the open step."""
        join, moment = partition.join, self.moment(partition)

        # 1. Tell events from labels and dead letters.
        arrivals = partition.classify(batch)
        self._count_arrivals(partition, batch, arrivals, outputs)

        # 2. Join labels to the events that wait. The other labels may be for events of this batch.
        matched, labels = join.match_waiting(arrivals.labels, moment)
        self._settle(partition, matched, outputs)

        # 3. Add the events and reports to the history, and give each event its history features.
        events = self.feed.add_features(partition, replace(arrivals, labels=labels), matched.reported)

        if len(events):
            # 4. The model, the rules and the budgets decide.
            scored, is_new = self.task.score(events), arrivals.is_new
            if is_published:  # A worker has scored these ahead of a rebuild, and its decisions stand.
                scored, predictions = scored.honouring(self.answers, np.ones(len(events), bool)), []
                scored.entries.scored["rebuilt"] = True
            else:
                scored = scored.honouring(self.answers).paid_from(partition.budgets, moment.now, is_new)
                predictions = scored.predictions(self._observer.warn)

            # 5. The new events begin to wait. One that brought its own label may be settled at once.
            self._admit(partition, scored, predictions, is_new, moment, outputs)
            self.feed.after_admission(partition, events.where(is_new), labels)

        # 6. Join the remaining labels to the new events. A label without an event waits as a stray.
        if labels:
            self._settle(partition, join.match(labels, moment), outputs)
        if arrivals.asked_again:  # An HTTP repeat of an event from the topic may have no stored answer.
            for prediction in self.task.as_decided(join.waiting_for(arrivals.asked_again)):
                outputs.answers.append(Answer(str(prediction.id), "", UNPLACED, "", prediction))

    def _admit(
        self,
        partition: Partition,
        scored: ScoredBatch,
        predictions: list[Prediction],
        is_new: Mask,
        moment: Moment,
        outputs: Outputs,
    ) -> None:
        """Store the new events to wait, and output the predictions. A repeat gets its first decision."""
        events, new, join = scored.events, scored.events.where(is_new), partition.join
        notable = np.flatnonzero(scored.are_notable & is_new).tolist() if predictions else []
        grounds = {events.keys[row]: Grounds.of(predictions[row]) for row in notable}
        scored.entries.scored["ordinal"] = self.counters.events + np.arange(len(events))
        self.task.days.mark(events, scored.entries.scored)
        settlement = join.admit(new, scored.entries.take(is_new), grounds, moment)
        if predictions:
            if not is_new.all():
                firsts = join.waiting_for(repeats := events.keys[~is_new].tolist()).in_order_of(repeats)
                scored.copy_decisions(firsts, self.task.as_decided(firsts), ~is_new, predictions)
            self.publish(scored, predictions, is_new, outputs)
        self._count_decisions(scored, is_new, outputs)
        outputs.new_keys += new.keys.tolist()
        self.counters.out_of_order += partition.watermark.observe(new)
        self._settle(partition, settlement, outputs)

    def _settle(self, partition: Partition, settlement: Settlement, outputs: Outputs) -> None:
        """Book a settlement in the ledger, and sample the model's lessons from it."""
        outputs.dead_letters += settlement.dead_letters
        outputs.strays += settlement.strays
        outputs.observations.append(LabelsSettled(settlement, partition.arrival))
        self.counters.count_settled(settlement)
        outputs.booked += self.task.book(settlement)
        if settlement.unseen:
            outputs.estimated += self.task.estimate(settlement.unseen)
        if settlement.ended:
            self.journal.keep(partition.number, settlement.ended, partition.now)
        self.kept.keep(settlement)
        for lessons in lessons_of(settlement, partition, self.route, self.task.gate, self.config):
            if len(lessons := self.task.completed(lessons)):
                self.route.add(partition.number, lessons)
        for events, origins in settlement.first_reports:
            self.sources.add(partition.new_reports(events, origins, self.sources))

    def _close_step(self, ending: Ending, labels: LabelProgress, outputs: Outputs) -> None:
        """End the step: advance event time, teach what is due, end waits, and hand over the lessons."""
        task, partitions = self.task, [each for _, each in sorted(self.assignment.partitions.items())]
        task.training.catch_up(self.counters.records)
        for partition in partitions:
            self._settle(partition, partition.close_step(labels), outputs)
        arrival = max((each.arrival for each in partitions if each.arrival is not None), default=None)
        if len(timed := self.sources.close_step(self.counters.events, arrival)):
            outputs.observations.append(ReportsTimed(*timed.T))
        for partition in partitions:
            self._settle(partition, partition.teach_due(task.label_policy, self.sources), outputs)
            self._settle(partition, partition.end_waits(labels, task.label_policy, self.sources), outputs)
        self._hand_over_lessons(ending)
        task.close_step()
        earliest = min((each.now for each in partitions if each.now is not None), default=None)
        self.history.make_room(earliest)
        task.days.expire(retained := self._retention.follow(earliest))
        self.kept.expire(retained)
        require_times(self.config, self.counters.events, self.now, is_final=False)
        outputs.observations.append(self.progress())
        self.steps.begin_next(self._pace)

    def _pace(self, records: int) -> Pace:
        if self.route.is_shared and not self.config.labels.has_silent_negatives:
            records *= SPEEDUP_OF_A_WORKER
        pace = self.task.pace(records)
        is_behind = any(each.join.cohorts.are_behind for each in self.assignment.partitions.values())
        return pace.attentive() if is_behind or self.task.training.trained.is_misled else pace

    def _hand_over_lessons(self, ending: Ending) -> None:
        training, records, lessons = self.task.training, self.counters.records, self.route.take_due()
        lag = self.steps.close(self._pace, ending, self.task.least_lag(lessons) if lessons else 0)
        if lag.ends_earlier_ones:
            training.hurry(records)
        if lessons:
            training.teach(lessons, records, lag.records)
        training.catch_up(records)

    def score(self, batch: Batch) -> list[Prediction | DeadLetter]:
        """Return the prediction that each record would get as the next event. Changes nothing.

        The batch has to come from `Decoder.decode_events`.
        """
        predictions = []
        if len(events := batch.where(batch.scorable).counted_as(self.next_count)):
            partition = self.assignment.partitions.get(self._last_served)
            budgets, now = (
                (partition.budgets, partition.now) if partition else (self.assignment.budgets, None)
            )
            scored = self.task.score(self.feed.look_up(partition, events)).as_if_next(budgets, now)
            predictions = scored.predictions(self._observer.warn)
        answers = iter(predictions)
        return [next(answers) if batch.scorable[row] else batch.faults[row] for row in range(len(batch))]

    def publish(
        self, scored: ScoredBatch, predictions: list[Prediction], is_new: Mask, outputs: Outputs
    ) -> None:
        """Add predictions to the outputs, and as answers those that must not change if read again."""
        events = scored.events
        outputs.predictions += predictions
        outputs.decided.append((events, scored.entries))
        outputs.envelopes += envelopes_of(events, self.config.output)
        if self.answers:
            stands = events.asked | (scored.are_notable & self.route.is_shared)
            outputs.answers += answers_of(events, predictions, scored.intended, is_new & stands)

    def match(self, labels: list[Label], number: int) -> Outputs:
        """Join labels that were read, and counted, in another partition to this partition's events."""
        partition, outputs = self.assignment.partitions[number], Outputs(number)
        matched = partition.join.match(labels, self.moment(partition))
        if matched.reported:
            no_events = Arrivals(Batch.blank(0, self.config), np.zeros(0, bool), [])
            self.feed.add_features(partition, no_events, matched.reported)
        self._settle(partition, matched, outputs)
        return self._finished(outputs)

    def note_strays(self, labels: list[Label]) -> Outputs:
        """Count labels that another worker has read, and found no event for."""
        self.sources.hear(label.origin for label in labels)
        arrivals = [p.arrival for p in self.assignment.partitions.values() if p.arrival is not None]
        return self._finished(Outputs(observations=[StraysElsewhere(labels, max(arrivals, default=None))]))

    def end_held_waits(self, labels: LabelProgress) -> list[Outputs]:
        """Between records, end some of the expired waits that were kept open by unread labels."""
        self.task.training.catch_up(self.counters.records)
        ended = []
        for number, partition in sorted(self.assignment.partitions.items()):
            before, outputs = partition.join.events_waiting, Outputs(number)
            self._settle(
                partition, partition.end_waits(labels, self.task.label_policy, self.sources), outputs
            )
            if partition.join.events_waiting < before:
                ended.append(self._finished(outputs))
        return ended

    def finish(self) -> Outputs:
        """Tell the monitors that the input has ended, so that a short one draws its warnings too."""
        require_times(self.config, self.counters.events, self.now, is_final=True)
        return self._finished(Outputs(observations=[self.progress(is_final=True)]))

    def progress(self, *, is_final: bool = False) -> Progress:
        task = self.task
        return Progress(
            now=self.now,
            events=self.counters.events,
            tally=dict(self.counters.tally),
            coverage=task.coverage.copy(),
            base_rate=task.training.trained.status.base_rate,
            dried_up=self.sources.dried_up(),
            blocking=[task.ledger.policies.names[number] for number in task.books.blockers.blocking()],
            is_final=is_final,
            has_lessons=task.training.taught > 0,
        )

    def undoing(self, undo: Undo, pause: Pause = no_pause, *, is_preview: bool = False) -> Undoing:
        return Undoing(undo, self.task, self.feed, self.sources, self.counters, pause, is_preview=is_preview)

    def erase(self, sweep: Sweep) -> None:
        """Erase from the stores in the order in which events pass through them, as the stream may go on."""
        stores: list[Erasable] = [*self.assignment.joins(), self.route, self.task, self.kept, self.journal]
        for store in (*stores, self.feed):
            store.erase(sweep)

    def configure(self, config: Config) -> None:
        """Switch to new costs, rules, lists and budgets. After a ConfigError, the old ones stay."""
        check_compatible(config, binding_settings(self.config))
        self.task.configure(config)
        self.assignment.configure(config)
        self.history.configure(config.queries())
        self.config, self.feed = config, self._feed_for(config)

    def snapshot(self) -> Snapshot:
        """All state but the waiting events, which are in the store. Its keys are part of the state format."""
        own = {
            "kind": self.assignment.kind,
            "settings": binding_settings(self.config),
            "embeddings": self._embeddings,
            "task": self.task.snapshot(),
            "budgets": self.assignment.budgets.snapshot(),
        }
        return merged(super().snapshot(), own, self.assignment.snapshot(), self.route.snapshot())

    def start(self, state: Snapshot | None) -> None:
        """Start afresh, or from a snapshot. The assignment and the route read their own entries of it."""
        if state:
            check_compatible(self.config, state["settings"])
            self._embeddings = same_embeddings(self._embeddings, state.get("embeddings"))
            self.restore(state)
            self.task.restore(state["task"])
        self.task.training.start(state and state["task"])

    def _feed_for(self, config: Config) -> HistoryFeed:
        hides_blocked = self.assignment.kind == "backtest" and config.blocks
        return feed_for(self.history, self.route.share, hides_blocked=hides_blocked)

    def _count_arrivals(
        self, partition: Partition, batch: Batch, arrivals: Arrivals, outputs: Outputs
    ) -> None:
        outputs.dead_letters += arrivals.dead_letters
        outputs.observations.append(RecordsRead(batch, arrivals))
        partition.timer.observe(batch)
        self.steps.observe(batch)
        self.counters.count_arrivals(len(batch), arrivals)
        self.sources.hear(arrivals.heard)

    def _count_decisions(self, scored: ScoredBatch, is_new: Mask, outputs: Outputs) -> None:
        rows = scored.entries.scored
        self._clock_check.observe(scored.events)
        self.counters.count_events(rows, self.task.ledger)
        self.task.count_events(scored.entries.take(is_new))
        for tag, choices in scored.choices.items():
            self.assignment.budgets.count_forgone(choices, tag)
        outputs.observations.append(EventsScored(scored.events, scored.importances, rows["probability"]))

    def _finished(self, outputs: Outputs) -> Outputs:
        self._observer.observe(outputs)
        return outputs
