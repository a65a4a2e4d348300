"""Where lessons go once they have passed the gate."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamcost.engine.gate import Passed, in_order
from streamcost.engine.settlement import Settlement
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot


class LessonRoute(Protocol):
    def ids(self, settlement: Settlement) -> NDArray[np.uint64]:
        """An id for each event's lesson. It seeds the random draws, the gate's among them."""

    def add(self, partition: int, passed: Passed) -> None: ...

    def take_due(self) -> Lessons | None:
        """What the model is to learn at the end of a step."""

    def snapshot(self) -> Snapshot:
        """Its entries in the engine's snapshot."""


class DirectRoute:
    """Straight to the engine's own model, at the end of the step."""

    def __init__(self, saved: Snapshot | None) -> None:
        self._pending: list[Passed] = []
        if saved and saved["lessons"]:
            lessons = Lessons.from_bytes(saved["lessons"])
            self._pending.append(Passed(lessons, lessons.rows["id"]))

    def ids(self, settlement: Settlement) -> NDArray[np.uint64]:
        return np.asarray(settlement.scored["latest_record"])

    def add(self, partition: int, passed: Passed) -> None:
        self._pending.append(passed)

    def take_due(self) -> Lessons | None:
        pending, self._pending = self._pending, []
        return in_order(pending).lessons if pending else None

    def snapshot(self) -> Snapshot:
        return {"lessons": in_order(self._pending).lessons.to_bytes() if self._pending else None}
