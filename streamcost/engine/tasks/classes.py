"""The task of a stream with classes: each event has one of many, such as the queue of a ticket."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from streamcost.config import Config
from streamcost.config.classes import class_key
from streamcost.config.settings import PASS
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.class_scorer import ClassScorer, ScoredClasses
from streamcost.engine.decide.predictions import prediction_of
from streamcost.engine.labels.scored import Scored
from streamcost.engine.labels.settlement import Settlement
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.ledger.confusions import scales_of
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.pace import Pace, pace_up_to
from streamcost.engine.tasks.task import Task
from streamcost.events.batch import Batch
from streamcost.events.features import Floats
from streamcost.events.records import Prediction
from streamcost.model.classes.frozen import FrozenClassModel
from streamcost.model.classes.model import MATURE_STEP
from streamcost.model.lessons import Lessons


class ClassTask(Task):
    """One model for all classes, and a table of costs."""

    @property
    def model(self) -> FrozenClassModel:
        return cast(FrozenClassModel, self.training.trained.model)

    def pace(self, records: int) -> Pace:
        return pace_up_to(MATURE_STEP, records)

    def as_decided(self, events: WaitingEvents) -> list[Prediction]:
        name_of, predictions = self.books.confusions.name_of, []
        for key, row, grounds in zip(events.keys, events.rows, events.grounds(), strict=True):
            # An event that a worker has rebuilt keeps no grounds.
            chances = grounds.probabilities or {
                name_of(row["likeliest"]): float(np.nan_to_num(row["probability"]))
            }
            prediction = prediction_of(key, row, name_of(row["chosen"]), max(chances.values()), self.config)
            prediction.probabilities = {name: chance for name, chance in chances.items() if chance}
            prediction.reasons = grounds.reasons
            predictions.append(prediction)
        return predictions

    def gate(self, scored: Scored) -> tuple[Floats, Floats]:
        """A lesson's importance is what the wrong classes cost on average, over the right one."""
        importances, labels = scales_of(scored), scored["label"]
        if table := self._scorer.table:
            costs = table.prices(labels.tolist(), list(table.columns))[:, ~table.is_further]
            importances = (
                importances
                * (costs - costs.min(axis=1, keepdims=True)).sum(axis=1)
                / max(costs.shape[1] - 1, 1)
            )
        return importances, self.model.chances(labels, importances, labels == scored["likeliest"])

    def completed(self, lessons: Lessons) -> Lessons:
        """Name the lessons' classes. One beyond the most that a stream can have is not learned."""
        names, keys = self.books.confusions.names, lessons.rows["class"].tolist()
        named = replace(lessons, names={key: names[key] for key in keys if key in names})
        return named.where(np.array([key in names for key in keys]))

    def count_events(self, entries: Entries) -> None:
        # A worker's model also has the classes whose labels went to other workers.
        self.books.confusions.note_names(dict(zip(self.model.keys.tolist(), self.model.names, strict=True)))
        super().count_events(entries)

    def book(self, settlement: Settlement) -> list[Entries]:
        self.books.confusions.note_names(settlement.class_names)
        return super().book(settlement)

    def _configure(self, config: Config, describer: Describer) -> Mapping[int, float | None]:
        self._scorer = ClassScorer(config, describer, self.books_number)
        if self._scorer.table:
            self.books.confusions.use(self._scorer.table)
        else:
            self.books.confusions.note_names({class_key(PASS): PASS})
        return {}

    def _score(self, events: Batch) -> ScoredClasses:
        return self._scorer.score(events, self.model)
