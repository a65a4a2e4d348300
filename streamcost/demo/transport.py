"""The simulated stream, as the daemon's transport and as the desk's feed."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator

import msgspec

from streamcost.config import Config
from streamcost.demo.scenarios import is_event
from streamcost.demo.simulator import Fields
from streamcost.desk.feeds import Feed
from streamcost.engine import Outputs
from streamcost.events.batch import EMPTY, Batch
from streamcost.events.decoder import Decoder
from streamcost.events.records import Prediction, Record
from streamcost.inlet import Incoming, Inlet
from streamcost.transport import Transport

_MAX_POLL_RECORDS = 200
_FLAGS_KEPT = 4


class MemoryFeed(Feed, Inlet):
    """Stands in for the topics between the daemon and the desk."""

    def __init__(self) -> None:
        super().__init__()
        self.inlet = self
        self.scored, self.published, self.verdicts = deque[bytes](), deque[bytes](), deque[bytes]()

    def events(self) -> list[Record]:
        return _taken(self.scored)

    def predictions(self) -> list[Record]:
        return _taken(self.published)

    def _write(self, records: list[Incoming]) -> set[int]:
        self.verdicts.extend(record.json for record in records)
        return set()


class SimulatedTransport(Transport):
    """Hands out JSON records, as a broker would, at about `rate` events a second."""

    def __init__(self, config: Config, records: Iterator[Fields], rate: float, feed: MemoryFeed) -> None:
        self._decoder, self._feed = Decoder(config), feed
        self._records, self._offsets = records, itertools.count()
        self._seconds_apart = 1 / rate
        self._at_once = min(_MAX_POLL_RECORDS, math.ceil(rate))
        self._due = time.monotonic()
        self.latest_flags: tuple[Prediction, ...] = ()
        """Replaced as a whole, so any thread may read it."""

    def poll(self, timeout: float) -> Batch:
        time.sleep(min(timeout, max(0.0, self._due - time.monotonic())))
        if time.monotonic() < self._due:
            return EMPTY
        records = list(itertools.islice(self._records, self._at_once))
        self._due += sum(map(is_event, records)) * self._seconds_apart
        values = list(map(msgspec.json.encode, records))
        self.ended = not values
        self._feed.scored.extend(values)
        values += (self._feed.verdicts.popleft() for _ in range(len(self._feed.verdicts)))
        return self._decoder.decode([Record("simulator", next(self._offsets), value) for value in values])

    def send(self, outputs: Outputs) -> None:
        self._feed.published.extend(map(msgspec.json.encode, outputs.predictions))
        flags = (prediction for prediction in outputs.predictions if prediction.flag)
        self.latest_flags = (*self.latest_flags, *flags)[-_FLAGS_KEPT:]


def _taken(values: deque[bytes]) -> list[Record]:
    return [Record("simulator", 0, values.popleft()) for _ in range(len(values))]
