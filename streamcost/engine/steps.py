"""Steps: the runs of records within which the model stands still.

A step's length depends only on counts, so a stream falls into the same steps however it is polled. Short
steps let the model learn sooner, and long ones cost less time for each record.
"""

import math

from streamcost.model.model import Model

LONGEST_STEP = 500
_SHORTEST_MATURE_STEP = 100
_RARE_LABELS_IN_A_STEP = 10
"""Labels of the rarer class are what teaches, so a step is sized to hold about this many."""
_BURST_SPEEDUP = 4
"""While positives come in a burst, steps are this many times shorter."""
_RECORDS_FOR_EACH_IN_A_STEP = 64
"""A young stream's steps are a 64th of what has been read so far."""
_SPARSE_STEP, _MOST_SPARSE_SPEEDUP = 400, 4
"""Where it takes more than 400 records to meet those rare labels, steps grow up to 4 times as fast."""
_LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES = 4, 32
"""With one class seen nobody votes, and tiny steps would only make a start lag. They grow with lessons."""


def step_length(records: int, model: Model) -> int:
    """The length of the step that begins after so many records."""
    enough_to_teach = _RARE_LABELS_IN_A_STEP * (1 + math.exp(abs(model.balance.log_odds)))
    mature = max(_SHORTEST_MATURE_STEP, enough_to_teach) / (_BURST_SPEEDUP if model.blend.bursty else 1)
    speedup = min(max(enough_to_teach / _SPARSE_STEP, 1), _MOST_SPARSE_SPEEDUP)
    young = 1 + records / _RECORDS_FOR_EACH_IN_A_STEP * speedup
    if not model.balance.age:
        young = max(young, 1 + min(model.version / _LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES))
    return int(min(young, mature, LONGEST_STEP))
