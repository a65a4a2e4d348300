"""The task of a stream with one question of yes or no, such as whether a payment is a fraud."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from streamcost.config import Config
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.scorer import ScoredFlags, Scorer
from streamcost.engine.labels.scored import STUB, Scored
from streamcost.engine.labels.settlement import Settlement
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.learn.gate import gate_of_flags
from streamcost.engine.ledger.elsewhere import with_bounds
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import OURS
from streamcost.engine.pace import Pace, least_lag, pace_of
from streamcost.engine.tasks.task import Task
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.features import Floats
from streamcost.events.records import Prediction
from streamcost.model.frozen import FrozenModel
from streamcost.model.lessons import Lessons
from streamcost.model.regression import sigmoid


class FlagTask(Task):
    """One model of two classes. It alone can have several actions, rules, baselines, and flags that block."""

    @property
    def model(self) -> FrozenModel:
        return cast(FrozenModel, self.training.trained.model)

    @property
    def watched_model(self) -> FrozenModel | None:
        # Finding a surprise reads an event's label, which must not be seen if the event gets blocked.
        return self.model if self.config.event.text and not self._hides_blocked else None

    def pace(self, records: int) -> Pace:
        return pace_of(records, self.training.taught, self.model, is_watched=self.watched_model is not None)

    def least_lag(self, lessons: Lessons) -> int:
        return least_lag(lessons, self.model)

    def as_decided(self, events: WaitingEvents) -> list[Prediction]:
        return self._scorer.recorder.as_decided(events, self.model)

    def gate(self, scored: Scored) -> tuple[Floats, Floats]:
        return gate_of_flags(scored, self.model)

    def book(self, settlement: Settlement) -> list[Entries]:
        if due := settlement.due:
            self.books.blockers.count_due(due.rows.compress(self._are_own(due.rows)))
        for events, _ in settlement.first_reports:
            self.books.blockers.count_reports(events.rows.compress(self._are_own(events.rows)))
        return super().book(settlement)

    def estimate(self, unseen: WaitingEvents) -> list[tuple[Entries, Floats]]:
        """Score the events again, since the model knows more by now, and book what it expects.

        Returns the entries that went into this run's books, and their probabilities with bounds.
        """
        rows, is_own, entries = unseen.rows, self._are_own(unseen.rows), Entries.of(unseen)
        rescored = sigmoid(self.model.score(unseen.features(), rows["class_importances"]).log_odds)
        chances = np.where(rows["room"] == STUB, rows["probability"], rescored)
        chances[np.isnan(chances)] = self.model.balance.base_rate
        chances = with_bounds(
            np.where(rows["label"] == NO_LABEL, chances, rows["label"]), self.model.balance.age
        )
        self.days.estimate(entries, chances)
        for books, which in ((self.books, is_own), (self.other_books, ~is_own)):
            if books and which.any():
                books.ledger.estimate(entries.take(which), chances[which])
        return [(entries.take(is_own), chances[is_own])]

    def close_step(self) -> None:
        super().close_step()
        self.books.blockers.follow(self.model.balance)
        self._masks = self.books.blockers.masks()

    def _configure(self, config: Config, describer: Describer) -> Mapping[int, float | None]:
        self._scorer = Scorer(config, describer, self.ledger, self.books_number)
        could_block = [*config.baselines] if config.blocks else [OURS, *config.baselines]
        watched = could_block if config.labels.silence == "negative" else []
        self.books.blockers.watched = self.ledger.policies.numbers(watched)
        return {0: config.decision.min_recall}

    def _score(self, events: Batch) -> ScoredFlags:
        return self._scorer.score(events, self.model, self.recalls.threshold())
