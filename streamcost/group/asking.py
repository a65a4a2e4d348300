"""How a command reaches a group: it writes its request to the log, and reads the workers' replies there."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from streamcost.config import Config
from streamcost.control.requests import Explain, Reply, Request
from streamcost.engine.undo.amendments import Amendment
from streamcost.errors import TransportError
from streamcost.events.records import Record
from streamcost.group.messages import News, encode_whole, news_in
from streamcost.kafka.backlog import NoBacklog
from streamcost.kafka.clients import client_for
from streamcost.kafka.clients.base import Message, Position, TopicPartition
from streamcost.kafka.gaps import warn_only
from streamcost.kafka.reader import Reader
from streamcost.kafka.survey import PATIENCE, Survey, survey_of
from streamcost.kafka.writer import Writer

_POLL_SECONDS, _STRAGGLER_SECONDS = 0.1, 0.5


class GroupClient:
    """A command's connection to a group of workers, through the group's log."""

    def __init__(self, config: Config, survey: Survey, writer: Writer, reader: Reader[list[Record]]) -> None:
        kafka = config.require_kafka()
        self._survey, self._writer, self._reader = survey, writer, reader
        self._log = TopicPartition(str(kafka.lessons), 0)
        self._inputs = survey.partitions(kafka.events, *config.label_topics)
        self._partitions = {partition.number for partition in survey.partitions(kafka.events)}
        if missing := [p for p in (self._log, *self._inputs) if not survey.available(p)]:
            raise TransportError(f"{missing[0]} has no leader that answers; nothing was done")
        reader.add({self._log: Position(survey.ranges[self._log].high_watermark)})

    def ask(self, request: Request, patience: float) -> list[Reply]:
        """Publish a request, and collect replies until all partitions have one or `patience` seconds pass."""
        if isinstance(request, Amendment):
            ends = {str(p): self._survey.ranges[p].high_watermark for p in self._inputs}
            request = msgspec.structs.replace(request, ends=ends)
        self._publish(News(request=(name := uuid.uuid4().hex, request)))
        replies: list[Reply] = []
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            replies += self._replies_to(name)
            if isinstance(request, Explain) and any(reply.settles_explanation for reply in replies):
                break
            if not self.unserved(replies):  # A worker without a partition has a state too.
                deadline = min(deadline, time.monotonic() + _STRAGGLER_SECONDS)
        return replies

    def unserved(self, replies: list[Reply]) -> list[int]:
        return sorted(self._partitions.difference(*(reply.partitions for reply in replies)))

    def _publish(self, news: News) -> None:
        self._writer.send([Message(self._log.topic, None, encode_whole(news))])
        deadline = time.monotonic() + PATIENCE
        while not self._writer.flush(_POLL_SECONDS):
            if time.monotonic() > deadline:
                raise TransportError(
                    f"Kafka has not acknowledged a write to {self._log.topic!r}; run this again"
                )

    def _replies_to(self, name: str) -> Iterator[Reply]:
        for record in self._reader.poll(_POLL_SECONDS):
            if news := news_in(record):
                yield from (reply for to, reply in news.replies if to == name)


@contextmanager
def connect_to_group(config: Config) -> Iterator[GroupClient]:
    client = client_for(config)
    with (
        closing(survey_of(client, config)) as survey,
        closing(Writer(client)) as writer,
        closing(Reader(client, survey, NoBacklog(), warn_only)) as reader,
    ):
        survey.insist()
        yield GroupClient(config, survey, writer, reader)
