"""The task of a stream with tags: several questions of yes or no about each event."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from streamcost.config import Config
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.tag_scorer import ScoredTags, TagScorer
from streamcost.engine.labels.scored import Scored
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.learn.gate import gate_of_flags
from streamcost.engine.pace import Pace, pace_of
from streamcost.engine.tasks.task import Task
from streamcost.events.batch import Batch
from streamcost.events.features import Floats
from streamcost.events.records import Prediction
from streamcost.model.lessons import Lessons
from streamcost.model.tags import FrozenTags


class TagTask(Task):
    """A model, costs, a budget and books for each tag. They share an event's features and its wait."""

    @property
    def model(self) -> FrozenTags:
        return cast(FrozenTags, self.training.trained.model)

    def pace(self, records: int) -> Pace:
        models = (self.model[tag] for tag in self._scorer.keys.values())
        return min(pace_of(records, model.version, model) for model in models)

    def as_decided(self, events: WaitingEvents) -> list[Prediction]:
        return self._scorer.as_decided(events, self.model)

    def gate(self, scored: Scored) -> tuple[Floats, Floats]:
        importances, chances = np.empty((2, len(scored)))
        for tag in np.unique(scored["tag"]).tolist():
            own = scored["tag"] == tag
            importances[own], chances[own] = gate_of_flags(scored.compress(own), self.model[tag])
        return importances, chances

    def completed(self, lessons: Lessons) -> Lessons:
        """Add the statistics of the categories, which differ by tag and so do not wait with the event."""
        if not (len(lessons.features.categories.keys) or len(lessons.features.parts.keys)):
            return lessons
        return replace(
            lessons, features=lessons.features._replace(category_stats=self.model.category_stats(lessons))
        )

    def _configure(self, config: Config, describer: Describer) -> Mapping[int, float | None]:
        self._scorer = TagScorer(config, describer, self.ledger, self.books_number)
        return {key: config.of_tag(name).decision.min_recall for name, key in self._scorer.keys.items()}

    def _score(self, events: Batch) -> ScoredTags:
        return self._scorer.score(events, self.model, self.recalls)
