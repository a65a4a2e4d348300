"""The blend for many classes: a Kalman-filtered softmax over the votes, which also calibrates them."""

import numpy as np
from scipy.special import log_softmax

from streamcost.events.features import Floats
from streamcost.model.classes.targets import Targets
from streamcost.model.saved import Saved

PROCESS_NOISE = 2e-5
"""The share of its prior variance that a weight gains with each lesson."""
NOISE_ON_DRIFT = 0.02
_NEWTON_STEPS, _HALVINGS = 4, 8
_TOLERANCE = 0.1
"""Newton's method stops once a step lowers the negative log posterior by less."""


class ClassBlend(Saved):
    """One weight for each vote, which all classes share, with a Gaussian posterior of full covariance.

    Votes are indexed by vote, event and class.
    """

    SAVED = ("weights", "covariance")

    def __init__(self, weights: Floats, deviations: Floats) -> None:
        self._variances = deviations**2
        self.weights, self.covariance = weights, np.diag(self._variances)

    def log_probabilities(self, votes: Floats) -> Floats:
        return _log_probabilities(self.weights, votes)

    def learn(self, votes: Floats, targets: Targets) -> None:
        """Move to the posterior's mode, given votes that were cast before the voters knew these answers."""
        self.loosen(PROCESS_NOISE * len(targets.columns))
        precision, rows = np.linalg.inv(self.covariance), np.arange(len(targets.columns))

        def fit(weights: Floats) -> tuple[float, Floats]:
            logs, moved = _log_probabilities(weights, votes), weights - self.weights
            loss = moved @ precision @ moved / 2 - targets.weights @ logs[rows, targets.columns]
            return float(loss), np.exp(logs)

        weights, (loss, probabilities) = self.weights, fit(self.weights)
        for _ in range(_NEWTON_STEPS):
            centred = votes - (votes * probabilities).sum(axis=2, keepdims=True)
            spread = (centred * np.sqrt(probabilities * targets.weights[:, None])).reshape(len(votes), -1)
            hessian = precision + spread @ spread.T
            pull = centred[:, rows, targets.columns] @ targets.weights - precision @ (weights - self.weights)
            step, before = np.linalg.solve(hessian, pull), loss
            for _ in range(_HALVINGS):
                if (tried := fit(weights + step))[0] <= loss:
                    weights, (loss, probabilities) = weights + step, tried
                    break
                step /= 2
            if before - loss < _TOLERANCE:
                break
        self.weights, self.covariance = weights, np.linalg.inv((hessian + hessian.T) / 2)

    def loosen(self, share: float) -> None:
        """Relax the covariance towards the prior's, since the best weights move as the voters learn."""
        self.covariance = (1 - share) * self.covariance + share * np.diag(self._variances)


def _log_probabilities(weights: Floats, votes: Floats) -> Floats:
    scores = sum(weight * vote for weight, vote in zip(weights, votes, strict=True))
    return np.asarray(log_softmax(scores, axis=1))
