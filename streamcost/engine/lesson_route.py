"""Where lessons go once they have passed the gate."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamcost.engine.settlement import Settlement
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot


class LessonRoute(Protocol):
    def ids(self, settlement: Settlement) -> NDArray[np.uint64]:
        """An id for each event's lesson. It seeds the random draws, the gate's among them."""

    def add(self, partition: int, lessons: Lessons) -> None: ...

    def take_due(self) -> Lessons | None:
        """What the model is to learn at the end of a step."""

    def snapshot(self) -> Snapshot:
        """Its entries in the engine's snapshot."""


class DirectRoute:
    """Straight to the engine's own model, at the end of the step."""

    def __init__(self, saved: Snapshot | None) -> None:
        self._pending = [Lessons.from_bytes(saved["lessons"])] if saved and saved["lessons"] else []

    def ids(self, settlement: Settlement) -> NDArray[np.uint64]:
        return np.asarray(settlement.scored["latest_record"])

    def add(self, partition: int, lessons: Lessons) -> None:
        self._pending.append(lessons)

    def take_due(self) -> Lessons | None:
        """In the order of their records, whichever way the step was cut into polls."""
        if not self._pending:
            return None
        lessons, self._pending = Lessons.concatenate(self._pending), []
        ids = lessons.rows["id"]
        return lessons if (ids[:-1] <= ids[1:]).all() else lessons.take(np.argsort(ids, kind="stable"))

    def snapshot(self) -> Snapshot:
        return {"lessons": Lessons.concatenate(self._pending).to_bytes() if self._pending else None}
