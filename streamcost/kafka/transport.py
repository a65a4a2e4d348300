"""Kafka as a daemon's transport."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamcost.config import Config
from streamcost.events.records import DeadLetter, Prediction, Record
from streamcost.kafka.client import Commit, Message, Partition, client_for, kafka_settings
from streamcost.kafka.gaps import across_accepted_gaps
from streamcost.kafka.reader import Reader
from streamcost.kafka.survey import STALE_AFTER, UNKNOWN, survey_of
from streamcost.kafka.writer import Writer
from streamcost.transport import Transport

log = logging.getLogger(__name__)

COMPLAIN_EVERY = 60.0
CLOSE_SECONDS = 10.0

_encode = msgspec.json.Encoder().encode


class KafkaLink(Transport):
    """Reads the partitions that are added to its reader, and writes the outputs."""

    def __init__(self, config: Config) -> None:
        self.settings = kafka_settings(config)
        self.client = client_for(config)
        self.survey = survey_of(self.client, config)
        self.reader = Reader(self.client, self.survey, config, across_accepted_gaps)
        self.writer = Writer(self.client)
        self._last_room = time.monotonic()
        self._next_complaint = time.monotonic() + STALE_AFTER
        self._complained = False

    def poll(self, timeout: float) -> list[Record]:
        self._report_outage()
        self.labels_behind = self.reader.labels_behind()
        if self.survey.extent is UNKNOWN:
            self.survey.wait(timeout)
            return []
        if not self.writer.has_room(timeout):
            return []
        self._last_room = time.monotonic()
        return self.reader.poll(timeout)

    def send(self, predictions: Sequence[Prediction], dead_letters: Sequence[DeadLetter]) -> None:
        topic = self.settings.predictions
        self.writer.send(Message(topic, str(p.id).encode(), _encode(p)) for p in predictions)
        topic = self.settings.dead_letters
        self.writer.send(Message(topic, letter.source.encode(), _encode(letter)) for letter in dead_letters)

    def flush(self, timeout: float) -> bool:
        self._report_outage()
        return self.survey.extent is UNKNOWN or self.writer.flush(timeout)

    def obstacle(self) -> str | None:
        if not self.survey.reachable():
            return "Kafka is away"
        return "Kafka takes no output" if time.monotonic() - self._last_room > STALE_AFTER else None

    def lag(self) -> dict[tuple[str, int], int]:
        return {(topic, number): lag for (topic, number), lag in self.reader.lag().items()}

    def close(self) -> None:
        """Either library can hang while closing. Nothing is at stake by then, so it is left behind."""
        closing = threading.Thread(target=self._disconnect, name="closing", daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)

    def _disconnect(self) -> None:
        self.survey.close()
        self.writer.close()
        self.reader.close()

    def _report_outage(self) -> None:
        if self.survey.reachable():
            if self._complained:
                log.info("Kafka answers again")
            self._complained, self._next_complaint = False, 0.0
        elif time.monotonic() > self._next_complaint:
            log.warning("%s; waiting", self.survey.why_unreachable())
            self._complained, self._next_complaint = True, time.monotonic() + COMPLAIN_EVERY


class KafkaTransport(KafkaLink):
    """Reads every partition. The checkpoint holds the positions, and Kafka's offsets only mirror them."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._saved: Mapping[str, Any] = {}
        self._extent = UNKNOWN

    def start(self, positions: Mapping[str, Any]) -> None:
        self._saved = positions

    def poll(self, timeout: float) -> list[Record]:
        if (extent := self.survey.extent) is not self._extent:
            self._extent = extent
            if new := extent.ends.keys() - self.reader.positions().keys():
                self.reader.add({partition: self._first_offset(partition) for partition in sorted(new)})
                return []  # The daemon saves where they begin before anything is read.
        return super().poll(timeout)

    def obstacle(self) -> str | None:
        return super().obstacle() or ("starting" if self._extent is UNKNOWN else None)

    def _first_offset(self, partition: Partition) -> int:
        if str(partition) in self._saved:
            return int(self._saved[str(partition)])
        if str(Partition(partition.topic, 0)) in self._saved:  # It was added while we were not running.
            return self.survey.extent.beginnings[partition]
        return self.survey.start_of(partition)

    def positions(self) -> dict[str, Any]:
        return {str(partition): offset for partition, offset in self.reader.positions().items()}

    def commit(self) -> None:
        if positions := self.reader.positions():
            self.survey.commit({partition: Commit(offset) for partition, offset in positions.items()})
