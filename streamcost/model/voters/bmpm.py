"""The BMPM voter: a Biased Minimax Probability Machine, re-solved from running means and covariances."""

import math
from typing import NamedTuple

import numpy as np

from streamcost.events.features import Floats
from streamcost.methods.bmpm import Frontier, Hyperplane, solve_bmpm
from streamcost.methods.moments import Moments, shrunk
from streamcost.model.lessons import Lessons
from streamcost.model.regression import dot
from streamcost.model.saved import Snapshot
from streamcost.model.status import BmpmStatus
from streamcost.model.view import View
from streamcost.model.voters.base import FrozenVoter, Voter, VoterContext

WORD_COLUMNS = 256
"""Words are hashed into this many columns, a power of two. Part of the state format."""
MEMORY = 5_000
"""The time constant of the moments' exponential decay, in lessons of each class."""
RIDGE = 0.02
"""Added to the diagonal of both covariances, as a share of the mean variance."""
GROWTH = 0.5
"""The hyperplane is solved again once either class has this share of new lessons."""

_MAX_INTERVAL = 2_000
"""The most lessons of a class between two solves."""
_COLUMNS_PER_LESSON = 8
"""A solve waits for a new lesson per this many columns: a wide problem is slow, and a few hardly move it."""
_WARM_UP = 100
"""Lessons before this many weigh less, since their outliers could not yet be recognised and clipped."""
_LESSONS_KEPT_ON_DRIFT = 20
_FRONTIER_POINTS = 40
_FALLBACK_BETA_SHARE = 0.98
"""The share of the largest feasible beta that is used when beta0 is infeasible."""
_GAP_VARIANCE_SHARE = 1e-4
_ROUNDING_VARIANCE = 1e-24
_SEPARATION_PER_LESSON = 4.0
"""The most log-odds between the classes' means, for each lesson of the scarcer, while there are fewer
lessons than columns. Those have almost no variance along the normal, which would give votes without bound."""


class BmpmVoter(Voter):
    """A hyperplane solved from each class's decayed mean and covariance.

    `a`, `b`, `alpha` and `beta` are those of the last `Hyperplane`, and `frontier` holds the alphas and
    betas of its frontier. `slope` and `midpoint` turn a projection on `a` into log-odds. `solved_at` is each
    class's count of lessons at the last solve.
    """

    SAVED = (
        "lessons", "solved_at", "solves", "failures",
        "a", "b", "slope", "midpoint", "alpha", "beta", "frontier",
    )  # fmt: skip
    SHARE_ON_TEXT = 0.01  # A few hundred columns keep little of a vocabulary.

    def __init__(self, context: VoterContext) -> None:
        config, self._balance, self._scale, self._scarcity, _, self._timer = context
        self._settings = config.bmpm
        self.solve_seconds = 0.0
        self._word_columns = WORD_COLUMNS if config.event.text else 0
        self._moments = [Moments(0), Moments(0)]
        self.lessons = np.zeros(2)
        """The effective number of lessons in each class's moments, after decay."""
        self.solved_at = np.zeros(2, np.int64)
        self.a = np.empty(0)
        self.b = self.slope = self.midpoint = self.alpha = self.beta = 0.0
        self.frontier = np.empty((2, 0))
        self.solves = self.failures = 0

    def learn(self, view: View, lessons: Lessons) -> None:
        rows = _rows(view, self._word_columns)
        weights = lessons.weights * min(1.0, self._balance.lessons.sum() / _WARM_UP) ** 2
        for label, moments in enumerate(self._moments):
            own = lessons.labels == label
            self._grow(moments, rows)
            if count := np.count_nonzero(own):
                self._forget(label, math.exp(-count / MEMORY))
                moments.update(rows[own], weights[own])
                self.lessons[label] += count
        new = self._balance.lessons - self.solved_at
        min_interval = rows.shape[1] // _COLUMNS_PER_LESSON
        interval = np.minimum(np.maximum(GROWTH * self.lessons, min_interval), _MAX_INTERVAL) * (
            self.solves > 0
        )
        if self._balance.age and rows.size and (new >= interval).any():
            started = self._timer()
            self.solve()
            self.solve_seconds = self._timer() - started

    def frozen(self) -> FrozenVoter | None:
        """The hyperplane. Its threshold is the vote on the hyperplane, above which the paper flags."""
        if not len(self.a):
            return None
        line = _Projection(self.a, self.slope, self.midpoint, self._balance.log_odds, self._word_columns)
        return FrozenVoter(line.vote, self.slope * (self.b - self.midpoint) + line.prior_log_odds)

    def status(self) -> BmpmStatus:
        frontier = self.frontier.tolist()
        return BmpmStatus(self.alpha, self.beta, self.solves, self.failures, self.solve_seconds, frontier)

    def on_drift(self) -> None:
        for label in (0, 1):
            self._forget(label, min(1.0, _LESSONS_KEPT_ON_DRIFT / max(self.lessons[label], 1.0)))

    def solve(self) -> None:
        """Solve for a new hyperplane. If there is no solution, the last one stays."""
        self.solved_at = self._balance.lessons
        self.solves += 1
        negative, positive = self._moments
        scales, cov_pos, cov_neg = self._covariances()
        problem = (positive.mean * scales, cov_pos, negative.mean * scales, cov_neg)
        try:
            frontier = Frontier(*problem)
            plane = self._choose(frontier)
            if self._settings.solver == "socp":
                plane = solve_bmpm(*problem, plane.beta, solver="socp")
        except (ValueError, ArithmeticError):
            self.failures += 1
            return
        self.a, self.b, self.alpha, self.beta = plane.a * scales, plane.b, plane.alpha, plane.beta
        self.frontier = np.array(frontier.curve(_FRONTIER_POINTS))
        variance, gap = plane.a @ (cov_pos + cov_neg) @ plane.a / 2, self.a @ (positive.mean - negative.mean)
        if self.lessons.sum() <= len(scales):
            variance = max(variance, gap**2 / (_SEPARATION_PER_LESSON * max(self.lessons.min(), 1)))
        self.slope = float(gap / variance)
        if self._scarcity.holds:  # The words' columns separate any few texts, which says nothing of the next.
            self.slope /= 1 + float(self._word_columns / self.lessons.sum()) ** 2
        self.midpoint = float(self.a @ (positive.mean + negative.mean) / 2)

    def _choose(self, frontier: Frontier) -> Hyperplane:
        beta0 = self._settings.beta0
        if beta0 == "auto":
            false_alarms, misses = self._balance.recent_events * self._scale.means
            return frontier.cheapest(misses, false_alarms)
        if beta0 < frontier.max_beta:
            return frontier.at(beta0)
        self.failures += 1
        return frontier.at(_FALLBACK_BETA_SHARE * frontier.max_beta)

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {"moments": [dict(vars(moments)) for moments in self._moments]}

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        for moments, saved in zip(self._moments, state["moments"], strict=True):
            vars(moments).update(saved)

    def _covariances(self) -> tuple[Floats, Floats, Floats]:
        """The factors that standardise each axis, then the positives' and negatives' scaled covariances."""
        negative, positive = (moments.covariance for moments in self._moments)
        pooled = np.average([negative, positive], axis=0, weights=self.lessons)
        variances = (negative.diagonal() + positive.diagonal()) / 2
        if self._word_columns:
            variances[: self._word_columns] = variances[: self._word_columns].mean()
        # An axis that varies only by rounding is left out. One that varies only between the classes is not.
        variances += _GAP_VARIANCE_SHARE * (self._moments[1].mean - self._moments[0].mean) ** 2
        rounding = _ROUNDING_VARIANCE * (1 + self._moments[0].mean ** 2)
        scales = np.where(variances > rounding, variances, np.inf) ** -0.5
        # A class with few lessons for its dimension is shrunk towards the pooled covariance.
        shrinkage = len(scales) / (len(scales) + self.lessons)
        negative, positive = (
            (own + share * (pooled - own)) * np.outer(scales, scales)
            for own, share in zip((negative, positive), shrinkage, strict=True)
        )
        return scales, *shrunk(positive, negative, RIDGE + shrinkage.max())

    def _forget(self, label: int, keep: float) -> None:
        self._moments[label].forget(keep)
        self.lessons[label] *= keep

    @staticmethod
    def _grow(moments: Moments, rows: Floats) -> None:
        """Add new columns to the moments. Earlier lessons count as having had this batch's median."""
        if (known := len(moments.mean)) < rows.shape[1]:
            moments.grow(rows.shape[1])
            moments.mean[known:] = np.median(rows[:, known:], axis=0)


class _Projection(NamedTuple):
    """The hyperplane's normal, and what turns a projection on it into log-odds."""

    normal: Floats
    slope: float
    midpoint: float
    prior_log_odds: float
    word_columns: int

    def vote(self, view: View) -> Floats:
        """The log-odds if both classes were Gaussian, with equal variance, along the normal."""
        rows = np.ascontiguousarray(_rows(view, self.word_columns)[:, : len(self.normal)])
        return self.slope * (dot(rows, self.normal) - self.midpoint) + self.prior_log_odds


def _rows(view: View, word_columns: int) -> Floats:
    """Dense inputs of bounded width: signed hashed words, then the columns."""
    if not word_columns:
        return view.axes
    words, width = view.words, word_columns
    cells = words.spread(np.arange(len(view)) * 2 * width) + (words.keys & (2 * width - 1))
    by_sign = np.bincount(cells, words.values, len(view) * 2 * width).reshape(-1, 2, width)
    return np.concatenate([by_sign[:, 1] - by_sign[:, 0], view.axes], axis=1)
