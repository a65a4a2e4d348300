"""Label scarcity: whether most events go without a label, so that a young model has to be cautious.

A young model overreacts to its lessons. Where every event gets a label, the next few put that right, and
learning boldly pays. Where one in fifty does, each overreaction lasts for hundreds of events.
"""

import math

from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved

GROWN_AT = 20
"""The lessons of the scarcer class from which the blend learns at its full pace."""
_MOST_RECORDS_PER_LABEL = 4
"""With more than this, labels are scarce. An event and its label may be two records."""


class Scarcity(Saved):
    """Compares the `records` since the first lesson with the `labels` that the lessons stand for.

    `began` is the engine's count of records at that lesson.
    """

    SAVED = ("began", "records", "labels")

    def __init__(self, *, silence_is_a_label: bool) -> None:
        self._silence_is_a_label = silence_is_a_label
        self.began, self.records, self.labels = math.inf, 0.0, 0.0

    @property
    def holds(self) -> bool:
        return not self._silence_is_a_label and self.records > _MOST_RECORDS_PER_LABEL * self.labels

    def learn(self, lessons: Lessons) -> None:
        self.began = min(self.began, float(lessons.rows["count"][0]))
        self.records = float(lessons.rows["count"][-1]) - self.began
        self.labels += float(lessons.weights.sum())

    def pace_of_blend(self, age: int) -> float:
        """The factor on a lesson's weight in the blend, after `age` lessons of the scarcer class.

        Young voters mend an error with the very lesson that shows it. If the blend mended it too, they would
        overshoot together, and after one unexpected positive every event would be flagged.
        """
        return min(max(age, 1) / GROWN_AT, 1.0) ** 2 if self.holds else 1.0
