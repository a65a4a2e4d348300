"""The pace of learning: how long a step is, and how much later its lessons come into force.

Short steps let the model learn sooner, and long ones cost less time for each record. The *lag* lets a trainer
work beside the stream. Both grow with the stream, since each lesson matters less to an older model.
"""

import math
from typing import NamedTuple

from streamcost.engine.watermark import DAY
from streamcost.model.frozen import FrozenModel
from streamcost.model.lessons import Lessons

LONGEST_STEP = 2_000
SPEEDUP_OF_A_WORKER = 4
"""A worker's steps grow so many times as fast where no lesson waits for one, as those of cohorts do."""
_RECORDS_FOR_EACH_IN_A_STEP = 64
"""A young stream's steps are a 64th of what has been read so far."""
_RECORDS_FOR_EACH_OF_LAG, _LEAST_LAG = 256, 8
"""The lag is a 256th of that, and at most a step. One below the least would hide nothing, and is 0."""
_THIN_DIVISOR = 4
"""An ordinary step is thin until it is a quarter full."""

_RARE_LABELS_IN_A_STEP = 10
"""The labels of the rarer class that a mature step is sized to hold, since they teach the most."""
_SHORTEST_MATURE_STEP, _SHORTEST_OLD_STEP = 100, 500
"""The shortest mature step grows with the lag, from the first to the second."""
_BURST_SPEEDUP = 4
"""While positives come in a burst, steps are this many times shorter."""
_SPARSE_STEP, _MOST_SPEEDUP = 400, 4
"""Where it takes more than 400 records to meet those rare labels, steps grow up to 4 times as fast."""
_SPEEDUP_WITH_A_WHOLE_LAG = 2
"""Where they are this rare, most steps hold none, and the lag is a whole step."""
_MATURE_AGE = 200
"""Late labels have that lag too, once so many of the rarer class have been learned."""

_LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES = 4, 32
"""With one class seen nobody votes, and tiny steps would only make a start lag. They grow with lessons."""
_LESSONS_BEFORE_A_LAG_WITHOUT_VOTES, _LAG_WITHOUT_VOTES = 8, 128


class Pace(NamedTuple):
    """The length of a step, and after how many of its records the step before it comes into force."""

    length: int
    lag: int
    thin: int
    """Until it has so many records, the step is *thin*, and stays open for a longer span of event time."""

    def attentive(self) -> "Pace":
        """The same, but thin no longer than an ordinary step."""
        return self._replace(thin=self.length // _THIN_DIVISOR)


def pace_up_to(mature: float, records: float) -> Pace:
    """The pace after so many records, for a model that wants steps of this length once it is mature."""
    length = int(min(1 + records / _RECORDS_FOR_EACH_IN_A_STEP, mature))
    lag = int(min(records / _RECORDS_FOR_EACH_OF_LAG, length))
    return Pace(length, lag if lag >= _LEAST_LAG else 0, length // _THIN_DIVISOR)


def pace_of(records: int, taught: int, model: FrozenModel, *, is_watched: bool = False) -> Pace:
    """The pace of a model of two classes, after so many records and lessons.

    If it `is_watched`, surprises end steps.
    """
    if model.label_delay > DAY:
        return _pace_of_late_labels(records, taught, model.balance.age)
    enough_to_teach = _RARE_LABELS_IN_A_STEP * (1 + math.exp(abs(model.balance.log_odds)))
    shortest = min(max(records / _RECORDS_FOR_EACH_OF_LAG, _SHORTEST_MATURE_STEP), _SHORTEST_OLD_STEP)
    mature = min(max(shortest, enough_to_teach), LONGEST_STEP) / (_BURST_SPEEDUP if model.blend.bursty else 1)
    speedup = _MOST_SPEEDUP if is_watched else min(max(enough_to_teach / _SPARSE_STEP, 1), _MOST_SPEEDUP)
    length, lag, _ = pace_up_to(mature, records * speedup)
    if lag and speedup >= _SPEEDUP_WITH_A_WHOLE_LAG:
        lag = length
    if not model.balance.age:
        without_votes = 1 + min(taught // _LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES)
        length = max(length, int(min(without_votes, mature)))
    return Pace(length, lag, length // _THIN_DIVISOR)


def _pace_of_late_labels(records: int, taught: int, age: int) -> Pace:
    """There is no hurry to learn what has taken over a day to come, unless the model cannot vote yet."""
    length = pace_up_to(LONGEST_STEP, records * _MOST_SPEEDUP).length
    pace = Pace(length, length if age >= _MATURE_AGE else pace_up_to(length, records).lag, thin=length)
    return pace.attentive() if taught and not age else pace


def least_lag(lessons: Lessons, model: FrozenModel) -> int:
    """Lessons that leave a model with only one class change no decision, so nobody need wait for them."""
    if model.balance.age or model.version < _LESSONS_BEFORE_A_LAG_WITHOUT_VOTES:
        return 0
    return 0 if (lessons.labels == model.balance.rarer).any() else _LAG_WITHOUT_VOTES
