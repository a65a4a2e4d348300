"""Walks sightings past their entities in order, and tells what each found just before it.

An entity takes the same steps in the same order however the stream is cut, so even its rounding is the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats, Hashes, Indices
from streamcost.history.sightings import EVENT, LOOK, Sightings
from streamcost.history.table import Rows

Numbers = NDArray[Any]


@dataclass(frozen=True)
class Visits:
    """The visits of a batch: one for each entity of each sighting, sorted by entity and then by record."""

    rows: Indices
    """Each visit's row in the sightings."""
    kinds: Indices
    """Each visit's index into the plan's kinds."""
    what: NDArray[np.int8]
    """What each visit is: the same as its sighting, or a LOOK at a kind that is only read."""
    entities: Indices
    """Each visit's index into the distinct entities."""
    turns: Indices
    """For each visit, how many visits to the same entity come before it."""
    starts: Indices
    """For each distinct entity, its first visit."""
    hashes: Hashes
    """The hashes of the distinct entities."""

    @classmethod
    def of(cls, sightings: Sightings, only_read: int) -> "Visits":
        hashes = sightings.entities.ravel()
        order = hashes.argsort(kind="stable")[len(hashes) - np.count_nonzero(hashes) :]
        hashes, is_first = hashes[order], np.empty(len(order), bool)
        is_first[:1], is_first[1:] = True, hashes[1:] != hashes[:-1]
        entities, (starts,) = is_first.cumsum() - 1, is_first.nonzero()
        rows, kinds = np.divmod(order, sightings.entities.shape[1])
        what, turns = sightings.what[rows], np.arange(len(order)) - starts[entities]
        if only_read:
            what[kinds < only_read] = LOOK
        return cls(rows, kinds, what, entities, turns, starts, hashes[starts])

    @property
    def are_distinct(self) -> bool:
        """Whether no entity is visited twice, as with a single event."""
        return len(self.starts) == len(self.rows)

    @cached_property
    def ends(self) -> Indices:
        """For each distinct entity, its last visit."""
        return self.starts if self.are_distinct else np.append(self.starts[1:], len(self.rows)) - 1

    @cached_property
    def _strides(self) -> list[tuple[int, Indices]]:
        """Each power of two, with the visits that have so many to the same entity before them."""
        strides, shift = [], 1
        while len(later := np.flatnonzero(self.turns >= shift)):
            strides.append((shift, later))
            shift *= 2
        return strides

    def running(self, pick: np.ufunc, initial: Numbers, values: Numbers) -> tuple[Numbers, Numbers]:
        """Each entity's running minimum or maximum, before and after each visit."""
        if self.are_distinct:
            return initial.copy(), pick(initial, values)
        after = pick(initial[self.entities], values)
        for shift, later in self._strides:
            after[later] = pick(after[later], after[later - shift])
        before = np.empty_like(after)
        before[1:], before[self.starts] = after[:-1], initial
        return before, after

    def spread(self, values: Numbers, sightings: Sightings) -> Numbers:
        """Arrange the visits' values by sighting and kind, with NaN where there is no entity."""
        spread = np.empty((*sightings.entities.shape, *values.shape[1:]), values.dtype)
        if len(values) < sightings.entities.size:
            spread.fill(np.nan)
        spread[self.rows, self.kinds] = values
        return spread


class Clock(NamedTuple):
    """For each visit: its time, and the times of its entity's events."""

    times: Floats
    first: Floats
    last: Floats
    """The latest time of the entity's events, with this visit. `first` is the earliest."""
    gaps: Floats
    """The seconds since the entity's latest event before it; 0 if there is none."""
    since_last: Floats
    """As in `Past`, and so by sighting and kind."""


class Aggregate(Protocol):
    """Something that each entity keeps in a column of its row, such as decaying sums or its last places."""

    column: str
    """The column's name in `row_dtype`."""
    parts: list[list[Any]]
    """A description of each entry, by which stored rows are fitted to a changed config. A new one is 0."""

    def scan(self, sightings: Sightings, visits: Visits, clock: Clock, rows: Rows) -> Numbers:
        """Update the column of the distinct entities' rows in place. Returns what each visit found."""


@dataclass(frozen=True)
class Past:
    """What was known of each entity just before a sighting, by sighting and kind. NaN for no entity."""

    found: dict[str, Numbers]
    """What each aggregate gave, by its column."""
    since_last: Floats
    since_first: Floats
    """The seconds since the entity's first event. Like `since_last`, infinite for a new entity."""
    answers: Floats
    """By sighting, the answer to each of the plan's queries."""

    def take(self, rows: Indices) -> "Past":
        found = {column: numbers.take(rows, 0) for column, numbers in self.found.items()}
        return Past(
            found, *(each.take(rows, 0) for each in (self.since_last, self.since_first, self.answers))
        )


def scan(aggregates: Sequence[Aggregate], sightings: Sightings, visits: Visits, rows: Rows) -> Past:
    """Apply the sightings to `rows`, the distinct entities' rows, in place. Returns each sighting's past."""
    times, is_event = sightings.times[visits.rows], visits.what == EVENT
    last_before, last = visits.running(np.maximum, rows["last"], np.where(is_event, times, -np.inf))
    first_before, first = visits.running(np.minimum, rows["first"], np.where(is_event, times, np.inf))
    away = np.maximum(times - last_before, 0)
    since_last = visits.spread(away, sightings)
    is_known = last_before > -np.inf
    since_first = visits.spread(np.where(is_known, np.maximum(times - first_before, 0), np.inf), sightings)
    clock = Clock(times, first, last, np.where(is_known, away, 0), since_last)
    found = {
        each.column: visits.spread(each.scan(sightings, visits, clock, rows), sightings)
        for each in aggregates
    }
    rows["first"], rows["last"] = first[visits.ends], last[visits.ends]
    return Past(found, since_last, since_first, np.empty((len(sightings), 0)))
