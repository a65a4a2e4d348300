"""The loop's health, lag and latency, for probes and metrics to read from other threads."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from streamcost.trainer_process.process import TrainerProcess

STUCK_AFTER = 60.0
"""The seconds without a turn after which the loop is stuck. Even idle, it turns several times a second."""

LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0)


class Histogram:
    """Counts of values up to each bound and above the one before. The last count is for larger values."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self._state: tuple[tuple[int, ...], float] = ((0,) * (len(bounds) + 1), 0.0)

    def observe(self, values: ArrayLike) -> None:
        counts, total = self._state
        added = np.bincount(np.searchsorted(self.bounds, values), minlength=len(counts))
        self._state = (tuple((added + counts).tolist()), total + float(np.sum(values)))

    def read(self) -> tuple[tuple[int, ...], float]:
        """The counts, which are not cumulative, and the sum of the same values."""
        return self._state


class Vitals:
    """The loop's health and pace. Each value is replaced whole, so any thread may read without a lock."""

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, is_occupied: Callable[[], bool] = bool
    ) -> None:
        """While the loop `is_occupied` with long work, it is not stuck."""
        self._clock, self._is_occupied = clock, is_occupied
        self._last_beat = clock()
        self.obstacle: str | None = "starting"
        """Why records cannot flow at the moment, in a few fixed words."""
        self.can_score = False
        """True if the model is fit to answer /score in spite of the obstacle."""
        self.lag: dict[tuple[str, int], int] = {}
        """Records not yet read, by topic and partition."""
        self.latency = Histogram(LATENCY_BOUNDS)
        """Seconds from a record's Kafka timestamp (without one, from its reading) to the end of its work."""
        self.checkpoint_time: float | None = None
        """When the stored state was last known to be up to date, in epoch seconds."""
        self.checkpoint_bytes = 0
        self.checkpoint_seconds = 0.0
        self.trainer: TrainerProcess | None = None
        self.reloads = {"success": 0, "failure": 0}
        self.reload_failed = False
        """Whether the last reload failed."""

    def count_reload(self, result: str) -> None:
        self.reloads = self.reloads | {result: self.reloads[result] + 1}
        self.reload_failed = result == "failure"

    def beat(self, obstacle: str | None) -> None:
        self._last_beat = self._clock()
        self.obstacle = obstacle

    def alive(self) -> bool:
        """True unless the loop is stuck."""
        if self._is_occupied():
            self._last_beat = self._clock()  # Once that work is over, the loop still has its turn to end.
        return self._clock() - self._last_beat < STUCK_AFTER

    def flowing(self) -> bool:
        """True while records can be read and written."""
        return self.alive() and self.obstacle is None

    def ready(self) -> bool:
        """True while callers of /score should be sent here."""
        return self.flowing() or (self.alive() and self.can_score)
