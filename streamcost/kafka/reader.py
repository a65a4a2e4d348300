"""Reads given partitions from given offsets, and knows how far it has come."""

import logging
import math
import time
from collections.abc import Collection, Mapping

from streamcost.config import Config
from streamcost.events.records import Record
from streamcost.kafka.backlog import Backlog
from streamcost.kafka.client import BrokerAwayError, Client, Consumer, OutOfRangeError, Partition
from streamcost.kafka.gaps import Bridge
from streamcost.kafka.survey import Survey

log = logging.getLogger(__name__)

RECORDS_PER_FETCH = 1_000
HELD_BYTES = 2_000_000
"""A partition that is this far ahead of the others is paused."""


class Reader:
    def __init__(self, client: Client, survey: Survey, config: Config, bridge: Bridge) -> None:
        self._client, self._survey, self._bridge = client, survey, bridge
        self._backlog = Backlog(config)
        self._consumer: Consumer | None = None
        self._fetched: dict[Partition, int] = {}
        self._joining: set[Partition] = set()
        self._joining_since = -math.inf
        self._paused: set[Partition] = set()
        self._extent = survey.extent

    def add(self, offsets: Mapping[Partition, int]) -> None:
        self._fetched.update(offsets)
        self._joining.update(offsets)
        # An offset past the end is a gap only if the end was looked up after the offset was reached.
        if any(offset > self._survey.extent.ends.get(p, -1) for p, offset in offsets.items()):
            self._joining_since = time.monotonic()

    def remove(self, partitions: Collection[Partition]) -> None:
        if self._consumer is not None and (assigned := set(partitions) - self._joining):
            self._consumer.remove(assigned)
        for partition in partitions:
            del self._fetched[partition]
            self._backlog.forget(partition)
            self._joining.discard(partition)
            self._paused.discard(partition)

    def positions(self) -> dict[Partition, int]:
        """The offset after the last record that `poll` gave."""
        return self._fetched | {partition: held[0].offset for partition, held in self._backlog.held.items()}

    def lag(self) -> dict[Partition, int]:
        ends = self._survey.extent.ends
        return {p: max(0, ends.get(p, 0) - offset) for p, offset in self.positions().items()}

    def labels_behind(self) -> bool:
        """While the brokers are away, nobody knows."""
        lags = [lag for partition, lag in self.lag().items() if self._backlog.is_labels(partition)]
        return bool(lags) and (any(lags) or not self._survey.reachable())

    def poll(self, timeout: float) -> list[Record]:
        try:
            self._assign()
            if self._consumer is None:
                self._survey.wait(timeout)
                return []
            self._fetch(self._consumer, timeout)
        except BrokerAwayError:
            time.sleep(timeout)
            return []
        except OutOfRangeError:
            log.warning("Kafka does not have the next offset; looking for the gap")
            self.close()
            return []

        # When one broker of several is away, the others' partitions must not wait for its own.
        ends = self._extent.ends if self._survey.reachable() else {}
        records = self._backlog.release([p for p, offset in self._fetched.items() if offset < ends.get(p, 0)])
        self._pause_those_ahead(self._consumer)
        return records

    def close(self) -> None:
        """Drop the connection. Another poll would make a new one."""
        if self._consumer is not None:
            self._consumer.close()
        self._consumer, self._joining, self._paused = None, set(self._fetched), set()
        self._joining_since = time.monotonic()

    def _assign(self) -> None:
        extent = self._survey.extent
        if not self._joining or extent.taken_at <= self._joining_since or not self._survey.reachable():
            return
        known = {p: self._fetched[p] for p in self._joining if p in extent.ends}
        offsets = self._bridge(known, extent)
        self._consumer = self._consumer or self._client.consumer()
        self._consumer.add(offsets)
        self._fetched.update(offsets)
        self._joining -= offsets.keys()

    def _fetch(self, consumer: Consumer, timeout: float) -> None:
        for partition, records in consumer.poll(timeout, RECORDS_PER_FETCH).items():
            self._backlog.add(partition, records)
            self._fetched[partition] = records[-1].offset + 1
        if self._extent is not self._survey.extent:
            self._extent = self._survey.extent
            # A partition may end in offsets that hold no record, such as a transaction's marker.
            for partition, offset in self._fetched.items():
                if offset < self._extent.ends.get(partition, 0) and partition not in self._joining:
                    self._fetched[partition] = max(offset, consumer.position(partition) or 0)

    def _pause_those_ahead(self, consumer: Consumer) -> None:
        held = self._backlog.held
        for partition in self._paused - held.keys():
            consumer.resume(partition)
            self._paused.remove(partition)
        for partition in held.keys() - self._paused - self._joining:
            if (
                sum(100 + len(r.value) if type(r.value) is bytes else 100 for r in held[partition])
                > HELD_BYTES
            ):
                consumer.pause(partition)
                self._paused.add(partition)
