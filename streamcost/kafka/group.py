"""Kafka as a worker's transport: some partitions of the stream, and all of the lessons."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamcost.config import Config
from streamcost.events.records import Record
from streamcost.kafka.clients.base import Commit, Message, TopicPartition
from streamcost.kafka.connection import KafkaConnection
from streamcost.kafka.gaps import warn_only
from streamcost.kafka.membership import Assigned, Membership, Revoked
from streamcost.kafka.positions import saved_form, saved_position
from streamcost.kafka.reader import Reader
from streamcost.kafka.requirements import RetentionCheck, check_partitions

LESSONS_EVERY = 0.05
"""An empty poll is not free, so the lessons are not asked for on every turn."""


class GroupLink(KafkaConnection):
    """A lane is the partitions of one number in the topics of events and labels."""

    def __init__(self, config: Config, lessons: str) -> None:
        super().__init__(config)
        self._config = config
        self.topics = [self.settings.events, *config.labels.topics]
        self.commits: dict[TopicPartition, Commit] = {}
        """What `commit` will send."""
        self._lessons = TopicPartition(lessons, 0)
        # Neither stops at a gap. The model forgets old lessons anyway, and a lane's past has been scored.
        self._lesson_reader = Reader(self.client, self.survey, config, warn_only)
        self.rereader = Reader(self.client, self.survey, config, warn_only)
        self._lessons_due = 0.0
        self._saved: Mapping[str, Any] = {}
        self._membership: Membership | None = None
        self._retention = RetentionCheck(config, self.client)

    def start(self, positions: Mapping[str, Any]) -> None:
        self._saved = positions

    def poll(self, timeout: float) -> list[Record]:
        self.labels_behind = any(lag for p, lag in self.reader.lag().items() if p.topic in self.label_topics)
        return super().poll(timeout)

    def lane(self, number: int) -> list[TopicPartition]:
        return [TopicPartition(topic, number) for topic in self.topics]

    def lanes(self) -> int:
        return len(self.survey.partitions(self.settings.events))

    def poll_lessons(self) -> list[Record]:
        """Once those that were given have been all there are, the worker joins the group."""
        if self._lessons not in self.survey.ranges:
            return []
        self._retention.raise_if_refused()
        if not self._lesson_reader.offsets():
            check_partitions(self._config, self.survey.topics)
            self._retention.start()
            self._lesson_reader.add({self._lessons: saved_position(self._saved, self._lessons, 0)})
        if not self.lessons_behind():
            self._membership = self._membership or Membership(self.client, self.survey, self.topics)
            if time.monotonic() < self._lessons_due:
                return []
        self._lessons_due = time.monotonic() + LESSONS_EVERY
        return self._lesson_reader.poll(0 if self._membership else LESSONS_EVERY)

    def lessons_behind(self) -> bool:
        return any(self._lesson_reader.lag().values())

    def publish(self, messages: Iterable[bytes]) -> None:
        self.writer.send(Message(self._lessons.topic, None, message) for message in messages)

    def changes(self) -> Iterator[Assigned | Revoked]:
        return self._membership.changes() if self._membership else iter(())

    def positions(self) -> dict[str, Any]:
        return saved_form(self._lesson_reader.positions())

    def commit(self) -> None:
        if self._membership is not None:
            self._membership.commit(self.commits)

    def obstacle(self) -> str | None:
        return super().obstacle() or (None if self._membership else "catching up on lessons")

    def lag(self) -> dict[tuple[str, int], int]:
        others = self.rereader.lag() | self._lesson_reader.lag()
        return super().lag() | {(topic, number): lag for (topic, number), lag in others.items()}

    def _disconnect(self) -> None:
        if self._membership is not None:
            self._membership.close()
        self._lesson_reader.close()
        self.rereader.close()
        super()._disconnect()
