"""Puts a backlog into the order in which it happened.

Partitions are fetched a megabyte at a time. Left in that order, one partition would move the clock days
past the others, and a small topic of labels would be read long before the events that it is about.
"""

import heapq
import math
from bisect import bisect_right
from collections.abc import Collection, Iterable

from streamcost.config import Config
from streamcost.events.decoder import Decoder
from streamcost.events.parse import BadRecord
from streamcost.events.records import Record
from streamcost.kafka.clients.base import TopicPartition


class Backlog:
    def __init__(self, config: Config) -> None:
        self.held: dict[TopicPartition, list[Record]] = {}
        self._sources = {source.topic: source for source in config.labels.sources}
        self._decoder = Decoder(config)
        self._reached: dict[TopicPartition, float] = {}
        self._last_event: Record | None = None

    def is_labels(self, partition: TopicPartition) -> bool:
        return partition.topic in self._sources

    def add(self, partition: TopicPartition, records: list[Record]) -> None:
        if source := self._sources.get(partition.topic):
            for record in records:
                record.labels = source
        self._reached[partition] = _written(records[-1])
        self.held.setdefault(partition, []).extend(records)

    def forget(self, partition: TopicPartition) -> None:
        self.held.pop(partition, None)
        self._reached.pop(partition, None)

    def release(self, unfetched: Collection[TopicPartition]) -> list[Record]:
        """What may go on, given the partitions that have more to fetch. Events never wait for labels."""
        reached = {p: self._reached.get(p, -math.inf) for p in unfetched if not self.is_labels(p)}
        horizon = min(reached.values(), default=math.inf)
        runs = []
        for partition in [p for p in self.held if not self.is_labels(p)]:
            held = self.held[partition]
            whole = self._reached[partition] <= horizon
            runs.append(
                self._take(partition, len(held) if whole else bisect_right(held, horizon, key=_written))
            )
        events = _merged(runs)
        if events:
            self._last_event = events[-1]
        runs = [events]
        for partition in [p for p in self.held if self.is_labels(p)]:
            held = self.held[partition]
            runs.append(self._take(partition, self._count_due(held) if reached else len(held)))
        return _merged(runs)

    def _count_due(self, labels: list[Record]) -> int:
        """Labels are due once the events have passed them: by their own times, or else by Kafka's."""
        if self._last_event is None:
            return 0
        now = self._own_time(self._last_event)
        for count, label in enumerate(labels):
            time = None if now is None else self._own_time(label)
            if _written(label) > _written(self._last_event) if now is None or time is None else time > now:
                return count
        return len(labels)

    def _own_time(self, record: Record) -> float | None:
        try:
            return self._decoder.decode(Record(record.source, 0, record.value, labels=record.labels), 0).time
        except BadRecord:
            return None

    def _take(self, partition: TopicPartition, count: int) -> list[Record]:
        held = self.held.pop(partition)
        if count < len(held):
            self.held[partition] = held[count:]
        return held[:count]


def _written(record: Record) -> float:
    return record.timestamp or 0.0


def _merged(runs: Iterable[list[Record]]) -> list[Record]:
    runs = list(filter(None, runs))
    return runs[0] if len(runs) == 1 else list(heapq.merge(*runs, key=_written))
