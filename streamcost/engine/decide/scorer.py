"""Scoring: a pure function from events and a frozen model to decisions.

The stream, `POST /score`, a rebuild and a worker that scores ahead all call `Scorer.score`. They differ only
in what they then do with the `ScoredBatch`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.engine.decide.answers import Answer, AnswerStore, given_for, honouring
from streamcost.engine.decide.budgets import Budgets
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.decision import Decider, Decisions
from streamcost.engine.decide.predictions import Recorder
from streamcost.engine.decide.reasons import Explainer
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import Ledger
from streamcost.events.batch import Batch
from streamcost.events.conditions import EngineConditions
from streamcost.events.embeddings import Embedder
from streamcost.events.features import Mask
from streamcost.events.records import Prediction
from streamcost.history.history import History
from streamcost.model.frozen import FrozenModel
from streamcost.model.regression import sigmoid

_DECISION = ["probability", "saving", "flags", "audit", "action", "rule", "blocked", "let_through"]
"""The fields of SCORED from which published predictions are counted."""


class Scorer:
    """Scores and decides events under one config. It holds no state, and a reload replaces it."""

    def __init__(
        self, config: Config, history: History, ledger: Ledger, books: int, embedder: Embedder | None
    ) -> None:
        self.config, self.decider = config, Decider(config)
        self.recorder, self.describer = Recorder(config, ledger, books), Describer(config, history)
        self._conditions, self.embedder = EngineConditions(config), embedder

    def score(self, events: Batch, model: FrozenModel, recall_threshold: float | None) -> "ScoredBatch":
        """Score the events, and decide them by their costs and the rules. Budgets are applied later."""
        features = self.embedder.added_to(events) if self.embedder else events.features
        events = events.with_features(model.encoder.with_category_stats(features))
        scores = model.score(events.features, events.importances)
        if self._conditions:
            events = self._conditions.applied_to(events, sigmoid(self.decider.log_odds(scores)))
        return ScoredBatch(events, self.decider.decide(events, scores, model, recall_threshold), model, self)


@dataclass(frozen=True)
class ScoredBatch:
    """Events with their decisions, from which their predictions and their rows for the ledger are made."""

    events: Batch
    """The events, with the features that the model saw."""
    decisions: Decisions
    model: FrozenModel
    scorer: Scorer
    given: dict[int, Answer] = field(default_factory=dict)
    """The answers that some of the events have been given before, by row."""

    def honouring(self, answers: AnswerStore | None, passed: Mask | None = None) -> Self:
        """A copy in which answered events keep their answer. The others pass if `passed` marks them."""
        given = given_for(self.events, answers)
        rules = {row: answer.prediction.rule for row, answer in given.items()}
        decisions = self.scorer.decider.with_rules(self.decisions, rules)
        return replace(self, decisions=honouring(decisions, given, passed, self.scorer.config), given=given)

    def paid_from(self, budgets: Budgets, now: float | None, is_new: Mask) -> Self:
        """A copy with the actions that the budgets grant. The new events' actions are charged to them."""
        return replace(self, decisions=budgets.spend(self.decisions, self.events.times, now, is_new))

    def as_if_next(self, budgets: Budgets, now: float | None) -> Self:
        """A copy with the action that the budgets would grant each event if it came next, uncharged."""
        return replace(self, decisions=budgets.preview(self.decisions, self.events.times, now))

    @cached_property
    def entries(self) -> Entries:
        """The rows that wait for the events' labels."""
        return self.scorer.recorder.entries(self.events, self.decisions, self.model)

    def predictions(self, warn: Callable[[str], None]) -> list[Prediction]:
        scorer = self.scorer
        predictions = scorer.recorder.predictions(self.events, self.decisions, self.model)
        explainer = Explainer(self.model, scorer.decider, scorer.describer, scorer.config.decision.reasons)
        try:
            for row, reasons in explainer.explain(self.events, self.decisions).items():
                predictions[row].reasons = reasons
        except Exception as error:  # Whatever went wrong, the decision stands and must go out.
            warn(f"some flags went out without reasons: {type(error).__name__} while explaining")
        for row, answer in self.given.items():
            predictions[row] = answer.prediction
        return predictions

    def copy_decisions(self, firsts: WaitingEvents, is_repeat: Mask, predictions: list[Prediction]) -> None:
        """Give each repeated event the decision of its first copy, in `entries` and in the predictions."""
        rows = np.flatnonzero(is_repeat)
        firsts = firsts.in_order_of(self.events.keys[rows].tolist())
        self.entries.scored[_DECISION][rows] = firsts.rows[_DECISION]
        for row, first in zip(
            rows.tolist(), self.scorer.recorder.as_decided(firsts, self.model), strict=True
        ):
            own = predictions[row]
            predictions[row] = msgspec.structs.replace(first, id=own.id, fields=own.fields)
