"""Steps: the runs of records whose lessons are learned together, and within which event time stands still.

A step ends after a count of records or a span of their own time, whichever comes first. So a stream falls
into the same steps however it is polled. Short steps let the model learn sooner, and long ones cost less time
for each record.

A stream of texts is sensitive to that delay, so its steps are counted in events, with room for as many other
records. They then hold the same events whether labels come inline or as records of their own.
"""

import math
import statistics
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from streamcost.engine.counters import Counters
from streamcost.engine.labels.join import Join
from streamcost.engine.pace import LONGEST_STEP, Pace
from streamcost.engine.surprises import first_surprise
from streamcost.engine.watermark import DAY, SAMPLE, STRIDE
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.features import Floats
from streamcost.model.frozen import FrozenModel
from streamcost.model.saved import Saved

_EVENTS_WATCHED, _SURPRISES_WATCHED = 10_000, 300
"""Texts come in runs of near copies, so one mistake is soon made again. In a young stream of texts, a step
therefore ends at a surprise. That costs a second scoring and many steps, which an older stream is spared."""
_SPANS_IN_A_WAIT = 8
_RECENT_TIMES = 16
"""A span begins at the second latest of these, so that neither a lagging producer nor a wild date sets it."""

Ending = Literal["full", "slow", "surprised"]
"""Why a step ends: it has all its records, the next is past its deadline, or a label surprises the model."""


class Lag(NamedTuple):
    """After how many more records a step's lessons come into force."""

    records: int
    ends_earlier_ones: bool
    """Whether the lessons of the steps before it come into force now, whatever their lag was."""


class Steps(Saved):
    """Cuts the records of all partitions into steps."""

    SAVED = ("start", "end", "thin_until", "events_before", "events_left", "surprises")

    def __init__(self, counters: Counters, *, has_text: bool) -> None:
        self._counters, self._has_text = counters, has_text
        self.start, self.end = 0, 2 if has_text else 1
        """The sequence numbers at which the open step began, and at which it is full."""
        self.thin_until = 0
        """The sequence number up to which the open step may span a day."""
        self.events_before, self.events_left = 0, 1
        """In a stream of texts: the events before the open step, and how many more it takes."""
        self.surprises = 0
        """How many steps have ended at one."""

    def next_cut(
        self,
        batch: Batch,
        times: Floats,
        start: int,
        timer: "StepTimer",
        join: Join,
        watched: FrozenModel | None,
        due: float,
    ) -> tuple[int, Ending | None]:
        """Return the row at which the open step's records from `start` stop, and why if it ends.

        They stop at the count at which the next model is `due`. In a young stream, the step ends at a label
        that surprises the `watched` model.
        """
        records = self._counters.records
        full = start + self.end - records
        end = int(min(len(batch), full, start + due - records))
        if self._has_text and (last := self._end_of_events(batch, slice(start, end))) is not None:
            end = full = start + last
        first = start + (records == self.start)  # No step is empty.
        thin = max(0, self.thin_until - (records + first - start))
        in_time = first + timer.fitting(times[first:end], thin)
        if watched and self._is_young:
            row = first_surprise(batch.take(slice(start, in_time)), join, watched)
            if row is not None:
                return start + row + 1, "surprised"
        return in_time, "slow" if in_time < end else "full" if end == full else None

    def observe(self, batch: Batch) -> None:
        if self._has_text:
            self.events_left -= int(np.count_nonzero(batch.scorable))

    def close(self, pace_after: Callable[[int], Pace], ending: Ending, least_lag: int) -> Lag:
        """Close the open step, and return the lag of its lessons. A full one's is at least `least_lag`."""
        records = self._counters.records
        self.surprises += ending == "surprised"
        if ending == "slow" and records <= self.thin_until:
            lag = 0  # Even a short one would last for hours.
        elif self._has_text:  # Its lag is 0 or the whole next step, however many records that has.
            lag = 0 if self._is_young else 2 * LONGEST_STEP
        else:
            lag = pace_after(records).lag
        return Lag(max(lag, least_lag) if ending == "full" else lag, ending == "slow" or self._has_text)

    def begin_next(self, pace_after: Callable[[int], Pace]) -> None:
        self.start = self._counters.records
        pace = pace_after(self.start)
        self.end, self.thin_until = self.start + pace.length, self.start + pace.thin
        if self._has_text:
            self.events_before = self._counters.events
            self.events_left = pace_after(self.events_before).length
            self.end += self.events_left

    @property
    def _is_young(self) -> bool:
        return self.events_before < _EVENTS_WATCHED and self.surprises < _SURPRISES_WATCHED

    def _end_of_events(self, batch: Batch, rows: slice) -> int | None:
        """How many rows fit if the step ends in them: after its last event's label, or before one more."""
        left = self.events_left - batch.scorable[rows].cumsum()
        ends = (left < 0) | ((left == 0) & (batch.labels[rows] != NO_LABEL))
        return int(ends.argmax() + (left[ends.argmax()] == 0)) if ends.any() else None


class StepTimer(Saved):
    """Ends the open step once one partition's records have spanned enough event time."""

    SAVED = ("deadline", "recent", "labels_in_a_row", "time_of_labels")

    def __init__(self, wait: float) -> None:
        self._span = min(STRIDE, wait / _SPANS_IN_A_WAIT)
        self._more_if_thin = min(DAY, wait / _SPANS_IN_A_WAIT) - self._span
        self.deadline = math.inf
        self.recent: list[float] = []
        self.labels_in_a_row = 0
        self.time_of_labels = -math.inf
        """The stream's time by its labels alone, if the last step ended with no events coming."""

    def fitting(self, times: Floats, thin: int = 0) -> int:
        """How many records with these `step_times` come before the deadline. The first `thin` have longer."""
        late = times > self.deadline
        late[:thin] = times[:thin] > self.deadline + self._more_if_thin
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
