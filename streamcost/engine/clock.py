"""Event time: how far a partition has come, by the times of its own events."""

import numpy as np

from streamcost.events.features import Floats
from streamcost.model.saved import Saved

_MIN_SAMPLE, _USUAL_SAMPLE = 3, 5
"""The median is taken over a step's events. A short step borrows from those before it."""


class EventClock(Saved):
    """The median time of the latest events, so that one dated 2999 moves nothing. It ticks between steps."""

    SAVED = ("now", "recent", "carried", "latest")

    def __init__(self) -> None:
        self.now: float | None = None
        self.recent: list[float] = []
        self.carried = 0
        """How many of `recent` are from earlier steps."""
        self.latest = -np.inf

    def observe(self, times: Floats) -> int:
        """Returns how many are dated before the event ahead of them."""
        if not len(times := times[~np.isnan(times)]):
            return 0
        out_of_order = int(np.count_nonzero(times[1:] < times[:-1])) + bool(times[0] < self.latest)
        self.latest = float(times[-1])
        self.recent += times.tolist()
        return out_of_order

    def tick(self) -> None:
        sample = sorted(self.recent[-max(_USUAL_SAMPLE, len(self.recent) - self.carried) :])
        if len(sample) >= _MIN_SAMPLE:
            self.now = sample[(len(sample) - 1) // 2]
        self.recent = self.recent[-_USUAL_SAMPLE:]
        self.carried = len(self.recent)
