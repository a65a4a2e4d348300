"""Scoring tags: each is a question of yes or no, and their decisions make one prediction."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.config.digest import digest_of
from streamcost.config.settings import FLAG, PASS
from streamcost.engine.decide.answers import Answer
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.decision import Choices
from streamcost.engine.decide.predictions import prediction_of, with_copied_fields
from streamcost.engine.decide.recall import Recalls
from streamcost.engine.decide.scored_batch import ScoredBatch, Warn
from streamcost.engine.decide.scorer import ScoredFlags, Scorer
from streamcost.engine.decide.spending import Spending
from streamcost.engine.labels.change import questions_of
from streamcost.engine.labels.scored import Scored, is_flagged
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import Ledger
from streamcost.events.batch import Batch, Objects, objects
from streamcost.events.features import Mask
from streamcost.events.labels import tag_key
from streamcost.events.records import Prediction, TagPrediction
from streamcost.model.tags import FrozenTags


class TagScorer:
    """Scores and decides all of a config's tags. It holds no state, and a reload replaces it."""

    def __init__(self, config: Config, describer: Describer, ledger: Ledger, books: int) -> None:
        self.config, self.digest = config, digest_of(config)
        uncopied = msgspec.structs.replace(config, output=Config().output)
        self._scorers = {
            name: Scorer(uncopied.of_tag(name), describer, ledger, books) for name in config.tags
        }
        self.keys = {name: tag_key(name) for name in config.tags}

    def score(self, events: Batch, model: FrozenTags, recalls: Recalls) -> "ScoredTags":
        tags = {}
        for column, (name, key) in enumerate(self.keys.items()):
            own = events.with_columns(costs=events.tag_costs[:, column])
            tags[name] = self._scorers[name].score(own, model[key], recalls.threshold(key))
        return ScoredTags(events, tags, model.version, self)

    def as_decided(self, events: WaitingEvents, model: FrozenTags) -> list[Prediction]:
        """The predictions that waiting events were given, for the tags that the config still has."""
        (questions, owners), grounds = questions_of(events), events.grounds()
        answers = [dict[str, TagPrediction]() for _ in grounds]
        for name, key in self.keys.items():
            own = questions.rows["tag"] == key
            decided = self._scorers[name].recorder.as_decided(questions.where(own), model[key])
            for owner, prediction in zip(owners[own].tolist(), decided, strict=True):
                prediction.reasons = grounds[owner].tags.get(name, ())
                answers[owner][name] = _of_tag(prediction)
        return list(map(self.combined, events.keys, events.rows, answers))

    def combined(self, key: str, row: np.void, tags: dict[str, TagPrediction]) -> Prediction:
        """An event's prediction. Its reasons are those of the flagged tag that saves most."""
        probability = max((tag.probability for tag in tags.values()), default=0.0)
        prediction = prediction_of(key, row, FLAG if row["flags"] else PASS, probability, self.config)
        leading = max(tags.values(), key=lambda tag: (tag.flag, tag.expected_saving), default=None)
        prediction.tags, prediction.reasons = tags, leading.reasons if leading else ()
        return prediction


@dataclass(frozen=True)
class ScoredTags(ScoredBatch):
    """Events with their decisions on each tag."""

    tags: Mapping[str, ScoredFlags]
    version: int
    scorer: TagScorer

    @property
    def choices(self) -> Mapping[str, Choices]:
        return {name: scored.decisions for name, scored in self.tags.items()}

    @property
    def intended(self) -> Objects:
        return objects(FLAG if flag else PASS for flag in is_flagged(self.entries.scored))

    def with_answers(self, given: Mapping[int, Answer], passed: Mask | None) -> Self:
        tags = {name: own.with_answers(_answers_to(name, given), passed) for name, own in self.tags.items()}
        return replace(self, tags=tags)

    def _granted(self, spending: Spending) -> Self:
        # One label answers every tag, so an event is as worth asking about as its closest call.
        asks = spending.on_asks(lambda: np.fmax.reduce([scored.doubts() for scored in self.tags.values()]))
        return replace(
            self, tags={name: own.with_grants(spending, asks, name) for name, own in self.tags.items()}
        )

    def _entries(self) -> Entries:
        entries = [scored.entries for scored in self.tags.values()]
        for own, key in zip(entries, self.scorer.keys.values(), strict=True):
            own.scored["tag"] = key
        tags = [own.scored for own in entries]
        rows = _of_events(np.column_stack(tags))
        rows["config"], rows["version"] = int(self.scorer.digest, 16), self.version
        return replace(entries[0], scored=rows, tags=tags)

    def _predictions(self, warn: Warn) -> list[Prediction]:
        by_tag = [map(_of_tag, scored.predictions(warn)) for scored in self.tags.values()]
        answers = (dict(zip(self.tags, own, strict=True)) for own in zip(*by_tag, strict=True))
        predictions = list(map(self.scorer.combined, self.events.ids.tolist(), self.entries.scored, answers))
        return with_copied_fields(predictions, self.events, self.scorer.config)


def _of_events(tags: Scored) -> Scored:
    """The events' own rows, from their tags' by event and tag. An event is flagged if any of its tags is."""
    flags, savings = is_flagged(tags), np.nan_to_num(tags["saving"], nan=-np.inf)
    leading = np.lexsort((savings, flags))[:, -1]
    rows: Scored = tags[np.arange(len(tags)), leading]
    rows["tag"], rows["policies"], rows["flags"], rows["gains"] = 0, 1, flags.any(axis=1), 0
    rows["probability"], rows["audit"] = (
        np.fmax.reduce(tags["probability"], axis=1),
        tags["audit"].any(axis=1),
    )
    rows["saving"] = np.where(rows["flags"], np.where(flags, tags["saving"], 0).sum(axis=1), rows["saving"])
    return rows


def _of_tag(own: Prediction) -> TagPrediction:
    return TagPrediction(
        own.flag, own.probability, own.expected_saving, own.ready, own.decided_by, own.reasons
    )


def _answers_to(name: str, given: Mapping[int, Answer]) -> dict[int, Answer]:
    """The answers as if only this tag had been asked. One from before it was added has none."""
    answers, change = {}, msgspec.structs.replace
    for row, answer in given.items():
        if answer.prediction.tags and (tag := answer.prediction.tags.get(name)):
            prediction = change(answer.prediction, probability=tag.probability, ready=tag.ready)
            answers[row] = change(answer, intended=FLAG if tag.flag else PASS, prediction=prediction)
    return answers
