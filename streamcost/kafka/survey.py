"""Keeps an eye on the topics from a thread of its own, so that no question to a broker holds up scoring."""

import logging
import math
import re
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamcost.config import Config
from streamcost.config.settings import KafkaSettings
from streamcost.errors import ConfigError
from streamcost.kafka.client import (
    BrokerAwayError,
    Client,
    Commit,
    Inspector,
    Partition,
    kafka_settings,
)
from streamcost.transport import TransportError

log = logging.getLogger(__name__)

INTERVAL = 1.0
STALE_AFTER = 5.0
PATIENCE = 15.0
"""How long a command that is not a daemon waits for the brokers."""


class Extent(NamedTuple):
    """The offsets that each partition held, some time after `taken_at` on the monotonic clock."""

    taken_at: float
    beginnings: dict[Partition, int]
    ends: dict[Partition, int]

    def partitions(self, topic: str) -> list[Partition]:
        return [partition for partition in self.ends if partition.topic == topic]


UNKNOWN = Extent(-math.inf, {}, {})


class Survey:
    def __init__(
        self, client: Client, settings: KafkaSettings, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        self._client, self._settings = client, settings
        self._inputs, self._topics = inputs, [*inputs, *outputs]
        for topic in self._topics:
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or topic in (".", ".."):
                raise ConfigError(f"{topic!r} is not a topic's name: Kafka allows letters, digits and . _ -")
        self.extent = UNKNOWN
        self.sizes: dict[str, int] = {}
        """How many partitions each topic has."""
        self._starts: dict[Partition, int] | None = None
        self._commits: Mapping[Partition, Commit] = {}
        self._committed: Mapping[Partition, Commit] = self._commits
        self._fault: Exception | None = None
        self._trouble = ""
        self._closing = False
        self._wake, self._answered = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="survey", daemon=True)
        self._thread.start()

    def reachable(self) -> bool:
        """Whether the brokers answered lately. Raises what they refused."""
        if self._fault is not None:
            raise self._fault
        return time.monotonic() - self.extent.taken_at < STALE_AFTER

    def wait(self, timeout: float) -> None:
        """Until the next answer."""
        self._answered.wait(timeout)
        self._answered.clear()

    def hurry(self) -> None:
        self._wake.set()

    def insist(self) -> None:
        """Wait for the first answer, but not for long."""
        self.wait(PATIENCE)
        if not self.reachable():
            raise TransportError(self.why_unreachable())

    def why_unreachable(self) -> str:
        brokers = self._settings.brokers
        cause = self._client.complaint or self._trouble or "no answer"
        return f"cannot reach Kafka at {brokers if isinstance(brokers, str) else ', '.join(brokers)}: {cause}"

    def start_of(self, partition: Partition) -> int:
        """Where kafka.start points. A partition that was added since the first answer is new throughout."""
        beginning = self.extent.beginnings[partition]
        return max(beginning, (self._starts or {}).get(partition, beginning))

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        """Soon, and as well as it goes: only lag monitors read these."""
        self._commits = commits
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if time.monotonic() - self.extent.taken_at < STALE_AFTER:
            self._thread.join(2)

    def _run(self) -> None:
        inspector = None
        try:
            while not self._closing:
                try:
                    inspector = inspector or self._client.inspector(self._topics)
                    self._look(inspector)
                    self._client.complaint = ""
                    self._answered.set()
                except BrokerAwayError as error:
                    self._trouble = str(error)
                self._wake.wait(INTERVAL)
                self._wake.clear()
                if inspector is not None:
                    self._commit(inspector)
            if inspector is not None:
                self._commit(inspector)
        except Exception as error:
            self._fault = error
            self._answered.set()
        finally:
            if inspector is not None:
                inspector.close()

    def _look(self, inspector: Inspector) -> None:
        found = {topic: inspector.partitions(topic) for topic in self._topics}
        if missing := ", ".join(repr(topic) for topic in found if not found[topic]):
            message = f"Kafka has no topic {missing}, or does not show it to this user"
            # A broker that has just come back may not know its topics yet.
            raise ConfigError(message) if self._starts is None else BrokerAwayError(message)
        partitions = [partition for topic in self._inputs for partition in found[topic]]
        taken_at = time.monotonic()
        extent = Extent(taken_at, inspector.beginnings(partitions), inspector.ends(partitions))
        if self._starts is None:
            starts = extent.beginnings if self._settings.start == "earliest" else extent.ends
            if start_time := self._settings.start_time():
                starts = starts | inspector.offsets_at(partitions, start_time.timestamp())
            self._starts = starts
        self.sizes = {topic: len(partitions) for topic, partitions in found.items()}
        self.extent = extent

    def _commit(self, inspector: Inspector) -> None:
        if (commits := self._commits) is self._committed:
            return
        self._committed = commits
        try:
            inspector.commit(commits)
        except (BrokerAwayError, TransportError) as error:
            log.warning("lag monitors will be out of date, since the offsets were not committed: %s", error)


def survey_of(client: Client, config: Config) -> Survey:
    """A survey of every topic that the config names."""
    settings = kafka_settings(config)
    inputs = [settings.events, *(source.topic for source in config.labels.sources)]
    inputs += [settings.lessons] if settings.lessons else []
    return Survey(client, settings, inputs, [settings.predictions, settings.dead_letters])
