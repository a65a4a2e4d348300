"""Decodes fetched records, and puts a backlog of them into the order in which it happened.

Partitions are fetched a megabyte at a time. Left in that order, one partition would move the watermark days
past the others, and a small topic of labels would be read long before the events that it is about.
"""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np

from streamcost.config import Config
from streamcost.engine.watermark import DAY
from streamcost.events.batch import EMPTY, Batch
from streamcost.events.decoder import Decoder
from streamcost.events.features import Floats
from streamcost.events.records import Record
from streamcost.kafka.clients.base import TopicPartition

if TYPE_CHECKING:
    from streamcost.schemas.unpacker import Unpacker

Fetched = Mapping[TopicPartition, list[Record]]
Released = TypeVar("Released", covariant=True)

MOST_RELEASED = 1_000
"""The most events of one partition that are released at a time."""
LABELS_PATIENCE = 1.0
"""The longest that events are held for labels which are in Kafka, but have yet to be fetched."""
ENOUGH_BYTES = 1_000_000
"""How much of one partition is buffered ahead of the others. At twice that, it is paused."""
SCHEMA_SECONDS = 0.05
"""How long one poll waits for the schema registry."""
_RECORD_OVERHEAD_BYTES = 100


class Buffer(Protocol[Released]):
    """Holds the records that a `Reader` has fetched until they may be released to its caller."""

    has_more: bool
    """Whether the next release will give records without any fetch."""

    is_stalled: bool
    """True while the buffer takes no more records. Each `add` of nothing then retries the stalled work."""

    def add(self, fetched: Fetched) -> None: ...

    def release(self, unfetched: Collection[TopicPartition]) -> Released:
        """Take the records that may be processed now, given the partitions that have more to fetch."""

    def nothing(self) -> Released: ...

    def first_offsets(self) -> dict[TopicPartition, int]:
        """The offset of the first record held back, for each partition."""

    def bytes_held(self, partition: TopicPartition) -> int:
        """The approximate size of a partition's held records."""

    def forget(self, partition: TopicPartition) -> None: ...


class _Clock(NamedTuple):
    """The time that the stream has surely reached at each event, by event time and by Kafka's timestamps."""

    own: Floats
    written: Floats


class Backlog:
    """The buffer that merges partitions by time. A label is held until the events have reached its time."""

    def __init__(self, config: Config) -> None:
        self._label_sources = {s.topic: s for s in config.labels.sources if s.topic in config.label_topics}
        self._wait = config.labels.wait
        self._decoder = Decoder(config)
        self._unpacker = unpacker_for(config)
        self._undecoded: dict[TopicPartition, list[Record]] = {}
        """Records that wait for a schema. Nothing is released meanwhile, so an outage keeps the order."""
        self.is_stalled = False
        self._held: dict[TopicPartition, Batch] = {}
        self._records: dict[TopicPartition, list[Record]] = {}
        """The records that `_held` was decoded from, in case the config changes."""
        self._bytes: Counter[TopicPartition] = Counter()
        self._reached: dict[TopicPartition, float] = {}
        self._awaited_since: dict[TopicPartition, float] = {}
        self.most_released, self.has_more = MOST_RELEASED, False
        self._last_event = _Clock(np.array([math.nan]), np.array([math.nan]))
        self._own_time, self._leap_from = -math.inf, math.inf
        self.event_time = -math.inf
        """The time that the released events have reached."""
        self.labels_released_until: dict[TopicPartition, float] = {}
        """For each partition of labels, the event time of the last one released."""
        self.unplaced: set[TopicPartition] = set()
        """The partitions whose labels in the last release could not be put among the events by time."""

    def configure(self, config: Config) -> None:
        self._decoder = Decoder(config)
        if self._unpacker:
            self._unpacker.configure(config)
        again = {
            partition: self._records[partition] + self._undecoded.pop(partition, [])
            for partition in self._held
        }
        self._held, self._records, self._bytes = {}, {}, Counter()
        self.add(again)

    def add(self, fetched: Fetched) -> None:
        if self.is_stalled:  # Labels could not be fetched, so their patience starts afresh.
            self._awaited_since = {}
        self._undecoded |= fetched
        records = chain.from_iterable(self._undecoded.values())
        self.is_stalled = self._unpacker is not None and not self._unpacker.unpack(records, SCHEMA_SECONDS)
        if not self.is_stalled:
            self._decode(self._undecoded)
            self._undecoded = {}

    def obstacle(self) -> str | None:
        is_away = self.is_stalled and self._unpacker and self._unpacker.registry_is_away
        return "the schema registry is away" if is_away else None

    def _decode(self, fetched: Fetched) -> None:
        for partition, records in fetched.items():
            if source := self._label_sources.get(partition.topic):
                for record in records:
                    record.labels = source
        batch, start = self._decoder.decode(list(chain.from_iterable(fetched.values()))), 0
        for partition, records in fetched.items():
            new, start = batch.take(slice(start, start + len(records))), start + len(records)
            self._held[partition] = (
                Batch.concatenate([self._held[partition], new]) if partition in self._held else new
            )
            self._records.setdefault(partition, []).extend(records)
            self._reached[partition] = records[-1].timestamp or 0.0
            sizes = (len(record.value) for record in records if type(record.value) is bytes)
            self._bytes[partition] += sum(sizes) + _RECORD_OVERHEAD_BYTES * len(records)

    def release(self, unfetched: Collection[TopicPartition]) -> Batch:
        self.unplaced, self.has_more = set(), False
        if self.is_stalled or self._awaits_labels(unfetched):
            return self.nothing()
        reached = [self._reached.get(p, -math.inf) for p in unfetched if not self._is_labels(p)]
        events = self._release_events(horizon=min(reached, default=math.inf))
        clock = self._follow_time(events if self._label_sources else EMPTY)
        runs, places, dues = [events], [np.arange(len(events)) + 0.5], [np.zeros(len(events))]
        for partition in [p for p in self._held if self._is_labels(p)]:
            due, times = self._due_times(self._held[partition], clock)
            count = int(due.searchsorted(times[-1], "right")) if reached or self.has_more else len(due)
            if count and self._can_be_placed(self._held[partition]):
                self.labels_released_until[partition] = min(float(due[count - 1]), self.event_time)
            elif count:
                self.unplaced.add(partition)
            if count < len(due):
                self._awaited_since.pop(partition, None)
            runs.append(self._take(partition, count))
            places.append(times[1:].searchsorted(due[:count]).astype(float))
            dues.append(due[:count])
        whole = Batch.concatenate(runs)
        if len(whole) == len(events):
            return events
        return whole.take(np.lexsort((np.concatenate(dues), np.concatenate(places))))

    def is_ahead(self, partition: TopicPartition) -> bool:
        """Whether these labels have been released as far as the events, and the rest are of a later time."""
        return partition in self._held and self._can_be_placed(self._held[partition])

    def nothing(self) -> Batch:
        return Batch.concatenate([])

    def first_offsets(self) -> dict[TopicPartition, int]:
        undecoded = {partition: records[0].offset for partition, records in self._undecoded.items()}
        return undecoded | {partition: int(held.offsets[0]) for partition, held in self._held.items()}

    def bytes_held(self, partition: TopicPartition) -> int:
        return self._bytes[partition]

    def forget(self, partition: TopicPartition) -> None:
        self._undecoded.pop(partition, None)
        self.is_stalled = bool(self._undecoded)
        self._held.pop(partition, None)
        self._records.pop(partition, None)
        self._reached.pop(partition, None)
        self.labels_released_until.pop(partition, None)
        del self._bytes[partition]

    def _is_labels(self, partition: TopicPartition) -> bool:
        return partition.topic in self._label_sources

    def _awaits_labels(self, unfetched: Collection[TopicPartition]) -> bool:
        """Whether to hold the events back because labels have yet to be fetched.

        A client hands over one partition's fetch after another, and a fetch of events can span days. Labels
        that have timed out are not awaited again until they have once been ahead of the events.
        """
        now = time.monotonic()
        self._awaited_since = {p: self._awaited_since.get(p, now) for p in unfetched if self._is_labels(p)}
        return any(
            self._bytes[p] < ENOUGH_BYTES and now - since < LABELS_PATIENCE
            for p, since in self._awaited_since.items()
        )

    def _release_events(self, horizon: float) -> Batch:
        """Take the events whose Kafka timestamps are no later than `horizon`."""
        most = self.most_released
        written = {
            partition: np.maximum.accumulate(_written(held)[: most + 1])
            for partition, held in self._held.items()
            if not self._is_labels(partition)
        }
        crowded_at = min((times[-1] for times in written.values() if len(times) > most), default=math.inf)
        self.has_more = crowded_at <= horizon and crowded_at < math.inf
        runs = []
        for partition, times in written.items():
            until = crowded_at if self._reached[partition] <= horizon else min(crowded_at, horizon)
            runs.append(self._take(partition, int(times[:most].searchsorted(until, "right"))))
        self.has_more |= any(p in self._held and self._reached[p] <= horizon for p in written)
        return _merged(runs)

    def _follow_time(self, events: Batch) -> _Clock:
        """Advance the clock over these events. The result's first entries are for the event before them."""
        usable = np.where(events.usable, events.own_times, math.nan)
        own = np.append(self._last_event.own, usable)
        written = np.append(self._last_event.written, _written(events))
        self._last_event = _Clock(np.append(math.nan, own[~np.isnan(own)])[-1:], written[-1:])
        # It takes two events to move time on, or one dated 2999 would release every label.
        own = np.fromiter(self._believed(np.minimum(own[:-1], own[1:]).tolist()), float)
        clock = _Clock(own, np.maximum.accumulate(np.fmax(written, -math.inf)))
        self.event_time = float(own[-1] if own[-1] > -math.inf else clock.written[-1])
        return clock

    def _believed(self, times: list[float]) -> Iterator[float]:
        """Yield the latest trusted time, before these times and after each.

        Like the watermark, it accepts a leap ahead only if the leap lasts.
        """
        yield self._own_time
        for claimed in times:
            if claimed - self._wait > self._own_time > -math.inf:
                self._leap_from = min(self._leap_from, claimed)
                if claimed - self._leap_from >= min(self._wait, DAY):
                    self._own_time = claimed
            else:
                self._own_time, self._leap_from = max(self._own_time, claimed), math.inf
            yield self._own_time

    def _due_times(self, labels: Batch, clock: _Clock) -> tuple[Floats, Floats]:
        """When each label is due, and the events' times to compare that with: their own, or else Kafka's."""
        by_own = self._have_own_times(labels)
        times = labels.own_times if by_own else _written(labels)
        # No label is due later than one behind it, so that one dated 2999 holds up nothing.
        due = np.fmax(np.fmin.accumulate(times[::-1])[::-1], -math.inf)
        return np.maximum.accumulate(due), clock.own if by_own else clock.written

    def _have_own_times(self, labels: Batch) -> bool:
        return not (math.isnan(self._last_event.own[0]) or np.isnan(labels.own_times).all())

    def _can_be_placed(self, labels: Batch) -> bool:
        """Whether these labels can be put among the events by time.

        Kafka's timestamps say nothing about history that was loaded long after it happened.
        """
        own, written = self._last_event
        return self._have_own_times(labels) or not abs(written[0] - own[0]) > self._wait

    def _take(self, partition: TopicPartition, count: int) -> Batch:
        held = self._held[partition]
        del self._records[partition][:count]
        if count == len(held):
            del self._held[partition], self._bytes[partition]
            return held
        self._held[partition] = held.take(slice(count, None))
        self._bytes[partition] -= self._bytes[partition] * count // len(held)
        return held.take(slice(count))


class NoBacklog:
    """The buffer that passes a single partition's records straight through, undecoded."""

    has_more = is_stalled = False

    def __init__(self) -> None:
        self._records: list[Record] = []

    def add(self, fetched: Fetched) -> None:
        self._records += chain.from_iterable(fetched.values())

    def release(self, unfetched: Collection[TopicPartition]) -> list[Record]:
        records, self._records = self._records, []
        return records

    def nothing(self) -> list[Record]:
        return []

    def first_offsets(self) -> dict[TopicPartition, int]:
        return {}

    def bytes_held(self, partition: TopicPartition) -> int:
        return 0

    def forget(self, partition: TopicPartition) -> None:
        pass


def unpacker_for(config: Config) -> "Unpacker | None":
    if config.input.schema_registry is None:
        return None
    from streamcost.schemas.unpacker import Unpacker  # Only those who use a registry pay for the import.

    return Unpacker(config)


def _written(batch: Batch) -> Floats:
    return np.fmax(batch.timestamps, 0)


def _merged(runs: Sequence[Batch]) -> Batch:
    """Merge runs of records by Kafka's timestamps, as far as that keeps each run in its own order."""
    runs = [run for run in runs if len(run)]
    whole = Batch.concatenate(runs)
    if len(runs) < 2:
        return whole
    reached = np.concatenate([np.maximum.accumulate(_written(run)) for run in runs])
    return whole.take(np.argsort(reached, kind="stable"))
