"""The model as a whole: applies lessons to every part, and gives frozen copies of itself for scoring."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.config.settings import VOTERS, VoterName
from streamcost.events.features import Bag, Floats, Keys, Mask
from streamcost.methods.sampling import ImportanceScale, uniforms
from streamcost.model.balance import Balance
from streamcost.model.blend import Blend
from streamcost.model.drift import DriftDetector
from streamcost.model.frozen import FrozenModel
from streamcost.model.importance import ImportanceEstimate, fill_in_importances
from streamcost.model.lessons import Lessons, median_of
from streamcost.model.regression import sigmoid
from streamcost.model.salience import Salience
from streamcost.model.saved import Saved, Snapshot
from streamcost.model.scarcity import Scarcity
from streamcost.model.status import ModelStatus
from streamcost.model.view import Encoder
from streamcost.model.voters import VOTER_CLASSES
from streamcost.model.voters.base import Voter, VoterContext
from streamcost.model.voters.bmpm import BmpmVoter
from streamcost.model.voters.costing import CostingVoter
from streamcost.model.voters.trees import TreeVoter

CATEGORY_HALF_LIFE = 3_000
"""The category counts are halved after this many lessons of the scarcer class."""

_MAX_BATCH = 1_024
_BATCH_DIVISOR = 8
"""At most about one lesson is applied at once for this many that the model already has."""
_STALE_VOTE_GROWTH, _STALE_VOTE_AGE = 4, 500
"""A vote is stale once the model has so many times the lessons that it had then, or so many more."""
_FEWEST_FOR_STATISTICS = 8
"""With fewer lessons, the table of categories is as good as empty."""
_REPORTS_BEFORE_WEEKDAYS = 14 * 86_400.0
"""How long reports must have been coming before the weekday is learned.

In a stream's first days, the slow reports are missing. That must not be put down to those weekdays.
"""
_DELAY_MEMORY = 2_000
"""The time constant of `label_delay`, in lessons: several steps, since some have only quick labels."""
_BALANCE_KEPT_ON_DRIFT = 0.25
_CATEGORIES_KEPT_ON_DRIFT = 0.5
_DRIFT_DRAW = (0, 0)
"""Extra seeds that make the drift detector's sample independent of the other draws."""


class Model(Saved):
    """The feature encoder, the voters and their blend.

    `scale` holds each class's mean importance, `estimates` predict the importances that come only with the
    label, and `drifts` counts how often drift has been detected.
    """

    SAVED = (
        "balance",
        "scarcity",
        "scale",
        "encoder",
        "salience",
        "blend",
        ("watch", "drift_detector"),
        "drifts",
        "drifted_at",
        "reported_span",
        "label_delay",
    )

    def __init__(self, config: Config, executor: Executor, timer: Callable[[], float]) -> None:
        self._config, self._executor, self._timer = config, executor, timer
        self.balance = Balance()
        self.scarcity = Scarcity(self.balance, silence_is_a_label=config.labels.has_silent_negatives)
        self.scale = ImportanceScale()
        self.encoder = Encoder()
        self.salience = Salience(self.encoder, self.balance)
        self.estimates = [ImportanceEstimate(label, self.scale) for label in (0, 1)]
        chosen = [name for name in VOTERS if name in config.model.voters]
        context = VoterContext(config, self.balance, self.scale, self.scarcity, executor, timer)
        self._members = {name: VOTER_CLASSES[name](context) for name in chosen}
        founders = {name: each for name, each in self._members.items() if each.applies} or self._members
        self.blend = Blend(
            {name: each.SHARE_ON_TEXT if config.event.text else 1.0 for name, each in founders.items()}
        )
        self.drift_detector = DriftDetector()
        self.drifts = self.drifted_at = 0
        self.reported_span = [math.inf, -math.inf]
        """When the first and the latest of the reports came that it has learned."""
        self.label_delay = float(config.labels.wait) if config.labels.has_silent_negatives else 0.0
        self._frozen: FrozenModel | None = None

    @property
    def voters(self) -> dict[VoterName, Voter]:
        """The voters that the blend weighs. Each joins it once the stream has had what it reads."""
        return {name: voter for name, voter in self._members.items() if name in self.blend.voters}

    @property
    def version(self) -> int:
        """The number of lessons applied."""
        return int(self.balance.lessons.sum())

    def frozen(self) -> FrozenModel:
        """The model as it stands, for scoring."""
        if self._frozen is None:
            encoder = self.encoder.frozen()
            self._frozen = FrozenModel(
                version=self.version,
                encoder=encoder,
                estimates=[estimate.frozen() for estimate in self.estimates],
                voters={name: voter.frozen() for name, voter in self.voters.items()},
                blend=self.blend,
                salience=self.salience.frozen(encoder),
                balance=self.balance,
                scale=self.scale,
                label_delay=self.label_delay,
            )
        return self._frozen

    def status(self) -> ModelStatus:
        bmpm, costing = self.voters.get("bmpm"), self.voters.get("costing")
        return ModelStatus(
            lessons=self.balance.lessons.tolist(),
            drifts=self.drifts,
            z=self.scale.z,
            base_rate=self.balance.base_rate,
            blend_weights=dict(self.blend.weights.items()),
            bmpm=bmpm.status() if isinstance(bmpm, BmpmVoter) else None,
            costing=costing.status() if isinstance(costing, CostingVoter) else None,
        )

    def learn(self, lessons: Lessons) -> None:
        if len(heard := lessons.rows["heard"][lessons.rows["is_report"]]):
            first, last = self.reported_span
            self.reported_span = [
                float(np.fmin.reduce(heard, initial=first)),
                float(np.fmax.reduce(heard, initial=last)),
            ]
        if not math.isnan(delay := median_of(lessons.rows["heard"] - lessons.rows["began"])):
            self.label_delay += (delay - self.label_delay) * min(1, len(lessons) / _DELAY_MEMORY)
        # Thousands can come at once, as when a long wait ends. A young model needs them in small batches.
        start, version = 0, self.version
        while start < len(lessons):
            end = min(len(lessons), start + min(1 + self.version // _BATCH_DIVISOR, _MAX_BATCH))
            some = lessons if end - start == len(lessons) else lessons.take(np.arange(start, end))
            self._apply(some, ages=(version - some.rows["version"].astype(float)).clip(0))
            start = end

    def blank(self) -> "Model":
        """A new model with the same settings, which has learned nothing."""
        return Model(self._config, self._executor, self._timer)

    def erase_categories(self, is_named: Callable[[NDArray[Any]], Mask]) -> None:
        """Erase the categories whose hashes are named, which then score like values never seen."""
        self._frozen = None
        self.encoder.erase(is_named)
        self.salience.categories = self.salience.categories[~is_named(self.salience.categories)]

    def erase_numbers(self, is_named: Callable[[Keys, NDArray[np.float32]], Mask]) -> None:
        """Blank the named values of fields in the recent lessons that it keeps."""
        self._frozen, fields = None, self.encoder.columns.keys

        def blanked(table: NDArray[np.float32]) -> NDArray[np.float32]:
            return np.where(is_named(fields[: table.shape[1]], table), np.float32(np.nan), table)

        self.salience.samples = list(map(blanked, self.salience.samples))
        if isinstance(trees := self.voters.get("trees"), TreeVoter):
            trees.edit_lessons(blanked)

    def _apply(self, lessons: Lessons, ages: Floats) -> None:
        """Learn one batch. `ages` count the lessons that the model has learned since it scored each."""
        lessons = self._with_category_stats(lessons)
        votes = self._out_of_sample_votes(lessons, ages)
        self._frozen = None
        if self._drifted(votes, lessons):
            self._adapt()
        self.scarcity.observe(lessons)
        # A lesson that stands for many events, as all do in a sample, is still one observation.
        weights = lessons.weights / max(1.0, float(self.balance.mean_weights.min()))
        weights *= self.scarcity.pace_of_blend
        self.blend.learn(votes, lessons.rows["surge"], lessons.labels, weights, ages)

        age = self.balance.age
        self.balance.learn(lessons)
        if self.balance.age // CATEGORY_HALF_LIFE > age // CATEGORY_HALF_LIFE:
            self.encoder.forget(0.5)
        self.scale.update(lessons.labels, lessons.importances, lessons.weights)
        is_starting = 0 <= self.reported_span[1] - self.reported_span[0] < _REPORTS_BEFORE_WEEKDAYS
        self.encoder.vocabulary.is_cautious = self.scarcity.holds
        view = self.encoder.learn(lessons, with_weekdays=not is_starting)
        self.salience.learn(view, lessons)
        if np.isnan(view.class_importances).any():
            for estimate in self.estimates:
                estimate.learn(view, lessons)
                estimate.dense.grow(view.dense.shape[1])
            fill_in_importances(view, self.estimates)
        for name, voter in self._members.items():
            voter.learn(view, lessons)
            if voter.applies and name not in self.blend.voters:
                self.blend.add_voter(name)

    def _with_category_stats(self, lessons: Lessons) -> Lessons:
        """Give the present statistics to the lessons whose events were scored with hardly a model.

        Where labels are late, those are days of events. With an empty table's statistics they would all be
        alike, and every later event an outlier.
        """
        versions = lessons.rows["version"]
        lacks = (versions < _FEWEST_FOR_STATISTICS) & (versions * _STALE_VOTE_GROWTH <= self.version)
        if not lacks.any():
            return lessons
        old = lessons.features.category_stats
        new = self.encoder.with_category_stats(lessons.features).category_stats
        stats = Bag.side_by_side(old.where(~old.spread(lacks)), new.where(new.spread(lacks)))
        return replace(lessons, features=lessons.features._replace(category_stats=stats))

    def _out_of_sample_votes(self, lessons: Lessons, ages: Floats) -> Floats:
        """The votes cast at scoring time. Stale ones are cast again, before these labels are learned.

        From stale votes, the blend would correct errors that the voters have since corrected themselves.
        """
        votes: Floats = lessons.rows["votes"].copy()
        outgrown = lessons.rows["version"] * _STALE_VOTE_GROWTH < self.version
        if len(stale := np.flatnonzero(outgrown | (ages > _STALE_VOTE_AGE))):
            rescored = self.frozen().score(
                lessons.features.take(stale), lessons.rows["class_importances"][stale]
            )
            votes[stale] = rescored.votes
        return votes

    def _drifted(self, votes: Floats, lessons: Lessons) -> bool:
        log_odds = self.blend.log_odds(votes, 0.0)
        # The gate oversamples hard cases. Resampling by weight gives an unbiased sample of each class.
        usual = self.balance.mean_weights[lessons.labels.astype(int)]
        fair = ~np.isnan(log_odds) & (
            uniforms(lessons.rows["id"], self._config.seed, *_DRIFT_DRAW) * usual < lessons.weights
        )
        # An event that was scored before the last drift can only show that same drift again.
        fair &= lessons.rows["version"] >= self.drifted_at
        return self.drift_detector.update(
            sigmoid(log_odds), sigmoid(log_odds - self.balance.log_odds), lessons, fair
        )

    def _adapt(self) -> None:
        self.drifts, self.drifted_at = self.drifts + 1, self.version
        if self._config.model.adapt_to_drift:
            self.blend.on_drift()
            self.balance.forget(_BALANCE_KEPT_ON_DRIFT)
            self.encoder.forget(_CATEGORIES_KEPT_ON_DRIFT)
            for voter in self.voters.values():
                voter.on_drift()

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {
            "estimates": [estimate.snapshot() for estimate in self.estimates],
            "voters": {name: voter.snapshot() for name, voter in self._members.items()},
        }

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self._frozen = None
        for estimate, saved in zip(self.estimates, state["estimates"], strict=True):
            estimate.restore(saved)
        for name, voter in self._members.items():
            voter.restore(state["voters"].get(name, {}))
