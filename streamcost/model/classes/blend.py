"""The blend for many classes: a Kalman-filtered softmax over the votes, which also calibrates them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from streamcost.events.features import Floats
from streamcost.model.classes.targets import Targets, padded
from streamcost.model.saved import Saved

MEMORY = 3_000
"""The lessons over which the blend is fitted."""
YOUNG_MEMORY, _LEAST_MEMORY = 0.3, 50
"""While the voters improve fast, it is only this share of the lessons since the start or a drift."""
INTERCEPT_PRECISION = 10.0
"""The precision of the prior on each class's intercept."""
_NOISE_PRIOR = -4.0, 1.0
"""The mean and the deviation of the log-odds that a label is noise, before any lesson."""
_NOISE_BOUNDS = -7.0, 0.0
_STEPS, _HALVINGS = 4, 8
_TOLERANCE = 0.1
"""Fisher scoring stops once a step lowers the negative log posterior by less."""


class _Mixture(NamedTuple):
    """The two ways in which a label may come about, each with a row for each event."""

    noise: float
    by_votes: Floats
    """The softmax of the weighted votes."""
    probabilities: Floats

    @property
    def trust(self) -> Floats:
        """The chance that a label of each class would be no noise."""
        return (1 - self.noise) * self.by_votes / self.probabilities

    def gradients(self, votes: Floats) -> Floats:
        """The gradients of the log-probabilities, indexed by parameter, event and class."""
        centred, trust = votes - (votes * self.by_votes).sum(axis=2, keepdims=True), self.trust
        return np.concatenate([centred * trust, [1 - trust - self.noise]])


class ClassBlend(Saved):
    """A softmax with one weight for each vote, mixed with the chance that a label is noise.

    Noise is a label that has nothing to do with its event, such as a slip of the hand. Without a place for
    it, a few such labels would make every answer timid.

    `parameters` are the weights and then the log-odds of noise. They have a Gaussian posterior, with this
    `precision`. Each class also has an intercept, and `curvatures` say how much is known about those.
    Votes are indexed by vote, event and class, and `shares` say how common each class is.
    """

    SAVED = ("parameters", "precision", "intercepts", "curvatures", "age")

    def __init__(self, prior: Floats) -> None:
        """`prior` has the mean and the deviation of each vote's weight."""
        self.parameters, deviations = np.vstack([prior, _NOISE_PRIOR]).T.copy()
        self.precision = self._prior_precision = np.diag(deviations**-2)
        self.intercepts, self.curvatures, self.age = np.empty(0), np.empty(0), 0

    @property
    def weights(self) -> Floats:
        return np.asarray(self.parameters[:-1])

    def probabilities(self, votes: Floats, shares: Floats) -> Floats:
        return self._mixture(self.parameters, votes, shares).probabilities

    def learn(self, votes: Floats, shares: Floats, targets: Targets) -> None:
        """Move to the posterior's mode, given votes that were cast before the voters knew these answers."""
        rows, labels, weights = np.arange(len(targets.columns)), targets.columns, targets.weights
        self.age += len(rows)
        kept = np.exp(-len(rows) / min(_LEAST_MEMORY + YOUNG_MEMORY * self.age, MEMORY))
        start, precision = self.parameters, kept * self.precision + (1 - kept) * self._prior_precision

        def fit(parameters: Floats) -> tuple[float, Floats, _Mixture]:
            parameters = np.append(parameters[:-1], parameters[-1].clip(*_NOISE_BOUNDS))
            mixture, moved = self._mixture(parameters, votes, shares), parameters - start
            loss = moved @ precision @ moved / 2 - weights @ np.log(mixture.probabilities[rows, labels])
            return float(loss), parameters, mixture

        loss, self.parameters, mixture = fit(start)
        for _ in range(_STEPS):
            gradients = mixture.gradients(votes)
            spread = (gradients * np.sqrt(mixture.probabilities * weights[:, None])).reshape(len(start), -1)
            self.precision = precision + spread @ spread.T
            pull = gradients[:, rows, labels] @ weights - precision @ (self.parameters - start)
            step, before = np.linalg.solve(self.precision, pull), loss
            for halvings in range(_HALVINGS):
                if (tried := fit(self.parameters + step / 2**halvings))[0] <= loss:
                    loss, self.parameters, mixture = tried
                    break
            if before - loss < _TOLERANCE:
                break
        trusted = targets._replace(weights=weights * mixture.trust[rows, labels])
        self._learn_intercepts(mixture.by_votes, trusted, kept)

    def on_drift(self) -> None:
        self.age = 0

    def _mixture(self, parameters: Floats, votes: Floats, shares: Floats) -> _Mixture:
        terms = (weight * vote for weight, vote in zip(parameters[:-1], votes, strict=True))
        by_votes = softmax(sum(terms, padded(self.intercepts, len(shares))), axis=1)
        noise = float(expit(parameters[-1]))
        return _Mixture(noise, by_votes, (1 - noise) * by_votes + noise * shares)

    def _learn_intercepts(self, probabilities: Floats, targets: Targets, kept: float) -> None:
        """Take one Newton step for each class alone. What is forgotten returns to 0."""
        count, weights = probabilities.shape[1], targets.weights
        intercepts, curvatures = padded(self.intercepts, count), padded(self.curvatures, count)
        self.curvatures = kept * curvatures + weights @ (probabilities * (1 - probabilities))
        residuals = targets.totals[:count] - weights @ probabilities
        pull = residuals - (1 - kept) * INTERCEPT_PRECISION * intercepts
        self.intercepts = intercepts + pull / (INTERCEPT_PRECISION + self.curvatures)
