"""Scoring a question of yes or no: a pure function from events and a frozen model to decisions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from streamcost.config import Config
from streamcost.engine.decide.answers import Answer, honouring
from streamcost.engine.decide.asks import doubts_of
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.decision import Choices, Decider, Decisions
from streamcost.engine.decide.predictions import Recorder
from streamcost.engine.decide.reasons import Explainer
from streamcost.engine.decide.scored_batch import ScoredBatch, Warn, explaining
from streamcost.engine.decide.spending import Spending
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import Ledger
from streamcost.events.batch import Batch, Objects, objects
from streamcost.events.conditions import EngineConditions
from streamcost.events.features import Floats, Mask
from streamcost.events.records import Prediction
from streamcost.model.frozen import FrozenModel
from streamcost.model.regression import sigmoid


class Scorer:
    """Scores and decides events under one config. It holds no state, and a reload replaces it."""

    def __init__(self, config: Config, describer: Describer, ledger: Ledger, books: int) -> None:
        self.config, self.decider, self.describer = config, Decider(config), describer
        self.recorder, self._conditions = Recorder(config, ledger, books), EngineConditions(config)

    def score(self, events: Batch, model: FrozenModel, recall_threshold: float | None) -> "ScoredFlags":
        """Score the events, and decide them by their costs and the rules. Budgets are applied later."""
        events = events.with_features(model.encoder.with_category_stats(events.features))
        scores = model.score(events.features, events.importances)
        if self._conditions:
            events = self._conditions.applied_to(events, sigmoid(self.decider.log_odds(scores)))
        return ScoredFlags(events, self.decider.decide(events, scores, model, recall_threshold), model, self)


@dataclass(frozen=True)
class ScoredFlags(ScoredBatch):
    """Events with their decisions on one question of yes or no."""

    decisions: Decisions
    model: FrozenModel
    scorer: Scorer

    @property
    def importances(self) -> Floats:
        return self.decisions.scores.importances

    @property
    def choices(self) -> Mapping[str, Choices]:
        return {"": self.decisions}

    @property
    def intended(self) -> Objects:
        return objects(self.scorer.config.action_names)[self.decisions.intended]

    def doubts(self) -> Floats:
        return doubts_of(self.decisions.scores.log_odds, self.decisions.scores.importances)

    def with_answers(self, given: Mapping[int, Answer], passed: Mask | None) -> Self:
        rules = {row: answer.prediction.rule for row, answer in given.items()}
        decisions = self.scorer.decider.with_rules(self.decisions, rules)
        return replace(self, decisions=honouring(decisions, given, passed, self.scorer.config))

    def with_grants(self, spending: Spending, asks: Mask, tag: str = "") -> Self:
        return replace(self, decisions=spending.on_actions(replace(self.decisions, asks=asks), tag))

    def _granted(self, spending: Spending) -> Self:
        return self.with_grants(spending, spending.on_asks(self.doubts))

    def _entries(self) -> Entries:
        return self.scorer.recorder.entries(self.events, self.decisions, self.model)

    def _predictions(self, warn: Warn) -> list[Prediction]:
        scorer = self.scorer
        predictions = scorer.recorder.predictions(self.events, self.decisions, self.model)
        explainer = Explainer(self.model, scorer.decider, scorer.describer, scorer.config.decision.reasons)
        with explaining(warn):
            for row, reasons in explainer.explain(self.events, self.decisions).items():
                predictions[row].reasons = reasons
        return predictions
