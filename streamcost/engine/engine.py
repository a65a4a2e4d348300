"""The engine: a state machine with no I/O and no clock. Start reading at `Engine._advance`."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np

from streamcost.config import Config
from streamcost.engine import waiting
from streamcost.engine.answers import UNPLACED, Answer, AnswerStore, answers_of, given_for, honouring
from streamcost.engine.checkup import Checkup
from streamcost.engine.compatibility import binding_settings, check_compatible
from streamcost.engine.counters import Counters
from streamcost.engine.coverage import Coverage
from streamcost.engine.decide.budgets import Budgets
from streamcost.engine.decide.decision import Decider, Decisions
from streamcost.engine.decide.reasons import Explainer
from streamcost.engine.entries import Entries
from streamcost.engine.gate import pass_gate
from streamcost.engine.heartbeat import Heartbeat
from streamcost.engine.lateness import Lateness
from streamcost.engine.ledger import Ledger
from streamcost.engine.lesson_route import LessonRoute
from streamcost.engine.partition import (
    CAUGHT_UP,
    WHOLE_STREAM,
    Assignment,
    LabelProgress,
    Partition,
    latest_time,
)
from streamcost.engine.predictions import Recorder
from streamcost.engine.recollection import looked_up, recollect, report_unblocked, rows_before_a_report
from streamcost.engine.settlement import Arrivals, Joined
from streamcost.engine.steps import RECORDS_WATCHED, WATCHED_AT_ONCE, first_surprise, step_length, step_times
from streamcost.engine.waiting import Label, Scored
from streamcost.events.batch import Batch
from streamcost.events.envelopes import Envelope, envelopes_of
from streamcost.events.features import Floats, Mask
from streamcost.events.records import DeadLetter, Prediction
from streamcost.history.history import History
from streamcost.model.lessons import Lessons
from streamcost.model.model import Model
from streamcost.model.saved import Saved, Snapshot, merged


@dataclass
class Outputs:
    """What came of some records of one partition."""

    partition: int = WHOLE_STREAM
    predictions: list[Prediction] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    """Of the events that the predictions are for."""
    envelopes: list[Envelope] = field(default_factory=list)
    """For each prediction, if `[output]` names a key or headers."""
    answers: list[Answer] = field(default_factory=list)
    """The decisions that have to stand."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    new_keys: list[str] = field(default_factory=list)
    """Of the events that began to wait."""
    strays: list[Label] = field(default_factory=list)
    """Labels that met no event."""
    booked: list[Entries] = field(default_factory=list)
    """What went into the ledger."""
    warnings: list[str] = field(default_factory=list)
    """Each is given once in the life of a process."""


class Engine(Saved):
    """The same records, config and seed give the same outputs, however they are cut into calls.

    Records fall into steps by their count and their times. Within a step the model stands still, so any part
    of one can be scored at once. A single daemon and a worker of a group differ only in their `assignment` of
    partitions and in the `route` that their lessons take. `timer` is used for reporting alone.
    """

    SAVED = (
        "counters",
        "step_start",
        "step_end",
        "model",
        "ledger",
        "coverage",
        "checkup",
        "lateness",
        "heartbeat",
        "history",
    )

    def __init__(
        self,
        config: Config,
        assignment: Assignment,
        route: LessonRoute,
        executor: Executor,
        timer: Callable[[], float],
        answers: AnswerStore | None = None,
    ) -> None:
        self.config, self.assignment, self._route = config, assignment, route
        self._answers = answers
        self.model = Model(config, executor, timer)
        self.history = History(config.history)
        self.decider = Decider(config, self.model)
        self.ledger = Ledger(with_hindsight=assignment.is_backtest and config.blocks)
        self.recorder = Recorder(config, self.model, self.ledger)
        self.coverage = Coverage(config.decision.audit_rate)
        self.checkup = Checkup(config)
        self.counters = Counters()
        self.lateness, self.heartbeat = Lateness(config.labels.wait), Heartbeat()
        self.step_start, self.step_end = 0, 1
        """The counts of records at which the open step began, and at which it is full."""
        self._explainer = Explainer(config, self.model, self.history, self.decider)
        self._last_served = WHOLE_STREAM

    @property
    def next_count(self) -> int:
        """A record's count is its sequence number. It orders all that waits, in every partition."""
        return self.counters.records + self.assignment.reread

    def process(self, batch: Batch, number: int = WHOLE_STREAM, labels: LabelProgress = CAUGHT_UP) -> Outputs:
        """Take in records of one partition."""
        partition, outputs = self.assignment.partitions[number], Outputs(number)
        self._last_served, start = number, 0
        batch, times = batch.counted_from(self.next_count), step_times(batch)
        while start < len(batch):
            partition.in_step = True
            end, closes_step = self._next_cut(partition, batch, times, start)
            if end > start:
                self._advance(partition, batch.take(slice(start, end)), outputs)
            if closes_step:
                self._close_step(labels, outputs)
            start = end
        return self._finished(outputs)

    def _next_cut(self, partition: Partition, batch: Batch, times: Floats, start: int) -> tuple[int, bool]:
        """Up to which row the records belong to the open step, and whether that ends there."""
        records = self.counters.records
        full = start + self.step_end - records
        hides = partition.join.hides_blocked
        watches = bool(self.config.event.text) and self.step_start < RECORDS_WATCHED and not hides
        end = min(len(batch), full, start + WATCHED_AT_ONCE if watches else full)
        first = start + (records == self.step_start)  # No step is empty.
        in_time = first + partition.timer.fitting(times[first:end])
        if watches and (row := first_surprise(batch.take(slice(start, in_time)), self.model)) is not None:
            return start + row + 1, True
        if hides and self.config.history.keys and in_time > start:
            safe = start + rows_before_a_report(batch.take(slice(start, in_time)), partition.join)
            if safe < in_time:
                return safe, False
        return in_time, in_time < end or end == full

    def _advance(self, partition: Partition, batch: Batch, outputs: Outputs) -> None:
        """The main path, for records that all belong to the open step."""
        join, moment = partition.join, partition.moment(self.coverage.weights)

        # Tell events from labels and dead letters.
        arrivals = join.classify(batch, moment.now)
        outputs.dead_letters += arrivals.dead_letters
        self._observe_arrivals(partition, batch, arrivals)

        # The history takes in the events and reports, and gives each event its past.
        events = self._recollect(partition, arrivals.events, arrivals.is_new, arrivals.labels)

        if len(events):
            # Votes, blend, rules, budgets.
            events, decisions, given = self.decide(events, partition.budgets, moment.now)

            # The predictions go out.
            self._publish(events, decisions, given, arrivals.is_new, outputs)
            scored, options = self.recorder.rows(events, decisions)
            self._observe_decisions(events, decisions, scored, arrivals.is_new)

            # The events wait. One that brought its own label may be settled at once.
            new = events.where(arrivals.is_new)
            outputs.new_keys += new.keys.tolist()
            self.counters.out_of_order += partition.watermark.observe(new)
            joined = join.admit(new, scored[arrivals.is_new], options[arrivals.is_new], moment)
            self._settle(partition, joined, outputs)
            if join.hides_blocked and self.config.history.keys:
                report_unblocked(self.history, partition, new, arrivals.labels)

        # Labels settle the events that wait for them.
        self._settle(partition, join.match(arrivals.labels, moment), outputs)
        outputs.answers += self._answers_again(partition, arrivals.asked_again)

    def decide(
        self, events: Batch, budgets: Budgets, now: float | None, passed: Mask | None = None
    ) -> tuple[Batch, Decisions, dict[int, Answer]]:
        """The events as the model saw them, their decisions, and by row the answers that some had already.

        It changes nothing but the budgets. See `honouring` for `passed`.
        """
        events, given = self._with_category_stats(events), given_for(events, self._answers)
        decisions = self.decider.decide(events, self.model.score(events.features, events.importances))
        return (
            events,
            budgets.spend(honouring(decisions, given, passed, self.config), events.times, now),
            given,
        )

    def _publish(
        self, events: Batch, decisions: Decisions, given: dict[int, Answer], is_new: Mask, outputs: Outputs
    ) -> None:
        predictions = self._predictions(events, decisions)
        for row, answer in given.items():
            predictions[row] = answer.prediction
        outputs.predictions += predictions
        outputs.offsets += events.offsets.tolist()
        outputs.envelopes += envelopes_of(events, self.config.output)
        if self._answers:
            stands = events.asked | ((decisions.intended > 0) & self._route.is_shared)
            outputs.answers += answers_of(events, decisions, predictions, is_new & stands, self.config)

    def _answers_again(self, partition: Partition, keys: list[str]) -> list[Answer]:
        """For an event that first came through the topic, there may be no answer yet."""
        return [
            Answer(event[1], "", UNPLACED, "", self.recorder.as_decided(event[1], waiting.scored_of([event])))
            for event in (partition.join.waiting_for(keys) if keys else ())
        ]

    def _recollect(self, partition: Partition, events: Batch, is_new: Mask, labels: list[Label]) -> Batch:
        if not self.config.history.keys:
            return events
        return recollect(self.history, partition, events, is_new, labels, self._route.share)

    def _settle(self, partition: Partition, joined: Joined, outputs: Outputs) -> None:
        """What the join has settled goes into the ledger, and through the gate to become lessons."""
        outputs.dead_letters += joined.dead_letters
        outputs.strays += joined.strays
        self.counters.count_joined(joined)
        self.lateness.observe(joined, partition.arrival)
        for entries in joined.bookings:
            self.ledger.book(entries)
            self.coverage.count_labels(
                entries.scored[~entries.scored["blocked"] | partition.join.hides_blocked]
            )
            outputs.booked.append(entries)
        for teaching in joined.teachings:
            if self.decider.recall:
                self.decider.recall.observe(teaching.scored)
            if self.config.model.learn and (
                lessons := pass_gate(teaching, self._route.ids(teaching), self.model, self.config)
            ):
                self._route.add(partition.number, lessons)
        for each in self.assignment.partitions.values() if joined.has_report else ():
            each.has_report = True

    def _close_step(self, labels: LabelProgress, outputs: Outputs) -> None:
        """Time moves on, waits end, and the model learns."""
        partitions = [partition for _, partition in sorted(self.assignment.partitions.items())]
        pulse = self.heartbeat.pulse(self.counters.events)
        for partition in filter(lambda partition: partition.in_step, partitions):
            for joined in partition.close_step(labels, pulse, self.model.delays, self.coverage.weights):
                self._settle(partition, joined, outputs)
        if lessons := self._route.take_due():
            self.learn(lessons)
        if self.decider.recall:
            self.decider.recall.close_step()
        self.coverage.close_step()
        self.history.make_room()
        now = latest_time(partitions)
        self.checkup.warn_of_dry_sources(self.heartbeat.close_step(self.counters.events, now), now)
        self.checkup.review(self.counters, self.coverage, self.lateness, now, final=False)
        self.step_start = self.counters.records
        self.step_end = self.step_start + step_length(self.step_start, self.model)

    def learn(self, lessons: Lessons) -> None:
        if self.config.model.learn:
            self.model.learn(lessons)

    def match(self, labels: list[Label], number: int) -> Outputs:
        """Take in labels that were read, and counted, in another partition."""
        partition, outputs = self.assignment.partitions[number], Outputs(number)
        if labels:
            self._recollect(partition, Batch.blank(0, self.config), np.zeros(0, bool), labels)
        self._settle(
            partition, partition.join.match(labels, partition.moment(self.coverage.weights)), outputs
        )
        return self._finished(outputs)

    def end_held_waits(self, labels: LabelProgress) -> list[Outputs]:
        """Between records: end some of the waits that were over, but for labels that had yet to be read."""
        ended, pulse = [], self.heartbeat.pulse(self.counters.events)
        for number, partition in sorted(self.assignment.partitions.items()):
            before, outputs = partition.join.events_waiting, Outputs(number)
            self._settle(partition, partition.end_waits(labels, pulse, self.coverage.weights), outputs)
            if partition.join.events_waiting < before:
                ended.append(self._finished(outputs))
        return ended

    def overhear(self, labels: list[Label]) -> None:
        """Take note of labels that another worker has read, and found no event for."""
        if self.config.labels.has_silent_negatives:
            self.heartbeat.hear((label.source, self.counters.events) for label in labels)
        arrivals = [p.arrival for p in self.assignment.partitions.values() if p.arrival is not None]
        self.lateness.observe(Joined(strays=labels), max(arrivals, default=None))

    def score(self, batch: Batch) -> list[Prediction | DeadLetter]:
        """What each record would get as the next event of the stream. Changes nothing.

        The batch has to come from `Decoder.decode_events`.
        """
        predictions = []
        if len(events := batch.where(batch.scorable).counted_as(self.next_count)):
            partition = self.assignment.partitions.get(self._last_served)
            budgets, now = (
                (partition.budgets, partition.now) if partition else (self.assignment.budgets, None)
            )
            if self.config.history.keys:
                events = looked_up(self.history, partition, events)
            events = self._with_category_stats(events)
            decisions = self.decider.decide(events, self.model.score(events.features, events.importances))
            predictions = self._predictions(events, budgets.preview(decisions, events.times, now))
        answers = iter(predictions)
        return [next(answers) if batch.scorable[row] else batch.faults[row] for row in range(len(batch))]

    def _with_category_stats(self, events: Batch) -> Batch:
        return events.with_features(self.model.encoder.with_category_stats(events.features))

    def finish(self) -> Outputs:
        """The warnings that a short input was too short to draw. Only the checkup changes."""
        now = latest_time(self.assignment.partitions.values())
        self.checkup.review(self.counters, self.coverage, self.lateness, now, final=True)
        return self._finished(Outputs())

    def snapshot(self) -> Snapshot:
        """All state but the waiting events, which are in the store. Its keys are part of the state format."""
        limits = self.assignment.budgets.snapshot()
        if recall := self.decider.recall:
            limits[type(recall).__name__] = recall.snapshot()
        own = {"settings": binding_settings(self.config), "decider": limits}
        return merged(super().snapshot(), own, self.assignment.snapshot(), self._route.snapshot())

    def restore(self, state: Snapshot) -> None:
        """The assignment and the route restore their own entries."""
        check_compatible(self.config, state["settings"])
        super().restore(state)
        if (recall := self.decider.recall) and (saved := state["decider"].get(type(recall).__name__)):
            recall.restore(saved)

    def _predictions(self, events: Batch, decisions: Decisions) -> list[Prediction]:
        predictions = self.recorder.predictions(events, decisions)
        try:
            for row, reasons in self._explainer.explain(events, decisions).items():
                predictions[row].reasons = reasons
        except Exception as error:  # Whatever went wrong, the decision stands and must go out.
            self.checkup.warn(f"some flags went out without reasons: {type(error).__name__} while explaining")
        return predictions

    def _observe_arrivals(self, partition: Partition, batch: Batch, arrivals: Arrivals) -> None:
        partition.timer.observe(batch)
        self.counters.count_arrivals(len(batch), arrivals)
        if self.config.labels.has_silent_negatives:
            self.heartbeat.hear((source, self.counters.events + before) for source, before in arrivals.heard)

    def _observe_decisions(self, events: Batch, decisions: Decisions, scored: Scored, is_new: Mask) -> None:
        """Count what needs no label."""
        self.counters.count_events(scored, self.ledger)
        self.coverage.count_events(scored[is_new])
        self.checkup.observe(events, decisions.scores.importances)
        self.assignment.budgets.count_forgone(decisions)

    def _finished(self, outputs: Outputs) -> Outputs:
        self.counters.count_dead_letters(outputs.dead_letters)
        outputs.warnings = self.checkup.take_warnings()
        return outputs
