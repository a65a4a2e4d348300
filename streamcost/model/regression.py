"""Online Bayesian regression, dense and sparse. A weight's posterior variance is its learning rate."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from streamcost.events.features import Bag, Floats, Mask
from streamcost.model.freezing import TableCopier, frozen_copy
from streamcost.model.saved import Saved
from streamcost.model.vocabulary import SLOTS, slots

_MAX_EXPONENT = 500
"""Keeps exp from overflowing."""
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


Likelihood = Callable[[Floats], Fit]


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-log_odds, _MAX_EXPONENT))))


def dot(rows: Floats, weights: Floats) -> Floats:
    """rows @ weights, with each row's rounding independent of the other rows, which BLAS does not promise."""
    return np.asarray(np.einsum("ij,j->i", rows, weights))


def logistic(labels: Mask, weights: Floats) -> Likelihood:
    """The weighted log loss, for scores that are log-odds."""

    def fit(scores: Floats) -> Fit:
        probabilities = sigmoid(scores)
        loss = float(weights @ np.logaddexp(0, np.where(labels, -scores, scores)))
        return Fit(loss, weights * (labels - probabilities), weights * probabilities * (1 - probabilities))

    return fit


def gamma(amounts: Floats, weights: Floats) -> Likelihood:
    """The weighted gamma likelihood with a log link: a score is the logarithm of an amount's mean."""

    def fit(scores: Floats) -> Fit:
        ratios = amounts * np.exp(-scores.clip(-_MAX_LOG_MEAN, _MAX_LOG_MEAN))
        return Fit(float(weights @ (ratios + scores)), weights * (ratios - 1), weights)

    return fit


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
        noise = (self._variance / max(1, len(self.weights) - 1) - self.covariance.diagonal()).clip(
            0, variance
        )
        noise[0] = min(intercept_variance, max(0.0, _MAX_INTERCEPT_VARIANCE - self.covariance[0, 0]))
        self.covariance = self.covariance + np.diag(noise)

    def learn(self, rows: Floats, offsets: Floats | float, likelihood: Likelihood) -> None:
        """Move to the mode of the posterior, by Newton's method with backtracking."""
        self.grow(rows.shape[1])
        design = np.column_stack([np.ones(len(rows)), rows])
        start = design @ self.weights + offsets
        precision = np.linalg.inv(self.covariance)
        move, fit = np.zeros_like(self.weights), likelihood(start)
        objective = fit.loss
        for _ in range(_NEWTON_STEPS):
            slope = design.T @ fit.residuals - precision @ move
            step = np.linalg.solve(precision + (design.T * fit.curvature) @ design, slope)
            for _ in range(_BACKTRACKING_STEPS):
                trial = likelihood(start + design @ (move + step))
                reached = trial.loss + float((move + step) @ precision @ (move + step)) / 2
                if reached <= objective:
                    break
                step /= 2
            else:
                break
            move, fit, gained, objective = move + step, trial, objective - reached, reached
            if gained < _NEWTON_TOLERANCE:
                break
        self.weights = self.weights + move
        covariance = np.linalg.inv(precision + (design.T * fit.curvature) @ design)
        self.covariance = (covariance + covariance.T) / 2


class SparseRegression(Saved):
    """A linear model over hashed tokens, with a diagonal covariance.

    `evidence` is the precision that each weight has gained from data, on top of the prior's.
    """

    SAVED = ("weights", "evidence")

    def __init__(self, variance: float) -> None:
        self._precision = 1 / variance
        self.weights = np.zeros(SLOTS, np.float32)
        self.evidence = np.zeros(SLOTS, np.float32)
        self._copier = TableCopier()

    def frozen(self) -> Self:
        return frozen_copy(self, weights=self._copier.copy_of(self.weights))

    def scores(self, tokens: Bag) -> Floats:
        return tokens.sums(self.weights[slots(tokens.keys)] * tokens.values)

    def learn(self, tokens: Bag, offsets: Floats, likelihood: Likelihood) -> None:
        if not len(tokens.keys):
            return
        where, rows, values = slots(tokens.keys), tokens.rows, tokens.values
        before, gains = self.weights[where], values / (self._precision + self.evidence[where])
        scores = offsets + tokens.sums(before * values)
        residuals = _implicit_residuals(scores, tokens.sums(gains * values), likelihood)

        # Examples that share a token all move its weight and may overshoot, so a line search follows.
        np.add.at(self.weights, where, (residuals[rows] * gains).astype(np.float32))
        change = self.weights[where] - before
        shift = tokens.sums(change * values)
        penalty = float(residuals @ shift) / 2
        length, fit = 1.0, likelihood(scores + shift)
        while length > _MIN_STEP_LENGTH:
            shorter = _STEP_SHRINK * length
            trial = likelihood(scores + shorter * shift)
            if trial.loss + shorter**2 * penalty >= fit.loss + length**2 * penalty:
                break
            length, fit = shorter, trial
        self.weights[where] = before + length * change
        self._copier.note_change(where)
        np.add.at(self.evidence, where, (fit.curvature[rows] * values**2).astype(np.float32))

    def forget(self, keep: float) -> None:
        self.evidence *= keep


def _implicit_residuals(scores: Floats, variances: Floats, likelihood: Likelihood) -> Floats:
    """Each example's residual after an implicit gradient step on that example alone.

    Solves move = variance * residual(score + move) by bisection.
    """
    half = (likelihood(scores).residuals * variances).clip(-_MAX_SCORE_MOVE, _MAX_SCORE_MOVE) / 2
    move = half
    for _ in range(_BISECTIONS):
        half = abs(half) / 2
        move = move + np.where(likelihood(scores + move).residuals * variances > move, half, -half)
    return np.asarray(move / np.maximum(variances, _MIN_VARIANCE))
