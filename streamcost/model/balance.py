"""Class balance: running counts of negatives and positives, and the base rate that follows from them."""

import math

import numpy as np

from streamcost.events.features import Floats
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved

MEMORY = 500
"""The time constant of the exponential decay, in lessons of the rarer class.

Counted in all lessons, the decay would erase a rare class."""
_PSEUDO_COUNT = 0.5
"""The count added to each class, so that the log-odds are finite before both have been seen."""
_EPSILON = 1e-9


class Balance(Saved):
    """Counts of each class, indexed by label.

    `lessons` counts every lesson so far, and `recent_lessons` is the same with exponential decay.
    `recent_events` sums the lessons' weights with that decay, and so estimates the stream before the gate.
    """

    SAVED = ("lessons", "recent_lessons", "recent_events")

    def __init__(self) -> None:
        self.lessons = np.zeros(2, np.int64)
        self.recent_lessons = np.zeros(2)
        self.recent_events = np.zeros(2)

    @property
    def age(self) -> int:
        """The lessons so far of the class that has fewer. The model's forgetting is scheduled by this."""
        return int(self.lessons.min())

    @property
    def rarer(self) -> int:
        """The label that is less common in the recent stream."""
        return int(self.recent_events[1] <= self.recent_events[0])

    @property
    def log_odds(self) -> float:
        """The recent base rate of positives, as log-odds."""
        negatives, positives = self.recent_events.tolist()
        return math.log((positives + _PSEUDO_COUNT) / (negatives + _PSEUDO_COUNT))

    @property
    def base_rate(self) -> float:
        return 1 / (1 + math.exp(-self.log_odds))

    @property
    def mean_weights(self) -> Floats:
        """How many events a lesson of each class stands for."""
        return np.asarray((self.recent_events + _EPSILON) / (self.recent_lessons + _EPSILON))

    def levelled(self, lessons: Lessons) -> tuple[Floats, float]:
        """Weights that average 1 within each class, and the offset in log-odds that makes up for that.

        A regression thus takes a lesson for one observation, and still learns the stream's own base rate.
        """
        means = self.mean_weights
        return lessons.weights / means[lessons.labels.astype(int)], math.log(means[0] / means[1])

    def learn(self, lessons: Lessons) -> None:
        counts = np.bincount(lessons.labels, minlength=2)
        self.forget(math.exp(-counts[self.rarer] / MEMORY))
        self.lessons = self.lessons + counts
        self.recent_lessons = self.recent_lessons + counts
        self.recent_events = self.recent_events + np.bincount(lessons.labels, lessons.weights, minlength=2)

    def forget(self, keep: float) -> None:
        self.recent_lessons, self.recent_events = self.recent_lessons * keep, self.recent_events * keep
