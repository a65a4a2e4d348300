"""The stream's time, by which cases age and expire. It also serves a stream that replays the past."""

import sqlite3
import statistics
import time
from typing import Self

import msgspec

from streamcost.desk.database import note, set_note

_TIMES_KEPT = 101


class StreamClock(msgspec.Struct):
    """Follows the times of the latest predictions. A few wrong ones move nothing."""

    times: list[float] = []
    read_at: float = 0.0
    """When the last of them was read, by the wall clock."""

    @classmethod
    def load(cls, connection: sqlite3.Connection) -> Self:
        return cls(**note(connection, "clock", {}))

    def save(self, connection: sqlite3.Connection) -> None:
        set_note(connection, "clock", self)

    def advance(self, times: list[float | None]) -> None:
        """Take in the times of new predictions. A missing one, or one from the future, counts as now."""
        self.read_at = now = time.time()
        latest = (now if each is None else min(each, now) for each in times[-_TIMES_KEPT:])
        self.times = [*self.times, *latest][-_TIMES_KEPT:]

    @property
    def reached(self) -> float:
        """A time that the stream has surely reached."""
        return statistics.median_low(self.times) if self.times else 0.0

    def now(self) -> float:
        """The latest event's time, run on by the wall clock since that was read."""
        return max(self.reached, *self.times[-1:], 0.0) + time.time() - self.read_at
