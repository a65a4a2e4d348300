"""The watermark: a partition's current event time, robust to events with wrong dates."""

import math
import statistics

import numpy as np

from streamcost.events.batch import Batch
from streamcost.events.features import Floats, Indices
from streamcost.model.saved import Saved

DAY = 86_400.0
STRIDE = 45 * 60.0
"""The watermark retraces a long step in strides of about this, so as not to take it for a leap."""
_MIN_SAMPLE, SAMPLE = 3, 5
"""The watermark follows the median time of so many latest events, so that one or two move nothing."""
_TOLERATED_SHARE_OF_WAIT = 0.25
_BROKER_SLACK = DAY
"""How far an event may be dated after Kafka's timestamp. A local time without its zone is up to 14 h."""
_LONGEST_PROOF = DAY
"""The longest that the times after a leap must go on before the leap is accepted."""
_LONGEST_USUAL_GAP, _GAP_MARGIN = 4 * DAY, 1.5
"""A night or a weekend without events is a leap only the first time."""
_ORDINARY_MOVE, _YOUNG_FOR, _RECORDS_OF_PROOF = DAY / 2, 500, 1_000


class Watermark(Saved):
    """A partition's current event time, `now`. It moves only between steps.

    A jump of more than `longest_move` is a leap. That is taken once the new times have gone on for as long
    as the leap is wide, or for a wait, or for a day. One of a few days may be a producer's wrong clock, so
    there the day must also have brought many records. Until then, the watermark moves on at their pace.
    """

    SAVED = (
        "now", "recent", "recent_counts", "latest", "leap", "leap_reached", "leap_lasted", "usual_gap", "lag",
        "lag_seen", "clock", "widest_move", "leap_began", "trail",
    )  # fmt: skip

    def __init__(self, wait: float) -> None:
        self._wait = wait
        self.now: float | None = None
        self.recent: list[float] = []
        self.recent_counts: list[int] = []
        self.latest = -math.inf
        self.leap = 0.0
        """The width of the leap that is not yet accepted: negative for one back in time, 0 for none."""
        self.leap_reached = self.leap_lasted = self.usual_gap = 0.0
        self.widest_move, self.leap_began = 0.0, 0
        """The widest move that was no leap; and the sequence number at which the present leap began."""
        self.lag = self.lag_seen = 0.0
        """The furthest that an event was behind within the last wait, and the watermark at that moment."""
        self.clock = math.nan
        """The latest credible time of an event. Unlike `now`, it moves within a step."""
        self.trail: list[list[float]] = []
        """The median time and `unsure_from` at the last tick, and then after each stride."""

    @property
    def tolerance(self) -> float:
        """How far a time may be from the watermark and still be credible, in seconds."""
        return max(_TOLERATED_SHARE_OF_WAIT * self._wait, _GAP_MARGIN * self.usual_gap)

    @property
    def longest_move(self) -> float:
        """The widest move that is no leap. It is generous until a stream has shown its usual gaps."""
        return self._longest_move(self.unsure_from)

    @property
    def unsure_from(self) -> int:
        """The sequence number of the first event that is too recent to have moved the median."""
        return min(self.recent_counts[-(SAMPLE // 2) :], default=0)

    def arrival_times(self, batch: Batch, time_of_labels: float) -> Floats:
        """Each record's arrival in stream time: its own time if that is credible, else `clock`."""
        times = np.where(batch.scorable, batch.times, batch.own_times)
        if self.now is not None:
            latest = np.where(batch.scorable, self.now, max(self.now, time_of_labels))
            times[(times < self.now) | (times > latest + self.tolerance)] = math.nan
        clock = np.fmax.accumulate(np.append(self.clock, np.where(batch.scorable, times, math.nan)))
        self.clock = float(clock[-1])
        return np.where(np.isnan(times), clock[1:], times)

    def observe(self, events: Batch) -> int:
        """Note the times of new events. Returns how many are dated before the event ahead of them."""
        times = np.where(events.times > events.timestamps + _BROKER_SLACK, events.timestamps, events.times)
        timed = ~np.isnan(times)
        if not len(times := times[timed]):
            return 0
        self._extend_trail(times, events.counts[timed])
        self.recent_counts = [*self.recent_counts, *events.counts[timed][-SAMPLE:].tolist()][-SAMPLE:]
        out_of_order = int(np.count_nonzero(times[1:] < times[:-1])) + bool(times[0] < self.latest)
        self.latest = float(times[-1])
        self.recent = [*self.recent, *times[-SAMPLE:].tolist()][-SAMPLE:]
        if self.now is not None and (lag := self.now - float(times.min())) > self.lag:
            self.lag, self.lag_seen = lag, self.now
        return out_of_order

    def tick(self) -> None:
        """Move to the median time of the latest events, as a step closes."""
        if len(self.recent) < _MIN_SAMPLE:
            return
        agreed = statistics.median_low(self.recent)
        for time, records in self.trail[1:]:
            self.move_to(time, int(records))
        now, self.trail = self.move_to(agreed, self.unsure_from), [[agreed, self.unsure_from]]
        if abs(now - self.lag_seen) > self._wait:
            self.lag = 0.0
        self.clock = max(now, min(self.latest, self.clock))

    def move_to(self, agreed: float, records: int) -> float:
        """Follow the time that the latest events agree on, after so many records. Returns the new `now`."""
        if self.now is None:
            self.now = agreed
        elif abs(agreed - self.now) <= (self._longest_move(records) if agreed > self.now else self.tolerance):
            self.widest_move = max(self.widest_move, min(agreed - self.now, _LONGEST_USUAL_GAP))
            self.now, self.leap = max(self.now, agreed), 0.0
        else:
            self.now = self._during_leap(self.now, agreed, records)
        return self.now

    def _extend_trail(self, times: Floats, counts: Indices) -> None:
        if not self.trail or times.max() <= self.trail[-1][0] + STRIDE:
            return
        all_times, all_counts = self.recent + times.tolist(), self.recent_counts + counts.tolist()
        due = self.trail[-1][0] + STRIDE
        for end, time in enumerate(times.tolist(), 1 - len(times)):
            if time > due and (agreed := statistics.median_low(all_times[end - SAMPLE : end or None])) > due:
                self.trail.append([agreed, min(all_counts[end - SAMPLE // 2 : end or None])])
                due = agreed + STRIDE

    def _longest_move(self, records: int) -> float:
        usual = max(_ORDINARY_MOVE, _GAP_MARGIN * max(self.widest_move, self.usual_gap))
        return self.tolerance if records < _YOUNG_FOR else min(self.tolerance, usual)

    def _during_leap(self, now: float, agreed: float, records: int) -> float:
        """Return the new `now` while a leap is on trial: `agreed` once the leap has lasted long enough."""
        if self.leap * (agreed - now) <= 0:
            self.leap, self.leap_reached, self.leap_lasted, self.leap_began = (
                agreed - now,
                agreed,
                0.0,
                records,
            )
            return now
        passed = min(max(agreed - self.leap_reached, 0.0), self.tolerance)
        self.leap_reached = max(self.leap_reached, agreed)
        self.leap_lasted += passed
        is_attested = abs(self.leap) > self.tolerance or records - self.leap_began >= _RECORDS_OF_PROOF
        if self.leap_lasted < min(abs(self.leap), self._wait, _LONGEST_PROOF if is_attested else math.inf):
            # A backfill of old events runs fast, and must not hurry the waits of the present ones.
            return now + passed if self.leap > 0 else now
        if self.leap <= _LONGEST_USUAL_GAP:
            self.usual_gap = max(self.usual_gap, self.leap)
        self.leap = 0.0
        return agreed


class RetentionClock(Saved):
    """The event time by which the auditor's records expire, which cannot be undone.

    The watermark accepts any leap after a day, even a wrong clock's. This follows a leap only at twice the
    pace of the stream, so a day in the wrong year costs a few days of records, and not all of them.
    """

    SAVED = ("now", "followed")

    def __init__(self) -> None:
        self.now = self.followed = math.nan

    def follow(self, watermark: float | None) -> float | None:
        """Move on towards the watermark, and return the new time."""
        if watermark is None:
            return None
        passed = min(max(watermark - self.followed, 0.0), _LONGEST_USUAL_GAP)
        self.now, self.followed = float(np.fmin(watermark, self.now + 2 * passed)), watermark
        return self.now
