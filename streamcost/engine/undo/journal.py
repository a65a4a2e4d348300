"""The journal: events whose wait is over, kept for as long as an undo can reach their labels."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from streamcost.engine.labels.change import questions_of
from streamcost.engine.labels.scored import NO_SOURCE
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.features import Floats
from streamcost.model.saved import Saved

MOST_EVENTS = 10_000_000


class Page(NamedTuple):
    """Events of one partition whose waits ended together."""

    id: int
    partition: int
    events: WaitingEvents


class JournalStore(Protocol):
    """The storage of the journal's pages. Writes are durable at the next checkpoint."""

    def add(self, partition: int, events: WaitingEvents, last_heard: float) -> None: ...
    def pages(self) -> Iterator[Page]: ...
    def replace(self, page: Page) -> None: ...

    def drop(self, heard_before: float, most_events: int) -> float:
        """Drop the old pages, and any beyond `most_events`. Returns when their last label was heard."""


class Journal(Saved):
    """Keeps the labelled events whose wait has ended, for `span` seconds after their labels came."""

    SAVED = ("lost_until",)

    def __init__(self, store: JournalStore, span: float) -> None:
        self.store, self._span = store, span
        self.lost_until = -math.inf
        """The arrival time of the latest label that an undo can no longer reach."""

    def keep(self, partition: int, events: WaitingEvents, now: float | None) -> None:
        if now is None or not (labelled := ~np.isnan(heard := _last_heard(events))).any():
            return
        horizon = now - self._span if self._span else math.inf
        if (kept := labelled & (heard >= horizon)).any():
            self.store.add(partition, events.where(kept).trimmed(), float(heard[kept].max()))
        lost = float(heard[labelled & ~kept].max(initial=-math.inf))
        self.lost_until = max(self.lost_until, lost, self.store.drop(horizon, MOST_EVENTS))

    def erase(self, sweep: Sweep) -> None:
        for page in sweep.paced(self.store.pages()):
            if (gone := sweep.find_events(page.events, by_id_too=True)).any() and not sweep.is_preview:
                self.store.replace(page._replace(events=page.events.where(~gone)))


def _last_heard(events: WaitingEvents) -> Floats:
    """When the latest label of each event came; NaN if none did, or it has no time."""
    (questions, owners), heard = questions_of(events), np.full(len(events), math.nan)
    is_labelled = questions.rows["origin"] != NO_SOURCE
    np.fmax.at(heard, owners[is_labelled], questions.rows["heard"][is_labelled])
    return heard
