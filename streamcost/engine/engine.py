"""The engine: a state machine with no I/O and no clock of its own."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np

from streamcost.config import Config
from streamcost.engine.checkup import Checkup
from streamcost.engine.coverage import Coverage
from streamcost.engine.decision import Decider
from streamcost.engine.fit import binding_settings, check_fit
from streamcost.engine.gate import pass_gate
from streamcost.engine.join import Join, Settlement
from streamcost.engine.ledger import Ledger
from streamcost.engine.scorer import Scorer
from streamcost.engine.status import Counters, Status, status_of
from streamcost.engine.waiting import Facts, WaitingStore
from streamcost.events.decoder import Decoder, Message
from streamcost.events.parse import BadRecord
from streamcost.events.records import DeadLetter, Prediction, Record
from streamcost.model.lessons import Lessons
from streamcost.model.model import Model
from streamcost.model.saved import Saved, Snapshot


def step_length(records: int, model: Model) -> int:
    """One record at first, at most 500. It is labels of the rarer class that teach, so they set the pace."""
    ten_labels = 10 * (1 + math.exp(abs(model.balance.log_odds)))
    young = 1 + records / 64 * min(max(ten_labels / 400, 1), 4)
    if not model.balance.age:  # With one class nobody votes, and tiny steps would only make a start lag.
        young = max(young, 1 + min(model.version / 4, 32))
    return int(min(young, max(100, ten_labels) / (4 if model.blend.bursty else 1), 500))


@dataclass
class Outputs:
    predictions: list[Prediction] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Each is given once in the life of a process."""
    booked: list[Facts] = field(default_factory=list)
    """What went into the ledger, for reports; see `waiting.FACTS`."""


class Engine(Saved):
    """The same records, config and seed give the same outputs, however they are cut into calls.

    Records fall into steps by their count. Within a step the model stands still, so any part of one can be
    scored at once; the step's lessons are applied when it is full. `timer` is only ever used for reporting.
    """

    SAVED = ("counters", "step_end", "model", "join", "ledger", "coverage", "decider", "checkup")

    def __init__(
        self,
        config: Config,
        store: WaitingStore,
        executor: Executor,
        snapshot: Snapshot | None = None,
        timer: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self.config = config
        self.decoder = Decoder(config)
        self.model = Model(config, executor, timer)
        self.join = Join(config.labels, self.decoder.costs, store)
        self.ledger = Ledger()
        self.coverage = Coverage(config.decision.audit_rate)
        self.decider = Decider(config)
        self.checkup = Checkup(config)
        self.counters = Counters()
        self.step_end = 1
        self.labels_behind = False
        """Set while a source of labels has a backlog: no wait may end before that is read."""
        self._scorer = Scorer(config, self.decoder, self.model, self.decider, self.ledger, self._warn)
        self._lessons: list[Lessons] = []
        self._outputs = Outputs()
        self._warned: set[str] = set()
        if snapshot is not None:
            self.restore(snapshot)

    def process(self, records: Sequence[Record]) -> Outputs:
        start = 0
        while start < len(records):
            end = start + self.step_end - self.counters.records
            self._advance(records[start:end])
            if self.counters.records == self.step_end:
                self._close_step()
            start = end
        return self._take_outputs()

    def _advance(self, records: Sequence[Record]) -> None:
        """Take in records that all belong to the open step."""
        arrivals = self.join.sort(self._decode(records), self._reject)
        if arrivals.events:
            scoring = self._scorer.score(arrivals.events, self.join.clock.now, spend=True)
            self._outputs.predictions += scoring.predictions
            self.counters.count_events(scoring.scored.facts)
            self.checkup.observe(arrivals.events, scoring.scored.features, scoring.importances)
            admitted = self.join.admit(arrivals, scoring.scored, self._settle)
            self.coverage.count_events(admitted)
        self.join.match(arrivals.labels, self._settle, self._reject)

    def _settle(self, settlement: Settlement) -> None:
        """Book events whose label is known, and keep those that pass the gate as lessons."""
        facts, withdrawn = settlement.facts, settlement.withdrawn
        if withdrawn is not None and len(withdrawn):
            withdrawn["weight"] *= -1
            self._book(withdrawn, sign=-1)
        facts["weight"] = self.coverage.weights(facts)
        self._book(facts, sign=1)
        if self.decider.recall:
            self.decider.recall.observe(facts)
        if self.config.model.learn:
            self._keep_lessons(settlement)

    def _keep_lessons(self, settlement: Settlement) -> None:
        if lessons := pass_gate(settlement, self.model, self.config):
            self._lessons.append(lessons)

    def _close_step(self) -> None:
        self.join.expire(self._settle, labels_behind=self.labels_behind)
        if lessons := self.take_lessons():
            self.learn(lessons)
        self.coverage.close_step()
        self.decider.close_step(self.join.clock.now)
        self._review(final=False)
        self.step_end += step_length(self.step_end, self.model)

    def take_lessons(self) -> Lessons | None:
        """The open step's lessons, in the order of their records."""
        if not self._lessons:
            return None
        lessons, self._lessons = Lessons.concatenate(self._lessons), []
        ids = lessons.rows["id"]
        return lessons if (ids[:-1] <= ids[1:]).all() else lessons.take(np.argsort(ids, kind="stable"))

    def learn(self, lessons: Lessons) -> None:
        if self.config.model.learn:
            self.model.learn(lessons)

    def score(self, records: Sequence[Record]) -> list[Prediction | DeadLetter]:
        """What each record would get as the next event of the stream. Changes nothing."""
        answers: list[Message | DeadLetter] = []
        for record in records:
            try:
                answers.append(self.decoder.decode_event(record, self.counters.records))
            except BadRecord as fault:
                answers.append(fault.dead_letter(record))
        events = [answer for answer in answers if isinstance(answer, Message)]
        predictions = iter(
            self._scorer.score(events, self.join.clock.now, spend=False).predictions if events else ()
        )
        return [next(predictions) if isinstance(answer, Message) else answer for answer in answers]

    def finish(self) -> Outputs:
        """The warnings that a short input was too short to draw. The model is left as it is."""
        self._review(final=True)
        return self._take_outputs()

    def status(self) -> Status:
        return status_of(
            self.config,
            self.counters,
            self.model,
            self.join,
            self.ledger,
            self.coverage,
            self.decider,
            self.checkup,
        )

    def snapshot(self) -> Snapshot:
        """All state but the waiting events, which are in the store."""
        lessons = Lessons.concatenate(self._lessons).to_bytes() if self._lessons else None
        return super().snapshot() | {"settings": binding_settings(self.config), "lessons": lessons}

    def restore(self, state: Snapshot) -> None:
        check_fit(self.config, state["settings"])
        super().restore(state)
        self._lessons = [Lessons.from_bytes(state["lessons"])] if state["lessons"] else []

    def _decode(self, records: Sequence[Record]) -> list[Message]:
        messages, decode = [], self.decoder.decode
        for count, record in enumerate(records, self.counters.records):
            try:
                messages.append(decode(record, count))
            except BadRecord as fault:
                self._reject(record, fault)
        self.counters.records += len(records)
        return messages

    def _book(self, facts: Facts, sign: int) -> None:
        self.ledger.book(facts)
        self.coverage.count_labels(facts, sign)
        self._outputs.booked.append(facts)

    def _reject(self, record: Record, fault: BadRecord) -> None:
        self.counters.dead_letters[fault.reason] = self.counters.dead_letters.get(fault.reason, 0) + 1
        self._outputs.dead_letters.append(fault.dead_letter(record))

    def _review(self, *, final: bool) -> None:
        for warning in self.checkup.review(self.join, self.coverage, final=final):
            self._warn(warning)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned and len(self._warned) < 1_000:
            self._warned.add(warning)
            self._outputs.warnings.append(warning)

    def _take_outputs(self) -> Outputs:
        outputs, self._outputs = self._outputs, Outputs()
        return outputs
