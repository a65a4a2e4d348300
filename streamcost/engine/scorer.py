"""Events to predictions: features, votes, blend, decision, reasons."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.engine.decision import Decider, Decisions
from streamcost.engine.ledger import OURS, Ledger
from streamcost.engine.reasons import Explainer
from streamcost.engine.waiting import FACTS, Facts, Scored
from streamcost.events.costs import FN, FP, TN, TP
from streamcost.events.decoder import Decoder, Message
from streamcost.events.extract import extract
from streamcost.events.features import Features, Floats
from streamcost.events.records import Prediction
from streamcost.model.model import Model, Scores
from streamcost.model.regression import sigmoid


class Scoring(NamedTuple):
    predictions: list[Prediction]
    scored: Scored
    importances: Floats
    """As given, or else as expected."""


class Scorer:
    def __init__(
        self,
        config: Config,
        decoder: Decoder,
        model: Model,
        decider: Decider,
        ledger: Ledger,
        warn: Callable[[str], None],
    ) -> None:
        self._config, self._decoder, self._model = config, decoder, model
        self._decider, self._ledger, self._warn = decider, ledger, warn
        self._explainer = Explainer(model.salience, self._log_odds, config.decision.reasons)

    def score(self, events: Sequence[Message], now: float | None, *, spend: bool) -> Scoring:
        """Without `spend`, nothing changes."""
        facts, features = _facts(events), self._model.encoder.with_category_stats(extract(events))
        scores = self._model.score(features, facts["class_importances"])
        times = np.where(np.isnan(facts["time"]), now or 0.0, facts["time"])
        decisions = self._decider.decide(events, scores, self._model, times, spend=spend)
        predictions = self._predictions(events, decisions)
        if self._config.decision.reasons and decisions.flags.any():
            self._explain(events, features, facts["class_importances"], scores, decisions, predictions)
        if spend:
            self._record(events, scores, decisions, facts)
        return Scoring(predictions, Scored(facts, features), scores.importances)

    def _predictions(self, events: Sequence[Message], decisions: Decisions) -> list[Prediction]:
        ready = ~np.isnan(decisions.probabilities)
        base_rate = sigmoid(np.array(self._model.balance.log_odds))
        return list(
            map(
                Prediction,
                [event.record.default_id if event.id is None else event.id for event in events],
                decisions.flags.tolist(),
                np.where(ready, decisions.probabilities, base_rate).tolist(),
                np.where(ready, decisions.savings, 0.0).tolist(),
                ready.tolist(),
                decisions.decided_by,
                itertools.repeat(self._model.version),
                decisions.audits.tolist(),
                itertools.repeat(self._config.name),
            )
        )

    def _explain(
        self,
        events: Sequence[Message],
        features: Features,
        importances: Floats,
        scores: Scores,
        decisions: Decisions,
        predictions: list[Prediction],
    ) -> None:
        rows = np.flatnonzero(decisions.flags)
        try:
            flagged, log_odds = [events[row] for row in rows.tolist()], self._decider.log_odds(scores)[rows]
            reasons = self._explainer.explain(flagged, features.take(rows), importances[rows], log_odds)
        except Exception as error:  # Whatever went wrong, the decision stands and must go out.
            self._warn(f"some flags went out without reasons: {type(error).__name__} while explaining")
            return
        for row, causes in zip(rows, reasons, strict=True):
            predictions[row].reasons = causes

    def _log_odds(self, features: Features, importances: Floats) -> Floats:
        return self._decider.log_odds(
            self._model.score(self._model.encoder.with_category_stats(features), importances)
        )

    def _record(self, events: Sequence[Message], scores: Scores, decisions: Decisions, facts: Facts) -> None:
        """Note what the ledger and the model will need once the labels come."""
        policies = {OURS: decisions.flags} | decisions.alternatives
        if self._config.baselines:
            theirs = np.array([self._decoder.baselines(event, self._warn) for event in events], bool)
            policies |= dict(zip(self._config.baselines, theirs.T, strict=True))
        facts["policies"], facts["flags"] = self._ledger.bits(policies)
        facts["votes"], facts["audit"] = scores.votes, decisions.audits
        facts["audit_rate"] = self._config.decision.audit_rate or 0.0
        facts["surge"], facts["version"] = self._model.blend.surge, self._model.version
        facts["probability"], facts["saving"] = decisions.probabilities, decisions.savings


def _facts(events: Sequence[Message]) -> Facts:
    facts = np.zeros(len(events), FACTS)
    facts["count"] = [event.count for event in events]
    facts["offset"] = [event.record.offset for event in events]
    facts["time"] = [math.nan if event.time is None else event.time for event in events]
    each = itertools.chain.from_iterable([event.costs for event in events])  # type: ignore[misc]
    costs = facts["costs"] = np.fromiter(each, np.float64, 4 * len(events)).reshape(-1, 4)
    facts["class_importances"] = costs[:, (FP, FN)] - costs[:, (TN, TP)]
    return facts
