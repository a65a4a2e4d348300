"""The linear voter: an online Bayesian logistic regression."""

from functools import partial

import numpy as np

from streamcost.events.features import Floats
from streamcost.model.lessons import Lessons
from streamcost.model.regression import DenseRegression, Logistic, SparseRegression
from streamcost.model.view import View
from streamcost.model.voters.base import FrozenVoter, Voter, VoterContext

PRIOR_VARIANCE = 1.0
"""The prior variance that is divided among the dense weights."""
INTERCEPT_PRIOR_VARIANCE = 9.0
TOKEN_PRIOR_VARIANCE = 100.0
PROCESS_NOISE = 3e-6
"""The variance that each dense weight gains with each unit of absolute error."""
INTERCEPT_PROCESS_NOISE = 1e-4
DRIFT_NOISE = PRIOR_VARIANCE / 50
"""The variance that each dense weight gains at once when drift is detected."""
INTERCEPT_DRIFT_NOISE = 1.0
TOKEN_PRECISION_KEPT_ON_DRIFT = 0.25


class LinearVoter(Voter):
    """A logistic regression in two additive parts, over the dense columns and over the sparse tokens.

    It does not weight lessons by importance, since a cheap fraud still shows what fraud looks like.
    """

    SAVED = ("dense", "sparse")
    SHARE_ON_TEXT = 8.0  # It alone learns every word from every lesson.

    def __init__(self, context: VoterContext) -> None:
        self._balance = context.balance
        self.dense = DenseRegression(PRIOR_VARIANCE, INTERCEPT_PRIOR_VARIANCE)
        self.sparse = SparseRegression(TOKEN_PRIOR_VARIANCE)

    def learn(self, view: View, lessons: Lessons) -> None:
        weights, offset = self._balance.levelled(lessons)
        likelihood = Logistic(lessons.labels, weights)

        self.dense.grow(view.dense.shape[1])
        offsets = offset + self.sparse.scores(view.tokens)
        errors = float(np.abs(likelihood(offsets + self.dense.scores(view.dense)).residuals).sum())
        self.dense.add_noise(PROCESS_NOISE * errors, INTERCEPT_PROCESS_NOISE * errors)
        self.dense.learn(view.dense, offsets, likelihood)
        self.sparse.learn(view.tokens, offset + self.dense.scores(view.dense), likelihood)

    def frozen(self) -> FrozenVoter | None:
        if not self._balance.age:
            return None
        return FrozenVoter(partial(_vote, self.dense.frozen(), self.sparse.frozen()))

    def on_drift(self) -> None:
        self.dense.add_noise(DRIFT_NOISE, INTERCEPT_DRIFT_NOISE)
        self.sparse.forget(TOKEN_PRECISION_KEPT_ON_DRIFT)


def _vote(dense: DenseRegression, sparse: SparseRegression, view: View) -> Floats:
    return dense.scores(view.dense) + sparse.scores(view.tokens)
