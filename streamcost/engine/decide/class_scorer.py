"""Scoring classes: each event gets the action with the lowest expected cost under the model's probabilities.

To a budget this looks like any other decision: passing is the cheapest class, and the flag is the cheapest
further action, such as a person.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamcost.config import Config
from streamcost.config.classes import CostTable, class_key
from streamcost.config.digest import digest_of
from streamcost.config.settings import FLAG, PASS
from streamcost.engine.decide.answers import Answer
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.class_reasons import ClassExplainer
from streamcost.engine.decide.decision import DECIDERS, OPEN, Choices, drawn_for_audit
from streamcost.engine.decide.predictions import new_rows, prediction_of, with_copied_fields
from streamcost.engine.decide.scored_batch import ScoredBatch, Warn, explaining
from streamcost.engine.decide.spending import Spending
from streamcost.engine.labels.scored import OPTION
from streamcost.engine.ledger.confusions import NO_TABLE
from streamcost.engine.ledger.entries import Entries
from streamcost.events.batch import Batch, Objects, objects
from streamcost.events.features import Floats, Indices, Mask
from streamcost.events.records import Prediction
from streamcost.model.classes.frozen import FrozenClassModel

_CLASSES_SHOWN = 5
_COST, _BUDGET, _NOT_READY = map(DECIDERS.index, ("cost", "budget", "not_ready"))


class Odds(NamedTuple):
    """The probabilities of some events' classes, and the expected costs of their actions at a scale of 1."""

    classes: Objects
    class_keys: Indices
    probabilities: Floats
    actions: Objects
    action_keys: Indices
    costs: Floats
    is_further: Mask


class ClassScorer:
    """Scores and decides events among classes. It holds no state, and a reload replaces it."""

    def __init__(self, config: Config, describer: Describer, books: int) -> None:
        self.config, self.describer, self.books, self.digest = config, describer, books, digest_of(config)
        self.table = config.classes.costs if config.classes else None

    def score(self, events: Batch, model: FrozenClassModel) -> "ScoredClasses":
        """Score the events, and decide them by their costs. Budgets are applied later."""
        learned = model.probabilities(events.features)
        odds = _by_table(learned, model, self.table) if self.table else _by_likelihood(learned, model)
        # A column of infinities stands for a further action where the table has none.
        costs = np.column_stack([odds.costs, np.full(len(events), math.inf)])
        is_further = np.append(odds.is_further, True)
        cheapest = np.column_stack(
            [np.where(is_further == kind, costs, math.inf).argmin(axis=1) for kind in (0, 1)]
        )
        savings = np.zeros((len(events), 1))
        if odds.is_further.any():
            as_class, as_further = np.take_along_axis(costs, cheapest, axis=1).T
            savings[:, 0] = (as_class - as_further) * events.importances[:, 1]
        choice = (savings[:, 0] > 0).astype(np.int64)
        choices = Choices(savings, savings > 0, choice, choice, np.full(len(events), OPEN), math.nan)
        return ScoredClasses(events, odds, cheapest, choices, np.zeros(len(events), bool), model, self)


@dataclass(frozen=True)
class ScoredClasses(ScoredBatch):
    """Events with the class or the further action that each gets."""

    odds: Odds
    cheapest: Indices
    """For each event, the column of its cheapest class and that of its cheapest further action."""
    handovers: Choices
    """The choice between those two."""
    asks: Mask
    model: FrozenClassModel
    scorer: ClassScorer

    @property
    def are_notable(self) -> Mask:
        return np.ones(len(self.events), bool)

    @property
    def choices(self) -> Mapping[str, Choices]:
        return {"": self.handovers}

    @property
    def intended(self) -> Objects:
        return objects((PASS, FLAG))[self.handovers.intended]

    def with_answers(self, given: Mapping[int, Answer], passed: Mask | None) -> Self:
        fixed = np.full(len(self.events), OPEN) if passed is None else np.where(passed, 0, OPEN)
        fixed[list(given)] = [answer.prediction.flag for answer in given.values()]
        return replace(self, handovers=replace(self.handovers, fixed=fixed))

    @cached_property
    def _columns(self) -> Indices:
        """The column of each event's action."""
        return np.asarray(self.cheapest[np.arange(len(self.events)), self.handovers.intended])

    def _margins(self, columns: Indices, among: Mask) -> Floats:
        """What these actions are expected to save over the next cheapest; 0 if there is no other."""
        costs, rows = np.where(among, self.odds.costs, math.inf), np.arange(len(columns))
        own, costs[rows, columns] = self.odds.costs[rows, columns], math.inf
        return np.asarray(np.nan_to_num(costs.min(axis=1) - own, posinf=0.0) * self.events.importances[:, 1])

    def _doubts(self) -> Floats:
        """Minus the margin between the two cheapest classes. A label teaches most where that is small."""
        margins = self._margins(self.cheapest[:, 0], ~self.odds.is_further)
        scales = self.events.importances[:, 1]
        return np.where(self.model.version and scales > 0, -margins / np.maximum(scales, 1e-300), math.nan)

    def _granted(self, spending: Spending) -> Self:
        return replace(
            self, asks=spending.on_asks(self._doubts), handovers=spending.on_actions(self.handovers)
        )

    def _entries(self) -> Entries:
        events, odds, scorer, flags = self.events, self.odds, self.scorer, self.handovers.intended
        config, is_ready = scorer.config, bool(self.model.version)
        rows = new_rows(events, config, scorer.digest, self.model.version, scorer.books)
        rows["policies"], rows["flags"], rows["action"], rows["votes"] = 1, flags, 1, math.nan
        rows["likeliest"] = odds.class_keys[odds.probabilities.argmax(axis=1)]
        rows["chosen"], rows["table"] = (
            odds.action_keys[self._columns],
            scorer.table.digest if scorer.table else NO_TABLE,
        )
        rows["probability"] = odds.probabilities.max(axis=1) if is_ready else math.nan
        rows["saving"] = self._margins(self._columns, np.ones(len(odds.actions), bool))
        rows["decided_by"] = np.where(self.handovers.refused, _BUDGET, _COST) if is_ready else _NOT_READY
        rows["audit"] = drawn_for_audit(events, config.seed, config.decision.audit_rate) & (flags == 0)
        rows["ask"], rows["threshold"] = self.asks, self.handovers.threshold
        for row, answer in self.given.items():
            rows["chosen"][row] = class_key(answer.prediction.action)
        return Entries(rows, np.empty((len(events), 0), OPTION), events.keys, np.zeros(len(events)))

    def _predictions(self, warn: Warn) -> list[Prediction]:
        events, odds, config = self.events, self.odds, self.scorer.config
        likeliest = np.argsort(-odds.probabilities, axis=1, kind="stable")[:, :_CLASSES_SHOWN]
        chances = np.take_along_axis(odds.probabilities, likeliest, axis=1).tolist()
        predictions = []
        for row, (key, action) in enumerate(
            zip(events.ids.tolist(), odds.actions[self._columns], strict=True)
        ):
            predictions.append(
                prediction := prediction_of(key, self.entries.scored[row], action, chances[row][0], config)
            )
            shown = zip(odds.classes[likeliest[row]], chances[row], strict=True)
            prediction.probabilities = {name: chance for name, chance in shown if chance}
        with explaining(warn):
            self._add_reasons(predictions)
        return with_copied_fields(predictions, events, config)

    def _add_reasons(self, predictions: list[Prediction]) -> None:
        """Give each event the reasons for its cheapest class, unless the model has yet to see that."""
        count, learned = self.scorer.config.decision.reasons, self.model.keys.tolist()
        places = dict(zip(learned, range(len(learned)), strict=True))
        columns = np.array(
            [places.get(key, -1) for key in self.odds.action_keys[self.cheapest[:, 0]].tolist()]
        )
        if count and (is_learned := columns >= 0).any():
            explainer = ClassExplainer(self.model, self.scorer.describer, count)
            found = explainer.explain(self.events.where(is_learned), columns[is_learned])
            for row, reasons in zip(np.flatnonzero(is_learned).tolist(), found, strict=True):
                predictions[row].reasons = reasons


def _by_table(learned: Floats, model: FrozenClassModel, table: CostTable) -> Odds:
    """The odds of the table's classes. Each that has had no lesson is as likely as one more lesson."""
    keys = model.keys.tolist()
    columns = [column for column, key in enumerate(keys) if key in table.rows]
    probabilities = np.full((len(learned), len(table.classes)), 1 / (model.version + 1))
    probabilities[:, [table.rows[keys[column]] for column in columns]] = learned[:, columns] + 1e-300
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    # One event at a time, since a product of matrices may round a batch and one event differently.
    costs = np.array([own @ table.costs for own in probabilities])
    classes, actions = (
        (objects(table.classes), np.array([*table.rows])),
        (objects(table.actions), np.array([*table.columns])),
    )
    return Odds(*classes, probabilities, *actions, costs, table.is_further)


def _by_likelihood(learned: Floats, model: FrozenClassModel) -> Odds:
    """The odds of the classes so far, where a wrong one costs 1. Before the first, events pass."""
    names, keys = objects(model.names or [PASS]), model.keys.astype(np.int64)
    if not model.names:
        learned, keys = np.zeros((len(learned), 1)), np.array([class_key(PASS)])
    # The next event may be of a new class.
    probabilities = learned * (model.version / (model.version + 1))
    return Odds(names, keys, probabilities, names, keys, 1 - probabilities, np.zeros(len(keys), bool))
