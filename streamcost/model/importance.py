"""Predicts an event's importance at scoring time, for costs that arrive only with the label."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from streamcost.events.features import Floats
from streamcost.methods.sampling import ImportanceScale
from streamcost.model.freezing import frozen_copy
from streamcost.model.lessons import Lessons
from streamcost.model.regression import DenseRegression, Gamma, SparseRegression
from streamcost.model.saved import Saved
from streamcost.model.view import View

PRIOR_VARIANCE = 0.5
"""The prior variance that is divided among the dense weights."""
INTERCEPT_PRIOR_VARIANCE = 0.1
TOKEN_PRIOR_VARIANCE = 0.3
PROCESS_NOISE = 1e-7
"""The variance that each dense weight gains with each lesson."""
INTERCEPT_PROCESS_NOISE = 1e-5
GAMMA_SHAPE = 2.0
"""The assumed shape of the importances' gamma distribution, which sets how much one lesson counts."""
_MAX_LOG_FACTOR = 6


class ImportanceEstimate(Saved):
    """A gamma regression of the importance under one label: the class's mean times a log-linear factor."""

    SAVED = ("dense", "sparse")

    def __init__(self, label: int, scale: ImportanceScale) -> None:
        self._label, self._scale = label, scale
        self.dense = DenseRegression(PRIOR_VARIANCE, INTERCEPT_PRIOR_VARIANCE)
        self.sparse = SparseRegression(TOKEN_PRIOR_VARIANCE)

    def frozen(self) -> Self:
        return frozen_copy(self, dense=self.dense.frozen(), sparse=self.sparse.frozen())

    def expected(self, view: View) -> Floats:
        log_factor = self.dense.scores(view.dense) + self.sparse.scores(view.tokens)
        factor = np.exp(log_factor.clip(-_MAX_LOG_FACTOR, _MAX_LOG_FACTOR))
        return np.asarray(self._scale.means[self._label] * factor)

    def learn(self, view: View, lessons: Lessons) -> None:
        mean = self._scale.means[self._label]
        rows = np.flatnonzero(
            (lessons.labels == self._label) & np.isnan(view.class_importances[:, self._label])
        )
        if not len(rows) or not mean:
            return
        weights, dense, tokens = lessons.weights[rows], view.dense[rows], view.tokens.take(rows)
        amounts = self._scale.capped(lessons.importances[rows]) / mean
        likelihood = Gamma(amounts, GAMMA_SHAPE * weights / weights.mean())
        self.dense.add_noise(PROCESS_NOISE * len(rows), INTERCEPT_PROCESS_NOISE * len(rows))
        self.dense.learn(dense, self.sparse.scores(tokens), likelihood)
        self.sparse.learn(tokens, self.dense.scores(dense), likelihood)


def fill_in_importances(view: View, estimates: Sequence[ImportanceEstimate]) -> None:
    """Replace the view's unknown importances with the expected ones. There is an estimate for each label."""
    if np.count_nonzero(unknown := np.isnan(view.class_importances)):
        expected = np.column_stack([estimate.expected(view) for estimate in estimates])
        view.class_importances = np.where(unknown, expected, view.class_importances)
