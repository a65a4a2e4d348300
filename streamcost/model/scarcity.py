"""Label scarcity: whether most events go without a label, so that a young model has to be cautious.

A young model overreacts to its lessons. Where every event gets a label, the next few put that right, and
learning boldly pays. Where one in fifty does, each overreaction lasts for hundreds of events.
"""

import math

from streamcost.model.balance import Balance
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved

GROWN_AT = 20
"""The lessons of the scarcer class from which the blend learns at its full pace."""
_MOST_RECORDS_PER_LESSON = 4
"""With more than this, labels are scarce. An event and its label may be two records."""
_PLENTY = 2_000
"""So many lessons need no caution. Until then, the gate passes every labelled event."""


class Scarcity(Saved):
    """Tells whether scarcity `holds`. `began` is the engine's count of records at the first lesson."""

    SAVED = ("began", "holds")

    def __init__(self, balance: Balance, *, silence_is_a_label: bool) -> None:
        self._balance, self._silence_is_a_label = balance, silence_is_a_label
        self.began, self.holds = math.inf, False

    def observe(self, lessons: Lessons) -> None:
        """Take note of lessons that are about to be learned."""
        counts, total = lessons.rows["count"], int(self._balance.lessons.sum()) + len(lessons)
        self.began = min(self.began, float(counts[0]))
        are_sparse = float(counts[-1]) - self.began > _MOST_RECORDS_PER_LESSON * total
        self.holds = are_sparse and total < _PLENTY and not self._silence_is_a_label

    @property
    def pace_of_blend(self) -> float:
        """The factor on a lesson's weight in the blend.

        Young voters mend an error with the very lesson that shows it. If the blend mended it too, they would
        overshoot together, and after one unexpected positive every event would be flagged.
        """
        return min(max(self._balance.age, 1) / GROWN_AT, 1.0) ** 2 if self.holds else 1.0
