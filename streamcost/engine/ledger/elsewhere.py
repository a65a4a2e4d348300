"""The ledger's estimates for events that another system blocked.

Nobody will ever see their outcomes, and none is let through to check. So the estimate is the model's, from
events like them, and its interval allows for the model's odds being well off.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from streamcost.engine.labels.scored import Scored, is_flagged
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.estimate import NORMAL_QUANTILE, Estimate
from streamcost.engine.ledger.totals import MAX_POLICIES, Totals
from streamcost.events.features import Floats
from streamcost.model.saved import Saved

_ODDS_ERROR = 4.0
"""The interval holds if a mature model's odds on these events are within this factor of the truth."""
_LESSONS_OF_SHRINKAGE = 120
"""A young model is shrunk towards the base rate, and so understates the riskiest events, which these are.
That bias falls as one over its lessons of the rarer class. At this many, it may be 1 in log-odds."""


def with_bounds(chances: Floats, rare_lessons: int) -> Floats:
    """Three columns: a model's probabilities of blocked events, and the least and most that they may be."""
    error, shrinkage = math.log(_ODDS_ERROR), _LESSONS_OF_SHRINKAGE / (rare_lessons + 1)
    return np.asarray(expit(logit(chances)[:, None] + (0.0, -error, error + shrinkage)))


def errors_of(stakes: Floats, bounded: Floats) -> Floats:
    """For each event, three errors of its expected stake: at lower odds, at higher ones, and the variance."""
    chances, lowest, highest = bounded.T
    errors = stakes * (lowest - chances), stakes * (highest - chances), stakes**2 * chances * (1 - chances)
    return np.stack(errors, axis=-1)


def widened_by(estimate: Estimate, errors: Sequence[float]) -> Estimate:
    """Widen an estimate by a sum of `errors_of`."""
    lower, higher, variance = errors
    noise, (value, low, high) = NORMAL_QUANTILE * math.sqrt(max(variance, 0.0)), estimate
    below, above = min(lower, higher), max(lower, higher)
    return Estimate(
        value, value - math.hypot(value - low, below, noise), value + math.hypot(high - value, above, noise)
    )


class Elsewhere(Saved):
    """Counts events blocked elsewhere as they are decided, and books their expectation when the wait ends."""

    SAVED = ("counts", "totals", "errors")

    def __init__(self) -> None:
        self.counts = np.zeros(3)
        """The number of events, of those that we flagged too, and of their expected positives."""
        self.totals = Totals()
        self.errors = np.zeros((3, MAX_POLICIES))
        """Each policy's error in savings over passing: the shift at lower and higher odds, the variance."""

    def count(self, scored: Scored, sign: int = 1) -> None:
        self.counts += sign * np.array(
            [len(scored), is_flagged(scored).sum(), np.nansum(scored["probability"])]
        )

    def book(self, entries: Entries, bounded: Floats, policies: int, without_rules: int) -> None:
        """Book each event's expected costs, by its probability `with_bounds`."""
        chances = bounded[:, 0]
        scored, weights = entries.scored, 1 / entries.scored["stub_rate"].astype(float)
        self.count(scored.compress(scored["blocked_elsewhere"]), -1)
        self.counts += (len(scored), is_flagged(scored).sum(), chances.sum())
        as_0, as_1 = entries.supposing(0, weights * (1 - chances)), entries.supposing(1, weights * chances)
        gains = []
        for supposed in (as_0, as_1):
            self.totals.add(supposed, policies, without_rules)
            gains.append(supposed.cost_of_passing - supposed.spent_by(np.arange(policies)))
        stakes = (gains[1] - gains[0]) * weights
        self.errors[:, :policies] += errors_of(stakes, bounded).sum(axis=1).T

    def widened(self, estimate: Estimate, policy: int) -> Estimate:
        """Widen an estimate that includes these events by their uncertainty."""
        return widened_by(estimate, self.errors[:, policy].tolist())

    def subtract(self, earlier: "Elsewhere") -> None:
        self.counts, self.errors = self.counts - earlier.counts, self.errors - earlier.errors
        self.totals = self.totals.plus(earlier.totals, -1)
