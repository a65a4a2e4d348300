"""Online Bayesian regression, dense and sparse. A weight's posterior variance is its learning rate."""

import abc
from typing import NamedTuple, Self, cast

import numpy as np
from scipy.linalg.lapack import dgesv
from scipy.special import expit

from streamcost.events.features import Bag, Floats, Mask
from streamcost.model.freezing import frozen_copy
from streamcost.model.saved import Saved
from streamcost.model.vocabulary import SLOTS, slots

_MAX_LOG_MEAN = 50
_MAX_INTERCEPT_VARIANCE = 4
"""Process noise raises the intercept's variance no further than this."""

_NEWTON_STEPS = 8
_BACKTRACKING_STEPS = 12
_NEWTON_TOLERANCE = 0.5
"""Newton's method stops once a step lowers the negative log posterior by less."""

_STEP_SHRINK = 0.7
_MIN_STEP_LENGTH = 0.02
"""The sparse line search multiplies the step by `_STEP_SHRINK` while it helps, down to about this."""
_MAX_SCORE_MOVE = 30
_BISECTIONS = 7
_MIN_VARIANCE = 1e-12


class Fit(NamedTuple):
    """A likelihood evaluated at some scores: the total loss and its derivatives by each score."""

    loss: float
    residuals: Floats
    """The negative gradient, which is the weighted residual."""
    curvature: Floats
    """The second derivative, or its expectation."""


class Likelihood(abc.ABC):
    """How likely some targets are, given a score for each."""

    @abc.abstractmethod
    def __call__(self, scores: Floats) -> Fit: ...

    @abc.abstractmethod
    def loss(self, scores: Floats) -> float: ...

    @abc.abstractmethod
    def residuals(self, scores: Floats) -> Floats: ...


class Logistic(Likelihood):
    """The weighted log loss, for scores that are log-odds."""

    def __init__(self, labels: Mask, weights: Floats) -> None:
        self._labels, self._weights = labels.astype(float), weights
        self._signs = 1 - 2 * self._labels

    def __call__(self, scores: Floats) -> Fit:
        chances, weights = sigmoid(scores), self._weights
        return Fit(self.loss(scores), weights * (self._labels - chances), weights * chances * (1 - chances))

    def loss(self, scores: Floats) -> float:
        return float(self._weights @ np.logaddexp(0.0, self._signs * scores))

    def residuals(self, scores: Floats) -> Floats:
        return np.asarray(self._weights * (self._labels - sigmoid(scores)))


class Gamma(Likelihood):
    """The weighted gamma likelihood with a log link: a score is the logarithm of an amount's mean."""

    def __init__(self, amounts: Floats, weights: Floats) -> None:
        self._amounts, self._weights = amounts, weights

    def __call__(self, scores: Floats) -> Fit:
        return Fit(self.loss(scores), self.residuals(scores), self._weights)

    def loss(self, scores: Floats) -> float:
        return float(self._weights @ (self._ratios(scores) + scores))

    def residuals(self, scores: Floats) -> Floats:
        return self._weights * (self._ratios(scores) - 1)

    def _ratios(self, scores: Floats) -> Floats:
        return np.asarray(self._amounts * np.exp(-scores.clip(-_MAX_LOG_MEAN, _MAX_LOG_MEAN)))


def sigmoid(log_odds: Floats) -> Floats:
    return cast(Floats, expit(log_odds))


def dot(rows: Floats, weights: Floats) -> Floats:
    """rows @ weights, with each row's rounding independent of the other rows, which BLAS does not promise."""
    return np.asarray(np.einsum("ij,j->i", rows, weights))


class DenseRegression(Saved):
    """A generalised linear model, updated as a Kalman filter with a full covariance.

    `weights` is the intercept, then one weight for each column. The prior `variance` is divided among the
    columns, so the more there are, the more each weight is shrunk.
    """

    SAVED = ("weights", "covariance")

    def __init__(self, variance: float, intercept_variance: float) -> None:
        self._variance = variance
        self.weights = np.zeros(1)
        self.covariance = np.array([[intercept_variance]])

    def frozen(self) -> Self:
        return frozen_copy(self, covariance=None)

    def grow(self, columns: int) -> None:
        """Extend to `columns` columns. A new one starts at 0, with the prior variance."""
        if extra := columns + 1 - len(self.weights):
            self.weights = np.pad(self.weights, (0, extra))
            self.covariance = np.pad(self.covariance, (0, extra))
            self.covariance[-extra:, -extra:] = np.eye(extra) * self._variance / columns

    def scores(self, rows: Floats) -> Floats:
        """The linear predictor of each row. Columns that the model has not grown to yet are ignored."""
        known = np.ascontiguousarray(rows[:, : len(self.weights) - 1])
        return np.asarray(dot(known, self.weights[1:]) + self.weights[0])

    def add_noise(self, variance: float, intercept_variance: float) -> None:
        """Add process noise, since the true weights may move. No column's variance exceeds its prior."""
        variances = self.covariance.diagonal()
        noise = np.minimum(
            np.maximum(self._variance / max(1, len(self.weights) - 1) - variances, 0), variance
        )
        noise[0] = min(intercept_variance, max(0.0, _MAX_INTERCEPT_VARIANCE - variances[0]))
        self.covariance.flat[:: len(noise) + 1] += noise

    def learn(self, rows: Floats, offsets: Floats | float, likelihood: Likelihood) -> None:
        """Move to the mode of the posterior, by Newton's method with backtracking."""
        self.grow(rows.shape[1])
        design = np.empty((len(rows), len(self.weights)))
        design[:, 0], design[:, 1:] = 1, rows
        prior = _Prior(design, self.covariance)
        # The weights move by `gains` times a pull from each row, so the covariance need not be inverted.
        start, pulls, shift = design @ self.weights + offsets, np.zeros(len(rows)), np.zeros(len(rows))
        fit = likelihood(start)
        objective = fit.loss
        for _ in range(_NEWTON_STEPS):
            step = prior.damped(fit.residuals - pulls, fit.curvature)
            moved = design @ (step @ prior.gains)
            for _ in range(_BACKTRACKING_STEPS):
                trial_pulls, trial_shift = pulls + step, shift + moved
                trial = likelihood(start + trial_shift)
                if (reached := trial.loss + float(trial_pulls @ trial_shift) / 2) <= objective:
                    break
                step, moved = step / 2, moved / 2
            else:
                break
            pulls, shift, fit, gained, objective = (
                trial_pulls,
                trial_shift,
                trial,
                objective - reached,
                reached,
            )
            if gained < _NEWTON_TOLERANCE:
                break
        self.weights = self.weights + pulls @ prior.gains
        covariance = prior.posterior(fit.curvature)
        self.covariance = (covariance + covariance.T) / 2


class _Prior:
    """A covariance as some rows see it. Each solve is over the rows or the columns, whichever are fewer."""

    def __init__(self, design: Floats, covariance: Floats) -> None:
        self._design, self._covariance, self.gains = design, covariance, design @ covariance
        self._kernel = self.gains @ design.T if len(design) <= len(covariance) else None

    def damped(self, pulls: Floats, curvature: Floats) -> Floats:
        """Newton's step for the pulls: (I + curvature * kernel)^-1 pulls."""
        if self._kernel is not None:
            return _solve_plus_identity(curvature[:, None] * self._kernel, pulls)
        weighted = curvature[:, None] * self._design
        return pulls - weighted @ _solve_plus_identity(self.gains.T @ weighted, pulls @ self.gains)

    def posterior(self, curvature: Floats) -> Floats:
        if self._kernel is not None:
            rows = _solve_plus_identity(curvature[:, None] * self._kernel, curvature[:, None] * self.gains)
            return self._covariance - self.gains.T @ rows
        return _solve_plus_identity(self.gains.T @ (curvature[:, None] * self._design), self._covariance)


def _solve_plus_identity(matrix: Floats, right: Floats) -> Floats:
    """(I + matrix)^-1 right, for a matrix without negative eigenvalues, which is overwritten."""
    matrix.flat[:: len(matrix) + 1] += 1
    return cast(Floats, dgesv(matrix, right, overwrite_a=True)[2])  # A fifth of numpy's overhead.


class SparseRegression(Saved):
    """A linear model over hashed tokens, with a diagonal covariance.

    `evidence` is the precision that each weight has gained from data, on top of the prior's.
    """

    SAVED = ("weights", "evidence")

    def __init__(self, variance: float) -> None:
        self._precision = 1 / variance
        self.weights = np.zeros(SLOTS, np.float32)
        self.evidence = np.zeros(SLOTS, np.float32)

    def frozen(self) -> Self:
        return frozen_copy(self, evidence=None)

    def scores(self, tokens: Bag) -> Floats:
        return tokens.sums(self.weights.take(slots(tokens.keys)) * tokens.values)

    def learn(self, tokens: Bag, offsets: Floats, likelihood: Likelihood) -> None:
        if not len(tokens.keys):
            return
        where, values = slots(tokens.keys), tokens.values
        before, gains = self.weights.take(where), values / (self._precision + self.evidence.take(where))
        scores = offsets + tokens.sums(before * values)
        residuals = _implicit_residuals(scores, tokens.sums(gains * values), likelihood)

        # Examples that share a token all move its weight and may overshoot, so a line search follows.
        np.add.at(self.weights, where, (tokens.spread(residuals) * gains).astype(np.float32))
        change = self.weights.take(where) - before
        shift = tokens.sums(change * values)
        penalty = float(residuals @ shift) / 2
        length, objective = 1.0, likelihood.loss(scores + shift) + penalty
        while length > _MIN_STEP_LENGTH:
            shorter = _STEP_SHRINK * length
            if (reached := likelihood.loss(scores + shorter * shift) + shorter**2 * penalty) >= objective:
                break
            length, objective = shorter, reached
        self.weights[where] = before + length * change
        curvature = likelihood(scores + length * shift).curvature
        np.add.at(self.evidence, where, (tokens.spread(curvature) * values**2).astype(np.float32))

    def forget(self, keep: float) -> None:
        self.evidence *= keep


def _implicit_residuals(scores: Floats, variances: Floats, likelihood: Likelihood) -> Floats:
    """Each example's residual after an implicit gradient step on that example alone.

    Solves move = variance * residual(score + move) by bisection.
    """
    half = (likelihood.residuals(scores) * variances).clip(-_MAX_SCORE_MOVE, _MAX_SCORE_MOVE) / 2
    move = half
    for _ in range(_BISECTIONS):
        half = half / 2
        move = move + np.copysign(half, likelihood.residuals(scores + move) * variances - move)
    return np.asarray(move / np.maximum(variances, _MIN_VARIANCE))
