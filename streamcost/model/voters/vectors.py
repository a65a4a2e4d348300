"""The vector voter: a Bayesian logistic regression on each dense vector, such as a text's embedding."""

import math
from functools import partial

import numpy as np

from streamcost.events.features import Floats, Mask
from streamcost.model.freezing import frozen_copy
from streamcost.model.lessons import Lessons
from streamcost.model.regression import dot, sigmoid
from streamcost.model.saved import Saved, Snapshot
from streamcost.model.vector_fields import MAX_WIDTH, VectorFinder, VectorKey, vectors_in
from streamcost.model.view import View
from streamcost.model.voters.base import FrozenVoter, Voter, VoterContext

PRIOR_VARIANCE = 30.0
"""The prior variance of the weight of any direction, where vectors lie at distance 1 from their mean."""
INTERCEPT_PRIOR_VARIANCE = 9.0
FORGETTING = 2e-5
"""How far the posterior relaxes towards the prior with each unit of absolute error."""
FORGETTING_ON_DRIFT = 0.2

_LESSONS_BEFORE_CLIPPING = 20
_FURTHEST = 3.0
"""Outliers are drawn in to this distance from the mean."""
_MEMORY = 5_000
"""The lessons over which the mean and the spread are taken."""
_LESSONS_AT_ONCE, _NEWTON_STEPS = 64, 12
_LEAST_MOVE, _MOST_MOVE = 0.05, 2.0
"""The bounds on how far a step of Newton's method moves any log-odds. It stops below the first."""


class VectorRegression(Saved):
    """A logistic regression on centred vectors, with a Gaussian posterior of full covariance.

    Vectors are wide and lessons come few at a time, so it solves in the space of the lessons (Woodbury).
    `weights` is the intercept, then one weight for each column.
    """

    SAVED = ("lessons", "mean", "spread", "weights", "covariance")

    def __init__(self, length: int) -> None:
        width = min(length, MAX_WIDTH)
        self._prior = np.append(INTERCEPT_PRIOR_VARIANCE, np.full(width, min(PRIOR_VARIANCE, width)))
        self.lessons, self.mean, self.spread = 0, np.zeros(width), 0.0
        self.weights, self.covariance = np.zeros(width + 1), np.diag(self._prior)

    def scores(self, vectors: Floats) -> Floats:
        return dot(self._design(vectors), self.weights)

    def learn(self, vectors: Floats, offsets: Floats, labels: Mask, weights: Floats) -> None:
        for start in range(0, len(vectors), _LESSONS_AT_ONCE):
            some = slice(start, start + _LESSONS_AT_ONCE)
            self._follow(vectors[some])
            self._update(self._design(vectors[some]), offsets[some], labels[some], weights[some])

    def forget(self, share: float) -> None:
        """Relax the covariance towards the prior's, since the true weights may move."""
        self.covariance = (1 - share) * self.covariance
        self.covariance[np.diag_indices(len(self._prior))] += share * self._prior

    def _update(self, design: Floats, offsets: Floats, labels: Mask, weights: Floats) -> None:
        """Move to the posterior's mode by Newton's method, as in Gaussian process classification."""
        gains, start = design @ self.covariance, design @ self.weights + offsets
        kernel, duals = gains @ design.T, np.zeros(len(design))
        for _ in range(_NEWTON_STEPS):
            chances = sigmoid(start + kernel @ duals)
            curvatures = weights * chances * (1 - chances)
            system = np.eye(len(design)) + curvatures[:, None] * kernel
            step = np.linalg.solve(system, weights * (labels - chances) - duals)
            duals += step * _MOST_MOVE / max(move := float(abs(kernel @ step).max()), _MOST_MOVE)
            if move < _LEAST_MOVE:
                break
        self.weights = self.weights + duals @ gains
        shrink = np.linalg.solve(system, np.diag(curvatures))
        self.covariance = self.covariance - gains.T @ ((shrink + shrink.T) / 2 @ gains)
        self.forget(-math.expm1(-FORGETTING * float(abs(duals).sum())))

    def _follow(self, vectors: Floats) -> None:
        """Update the running mean, and the mean distance from it."""
        self.lessons = min(self.lessons + len(vectors), _MEMORY)
        share = len(vectors) / self.lessons
        if self.lessons > _LESSONS_BEFORE_CLIPPING and self.spread:
            vectors = self.mean + self._design(vectors)[:, 1:] * self.spread
        self.mean = self.mean + share * (vectors.mean(axis=0) - self.mean)
        self.spread += share * (float(np.linalg.norm(vectors - self.mean, axis=1).mean()) - self.spread)

    def _design(self, vectors: Floats) -> Floats:
        centred = vectors - self.mean
        distances = np.sqrt(np.einsum("ij,ij->i", centred, centred))
        scales = np.maximum(distances / _FURTHEST, self.spread or math.inf)
        return np.column_stack([np.ones(len(vectors)), centred / scales[:, None]])


Regressions = dict[VectorKey, VectorRegression]
"""A regression for each vector, by its field's key and its length."""


class VectorVoter(Voter):
    """A sum of regressions, one for each field that holds a vector. It abstains on an event without any."""

    def __init__(self, context: VoterContext) -> None:
        self._balance = context.balance
        self.regressions: Regressions = {}
        self.finder = VectorFinder()

    @property
    def applies(self) -> bool:
        return bool(self.regressions)

    def learn(self, view: View, lessons: Lessons) -> None:
        if not len(view.vectors.keys):
            return
        for key in self.finder.new_vectors(view.vectors, self.regressions):
            self.regressions[key] = VectorRegression(length=key[1])
        weights, offset = self._balance.levelled(lessons)
        found = [
            (self.regressions[key], rows, table)
            for key, rows, table in vectors_in(view.vectors, self.regressions)
        ]
        for regression, rows, vectors in found:
            offsets = np.full(len(view), offset)
            for other, its_rows, its_vectors in found:
                if other is not regression:
                    offsets[its_rows] += other.scores(its_vectors)
            regression.learn(vectors, offsets[rows], lessons.labels[rows], weights[rows])

    def frozen(self) -> FrozenVoter | None:
        if not (self.regressions and self._balance.age):
            return None
        regressions = {key: frozen_copy(each) for key, each in self.regressions.items()}
        return FrozenVoter(partial(_vote, regressions))

    def on_drift(self) -> None:
        for regression in self.regressions.values():
            regression.forget(FORGETTING_ON_DRIFT)

    def snapshot(self) -> Snapshot:
        return {
            "regressions": [[*key, each.snapshot()] for key, each in self.regressions.items()],
            "streaks": self.finder.streaks,
        }

    def restore(self, state: Snapshot) -> None:
        """Restore a snapshot, which is empty if the model had no such voter."""
        self.finder.streaks = state.get("streaks", [])
        self.regressions = {}
        for field, length, saved in state.get("regressions", ()):
            self.regressions[field, length] = VectorRegression(length)
            self.regressions[field, length].restore(saved)


def _vote(regressions: Regressions, view: View) -> Floats:
    votes = np.full(len(view), np.nan)
    for key, rows, vectors in vectors_in(view.vectors, regressions):
        votes[rows] = np.nan_to_num(votes[rows]) + regressions[key].scores(vectors)
    return votes
