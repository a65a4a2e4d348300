"""Where lessons go once they have passed the gate, and with whom the history is shared."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamcost.engine.labels.settlement import Teaching
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.features import Mask
from streamcost.history.sightings import Sightings
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot

_MOST_PARTS = 12
"""The most pending parts before they are joined. Joining a hundred would lengthen the pause after a step."""


class LessonRoute(Protocol):
    """The way from the gate to the trainer: direct in a daemon, and through a shared topic in a group."""

    @property
    def is_shared(self) -> bool:
        """True if other engines may take over this one's events."""

    def ids(self, teaching: Teaching) -> NDArray[np.uint64]:
        """An id for each event's lesson. It seeds the random draws, the gate's among them."""

    def add(self, partition: int, lessons: Lessons) -> None: ...

    def share(self, partition: int, sightings: Sightings) -> Mask:
        """Pass sightings on to other workers. Returns which of them are new to this engine's history."""

    def take_due(self) -> Lessons | None:
        """Hand over the lessons that the model is to learn at the end of a step."""

    def erase(self, sweep: Sweep) -> None:
        """Erase from the lessons that have yet to be learned, since a checkpoint would hold them."""

    def snapshot(self) -> Snapshot:
        """The route's entries in the engine's snapshot."""


class DirectRoute:
    """The route of a single daemon: straight to the engine's own model, at the end of the step."""

    is_shared = False

    def __init__(self, saved: Snapshot | None, *, has_text: bool = False) -> None:
        # A stream of texts draws by its events alone, so that it learns the same from labels inline or apart.
        self._id_field = "ordinal" if has_text else "latest_record"
        self._pending = [Lessons.from_bytes(saved["lessons"])] if saved and saved["lessons"] else []

    def ids(self, teaching: Teaching) -> NDArray[np.uint64]:
        return np.asarray(teaching.events.rows[self._id_field])

    def add(self, partition: int, lessons: Lessons) -> None:
        self._pending.append(lessons)
        if len(self._pending) > _MOST_PARTS:
            self._pending = [Lessons.concatenate(self._pending)]

    def share(self, partition: int, sightings: Sightings) -> Mask:
        return np.ones(len(sightings), bool)

    def take_due(self) -> Lessons | None:
        pending, self._pending = self._pending, []
        return Lessons.in_order(pending) if pending else None

    def erase(self, sweep: Sweep) -> None:
        self._pending = without(self._pending, sweep.lessons_to_discard)

    def snapshot(self) -> Snapshot:
        return {"lessons": Lessons.in_order(self._pending).to_bytes() if self._pending else None}


def without(parts: list[Lessons], which: Callable[[Lessons], Mask]) -> list[Lessons]:
    return [rest for part in parts if len(rest := part.where(~which(part)))]
