"""The blend: an online stacking model that turns the votes into one calibrated probability.

Its decay and process noise are measured in errors, the sum of absolute weighted residuals. So an easy
stream, or one with few positives, ages it slowly.
"""

import math
from collections.abc import Mapping

import numpy as np

from streamcost.config.settings import VOTERS, VoterName
from streamcost.events.features import Floats, Mask
from streamcost.model.regression import DenseRegression, Logistic
from streamcost.model.saved import Saved

PRIOR_VARIANCE = 0.2
"""The prior variance that is divided among the weights."""
INTERCEPT_PRIOR_VARIANCE = 0.5
PROCESS_NOISE = 3e-6
"""The variance that each weight gains with each error, so that it can follow a changing stream."""
INTERCEPT_PROCESS_NOISE = 1e-4
DRIFT_NOISE = PRIOR_VARIANCE / 20
"""The variance that each weight gains at once when drift is detected."""
INTERCEPT_DRIFT_NOISE = 0.25
SOFTEN_AT = 8.0
"""Beyond about these log-odds, a vote counts only logarithmically."""
SURGE_MEMORY = 16.0
"""The time constant of the surge's exponential decay, in errors."""
BURSTY_CORRELATION = 0.03
"""The lag-1 autocorrelation of the residuals above which a stream counts as bursty."""

_NEWCOMERS_SHARE = 0.7
"""A voter that joins later is alone in reading its features, and learns them from the fewest labels."""
_BURSTY_Z_SCORE = 3
"""The autocorrelation must also be this many standard errors above 0, so that chance does not pass."""
_SURGE_PRIOR_PRECISION = 2
"""Shrinks the surge towards 0 while few labels support it."""
_MEAN_RESIDUAL_MEMORY = 2_000
"""The time constant of the mean residual, in lessons."""
_AUTOCORRELATION_MEMORY = 2_000
"""The time constant of the autocorrelation's sums, in errors."""


class Blend(Saved):
    """A Kalman-filtered logistic regression over the votes, which starts as a mean of them.

    One more input, the surge, estimates by how many log-odds the latest labels exceeded the prediction.
    Where positives come in bursts it gains a weight, and probabilities rise and fall with each burst.

    `voters` names those that it weighs, in the order of their weights. It takes votes with a column for each
    of VOTERS.

    `excess` and `evidence` are the decayed sums of residuals and of curvatures whose ratio gives the surge.
    `lag_sums` holds the decayed sums for the autocorrelation: of the products of consecutive residuals,
    centred on the running `mean_residual`, of those products squared, and of the squared residuals.
    """

    SAVED = ("voters", "regression", "excess", "evidence", ("lean", "mean_residual"), ("streaks", "lag_sums"))

    def __init__(self, shares: Mapping[VoterName, float]) -> None:
        """`shares` are the voters' first weights, relative to each other."""
        self.voters = list(shares)
        self.regression = DenseRegression(PRIOR_VARIANCE, INTERCEPT_PRIOR_VARIANCE)
        self.regression.grow(len(shares))
        self.regression.weights[1:] = np.divide([*shares.values()], sum(shares.values()))
        self.regression.grow(len(shares) + 1)
        self.excess = self.evidence = self.mean_residual = 0.0
        self.lag_sums = np.zeros(3)

    @property
    def weights(self) -> dict[VoterName, float]:
        return dict(zip(self.voters, self.regression.weights[1:-1].tolist(), strict=True))

    @property
    def surge(self) -> float:
        return math.asinh(self.excess / (self.evidence + _SURGE_PRIOR_PRECISION))

    @property
    def bursty(self) -> bool:
        """Whether the residuals are clearly autocorrelated, so that it pays to learn without delay."""
        products, squares, total = self.lag_sums
        return bool(products > _BURSTY_Z_SCORE * math.sqrt(squares) and products > BURSTY_CORRELATION * total)

    def add_voter(self, name: VoterName) -> None:
        """Weigh one more voter, which gets a share of the others' weight."""
        self.voters = [*self.voters, name]
        regression, place = self.regression, len(self.voters)
        weights = regression.weights.copy()
        share = _NEWCOMERS_SHARE * weights[1:place].sum()
        weights[1:place] *= 1 - _NEWCOMERS_SHARE
        regression.weights = np.insert(weights, place, share)
        regression.covariance = np.insert(
            np.insert(regression.covariance, place, 0, axis=0), place, 0, axis=1
        )
        regression.covariance[place, place] = PRIOR_VARIANCE / 2

    def log_odds(self, votes: Floats, surges: Floats | float) -> Floats:
        """The blended log-odds of each event; NaN where no voter voted."""
        return self.regression.scores(_inputs(self._own(votes), surges))

    def learn(self, votes: Floats, surges: Floats, labels: Mask, weights: Floats, ages: Floats) -> None:
        """Update on labelled votes. `ages` say by how many lessons each label was late."""
        votes = self._own(votes)
        if not (voted := ~np.isnan(votes).all(axis=1)).any():
            return
        inputs, likelihood = _inputs(votes[voted], surges[voted]), Logistic(labels[voted], weights[voted])
        surge_terms = self.regression.weights[-1] * inputs[:, -1]
        without_surge = likelihood(self.regression.scores(inputs) - surge_terms)
        elapsed = np.cumsum(np.abs(without_surge.residuals))
        errors = float(elapsed[-1])
        kept, recency = np.exp(-errors / SURGE_MEMORY), np.exp((elapsed - errors) / SURGE_MEMORY)
        # A late label tells of a burst that was then, so it has decayed already.
        recency *= np.exp(-ages[voted] * errors / len(elapsed) / SURGE_MEMORY)
        self.excess = float(kept * self.excess + recency @ without_surge.residuals)
        self.evidence = float(kept * self.evidence + recency @ without_surge.curvature)
        residuals = without_surge.residuals / weights[voted]
        residuals -= self.mean_residual
        self.mean_residual += float(residuals.sum()) / max(len(residuals), _MEAN_RESIDUAL_MEMORY)
        products = residuals[1:] * residuals[:-1]
        self.lag_sums *= math.exp(-errors / _AUTOCORRELATION_MEMORY)
        self.lag_sums += (products.sum(), products @ products, residuals @ residuals)

        self.regression.add_noise(PROCESS_NOISE * errors, INTERCEPT_PROCESS_NOISE * errors)
        self.regression.learn(inputs, 0.0, likelihood)

    def on_drift(self) -> None:
        self.regression.add_noise(DRIFT_NOISE, INTERCEPT_DRIFT_NOISE)

    def _own(self, votes: Floats) -> Floats:
        return votes.take(list(map(VOTERS.index, self.voters)), axis=1)


def _inputs(votes: Floats, surges: Floats | float) -> Floats:
    """The softened votes, then the surge. A missing vote is imputed as the mean of the others."""
    softened = SOFTEN_AT * np.arcsinh(votes / SOFTEN_AT)
    if np.count_nonzero(abstained := np.isnan(softened)):
        voting = np.einsum("ij->i", ~abstained, dtype=float)
        consensus = np.einsum("ij->i", np.where(abstained, 0.0, softened)) / np.where(voting, voting, np.nan)
        softened = np.where(abstained, consensus[:, None], softened)
    inputs = np.empty((len(votes), votes.shape[1] + 1))
    inputs[:, :-1], inputs[:, -1] = softened, surges
    return inputs
