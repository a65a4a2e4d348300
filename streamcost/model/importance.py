"""What an event is likely to be worth, where the cost comes only with the label."""

import numpy as np

from streamcost.events.features import Floats
from streamcost.methods.sampling import ImportanceScale
from streamcost.model.lessons import Lessons
from streamcost.model.regression import DenseRegression, SparseRegression, gamma
from streamcost.model.saved import Saved
from streamcost.model.view import View

VARIANCE = 0.5
PRECISION = 2.0


class ImportanceEstimate(Saved):
    """The mean importance of an event under one label: the class's mean times a learned factor."""

    SAVED = ("dense", "sparse")

    def __init__(self, label: int, scale: ImportanceScale) -> None:
        self._label, self._scale = label, scale
        self.dense = DenseRegression(VARIANCE, intercept_variance=0.1)
        self.sparse = SparseRegression(variance=0.3)

    def expected(self, view: View) -> Floats:
        self.dense.grow(view.dense.shape[1])
        factor = np.exp((self.dense.scores(view.dense) + self.sparse.scores(view.tokens)).clip(-6, 6))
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
        likelihood = gamma(amounts, PRECISION * weights / weights.mean())
        self.dense.loosen(1e-7 * len(rows), 1e-5 * len(rows))
        self.dense.learn(dense, self.sparse.scores(tokens), likelihood)
        self.sparse.learn(tokens, self.dense.scores(dense), likelihood)
