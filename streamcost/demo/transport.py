"""The simulator as the daemon's outside world."""

import itertools
import time
from collections.abc import Sequence

import msgspec

from streamcost.demo.simulator import simulate
from streamcost.events.records import DeadLetter, Prediction, Record
from streamcost.transport import Transport

_LONGEST_POLL = 200
_FLAGS_KEPT = 4


class SimulatedTransport(Transport):
    """Hands out JSON records, as a broker would, at about `rate` payments a second."""

    def __init__(self, events: int, rate: float) -> None:
        self._records = enumerate(map(msgspec.json.encode, simulate(events)))
        self._seconds_apart = 1 / (2 * rate)  # Each payment makes two records.
        self._due = time.monotonic()
        self.latest_flags: tuple[Prediction, ...] = ()
        """Replaced as a whole, so any thread may read it."""

    def poll(self, timeout: float) -> list[Record]:
        time.sleep(min(timeout, max(0.0, self._due - time.monotonic())))
        if time.monotonic() < self._due:
            return []
        taken = itertools.islice(self._records, _LONGEST_POLL)
        records = [Record("simulator", offset, value) for offset, value in taken]
        self._due += len(records) * self._seconds_apart
        self.ended = not records
        return records

    def send(self, predictions: Sequence[Prediction], dead_letters: Sequence[DeadLetter]) -> None:
        flags = (prediction for prediction in predictions if prediction.flag)
        self.latest_flags = (*self.latest_flags, *flags)[-_FLAGS_KEPT:]
