"""Concept drift detection for many classes: a CUSUM test on each class's mistakes."""

import numpy as np

from streamcost.events.features import Indices, Mask
from streamcost.model.classes.targets import Targets, padded
from streamcost.model.saved import Saved

THRESHOLD = 15.0
"""The log-likelihood ratio at which a class has drifted."""
_RISE = 0.5
"""The test is against a rate of mistakes that lies this share of the way from the usual one to 1."""
_LEAST_RATE = 0.05
_MEMORY = 300
"""The usual rate is taken over so many of a class's lessons."""
_PRESUMED_MISTAKES = 3.0
"""A class begins with these, since mistakes on a young class are no sign of drift."""


class ClassDriftDetector(Saved):
    """Watches, for each class, the lessons that were of that class or were taken for it.

    `trials` and `mistakes` are their decayed weights, and `evidence` is the CUSUM statistic.
    """

    SAVED = ("trials", "mistakes", "evidence")

    def __init__(self) -> None:
        self.trials, self.mistakes, self.evidence = np.empty(0), np.empty(0), np.empty(0)

    def update(self, guesses: Indices, targets: Targets) -> Mask:
        """Return which classes have drifted, given each lesson's likeliest class. Those start afresh."""
        count, wrong = targets.classes, guesses != targets.columns
        trials, mistakes, evidence = (padded(x, count) for x in (self.trials, self.mistakes, self.evidence))
        hits = targets.take(np.flatnonzero(~wrong)).totals
        misses = np.bincount(
            np.append(targets.columns[wrong], guesses[wrong]), np.tile(targets.weights[wrong], 2), count
        )
        usual = ((mistakes + _PRESUMED_MISTAKES) / (trials + _PRESUMED_MISTAKES)).clip(_LEAST_RATE)
        evidence = evidence + misses * np.log1p(_RISE * (1 / usual - 1)) + hits * np.log1p(-_RISE)
        drifted = evidence > THRESHOLD
        kept = np.exp(-(hits + misses) / _MEMORY)
        self.trials = np.where(drifted, 0.0, trials * kept + hits + misses)
        self.mistakes = np.where(drifted, 0.0, mistakes * kept + misses)
        self.evidence = np.where(drifted, 0.0, evidence.clip(0))
        return np.asarray(drifted)
