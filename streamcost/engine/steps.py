"""Steps: the runs of records within which the model stands still.

A step ends after a count of records or a span of their own time, whichever comes first. So a stream falls
into the same steps however it is polled. Short steps let the model learn sooner, and long ones cost less time
for each record.

A stream of texts is sensitive to that delay, so its steps are counted in events, with room for as many other
records. They then hold the same events whether labels come inline or as records of their own.
"""

import math
import statistics
from collections.abc import Callable

import numpy as np

from streamcost.engine.counters import Counters
from streamcost.engine.labels.join import Join
from streamcost.engine.surprises import first_surprise
from streamcost.engine.watermark import SAMPLE
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.features import Floats
from streamcost.model.frozen import FrozenModel
from streamcost.model.saved import Saved

LONGEST_STEP = 2_000
_SHORTEST_MATURE_STEP = 100
_RARE_LABELS_IN_A_STEP = 10
"""The labels of the rarer class that a step is sized to hold, since they teach the most."""
_BURST_SPEEDUP = 4
"""While positives come in a burst, steps are this many times shorter."""
_RECORDS_FOR_EACH_IN_A_STEP = 64
"""A young stream's steps are a 64th of what has been read so far."""
_SPARSE_STEP, _MOST_SPARSE_SPEEDUP = 400, 4
"""Where it takes more than 400 records to meet those rare labels, steps grow up to 4 times as fast."""
_LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES = 4, 32
"""With one class seen nobody votes, and tiny steps would only make a start lag. They grow with lessons."""
_EVENTS_WATCHED, _WATCHED_AT_ONCE = 10_000, 32
"""Texts come in runs of near copies, so one mistake is soon made again. In a young stream of texts, a step
therefore ends at a surprise. Looking for one costs a second scoring, which an older stream is spared."""
_LONGEST_SPAN, _SPANS_IN_A_WAIT = 45 * 60.0, 8
_RECENT_TIMES = 16
"""A span begins at the second latest of these, so that neither a lagging producer nor a wild date sets it."""


class Steps(Saved):
    """Cuts the records of all partitions into steps."""

    SAVED = ("start", "end", "events_before", "events_left")

    def __init__(self, counters: Counters, *, has_text: bool) -> None:
        self._counters, self._has_text = counters, has_text
        self.start, self.end = 0, 2 if has_text else 1
        """The sequence numbers at which the open step began, and at which it is full."""
        self.events_before, self.events_left = 0, 1
        """In a stream of texts: the events before the open step, and how many more it takes."""

    def next_cut(
        self,
        batch: Batch,
        times: Floats,
        start: int,
        timer: "StepTimer",
        join: Join,
        watched: FrozenModel | None,
    ) -> tuple[int, bool]:
        """Return the row at which the open step's records from `start` stop, and whether the step ends.

        In a young stream, it ends at a label that surprises the `watched` model.
        """
        records = self._counters.records
        full = start + self.end - records
        watched = watched if self.events_before < _EVENTS_WATCHED else None
        end = min(len(batch), full, start + _WATCHED_AT_ONCE if watched else full)
        if self._has_text and (last := self._end_of_events(batch, slice(start, end))) is not None:
            end = full = start + last
        first = start + (records == self.start)  # No step is empty.
        in_time = first + timer.fitting(times[first:end])
        if watched and (row := first_surprise(batch.take(slice(start, in_time)), join, watched)) is not None:
            return start + row + 1, True
        return in_time, in_time < end or end == full

    def observe(self, batch: Batch) -> None:
        if self._has_text:
            self.events_left -= int(np.count_nonzero(batch.scorable))

    def begin_next(self, length_after: Callable[[int], int]) -> None:
        self.start = self._counters.records
        self.end = self.start + length_after(self.start)
        if self._has_text:
            self.events_before = self._counters.events
            self.events_left = length_after(self.events_before)
            self.end += self.events_left

    def _end_of_events(self, batch: Batch, rows: slice) -> int | None:
        """How many rows fit if the step ends in them: after its last event's label, or before one more."""
        left = self.events_left - batch.scorable[rows].cumsum()
        ends = (left < 0) | ((left == 0) & (batch.labels[rows] != NO_LABEL))
        return int(ends.argmax() + (left[ends.argmax()] == 0)) if ends.any() else None


class StepTimer(Saved):
    """Ends the open step once one partition's records have spanned enough event time."""

    SAVED = ("deadline", "recent", "labels_in_a_row", "time_of_labels")

    def __init__(self, wait: float) -> None:
        self._span = min(_LONGEST_SPAN, wait / _SPANS_IN_A_WAIT)
        self.deadline = math.inf
        self.recent: list[float] = []
        self.labels_in_a_row = 0
        self.time_of_labels = -math.inf
        """The stream's time by its labels alone, if the last step ended with no events coming."""

    def fitting(self, times: Floats) -> int:
        """How many records with these `step_times` come before the deadline."""
        late = times > self.deadline
        return int(late.argmax()) if late.any() else len(times)

    def observe(self, batch: Batch) -> None:
        times = step_times(batch)
        timed = ~np.isnan(times)
        self.recent = [*self.recent, *times[timed][-_RECENT_TIMES:].tolist()][-_RECENT_TIMES:]
        is_event = batch.scorable[timed][::-1]
        self.labels_in_a_row = (
            int(is_event.argmax()) if is_event.any() else self.labels_in_a_row + len(is_event)
        )

    def restart(self) -> None:
        only_labels = self.labels_in_a_row >= SAMPLE
        self.time_of_labels = statistics.median(self.recent[-SAMPLE:]) if only_labels else -math.inf
        if len(self.recent) > 1:
            self.deadline = sorted(self.recent)[-2] + self._span


def step_times(batch: Batch) -> Floats:
    """The time by which each record counts toward a step's deadline, or NaN.

    Kafka's timestamp does not stand in for a label's time, since the events may have their own.
    """
    return np.where(batch.scorable, batch.times, np.where(batch.usable, batch.own_times, np.nan))


def young_step_length(records: float) -> float:
    return 1 + records / _RECORDS_FOR_EACH_IN_A_STEP


def step_length(records: int, model: FrozenModel) -> int:
    """The length of the step that begins after so many records, for a model of two classes."""
    enough_to_teach = _RARE_LABELS_IN_A_STEP * (1 + math.exp(abs(model.balance.log_odds)))
    mature = min(max(_SHORTEST_MATURE_STEP, enough_to_teach), LONGEST_STEP)
    mature /= _BURST_SPEEDUP if model.blend.bursty else 1
    speedup = min(max(enough_to_teach / _SPARSE_STEP, 1), _MOST_SPARSE_SPEEDUP)
    young = young_step_length(records * speedup)
    if not model.balance.age:
        young = max(young, 1 + min(model.version / _LESSONS_FOR_EACH_IN_A_STEP, _LONGEST_STEP_WITHOUT_VOTES))
    return int(min(young, mature))
