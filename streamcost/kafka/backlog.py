"""Decodes fetched records, and puts a backlog of them into the order in which it happened.

Partitions are fetched a megabyte at a time. Left in that order, one partition would move the clock days
past the others, and a small topic of labels would be read long before the events that it is about.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from streamcost.config import Config
from streamcost.events.batch import Batch
from streamcost.events.decoder import Decoder
from streamcost.events.features import Floats
from streamcost.events.records import Record
from streamcost.kafka.clients.base import TopicPartition

Fetched = Mapping[TopicPartition, list[Record]]
Released = TypeVar("Released", covariant=True)

_RECORD_OVERHEAD_BYTES = 100


class Buffer(Protocol[Released]):
    """Stands between a consumer and whoever polls a reader."""

    def add(self, fetched: Fetched) -> None: ...

    def release(self, unfetched: Collection[TopicPartition]) -> Released:
        """What may go on, given the partitions that have more to fetch."""

    def nothing(self) -> Released: ...

    def first_offsets(self) -> dict[TopicPartition, int]:
        """Of the records that are held back."""

    def bytes_held(self, partition: TopicPartition) -> int:
        """At most: what has come since nothing of that partition was held."""

    def forget(self, partition: TopicPartition) -> None: ...


class _Time(NamedTuple):
    own: float
    written: float


class Backlog:
    """The buffer for events and labels. Events never wait for labels."""

    def __init__(self, config: Config) -> None:
        self._label_sources = {source.topic: source for source in config.labels.sources}
        self._decoder = Decoder(config)
        self._held: dict[TopicPartition, Batch] = {}
        self._bytes: Counter[TopicPartition] = Counter()
        self._reached: dict[TopicPartition, float] = {}
        self._last_event: _Time | None = None

    def add(self, fetched: Fetched) -> None:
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
            self._reached[partition] = records[-1].timestamp or 0.0
            sizes = (len(record.value) for record in records if type(record.value) is bytes)
            self._bytes[partition] += sum(sizes) + _RECORD_OVERHEAD_BYTES * len(records)

    def release(self, unfetched: Collection[TopicPartition]) -> Batch:
        reached = [self._reached.get(p, -math.inf) for p in unfetched if not self._is_labels(p)]
        horizon = min(reached, default=math.inf)
        runs = []
        for partition, held in list(self._held.items()):
            if not self._is_labels(partition):
                whole = self._reached[partition] <= horizon
                runs.append(
                    self._take(
                        partition, len(held) if whole else int(_written(held).searchsorted(horizon, "right"))
                    )
                )
        events = _merged(runs)
        if len(events):
            self._last_event = _Time(float(events.own_times[-1]), float(_written(events)[-1]))
        runs = [events]
        for partition, held in list(self._held.items()):
            if self._is_labels(partition):
                runs.append(self._take(partition, self._count_due(held) if reached else len(held)))
        return _merged(runs)

    def nothing(self) -> Batch:
        return Batch.concatenate([])

    def first_offsets(self) -> dict[TopicPartition, int]:
        return {partition: int(held.offsets[0]) for partition, held in self._held.items()}

    def bytes_held(self, partition: TopicPartition) -> int:
        return self._bytes[partition]

    def forget(self, partition: TopicPartition) -> None:
        self._held.pop(partition, None)
        self._reached.pop(partition, None)
        del self._bytes[partition]

    def _is_labels(self, partition: TopicPartition) -> bool:
        return partition.topic in self._label_sources

    def _count_due(self, labels: Batch) -> int:
        """Labels are due once the events have passed them: by their own times, or else by Kafka's."""
        if (last := self._last_event) is None:
            return 0
        untimed = np.isnan(labels.own_times) | math.isnan(last.own)
        ahead = np.where(untimed, _written(labels) > last.written, labels.own_times > last.own)
        return int(ahead.argmax()) if ahead.any() else len(labels)

    def _take(self, partition: TopicPartition, count: int) -> Batch:
        held = self._held[partition]
        if count == len(held):
            del self._held[partition], self._bytes[partition]
            return held
        self._held[partition] = held.take(slice(count, None))
        return held.take(slice(count))


class NoBacklog:
    """The buffer for a single partition whose records are wanted as they are."""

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


def _written(batch: Batch) -> Floats:
    return np.nan_to_num(batch.timestamps)


def _merged(runs: Sequence[Batch]) -> Batch:
    """By Kafka's timestamps, as far as that keeps each run in its own order."""
    runs = [run for run in runs if len(run)]
    whole = Batch.concatenate(runs)
    if len(runs) < 2:
        return whole
    reached = np.concatenate([np.maximum.accumulate(_written(run)) for run in runs])
    return whole.take(np.argsort(reached, kind="stable"))
