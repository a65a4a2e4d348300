"""The pace of learning: how long a step is, and how much later its lessons come into force.

Short steps let the model learn sooner, and long ones cost less time for each record. The *lag* lets a trainer
work beside the stream. Both grow with the stream, since each lesson matters less to an older model.
"""

import math
from typing import NamedTuple

from streamcost.engine.watermark import DAY
from streamcost.model.frozen import FrozenModel

LONGEST_STEP = 2_000
_RECORDS_FOR_EACH_IN_A_STEP = 64
"""A young stream's steps are a 64th of what has been read so far."""
_RECORDS_FOR_EACH_OF_LAG, _LEAST_LAG = 256, 8
"""The lag is a 256th of that, and at most a step. One below the least would hide nothing, and is 0."""
_RARE_LABELS_IN_A_STEP = 10
"""The labels of the rarer class that a mature step is sized to hold, since they teach the most."""
_SHORTEST_MATURE_STEP, _SHORTEST_OLD_STEP = 100, 500
"""The shortest mature step grows with the lag, from the first to the second."""
_BURST_SPEEDUP = 4
"""While positives come in a burst, steps are this many times shorter."""
_SPARSE_STEP, _MOST_SPEEDUP = 400, 4
"""Where it takes more than 400 records to meet those rare labels, steps grow up to 4 times as fast."""
_LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES = 4, 32
"""With one class seen nobody votes, and tiny steps would only make a start lag. They grow with lessons."""


class Pace(NamedTuple):
    """The length of a step, and after how many of its records the step before it comes into force."""

    length: int
    lag: int


def pace_up_to(mature: float, records: float) -> Pace:
    """The pace after so many records, for a model that wants steps of this length once it is mature."""
    length = int(min(1 + records / _RECORDS_FOR_EACH_IN_A_STEP, mature))
    lag = int(min(records / _RECORDS_FOR_EACH_OF_LAG, length))
    return Pace(length, lag if lag >= _LEAST_LAG else 0)


def pace_of(records: int, model: FrozenModel, *, is_watched: bool = False) -> Pace:
    """The pace after so many records, for a model of two classes. If it `is_watched`, surprises end steps."""
    if model.label_delay > DAY:  # There is no hurry to learn what has taken so long to come.
        length, lag = pace_up_to(LONGEST_STEP, records * _MOST_SPEEDUP)
        return Pace(length, length if lag else 0)
    enough_to_teach = _RARE_LABELS_IN_A_STEP * (1 + math.exp(abs(model.balance.log_odds)))
    shortest = min(max(records / _RECORDS_FOR_EACH_OF_LAG, _SHORTEST_MATURE_STEP), _SHORTEST_OLD_STEP)
    mature = min(max(shortest, enough_to_teach), LONGEST_STEP) / (_BURST_SPEEDUP if model.blend.bursty else 1)
    speedup = _MOST_SPEEDUP if is_watched else min(max(enough_to_teach / _SPARSE_STEP, 1), _MOST_SPEEDUP)
    length, lag = pace_up_to(mature, records * speedup)
    if not model.balance.age:
        without_votes = 1 + min(model.version // _LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES)
        length = max(length, int(min(without_votes, mature)))
    return Pace(length, lag)
