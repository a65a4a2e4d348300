"""The faster, optional client: confluent-kafka, which wraps librdkafka."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

from streamcost.config.settings import KafkaSettings
from streamcost.errors import ConfigError
from streamcost.events.records import Record
from streamcost.kafka.client import (
    REQUEST_TIMEOUT,
    BrokerAwayError,
    Commit,
    Failure,
    Listener,
    Message,
    OutOfRangeError,
    Partition,
)
from streamcost.kafka.options import broker_list, checked_options, for_librdkafka
from streamcost.transport import TransportError

_COMMON = {"allow.auto.create.topics": False, "client.id": "streamcost", "reconnect.backoff.max.ms": 1000}
_CONSUMER = {
    "auto.offset.reset": "error",
    "check.crcs": True,
    "enable.auto.commit": False,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 25,
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 16_384,
}
_MEMBER = {
    "auto.offset.reset": "latest",
    "enable.auto.commit": False,
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 20_000,
    "topic.metadata.refresh.interval.ms": 5000,
}
_PRODUCER = {
    "enable.idempotence": True,
    "linger.ms": 1,
    "partitioner": "murmur2_random",  # As Java's client and kafka-python place a key.
    "queue.buffering.max.messages": 0,  # The writer sets the bound.
}
_PASSING = frozenset({
    KafkaError._ALL_BROKERS_DOWN, KafkaError._MSG_TIMED_OUT, KafkaError._RESOLVE, KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE, KafkaError._TRANSPORT, KafkaError._WAIT_COORD, KafkaError._SSL,
    KafkaError._UNKNOWN_PARTITION, KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE, KafkaError.KAFKA_STORAGE_ERROR, KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR, KafkaError.NOT_ENOUGH_REPLICAS, KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.OFFSET_NOT_AVAILABLE, KafkaError.REQUEST_TIMED_OUT,
    KafkaError.ILLEGAL_GENERATION, KafkaError.REBALANCE_IN_PROGRESS, KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError._ASSIGNMENT_LOST, KafkaError._MAX_POLL_EXCEEDED,
    KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.FENCED_LEADER_EPOCH, KafkaError.UNKNOWN_LEADER_EPOCH,
})  # fmt: skip


class ConfluentClient:
    def __init__(self, settings: KafkaSettings, group: str) -> None:
        self._group = group
        self.complaint = ""
        self._refusal: KafkaError | None = None
        silent = logging.Logger("librdkafka", logging.CRITICAL)
        self._options = _COMMON | for_librdkafka(checked_options(settings))
        self._options |= {"logger": silent, "error_cb": self._note}
        self.producer().close()  # It checks the options, and has no brokers to call yet.
        self._options["bootstrap.servers"] = ",".join(broker_list(settings))

    def _note(self, error: KafkaError) -> None:
        if error.code() == KafkaError._AUTHENTICATION:
            self._refusal = error
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.complaint = error.str()

    def raise_refusal(self) -> None:
        """Wrong credentials show only in a callback. The call itself times out."""
        refusal, self._refusal = self._refusal, None
        if refusal is not None:
            raise TransportError(f"Kafka refused: {refusal.str()}")

    def consumer(self) -> "_Consumer":
        return _Consumer(self._make(Consumer, _CONSUMER | {"group.id": self._group}))

    def producer(self) -> "_Producer":
        failures: list[Failure] = []

        def report(error: KafkaError | None, sent: Any) -> None:
            # librdkafka counts a failed batch as delivered, without an offset, once the next one is. That
            # holds only where the broker checks sequence numbers, which it may not for a new producer.
            if error is not None or sent.offset() is None:
                cause, passing = (error.str(), error.code() in _PASSING) if error else ("no offset", True)
                failures.append(Failure(Message(sent.topic(), sent.key(), sent.value()), cause, passing))

        return _Producer(self._make(Producer, _PRODUCER | {"on_delivery": report}), failures)

    def inspector(self, topics: Collection[str]) -> "_Inspector":
        return _Inspector(self._make(Consumer, _CONSUMER | {"group.id": self._group}), self)

    def member(self, topic: str, listener: Listener) -> "_Member":
        return _Member(self._make(Consumer, _MEMBER | {"group.id": self._group}), topic, listener)

    def _make(self, kind: Any, defaults: Mapping[str, Any]) -> Any:
        try:
            return kind({**defaults, **self._options})
        except KafkaException as error:
            raise ConfigError(f"kafka.options: {error.args[0].str()}") from error


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            raise OutOfRangeError from exception
        if error.code() in _PASSING or error.retriable():
            raise BrokerAwayError(error.str()) from exception
        raise TransportError(f"Kafka refused: {error.str()}") from exception


def _checked(answers: list[TopicPartition]) -> list[TopicPartition]:
    for answer in answers:
        if answer.error is not None:
            raise KafkaException(answer.error)
    return answers


def _offsets_of(commits: Mapping[Partition, Commit]) -> list[TopicPartition]:
    return [TopicPartition(*partition, *commit) for partition, commit in commits.items()]


class _Consumer:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def add(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.incremental_assign([TopicPartition(*p, offset) for p, offset in offsets.items()])

    def remove(self, partitions: Collection[Partition]) -> None:
        leaving = [TopicPartition(*partition) for partition in partitions]
        self._consumer.resume(leaving)  # A pause would outlast the assignment.
        self._consumer.incremental_unassign(leaving)

    def pause(self, partition: Partition) -> None:
        self._consumer.pause([TopicPartition(*partition)])

    def resume(self, partition: Partition) -> None:
        self._consumer.resume([TopicPartition(*partition)])

    def poll(self, timeout: float, limit: int) -> dict[Partition, list[Record]]:
        grouped: dict[tuple[str, int], list[Any]] = {}
        with _translated_errors():
            # Given a timeout, consume() would wait for its batch to fill.
            first = self._consumer.poll(timeout)
            for message in () if first is None else (first, *self._consumer.consume(limit - 1, 0)):
                if (error := message.error()) is None:
                    grouped.setdefault((message.topic(), message.partition()), []).append(message)
                elif error.code() not in _PASSING:
                    raise KafkaException(error)
        batches = {}
        for key, messages in grouped.items():
            partition = Partition(*key)
            source = str(partition)
            batches[partition] = [
                Record(source, m.offset(), m.value(), ms / 1000 if (ms := m.timestamp()[1]) > 0 else None)
                for m in messages
            ]
        return batches

    def position(self, partition: Partition) -> int | None:
        offset: int = self._consumer.position([TopicPartition(*partition)])[0].offset
        return offset if offset >= 0 else None

    def close(self) -> None:
        self._consumer.close()


class _Producer:
    def __init__(self, producer: Any, failures: list[Failure]) -> None:
        self._producer = producer
        self.failures = failures

    def send(self, message: Message) -> None:
        try:
            self._producer.produce(message.topic, message.value, message.key)
        except KafkaException as exception:
            error = exception.args[0]
            self.failures.append(Failure(message, error.str(), error.code() in _PASSING))
        except BufferError as error:
            self.failures.append(Failure(message, str(error), passing=True))

    def wait(self, timeout: float, leave: int) -> bool:
        deadline = time.monotonic() + timeout
        self._serve(0)
        while len(self._producer) > leave and time.monotonic() < deadline:
            self._serve(0.001)
        return len(self._producer) <= leave

    def _serve(self, timeout: float) -> None:
        try:
            self._producer.poll(timeout)
        except KafkaException as exception:
            # After a fatal error every open message is reported as failed, and is sent again from there.
            if not exception.args[0].fatal():
                raise

    def close(self) -> None:
        self._producer.purge()


class _Inspector:
    def __init__(self, consumer: Any, client: ConfluentClient) -> None:
        self._consumer = consumer
        self._client = client

    def partitions(self, topic: str) -> list[Partition]:
        with _translated_errors():
            try:
                found = self._consumer.list_topics(topic, REQUEST_TIMEOUT).topics[topic]
            finally:
                self._consumer.poll(0)  # Runs the error callback.
                self._client.raise_refusal()
            if found.error is not None and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise KafkaException(found.error)
        return [Partition(topic, number) for number in sorted(found.partitions)]

    def beginnings(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OFFSET_BEGINNING)

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OFFSET_END)

    def offsets_at(self, partitions: Collection[Partition], time: float) -> dict[Partition, int]:
        return self._offsets(partitions, max(0, int(time * 1000)))

    def _offsets(self, partitions: Collection[Partition], when: int) -> dict[Partition, int]:
        if not partitions:
            return {}
        questions = [TopicPartition(*partition, when) for partition in partitions]
        with _translated_errors():
            answers = _checked(self._consumer.offsets_for_times(questions, REQUEST_TIMEOUT))
        return {Partition(a.topic, a.partition): a.offset for a in answers if a.offset >= 0}

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        with _translated_errors():
            _checked(self._consumer.commit(offsets=_offsets_of(commits), asynchronous=False))

    def close(self) -> None:
        self._consumer.close()


class _Member:
    def __init__(self, consumer: Any, topic: str, listener: Listener) -> None:
        self._consumer, self._listener = consumer, listener
        consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)

    def _assigned(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign(partitions)
        consumer.pause(partitions)
        self._listener.assigned({partition.partition for partition in partitions})

    def _revoked(self, _: Any, partitions: list[TopicPartition]) -> None:
        if commits := self._listener.revoked({partition.partition for partition in partitions}):
            with suppress(KafkaException):  # The next owner then starts from the commit before.
                self._consumer.commit(offsets=_offsets_of(commits), asynchronous=False)

    def _lost(self, _: Any, partitions: list[TopicPartition]) -> None:
        self._listener.lost({partition.partition for partition in partitions})

    def poll(self, timeout: float) -> bool:
        with _translated_errors():
            if (message := self._consumer.poll(timeout)) is not None and message.error():
                raise KafkaException(message.error())
        return True  # librdkafka joins on a thread of its own.

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Commit]:
        with _translated_errors():
            questions = [TopicPartition(*partition) for partition in partitions]
            answers = _checked(self._consumer.committed(questions, REQUEST_TIMEOUT))
        found = [answer for answer in answers if answer.offset >= 0]
        return {Partition(a.topic, a.partition): Commit(a.offset, a.metadata or "") for a in found}

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        with _translated_errors():
            _checked(self._consumer.commit(offsets=_offsets_of(commits), asynchronous=False))

    def close(self) -> None:
        self._consumer.close()
