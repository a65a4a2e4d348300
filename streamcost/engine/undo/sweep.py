"""A sweep: one erasure on its way through the stores, each of which erases its own part."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np

from streamcost.engine.decide.answers import Answer, value_hashes
from streamcost.engine.labels.waiting import Label, WaitingEvents
from streamcost.engine.undo.amendments import Erasure, Removal, event_hashes
from streamcost.events.features import Features, Mask
from streamcost.model.lessons import Lessons

_NO_ID = int(event_hashes([""])[0])
"""The hash that all events without an id share."""


Page = TypeVar("Page")
Pause = Callable[[float], None]
"""Lets others use the engine in the middle of a long job, for about so many seconds or for one turn."""


def no_pause(seconds: float) -> None:
    """The `Pause` of an engine that nobody else uses."""


def paced(pages: Iterable[Page], pause: Pause) -> Iterator[Page]:
    """The pages of a store, with a pause after the work on each. The store may change meanwhile."""
    for page in pages:
        yield page
        pause(0)


class Sweep:
    """Tells a store what to erase, and counts it in `removal`. In a preview, the stores erase nothing.

    Stores that keep no fields know an event only by its id, so they come after those that do.
    """

    def __init__(self, erasure: Erasure, pause: Pause = no_pause, *, is_preview: bool) -> None:
        self.pause = pause
        self.erasure, self.is_preview, self.removal = erasure, is_preview, Removal()
        self._events: set[int] = set()
        """The hashes of the ids of the events that have been found."""
        self._taught: set[int] = set()
        """The same hashes for the lessons found, whose events in a group may be another worker's."""

    def paced(self, pages: Iterable[Page]) -> Iterator[Page]:
        return paced(pages, self.pause)

    def find_events(
        self, events: WaitingEvents, features: Features | None = None, *, by_id_too: bool = False
    ) -> Mask:
        """Mask of the events with a named id or value, and with `by_id_too` of those found before.

        `features` are those of trimmed events.
        """
        features, hashes = features or events.features(), event_hashes(events.keys)
        found = self.erasure.concerns(hashes, events.traces(), features.categories, features.numbers)
        if by_id_too:
            found |= self.has_found(events.keys)
        self._events.update(hashes[found].tolist())
        self.removal.events = len(self._events)
        return found

    def note_found(self, keys: Iterable[str]) -> None:
        """Count these events as found."""
        self._events.update(event_hashes(keys).tolist())

    def find_answers(self, answers: Sequence[Answer]) -> Mask:
        """Mask of the answers that are for a named event, or that quote a named value.

        A value counts in a reason, even masked, and in a copied field.
        """
        rows, pairs, names = [], list[tuple[str, object]](), self.erasure.names
        for row, prediction in enumerate(answer.prediction for answer in answers):
            shown = [*((c.field, c.value) for c in prediction.causes), *(prediction.fields or {}).items()]
            rows += [row] * len(shown)
            pairs += shown
        concerned = names(event_hashes(answer.key for answer in answers))
        concerned[np.array(rows, np.int64)[names(value_hashes(pairs))]] = True
        masked_rows = np.repeat(np.arange(len(answers)), [len(answer.masked_values) for answer in answers])
        masked = np.array([value for answer in answers for value in answer.masked_values], np.uint64)
        concerned[masked_rows[names(masked)]] = True
        return concerned

    def find_labels(self, labels: Sequence[Label]) -> list[Label]:
        """The labels whose event's id is named."""
        named = list(
            itertools.compress(labels, self.erasure.names(event_hashes(each.key for each in labels)))
        )
        self.removal.labels += len(named)
        return named

    def lessons_to_discard(self, lessons: Lessons) -> Mask:
        """Mask of the lessons with a named id or value. In a preview they are only counted."""
        found = self.erasure.strikes(lessons)
        self.removal.lessons += int(np.count_nonzero(found))
        self._taught.update(set(lessons.rows["event"][found].tolist()) - {_NO_ID})
        return found & (not self.is_preview)

    def has_found(self, keys: Iterable[str]) -> Mask:
        """Mask of the events that have been found so far, as waiting events or as lessons."""
        hashes = event_hashes(keys).tolist()
        return np.array([each in self._taught or each in self._events for each in hashes], bool)


class Erasable(Protocol):
    """Anything that stores something about single events or entities."""

    def erase(self, sweep: Sweep) -> None: ...
