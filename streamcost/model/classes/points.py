"""The two votes on dense points, such as embeddings: a linear discriminant, and the nearest lessons."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from streamcost.events.features import Floats, Indices, Mask
from streamcost.model.classes.table import Floats32
from streamcost.model.classes.targets import Targets, padded, products
from streamcost.model.columns import CLIP
from streamcost.model.saved import Saved

WINDOW = 5_000
"""The number of recent lessons among which neighbours are sought."""
KERNEL_POWER = 6
"""A neighbour counts by 1 / (squared distance) ** this. Such a kernel needs no bandwidth."""
SHRINKAGE = 0.5
"""The covariance is shrunk towards its diagonal by this many lessons for each column."""
_LESSONS_AT_THE_CENTRE = 0.5
"""Each class's mean is shrunk towards the mean of all by this many lessons."""
_LEAST_DISTANCE = 1e-2
"""This is added to every squared distance. That of a lesson from the centre averages 1."""
_LEAST_DENSITY = 1e-3
"""This share of an event's density is given to every class, so that no vote is infinite."""
_LINEAR_UP_TO = 8.0
"""The discriminant's log-odds are compressed beyond this, as real tails are heavier than a Gaussian's."""
_LESSONS_BEFORE_CLIPPING = 10
_ROUNDING, _LEAST_VARIANCE, _LARGEST = 1e-12, 1e-60, 1e30
"""These keep every difference and every scale within a float32."""


@dataclass(frozen=True)
class FrozenPointVoter:
    """A `PointVoter` as it stood, in the form in which it scores."""

    centre: Floats
    scales: Floats
    """One over each column's deviation, or 0 if it has not varied."""
    slopes: Floats
    """The discriminant's weights, with a row for each standardised column and a column for each class."""
    intercepts: Floats
    metric: Floats32
    """The factor on each standardised column in distances."""
    neighbours: Floats32
    """The window in that metric, with a column for each lesson, and their squared norms as a last row."""
    window: Targets

    def votes(self, points: Floats) -> Floats:
        """The votes of the discriminant and of the neighbours, indexed by vote, event and class."""
        standard = self._standardised(points)
        scores = products(standard, self.slopes) + self.intercepts
        scores -= scores.max(axis=1, keepdims=True)
        distances = self._distances(standard * self.metric)
        kernel = (distances.min(axis=1, keepdims=True) / distances) ** KERNEL_POWER * self.window.weights
        densities = np.array([np.bincount(self.window.columns, row, self.window.classes) for row in kernel])
        shares = densities / densities.sum(axis=1, keepdims=True)
        return np.array([_LINEAR_UP_TO * np.arcsinh(scores / _LINEAR_UP_TO), np.log(shares + _LEAST_DENSITY)])

    def column_shares(self, points: Floats, own: Indices, rivals: Indices) -> Floats:
        """Each column's share in making a point nearer to a lesson of its own class than to its rival's."""
        placed = self._standardised(points) * self.metric
        distances = self._distances(placed)

        def gaps(columns: Indices) -> Floats:
            nearest = np.where(self.window.columns == columns[:, None], distances, np.inf).argmin(axis=1)
            return np.asarray((placed - self.neighbours.T[nearest, :-1]) ** 2)

        leads = (gaps(rivals) - gaps(own)).clip(0)
        return np.asarray(leads / (leads.sum(axis=1, keepdims=True) + _ROUNDING))

    def _standardised(self, points: Floats) -> Floats:
        return np.where(np.isnan(points), 0.0, ((points - self.centre) * self.scales).clip(-CLIP, CLIP))

    def _distances(self, placed: Floats) -> Floats32:
        """The squared distance of each point to each lesson of the window."""
        queries = np.column_stack([-2 * placed, np.ones(len(placed))]).astype(np.float32)
        norms = (placed**2).sum(axis=1, keepdims=True).astype(np.float32)
        return np.asarray((products(queries, self.neighbours) + norms).clip(0) + _LEAST_DISTANCE)


class PointVoter(Saved):
    """Keeps each class's mean, the scatter within classes, and a window of recent lessons.

    Points may gain columns, and are NaN where they have no value. `totals` holds each class's weight.
    """

    SAVED = ("totals", "means", "scatter", "points", "columns", "weights")

    def __init__(self) -> None:
        self.totals, self.means, self.scatter = np.empty(0), np.empty((0, 0)), np.empty((0, 0))
        self.points = np.empty((0, 0), np.float32)
        self.columns, self.weights = np.empty(0, np.int64), np.empty(0)

    def frozen(self, classes: int) -> FrozenPointVoter | None:
        """None while no column has varied."""
        if not len(self.points) or not (variances := self._variances()).any():
            return None
        scales = np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)
        centre, width = self._centre(), len(scales)
        totals, means = padded(self.totals, classes)[:, None], padded(self.means, classes, width)
        means = (means - centre) * scales * totals / (totals + _LESSONS_AT_THE_CENTRE)
        prior = SHRINKAGE * width
        scatter = self.scatter * np.outer(scales, scales) + prior * np.eye(width)
        covariance = scatter / (totals.sum() + prior)
        slopes = np.ascontiguousarray(solve(covariance, means.T, assume_a="pos", check_finite=False))

        # A column counts in distances as far as it tells the classes apart.
        relevance = np.sqrt((totals * means**2).sum(axis=0) / covariance.diagonal()) + _ROUNDING
        metric = np.sqrt(relevance / relevance.sum()).astype(np.float32)
        intercepts = -0.5 * (means * slopes.T).sum(axis=1)
        neighbours, window = self._placed(scales * metric), Targets(self.columns, self.weights, classes)
        return FrozenPointVoter(centre, scales, slopes, intercepts, metric, neighbours.T, window)

    def learn(self, points: Floats, targets: Targets) -> None:
        points = points.clip(-_LARGEST, _LARGEST)
        self._grow(points, targets.classes)
        centre = self._centre() if self.totals.any() else _mean_of(points)
        if len(self.points) >= _LESSONS_BEFORE_CLIPPING:
            deviations = np.sqrt(self._variances())
            limits = np.where(deviations > 0, CLIP * deviations, np.inf)
            points = points.clip(centre - limits, centre + limits)
        points = np.where(np.isnan(points), centre, points)

        # Welford's update, for a batch. A new class starts at the centre, where rounding is least.
        means = np.where(self.totals[:, None] > 0, self.means, centre)
        offsets = points - means[targets.columns]
        weighted, self.totals = offsets * targets.weights[:, None], self.totals + targets.totals
        present, which = np.unique(targets.columns, return_inverse=True)
        sums = (which == np.arange(len(present))[:, None]) @ weighted
        shifts = sums / self.totals[present, None]
        means[present] += shifts
        self.means, self.scatter = means, self.scatter + offsets.T @ weighted - sums.T @ shifts

        first = max(len(self.points) + len(points) - WINDOW, 0)
        self.points = np.concatenate([self.points[first:], points], dtype=np.float32)
        self.columns = np.append(self.columns[first:], targets.columns)
        self.weights = np.append(self.weights[first:], targets.weights)

    def forget(self, kept: Floats) -> None:
        """Keep only this share of what is known about each class."""
        if self.totals.any():
            kept = kept[: len(self.totals)]
            self.scatter = self.scatter * (kept @ self.totals / self.totals.sum())
            self.totals, self.weights = self.totals * kept, self.weights * kept[self.columns]

    def blank(self, cells: Mask) -> None:
        """Replace these values of the window by their column's mean."""
        self.points = np.where(cells, self._centre().astype(np.float32), self.points)

    def _placed(self, factors: Floats) -> Floats32:
        """The window, centred and scaled, with each point's squared norm as a last column."""
        table = np.empty((len(self.points), len(factors) + 1), np.float32)
        placed = np.subtract(self.points, self._centre().astype(np.float32), out=table[:, :-1])
        placed *= factors.astype(np.float32)
        table[:, -1] = np.einsum("ij,ij->i", placed, placed)
        return table

    def _centre(self) -> Floats:
        return np.asarray(self.totals @ self.means / self.totals.sum())

    def _variances(self) -> Floats:
        centre = self._centre()
        variances = (self.scatter.diagonal() + self.totals @ (self.means - centre) ** 2) / self.totals.sum()
        return np.where(variances > _ROUNDING * centre**2 + _LEAST_VARIANCE, variances, 0.0)

    def _grow(self, points: Floats, classes: int) -> None:
        """Make room for new classes and columns. Earlier lessons count as having had a new column's mean."""
        old, width = len(self.scatter), points.shape[1]
        self.totals, self.means = padded(self.totals, classes), padded(self.means, classes, width)
        if width > old:
            self.means[:, old:] = usual = _mean_of(points[:, old:])
            self.scatter = padded(self.scatter, width, width)
            self.points = np.hstack([self.points, np.tile(usual.astype(np.float32), (len(self.points), 1))])


def _mean_of(points: Floats) -> Floats:
    return np.asarray(np.nansum(points, axis=0) / (~np.isnan(points)).sum(axis=0).clip(1))
