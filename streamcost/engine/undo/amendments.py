"""Amendments: what `undo` and `forget` ask to have taken out of the past. Part of the state format.

Each has a `number`, which rises from one to the next. Its `ends` are the offsets of the input partitions
when it was made, by which a worker that reads a record again can tell whether that was meant.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from streamcost.events.features import Bag, Floats, Hashes, Indices, Keys, Mask, key_of, mixed_wide
from streamcost.history.sightings import entities_in
from streamcost.history.table import Rows, has_pairs
from streamcost.model.lessons import Lessons

_DIGEST_SEED = np.uint64(0x5EED)


class _Amendment(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    number: int = 0
    ends: dict[str, int] = {}

    def came_before(self, sources: Iterable[str], offsets: Indices) -> Mask:
        """Mask of the records that were already in Kafka when the amendment was made."""
        return np.asarray(offsets < np.array([self.ends.get(source, 0) for source in sources], np.int64))


class Undo(_Amendment, frozen=True):
    """A request to take back the labels that came from `since` up to, but not at, `until`."""

    since: float
    until: float = math.inf
    source: str | None = None
    sources_within: list[str] = []
    """Where `source` is a topic: the sources on it that have names of their own."""

    @property
    def sources(self) -> list[str]:
        """The names of the sources that the undo is for; none if it is for all."""
        return [] if self.source is None else [self.source, *self.sources_within]

    def covers(self, heard: Floats, origins: Keys) -> Mask:
        of_source = np.isin(origins, list(map(key_of, self.sources))) if self.sources else origins != 0
        return np.asarray(of_source & (self.since <= heard) & (heard < self.until))

    def strikes(self, lessons: Lessons) -> Mask:
        return self.covers(lessons.rows["heard"], lessons.rows["origin"])


class Erasure(_Amendment, frozen=True):
    """A request to erase some entities and events. Their hashes must go, so it holds digests of those."""

    digests: list[int]
    numbers: list[int] = []
    """The digests of the values that are stored as numbers, each with its field's key."""

    def names(self, hashes: NDArray[Any]) -> Mask:
        """Mask of the hashes that the erasure names."""
        return np.isin(digests_of(hashes), np.array(self.digests, np.uint64))

    def names_numbers(self, fields: Keys, values: NDArray[np.float32]) -> Mask:
        hashes = fields.astype(np.uint64) << 32 | values.view(np.uint32)
        return np.isin(digests_of(hashes), np.array(self.numbers, np.uint64))

    def names_entities(self, rows: Rows) -> Mask:
        """Mask of the history's rows for a named entity, or for a pair that one is in."""
        entities, firsts = rows["entity"], rows["first_member" if has_pairs(rows) else "entity"]
        return np.asarray((entities != 0) & (self.names(firsts) | self.names(entities ^ firsts)))

    def concerns(
        self, events: Hashes, traces: Sequence[bytes | bytearray], categories: Bag, numbers: Bag
    ) -> Mask:
        """Mask of the events with a named id, entity, category or number. See `event_hashes`."""
        concerned = self.names(events)
        concerned[
            categories.rows[self.names(categories.keys.astype(np.uint64) << 32 | categories.values)]
        ] = 1
        if self.numbers:
            concerned[numbers.rows[self.names_numbers(numbers.keys, numbers.values)]] = True
        rows, entities = entities_in(traces)
        concerned[rows[self.names(entities)]] = True
        return concerned

    def strikes(self, lessons: Lessons) -> Mask:
        features = lessons.features
        return self.concerns(lessons.rows["event"], lessons.traces, features.categories, features.numbers)


Amendment = Undo | Erasure


class Removal(msgspec.Struct):
    """What an undo or an erasure takes out of one engine."""

    labels: int = 0
    positives: int = 0
    """The positives among those labels."""
    bookings: int = 0
    reports: int = 0
    """The reports that are taken out of the history."""
    lessons: int = 0
    events: int = 0
    entities: int = 0
    segments: int = 0
    """The values of `ledger.by` that lose their totals."""


def digests_of(hashes: NDArray[Any]) -> Hashes:
    return mixed_wide(hashes.astype(np.uint64), _DIGEST_SEED)


def event_hashes(keys: Iterable[str]) -> Hashes:
    return np.array([xxh3_64_intdigest(key.encode(errors="replace")) for key in keys], np.uint64)
