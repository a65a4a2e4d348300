"""The running mean and covariance of one class: all that BMPM needs to know of it."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Moments:
    """Weighted mean and covariance, merged a batch at a time.

    >>> moments = Moments(1)
    >>> moments.update(np.array([[0.0], [4.0]]), np.array([3.0, 1.0]))
    >>> moments.mean, moments.covariance
    (array([1.]), array([[3.]]))
    """

    def __init__(self, dimension: int) -> None:
        self.weight = 0.0
        self.mean: Array = np.zeros(dimension)
        self.scatter: Array = np.zeros((dimension, dimension))

    @property
    def covariance(self) -> Array:
        """The population covariance; all zeros before the first row."""
        return self.scatter / (self.weight or 1.0)

    def update(self, rows: Array, weights: Array) -> None:
        """Add finite rows, each with a weight of zero or more."""
        added = float(weights.sum())
        if added == 0:
            return
        total = self.weight + added
        batch_mean = weights @ rows / added
        shift = batch_mean - self.mean
        # Only deviations are squared, so a large mean costs no precision. The last row stands for
        # the distance between the old mean and the batch's.
        deviations = np.vstack(
            [(rows - batch_mean) * np.sqrt(weights)[:, None], shift * np.sqrt(self.weight * added / total)]
        )
        self.scatter += deviations.T @ deviations
        self.mean = self.mean + shift * (added / total)
        self.weight = total

    def forget(self, keep: float) -> None:
        """Multiply the weight of every row so far by `keep`."""
        self.weight *= keep
        self.scatter *= keep

    def grow(self, dimension: int) -> None:
        """Extend to `dimension` axes. Every row so far counts as 0 on the new ones."""
        if extra := dimension - len(self.mean):
            self.mean = np.pad(self.mean, (0, extra))
            self.scatter = np.pad(self.scatter, (0, extra))


def shrunk(cov_pos: Array, cov_neg: Array, ridge: float) -> tuple[Array, Array]:
    """Add `ridge` times the mean variance of both classes to the diagonal of each.

    >>> shrunk(np.array([[1.0]]), np.array([[3.0]]), ridge=0.5)
    (array([[2.]]), array([[4.]]))
    """
    variance = np.mean([np.diag(cov_pos), np.diag(cov_neg)])
    # With one row in each class the variance is still 0, so the scale falls back to 1.
    diagonal = np.eye(len(cov_pos)) * ridge * (variance or 1.0)
    return cov_pos + diagonal, cov_neg + diagonal
