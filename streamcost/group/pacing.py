"""Paces a worker: how much it fetches at a time, and when it waits for its lessons to come back."""

import math
import time
from collections import deque

from streamcost.engine.learn.training import MOST_BACKLOG
from streamcost.group.core import WorkerCore
from streamcost.group.lesson_log import LEARNING_STEP_DIVISOR
from streamcost.kafka.backlog import MOST_RELEASED

LESSONS_PATIENCE = 0.5
_LINGER_IN_TURNS, _TURNS_COMPARED = 4, 3
_SMALLEST_FETCH, _FETCHES_IN_THE_PAST = 16, 16
"""A fetch is at most a 16th of what has been read, and so are the lessons on their way of those learned."""


class Pacing:
    """Watches the fetches of one worker, and the turns of the loop that follow them."""

    def __init__(self) -> None:
        self._fetched_in_full = -math.inf
        self._turn_began: float | None = None
        self._turns = deque([0.0], maxlen=_TURNS_COMPARED)

    def note_fetch(self, records: int, *, is_full: bool) -> None:
        self._fetched_in_full = time.monotonic() if is_full else -math.inf
        self._turn_began = time.monotonic() if records else None

    def end_turn(self) -> float:
        """Returns for how long to top up a small fetch, in proportion to the shortest of the last turns.

        A turn takes milliseconds however few its records, and each worker of a group pays that.
        """
        if self._turn_began is not None:
            self._turns.append(time.monotonic() - self._turn_began)
        self._turn_began = None
        return _LINGER_IN_TURNS * min(self._turns)

    def outruns_lessons(self, core: WorkerCore) -> bool:
        """Whether to let the worker's lessons come back before it fetches more, which is never for long.

        A young model on a backlog would score days of events while its first lessons are on their way.
        """
        has_backlog = time.monotonic() - self._fetched_in_full < LESSONS_PATIENCE
        taught = core.engine.task.training.taught
        return has_backlog and core.log.on_their_way > taught // _FETCHES_IN_THE_PAST

    def most_for_the_trainer(self, core: WorkerCore) -> int:
        """How many lessons the trainer may be behind. Only on a backlog does the worker wait for it soon."""
        if self._fetched_in_full == -math.inf:
            return MOST_BACKLOG
        return min(core.engine.task.training.taught // LEARNING_STEP_DIVISOR, MOST_BACKLOG)


def largest_fetch(core: WorkerCore) -> int:
    """The most events of one partition to fetch at once.

    It is small while the model is young, since a model of a few lessons may flag all that it is shown.
    """
    past = max(core.engine.counters.records, core.engine.task.training.taught)
    return min(max(past // _FETCHES_IN_THE_PAST, _SMALLEST_FETCH), MOST_RELEASED)
