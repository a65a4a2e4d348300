"""The model: lessons in, probabilities out."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from streamcost.config import Config
from streamcost.config.settings import VOTERS, VoterName
from streamcost.events.features import Features, Floats
from streamcost.methods.sampling import ImportanceScale, uniforms
from streamcost.model.balance import Balance
from streamcost.model.blend import Blend
from streamcost.model.drift import DriftWatch
from streamcost.model.importance import ImportanceEstimate
from streamcost.model.lessons import Lessons
from streamcost.model.regression import sigmoid
from streamcost.model.salience import Salience
from streamcost.model.saved import Saved, Snapshot
from streamcost.model.view import Encoder, View
from streamcost.model.voters.base import Voter
from streamcost.model.voters.bmpm import BmpmVoter
from streamcost.model.voters.costing import CostingVoter
from streamcost.model.voters.linear import LinearVoter
from streamcost.model.voters.trees import TreeVoter, load_lightgbm

HALF_LIFE = 3_000
"""Of what is known about categories, in lessons of the scarcer class."""


@dataclass(frozen=True)
class Scores:
    votes: Floats
    """A column for each of VOTERS, NaN from one that cannot vote."""
    log_odds: Floats
    """The blend's; NaN while nobody can vote."""
    importances: Floats
    """The importance under label 0 and 1: as given, or else as expected."""


class Model(Saved):
    SAVED = ("balance", "scale", "encoder", "salience", "blend", "watch", "drifts")

    def __init__(self, config: Config, executor: Executor, timer: Callable[[], float]) -> None:
        self._config, self._executor, self._timer = config, executor, timer
        self.balance = Balance()
        self.scale = ImportanceScale()
        self.encoder = Encoder()
        self.salience = Salience(self.encoder, self.balance)
        self.estimates = [ImportanceEstimate(label, self.scale) for label in (0, 1)]
        chosen = [name for name in VOTERS if name in config.model.voters]
        self.voters = {name: self._new_voter(name) for name in chosen}
        self._vote_columns = [VOTERS.index(name) for name in chosen]
        self.blend = Blend(len(chosen))
        self.watch = DriftWatch()
        self.drifts = 0

    @property
    def version(self) -> int:
        """The number of lessons applied."""
        return int(self.balance.lessons.sum())

    def score(self, features: Features, importances: Floats) -> Scores:
        view = self._with_expected_importances(self.encoder.view(features, importances))
        votes = np.full((len(view), len(VOTERS)), np.nan)
        for column, voter in zip(self._vote_columns, self.voters.values(), strict=True):
            if (vote := voter.vote(view)) is not None:
                votes[:, column] = vote
        log_odds = self.blend.log_odds(votes.take(self._vote_columns, axis=1), self.blend.surge)
        # A few lessons cannot make anything certain. Beyond the limit only the order is kept.
        within = log_odds.clip(-(limit := 2 * math.log(2 + self.version)), limit)
        return Scores(votes, within + np.arcsinh(log_odds - within), view.class_importances)

    def learn(self, lessons: Lessons) -> None:
        # Many lessons at once, as when a long wait ends, are too much for a young model to take in one go.
        start = 0
        while start < len(lessons):
            end = min(len(lessons), start + min(1 + self.version // 8, 1_024))
            self._apply(lessons if end - start == len(lessons) else lessons.take(np.arange(start, end)))
            start = end

    def _apply(self, lessons: Lessons) -> None:
        votes = self._votes_before(lessons)
        if self._drifted(votes, lessons):
            self._adapt()
        self.blend.learn(votes, lessons.rows["surge"], lessons.labels, lessons.weights)

        age = self.balance.age
        self.balance.learn(lessons)
        if self.balance.age // HALF_LIFE > age // HALF_LIFE:
            self.encoder.categories.forget(0.5)
        self.scale.update(lessons.labels, lessons.importances, lessons.weights)
        view = self.encoder.learn(lessons)
        self.salience.learn(view, lessons)
        for estimate in self.estimates:
            estimate.learn(view, lessons)
        view = self._with_expected_importances(view)
        for voter in self.voters.values():
            voter.learn(view, lessons)

    def _votes_before(self, lessons: Lessons) -> Floats:
        """The votes as cast, or cast now, still blind to the label, if the model has since grown up."""
        votes: Floats = lessons.rows["votes"].take(self._vote_columns, axis=1)
        if len(outgrown := np.flatnonzero(lessons.rows["version"] * 4 < self.version)):
            again = self.score(lessons.features.take(outgrown), lessons.rows["class_importances"][outgrown])
            votes[outgrown] = again.votes.take(self._vote_columns, axis=1)
        return votes

    def _drifted(self, votes: Floats, lessons: Lessons) -> bool:
        errors = np.abs(lessons.labels - sigmoid(self.blend.log_odds(votes, 0.0) - self.balance.log_odds))
        # The gate favours hard cases; thinning them again leaves a fair sample of each class.
        usual = self.balance.mean_weights[lessons.labels.astype(int)]
        fair = ~np.isnan(errors) & (
            uniforms(lessons.rows["id"], self._config.seed, 0, 0) * usual < lessons.weights
        )
        return self.watch.noticed(errors[fair], lessons.labels[fair])

    def _adapt(self) -> None:
        self.drifts += 1
        if self._config.model.adapt_to_drift:
            self.blend.doubt()
            self.balance.forget(0.25)
            self.encoder.categories.forget(0.5)
            for voter in self.voters.values():
                voter.on_drift()

    def _with_expected_importances(self, view: View) -> View:
        if (unknown := np.isnan(view.class_importances)).any():
            expected = np.column_stack([estimate.expected(view) for estimate in self.estimates])
            view.class_importances = np.where(unknown, expected, view.class_importances)
        return view

    def _new_voter(self, name: VoterName) -> Voter:
        config = self._config
        match name:
            case "costing":
                return CostingVoter(config.costing, self.scale, config.seed)
            case "bmpm":
                return BmpmVoter(config, self.balance, self.scale, self._timer)
            case "linear":
                return LinearVoter(self.balance)
            case "trees":
                if not config.event.text:
                    load_lightgbm()  # Now, rather than while the first events wait.
                return TreeVoter(self.balance, self._executor, config.seed)

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {
            "estimates": [estimate.snapshot() for estimate in self.estimates],
            "voters": {name: voter.snapshot() for name, voter in self.voters.items()},
        }

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        for estimate, saved in zip(self.estimates, state["estimates"], strict=True):
            estimate.restore(saved)
        for name, voter in self.voters.items():
            voter.restore(state["voters"][name])
